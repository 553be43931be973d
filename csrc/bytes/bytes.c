#include "bytes.h"

enum { VERSION = 1 };
static const unsigned char MAGIC[WORD] = {0x89, 'H', 'M', 'M', 'C', '\r', '\n', 0x1a};

/* CRC-32, as in zlib and PNG, half a byte at a time. */
static uint32_t checksum_of(const unsigned char *bytes, size_t size)
{
    uint32_t table[16], crc = 0xffffffffu;
    for (uint32_t k = 0; k < 16; k++) {
        table[k] = k;
        for (int bit = 0; bit < 4; bit++) table[k] = table[k] >> 1 ^ (table[k] & 1) * 0xedb88320u;
    }
    for (size_t k = 0; k < size; k++) {
        crc ^= bytes[k];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

hmmc_status hmmc_open_bytes(const void *given, size_t size, enum content content,
                            struct reader *reader)
{
    const unsigned char *bytes = given;
    if (size < HEADER_BYTES + CHECKSUM_BYTES || memcmp(bytes, MAGIC, WORD)) return HMMC_BAD_BYTES;
    size -= CHECKSUM_BYTES;
    if (get_little(bytes + size, CHECKSUM_BYTES) != checksum_of(bytes, size)) return HMMC_BAD_BYTES;
    uint64_t version = get_little(bytes + WORD, 4);
    if (version > VERSION) return HMMC_NEWER_FORMAT;
    if (!version || get_little(bytes + WORD + 4, 4) != (uint64_t)content) return HMMC_BAD_BYTES;
    *reader = (struct reader){{bytes + HEADER_BYTES, size - HEADER_BYTES}, false};
    return HMMC_OK;
}

struct array hmmc_next_array(struct reader *reader)
{
    struct array rest = reader->rest;
    reader->failed |= rest.size < WORD || word_in(rest, 0) > (rest.size - WORD) / WORD * WORD;
    if (reader->failed) return (struct array){rest.bytes, 0};
    size_t size = (size_t)word_in(rest, 0), taken = WORD + round_up(size, WORD);
    reader->rest = (struct array){rest.bytes + taken, rest.size - taken};
    return (struct array){rest.bytes + WORD, size};
}

struct array hmmc_next_words(struct reader *reader, size_t count)
{
    struct array array = hmmc_next_array(reader);
    reader->failed |= array.size != count * WORD;
    return array;
}

unsigned char *hmmc_put_header(unsigned char *to, enum content content)
{
    memcpy(to, MAGIC, WORD);
    return put_little(put_little(to + WORD, VERSION, 4), (uint64_t)content, 4);
}

void hmmc_put_checksum(unsigned char *first, unsigned char *end)
{
    put_little(end, checksum_of(first, (size_t)(end - first)), CHECKSUM_BYTES);
}

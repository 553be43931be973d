/* The stored form of models and snapshots, which docs/serving.md describes: a header, arrays that
 * each begin with their size, and a checksum. Every number is little-endian on every platform. */
#ifndef HMMC_BYTES_H
#define HMMC_BYTES_H

#include "model.h"

enum content { A_MODEL, A_FILTER };
enum { HEADER_BYTES = 16, CHECKSUM_BYTES = 4, WORD = 8 };

struct array {
    const unsigned char *bytes;
    size_t size;
};

/* The arrays that are left. Once one is missing, `failed` stays set and the rest are empty. */
struct reader {
    struct array rest;
    bool failed;
};

static inline uint64_t get_little(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    for (size_t k = 0; k < size; k++) word |= (uint64_t)bytes[k] << 8 * k;
    return word;
}

static inline unsigned char *put_little(unsigned char *to, uint64_t word, size_t size)
{
    for (size_t k = 0; k < size; k++) to[k] = (unsigned char)(word >> 8 * k);
    return to + size;
}

static inline uint64_t word_in(struct array array, size_t index)
{
    return get_little(array.bytes + index * WORD, WORD);
}

static inline double double_in(struct array array, size_t index)
{
    uint64_t word = word_in(array, index);
    double value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline uint64_t bits_of(double value)
{
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

/* Checks the header and the checksum. */
hmmc_status hmmc_open_bytes(const void *bytes, size_t size, enum content, struct reader *);
struct array hmmc_next_array(struct reader *);
/* The next array, which fails unless it has `count` words. */
struct array hmmc_next_words(struct reader *, size_t count);

unsigned char *hmmc_put_header(unsigned char *to, enum content);
/* Puts at `end` the checksum of the bytes before it. */
void hmmc_put_checksum(unsigned char *first, unsigned char *end);

/* A hash of every number and name in a valid spec, but for its instruction set. */
uint64_t hmmc_fingerprint_of(const hmmc_spec *);

#endif

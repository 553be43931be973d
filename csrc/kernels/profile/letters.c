/* Turns letters into symbols, a vector at a time up to each character that is no letter. */
#include "letters.h"

#include "simd/narrow.h"

static size_t encode(const uint8_t *codes, const char *text, size_t length, uint8_t *symbols)
{
    const uint8_t *next = (const uint8_t *)text, *end = next + length;
    uint8_t *out = symbols, tail[2 * BYTE_LANES] = {0};
    for (bool is_in_tail = false; next < end;) {
        size_t left = (size_t)(end - next);
        if (left < BYTE_LANES && !is_in_tail) { /* loads must stay within the text, or a copy */
            next = memcpy(tail, next, left);
            end = next + left;
            is_in_tail = true;
        }
        size_t count = translate_letters(next, &codes['@'], out);
        if (count == BYTE_LANES) { /* by a constant, so that the next load need not wait */
            next += BYTE_LANES, out += BYTE_LANES;
            continue;
        }
        next += count, out += count;
        if (next == end) break;
        uint8_t code = codes[*next++];
        if (code == LETTER_UNKNOWN) return SIZE_MAX;
        if (code != LETTER_SKIPPED) *out++ = code;
    }
    return (size_t)(out - symbols);
}

const letter_encoder KERNEL(profile_letters) = {encode};

/* The text of a sequence, as symbols. */
#ifndef HMMC_PROFILE_LETTERS_H
#define HMMC_PROFILE_LETTERS_H

#include <stddef.h>
#include <stdint.h>

#include "simd/isa.h"

/* What a table of codes holds for a character that is no symbol. */
enum { LETTER_SKIPPED = 0x80, LETTER_UNKNOWN = 0xff };

/* The bytes beyond the text's length that may be written. */
#define LETTER_SLACK 64

typedef struct {
    /* `codes` has 256 entries, the same for both cases. Returns the number of symbols, or SIZE_MAX
     * at an unknown character. */
    size_t (*encode)(const uint8_t *codes, const char *text, size_t length, uint8_t *symbols);
} letter_encoder;

DECLARE_KERNEL(letter_encoder, profile_letters);

#endif

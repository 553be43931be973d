/* Vectors of narrow numbers, as wide as `vec`: `bytes` of int8_t, `words` of int16_t and `floats`.
 *
 * Each back end supplies, for all three:
 *
 *   *_splat(x)                 x in every lane
 *   *_add(a, b)                a + b; integers stop at their limits
 *   *_max(a, b)                the larger
 *
 * and also:
 *
 *   bytes_any_above(a, b)      whether a > b in any lane
 *   bytes_rotate(v)            lane l moves to lane l + 1, wrapping round
 *   words_rotate(v, count)     as vrotate, for a count that is a power of two; floats_rotate too
 *   floats_mul(a, b), floats_fma(a, b, c)
 *   floats_reverse(v)          the lanes in the opposite order
 *   floats_above(a, b)         one bit a lane, set where a > b
 *   floats_if_positive(x, a, b)   x > 0 ? a : b
 *
 * and may replace the portable translate_letters. */
#ifndef HMMC_SIMD_NARROW_H
#define HMMC_SIMD_NARROW_H

#include "vector.h"

#define BYTE_LANES (8 * LANES)
#define WORD_LANES (4 * LANES)
#define FLOAT_LANES (2 * LANES)

#if LANES == 8 && defined(__AVX512BW__)
#include "narrow_avx512.h"
#elif LANES == 4
#include "narrow_avx2.h"
#elif LANES == 2 && (defined(__x86_64__) || defined(_M_X64))
#include "narrow_sse2.h"
#elif LANES == 2 && defined(__aarch64__)
#include "narrow_neon.h"
#else
#include "narrow_plain.h"
#endif

#ifndef HAS_BYTE_LOOKUP
/* Translates up to BYTE_LANES characters c by table[c % 32], and returns how many came before the
 * first that is not from 64 to 127, or whose code is above 127. May write all BYTE_LANES. */
INLINE size_t translate_letters(const uint8_t *from, const uint8_t table[32], uint8_t *to)
{
    size_t count = 0;
    while (count < BYTE_LANES && from[count] >> 6 == 1 &&
           (to[count] = table[from[count] % 32]) < 128)
        count++;
    return count;
}
#endif

/* Loads need no alignment. */
INLINE bytes bytes_load(const int8_t *from)
{
    bytes x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE words words_load(const int16_t *from)
{
    words x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE floats floats_load(const float *from)
{
    floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE int bytes_top(bytes x)
{
    int8_t lanes[BYTE_LANES], top = INT8_MIN;
    memcpy(lanes, &x, sizeof x);
    for (size_t l = 0; l < BYTE_LANES; l++) top = lanes[l] > top ? lanes[l] : top;
    return top;
}

INLINE int words_first(words x)
{
    int16_t first;
    memcpy(&first, &x, sizeof first);
    return first;
}

INLINE float floats_first(floats x)
{
    float first;
    memcpy(&first, &x, sizeof first);
    return first;
}

/* Counts lanes on into the vectors that follow. */
INLINE float floats_lane(const floats *vectors, size_t lane)
{
    float value;
    memcpy(&value, (const char *)vectors + lane * sizeof value, sizeof value);
    return value;
}

INLINE float floats_sum(floats x)
{
    UNROLL_FOR (size_t count = FLOAT_LANES / 2; count > 0; count /= 2)
        x = floats_add(x, floats_rotate(x, count));
    return floats_first(x);
}

#endif

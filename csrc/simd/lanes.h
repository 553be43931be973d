/* Moving between LANES separate runs of doubles and one run of vectors. */
#ifndef HMMC_SIMD_LANES_H
#define HMMC_SIMD_LANES_H

#include "vector.h"

/* The hardware loses track of this many streams, so callers say how many doubles further on
 * they will be next time. */
INLINE void fetch_ahead(const double *here, ptrdiff_t ahead)
{
    if (ahead) PREFETCH((const void *)((uintptr_t)here + (uintptr_t)ahead * sizeof(double)));
}

/* Whether what is left after whole blocks is best moved two values at a time. */
INLINE bool ends_in_pairs(size_t count) { return count > 1 && count % LANES < 4; }

/* Lane l of out[i] = runs[l][i], for i < count. Reads and writes nothing beyond `count`. */
INLINE void interleave(const double *const runs[LANES], size_t count, ptrdiff_t ahead,
                       vec *restrict out)
{
    vec block[LANES];
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = vload(runs[l] + i);
        UNROLL_FOR (size_t l = 0; l < LANES; l++) fetch_ahead(runs[l] + i, ahead);
        vtranspose(block);
        UNROLL_FOR (size_t l = 0; l < LANES; l++) out[i + l] = block[l];
    }
    if (i == count) return;
#if LANES > 1
    if (ends_in_pairs(count)) {
        for (; i < count; i += 2) {
            size_t at = i + 1 < count ? i : i - 1;
            vec evens = vload_pairs(runs, at), odds = vload_pairs(runs + 1, at);
            out[at] = vzip_evens(evens, odds);
            out[at + 1] = vzip_odds(evens, odds);
        }
        return;
    }
#endif
    UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = vload_first(runs[l] + i, count - i);
    vtranspose(block);
    UNROLL_FOR (size_t l = 0; l < LANES; l++)
        if (i + l < count) out[i + l] = block[l];
}

/* runs[l][i] = lane l of in[i], for i < count. Reads and writes nothing beyond `count`. */
INLINE void deinterleave(const vec *restrict in, size_t count, ptrdiff_t ahead,
                         double *const runs[LANES])
{
    vec block[LANES];
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = in[i + l];
        vtranspose(block);
        UNROLL_FOR (size_t l = 0; l < LANES; l++) vstore(runs[l] + i, block[l]);
        UNROLL_FOR (size_t l = 0; l < LANES; l++) fetch_ahead(runs[l] + i, ahead);
    }
    if (i == count) return;
#if LANES > 1
    if (ends_in_pairs(count)) {
        for (; i < count; i += 2) {
            size_t at = i + 1 < count ? i : i - 1;
            vstore_pairs(runs, at, vzip_evens(in[at], in[at + 1]));
            vstore_pairs(runs + 1, at, vzip_odds(in[at], in[at + 1]));
        }
        return;
    }
#endif
    UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = i + l < count ? in[i + l] : vzero();
    vtranspose(block);
    UNROLL_FOR (size_t l = 0; l < LANES; l++) vstore_first(runs[l] + i, block[l], count - i);
}

#endif

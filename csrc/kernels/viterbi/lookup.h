/* Looks up a different row of a table in each lane. */
#ifndef HMMC_KERNELS_LOOKUP_H
#define HMMC_KERNELS_LOOKUP_H

#include "simd/lanes.h"

/* One lane of a vector that holds the bits of integers. */
INLINE size_t index_in(const vec *indices, size_t lane)
{
    uint64_t index;
    memcpy(&index, (const char *)indices + lane * sizeof index, sizeof index);
    return (size_t)index;
}

/* Lane l of out[c] = table[indices[l]][c], for c < count. */
INLINE void look_up_rows(const double *table, size_t stride, const vec *indices, size_t count,
                         vec *out)
{
    const double *rows[LANES];
    UNROLL_FOR (size_t l = 0; l < LANES; l++) rows[l] = table + index_in(indices, l) * stride;
    interleave(rows, count, 0, out);
}

#endif

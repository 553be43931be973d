/* The recursion in single precision, for local hits only.
 *
 * A row is rescaled when its flank after a hit grows large, and every match state feeds that
 * flank. What underflows is about 100 bits behind a flank from which a hit can begin at any node,
 * so as in scaled.c it cannot matter. Scores are good to about a thousandth of a bit. */
#ifndef HMMC_PROFILE_SINGLE_H
#define HMMC_PROFILE_SINGLE_H

#include "simd/elementary.h"
#include "simd/narrow.h"

#define WIDTH FLOAT_LANES
typedef floats number;

INLINE number from_logs(const double *logs)
{
    double powers[WIDTH];
    float lanes[WIDTH];
    for (size_t l = 0; l < WIDTH; l += LANES) vstore(powers + l, vexp(vload(logs + l) * LN_2));
    for (size_t l = 0; l < WIDTH; l++) lanes[l] = (float)powers[l];
    return floats_load(lanes);
}

INLINE number constant(double log) { return floats_splat(log > -INFINITY ? (float)exp2(log) : 0); }
INLINE number plus(number a, number b) { return floats_add(a, b); }
INLINE number times(number a, number b) { return floats_mul(a, b); }
INLINE number times_plus(number a, number b, number c) { return floats_fma(a, b, c); }
INLINE number rotated(number a, size_t count) { return floats_rotate(a, count); }
INLINE number tidy(number a) { return a; }

#include "recursion.h"

#define RESCALE_BITS 32

INLINE void keep_in_range(const tables *t, row *r)
{
    if (RARELY(floats_first(r->after) > ldexpf(1, RESCALE_BITS))) rescale(t, r, RESCALE_BITS);
}

INLINE double total(const row *r)
{
    return log2((double)floats_first(r->after) * floats_first(r->leave)) + (double)r->exponent;
}

#endif

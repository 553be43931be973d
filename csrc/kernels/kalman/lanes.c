/* The covariance form for a sequence in each lane, with a small state. */
#include "simd/lanes.h"
#include "work.h"

#define N_LANES LANES
typedef vec number;
typedef vmask truth;

INLINE number constant(double x) { return vsplat(x); }
INLINE truth less(number a, number b) { return vless(a, b); }
INLINE truth equal(number a, number b) { return vequal(a, b); }
INLINE number either(truth t, number a, number b) { return vselect(t, a, b); }
INLINE unsigned bits_of(truth t) { return vmask_bits(t); }
INLINE double lane_of(number x, size_t lane) { return vlane(x, lane); }
INLINE number total_of(vec terms) { return terms; }
INLINE number multiply_add(number a, number b, number c) { return vfma(a, b, c); }

static NOINLINE void read_many(size_t count, number *to, const double *const *from)
{
    interleave(from, count, 0, to);
}

static NOINLINE void write_many(size_t count, double *const *to, size_t offset, const number *from)
{
    double *runs[LANES];
    UNROLL_FOR (size_t l = 0; l < LANES; l++) runs[l] = to[l] + offset;
    deinterleave(from, count, (ptrdiff_t)(8 * count), runs);
}

/* By way of a copy, so that the numbers themselves can stay in registers. */
INLINE void read_numbers(size_t count, number *to, const double *const *from)
{
    number copy[MOST_UNROLLED * MOST_UNROLLED];
    read_many(count, copy, from);
    UNROLL_FOR (size_t i = 0; i < count; i++) to[i] = copy[i];
}

INLINE void write_numbers(size_t count, double *const *to, size_t offset, const number *from)
{
    number copy[MOST_UNROLLED * MOST_UNROLLED];
    UNROLL_FOR (size_t i = 0; i < count; i++) copy[i] = from[i];
    if (count > 1)
        write_many(count, to, offset, copy);
    else
        UNROLL_FOR (size_t l = 0; l < LANES; l++) to[l][offset] = vlane(copy[0], l);
}

#include "unrolled.h"

#include "covariance_form.h"

const struct covariance_form KERNEL(kalman_lanes) = {forward, backward};

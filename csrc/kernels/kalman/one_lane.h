/* The numbers of the covariance form, for one sequence at a time. lanes.c has the others. */
#include "work.h"

#define N_LANES 1
typedef double number;
typedef bool truth;

INLINE number constant(double x) { return x; }
INLINE truth less(number a, number b) { return a < b; }
INLINE truth equal(number a, number b) { return a == b; }
INLINE number either(truth t, number a, number b) { return t ? a : b; }
INLINE unsigned bits_of(truth t) { return t; }
INLINE double lane_of(number x, size_t lane) { return (void)lane, x; }
INLINE number total_of(vec terms) { return vlane(vsum(terms), 0); }

INLINE number multiply_add(number a, number b, number c)
{
#if defined(__GNUC__) && (defined(__FMA__) || defined(__aarch64__))
    return __builtin_fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* Between numbers and an array for each lane. */
INLINE void read_numbers(size_t count, number *to, const double *const *from)
{
    UNROLL_FOR (size_t i = 0; i < count; i++) to[i] = from[0][i];
}

INLINE void write_numbers(size_t count, double *const *to, size_t offset, const number *from)
{
    UNROLL_FOR (size_t i = 0; i < count; i++) to[0][offset + i] = from[i];
}

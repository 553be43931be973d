/* Densities with gamma functions in them, without cancellation.
 *
 * At a large count or shape, terms such as log(x!) and x log(mean) are far larger than their sum.
 * Stirling's series splits the sum into a deviance, which is 0 at the mean, and a small rest. */
#ifndef HMMC_KERNELS_STIRLING_H
#define HMMC_KERNELS_STIRLING_H

#include "family.h"

#define N_FACTORIALS 1024

/* Up to this count or shape, plain formulas keep about 11 decimals. */
#define MODERATE 4096

/* log(x!) - (x log x - x), to rounding for x >= 32. */
INLINE vec factorial_rest(vec x, vec log_x)
{
    static const double series[] = {-1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12};
    vec inverse = 1 / x;
    return vfma(inverse, vpolynomial(inverse * inverse, series, 4), 0.5 * (LOG_2_PI + log_x));
}

/* log(gamma(a)) - (a log a - a) for a > 0. Not by lgamma, which writes to a global. */
static inline double gamma_rest(double a)
{
    double log_a = log(a);
    if (a < 32) return log(tgamma(a + 1)) - log_a - a * (log_a - 1);
    return vlane(factorial_rest(vsplat(a), vsplat(log_a)), 0) - log_a;
}

/* x log(mean / x) + x - mean, given gap = mean - x and log_ratio = log(mean / x). */
INLINE vec minus_deviance(vec x, vec gap, vec log_ratio)
{
    static const double series[] = {2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9,
                                    2.0 / 7,  2.0 / 5,  2.0 / 3};
    vec s = gap / (gap + 2 * x), square = s * s;
    vec near = s * vfma(x * square, vpolynomial(square, series, 7), -gap);
    return vselect(vless(square, vsplat(0.01)), near, vfma(x, log_ratio, -gap));
}

/* minus_deviance at a shape parameter, by the series only if the shape calls for it. */
INLINE vec minus_shape_deviance(double shape, vec gap, vec log_ratio)
{
    if (RARELY(shape > MODERATE)) return minus_deviance(vsplat(shape), gap, log_ratio);
    return vfma(vsplat(shape), log_ratio, -gap);
}

static inline void fill_log_factorials(double table[N_FACTORIALS])
{
    double factorial = 1;
    for (size_t k = 0; k < 32; factorial *= (double)++k) table[k] = log(factorial);
    for (size_t k = 32; k < N_FACTORIALS; k += LANES) {
        vec x = lane_numbers() + (double)k, log_x = vlog(x);
        vstore(table + k, vfma(x, log_x - 1, factorial_rest(x, log_x)));
    }
}

/* table[count], with the count held to the table's size. NaN reads table[0]. */
INLINE vec look_up(const double *table, vec count, size_t size)
{
    int32_t index[LANES];
    vec held = vmin(vmax(count, vzero()), vsplat((double)size - 1));
    UNROLL_FOR (size_t l = 0; l < LANES; l++) index[l] = (int32_t)vlane(held, l);
    return vgather(table, index);
}

#endif

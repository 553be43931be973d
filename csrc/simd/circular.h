/* Sine and cosine on vectors, to a few times 2^-53, for angles of any number of turns. */
#ifndef HMMC_SIMD_CIRCULAR_H
#define HMMC_SIMD_CIRCULAR_H

#include "elementary.h"

/* pi in three parts; multiples of the first two by up to 2^20 are exact. */
#define PI_HIGH 0x1.921fb544p+1
#define PI_MIDDLE 0x1.0b4611a6p-33
#define PI_LOW 0x1.3198a2e037073p-68

/* The sine and cosine of x - k pi, for some whole k: those of x, but for a sign that they share. */
INLINE void vsincos_up_to_sign(vec x, vec *sine, vec *cosine)
{
    /* Taylor series, for |r| <= pi / 2. */
    static const double odd[] = {1 / 51090942171709440000.0,
                                 -1 / 121645100408832000.0,
                                 1 / 355687428096000.0,
                                 -1 / 1307674368000.0,
                                 1 / 6227020800.0,
                                 -1 / 39916800.0,
                                 1 / 362880.0,
                                 -1 / 5040.0,
                                 1 / 120.0,
                                 -1 / 6.0};
    static const double even[] = {1 / 2432902008176640000.0,
                                  -1 / 6402373705728000.0,
                                  1 / 20922789888000.0,
                                  -1 / 87178291200.0,
                                  1 / 479001600.0,
                                  -1 / 3628800.0,
                                  1 / 40320.0,
                                  -1 / 720.0,
                                  1 / 24.0,
                                  -1 / 2.0,
                                  1};
    vec k = vround(x * 0.3183098861837907);
    vec r = vfma(k, vsplat(-PI_LOW), vfma(k, vsplat(-PI_MIDDLE), vfma(k, vsplat(-PI_HIGH), x)));
    if (RARELY(vany(vless(vsplat(0x1p21), vabs(x))))) {
        /* The C library reduces any angle exactly. */
        double angles[LANES];
        for (size_t l = 0; l < LANES; l++)
            angles[l] = fabs(vlane(x, l)) > 0x1p21 ? atan(tan(vlane(x, l))) : vlane(r, l);
        r = vload(angles);
    }
    vec square = r * r;
    *sine = vfma(r * square, vpolynomial(square, odd, sizeof odd / sizeof *odd), r);
    *cosine = vpolynomial(square, even, sizeof even / sizeof *even);
}

#endif

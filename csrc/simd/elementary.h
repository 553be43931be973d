/* exp and log on vectors, good to about 2 units in the last place. */
#ifndef HMMC_SIMD_ELEMENTARY_H
#define HMMC_SIMD_ELEMENTARY_H

#include "vector.h"

#define LN_2 0.6931471805599453
#define LOG2_E 1.4426950408889634
/* ln 2 in two parts; the first has so few bits that its small multiples are exact. */
#define LN_2_HIGH 0x1.62e42feep-1
#define LN_2_LOW 0x1.a39ef35793c76p-33

/* Horner's rule; the highest power comes first. */
INLINE vec vpolynomial(vec x, const double *coefficients, size_t count)
{
    vec sum = vsplat(coefficients[0]);
    UNROLL_FOR (size_t i = 1; i < count; i++) sum = vfma(sum, x, vsplat(coefficients[i]));
    return sum;
}

/* x - k ln 2, keeping the digits that cancellation would lose. */
INLINE vec vminus_logs_of_two(vec x, vec k)
{
    return vfma(k, vsplat(-LN_2_LOW), vfma(k, vsplat(-LN_2_HIGH), x));
}

/* exp(r) for |r| <= ln 2 / 2, as 1 + r + r^2 times a Chebyshev fit. */
INLINE vec vexp_near_zero(vec r)
{
    static const double fit[] = {2.5105217004720745e-08, 2.7626371065696354e-07,
                                 2.7557255400206422e-06, 2.480150431378554e-05,
                                 0.00019841269874820627, 0.001388888893251478,
                                 0.008333333333326136,   0.041666666666573066,
                                 0.1666666666666667,     0.5000000000000006};
    /* The odd and the even powers side by side, which halves the wait. */
    vec square = r * r, odd = vsplat(fit[0]), even = vsplat(fit[1]);
    UNROLL_FOR (size_t i = 2; i < 10; i += 2) {
        odd = vfma(odd, square, vsplat(fit[i]));
        even = vfma(even, square, vsplat(fit[i + 1]));
    }
    return 1 + vfma(vfma(odd, r, even), square, r);
}

/* As many as the processor needs to keep busy, and has registers for. */
#define EXPS_TOGETHER (REGISTERS / 4)

/* x = exp(x) for `count` <= EXPS_TOGETHER vectors <= 709, as 2^k 2^r with a Chebyshev fit of 2^r.
 * Results below 2^-1021 may be 0, and NaN gives 0. The error in r is no more than x's own. */
INLINE void vexp_each(vec *x, size_t count)
{
#ifdef HAS_TABLE_OF_16
    /* k in sixteenths, which nearly halves the degree. */
    static const double roots[] = {1.0,
                                   1.0442737824274138,
                                   1.0905077326652577,
                                   1.1387886347566916,
                                   1.189207115002721,
                                   1.241857812073484,
                                   1.2968395546510096,
                                   1.3542555469368927,
                                   1.4142135623730951,
                                   1.4768261459394993,
                                   1.5422108254079407,
                                   1.6104903319492543,
                                   1.681792830507429,
                                   1.7562521603732995,
                                   1.8340080864093424,
                                   1.9152065613971474};
    static const double fit[] = {0.00015403724368119855,
                                 0.0013333782023871696,
                                 0.009618129106916699,
                                 0.055504108656606516,
                                 0.24022650695910078,
                                 0.6931471805599457,
                                 1.0};
    const double magic = INTEGER_MAGIC / 16, least = -800;
#else
    static const double fit[] = {7.070977866508138e-09,
                                 1.0205905413765595e-07,
                                 1.3215451633221434e-06,
                                 1.5252672924850737e-05,
                                 0.00015403530424776529,
                                 0.0013333558200794592,
                                 0.009618129107618665,
                                 0.05550410866465167,
                                 0.24022650695910075,
                                 0.6931471805599462,
                                 1.0};
    const double magic = INTEGER_MAGIC + 1023, least = -1023 * LN_2;
#endif
    vec shifted[EXPS_TOGETHER], r[EXPS_TOGETHER];
    UNROLL_FOR (size_t i = 0; i < count; i++) {
        vec bounded = vmax(x[i], vsplat(least));
        shifted[i] = vfma(bounded, vsplat(LOG2_E), vsplat(magic));
        r[i] = vfma(bounded, vsplat(LOG2_E), magic - shifted[i]);
        x[i] = vsplat(fit[0]);
    }
    UNROLL_FOR (size_t power = 1; power < sizeof fit / sizeof *fit; power++)
        UNROLL_FOR (size_t i = 0; i < count; i++)
            x[i] = vin_order(vfma(x[i], r[i], vsplat(fit[power])));
    UNROLL_FOR (size_t i = 0; i < count; i++) {
#ifdef HAS_TABLE_OF_16
        x[i] = vscale_by_floor(x[i] * vpick_of_16(roots, vbits(shifted[i])), shifted[i] - magic);
#else
        x[i] *= vfrom_bits(vbits(shifted[i]) << 52);
#endif
    }
}

INLINE vec vexp(vec x)
{
    vexp_each(&x, 1);
    return x;
}

/* vlog(x). If `near_one` is not NULL, it holds x - 1 with the digits that x has rounded away. */
INLINE vec vlog_refined(vec x, const vec *near_one)
{
    static const double fit[] = {0.14616576421644387, 0.15331711346672997, 0.18182889433757515,
                                 0.22222211130560726, 0.28571428626001427, 0.3999999999989945,
                                 0.666666666666667};
    const uint64_t fraction_bits = ((uint64_t)1 << 52) - 1;
    vmask tiny = vless(x, vsplat(DBL_MIN));
    x = vselect(tiny, x * 0x1p60, x);

    /* x = m 2^k with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)). */
    vec m = vfrom_bits((vbits(x) & fraction_bits) | vbits(vsplat(1)));
    vmask halve = vless(vsplat(1.4142135623730951), m);
    m = vselect(halve, m * 0.5, m);
    vec k = vexponent(x) + vselect(halve, vsplat(1), vzero()) - vselect(tiny, vsplat(60), vzero());
    vec excess = near_one ? vselect(vequal(k, vzero()), *near_one, m - 1) : m - 1;
    vec s = excess / (m + 1), square = s * s;
    vec log_m = vfma(s * square, vpolynomial(square, fit, sizeof fit / sizeof *fit), s + s);
    return vminus_logs_of_two(log_m, -k);
}

/* log(x) for finite x >= 0, subnormals included. log(1) is exactly 0. */
INLINE vec vlog(vec x) { return vlog_refined(x, NULL); }

/* log(1 + x) for finite x >= -1. */
INLINE vec vlog1p(vec x) { return vlog_refined(1 + x, &x); }

#endif

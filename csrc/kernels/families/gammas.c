/* See gammas.h. */
#include "gammas.h"

#define GAMMA_SHIFT 12

vec KERNEL(gamma_rests)(vec a)
{
    static const double series[] = {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                    1.0 / 1260,      -1.0 / 360, 1.0 / 12};
    vmask small = vless(a, vsplat(GAMMA_SHIFT));
    vec b = vselect(small, a + GAMMA_SHIFT, a), inverse = 1 / b, log_b = vlog(b);
    vec rest = vfma(inverse, vpolynomial(inverse * inverse, series, 6), 0.5 * (LOG_2_PI - log_b));
    if (!vany(small)) return rest;
    vec product = a;
    for (double k = 1; k < GAMMA_SHIFT; k++) product *= a + k;
    vec change = (b * log_b - GAMMA_SHIFT) - (a * vlog(a) + vlog(product));
    return vselect(small, rest + change, rest);
}

struct gamma_slopes KERNEL(gamma_slopes)(vec a)
{
    static const double first[] = {1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12};
    static const double second[] = {5.0 / 66, -1.0 / 30, 1.0 / 42, -1.0 / 30, 1.0 / 6};
    vmask small = vless(a, vsplat(GAMMA_SHIFT));
    vec inverse = 1 / vselect(small, a + GAMMA_SHIFT, a), square = inverse * inverse;
    vec gap = vfma(square, vpolynomial(square, first, 5), 0.5 * inverse);
    vec bend = vfma(inverse, vpolynomial(square, second, 5), vsplat(0.5));
    if (!vany(small)) return (struct gamma_slopes){gap, bend};

    vec ratio = a * inverse, low_gap = gap + vlog(ratio);
    vec low_bend = ratio * (ratio * bend - GAMMA_SHIFT);
    for (double k = 0; k < GAMMA_SHIFT; k++) {
        vec term = 1 / (a + k), share = a * term;
        low_gap += term, low_bend = vfma(share, share, low_bend);
    }
    return (struct gamma_slopes){vselect(small, low_gap, gap), vselect(small, low_bend, bend)};
}

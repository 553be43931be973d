/* Gamma values, with an optional mass at 0.
 *
 * With r = x / mean, log density = shape (log r - r + 1) - log x - gamma_rest(shape).
 *
 * Summands: whether x is 0; and where it is not, 1, r and log r - r + 1. */
#include "stirling.h"

#define N_PARAMETERS 3
#define N_SUMS 4
#define COST 3
#define N_OPTIONAL 1

struct constants {
    double shape, mean, rate, log_mean, offset, log_zero_mass;
};
struct terms {
    vec x, log_x;
};

static bool derive(const double *parameters, struct constants *k)
{
    double shape = parameters[0], scale = parameters[1], zero_mass = parameters[2];
    if (!is_positive(shape) || !is_positive(scale) || zero_mass < 0 || zero_mass > 1) return false;
    double offset = (isnan(zero_mass) ? 0 : log1p(-zero_mass)) - gamma_rest(shape);
    *k = (struct constants){shape,  shape * scale, 1 / scale, log(shape * scale),
                            offset, log(zero_mass)};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k)
{
    return isnan(k->log_zero_mass) ? is_at_most(x, 0) : vless(x, vzero());
}

INLINE struct terms terms_of(vec x) { return (struct terms){x, vlog(x)}; }

INLINE vec exponent(struct terms at, const struct constants *k)
{
    return minus_shape_deviance(k->shape, (at.x - k->mean) * k->rate, at.log_x - k->log_mean);
}

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec positive = exponent(at, k) + (k->offset - at.log_x);
    return vselect(vequal(at.x, vzero()), vsplat(k->log_zero_mass), positive);
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vmask zero = vequal(at.x, vzero());
    out[0] = vselect(zero, vsplat(1), vzero());
    out[1] = 1 - out[0];
    out[2] = at.x * (1 / k->mean);
    out[3] = vselect(zero, vzero(), exponent(at, k) * (1 / k->shape));
}

#include "featurewise.h"

const struct family KERNEL(gamma) = FEATUREWISE("gamma");

/* Weibull values, with an optional mass at 0.
 *
 * With z = shape log(x / scale), log density = log(shape / x) + z - exp(z).
 *
 * Summands: whether x is 0; and where it is not, 1, z, and exp(z) times each of 1, z and z^2. */
#include "family.h"

#define N_PARAMETERS 3
#define N_SUMS 6
#define COST 12
#define N_OPTIONAL 1

struct constants {
    double shape, log_scale, offset, log_zero_mass;
};
struct terms {
    vec x, log_x;
};

static bool derive(const double *parameters, struct constants *k)
{
    double shape = parameters[0], scale = parameters[1], zero_mass = parameters[2];
    if (!is_positive(shape) || !is_positive(scale) || zero_mass < 0 || zero_mass > 1) return false;
    double offset = (isnan(zero_mass) ? 0 : log1p(-zero_mass)) + log(shape);
    *k = (struct constants){shape, log(scale), offset, log(zero_mass)};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k)
{
    return isnan(k->log_zero_mass) ? is_at_most(x, 0) : vless(x, vzero());
}

INLINE struct terms terms_of(vec x) { return (struct terms){x, vlog(x)}; }

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec z = (at.log_x - k->log_scale) * k->shape;
    vec positive = (z - exp_of(z)) + (k->offset - at.log_x);
    return vselect(vequal(at.x, vzero()), vsplat(k->log_zero_mass), positive);
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vmask zero = vequal(at.x, vzero());
    vec z = vselect(zero, vzero(), (at.log_x - k->log_scale) * k->shape);
    out[0] = vselect(zero, vsplat(1), vzero());
    out[1] = 1 - out[0];
    out[2] = z;
    out[3] = out[1] * vexp(vmin(z, vsplat(600)));
    out[4] = out[3] * z;
    out[5] = out[4] * z;
}

#include "featurewise.h"

const struct family KERNEL(weibull) = FEATUREWISE("weibull");

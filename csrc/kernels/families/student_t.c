/* Student's t. With z = (x - location) / (scale sqrt(dof)),
 * log density = log_peak - (dof + 1) / 2 log(1 + z^2).
 *
 * Summands: v, v z, v z^2, (v z^2)^2 and log(1 + z^2), where v = 1 / (1 + z^2). */
#include "stirling.h"

#define N_PARAMETERS 3
#define N_SUMS 5
#define COST 14

struct constants {
    double location, inverse_width, power, log_peak;
};
struct terms {
    vec x;
};

static bool derive(const double *parameters, struct constants *k)
{
    double scale = parameters[1], dof = parameters[2], half = dof / 2;
    if (!is_positive(scale) || !is_positive(dof)) return false;
    double log_peak =
        (half + 0.5) * log1p(1 / dof) - 0.5 + gamma_rest(half + 0.5) - gamma_rest(half);
    *k = (struct constants){parameters[0], 1 / (scale * sqrt(dof)), half + 0.5,
                            log_peak - 0.5 * LOG_2_PI - log(scale)};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)x, (void)k, vmask_of(0); }
INLINE struct terms terms_of(vec x) { return (struct terms){x}; }

/* log(1 + z^2), even where z^2 overflows. */
INLINE vec log_spread(struct terms at, const struct constants *k)
{
    vec distance = at.x - k->location, z = distance * k->inverse_width, result = vlog1p(z * z);
    vmask far = vless(vsplat(1e150), vabs(z));
    if (RARELY(vany(far)))
        result = vselect(far, 2 * (vlog(vabs(distance)) + vlog(vsplat(k->inverse_width))), result);
    return result;
}

INLINE vec log_density(struct terms at, const struct constants *k)
{
    return vfma(log_spread(at, k), vsplat(-k->power), vsplat(k->log_peak));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vec z = vmin(vmax((at.x - k->location) * k->inverse_width, vsplat(-1e150)), vsplat(1e150));
    out[0] = 1 / vfma(z, z, vsplat(1));
    out[1] = out[0] * z;
    out[2] = out[1] * z;
    out[3] = out[2] * out[2];
    out[4] = log_spread(at, k);
}

#include "featurewise.h"

const struct family KERNEL(student_t) = FEATUREWISE("student_t");

/* Angles. With h = (x - mean) / 2 and concentration r, the density is (1 - r^2) u / (2 pi),
 * where u = 1 / ((1 - r)^2 + 4 r sin(h)^2).
 *
 * Summands: u, u sin(h)^2 and u sin(h) cos(h). */
#include "angles.h"

#define N_PARAMETERS 2
#define N_SUMS 3
#define COST 14

struct constants {
    struct direction mean;
    double least, steepness, offset;
};

static bool derive(const double *parameters, struct constants *k)
{
    double r = parameters[1];
    *k = (struct constants){direction_of(parameters[0]), (1 - r) * (1 - r), 4 * r,
                            log1p(-r) + log1p(r) - LOG_2_PI};
    return r >= 0 && r < 1;
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)x, (void)k, vmask_of(0); }

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec sine = sine_of_gap(at, k->mean);
    return k->offset - vlog(vfma(sine * k->steepness, sine, vsplat(k->least)));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vec sine = sine_of_gap(at, k->mean);
    out[0] = 1 / vfma(sine * k->steepness, sine, vsplat(k->least));
    out[1] = out[0] * sine * sine;
    out[2] = out[0] * sine * cosine_of_gap(at, k->mean);
}

#include "featurewise.h"

const struct family KERNEL(wrapped_cauchy) = FEATUREWISE("wrapped_cauchy");

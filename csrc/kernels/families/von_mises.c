/* Angles. With h = (x - mean) / 2, log density = log_peak - 2 concentration sin(h)^2.
 *
 * Summands: sin(h)^2 and sin(h) cos(h). */
#include "angles.h"

#define N_PARAMETERS 2
#define N_SUMS 2
#define COST 3

struct constants {
    struct direction mean;
    double steepness, log_peak;
};

/* log(I0(x)) - x: by the power series, or for a large x the asymptotic one. */
static double log_scaled_bessel(double x)
{
    double sum = 1, term = 1;
    for (double k = 1; term > 1e-17 * sum; k++)
        sum += term *= x < 25 ? x * x / (4 * k * k) : (2 * k - 1) * (2 * k - 1) / (8 * k * x);
    return log(sum) - (x < 25 ? x : 0.5 * (LOG_2_PI + log(x)));
}

static bool derive(const double *parameters, struct constants *k)
{
    double concentration = parameters[1];
    if (concentration < 0 || !is_positive(concentration + 1)) return false;
    *k = (struct constants){direction_of(parameters[0]), 2 * concentration,
                            -LOG_2_PI - log_scaled_bessel(concentration)};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)x, (void)k, vmask_of(0); }

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec sine = sine_of_gap(at, k->mean);
    return vfma(sine * -k->steepness, sine, vsplat(k->log_peak));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vec sine = sine_of_gap(at, k->mean);
    out[0] = sine * sine;
    out[1] = sine * cosine_of_gap(at, k->mean);
}

#include "featurewise.h"

const struct family KERNEL(von_mises) = FEATUREWISE("von_mises");

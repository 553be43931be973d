/* Angles. With h = (x - mean) / 2, log density = log_peak - 2 concentration sin(h)^2.
 * The usual cos(2 h) - 1 would cancel near the mean.
 *
 * Summands: sin(h)^2 and sin(h) cos(h). */
#include "family.h"
#include "simd/circular.h"

#define N_PARAMETERS 2
#define N_SUMS 2
#define COST 3

/* Sines and cosines are of half the angle. */
struct constants {
    double sine, cosine, steepness, log_peak;
};
struct terms {
    vec sine, cosine;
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
    double half = parameters[0] / 2, concentration = parameters[1];
    if (concentration < 0 || !is_positive(concentration + 1)) return false;
    *k = (struct constants){sin(half), cos(half), 2 * concentration,
                            -LOG_2_PI - log_scaled_bessel(concentration)};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)x, (void)k, vmask_of(0); }

INLINE struct terms terms_of(vec x)
{
    struct terms at;
    vsincos_up_to_sign(x * 0.5, &at.sine, &at.cosine);
    return at;
}

INLINE vec sine_of_gap(struct terms at, const struct constants *k)
{
    return vfma(at.sine, vsplat(k->cosine), at.cosine * -k->sine);
}

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec sine = sine_of_gap(at, k);
    return vfma(sine * -k->steepness, sine, vsplat(k->log_peak));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    vec sine = sine_of_gap(at, k);
    out[0] = sine * sine;
    out[1] = sine * vfma(at.cosine, vsplat(k->cosine), at.sine * k->sine);
}

#include "featurewise.h"

const struct family KERNEL(von_mises) = FEATUREWISE("von_mises");

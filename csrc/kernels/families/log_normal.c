/* Values whose log is normal. Summands: d and d^2, where d = log x - the current mean. */
#include "family.h"

#define N_PARAMETERS 2
#define N_SUMS 2
#define COST 2

struct constants {
    double mean, half_precision, log_peak;
};
struct terms {
    vec log_x;
};

static bool derive(const double *parameters, struct constants *k)
{
    double variance = parameters[1];
    *k = (struct constants){parameters[0], 0.5 / variance, -0.5 * (LOG_2_PI + log(variance))};
    return is_positive(variance);
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)k, is_at_most(x, 0); }
INLINE struct terms terms_of(vec x) { return (struct terms){vlog(x)}; }

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec distance = at.log_x - k->mean;
    return vfma(distance * -k->half_precision, distance, k->log_peak - at.log_x);
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    out[0] = at.log_x - k->mean;
    out[1] = out[0] * out[0];
}

#include "featurewise.h"

const struct family KERNEL(log_normal) = FEATUREWISE("log_normal");

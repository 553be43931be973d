/* Proportions strictly between 0 and 1.
 *
 * With n = alpha + beta, the density is a product of two gamma-like parts, at n x and n (1 - x).
 *
 * Summands: log(x / mean) and log((1 - x) / (1 - mean)), each less its tangent at the mean;
 * x and 1 - x. */
#include "stirling.h"

#define N_PARAMETERS 2
#define N_SUMS 4
#define COST 4

struct constants {
    double alpha, beta, log_mean, log_rest, offset;
};
struct terms {
    vec x, log_x, log_rest;
};

static bool derive(const double *parameters, struct constants *k)
{
    double alpha = parameters[0], beta = parameters[1];
    if (!is_positive(alpha) || !is_positive(beta)) return false;
    double offset = gamma_rest(alpha + beta) - gamma_rest(alpha) - gamma_rest(beta);
    *k = (struct constants){alpha, beta, -log1p(beta / alpha), -log1p(alpha / beta), offset};
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k)
{
    return (void)k, is_at_most(x, 0) | is_at_most(1 - x, 0);
}

INLINE struct terms terms_of(vec x) { return (struct terms){x, vlog(x), vlog1p(-x)}; }

INLINE void exponents(struct terms at, const struct constants *k, vec *out)
{
    vec gap = k->beta * at.x - k->alpha * (1 - at.x);
    out[0] = minus_shape_deviance(k->alpha, gap, at.log_x - k->log_mean);
    out[1] = minus_shape_deviance(k->beta, -gap, at.log_rest - k->log_rest);
}

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vec parts[2];
    exponents(at, k, parts);
    return parts[0] + parts[1] + (k->offset - (at.log_x + at.log_rest));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    exponents(at, k, out);
    out[0] *= 1 / k->alpha;
    out[1] *= 1 / k->beta;
    out[2] = at.x;
    out[3] = 1 - at.x;
}

#include "featurewise.h"

const struct family KERNEL(beta) = FEATUREWISE("beta");

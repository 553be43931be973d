/* Zeros and ones. Summands: x and 1 - x. */
#include "family.h"

#define N_PARAMETERS 1
#define N_SUMS 2
#define COST 1

struct constants {
    double log_one, log_zero;
};
struct terms {
    vec x;
};

static bool derive(const double *prob, struct constants *k)
{
    *k = (struct constants){log(*prob), log1p(-*prob)};
    return *prob >= 0 && *prob <= 1;
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)k, is_not_count(x, 2); }
INLINE struct terms terms_of(vec x) { return (struct terms){x}; }

INLINE vec log_density(struct terms at, const struct constants *k)
{
    return vselect(vequal(at.x, vzero()), vsplat(k->log_zero), vsplat(k->log_one));
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    (void)k;
    out[0] = at.x;
    out[1] = 1 - at.x;
}

#include "featurewise.h"

const struct family KERNEL(bernoulli) = FEATUREWISE("bernoulli");

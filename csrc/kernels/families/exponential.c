/* Exponential waiting times. Summand: x. */
#include "family.h"

#define N_PARAMETERS 1
#define N_SUMS 1
#define COST 1

struct constants {
    double rate, log_rate;
};
struct terms {
    vec x;
};

static bool derive(const double *rate, struct constants *k)
{
    *k = (struct constants){*rate, log(*rate)};
    return is_positive(*rate);
}

INLINE vmask is_outside(vec x, const struct constants *k) { return (void)k, vless(x, vzero()); }
INLINE struct terms terms_of(vec x) { return (struct terms){x}; }
INLINE vec log_density(struct terms at, const struct constants *k)
{
    return k->log_rate - k->rate * at.x;
}
INLINE void summands(struct terms at, const struct constants *k, vec *out) { (void)k, *out = at.x; }

#include "featurewise.h"

const struct family KERNEL(exponential) = FEATUREWISE("exponential");

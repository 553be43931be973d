/* The log gamma function and its derivatives on vectors, each less its leading terms.
 *
 * An argument below GAMMA_SHIFT is raised by the recurrence, and then meets the asymptotic series.
 * Arguments must be from 1e-300 to 1e300. */
#ifndef HMMC_KERNELS_GAMMAS_H
#define HMMC_KERNELS_GAMMAS_H

#include "family.h"

/* log(gamma(a)) - (a log a - a). */
vec KERNEL(gamma_rests)(vec a);

struct gamma_slopes {
    vec gap;  /* log(a) - digamma(a) */
    vec bend; /* a^2 (trigamma(a) - 1 / a), which is from 1/2 to 1 */
};

struct gamma_slopes KERNEL(gamma_slopes)(vec a);

#endif

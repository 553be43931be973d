/* The covariance form for one sequence with a small state. */

/* For AVX-512, GCC 12.2 compiles the shuffle {0, 1, 2, 6, 4, 5, 6, 7} to a vpermilpd, which gives
 * {0, 1, 2, 2, 4, 5, 6, 7}. It makes that shuffle when it packs the scalars of a symmetric 4 x 4
 * matrix. The other forms hold their matrices in vectors already. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

#include "one_lane.h"
#include "unrolled.h"

#include "covariance_form.h"

const struct covariance_form KERNEL(kalman_small) = {forward, backward};

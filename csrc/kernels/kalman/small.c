/* The covariance form for one sequence with a small state. */

/* GCC 12.2 stores a wrong entry of a symmetric 4 x 4 matrix when it packs these scalars. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-slp-vectorize")
#endif

#include "one_lane.h"
#include "unrolled.h"

#include "covariance_form.h"

const struct covariance_form KERNEL(kalman_small) = {forward, backward};

/* The covariance form for one sequence with a large state. */
#include "one_lane.h"
#include "blocked.h"

#include "covariance_form.h"

const struct covariance_form KERNEL(kalman_large) = {forward, backward};

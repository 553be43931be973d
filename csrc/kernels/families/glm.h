/* What glm.c, which handles the linear predictor, asks of the distributions in glm_laws.c. */
#ifndef HMMC_KERNELS_GLM_H
#define HMMC_KERNELS_GLM_H

#include "counts.h"

/* What is worked out once for a step's value, and shared by the columns. */
struct response {
    struct count y, rest; /* the rest of the trials, or of 1. Other than counts have x and log_x */
    struct trials trials;
};

/* A column's second parameter: a size, a shape, a precision or the number of trials. */
struct shape {
    double value, log, rest, gap, bend; /* the last three as in gammas.h */
};

/* Of the log density, in the linear predictor and in the log of the shape. The curvatures have
 * their signs changed, and may be expected ones. */
struct derivatives {
    vec slope, curvature, shape_slope, shape_curvature, cross;
};

enum support { ANY_NUMBER, POSITIVE, NOT_NEGATIVE, COUNTS, SUCCESSES, PROPORTIONS };

struct law {
    const char *name;
    enum support support;
    double cost;
    vec (*log_density)(const struct response *, vec predictor, const struct shape *);
    /* Leaves alone those that are 0. */
    void (*differentiate)(const struct response *, vec predictor, const struct shape *,
                          struct derivatives *);
};

/* NULL if there is none of that name. */
const struct law *KERNEL(law_named)(const char *name);

#endif

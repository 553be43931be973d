/* A model's emissions on their own, with no chain: for families that are partly scored elsewhere.
 */
#ifndef HMMC_DENSITIES_H
#define HMMC_DENSITIES_H

#include "hmmc.h"

struct densities {
    const double *rows; /* n_rows x D */
    size_t n_rows;
    double *scores;        /* n_rows x C log densities to write, or NULL */
    const double *weights; /* n_rows x C, or NULL ... */
    double *statistics;    /* ... with which the rows are added to these */
};

struct density_kernels {
    hmmc_status (*run)(const hmmc_model *, const struct densities *);
};

hmmc_status hmmc_run_densities(const hmmc_model *, const struct densities *);

#endif

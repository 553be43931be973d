/* Finds which of the caller's rows each lane reads during a tile. */
#ifndef HMMC_KERNELS_DEALING_H
#define HMMC_KERNELS_DEALING_H

#include "batch.h"
#include "kernels/observations.h"

/* Lane l has `n_steps` rows of `data`, from firsts[l]. */
struct dealt {
    hmmc_data data;
    size_t firsts[LANES], n_steps;
};

/* STRETCHES: each lane's first row. An idle lane reads along with a busy one. */
INLINE void find_rows(const struct batch *batch, struct tile tile, size_t firsts[LANES])
{
    size_t busy = lowest_bit(tile.active);
    for (size_t l = 0; l < LANES; l++)
        firsts[l] = batch->pieces[tile.active >> l & 1 ? l : busy].begin + tile.first;
}

/* STATES: deals `count` rows to the lanes in consecutive runs, repeating the last to fill them. */
INLINE void deal_rows(const hmmc_data *data, size_t first, size_t count, double *staging,
                      struct dealt *dealt)
{
    size_t dim = data->n_features, size = count * dim, steps = vectors_for(STATES, count);
    const double *rows = KERNEL(read_rows)(data, first, count, staging);
    if (steps * LANES > count) {
        if (rows != staging) rows = memcpy(staging, rows, size * sizeof(double));
        for (size_t i = size; i < steps * LANES * dim; i += dim)
            for (size_t d = 0; d < dim; d++) staging[i + d] = staging[size - dim + d];
    }
    dealt->data = (hmmc_data){.values = rows,
                              .type = HMMC_FLOAT64,
                              .n_features = dim,
                              .row_stride = (ptrdiff_t)dim,
                              .feature_stride = 1};
    dealt->n_steps = steps;
    for (size_t l = 0; l < LANES; l++) dealt->firsts[l] = l * steps;
}

#endif

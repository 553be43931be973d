/* Which memory a recursion will want next. A long window and the results lie outside the caches. */
#ifndef HMMC_KERNELS_FETCHING_H
#define HMMC_KERNELS_FETCHING_H

#include "batch.h"
#include "simd/lanes.h"

/* The window's rows for a step, as far as they are kept there by state. */
INLINE struct soon window_rows(struct mode mode, const struct batch *batch, size_t alpha_slot,
                               size_t emission_slot)
{
    size_t step_bytes =
        (mode.fixed ? mode.fixed : batch->n_places) * stretches_in(mode.layout) * sizeof(double);
    uintptr_t alpha = (uintptr_t)batch->alphas + alpha_slot * batch->row * sizeof(vec);
    uintptr_t emissions = (uintptr_t)batch->emissions + emission_slot * step_bytes;
    bool has_emissions =
        mode.fixed ? mode.layout == STRETCHES : batch->keeps_emissions && !batch->places;
    return (struct soon){2, {alpha, has_emissions ? emissions : alpha}};
}

/* What the way forward will soon write: a forward vector, and the next tile's emissions. */
INLINE struct soon later_rows(struct mode mode, const struct batch *batch, size_t slot)
{
    return window_rows(mode, batch, slot + 3, slot + batch->tile_steps);
}

/* What the way back will soon read. It runs against the hardware's own guess. */
INLINE struct soon earlier_rows(struct mode mode, const struct batch *batch, size_t slot)
{
    size_t ahead = mode.fixed ? 64 / mode.fixed : 4;
    return window_rows(mode, batch, slot - ahead, slot - ahead);
}

INLINE void fetch_earlier_step(struct mode mode, const struct batch *batch, size_t slot)
{
    struct soon soon = earlier_rows(mode, batch, slot);
    if (batch->is_large) fetch_soon(&soon, 0, shape_in(mode, batch->shape).n_vectors);
}

/* Asks for step t's share of the next tile's given tables, so that they come from memory during
 * the arithmetic. The lanes take turns, and each is read upwards even on the way back. */
INLINE void fetch_share(enum layout layout, const struct tables *tables, size_t n_weights, size_t t)
{
    if (!tables->fetches) return;
    const size_t width = stretches_in(layout), size = n_weights * width;
    const size_t turn = tables->direction > 0 ? t : tables->count - 1 - t;
    const uintptr_t share = tables->upcoming[turn % width] + turn / width * size * sizeof(double);
    for (size_t m = 0; m < size; m += PANEL) PREFETCH((const void *)(share + m * sizeof(double)));
}

INLINE void fetch_tables(enum layout layout, const struct batch *batch, size_t t)
{
    fetch_share(layout, &batch->tables, batch->model->source->n_weights, t);
}

/* Step t's table, if they are small; it does the fetching too. */
INLINE const vec *small_table_at(size_t n, const struct batch *batch, size_t t)
{
    fetch_share(STRETCHES, &batch->tables, n * n, t);
    return batch->tables.by_lane + t * n * n;
}

/* Where each lane's results will go, if they are written straight there. */
INLINE bool find_results(enum layout layout, const struct batch *batch, struct tile tile,
                         const double *results[LANES])
{
    const hmmc_job *job = batch->request->job;
    if (!job->probs || job->single_precision || job->by_column || job->by_owner || !tile.core)
        return false;
    for (size_t l = 0; l < stretches_in(layout); l++) {
        size_t first =
            batch->pieces[tile.core >> l & 1 ? l : lowest_bit(tile.core)].begin + tile.first;
        results[l] = (const double *)job->probs + first * batch->shape.n_states;
    }
    return true;
}

/* Step t's share of that memory: the lanes take turns. */
INLINE uintptr_t share_of_results(enum layout layout, const double *const results[LANES], size_t n,
                                  size_t t)
{
    size_t width = stretches_in(layout);
    return (uintptr_t)(results[t % width] + t / width * width * n);
}

#endif

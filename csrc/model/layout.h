/* What the layouts of transitions share. See `struct moves`. */
#ifndef HMMC_TRANSITIONS_LAYOUT_H
#define HMMC_TRANSITIONS_LAYOUT_H

#include "engine.h"

/* The spec's row i is positions [row_begin(i), row_begin(i + 1)). */
static inline size_t row_begin(const hmmc_spec *spec, size_t i)
{
    return spec->row_starts ? (size_t)spec->row_starts[i] : i * spec->n_states;
}

static inline size_t target_at(const hmmc_spec *spec, size_t i, size_t position)
{
    return spec->row_starts ? (size_t)spec->targets[position] : position - i * spec->n_states;
}

static inline double *logs_of(hmmc_model *model, const double *values, size_t count, bool on_grid)
{
    double *logs = arena_take(&model->arena, count, sizeof(double));
    if (logs) model->engine->take_logs(values, count, on_grid, logs);
    return logs;
}

hmmc_status hmmc_prepare_transitions(hmmc_model *, const hmmc_spec *);
hmmc_status hmmc_prepare_source(hmmc_model *, const hmmc_spec *);

/* Sets the bounds on the weights. Returns the number of moves that are not 0. */
size_t hmmc_survey_moves(const hmmc_spec *, struct transitions *);

/* Lists those moves by source and by target. False if there is no memory. */
bool hmmc_list_moves(hmmc_model *, const hmmc_spec *, size_t n_moves);

/* Both expect the survey's fields to be set. `n_moves` counts those that are not 0. */
hmmc_status hmmc_lay_out_dense(hmmc_model *, const hmmc_spec *, bool has_zeros);
hmmc_status hmmc_lay_out_sparse(hmmc_model *, const hmmc_spec *, size_t n_moves,
                                struct arena *scratch);

#endif

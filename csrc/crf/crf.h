/* A linear-chain conditional random field: features times weights give the scores of a lattice.
 *
 * Weights lie in a table of cells. A feature with weights for several states has a whole padded
 * row, which vectors add at once. A rare feature has a cell for each of its few states, so the
 * table stays in cache. The N x N moves come last. */
#ifndef HMMC_CRF_H
#define HMMC_CRF_H

#include "hmmc.h"

#define CRF_MAX_CELLS INT32_MAX

struct crf_layout {
    size_t n_features, n_states;
    size_t row_width, n_row_cells, n_cells; /* rows come first, in the order of their features */
    int32_t *first_cell, *n_weights;        /* of each feature */
    int32_t *cell_states;                   /* of each cell after the rows, up to the moves */
    hmmc_isa isa;
};

/* Feature f has weights for states[starts[f]] up to states[starts[f + 1]]. Sets the cell of each.
 * Dense tokens need `all_rows`. Free the layout even after a failure. */
hmmc_status hmmc_crf_lay_out(struct crf_layout *, const int64_t *starts, const int32_t *states,
                             bool all_rows, int32_t *cells);
void hmmc_crf_free_layout(struct crf_layout *);

/* Tokens, in sequences laid end to end. */
struct crf_tokens {
    size_t n_sequences;
    const int64_t *bounds; /* each sequence's first token, and one past the last; none is empty */

    /* Sparse: token t has entries starts[t] up to starts[t + 1]. */
    const int64_t *starts;
    const int32_t *features;
    const double *values;

    hmmc_data *dense; /* or else each sequence's rows, of floats or doubles */
};

/* Adds the entries of some sparse tokens to their features' count, sum and sum of squares. */
void hmmc_crf_tally(const struct crf_tokens *, const int64_t *which, size_t count, double *moments);

/* scores: tokens x N. */
hmmc_status hmmc_crf_scores(const struct crf_layout *, const double *table,
                            const struct crf_tokens *, const hmmc_host *, double *scores);

/* -log P(labels | tokens) as a function of the weights in `cells`; all other weights are 0. */
struct crf_objective;

struct crf_problem {
    const struct crf_layout *layout;
    struct crf_tokens tokens;
    const int32_t *labels; /* as in hmmc_job */
    const uint8_t *label_sets;
    size_t n_label_sets, n_parameters;
    const int32_t *cells;
};

/* The problem's arrays must outlive it. Free it even after a failure. */
hmmc_status hmmc_crf_new_objective(const struct crf_problem *, struct crf_objective **);
void hmmc_crf_free_objective(struct crf_objective *);

/* Roughly, of one evaluation. */
double hmmc_crf_cycles(const struct crf_objective *);

/* One call at a time. The value is NaN where a score is too large to compute with. The bits do
 * not depend on the host's threads. */
hmmc_status hmmc_crf_evaluate(struct crf_objective *, const double *parameters, const hmmc_host *,
                              double *value, double *gradient);

/* The optimiser's vector work, on one thread. */
double hmmc_dot(hmmc_isa, const double *a, const double *b, size_t count);
/* sum += scale * term. Returns the new sum's dot product with `other`. */
double hmmc_add_and_dot(hmmc_isa, double *sum, double scale, const double *term,
                        const double *other, size_t count);

#endif

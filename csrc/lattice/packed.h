/* Sums and maxima over the paths of a lattice whose weights are logs of any size, by hmmc_run.
 * Sequences lie end to end, in doubles. Start and end weights are part of their scores. */
#ifndef HMMC_LATTICE_PACKED_H
#define HMMC_LATTICE_PACKED_H

#include "arena.h"
#include "hmmc.h"

/* Moves as the engine runs them. It never changes, so threads may share it. */
struct log_chain {
    size_t n_states;
    const double *log_moves; /* N x N, borrowed; NULL if each step has its own */
    double shift;            /* the largest of them */
    hmmc_model *shifted;     /* exp(log_moves - shift), with 0 for a move that is faint */
    hmmc_model *generous;    /* the same with faint moves made far stronger; NULL if none is */
    hmmc_model *in_logs;     /* exact and slower; NULL unless a move is faint or varies by step */
    double *lowered;         /* log_moves - shift, if the engine cannot take them as they are */
};

struct packed {
    size_t n_sequences, n_rows;
    const int64_t *lengths;   /* each at least 1 */
    const double *scores;     /* rows x N, each below HMMC_MAX_WEIGHT and not NaN */
    const double *step_moves; /* rows x N x N, the moves into each row, if the chain has none */
    const double *weights;    /* of each sequence in a summed move_gradient: in [-1, 1], or NULL */

    /* As in hmmc_job, or NULL. They turn each value into -log P(labels), which may be +inf. */
    const int32_t *labels;
    const uint8_t *label_sets;
    size_t n_label_sets;

    /* An impossible sequence has gradients of 0 and states of -1. One whose paths a double cannot
     * tell apart has its value, and gradients of NaN. */
    double *values;         /* log Z, one a sequence; with states, n_paths x sequences */
    double *score_gradient; /* rows x N, or NULL for no gradients */
    double *move_gradient;  /* N x N and added to, or NULL; with step_moves, set like them */
    int32_t *states;        /* n_paths x rows, or NULL */
    size_t n_paths;

    const hmmc_host *host;
    hmmc_workspace *workspace;
};

/* `log_moves` holds neither NaN nor +inf. Close the chain even after a failure. */
hmmc_status hmmc_open_chain(struct log_chain *, size_t n_states, const double *log_moves, hmmc_isa);
void hmmc_close_chain(struct log_chain *);

/* With `states`, finds the best paths, whose log weights are the values, and reads no labels.
 * Asking for more than one path of an impossible sequence is HMMC_IMPOSSIBLE. */
hmmc_status hmmc_run_packed(const struct log_chain *, const struct packed *);

#endif

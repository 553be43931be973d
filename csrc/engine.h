/* What the planner (plan/) asks of the kernels of one instruction set. */
#ifndef HMMC_ENGINE_H
#define HMMC_ENGINE_H

#include "model.h"

#define MAX_LANES 8
#define NO_ROW SIZE_MAX

/* Forward vectors are kept for a window of about this size; beyond it they are recomputed. */
#define WINDOW_BYTES ((size_t)24 << 20)

/* A run of rows of one sequence. Results are for the core. The rows before it warm the forward
 * recursion up from a flat guess, and those after it do the same for the backward one.
 *
 * A belief about the row after some row r, given the rows up to r, is N mantissas and then N
 * exponents; for Viterbi, N log scores. The backward message about a row is its N posterior
 * probabilities; for Viterbi and sampling, its state. */
struct piece {
    size_t begin, core_begin, core_end, end;
    size_t sequence;
    bool closes; /* the core ends the sequence */

    double *entry;     /* belief at core_begin: written after a warm-up, else read; NULL: start */
    double *exit;      /* belief at core_end: written, unless NULL */
    double *following; /* backward message at core_end: written after a warm-up, else read, unless
                          NULL */
    double *first;     /* backward message at core_begin: written, unless NULL */

    double log_prob;   /* the core's share of the sequence's */
    size_t failed_row; /* where the sequence became impossible, or NO_ROW */
};

/* Additive, so that tasks can each fill their own. One allocation, beginning at `start`. */
struct counts {
    double *start, *occupancy, *moves, *statistics, *transition_sums;
};

/* What to do with some pieces. */
struct request {
    const hmmc_model *model;
    const hmmc_data *data;
    const hmmc_job *job;
    bool forward_only;           /* find only log_prob, entry and exit; write no results */
    const struct counts *counts; /* or NULL */
};

/* One thread's memory, kept from one batch to the next. Start from {0}. */
struct worker {
    struct arena arena;
    void *memory;
    size_t bytes;
    struct batch *batch; /* in that memory, if it is laid out for this job */
    double cycles_since_poll;
};

struct engine {
    size_t lanes;
    hmmc_status (*prepare_factor)(struct factor *, const hmmc_factor *, struct arena *);
    hmmc_status (*prepare_source)(struct source *, const hmmc_transition_source *, struct arena *);
    /* out = log(in), for a multiple of PANEL values. */
    void (*take_logs)(const double *in, size_t count, bool on_grid, double *out);
    /* Up to `lanes` pieces in the STRETCHES layout, or one in STATES. Call it while flushing. */
    hmmc_status (*run_batch)(const struct request *, enum layout, struct piece *, size_t n_pieces,
                             struct worker *);
    /* The first bad observation or input: its status and its row. */
    hmmc_status (*find_bad_row)(const struct request *, struct worker *, size_t *row);
};

static inline size_t length_of(const hmmc_data *data, size_t sequence)
{
    return data->lengths ? (size_t)data->lengths[sequence] : data->n_rows;
}

/* Whether the job's rows are a chunk that another follows. */
static inline bool goes_on(const hmmc_job *job) { return job->exit || job->following; }

static inline bool has_n_paths(hmmc_algorithm algorithm)
{
    return algorithm == HMMC_SAMPLE || algorithm == HMMC_BEST_PATHS;
}

static inline bool looks_back(hmmc_algorithm algorithm)
{
    return algorithm == HMMC_SMOOTH || algorithm == HMMC_VITERBI || has_n_paths(algorithm);
}

/* Whether each sequence runs whole, in a batch of its own. */
static inline bool runs_alone(hmmc_algorithm algorithm)
{
    return algorithm == HMMC_SCORE_PATH || algorithm == HMMC_BEST_PATHS;
}

/* A seam holds the backward message of one draw only. */
static inline bool may_cut(const hmmc_job *job)
{
    return !runs_alone(job->algorithm) && !(job->algorithm == HMMC_SAMPLE && job->n_paths > 1);
}

/* Rough cycles that a job's several paths add to each row. */
static inline double paths_cost(const hmmc_job *job)
{
    return has_n_paths(job->algorithm) ? 12 * (double)(job->n_paths - 1) : 0;
}

/* Rough cycles for one forward step of a batch. */
static inline double step_cost(const struct request *request, enum layout layout)
{
    const hmmc_model *model = request->model;
    const struct transitions *all = &model->transitions;
    const double *cost = request->job->algorithm == HMMC_VITERBI ? all->viterbi_cost : all->cost;
    return cost[layout] + model->emission_cost[layout];
}

#endif

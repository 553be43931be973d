/* What the Kalman kernels share.
 *
 * The recursions come in two forms. The square-root form (square_root.c) is accurate on any model,
 * and holds diffuse states. The covariance form (covariance_form.h) is several times faster, and
 * checks as it goes that it has lost few digits. A sequence is taken a block at a time, in
 * covariance form where that passes its checks, and otherwise in square-root form.
 *
 * Both take the features of a row one at a time, after rows.c has made their noises independent.
 * A "padded" vector or row has `stride` doubles, of which those from N on are 0. */
#ifndef HMMC_KERNELS_KALMAN_WORK_H
#define HMMC_KERNELS_KALMAN_WORK_H

#include "algebra.h"
#include "compensated.h"
#include "kalman/model.h"

#define LOG_TWO_PI 1.8378770664093454836

/* Up to this N, the covariance form is unrolled, and can take a sequence in each lane. */
#define MOST_UNROLLED 4

/* The covariance form gives up where a variance, in any direction, is below this share of the
 * variances that it was computed from. */
#define LEAST_SHARE 0x1p-16

/* The same, for a smoothed variance against the filtered one. */
#define LEAST_SMOOTHED_SHARE 0x1p-10

/* A block of rows, as rows.c prepares it. With many lanes, each entry of `values` and `shifts` is a
 * vector, and the other members are common to the lanes. */
struct rows {
    size_t count;
    const double *values; /* count x D; NaN if missing */
    const double *shifts; /* count x N: what the inputs add to the state; NULL if nothing */
    bool *is_complete;    /* count */
    /* For each step, D padded rows of H and then D variances, for the independent noises. */
    const double **sensors;
    hmmc_kalman_matrices varying; /* those of the first step, which the others follow */
};

/* The matrices of steady.c. */
struct steady {
    size_t least_count;     /* of a run that is worth them */
    const double *prepared; /* the gains that they were made from */
    double *gains, *sensors, *whitening, *step, *rows;
    double *means; /* the run's result, in padded rows */
};

struct hmmc_kalman_filter {
    const hmmc_kalman *model;
    size_t n, d, stride;
    size_t capacity; /* the most steps in a block */

    /* The data, and where the job stands. */
    const hmmc_data *data;
    hmmc_kalman_job *job;
    size_t failed_row;
    struct belief *start, *spare_belief;

    /* F, F' and Q, with `stride` padded rows; and N padded rows W, with W' W = Q. */
    double *transitions, *transposed, *noise, *noise_root;
    size_t noise_rank;
    bool has_noise_root, is_sparse;
    struct sparse_rows sparse, sparse_transposed;

    struct rows rows;
    double *values, *shifts, *full_sensors, *step_sensors;
    /* R's factors and their order: for a complete row, and for the latest row that was staged. */
    double *full_factors, *step_factors;
    size_t *full_order, *step_order;
    const double *factors;
    const size_t *order;

    /* Spare room for `factorize`, of size max(2 N, D). */
    double *square, *pivots;
    size_t *pivot_order;

    /* The covariance form: spare matrices and vectors, and the tape that it leaves. */
    double *matrices, *vectors;
    double *slots, *steady_slot, *steady_key;
    bool has_steady_slot;
    struct steady steady;
    const double **slot_of;
    double *means, *innovations, *precisions, *terms;

    /* The square-root form: rows of `pitch` doubles. */
    size_t pitch;
    double *center, *sources, *diffuse, *loadings, *product, *spare_rows;
};

typedef struct hmmc_kalman_filter work;

/* Going back, 4 N sources meet 3 N more, and a triangle of 2 N may add as many rows of zeros. */
#define MOST_SOURCES(n) (9 * (n) + 1)
#define SPARE_MATRICES 5
#define SPARE_VECTORS 8

static inline size_t sensors_size(const work *w)
{
    return w->d * w->stride + round_up(w->d, LANES);
}

static inline void count_steps(struct belief *belief, size_t count, double log_prob)
{
    belief->n_steps += (double)count, belief->has_begun = 1;
    if (isfinite(log_prob + belief->log_likelihood))
        add_compensated(&belief->log_likelihood, &belief->rounding, log_prob);
    else
        belief->log_likelihood += log_prob;
}

/* ---- work.c ---- */

/* Lays out working memory for blocks of `capacity` steps. With no `memory`, only gives its size. */
size_t KERNEL(kalman_lay_out)(const hmmc_kalman *, size_t capacity, size_t n_lanes, bool keeps_tape,
                      void *memory, work **);

/* ---- rows.c ---- */

/* Prepares the matrices that do not vary. */
void KERNEL(kalman_prepare)(work *);

/* Fills `rows` with `count` rows from each lane's `first_rows` on. */
hmmc_status KERNEL(kalman_stage)(work *, const size_t *first_rows, size_t n_lanes, size_t count,
                         bool has_begun);

/* Loads F and Q for step t of `rows`, where they vary. */
void KERNEL(kalman_load_move)(work *, size_t t);

static inline const double *emissions_at(const work *w, size_t t)
{
    const double *constant = w->model->spec.matrices.emissions;
    return constant ? constant : w->rows.varying.emissions + t * w->d * w->n;
}

/* ---- steady.c ---- */

/* Steps of `rows` that share a slot, whose rows are `pitch` apart, as are those of the tape. */
struct steady_run {
    size_t first, count, pitch;
    const double *covariance, *gains, *precisions;
};

/* Takes `mean` over the run, and leaves the means that `algorithm` reports in `steady.means`. */
void KERNEL(kalman_run_steady)(work *, const struct steady_run *, double *mean, hmmc_algorithm);

/* Takes r back over the run, and leaves the smoothed means there. */
void KERNEL(kalman_run_steady_back)(work *, const struct steady_run *, double *r);

/* ---- The covariance form ---- */

/* What later rows say of a filtered state N(m, P): it is smoothed to N(m + P r, P - P N P). */
struct adjoint {
    double *r, *n; /* N and N x N */
};

/* One pass over `rows`, for each lane. */
struct pass {
    hmmc_algorithm algorithm;
    const struct belief *entry[LANES];
    struct belief *exit[LANES];    /* `entry` or NULL; written only where the checks pass */
    struct adjoint adjoint[LANES]; /* going back: replaced only where the checks pass */
    double *means[LANES], *covariances[LANES]; /* or NULL in all lanes */
    bool is_used[LANES];
    double log_probs[LANES];
    size_t n_trusted[LANES]; /* set to the step at which a value fails its check */
};

/* Both return a bit for each lane that passed its checks. `backward` reads the tape of the latest
 * `forward`. If the job wants them, `forward` leaves each value's log density in `terms`. */
struct covariance_form {
    unsigned (*forward)(work *, struct pass *);
    unsigned (*backward)(work *, struct pass *);
};

extern const struct covariance_form KERNEL(kalman_small), KERNEL(kalman_lanes),
    KERNEL(kalman_large);

static inline const struct covariance_form *covariance_form(const work *w, size_t n_lanes)
{
    if (w->n > MOST_UNROLLED) return &KERNEL(kalman_large);
    return n_lanes > 1 ? &KERNEL(kalman_lanes) : &KERNEL(kalman_small);
}

#endif

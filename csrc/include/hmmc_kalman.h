/* hmmc's Kalman filter and smoother, for the linear Gaussian model
 *
 *     state[t] = F state[t-1] + B inputs[t] + N(0, Q)
 *     row[t]   = H state[t]   + C inputs[t] + N(0, R)
 *
 * The conventions are those of hmmc.h. N is the size of the state, D of a row, P of a row of
 * inputs, and T is the number of rows. NaN is a missing value. A variance is infinite while a
 * diffuse start leaves that part of the state unknown.
 *
 * Two statuses have a meaning of their own here. HMMC_IMPOSSIBLE: a value with no variance is not
 * the one that was predicted. HMMC_IMPRECISE: a mean or a variance has overflowed. */
#ifndef HMMC_KALMAN_H
#define HMMC_KALMAN_H

#include "hmmc.h"

#ifdef __cplusplus
extern "C" {
#endif

#if defined(HMMC_SHARED_BUILD) && defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

#define HMMC_KALMAN_MAX_SIZE 512 /* of N, D and P */

/* ---- Models ---- */

/* Q and R are symmetric and positive semidefinite. */
typedef struct {
    const double *transitions;       /* F: N x N */
    const double *process_noise;     /* Q: N x N */
    const double *emissions;         /* H: D x N */
    const double *observation_noise; /* R: D x D */
} hmmc_kalman_matrices;

/* Every array is copied. */
typedef struct {
    size_t n_states, n_features, n_inputs;
    hmmc_kalman_matrices matrices;    /* one that is NULL varies, and comes with each step */
    const double *start_mean;         /* N, or NULL for 0 */
    const double *start_covariance;   /* N x N, or NULL for an exact diffuse start */
    const double *state_inputs;       /* B: N x P, or NULL */
    const double *observation_inputs; /* C: D x P, or NULL */
    const double *start_inputs;       /* N x P, which stands for B at step 0, or NULL */
    hmmc_isa isa;
} hmmc_kalman_spec;

typedef struct hmmc_kalman hmmc_kalman;

hmmc_status hmmc_kalman_new(const hmmc_kalman_spec *spec, hmmc_kalman **model);
void hmmc_kalman_free(hmmc_kalman *model);

/* Checks `count` matrices of n x n. HMMC_BAD_PARAMETER, with the first one's index in `failed`, if
 * one is not finite, symmetric and positive semidefinite. Unless `roots` is NULL, it gets an
 * n x n matrix W for each, with W' W equal to it. */
hmmc_status hmmc_kalman_check_covariances(const double *matrices, size_t count, size_t n,
                                          double *roots, size_t *failed);

/* ---- A stream, step by step ---- */

/* A belief is all that a stream knows: this many doubles, which the caller owns and may copy or
 * store. The first has the number of steps, the next two add up to the log likelihood, and the
 * mean begins at HMMC_KALMAN_MEAN. */
size_t hmmc_kalman_belief_size(const hmmc_kalman *model);
#define HMMC_KALMAN_MEAN 6

/* A filter is working memory, for any number of beliefs and one thread at a time. It lies in
 * memory that the caller owns, never allocates, and needs no freeing. It cannot be moved, and its
 * model must outlive it. */
typedef struct hmmc_kalman_filter hmmc_kalman_filter;

/* `memory` has any alignment. HMMC_NO_MEMORY if `size` is below hmmc_kalman_filter_size. */
size_t hmmc_kalman_filter_size(const hmmc_kalman *model);
hmmc_status hmmc_kalman_filter_init(const hmmc_kalman *model, void *memory, size_t size,
                                    hmmc_kalman_filter **filter);

/* Begins a stream: from the model's start if `mean` and `covariance` are NULL, else after a step
 * whose filtered state had these. */
hmmc_status hmmc_kalman_reset(hmmc_kalman_filter *filter, double *belief, const double *mean,
                              const double *covariance);

/* Takes in D features, with P `inputs` and the `matrices` that vary (NULL where there are none).
 * Gives log p(row | rows before), unless `log_prob` is NULL. A refused step changes nothing. */
hmmc_status hmmc_kalman_update(hmmc_kalman_filter *filter, double *belief, const double *row,
                               const double *inputs, const hmmc_kalman_matrices *matrices,
                               double *log_prob);

/* The state given the rows so far; before any, the start. Either output may be NULL. */
hmmc_status hmmc_kalman_moments(hmmc_kalman_filter *filter, const double *belief, double *mean,
                                double *covariance);

/* ---- Whole sequences ---- */

/* For `n_rows` rows from `first_row` on, the matrices that vary, one after another. */
typedef struct {
    size_t first_row, n_rows;
    hmmc_kalman_matrices matrices;
} hmmc_kalman_window;

/* The derivatives of the log likelihood, summed over sequences, each shaped like its part of the
 * spec. One that is NULL is left out. */
typedef struct {
    double *transitions, *process_noise, *emissions, *observation_noise;
    double *start_mean, *start_covariance, *state_inputs, *observation_inputs, *start_inputs;
    double *moments; /* (N + P) x (N + P): the sum of E[z z' | all rows], z = (state, inputs) */
} hmmc_kalman_gradient;

/* Zero it, then set the algorithm and the outputs that you want. */
typedef struct {
    /* HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER, HMMC_SMOOTH or HMMC_SAMPLE. */
    hmmc_algorithm algorithm;
    const double *inputs; /* T x P */

    /* The matrices that vary: all at once in `window`, or else `move_window` is asked for one that
     * holds `n_rows` (at most HMMC_KALMAN_MAX_SIZE) from `first_row` on. False stops the job. */
    hmmc_kalman_window window;
    bool (*move_window)(void *context, size_t first_row, size_t n_rows, hmmc_kalman_window *window);
    void *context;

    double *log_probs;      /* one a sequence; -inf if impossible, which only scoring allows */
    double *step_log_probs; /* T */
    double *means;          /* T x N */
    double *covariances;    /* T x N x N; needs `means` */
    bool of_rows;           /* the two above are of H state, so D stands for N */
    bool only_variances;    /* with `of_rows`, `covariances` is T x D */

    /* Leaves out the terms of the values that resolve a diffuse start. The likelihood is then that
     * of the others given those, which does not depend on the state's units. */
    bool conditional;
    const hmmc_kalman_gradient *gradient; /* with HMMC_SCORE, or NULL */
    const double *weights;                /* of each sequence in the gradient, or NULL */

    /* For HMMC_SAMPLE, `means` gets n_paths x T x N draws from p(states | all rows), or NaN where
     * a state is still diffuse. `draw` supplies standard normals. False stops the job. */
    size_t n_paths;
    bool (*draw)(void *context, double *normals, size_t count);

    /* A belief for each sequence: to begin from in place of the start, and after its last row. */
    const double *entry;
    double *exit;

    const hmmc_host *host; /* or NULL */
    size_t failed_row;     /* set by HMMC_BAD_OBSERVATION, HMMC_IMPOSSIBLE and HMMC_IMPRECISE */
} hmmc_kalman_job;

/* `data` holds doubles. */
hmmc_status hmmc_kalman_run(const hmmc_kalman *model, const hmmc_data *data, hmmc_kalman_job *job);

#if defined(HMMC_SHARED_BUILD) && defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif

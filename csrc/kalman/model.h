/* A linear Gaussian model, a belief about its state, and what the calls ask of the kernels. */
#ifndef HMMC_KALMAN_MODEL_H
#define HMMC_KALMAN_MODEL_H

#include "arena.h"
#include "hmmc_kalman.h"

/* How a belief holds its covariance. STEADY is a covariance that a complete row leaves as it is. */
enum { SQUARE_ROOT, COVARIANCE, STEADY };

/* All doubles, so that callers can keep one in an array of them.
 *
 * In SQUARE_ROOT form the state is mean + S' z + A' d, where z is standard normal, d is flat, S is
 * upper triangular with a diagonal that is not negative, and A has `n_diffuse` rows. */
struct belief {
    double n_steps, log_likelihood, rounding;
    double has_begun; /* 0 until the first step, before which the state does not move */
    double form, n_diffuse;
    double values[]; /* the mean, then S or the covariance, then A */
};

static inline size_t belief_size(size_t n, size_t n_diffuse)
{
    return HMMC_KALMAN_MEAN + n + (n + n_diffuse) * n;
}

static inline void copy_belief(size_t n, struct belief *to, const struct belief *from)
{
    memcpy(to, from, belief_size(n, (size_t)from->n_diffuse) * sizeof(double));
}

/* Beliefs come back from files, so what decides an index is checked. */
static inline bool is_belief(size_t n, const struct belief *belief)
{
    double q = belief->n_diffuse;
    if (belief->form == COVARIANCE || belief->form == STEADY) return q == 0;
    return belief->form == SQUARE_ROOT && q >= 0 && q <= (double)n && q == (double)(size_t)q;
}

struct kalman_kernel {
    size_t (*filter_size)(const hmmc_kalman *);
    hmmc_kalman_filter *(*filter_init)(const hmmc_kalman *, void *memory);
    hmmc_status (*reset)(hmmc_kalman_filter *, struct belief *, const double *, const double *);
    hmmc_status (*update)(hmmc_kalman_filter *, struct belief *, const double *row,
                          const double *inputs, const hmmc_kalman_matrices *, double *log_prob);
    void (*moments)(hmmc_kalman_filter *, const struct belief *, double *, double *);
    hmmc_status (*run)(const hmmc_kalman *, const hmmc_data *, hmmc_kalman_job *);
};

struct hmmc_kalman {
    hmmc_kalman_spec spec; /* pointing at our copies */
    bool varies;           /* some matrix comes with each step */
    bool is_correlated;    /* R is not known to be diagonal */
    const struct kalman_kernel *kernel;
    struct arena arena;
};

/* Whether `given` has every matrix that varies. */
static inline bool completes(const hmmc_kalman *model, const hmmc_kalman_matrices *given)
{
    const hmmc_kalman_matrices *own = &model->spec.matrices;
    return !model->varies ||
           (given && (own->transitions || given->transitions) &&
            (own->process_noise || given->process_noise) && (own->emissions || given->emissions) &&
            (own->observation_noise || given->observation_noise));
}

#endif

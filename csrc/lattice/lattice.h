/* A padded batch of lattices, as NumPy, PyTorch and JAX hold it: strided arrays that broadcast.
 * B stands for the batch axes, which are those of `values`. */
#ifndef HMMC_LATTICE_H
#define HMMC_LATTICE_H

#include "arena.h"
#include "hmmc.h"

#define MAX_AXES 12

/* Absent unless `is_given`. Strides are in elements. Outputs have no gaps between elements. */
struct tensor {
    bool is_given;
    void *data;
    hmmc_type type;
    size_t n_axes;
    size_t shape[MAX_AXES];
    ptrdiff_t strides[MAX_AXES];
};

enum log_weight { START, MOVES, SCORES, END, N_LOG_WEIGHTS };

/* Memory for one job at a time, kept so that the system need not map it afresh. Start from {0}. */
struct lattice_room {
    struct arena arena;
    double *numbers;
    size_t count;
    hmmc_workspace *workspace;
};

struct lattice_job {
    /* Floats or doubles: (B, N), (B, T, N, N), (B, T, N) and, optionally, (B, N). Step t's moves
     * lead into it. A sequence with NaN or +inf among those it uses gets NaN, and states of -2. */
    struct tensor log_weights[N_LOG_WEIGHTS];

    /* All optional. */
    struct tensor lengths; /* (B) integers */
    struct tensor mask;    /* (B, T) bytes: a step with 0 is skipped */
    struct tensor tags;    /* (B, T) integers, which turn each value into log P(tags) */
    struct tensor weights; /* (B): of each value in the gradients */
    /* The gradients for weights of 1. If all weights are equal, these are only scaled, and no
     * values are written. */
    struct tensor unit_gradients[N_LOG_WEIGHTS];

    /* Outputs. A gradient is summed over the axes where it broadcasts; SCORES's does not. */
    struct tensor values;                   /* (B): log Z, or with `states` the best log weight */
    struct tensor gradients[N_LOG_WEIGHTS]; /* SCORES and any others, or none */
    struct tensor states;                   /* (B, T) int32, or absent; -1 where there is none */

    hmmc_isa isa;
    const hmmc_host *host;     /* or NULL */
    struct lattice_room *room; /* or NULL */
    char message[200];         /* says which length or tag was HMMC_BAD_PARAMETER */
};

hmmc_status hmmc_run_lattice(struct lattice_job *);

/* The body of a handler for XLA's foreign function interface: see xla.c. */
struct xla_call;
enum xla_task { XLA_VALUES, XLA_GRADIENTS, XLA_WEIGHTED_GRADIENTS, XLA_VITERBI };
void *hmmc_answer_xla(struct xla_call *, enum xla_task, hmmc_isa, struct lattice_room *);

#endif

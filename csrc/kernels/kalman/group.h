/* Sequences that are run together, one in each lane. */
#ifndef HMMC_KERNELS_KALMAN_GROUP_H
#define HMMC_KERNELS_KALMAN_GROUP_H

#include "square_root.h"

struct sequence {
    size_t index, first_row, next_row, end_row;
    struct belief *belief;
    bool is_impossible;
    size_t exact_steps; /* to take before the covariance form is tried again */
    size_t patience;    /* how many that was last time */
};

/* Steps that were taken together, which the smoother takes again from the beliefs before them. */
struct segment {
    size_t count;
    bool is_exact;
    unsigned lanes;            /* a bit for each sequence that took them */
    size_t first_rows[LANES];  /* by sequence */
    size_t checkpoints[LANES]; /* by sequence: an offset into the group's */
};

/* An array that grows. */
struct stack {
    char *items;
    size_t used, room; /* in bytes */
};

/* Room for `size` more bytes, or NULL. Earlier items may move. */
static inline void *stack_push(struct stack *stack, size_t size)
{
    if (stack->used + size > stack->room) {
        size_t room = 2 * (stack->used + size);
        char *items = realloc(stack->items, room);
        if (!items) return NULL;
        stack->items = items, stack->room = room;
    }
    stack->used += size;
    return stack->items + stack->used - size;
}

struct group {
    work *w;
    size_t n_lanes, n_sequences;
    struct sequence sequences[LANES];
    struct stack segments, checkpoints, tape; /* for going back */
    bool has_tape;                            /* of the last segment, in covariance form */
    double *states;                           /* a block of means and covariances, for `of_rows` */
    double effort;                            /* since the host was last asked whether to stop */
    struct arena arena;
    struct smoother *smoother;
    struct differentiator *differentiator;
};

/* ---- filter.c ---- */

/* Counts the effort of some steps, and asks the host now and then. */
bool KERNEL(kalman_should_stop)(struct group *, size_t n_steps);

/* Runs every sequence to its end. */
hmmc_status KERNEL(kalman_filter)(struct group *);

/* Stages a segment's rows, and points a pass at its outputs. Lanes that took no part repeat one
 * that did: lane l has sequence `members[l]`. */
hmmc_status
    KERNEL(kalman_open_pass)(struct group *, const struct segment *, bool has_begun, struct pass *,
                             size_t members[LANES]);

/* Finishes a pass's outputs, if they are `of_rows`. */
void KERNEL(kalman_close_pass)(struct group *, const struct segment *, const struct pass *);

/* Stages one row, and takes it in. */
hmmc_status
    KERNEL(kalman_take_row)(struct group *, size_t row, struct belief *, struct exact_step *);

struct moments KERNEL(kalman_outputs_at)(const work *, size_t row);

/* ---- smooth.c and gradient.c ---- */

/* Goes back over the segments that `kalman_filter` left. */
hmmc_status KERNEL(kalman_smooth)(struct group *);

/* How many doubles the sums of a gradient take. */
size_t KERNEL(kalman_gradient_size)(const hmmc_kalman *);

/* Runs the group's one sequence, and adds its gradient to `sums`. */
hmmc_status KERNEL(kalman_differentiate)(struct group *, double *sums);

/* Writes the job's gradient. */
void KERNEL(kalman_write_gradient)(const hmmc_kalman *, const hmmc_kalman_gradient *, double *sums);

/* ---- stream.c ---- */

size_t KERNEL(kalman_filter_size)(const hmmc_kalman *);
work *KERNEL(kalman_filter_init)(const hmmc_kalman *, void *memory);
hmmc_status KERNEL(kalman_reset)(work *, struct belief *, const double *, const double *);
hmmc_status KERNEL(kalman_update)(work *, struct belief *, const double *, const double *,
                          const hmmc_kalman_matrices *, double *);
void KERNEL(kalman_moments)(work *, const struct belief *, double *, double *);

#endif

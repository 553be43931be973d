/* One step at a time, in the caller's memory. */
#include "group.h"

/* A stream is a job of one row, whose data and job lie before the working memory. */
struct stream {
    hmmc_data data;
    hmmc_kalman_job job;
};

#define STREAM_SIZE (sizeof(struct stream) + ALIGNMENT)

size_t KERNEL(kalman_filter_size)(const hmmc_kalman *model)
{
    return STREAM_SIZE + KERNEL(kalman_lay_out)(model, 1, 1, false, NULL, NULL);
}

work *KERNEL(kalman_filter_init)(const hmmc_kalman *model, void *memory)
{
    work *w;
    struct stream *stream = (void *)((char *)memory + (-(uintptr_t)memory & (ALIGNMENT - 1)));
    KERNEL(kalman_lay_out)(model, 1, 1, false, (char *)memory + STREAM_SIZE, &w);
    memset(stream, 0, sizeof *stream);
    stream->data.row_stride = (ptrdiff_t)w->d, stream->data.feature_stride = 1;
    stream->job.window.n_rows = 1;
    w->data = &stream->data, w->job = &stream->job;
    return w;
}

hmmc_status KERNEL(kalman_reset)(work *w, struct belief *belief, const double *mean,
                         const double *covariance)
{
    if (!mean) {
        memcpy(belief, w->start, belief_size(w->n, w->n) * sizeof(double));
        return HMMC_OK;
    }
    if (!KERNEL(kalman_begin)(w, belief, mean, covariance)) return HMMC_BAD_PARAMETER;
    belief->has_begun = 1;
    return HMMC_OK;
}

hmmc_status
KERNEL(kalman_update)(work *w, struct belief *belief, const double *row, const double *inputs,
                          const hmmc_kalman_matrices *matrices, double *log_prob)
{
    const size_t first_row = 0;
    ((hmmc_data *)w->data)->values = row;
    w->job->inputs = inputs;
    if (matrices) w->job->window.matrices = *matrices;
    hmmc_status status = KERNEL(kalman_stage)(w, &first_row, 1, 1, belief->has_begun);
    if (status) return status;
    if (belief->form != SQUARE_ROOT) {
        struct pass pass;
        pass.algorithm = HMMC_SCORE, pass.covariances[0] = NULL;
        pass.entry[0] = pass.exit[0] = belief;
        if (covariance_form(w, 1)->forward(w, &pass)) {
            if (log_prob) *log_prob = pass.log_probs[0];
            return HMMC_OK;
        }
    }
    /* On a copy, since even the form of a belief must outlast a refusal. */
    struct exact_step step = {0};
    struct belief *copy = w->spare_belief;
    copy_belief(w->n, copy, belief);
    status = KERNEL(kalman_exact_step)(w, copy, &step);
    if (status) return status;
    KERNEL(kalman_to_covariance)(w, copy);
    copy_belief(w->n, belief, copy);
    if (log_prob) *log_prob = step.log_prob;
    return HMMC_OK;
}

void KERNEL(kalman_moments)(work *w, const struct belief *belief, double *mean, double *covariance)
{
    size_t n = w->n;
    if (mean) memcpy(mean, belief->values, n * sizeof(double));
    if (!covariance) return;
    if (belief->form == SQUARE_ROOT) {
        struct normal state = KERNEL(kalman_spread_out)(w, belief);
        KERNEL(kalman_report)(w, &state, (struct moments){NULL, covariance});
    } else {
        memcpy(covariance, belief->values + n, n * n * sizeof(double));
    }
}

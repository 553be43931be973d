/* Takes a group of sequences forward, choosing the form of each stretch.
 *
 * A sequence goes in square-root form until its belief is fit for the covariance form. Then the
 * sequences take a block together. One that fails a check takes those rows again in square-root
 * form, and waits longer each time before it tries again. */
#include "group.h"

/* Multiplications, roughly, between two questions to the host. */
#define EFFORT_BETWEEN_POLLS 1e8

bool KERNEL(kalman_should_stop)(struct group *g, size_t n_steps)
{
    const work *w = g->w;
    double size = (double)(w->n + w->d);
    g->effort += (double)n_steps * (size * size * size + 500);
    if (g->effort < EFFORT_BETWEEN_POLLS) return false;
    g->effort = 0;
    const hmmc_host *host = w->job->host;
    return host && host->should_stop && host->should_stop(host->context);
}

struct moments KERNEL(kalman_outputs_at)(const work *w, size_t row)
{
    const hmmc_kalman_job *job = w->job;
    size_t width = job->of_rows ? w->d : w->n, size = job->only_variances ? width : width * width;
    return (struct moments){job->means ? job->means + row * width : NULL,
                            job->covariances ? job->covariances + row * size : NULL};
}

hmmc_status KERNEL(kalman_take_row)(struct group *g, size_t row, struct belief *belief,
                            struct exact_step *step)
{
    if (KERNEL(kalman_should_stop)(g, 4)) return HMMC_STOPPED;
    g->w->failed_row = row;
    hmmc_status status = KERNEL(kalman_stage)(g->w, &row, 1, 1, belief->has_begun);
    return status ? status : KERNEL(kalman_exact_step)(g->w, belief, step);
}

static bool goes_back(const work *w)
{
    return w->job->algorithm == HMMC_SMOOTH || w->job->algorithm == HMMC_SAMPLE;
}

/* Notes where a segment begins, in its lanes. */
static bool begin_segment(struct group *g, struct segment *segment)
{
    for (unsigned left = segment->lanes; left; left &= left - 1) {
        size_t l = lowest_bit(left);
        const struct belief *belief = g->sequences[l].belief;
        segment->first_rows[l] = g->sequences[l].next_row;
        if (!goes_back(g->w)) continue;
        segment->checkpoints[l] = g->checkpoints.used;
        size_t size = belief_size(g->w->n, (size_t)belief->n_diffuse) * sizeof(double);
        void *copy = stack_push(&g->checkpoints, size);
        if (!copy) return false;
        memcpy(copy, belief, size);
    }
    return true;
}

static hmmc_status end_segment(struct group *g, const struct segment *segment)
{
    g->has_tape = segment->lanes && !segment->is_exact;
    if (!goes_back(g->w) || !segment->lanes) return HMMC_OK;
    struct segment *kept = stack_push(&g->segments, sizeof *segment);
    if (kept) *kept = *segment;
    return kept ? HMMC_OK : HMMC_NO_MEMORY;
}

static bool is_ready_for_block(work *w, struct sequence *sequence)
{
    return !sequence->exact_steps && w->job->algorithm != HMMC_SAMPLE &&
           KERNEL(kalman_to_covariance)(w, sequence->belief);
}

static hmmc_status take_exact_segment(struct group *g, size_t lane)
{
    work *w = g->w;
    hmmc_kalman_job *job = w->job;
    struct sequence *own = &g->sequences[lane];
    struct segment segment;
    segment.count = 0, segment.is_exact = true, segment.lanes = 1u << lane;
    if (!begin_segment(g, &segment)) return HMMC_NO_MEMORY;
    do {
        struct exact_step step = {0};
        struct moments outputs = KERNEL(kalman_outputs_at)(w, own->next_row);
        if (job->algorithm == HMMC_PREDICT) step.predicted = outputs;
        hmmc_status status = KERNEL(kalman_take_row)(g, own->next_row, own->belief, &step);
        if (status == HMMC_IMPOSSIBLE && job->algorithm == HMMC_SCORE && !job->exit) {
            own->is_impossible = true;
            for (; job->step_log_probs && own->next_row < own->end_row; own->next_row++)
                job->step_log_probs[own->next_row] = -INFINITY;
            own->next_row = own->end_row;
            return HMMC_OK;
        }
        if (status) return status;
        if (job->algorithm == HMMC_FILTER) {
            struct normal state = KERNEL(kalman_spread_out)(w, own->belief);
            KERNEL(kalman_report)(w, &state, outputs);
        }
        if (job->step_log_probs) job->step_log_probs[own->next_row] = step.log_prob;
        own->next_row++, segment.count++;
        own->exact_steps -= own->exact_steps > 0;
    } while (own->next_row < own->end_row && segment.count < w->capacity &&
             !is_ready_for_block(w, own));
    return end_segment(g, &segment);
}

hmmc_status KERNEL(kalman_open_pass)(struct group *g, const struct segment *segment, bool has_begun,
                             struct pass *pass, size_t members[LANES])
{
    work *w = g->w;
    if (KERNEL(kalman_should_stop)(g, segment->count)) return HMMC_STOPPED;
    size_t first_rows[LANES], n = w->n;
    pass->algorithm = w->job->algorithm;
    for (size_t l = 0; l < g->n_lanes; l++) {
        pass->is_used[l] = segment->lanes >> l & 1;
        members[l] = pass->is_used[l] ? l : lowest_bit(segment->lanes);
        first_rows[l] = segment->first_rows[members[l]];
        struct moments outputs = KERNEL(kalman_outputs_at)(w, first_rows[l]);
        if (g->states) {
            outputs.mean = g->states + l * w->capacity * (n + n * n);
            if (outputs.covariance) outputs.covariance = outputs.mean + w->capacity * n;
        }
        pass->means[l] = outputs.mean, pass->covariances[l] = outputs.covariance;
        pass->n_trusted[l] = segment->count - 1;
    }
    return KERNEL(kalman_stage)(w, first_rows, g->n_lanes, segment->count, has_begun);
}

/* H m and H P H'. */
static void report_row(const work *w, size_t t, const double *mean, const double *covariance,
                       struct moments to)
{
    size_t n = w->n, d = w->d;
    const double *emissions = emissions_at(w, t);
    double *restrict spread = w->spare_rows;
    for (size_t i = 0; i < d; i++) {
        to.mean[i] = plain_dot(n, emissions + i * n, mean);
        if (!covariance) continue;
        for (size_t k = 0; k < n; k++)
            spread[k] = plain_dot(n, covariance + k * n, emissions + i * n);
        if (w->job->only_variances) {
            to.covariance[i] = plain_dot(n, emissions + i * n, spread);
            continue;
        }
        for (size_t j = 0; j <= i; j++)
            to.covariance[i * d + j] = to.covariance[j * d + i] =
                plain_dot(n, emissions + j * n, spread);
    }
}

void KERNEL(
    kalman_close_pass)(struct group *g, const struct segment *segment, const struct pass *pass)
{
    const work *w = g->w;
    for (size_t l = 0; g->states && l < g->n_lanes; l++)
        for (size_t t = 0; segment->lanes >> l & 1 && t < segment->count; t++)
            report_row(w, t, pass->means[l] + t * w->n,
                       pass->covariances[l] ? pass->covariances[l] + t * w->n * w->n : NULL,
                       KERNEL(kalman_outputs_at)(w, segment->first_rows[l] + t));
}

static void report_steps(const struct group *g, size_t lane, size_t count, double *to)
{
    size_t d = g->w->d;
    for (size_t t = 0; t < count; t++) {
        double sum = 0;
        for (size_t j = 0; j < d; j++) sum += g->w->terms[(t * d + j) * g->n_lanes + lane];
        to[t] = sum;
    }
}

static hmmc_status take_block(struct group *g, struct segment *segment, bool has_begun)
{
    work *w = g->w;
    struct pass pass;
    size_t members[LANES];
    if (!begin_segment(g, segment)) return HMMC_NO_MEMORY;
    hmmc_status status = KERNEL(kalman_open_pass)(g, segment, has_begun, &pass, members);
    if (status) return status;
    for (size_t l = 0; l < g->n_lanes; l++) {
        pass.entry[l] = g->sequences[members[l]].belief;
        pass.exit[l] = pass.is_used[l] ? g->sequences[l].belief : NULL;
    }
    unsigned passed = covariance_form(w, g->n_lanes)->forward(w, &pass);
    for (unsigned left = segment->lanes; left; left &= left - 1) {
        size_t l = lowest_bit(left);
        struct sequence *own = &g->sequences[l];
        if (!(passed >> l & 1)) {
            own->exact_steps = own->patience = larger(pass.n_trusted[l] + 1, 2 * own->patience);
            continue;
        }
        if (w->job->step_log_probs)
            report_steps(g, l, segment->count, w->job->step_log_probs + own->next_row);
        own->next_row += segment->count, own->patience = 0;
    }
    segment->lanes &= passed;
    if (!goes_back(w)) KERNEL(kalman_close_pass)(g, segment, &pass);
    return end_segment(g, segment);
}

hmmc_status KERNEL(kalman_filter)(struct group *g)
{
    work *w = g->w;
    g->segments.used = g->checkpoints.used = 0;
    for (bool is_unfinished = true; is_unfinished;) {
        struct segment block;
        block.count = w->capacity, block.is_exact = false, block.lanes = 0;
        bool has_begun = false;
        is_unfinished = false;
        for (size_t l = 0; l < g->n_sequences; l++) {
            struct sequence *own = &g->sequences[l];
            if (own->next_row == own->end_row) continue;
            is_unfinished = true;
            if (!is_ready_for_block(w, own)) {
                hmmc_status status = take_exact_segment(g, l);
                if (status) return status;
                if (own->next_row == own->end_row || !is_ready_for_block(w, own)) continue;
            }
            /* A first step has no move, so it cannot share a block with a later one. */
            if (block.lanes && has_begun != (own->belief->has_begun != 0)) continue;
            has_begun = own->belief->has_begun != 0;
            block.lanes |= 1u << l;
            block.count = smaller(block.count, own->end_row - own->next_row);
        }
        hmmc_status status = block.lanes ? take_block(g, &block, has_begun) : HMMC_OK;
        if (status) return status;
    }
    return HMMC_OK;
}

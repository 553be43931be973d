/* A job: cuts its sequences into tasks, and each task into groups. The cuts depend on the data
 * alone, so results are the same on any number of threads. */
#include "group.h"

#define MOST_TASKS 32
#define EFFORT_OF_TASK 2e7 /* multiplications, roughly: the least that is worth a thread */

struct task {
    size_t first_sequence, end_sequence, first_row, failed_row;
    hmmc_status status;
    double *sums; /* of the gradient */
};

struct plan {
    const hmmc_kalman *model;
    const hmmc_data *data;
    hmmc_kalman_job *job;
    size_t n_lanes, capacity, n_tasks;
    struct task tasks[MOST_TASKS];
};

static size_t length_of(const hmmc_data *data, size_t sequence)
{
    return data->lengths ? (size_t)data->lengths[sequence] : data->n_rows;
}

static void make_plan(struct plan *plan)
{
    const hmmc_kalman *model = plan->model;
    const hmmc_data *data = plan->data;
    const hmmc_kalman_job *job = plan->job;
    size_t n = model->spec.n_states, longest = 0, rows = 0;
    bool is_serial = model->varies || job->algorithm == HMMC_SAMPLE; /* these call back in order */
    bool shares_lanes = !is_serial && !job->gradient && !model->is_correlated &&
                        n <= MOST_UNROLLED && 2 * data->n_sequences > LANES;
    plan->n_lanes = shares_lanes ? LANES : 1;

    double size = (double)(n + model->spec.n_features);
    size_t task_rows = larger((size_t)(EFFORT_OF_TASK / (size * size * size + 100)),
                              data->n_rows / MOST_TASKS + 1);
    struct task *task = plan->tasks;
    task->first_sequence = task->first_row = 0;
    for (size_t s = 0; s < data->n_sequences; s++) {
        if (rows - task->first_row >= task_rows && s % plan->n_lanes == 0 && !is_serial) {
            task++->end_sequence = s;
            task->first_sequence = s, task->first_row = rows;
        }
        rows += length_of(data, s);
        longest = larger(longest, length_of(data, s));
    }
    task->end_sequence = data->n_sequences;
    plan->n_tasks = (size_t)(task - plan->tasks) + 1;
    bool is_taped = job->algorithm == HMMC_SMOOTH || job->algorithm == HMMC_SAMPLE;
    size_t most = n > 128 ? 32 : (is_taped && n > 2 * MOST_UNROLLED) || shares_lanes ? 128 : 256;
    plan->capacity = smaller(longest, most);
}

static bool open_group(const struct plan *plan, struct group *g)
{
    const hmmc_kalman *model = plan->model;
    size_t n = model->spec.n_states, size = belief_size(n, n);
    bool smooths = plan->job->algorithm == HMMC_SMOOTH;
    size_t bytes =
        KERNEL(kalman_lay_out)(model, plan->capacity, plan->n_lanes, smooths, NULL, NULL);
    double *beliefs = arena_take(&g->arena, plan->n_lanes * size * sizeof(double) + bytes, 1);
    if (plan->job->of_rows)
        g->states =
            arena_take(&g->arena, plan->n_lanes * plan->capacity * (n + n * n), sizeof(double));
    if (g->arena.failed) return false;
    g->n_lanes = plan->n_lanes;
    for (size_t l = 0; l < g->n_lanes; l++)
        g->sequences[l].belief = (struct belief *)(beliefs + l * size);
    KERNEL(
        kalman_lay_out)(model, plan->capacity, g->n_lanes, smooths, beliefs + g->n_lanes * size, &g->w);
    g->w->data = plan->data, g->w->job = plan->job;
    return true;
}

static hmmc_status run_group(struct group *g, double *sums)
{
    const hmmc_kalman_job *job = g->w->job;
    size_t n = g->w->n, size = belief_size(n, n);
    double before[LANES];
    for (size_t l = 0; l < g->n_sequences; l++) {
        struct sequence *own = &g->sequences[l];
        const double *entry = job->entry ? job->entry + own->index * size : (double *)g->w->start;
        copy_belief(n, own->belief, (const struct belief *)entry);
        before[l] = own->belief->log_likelihood + own->belief->rounding;
        own->belief->log_likelihood = own->belief->rounding = 0;
    }
    hmmc_status status = sums ? KERNEL(kalman_differentiate)(g, sums) : KERNEL(kalman_filter)(g);
    if (status) return status;
    for (size_t l = 0; l < g->n_sequences; l++) {
        struct sequence *own = &g->sequences[l];
        double log_prob = own->belief->log_likelihood + own->belief->rounding;
        if (job->log_probs) job->log_probs[own->index] = own->is_impossible ? -INFINITY : log_prob;
        if (!job->exit) continue;
        count_steps(own->belief, 0, before[l]);
        size_t used = belief_size(n, (size_t)own->belief->n_diffuse);
        memcpy(job->exit + own->index * size, own->belief, used * sizeof(double));
        memset(job->exit + own->index * size + used, 0, (size - used) * sizeof(double));
    }
    return job->algorithm == HMMC_SMOOTH || job->algorithm == HMMC_SAMPLE ? KERNEL(kalman_smooth)(g)
                                                                          : HMMC_OK;
}

static void run_task(void *argument, size_t index, size_t worker)
{
    (void)worker;
    struct plan *plan = argument;
    struct task *task = &plan->tasks[index];
    struct group g = {0};
    unsigned mode = begin_flushing();
    task->status = open_group(plan, &g) ? HMMC_OK : HMMC_NO_MEMORY;
    for (size_t s = task->first_sequence, row = task->first_row;
         !task->status && s < task->end_sequence;) {
        g.n_sequences = smaller(g.n_lanes, task->end_sequence - s);
        for (size_t l = 0; l < g.n_sequences; l++, s++) {
            size_t end = row + length_of(plan->data, s);
            g.sequences[l] =
                (struct sequence){s, row, row, end, g.sequences[l].belief, false, 0, 0};
            row = end;
        }
        task->status = run_group(&g, task->sums);
        if (task->status) task->failed_row = g.w->failed_row;
    }
    end_flushing(mode);
    free(g.segments.items), free(g.checkpoints.items), free(g.tape.items);
    arena_free(&g.arena);
}

/* The first row with an infinite value, or an input that is not finite. */
static size_t first_bad_row(const struct plan *plan)
{
    const hmmc_data *data = plan->data;
    size_t p = plan->model->spec.n_inputs;
    for (size_t t = 0; t < data->n_rows; t++) {
        const double *row = (const double *)data->values + (ptrdiff_t)t * data->row_stride;
        for (size_t j = 0; j < data->n_features; j++)
            if (isinf(row[(ptrdiff_t)j * data->feature_stride])) return t;
        for (size_t k = 0; k < p; k++)
            if (!isfinite(plan->job->inputs[t * p + k])) return t;
    }
    return 0;
}

static hmmc_status run(const hmmc_kalman *model, const hmmc_data *data, hmmc_kalman_job *job)
{
    struct plan plan;
    plan.model = model, plan.data = data, plan.job = job;
    make_plan(&plan);
    size_t n_sums = job->gradient ? KERNEL(kalman_gradient_size)(model) : 0;
    double *sums = n_sums ? calloc(plan.n_tasks * n_sums, sizeof(double)) : NULL;
    if (n_sums && !sums) return HMMC_NO_MEMORY;
    for (size_t k = 0; k < plan.n_tasks; k++) {
        plan.tasks[k].status = HMMC_STOPPED, plan.tasks[k].failed_row = 0;
        plan.tasks[k].sums = sums ? sums + k * n_sums : NULL;
    }
    if (plan.n_tasks > 1 && job->host && job->host->run_tasks)
        job->host->run_tasks(job->host->context, run_task, &plan, plan.n_tasks, plan.n_tasks);
    else
        for (size_t k = 0; k < plan.n_tasks && (!k || !plan.tasks[k - 1].status); k++)
            run_task(&plan, k, 0);

    hmmc_status status = HMMC_OK;
    for (size_t k = 0; k < plan.n_tasks && !status; k++) {
        status = plan.tasks[k].status;
        if (status) job->failed_row = plan.tasks[k].failed_row;
        for (size_t i = 0; k && i < n_sums; i++) sums[i] += plan.tasks[k].sums[i];
    }
    if (status == HMMC_BAD_OBSERVATION) job->failed_row = first_bad_row(&plan);
    if (sums && !status) KERNEL(kalman_write_gradient)(model, job->gradient, sums);
    free(sums);
    return status;
}

const struct kalman_kernel KERNEL(kalman) = {
    KERNEL(kalman_filter_size), KERNEL(kalman_filter_init), KERNEL(kalman_reset),
    KERNEL(kalman_update),      KERNEL(kalman_moments), run,
};

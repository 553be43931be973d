/* Deals pieces and whole sequences to tasks, and runs each task as batches of similar length. */
#include <math.h>

#include "plan.h"
#include "simd/vector.h"

#define TASK_CYCLES 5e5
#define THREADED_CYCLES 1.5e6 /* starting a thread takes about a tenth of this */
#define COUNTS_BYTES ((size_t)48 << 20)
#define WORKERS_BYTES ((size_t)128 << 20)

/* Whole sequences are sorted by length this many at a time, so that their rows stay in cache. */
#define SORTED_TOGETHER 1024
#define EXACT_LENGTHS 128
#define N_LENGTH_CLASSES (EXACT_LENGTHS + 16 * 16)

/* How many of the first pieces to run as one batch: as many as there are lanes, or only one. */
static size_t choose_batch(const struct request *request, const struct piece *pieces, size_t count,
                           enum layout *layout)
{
    size_t longest = 0, total = 0;
    count = smaller(count, request->model->engine->lanes);
    for (size_t k = 0; k < count; k++) {
        longest = larger(longest, pieces[k].end - pieces[k].begin);
        total += pieces[k].end - pieces[k].begin;
    }
    /* Setting a batch up costs as much as a few of its steps. */
    double together = (double)(longest + 3) * step_cost(request, STRETCHES);
    double apart = (double)(total + 10 * count) * step_cost(request, STATES);
    *layout = count > 1 && together < apart ? STRETCHES : STATES;
    return *layout == STRETCHES ? count : 1;
}

/* Runs one batch from the front, and sets how many pieces that was. */
static hmmc_status run_some(const struct request *request, struct piece *pieces, size_t *count,
                            struct worker *worker)
{
    enum layout layout = STATES;
    bool alone = runs_alone(request->job->algorithm);
    *count = alone ? 1 : choose_batch(request, pieces, *count, &layout);
    return request->model->engine->run_batch(request, layout, pieces, *count, worker);
}

hmmc_status hmmc_run_pieces(const struct request *request, struct piece *pieces, size_t n_pieces,
                            struct worker *worker)
{
    hmmc_status status = HMMC_OK;
    unsigned float_mode = begin_flushing();
    for (size_t done = 0, count; !status && done < n_pieces; done += count) {
        count = n_pieces - done;
        status = run_some(request, pieces + done, &count, worker);
    }
    end_flushing(float_mode);
    return status;
}

/* Longer is lower. Short lengths have a class each, and longer ones 16 classes to a doubling. */
static size_t length_class(size_t length)
{
    size_t rank = length;
    if (length >= EXACT_LENGTHS)
        for (rank = EXACT_LENGTHS + length / 8 - 16, length /= 8; length >= 32; length /= 2)
            rank += 16 - (length - length / 2);
    return N_LENGTH_CLASSES - 1 - smaller(rank, N_LENGTH_CLASSES - 1);
}

/* Sets the first row of `count` sequences and of the next. Lists those that are not cut, longest
 * first, and returns how many they are. */
static size_t sort_whole(const struct plan *plan, size_t first, size_t count, size_t *rows,
                         uint16_t *order)
{
    uint16_t places[N_LENGTH_CLASSES + 1], classes[SORTED_TOGETHER];
    if (count == 1) {
        rows[1] = rows[0] + length_of(plan->request.data, first);
        order[0] = 0;
        return rows[1] - rows[0] <= plan->longest_whole;
    }
    memset(places, 0, sizeof places);
    size_t lowest = N_LENGTH_CLASSES, n_whole = 0;
    for (size_t k = 0; k < count; k++) {
        size_t length = length_of(plan->request.data, first + k);
        rows[k + 1] = rows[k] + length;
        classes[k] =
            (uint16_t)(length <= plan->longest_whole ? length_class(length) : N_LENGTH_CLASSES);
        lowest = smaller(lowest, classes[k]);
        places[classes[k]]++;
    }
    for (size_t c = lowest; c <= N_LENGTH_CLASSES; c++) {
        size_t size = c < N_LENGTH_CLASSES ? places[c] : 0;
        places[c] = (uint16_t)n_whole;
        n_whole += size;
    }
    for (size_t k = 0; k < count; k++) order[places[classes[k]]++] = (uint16_t)k;
    return n_whole;
}

static hmmc_status run_whole(const struct plan *plan, const struct request *request,
                             struct task *task, struct worker *worker)
{
    const hmmc_job *job = request->job;
    size_t rows[SORTED_TOGETHER + 1];
    uint16_t order[SORTED_TOGETHER];
    struct piece pieces[MAX_LANES];
    rows[0] = task->first_row;
    for (size_t first = task->first; first < task->stop; first += SORTED_TOGETHER) {
        size_t n_sorted = smaller(SORTED_TOGETHER, task->stop - first);
        size_t n_whole = sort_whole(plan, first, n_sorted, rows, order);
        for (size_t done = 0, count; done < n_whole; done += count) {
            count = smaller(request->model->engine->lanes, n_whole - done);
            for (size_t l = 0; l < count; l++) {
                size_t k = order[done + l];
                set_whole(&pieces[l], job, first + k, rows[k], rows[k + 1] - rows[k]);
            }
            hmmc_status status = run_some(request, pieces, &count, worker);
            if (status) return status;
            for (size_t l = 0; l < count; l++) {
                if (job->log_probs) job->log_probs[pieces[l].sequence] = pieces[l].log_prob;
                task->failed_row = smaller(task->failed_row, pieces[l].failed_row);
            }
        }
        rows[0] = rows[n_sorted];
    }
    return HMMC_OK;
}

struct round {
    struct plan *plan;
    size_t tasks[MAX_WORKERS];
};

static void run_task(void *argument, size_t index, size_t thread)
{
    const struct round *round = argument;
    struct plan *plan = round->plan;
    struct task *task = &plan->tasks[round->tasks[index]];
    struct worker *worker = &plan->workers[thread];
    struct request request = plan->request;
    if (task->counts.start) {
        request.counts = &task->counts;
        memset(task->counts.start, 0, size_of_counts(request.model, request.job) * sizeof(double));
    }
    if (task->is_cut) {
        task->status =
            hmmc_run_pieces(&request, plan->pieces + task->first, task->stop - task->first, worker);
        return;
    }
    unsigned float_mode = begin_flushing();
    task->status = run_whole(plan, &request, task, worker);
    end_flushing(float_mode);
}

static double cycles_of(const struct plan *plan)
{
    return (double)plan->request.data->n_rows * best_row_cost(&plan->request) * plan->passes;
}

hmmc_status hmmc_run_tasks(struct plan *plan, bool only_stale)
{
    const hmmc_host *host = plan->request.job->host;
    struct round round;
    size_t count = 0;
    round.plan = plan;
    for (size_t t = 0; t < plan->n_tasks; t++)
        if (!only_stale || plan->tasks[t].is_stale) {
            plan->tasks[t].status = HMMC_STOPPED; /* unless the host runs it */
            round.tasks[count++] = t;
        }
    if (host && host->run_tasks && count > 1 && cycles_of(plan) >= THREADED_CYCLES) {
        double window = (double)smaller(plan->longest, plan->longest_whole) *
                        window_bytes_a_row(&plan->request) * PANEL;
        window = looks_back(plan->request.job->algorithm) ? fmin(window, (double)WINDOW_BYTES) : 1;
        const struct source *source = plan->request.model->source;
        if (source) window += (double)(source->n_weights + source->n_sums) * 3 * ALIGNMENT;
        host->run_tasks(host->context, run_task, &round, count,
                        (size_t)fmin((double)count, fmax((double)WORKERS_BYTES / window, 2)));
    } else {
        for (size_t k = 0; k < count; k++) {
            run_task(&round, k, 0);
            if (plan->tasks[round.tasks[k]].status) break;
        }
    }
    for (size_t t = 0; t < plan->n_tasks; t++)
        if (plan->tasks[t].status) return plan->tasks[t].status;
    return HMMC_OK;
}

static size_t count_tasks(const struct plan *plan)
{
    const hmmc_job *job = plan->request.job;
    double count = fmin(cycles_of(plan) / TASK_CYCLES, MAX_TASKS);
    if (job->move_counts) {
        /* Each task clears and adds up counts of its own. */
        double size = (double)size_of_counts(plan->request.model, job);
        count = fmin(count, cycles_of(plan) / (100 * size));
        count = fmin(count, fmax(2, (double)COUNTS_BYTES / (size * sizeof(double))));
    }
    return count < 2 ? 1 : (size_t)count / 2 * 2;
}

static void add_task(struct plan *plan, bool is_cut, size_t first, size_t stop, size_t first_row)
{
    plan->tasks[plan->n_tasks++] = (struct task){.is_cut = is_cut,
                                                 .first = first,
                                                 .stop = stop,
                                                 .first_row = first_row,
                                                 .failed_row = NO_ROW};
}

/* A task closes when it has its share of rows, and enough members to fill its batches. */
static void deal(struct plan *plan, size_t share)
{
    const hmmc_model *model = plan->request.model;
    const hmmc_data *data = plan->request.data;
    size_t group = best_row_cost(&plan->request) < step_cost(&plan->request, STATES)
                       ? model->engine->lanes
                       : 1;
    for (size_t k = 0, first = 0, rows = 0; k < plan->n_pieces; k++) {
        rows += plan->pieces[k].core_end - plan->pieces[k].core_begin;
        if (k + 1 < plan->n_pieces && (rows < share || (k + 1 - first) % group)) continue;
        add_task(plan, true, first, k + 1, 0);
        first = k + 1, rows = 0;
    }
    size_t first = 0, first_row = 0, rows = 0, members = 0;
    for (size_t s = 0, row = 0; share < data->n_rows && s < data->n_sequences; s++) {
        size_t length = length_of(data, s);
        row += length;
        if (length > plan->longest_whole) continue;
        rows += length;
        if (++members & (group - 1) || rows < share || (members < 32 * group && rows < 16 * share))
            continue;
        add_task(plan, false, first, s + 1, first_row);
        first = s + 1, first_row = row, rows = members = 0;
    }
    if (members || share >= data->n_rows)
        add_task(plan, false, first, data->n_sequences, first_row);
}

hmmc_status hmmc_deal_tasks(struct plan *plan)
{
    const hmmc_model *model = plan->request.model;
    const hmmc_job *job = plan->request.job;
    size_t wanted = count_tasks(plan), padded = round_up(model->n_states, PANEL);
    plan->tasks = arena_take(&plan->arena, wanted + 2, sizeof *plan->tasks);
    if (plan->arena.failed) return HMMC_NO_MEMORY;
    deal(plan, (plan->request.data->n_rows + wanted - 1) / wanted);
    for (size_t t = 1; !job->workspace && t < plan->n_tasks; t++)
        plan->workers[t] = (struct worker){0};
    for (size_t t = 0; job->move_counts && t < plan->n_tasks; t++) {
        double *start = arena_take(&plan->arena, size_of_counts(model, job), sizeof(double));
        if (!start) return HMMC_NO_MEMORY;
        double *moves = start + 2 * padded,
               *statistics = moves + round_up(model->transitions.n_moves, PANEL);
        double *sums = statistics + (job->statistics ? model->n_statistics : 0);
        plan->tasks[t].counts = (struct counts){start, start + padded, moves,
                                                job->statistics ? statistics : NULL, sums};
    }
    return HMMC_OK;
}

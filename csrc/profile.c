/* Picks a profile's kernel, and cuts a batch into tasks of whole sequences. */
#include "profile.h"

#include <stdlib.h>

#include "kernels/profile/methods.h"

/* A task has at least this many cells, about a millisecond of work: less would not repay
 * starting a thread. */
#define TASK_CELLS ((size_t)1 << 22)
#define TASKS_PER_THREAD 8
#define MAX_TASKS 512

static const profile_method *method_for(hmmc_profile_method method, hmmc_isa isa)
{
    switch (method) {
    case HMMC_PROFILE_SCALED: return KERNEL_FOR(isa, profile_scaled);
    case HMMC_PROFILE_SEGMENTED: return KERNEL_FOR(isa, profile_segmented);
    case HMMC_PROFILE_WIDE: return KERNEL_FOR(isa, profile_wide);
    case HMMC_PROFILE_UNGAPPED: return KERNEL_FOR(isa, profile_ungapped);
    case HMMC_PROFILE_GAPPED: return KERNEL_FOR(isa, profile_gapped);
    case HMMC_PROFILE_SINGLE: return KERNEL_FOR(isa, profile_single);
    default: return KERNEL_FOR(isa, profile_viterbi);
    }
}

hmmc_status hmmc_profile_new(const hmmc_profile_spec *spec, hmmc_profile **profile)
{
    if (spec->n_nodes == 0 || spec->n_symbols == 0) return HMMC_BAD_ARGUMENT;
    if (spec->n_nodes > HMMC_MAX_STATES / 3) return HMMC_TOO_LARGE;
    hmmc_profile *made = malloc(sizeof *made);
    if (!made) return HMMC_NO_MEMORY;
    made->isa = spec->isa == HMMC_ISA_BEST ? hmmc_best_isa() : spec->isa;
    made->method = method_for(spec->method, made->isa);
    made->tables = made->method->prepare(spec);
    made->n_nodes = spec->n_nodes;
    if (!made->tables) {
        free(made);
        return HMMC_NO_MEMORY;
    }
    *profile = made;
    return HMMC_OK;
}

void hmmc_profile_free(hmmc_profile *profile)
{
    if (profile) free(profile->tables);
    free(profile);
}

typedef struct {
    const hmmc_profile *profile;
    const hmmc_profile_batch *batch;
    const hmmc_host *host;
    double *scores;
    size_t firsts[MAX_TASKS + 1]; /* each task's first sequence */
    hmmc_status statuses[MAX_TASKS];
} scoring;

static void score_task(void *argument, size_t index, size_t worker)
{
    (void)worker;
    scoring *job = argument;
    size_t first = job->firsts[index];
    hmmc_profile_batch part = {job->batch->symbols, job->batch->starts + first,
                               job->batch->stops + first, job->firsts[index + 1] - first};
    poller poll = {.host = job->host};
    job->statuses[index] =
        job->profile->method->score(job->profile->tables, &part, &poll, job->scores + first);
}

/* Fills `firsts` and returns the number of tasks. Each but the last has over 1 / `most` of the
 * residues, so there are no more than that. Fewer is better, as sequences run fastest side by
 * side; the cut has no effect on a score. */
static size_t cut_into_tasks(scoring *job, size_t n_threads)
{
    if (n_threads > MAX_TASKS / TASKS_PER_THREAD) n_threads = MAX_TASKS / TASKS_PER_THREAD;
    size_t most = n_threads > 1 ? n_threads * TASKS_PER_THREAD : 1;
    const int64_t *starts = job->batch->starts;
    size_t n_sequences = job->batch->n_sequences, n_tasks = 0;
    size_t residues =
        n_sequences ? (size_t)(job->batch->stops[n_sequences - 1] - starts[0]) / most : 0;
    if (residues < TASK_CELLS / job->profile->n_nodes)
        residues = TASK_CELLS / job->profile->n_nodes;
    for (size_t i = 0; i < n_sequences; i++)
        if (i == 0 || (size_t)(starts[i] - starts[job->firsts[n_tasks - 1]]) > residues)
            job->firsts[n_tasks++] = i;
    job->firsts[n_tasks] = n_sequences;
    return n_tasks;
}

hmmc_status hmmc_profile_score(const hmmc_profile *profile, const hmmc_profile_batch *batch,
                               const hmmc_host *host, size_t n_threads, double *scores)
{
    if (!profile->method->score) return HMMC_BAD_ARGUMENT;
    scoring job = {.profile = profile, .batch = batch, .host = host, .scores = scores};
    size_t n_tasks = cut_into_tasks(&job, n_threads);
    for (size_t i = 0; i < n_tasks; i++) job.statuses[i] = HMMC_STOPPED;
    if (host && n_tasks > 1)
        host->run_tasks(host->context, score_task, &job, n_tasks, n_threads);
    else
        for (size_t i = 0; i < n_tasks; i++) score_task(&job, i, 0);
    for (size_t i = 0; i < n_tasks; i++)
        if (job.statuses[i] != HMMC_OK) return job.statuses[i];
    return HMMC_OK;
}

hmmc_status hmmc_profile_align(const hmmc_profile *profile, const uint8_t *symbols, size_t length,
                               const hmmc_host *host, hmmc_profile_path *path)
{
    if (!profile->method->align) return HMMC_BAD_ARGUMENT;
    poller poll = {.host = host};
    return profile->method->align(profile->tables, symbols, length, &poll, path);
}

/* Cuts a search into tasks. Each encodes a range of the texts, which then stays in the cache
 * while it runs a group of the queries over them. */
#include <math.h>

#include "kernels/profile/letters.h"
#include "simd/vector.h"
#include "stages.h"

#define MAX_RANGE_LETTERS ((size_t)1 << 17)
/* Less work than this would not repay starting a thread, even where most texts are hits. */
#define LEAST_TASK_CELLS 0x1p20
#define TASKS_PER_THREAD 16
/* What a text costs beside its letters, in letters, and a query beside its nodes, in nodes. */
#define OVERHEAD 64

typedef struct {
    search_job *job;
    const hmmc_host *host;
    size_t *first_texts, n_ranges, n_groups;
    poller *polls; /* one for each worker */
} plan;

static candidates new_candidates(const uint8_t *symbols, size_t room, struct arena *arena)
{
    return (candidates){
        .symbols = symbols,
        .starts = arena_take(arena, room, sizeof(int64_t)),
        .stops = arena_take(arena, room, sizeof(int64_t)),
        .texts = arena_take(arena, room, sizeof(size_t)),
        .null_scores = arena_take(arena, room, sizeof(double)),
        .biased_nulls = arena_take(arena, room, sizeof(double)),
        .scores = arena_take(arena, room, sizeof(double)),
    };
}

/* Empty texts are left out. Returns the first bad one, or SIZE_MAX. */
static size_t encode_range(const search_job *job, size_t first, size_t stop, uint8_t *symbols,
                           candidates *all)
{
    const letter_encoder *encoder = KERNEL_FOR(job->queries[0]->forward->isa, profile_letters);
    size_t filled = 0;
    for (size_t i = first; i < stop; i++) {
        size_t length = encoder->encode(job->codes, job->texts[i].letters, job->texts[i].length,
                                        symbols + filled);
        if (length > SEARCH_MAX_LENGTH) return i;
        if (length == 0) continue;
        size_t k = all->count++;
        double n = (double)length;
        all->texts[k] = i;
        all->starts[k] = (int64_t)filled;
        all->stops[k] = (int64_t)(filled += length);
        all->null_scores[k] = n * log2(n) - (n + 1) * log2(n + 1);
    }
    return SIZE_MAX;
}

/* With few texts, a query takes less time than its first filter takes to come from memory. Each
 * link of the chain to those tables is fetched a turn before it is followed. */
static void fetch_ahead(const search_job *job, size_t q, size_t step)
{
    if (q + 4 * step >= job->n_queries) return;
    const search_query **queries = job->queries + q;
    PREFETCH(queries[4 * step]);
    PREFETCH(queries[3 * step]->ungapped);
    PREFETCH(queries[2 * step]->ungapped->tables);
    const hmmc_profile *next = queries[step]->ungapped;
    next->method->fetch(next->tables);
}

static hmmc_status search_range(const plan *p, size_t index, poller *poll, struct arena *arena)
{
    const search_job *job = p->job;
    search_findings *findings = job->findings + index;
    size_t range = index / p->n_groups, group = index % p->n_groups;
    size_t first = p->first_texts[range], stop = p->first_texts[range + 1], n_letters = 0;
    for (size_t i = first; i < stop; i++) n_letters += job->texts[i].length;
    uint8_t *symbols = arena_take(arena, n_letters + LETTER_SLACK, 1);
    candidates all = new_candidates(symbols, stop - first, arena);
    candidates passed = new_candidates(symbols, stop - first, arena);
    candidates doubtful = new_candidates(symbols, stop - first, arena);
    if (arena->failed) return HMMC_NO_MEMORY;
    findings->bad_text = encode_range(job, first, stop, symbols, &all);
    if (findings->bad_text != SIZE_MAX) return HMMC_BAD_ARGUMENT;

    hmmc_status status = HMMC_OK;
    for (size_t q = group; q < job->n_queries && status == HMMC_OK; q += p->n_groups) {
        const search_query *query = job->queries[q];
        fetch_ahead(job, q, p->n_groups);
        status = hmmc_search_filter(query, &all, &passed, &doubtful, poll);
        for (size_t i = 0; i < passed.count && status == HMMC_OK; i++) {
            size_t length = (size_t)(passed.stops[i] - passed.starts[i]);
            target t = {{symbols + passed.starts[i], length, length, poll},
                        passed.scores[i],
                        passed.null_scores[i]};
            search_hit hit = {.query = q, .sequence = passed.texts[i], .length = length};
            status = hmmc_search_add_hit(query->forward, &job->alphabet, &t, hit, findings);
        }
    }
    return status;
}

static void run_task(void *argument, size_t index, size_t worker)
{
    const plan *p = argument;
    poller poll = p->polls[worker];
    struct arena arena = {0};
    if (!poll.is_stopped) p->job->findings[index].status = search_range(p, index, &poll, &arena);
    arena_free(&arena);
    p->polls[worker] = poll;
}

/* Long ranges keep the filters' batches full, so the queries are shared out first. */
static bool cut_into_tasks(plan *p, size_t n_threads, struct arena *arena)
{
    const search_job *job = p->job;
    size_t n_letters = 0, n_nodes = 0;
    for (size_t i = 0; i < job->n_texts; i++) n_letters += job->texts[i].length + OVERHEAD;
    for (size_t q = 0; q < job->n_queries; q++)
        n_nodes += job->queries[q]->forward->n_nodes + OVERHEAD;
    double most = n_threads > 1 ? (double)n_threads * TASKS_PER_THREAD : 1;
    size_t wanted = (size_t)fmin(most, (double)n_letters * (double)n_nodes / LEAST_TASK_CELLS + 1);
    size_t n_ranges = n_letters / MAX_RANGE_LETTERS + 1;
    p->n_groups = smaller(job->n_queries, (wanted + n_ranges - 1) / n_ranges);
    n_ranges = larger(n_ranges, wanted / p->n_groups);

    p->first_texts = arena_take(arena, n_ranges + 1, sizeof *p->first_texts);
    if (!p->first_texts) return false;
    size_t share = n_letters / n_ranges + 1, held = share;
    for (size_t i = 0; i < job->n_texts; i++) {
        if (held >= share) p->first_texts[p->n_ranges++] = i, held = 0;
        held += job->texts[i].length + OVERHEAD;
    }
    p->first_texts[p->n_ranges] = job->n_texts;
    return true;
}

static hmmc_status run_tasks(plan *p, size_t n_threads, struct arena *arena)
{
    search_job *job = p->job;
    p->polls = arena_take(arena, n_threads, sizeof *p->polls);
    if (!p->polls || !cut_into_tasks(p, n_threads, arena)) return HMMC_NO_MEMORY;
    size_t n_tasks = p->n_ranges * p->n_groups;
    job->findings = calloc(n_tasks, sizeof *job->findings);
    if (!job->findings) return HMMC_NO_MEMORY;
    job->n_findings = n_tasks;
    for (size_t i = 0; i < n_tasks; i++)
        job->findings[i] = (search_findings){.status = HMMC_STOPPED, .bad_text = SIZE_MAX};
    for (size_t i = 0; i < n_threads; i++) p->polls[i] = (poller){.host = p->host};
    if (p->host && n_threads > 1 && n_tasks > 1)
        p->host->run_tasks(p->host->context, run_task, p, n_tasks, n_threads);
    else
        for (size_t i = 0; i < n_tasks; i++) run_task(p, i, 0);
    for (size_t i = 0; i < n_tasks; i++)
        if (job->findings[i].status != HMMC_OK) {
            job->bad_text = job->findings[i].bad_text;
            return job->findings[i].status;
        }
    return HMMC_OK;
}

hmmc_status hmmc_search(search_job *job, const hmmc_host *host, size_t n_threads)
{
    job->findings = NULL;
    job->n_findings = 0;
    job->bad_text = SIZE_MAX;
    if (!job->n_queries || !job->n_texts) return HMMC_OK;
    struct arena arena = {0};
    plan p = {.job = job, .host = host};
    hmmc_status status = run_tasks(&p, larger(n_threads, 1), &arena);
    arena_free(&arena);
    return status;
}

void hmmc_search_free(search_job *job)
{
    for (size_t i = 0; i < job->n_findings; i++) {
        free(job->findings[i].hits);
        free(job->findings[i].domains);
        free(job->findings[i].nodes);
    }
    free(job->findings);
}

/* The loss and its gradient. Each block goes from features to scores, through the lattice and back
 * to the weights while it is in cache.
 *
 * Sequences are sorted by length, so that a block fills the engine's lanes. Blocks are dealt to a
 * number of shards that depends on the problem alone, and the shards' sums are added in order. */
#include <math.h>

#include "blocks.h"
#include "lattice/convert.h"
#include "lattice/packed.h"
#include "model.h"
#include "simd/isa.h"

DECLARE_KERNEL(struct converter, converter);

#define BLOCK_SCORES 24576
#define MOST_SCORES 2097152 /* in a block of several sequences */
#define MOST_SHARDS 32
#define SHARD_CYCLES 2e6
#define SHARD_CYCLES_A_PARAMETER 100 /* so that gathering a shard's sums costs a few per cent */
#define POLL_CYCLES 5e7

struct shard {
    size_t first, stop; /* blocks */
    double value, *gradient;
    hmmc_status status;
};

/* One thread's memory. Between shards, the gradient is 0 in the cells of all parameters. */
struct worker {
    struct arena arena;
    double *gradient, *scores, *score_gradient, *values, *tile;
    hmmc_workspace *workspace;
};

struct crf_objective {
    struct crf_problem problem;
    struct arena arena;
    struct span *spans; /* whole sequences, sorted */
    int64_t *lengths;   /* in that order ... */
    int32_t *labels;    /* ... as are these */
    struct block *blocks;
    size_t *first_tokens; /* of each block, in `labels` */
    size_t n_blocks, n_shards, most_tokens, most_spans;
    double token_cycles; /* roughly */
    struct shard shards[MOST_SHARDS];
    struct worker workers[MOST_SHARDS];

    double *table;
    struct log_chain chain;
    hmmc_host polls; /* lends no threads: each shard has one */
};

/* While sorting, `first` says whether the sequence has a token whose state is not known. */
static int compare_spans(const void *first, const void *second)
{
    const struct span *a = first, *b = second;
    if (a->first != b->first) return a->first < b->first ? -1 : 1;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    return a->sequence < b->sequence ? -1 : 1;
}

static void sort_sequences(struct crf_objective *objective)
{
    const struct crf_problem *problem = &objective->problem;
    const int64_t *bounds = problem->tokens.bounds;
    size_t count = problem->tokens.n_sequences;
    for (size_t s = 0; s < count; s++) {
        bool is_partial = false;
        for (int64_t t = bounds[s]; t < bounds[s + 1]; t++)
            is_partial |= (size_t)problem->labels[t] >= problem->layout->n_states;
        objective->spans[s] = (struct span){s, is_partial, (size_t)(bounds[s + 1] - bounds[s])};
    }
    qsort(objective->spans, count, sizeof(struct span), compare_spans);
    int32_t *labels = objective->labels;
    for (size_t s = 0; s < count; labels += objective->spans[s++].count) {
        struct span *span = &objective->spans[s];
        span->first = 0;
        objective->lengths[s] = (int64_t)span->count;
        memcpy(labels, problem->labels + bounds[span->sequence], span->count * sizeof *labels);
    }
}

static hmmc_status make_blocks(struct crf_objective *objective)
{
    const struct crf_problem *problem = &objective->problem;
    size_t n = problem->layout->n_states, wanted = larger(BLOCK_SCORES, 16 * n * n);
    hmmc_status status = HMMC_OK;
    for (size_t s = 0, first = 0; !status && s < problem->tokens.n_sequences;) {
        struct block *block = &objective->blocks[objective->n_blocks];
        objective->first_tokens[objective->n_blocks++] = first;
        *block = (struct block){.spans = objective->spans + s};
        do block->n_tokens += objective->spans[s++].count, block->n_spans++;
        while (s < problem->tokens.n_sequences && block->n_tokens * n < MOST_SCORES &&
               (block->n_spans % PANEL || block->n_tokens * n < wanted));
        first += block->n_tokens;
        objective->most_tokens = larger(objective->most_tokens, block->n_tokens);
        objective->most_spans = larger(objective->most_spans, block->n_spans);
        status = hmmc_crf_look_up(problem->layout, &problem->tokens, block, &objective->arena);
    }
    return status;
}

static void deal_shards(struct crf_objective *objective, size_t n_tokens)
{
    const struct crf_problem *problem = &objective->problem;
    const struct crf_tokens *tokens = &problem->tokens;
    double n = (double)problem->layout->n_states;
    double n_entries = tokens->dense ? (double)problem->layout->n_features / 4
                                     : (double)tokens->starts[n_tokens] / (double)n_tokens;
    objective->token_cycles = 20 + n * (6 + n / 4) + n_entries * (4 + n / 3);
    double least = fmax(SHARD_CYCLES, SHARD_CYCLES_A_PARAMETER * (double)problem->n_parameters);
    size_t count = 1;
    while (count < MOST_SHARDS && 2 * count <= objective->n_blocks &&
           objective->token_cycles * (double)n_tokens >= 2 * (double)count * least)
        count *= 2;
    objective->n_shards = count;
    for (size_t k = 0, block = 0; k < count; k++) {
        struct shard *shard = &objective->shards[k];
        shard->first = block;
        while (block < objective->n_blocks &&
               objective->first_tokens[block] * count < (k + 1) * n_tokens)
            block++;
        shard->stop = block;
        if (k)
            shard->gradient = arena_take(&objective->arena, problem->n_parameters, sizeof(double));
    }
}

hmmc_status hmmc_crf_new_objective(const struct crf_problem *problem, struct crf_objective **result)
{
    struct crf_objective *objective = *result = calloc(1, sizeof *objective);
    if (!objective) return HMMC_NO_MEMORY;
    struct arena *arena = &objective->arena;
    size_t count = problem->tokens.n_sequences, n_tokens = (size_t)problem->tokens.bounds[count];
    if (!count) return HMMC_BAD_ARGUMENT;
    objective->problem = *problem;
    objective->spans = arena_take(arena, count, sizeof(struct span));
    objective->lengths = arena_take(arena, count, sizeof(int64_t));
    objective->labels = arena_take(arena, n_tokens, sizeof(int32_t));
    objective->blocks = arena_take(arena, count, sizeof(struct block));
    objective->first_tokens = arena_take(arena, count, sizeof(size_t));
    objective->table = arena_zeros(arena, problem->layout->n_cells, sizeof(double));
    if (arena->failed) return HMMC_NO_MEMORY;
    sort_sequences(objective);
    hmmc_status status = make_blocks(objective);
    if (!status) deal_shards(objective, n_tokens);
    return arena->failed ? HMMC_NO_MEMORY : status;
}

double hmmc_crf_cycles(const struct crf_objective *objective)
{
    const struct crf_tokens *tokens = &objective->problem.tokens;
    return objective->token_cycles * (double)tokens->bounds[tokens->n_sequences];
}

static void free_worker(struct worker *worker)
{
    arena_free(&worker->arena);
    hmmc_workspace_free(worker->workspace);
    *worker = (struct worker){0};
}

void hmmc_crf_free_objective(struct crf_objective *objective)
{
    if (!objective) return;
    for (size_t k = 0; k < MOST_SHARDS; k++) free_worker(&objective->workers[k]);
    arena_free(&objective->arena);
    free(objective);
}

static hmmc_status equip(const struct crf_objective *objective, struct worker *worker)
{
    const struct crf_layout *layout = objective->problem.layout;
    struct arena *arena = &worker->arena;
    size_t n_scores = objective->most_tokens * layout->n_states + PANEL;
    worker->gradient = arena_zeros(arena, layout->n_cells, sizeof(double));
    worker->scores = arena_take(arena, n_scores, sizeof(double));
    worker->score_gradient = arena_zeros(arena, n_scores, sizeof(double));
    worker->values = arena_take(arena, objective->most_spans, sizeof(double));
    if (objective->problem.tokens.dense)
        worker->tile = arena_take(arena, layout->n_features, DENSE_TILE * sizeof(double));
    worker->workspace = hmmc_workspace_new(SIZE_MAX);
    return arena->failed ? HMMC_NO_MEMORY : HMMC_OK;
}

static hmmc_status run_block(const struct crf_objective *objective, size_t index,
                             struct worker *worker, double *value)
{
    const struct crf_problem *problem = &objective->problem;
    const struct crf_layout *layout = problem->layout;
    const struct block *block = &objective->blocks[index];
    size_t n = layout->n_states;
    hmmc_crf_score_block(layout, &problem->tokens, block, objective->table, worker->tile,
                         worker->scores);
    const struct converter *convert = KERNEL_FOR(layout->isa, converter);
    if (!convert->all_below(worker->scores, block->n_tokens * n, HMMC_MAX_WEIGHT))
        return HMMC_BAD_OBSERVATION;
    struct packed packed = {.n_sequences = block->n_spans,
                            .n_rows = block->n_tokens,
                            .lengths = objective->lengths + (block->spans - objective->spans),
                            .scores = worker->scores,
                            .labels = objective->labels + objective->first_tokens[index],
                            .label_sets = problem->label_sets,
                            .n_label_sets = problem->n_label_sets,
                            .values = worker->values,
                            .score_gradient = worker->score_gradient,
                            .move_gradient = worker->gradient + layout->n_cells - n * n,
                            .host = &objective->polls,
                            .workspace = worker->workspace};
    hmmc_status status = hmmc_run_packed(&objective->chain, &packed);
    if (status) return status;
    for (size_t s = 0; s < block->n_spans; s++) *value += worker->values[s];
    hmmc_crf_spread_block(layout, &problem->tokens, block, worker->score_gradient, worker->tile,
                          worker->gradient);
    return HMMC_OK;
}

static void run_shard(void *argument, size_t index, size_t worker_index)
{
    struct crf_objective *objective = argument;
    struct shard *shard = &objective->shards[index];
    struct worker *worker = &objective->workers[worker_index];
    const hmmc_host *polls = &objective->polls;
    hmmc_status status = worker->gradient ? HMMC_OK : equip(objective, worker);
    double value = 0, cycles = 0;
    for (size_t b = shard->first; !status && b < shard->stop; b++) {
        status = run_block(objective, b, worker, &value);
        cycles += objective->token_cycles * (double)objective->blocks[b].n_tokens;
        if (cycles < POLL_CYCLES) continue;
        cycles = 0;
        if (polls->should_stop(polls->context)) status = HMMC_STOPPED;
    }
    shard->value = value, shard->status = status;
    if (status) {
        free_worker(worker);
        return;
    }
    const int32_t *cells = objective->problem.cells;
    for (size_t p = 0; p < objective->problem.n_parameters; p++) {
        shard->gradient[p] = worker->gradient[cells[p]];
        worker->gradient[cells[p]] = 0;
    }
}

static hmmc_status run_shards(struct crf_objective *objective, const hmmc_host *host, double *value,
                              double *gradient)
{
    struct shard *shards = objective->shards;
    objective->polls = (hmmc_host){.context = host->context, .should_stop = host->should_stop};
    shards[0].gradient = gradient;
    for (size_t k = 0; k < objective->n_shards; k++) shards[k].status = HMMC_STOPPED;
    host->run_tasks(host->context, run_shard, objective, objective->n_shards, objective->n_shards);
    *value = 0;
    for (size_t k = 0; k < objective->n_shards; k++) {
        if (shards[k].status) return shards[k].status;
        *value += shards[k].value;
        for (size_t p = 0; k && p < objective->problem.n_parameters; p++)
            gradient[p] += shards[k].gradient[p];
    }
    return HMMC_OK;
}

hmmc_status hmmc_crf_evaluate(struct crf_objective *objective, const double *parameters,
                              const hmmc_host *host, double *value, double *gradient)
{
    const struct crf_problem *problem = &objective->problem;
    const struct crf_layout *layout = problem->layout;
    const struct converter *convert = KERNEL_FOR(layout->isa, converter);
    size_t n = layout->n_states;
    *value = NAN;
    if (!convert->all_below(parameters, problem->n_parameters, INFINITY)) return HMMC_OK;
    for (size_t p = 0; p < problem->n_parameters; p++)
        objective->table[problem->cells[p]] = parameters[p];
    hmmc_status status = hmmc_open_chain(&objective->chain, n,
                                         objective->table + layout->n_cells - n * n, layout->isa);
    if (!status) status = run_shards(objective, host, value, gradient);
    hmmc_close_chain(&objective->chain);
    if (status == HMMC_BAD_OBSERVATION) *value = NAN;
    return status == HMMC_BAD_OBSERVATION ? HMMC_OK : status;
}

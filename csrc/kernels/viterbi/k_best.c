/* Finds the k best paths in one walk back over Viterbi's stored scores.
 *
 * Those scores say exactly how well any ending can be completed, so the endings of the k best paths
 * are among the k best endings at every step. Each kept path takes its best predecessor, and
 * offers the others as forks, which displace the worst path kept. A fork ranks after its parent, so
 * a parent outlives its forks: a path writes only its own steps, and copies the rest at the end. */
#include "kernels/batch/batch.h"
#include "compensated.h"
#include "kernels/batch/states.h"

struct path {
    double loss;       /* how far it scores below the best path, on Viterbi's grid */
    double sum, error; /* its unrounded log probability from the current step on */
    size_t fork;       /* the last step where it differs from its parent; the length for the best */
    uint32_t parent, state, fork_state;
    bool forks_lower; /* to a lower state than its parent's */
};

/* The best of the ways into a state, and the next one's loss. Paths through one state share it. */
struct survey {
    size_t step;
    uint32_t way;
    double top, gap;
};

/* Path p writes to row p of the job's states. `heap` has the worst path first. */
struct ranking {
    size_t *count;
    struct path *paths;
    struct survey *surveys;
    uint32_t *heap, *ranks;
};

size_t KERNEL(k_best_bytes)(const hmmc_model *model, size_t k)
{
    return sizeof(double) + k * (sizeof(struct path) + 2 * sizeof(uint32_t)) +
           model->n_states * sizeof(struct survey);
}

static struct ranking ranking_of(const struct batch *batch)
{
    size_t k = batch->request->job->n_paths;
    struct ranking ranking = {.count = (size_t *)batch->scratch,
                              .paths = (struct path *)((double *)batch->scratch + 1)};
    ranking.surveys = (struct survey *)(ranking.paths + k);
    ranking.heap = (uint32_t *)(ranking.surveys + batch->model->n_states);
    ranking.ranks = ranking.heap + k;
    return ranking;
}

/* Among equals the lower state wins, at the last step where they differ. That is where the first
 * of them left their nearest common ancestor. */
static bool ranks_before(const struct path *paths, const struct path *a, const struct path *b)
{
    if (a->loss != b->loss) return a->loss < b->loss;
    const struct path *a_left = NULL, *b_left = NULL;
    while (a != b) {
        if (a->fork < b->fork)
            a_left = a, a = &paths[a->parent];
        else
            b_left = b, b = &paths[b->parent];
    }
    if (a_left && b_left && a_left->fork == b_left->fork)
        return a_left->fork_state < b_left->fork_state;
    if (a_left && (!b_left || a_left->fork > b_left->fork)) return a_left->forks_lower;
    return b_left && !b_left->forks_lower;
}

/* Puts path p in a heap of `count` whose first place is vacant. */
static void sink(struct ranking ranking, size_t count, uint32_t p)
{
    const struct path *paths = ranking.paths;
    uint32_t *heap = ranking.heap;
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child +=
            child + 1 < count && ranks_before(paths, &paths[heap[child]], &paths[heap[child + 1]]);
        if (!ranks_before(paths, &paths[p], &paths[heap[child]])) break;
        heap[place] = heap[child];
    }
    heap[place] = p;
}

/* Returns where the fork was kept, or NULL. */
static struct path *admit(struct ranking ranking, size_t k, const struct path *fork)
{
    struct path *paths = ranking.paths;
    uint32_t *heap = ranking.heap, p = heap[0];
    if (*ranking.count < k) {
        size_t place = p = (uint32_t)(*ranking.count)++;
        paths[p] = *fork;
        for (; place && ranks_before(paths, &paths[heap[(place - 1) / 2]], &paths[p]);
             place = (place - 1) / 2)
            heap[place] = heap[(place - 1) / 2];
        heap[place] = p;
    } else if (ranks_before(paths, fork, &paths[p])) {
        paths[p] = *fork;
        sink(ranking, k, p);
    } else {
        return NULL;
    }
    return &paths[p];
}

INLINE struct ways ways_into(struct batch *batch, size_t t, size_t state)
{
    const struct transitions *all = &batch->model->transitions;
    size_t n = batch->model->n_states;
    if (batch->model->source) return varying_ways(batch, t, 0, state);
    if (all->structure == DENSE)
        return (struct ways){NULL, all->log_into + state * round_up(n, PANEL), n, true};
    size_t first = all->incoming.first[state];
    return (struct ways){all->incoming.neighbours + first, all->log_into + first,
                         all->incoming.first[state + 1] - first, true};
}

static struct survey survey_of(struct ways ways, const double *alpha, size_t step)
{
    double top = -INFINITY, second = -INFINITY;
    uint32_t best = 0;
    for (uint32_t way = 0; way < ways.count; way++) {
        double score = score_of(ways, way, alpha), lower = score < top ? score : top;
        second = lower > second ? lower : second;
        best = score > top ? way : best;
        top = score > top ? score : top;
    }
    return (struct survey){step, best, top, top - second};
}

INLINE void add_log(struct path *path, double term)
{
    add_compensated(&path->sum, &path->error, term);
}

/* Extends a path one step back, to `row`. */
INLINE void take(const struct batch *batch, struct ranking ranking, struct path *path,
                 struct ways ways, size_t way, const double *emissions, size_t row)
{
    const int32_t *places = batch->places;
    uint64_t state = path->state = (uint32_t)source_of(ways, way);
    add_log(path, ways.weights[way]);
    add_log(path, emissions[places ? (size_t)places[state] : state]);
    store_states(batch->request->job,
                 (size_t)(path - ranking.paths) * batch->request->data->n_rows + row, 1, &state, 1);
}

static void step_back(struct batch *batch, struct ranking ranking, struct tile tile, size_t t)
{
    const size_t step = tile.first + t, slot = tile.slot + t;
    const hmmc_model *model = batch->model;
    const double *alpha = (const double *)(batch->alphas + slot * batch->row);
    const double *emissions = emissions_at(STATES, batch, batch->n_places, slot);
    const size_t k = batch->request->job->n_paths, row = batch->pieces->begin + step;
    const bool is_last = row + 1 == batch->pieces->end;
    for (size_t p = 0, count = *ranking.count; p < count; p++) {
        struct path *path = &ranking.paths[p];
        if (path->fork == step) continue; /* it has just displaced another */
        struct ways ways = is_last ? (struct ways){NULL, model->log_end, model->n_states, true}
                                   : ways_into(batch, t, path->state);
        struct survey *survey = &ranking.surveys[path->state];
        if (survey->step != step) *survey = survey_of(ways, alpha, step);
        double most = *ranking.count < k ? DBL_MAX : ranking.paths[ranking.heap[0]].loss;
        for (size_t way = 0; path->loss + survey->gap <= most && way < ways.count; way++) {
            double gap = survey->top - score_of(ways, way, alpha), loss = path->loss + gap;
            if (way == survey->way || !(loss <= most)) continue;
            /* A gap that a huge loss absorbs must still rank the fork after its parent. */
            if (gap > 0 && loss == path->loss) loss = nextafter(loss, INFINITY);
            struct path fork = {loss,
                                path->sum,
                                path->error,
                                step,
                                (uint32_t)p,
                                0,
                                (uint32_t)source_of(ways, way),
                                way < survey->way};
            struct path *kept = admit(ranking, k, &fork);
            if (kept) take(batch, ranking, kept, ways, way, emissions, row);
        }
        take(batch, ranking, path, ways, survey->way, emissions, row);
    }
}

static void swap_bytes(char *restrict a, char *restrict b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char held = a[i];
        a[i] = b[i], b[i] = held;
    }
}

/* Completes the paths, parents first, and puts their rows in order. */
static void finish(const struct batch *batch, struct ranking ranking)
{
    const hmmc_job *job = batch->request->job;
    const hmmc_data *data = batch->request->data;
    const struct piece *piece = batch->pieces;
    const size_t size = job->state_size, stride = data->n_rows * size,
                 bytes = (piece->end - piece->begin) * size;
    char *rows = (char *)job->states + piece->begin * size;
    uint32_t *heap = ranking.heap, *ranks = ranking.ranks;
    for (size_t count = *ranking.count; count-- > 1;) {
        uint32_t worst = heap[0];
        sink(ranking, count, heap[count]);
        heap[count] = worst;
    }
    for (size_t rank = 0; rank < *ranking.count; rank++) {
        struct path *path = &ranking.paths[heap[rank]];
        size_t own = (path->fork + 1) * size;
        if (rank)
            memcpy(rows + heap[rank] * stride + own, rows + path->parent * stride + own,
                   bytes - own);
        add_log(path, batch->model->log_start[path->state]);
        job->path_log_probs[rank * data->n_sequences + piece->sequence] = path->sum + path->error;
        ranks[heap[rank]] = (uint32_t)rank;
    }
    for (size_t p = 0; p < *ranking.count; p++)
        for (uint32_t rank; (rank = ranks[p]) != p; ranks[rank] = rank) {
            swap_bytes(rows + p * stride, rows + rank * stride, bytes);
            ranks[p] = ranks[rank];
        }
    for (size_t rank = *ranking.count; rank < job->n_paths; rank++)
        job->path_log_probs[rank * data->n_sequences + piece->sequence] = -INFINITY;
}

/* One whole sequence, in the STATES layout. */
void KERNEL(k_best_tile)(struct batch *batch, struct tile tile)
{
    const struct ranking ranking = ranking_of(batch);
    const size_t length = batch->pieces->end - batch->pieces->begin;
    if (batch->pieces->failed_row != NO_ROW) return;
    if (tile.first + tile.n_steps == length) {
        *ranking.count = 1;
        ranking.heap[0] = 0;
        ranking.paths[0] = (struct path){.fork = length};
        for (size_t i = 0; i < batch->model->n_states; i++) ranking.surveys[i].step = length;
    }
    for (size_t t = tile.n_steps; t-- > 0;) step_back(batch, ranking, tile, t);
    if (tile.first > 0) return;
    finish(batch, ranking);
    batch->pieces->log_prob = batch->request->job->path_log_probs[batch->pieces->sequence];
}

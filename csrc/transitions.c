/* Chooses a structure for the transitions and lays them out in it. See `struct moves`. */
#include <math.h>

#include "engine.h"

/* Rough cycles for one vector of a slice. */
#define BANDED_COST 2.0
#define SCATTERED_COST 6.0

/* A lower share would leave the certificate too little of a double's range. */
#define LEAST_MIXING_SHARE 0x1p-100

/* Each bit of a tag halves the range of the scores. */
#define MOST_TAGGED_STATES 64

/* The spec's row i is positions [row_begin(i), row_begin(i + 1)). */
static size_t row_begin(const hmmc_spec *spec, size_t i)
{
    return spec->row_starts ? (size_t)spec->row_starts[i] : i * spec->n_states;
}

static size_t target_at(const hmmc_spec *spec, size_t i, size_t position)
{
    return spec->row_starts ? (size_t)spec->targets[position] : position - i * spec->n_states;
}

/* Returns the number of moves that are not 0. */
static size_t survey(const hmmc_spec *spec, struct transitions *all)
{
    size_t n_moves = 0;
    double least = 1, most = 0;
    for (size_t i = 0; i < spec->n_states; i++) {
        double sum = 0;
        for (size_t k = row_begin(spec, i), stop = row_begin(spec, i + 1); k < stop; k++) {
            double weight = spec->transitions[k];
            sum += weight;
            n_moves += weight > 0;
            if (weight < least && weight > 0) least = weight;
        }
        if (sum > most) most = sum;
    }
    all->least_log_weight = log(least);
    all->most_growth = most;
    all->n_spec_moves = row_begin(spec, spec->n_states);
    return n_moves;
}

static double *logs_of(hmmc_model *model, const double *values, size_t count, bool on_grid)
{
    double *logs = arena_take(&model->arena, count, sizeof(double));
    if (logs) model->engine->take_logs(values, count, on_grid, logs);
    return logs;
}

/* Fills `bounds`, four padded arrays, from a row of weights into each state. Returns whether most
 * states are far likelier to stay than to make any one move. */
static bool bound_moves(const double *into, size_t n, double *bounds)
{
    size_t padded = round_up(n, PANEL), n_sticky = 0;
    double *restrict stay = bounds, *restrict weakest_out = stay + padded;
    double *restrict strongest_out = weakest_out + padded, *restrict strongest_in =
                                                               strongest_out + padded;
    memcpy(weakest_out, into, n * sizeof(double));
    for (size_t j = 0; j < n; j++, into += padded) {
        double own_strongest = strongest_out[j], strongest = 0;
        for (size_t i = 0; i < n; i++) {
            weakest_out[i] = into[i] < weakest_out[i] ? into[i] : weakest_out[i];
            strongest_out[i] = into[i] > strongest_out[i] ? into[i] : strongest_out[i];
        }
        for (size_t i = 0; i < n; i++)
            strongest = into[i] > strongest && i != j ? into[i] : strongest;
        stay[j] = into[j], strongest_out[j] = own_strongest, strongest_in[j] = strongest;
    }
    for (size_t i = 0; i < n; i++)
        n_sticky += stay[i] * weakest_out[i] > 0.5 * strongest_out[i] * strongest_out[i];
    return 2 * n_sticky > n;
}

/* A chain mixes if every move has a fair weight. Then no predicted number was less than this share
 * of the largest one up to RESCALE_EVERY steps later. Densities are at most 1.001. */
static double share_of_any_state(const struct transitions *all)
{
    double growth = 1.001 * fmax(all->most_growth, 1);
    double share = exp(all->least_log_weight - RESCALE_EVERY * log(growth)) / 2;
    return share >= LEAST_MIXING_SHARE ? share : 0;
}

/* See kernels/tags.c. A lower source has a higher tag, and so wins a tie. */
static void tag_moves(hmmc_model *model, size_t n)
{
    struct transitions *all = &model->transitions;
    size_t padded = round_up(n, PANEL), n_tags = PANEL;
    while (n_tags < n) n_tags *= 2;
    double *weights = arena_take(&model->arena, (n + 1) * padded, sizeof(double));
    if (model->arena.failed) return;
    all->tag_mask = n_tags - 1;
    all->tag_bias = 0x1.8p20 / (double)n_tags;
    all->tagged_incoming = all->log_incoming;
    all->tagged_incoming.slice_weights = weights;
    double *stay = all->tagged_incoming.stay = weights + n * padded;
    for (size_t i = 0; i < padded; i++) stay[i] = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        double mark = all->tag_bias + (double)(n_tags - 1 - i) * 0x1p-32 / (double)n_tags;
        stay[i] = all->log_incoming.stay[i] + mark;
        for (size_t first = i * PANEL; first < n * padded; first += n * PANEL)
            for (size_t k = first; k < first + PANEL; k++)
                weights[k] = all->log_incoming.slice_weights[k] + mark;
    }
}

static hmmc_status lay_out_dense(hmmc_model *model, const hmmc_spec *spec, bool has_zeros)
{
    struct transitions *all = &model->transitions;
    size_t n = spec->n_states, padded = round_up(n, PANEL);
    double *in = arena_zeros(&model->arena, n * padded, sizeof(double));
    double *out = arena_zeros(&model->arena, n * padded, sizeof(double));
    all->log_into = arena_take(&model->arena, n * padded, sizeof(double));
    double *bounds = arena_zeros(&model->arena, 4 * padded, sizeof(double));
    if (spec->row_starts) all->spec_position = arena_take(&model->arena, n * n, sizeof(int32_t));
    if (model->arena.failed) return HMMC_NO_MEMORY;

    if (spec->row_starts) memset(all->spec_position, -1, n * n * sizeof(int32_t));
    for (size_t i = 0; i < n; i++)
        for (size_t k = row_begin(spec, i), stop = row_begin(spec, i + 1); k < stop; k++) {
            size_t j = target_at(spec, i, k);
            double weight = fabs(spec->transitions[k]);
            in[(j / PANEL * n + i) * PANEL + j % PANEL] = weight;
            out[(i / PANEL * n + j) * PANEL + i % PANEL] = weight;
            if (spec->row_starts) all->spec_position[i * n + j] = (int32_t)k;
        }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < padded; i += PANEL)
            memcpy(all->log_into + j * padded + i, out + i * n + j * PANEL, PANEL * sizeof(double));
    bool is_sticky = bound_moves(all->log_into, n, bounds);
    model->engine->take_logs(bounds, 4 * padded, true, bounds);
    all->log_incoming = (struct moves){.stay = bounds,
                                       .weakest_out = bounds + padded,
                                       .strongest_out = bounds + 2 * padded,
                                       .strongest_in = bounds + 3 * padded};
    model->engine->take_logs(all->log_into, n * padded, false, all->log_into);

    all->structure = DENSE;
    all->n_moves = n * n;
    all->incoming.slice_weights = in;
    all->outgoing.slice_weights = out;
    all->log_incoming.slice_weights = logs_of(model, in, n * padded, true);
    if (n <= PANEL) all->log_out_of = logs_of(model, in, n * padded, false);
    if (!has_zeros) all->least_share = share_of_any_state(all);
    if (!has_zeros && n <= MOST_TAGGED_STATES) tag_moves(model, n);

    /* One stretch reads the whole matrix for each step, so it slows down outside the cache. */
    double lanes = (double)model->engine->lanes, n_vectors = ceil((double)n / lanes);
    double advance_alone = n_vectors * (double)n * (n <= 72 ? 0.66 : 0.4 + 0.19 * lanes);
    all->cost[STRETCHES] = 10 + (double)n * (3 + 0.54 * (double)n);
    all->cost[STATES] = (n <= PANEL ? 25 : 50) + 3 * n_vectors + advance_alone;
    /* Viterbi on a sticky chain skips most rows. */
    all->viterbi_cost[STRETCHES] = is_sticky && n >= FEWEST_TO_SKIP(STRETCHES)
                                       ? (double)n * (10 + lanes * (1.4 + 0.32 * n_vectors))
                                       : 1.6 * all->cost[STRETCHES];
    all->viterbi_cost[STATES] = is_sticky && n >= FEWEST_TO_SKIP(STATES)
                                    ? 100 + 12 * n_vectors + 0.12 * advance_alone
                                    : 1.3 * all->cost[STATES];
    return model->arena.failed ? HMMC_NO_MEMORY : HMMC_OK;
}

static void take_lists(struct moves *moves, size_t n_states, size_t n_moves, struct arena *arena)
{
    moves->first = arena_zeros(arena, n_states + 2, sizeof(size_t));
    moves->neighbours = arena_take(arena, n_moves, sizeof(int32_t));
    moves->weights = arena_zeros(arena, round_up(n_moves, PANEL), sizeof(double));
    moves->ids = arena_take(arena, n_moves, sizeof(int32_t));
}

/* Lists each state's moves out, then sorts them by target to list its moves in. */
static void list_moves(const hmmc_spec *spec, struct transitions *all)
{
    struct moves *in = &all->incoming, *out = &all->outgoing;
    size_t n = spec->n_states, move = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t k = row_begin(spec, i), stop = row_begin(spec, i + 1); k < stop; k++) {
            if (spec->transitions[k] == 0) continue;
            size_t j = target_at(spec, i, k);
            out->neighbours[move] = (int32_t)j;
            out->weights[move] = spec->transitions[k];
            out->ids[move] = (int32_t)move;
            all->spec_position[move++] = (int32_t)k;
            in->first[j + 2]++;
        }
        out->first[i + 1] = move;
    }
    for (size_t j = 0; j < n; j++) in->first[j + 2] += in->first[j + 1];
    for (size_t i = 0; i < n; i++)
        for (move = out->first[i]; move < out->first[i + 1]; move++) {
            size_t place = in->first[out->neighbours[move] + 1]++;
            in->neighbours[place] = (int32_t)i;
            in->weights[place] = out->weights[move];
            in->ids[place] = (int32_t)move;
        }
}

/* Scratch for numbering a panel's diagonals, which are n + PANEL at most. */
struct diagonals {
    size_t *slice; /* 1 + the slice of each diagonal, in this panel or an earlier one */
    size_t *found;
};

static size_t diagonal_of(const struct moves *moves, size_t k, size_t lane)
{
    return (size_t)moves->neighbours[k] + PANEL - lane;
}

static int compare_sizes(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

/* Gives each diagonal of a panel a slice from `first` on, in ascending order: Viterbi's rule for
 * ties needs each state's neighbours in that order. Returns how many there are. */
static size_t number_diagonals(const struct moves *moves, size_t base, size_t n_lanes, size_t first,
                               struct diagonals diagonals)
{
    size_t count = 0;
    for (size_t lane = 0; lane < n_lanes; lane++)
        for (size_t k = moves->first[base + lane]; k < moves->first[base + lane + 1]; k++) {
            size_t diagonal = diagonal_of(moves, k, lane);
            if (diagonals.slice[diagonal] <= first) diagonals.found[count++] = diagonal;
            diagonals.slice[diagonal] = first + 1;
        }
    if (moves->slice_weights) qsort(diagonals.found, count, sizeof(size_t), compare_sizes);
    for (size_t i = 0; i < count; i++) diagonals.slice[diagonals.found[i]] = first + i + 1;
    return count;
}

/* Deals the listed moves into slices and returns how many there are. Only counts while
 * slice_weights is NULL. */
static size_t deal_slices(struct moves *moves, enum structure structure, size_t n,
                          struct diagonals diagonals)
{
    size_t n_slices = 0;
    if (structure == BANDED) memset(diagonals.slice, 0, (n + PANEL) * sizeof(size_t));
    for (size_t base = 0; base < n; base += PANEL) {
        size_t first = n_slices, n_lanes = smaller(PANEL, n - base);
        if (structure == BANDED)
            n_slices += number_diagonals(moves, base, n_lanes, first, diagonals);
        for (size_t lane = 0; lane < n_lanes; lane++) {
            size_t begin = moves->first[base + lane], stop = moves->first[base + lane + 1];
            n_slices = larger(n_slices, first + stop - begin);
            for (size_t k = begin; moves->slice_weights && k < stop; k++) {
                size_t slice = structure == BANDED
                                   ? diagonals.slice[diagonal_of(moves, k, lane)] - 1
                                   : first + k - begin;
                moves->slice_weights[slice * PANEL + lane] = moves->weights[k];
                moves->slice_ids[slice * PANEL + lane] = moves->ids[k];
                if (structure == BANDED)
                    moves->slice_neighbours[slice] = moves->neighbours[k] - (int32_t)lane;
                else
                    moves->slice_neighbours[slice * PANEL + lane] = moves->neighbours[k];
            }
        }
        if (moves->slice_weights) moves->first_slice[base / PANEL + 1] = n_slices;
    }
    return n_slices;
}

static void take_slices(struct moves *moves, enum structure structure, size_t n_panels,
                        size_t n_slices, struct arena *arena)
{
    size_t indices = structure == BANDED ? 1 : PANEL;
    moves->first_slice = arena_zeros(arena, n_panels + 1, sizeof(size_t));
    moves->slice_neighbours = arena_zeros(arena, n_slices, indices * sizeof(int32_t));
    moves->slice_weights = arena_zeros(arena, n_slices, PANEL * sizeof(double));
    moves->slice_ids = arena_take(arena, n_slices, PANEL * sizeof(int32_t));
    if (moves->slice_ids) memset(moves->slice_ids, -1, n_slices * PANEL * sizeof(int32_t));
}

static hmmc_status lay_out_sparse(hmmc_model *model, const hmmc_spec *spec, size_t n_moves,
                                  struct arena *scratch)
{
    struct transitions *all = &model->transitions;
    struct moves *sides[] = {&all->incoming, &all->outgoing};
    size_t n = spec->n_states, n_panels = round_up(n, PANEL) / PANEL;
    struct diagonals diagonals = {arena_take(scratch, n + PANEL, sizeof(size_t)),
                                  arena_take(scratch, n + PANEL, sizeof(size_t))};
    all->n_moves = n_moves;
    all->spec_position = arena_take(&model->arena, n_moves, sizeof(int32_t));
    for (size_t side = 0; side < 2; side++) take_lists(sides[side], n, n_moves, &model->arena);
    if (model->arena.failed || scratch->failed) return HMMC_NO_MEMORY;
    list_moves(spec, all);

    double banded = BANDED_COST * (double)deal_slices(sides[0], BANDED, n, diagonals);
    double scattered = SCATTERED_COST * (double)deal_slices(sides[0], SCATTERED, n, diagonals);
    all->structure = banded <= scattered ? BANDED : SCATTERED;
    for (size_t side = 0; side < 2; side++) {
        size_t n_slices = deal_slices(sides[side], all->structure, n, diagonals);
        take_slices(sides[side], all->structure, n_panels, n_slices, &model->arena);
        if (model->arena.failed) return HMMC_NO_MEMORY;
        deal_slices(sides[side], all->structure, n, diagonals);
    }

    const struct moves *in = &all->incoming;
    all->log_incoming = *in;
    all->log_incoming.slice_weights =
        logs_of(model, in->slice_weights, in->first_slice[n_panels] * PANEL, true);
    all->log_incoming.weights = logs_of(model, in->weights, round_up(n_moves, PANEL), true);
    all->log_into = logs_of(model, in->weights, round_up(n_moves, PANEL), false);

    double cache_penalty = n <= 256 ? 1 : n <= 4096 ? 1.5 : 20;
    double vectors_a_panel = PANEL / (double)model->engine->lanes;
    all->cost[STRETCHES] = 10 + cache_penalty * (5 * (double)n + 1.2 * (double)n_moves);
    all->cost[STATES] = 40 + vectors_a_panel * (4 * (double)n_panels + fmin(banded, scattered));
    memcpy(all->viterbi_cost, all->cost, sizeof all->cost);
    return model->arena.failed ? HMMC_NO_MEMORY : HMMC_OK;
}

hmmc_status hmmc_prepare_transitions(hmmc_model *model, const hmmc_spec *spec)
{
    size_t n = spec->n_states, n_moves = survey(spec, &model->transitions);
    if (n <= PANEL || (n <= HMMC_MAX_DENSE_STATES && n_moves > n * n / 5))
        return lay_out_dense(model, spec, n_moves < n * n);
    struct arena scratch = {0};
    hmmc_status status = lay_out_sparse(model, spec, n_moves, &scratch);
    arena_free(&scratch);
    return status;
}

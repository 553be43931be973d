/* Lists of moves, and the same in slices: along diagonals if they form a band, else scattered. */
#include <math.h>

#include "layout.h"

/* Rough cycles for one vector of a slice. */
#define BANDED_COST 2.0
#define SCATTERED_COST 6.0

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

bool hmmc_list_moves(hmmc_model *model, const hmmc_spec *spec, size_t n_moves)
{
    struct transitions *all = &model->transitions;
    all->n_moves = n_moves;
    all->spec_position = arena_take(&model->arena, n_moves, sizeof(int32_t));
    take_lists(&all->incoming, spec->n_states, n_moves, &model->arena);
    take_lists(&all->outgoing, spec->n_states, n_moves, &model->arena);
    if (model->arena.failed) return false;
    list_moves(spec, all);
    all->log_into = logs_of(model, all->incoming.weights, round_up(n_moves, PANEL), false);
    return !model->arena.failed;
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

hmmc_status hmmc_lay_out_sparse(hmmc_model *model, const hmmc_spec *spec, size_t n_moves,
                                struct arena *scratch)
{
    struct transitions *all = &model->transitions;
    struct moves *sides[] = {&all->incoming, &all->outgoing};
    size_t n = spec->n_states, n_panels = round_up(n, PANEL) / PANEL;
    struct diagonals diagonals = {arena_take(scratch, n + PANEL, sizeof(size_t)),
                                  arena_take(scratch, n + PANEL, sizeof(size_t))};
    if (scratch->failed || !hmmc_list_moves(model, spec, n_moves)) return HMMC_NO_MEMORY;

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

    double cache_penalty = n <= 256 ? 1 : n <= 4096 ? 1.5 : 20;
    double vectors_a_panel = PANEL / (double)model->engine->lanes;
    all->cost[STRETCHES] = 10 + cache_penalty * (5 * (double)n + 1.2 * (double)n_moves);
    all->cost[STATES] = 40 + vectors_a_panel * (4 * (double)n_panels + fmin(banded, scattered));
    memcpy(all->viterbi_cost, all->cost, sizeof all->cost);
    return model->arena.failed ? HMMC_NO_MEMORY : HMMC_OK;
}

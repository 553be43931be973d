/* Traces Viterbi's path back through a tile, and scores paths.
 *
 * No backpointers are stored: only the path's own predecessors are needed, and each is found again
 * from the stored scores. The path's log probability is summed from the unrounded weights. */
#include "batch.h"
#include "lookup.h"
#include "states.h"

/* A dense chain, one stretch in each lane. */
INLINE vec trace_lanes(struct mode mode, struct batch *batch, struct tile tile, unsigned joining)
{
    const hmmc_model *model = batch->model;
    const double *log_out_of = model->transitions.log_out_of, *log_into = model->transitions.log_into;
    const double *rounded_out_of = model->transitions.log_incoming.slice_weights;
    const size_t n = mode.fixed ? mode.fixed : model->n_states, row = batch->row;
    const bool picks = mode.fixed && LANES > 2;
    const vec *alphas = batch->alphas + tile.slot * row;
    vec registers[MAX_FIXED], *moves = mode.fixed ? registers : batch->beta;
    vec state = batch->state, score = vzero(), *path = (vec *)batch->path;

    for (size_t t = tile.n_steps; t-- > 0; joining = 0) {
        const double *emissions = state_emissions(mode, batch, tile.slot + t);
        struct best best = no_best();
        vec gain = vzero();
        fetch_earlier_step(mode, batch, tile.slot + t);
        if (!picks) look_up_rows(log_into, round_up(n, PANEL), &state, n, moves);
        for (size_t i = 0; i < n; i++) {
            vec move = picks ? vpick(log_out_of + i * PANEL, vbits(state)) : moves[i];
            vec rounded = picks ? vpick(rounded_out_of + i * PANEL, vbits(state)) : on_grid(move);
            if (RARELY(joining)) {
                vec last = vselect(vmask_of(batch->closes), vsplat(model->log_end[i]), vzero());
                move = vselect(vmask_of(joining), last, move);
                rounded = on_grid(move);
            }
            vec candidate = alphas[t * row + i] + rounded, worth = move + vload(emissions + i * LANES);
            if (i == 0)
                best.value = candidate, gain = worth;
            else
                gain = vselect(offer(STRETCHES, &best, i, candidate), worth, gain);
        }
        state = vfrom_bits(best.state);
        memcpy(&path[t], &state, sizeof state);
        score += gain;
    }
    batch->state = state;
    return score;
}

/* A state, and the log weight of the move out of it. */
struct choice {
    size_t state;
    double move;
};

/* The best of `count` candidates: the states in `listed`, or else all. A NULL `moves` is zeros. */
INLINE struct choice choose(enum layout layout, const vec *alpha, size_t lane, const int32_t *listed,
                            const double *moves, size_t count)
{
    size_t chosen = 0;
    double top = -INFINITY;
    for (size_t k = 0; k < count; k++) {
        double score = ((const double *)alpha)[place_of(layout, listed ? (size_t)listed[k] : k, lane)];
        if (moves) score += (moves[k] - GRID_MAGIC) + GRID_MAGIC;
        chosen = score > top ? k : chosen;
        top = score > top ? score : top;
    }
    if (count == 0) return (struct choice){0, -INFINITY};
    return (struct choice){listed ? (size_t)listed[chosen] : chosen, moves ? moves[chosen] : 0};
}

INLINE struct choice predecessor(struct mode mode, const hmmc_model *model, const vec *alpha,
                                 const vec *top, size_t lane, size_t next)
{
    const struct transitions *all = &model->transitions;
    size_t n = mode.fixed ? mode.fixed : model->n_states;
    if (!mode.fixed && all->structure != DENSE) {
        size_t first = all->incoming.first[next];
        return choose(mode.layout, alpha, lane, all->incoming.neighbours + first, all->log_into + first,
                      all->incoming.first[next + 1] - first);
    }
    const double *moves = all->log_into + next * round_up(n, PANEL);
    /* Most steps stay, and this usually shows it without a search. */
    double stay = ((const double *)alpha)[next] + all->log_incoming.stay[next];
    if (stay > *(const double *)top + all->log_incoming.strongest_in[next]) return (struct choice){next, moves[next]};
    if (mode.fixed) return choose(mode.layout, alpha, lane, NULL, moves, n);
    struct best best = no_best();
    for (size_t v = 0; v < vectors_for(STATES, n); v++)
        offer(STATES, &best, v, alpha[v] + on_grid(vload(moves + v * LANES)));
    size_t state = best_of_lanes(best);
    return (struct choice){state, moves[state]};
}

INLINE double emission_of(struct mode mode, const struct batch *batch, size_t slot, size_t state, size_t lane)
{
    const hmmc_model *model = batch->model;
    size_t column = !mode.fixed && model->columns ? (size_t)model->columns[state] : state;
    return emissions_at(mode.layout, batch, model->n_columns, slot)[place_of(mode.layout, column, lane)];
}

/* Any other chain or layout, a stretch at a time. */
INLINE vec trace_each(struct mode mode, struct batch *batch, struct tile tile, unsigned joining)
{
    const hmmc_model *model = batch->model;
    const size_t width = stretches_in(mode.layout), row = batch->row;
    const vec *alphas = batch->alphas + tile.slot * row, *tops = batch->shifts + tile.slot;
    uint64_t states[LANES], *path = batch->path;
    double scores[LANES] = {0};
    memcpy(states, &batch->state, sizeof states);
    for (size_t t = tile.n_steps; t-- > 0; joining = 0)
        for (size_t l = 0; l < width; l++) {
            const double *last = batch->closes >> l & 1 ? model->log_end : NULL;
            struct choice choice = RARELY(joining >> l & 1)
                                       ? choose(mode.layout, alphas + t * row, l, NULL, last, model->n_states)
                                       : predecessor(mode, model, alphas + t * row, tops + t, l, (size_t)states[l]);
            path[t * width + l] = states[l] = choice.state;
            scores[l] += choice.move + emission_of(mode, batch, tile.slot + t, choice.state, l);
        }
    memcpy(&batch->state, states, sizeof states);
    return vload(scores);
}

INLINE vec trace_steps(struct mode mode, struct batch *batch, struct tile tile, unsigned joining)
{
    bool dense = mode.fixed || batch->model->transitions.structure == DENSE;
    return mode.layout == STRETCHES && dense ? trace_lanes(mode, batch, tile, joining)
                                             : trace_each(mode, batch, tile, joining);
}

void KERNEL(trace_tile)(struct batch *batch, struct tile tile)
{
    const hmmc_model *model = batch->model;
    unsigned joining = lanes_at(batch->end, tile.first + tile.n_steps);
    for (size_t l = 0; joining & batch->informed && l < batch->n_pieces; l++)
        if ((joining & batch->informed) >> l & 1) {
            uint64_t state = (uint64_t)batch->pieces[l].following[0];
            memcpy((char *)&batch->state + l * sizeof state, &state, sizeof state);
        }
    vec score = WITH_SIZE(trace_steps, MAX_PLUS, batch->mode, batch, tile, joining & ~batch->informed);
    add_to_sum(&batch->path_score, vselect(vmask_of(tile.core), score, vzero()));
    if (tile.first > 0) return;
    vec total = value_of(batch->path_score);
    for (size_t l = 0; l < batch->n_pieces; l++)
        batch->pieces[l].log_prob = vlane(total, l) + (batch->opens >> l & 1 ? model->log_start[batch->path[l]] : 0);
}

static double log_move(const hmmc_model *model, size_t from, size_t to)
{
    const struct transitions *all = &model->transitions;
    if (all->structure == DENSE) return all->log_into[to * round_up(model->n_states, PANEL) + from];
    size_t low = all->incoming.first[to], high = all->incoming.first[to + 1];
    while (low < high) {
        size_t middle = low + (high - low) / 2, source = (size_t)all->incoming.neighbours[middle];
        if (source == from) return all->log_into[middle];
        if (source < from)
            low = middle + 1;
        else
            high = middle;
    }
    return -INFINITY;
}

/* One stretch, whose emissions are in the window. Each step pays for the move out of it. */
hmmc_status KERNEL(score_path_tile)(struct batch *batch, struct tile tile)
{
    const hmmc_model *model = batch->model;
    const hmmc_job *job = batch->request->job;
    const struct mode mode = {MAX_PLUS, STATES, 0};
    struct piece *piece = batch->pieces;
    size_t row = piece->begin + tile.first, state = given_state(job, row);
    if (state >= model->n_states) return HMMC_BAD_ARGUMENT;
    double score = tile.first == 0 ? model->log_start[state] : 0;
    for (size_t t = 0; t < tile.n_steps; t++) {
        bool last = ++row == piece->end;
        size_t next = last ? 0 : given_state(job, row);
        if (next >= model->n_states) return HMMC_BAD_ARGUMENT;
        score += emission_of(mode, batch, tile.slot + t, state, 0) +
                 (last ? model->log_end[state] : log_move(model, state, next));
        state = next;
    }
    add_to_sum(&batch->path_score, vsplat(score));
    piece->log_prob = vlane(value_of(batch->path_score), 0);
    piece->failed_row = NO_ROW;
    return HMMC_OK;
}

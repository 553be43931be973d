/* Traces Viterbi's path back through a tile, and scores paths.
 *
 * Unless they are packed (packed.c), a dense chain stores no backpointers: only the path's own
 * predecessors are needed, and each is found again from the stored scores. A sparse one has its
 * backpointer bits (bits.c), and one that varies its form's choices. The path's log probability is
 * summed from the unrounded weights. */
#include "kernels/batch/batch.h"
#include "kernels/batch/fetching.h"
#include "lookup.h"
#include "kernels/observations.h"
#include "kernels/batch/states.h"

/* A dense chain, one stretch in each lane. */
INLINE vec trace_lanes(struct mode mode, struct batch *batch, struct tile tile, unsigned joining)
{
    const hmmc_model *model = batch->model;
    const double *log_out_of = model->transitions.log_out_of,
                 *log_into = model->transitions.log_into;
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
            vec candidate = alphas[t * row + i] + rounded,
                worth = move + vload(emissions + i * LANES);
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

/* The state of one stretch with the best score + move, the lowest among equals. */
INLINE size_t choose(const vec *alpha, const double *moves, size_t n)
{
    size_t chosen = 0;
    double top = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        double score = score_of((struct ways){NULL, moves, n, true}, i, (const double *)alpha);
        chosen = score > top ? i : chosen;
        top = score > top ? score : top;
    }
    return chosen;
}

/* Call after each forward tile. trace_lanes finds its own last states. */
void KERNEL(note_last_states)(struct batch *batch, size_t step)
{
    enum layout layout = batch->mode.layout;
    unsigned ending = lanes_at(batch->end, step);
    if (!ending || (layout == STRETCHES && !batch->backpointers && !batch->is_packed)) return;
    struct best best = no_best();
    for (size_t v = 0; v < batch->shape.n_vectors; v++) {
        vec last = on_grid(shared_vector(layout, batch->model->log_end, v));
        offer(layout, &best, v, batch->alpha[v] + vselect(vmask_of(batch->closes), last, vzero()));
    }
    vec states = vfrom_bits(best.state);
    for (size_t l = 0; l < batch->n_pieces; l++)
        if (ending >> l & 1)
            batch->last_states[l] = layout == STATES ? best_of_lanes(best) : index_in(&states, l);
}

INLINE size_t dense_predecessor(struct mode mode, const struct moves *bounds, const double *moves,
                                const vec *alpha, const vec *top, size_t n, size_t next)
{
    /* Most steps stay, and this usually shows it without a search. */
    double stay = ((const double *)alpha)[next] + bounds->stay[next];
    if (stay > *(const double *)top + bounds->strongest_in[next]) return next;
    if (mode.fixed) return choose(alpha, moves, n);
    struct best best = no_best();
    for (size_t v = 0; v < vectors_for(STATES, n); v++)
        offer(STATES, &best, v, alpha[v] + on_grid(vload(moves + v * LANES)));
    return best_of_lanes(best);
}

/* A dense chain, one stretch. */
INLINE vec trace_alone(struct mode mode, struct batch *batch, struct tile tile, bool joining)
{
    const hmmc_model *model = batch->model;
    const struct moves bounds = model->transitions.log_incoming;
    const size_t n = mode.fixed ? mode.fixed : model->n_states, row = batch->row;
    const vec *alphas = batch->alphas + tile.slot * row, *tops = batch->shifts + tile.slot;
    size_t state = joining ? batch->last_states[0] : index_in(&batch->state, 0);
    double score = joining && batch->closes ? model->log_end[state] : 0;
    for (size_t t = tile.n_steps; t-- > 0; joining = false) {
        const double *moves = model->transitions.log_into + state * round_up(n, PANEL);
        if (!joining)
            state = dense_predecessor(mode, &bounds, moves, alphas + t * row, tops + t, n, state);
        batch->path[t] = state;
        score += (joining ? 0 : moves[state]) + emission_of(mode, batch, tile.slot + t, state, 0);
    }
    memcpy(&batch->state, batch->path, sizeof *batch->path);
    return vsplat(score);
}

INLINE vec trace_dense(struct mode mode, struct batch *batch, struct tile tile, unsigned joining)
{
    return mode.layout == STRETCHES ? trace_lanes(mode, batch, tile, joining)
                                    : trace_alone(mode, batch, tile, joining);
}

/* Adds the emissions along each lane's path. */
static NOINLINE void add_emissions(struct batch *batch, struct tile tile, double scores[LANES])
{
    const hmmc_model *model = batch->model;
    const hmmc_data *data = batch->request->data;
    bool is_given = !batch->keeps_emissions && batch->sole && batch->sole->family->is_identity;
    if (!is_given && !batch->keeps_emissions) KERNEL(emit_logs)(batch, tile);
    const size_t width = stretches_in(batch->mode.layout), slot = emission_slot(batch, tile);
    const struct mode mode = {MAX_PLUS, batch->mode.layout, 0};
    for (size_t l = 0; l < batch->n_pieces; l++) {
        if (!(tile.core >> l & 1)) continue;
        const uint64_t *path = batch->path + l;
        double sum = 0;
        for (size_t t = 0; !is_given && t < tile.n_steps; t++)
            sum += emission_of(mode, batch, slot + t, (size_t)path[t * width], l);
        for (size_t t = 0; is_given && t < tile.n_steps; t++) {
            ptrdiff_t row = (ptrdiff_t)(batch->pieces[l].begin + tile.first + t);
            ptrdiff_t column =
                model->columns ? model->columns[path[t * width]] : (ptrdiff_t)path[t * width];
            double score = 0;
            convert(data, row * data->row_stride + column * data->feature_stride, 0, 1, &score, 1);
            sum += score == score ? score : 0;
        }
        scores[l] += sum;
    }
}

/* The predecessor at a slot of `next`. Adds the log weight of that move to `score`. */
INLINE size_t predecessor_of(bool varies, enum layout layout, const struct batch *batch,
                             size_t slot, size_t lane, size_t next, double *score)
{
    if (!varies) {
        size_t state = KERNEL(predecessor_by_bits)(batch, slot, lane, next);
        *score += log_move(batch->model, state, next);
        return state;
    }
    const double *choice = (const double *)choices_at(batch, slot) + place_of(layout, next, lane);
    const size_t plane = batch->shape.n_vectors * LANES;
    const ptrdiff_t earlier = -16 * (ptrdiff_t)plane; /* where it will be if it stays */
    fetch_ahead(choice, earlier), fetch_ahead(choice + plane, earlier);
    *score += choice[plane];
    return (size_t)(int64_t)choice[0];
}

/* A sparse chain, or one whose transitions vary. */
INLINE vec trace_by_lane(bool varies, struct batch *batch, struct tile tile, unsigned joining)
{
    const enum layout layout = batch->mode.layout;
    const size_t width = stretches_in(layout);
    uint64_t states[LANES];
    double scores[LANES] = {0};
    memcpy(states, &batch->state, sizeof states);
    for (size_t l = 0; l < width; l++) {
        size_t t = tile.n_steps, state = (size_t)states[l];
        double score = 0;
        if (joining >> l & 1) {
            batch->path[--t * width + l] = state = batch->last_states[l];
            score = batch->closes >> l & 1 ? batch->model->log_end[state] : 0;
        }
        for (uint64_t *restrict path = batch->path + l; t-- > 0; path[t * width] = state)
            if (tile.active >> l & 1)
                state = predecessor_of(varies, layout, batch, tile.slot + t, l, state, &score);
        states[l] = state, scores[l] = score;
    }
    memcpy(&batch->state, states, sizeof states);
    if (tile.core) add_emissions(batch, tile, scores);
    return vload(scores);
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
    joining &= ~batch->informed;
    vec score = batch->is_packed ? KERNEL(trace_packed)(batch, tile, joining)
                : model->source  ? trace_by_lane(true, batch, tile, joining)
                : batch->backpointers
                    ? trace_by_lane(false, batch, tile, joining)
                    : WITH_SIZE(trace_dense, MAX_PLUS, batch->mode, batch, tile, joining);
    add_to_sum(&batch->path_score, vselect(vmask_of(tile.core), score, vzero()));
    if (tile.first > batch->first_core) return;
    double totals[LANES];
    vstore(totals, value_of(batch->path_score));
    for (size_t l = 0; l < batch->n_pieces; l++)
        batch->pieces[l].log_prob =
            totals[l] + (batch->opens >> l & 1 ? model->log_start[batch->path[l]] : 0);
}

/* The log weight of the move out of step t of one stretch. */
static double log_move_at(struct batch *batch, size_t t, size_t from, size_t to)
{
    if (!batch->model->source) return log_move(batch->model, from, to);
    struct ways ways = varying_ways(batch, t, 0, to);
    if (!ways.listed) return ways.weights[from];
    for (size_t way = 0; way < ways.count; way++)
        if (source_of(ways, way) == from) return ways.weights[way];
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
                 (last ? model->log_end[state] : log_move_at(batch, t, state, next));
        state = next;
    }
    add_to_sum(&batch->path_score, vsplat(score));
    piece->log_prob = vlane(value_of(batch->path_score), 0);
    piece->failed_row = NO_ROW;
    return HMMC_OK;
}

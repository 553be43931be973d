/* Viterbi's short cut for a dense chain with no zeros: each score carries its own backpointer.
 *
 * Predicted scores are raised by a bias, so that all lie between the same two powers of two and
 * the bits below the grid are free. Each move's weight holds its source there, as a code. The
 * maximum then brings the winner's code along, and an `and` removes it for the next step. Sums
 * are exact, so the path is the one that traceback.c would find.
 *
 * With no zeros, every predicted score is near the first state's. Where an outlier takes that
 * out of range, the tile is not certified and the batch starts again unpacked. */
#include "kernels/batch/batch.h"
#include "kernels/batch/fetching.h"
#include "lookup.h"

/* No two logs of weights are further apart. */
#define WEIGHTS_SPAN 1400

INLINE vec without_backpointer(vec score, uint64_t mask)
{
    return vfrom_bits(vbits(score) & ~mask);
}

INLINE vec first_state(enum layout layout, const vec *scores)
{
    return layout == STATES ? vspread(scores[0], 0) : scores[0];
}

/* Raises the highest predicted score to the bias. Returns how far behind a possible state is. */
INLINE vec add_bias(enum layout layout, size_t n_vectors, double bias, const vec *from, vec *to)
{
    vec top = largest_of(layout, from, n_vectors), behind = vzero();
    for (size_t v = 0; v < n_vectors; v++) {
        vec gap = top - from[v];
        behind = vmax(vselect(vless(gap, vsplat(INFINITY)), gap, vzero()), behind);
        to[v] = bias - gap;
    }
    return top_of(layout, behind);
}

/* Returns the lanes that stayed in range. */
INLINE vmask packed_steps(struct mode mode, struct batch *batch, struct tile tile)
{
    const struct transitions *transitions = &batch->model->transitions;
    const struct moves moves = transitions->packed_incoming;
    const double bias = transitions->packing_bias;
    const uint64_t mask = transitions->backpointer_mask;
    const struct shape shape = shape_in(mode, batch->shape);
    const size_t stride = batch->keeps_alphas ? batch->row : 0, slot = emission_slot(batch, tile);
    const bool fetches = !mode.fixed && stride && batch->is_large;
    vec registers[MAX_FIXED], *predicted = mode.fixed ? registers : batch->predicted;
    vec alpha_registers[MAX_FIXED] = {vzero()},
        *alpha = mode.fixed ? alpha_registers : batch->opening;
    vec *stored = batch->alphas + tile.slot * stride;
    vec strayed = add_bias(mode.layout, shape.n_vectors, bias, batch->predicted, predicted);

    for (size_t t = 0; t < tile.n_steps; t++, stored += stride) {
        const double *emissions = state_emissions(mode, batch, slot + t);
        /* Rounding an emission to the grid also takes off the bias, or all of the level. */
        vec back = vsplat(GRID_MAGIC - bias);
        if (mode.fixed ? t % RESCALE_EVERY == RESCALE_EVERY - 1 : t > 0)
            back = vin_order(GRID_MAGIC -
                             without_backpointer(first_state(mode.layout, predicted), mask));
        for (size_t v = 0; v < shape.n_vectors; v++)
            alpha[v] = without_backpointer(predicted[v], mask) +
                       ((vload(emissions + v * LANES) - GRID_MAGIC) + back);
        if (!mode.fixed) predicted = stored;
        if (mode.fixed) {
            advance_small(mode, &moves, alpha, predicted);
            copy_numbers(MAX_PLUS, shape, predicted, stored);
        } else {
            struct soon soon = later_rows(mode, batch, tile.slot + t);
            batch->advance(&moves, &batch->shape, alpha, predicted, fetches ? &soon : NULL);
        }
        strayed = vmax(vabs(first_state(mode.layout, predicted) - bias), strayed);
    }
    for (size_t v = 0; v < shape.n_vectors; v++) {
        batch->predicted[v] = without_backpointer(predicted[v], mask) - bias;
        batch->opening[v] = alpha[v];
    }
    batch->alpha = batch->opening;
    /* NaN, from an entry with no possible state, fails the second test. */
    return vless(strayed, vsplat(bias / 3 - WEIGHTS_SPAN)) &
           vless(vzero(), first_state(mode.layout, predicted));
}

/* The forward recursion over a tile whose emissions are ready. False if it is not certified.
 * Idle lanes must pass too, since their backpointers are followed with the rest. */
bool KERNEL(forward_packed)(struct batch *batch, struct tile tile)
{
    vmask in_range = WITH_SIZE(packed_steps, MAX_PLUS, batch->mode, batch, tile);
    KERNEL(note_last_states)(batch, tile.first + tile.n_steps);
    return vall(in_range);
}

/* The next two fill the path before its last step, and return the score of those steps. Each
 * step pays for the move out of it. */

/* A fixed size: a lane's backpointers fit in one word, a byte each, and its state shifts that word.
 */
INLINE vec follow_by_shifts(size_t n, const struct batch *batch, struct tile tile,
                            uint64_t *restrict path)
{
    const vec *stored = batch->alphas + tile.slot * n;
    const vec *emissions = (const vec *)emissions_at(STRETCHES, batch, n, tile.slot);
    const double *log_into = batch->model->transitions.log_into;
    vec score = vzero();
    ivec shift = vbits(vload((const double *)path + (tile.n_steps - 1) * LANES)) << 3;
    for (size_t t = tile.n_steps - 1; t-- > 0;) {
        ivec sources = vbits(vzero());
        UNROLL_FOR (size_t j = 0; j < n; j++)
            sources |= (~vbits(stored[t * n + j]) & (PANEL - 1)) << (8 * j + 3);
        shift = sources >> shift & 0xff;
        vec emission = emissions[t * n], marked = vfrom_bits(shift | vbits(vsplat(0x1p52)));
        UNROLL_FOR (size_t j = 1; j < n; j++)
            emission = vselect(vequal(marked, vsplat(0x1p52 + 8 * (double)j)), emissions[t * n + j],
                               emission);
        score += emission;
        vstore((double *)path + t * LANES, vfrom_bits(shift >> 3));
    }
    for (size_t t = 1; t < tile.n_steps; t++, path += LANES) {
        int32_t moves[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++)
            moves[l] = (int32_t)(path[LANES + l] * PANEL + path[l]);
        score += vgather(log_into, moves);
    }
    return score;
}

/* Any size. The lanes take turns, since each must wait for its load. */
INLINE vec follow_by_loads(struct mode mode, const struct batch *restrict batch, struct tile tile,
                           uint64_t *restrict path)
{
    const size_t width = stretches_in(mode.layout), row = batch->row;
    const size_t padded = round_up(batch->model->n_states, PANEL);
    const uint64_t mask = batch->model->transitions.backpointer_mask;
    const double *log_into = batch->model->transitions.log_into;
    size_t t = tile.n_steps - 1, states[LANES];
    double scores[LANES] = {0};
    UNROLL_FOR (size_t l = 0; l < width; l++) states[l] = (size_t)path[t * width + l];
    for (const vec *stored = batch->alphas + (tile.slot + t) * row; t-- > 0;) {
        stored -= row;
        if (!mode.fixed) fetch_earlier_step(mode, batch, tile.slot + t);
        UNROLL_FOR (size_t l = 0; l < width; l++) {
            size_t state = ~index_in(stored, place_of(mode.layout, states[l], l)) & mask;
            scores[l] += log_into[states[l] * padded + state] +
                         emission_of(mode, batch, tile.slot + t, state, l);
            path[t * width + l] = states[l] = state;
        }
    }
    return vload(scores);
}

/* Sets the last step of the path, and returns its score. */
INLINE vec follow_last_step(struct mode mode, const struct batch *batch, struct tile tile,
                            unsigned joining)
{
    const hmmc_model *model = batch->model;
    const size_t width = stretches_in(mode.layout), last = tile.n_steps - 1;
    const vec *stored = batch->alphas + (tile.slot + last) * batch->row;
    double scores[LANES] = {0};
    UNROLL_FOR (size_t l = 0; l < width; l++) {
        size_t next = index_in(&batch->state, l), state;
        if (joining >> l & 1) {
            state = batch->last_states[l];
            scores[l] = batch->closes >> l & 1 ? model->log_end[state] : 0;
        } else {
            state = ~index_in(stored, place_of(mode.layout, next, l)) &
                    model->transitions.backpointer_mask;
            scores[l] =
                model->transitions.log_into[next * round_up(model->n_states, PANEL) + state];
        }
        scores[l] += emission_of(mode, batch, tile.slot + last, state, l);
        batch->path[last * width + l] = state;
    }
    return vload(scores);
}

INLINE vec follow_earlier_steps(struct mode mode, struct batch *batch, struct tile tile)
{
    return mode.layout == STRETCHES && mode.fixed && LANES > 2
               ? follow_by_shifts(mode.fixed, batch, tile, batch->path)
               : follow_by_loads(mode, batch, tile, batch->path);
}

/* Traces the path back through a tile, and returns its score there. */
vec KERNEL(trace_packed)(struct batch *batch, struct tile tile, unsigned joining)
{
    enum layout layout = batch->mode.layout;
    vec score = WITH_LAYOUT(follow_last_step, MAX_PLUS, layout, 0, batch, tile, joining);
    score += WITH_SIZE(follow_earlier_steps, MAX_PLUS, batch->mode, batch, tile);
    memcpy(&batch->state, batch->path, stretches_in(batch->mode.layout) * sizeof *batch->path);
    return sum_of(layout, score);
}

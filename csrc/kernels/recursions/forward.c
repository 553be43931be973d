/* The forward recursion over one tile:
 *
 *     alpha[j]     = predicted[j] * emission[j]
 *     predicted[j] = sum over i of alpha[i] * a[i][j]
 *
 * SCALED numbers are certified as they go. Underflow makes an absolute error far below FLOOR, so
 * it is harmless as long as every predicted number stays above FLOOR. A predicted 0 is accepted
 * only if the emissions and weights are too large for anything to have underflowed. In a chain
 * that mixes, the largest predicted number now and then vouches for all the others. If the
 * transitions vary, their source gives the bounds on the weights for each tile. */
#include "kernels/batch/batch.h"
#include "kernels/batch/fetching.h"

/* The least log(emission * weight) that cannot underflow from FLOOR, with room for rescaling. */
#define SAFE_LOG_FACTOR (-510 * LN_2)

/* Brings the largest predicted number, `top`, back to 2^SCALE. Returns the factor. */
INLINE vec rescale(struct shape shape, vec top, vec *predicted, vec *exponent)
{
    ivec power = vbits(vmax(top, vsplat(0x1p-600))) & vbits(vsplat(INFINITY));
    vec factor = vfrom_bits(((uint64_t)(2 * 1023 + SCALE) << 52) - power);
    for (size_t v = 0; v < shape.n_vectors; v++) predicted[v] *= factor;
    *exponent += vfrom_bits(power >> 52 | vbits(vsplat(0x1p52))) - (0x1p52 + 1023 + SCALE);
    return factor;
}

/* The least of `smallest` and minus the size of the predicted levels of the states that are now
 * near the top. */
INLINE vec least_origin(struct shape shape, const vec *predicted, const vec *alpha, vec smallest)
{
    for (size_t v = shape.plane; v < shape.plane + shape.n_vectors; v++) {
        vmask matters = vless(vsplat(BLURRED_LEVEL / 2), alpha[v]);
        smallest = vmin(vselect(matters, -vabs(predicted[v]), vzero()), smallest);
    }
    return smallest;
}

/* What stays the same through a tile's steps. */
struct pass {
    struct batch *batch;
    struct tile tile;
    struct moves moves;
    vec *alphas, *shifts, *predictions; /* where the first step's are kept */
    size_t stride, slot;
};

INLINE struct pass pass_over(struct mode mode, struct batch *batch, struct tile tile)
{
    const struct transitions *all = &batch->model->transitions;
    size_t stride = batch->keeps_alphas && !batch->backpointers ? batch->row : 0;
    vec *alphas = batch->alphas + tile.slot * stride;
    batch->alpha = alphas + (tile.n_steps - 1) * stride;
    return (struct pass){batch,
                         tile,
                         mode.number == MAX_PLUS ? all->log_incoming : all->incoming,
                         alphas,
                         batch->shifts + tile.slot,
                         batch->predictions,
                         stride,
                         emission_slot(batch, tile)};
}

/* A small model works in `registers`, and any other where the step's forward vector is kept. */
INLINE vec *room_for_alpha(struct mode mode, const struct pass *pass, size_t t, vec *registers)
{
    return mode.fixed ? registers : pass->alphas + t * pass->stride;
}

/* predicted = alpha @ the matrix of the move out of step t, for a model that is not small. Returns
 * a lower bound on SCALED numbers, if only 0. */
INLINE vec move_any(struct mode mode, const struct pass *pass, size_t t, vec *alpha, vec *predicted)
{
    struct batch *batch = pass->batch;
    const struct source *source = batch->model->source;
    const struct soon rows = later_rows(mode, batch, pass->tile.slot + t);
    const struct soon *soon = pass->stride && batch->is_large ? &rows : NULL;
    clear_guards(mode.number, batch->shape, alpha);
    if (source) {
        fetch_tables(mode.layout, batch, t);
        fetch_soon(soon, 0, smaller(batch->shape.n_vectors, MOST_TO_FETCH));
        if (mode.number != MAX_PLUS)
            return source->form->forward(move_at(batch, t), alpha, predicted);
        source->form->choose(move_at(batch, t), alpha, predicted,
                             choices_at(batch, pass->tile.slot + t));
    } else if (mode.number == MAX_PLUS && batch->backpointers) {
        KERNEL(advance_with_bits)(batch, pass->tile, t, alpha, predicted);
    } else {
        batch->advance(&pass->moves, &batch->shape, alpha, predicted, soon);
    }
    return vzero();
}

/* Returns a lower bound on the predicted numbers. Where `zero_passes` is 1, it skips zeros. */
INLINE vec scaled_steps(struct mode mode, bool has_small_table, struct batch *batch,
                        struct tile tile, ivec zero_passes)
{
    const struct pass pass = pass_over(mode, batch, tile);
    const struct shape shape = shape_in(mode, batch->shape);
    const double least_share = batch->model->transitions.least_share;
    vec registers[2][MAX_FIXED], *predicted = mode.fixed ? registers[0] : batch->predicted;
    vec exponent = batch->exponent, least = vsplat(INFINITY), least_top = least;
    const vec padding = padding_of(shape);
    if (mode.fixed) copy_numbers(SCALED, shape, batch->predicted, predicted);

    for (size_t t = 0; t < tile.n_steps; t++) {
        vec *alpha = room_for_alpha(mode, &pass, t, registers[1]);
        if (RARELY(pass.predictions))
            copy_numbers(SCALED, shape, predicted, pass.predictions + t * batch->row);
        if ((tile.first + t) % RESCALE_EVERY == 0) {
            vec top = largest_of(mode.layout, predicted, shape.n_vectors);
            least_top = vmin(top, least_top);
            pass.shifts[t] = rescale(shape, top, predicted, &exponent);
        }
        const double *emissions = state_emissions(mode, batch, pass.slot + t);
        for (size_t v = 0; v < shape.n_vectors; v++)
            alpha[v] = predicted[v] * vload(emissions + v * LANES);
        if (mode.fixed) copy_numbers(SCALED, shape, alpha, pass.alphas + t * pass.stride);
        if (has_small_table) {
            apply_small_table(mode.fixed, small_table_at(mode.fixed, batch, t), mode.fixed, 1,
                              alpha, predicted);
        } else if (mode.fixed) {
            advance_small(mode, &pass.moves, alpha, predicted);
        } else {
            vec bound = move_any(mode, &pass, t, alpha, predicted);
            if (vall(vless(vsplat(FLOOR), bound))) continue;
        }
        if (least_share == 0)
            least = least_predicted(mode, shape, predicted, zero_passes, padding, least);
    }

    if (mode.fixed) copy_numbers(SCALED, shape, predicted, batch->predicted);
    batch->exponent = exponent;
    if (least_share == 0) return least;
    return vmin(largest_of(mode.layout, predicted, shape.n_vectors), least_top) * least_share;
}

/* The same in WIDE or MAX_PLUS numbers, which need no certificate. */
INLINE void unbounded_steps(struct mode mode, struct batch *batch, struct tile tile)
{
    const enum number number = mode.number;
    const struct pass pass = pass_over(mode, batch, tile);
    const struct shape shape = shape_in(mode, batch->shape);
    vec registers[2][2 * MAX_FIXED], *predicted = mode.fixed ? registers[0] : batch->predicted;
    vec origin = vzero();
    if (mode.fixed) copy_numbers(number, shape, batch->predicted, predicted);

    for (size_t t = 0; t < tile.n_steps; t++) {
        vec shift, *alpha = room_for_alpha(mode, &pass, t, registers[1]);
        if (number == WIDE && RARELY(pass.predictions))
            copy_numbers(WIDE, shape, predicted, pass.predictions + t * batch->row);
        const double *emissions = state_emissions(mode, batch, pass.slot + t);
        vec top = observe_near_zero(mode, shape, predicted, emissions, alpha, &shift);
        vmask dead = vequal(top, vsplat(-INFINITY));
        if (RARELY(vany(dead)))
            batch->died_at = vmin(vselect(dead, vsplat((double)(tile.first + t)), batch->died_at),
                                  batch->died_at);
        if (number == WIDE) {
            batch->exponent += pass.shifts[t] = shift;
            origin = least_origin(shape, predicted, alpha, origin);
        } else if (mode.layout == STATES) {
            pass.shifts[t] = top;
        }
        if (!mode.fixed) {
            move_any(mode, &pass, t, alpha, predicted);
            continue;
        }
        copy_numbers(number, shape, alpha, pass.alphas + t * pass.stride);
        advance(mode, NULL, &pass.moves, &shape, alpha, predicted, NULL);
    }

    if (mode.fixed) copy_numbers(number, shape, predicted, batch->predicted);
    batch->blurred |= vmask_bits(vless(origin, vsplat(BLURRED_LEVEL))) & tile.core;
}

/* Adds the tile's tables to the scale and to the bound on the factors of a step. False if they
 * could make the numbers outgrow their range. */
static bool admit_tables(struct batch *batch, struct tile tile, vec *least)
{
    const struct tables *tables = &batch->tables;
    batch->exponent += batch->move_level + (tables->level - tables->last_level);
    batch->move_level = tables->last_level;
    *least += tables->bounds.least_log;
    vec growth = tables->bounds.growth * batch->model->transitions.most_growth;
    return !(vmask_bits(vless(vsplat(MOST_SCALED_GROWTH), growth)) & tile.active);
}

static enum verdict forward_scaled(struct batch *batch, struct tile tile)
{
    vec log_divisor, least;
    if (!KERNEL(emit_scaled)(batch, tile, &log_divisor, &least)) return BAD_OBSERVATION;
    if (batch->model->source && !admit_tables(batch, tile, &least)) return UNCERTIFIED;
    add_to_sum(&batch->log_scale, log_divisor);
    vmask may_underflow =
        vless(least, vsplat(SAFE_LOG_FACTOR - batch->model->transitions.least_log_weight));
    if (tile.first == 0) may_underflow |= batch->fragile;
    ivec zero_passes = vbits(vselect(may_underflow, vzero(), vfrom_bits(vbits(vzero()) + 1)));
    vec smallest =
        batch->tables.is_small
            ? WITH_SMALL_TABLE(scaled_steps, batch->shape.n_states, true, batch, tile, zero_passes)
            : WITH_SIZE(scaled_steps, SCALED, batch->mode, false, batch, tile, zero_passes);
    return vmask_bits(vless(smallest, vsplat(FLOOR))) & tile.active ? UNCERTIFIED : GOOD;
}

enum verdict KERNEL(forward_tile)(struct batch *batch, struct tile tile)
{
    if (batch->mode.number == SCALED) return forward_scaled(batch, tile);
    if (!KERNEL(emit_logs)(batch, tile)) return BAD_OBSERVATION;
    if (batch->is_packed) return KERNEL(forward_packed)(batch, tile) ? GOOD : UNCERTIFIED;
    if (batch->mode.number == WIDE) {
        WITH_WIDE(unbounded_steps, batch->mode, batch, tile);
    } else {
        WITH_SIZE(unbounded_steps, MAX_PLUS, batch->mode, batch, tile);
        KERNEL(note_last_states)(batch, tile.first + tile.n_steps);
    }
    return GOOD;
}

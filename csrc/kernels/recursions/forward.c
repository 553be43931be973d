/* The forward recursion over one tile:
 *
 *     alpha[j]     = predicted[j] * emission[j]
 *     predicted[j] = sum over i of alpha[i] * a[i][j]
 *
 * SCALED numbers are certified as they go. Underflow makes an absolute error far below FLOOR, so
 * it is harmless as long as every predicted number stays above FLOOR. A predicted 0 is accepted
 * only if the emissions and weights are too large for anything to have underflowed. In a chain
 * that mixes, the largest predicted number now and then vouches for all the others. */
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

/* The least of `smallest` and the predicted levels of the states that are now near the top. */
INLINE vec least_origin(struct shape shape, const vec *predicted, const vec *alpha, vec smallest)
{
    for (size_t v = shape.plane; v < shape.plane + shape.n_vectors; v++)
        smallest = vmin(vselect(vless(vsplat(BLURRED_LEVEL / 2), alpha[v]), predicted[v], vzero()),
                        smallest);
    return smallest;
}

/* Returns the smallest predicted number for SCALED, and the least origin for WIDE. */
INLINE vec forward_steps(struct mode mode, struct batch *batch, struct tile tile, ivec zero_passes)
{
    const struct transitions *transitions = &batch->model->transitions;
    const struct moves moves =
        mode.number == MAX_PLUS ? transitions->log_incoming : transitions->incoming;
    const struct shape shape = shape_in(mode, batch->shape);
    const bool keeps_bits = mode.number == MAX_PLUS && !mode.fixed && batch->backpointer_bits;
    const size_t stride = batch->keeps_alphas && !keeps_bits ? batch->row : 0;
    vec registers[2 * MAX_FIXED], *predicted = mode.fixed ? registers : batch->predicted;
    vec alpha_registers[2 * MAX_FIXED], *stored = batch->alphas + tile.slot * stride - stride;
    vec *shifts = batch->shifts + tile.slot, *predictions = batch->predictions;
    const size_t slot = emission_slot(batch, tile);
    vec exponent = batch->exponent, smallest = vsplat(INFINITY);
    vec padding = padding_of(shape), vouched = smallest, died_at = batch->died_at;
    const bool fetches = !mode.fixed && stride && batch->is_large;
    const bool mixes = transitions->least_share > 0;
    if (mode.fixed) copy_numbers(mode.number, shape, batch->predicted, predicted);

    for (size_t t = 0; t < tile.n_steps; t++) {
        const double *emissions = state_emissions(mode, batch, slot + t);
        size_t step = tile.first + t;
        stored += stride;
        vec *alpha = mode.fixed ? alpha_registers : stored;
        if (mode.number != MAX_PLUS && RARELY(predictions))
            copy_numbers(mode.number, shape, predicted, predictions + t * batch->row);
        if (mode.number == SCALED) {
            if (step % RESCALE_EVERY == 0) {
                vec top = largest_of(mode.layout, predicted, shape.n_vectors);
                vouched = vmin(top, vouched);
                shifts[t] = rescale(shape, top, predicted, &exponent);
            }
            observe(mode, shape, predicted, emissions, NULL, alpha);
        } else {
            vec shift, top = observe_near_zero(mode, shape, predicted, emissions, alpha, &shift);
            vmask dead = vequal(top, vsplat(-INFINITY));
            if (RARELY(vany(dead)))
                died_at = vselect(dead, vmin(died_at, vsplat((double)step)), died_at);
            if (mode.number == WIDE) exponent += shift;
            if (mode.number == WIDE) smallest = least_origin(shape, predicted, alpha, smallest);
            if (mode.number == WIDE) shifts[t] = shift;
            if (mode.number == MAX_PLUS && mode.layout == STATES) shifts[t] = top;
        }
        if (mode.fixed) copy_numbers(mode.number, shape, alpha, stored);
        clear_guards(mode.number, shape, alpha);
        struct soon soon = later_rows(mode, batch, tile.slot + t);
        if (keeps_bits)
            KERNEL(advance_with_bits)(batch, tile, t, alpha, predicted);
        else
            advance(mode, batch->advance, &moves, &batch->shape, alpha, predicted,
                    fetches ? &soon : NULL);
        if (mode.number == SCALED && !mixes)
            smallest = least_predicted(mode, shape, predicted, zero_passes, padding, smallest);
    }
    if (mode.number == SCALED && mixes)
        smallest = vmin(largest_of(mode.layout, predicted, shape.n_vectors), vouched) *
                   transitions->least_share;
    batch->died_at = died_at;
    if (mode.fixed) copy_numbers(mode.number, shape, predicted, batch->predicted);
    batch->exponent = exponent;
    batch->alpha = stored;
    return smallest;
}

static enum verdict forward_scaled(struct batch *batch, struct tile tile)
{
    vec log_divisor, least;
    if (!KERNEL(emit_scaled)(batch, tile, &log_divisor, &least)) return BAD_OBSERVATION;
    add_to_sum(&batch->log_scale, log_divisor);
    vmask may_underflow =
        vless(least, vsplat(SAFE_LOG_FACTOR - batch->model->transitions.least_log_weight));
    if (tile.first == 0) may_underflow |= batch->fragile;
    ivec zero_passes = vbits(vselect(may_underflow, vzero(), vfrom_bits(vbits(vzero()) + 1)));
    vec smallest = WITH_SIZE(forward_steps, SCALED, batch->mode, batch, tile, zero_passes);
    return vmask_bits(vless(smallest, vsplat(FLOOR))) & tile.active ? UNCERTIFIED : GOOD;
}

enum verdict KERNEL(forward_tile)(struct batch *batch, struct tile tile)
{
    if (batch->mode.number == SCALED) return forward_scaled(batch, tile);
    if (!KERNEL(emit_logs)(batch, tile)) return BAD_OBSERVATION;
    if (batch->is_packed) return KERNEL(forward_packed)(batch, tile) ? GOOD : UNCERTIFIED;
    if (batch->mode.number == WIDE) {
        vec origin = WITH_WIDE(forward_steps, batch->mode, batch, tile, vbits(vzero()));
        batch->blurred |= vmask_bits(vless(origin, vsplat(BLURRED_LEVEL))) & tile.core;
    } else {
        WITH_SIZE(forward_steps, MAX_PLUS, batch->mode, batch, tile, vbits(vzero()));
        KERNEL(note_last_states)(batch, tile.first + tile.n_steps);
    }
    return GOOD;
}

/* The forward recursion over one tile:
 *
 *     alpha[j]     = predicted[j] * emission[j]
 *     predicted[j] = sum over i of alpha[i] * a[i][j]
 *
 * SCALED numbers are certified as they go. Underflow makes an absolute error far below FLOOR, so
 * it is harmless as long as every predicted number stays above FLOOR. A predicted 0 is accepted
 * only if the emissions and weights are too large for anything to have underflowed. */
#include "batch.h"

/* The least log(emission * weight) that cannot underflow from FLOOR, with room for rescaling. */
#define SAFE_LOG_FACTOR (-510 * LN_2)

/* Returns the factor that it rescaled by. */
INLINE vec rescale(struct mode mode, struct shape shape, vec *predicted, vec *exponent)
{
    vec top = largest_of(mode.layout, predicted, shape.n_vectors);
    vec k = SCALE - vmax(vexponent(top), vsplat(SCALE - 1000)), factor = vscale(vsplat(1), k);
    for (size_t v = 0; v < shape.n_vectors; v++) predicted[v] *= factor;
    *exponent -= k;
    return factor;
}

/* `observe` for the numbers that hold levels. Returns the shift that it used for WIDE, and the
 * best score for MAX_PLUS: what the way back needs. */
INLINE vec observe_levels(struct mode mode, struct shape shape, struct batch *batch, size_t step,
                          const vec *predicted, const double *emissions, vec *alpha)
{
    vec top = observe(mode, shape, predicted, emissions, NULL, alpha), shift = vzero();
    vmask strayed =
        vless(vsplat(mode.number == WIDE ? WIDE_LEVEL_LIMIT : MAX_PLUS_LEVEL_LIMIT), vabs(top));
    if (RARELY(vany(strayed))) {
        vmask dead = vequal(top, vsplat(-INFINITY));
        batch->died_at = vselect(dead, vmin(batch->died_at, vsplat((double)step)), batch->died_at);
        shift = vselect(dead, shift, vselect(strayed, top, shift));
        top = observe(mode, shape, predicted, emissions, &shift, alpha);
    }
    return mode.number == WIDE ? shift : top;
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
    const bool decides = mode.number == MAX_PLUS && !mode.fixed && batch->decisions;
    const size_t stride = tile.kept && !decides ? batch->row : 0;
    vec registers[2 * MAX_FIXED], *predicted = mode.fixed ? registers : batch->predicted;
    vec alpha_registers[2 * MAX_FIXED], *stored = batch->alphas + tile.slot * stride - stride;
    vec *shifts = batch->shifts + tile.slot, *predictions = batch->predictions;
    const size_t slot = emission_slot(batch, tile);
    vec exponent = batch->exponent, smallest = vsplat(INFINITY);
    vec padding = padding_of(shape);
    if (mode.fixed) copy_numbers(mode.number, shape, batch->predicted, predicted);

    for (size_t t = 0; t < tile.n_steps; t++) {
        const double *emissions = state_emissions(mode, batch, slot + t);
        size_t step = tile.first + t;
        stored += stride;
        vec *alpha = mode.fixed ? alpha_registers : stored;
        if (mode.number != MAX_PLUS && RARELY(predictions))
            copy_numbers(mode.number, shape, predicted, predictions + t * batch->row);
        if (mode.number == SCALED) {
            if (step % RESCALE_EVERY == 0) shifts[t] = rescale(mode, shape, predicted, &exponent);
            observe(mode, shape, predicted, emissions, NULL, alpha);
        } else {
            vec shift = observe_levels(mode, shape, batch, step, predicted, emissions, alpha);
            if (mode.number == WIDE) exponent += shift;
            if (mode.number == WIDE) smallest = least_origin(shape, predicted, alpha, smallest);
            if (mode.number == WIDE || mode.layout == STATES) shifts[t] = shift;
        }
        if (mode.fixed) copy_numbers(mode.number, shape, alpha, stored);
        clear_guards(mode.number, shape, alpha);
        if (decides)
            KERNEL(advance_deciding)(batch, tile, t, alpha, predicted);
        else
            advance(mode, batch->advance, &moves, &batch->shape, alpha, predicted);
        if (mode.number == SCALED)
            smallest = least_predicted(mode, shape, predicted, zero_passes, padding, smallest);
    }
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
    if (batch->mode.number == WIDE) {
        vec origin = WITH_WIDE(forward_steps, batch->mode, batch, tile, vbits(vzero()));
        batch->blurred |= vmask_bits(vless(origin, vsplat(BLURRED_LEVEL))) & tile.core;
    } else {
        WITH_SIZE(forward_steps, MAX_PLUS, batch->mode, batch, tile, vbits(vzero()));
        KERNEL(note_last_states)(batch, tile.first + tile.n_steps);
    }
    return GOOD;
}

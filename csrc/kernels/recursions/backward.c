/* The backward recursion over one tile, from the stored forward vectors:
 *
 *     beta[i]      = sum over j of a[i][j] * ratio[j]
 *     posterior[i] = alpha[i] * beta[i]
 *     ratio[i]     = emission[i] * beta[i]        which is posterior[i] / predicted[i]
 *
 * It reuses the forward pass's scales. That pass has certified every predicted number, so the
 * ratios are bounded and need no guard of their own. */
#include "kernels/batch/batch.h"
#include "kernels/batch/fetching.h"

INLINE void combine(struct mode mode, struct shape shape, const vec *restrict alpha,
                    const vec *restrict beta, const double *emissions, const vec *shift,
                    vec *restrict posterior, vec *restrict ratio)
{
    enum number number = mode.number;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num forward = get(number, shape, alpha, v), backward = get(number, shape, beta, v);
        num emission = plain(vload(emissions + v * LANES));
        if (number == WIDE) emission = wide_exp(emission.value);
        if (shift && number == WIDE) emission.exponent -= *shift;
        if (shift && number == SCALED) emission.value *= *shift;
        posterior[v] = to_double(number, times(number, forward, backward));
        /* An unreachable state's ratio would grow without bound. */
        emission = select_num(is_zero(number, forward), zero_of(number), emission);
        put(number, shape, ratio, v, times(number, emission, backward));
    }
}

INLINE void select_numbers(enum number number, struct shape shape, unsigned lanes, const vec *from,
                           vec *to)
{
    for (size_t v = 0; v < shape.n_vectors; v++)
        put(number, shape, to, v,
            select_num(vmask_of(lanes), get(number, shape, from, v), get(number, shape, to, v)));
}

INLINE void backward_steps(struct mode mode, bool has_small_table, struct batch *batch,
                           struct tile tile)
{
    const enum number number = mode.number;
    const struct moves moves = batch->model->transitions.outgoing;
    const struct shape shape = shape_in(mode, batch->shape);
    const size_t row = batch->row;
    const vec *alphas = batch->alphas + tile.slot * row, *shifts = batch->shifts + tile.slot;
    vec ratio_registers[2 * MAX_FIXED], *ratio = mode.fixed ? ratio_registers : batch->ratio;
    vec beta_registers[2 * MAX_FIXED], *beta = mode.fixed ? beta_registers : batch->beta;
    vec *posteriors = batch->probs,
        *ratios =
            (batch->request->counts || batch->counts_pairs) && tile.core ? batch->ratios : NULL;
    const double *results[LANES];
    const bool is_large = batch->is_large;
    const bool has_results = find_results(mode.layout, batch, tile, results);
    unsigned joining = lanes_at(batch->end, tile.first + tile.n_steps);
    if (joining & batch->informed)
        select_numbers(number, shape, joining & batch->informed, batch->opening, batch->ratio);
    joining &= ~batch->informed;
    if (mode.fixed) copy_numbers(number, shape, batch->ratio, ratio);
    if (ratios) copy_numbers(number, shape, ratio, ratios + (tile.n_steps - 1) * row);

    for (size_t t = tile.n_steps; t-- > 0; joining = 0) {
        const double *emissions = state_emissions(mode, batch, tile.slot + t);
        vec *posterior = posteriors + t * shape.n_vectors;
        struct soon soon = earlier_rows(mode, batch, tile.slot + t);
        struct soon result = {
            1, {has_results ? share_of_results(mode.layout, results, shape.n_states, t) : 0}};
        if (mode.fixed) {
            if (is_large) fetch_soon(&soon, 0, shape.n_vectors);
            if (has_results) fetch_soon(&result, 0, shape.n_vectors);
        } else {
            soon.count = is_large ? soon.count : 0;
            if (has_results) soon.rows[soon.count++] = result.rows[0];
        }
        if (has_small_table) {
            apply_small_table(mode.fixed, small_table_at(mode.fixed, batch, t), 1, mode.fixed,
                              ratio, beta);
        } else if (!mode.fixed && batch->model->source) {
            fetch_tables(mode.layout, batch, t);
            fetch_soon(&soon, 0, smaller(shape.n_vectors, MOST_TO_FETCH));
            batch->model->source->form->backward(move_at(batch, t), ratio, beta);
        } else {
            advance(mode, batch->advance, &moves, &batch->shape, ratio, beta, &soon);
        }
        if (RARELY(joining)) select_numbers(number, shape, joining, batch->closing, beta);
        /* The counts need each ratio, so it is made where they will look for it. */
        if (!mode.fixed && ratios) ratio = t ? ratios + (t - 1) * row : batch->ratio;
        if (number == WIDE || (tile.first + t) % RESCALE_EVERY == 0)
            combine(mode, shape, alphas + t * row, beta, emissions, &shifts[t], posterior, ratio);
        else
            combine(mode, shape, alphas + t * row, beta, emissions, NULL, posterior, ratio);
        if (mode.fixed && ratios && t) copy_numbers(number, shape, ratio, ratios + (t - 1) * row);
    }

    /* Keeps rounding from building up over a long sequence. */
    num total = total_of((struct mode){SCALED, mode.layout, 0}, shape, posteriors);
    vec correction = vselect(vless(vsplat(0.5), total.value), 1 / total.value, vsplat(1));
    for (size_t v = 0; v < shape.n_vectors; v++)
        put(number, shape, batch->ratio, v,
            times(number, get(number, shape, ratio, v), plain(correction)));
}

void KERNEL(backward_tile)(struct batch *batch, struct tile tile)
{
    if (batch->mode.number == WIDE)
        WITH_WIDE(backward_steps, batch->mode, false, batch, tile);
    else if (batch->tables.is_small)
        WITH_SMALL_TABLE(backward_steps, batch->shape.n_states, true, batch, tile);
    else
        WITH_SIZE(backward_steps, SCALED, batch->mode, false, batch, tile);
}

/* Viterbi on a sparse chain, where storing every score would cost more than computing it.
 *
 * It keeps one bit for each term of the move instead: whether the term beat all those before it.
 * A state's predecessor is then its last term with the bit set. Each vector of a term has a byte.
 */
#include "kernels/batch/batch.h"

#define PARTS (PANEL / LANES)

INLINE size_t byte_of(enum layout layout, struct terms terms, size_t k)
{
    return layout == STATES ? k * PARTS + terms.part / LANES : k;
}

size_t KERNEL(backpointer_bytes)(const hmmc_model *model, enum layout layout)
{
    const struct moves *moves = &model->transitions.incoming;
    size_t n = model->n_states;
    if (model->source) return 2 * vectors_for(layout, n) * sizeof(vec); /* its form's choices */
    return layout == STATES ? moves->first_slice[round_up(n, PANEL) / PANEL] * PARTS
                            : moves->first[n];
}

/* One vector of the result, from `count` terms. */
INLINE vec compare_terms(enum structure structure, enum layout layout, const struct moves *moves,
                         struct terms terms, size_t count, const vec *from, uint8_t *restrict bits)
{
    vec best = vsplat(-INFINITY);
    for (size_t i = 0; i < count; i++) {
        size_t k = terms.first + i;
        vec candidate = vadd_beside_max(term_neighbour(structure, layout, moves, terms, k, from),
                                        term_weight(structure, layout, terms, k));
        if (i) bits[byte_of(layout, terms, k)] = (uint8_t)vmask_bits(vless(best, candidate));
        best = i ? vmax(candidate, best) : candidate;
    }
    return best;
}

INLINE void compare_all(enum structure structure, enum layout layout, const struct batch *batch,
                        const vec *restrict from, vec *restrict to, uint8_t *restrict bits,
                        const double *upcoming)
{
    const struct moves moves = batch->model->transitions.log_incoming;
    for (size_t v = 0, n = batch->shape.n_vectors; v < n; v++) {
        struct terms terms = terms_of(structure, layout, &moves, 0, v);
        size_t count = terms.stop - terms.first;
        if (layout == STATES) PREFETCH((const void *)((uintptr_t)upcoming + v * sizeof(vec)));
        /* The usual bands get loops of constant length. */
        to[v] = structure == BANDED && count == 2
                    ? compare_terms(structure, layout, &moves, terms, 2, from, bits)
                : structure == BANDED && count == 3
                    ? compare_terms(structure, layout, &moves, terms, 3, from, bits)
                    : compare_terms(structure, layout, &moves, terms, count, from, bits);
    }
}

void KERNEL(
    advance_with_bits)(struct batch *batch, struct tile tile, size_t t, const vec *from, vec *to)
{
    uint8_t *bits = batch->backpointers + (tile.slot + t) * batch->backpointer_bytes;
    if (batch->mode.layout == STRETCHES) {
        compare_all(SCATTERED, STRETCHES, batch, from, to, bits, NULL);
        return;
    }
    /* Rows of scores come from main memory: fetch the next tile's while there is work to do. */
    size_t ahead =
        batch->model->factors->family->is_identity ? tile.n_steps * batch->model->n_features : 0;
    const double *upcoming =
        (const double *)((uintptr_t)batch->emission_rows[tile.slot + t] + ahead * sizeof(double));
    if (batch->model->transitions.structure == BANDED)
        compare_all(BANDED, STATES, batch, from, to, bits, upcoming);
    else
        compare_all(SCATTERED, STATES, batch, from, to, bits, upcoming);
}

size_t
KERNEL(predecessor_by_bits)(const struct batch *batch, size_t slot, size_t lane, size_t state)
{
    const struct transitions *all = &batch->model->transitions;
    const struct moves *moves = &all->incoming;
    const uint8_t *bits = batch->backpointers + slot * batch->backpointer_bytes;
    enum layout layout = batch->mode.layout;
    if (layout == STATES) lane = state % LANES;
    struct terms terms =
        terms_of(SCATTERED, layout, moves, 0, layout == STATES ? state / LANES : state);
    /* Only the path of an impossible sequence comes to a state with no way in. */
    if (terms.first == terms.stop) return 0;
    size_t chosen = terms.first;
    for (size_t k = terms.first + 1; k < terms.stop; k++)
        chosen = bits[byte_of(layout, terms, k)] >> lane & 1 ? k : chosen;
    if (layout == STRETCHES) return (size_t)moves->neighbours[chosen];
    size_t place = chosen * PANEL + state % PANEL;
    if (moves->slice_ids[place] < 0) return 0;
    return all->structure == BANDED
               ? (size_t)(moves->slice_neighbours[chosen] + (int32_t)(state % PANEL))
               : (size_t)moves->slice_neighbours[place];
}

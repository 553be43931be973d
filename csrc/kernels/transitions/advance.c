/* The general-size forms of advance.h. Dense products are blocked to stay in registers. */
#include "advance.h"
#include "kernels/viterbi/pruning.h"

/* Adds neighbour i's term to each of `count` consecutive vectors of the result. */
INLINE void add_neighbour(struct mode mode, struct terms terms, const vec *from, size_t i,
                          size_t count, vec *sums)
{
    size_t width = mode.layout == STATES ? LANES : 1, panel_size = terms.stop * PANEL;
    vec value = term_neighbour(DENSE, mode.layout, NULL, terms, i, from);
    UNROLL_FOR (size_t c = 0; c < count; c++) {
        struct terms own = terms;
        own.weights += c * width / PANEL * panel_size + c * width % PANEL;
        sums[c] = add_term(mode.number, sums[c], value, term_weight(DENSE, mode.layout, own, i));
    }
}

/* Vectors [v, v + count) of a dense product; v is a multiple of count. The neighbours are dealt
 * to `ways` separate sums, so that a narrow block still hides the latency of each. */
INLINE size_t plain_block(struct mode mode, const struct moves *moves, size_t n_states,
                          const vec *from, size_t v, size_t count, size_t ways, vec *to)
{
    vec sums[8];
    UNROLL_FOR (size_t s = 0; s < count * ways; s++) sums[s] = zero_of(mode.number).value;
    struct terms terms = terms_of(DENSE, mode.layout, moves, n_states, v);
    size_t i = 0;
    for (; i + ways <= n_states; i += ways)
        UNROLL_FOR (size_t way = 0; way < ways; way++)
            add_neighbour(mode, terms, from, i + way, count, sums + way * count);
    UNROLL_FOR (size_t way = 1; way < ways; way++, i++)
        if (i < n_states) add_neighbour(mode, terms, from, i, count, sums + way * count);
    UNROLL_FOR (size_t half = ways / 2; half > 0; half /= 2)
        UNROLL_FOR (size_t s = 0; s < half * count; s++)
            sums[s] = add_sums(mode.number, sums[s], sums[s + half * count]);
    UNROLL_FOR (size_t c = 0; c < count; c++) to[v + c] = sums[c];
    return v + count;
}

INLINE void plain_product(struct mode mode, const struct moves *moves, struct shape shape,
                          const vec *restrict from, vec *restrict to, const struct soon *soon)
{
    size_t v = 0, n = shape.n_vectors, n_states = shape.n_states;
    while (v + 8 <= n) {
        fetch_soon(soon, v, 8);
        v = plain_block(mode, moves, n_states, from, v, 8, 1, to);
    }
    fetch_soon(soon, v, n - v);
    if (n & 4) v = plain_block(mode, moves, n_states, from, v, 4, 2, to);
    if (n & 2) v = plain_block(mode, moves, n_states, from, v, 2, 4, to);
    if (n & 1) plain_block(mode, moves, n_states, from, v, 1, 4, to);
}

#if LANES > 1
/* Stretches: states [j, j + count), as far as they exist, where j begins a panel.
 *
 * Loading a weight for every product would take longer than the products. So one load brings two
 * states' weights, and their sums are zipped: one vector holds both states of the even lanes, and
 * the next of the odd ones. */
INLINE size_t zipped_block(enum number number, const struct moves *moves, size_t n, const vec *from,
                           size_t j, size_t count, vec *to, const struct soon *soon)
{
    const double *weights = moves->slice_weights + j * n, *values = (const double *)from;
    vec sums[2 * PANEL];
    fetch_soon(soon, j, count);
    UNROLL_FOR (size_t c = 0; c < count; c++) sums[c] = zero_of(number).value;
    for (size_t i = 0; i < n; i++, weights += PANEL, values += LANES) {
        vec evens = vload_evens(values), odds = vload_evens(values + 1);
        UNROLL_FOR (size_t c = 0; c < count; c += 2) {
            vec pair = vload_pair(weights + c / PANEL * n * PANEL + c % PANEL);
            sums[c] = add_term(number, sums[c], evens, pair);
            sums[c + 1] = add_term(number, sums[c + 1], odds, pair);
        }
    }
    UNROLL_FOR (size_t c = 0; c < count; c += 2) {
        to[j + c] = vzip_evens(sums[c], sums[c + 1]);
        if (c + 2 < count || j + c + 1 < n) to[j + c + 1] = vzip_odds(sums[c], sums[c + 1]);
    }
    return j + count;
}

/* A narrow block waits for its own sums, so the last one is made as wide as the registers allow. */
INLINE void zipped_product(enum number number, const struct moves *moves, size_t n,
                           const vec *restrict from, vec *restrict to, const struct soon *soon)
{
    const size_t widest = REGISTERS > 16 ? 16 : number == MAX_PLUS ? 10 : 12;
    size_t j = 0;
    while (widest == 16 && n - j > 24) j = zipped_block(number, moves, n, from, j, 16, to, soon);
    while (n - j > widest) j = zipped_block(number, moves, n, from, j, 8, to, soon);
    switch (round_up(n - j, 2)) {
    case 2: zipped_block(number, moves, n, from, j, 2, to, soon); break;
    case 4: zipped_block(number, moves, n, from, j, 4, to, soon); break;
    case 6: zipped_block(number, moves, n, from, j, 6, to, soon); break;
    case 8: zipped_block(number, moves, n, from, j, 8, to, soon); break;
    case 10: zipped_block(number, moves, n, from, j, 10, to, soon); break;
#if REGISTERS > 16
    case 12: zipped_block(number, moves, n, from, j, 12, to, soon); break;
    case 14: zipped_block(number, moves, n, from, j, 14, to, soon); break;
#endif
    default: zipped_block(number, moves, n, from, j, widest, to, soon);
    }
}
#endif

INLINE void dense_product(struct mode mode, const struct moves *moves, struct shape shape,
                          const vec *restrict from, vec *restrict to, const struct soon *soon)
{
    if (mode.number == MAX_PLUS && advance_pruned(mode.layout, moves, shape, from, to, soon))
        return;
#if LANES > 1
    if (mode.layout == STRETCHES) {
        zipped_product(mode.number, moves, shape.n_states, from, to, soon);
        return;
    }
#endif
    plain_product(mode, moves, shape, from, to, soon);
}

INLINE void advance_any(struct mode mode, enum structure structure, struct moves moves,
                        struct shape shape, const vec *restrict from, vec *restrict to,
                        const struct soon *soon)
{
    if (structure == DENSE && mode.number != WIDE) {
        dense_product(mode, &moves, shape, from, to, soon);
        return;
    }
    fetch_soon(soon, 0, smaller(shape.n_vectors, MOST_TO_FETCH));
    for (size_t v = 0; v < shape.n_vectors; v++)
        put(mode.number, shape, to, v, gather_terms(mode, structure, &moves, shape, from, v));
}

#define DEFINE_FORM(number, layout, structure)                                                    \
    static void FORM_NAME(number, layout, structure)(const struct moves *moves,                   \
                                                     const struct shape *shape, const vec *from,  \
                                                     vec *to, const struct soon *soon)            \
    {                                                                                             \
        advance_any((struct mode){number, layout, 0}, structure, *moves, *shape, from, to, soon); \
    }

EACH_FORM(DEFINE_FORM, SCALED)
EACH_FORM(DEFINE_FORM, WIDE)
EACH_FORM(DEFINE_FORM, MAX_PLUS)

advance_fn *KERNEL(choose_advance)(enum structure structure, enum number number, enum layout layout)
{
    static advance_fn *const forms[3][2][3] = {
        EACH_FORM(FORM_ENTRY, SCALED) EACH_FORM(FORM_ENTRY, WIDE) EACH_FORM(FORM_ENTRY, MAX_PLUS)};
    return forms[number][layout][structure_in(layout, structure)];
}

/* The general-size forms of advance.h. Dense products are blocked to stay in registers. */
#include "advance.h"
#include "contenders.h"

#define MAX_SUMS (REGISTERS / 2)

/* Loading a weight for every product would take longer than the products. So stretches take two
 * states' weights in one load, and while they are summed, two vectors of the result are zipped:
 * the first holds both states of the even lanes, and the second of the odd ones. */
INLINE bool is_zipped(enum layout layout, size_t count)
{
    return LANES > 1 && layout == STRETCHES && count > 1;
}

/* Zips or unzips. */
INLINE void zip(vec *sums, size_t count)
{
#if LANES > 1
    UNROLL_FOR (size_t c = 0; c < count; c += 2) {
        vec evens = vzip_evens(sums[c], sums[c + 1]), odds = vzip_odds(sums[c], sums[c + 1]);
        sums[c] = evens, sums[c + 1] = odds;
    }
#else
    (void)sums, (void)count;
#endif
}

/* Adds neighbour i's term to each of `count` consecutive vectors of the result. */
INLINE void add_neighbour(struct mode mode, struct terms terms, const vec *from, size_t i,
                          size_t count, vec *sums)
{
    size_t width = mode.layout == STATES ? LANES : 1, panel_size = terms.stop * PANEL;
    UNROLL_FOR (size_t c = 0; c < count; c++) {
        struct terms own = terms;
        own.weights += c * width / PANEL * panel_size + c * width % PANEL;
        vec value = term_neighbour(DENSE, mode.layout, NULL, terms, i, from);
        vec weight = term_weight(DENSE, mode.layout, own, i);
#if LANES > 1
        if (is_zipped(mode.layout, count)) {
            value = vload_evens((const double *)(from + i) + c % 2);
            weight = vload_pair(own.weights + i * PANEL - c % 2);
        }
#endif
        sums[c] = add_term(mode.number, sums[c], value, weight);
    }
}

/* Vectors [v, v + count) of the result; v is a multiple of count. The neighbours are dealt to
 * `ways` separate sums, so that a narrow block still hides the latency of each. */
INLINE size_t dense_block(struct mode mode, const struct moves *moves, size_t n_states,
                          const vec *from, size_t v, size_t count, size_t ways, vec *to,
                          const struct soon *soon)
{
    struct terms terms = terms_of(DENSE, mode.layout, moves, n_states, v);
    vec sums[MAX_SUMS];
    size_t i = 0;
    fetch_soon(soon, v, count);
    UNROLL_FOR (size_t s = 0; s < count * ways; s++) sums[s] = zero_of(mode.number).value;
    for (; i + ways <= n_states; i += ways)
        UNROLL_FOR (size_t way = 0; way < ways; way++)
            add_neighbour(mode, terms, from, i + way, count, sums + way * count);
    UNROLL_FOR (size_t way = 1; way < ways; way++, i++)
        if (i < n_states) add_neighbour(mode, terms, from, i, count, sums + way * count);
    UNROLL_FOR (size_t half = ways / 2; half > 0; half /= 2)
        UNROLL_FOR (size_t s = 0; s < half * count; s++)
            sums[s] = add_sums(mode.number, sums[s], sums[s + half * count]);
    if (is_zipped(mode.layout, count)) zip(sums, count);
    UNROLL_FOR (size_t c = 0; c < count; c++) to[v + c] = sums[c];
    return v + count;
}

INLINE void dense_product(struct mode mode, const struct moves *moves, struct shape shape,
                          const vec *restrict from, vec *restrict to, const struct soon *soon)
{
    size_t v = 0, n = shape.n_vectors, n_states = shape.n_states;
    if (MAX_SUMS >= 16 && mode.layout == STRETCHES)
        while (v + 16 <= n) v = dense_block(mode, moves, n_states, from, v, MAX_SUMS, 1, to, soon);
    while (v + 8 <= n) v = dense_block(mode, moves, n_states, from, v, 8, 1, to, soon);
    if (n & 4) v = dense_block(mode, moves, n_states, from, v, 4, 2, to, soon);
    if (n & 2) v = dense_block(mode, moves, n_states, from, v, 2, 4, to, soon);
    if (n & 1) dense_block(mode, moves, n_states, from, v, 1, 4, to, soon);
}

#define MOST_TO_FETCH 256 /* the hardware follows longer rows by itself */

INLINE void advance_any(struct mode mode, enum structure structure, struct moves moves,
                        struct shape shape, const vec *restrict from, vec *restrict to,
                        const struct soon *soon)
{
    if (structure == DENSE && mode.number != WIDE) {
        if (mode.number == MAX_PLUS &&
            advance_contenders(mode.layout, &moves, shape, from, to, soon))
            return;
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

/* One move of the chain: to[j] = sum over j's neighbours i of from[i] * weight(i, j),
 * or the max-plus of the same. Serves every structure, layout and kind of number. */
#ifndef HMMC_KERNELS_ADVANCE_H
#define HMMC_KERNELS_ADVANCE_H

#include "kernels/numbers.h"

/* Vector v of the result gathers terms [first, stop): slices, or a state's listed moves. */
struct terms {
    size_t first, stop;
    size_t part; /* where the vector lies in its panel */
    const double *weights;
};

INLINE struct terms terms_of(enum structure structure, enum layout layout,
                             const struct moves *moves, size_t n_states, size_t v)
{
    size_t state = layout == STATES ? v * LANES : v, panel = state / PANEL, part = state % PANEL;
    if (structure == DENSE)
        return (struct terms){0, n_states, part,
                              moves->slice_weights + panel * n_states * PANEL + part};
    if (layout == STRETCHES)
        return (struct terms){moves->first[v], moves->first[v + 1], 0, moves->weights};
    return (struct terms){moves->first_slice[panel], moves->first_slice[panel + 1], part,
                          moves->slice_weights + part};
}

INLINE vec term_weight(enum structure structure, enum layout layout, struct terms terms, size_t k)
{
    if (layout == STATES) return vload(terms.weights + k * PANEL);
    return vsplat(terms.weights[structure == DENSE ? k * PANEL : k]);
}

INLINE vec term_neighbour(enum structure structure, enum layout layout, const struct moves *moves,
                          struct terms terms, size_t k, const vec *plane)
{
    const double *values = (const double *)plane;
    if (layout == STRETCHES) return plane[structure == DENSE ? k : (size_t)moves->neighbours[k]];
    if (structure == DENSE) return vsplat(values[k]);
    if (structure == BANDED) return vload(values + terms.part + moves->slice_neighbours[k]);
    return vgather(values, moves->slice_neighbours + k * PANEL + terms.part);
}

/* The same, for a plane that may be in registers. */
INLINE vec neighbour_in(struct mode mode, enum structure structure, const struct moves *moves,
                        struct terms terms, size_t k, const vec *plane)
{
    if (mode.fixed && mode.layout == STATES) return vspread(plane[k / LANES], k % LANES);
    return term_neighbour(structure, mode.layout, moves, terms, k, plane);
}

INLINE vec add_term(enum number number, vec sum, vec value, vec weight)
{
    return number == MAX_PLUS ? vmax(vadd_beside_max(value, weight), sum)
                              : vfma(value, weight, sum);
}

INLINE vec add_sums(enum number number, vec a, vec b)
{
    return number == MAX_PLUS ? vmax(a, b) : a + b;
}

/* Vector v of the result. WIDE finds the largest term's exponent first, and sums below it. */
INLINE num gather_terms(struct mode mode, enum structure structure, const struct moves *moves,
                        struct shape shape, const vec *from, size_t v)
{
    enum layout layout = mode.layout;
    struct terms terms = terms_of(structure, layout, moves, shape.n_states, v);
    vec sum = zero_of(mode.number).value, top = vsplat(-DBL_MAX);
    if (mode.number != WIDE) {
        for (size_t k = terms.first; k < terms.stop; k++) {
            vec value = neighbour_in(mode, structure, moves, terms, k, from);
            sum = add_term(mode.number, sum, value, term_weight(structure, layout, terms, k));
        }
        return plain(sum);
    }
    const vec *exponents = from + shape.plane;
    for (size_t k = terms.first; k < terms.stop; k++) {
        vec exponent = neighbour_in(mode, structure, moves, terms, k, exponents);
        top = vmax(exponent + vexponent(term_weight(structure, layout, terms, k)), top);
    }
    for (size_t k = terms.first; k < terms.stop; k++) {
        vec exponent = neighbour_in(mode, structure, moves, terms, k, exponents);
        sum = vfma(vscale(term_weight(structure, layout, terms, k), exponent - top),
                   neighbour_in(mode, structure, moves, terms, k, from), sum);
    }
    return widen(sum, top);
}

/* Addresses of rows as long as a plane, which the caller will want in a few steps. A product asks
 * for them bit by bit, so that they come from memory during its arithmetic. */
struct soon {
    size_t count;
    uintptr_t rows[3];
};

#define MOST_TO_FETCH 256 /* vectors: the hardware follows longer rows by itself */

INLINE void fetch_soon(const struct soon *soon, size_t first, size_t n_vectors)
{
    for (size_t k = 0; soon && k < soon->count; k++)
        for (size_t v = 0; v < n_vectors; v += PANEL / LANES)
            PREFETCH((const void *)(soon->rows[k] + (first + v) * sizeof(vec)));
}

/* `from` and `to` must not overlap. One double beyond `from` may be read, and is ignored. */
typedef void advance_fn(const struct moves *, const struct shape *, const vec *from, vec *to,
                        const struct soon *);

advance_fn *KERNEL(choose_advance)(enum structure, enum number, enum layout);

/* A fixed size, in SCALED or MAX_PLUS numbers. */
INLINE void advance_small(struct mode mode, const struct moves *moves, const vec *from, vec *to)
{
    const struct shape fixed = shape_in(mode, (struct shape){0});
    /* With few vectors the chain of latency is what bounds a step, and two sums halve it. */
    const size_t ways = mode.fixed > 3 && fixed.n_vectors <= 4 ? 2 : 1;
    /* A plain addition is the quickest to finish; add_term gets more done. */
    const bool is_waiting = mode.number == MAX_PLUS && fixed.n_vectors <= 4;
    vec sums[2][MAX_FIXED];
    UNROLL_FOR (size_t i = 0; i < mode.fixed; i++)
        UNROLL_FOR (size_t v = 0; v < fixed.n_vectors; v++) {
            struct terms terms = terms_of(DENSE, mode.layout, moves, mode.fixed, v);
            vec value = neighbour_in(mode, DENSE, moves, terms, i, from), *sum = &sums[i % ways][v];
            vec weight = term_weight(DENSE, mode.layout, terms, i);
            vec term = times(mode.number, plain(value), plain(weight)).value;
            *sum = vin_order(i < ways     ? term
                             : is_waiting ? vmax(term, *sum)
                                          : add_term(mode.number, *sum, value, weight));
        }
    UNROLL_FOR (size_t v = 0; v < fixed.n_vectors; v++)
        to[v] = ways == 2 ? add_sums(mode.number, sums[0][v], sums[1][v]) : sums[0][v];
}

/* `general` is what choose_advance gave; a fixed size is done in line instead. `soon` may be NULL,
 * and is for the general form only. */
INLINE void advance(struct mode mode, advance_fn *general, const struct moves *moves,
                    const struct shape *shape, const vec *from, vec *to, const struct soon *soon)
{
    if (!mode.fixed) {
        general(moves, shape, from, to, soon);
        return;
    }
    struct shape fixed = shape_in(mode, *shape);
    if (mode.number == WIDE) {
        UNROLL_FOR (size_t v = 0; v < fixed.n_vectors; v++)
            put(WIDE, fixed, to, v, gather_terms(mode, DENSE, moves, fixed, from, v));
        return;
    }
    advance_small(mode, moves, from, to);
}

/* STRETCHES reads the lists of moves, which are the same for BANDED and SCATTERED. */
INLINE enum structure structure_in(enum layout layout, enum structure structure)
{
    return layout == STRETCHES && structure == BANDED ? SCATTERED : structure;
}

/* Applies a macro to each layout and structure that has code of its own. */
// clang-format off
#define EACH_FORM(apply, number)        \
    apply(number, STRETCHES, DENSE)     \
    apply(number, STRETCHES, SCATTERED) \
    apply(number, STATES, DENSE)        \
    apply(number, STATES, BANDED)       \
    apply(number, STATES, SCATTERED)
// clang-format on
#define FORM_NAME(number, layout, structure) number##_##layout##_##structure
#define FORM_ENTRY(number, layout, structure) \
    [number][layout][structure] = FORM_NAME(number, layout, structure),

#endif

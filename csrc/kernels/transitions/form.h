/* How a step's table makes a transition matrix, and all that the algorithms ask of that matrix.
 *
 * The table may be the matrix (full.c), multiply the moves of a sparse chain (driven.c), or weigh
 * staying against drawing afresh (jump.c). Like a plane of numbers, it has a vector for each weight
 * in the STRETCHES layout, and a double in STATES, where LANES doubles beyond it may be read. */
#ifndef HMMC_KERNELS_FORM_H
#define HMMC_KERNELS_FORM_H

#include "source.h"

/* The move out of one step. */
struct move {
    const hmmc_model *model;
    struct mode mode;
    struct shape shape;
    const double *table;
};

/* The ways into one state, from the states in `listed`, or else from all. */
struct ways {
    const int32_t *listed;
    const double *weights;
    size_t count;
    bool are_logs; /* always for MAX_PLUS, which gets them unrounded; never for SCALED */
};

struct form {
    /* to[j] = sum over i of from[i] * a[i][j]. Returns a lower bound on them, if only 0. */
    vec (*forward)(const struct move *, const vec *from, vec *to);

    /* Its max-plus. `choices` gets two planes: each state's best predecessor, the lowest among
     * equals, and the unrounded log weight of that move. */
    void (*choose)(const struct move *, const vec *from, vec *to, vec *choices);

    /* to[i] = sum over j of a[i][j] * from[j]. */
    void (*backward)(const struct move *, const vec *from, vec *to);

    /* A move's posterior is alpha[i] * a[i][j] * ratio[j] * weight. Writes these to `pairs`, laid
     * out like the table, and adds them to the n_counts vectors of `counts`. */
    void (*count)(const struct move *, const vec *alpha, const vec *ratio, vec weight,
                  double *pairs, vec *counts);

    /* The weights go to `room`, which holds N doubles, padded. */
    struct ways (*ways_into)(const struct move *, size_t lane, size_t state, double *room);
};

extern const struct form KERNEL(full_form), KERNEL(driven_form), KERNEL(jump_form);

INLINE size_t source_of(struct ways ways, size_t way)
{
    return ways.listed ? (size_t)ways.listed[way] : way;
}

/* Viterbi's score along one way. */
INLINE double score_of(struct ways ways, size_t way, const double *scores)
{
    return scores[source_of(ways, way)] + ((ways.weights[way] - GRID_MAGIC) + GRID_MAGIC);
}

/* The best move into each of some states so far. Offer sources in ascending order. */
struct choice {
    vec score, source, weight;
};

INLINE struct choice no_choice(void)
{
    return (struct choice){vsplat(-INFINITY), vzero(), vzero()};
}

INLINE void offer_move(struct choice *best, vec score, vec source, vec weight)
{
    score += on_grid(weight);
    vmask is_better = vless(best->score, score);
    *best = (struct choice){vmax(score, best->score), vselect(is_better, source, best->source),
                            vselect(is_better, weight, best->weight)};
}

INLINE void put_choice(struct shape shape, size_t v, struct choice best, vec *to, vec *choices)
{
    to[v] = best.score, choices[v] = best.source, choices[shape.n_vectors + v] = best.weight;
}

/* Item i of a table or a plane, for each stretch. In the STATES layout it fills every lane. */
INLINE vec item_of(enum layout layout, const double *items, size_t i)
{
    return layout == STRETCHES ? vload(items + i * LANES) : vsplat(items[i]);
}

INLINE num state_of(struct mode mode, struct shape shape, const vec *numbers, size_t i)
{
    const double *exponents = (const double *)(numbers + shape.plane);
    return (num){item_of(mode.layout, (const double *)numbers, i),
                 mode.number == WIDE ? item_of(mode.layout, exponents, i) : vzero()};
}

/* An entry of a table, which holds logs unless the numbers are SCALED. */
INLINE num as_weight(enum number number, vec entry)
{
    return number == WIDE ? wide_exp(entry) : plain(entry);
}

/* Call `kernel(mode, move, ...)` with the move's mode as a constant. */
#define WITH_SUMS(kernel, move, ...)                                              \
    ((move)->mode.number == SCALED                                                \
         ? WITH_LAYOUT(kernel, SCALED, (move)->mode.layout, 0, move, __VA_ARGS__) \
         : WITH_LAYOUT(kernel, WIDE, (move)->mode.layout, 0, move, __VA_ARGS__))

/* The full form for a few stretches of n <= MAX_SMALL_TABLE states, whose numbers stay in
 * registers: to[v] = sum over k of from[k] * table[k * across + v * along]. */
#define MAX_SMALL_TABLE 4

INLINE void apply_small_table(size_t n, const vec *table, size_t across, size_t along,
                              const vec *from, vec *to)
{
    UNROLL_FOR (size_t v = 0; v < n; v++) {
        to[v] = from[0] * table[v * along];
        UNROLL_FOR (size_t k = 1; k < n; k++)
            to[v] = vfma(from[k], table[k * across + v * along], to[v]);
    }
}

/* Call `kernel(mode, ...)` for such a size. */
#define WITH_SMALL_TABLE(kernel, n, ...)                                   \
    ((n) == 2   ? kernel((struct mode){SCALED, STRETCHES, 2}, __VA_ARGS__) \
     : (n) == 3 ? kernel((struct mode){SCALED, STRETCHES, 3}, __VA_ARGS__) \
                : kernel((struct mode){SCALED, STRETCHES, 4}, __VA_ARGS__))

#endif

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
    bool needs_logs; /* only for the full form's `ways_into`: they have not been taken yet */
};

/* The ways into one state, from the states in `listed`, or else from all. */
struct ways {
    const int32_t *listed;
    const double *weights;
    size_t count;
    bool are_logs; /* always for MAX_PLUS, which gets them unrounded; never for SCALED */
};

struct form {
    /* to[j] = sum over i of from[i] * a[i][j], or its max-plus. */
    void (*forward)(const struct move *, const vec *from, vec *to);

    /* to[i] = sum over j of a[i][j] * from[j]. */
    void (*backward)(const struct move *, const vec *from, vec *to);

    /* A move's posterior is alpha[i] * a[i][j] * ratio[j] * weight. Writes these to `pairs`, laid
     * out like the table, and adds them to the n_counts vectors of `counts`. */
    void (*count)(const struct move *, const vec *alpha, const vec *ratio, vec weight,
                  double *pairs, vec *counts);

    /* The weights go to `room`, which holds N doubles, padded. */
    struct ways (*ways_into)(const struct move *, size_t lane, size_t state, double *room);

    /* Optional, for one stretch: each state's best predecessor, quicker than by its ways. */
    void (*find_predecessors)(const struct move *, const vec *scores, int32_t *predecessors);
};

extern const struct form KERNEL(full_form), KERNEL(driven_form), KERNEL(jump_form);

INLINE size_t source_of(struct ways ways, size_t way)
{
    return ways.listed ? (size_t)ways.listed[way] : way;
}

/* Viterbi's score along one way, from scores that are `stride` doubles apart. */
INLINE double score_of(struct ways ways, size_t way, const double *scores, size_t stride)
{
    return scores[source_of(ways, way) * stride] + ((ways.weights[way] - GRID_MAGIC) + GRID_MAGIC);
}

/* The way with the best score, the lowest among equals. */
INLINE size_t best_way(struct ways ways, const double *scores, size_t stride)
{
    if (stride == 1 && !ways.listed && ways.count > PANEL) {
        struct best best = no_best();
        for (size_t i = 0; i < ways.count; i += LANES)
            offer(STATES, &best, i / LANES, vload(scores + i) + on_grid(vload(ways.weights + i)));
        return best_of_lanes(best);
    }
    size_t chosen = 0;
    double top = -INFINITY;
    for (size_t way = 0; way < ways.count; way++) {
        double score = score_of(ways, way, scores, stride);
        chosen ^= (chosen ^ way) & (0 - (size_t)(score > top)); /* a branch would often miss */
        top = score > top ? score : top;
    }
    return chosen;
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
    return number == WIDE ? wide_exp(entry) : plain(number == MAX_PLUS ? on_grid(entry) : entry);
}

/* Call `kernel(mode, move, ...)` with the move's mode as a constant. */
#define WITH_SUMS(kernel, move, ...)                                              \
    ((move)->mode.number == SCALED                                                \
         ? WITH_LAYOUT(kernel, SCALED, (move)->mode.layout, 0, move, __VA_ARGS__) \
         : WITH_LAYOUT(kernel, WIDE, (move)->mode.layout, 0, move, __VA_ARGS__))

#define WITH_ANY_NUMBER(kernel, move, ...)                                          \
    ((move)->mode.number == MAX_PLUS                                                \
         ? WITH_LAYOUT(kernel, MAX_PLUS, (move)->mode.layout, 0, move, __VA_ARGS__) \
         : WITH_SUMS(kernel, move, __VA_ARGS__))

#endif

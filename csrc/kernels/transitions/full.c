/* The form in which a step's table is its N x N matrix, by rows. */
#include "form.h"

#define BLOCK 4 /* vectors of the result that are summed side by side */

/* The lanes of the last vector that hold states. */
INLINE vmask last_states(enum layout layout, struct shape shape)
{
    if (layout == STRETCHES) return vmask_of(ALL_LANES);
    return vless(lane_numbers(), vsplat((double)(shape.n_states - (shape.n_vectors - 1) * LANES)));
}

/* Vectors [v, v + count) of the result. State k's weight for vector v is at k * across + v * along.
 */
INLINE void gather_block(struct mode mode, const struct move *move, size_t across, size_t along,
                         const vec *from, size_t v, size_t count, vec *restrict to)
{
    const struct shape shape = move->shape;
    const double *weights = move->table + v * along;
    num sums[BLOCK];
    UNROLL_FOR (size_t c = 0; c < count; c++) sums[c] = zero_of(mode.number);
    for (size_t k = 0; k < shape.n_states; k++, weights += across) {
        num value = state_of(mode, shape, from, k);
        UNROLL_FOR (size_t c = 0; c < count; c++)
            sums[c] = add_product(mode.number, sums[c], value,
                                  as_weight(mode.number, vload(weights + c * along)));
    }
    if (mode.layout == STATES && v + count == shape.n_vectors)
        sums[count - 1] =
            select_num(last_states(STATES, shape), sums[count - 1], zero_of(mode.number));
    UNROLL_FOR (size_t c = 0; c < count; c++)
        put(mode.number, shape, to, v + c, tidy(mode.number, sums[c]));
}

INLINE void gather(struct mode mode, const struct move *move, size_t across, size_t along,
                   const vec *from, vec *to)
{
    size_t v = 0, n = move->shape.n_vectors;
    if (mode.number != WIDE) {
        for (; v + BLOCK <= n; v += BLOCK)
            gather_block(mode, move, across, along, from, v, BLOCK, to);
        if (n & 2) gather_block(mode, move, across, along, from, v, 2, to), v += 2;
    }
    for (; v < n; v++) gather_block(mode, move, across, along, from, v, 1, to);
}

static vec forward(const struct move *move, const vec *from, vec *to)
{
    size_t row = move->shape.n_states * stretches_in(move->mode.layout);
    WITH_SUMS(gather, move, row, LANES, from, to);
    return vzero();
}

INLINE void choose_block(enum layout layout, const struct move *move, const vec *from, size_t v,
                         size_t count, vec *restrict to, vec *restrict choices)
{
    const struct shape shape = move->shape;
    const double *weights = move->table + v * LANES;
    struct choice best[] = {no_choice(), no_choice()};
    vec source = vzero();
    for (size_t i = 0; i < shape.n_states;
         i++, source += 1, weights += shape.n_states * stretches_in(layout))
        UNROLL_FOR (size_t c = 0; c < count; c++)
            offer_move(&best[c], item_of(layout, (const double *)from, i), source,
                       vload(weights + c * LANES));
    UNROLL_FOR (size_t c = 0; c < count; c++) put_choice(shape, v + c, best[c], to, choices);
}

INLINE void choose_in(struct mode mode, const struct move *move, const vec *from, vec *to,
                      vec *choices)
{
    size_t v = 0, n = move->shape.n_vectors;
    for (; v + 2 <= n; v += 2) choose_block(mode.layout, move, from, v, 2, to, choices);
    if (v < n) choose_block(mode.layout, move, from, v, 1, to, choices);
    to[n - 1] = vselect(last_states(mode.layout, move->shape), to[n - 1], vsplat(-INFINITY));
}

static void choose(const struct move *move, const vec *from, vec *to, vec *choices)
{
    WITH_LAYOUT(choose_in, MAX_PLUS, move->mode.layout, 0, move, from, to, choices);
}

/* One stretch: a row's product with `from`, still to be summed over the lanes. */
INLINE num row_product(enum number number, struct shape shape, const double *row, const vec *from)
{
    size_t last = shape.n_vectors - 1;
    num weights = as_weight(number, vload(row + last * LANES));
    num sum = times(number, select_num(last_states(STATES, shape), weights, zero_of(number)),
                    get(number, shape, from, last));
    for (size_t v = 0; v < last; v++)
        sum = add_product(number, sum, as_weight(number, vload(row + v * LANES)),
                          get(number, shape, from, v));
    return sum;
}

INLINE void backward_in(struct mode mode, const struct move *move, const vec *from, vec *to)
{
    const struct shape shape = move->shape;
    const size_t n = shape.n_states;
    if (mode.layout == STRETCHES) {
        gather(mode, move, LANES, n * LANES, from, to);
        return;
    }
    for (size_t v = 0; v < shape.n_vectors; v++) {
        vec sums[LANES];
        double levels[LANES];
        for (size_t l = 0, i = v * LANES; l < LANES; l++, i++) {
            num sum = i < n ? row_product(mode.number, shape, move->table + i * n, from)
                            : zero_of(mode.number);
            if (mode.number == WIDE) {
                vec top = vtop(sum.exponent);
                sum.value = vscale(sum.value, sum.exponent - finite_top(top));
                levels[l] = vlane(top, 0);
            }
            sums[l] = sum.value;
        }
        num total = {vsum_each(sums), mode.number == WIDE ? vload(levels) : vzero()};
        put(mode.number, shape, to, v, tidy(mode.number, total));
    }
}

static void backward(const struct move *move, const vec *from, vec *to)
{
    WITH_SUMS(backward_in, move, from, to);
}

/* In the STATES layout a row's spare lanes spill into the next, which then overwrites them. */
INLINE void count_in(struct mode mode, const struct move *move, const vec *alpha, const vec *ratio,
                     vec weight, double *pairs, vec *counts)
{
    const enum number number = mode.number;
    const struct shape shape = move->shape;
    const size_t row = shape.n_states * stretches_in(mode.layout);
    const double *table = move->table;
    for (size_t i = 0; i < shape.n_states; i++, table += row, pairs += row) {
        num forward = state_of(mode, shape, alpha, i);
        for (size_t v = 0; v < shape.n_vectors; v++) {
            num moved = times(number, forward, as_weight(number, vload(table + v * LANES)));
            vec pair = to_double(number, times(number, moved, get(number, shape, ratio, v)));
            vstore(pairs + v * LANES, pair * weight);
            *counts++ += pair * weight;
        }
    }
}

static void count(const struct move *move, const vec *alpha, const vec *ratio, vec weight,
                  double *pairs, vec *counts)
{
    WITH_SUMS(count_in, move, alpha, ratio, weight, pairs, counts);
}

static struct ways ways_into(const struct move *move, size_t lane, size_t state, double *room)
{
    size_t n = move->shape.n_states, stride = n * stretches_in(move->mode.layout);
    const double *column = move->table + place_of(move->mode.layout, state, lane);
    for (size_t i = 0; i < n; i++) room[i] = column[i * stride];
    return (struct ways){NULL, room, n, move->mode.number != SCALED};
}

const struct form KERNEL(full_form) = {forward, choose, backward, count, ways_into};

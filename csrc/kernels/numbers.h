/* The three kinds of number that the recursions run on, and vectors of them over states.
 *
 * SCALED    Doubles, rescaled by a power of two every few steps. Fast, but a state can underflow
 *           and later turn out to matter, so forward.c certifies each tile or gives up.
 * WIDE      A mantissa and an exponent for each state. Never underflows. Zero has exponent -inf.
 * MAX_PLUS  Logs, for Viterbi. They lie on a grid of 2^-32, so that sums are exact. */
#ifndef HMMC_KERNELS_NUMBERS_H
#define HMMC_KERNELS_NUMBERS_H

#include "model.h"
#include "simd/elementary.h"

enum number { SCALED, WIDE, MAX_PLUS };

/* Kernels take this by value and are inlined, so a constant mode costs nothing at run time. */
struct mode {
    enum number number;
    enum layout layout;
    size_t fixed; /* the number of states of a small dense model, which stays in registers; or 0 */
};

#define MAX_FIXED 8

/* Where the numbers of all states lie. A WIDE exponent is `plane` vectors after its mantissa. */
struct shape {
    size_t n_states, n_vectors, plane;
};

/* A BANDED slice reads up to a panel beyond either end of a plane, and needs finite values. */
#define GUARD (PANEL / LANES)

/* LANES numbers. Only WIDE uses the exponent. */
typedef struct {
    vec value, exponent;
} num;

INLINE size_t vectors_for(enum layout layout, size_t count)
{
    return layout == STRETCHES ? count : (count + LANES - 1) / LANES;
}

INLINE struct shape shape_in(struct mode mode, struct shape shape)
{
    size_t n_vectors = vectors_for(mode.layout, mode.fixed);
    return mode.fixed ? (struct shape){mode.fixed, n_vectors, n_vectors} : shape;
}

INLINE size_t stretches_in(enum layout layout) { return layout == STRETCHES ? LANES : 1; }

/* Where one state of one stretch is, in doubles from the start of a plane. */
INLINE size_t place_of(enum layout layout, size_t state, size_t lane)
{
    return layout == STRETCHES ? state * LANES + lane : state;
}

/* Vector v of a padded array that is the same for every stretch. */
INLINE vec shared_vector(enum layout layout, const double *values, size_t v)
{
    return layout == STRETCHES ? vsplat(values[v]) : vload(values + v * LANES);
}

/* These finish a sum or a maximum over states, once the vectors have been combined. */
INLINE vec sum_of(enum layout layout, vec x) { return layout == STATES ? vsum(x) : x; }
INLINE vec top_of(enum layout layout, vec x) { return layout == STATES ? vtop(x) : x; }

#define GRID_MAGIC 0x1.8p20
INLINE vec on_grid(vec log_weight) { return (log_weight - GRID_MAGIC) + GRID_MAGIC; }

/* So that subtracting a maximum of -inf gives -inf, not NaN. */
INLINE vec finite_top(vec top) { return vmax(top, vsplat(-DBL_MAX)); }

INLINE num plain(vec value) { return (num){value, vzero()}; }

INLINE num zero_of(enum number number)
{
    return (num){vsplat(number == MAX_PLUS ? -INFINITY : 0), vsplat(-INFINITY)};
}

/* value * 2^exponent, with a mantissa near 1. */
INLINE num widen(vec value, vec exponent)
{
    vec k = vexponent(value);
    return (num){vscale(value, -finite_top(k)), exponent + k};
}

/* exp(x) for any x. Where x is so large that its own rounding exceeds 1, any mantissa will do. */
INLINE num wide_exp(vec x)
{
    vec k = vround(x * LOG2_E);
    vec rest = vmin(vmax(vminus_logs_of_two(x, k), vsplat(-0.5)), vsplat(0.5));
    return (num){vexp_near_zero(rest), k};
}

INLINE num times(enum number number, num a, num b)
{
    if (number == MAX_PLUS) return plain(a.value + b.value);
    return (num){a.value * b.value, number == WIDE ? a.exponent + b.exponent : vzero()};
}

/* sum + a * b; for MAX_PLUS, the larger. A WIDE mantissa drifts from 1 until it is tidied. */
INLINE num add_product(enum number number, num sum, num a, num b)
{
    if (number == SCALED) return plain(vfma(a.value, b.value, sum.value));
    num term = times(number, a, b);
    if (number == MAX_PLUS) return plain(vmax(term.value, sum.value));
    vec top = vmax(sum.exponent, term.exponent), level = finite_top(top);
    return (num){
        vscale(sum.value, sum.exponent - level) + vscale(term.value, term.exponent - level), top};
}

/* Brings a WIDE mantissa, of either sign, back near 1. */
INLINE num tidy(enum number number, num x)
{
    if (number != WIDE) return x;
    vec k = vexponent(vabs(x.value));
    return (num){vscale(x.value, -finite_top(k)), x.exponent + k};
}

INLINE vec wide_log(num x) { return vminus_logs_of_two(vlog(x.value), -x.exponent); }

INLINE vmask is_zero(enum number number, num x)
{
    return number == SCALED ? vequal(x.value, vzero())
                            : vequal(number == WIDE ? x.exponent : x.value, vsplat(-INFINITY));
}

INLINE num select_num(vmask mask, num a, num b)
{
    return (num){vselect(mask, a.value, b.value), vselect(mask, a.exponent, b.exponent)};
}

/* 1 / x, or zero if x is. */
INLINE num inverse(enum number number, num x)
{
    num inverted = {number == MAX_PLUS ? -x.value : 1 / x.value, -x.exponent};
    return select_num(is_zero(number, x), zero_of(number), inverted);
}

INLINE vec to_double(enum number number, num x)
{
    return number == WIDE ? vscale(x.value, x.exponent) : x.value;
}

INLINE num from_double(enum number number, vec x)
{
    return number == WIDE ? widen(x, vzero()) : plain(x);
}

INLINE num get(enum number number, struct shape shape, const vec *numbers, size_t v)
{
    return (num){numbers[v], number == WIDE ? numbers[shape.plane + v] : vzero()};
}

INLINE void put(enum number number, struct shape shape, vec *numbers, size_t v, num x)
{
    numbers[v] = x.value;
    if (number == WIDE) numbers[shape.plane + v] = x.exponent;
}

INLINE void copy_numbers(enum number number, struct shape shape, const vec *from, vec *to)
{
    for (size_t v = 0; v < shape.n_vectors; v++)
        put(number, shape, to, v, get(number, shape, from, v));
}

INLINE void clear_guards(enum number number, struct shape shape, vec *numbers)
{
    if (shape.plane == shape.n_vectors) return;
    UNROLL_FOR (size_t v = 0; v < GUARD; v++)
        put(number, shape, numbers, shape.n_vectors + v, plain(vzero()));
}

/* The largest of some vectors over states. Four at a time, since one chain would be slow. */
INLINE vec largest_of(enum layout layout, const vec *values, size_t n_vectors)
{
    vec top = values[0];
    size_t v = 1;
    for (; v + 4 <= n_vectors; v += 4)
        top = vmax(vmax(vmax(values[v], values[v + 1]), vmax(values[v + 2], values[v + 3])), top);
    for (; v < n_vectors; v++) top = vmax(values[v], top);
    return top_of(layout, top);
}

/* The sum over states; for MAX_PLUS, the largest. */
INLINE num total_of(struct mode mode, struct shape shape, const vec *numbers)
{
    const vec *levels = mode.number == WIDE ? numbers + shape.plane : numbers;
    vec top = mode.number == SCALED ? vzero() : largest_of(mode.layout, levels, shape.n_vectors);
    if (mode.number == MAX_PLUS) return plain(top);
    vec sum = vzero();
    for (size_t v = 0; v < shape.n_vectors; v++)
        sum += mode.number == WIDE ? vscale(numbers[v], levels[v] - finite_top(top)) : numbers[v];
    return (num){sum_of(mode.layout, sum), top};
}

/* The largest value so far and its state. Offer states in ascending order: the lowest wins ties. */
struct best {
    vec value;
    ivec state;
};

INLINE struct best no_best(void) { return (struct best){vsplat(-INFINITY), vbits(vzero())}; }

INLINE vmask offer(enum layout layout, struct best *best, size_t v, vec value)
{
    vmask better = vless(best->value, value);
    ivec state = vbits(vzero()) + (uint64_t)(layout == STATES ? v * LANES : v);
    best->state = vbits(vselect(better, vfrom_bits(state), vfrom_bits(best->state)));
    best->value = vmax(value, best->value);
    return better;
}

/* The winner of the offers in the STATES layout. */
INLINE size_t best_of_lanes(struct best best)
{
    vmask tied = vequal(best.value, vtop(best.value));
    vec states = vfrom_int64(best.state) + lane_numbers();
    return (size_t)-vlane(vtop(vselect(tied, -states, vsplat(-INFINITY))), 0);
}

/* Call `kernel(mode, ...)` with the mode as a constant. */
#define WITH_LAYOUT(kernel, number, layout, fixed, ...)                                   \
    ((layout) == STRETCHES ? kernel((struct mode){number, STRETCHES, fixed}, __VA_ARGS__) \
                           : kernel((struct mode){number, STATES, fixed}, __VA_ARGS__))

#define WITH_SIZE(kernel, number, mode, ...)                                          \
    ((mode).fixed == 2   ? WITH_LAYOUT(kernel, number, (mode).layout, 2, __VA_ARGS__) \
     : (mode).fixed == 3 ? WITH_LAYOUT(kernel, number, (mode).layout, 3, __VA_ARGS__) \
     : (mode).fixed == 4 ? WITH_LAYOUT(kernel, number, (mode).layout, 4, __VA_ARGS__) \
     : (mode).fixed == 5 ? WITH_LAYOUT(kernel, number, (mode).layout, 5, __VA_ARGS__) \
     : (mode).fixed == 6 ? WITH_LAYOUT(kernel, number, (mode).layout, 6, __VA_ARGS__) \
     : (mode).fixed == 7 ? WITH_LAYOUT(kernel, number, (mode).layout, 7, __VA_ARGS__) \
     : (mode).fixed == 8 ? WITH_LAYOUT(kernel, number, (mode).layout, 8, __VA_ARGS__) \
                         : WITH_LAYOUT(kernel, number, (mode).layout, 0, __VA_ARGS__))

/* WIDE is the rare case, so fewer sizes are worth their code. */
#define WITH_WIDE(kernel, mode, ...)                                                \
    ((mode).fixed == 2   ? WITH_LAYOUT(kernel, WIDE, (mode).layout, 2, __VA_ARGS__) \
     : (mode).fixed == 3 ? WITH_LAYOUT(kernel, WIDE, (mode).layout, 3, __VA_ARGS__) \
                         : WITH_LAYOUT(kernel, WIDE, (mode).layout, 0, __VA_ARGS__))

#endif

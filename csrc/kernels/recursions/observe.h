/* The parts of a forward step that tiles (forward.c) and single steps (online/) share: taking in
 * an observation, the certificate of SCALED numbers, and the sum of log probabilities. */
#ifndef HMMC_KERNELS_OBSERVE_H
#define HMMC_KERNELS_OBSERVE_H

#include "kernels/numbers.h"

/* A SCALED vector is brought back to 2^SCALE, which leaves room below it for rare states, and
 * above it for ratios. It is certified if no number that should be positive is below FLOOR. */
#define SCALE 400
#define FLOOR 0x1p-440

/* With larger row sums, SCALED numbers could outgrow their range between two rescalings. */
#define MOST_SCALED_GROWTH 256

/* Levels are brought back to 0 when they stray this far, long before their sums stop being exact.
 */
#define WIDE_LEVEL_LIMIT 0x1p30
#define BLURRED_LEVEL -0x1p52 /* below it, adding to an exponent may change nothing */
#define MAX_PLUS_LEVEL_LIMIT 0x1p16

/* alpha = predicted * emissions, with the emissions' level lowered by `shift`. Returns the
 * highest level in alpha. Shifting before adding keeps an outlier from absorbing the levels. */
INLINE vec observe(struct mode mode, struct shape shape, const vec *restrict predicted,
                   const double *emissions, const vec *shift, vec *restrict alpha)
{
    vec top = vsplat(-INFINITY), other_top = top;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num emission = plain(vload(emissions + v * LANES));
        if (mode.number == WIDE) emission = wide_exp(emission.value);
        if (mode.number == MAX_PLUS) emission.value = on_grid(emission.value);
        if (shift && mode.number == WIDE) emission.exponent -= *shift;
        if (shift && mode.number == MAX_PLUS) emission.value -= *shift;
        num product = times(mode.number, get(mode.number, shape, predicted, v), emission);
        put(mode.number, shape, alpha, v, product);
        /* Two maxima take turns, to halve the chain of latency. */
        vec higher = vmax(mode.number == WIDE ? product.exponent : product.value, other_top);
        other_top = top;
        top = higher;
    }
    return top_of(mode.layout, shape.n_vectors > 1 ? vmax(top, other_top) : top);
}

/* `observe`, however far the levels lie from 0. Returns the highest level in alpha, which is -inf
 * if no state is possible, and sets `shift` to how much all have been lowered already. */
INLINE vec observe_near_zero(struct mode mode, struct shape shape, const vec *predicted,
                             const void *emissions, vec *alpha, vec *shift)
{
    vec top = observe(mode, shape, predicted, emissions, NULL, alpha);
    vmask strayed =
        vless(vsplat(mode.number == WIDE ? WIDE_LEVEL_LIMIT : MAX_PLUS_LEVEL_LIMIT), vabs(top));
    *shift = vzero();
    if (RARELY(vany(strayed))) {
        vec lowered = *shift = vselect(strayed & vless(vsplat(-INFINITY), top), top, vzero());
        top = observe(mode, shape, predicted, emissions, &lowered, alpha);
    }
    return top;
}

/* For the last vector in the STATES layout: 0 in the lanes of states, and infinity beyond. */
INLINE vec padding_of(struct shape shape)
{
    vec states = lane_numbers() + (double)((shape.n_vectors - 1) * LANES);
    return vselect(vless(states, vsplat((double)shape.n_states)), vzero(), vsplat(INFINITY));
}

/* The least of `smallest` and the predicted numbers. Where `zero_passes` is 1, subtracting it
 * from the bits turns a 0 into a NaN, which the minimum skips. */
INLINE vec least_predicted(struct mode mode, struct shape shape, const vec *predicted,
                           ivec zero_passes, vec padding, vec smallest)
{
    vec other = vsplat(INFINITY);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        bool padded = mode.layout == STATES && v + 1 == shape.n_vectors;
        vec value = padded ? vmax(predicted[v], padding) : predicted[v];
        vec lower = vmin(vfrom_bits(vbits(value) - zero_passes), mode.fixed ? smallest : other);
        other = smallest;
        smallest = lower;
    }
    return mode.fixed ? smallest : vmin(smallest, other);
}

/* A sum of very many terms, with the rounding error carried beside it. */
struct long_sum {
    vec sum, error;
};

INLINE void add_to_sum(struct long_sum *total, vec term)
{
    vec sum = total->sum + term, share = sum - total->sum;
    total->error += (total->sum - (sum - share)) + (term - share);
    total->sum = sum;
}

#endif

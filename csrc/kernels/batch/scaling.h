/* Turns log densities into densities, each step's divided by its largest. */
#ifndef HMMC_KERNELS_SCALING_H
#define HMMC_KERNELS_SCALING_H

#include "batch.h"
#include "simd/lanes.h"

/* What dividing each step's densities by their largest has done, by lane. */
struct scaling {
    vec log_divisor, least;
    vec steps_left; /* in STATES, the last lanes end in padding */
    bool wants_least;
};

/* Sets each step's largest score. */
INLINE void find_peaks(const vec *scores, size_t n_steps, size_t n, struct scaling *scaling,
                       vec *restrict peaks)
{
    vec sum = scaling->log_divisor, steps = scaling->steps_left;
    for (size_t t = 0; t < n_steps; t++, steps -= 1) {
        peaks[t] = finite_top(largest_of(STRETCHES, scores + t * n, n));
        sum += vselect(vless(vzero(), steps), peaks[t], vzero());
    }
    scaling->log_divisor = sum, scaling->steps_left = steps;
    if (!scaling->wants_least) return;
    for (size_t t = 0; t < n_steps; t++) {
        vec lowest = scores[t * n];
        for (size_t c = 1; c < n; c++) lowest = vmin(scores[t * n + c], lowest);
        if (RARELY(vany(vequal(lowest, vsplat(-INFINITY))))) {
            lowest = peaks[t];
            for (size_t c = 0; c < n; c++) lowest = least_finite(scores[t * n + c], lowest);
        }
        scaling->least = vmin(lowest - peaks[t], scaling->least);
    }
}

INLINE void exponentiate_steps(vec *restrict scores, const vec *peaks, size_t count, size_t n)
{
    vec x[EXPS_TOGETHER];
    if (n == 2) {
        /* One of the two is the peak, which needs no exp. */
        UNROLL_FOR (size_t t = 0; t < count; t++)
            x[t] = vmin(scores[2 * t], scores[2 * t + 1]) - peaks[t];
        vexp_each(x, count);
        UNROLL_FOR (size_t i = 0; i < 2 * count; i++)
            scores[i] = vselect(vless(scores[i], peaks[i / 2]), x[i / 2], vsplat(1));
        return;
    }
    for (size_t c = 0; c < n; c++) {
        UNROLL_FOR (size_t t = 0; t < count; t++) x[t] = scores[t * n + c] - peaks[t];
        vexp_each(x, count);
        UNROLL_FOR (size_t t = 0; t < count; t++) scores[t * n + c] = x[t];
    }
}

/* Replaces each step's scores by exp(score - its peak). */
INLINE void exponentiate(vec *restrict scores, size_t n_steps, size_t n, struct scaling *scaling)
{
    vec peaks[MOST_SCORING_STEPS];
    size_t t = 0;
    find_peaks(scores, n_steps, n, scaling, peaks);
    for (; t + EXPS_TOGETHER <= n_steps; t += EXPS_TOGETHER)
        exponentiate_steps(scores + t * n, peaks + t, EXPS_TOGETHER, n);
    for (; t + 2 <= n_steps; t += 2) exponentiate_steps(scores + t * n, peaks + t, 2, n);
    if (t < n_steps) exponentiate_steps(scores + t * n, peaks + t, 1, n);
}

/* Sets the largest of a plain row of n >= LANES scores, in every lane. False if one is no score. */
INLINE bool find_row_peak(const double *row, size_t n, struct scaling *scaling, vec *result)
{
    vec peak = vload(row + n - LANES), lowest = peak, other_peak = peak, other_lowest = peak;
    unsigned good = vmask_bits(is_present(peak));
    for (size_t c = 0; c + LANES < n; c += 2 * LANES) {
        vec scores = vload(row + c), others = vload(row + smaller(c + LANES, n - LANES));
        peak = vmax(scores, peak), other_peak = vmax(others, other_peak);
        lowest = vmin(scores, lowest), other_lowest = vmin(others, other_lowest);
        good &= vmask_bits(is_present(scores + others));
    }
    *result = peak = finite_top(vtop(vmax(peak, other_peak)));
    lowest = vmin(lowest, other_lowest);
    if (scaling->wants_least && RARELY(vany(vequal(lowest, vsplat(-INFINITY))))) {
        lowest = least_finite(vload(row + n - LANES), peak);
        for (size_t c = 0; c + LANES < n; c += LANES) lowest = least_finite(vload(row + c), lowest);
    }
    scaling->log_divisor += peak;
    scaling->least = vmin(lowest - peak, scaling->least);
    return good == ALL_LANES && vall(vless(peak, vsplat(HMMC_MAX_WEIGHT)));
}

/* to = exp(row - peak), for a row of at least one block. Meanwhile it fetches the next row. */
INLINE void exponentiate_row(const double *row, size_t n, vec peak, double *to)
{
    const size_t block = EXPS_TOGETHER * LANES;
    for (size_t next = 0; next < n; next += block) {
        size_t c = smaller(next, n - block);
        vec x[EXPS_TOGETHER];
        UNROLL_FOR (size_t k = 0; k < block; k += PANEL) fetch_ahead(row + c + k, (ptrdiff_t)n);
        UNROLL_FOR (size_t k = 0; k < EXPS_TOGETHER; k++) x[k] = vload(row + c + k * LANES) - peak;
        vexp_each(x, EXPS_TOGETHER);
        UNROLL_FOR (size_t k = 0; k < EXPS_TOGETHER; k++) vstore(to + c + k * LANES, x[k]);
    }
}

#endif

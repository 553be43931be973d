/* What an emission family supplies. It sees vectors of observations and knows nothing of chains.
 *
 * To add one: write a file here that defines `const struct family KERNEL(name)`, and list it in
 * registry.c; featurewise.h does most of the work if its features are independent.
 * A lane's score must not depend on the other lanes or steps, to the bit: Viterbi's path must be
 * the same however the data is batched. */
#ifndef HMMC_KERNELS_FAMILY_H
#define HMMC_KERNELS_FAMILY_H

#include "model.h"
#include "simd/elementary.h"

#define LOG_2_PI 1.8378770664093453

/* Multiplying out (x - mean) * scale saves work, and about this much of |mean| * scale loses
 * no more than 1e-13. Beyond it the mean is subtracted first. */
#define MOST_OFFSET 512

#define MAX_FULL_FEATURES 2048 /* of a factor that holds a matrix over them */

/* Feature d of step t is values[t * stride + d]. NaN is missing. */
struct observed {
    const vec *values;
    size_t n_steps, stride;
    vec *scratch;      /* as much as the factor asked for */
    bool are_integers; /* the values are the bits of int64s; only for a family with `weigh` */
};

/* Scores and weights are n_steps rows of n_columns vectors. */
struct family {
    const char *name;

    /* Checks the parameters (n_columns rows) and sets the factor's remaining fields. */
    hmmc_status (*prepare)(struct factor *, const double *parameters, struct arena *);

    /* Writes log densities, never NaN or +inf. False if a value is outside the support. */
    bool (*score)(const struct factor *, struct observed, vec *scores);

    /* Adds to the sufficient statistics. May be NULL if there are none. */
    void (*accumulate)(const struct factor *, struct observed, const vec *weights,
                       double *statistics);

    /* Optional short cuts, for a family that is a model's only factor. */

    /* Whether the features are the scores. Then any value below HMMC_MAX_WEIGHT is its own. */
    bool is_identity;

    /* Like `score`, for one feature, but the densities themselves, which must be 1.001 at most. */
    bool (*weigh)(const struct factor *, struct observed, vec *densities);

    /* Like `score` (or `weigh`, if `linear`) on plain rows of observations. Points rows[t] at
     * step t's results: in the factor's table if the family has `weigh`, and else at
     * storage + t * n_columns. */
    bool (*point_to_rows)(const struct factor *, const double *values, size_t n_steps, bool linear,
                          double *storage, const double **rows);

    /* Like `score` for one row, to the bit, with the columns across the lanes. */
    bool (*score_row)(const struct factor *, const double *row, vec *scores);

    /* Like `accumulate` on plain rows; a row of weights is padded with 0 to `stride` vectors. */
    void (*accumulate_rows)(const struct factor *, const double *values, size_t n_steps,
                            const vec *weights, size_t stride, double *statistics);
};

hmmc_status KERNEL(prepare_factor)(struct factor *, const hmmc_factor *, struct arena *);

/* Prepares a factor that another one holds. */
hmmc_status
    KERNEL(prepare_inner)(struct factor *, const hmmc_factor *, size_t n_columns, struct arena *);

/* For the families whose names end in another's, such as "tied gaussian". */
hmmc_status KERNEL(prepare_glm)(struct factor *, const char *, const double *, struct arena *);
hmmc_status KERNEL(prepare_tied)(struct factor *, const char *, const double *, struct arena *);

/* The sum of all the factors' scores. `spare` is as large as `scores`, if there are several. */
bool KERNEL(score_factors)(const hmmc_model *, struct observed, vec *scores, vec *spare);

INLINE vmask is_present(vec x) { return vequal(x, x); }

/* False for NaN. */
INLINE bool is_finite(double x) { return fabs(x) <= DBL_MAX; }

/* The range of a rate, scale, shape or the like, in which the product of two cannot overflow. */
INLINE bool is_positive(double x) { return x >= 1e-150 && x <= 1e150; }

INLINE vmask is_at_most(vec x, double most)
{
    return vless(x, vsplat(most)) | vequal(x, vsplat(most));
}

/* Divides weights by their sum. False if one is negative, or the sum is 0 or not finite. */
static inline bool divide_by_sum(const double *weights, size_t count, double *probs)
{
    double total = 0;
    for (size_t i = 0; i < count; i++) total += weights[i] >= 0 ? weights[i] : NAN;
    for (size_t i = 0; i < count; i++) probs[i] = weights[i] / total;
    return total > 0 && is_finite(total);
}

enum content { COMPLETE, HAS_MISSING, HAS_INFINITE };

INLINE enum content content_of(struct observed x, size_t n_features)
{
    /* x - x is 0 for a finite x, and NaN otherwise. */
    ivec not_finite = vbits(vzero());
    bool is_one_run = n_features == x.stride;
    size_t n_runs = is_one_run ? 1 : x.n_steps,
           run = is_one_run ? x.n_steps * n_features : n_features;
    for (size_t r = 0; r < n_runs; r++)
        for (const vec *value = x.values + r * x.stride, *stop = value + run; value < stop; value++)
            not_finite |= vbits(*value - *value);
    if (vall(vequal(vfrom_bits(not_finite), vzero()))) return COMPLETE;
    vec largest = vzero();
    for (size_t d = 0; d < n_features; d++)
        for (size_t t = 0; t < x.n_steps; t++)
            largest = vmax(vabs(x.values[t * x.stride + d]), largest);
    return vall(vless(largest, vsplat(INFINITY))) ? HAS_MISSING : HAS_INFINITE;
}

/* Whether nothing is infinite, and each row that has one of its first `n_responses` features has
 * all those after them. */
static inline bool has_regressors(struct observed x, size_t n_responses, size_t n_features)
{
    enum content content = content_of(x, n_features);
    vmask bad = vmask_of(0);
    for (size_t t = 0; content == HAS_MISSING && t < x.n_steps; t++) {
        const vec *row = x.values + t * x.stride;
        vmask any = vmask_of(0), all = vmask_of(ALL_LANES);
        for (size_t d = 0; d < n_responses; d++) any |= is_present(row[d]);
        for (size_t d = n_responses; d < n_features; d++) all &= is_present(row[d]);
        bad |= any & vmask_of(ALL_LANES & ~vmask_bits(all));
    }
    return content != HAS_INFINITE && !vany(bad);
}

/* exp(x) for any x, with infinity where it overflows. */
INLINE vec exp_of(vec x)
{
    return vselect(vless(x, vsplat(709)), vexp(vmin(x, vsplat(709))), vsplat(INFINITY));
}

/* The lanes that are negative, fractional, or `limit` or more; limit <= 2^52. NaN passes. */
INLINE vmask is_not_count(vec x, double limit)
{
    vec nearest = (vmin(vmax(x, vzero()), vsplat(limit - 1)) + 0x1p52) - 0x1p52;
    return vless(x, nearest) | vless(nearest, x);
}

INLINE double sum_of_lanes(vec x) { return vlane(vsum(x), 0); }

#endif

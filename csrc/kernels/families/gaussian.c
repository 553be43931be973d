/* Independent Gaussian features.
 *
 * Statistics: for each column and feature, the sums of w, w d and w d^2, where w is the weight of
 * a present value and d its distance from the current mean. Raw moments would cancel. */
#include "family.h"

/* Steps scored together, to share each parameter's load and to hide latency. */
#define GROUP 8

/* log density = log_peak - ((x - mean) * scale)^2 */
struct feature {
    double mean, scale, log_peak;
    double offset; /* -mean * scale */
};

struct across {
    vec mean, scale, log_peak, offset;
};

struct table {
    struct feature *features;
    double *log_peaks;     /* summed over a column's features */
    struct across *across; /* for each vector of columns, each feature */
    bool is_far;           /* some offset is above MOST_OFFSET */
};

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, n_features = factor->n_features;
    if (factor->n_parameters != 2 * n_features) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    struct feature *features = arena_take(arena, n * n_features, sizeof *features);
    double *log_peaks = arena_zeros(arena, round_up(n, PANEL), sizeof(double));
    struct across *across =
        arena_zeros(arena, round_up(n, LANES) / LANES * n_features, sizeof *across);
    if (arena->failed) return HMMC_NO_MEMORY;
    bool is_far = false;
    for (size_t c = 0; c < n; c++, parameters += 2 * n_features)
        for (size_t d = 0; d < n_features; d++) {
            double mean = parameters[d], variance = parameters[n_features + d];
            if (!is_finite(mean) || !is_finite(variance) || variance <= 0)
                return HMMC_BAD_PARAMETER;
            double log_peak = -0.5 * (LOG_2_PI + log(variance));
            double scale = sqrt(0.5) / sqrt(variance);
            features[c * n_features + d] = (struct feature){mean, scale, log_peak, -mean * scale};
            struct across *own = &across[c / LANES * n_features + d];
            ((double *)&own->mean)[c % LANES] = mean;
            ((double *)&own->scale)[c % LANES] = scale;
            ((double *)&own->log_peak)[c % LANES] = log_peak;
            ((double *)&own->offset)[c % LANES] = -mean * scale;
            is_far |= fabs(mean * scale) > MOST_OFFSET;
            log_peaks[c] += log_peak;
        }
    *table = (struct table){features, log_peaks, across, is_far};
    factor->table = table;
    factor->n_statistics = 3 * n * n_features;
    factor->cost = 3 * (double)n_features + (double)n * (10 + 1.2 * (double)n_features);
    return HMMC_OK;
}

/* The cases that have code of their own. */
struct variant {
    size_t n_features;
    bool gaps, is_far;
};

/* `sum` began with every feature's log_peak, so a missing one takes its own back. */
INLINE vec add_feature(struct variant variant, struct across feature, vec value, vec sum)
{
    vec z = variant.is_far ? (value - feature.mean) * feature.scale
                           : vfma(value, feature.scale, feature.offset);
    vec lower = vfma(-z, z, sum);
    return variant.gaps ? vselect(is_present(value), lower, sum - feature.log_peak) : lower;
}

INLINE void score_steps(const struct factor *factor, struct variant variant, const vec *restrict x,
                        size_t stride, size_t count, vec *restrict scores)
{
    const struct table table = *(const struct table *)factor->table;
    for (size_t c = 0, n = factor->n_columns; c < n; c++) {
        vec sums[GROUP];
        UNROLL_FOR (size_t t = 0; t < count; t++) sums[t] = vsplat(table.log_peaks[c]);
        for (size_t d = 0; d < variant.n_features; d++) {
            struct feature own = table.features[c * variant.n_features + d];
            struct across feature = {vsplat(own.mean), vsplat(own.scale), vsplat(own.log_peak),
                                     vsplat(own.offset)};
            UNROLL_FOR (size_t t = 0; t < count; t++) {
                sums[t] = add_feature(variant, feature, x[t * stride + d], sums[t]);
            }
        }
        UNROLL_FOR (size_t t = 0; t < count; t++) scores[t * n + c] = sums[t];
    }
}

INLINE void score_tile(const struct factor *factor, struct variant variant, struct observed x,
                       vec *scores)
{
    size_t n = factor->n_columns, t = 0;
    for (; t + GROUP <= x.n_steps; t += GROUP)
        score_steps(factor, variant, x.values + t * x.stride, x.stride, GROUP, scores + t * n);
    for (; t + GROUP / 2 <= x.n_steps; t += GROUP / 2)
        score_steps(factor, variant, x.values + t * x.stride, x.stride, GROUP / 2, scores + t * n);
    for (; t < x.n_steps; t++)
        score_steps(factor, variant, x.values + t * x.stride, x.stride, 1, scores + t * n);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    size_t dim = factor->n_features;
    enum content content = content_of(x, dim);
    if (((const struct table *)factor->table)->is_far)
        score_tile(factor, (struct variant){dim, true, true}, x, scores);
    else if (content == HAS_MISSING)
        score_tile(factor, (struct variant){dim, true, false}, x, scores);
    else if (dim == 1)
        score_tile(factor, (struct variant){1, false, false}, x, scores);
    else
        score_tile(factor, (struct variant){dim, false, false}, x, scores);
    return content != HAS_INFINITE;
}

static bool score_row(const struct factor *factor, const double *row, vec *scores)
{
    const struct table *table = factor->table;
    const struct variant variant = {factor->n_features, true, table->is_far};
    const struct across *feature = table->across;
    for (size_t d = 0; d < variant.n_features; d++)
        if (isinf(row[d])) return false;
    for (size_t c = 0; c < factor->n_columns; c += LANES) {
        vec sum = vload(table->log_peaks + c);
        for (size_t d = 0; d < variant.n_features; d++)
            sum = add_feature(variant, *feature++, vsplat(row[d]), sum);
        *scores++ = sum;
    }
    return true;
}

/* `count` features of one column, from the first in `x`. */
INLINE void add_moments(const struct feature *features, struct observed x, const vec *weights,
                        size_t n_columns, size_t count, bool gaps, double *statistics)
{
    vec sums[3 * REGISTERS / 8 + LANES];
    UNROLL_FOR (size_t s = 0; s < 3 * count + LANES; s++) sums[s] = vzero();
    for (size_t t = 0; t < x.n_steps; t++)
        UNROLL_FOR (size_t d = 0; d < count; d++) {
            vec weight = weights[t * n_columns],
                distance = x.values[t * x.stride + d] - features[d].mean;
            if (gaps) {
                weight = vselect(is_present(distance), weight, vzero());
                distance = vselect(is_present(distance), distance, vzero());
            }
            vec weighted = weight * distance;
            sums[3 * d] = gaps || d == 0 ? sums[3 * d] + weight : sums[0];
            sums[3 * d + 1] += weighted;
            sums[3 * d + 2] = vfma(weighted, distance, sums[3 * d + 2]);
        }
    UNROLL_FOR (size_t s = 0; s < 3 * count; s += LANES) {
        size_t width = smaller(LANES, 3 * count - s);
        vstore_first(statistics + s, vload_first(statistics + s, width) + vsum_each(sums + s),
                     width);
    }
}

INLINE void accumulate_tile(const struct factor *factor, struct observed x, const vec *weights,
                            bool gaps, double *statistics)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, n_features = factor->n_features, group = REGISTERS / 8;
    for (size_t d = 0; d < n_features;) {
        bool grouped = d + group <= n_features;
        for (size_t c = 0; c < n; c++) {
            size_t i = c * n_features + d;
            if (grouped)
                add_moments(table->features + i, x, weights + c, n, group, gaps,
                            statistics + 3 * i);
            else
                add_moments(table->features + i, x, weights + c, n, 1, gaps, statistics + 3 * i);
        }
        d += grouped ? group : 1;
        x.values += grouped ? group : 1;
    }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    if (content_of(x, factor->n_features) == COMPLETE)
        accumulate_tile(factor, x, weights, false, statistics);
    else
        accumulate_tile(factor, x, weights, true, statistics);
}

const struct family KERNEL(gaussian) = {
    .name = "gaussian",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
    .score_row = score_row,
};

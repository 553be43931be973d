/* Independent Gaussian features.
 *
 * Statistics: for each column and feature, the sums of w, w d and w d^2, where w is the weight of
 * a present value and d its distance from the current mean. Raw moments would cancel. */
#include "family.h"

/* How many sums are made side by side, to share loads and to hide latency. */
#define SCORED_STEPS (REGISTERS / 4)
#define SUMMED_TOGETHER (REGISTERS / 4)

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

/* `count` steps of `width` columns from c. */
INLINE void score_block(const struct table *table, struct variant variant, struct observed x,
                        size_t count, size_t c, size_t width, size_t n, vec *restrict scores)
{
    vec sums[SCORED_STEPS][2];
    UNROLL_FOR (size_t t = 0; t < count; t++)
        UNROLL_FOR (size_t k = 0; k < width; k++) sums[t][k] = vsplat(table->log_peaks[c + k]);
    for (size_t d = 0; d < variant.n_features; d++)
        UNROLL_FOR (size_t k = 0; k < width; k++) {
            struct feature own = table->features[(c + k) * variant.n_features + d];
            struct across feature = {vsplat(own.mean), vsplat(own.scale), vsplat(own.log_peak),
                                     vsplat(own.offset)};
            UNROLL_FOR (size_t t = 0; t < count; t++)
                sums[t][k] = add_feature(variant, feature, x.values[t * x.stride + d], sums[t][k]);
        }
    UNROLL_FOR (size_t t = 0; t < count; t++)
        UNROLL_FOR (size_t k = 0; k < width; k++) scores[t * n + c + k] = sums[t][k];
}

/* As many whole groups of `count` steps as fit after step t. Returns the next step. */
INLINE size_t score_steps(const struct factor *factor, struct variant variant, struct observed x,
                          size_t t, size_t count, vec *scores)
{
    const struct table table = *(const struct table *)factor->table;
    size_t n = factor->n_columns;
    for (x.values += t * x.stride; t + count <= x.n_steps;
         t += count, x.values += count * x.stride) {
        for (size_t c = 0; c + 2 <= n; c += 2)
            score_block(&table, variant, x, count, c, 2, n, scores + t * n);
        if (n % 2) score_block(&table, variant, x, count, n - 1, 1, n, scores + t * n);
    }
    return t;
}

INLINE void score_tile(const struct factor *factor, struct variant variant, struct observed x,
                       vec *scores)
{
    size_t t = score_steps(factor, variant, x, 0, SCORED_STEPS, scores);
    t = score_steps(factor, variant, x, t, SCORED_STEPS / 2, scores);
    score_steps(factor, variant, x, t, 1, scores);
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
    else if (dim == 2)
        score_tile(factor, (struct variant){2, false, false}, x, scores);
    else if (dim == 3)
        score_tile(factor, (struct variant){3, false, false}, x, scores);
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

/* Which sums are made side by side: some features of one column, or some columns of one feature. */
struct block {
    size_t count;
    bool is_one_column, gaps;
};

INLINE void add_moments(const struct factor *factor, struct block block, struct observed x,
                        const vec *weights, size_t c, size_t d, double *statistics)
{
    const size_t n = factor->n_columns, first = c * factor->n_features + d;
    const size_t apart = block.is_one_column ? 1 : factor->n_features;
    const struct feature *features = ((const struct table *)factor->table)->features + first;
    vec sums[3 * SUMMED_TOGETHER];
    UNROLL_FOR (size_t k = 0; k < 3; k++)
        UNROLL_FOR (size_t s = 0; s < SUMMED_TOGETHER; s++) sums[3 * s + k] = vzero();
    for (size_t t = 0; t < x.n_steps; t++)
        UNROLL_FOR (size_t k = 0; k < block.count; k++) {
            vec weight = weights[t * n + c + (block.is_one_column ? 0 : k)];
            vec distance = x.values[t * x.stride + d + (block.is_one_column ? k : 0)] -
                           features[k * apart].mean;
            if (block.gaps) {
                weight = vselect(is_present(distance), weight, vzero());
                distance = vselect(is_present(distance), distance, vzero());
            }
            vec weighted = weight * distance;
            sums[3 * k] = k && block.is_one_column && !block.gaps ? sums[0] : sums[3 * k] + weight;
            sums[3 * k + 1] += weighted;
            sums[3 * k + 2] = vfma(weighted, distance, sums[3 * k + 2]);
        }
    double totals[3 * SUMMED_TOGETHER];
    UNROLL_FOR (size_t s = 0; s < 3 * block.count; s += LANES)
        vstore(totals + s, vsum_each(sums + s));
    UNROLL_FOR (size_t k = 0; k < block.count; k++)
        UNROLL_FOR (size_t s = 0; s < 3; s++)
            statistics[3 * (first + k * apart) + s] += totals[3 * k + s];
}

INLINE void accumulate_tile(const struct factor *factor, struct observed x, const vec *weights,
                            bool gaps, double *statistics)
{
    size_t n = factor->n_columns, d = 0;
    for (; d + SUMMED_TOGETHER <= factor->n_features; d += SUMMED_TOGETHER)
        for (size_t c = 0; c < n; c++)
            add_moments(factor, (struct block){SUMMED_TOGETHER, true, gaps}, x, weights, c, d,
                        statistics);
    for (; d < factor->n_features; d++) {
        size_t c = 0;
        UNROLL_FOR (size_t count = 4; count > 0; count--)
            for (; c + count <= n; c += count)
                add_moments(factor, (struct block){count, false, gaps}, x, weights, c, d,
                            statistics);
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

/* Gaussians with full covariances. See gaussian_full.h. */
#include "gaussian_full.h"
#include "kernels/products.h"

/* The block of a product that is held in registers. */
#define GROUP 4
#define ROWS (REGISTERS > 16 ? 4 : 3)

/* Overwrites the lower triangle of a covariance with its whitener, for LANES columns at once.
 * Returns the log determinant, which is not finite unless the matrix is positive definite. */
static vec whiten(vec *matrix, size_t n)
{
    vec log_determinant = vzero();
    for (size_t i = 0; i < n; i++) {
        /* Row i of the Cholesky factor; the diagonal keeps its reciprocal. */
        vec *row = matrix + triangle(i);
        for (size_t j = 0; j <= i; j++) {
            const vec *above = matrix + triangle(j);
            vec rest = row[j];
            for (size_t k = 0; k < j; k++) rest = vfma(-row[k], above[k], rest);
            row[j] = j < i ? rest * above[j] : rest;
        }
        log_determinant += vselect(vless(vzero(), row[i]), vlog(row[i]), vsplat(NAN));
        row[i] = 1 / vsqrt(row[i]);
    }
    for (size_t i = 0; i < n; i++) {
        vec *row = matrix + triangle(i);
        for (size_t j = 0; j < i; j++) {
            vec sum = vzero();
            for (size_t k = j; k < i; k++) sum = vfma(row[k], matrix[triangle(k) + j], sum);
            row[j] = -sum * row[i];
        }
    }
    return log_determinant;
}

/* Rows [top, top + count) of one lane's U in the order that add_rows reads. */
static double *pack_rows(const double *lane, size_t dim, size_t top, size_t count, bool is_far,
                         double *to)
{
    const double *whitener = lane + dim * LANES;
    for (size_t i = top; i < top + count; i++) {
        double offset = 0;
        for (size_t j = 0; j <= i && !is_far; j++)
            offset -= whitener[(triangle(i) + j) * LANES] * lane[j * LANES];
        *to++ = offset;
    }
    for (size_t j = 0; j < top + count; j++)
        for (size_t i = larger(top, j); i < top + count; i++)
            *to++ = whitener[(triangle(i) + j) * LANES];
    return to;
}

static bool has_far_mean(const vec *across, size_t dim)
{
    for (size_t i = 0; i < dim; i++) {
        vec size = vzero();
        for (size_t j = 0; j <= i; j++) size += vabs(across[dim + triangle(i) + j] * across[j]);
        if (!vall(vless(size, vsplat(MOST_OFFSET)))) return true;
    }
    return false;
}

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features, stride = round_up(n, PANEL);
    if (dim > MAX_FULL_FEATURES) return HMMC_TOO_LARGE;
    if (factor->n_parameters != dim + dim * dim) return HMMC_BAD_ARGUMENT;
    size_t size = dim + triangle(dim);
    struct full_table *table = arena_take(arena, 1, sizeof *table);
    double *log_peaks = arena_take(arena, stride, sizeof(double));
    double *means = arena_take(arena, n * dim, sizeof(double));
    double *blocks = arena_take(arena, n * size, sizeof(double));
    vec *across = arena_take(arena, round_up(n, LANES) / LANES * size, sizeof(vec));
    if (arena->failed) return HMMC_NO_MEMORY;
    *table = (struct full_table){stride, log_peaks, means, blocks, size, false, across};

    for (size_t c = 0; c < n; c += LANES, across += size) {
        double *lanes = (double *)across;
        for (size_t l = 0; l < LANES; l++) {
            const double *row = parameters + smaller(c + l, n - 1) * factor->n_parameters;
            for (size_t i = 0; i < factor->n_parameters; i++)
                if (!is_finite(row[i])) return HMMC_BAD_PARAMETER;
            for (size_t i = 0; i < dim; i++) {
                lanes[i * LANES + l] = row[i];
                for (size_t j = 0; j <= i; j++)
                    lanes[(dim + triangle(i) + j) * LANES + l] = row[dim + i * dim + j];
            }
        }
        vec log_peak = -0.5 * ((double)dim * LOG_2_PI + whiten(across + dim, dim));
        if (!vall(is_present(log_peak))) return HMMC_BAD_PARAMETER;
        vstore(log_peaks + c, log_peak);
        table->is_far |= has_far_mean(across, dim);
    }
    for (size_t c = 0; c < n; c++) {
        const double *lane = (const double *)(table->across + c / LANES * size) + c % LANES;
        for (size_t i = 0; i < dim; i++) *means++ = lane[i * LANES];
        for (size_t top = 0, count = dim % ROWS; top < dim; top += count, count = ROWS)
            blocks = pack_rows(lane, dim, top, count, table->is_far, blocks);
    }
    factor->table = table;
    factor->n_statistics = (1 + size) * stride;
    factor->scratch = partial_scratch(dim) + GROUP * (dim + 2);
    factor->scratch_per_step = dim + 3;
    factor->cost = 3 * (double)dim + (double)n * (12 + 0.6 * (double)size);
    return HMMC_OK;
}

/* white[r][t] += block[r] * one feature of step t. Returns what follows in the block. */
INLINE const double *add_feature(const double *block, size_t n_rows, const vec *x, size_t stride,
                                 size_t count, vec (*white)[GROUP])
{
    UNROLL_FOR (size_t t = 0; t < count; t++) {
        vec value = vin_order(x[t * stride]);
        UNROLL_FOR (size_t r = 0; r < n_rows; r++)
            white[r][t] = vin_order(vfma(vsplat(block[r]), value, white[r][t]));
    }
    return block + n_rows;
}

/* Adds the squares of `n_rows` entries of U x + offset from row `top`, for `count` steps.
 * `block` holds their offsets, then their part of U column by column. Returns the next block. */
INLINE const double *add_rows(const double *block, size_t top, size_t n_rows, const vec *x,
                              size_t stride, size_t count, vec *squares)
{
    vec white[ROWS][GROUP];
    UNROLL_FOR (size_t r = 0; r < n_rows; r++, block++)
        UNROLL_FOR (size_t t = 0; t < count; t++) white[r][t] = vsplat(*block);
    for (size_t d = 0; d < top; d++)
        block = add_feature(block, n_rows, x + d, stride, count, white);
    UNROLL_FOR (size_t d = 0; d < n_rows; d++)
        block = add_feature(block, n_rows - d, x + top + d, stride, count, white + d);
    UNROLL_FOR (size_t r = 0; r < n_rows; r++)
        UNROLL_FOR (size_t t = 0; t < count; t++)
            squares[t] = vfma(white[r][t], white[r][t], squares[t]);
    return block;
}

/* Column c for `count` steps. */
INLINE void score_steps(const struct factor *factor, size_t dim, struct observed x, size_t c,
                        size_t count, vec *restrict scores)
{
    const struct full_table *table = factor->table;
    const double *block = table->blocks + c * table->blocks_size;
    vec squares[GROUP];
    if (table->is_far) {
        for (size_t d = 0; d < dim; d++)
            UNROLL_FOR (size_t t = 0; t < count; t++)
                x.scratch[t * dim + d] = x.values[t * x.stride + d] - table->means[c * dim + d];
        x.values = x.scratch, x.stride = dim;
    }
    UNROLL_FOR (size_t t = 0; t < count; t++) squares[t] = vzero();
    UNROLL_FOR (size_t odd = 1; odd < ROWS; odd++)
        if (dim % ROWS == odd) block = add_rows(block, 0, odd, x.values, x.stride, count, squares);
    for (size_t top = dim % ROWS; top < dim; top += ROWS)
        block = add_rows(block, top, ROWS, x.values, x.stride, count, squares);
    /* The maximum turns the NaN of an overflow into -inf. */
    UNROLL_FOR (size_t t = 0; t < count; t++)
        scores[t * factor->n_columns + c] =
            vmax(vfma(squares[t], vsplat(-0.5), vsplat(table->log_peaks[c])), vsplat(-INFINITY));
}

INLINE void score_tile(const struct factor *factor, size_t dim, struct observed x,
                       vec *restrict scores)
{
    size_t n = factor->n_columns, left = x.n_steps;
    for (; left >= GROUP; left -= GROUP, x.values += GROUP * x.stride, scores += GROUP * n)
        for (size_t c = 0; c < n; c++) score_steps(factor, dim, x, c, GROUP, scores);
    for (; left; left--, x.values += x.stride, scores += n)
        for (size_t c = 0; c < n; c++) score_steps(factor, dim, x, c, 1, scores);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    size_t n = factor->n_columns;
    enum content content = content_of(x, factor->n_features);
    if (content == HAS_INFINITE) return false;
    switch (factor->n_features) {
    case 2: score_tile(factor, 2, x, scores); break;
    case 3: score_tile(factor, 3, x, scores); break;
    case 4: score_tile(factor, 4, x, scores); break;
    default: score_tile(factor, factor->n_features, x, scores);
    }
    if (content == COMPLETE) return true;
    for (size_t t = 0; t < x.n_steps; t++) {
        vmask any = presence_of(x.values + t * x.stride, factor->n_features).any;
        for (size_t c = 0; c < n; c++) scores[t * n + c] = vselect(any, scores[t * n + c], vzero());
    }
    KERNEL(score_partial_rows)(factor, x, scores);
    return true;
}

/* Fills a row for each step with sqrt(w) e, so that the moments are the products of its entries.
 * `complete` is 1 for a step that has every feature, and else 0. */
INLINE void weigh_distances(struct observed x, const double *means, size_t dim, const vec *weights,
                            size_t n_columns, const vec *complete, vec *restrict rows)
{
    for (size_t t = 0; t < x.n_steps; t++, rows += (dim + 1) | 1) {
        vec root = rows[0] =
            vsqrt(complete ? weights[t * n_columns] * complete[t] : weights[t * n_columns]);
        for (size_t d = 0; d < dim; d++) {
            vec distance = x.values[t * x.stride + d] - means[d];
            rows[d + 1] =
                root * (complete ? vselect(is_present(distance), distance, vzero()) : distance);
        }
    }
}

static void add_moments(const struct product *product, size_t size, size_t stride,
                        double *statistics)
{
    double totals[BLOCK_ROWS][BLOCK_COLUMNS];
    for (size_t top = 0, n_rows = (size - 1) % BLOCK_ROWS + 1; top < size;
         top += n_rows, n_rows = BLOCK_ROWS)
        for (size_t first = 0; first < top + n_rows; first += BLOCK_COLUMNS) {
            size_t count = smaller(BLOCK_COLUMNS, top + n_rows - first), i = larger(top, first);
            KERNEL(sum_products)(product, i, top + n_rows - i, first, count, totals);
            for (size_t r = 0; i < top + n_rows; r++, i++)
                UNROLL_FOR (size_t c = 0; c < BLOCK_COLUMNS; c++)
                    if (first + c <= i)
                        statistics[(triangle(i) + first + c) * stride] += totals[r][c];
        }
}

/* With few features, all of a column's moments are summed in registers. */
#define FEW_FEATURES 4
#define FEW_MOMENTS 16 /* triangle(FEW_FEATURES + 1), in whole vectors */

INLINE void add_few_moments(const struct factor *factor, size_t dim, struct observed x,
                            const vec *weights, double *statistics)
{
    const struct full_table *table = factor->table;
    for (size_t c = 0, n = factor->n_columns; c < n; c++) {
        vec sums[FEW_MOMENTS];
        double totals[FEW_MOMENTS];
        UNROLL_FOR (size_t s = 0; s < FEW_MOMENTS; s++) sums[s] = vzero();
        for (size_t t = 0; t < x.n_steps; t++) {
            vec weight = weights[t * n + c], distances[FEW_FEATURES], *sum = sums;
            *sum++ += weight;
            UNROLL_FOR (size_t i = 0; i < dim; i++) {
                distances[i] = x.values[t * x.stride + i] - table->means[c * dim + i];
                vec weighted = weight * distances[i];
                *sum++ += weighted;
                UNROLL_FOR (size_t j = 0; j <= i; j++, sum++)
                    *sum = vfma(weighted, distances[j], *sum);
            }
        }
        UNROLL_FOR (size_t s = 0; s < triangle(dim + 1); s += LANES)
            vstore(totals + s, vsum_each(sums + s));
        UNROLL_FOR (size_t s = 0; s < triangle(dim + 1); s++)
            statistics[s * table->stride + c] += totals[s];
    }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct full_table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    bool gaps = content_of(x, dim) != COMPLETE;
    switch (gaps ? 0 : dim) {
    case 2: add_few_moments(factor, 2, x, weights, statistics); return;
    case 3: add_few_moments(factor, 3, x, weights, statistics); return;
    case 4: add_few_moments(factor, 4, x, weights, statistics); return;
    }
    vec *complete = x.scratch, *rows = complete + x.n_steps;
    /* An odd stride keeps the steps out of each other's sets in the cache. */
    const struct product product = {rows, rows, (dim + 1) | 1, x.n_steps, vsplat(1)};
    for (size_t t = 0; gaps && t < x.n_steps; t++)
        complete[t] = vselect(presence_of(x.values + t * x.stride, dim).all, vsplat(1), vzero());
    for (size_t c = 0; c < n; c++) {
        if (gaps)
            weigh_distances(x, table->means + c * dim, dim, weights + c, n, complete, rows);
        else
            weigh_distances(x, table->means + c * dim, dim, weights + c, n, NULL, rows);
        add_moments(&product, dim + 1, table->stride, statistics + c);
    }
    if (gaps) KERNEL(accumulate_partial_rows)(factor, x, weights, statistics);
}

const struct family KERNEL(gaussian_full) = {
    .name = "gaussian_full",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

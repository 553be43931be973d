/* Gaussians with full covariances. See gaussian_full.h. */
#include "gaussian_full.h"

#define MAX_FEATURES 2048

/* The block of a product that is held in registers. */
#define GROUP 4
#define ROWS (REGISTERS / 8)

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
    if (dim > MAX_FEATURES) return HMMC_TOO_LARGE;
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
    factor->scratch_per_step = 2 * (dim + GROUP + 1);
    factor->cost = 3 * (double)dim + (double)n * (12 + 0.6 * (double)size);
    return HMMC_OK;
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
        UNROLL_FOR (size_t r = 0; r < n_rows; r++, block++)
            UNROLL_FOR (size_t t = 0; t < count; t++)
                white[r][t] = vfma(vsplat(*block), x[t * stride + d], white[r][t]);
    UNROLL_FOR (size_t d = 0; d < n_rows; d++)
        UNROLL_FOR (size_t r = d; r < n_rows; r++, block++)
            UNROLL_FOR (size_t t = 0; t < count; t++)
                white[r][t] = vfma(vsplat(*block), x[t * stride + top + d], white[r][t]);
    UNROLL_FOR (size_t r = 0; r < n_rows; r++)
        UNROLL_FOR (size_t t = 0; t < count; t++)
            squares[t] = vfma(white[r][t], white[r][t], squares[t]);
    return block;
}

/* Column c for `count` steps. */
INLINE void score_steps(const struct factor *factor, struct observed x, size_t c, size_t count,
                        vec *scores)
{
    const struct full_table *table = factor->table;
    size_t dim = factor->n_features;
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

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    size_t n = factor->n_columns;
    enum content content = content_of(x, factor->n_features);
    if (content == HAS_INFINITE) return false;
    for (size_t t = 0; t < x.n_steps;) {
        struct observed rest = x;
        rest.values += t * x.stride;
        bool grouped = t + GROUP <= x.n_steps;
        if (grouped)
            for (size_t c = 0; c < n; c++) score_steps(factor, rest, c, GROUP, scores + t * n);
        else
            for (size_t c = 0; c < n; c++) score_steps(factor, rest, c, 1, scores + t * n);
        t += grouped ? GROUP : 1;
    }
    if (content == COMPLETE) return true;
    for (size_t t = 0; t < x.n_steps; t++) {
        vmask any = presence_of(x.values + t * x.stride, factor->n_features).any;
        for (size_t c = 0; c < n; c++) scores[t * n + c] = vselect(any, scores[t * n + c], vzero());
    }
    KERNEL(score_partial_rows)(factor, x, scores);
    return true;
}

/* An odd distance between features keeps them out of each other's sets in the cache. */
INLINE size_t run_of(size_t n_steps) { return n_steps | 1; }

INLINE void multiply_block(const vec *weighted, const vec *plain, size_t n_steps, size_t n_rows,
                           bool is_triangle, vec *sums)
{
    size_t run = run_of(n_steps);
    for (size_t t = 0; t < n_steps; t++)
        UNROLL_FOR (size_t s = 0; s < n_rows * ROWS; s++)
            if (!is_triangle || s % ROWS <= s / ROWS)
                sums[s] = vfma(weighted[s / ROWS * run + t], plain[s % ROWS * run + t], sums[s]);
}

/* With e = (1, d), the moments are the lower triangle of the sum of w e e'. `plain` holds e and
 * `weighted` holds w e, a feature at a time. Adds the block whose corner is (top, left). */
INLINE void add_block(const vec *weighted, const vec *plain, size_t n_steps, size_t top,
                      size_t left, size_t dim, size_t stride, double *statistics)
{
    vec sums[GROUP * ROWS];
    double totals[GROUP * ROWS];
    UNROLL_FOR (size_t s = 0; s < GROUP * ROWS; s++) sums[s] = vzero();
    size_t run = run_of(n_steps);
    weighted += top * run, plain += left * run;
    /* A block that lies on the diagonal or hangs over the last row skips what it can. */
    if (top == left && ROWS == GROUP)
        multiply_block(weighted, plain, n_steps, GROUP, true, sums);
    else if (dim - top < GROUP / 2)
        multiply_block(weighted, plain, n_steps, GROUP / 2, false, sums);
    else
        multiply_block(weighted, plain, n_steps, GROUP, false, sums);
    UNROLL_FOR (size_t s = 0; s < GROUP * ROWS; s += LANES) vstore(totals + s, vsum_each(sums + s));
    UNROLL_FOR (size_t s = 0; s < GROUP * ROWS; s++) {
        size_t i = top + s / ROWS, j = left + s % ROWS;
        if (j <= i && i <= dim) statistics[(triangle(i) + j) * stride] += totals[s];
    }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct full_table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features, steps = x.n_steps, run = run_of(steps);
    size_t padded = round_up(dim + 1, GROUP);
    bool gaps = content_of(x, dim) != COMPLETE;
    vec *restrict plain = x.scratch, *restrict weighted = plain + padded * run;
    for (size_t i = (dim + 1) * run; i < padded * run; i++) plain[i] = weighted[i] = vzero();
    for (size_t t = 0; t < steps; t++)
        plain[t] = gaps ? vselect(presence_of(x.values + t * x.stride, dim).all, vsplat(1), vzero())
                        : vsplat(1);

    for (size_t c = 0; c < n; c++) {
        for (size_t t = 0; t < steps; t++) weighted[t] = weights[t * n + c] * plain[t];
        for (size_t d = 0; d < dim; d++)
            for (size_t t = 0; t < steps; t++) {
                vec distance = x.values[t * x.stride + d] - table->means[c * dim + d];
                if (gaps) distance = vselect(is_present(distance), distance, vzero());
                plain[(d + 1) * run + t] = distance;
                weighted[(d + 1) * run + t] = weighted[t] * distance;
            }
        for (size_t top = 0; top <= dim; top += GROUP)
            for (size_t left = 0; left < top + GROUP && left <= dim; left += ROWS)
                add_block(weighted, plain, steps, top, left, dim, table->stride, statistics + c);
    }
    if (gaps) KERNEL(accumulate_partial_rows)(factor, x, weights, statistics);
}

const struct family KERNEL(gaussian_full) = {
    .name = "gaussian_full",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

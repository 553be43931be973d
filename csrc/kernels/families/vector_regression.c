/* D Gaussian features whose means are linear in K regressors, which follow them in a row.
 * A row of parameters: D, then D rows of an intercept and K coefficients, the D x D covariance,
 * and K centres. Each column's residuals are scored by a "gaussian_full" of its own.
 *
 * Statistics: for each column, those of a "gaussian_full" of one column over (regressors,
 * residuals), about (centres, 0). Its two blocks are independent, so a missing residual is filled
 * in from the other residuals alone. No score uses the centres. */
#include "gaussian_full.h"

struct column {
    const double *lines;
    struct factor residuals, joint;
};

struct table {
    size_t n_responses;
    struct column *columns;
};

/* A Gaussian over `n_regressors` of unit variance about the centres, and then the residuals. */
static hmmc_status prepare_normal(struct factor *normal, size_t n_regressors, size_t n_responses,
                                  const double *covariance, double *row, struct arena *arena)
{
    size_t dim = n_regressors + n_responses;
    memset(row, 0, dim * (1 + dim) * sizeof *row);
    memcpy(row, covariance + n_responses * n_responses, n_regressors * sizeof *row);
    for (size_t i = 0; i < n_regressors; i++) row[dim + i * dim + i] = 1;
    for (size_t i = 0; i < n_responses; i++)
        memcpy(row + dim * (1 + n_regressors + i) + n_regressors, covariance + i * n_responses,
               n_responses * sizeof *row);
    hmmc_factor given = {"gaussian_full", dim, dim * (1 + dim), row};
    return KERNEL(prepare_inner)(normal, &given, 1, arena);
}

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features, width = factor->n_parameters;
    if (!width || !(parameters[0] >= 1 && parameters[0] <= (double)dim)) return HMMC_BAD_ARGUMENT;
    size_t n_responses = (size_t)parameters[0], n_regressors = dim - n_responses;
    if (dim > MAX_FULL_FEATURES) return HMMC_TOO_LARGE;
    if (width != 1 + n_responses * (1 + dim) + n_regressors) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    struct column *columns = arena_zeros(arena, n, sizeof *columns);
    double *row = arena_take(arena, n * width + dim * (1 + dim), sizeof *row);
    if (arena->failed) return HMMC_NO_MEMORY;
    double *spare = row + n * width;
    for (size_t i = 0; i < n * width; i++)
        if (!is_finite(row[i] = parameters[i])) return HMMC_BAD_PARAMETER;
    for (struct column *own = columns; own < columns + n; own++, row += width) {
        if (row[0] != (double)n_responses) return HMMC_BAD_PARAMETER;
        own->lines = row + 1;
        const double *covariance = own->lines + n_responses * (1 + n_regressors);
        hmmc_status status =
            prepare_normal(&own->residuals, 0, n_responses, covariance, spare, arena);
        if (!status)
            status =
                prepare_normal(&own->joint, n_regressors, n_responses, covariance, spare, arena);
        if (status) return status;
    }
    *table = (struct table){n_responses, columns};
    factor->table = table;
    factor->n_statistics = n * columns->joint.n_statistics;
    factor->scratch = columns->joint.scratch;
    factor->scratch_per_step = columns->joint.scratch_per_step + dim + 1;
    factor->cost = (double)n * (columns->residuals.cost + (double)(n_responses * dim));
    return HMMC_OK;
}

/* Rows of regressors and room for residuals, in the scratch after one vector for each step.
 * The regressors are missing wherever all the responses are. */
static struct observed lay_out(const struct factor *factor, struct observed x, vec **rows)
{
    size_t dim = factor->n_features, n_responses = ((struct table *)factor->table)->n_responses;
    vec *to = *rows = x.scratch + x.n_steps;
    for (size_t t = 0; t < x.n_steps; t++, to += dim) {
        const vec *row = x.values + t * x.stride;
        vmask any = presence_of(row, n_responses).any;
        for (size_t k = n_responses; k < dim; k++)
            to[k - n_responses] = vselect(any, row[k], vsplat(NAN));
    }
    x.values = *rows, x.stride = dim, x.scratch = to;
    return x;
}

/* A residual that overflows is held at a size whose square does. */
static void find_residuals(const double *lines, size_t n_responses, size_t dim, struct observed x,
                           vec *rows)
{
    size_t n_regressors = dim - n_responses;
    for (size_t t = 0; t < x.n_steps; t++, rows += dim) {
        const double *line = lines;
        for (size_t d = 0; d < n_responses; d++) {
            vec y = x.values[t * x.stride + d], residual = y - *line++;
            for (size_t k = 0; k < n_regressors; k++)
                residual = vfma(rows[k], vsplat(-*line++), residual);
            residual = vmax(vmin(residual, vsplat(DBL_MAX)), vsplat(-DBL_MAX));
            rows[n_regressors + d] = vselect(is_present(y), residual, y);
        }
    }
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features, n_responses = table->n_responses;
    if (!has_regressors(x, n_responses, dim)) return false;
    vec *rows;
    struct observed residuals = lay_out(factor, x, &rows);
    residuals.values += dim - n_responses;
    for (size_t c = 0; c < n; c++) {
        const struct factor *normal = &table->columns[c].residuals;
        find_residuals(table->columns[c].lines, n_responses, dim, x, rows);
        normal->family->score(normal, residuals, x.scratch);
        for (size_t t = 0; t < x.n_steps; t++) scores[t * n + c] = x.scratch[t];
    }
    return true;
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    vec *rows;
    struct observed both = lay_out(factor, x, &rows);
    for (size_t c = 0, n = factor->n_columns; c < n; c++) {
        const struct factor *normal = &table->columns[c].joint;
        find_residuals(table->columns[c].lines, table->n_responses, factor->n_features, x, rows);
        for (size_t t = 0; t < x.n_steps; t++) x.scratch[t] = weights[t * n + c];
        normal->family->accumulate(normal, both, x.scratch, statistics + c * normal->n_statistics);
    }
}

const struct family KERNEL(vector_regression) = {
    .name = "vector_regression",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

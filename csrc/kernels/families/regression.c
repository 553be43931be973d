/* A Gaussian whose mean is linear in K regressors. The features are y and then the regressors.
 * A row of parameters: the intercept, K coefficients, the variance, and K centres.
 *
 * Statistics: for each column, the lower triangle, by rows, of the sum of w v v', where
 * v = (1, regressors - centres, residual). Raw moments would cancel. No score uses the centres. */
#include "family.h"

struct column {
    double intercept, scale, log_peak;
    const double *coefficients, *centres;
};

static size_t triangle(size_t side) { return side * (side + 1) / 2; }

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features, width = 2 * dim;
    if (factor->n_parameters != width) return HMMC_BAD_ARGUMENT;
    struct column *columns = arena_take(arena, n, sizeof *columns);
    double *row = arena_take(arena, n * width, sizeof *row);
    if (arena->failed) return HMMC_NO_MEMORY;
    for (size_t i = 0; i < n * width; i++)
        if (!is_finite(row[i] = parameters[i])) return HMMC_BAD_PARAMETER;
    for (size_t c = 0; c < n; c++, row += width) {
        double variance = row[dim];
        if (variance <= 0) return HMMC_BAD_PARAMETER;
        columns[c] = (struct column){row[0], sqrt(0.5) / sqrt(variance),
                                     -0.5 * (LOG_2_PI + log(variance)), row + 1, row + dim + 1};
    }
    factor->table = columns;
    factor->n_statistics = n * triangle(dim + 1);
    factor->scratch_per_step = dim + 2;
    factor->cost = 3 * (double)dim + (double)n * (12 + (double)dim);
    return HMMC_OK;
}

INLINE vec residual_of(const struct column *column, const vec *row, size_t dim)
{
    vec residual = row[0] - column->intercept;
    for (size_t d = 1; d < dim; d++)
        residual = vfma(row[d], vsplat(-column->coefficients[d - 1]), residual);
    return residual;
}

/* A missing y is marginalised out. Beside a present one, every regressor must be present. */
static bool score(const struct factor *factor, struct observed x, vec *restrict scores)
{
    const struct column *columns = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    if (!has_regressors(x, 1, dim)) return false;
    for (size_t t = 0; t < x.n_steps; t++) {
        const vec *row = x.values + t * x.stride;
        vmask present = is_present(row[0]);
        for (size_t c = 0; c < n; c++) {
            vec z = residual_of(&columns[c], row, dim) * columns[c].scale;
            /* The maximum turns the NaN of an overflow into -inf. */
            vec density = vmax(vfma(-z, z, vsplat(columns[c].log_peak)), vsplat(-INFINITY));
            scores[t * n + c] = vselect(present, density, vzero());
        }
    }
    return true;
}

/* Each step's v in the scratch, and then its weight. All are 0 where the step does not count. */
INLINE void read_terms(const struct column *column, struct observed x, size_t dim,
                       const vec *weights, size_t n_columns)
{
    vec *restrict terms = x.scratch;
    for (size_t t = 0; t < x.n_steps; t++, terms += dim + 2) {
        const vec *row = x.values + t * x.stride;
        vec weight = weights[t * n_columns];
        vmask used = is_present(row[0]) & vless(vzero(), weight);
        terms[0] = vsplat(1);
        for (size_t d = 1; d < dim; d++)
            terms[d] = vselect(used, row[d] - column->centres[d - 1], vzero());
        terms[dim] = vselect(used, residual_of(column, row, dim), vzero());
        terms[dim + 1] = vselect(used, weight, vzero());
    }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct column *columns = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    for (size_t c = 0; c < n; c++) {
        read_terms(&columns[c], x, dim, weights + c, n);
        for (size_t i = 0; i <= dim; i++)
            for (size_t j = 0; j <= i; j++) {
                vec sum = vzero();
                const vec *terms = x.scratch;
                for (size_t t = 0; t < x.n_steps; t++, terms += dim + 2)
                    sum = vfma(terms[dim + 1] * terms[i], terms[j], sum);
                *statistics++ += sum_of_lanes(sum);
            }
    }
}

const struct family KERNEL(regression) = {
    .name = "regression",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

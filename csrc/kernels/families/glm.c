/* Generalised linear models. The features are y, K inputs, perhaps an offset, and for a binomial
 * whose shape is 0 the number of trials. A row of parameters: the intercept, the shape (see glm.h),
 * the mass at 0 or else -1, K coefficients, and K centres, which no score uses.
 *
 * Statistics, for each column. With z = (1, inputs - centres), and w less the zero mass's share:
 * the sums of that share, of w, and of w times the shape's slope and its curvature; then K + 3 rows
 * of K + 1: the lower triangle of the sum of w curvature z z', and the sums of w cross z and of
 * w slope z. */
#include "glm.h"

#include "gammas.h"
#include "kernels/products.h"

#define N_LEADING 3 /* parameters before the coefficients */
#define N_SUMS 4
#define RESPONSE_SIZE (sizeof(struct response) / sizeof(vec))

struct column {
    double intercept, log_zero_mass, log_other_mass;
    struct shape shape;
    const double *coefficients, *centres;
};

struct table {
    const struct law *law;
    size_t n_inputs;
    bool has_offset, reads_trials, has_zero_mass;
    struct column *columns;
    double log_factorials[N_FACTORIALS];
};

/* Each step's response, at the start of the scratch. False if one is outside the support. */
static bool read_responses(const struct factor *factor, struct observed x)
{
    const struct table *table = factor->table;
    const double *factorials = table->log_factorials;
    enum support support = table->law->support;
    struct response *at = (struct response *)x.scratch;
    vmask bad = vmask_of(0);
    for (const vec *row = x.values; row < x.values + x.n_steps * x.stride; row += x.stride, at++) {
        vec y = at->y.x = row[0];
        if (support == COUNTS || support == SUCCESSES) {
            at->y = count_of(y, factorials);
            bad |= is_not_count(y, 0x1p52);
        } else if (support != ANY_NUMBER) {
            at->y.log_x = vlog(y);
            bool takes_zero = table->has_zero_mass || support == NOT_NEGATIVE;
            bad |= takes_zero ? vless(y, vzero()) : is_at_most(y, 0);
        }
        if (support == SUCCESSES) {
            vec n = table->reads_trials ? row[factor->n_features - 1]
                                        : vsplat(table->columns->shape.value);
            at->trials = trials_of(n, factorials), at->rest = count_of(n - y, factorials);
            bad |= is_not_count(n - y, 0x1p52);
        } else if (support == PROPORTIONS) {
            at->rest.log_x = vlog1p(-y);
            bad |= is_at_most(1 - y, 0);
        }
    }
    return !vany(bad);
}

INLINE vec predictor_of(const struct table *table, const struct column *column, const vec *row)
{
    vec sum = vsplat(column->intercept);
    for (size_t k = 0; k < table->n_inputs; k++)
        sum = vfma(row[1 + k], vsplat(column->coefficients[k]), sum);
    return table->has_offset ? sum + row[1 + table->n_inputs] : sum;
}

/* The log density with the mass at 0, and the share of it that is owed to that mass. */
static vec with_zero_mass(const struct table *table, const struct column *column, vec y,
                          vec density, vec *share)
{
    vmask zero = vequal(y, vzero());
    vec other = density + column->log_other_mass, mass = vsplat(column->log_zero_mass);
    if (table->law->support != COUNTS) {
        *share = vselect(zero, vsplat(1), vzero());
        return vselect(zero, mass, other);
    }
    vec top = vmax(other, mass), both = top + vlog1p(vexp(vmin(other, mass) - top));
    *share = vselect(zero, vexp(mass - both), vzero());
    return vselect(zero, both, other);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    if (!has_regressors(x, 1, factor->n_features) || !read_responses(factor, x)) return false;
    const struct response *at = (const struct response *)x.scratch;
    for (size_t t = 0; t < x.n_steps; t++, at++)
        for (size_t c = 0; c < factor->n_columns; c++) {
            const struct column *column = &table->columns[c];
            vec predictor = predictor_of(table, column, x.values + t * x.stride), share;
            vec density = table->law->log_density(at, predictor, &column->shape);
            /* The maximum turns the NaN of an overflow into -inf. */
            density = vmax(density, vsplat(-INFINITY));
            if (table->has_zero_mass)
                density = with_zero_mass(table, column, at->y.x, density, &share);
            *scores++ = vselect(is_present(at->y.x), density, vzero());
        }
    return true;
}

/* Adds the column's own sums. Fills a row for each step with z, and then what multiplies it. */
static void differentiate(const struct table *table, const struct column *column, struct observed x,
                          const vec *weights, size_t n_columns, vec *rows, double *statistics)
{
    const struct response *at = (const struct response *)x.scratch;
    size_t size = table->n_inputs + 1;
    vec sums[N_SUMS] = {vzero(), vzero(), vzero(), vzero()};
    struct derivatives found = {vzero(), vzero(), vzero(), vzero(), vzero()};
    for (size_t t = 0; t < x.n_steps; t++, at++, rows += 2 * size + 3) {
        const vec *row = x.values + t * x.stride;
        vec predictor = predictor_of(table, column, row), share;
        vec weight = vselect(is_present(row[0]), weights[t * n_columns], vzero());
        if (table->has_zero_mass) {
            vec density = table->law->log_density(at, predictor, &column->shape);
            with_zero_mass(table, column, row[0], vmax(density, vsplat(-INFINITY)), &share);
            sums[0] = vfma(weight, share, sums[0]);
            weight *= 1 - share;
        }
        table->law->differentiate(at, predictor, &column->shape, &found);
        vmask used = vless(vzero(), weight);
        sums[1] += weight;
        sums[2] += vselect(used, weight * found.shape_slope, vzero());
        sums[3] += vselect(used, weight * found.shape_curvature, vzero());
        vec curvature = rows[size] = vselect(used, weight * found.curvature, vzero());
        rows[0] = vsplat(1);
        for (size_t k = 1; k < size; k++) {
            vec z = rows[k] = vselect(used, row[k] - column->centres[k - 1], vzero());
            rows[size + k] = curvature * z;
        }
        rows[2 * size] = vselect(used, weight * found.cross, vzero());
        rows[2 * size + 1] = vselect(used, weight * found.slope, vzero());
    }
    for (size_t s = 0; s < N_SUMS; s++) statistics[s] += sum_of_lanes(sums[s]);
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, size = table->n_inputs + 1;
    vec *rows = x.scratch + x.n_steps * RESPONSE_SIZE;
    const struct product product = {rows + size, rows, 2 * size + 3, x.n_steps, vsplat(1)};
    double totals[BLOCK_ROWS][BLOCK_COLUMNS];
    read_responses(factor, x);
    for (size_t c = 0; c < n; c++, statistics += N_SUMS + (size + 2) * size) {
        differentiate(table, &table->columns[c], x, weights + c, n, rows, statistics);
        for (size_t top = 0; top < size + 2; top += BLOCK_ROWS) {
            size_t n_rows = smaller(BLOCK_ROWS, size + 2 - top), stop = smaller(top + n_rows, size);
            for (size_t first = 0; first < stop; first += BLOCK_COLUMNS) {
                size_t count = smaller(BLOCK_COLUMNS, stop - first);
                KERNEL(sum_products)(&product, top, n_rows, first, count, totals);
                for (size_t r = 0; r < n_rows; r++)
                    for (size_t k = 0; k < count; k++)
                        statistics[N_SUMS + (top + r) * size + first + k] += totals[r][k];
            }
        }
    }
}

static struct shape shape_of(double value)
{
    if (value == 0) return (struct shape){0};
    struct gamma_slopes slopes = KERNEL(gamma_slopes)(vsplat(value));
    return (struct shape){value, log(value), vlane(KERNEL(gamma_rests)(vsplat(value)), 0),
                          vlane(slopes.gap, 0), vlane(slopes.bend, 0)};
}

/* Whether a row is in range, and agrees with the first on what all must. */
static bool is_valid(const struct law *law, const double *row, const double *first)
{
    double shape = row[1], mass = row[2];
    if (first[2] < 0 ? mass != -1 : mass < 0 || mass > 1) return false;
    if (mass >= 0 && law->support != COUNTS && law->support != POSITIVE) return false;
    if (law->support == SUCCESSES)
        return shape == first[1] && !vany(is_not_count(vsplat(shape), 0x1p52));
    return law->support == ANY_NUMBER ? shape >= 1e-300 && shape <= 1e300 : is_positive(shape);
}

hmmc_status KERNEL(prepare_glm)(struct factor *factor, const char *name, const double *parameters,
                        struct arena *arena)
{
    static const struct family glm = {.name = "glm", .score = score, .accumulate = accumulate};
    const struct law *law = KERNEL(law_named)(name);
    size_t n = factor->n_columns, width = factor->n_parameters;
    if (!law || width < N_LEADING || (width - N_LEADING) % 2) return HMMC_BAD_ARGUMENT;
    bool reads_trials = law->support == SUCCESSES && parameters[1] == 0;
    size_t n_inputs = (width - N_LEADING) / 2;
    size_t n_offsets = factor->n_features - 1 - n_inputs - reads_trials;
    if (n_offsets > 1) return HMMC_BAD_ARGUMENT;
    if (n_inputs > MAX_FULL_FEATURES) return HMMC_TOO_LARGE;
    struct table *table = arena_take(arena, 1, sizeof *table);
    struct column *columns = arena_take(arena, n, sizeof *columns);
    double *row = arena_take(arena, n * width, sizeof *row);
    if (arena->failed) return HMMC_NO_MEMORY;
    for (size_t i = 0; i < n * width; i++)
        if (!is_finite(row[i] = parameters[i])) return HMMC_BAD_PARAMETER;
    for (size_t c = 0; c < n; c++, row += width) {
        if (!is_valid(law, row, parameters)) return HMMC_BAD_PARAMETER;
        double mass = fmax(row[2], 0);
        columns[c] = (struct column){row[0],           log(mass),       log1p(-mass),
                                     shape_of(row[1]), row + N_LEADING, row + N_LEADING + n_inputs};
    }
    table->law = law, table->n_inputs = n_inputs, table->columns = columns;
    table->has_offset = n_offsets, table->reads_trials = reads_trials;
    table->has_zero_mass = parameters[2] >= 0;
    fill_log_factorials(table->log_factorials);
    factor->family = &glm;
    factor->table = table;
    factor->n_statistics = n * (N_SUMS + (n_inputs + 3) * (n_inputs + 1));
    factor->scratch_per_step = RESPONSE_SIZE + 2 * n_inputs + 5;
    factor->cost = 20 + (double)n * (10 + law->cost + (double)n_inputs);
    return HMMC_OK;
}

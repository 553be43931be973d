/* Each row of the table is a softmax of logits that are linear in the inputs:
 *
 *     p[i][j]  is proportional to  exp(intercept[i][j] + coefficients[i][j] . inputs)
 *
 * Its statistics are the slope and the curvature that a Newton step needs: see hmmc.h. */
#include "source.h"

/* Rows are finished in groups of about this many weights, which stay in the nearest cache. */
#define GROUP 64

struct logit {
    double *terms;   /* each weight's intercept, then its coefficients */
    double *largest; /* the size of each input's coefficients */
    double *centres, *inverse_scales;
    bool is_exact;
};

static size_t triangle(size_t n) { return n * (n + 1) / 2; }

static bool read_terms(const struct source *source, const double *given, struct logit *logit)
{
    size_t n_inputs = source->n_inputs;
    bool good = true;
    for (size_t i = 0; i < source->n_rows; i++) {
        bool allows_any = false;
        for (size_t j = 0; j < source->n_columns; j++, given += 1 + n_inputs) {
            good &= fabs(given[0]) <= HMMC_MAX_WEIGHT || given[0] == -INFINITY;
            allows_any |= given[0] > -INFINITY;
            for (size_t d = 0; d < n_inputs; d++) {
                double size = fabs(given[1 + d]);
                good &= size <= DBL_MAX;
                if (size > logit->largest[d]) logit->largest[d] = size;
            }
        }
        good &= allows_any;
    }
    return good;
}

static hmmc_status read_units(struct source *source, const double *given, struct logit *logit)
{
    size_t n_inputs = source->n_inputs, width = 1 + n_inputs;
    for (size_t d = 0; d < n_inputs; d++) {
        logit->centres[d] = given[d], logit->inverse_scales[d] = 1 / given[n_inputs + d];
        if (!isfinite(given[d]) || !isfinite(logit->inverse_scales[d])) return HMMC_BAD_PARAMETER;
    }
    logit->is_exact = given[2 * n_inputs] != 0;
    size_t blocks = logit->is_exact ? triangle(source->n_columns - 1) : source->n_columns;
    if ((double)source->n_rows * (double)blocks * (double)triangle(width) > HMMC_MAX_PARAMETERS)
        return HMMC_TOO_LARGE;
    source->n_sums = source->n_weights * width + source->n_rows * blocks * triangle(width);
    source->n_statistics = source->n_sums;
    source->scratch += width + triangle(width);
    return HMMC_OK;
}

static hmmc_status prepare(struct source *source, const double *parameters, size_t n_parameters,
                           struct arena *arena)
{
    size_t n_inputs = source->n_inputs;
    if (!n_inputs || 1 + n_inputs > n_parameters / source->n_weights) return HMMC_BAD_ARGUMENT;
    size_t n_terms = source->n_weights * (1 + n_inputs);
    if (n_parameters != n_terms && n_parameters != n_terms + 2 * n_inputs + 1)
        return HMMC_BAD_ARGUMENT;
    struct logit *logit = source->prepared = arena_take(arena, 1, sizeof *logit);
    double *terms = arena_take(arena, n_terms, sizeof *terms);
    double *sizes = arena_zeros(arena, 3 * n_inputs, sizeof *sizes);
    if (arena->failed) return HMMC_NO_MEMORY;
    memcpy(terms, parameters, n_terms * sizeof *terms);
    *logit = (struct logit){terms, sizes, sizes + n_inputs, sizes + 2 * n_inputs, false};
    if (!read_terms(source, terms, logit)) return HMMC_BAD_PARAMETER;
    source->scratch = GROUP + source->n_columns;
    source->cost = (double)source->n_weights * (12 + (double)n_inputs);
    return n_parameters > n_terms ? read_units(source, parameters + n_terms, logit) : HMMC_OK;
}

/* `count` <= 4 logits side by side. Each joins the row's peak and its least that is allowed. */
INLINE void find_some(const double *terms, size_t count, const vec *inputs, size_t n_inputs,
                      vec *restrict logits, vec *peak, vec *least)
{
    vec sums[4];
    UNROLL_FOR (size_t k = 0; k < count; k++) sums[k] = vsplat(terms[k * (1 + n_inputs)]);
    for (size_t d = 0; d < n_inputs; d++)
        UNROLL_FOR (size_t k = 0; k < count; k++)
            sums[k] = vfma(inputs[d], vsplat(terms[k * (1 + n_inputs) + 1 + d]), sums[k]);
    vec highest = vsplat(-INFINITY), lowest = vsplat(INFINITY);
    UNROLL_FOR (size_t k = 0; k < count; k++)
        highest = vmax(logits[k] = sums[k], highest), lowest = least_finite(sums[k], lowest);
    *peak = vmax(highest, *peak), *least = vmin(lowest, *least);
}

/* One row's logits, less the largest. Returns the least that is allowed. */
INLINE vec find_logits(const double *terms, size_t n, const vec *inputs, size_t n_inputs,
                       vec *restrict row)
{
    vec peak = vsplat(-INFINITY), least = vsplat(INFINITY);
    size_t j = 0;
    UNROLL_FOR (size_t count = 4; count > 0; count /= 2)
        for (; j + count <= n; j += count)
            find_some(terms + j * (1 + n_inputs), count, inputs, n_inputs, row + j, &peak, &least);
    for (j = 0; j < n; j++) row[j] -= peak;
    return least - peak;
}

INLINE void take_softmax(vec *rows, size_t size, size_t n, bool as_logs, vec *scratch)
{
    vec *exps = as_logs ? scratch : rows;
    KERNEL(exp_all)(rows, size, exps);
    for (size_t first = 0; first < size; first += n) {
        vec total = exps[first];
        for (size_t j = 1; j < n; j++) total += exps[first + j];
        vec change = as_logs ? vlog(total) : 1 / total;
        for (size_t j = 0; j < n; j++)
            rows[first + j] = as_logs ? rows[first + j] - change : rows[first + j] * change;
    }
}

/* Rows of n weights. Returns the least logit that is allowed, from the largest of its row. */
INLINE vec fill_rows(const struct source *source, struct steps steps, size_t n, size_t n_inputs)
{
    const struct logit *logit = source->prepared;
    const size_t n_rows = source->n_rows;
    const vec *inputs = steps.inputs, *stop = steps.tables + steps.count * source->n_weights;
    vec least = vzero();
    size_t i = 0;
    for (vec *row = steps.tables; row < stop;) {
        vec *group = row;
        for (; row < stop && row - group < GROUP; row += n) {
            least =
                vmin(find_logits(logit->terms + i * n * (1 + n_inputs), n, inputs, n_inputs, row),
                     least);
            if (++i == n_rows) i = 0, inputs += n_inputs;
        }
        take_softmax(group, (size_t)(row - group), n, steps.are_logs, steps.scratch);
    }
    return least;
}

static vmask fill(const struct source *source, struct steps steps, struct bounds *bounds)
{
    const struct logit *logit = source->prepared;
    const size_t n = source->n_columns, n_inputs = source->n_inputs;
    vmask good = vmask_of(ALL_LANES);
    for (size_t t = 0; t < steps.count; t++) {
        vec reach = vzero();
        for (size_t d = 0; d < n_inputs; d++)
            reach = vfma(vabs(steps.inputs[t * n_inputs + d]), vsplat(logit->largest[d]), reach);
        good &= vless(reach, vsplat(HMMC_MAX_WEIGHT));
    }
    vec least = n == 2   ? fill_rows(source, steps, 2, n_inputs)
                : n == 3 ? fill_rows(source, steps, 3, n_inputs)
                : n == 4 ? fill_rows(source, steps, 4, n_inputs)
                         : fill_rows(source, steps, n, n_inputs);
    bounds->least_log = vmin(least - log_below(vsplat(2 * (double)n)), bounds->least_log);
    return good;
}

/* sums += factor * values. Returns the sums after them. */
INLINE vec *add_multiple(vec factor, const vec *values, size_t count, vec *restrict sums)
{
    for (size_t k = 0; k < count; k++) sums[k] = vfma(factor, values[k], sums[k]);
    return sums + count;
}

static void accumulate(const struct source *source, struct steps steps, const vec *pairs, vec *sums)
{
    const struct logit *logit = source->prepared;
    const size_t n = source->n_columns, width = 1 + source->n_inputs, n_products = triangle(width);
    vec *z = steps.scratch + n, *zz = z + width;
    const vec *inputs = steps.inputs, *row = steps.tables;
    for (size_t t = 0; t < steps.count; t++) {
        z[0] = vsplat(1);
        for (size_t d = 0; d + 1 < width; d++)
            z[1 + d] = (*inputs++ - logit->centres[d]) * logit->inverse_scales[d];
        for (size_t a = 0, k = 0; a < width; a++)
            for (size_t b = a; b < width; b++) zz[k++] = z[a] * z[b];

        vec *slopes = sums, *curvatures = sums + source->n_weights * width;
        for (size_t i = 0; i < source->n_rows; i++, row += n, pairs += n) {
            const vec *p = steps.are_logs ? steps.scratch : row;
            if (steps.are_logs) KERNEL(exp_all)(row, n, steps.scratch);
            vec total = vzero();
            for (size_t j = 0; j < n; j++) total += pairs[j];
            for (size_t j = 0; j < n; j++) {
                vec expected = total * p[j];
                slopes = add_multiple(pairs[j] - expected, z, width, slopes);
                if (!logit->is_exact)
                    curvatures = add_multiple(expected, zz, n_products, curvatures);
                for (size_t k = j + 1; logit->is_exact && k < n; k++)
                    curvatures = add_multiple(expected * p[k], zz, n_products, curvatures);
            }
        }
    }
}

const struct kind KERNEL(logit) = {
    .name = "logit",
    .prepare = prepare,
    .fill = fill,
    .accumulate = accumulate,
};

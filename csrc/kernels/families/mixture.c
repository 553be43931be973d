/* Mixtures of K components a column. The components are the columns of an inner factor, which
 * another family scores and accumulates.
 *
 * Statistics: the weight of each column's components in rows with some value present; then the
 * inner factor's own. */
#include "gaussian_full.h"

extern const struct family KERNEL(gaussian), KERNEL(gaussian_full);

struct table {
    struct factor inner;
    size_t n_components;
    double *log_weights;
};

/* `size` is the number of parameters of one component. */
static hmmc_status prepare_with(const struct family *family, size_t size, struct factor *factor,
                                const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, count = factor->n_parameters / (1 + size);
    if (!count || factor->n_parameters % (1 + size)) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_zeros(arena, 1, sizeof *table);
    double *log_weights = arena_take(arena, n * count, sizeof(double));
    double *rows = arena_take(arena, n * count * size, sizeof(double));
    if (arena->failed) return HMMC_NO_MEMORY;
    for (size_t c = 0; c < n; c++, parameters += factor->n_parameters) {
        if (!divide_by_sum(parameters, count, log_weights + c * count)) return HMMC_BAD_PARAMETER;
        memcpy(rows + c * count * size, parameters + count, count * size * sizeof(double));
    }
    for (size_t i = 0; i < n * count; i++) log_weights[i] = log(log_weights[i]);

    struct factor *inner = &table->inner;
    inner->family = family;
    inner->n_features = factor->n_features;
    inner->n_parameters = size;
    inner->n_columns = n * count;
    hmmc_status status = family->prepare(inner, rows, arena);
    table->n_components = count;
    table->log_weights = log_weights;
    factor->table = table;
    factor->n_statistics = n * count + inner->n_statistics;
    factor->scratch = inner->scratch;
    factor->scratch_per_step = inner->scratch_per_step + n * count + 1;
    factor->cost = inner->cost + 25 * (double)n;
    return status;
}

static hmmc_status prepare_diagonal(struct factor *factor, const double *parameters,
                                    struct arena *arena)
{
    return prepare_with(&KERNEL(gaussian), 2 * factor->n_features, factor, parameters, arena);
}

static hmmc_status prepare_full(struct factor *factor, const double *parameters,
                                struct arena *arena)
{
    size_t dim = factor->n_features;
    if (dim > factor->n_parameters / dim) return HMMC_BAD_ARGUMENT;
    return prepare_with(&KERNEL(gaussian_full), dim + dim * dim, factor, parameters, arena);
}

/* The scratch holds a flag a step, the components' scores, and then the inner factor's scratch. */
struct workspace {
    vec *is_seen, *components;
    struct observed inner;
};

INLINE struct workspace lay_out(const struct factor *inner, struct observed x)
{
    struct workspace work = {x.scratch, x.scratch + x.n_steps, x};
    work.inner.scratch = work.components + x.n_steps * inner->n_columns;
    for (size_t t = 0; t < x.n_steps; t++) {
        vmask any = presence_of(x.values + t * x.stride, inner->n_features).any;
        work.is_seen[t] = vselect(any, vsplat(1), vzero());
    }
    return work;
}

/* Turns the components' scores into weighted densities, over exp(peak) for each step and column.
 * Each stage is a loop of its own, in which many short chains overlap. */
INLINE void weigh_components(const struct factor *factor, size_t n_steps, vec *scores, vec *peaks)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, count = table->n_components, size = n_steps * n * count, i = 0;
    for (size_t t = 0; t < n_steps; t++)
        for (size_t c = 0; c < n; c++) {
            const double *log_weights = table->log_weights + c * count;
            vec *own = scores + (t * n + c) * count, top = vsplat(-DBL_MAX);
            for (size_t k = 0; k < count; k++) top = vmax(own[k] + log_weights[k], top);
            for (size_t k = 0; k < count; k++) own[k] = (own[k] + log_weights[k]) - top;
            if (peaks) peaks[t * n + c] = top;
        }
    for (; i + EXPS_TOGETHER <= size; i += EXPS_TOGETHER) vexp_each(scores + i, EXPS_TOGETHER);
    for (; i < size; i++) scores[i] = vexp(scores[i]);
}

INLINE vec sum_over(const vec *components, size_t count)
{
    vec sum = components[0];
    for (size_t k = 1; k < count; k++) sum += components[k];
    return sum;
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, count = table->n_components;
    struct workspace work = lay_out(&table->inner, x);
    if (!table->inner.family->score(&table->inner, work.inner, work.components)) return false;
    weigh_components(factor, x.n_steps, work.components, scores);
    for (size_t i = 0; i < x.n_steps * n; i++)
        work.components[i] = sum_over(work.components + i * count, count);
    for (size_t t = 0; t < x.n_steps; t++)
        for (size_t i = t * n; i < (t + 1) * n; i++)
            scores[i] = (scores[i] + vlog(work.components[i])) * work.is_seen[t];
    return true;
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    const struct factor *inner = &table->inner;
    size_t n = factor->n_columns, count = table->n_components;
    struct workspace work = lay_out(inner, x);
    inner->family->score(inner, work.inner, work.components);
    weigh_components(factor, x.n_steps, work.components, NULL);
    for (size_t t = 0; t < x.n_steps; t++)
        for (size_t c = 0; c < n; c++) {
            vec *own = work.components + (t * n + c) * count, sum = sum_over(own, count);
            vec share = weights[t * n + c] * work.is_seen[t] / vmax(sum, vsplat(1));
            for (size_t k = 0; k < count; k++) own[k] *= share;
        }
    for (size_t i = 0; i < n * count; i++) {
        vec total = vzero();
        for (size_t t = 0; t < x.n_steps; t++) total += work.components[t * n * count + i];
        statistics[i] += sum_of_lanes(total);
    }
    inner->family->accumulate(inner, work.inner, work.components, statistics + n * count);
}

const struct family KERNEL(gaussian_mixture) = {
    .name = "gaussian_mixture",
    .prepare = prepare_diagonal,
    .score = score,
    .accumulate = accumulate,
};

const struct family KERNEL(gaussian_full_mixture) = {
    .name = "gaussian_full_mixture",
    .prepare = prepare_full,
    .score = score,
    .accumulate = accumulate,
};

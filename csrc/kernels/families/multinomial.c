/* Counts of D categories, given their total n.
 *
 * Where some counts are missing, the rest are multinomial given their own total, with their
 * probabilities divided by `share`, the sum of those.
 *
 * Statistics: for each column and category, the sum of w x. A missing x counts as its
 * expectation, n p / share. */
#include "stirling.h"

struct table {
    double *probs, *log_probs;
    double log_factorials[N_FACTORIALS];
};

/* The scratch holds a step's counts, with 0 for a missing one, and then their logs. */
struct row {
    const vec *values;
    vec *counts, total;
    vmask gaps, bad;
};

static hmmc_status prepare(struct factor *factor, const double *probs, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features;
    if (factor->n_parameters != dim) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    double *values = arena_take(arena, 2 * n * dim, sizeof(double));
    if (arena->failed) return HMMC_NO_MEMORY;
    table->probs = values;
    table->log_probs = values + n * dim;
    for (size_t c = 0; c < n; c++)
        if (!divide_by_sum(probs + c * dim, dim, values + c * dim)) return HMMC_BAD_PARAMETER;
    for (size_t i = 0; i < n * dim; i++) table->log_probs[i] = log(values[i]);
    fill_log_factorials(table->log_factorials);
    factor->table = table;
    factor->n_statistics = n * dim;
    factor->scratch = 2 * dim;
    factor->scratch_per_step = 1;
    factor->cost = 12 * (double)dim + (double)n * (10 + (double)dim);
    return HMMC_OK;
}

INLINE struct row read_row(struct observed x, size_t t, size_t dim)
{
    struct row row = {x.values + t * x.stride, x.scratch, vzero(), vmask_of(0), vmask_of(0)};
    vmask complete = vmask_of(ALL_LANES);
    for (size_t d = 0; d < dim; d++) {
        row.bad |= is_not_count(row.values[d], 0x1p52);
        complete &= is_present(row.values[d]);
        row.total += row.counts[d] = vmax(row.values[d], vzero());
    }
    row.gaps = vmask_of(~vmask_bits(complete) & ALL_LANES);
    return row;
}

/* Exactly 1 for a complete row, and where nothing present is possible. */
INLINE vec share_of(struct row row, const double *probs, size_t dim)
{
    vec share = vzero();
    for (size_t d = 0; d < dim; d++)
        share += vselect(is_present(row.values[d]), vsplat(probs[d]), vzero());
    return vselect(row.gaps & vless(vzero(), share), share, vsplat(1));
}

/* log(x!) - (x log x - x) for any count. log_x is 0 where x is. */
INLINE vec rest_of(const struct table *table, vec x, vec log_x)
{
    vec small = look_up(table->log_factorials, x, N_FACTORIALS) - x * (log_x - 1);
    return vselect(vless(x, vsplat(32)), small, factorial_rest(x, log_x));
}

/* Replaces the scores of the `large` lanes: each count adds its deviance from n p / share. */
static void score_large(const struct factor *factor, struct row row, vmask large, vec *scores)
{
    const struct table *table = factor->table;
    size_t dim = factor->n_features;
    vec *log_counts = row.counts + dim, rests = rest_of(table, row.total, vlog(row.total));
    for (size_t d = 0; d < dim; d++) {
        log_counts[d] = vlog(vmax(row.counts[d], vsplat(1)));
        rests -= rest_of(table, row.counts[d], log_counts[d]);
    }
    for (size_t c = 0; c < factor->n_columns; c++) {
        const double *probs = table->probs + c * dim, *log_probs = table->log_probs + c * dim;
        vec share = share_of(row, probs, dim), log_trials = vlog(row.total) - vlog(share),
            sum = rests;
        for (size_t d = 0; d < dim; d++) {
            vec count = row.counts[d], gap = row.total * (probs[d] / share) - count;
            vec term = minus_deviance(count, gap, log_trials + log_probs[d] - log_counts[d]);
            term = vselect(vequal(count, vzero()), -gap, term);
            sum += vselect(is_present(row.values[d]), term, vzero());
        }
        scores[c] = vselect(large, sum, scores[c]);
    }
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    for (size_t t = 0; t < x.n_steps; t++, scores += n) {
        struct row row = read_row(x, t, dim);
        if (vany(row.bad)) return false;
        vec orderings = look_up(table->log_factorials, row.total, N_FACTORIALS);
        for (size_t d = 0; d < dim; d++)
            orderings -= look_up(table->log_factorials, row.counts[d], N_FACTORIALS);
        for (size_t c = 0; c < n; c++) {
            vec sum = orderings;
            for (size_t d = 0; d < dim; d++) {
                vec with = vfma(row.counts[d], vsplat(table->log_probs[c * dim + d]), sum);
                sum = vselect(vequal(row.counts[d], vzero()), sum, with);
            }
            if (vany(row.gaps)) sum -= row.total * vlog(share_of(row, table->probs + c * dim, dim));
            scores[c] = sum;
        }
        vmask large = vless(vsplat(N_FACTORIALS - 1), row.total);
        if (vany(large)) score_large(factor, row, large, scores);
    }
    return true;
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    bool gaps = content_of(x, dim) != COMPLETE;
    vec *trials = x.scratch + 2 * dim;
    for (size_t c = 0; c < n; c++) {
        const double *probs = table->probs + c * dim;
        for (size_t t = 0; gaps && t < x.n_steps; t++) {
            struct row row = read_row(x, t, dim);
            trials[t] = vmin(row.total / share_of(row, probs, dim), vsplat(1e150));
        }
        for (size_t d = 0; d < dim; d++) {
            vec sum = vzero();
            for (size_t t = 0; t < x.n_steps; t++) {
                vec count = x.values[t * x.stride + d];
                if (gaps) count = vselect(is_present(count), count, trials[t] * probs[d]);
                sum = vfma(weights[t * n + c], count, sum);
            }
            statistics[c * dim + d] += sum_of_lanes(sum);
        }
    }
}

const struct family KERNEL(multinomial) = {
    .name = "multinomial",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

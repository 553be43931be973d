/* Independent counts of successes. A row of parameters has D probabilities and then the number of
 * trials. Without that number, it is a feature of its own, after the D counts.
 *
 * Statistics: for each column and count, the sums of w, of w successes and of w failures. */
#include "counts.h"

struct chance {
    double success, failure, log_success, log_failure;
};

struct table {
    size_t n_counts;
    double n_trials; /* NaN if it is a feature */
    struct chance *chances;
    double log_factorials[N_FACTORIALS];
};

static hmmc_status prepare(struct factor *factor, const double *rows, struct arena *arena)
{
    size_t n = factor->n_columns, width = factor->n_parameters;
    size_t dim = smaller(width, factor->n_features);
    if (!dim || larger(width, factor->n_features) != dim + 1) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    struct chance *chances = arena_take(arena, n * dim, sizeof *chances);
    if (arena->failed) return HMMC_NO_MEMORY;
    double n_trials = width > dim ? rows[dim] : NAN;
    if (vany(is_not_count(vsplat(n_trials), 0x1p52))) return HMMC_BAD_PARAMETER;
    for (size_t c = 0; c < n; c++, rows += width) {
        if (width > dim && rows[dim] != n_trials) return HMMC_BAD_PARAMETER;
        for (size_t d = 0; d < dim; d++) {
            double p = rows[d];
            if (!(p >= 0 && p <= 1)) return HMMC_BAD_PARAMETER;
            chances[d * n + c] = (struct chance){p, 1 - p, log(p), log1p(-p)};
        }
    }
    table->n_counts = dim, table->n_trials = n_trials, table->chances = chances;
    fill_log_factorials(table->log_factorials);
    factor->table = table;
    factor->n_statistics = 3 * n * dim;
    factor->cost = 30 + 10 * (double)n + (double)dim * (25 + 4 * (double)n);
    return HMMC_OK;
}

INLINE vec trials_in(const struct table *table, const vec *row)
{
    return isnan(table->n_trials) ? row[table->n_counts] : vsplat(table->n_trials);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns;
    vmask bad = vmask_of(0);
    struct trials trials = trials_of(vsplat(table->n_trials), table->log_factorials);
    for (size_t t = 0; t < x.n_steps; t++, scores += n) {
        const vec *row = x.values + t * x.stride;
        if (isnan(table->n_trials))
            trials = trials_of(trials_in(table, row), table->log_factorials);
        const struct chance *k = table->chances;
        for (size_t d = 0; d < table->n_counts; d++) {
            vmask present = is_present(row[d]);
            vec rest = vmax(trials.n - row[d], vsplat(-1));
            bad |= is_not_count(row[d], 0x1p52) | (present & is_not_count(rest, 0x1p52));
            struct count yes = count_of(row[d], table->log_factorials);
            struct count no = count_of(rest, table->log_factorials);
            for (size_t c = 0; c < n; c++, k++) {
                vec term = log_side(&yes, &trials, vsplat(k->success), vsplat(k->log_success)) +
                           log_side(&no, &trials, vsplat(k->failure), vsplat(k->log_failure));
                term = vselect(present, term - trials.log_sum, vzero());
                scores[c] = d ? scores[c] + term : term;
            }
        }
    }
    return !vany(bad);
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    for (size_t c = 0, n = factor->n_columns; c < n; c++)
        for (size_t d = 0; d < table->n_counts; d++, statistics += 3) {
            vec total = vzero(), yes = vzero(), no = vzero();
            for (size_t t = 0; t < x.n_steps; t++) {
                const vec *row = x.values + t * x.stride;
                vec weight = weights[t * n + c];
                total += vselect(is_present(row[d]), weight, vzero());
                yes = vfma(weight, vmax(row[d], vzero()), yes);
                no = vfma(weight, vmax(trials_in(table, row) - row[d], vzero()), no);
            }
            statistics[0] += sum_of_lanes(total);
            statistics[1] += sum_of_lanes(yes);
            statistics[2] += sum_of_lanes(no);
        }
}

const struct family KERNEL(binomial) = {
    .name = "binomial",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

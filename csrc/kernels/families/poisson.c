/* Independent Poisson counts: log density = x log(rate) - rate - log(x!).
 *
 * For a large count those terms cancel, so it is scored by Stirling's series about x = rate.
 *
 * Statistics: for each column and feature, the sums of w and w x over present values. */
#include "stirling.h"

struct table {
    double *rates, *log_rates;
    double log_factorials[N_FACTORIALS];
};

static hmmc_status prepare(struct factor *factor, const double *rates, struct arena *arena)
{
    size_t size = factor->n_columns * factor->n_features;
    if (factor->n_parameters != factor->n_features) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    double *values = arena_take(arena, 2 * size, sizeof(double));
    if (arena->failed) return HMMC_NO_MEMORY;
    table->rates = values;
    table->log_rates = values + size;
    for (size_t i = 0; i < size; i++) {
        if (!is_finite(rates[i]) || rates[i] < 0) return HMMC_BAD_PARAMETER;
        table->rates[i] = rates[i];
        table->log_rates[i] = log(rates[i]);
    }
    fill_log_factorials(table->log_factorials);
    factor->table = table;
    factor->n_statistics = 2 * size;
    factor->cost =
        12 * (double)factor->n_features + 10 * (double)factor->n_columns + 2 * (double)size;
    return HMMC_OK;
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    vmask bad = vmask_of(0);
    for (size_t t = 0; t < x.n_steps; t++, scores += n)
        for (size_t d = 0; d < dim; d++) {
            vec count = x.values[t * x.stride + d];
            vmask present = is_present(count), zero = vequal(count, vzero());
            vmask large = vless(vsplat(N_FACTORIALS - 1), count);
            bad |= is_not_count(count, 0x1p52);
            vec log_factorial = look_up(table->log_factorials, count, N_FACTORIALS),
                log_count = vzero();
            if (RARELY(vany(large))) {
                log_count = vlog(count);
                log_factorial = vselect(large, factorial_rest(count, log_count), log_factorial);
            }
            for (size_t c = 0; c < n; c++) {
                double rate = table->rates[c * dim + d], log_rate = table->log_rates[c * dim + d];
                vec term = vselect(zero, vzero(), count * log_rate) - rate;
                if (RARELY(vany(large)))
                    term = vselect(large, minus_deviance(count, rate - count, log_rate - log_count),
                                   term);
                term = vselect(present, term - log_factorial, vzero());
                scores[c] = d ? scores[c] + term : term;
            }
        }
    return !vany(bad);
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    size_t n = factor->n_columns;
    for (size_t c = 0; c < n; c++)
        for (size_t d = 0; d < factor->n_features; d++, statistics += 2) {
            vec total = vzero(), sum = vzero();
            for (size_t t = 0; t < x.n_steps; t++) {
                vec count = x.values[t * x.stride + d], weight = weights[t * n + c];
                total += vselect(is_present(count), weight, vzero());
                sum = vfma(weight, vmax(count, vzero()), sum);
            }
            statistics[0] += sum_of_lanes(total);
            statistics[1] += sum_of_lanes(sum);
        }
}

const struct family KERNEL(poisson) = {
    .name = "poisson",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

/* Symbols: scoring is a table look-up. The table has a padded row for each symbol, and a last
 * row of ones for a missing value.
 *
 * Statistics: the expected counts, laid out like the table; the last row means nothing. */
#include "family.h"
#include "kernels/lookup.h"

struct table {
    size_t n_symbols, stride;
    double *probs, *logs;
    /* Few symbols also get a row of PANEL for each column, which is one shuffle to look up. */
    double *probs_by_column, *logs_by_column;
};

static hmmc_status prepare(struct factor *factor, const double *probs, struct arena *arena)
{
    size_t m = factor->n_parameters, n = factor->n_columns, stride = round_up(n, PANEL);
    if (factor->n_features != 1 || m == 0) return HMMC_BAD_ARGUMENT;
    size_t by_symbol = (m + 1) * stride, size = by_symbol + (m < PANEL ? n * PANEL : 0);
    struct table *table = arena_zeros(arena, 1, sizeof *table);
    double *values = arena_take(arena, size, sizeof(double));
    double *logs = arena_take(arena, size, sizeof(double));
    if (arena->failed) return HMMC_NO_MEMORY;

    vmask good = vmask_of(ALL_LANES);
    vec least = vsplat(1);
    for (size_t c = 0; c < stride; c += LANES)
        for (size_t symbol = 0; symbol < m; symbol += LANES) {
            size_t count = smaller(LANES, m - symbol);
            vec block[LANES];
            UNROLL_FOR (size_t l = 0; l < LANES; l++) {
                vec p = c + l < n ? vload_first(probs + (c + l) * m + symbol, count) : vzero();
                good &= vequal(p, vabs(p)) & vless(p, vsplat(1.001));
                least = vmin(vselect(vequal(p, vzero()), least, p), least);
                block[l] = vabs(p);
            }
            vtranspose(block);
            for (size_t l = 0; l < count; l++) vstore(values + (symbol + l) * stride + c, block[l]);
        }
    if (!vall(good)) return HMMC_BAD_PARAMETER;
    for (size_t c = 0; c < stride; c++) values[m * stride + c] = 1;
    for (size_t i = 0; i < size - by_symbol; i++)
        values[by_symbol + i] = values[smaller(i % PANEL, m) * stride + i / PANEL];
    for (size_t i = 0; i < size; i += LANES) vstore(logs + i, vlog(vload(values + i)));

    *table = (struct table){m, stride, values, logs, values + by_symbol, logs + by_symbol};
    factor->table = table;
    factor->n_statistics = by_symbol;
    factor->scratch_per_step = 1;
    factor->cost = 8 + 2.5 * (double)n;
    factor->least_log_weight = log(-vlane(vtop(-least), 0));
    return HMMC_OK;
}

/* The table's row for each lane. Adds the lanes that hold no symbol to `bad`. */
INLINE ivec row_numbers(size_t n_symbols, vec x, vmask *bad)
{
    *bad |= is_not_count(x, (double)n_symbols);
    return vintegers(vmax(vmin(x, vsplat((double)n_symbols)), vzero()));
}

/* Fills the scratch with each step's row numbers. */
INLINE bool number_rows(const struct table *table, struct observed x)
{
    vmask bad = vmask_of(0);
    size_t n_symbols = table->n_symbols;
    for (size_t t = 0; t < x.n_steps; t++)
        x.scratch[t] = vfrom_bits(row_numbers(n_symbols, x.values[t * x.stride], &bad));
    return !vany(bad);
}

INLINE void look_up_steps(const struct table *table, struct observed x, bool linear, size_t n,
                          vec *restrict out)
{
    const double *by_symbol = linear ? table->probs : table->logs;
    const double *by_column = linear ? table->probs_by_column : table->logs_by_column;
    if (table->n_symbols < PANEL && LANES > 2)
        for (size_t t = 0; t < x.n_steps; t++)
            for (size_t c = 0; c < n; c++)
                out[t * n + c] = vpick(by_column + c * PANEL, vbits(x.scratch[t]));
    else
        for (size_t t = 0; t < x.n_steps; t++)
            look_up_rows(by_symbol, table->stride, &x.scratch[t], n, out + t * n);
}

static bool look_up(const struct factor *factor, struct observed x, bool linear, vec *out)
{
    const struct table table = *(const struct table *)factor->table;
    if (!number_rows(&table, x)) return false;
    /* A constant width lets the compiler drop the shuffles of columns that are not there. */
    switch (factor->n_columns) {
    case 2: look_up_steps(&table, x, linear, 2, out); break;
    case 3: look_up_steps(&table, x, linear, 3, out); break;
    case 4: look_up_steps(&table, x, linear, 4, out); break;
    default: look_up_steps(&table, x, linear, factor->n_columns, out);
    }
    return true;
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    return look_up(factor, x, false, scores);
}

static bool weigh(const struct factor *factor, struct observed x, vec *densities)
{
    return look_up(factor, x, true, densities);
}

static bool point_to_rows(const struct factor *factor, const double *symbols, size_t n_steps,
                          bool linear, double *storage, const double **rows)
{
    const struct table table = *(const struct table *)factor->table;
    const double *values = linear ? table.probs : table.logs;
    vmask bad = vmask_of(0);
    (void)storage;
    for (size_t t = 0; t < n_steps; t += LANES) {
        size_t count = smaller(LANES, n_steps - t);
        vec numbers =
            vfrom_bits(row_numbers(table.n_symbols, vload_first(symbols + t, count), &bad));
        for (size_t l = 0; l < count; l++)
            rows[t + l] = values + index_in(&numbers, l) * table.stride;
    }
    return !vany(bad);
}

/* With few symbols, additions to one row would wait for each other. Sums each symbol apart. */
static void accumulate_few(const struct table *table, struct observed x, const vec *weights,
                           size_t n, double *counts)
{
    for (size_t symbol = 0; symbol < table->n_symbols; symbol++)
        for (size_t c = 0; c < n; c += 2) {
            size_t other = smaller(c + 1, n - 1);
            vec first = vzero(), second = vzero();
            for (size_t t = 0; t < x.n_steps; t++) {
                vmask seen = vequal(x.values[t * x.stride], vsplat((double)symbol));
                first = vselect(seen, first + weights[t * n + c], first);
                second = vselect(seen, second + weights[t * n + other], second);
            }
            counts[symbol * table->stride + c] += sum_of_lanes(first);
            if (other > c) counts[symbol * table->stride + other] += sum_of_lanes(second);
        }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *counts)
{
    const struct table table = *(const struct table *)factor->table;
    size_t n = factor->n_columns;
    if (table.n_symbols * n <= 4 * LANES) {
        accumulate_few(&table, x, weights, n, counts);
        return;
    }
    number_rows(&table, x);
    for (size_t t = 0; t < x.n_steps; t++)
        for (size_t c = 0; c < n; c += LANES) {
            vec block[LANES];
            UNROLL_FOR (size_t l = 0; l < LANES; l++)
                block[l] = c + l < n ? weights[t * n + c + l] : vzero();
            vtranspose(block);
            UNROLL_FOR (size_t l = 0; l < LANES; l++) {
                double *row = counts + index_in(&x.scratch[t], l) * table.stride + c;
                vstore(row, vload(row) + block[l]);
            }
        }
}

static void accumulate_rows(const struct factor *factor, const double *symbols, size_t n_steps,
                            const vec *weights, size_t stride, double *counts)
{
    const struct table table = *(const struct table *)factor->table;
    for (size_t t = 0; t < n_steps; t++) {
        if (!(symbols[t] >= 0 && symbols[t] < (double)table.n_symbols)) continue;
        double *row = counts + (size_t)symbols[t] * table.stride;
        for (size_t v = 0; v < stride; v++)
            vstore(row + v * LANES, vload(row + v * LANES) + weights[t * stride + v]);
    }
}

const struct family KERNEL(categorical) = {
    .name = "categorical",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
    .weigh = weigh,
    .point_to_rows = point_to_rows,
    .accumulate_rows = accumulate_rows,
};

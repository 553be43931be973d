/* Symbols: scoring is a table look-up. The table has a padded row for each symbol, and a last
 * row of ones for a missing value.
 *
 * Statistics: the expected counts, laid out like the table; the last row means nothing. */
#include "family.h"
#include "kernels/viterbi/lookup.h"

struct table {
    size_t n_symbols, stride;
    double *probs, *logs;
    /* Few symbols also get a row of PANEL for each column, which is one shuffle to look up. */
    double *probs_by_column, *logs_by_column;
};

INLINE bool is_one_vector(size_t n_symbols) { return LANES == PANEL && n_symbols < PANEL; }

static hmmc_status prepare(struct factor *factor, const double *probs, struct arena *arena)
{
    size_t m = factor->n_parameters, n = factor->n_columns, stride = round_up(n, PANEL);
    if (factor->n_features != 1 || m == 0) return HMMC_BAD_ARGUMENT;
    size_t by_symbol = (m + 1) * stride, size = by_symbol + (is_one_vector(m) ? n * PANEL : 0);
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

/* Each step's row numbers, or NULL if a value is no symbol. */
INLINE const vec *number_rows(const struct table *table, struct observed x)
{
    size_t n_symbols = table->n_symbols;
    if (x.are_integers) {
        ivec signs = vbits(vzero());
        for (size_t t = 0; t < x.n_steps; t++)
            signs |= vbits(x.values[t]) | (n_symbols - 1 - vbits(x.values[t]));
        return vall(vequal(vfrom_bits(signs >> 63 << 62), vzero())) ? x.values : NULL;
    }
    vmask bad = vmask_of(0);
    for (size_t t = 0; t < x.n_steps; t++)
        x.scratch[t] = vfrom_bits(row_numbers(n_symbols, x.values[t * x.stride], &bad));
    return vany(bad) ? NULL : x.scratch;
}

INLINE void look_up_steps(const struct table *table, const vec *numbers, size_t n_steps,
                          bool linear, size_t n, vec *restrict out)
{
    const double *by_symbol = linear ? table->probs : table->logs;
    const double *by_column = linear ? table->probs_by_column : table->logs_by_column;
    if (is_one_vector(table->n_symbols))
        for (size_t t = 0; t < n_steps; t++)
            for (size_t c = 0; c < n; c++)
                out[t * n + c] = vpick(by_column + c * PANEL, vbits(numbers[t]));
    else
        for (size_t t = 0; t < n_steps; t++)
            look_up_rows(by_symbol, round_up(n, PANEL), &numbers[t], n, out + t * n);
}

static bool look_up(const struct factor *factor, struct observed x, bool linear, vec *out)
{
    const struct table table = *(const struct table *)factor->table;
    const vec *numbers = number_rows(&table, x);
    if (!numbers) return false;
    /* A constant width lets the compiler drop the shuffles of columns that are not there. */
    switch (factor->n_columns) {
    case 2: look_up_steps(&table, numbers, x.n_steps, linear, 2, out); break;
    case 3: look_up_steps(&table, numbers, x.n_steps, linear, 3, out); break;
    case 4: look_up_steps(&table, numbers, x.n_steps, linear, 4, out); break;
    case 8: look_up_steps(&table, numbers, x.n_steps, linear, 8, out); break;
    default: look_up_steps(&table, numbers, x.n_steps, linear, factor->n_columns, out);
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

/* With few symbols, additions to one row would wait for each other. Sums each symbol apart, in
 * blocks of FEW symbols and two columns. */
#define FEW 4
static void accumulate_few(const struct table *table, const vec *numbers, size_t n_steps,
                           const vec *weights, size_t n, double *counts)
{
    for (size_t first = 0; first < table->n_symbols; first += FEW)
        for (size_t c = 0; c < n; c += 2) {
            size_t other = smaller(c + 1, n - 1);
            vec sums[2 * FEW];
            double totals[2 * FEW];
            UNROLL_FOR (size_t s = 0; s < 2 * FEW; s++) sums[s] = vzero();
            for (size_t t = 0; t < n_steps; t++) {
                vec symbol = vfrom_bits(vbits(numbers[t]) + (vbits(vsplat(INTEGER_MAGIC)) - first));
                UNROLL_FOR (size_t s = 0; s < FEW; s++) {
                    vmask seen = vequal(symbol, vsplat(INTEGER_MAGIC + (double)s));
                    vec share = vselect(seen, vsplat(1), vzero());
                    sums[2 * s] = vfma(share, weights[t * n + c], sums[2 * s]);
                    sums[2 * s + 1] = vfma(share, weights[t * n + other], sums[2 * s + 1]);
                }
            }
            UNROLL_FOR (size_t s = 0; s < 2 * FEW; s += LANES)
                vstore(totals + s, vsum_each(sums + s));
            for (size_t s = 0; s < FEW && first + s < table->n_symbols; s++) {
                double *row = counts + (first + s) * table->stride + c;
                row[0] += totals[2 * s];
                row[1] += other > c ? totals[2 * s + 1] : 0;
            }
        }
}

INLINE void accumulate_steps(const vec *numbers, size_t n_steps, const vec *weights, size_t n,
                             double *counts)
{
    for (size_t t = 0; t < n_steps; t++) {
        double *rows[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++)
            rows[l] = counts + index_in(&numbers[t], l) * round_up(n, PANEL);
        for (size_t c = 0; c < n; c += LANES) {
            vec block[LANES];
            UNROLL_FOR (size_t l = 0; l < LANES; l++)
                block[l] = c + l < n ? weights[t * n + c + l] : vzero();
            vtranspose(block);
            UNROLL_FOR (size_t l = 0; l < LANES; l++)
                vstore(rows[l] + c, vload(rows[l] + c) + block[l]);
        }
    }
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *counts)
{
    const struct table table = *(const struct table *)factor->table;
    const vec *numbers = number_rows(&table, x);
    size_t n = factor->n_columns;
    if (!numbers) return; /* only if the caller has changed the data meanwhile */
    if (round_up(table.n_symbols, FEW) * round_up(n, 2) <= 4 * LANES)
        accumulate_few(&table, numbers, x.n_steps, weights, n, counts);
    else
        accumulate_steps(numbers, x.n_steps, weights, n, counts);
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

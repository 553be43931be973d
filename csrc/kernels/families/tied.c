/* Columns that share the rows of another family, which scores each of its rows once.
 * A row of parameters is the index of the shared row, and then a copy of that row.
 *
 * Statistics: the other family's. */
#include "family.h"

struct table {
    struct factor inner;
    size_t *index;
};

/* The scratch holds the inner factor's scores or weights, and then its own scratch. */
INLINE struct observed for_inner(const struct table *table, struct observed x)
{
    x.scratch += x.n_steps * table->inner.n_columns;
    return x;
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    const struct factor *inner = &table->inner;
    if (!inner->family->score(inner, for_inner(table, x), x.scratch)) return false;
    for (size_t t = 0; t < x.n_steps; t++)
        for (size_t c = 0; c < factor->n_columns; c++)
            *scores++ = x.scratch[t * inner->n_columns + table->index[c]];
    return true;
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    const struct factor *inner = &table->inner;
    if (!inner->family->accumulate) return;
    memset(x.scratch, 0, x.n_steps * inner->n_columns * sizeof(vec));
    for (size_t t = 0; t < x.n_steps; t++)
        for (size_t c = 0; c < factor->n_columns; c++)
            x.scratch[t * inner->n_columns + table->index[c]] += *weights++;
    inner->family->accumulate(inner, for_inner(table, x), x.scratch, statistics);
}

hmmc_status KERNEL(prepare_tied)(struct factor *factor, const char *name, const double *parameters,
                         struct arena *arena)
{
    static const struct family tied = {.name = "tied", .score = score, .accumulate = accumulate};
    size_t n = factor->n_columns, size = factor->n_parameters - 1, n_rows = 0;
    if (!factor->n_parameters || strncmp(name, "tied", 4) == 0) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_zeros(arena, 1, sizeof *table);
    size_t *index = arena_take(arena, n, sizeof *index);
    bool *is_used = arena_zeros(arena, n, sizeof *is_used);
    double *rows = arena_take(arena, n * size, sizeof *rows);
    if (arena->failed) return HMMC_NO_MEMORY;
    for (size_t c = 0; c < n; c++, parameters += 1 + size) {
        double place = parameters[0];
        if (!(place >= 0 && place < (double)n && place == floor(place))) return HMMC_BAD_PARAMETER;
        size_t k = index[c] = (size_t)place;
        if (!is_used[k]) memcpy(rows + k * size, parameters + 1, size * sizeof *rows);
        if (memcmp(rows + k * size, parameters + 1, size * sizeof *rows)) return HMMC_BAD_PARAMETER;
        is_used[k] = true, n_rows = larger(n_rows, k + 1);
    }
    for (size_t k = 0; k < n_rows; k++)
        if (!is_used[k]) return HMMC_BAD_PARAMETER;

    struct factor *inner = &table->inner;
    hmmc_factor given = {name, factor->n_features, size, rows};
    hmmc_status status = KERNEL(prepare_inner)(inner, &given, n_rows, arena);
    table->index = index;
    factor->family = &tied;
    factor->table = table;
    factor->n_statistics = inner->n_statistics;
    factor->scratch = inner->scratch;
    factor->scratch_per_step = inner->scratch_per_step + n_rows;
    factor->cost = inner->cost + 10 * (double)n;
    return status;
}

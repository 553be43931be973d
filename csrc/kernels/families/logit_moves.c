/* The log probability of a move, by a softmax of logits that are linear in P inputs.
 *
 * It serves a chain over pairs of N states: column `to * N + from` is the move into this step.
 * A row of parameters: the intercept, -inf for a forbidden move, and then P coefficients.
 * A step whose first input is missing has no move into it, and scores 0. */
#include "family.h"

struct table {
    size_t n_states;
    const double *rows;
};

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = (size_t)sqrt((double)factor->n_columns), width = 1 + factor->n_features;
    if (n * n != factor->n_columns || factor->n_parameters != width) return HMMC_BAD_ARGUMENT;
    struct table *table = arena_take(arena, 1, sizeof *table);
    double *rows = arena_take(arena, n * n * width, sizeof *rows);
    if (arena->failed) return HMMC_NO_MEMORY;
    for (size_t i = 0; i < n * n * width; i++) {
        rows[i] = parameters[i];
        if (!is_finite(rows[i]) && (i % width || rows[i] != -INFINITY)) return HMMC_BAD_PARAMETER;
    }
    *table = (struct table){n, rows};
    factor->table = table;
    factor->cost = (double)(n * (25 + n * (14 + width)));
    return HMMC_OK;
}

/* The moves out of one state, at scores[to * n]. Returns the lanes in which no logit overflowed. */
INLINE vmask score_source(const double *row, size_t n, const vec *inputs, size_t dim,
                          vec *restrict scores)
{
    vec peak = vsplat(-INFINITY), total = vzero();
    vmask good = vmask_of(ALL_LANES);
    for (size_t to = 0; to < n; to++, row += n * (1 + dim)) {
        vec effect = vzero();
        for (size_t d = 0; d < dim; d++) effect = vfma(inputs[d], vsplat(row[1 + d]), effect);
        good &= vless(vabs(effect), vsplat(HMMC_MAX_WEIGHT));
        peak = vmax(scores[to * n] = effect + row[0], peak);
    }
    for (size_t to = 0; to < n; to++) total += vexp(scores[to * n] -= peak);
    vec log_total = vlog(total);
    for (size_t to = 0; to < n; to++)
        scores[to * n] = vselect(is_present(inputs[0]), scores[to * n] - log_total, vzero());
    return good & vless(vsplat(-INFINITY), peak);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    size_t n = table->n_states, dim = factor->n_features;
    vec failures = vzero();
    for (size_t t = 0; t < x.n_steps; t++, scores += n * n)
        for (size_t from = 0; from < n; from++) {
            const vec *inputs = x.values + t * x.stride;
            vmask good =
                score_source(table->rows + from * (1 + dim), n, inputs, dim, scores + from);
            failures = vselect(good, failures, vselect(is_present(inputs[0]), vsplat(1), failures));
        }
    return vall(vequal(failures, vzero()));
}

const struct family KERNEL(logit_moves) = {.name = "logit_moves", .prepare = prepare, .score = score};

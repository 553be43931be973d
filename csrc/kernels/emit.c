/* Runs a model's emission factors over a tile, in either direction.
 *
 * Families work with one observation in each lane. In the STATES layout the tile's rows are
 * dealt to the lanes in consecutive runs, and the results transposed back into rows. */
#include "batch.h"
#include "observations.h"

static struct observed read_tile(struct batch *batch, struct tile tile)
{
    const hmmc_data *data = batch->request->data;
    size_t dim = data->n_features, steps = vectors_for(batch->mode.layout, tile.n_steps);
    if (batch->mode.layout == STRETCHES) {
        /* An idle lane reads along with a busy one. */
        size_t firsts[LANES], busy = 0;
        while (!(tile.active >> busy & 1)) busy++;
        for (size_t l = 0; l < LANES; l++)
            firsts[l] = batch->pieces[tile.active >> l & 1 ? l : busy].begin + tile.first;
        read_lanes(data, firsts, steps, batch->staging, batch->observations);
    } else {
        double *staging = batch->staging;
        size_t size = tile.n_steps * dim;
        const double *rows = read_rows(data, batch->pieces->begin + tile.first, tile.n_steps, staging);
        const double *runs[LANES];
        if (steps * LANES > tile.n_steps) {
            if (rows != staging) rows = memcpy(staging, rows, size * sizeof(double));
            for (size_t i = size; i < steps * LANES * dim; i++) staging[i] = staging[i - dim];
        }
        for (size_t l = 0; l < LANES; l++) runs[l] = rows + l * steps * dim;
        interleave(runs, steps * dim, batch->observations);
    }
    return (struct observed){batch->observations, steps, dim, batch->family_scratch};
}

static struct observed features_of(const struct factor *factor, struct observed x)
{
    x.values += factor->first_feature;
    return x;
}

bool KERNEL(score_factors)(const hmmc_model *model, struct observed x, vec *scores, vec *spare)
{
    for (size_t k = 0; k < model->n_factors; k++) {
        const struct factor *factor = &model->factors[k];
        if (!factor->family->score(factor, features_of(factor, x), k ? spare : scores)) return false;
        for (size_t i = 0; k && i < x.n_steps * model->n_columns; i++) scores[i] += spare[i];
    }
    return true;
}

/* Replaces each step's scores by exp(score - its peak). Lane l has `steps[l]` real steps. */
INLINE void exponentiate(vec *restrict scores, size_t n_steps, size_t n, vec steps, vec *log_divisor,
                         vec *least)
{
    vec peaks = vzero(), lowest = vzero();
    for (size_t t = 0; t < n_steps; t++, scores += n, steps -= 1) {
        vec peak = finite_top(largest_of(STRETCHES, scores, n));
        peaks += vselect(vless(vzero(), steps), peak, vzero());
        if (n == 2) {
            /* One of the two is the peak, which needs no exp. */
            vec below = vmin(scores[0], scores[1]) - peak, density = vexp(below);
            lowest = vmin(below, lowest);
            scores[0] = vselect(vless(scores[0], peak), density, vsplat(1));
            scores[1] = vselect(vless(scores[1], peak), density, vsplat(1));
            continue;
        }
        for (size_t c = 0; c < n; c++) {
            vec below = scores[c] - peak;
            lowest = vmin(below, lowest);
            scores[c] = vexp(below);
        }
    }
    *log_divisor = peaks;
    *least = lowest;
}

static double *storage_of(struct batch *batch, struct tile tile)
{
    return batch->emissions + tile.slot * batch->model->n_columns * stretches_in(batch->mode.layout);
}

static vec *scores_of(struct batch *batch, struct tile tile)
{
    return batch->mode.layout == STRETCHES ? (vec *)storage_of(batch, tile) : batch->scores;
}

/* Puts the scores in the window, if they are not there already. */
static void keep_scores(struct batch *batch, struct tile tile)
{
    if (batch->mode.layout == STRETCHES) return;
    size_t n = batch->model->n_columns, size = vectors_for(STATES, tile.n_steps) * n;
    double *storage = storage_of(batch, tile), *runs[LANES];
    for (size_t l = 0; l < LANES; l++) runs[l] = storage + l * size;
    deinterleave(batch->scores, size, runs);
    vstore(storage + tile.n_steps * n, vzero());
    for (size_t t = 0; t < tile.n_steps; t++) batch->emission_rows[tile.slot + t] = storage + t * n;
}

/* The model's only factor, or NULL. */
static const struct factor *sole_factor(const struct batch *batch)
{
    return batch->model->n_factors == 1 ? batch->model->factors : NULL;
}

static const double *rows_of(struct batch *batch, struct tile tile)
{
    size_t first = batch->pieces->begin + tile.first;
    return read_rows(batch->request->data, first, tile.n_steps, batch->staging);
}

static bool point_to_rows(struct batch *batch, struct tile tile, bool linear)
{
    const struct factor *factor = sole_factor(batch);
    double *storage = storage_of(batch, tile);
    vstore(storage + tile.n_steps * factor->n_columns, vzero());
    return factor->family->point_to_rows(factor, rows_of(batch, tile), tile.n_steps, linear, storage,
                                         batch->emission_rows + tile.slot);
}

bool KERNEL(emit_logs)(struct batch *batch, struct tile tile)
{
    const struct factor *sole = sole_factor(batch);
    if (batch->mode.layout == STATES && sole && sole->family->point_to_rows)
        return point_to_rows(batch, tile, false);
    struct observed x = read_tile(batch, tile);
    if (!KERNEL(score_factors)(batch->model, x, scores_of(batch, tile), batch->factor_scores))
        return false;
    keep_scores(batch, tile);
    return true;
}

bool KERNEL(emit_scaled)(struct batch *batch, struct tile tile, vec *log_divisor, vec *least)
{
    enum layout layout = batch->mode.layout;
    const struct factor *sole = sole_factor(batch);
    vec *scores = scores_of(batch, tile);
    if (sole && sole->family->weigh) {
        *log_divisor = vzero();
        *least = vsplat(sole->least_log_weight);
        return layout == STATES ? point_to_rows(batch, tile, true)
                                : sole->family->weigh(sole, read_tile(batch, tile), scores);
    }
    struct observed x = read_tile(batch, tile);
    if (!KERNEL(score_factors)(batch->model, x, scores, batch->factor_scores)) return false;
    size_t n = batch->model->n_columns;
    vec steps = (double)tile.n_steps - lane_numbers() * (double)(layout == STATES ? x.n_steps : 0);
    switch (n) {
    case 2: exponentiate(scores, x.n_steps, 2, steps, log_divisor, least); break;
    case 3: exponentiate(scores, x.n_steps, 3, steps, log_divisor, least); break;
    case 4: exponentiate(scores, x.n_steps, 4, steps, log_divisor, least); break;
    default: exponentiate(scores, x.n_steps, n, steps, log_divisor, least);
    }
    *log_divisor = sum_of(layout, *log_divisor);
    *least = -top_of(layout, -*least);
    keep_scores(batch, tile);
    return true;
}

/* Deals rows of weights to the lanes as read_tile deals observations, with 0 for the padding. */
static const vec *deal_weights(struct batch *batch, struct tile tile, struct rows weights)
{
    size_t steps = vectors_for(STATES, tile.n_steps);
    for (size_t i = tile.n_steps * weights.stride; i < steps * LANES * weights.stride; i++)
        weights.values[i] = vzero();
    for (size_t t = 0; t < steps; t++) {
        const double *runs[LANES];
        for (size_t l = 0; l < LANES; l++)
            runs[l] = (const double *)(weights.values + (l * steps + t) * weights.stride);
        interleave(runs, weights.count, batch->scores + t * weights.count);
    }
    return batch->scores;
}

void KERNEL(accumulate_emissions)(struct batch *batch, struct tile tile, struct rows weights)
{
    const hmmc_model *model = batch->model;
    const struct factor *sole = sole_factor(batch);
    double *statistics = batch->request->counts->statistics;
    bool by_rows = batch->mode.layout == STATES;
    if (by_rows && sole && sole->family->accumulate_rows) {
        sole->family->accumulate_rows(sole, rows_of(batch, tile), tile.n_steps, weights.values,
                                      weights.stride, statistics);
        return;
    }
    struct observed x = read_tile(batch, tile);
    const vec *by_lane = by_rows ? deal_weights(batch, tile, weights) : weights.values;
    for (size_t k = 0; k < model->n_factors; k++) {
        const struct factor *factor = &model->factors[k];
        if (factor->family->accumulate)
            factor->family->accumulate(factor, features_of(factor, x), by_lane,
                                       statistics + factor->first_statistic);
    }
}

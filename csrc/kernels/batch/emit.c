/* Runs a model's emission factors over a tile, in either direction.
 *
 * Families work with one observation in each lane. In the STATES layout the tile's rows are
 * dealt to the lanes in consecutive runs, and the results transposed back into rows. */
#include "batch.h"
#include "dealing.h"
#include "scaling.h"

INLINE void deal_observations(struct batch *batch, struct tile tile, struct dealt *dealt)
{
    const hmmc_data *data = batch->request->data;
    if (batch->mode.layout == STATES) {
        deal_rows(data, batch->pieces->begin + tile.first, tile.n_steps, batch->staging, dealt);
        return;
    }
    dealt->data = *data;
    dealt->n_steps = tile.n_steps;
    find_rows(batch, tile, dealt->firsts);
}

/* Fills the batch's observations, and returns whether they are the bits of integers. */
static bool read_values(struct batch *batch, const struct dealt *dealt, size_t first, size_t count)
{
    const hmmc_data *data = &dealt->data;
    const struct factor *sole = batch->sole;
    bool as_integers =
        sole && sole->family->weigh && data->type == HMMC_INT64 && is_contiguous(data);
    if (as_integers) {
        const double *runs[LANES];
        for (size_t l = 0; l < LANES; l++)
            runs[l] = (const double *)data->values + dealt->firsts[l] + first;
        interleave(runs, count, (ptrdiff_t)count, batch->observations);
    } else {
        KERNEL(
            read_lanes)(data, dealt->firsts, first, count, 1, batch->staging, batch->observations);
    }
    return as_integers;
}

/* Up to `most` steps, from step `first`. */
INLINE struct observed read_steps(struct batch *batch, const struct dealt *dealt, size_t first,
                                  size_t most)
{
    size_t count = smaller(most, dealt->n_steps - first);
    bool are_integers = read_values(batch, dealt, first, count);
    return (struct observed){batch->observations, count, batch->model->n_features,
                             batch->family_scratch, are_integers};
}

INLINE struct observed read_tile(struct batch *batch, struct tile tile)
{
    struct dealt dealt;
    deal_observations(batch, tile, &dealt);
    return read_steps(batch, &dealt, 0, dealt.n_steps);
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
        if (!factor->family->score(factor, features_of(factor, x), k ? spare : scores))
            return false;
        for (size_t i = 0; k && i < x.n_steps * model->n_columns; i++) scores[i] += spare[i];
    }
    return true;
}

static double *storage_of(struct batch *batch, struct tile tile)
{
    if (!batch->keeps_emissions) return batch->emissions;
    return batch->emissions + tile.slot * batch->n_places * stretches_in(batch->mode.layout);
}

static vec *scores_of(struct batch *batch, struct tile tile)
{
    return batch->mode.layout == STRETCHES ? (vec *)storage_of(batch, tile) : batch->scores;
}

/* Puts the scores in the window, if they are not there already. */
static void keep_scores(struct batch *batch, struct tile tile)
{
    if (batch->mode.layout == STRETCHES) return;
    size_t n = batch->n_places, size = vectors_for(STATES, tile.n_steps) * n;
    double *storage = storage_of(batch, tile), *runs[LANES];
    for (size_t l = 0; l < LANES; l++) runs[l] = storage + l * size;
    deinterleave(batch->scores, size, 0, runs);
    vstore(storage + tile.n_steps * n, vzero());
    for (size_t t = 0; t < tile.n_steps; t++) batch->emission_rows[tile.slot + t] = storage + t * n;
}

/* The scores of some steps, from step `first` of the lanes' rows, with their labels' mask. */
static bool score_labelled(struct batch *batch, struct tile tile, const struct dealt *dealt,
                           size_t first, struct observed x, vec *scores)
{
    if (!KERNEL(score_factors)(batch->model, x, batch->unmasked, batch->factor_scores)) return false;
    bool by_rows = batch->mode.layout == STATES;
    size_t rows[LANES], base = by_rows ? batch->pieces->begin + tile.first : 0;
    for (size_t l = 0; l < LANES; l++) rows[l] = base + dealt->firsts[l] + first;
    KERNEL(mask_scores)(batch, rows, by_rows ? base + tile.n_steps - 1 : SIZE_MAX, x.n_steps,
                batch->unmasked, scores);
    return true;
}

/* Scores a tile a few steps at a time, so that their features stay in the nearest cache.
 * With `scaling`, turns the scores into densities. */
static bool score_tile(struct batch *batch, struct tile tile, struct scaling *scaling)
{
    size_t n = batch->n_places;
    const struct factor *sole = batch->sole;
    struct dealt dealt;
    deal_observations(batch, tile, &dealt);
    for (size_t first = 0; first < dealt.n_steps; first += batch->scoring_steps) {
        struct observed x = read_steps(batch, &dealt, first, batch->scoring_steps);
        vec *scores = scores_of(batch, tile) + first * n;
        if (sole ? !sole->family->score(sole, x, scores)
            : batch->request->data->labels
                ? !score_labelled(batch, tile, &dealt, first, x, scores)
                : !KERNEL(score_factors)(batch->model, x, scores, batch->factor_scores))
            return false;
        switch (scaling ? n : 0) {
        case 0: break;
        case 2: exponentiate(scores, x.n_steps, 2, scaling); break;
        case 3: exponentiate(scores, x.n_steps, 3, scaling); break;
        case 4: exponentiate(scores, x.n_steps, 4, scaling); break;
        default: exponentiate(scores, x.n_steps, n, scaling);
        }
    }
    keep_scores(batch, tile);
    return true;
}

static const double *rows_of(struct batch *batch, struct tile tile)
{
    size_t first = batch->pieces->begin + tile.first;
    return KERNEL(read_rows)(batch->request->data, first, tile.n_steps, batch->staging);
}

/* Points at the caller's own rows of scores, if they and the values read beyond them are sound. */
static bool point_in_place(struct batch *batch, struct tile tile)
{
    const hmmc_data *data = batch->request->data;
    size_t n = data->n_features, first = batch->pieces->begin + tile.first, size = tile.n_steps * n;
    if (data->type != HMMC_FLOAT64 || !is_contiguous(data) ||
        (data->n_rows - first) * n < size + 2 * LANES)
        return false;
    const double *values = (const double *)data->values + first * n;
    vmask good = vmask_of(ALL_LANES);
    for (size_t i = 0; i < size + LANES; i += LANES)
        good &= vless(vload(values + i), vsplat(HMMC_MAX_WEIGHT));
    for (size_t t = 0; t < tile.n_steps; t++) batch->emission_rows[tile.slot + t] = values + t * n;
    return vall(good);
}

static bool point_to_rows(struct batch *batch, struct tile tile, bool linear)
{
    const struct factor *factor = batch->sole;
    if (factor->family->is_identity && point_in_place(batch, tile)) return true;
    double *storage = storage_of(batch, tile);
    vstore(storage + tile.n_steps * factor->n_columns, vzero());
    return factor->family->point_to_rows(factor, rows_of(batch, tile), tile.n_steps, linear,
                                         storage, batch->emission_rows + tile.slot);
}

bool KERNEL(emit_logs)(struct batch *batch, struct tile tile)
{
    const struct factor *sole = batch->sole;
    if (batch->mode.layout == STATES && sole && sole->family->point_to_rows)
        return point_to_rows(batch, tile, false);
    return score_tile(batch, tile, NULL);
}

/* One stretch of given scores needs no dealing: each row is scaled where it lies. False, with
 * `result` unchanged, if one is missing or bad. */
static bool scale_rows(struct batch *batch, struct tile tile, struct scaling *result)
{
    const size_t n = batch->n_places, last = n - LANES;
    const bool is_long = n >= 4 * EXPS_TOGETHER * LANES;
    const double *row = rows_of(batch, tile);
    double *first = storage_of(batch, tile), *storage = first;
    struct scaling scaling = *result;
    for (size_t t = 0; t < tile.n_steps; t++, row += n, storage += n) {
        vec peak;
        if (!find_row_peak(row, n, &scaling, &peak)) return false;
        batch->emission_rows[tile.slot + t] = storage;
        if (is_long) {
            exponentiate_row(row, n, peak, storage);
            continue;
        }
        for (size_t c = 0; c < last; c += LANES) {
            fetch_ahead(row + c, 128 * PANEL);
            vstore(storage + c, vload(row + c) - peak);
        }
        vstore(storage + last, vload(row + last) - peak);
    }
    vstore(storage, vzero());
    if (!is_long) KERNEL(exp_all)(first, vectors_for(STATES, tile.n_steps * n), first);
    scaling.log_divisor = vselect(vmask_of(1), scaling.log_divisor, vzero());
    *result = scaling;
    return true;
}

bool KERNEL(emit_scaled)(struct batch *batch, struct tile tile, vec *log_divisor, vec *least)
{
    enum layout layout = batch->mode.layout;
    const struct factor *sole = batch->sole;
    if (sole && sole->family->weigh) {
        *log_divisor = vzero();
        *least = vsplat(sole->least_log_weight);
        return layout == STATES
                   ? point_to_rows(batch, tile, true)
                   : sole->family->weigh(sole, read_tile(batch, tile), scores_of(batch, tile));
    }
    size_t lanes_apart = layout == STATES ? vectors_for(STATES, tile.n_steps) : 0;
    struct scaling scaling = {vzero(), vzero(),
                              (double)tile.n_steps - lane_numbers() * (double)lanes_apart,
                              batch->model->transitions.least_share == 0};
    bool by_rows =
        layout == STATES && sole && sole->family->is_identity && batch->n_places >= 2 * PANEL;
    if (!(by_rows && scale_rows(batch, tile, &scaling)) && !score_tile(batch, tile, &scaling))
        return false;
    *log_divisor = sum_of(layout, scaling.log_divisor);
    *least = -top_of(layout, -scaling.least);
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
        interleave(runs, weights.count, 0, batch->scores + t * weights.count);
    }
    return batch->scores;
}

void KERNEL(accumulate_emissions)(struct batch *batch, struct tile tile, struct rows weights)
{
    const hmmc_model *model = batch->model;
    const struct factor *sole = batch->sole;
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

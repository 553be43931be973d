/* Sizes a batch's tiles and window, and carves its arrays from one allocation. */
#include "batch.h"

#define CACHED_BYTES ((size_t)256 << 10)
/* A tile's tables should stay in the nearest cache, but a short tile's edges cost time too. */
#define TABLES_VECTORS 384
#define MOST_TABLES_VECTORS 4096

static size_t clamp(size_t x, size_t least, size_t most) { return larger(least, smaller(x, most)); }

/* Hands out aligned arrays, or only measures while `base` is NULL. */
struct carver {
    char *base;
    double used; /* a double, so that an absurd total cannot wrap around */
};

static void *carve(struct carver *carver, size_t count, size_t n_vectors)
{
    void *array = carver->base ? carver->base + (size_t)carver->used : NULL;
    carver->used += (double)count * (double)n_vectors * sizeof(vec);
    return array;
}

/* Numbers with a guard before them. */
static vec *carve_numbers(struct carver *carver, const struct batch *batch, size_t count)
{
    vec *guard = carve(carver, 1, GUARD);
    for (size_t v = 0; guard && v < GUARD; v++) guard[v] = vzero();
    return carve(carver, count, batch->row);
}

static void choose_places(struct batch *batch)
{
    const hmmc_model *model = batch->model;
    bool has_labels = batch->request->data->labels, by_state = has_labels && !model->emits_by_owner;
    batch->places = by_state ? NULL : model->columns;
    batch->n_places = by_state ? model->n_states : model->n_columns;
    batch->sole = model->n_factors == 1 && !has_labels ? model->factors : NULL;
}

static size_t steps_for_tables(const struct source *source, enum layout layout)
{
    size_t size = source->n_weights + (source->kind->is_in_place ? 0 : source->n_inputs);
    size_t least = clamp(MOST_TABLES_VECTORS / size, 1, layout == STRETCHES ? 4 : 2);
    size_t steps = larger(TABLES_VECTORS / size, least);
    return steps > LANES ? steps / LANES * LANES : steps;
}

static void choose_sizes(struct batch *batch, enum number number, enum layout layout)
{
    const hmmc_model *model = batch->model;
    enum structure structure = model->transitions.structure;
    size_t n = model->n_states, n_vectors = vectors_for(layout, n);
    bool small = n <= MAX_FIXED && !batch->places && !model->source;
    batch->mode = (struct mode){number, layout, small ? n : 0};
    batch->step_cycles = step_cost(batch->request, layout) + paths_cost(batch->request->job);
    batch->advance = KERNEL(choose_advance)(structure, number, layout);

    size_t plane = n_vectors + (structure_in(layout, structure) == BANDED ? GUARD : 0);
    batch->shape = (struct shape){n, n_vectors, plane};
    /* An odd number of lines spreads the steps of a tile over the sets of the cache. But a step's
     * guard is also the next one's, so nothing may lie between them. */
    batch->row = plane * (number == WIDE ? 2 : 1);
    if (n_vectors >= 16 && plane == n_vectors)
        batch->row = round_up(batch->row, PANEL / LANES) | PANEL / LANES;

    size_t width = larger(n, model->n_columns) + model->n_features;
    size_t vector_steps =
        layout == STRETCHES ? clamp(8448 / width, 4, 64) : clamp(4096 / width, 1, 32);
    if (model->source)
        vector_steps = smaller(vector_steps, steps_for_tables(model->source, layout));
    batch->scoring_steps =
        clamp(320 / (model->n_columns + model->n_features) / 8 * 8, 8, MOST_SCORING_STEPS);
    size_t rows_a_vector = layout == STATES ? LANES : 1;
    batch->tile_steps = smaller(vector_steps * rows_a_vector, round_up(batch->longest, LANES));

    /* Beyond the budget, the window and the checkpoints share the memory equally. */
    const struct family *sole = batch->sole ? batch->sole->family : NULL;
    size_t numbers = batch->row, emissions = vectors_for(layout, batch->n_places);
    bool keeps_pointers = (structure != DENSE || model->source) && !batch->forward_only &&
                          batch->request->job->algorithm == HMMC_VITERBI;
    batch->backpointer_bytes = keeps_pointers ? larger(KERNEL(backpointer_bytes)(model, layout), 1) : 0;
    batch->keeps_emissions = !(layout == STATES && sole && sole->weigh);
    if (keeps_pointers) {
        /* Tracing back needs only the path's own emissions, and can score them again. */
        numbers = batch->backpointer_bytes / sizeof(vec) + 1;
        batch->keeps_emissions &=
            !(sole && sole->is_identity) &&
            (numbers + emissions + 2) * sizeof(vec) <= WINDOW_BYTES / batch->longest;
    }
    size_t step_bytes = (numbers + (batch->keeps_emissions ? emissions : 0) + 2) * sizeof(vec);
    double balanced =
        sqrt((double)batch->longest * (double)(batch->row * sizeof(vec)) / (double)step_bytes);
    size_t window = smaller(larger(WINDOW_BYTES / step_bytes, (size_t)balanced), batch->longest);
    bool keeps = !batch->forward_only && looks_back(batch->request->job->algorithm);
    batch->window_steps = larger(keeps ? window : 0, batch->tile_steps);
    batch->is_large = keeps && window * step_bytes > CACHED_BYTES && !keeps_pointers;
}

static void carve_tables(struct batch *batch, struct carver *carver)
{
    const struct source *source = batch->model->source;
    const size_t n_moves = batch->model->transitions.n_moves, size = source->n_weights;
    const enum layout layout = batch->mode.layout;
    const size_t steps = vectors_for(layout, batch->tile_steps);
    struct tables *tables = &batch->tables;
    tables->move = (struct move){batch->model, batch->mode, batch->shape, NULL};
    bool is_small = source->form == &KERNEL(full_form) && batch->shape.n_states > 1 &&
                    batch->shape.n_states <= MAX_SMALL_TABLE;
    tables->is_small =
        is_small && layout == STRETCHES && batch->mode.number == SCALED && !batch->places;
    tables->n_counts = tables->n_sums = 0;
    if (batch->counts_pairs && n_moves)
        tables->n_counts =
            n_moves / source->counts_a_row * vectors_for(layout, source->counts_a_row);
    if (batch->counts_pairs && batch->request->job->transition_statistics)
        tables->n_sums = source->n_sums;

    tables->by_lane = carve(carver, steps, size);
    tables->inputs =
        source->kind->is_in_place ? tables->by_lane : carve(carver, steps, source->n_inputs);
    tables->levels = carve(carver, 1, steps);
    tables->scratch = carve(carver, 1, source->scratch);
    tables->staging = carve(carver, 1, steps * larger(size, source->n_inputs) + 1);
    tables->harmless = carve(carver, 1, vectors_for(STATES, size) + 1);
    tables->ways = carve(carver, 1, vectors_for(STATES, batch->shape.n_states));
    tables->choices = carve(carver, 2, batch->shape.n_vectors);
    tables->pairs = carve(carver, batch->counts_pairs, steps * size + 1);
    tables->counts = carve(carver, 1, tables->n_counts);
    tables->sums = carve(carver, 1, tables->n_sums);
}

static void carve_arrays(struct batch *batch, struct carver *carver)
{
    const hmmc_model *model = batch->model;
    enum layout layout = batch->mode.layout;
    hmmc_algorithm algorithm = batch->forward_only ? HMMC_SCORE : batch->request->job->algorithm;
    size_t tile = batch->tile_steps, window = batch->window_steps, columns = model->n_columns;
    size_t vector_steps = vectors_for(layout, tile), n_vectors = batch->shape.n_vectors;
    size_t scratch = 0;
    for (size_t k = 0; k < model->n_factors; k++) {
        const struct factor *factor = &model->factors[k];
        scratch = larger(scratch, factor->scratch + vector_steps * factor->scratch_per_step);
    }
    carve(carver, 1, sizeof *batch / sizeof(vec) + 1);
    batch->predicted = carve_numbers(carver, batch, 1);
    batch->beta = carve_numbers(carver, batch, 2); /* also scratch for any WIDE vector */
    batch->ratio = carve_numbers(carver, batch, 1);
    batch->opening = carve_numbers(carver, batch, 1);
    batch->closing = carve_numbers(carver, batch, 1);
    batch->spread = carve(carver, 1, n_vectors);

    size_t width =
        larger(larger(model->n_features, model->n_states), larger(columns, model->n_owners));
    bool has_probs =
        algorithm == HMMC_PREDICT || algorithm == HMMC_FILTER || algorithm == HMMC_SMOOTH;
    batch->staging = carve(carver, vector_steps, width);
    batch->observations = carve(carver, vector_steps, model->n_features);
    batch->scores =
        carve(carver, layout == STATES ? vector_steps : 0, larger(columns, batch->n_places));
    batch->unmasked = carve(carver, batch->request->data->labels ? vector_steps : 0, columns);
    batch->factor_scores = carve(carver, model->n_factors > 1 ? vector_steps : 0, columns);
    batch->family_scratch = carve(carver, 1, scratch);
    batch->predictions = algorithm == HMMC_PREDICT ? carve(carver, tile, batch->row) : NULL;
    batch->ratios = carve_numbers(carver, batch, algorithm == HMMC_SMOOTH ? tile : 0);
    for (size_t t = 0; batch->ratios && algorithm == HMMC_SMOOTH && t < tile; t++)
        clear_guards(batch->mode.number, batch->shape, batch->ratios + t * batch->row);
    batch->probs = carve(carver, has_probs ? tile : 0, n_vectors);
    batch->column_probs = carve(carver, has_probs && (model->columns || model->owners) ? tile : 0,
                                vectors_for(layout, larger(columns, model->n_owners)));
    if (model->source) carve_tables(batch, carver);
    batch->path = carve(carver, 1, vector_steps);
    size_t own_bytes = algorithm == HMMC_SAMPLE ? KERNEL(sampling_bytes)(model)
                       : algorithm == HMMC_BEST_PATHS
                           ? KERNEL(k_best_bytes)(model, batch->request->job->n_paths)
                           : 0;
    batch->scratch = carve(carver, 1, round_up(own_bytes, sizeof(vec)) / sizeof(vec));

    batch->checkpoints =
        carve(carver, looks_back(algorithm) ? batch->longest / window + 1 : 0, batch->row);
    batch->shifts = carve(carver, 1, window);
    batch->emission_rows = carve(carver, 1, vectors_for(STATES, window));
    batch->alphas = carve_numbers(
        carver, batch,
        (has_probs || looks_back(algorithm)) && !batch->backpointer_bytes ? window : 1);
    batch->backpointers =
        batch->backpointer_bytes
            ? carve(carver, 1, window * batch->backpointer_bytes / sizeof(vec) + 1)
            : NULL;
    carve(carver, 1, GUARD);
    /* In STATES a tile is written in whole vectors of rows, and read a vector beyond its end. */
    batch->emissions = carve(
        carver, vectors_for(layout, batch->keeps_emissions ? window : tile) + 2, batch->n_places);
}

struct batch *
KERNEL(lay_out_batch)(const struct request *request, enum number number, enum layout layout,
                            size_t longest, struct worker *worker)
{
    struct batch *old = worker->batch;
    if (old && old->mode.number == number && old->mode.layout == layout &&
        old->longest >= longest && old->forward_only == request->forward_only) {
        old->request = request;
        return old;
    }
    struct batch batch;
    batch.request = request;
    batch.model = request->model;
    batch.longest = longest;
    batch.forward_only = request->forward_only;
    batch.counts_pairs = request->model->source && !request->forward_only &&
                         (request->job->move_counts || request->job->pair_probs);
    batch.tables.is_small = false;
    choose_places(&batch);
    choose_sizes(&batch, number, layout);

    struct carver carver = {NULL, 0};
    carve_arrays(&batch, &carver);
    if (carver.used > (double)(SIZE_MAX / 4)) return NULL;
    worker->batch = NULL;
    if ((double)worker->bytes < carver.used) {
        arena_free(&worker->arena);
        worker->memory = arena_take(&worker->arena, (size_t)carver.used, 1);
        worker->bytes = worker->memory ? (size_t)carver.used : 0;
        if (!worker->memory) return NULL;
    }
    carver = (struct carver){worker->memory, 0};
    carve_arrays(&batch, &carver);
    worker->batch = worker->memory;
    *worker->batch = batch;
    return worker->batch;
}

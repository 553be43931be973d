/* Lays a stream out in the caller's memory. */
#include "stream.h"

/* Hands out arrays, or only measures while `base` is NULL. */
static vec *take(vec *base, size_t *used, size_t n_vectors)
{
    vec *array = base ? base + *used : NULL;
    *used += n_vectors;
    return array;
}

static void lay_out_table(struct stream *stream, const struct source *source, vec *base,
                          size_t *used)
{
    struct table *table = &stream->table;
    stream->head.inputs = (double *)take(base, used, vectors_for(STATES, source->n_inputs));
    table->inputs = take(base, used, source->n_inputs);
    table->by_lane = take(base, used, source->n_weights);
    table->scratch = take(base, used, source->scratch);
    table->choices = take(base, used, 2 * stream->shape.n_vectors);
    table->weights = (double *)(stream->mode.layout == STRETCHES
                                    ? table->by_lane
                                    : take(base, used, vectors_for(STATES, source->n_weights) + 1));
}

static size_t lay_out(const hmmc_model *model, enum layout layout, void *memory)
{
    const struct transitions *transitions = &model->transitions;
    size_t n = model->n_states, n_vectors = vectors_for(layout, n), scratch = 0;
    size_t guard = structure_in(layout, transitions->structure) == BANDED ? GUARD : 0;
    for (size_t k = 0; k < model->n_factors; k++)
        scratch = larger(scratch, model->factors[k].scratch + model->factors[k].scratch_per_step);
    const struct source *source = model->source;
    size_t table_size = source ? source->n_inputs + source->n_weights + source->scratch : 0;
    if ((double)scratch + 16.0 * (double)(n + model->n_columns + model->n_features) +
            2.0 * (double)table_size >
        (double)(SIZE_MAX / 256))
        return 0;

    struct stream stream = {
        .mode = {WIDE, layout, n <= MAX_FIXED && !source ? n : 0},
        .shape = {n, n_vectors, n_vectors + guard},
        .least_level = log2(FLOOR) - SCALE + 1 - transitions->least_log_weight * LOG2_E,
        .may_scale = transitions->most_growth <= MOST_SCALED_GROWTH,
    };
    size_t used = sizeof stream / sizeof(vec) + 1 + guard, plane = stream.shape.plane;
    stream.belief = take(memory, &used, 2 * plane);
    stream.scaled = take(memory, &used, 2 * plane);
    stream.predicted = take(memory, &used, 2 * plane);
    stream.alpha = take(memory, &used, 2 * plane);
    stream.state_numbers = take(memory, &used, layout == STATES ? plane : 0);
    stream.spread = take(memory, &used, n_vectors);
    stream.records = take(memory, &used, layout == STRETCHES ? 2 * n + RECORD_TAIL : 0);
    stream.observation = take(memory, &used, model->n_features);
    if (source) lay_out_table(&stream, source, memory, &used);
    stream.scores = take(memory, &used, model->n_columns);
    stream.factor_scores = take(memory, &used, model->n_factors > 1 ? model->n_columns : 0);
    stream.family_scratch = take(memory, &used, scratch);
    if (!memory) return used * sizeof(vec);

    memset(memory, 0, used * sizeof(vec));
    for (size_t v = 0; v < n_vectors; v++) put(WIDE, stream.shape, stream.belief, v, zero_of(WIDE));
    for (size_t v = 0; layout == STATES && v < n_vectors; v++)
        stream.state_numbers[v] = lane_numbers() + (double)(v * LANES);
    for (enum number number = SCALED; number <= MAX_PLUS; number++)
        stream.advance[number] = KERNEL(choose_advance)(transitions->structure, number, layout);
    stream.head.model = model;
    stream.head.belief = (double *)stream.belief;
    stream.head.plane = plane * LANES;
    stream.observed =
        (struct observed){stream.observation, 1, model->n_features, stream.family_scratch, false};
    KERNEL(choose_step)(&stream);
    memcpy(memory, &stream, sizeof stream);
    return used * sizeof(vec);
}

const struct stepper KERNEL(stepper) = {
    .lay_out = lay_out,
    .drive = KERNEL(drive),
    .predict = KERNEL(predict),
    .step_bank = KERNEL(step_bank),
    .bank_probs = KERNEL(bank_probs),
    .link = KERNEL(link),
    .look_back = KERNEL(look_back),
    .score = KERNEL(score_row),
    .open_paths = KERNEL(open_paths),
    .extend_paths = KERNEL(extend_paths),
    .predict_paths = KERNEL(predict_paths),
    .best_path = KERNEL(best_path),
};

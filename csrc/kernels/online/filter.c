/* Filtering steps: one stream with its states across the lanes, or a bank with a stream in each.
 *
 * A belief is not normalised, which keeps a sum and a division out of the chain from step to step.
 * The probability of a row is the belief's total after it over its total before. */
#include "simd/lanes.h"
#include "stream.h"

/* Moves a belief whose highest level is 0. Returns its total. */
INLINE vec predict_from(struct mode mode, struct stream *stream, const vec *belief, vec *predicted)
{
    const struct shape shape = shape_in(mode, stream->shape);
    vec registers[MAX_FIXED], *scaled = mode.fixed ? registers : stream->scaled;
    if (RARELY(!move_scaled(mode, stream, belief, scaled, predicted))) {
        move_wide(stream, belief);
        if (mode.fixed) copy_numbers(WIDE, shape, stream->predicted, predicted);
    } else {
        vec level = varies(mode, stream) ? stream->table.level - SCALE : vsplat(-SCALE);
        for (size_t v = 0; v < shape.n_vectors; v++)
            put(WIDE, shape, predicted, v, widen(predicted[v], level));
    }
    return total_of(with_number(mode, SCALED), shape, scaled).value * ldexp(1, -SCALE);
}

/* Writes the new belief and gives its total, unless some lane has no possible state. */
INLINE bool take_in(struct mode mode, struct stream *stream, const vec *predicted,
                    const vec *scores, vec *belief, num *total)
{
    const struct shape shape = shape_in(mode, stream->shape);
    vec registers[2 * MAX_FIXED], *alpha = mode.fixed ? registers : stream->alpha;
    vec shift, top = observe_near_zero(mode, shape, predicted, scores, alpha, &shift),
               sum = vzero();
    if (RARELY(vany(vequal(top, vsplat(-INFINITY))))) return false;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num lowered = {alpha[v], alpha[shape.plane + v] - top};
        put(WIDE, shape, belief, v, lowered);
        sum += to_double(WIDE, lowered);
    }
    *total = (num){sum_of(mode.layout, sum), shift + top};
    return true;
}

INLINE hmmc_status step(struct mode mode, hmmc_filter *filter, const double *row, double *log_prob)
{
    struct stream *stream = stream_of(filter);
    const struct shape shape = shape_in(mode, stream->shape);
    vec score_registers[MAX_FIXED], *scores = mode.fixed ? score_registers : stream->spread;
    vec registers[2 * MAX_FIXED], *predicted = mode.fixed ? registers : stream->predicted;
    const double *observation = varies(mode, stream) ? row + filter->model->n_inputs : row;
    if (RARELY(!score_states(stream, shape, observation, scores))) return HMMC_BAD_OBSERVATION;
    if (varies(mode, stream) && KERNEL(drive)(filter, row)) return HMMC_BAD_INPUT;

    vec before = vsplat(1);
    num after;
    if (RARELY(filter->is_prediction))
        copy_numbers(WIDE, shape, stream->belief, predicted);
    else
        before = predict_from(mode, stream, stream->belief, predicted);
    if (RARELY(!take_in(mode, stream, predicted, scores, stream->belief, &after)))
        return HMMC_IMPOSSIBLE;

    double level = vlane(after.exponent, 0) * LN_2;
    double gain = log(vlane(after.value, 0) / vlane(before, 0)) + level;
    hmmc_add_log_prob(filter, gain);
    filter->is_prediction = false;
    filter->n_steps++;
    if (log_prob) *log_prob = gain;
    return HMMC_OK;
}

#define DEFINE_STEP(fixed)                                                                    \
    static hmmc_status step_##fixed(hmmc_filter *filter, const double *row, double *log_prob) \
    {                                                                                         \
        return step((struct mode){WIDE, STATES, fixed}, filter, row, log_prob);               \
    }
#define EACH_SIZE(apply) apply(0) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) apply(8)
#define STEP_CASE(fixed) \
    case fixed: stream->head.step = step_##fixed; break;

EACH_SIZE(DEFINE_STEP)

void KERNEL(choose_step)(struct stream *stream)
{
    switch (stream->mode.fixed == 1 ? 0 : stream->mode.fixed) {
        EACH_SIZE(STEP_CASE)
    }
}

/* The belief about the next row, as a job's `entry`. */
void KERNEL(predict)(hmmc_filter *filter, double *belief)
{
    struct stream *stream = stream_of(filter);
    const struct mode mode = {WIDE, STATES, 0};
    const struct shape shape = stream->shape;
    const vec *predicted = stream->belief;
    num scale = {vsplat(1), vzero()};
    if (!filter->is_prediction) {
        scale.value = 1 / predict_from(mode, stream, stream->belief, stream->predicted);
        predicted = stream->predicted;
    }
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num scaled = times(WIDE, get(WIDE, shape, predicted, v), scale);
        put(WIDE, shape, stream->alpha, v, widen(scaled.value, scaled.exponent));
    }
    write_plane(shape, stream->alpha, belief);
    write_plane(shape, stream->alpha + shape.plane, belief + shape.n_states);
}

/* Streams [first, first + count) of a step, for count <= LANES. Idle lanes repeat the last. */
INLINE hmmc_status step_lanes(struct mode mode, struct stream *stream, const struct bank_step *bank,
                              size_t first, size_t count)
{
    const hmmc_model *model = stream->head.model;
    const struct shape shape = shape_in(mode, stream->shape);
    const size_t n = shape.n_states, size = 2 * n + RECORD_TAIL, dim = model->n_features;
    const size_t n_inputs = mode.fixed ? 0 : model->n_inputs;
    const double *inputs[LANES], *rows[LANES], *records[LANES];
    double *next[LANES];
    UNROLL_FOR (size_t l = 0; l < LANES; l++) {
        size_t k = first + smaller(l, count - 1);
        inputs[l] = bank->rows + k * (n_inputs + dim);
        rows[l] = inputs[l] + n_inputs;
        records[l] = bank->records + (bank->streams ? (size_t)bank->streams[k] : k) * size;
        next[l] = bank->next + k * size;
    }
    if (n_inputs + dim == 1 && count == LANES)
        stream->observation[0] = vload(rows[0]);
    else
        interleave(rows, dim, 0, stream->observation);
    if (!score_observation(stream)) return HMMC_BAD_OBSERVATION;
    const vec *scores = model->columns ? stream->spread : stream->scores;
    for (size_t i = 0; model->columns && i < n; i++)
        stream->spread[i] = stream->scores[model->columns[i]];

    vec registers[2 * MAX_FIXED], *predicted = mode.fixed ? registers : stream->predicted;
    vec record[2 * MAX_FIXED + RECORD_TAIL], *belief = mode.fixed ? record : stream->records,
                                             *tail = belief + 2 * n;
    const ptrdiff_t ahead = n <= MAX_FIXED ? (ptrdiff_t)(4 * LANES * size) : 0;
    interleave(records, size, bank->streams ? 0 : ahead, belief);
    vmask fresh = vequal(tail[RECORD_STEPS], vzero());
    if (varies(mode, stream)) {
        interleave(inputs, n_inputs, 0, stream->table.inputs);
        stream->table.ignored = vmask_bits(fresh);
        if (!KERNEL(fill_table)(stream, SCALED)) return HMMC_BAD_INPUT;
    }
    vec before = predict_from(mode, stream, belief, predicted);
    if (RARELY(vany(fresh))) {
        before = vselect(fresh, vsplat(1), before);
        for (size_t i = 0; i < n; i++)
            put(WIDE, shape, predicted, i,
                select_num(fresh, from_double(WIDE, vsplat(model->start[i])),
                           get(WIDE, shape, predicted, i)));
    }
    num after;
    if (!take_in(mode, stream, predicted, scores, belief, &after)) return HMMC_IMPOSSIBLE;

    vec gain = vminus_logs_of_two(vlog(after.value / before), -after.exponent);
    struct long_sum total = {tail[RECORD_LOG_LIKELIHOOD], tail[RECORD_ROUNDING]};
    add_to_sum(&total, gain);
    tail[RECORD_LOG_LIKELIHOOD] = total.sum;
    tail[RECORD_ROUNDING] = vselect(is_present(total.error), total.error, vzero());
    tail[RECORD_STEPS] += 1;
    deinterleave(belief, size, ahead, next);
    vstore_first(bank->log_probs + first, gain, count);
    return HMMC_OK;
}

INLINE hmmc_status step_streams(struct mode mode, struct stream *stream, struct bank_step *bank)
{
    /* After a refusal the same streams go one at a time, to find which it was. */
    size_t width = LANES;
    for (size_t first = 0; first < bank->count;) {
        size_t count = smaller(width, bank->count - first);
        hmmc_status status = step_lanes(mode, stream, bank, first, count);
        bank->failed = first;
        if (status && count == 1) return status;
        if (status)
            width = 1;
        else
            first += count;
    }
    return HMMC_OK;
}

hmmc_status KERNEL(step_bank)(hmmc_filter *filter, struct bank_step *bank)
{
    struct stream *stream = stream_of(filter);
    size_t n = stream->mode.fixed;
    unsigned float_mode = begin_flushing();
    hmmc_status status = n == 2   ? step_streams((struct mode){WIDE, STRETCHES, 2}, stream, bank)
                         : n == 3 ? step_streams((struct mode){WIDE, STRETCHES, 3}, stream, bank)
                         : n == 4 ? step_streams((struct mode){WIDE, STRETCHES, 4}, stream, bank)
                                  : step_streams((struct mode){WIDE, STRETCHES, 0}, stream, bank);
    end_flushing(float_mode);
    return status;
}

void KERNEL(bank_probs)(hmmc_filter *filter, const double *records, size_t count, double *probs)
{
    struct stream *stream = stream_of(filter);
    const struct shape shape = stream->shape;
    const size_t n = shape.n_states;
    for (size_t first = 0; first < count; first += LANES) {
        const double *from[LANES];
        double *to[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++) {
            size_t k = smaller(first + l, count - 1);
            from[l] = records + k * (2 * n + RECORD_TAIL);
            to[l] = probs + k * n;
        }
        interleave(from, 2 * n, 0, stream->records);
        normalise_belief(STRETCHES, shape, stream->records, stream->spread);
        deinterleave(stream->spread, n, 0, to);
    }
}

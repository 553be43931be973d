/* The gradient of the log likelihood, by running the filter backward through the chain rule.
 *
 * With respect to a predicted mean and covariance, the gradients are r and (r r' - N) / 2, where r
 * and N are the smoother's (covariance_form.h). They need only the gains, which the square-root
 * form gives accurately, so no covariance is inverted and a variance may be 0. While the state is
 * diffuse, with covariance P + infinity * E, the gradient G with respect to E is carried too. */
#include "group.h"

/* Bytes of tape before the filter is run again from checkpoints. */
#define TAPE_SIZE 0x100000

/* The sums, as padded rows. Those for inputs and moments have a row for each input. */
struct sums {
    double *transitions, *process_noise, *emissions, *observation_noise;
    double *start_mean, *start_covariance, *state_inputs, *observation_inputs, *start_inputs;
    double *state_moments, *cross_moments, *input_moments;
};

static size_t lay_out_sums(const hmmc_kalman *model, double *memory, struct sums *sums)
{
    size_t n = model->spec.n_states, d = model->spec.n_features, p = model->spec.n_inputs;
    size_t stride = round_up(n, LANES), used = 0;
    struct {
        double **part;
        size_t size;
    } parts[] = {{&sums->transitions, n * stride},   {&sums->process_noise, n * stride},
                 {&sums->emissions, d * stride},     {&sums->observation_noise, d * d},
                 {&sums->start_mean, stride},        {&sums->start_covariance, n * stride},
                 {&sums->state_inputs, p * stride},  {&sums->observation_inputs, d * p},
                 {&sums->start_inputs, p * stride},  {&sums->state_moments, n * stride},
                 {&sums->cross_moments, p * stride}, {&sums->input_moments, p * p}};
    for (size_t k = 0; k < sizeof parts / sizeof *parts; used += parts[k++].size)
        *parts[k].part = memory ? memory + used : NULL;
    return used;
}

size_t KERNEL(kalman_gradient_size)(const hmmc_kalman *model)
{
    struct sums unused;
    return lay_out_sums(model, NULL, &unused);
}

/* A filtered state, as padded rows. */
struct state {
    double *mean, *covariance, *flat; /* `flat` is E */
    bool is_diffuse;
};

struct taped_step {
    struct state filtered;
    struct observation *observations;
};

struct differentiator {
    size_t capacity;
    struct taped_step *tape; /* 1 + capacity: first the state before them */
    double *r, *information, *flat_gradient, *spare, *half;
    double *vectors, *sums;
    /* For each sensor: the gradients with respect to it, and to its noise's covariance with the
     * others'; u, the smoothed noise over its variance; and minus the covariance of u with r. */
    double *sensors, *noises, *scores, *crossed;
};

static struct differentiator *prepare(struct group *g)
{
    const work *w = g->w;
    size_t n = w->n, d = w->d, stride = w->stride, matrix = n * stride;
    size_t step = stride + 2 * matrix + 2 * d * stride;
    size_t capacity = smaller(larger(TAPE_SIZE / sizeof(double) / step, 32), w->data->n_rows);
    struct differentiator *own = arena_take(&g->arena, 1, sizeof *own);
    struct taped_step *tape = arena_take(&g->arena, 1 + capacity, sizeof *tape);
    struct observation *seen = arena_take(&g->arena, (1 + capacity) * d, sizeof *seen);
    size_t others =
        5 * stride + 4 * matrix + 2 * d * stride + d * d + d +
        KERNEL(kalman_gradient_size)(w->model);
    double *next = arena_take(&g->arena, (1 + capacity) * step + others, sizeof(double));
    if (g->arena.failed) return NULL;
    own->capacity = capacity, own->tape = tape;
    for (size_t t = 0; t <= capacity; t++) {
        tape[t] = (struct taped_step){{next, next + stride, next + stride + matrix, false}, seen};
        next += stride + 2 * matrix;
        for (size_t j = 0; j < d; j++, seen++, next += 2 * stride)
            seen->gain = next, seen->excess = next + stride;
    }
    own->r = next, own->information = own->r + stride;
    own->flat_gradient = own->information + matrix, own->spare = own->flat_gradient + matrix;
    own->half = own->spare + matrix, own->vectors = own->half + matrix;
    own->sensors = own->vectors + 4 * stride, own->crossed = own->sensors + d * stride;
    own->noises = own->crossed + d * stride, own->scores = own->noises + d * d;
    own->sums = own->scores + d;
    return own;
}

/* to = base + a' b, or base - a' b */
static void multiply(const work *w, double *to, const double *base, bool subtracts, const double *a,
                     const double *b, size_t depth, size_t pitch)
{
    KERNEL(kalman_multiply)(&(struct row_product){w->n, depth, w->stride, a, 1, pitch, b, pitch, to,
                                          w->stride, base, subtracts, false});
}

static void product(const work *w, double *to, const double *base, bool subtracts, const double *a,
                    const double *b)
{
    multiply(w, to, base, subtracts, a, b, w->n, w->stride);
}

static void transform(const work *w, double *to, const double *x, const double *matrix)
{
    KERNEL(kalman_transform)(to, x, w->n, matrix, w->stride);
}

/* matrix += weight x y' */
static void add_outer(const work *w, double *matrix, double weight, const double *x,
                      const double *y)
{
    for (size_t i = 0; i < w->n; i++)
        add_scaled(w->stride, matrix + i * w->stride, weight * x[i], y);
}

static void add_both_outers(const work *w, double *matrix, const double *x, const double *y)
{
    add_outer(w, matrix, 1, x, y);
    add_outer(w, matrix, 1, y, x);
}

static void record_state(work *w, const struct belief *belief, struct state *state)
{
    const hmmc_kalman_gradient *wanted = w->job->gradient;
    if (!wanted->transitions && !wanted->emissions && !wanted->moments) return;
    struct normal x = KERNEL(kalman_spread_out)(w, belief);
    set_scaled(w->stride, state->mean, 1, x.center);
    multiply(w, state->covariance, NULL, false, x.sources, x.sources, w->n, x.pitch);
    state->is_diffuse = x.n_diffuse;
    if (x.n_diffuse)
        multiply(w, state->flat, NULL, false, x.diffuse, x.diffuse, x.n_diffuse, x.pitch);
}

static void add_moments(const work *w, struct differentiator *own, const struct state *state,
                        const double *inputs, struct sums *sums)
{
    size_t p = w->model->spec.n_inputs, stride = w->stride;
    double *smoothed = own->vectors;
    transform(w, smoothed, own->r, state->covariance);
    add_scaled(stride, smoothed, 1, state->mean);
    add_outer(w, sums->state_moments, 1, smoothed, smoothed);
    add_scaled(w->n * stride, sums->state_moments, 1, state->covariance);
    product(w, own->half, NULL, false, own->information, state->covariance);
    product(w, sums->state_moments, sums->state_moments, true, state->covariance, own->half);
    for (size_t k = 0; k < p; k++) {
        add_scaled(stride, sums->cross_moments + k * stride, inputs[k], smoothed);
        for (size_t i = 0; i < p; i++) sums->input_moments[k * p + i] += inputs[k] * inputs[i];
    }
}

/* For a value that resolved a diffuse direction: its sensor's further terms, and G before it. */
static void pull_back_flat(const work *w, struct differentiator *own,
                           const struct observation *seen, const double *sensor,
                           struct state *state, double *sensor_gradient)
{
    size_t stride = w->stride;
    double *of_gain = own->vectors + 2 * stride, *weighted = of_gain + stride, *spare = own->half;
    double precision = seen->diffuse_precision, counts = w->job->conditional ? 0 : 1;
    transform(w, of_gain, seen->excess, own->information);
    set_scaled(stride, of_gain, -precision, of_gain);
    add_scaled(stride, of_gain, (seen->innovation + dot(stride, own->r, seen->excess)) * precision,
               own->r);
    transform(w, weighted, seen->gain, own->flat_gradient);
    double along = dot(stride, seen->gain, weighted) - dot(stride, seen->gain, of_gain);

    add_scaled(stride, of_gain, -2, weighted);
    if (state->is_diffuse) {
        transform(w, spare, of_gain, state->flat);
        add_scaled(stride, sensor_gradient, 1, spare);
    } else {
        memset(state->flat, 0, w->n * stride * sizeof(double));
    }
    add_scaled(stride, sensor_gradient, -counts, seen->gain);

    set_scaled(stride, of_gain, 0.5, of_gain);
    add_scaled(stride, of_gain, along / 2 - counts * precision / 4, sensor);
    add_both_outers(w, own->flat_gradient, sensor, of_gain);
    add_outer(w, state->flat, 1 / precision, seen->gain, seen->gain);
    state->is_diffuse = true;
}

/* Takes a state from after a value to before it. */
static void undo(const work *w, const struct observation *seen, struct state *state)
{
    add_scaled(w->stride, state->mean, -seen->innovation, seen->gain);
    if (seen->precision) {
        add_outer(w, state->covariance, 1 / seen->precision, seen->gain, seen->gain);
        return;
    }
    add_outer(w, state->covariance, seen->variance, seen->gain, seen->gain);
    add_outer(w, state->covariance, -1, seen->gain, seen->excess);
    add_outer(w, state->covariance, -1, seen->excess, seen->gain);
}

static void pull_back_value(const work *w, struct differentiator *own, size_t j,
                            const struct observation *seen, struct state *state)
{
    const hmmc_kalman_gradient *wanted = w->job->gradient;
    size_t d = w->d, stride = w->stride;
    const double *sensor = w->rows.sensors[0] + j * stride;
    double *weighted = own->vectors, *partner = weighted + stride;
    double score = own->scores[j] =
        seen->innovation * seen->precision - dot(stride, seen->gain, own->r);
    transform(w, weighted, seen->gain, own->information);
    double variance = seen->precision + dot(stride, seen->gain, weighted);

    own->noises[j * (d + 1)] = (score * score - variance) / 2;
    double *crossed = own->crossed + j * stride;
    set_scaled(stride, crossed, variance, sensor);
    add_scaled(stride, crossed, -1, weighted);
    for (size_t i = j + 1; i < d; i++) {
        double *later = own->crossed + i * stride, covariance = -dot(stride, seen->gain, later);
        own->noises[i * d + j] = own->noises[j * d + i] = (score * own->scores[i] - covariance) / 2;
        add_scaled(stride, later, covariance, sensor);
    }

    if (wanted->emissions || wanted->transitions) {
        double *gradient = own->sensors + j * stride;
        if (wanted->emissions) {
            set_scaled(stride, partner, 1, weighted);
            add_scaled(stride, partner, score, own->r);
            transform(w, gradient, partner, state->covariance);
            add_scaled(stride, gradient, score, state->mean);
            if (seen->precision) add_scaled(stride, gradient, -1, seen->gain);
            undo(w, seen, state);
        }
        if (seen->diffuse_precision) pull_back_flat(w, own, seen, sensor, state, gradient);
    }

    add_scaled(stride, own->r, score, sensor);
    set_scaled(stride, partner, -1, weighted);
    add_scaled(stride, partner, variance / 2, sensor);
    add_both_outers(w, own->information, sensor, partner);
}

/* x = L^-T x, for D entries that lie `step` apart in the order of the sensors. */
static void correlate(const work *w, double *x, size_t step, size_t count)
{
    size_t d = w->d;
    for (size_t k = d; k--;)
        for (size_t i = k + 1; i < d; i++) {
            double share = w->factors[w->order[k] * d + w->order[i]];
            for (size_t c = 0; c < count; c++) x[k * step + c] -= share * x[i * step + c];
        }
}

static void pull_back_row(const work *w, struct differentiator *own, struct taped_step *step,
                          const double *inputs, struct sums *sums)
{
    size_t d = w->d, stride = w->stride, p = w->model->spec.n_inputs;
    memset(own->sensors, 0, (2 * d * stride + d * d + d) * sizeof(double));
    for (size_t j = d; j--;)
        if (step->observations[j].is_used)
            pull_back_value(w, own, j, step->observations + j, &step->filtered);
    bool is_correlated = w->model->is_correlated;
    if (is_correlated) {
        correlate(w, own->sensors, stride, stride);
        correlate(w, own->scores, 1, 1);
        correlate(w, own->noises, d, d);
        for (size_t i = 0; i < d; i++) correlate(w, own->noises + i * d, 1, 1);
    }
    for (size_t k = 0; k < d; k++) {
        size_t j = is_correlated ? w->order[k] : k;
        add_scaled(stride, sums->emissions + j * stride, 1, own->sensors + k * stride);
        for (size_t i = 0; i < d; i++)
            sums->observation_noise[j * d + (is_correlated ? w->order[i] : i)] +=
                own->noises[k * d + i];
        for (size_t i = 0; i < p; i++)
            sums->observation_inputs[j * p + i] += own->scores[k] * inputs[i];
    }
}

/* Adds the gradients with respect to a predicted covariance, and to inputs that move its mean. */
static void add_prediction(const work *w, const struct differentiator *own, double *of_covariance,
                           double *of_inputs, const double *inputs)
{
    add_outer(w, of_covariance, 0.5, own->r, own->r);
    add_scaled(w->n * w->stride, of_covariance, -0.5, own->information);
    for (size_t k = 0; k < w->model->spec.n_inputs; k++)
        add_scaled(w->stride, of_inputs + k * w->stride, inputs[k], own->r);
}

static void pull_back_move(work *w, struct differentiator *own, const struct state *before,
                           struct sums *sums)
{
    size_t stride = w->stride;
    double *moved = own->vectors, *smoothed = moved + stride, *half = own->half;
    const hmmc_kalman_gradient *wanted = w->job->gradient;
    if (w->model->varies) KERNEL(kalman_load_move)(w, 0);
    transform(w, moved, own->r, w->transitions);
    product(w, half, NULL, false, w->transitions, own->information); /* F' N */
    if (wanted->transitions) {
        transform(w, smoothed, moved, before->covariance);
        add_scaled(stride, smoothed, 1, before->mean);
        add_outer(w, sums->transitions, 1, own->r, smoothed);
        product(w, sums->transitions, sums->transitions, true, half, before->covariance);
    }
    set_scaled(stride, own->r, 1, moved);
    KERNEL(
        kalman_multiply)(&(struct row_product){w->n, w->n, stride, half, stride, 1, w->transitions,
                                          stride, own->information, stride, NULL, false, false});
    /* The part that rounding has made antisymmetric would grow under an unstable F. */
    for (size_t i = 0; i < w->n; i++)
        for (size_t j = 0; j < i; j++)
            own->information[j * stride + i] = own->information[i * stride + j];
    if (!before->is_diffuse) return;
    product(w, half, NULL, false, w->transitions, own->flat_gradient);
    product(w, own->spare, NULL, false, half, before->flat);
    add_scaled(w->n * stride, sums->transitions, 2, own->spare);
    KERNEL(
        kalman_multiply)(&(struct row_product){w->n, w->n, stride, half, stride, 1, w->transitions,
                                          stride, own->flat_gradient, stride, NULL, false, false});
}

/* Filters `count` rows from `first` on, onto the tape. */
static hmmc_status fill_tape(struct group *g, struct belief *belief, size_t first, size_t count)
{
    struct taped_step *tape = g->differentiator->tape;
    record_state(g->w, belief, &tape[0].filtered);
    for (size_t t = 1; t <= count; t++) {
        struct exact_step step = {.observations = tape[t].observations};
        hmmc_status status = KERNEL(kalman_take_row)(g, first + t - 1, belief, &step);
        if (status) return status;
        record_state(g->w, belief, &tape[t].filtered);
    }
    return HMMC_OK;
}

static hmmc_status unwind_tape(struct group *g, size_t first, size_t count, struct sums *sums)
{
    work *w = g->w;
    struct differentiator *own = g->differentiator;
    for (size_t t = count; t; t--) {
        size_t row = first + t - 1;
        const double *inputs =
            w->job->inputs ? w->job->inputs + row * w->model->spec.n_inputs : NULL;
        hmmc_status status = KERNEL(kalman_stage)(w, &row, 1, 1, true);
        if (status) return status;
        if (w->job->gradient->moments) add_moments(w, own, &own->tape[t].filtered, inputs, sums);
        pull_back_row(w, own, &own->tape[t], inputs, sums);
        if (row == g->sequences[0].first_row) {
            add_scaled(w->stride, sums->start_mean, 1, own->r);
            add_prediction(w, own, sums->start_covariance, sums->start_inputs, inputs);
        } else {
            add_prediction(w, own, sums->process_noise, sums->state_inputs, inputs);
            pull_back_move(w, own, &own->tape[t - 1].filtered, sums);
        }
    }
    return HMMC_OK;
}

static hmmc_status differentiate(struct group *g, struct sums *sums)
{
    work *w = g->w;
    struct differentiator *own = g->differentiator;
    struct sequence *sequence = &g->sequences[0];
    size_t size = belief_size(w->n, w->n) * sizeof(double), first = sequence->first_row;
    hmmc_status status = HMMC_OK;
    g->checkpoints.used = 0;
    for (; sequence->end_row - first > own->capacity; first += own->capacity) {
        struct belief *copy = stack_push(&g->checkpoints, size);
        if (!copy) return HMMC_NO_MEMORY;
        copy_belief(w->n, copy, sequence->belief);
        for (size_t t = 0; t < own->capacity && !status; t++)
            status =
                KERNEL(kalman_take_row)(g, first + t, sequence->belief, &(struct exact_step){0});
        if (status) return status;
    }
    memset(own->r, 0, (1 + 2 * w->n) * w->stride * sizeof(double));
    struct belief *belief = sequence->belief;
    for (size_t count = sequence->end_row - first;; first -= count = own->capacity) {
        status = fill_tape(g, belief, first, count);
        if (!status) status = unwind_tape(g, first, count, sums);
        if (status || !g->checkpoints.used) return status;
        g->checkpoints.used -= size;
        belief = (struct belief *)(g->checkpoints.items + g->checkpoints.used);
    }
}

hmmc_status KERNEL(kalman_differentiate)(struct group *g, double *total)
{
    if (!g->differentiator && !(g->differentiator = prepare(g))) return HMMC_NO_MEMORY;
    struct sums sums;
    double *own = g->differentiator->sums;
    size_t count = lay_out_sums(g->w->model, own, &sums);
    memset(own, 0, count * sizeof(double));
    hmmc_status status = differentiate(g, &sums);
    double weight = g->w->job->weights ? g->w->job->weights[g->sequences[0].index] : 1;
    for (size_t i = 0; i < count; i++) total[i] += weight * own[i];
    return status;
}

/* to[i][j] = from[i * down + j * across], unless `to` is NULL. */
static void write_part(double *to, size_t to_pitch, size_t n_rows, size_t n_columns,
                       const double *from, size_t down, size_t across)
{
    for (size_t i = 0; to && i < n_rows; i++)
        for (size_t j = 0; j < n_columns; j++) to[i * to_pitch + j] = from[i * down + j * across];
}

void KERNEL(
    kalman_write_gradient)(const hmmc_kalman *model, const hmmc_kalman_gradient *to, double *memory)
{
    size_t n = model->spec.n_states, d = model->spec.n_features, p = model->spec.n_inputs;
    size_t stride = round_up(n, LANES), side = n + p;
    struct sums from;
    lay_out_sums(model, memory, &from);
    write_part(to->transitions, n, n, n, from.transitions, stride, 1);
    write_part(to->process_noise, n, n, n, from.process_noise, stride, 1);
    write_part(to->emissions, n, d, n, from.emissions, stride, 1);
    write_part(to->observation_noise, d, d, d, from.observation_noise, d, 1);
    write_part(to->start_mean, n, 1, n, from.start_mean, stride, 1);
    write_part(to->start_covariance, n, n, n, from.start_covariance, stride, 1);
    write_part(to->state_inputs, p, n, p, from.state_inputs, 1, stride);
    write_part(to->observation_inputs, p, d, p, from.observation_inputs, p, 1);
    write_part(to->start_inputs, p, n, p, from.start_inputs, 1, stride);
    if (!to->moments) return;
    write_part(to->moments, side, n, n, from.state_moments, stride, 1);
    write_part(to->moments + n, side, n, p, from.cross_moments, 1, stride);
    write_part(to->moments + n * side, side, p, n, from.cross_moments, stride, 1);
    write_part(to->moments + n * side + n, side, p, p, from.input_moments, p, 1);
}

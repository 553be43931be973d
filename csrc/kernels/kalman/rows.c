/* Prepares rows for the recursions: takes off what the inputs explain, and makes the features'
 * noises independent. With R = L D L' over the features that are present, a row y becomes
 * L^-1 y, and H becomes L^-1 H. L has determinant 1, so the likelihood is the same. */
#include "algebra.h"
#include "kalman/factorize.h"
#include "square_root.h"

static void load_transitions(work *w, const double *given)
{
    size_t n = w->n, stride = w->stride;
    for (size_t i = 0; i < n; i++) {
        pad(stride, w->transitions + i * stride, given + i * n, n);
        for (size_t j = 0; j < n; j++) w->transposed[j * stride + i] = given[i * n + j];
    }
}

static void load_noise(work *w, const double *given)
{
    for (size_t i = 0; i < w->n; i++)
        pad(w->stride, w->noise + i * w->stride, given + i * w->n, w->n);
    w->has_noise_root = false;
}

void KERNEL(kalman_load_move)(work *w, size_t t)
{
    const hmmc_kalman_matrices *own = &w->model->spec.matrices, *varying = &w->rows.varying;
    if (!own->transitions) load_transitions(w, varying->transitions + t * w->n * w->n);
    if (!own->process_noise) load_noise(w, varying->process_noise + t * w->n * w->n);
}

/* False if more than a quarter of the entries are in use. */
static bool list_entries(const work *w, const double *matrix, struct sparse_rows *sparse)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < w->n; i++) {
        sparse->starts[i] = count;
        for (uint32_t j = 0; j < w->n; j++) {
            if (matrix[i * w->stride + j] == 0) continue;
            if (count == w->n * w->n / 4) return false;
            sparse->columns[count] = j, sparse->values[count++] = matrix[i * w->stride + j];
        }
    }
    sparse->starts[w->n] = count;
    return true;
}

/* The sensors for a row, of which NULL means a complete one. Sensor k is feature order[k]'s. */
static void make_sensors(work *w, const double *emissions, const double *noise, const double *row,
                         double *sensors, double *factors, size_t *order)
{
    size_t d = w->d, stride = w->stride;
    double *variances = sensors + d * stride;
    if (!w->model->is_correlated) {
        for (size_t j = 0; j < d; j++) {
            pad(stride, sensors + j * stride, emissions + j * w->n, w->n);
            variances[j] = noise[j * (d + 1)];
        }
        return;
    }
    memcpy(factors, noise, d * d * sizeof(double));
    for (size_t i = 0; row && i < d; i++)
        if (isnan(row[i]))
            for (size_t j = 0; j < d; j++) factors[i * d + j] = factors[j * d + i] = i == j;
    factorize(d, factors, w->pivots, order, true);
    for (size_t k = 0; k < d; k++) {
        double *sensor = sensors + k * stride;
        pad(stride, sensor, emissions + order[k] * w->n, w->n);
        variances[k] = w->pivots[order[k]];
        for (size_t i = 0; i < k; i++) {
            double share = factors[order[i] * d + order[k]];
            if (variances[k] == 0)
                add_scaled_or_cancel(stride, sensor, -share, sensors + i * stride);
            else if (share != 0)
                add_scaled(stride, sensor, -share, sensors + i * stride);
        }
    }
}

/* Replaces a row with L^-1 times it, in the order of the sensors. */
static void decorrelate(work *w, double *row, const double *variances)
{
    size_t d = w->d;
    double *restrict left = w->pivots, *restrict sizes = w->terms;
    for (size_t j = 0; j < d; j++) left[j] = row[j], sizes[j] = fabs(row[j]);
    for (size_t k = 0; k < d; k++) {
        size_t p = w->order[k];
        const double *restrict shares = w->factors + p * d;
        double value = left[p];
        if (variances[k] == 0 && fabs(value) <= CANCELLED * sizes[p]) value = 0;
        row[k] = value;
        if (isnan(value)) continue;
        for (size_t j = 0; j < d; j++) {
            left[j] -= shares[j] * value;
            sizes[j] += fabs(shares[j] * value);
        }
    }
}

void KERNEL(kalman_prepare)(work *w)
{
    const hmmc_kalman_spec *spec = &w->model->spec;
    const hmmc_kalman_matrices *own = &spec->matrices;
    if (own->transitions) load_transitions(w, own->transitions);
    if (own->process_noise) load_noise(w, own->process_noise);
    w->is_sparse = own->transitions && w->n > 2 * MOST_UNROLLED &&
                   list_entries(w, w->transitions, &w->sparse) &&
                   list_entries(w, w->transposed, &w->sparse_transposed);
    if (own->emissions && own->observation_noise)
        make_sensors(w, own->emissions, own->observation_noise, NULL, w->full_sensors,
                     w->full_factors, w->full_order);
    for (size_t t = 0; t < w->capacity; t++) w->rows.sensors[t] = w->full_sensors;
    KERNEL(kalman_begin)(w, w->start, spec->start_mean, spec->start_covariance);
}

static bool holds(const hmmc_kalman_window *window, size_t first, size_t count)
{
    return first >= window->first_row && first + count - window->first_row <= window->n_rows;
}

static hmmc_status find_varying(work *w, size_t first, size_t count)
{
    hmmc_kalman_job *job = w->job;
    if (!holds(&job->window, first, count) && job->move_window &&
        !job->move_window(job->context, first, count, &job->window))
        return HMMC_STOPPED;
    if (!holds(&job->window, first, count) || !completes(w->model, &job->window.matrices))
        return HMMC_BAD_ARGUMENT;
    size_t skipped = first - job->window.first_row, n = w->n, d = w->d;
    hmmc_kalman_matrices *found = &w->rows.varying;
    *found = job->window.matrices;
    if (found->transitions) found->transitions += skipped * n * n;
    if (found->process_noise) found->process_noise += skipped * n * n;
    if (found->emissions) found->emissions += skipped * d * n;
    if (found->observation_noise) found->observation_noise += skipped * d * d;
    return HMMC_OK;
}

static void copy_values(work *w, size_t first, size_t count, size_t n_lanes, double *restrict to)
{
    const hmmc_data *data = w->data;
    const double *from = (const double *)data->values + (ptrdiff_t)first * data->row_stride;
    for (size_t j = 0; j < w->d; j++)
        for (size_t t = 0; t < count; t++)
            to[(t * w->d + j) * n_lanes] =
                from[(ptrdiff_t)t * data->row_stride + (ptrdiff_t)j * data->feature_stride];
}

/* False if an input is not finite. */
static bool apply_inputs(work *w, size_t first, size_t lane, size_t n_lanes, bool has_begun)
{
    const hmmc_kalman_spec *spec = &w->model->spec;
    size_t p = spec->n_inputs;
    const double *inputs = w->job->inputs + first * p;
    if (!all_finite(inputs, w->rows.count * p)) return false;
    for (size_t t = 0; t < w->rows.count; t++, inputs += p) {
        const double *weights = t || has_begun ? spec->state_inputs : spec->start_inputs;
        for (size_t i = 0; w->rows.shifts && i < w->n; i++)
            w->shifts[(t * w->n + i) * n_lanes + lane] =
                weights ? plain_dot(p, weights + i * p, inputs) : 0;
        for (size_t j = 0; spec->observation_inputs && j < w->d; j++)
            w->values[(t * w->d + j) * n_lanes + lane] -=
                plain_dot(p, spec->observation_inputs + j * p, inputs);
    }
    return true;
}

/* Sets `is_complete`. False if a value is infinite. */
static bool find_gaps(struct rows *rows, size_t per_step)
{
    size_t total = rows->count * per_step, t = 0, end_of_step = per_step;
    for (size_t step = 0; step < rows->count; step++) rows->is_complete[step] = true;
    for (size_t i = 0; i < total; i += LANES) {
        vec values =
            i + LANES <= total ? vload(rows->values + i) : vload_first(rows->values + i, total - i);
        unsigned others = ALL_LANES & ~vmask_bits(vless(vabs(values), vsplat(INFINITY)));
        if (!others) continue;
        if (vany(vequal(vabs(values), vsplat(INFINITY)))) return false;
        for (; others; others &= others - 1) {
            while (i + lowest_bit(others) >= end_of_step) t++, end_of_step += per_step;
            rows->is_complete[t] = false;
        }
    }
    return true;
}

static void choose_sensors(work *w)
{
    const hmmc_kalman_matrices *own = &w->model->spec.matrices;
    struct rows *rows = &w->rows;
    size_t d = w->d;
    for (size_t t = 0; t < rows->count; t++) {
        double *row = w->values + t * d;
        if (own->emissions && own->observation_noise && rows->is_complete[t]) {
            rows->sensors[t] = w->full_sensors;
            w->factors = w->full_factors, w->order = w->full_order;
        } else {
            const double *noise = own->observation_noise;
            double *sensors = w->step_sensors + t * sensors_size(w);
            make_sensors(w, emissions_at(w, t),
                         noise ? noise : rows->varying.observation_noise + t * d * d, row, sensors,
                         w->step_factors, w->step_order);
            rows->sensors[t] = sensors;
            w->factors = w->step_factors, w->order = w->step_order;
        }
        if (w->model->is_correlated) decorrelate(w, row, rows->sensors[t] + d * w->stride);
    }
}

hmmc_status KERNEL(kalman_stage)(work *w, const size_t *first_rows, size_t n_lanes, size_t count,
                         bool has_begun)
{
    const hmmc_kalman *model = w->model;
    const hmmc_kalman_spec *spec = &model->spec;
    const hmmc_data *data = w->data;
    struct rows *rows = &w->rows;
    hmmc_status status = model->varies ? find_varying(w, first_rows[0], count) : HMMC_OK;
    if (status) return status;
    rows->count = count;
    rows->shifts = spec->state_inputs || spec->start_inputs ? w->shifts : NULL;
    if (n_lanes == 1 && !model->is_correlated && !spec->observation_inputs &&
        data->row_stride == (ptrdiff_t)w->d && (w->d == 1 || data->feature_stride == 1)) {
        rows->values = (const double *)data->values + first_rows[0] * w->d;
    } else {
        rows->values = w->values;
        for (size_t l = 0; l < n_lanes; l++)
            copy_values(w, first_rows[l], count, n_lanes, w->values + l);
    }
    for (size_t l = 0; spec->n_inputs && l < n_lanes; l++)
        if (!apply_inputs(w, first_rows[l], l, n_lanes, has_begun)) return HMMC_BAD_OBSERVATION;
    if (!find_gaps(rows, w->d * n_lanes)) return HMMC_BAD_OBSERVATION;
    if (model->is_correlated || !spec->matrices.emissions || !spec->matrices.observation_noise)
        choose_sensors(w);
    return HMMC_OK;
}

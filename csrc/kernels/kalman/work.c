/* The layout of the working memory. */
#include "work.h"

#define LEAST_STEADY_RUN 12

struct layout {
    char *base; /* NULL while only measuring */
    size_t used;
};

static void *take(struct layout *layout, size_t count, size_t size)
{
    size_t offset = layout->used;
    layout->used += round_up(count * size, ALIGNMENT);
    return layout->base ? layout->base + offset : NULL;
}

static double *doubles(struct layout *layout, size_t count)
{
    return take(layout, count, sizeof(double));
}

static struct sparse_rows sparse_rows(struct layout *layout, size_t n)
{
    struct sparse_rows rows;
    rows.starts = take(layout, n + 1, sizeof(uint32_t));
    rows.columns = take(layout, n * n / 4, sizeof(uint32_t));
    rows.values = doubles(layout, n * n / 4);
    return rows;
}

size_t
KERNEL(kalman_lay_out)(const hmmc_kalman *model, size_t capacity, size_t n_lanes, bool keeps_tape,
                      void *memory, work **result)
{
    struct layout all = {memory ? (char *)memory + (-(uintptr_t)memory & (ALIGNMENT - 1)) : NULL,
                         0};
    size_t n = model->spec.n_states, d = model->spec.n_features, stride = round_up(n, LANES);
    work measured, *w = take(&all, 1, sizeof(work));
    if (!w) w = &measured;
    w->model = model, w->n = n, w->d = d, w->stride = stride, w->capacity = capacity;
    w->data = NULL, w->job = NULL, w->has_steady_slot = false;
    w->pitch = stride + round_up(2 * n, LANES);

    /* These have padding that must be 0. */
    bool is_large = n > MOST_UNROLLED;
    size_t first_zeroed = all.used, matrix = (is_large ? stride : n) * stride;
    w->transitions = doubles(&all, matrix);
    w->transposed = doubles(&all, matrix);
    w->noise = doubles(&all, matrix);
    w->matrices = doubles(&all, is_large ? SPARE_MATRICES * matrix : 0);
    w->vectors = doubles(&all, is_large ? SPARE_VECTORS * stride : 0);
    if (memory) memset(all.base + first_zeroed, 0, all.used - first_zeroed);

    w->start = (struct belief *)doubles(&all, belief_size(n, n));
    w->spare_belief = (struct belief *)doubles(&all, belief_size(n, n));
    w->noise_root = doubles(&all, n * stride);
    w->sparse = sparse_rows(&all, n);
    w->sparse_transposed = sparse_rows(&all, n);

    size_t n_values = capacity * d * n_lanes + LANES, n_factors = model->is_correlated ? d : 0;
    bool sensors_vary = model->varies || model->is_correlated;
    w->values = doubles(&all, n_values);
    w->shifts = doubles(&all, model->spec.n_inputs ? capacity * n * n_lanes : 0);
    w->rows.is_complete = take(&all, capacity, sizeof(bool));
    w->rows.sensors = take(&all, capacity, sizeof(double *));
    w->full_sensors = doubles(&all, sensors_size(w));
    w->step_sensors = doubles(&all, sensors_vary ? capacity * sensors_size(w) : 0);
    w->full_factors = doubles(&all, n_factors * d);
    w->step_factors = doubles(&all, n_factors * d);
    w->full_order = take(&all, n_factors, sizeof(size_t));
    w->step_order = take(&all, n_factors, sizeof(size_t));

    size_t side = larger(2 * n, d);
    w->square = doubles(&all, n * n);
    w->pivots = doubles(&all, side);
    w->pivot_order = take(&all, side, sizeof(size_t));

    size_t row = (is_large ? stride : n) * n_lanes;
    size_t slot = (is_large ? stride : n) * row + d * row + round_up(d * n_lanes, LANES);
    w->slots = doubles(&all, (keeps_tape ? capacity : 1) * slot);
    w->steady_slot = doubles(&all, slot);
    w->steady_key = doubles(&all, (is_large ? stride : n) * row);
    w->slot_of = take(&all, capacity, sizeof(double *));
    w->means = doubles(&all, keeps_tape ? capacity * row : 0);
    w->innovations = doubles(&all, n_values);
    w->precisions = doubles(&all, n_values);
    w->terms = doubles(&all, n_values);

    size_t width = round_up(n + d, LANES), least = larger(d, LEAST_STEADY_RUN);
    bool has_runs = n_lanes == 1 && capacity >= least && n + d > 3 && d <= n + 32 &&
                    !model->varies && !model->spec.state_inputs && !model->spec.start_inputs;
    w->steady.least_count = has_runs ? least : SIZE_MAX;
    w->steady.gains = doubles(&all, has_runs * d * stride);
    w->steady.sensors = doubles(&all, has_runs * d * stride);
    w->steady.whitening = doubles(&all, has_runs * d * width);
    w->steady.step = doubles(&all, has_runs * (n + d) * width);
    w->steady.rows = doubles(&all, has_runs * (capacity + 1) * width);
    w->steady.means = doubles(&all, has_runs * capacity * stride);

    w->center = doubles(&all, (4 * n + 3) * w->pitch);
    w->sources = memory ? w->center + w->pitch : NULL;
    w->diffuse = doubles(&all, n * w->pitch);
    w->loadings = doubles(&all, MOST_SOURCES(n));
    w->product = doubles(&all, n * stride);
    w->spare_rows = doubles(&all, 2 * w->pitch);
    if (memory) {
        *result = w;
        KERNEL(kalman_prepare)(w);
    }
    return all.used + ALIGNMENT;
}

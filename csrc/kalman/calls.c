/* The calls of hmmc_kalman.h: each checks its arguments and hands them to a kernel. */
#include "factorize.h"
#include "model.h"
#include "simd/isa.h"

DECLARE_KERNEL(struct kalman_kernel, kalman);

hmmc_status hmmc_kalman_check_covariances(const double *matrices, size_t count, size_t n,
                                          double *roots, size_t *failed)
{
    if (!matrices || !n) return HMMC_BAD_ARGUMENT;
    if (n > HMMC_KALMAN_MAX_SIZE) return HMMC_TOO_LARGE;
    double pivots[HMMC_KALMAN_MAX_SIZE], *spare = roots ? NULL : malloc(n * n * sizeof(double));
    size_t order[HMMC_KALMAN_MAX_SIZE], k = 0;
    if (!roots && !spare) return HMMC_NO_MEMORY;
    while (k < count && check_covariance(n, matrices + k * n * n, roots ? roots + k * n * n : spare,
                                         pivots, order))
        k++;
    free(spare);
    if (failed) *failed = k;
    return k == count ? HMMC_OK : HMMC_BAD_PARAMETER;
}

/* Points `*array` at a checked copy, unless it is NULL or there has been an error. */
static void keep(hmmc_kalman *model, const double **array, size_t n_rows, size_t n_columns,
                 bool is_covariance, hmmc_status *status)
{
    if (!*array || *status) return;
    size_t count = n_rows * n_columns;
    double *copy = arena_take(&model->arena, count, sizeof(double));
    if (!copy)
        *status = HMMC_NO_MEMORY;
    else if (is_covariance)
        *status = hmmc_kalman_check_covariances(*array, 1, n_rows, copy, NULL);
    else if (!all_finite(*array, count))
        *status = HMMC_BAD_PARAMETER;
    if (copy) *array = memcpy(copy, *array, count * sizeof(double));
}

static bool is_diagonal(const double *matrix, size_t n)
{
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            if (i != j && matrix[i * n + j] != 0) return false;
    return true;
}

hmmc_status hmmc_kalman_new(const hmmc_kalman_spec *spec, hmmc_kalman **result)
{
    if (result) *result = NULL;
    if (!spec || !result || !spec->n_states || !spec->n_features || !hmmc_has_isa(spec->isa))
        return HMMC_BAD_ARGUMENT;
    size_t n = spec->n_states, d = spec->n_features, p = spec->n_inputs;
    if (!p != !(spec->state_inputs || spec->observation_inputs || spec->start_inputs))
        return HMMC_BAD_ARGUMENT;
    if (larger(larger(n, d), p) > HMMC_KALMAN_MAX_SIZE) return HMMC_TOO_LARGE;
    hmmc_kalman *model = calloc(1, sizeof *model);
    if (!model) return HMMC_NO_MEMORY;

    hmmc_status status = HMMC_OK;
    model->spec = *spec;
    hmmc_kalman_matrices *own = &model->spec.matrices;
    keep(model, &own->transitions, n, n, false, &status);
    keep(model, &own->process_noise, n, n, true, &status);
    keep(model, &own->emissions, d, n, false, &status);
    keep(model, &own->observation_noise, d, d, true, &status);
    keep(model, &model->spec.start_mean, 1, n, false, &status);
    keep(model, &model->spec.start_covariance, n, n, true, &status);
    keep(model, &model->spec.state_inputs, n, p, false, &status);
    keep(model, &model->spec.observation_inputs, d, p, false, &status);
    keep(model, &model->spec.start_inputs, n, p, false, &status);
    if (status) {
        hmmc_kalman_free(model);
        return status;
    }
    model->varies =
        !own->transitions || !own->process_noise || !own->emissions || !own->observation_noise;
    model->is_correlated =
        d > 1 && !(own->observation_noise && is_diagonal(own->observation_noise, d));
    hmmc_isa isa = spec->isa == HMMC_ISA_BEST ? hmmc_best_isa() : spec->isa;
    model->kernel = KERNEL_FOR(isa, kalman);
    *result = model;
    return HMMC_OK;
}

void hmmc_kalman_free(hmmc_kalman *model)
{
    if (model) arena_free(&model->arena);
    free(model);
}

size_t hmmc_kalman_belief_size(const hmmc_kalman *model)
{
    return model ? belief_size(model->spec.n_states, model->spec.n_states) : 0;
}

size_t hmmc_kalman_filter_size(const hmmc_kalman *model)
{
    return model ? model->kernel->filter_size(model) : 0;
}

hmmc_status hmmc_kalman_filter_init(const hmmc_kalman *model, void *memory, size_t size,
                                    hmmc_kalman_filter **filter)
{
    if (!model || !memory || !filter) return HMMC_BAD_ARGUMENT;
    if (size < hmmc_kalman_filter_size(model)) return HMMC_NO_MEMORY;
    *filter = model->kernel->filter_init(model, memory);
    return HMMC_OK;
}

/* The filter of every instruction set begins with its model. */
static const hmmc_kalman *model_of(const hmmc_kalman_filter *filter)
{
    return *(const hmmc_kalman *const *)filter;
}

hmmc_status hmmc_kalman_reset(hmmc_kalman_filter *filter, double *belief, const double *mean,
                              const double *covariance)
{
    if (!filter || !belief || !mean != !covariance) return HMMC_BAD_ARGUMENT;
    return model_of(filter)->kernel->reset(filter, (struct belief *)belief, mean, covariance);
}

hmmc_status hmmc_kalman_update(hmmc_kalman_filter *filter, double *belief, const double *row,
                               const double *inputs, const hmmc_kalman_matrices *matrices,
                               double *log_prob)
{
    if (!filter || !belief || !row) return HMMC_BAD_ARGUMENT;
    const hmmc_kalman *model = model_of(filter);
    if ((model->spec.n_inputs && !inputs) || !completes(model, matrices) ||
        !is_belief(model->spec.n_states, (struct belief *)belief))
        return HMMC_BAD_ARGUMENT;
    return model->kernel->update(filter, (struct belief *)belief, row, inputs, matrices, log_prob);
}

hmmc_status hmmc_kalman_moments(hmmc_kalman_filter *filter, const double *belief, double *mean,
                                double *covariance)
{
    if (!filter || !belief) return HMMC_BAD_ARGUMENT;
    const hmmc_kalman *model = model_of(filter);
    if (!is_belief(model->spec.n_states, (const struct belief *)belief)) return HMMC_BAD_ARGUMENT;
    model->kernel->moments(filter, (const struct belief *)belief, mean, covariance);
    return HMMC_OK;
}

static bool data_fits(const hmmc_kalman *model, const hmmc_data *data)
{
    if (!data->values || data->type != HMMC_FLOAT64 || !data->n_rows ||
        data->n_features != model->spec.n_features)
        return false;
    if (!data->lengths) return data->n_sequences == 1;
    size_t left = data->n_rows;
    for (size_t s = 0; s < data->n_sequences; s++) {
        if (data->lengths[s] < 1 || (uint64_t)data->lengths[s] > left) return false;
        left -= (size_t)data->lengths[s];
    }
    return !left;
}

static bool job_fits(const hmmc_kalman *model, const hmmc_data *data, const hmmc_kalman_job *job)
{
    const hmmc_kalman_window *window = &job->window;
    bool has_all =
        !window->first_row && window->n_rows >= data->n_rows && completes(model, &window->matrices);
    if ((model->spec.n_inputs && !job->inputs) || (model->varies && !has_all && !job->move_window))
        return false;
    for (size_t s = 0; job->entry && s < data->n_sequences; s++) {
        const double *belief = job->entry + s * hmmc_kalman_belief_size(model);
        if (!is_belief(model->spec.n_states, (const struct belief *)belief)) return false;
    }
    if (job->algorithm == HMMC_SCORE)
        return !job->means && !job->covariances && !(job->gradient && job->entry);
    if (job->gradient || !job->means || (job->only_variances && !job->of_rows)) return false;
    if (job->algorithm == HMMC_SAMPLE)
        return job->n_paths && job->draw && !job->covariances && !job->of_rows;
    return job->algorithm == HMMC_PREDICT || job->algorithm == HMMC_FILTER ||
           job->algorithm == HMMC_SMOOTH;
}

hmmc_status hmmc_kalman_run(const hmmc_kalman *model, const hmmc_data *data, hmmc_kalman_job *job)
{
    if (!model || !data || !job || !data_fits(model, data) || !job_fits(model, data, job))
        return HMMC_BAD_ARGUMENT;
    return data->n_rows > HMMC_MAX_ROWS ? HMMC_TOO_LARGE : model->kernel->run(model, data, job);
}

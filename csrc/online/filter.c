/* The step-by-step filter of hmmc.h. It lives in the caller's memory and never allocates. */
#include <math.h>

#include "online.h"
#include "simd/isa.h"

DECLARE_KERNEL(struct stepper, stepper);

size_t hmmc_stream_size(const hmmc_model *model, enum layout layout)
{
    size_t size = KERNEL_FOR(model->isa, stepper)->lay_out(model, layout, NULL);
    return size ? size + ALIGNMENT : SIZE_MAX;
}

hmmc_filter *hmmc_stream_in(void *memory, const hmmc_model *model, enum layout layout)
{
    const struct stepper *stepper = KERNEL_FOR(model->isa, stepper);
    hmmc_filter *filter = (void *)((char *)memory + (-(uintptr_t)memory & (ALIGNMENT - 1)));
    stepper->lay_out(model, layout, filter);
    filter->stepper = stepper;
    if (layout == STATES) hmmc_filter_reset(filter, NULL);
    return filter;
}

size_t hmmc_filter_size(const hmmc_model *model)
{
    return model ? hmmc_stream_size(model, STATES) : 0;
}

hmmc_status hmmc_filter_init(const hmmc_model *model, void *memory, size_t size,
                             hmmc_filter **filter)
{
    if (filter) *filter = NULL;
    if (!model || !memory || !filter) return HMMC_BAD_ARGUMENT;
    if (size < hmmc_filter_size(model)) return HMMC_NO_MEMORY;
    *filter = hmmc_stream_in(memory, model, STATES);
    return HMMC_OK;
}

hmmc_status hmmc_filter_reset(hmmc_filter *filter, const double *probs)
{
    if (!filter) return HMMC_BAD_ARGUMENT;
    size_t n = filter->model->n_states;
    const double *weights = probs ? probs : filter->model->start;
    double top = 0;
    for (size_t i = 0; probs && i < n; i++) {
        if (!(probs[i] >= 0 && probs[i] <= HMMC_MAX_WEIGHT)) return HMMC_BAD_PARAMETER;
        top = fmax(top, probs[i]);
    }
    if (probs && top == 0) return HMMC_BAD_PARAMETER;

    int level = probs ? ilogb(top) : 0;
    for (size_t i = 0; i < n; i++) {
        int exponent = weights[i] > 0 ? ilogb(weights[i]) : 0;
        filter->belief[i] = ldexp(fabs(weights[i]), -exponent);
        filter->belief[filter->plane + i] = weights[i] > 0 ? (double)(exponent - level) : -INFINITY;
    }
    filter->is_prediction = !probs;
    filter->n_steps = 0;
    filter->log_likelihood = filter->rounding = 0;
    return HMMC_OK;
}

hmmc_status hmmc_filter_update(hmmc_filter *filter, const double *row, double *log_prob)
{
    return filter && row ? filter->step(filter, row, log_prob) : HMMC_BAD_ARGUMENT;
}

hmmc_status hmmc_filter_probs(hmmc_filter *filter, double *probs)
{
    if (!filter || !probs) return HMMC_BAD_ARGUMENT;
    bool possible = filter->stepper->look_back(filter, NULL, 0, 0, 0, false, false, probs);
    return possible ? HMMC_OK : HMMC_IMPOSSIBLE;
}

double hmmc_filter_log_likelihood(const hmmc_filter *filter)
{
    if (!filter) return NAN;
    return filter->log_likelihood + (isnan(filter->rounding) ? 0 : filter->rounding);
}

uint64_t hmmc_filter_n_steps(const hmmc_filter *filter) { return filter ? filter->n_steps : 0; }

hmmc_status hmmc_filter_take_over(hmmc_filter *filter, const hmmc_filter *old)
{
    if (!filter || !old) return HMMC_BAD_ARGUMENT;
    size_t n = filter->model->n_states;
    for (size_t i = 0; i <= n; i++)
        if (hmmc_owner_of(filter->model, i) != hmmc_owner_of(old->model, i))
            return HMMC_OTHER_MODEL;
    if (old->is_prediction) return hmmc_filter_reset(filter, NULL);
    memmove(filter->belief, old->belief, n * sizeof(double));
    memmove(filter->belief + filter->plane, old->belief + old->plane, n * sizeof(double));
    filter->is_prediction = false;
    filter->n_steps = old->n_steps;
    filter->log_likelihood = old->log_likelihood;
    filter->rounding = old->rounding;
    return HMMC_OK;
}

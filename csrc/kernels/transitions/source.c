/* The kinds of varying transitions by name, and what they share. */
#include "source.h"
#include "form.h"

extern const struct kind KERNEL(steps), KERNEL(log_steps), KERNEL(logit), KERNEL(rates),
    KERNEL(jump);

hmmc_status KERNEL(prepare_source)(struct source *source, const hmmc_transition_source *given,
                           struct arena *arena)
{
    static const struct kind *const kinds[] = {&KERNEL(steps), &KERNEL(log_steps), &KERNEL(logit), &KERNEL(rates), &KERNEL(jump)};
    source->form = source->drivers ? &KERNEL(driven_form) : &KERNEL(full_form);
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
        if (strcmp(kinds[k]->name, given->kind) == 0) {
            source->kind = kinds[k];
            return kinds[k]->prepare(source, given->parameters, given->n_parameters, arena);
        }
    return HMMC_BAD_ARGUMENT;
}

bool KERNEL(
    fill_step)(const struct source *source, vec *inputs, struct steps step, unsigned ignored,
               struct bounds *bounds)
{
    if (!ignored) return vall(source->kind->fill(source, step, bounds));
    vmask mask = vmask_of(ignored);
    struct bounds own = *bounds;
    for (size_t d = 0; d < source->n_inputs; d++) inputs[d] = vselect(mask, vzero(), inputs[d]);
    vmask good = source->kind->fill(source, step, &own);
    vec harmless = vsplat(harmless_weight(source, step.are_logs));
    for (size_t m = 0; m < source->n_weights; m++)
        step.tables[m] = vselect(mask, harmless, step.tables[m]);
    bounds->least_log = vselect(mask, bounds->least_log, own.least_log);
    bounds->growth = vselect(mask, bounds->growth, own.growth);
    return vall(good | mask);
}

void KERNEL(exp_all)(const void *from, size_t count, void *to)
{
    const double *logs = from;
    double *exps = to;
    size_t i = 0;
    for (; i + EXPS_TOGETHER <= count; i += EXPS_TOGETHER) {
        vec x[EXPS_TOGETHER];
        UNROLL_FOR (size_t k = 0; k < EXPS_TOGETHER; k++) x[k] = vload(logs + (i + k) * LANES);
        vexp_each(x, EXPS_TOGETHER);
        UNROLL_FOR (size_t k = 0; k < EXPS_TOGETHER; k++) vstore(exps + (i + k) * LANES, x[k]);
    }
    for (; i < count; i++) vstore(exps + i * LANES, vexp(vload(logs + i * LANES)));
}

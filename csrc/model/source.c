/* Checks a transition source, and prepares it in place of a constant matrix. */
#include <math.h>

#include "layout.h"

/* Lists the moves, each with its driver. */
static hmmc_status list_driven_moves(hmmc_model *model, const hmmc_spec *spec)
{
    struct transitions *all = &model->transitions;
    struct source *source = model->source;
    size_t n_moves = hmmc_survey_moves(spec, all);
    for (size_t k = 0; k < all->n_spec_moves; k++)
        if (spec->drivers[k] < -1 || spec->drivers[k] >= (int64_t)source->n_weights)
            return HMMC_BAD_ARGUMENT;
    source->drivers = arena_take(&model->arena, n_moves, sizeof(int32_t));
    if (!source->drivers || !hmmc_list_moves(model, spec, n_moves)) return HMMC_NO_MEMORY;
    for (size_t k = 0; k < n_moves; k++) source->drivers[k] = spec->drivers[all->spec_position[k]];
    return HMMC_OK;
}

static void estimate_costs(hmmc_model *model)
{
    struct transitions *all = &model->transitions;
    const struct source *source = model->source;
    double n = (double)model->n_states, lanes = (double)model->engine->lanes;
    double n_weights = (double)source->n_weights, n_moves = (double)all->n_moves;
    double reading = 2 * (double)source->n_inputs;
    double moving = (source->drivers ? 3 : 1) * n_moves + 3 * n;
    all->cost[STRETCHES] = 30 + reading + source->cost + moving * (n <= 256 ? 1 : 4);
    all->cost[STATES] = 70 + (reading + source->cost + 2 * n_weights) / lanes +
                        (source->drivers ? moving : moving / lanes);
    if (source->is_given) all->cost[STATES] -= (reading + 4 * n_weights) / lanes;
    all->viterbi_cost[STRETCHES] = 2 * all->cost[STRETCHES];
    all->viterbi_cost[STATES] = 2 * all->cost[STATES];
}

hmmc_status hmmc_prepare_source(hmmc_model *model, const hmmc_spec *spec)
{
    const hmmc_transition_source *given = spec->source;
    struct transitions *all = &model->transitions;
    size_t n = spec->n_states;
    if (!given->kind || !given->n_rows || !given->n_columns ||
        (given->n_parameters && !given->parameters) ||
        (!spec->drivers && (given->n_rows != n || given->n_columns != n)))
        return HMMC_BAD_ARGUMENT;
    if (given->n_inputs > HMMC_MAX_FEATURES || given->n_parameters > HMMC_MAX_PARAMETERS ||
        given->n_rows > HMMC_MAX_STATES || given->n_columns > HMMC_MAX_STATES)
        return HMMC_TOO_LARGE;
    struct source *source = model->source = arena_take(&model->arena, 1, sizeof *source);
    if (!source) return HMMC_NO_MEMORY;
    /* A kind that needs no whole table says so as it is prepared. */
    double n_weights = fmin((double)given->n_rows * (double)given->n_columns, HMMC_MAX_TABLE + 1.0);
    *source = (struct source){.n_inputs = given->n_inputs,
                              .n_rows = given->n_rows,
                              .n_columns = given->n_columns,
                              .n_weights = (size_t)n_weights};
    model->n_inputs = given->n_inputs;
    all->most_growth = 1;
    hmmc_status status = spec->drivers ? list_driven_moves(model, spec) : HMMC_OK;
    if (!status) status = model->engine->prepare_source(source, given, &model->arena);
    if (source->n_weights > HMMC_MAX_TABLE) return HMMC_TOO_LARGE;
    if (status) return status;

    all->structure = DENSE;
    if (!spec->drivers) all->n_moves = all->n_spec_moves = (source->is_factored ? 3 : n) * n;
    source->counts_a_row = spec->drivers ? all->n_moves : n;
    estimate_costs(model);
    return HMMC_OK;
}

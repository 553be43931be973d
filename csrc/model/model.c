/* Checks a spec and builds the model. */
#include <float.h>
#include <math.h>

#include "bytes/bytes.h"
#include "layout.h"
#include "simd/isa.h"

DECLARE_KERNEL(struct engine, engine);

static bool all_within(const double *values, size_t count, double most)
{
    bool good = true;
    for (size_t i = 0; i < count; i++) good &= (values[i] >= 0) & (values[i] <= most);
    return good;
}

static hmmc_status check_sparse_rows(const hmmc_spec *spec)
{
    const int64_t *starts = spec->row_starts;
    if (starts[0] != 0) return HMMC_BAD_ARGUMENT;
    for (size_t i = 0; i < spec->n_states; i++)
        if (starts[i + 1] < starts[i]) return HMMC_BAD_ARGUMENT;
    if (starts[spec->n_states] > HMMC_MAX_MOVES) return HMMC_TOO_LARGE;
    if (!spec->targets) return HMMC_BAD_ARGUMENT;
    for (size_t i = 0; i < spec->n_states; i++) {
        int32_t previous = -1;
        for (int64_t k = starts[i]; k < starts[i + 1]; previous = spec->targets[k++])
            if (spec->targets[k] <= previous || (size_t)spec->targets[k] >= spec->n_states)
                return HMMC_BAD_ARGUMENT;
    }
    return HMMC_OK;
}

/* A matrix, a source, or a source with the sparse moves that it drives. */
static bool has_one_form(const hmmc_spec *spec)
{
    if (!spec->source) return spec->transitions && !spec->drivers;
    return spec->drivers ? spec->transitions && spec->row_starts
                         : !spec->transitions && !spec->row_starts;
}

static hmmc_status check_map(const int32_t *map, size_t n_states, size_t limit)
{
    if (map && limit > HMMC_MAX_STATES) return HMMC_TOO_LARGE;
    for (size_t i = 0; map && i < n_states; i++)
        if ((size_t)map[i] >= limit) return HMMC_BAD_ARGUMENT;
    return HMMC_OK;
}

static hmmc_status check_spec(const hmmc_spec *spec)
{
    size_t n = spec->n_states;
    if (!n || !spec->start || !has_one_form(spec) || !spec->n_factors || !spec->factors)
        return HMMC_BAD_ARGUMENT;
    bool is_dense = spec->transitions && !spec->row_starts;
    if (n > (is_dense ? HMMC_MAX_DENSE_STATES : HMMC_MAX_STATES)) return HMMC_TOO_LARGE;
    hmmc_status status = check_map(spec->columns, n, spec->n_columns);
    if (!status) status = check_map(spec->owners, n, spec->n_owners);
    if (!status && spec->row_starts) status = check_sparse_rows(spec);
    if (status) return status;

    size_t n_moves = spec->row_starts ? (size_t)spec->row_starts[n] : is_dense ? n * n : 0;
    bool good = all_within(spec->start, n, HMMC_MAX_WEIGHT) &&
                all_within(spec->transitions, n_moves, HMMC_MAX_WEIGHT) &&
                (!spec->end || all_within(spec->end, n, 1));
    return good ? HMMC_OK : HMMC_BAD_PARAMETER;
}

static hmmc_status prepare_states(hmmc_model *model, const hmmc_spec *spec)
{
    size_t n = spec->n_states, padded = round_up(n, PANEL);
    double *vectors = arena_zeros(&model->arena, 4 * padded, sizeof(double));
    if (spec->columns) model->columns = arena_zeros(&model->arena, padded, sizeof(int32_t));
    if (spec->owners) model->owners = arena_zeros(&model->arena, padded, sizeof(int32_t));
    if (model->arena.failed) return HMMC_NO_MEMORY;

    model->n_states = n;
    model->n_columns = spec->columns ? spec->n_columns : n;
    if (spec->columns) memcpy(model->columns, spec->columns, n * sizeof(int32_t));
    model->n_owners = spec->owners ? spec->n_owners : n;
    if (spec->owners) memcpy(model->owners, spec->owners, n * sizeof(int32_t));
    model->emits_by_owner = model->n_owners == model->n_columns &&
                            (spec->owners && spec->columns
                                 ? memcmp(spec->owners, spec->columns, n * sizeof(int32_t)) == 0
                                 : !spec->owners && !spec->columns);
    model->has_end = spec->end != NULL;
    model->start = vectors;
    model->end = vectors + padded;
    model->log_start = vectors + 2 * padded;
    model->log_end = vectors + 3 * padded;
    model->has_plain_start = true;
    for (size_t i = 0; i < n; i++) {
        double start = model->start[i] = fabs(spec->start[i]); /* no negative zeros */
        model->has_plain_start &= start == 0 || (start > 0x1p-300 && start < 0x1p300);
        model->end[i] = spec->end ? fabs(spec->end[i]) : 1;
    }
    model->engine->take_logs(model->start, 2 * padded, false, model->log_start);
    return HMMC_OK;
}

static hmmc_status prepare_emissions(hmmc_model *model, const hmmc_spec *spec)
{
    model->factors = arena_zeros(&model->arena, spec->n_factors, sizeof(struct factor));
    if (!model->factors) return HMMC_NO_MEMORY;
    model->n_factors = spec->n_factors;
    for (size_t k = 0; k < spec->n_factors; k++) {
        const hmmc_factor *given = &spec->factors[k];
        if (!given->family || !given->n_features || (given->n_parameters && !given->parameters))
            return HMMC_BAD_ARGUMENT;
        if (given->n_features > HMMC_MAX_FEATURES - model->n_features ||
            given->n_parameters > HMMC_MAX_PARAMETERS / model->n_columns)
            return HMMC_TOO_LARGE;
        struct factor *factor = &model->factors[k];
        factor->first_feature = model->n_features;
        factor->first_statistic = model->n_statistics;
        factor->n_features = given->n_features;
        factor->n_parameters = given->n_parameters;
        factor->n_columns = model->n_columns;
        hmmc_status status = model->engine->prepare_factor(factor, given, &model->arena);
        if (status) return status;
        model->n_features += factor->n_features;
        model->n_statistics += factor->n_statistics;
        model->emission_cost[STRETCHES] += factor->cost;
        model->emission_cost[STATES] += factor->cost / (double)model->engine->lanes;
    }
    return HMMC_OK;
}

hmmc_status hmmc_model_new(const hmmc_spec *spec, hmmc_model **result)
{
    if (!result) return HMMC_BAD_ARGUMENT;
    *result = NULL;
    if (!spec || !hmmc_has_isa(spec->isa)) return HMMC_BAD_ARGUMENT;
    hmmc_status status = check_spec(spec);
    if (status) return status;

    hmmc_model *model = calloc(1, sizeof *model);
    if (!model) return HMMC_NO_MEMORY;
    model->isa = spec->isa == HMMC_ISA_BEST ? hmmc_best_isa() : spec->isa;
    model->engine = KERNEL_FOR(model->isa, engine);
    status = prepare_states(model, spec);
    if (!status)
        status = (spec->source ? hmmc_prepare_source : hmmc_prepare_transitions)(model, spec);
    if (!status) status = prepare_emissions(model, spec);
    if (!status) model->fingerprint = hmmc_fingerprint_of(spec);
    if (status)
        hmmc_model_free(model);
    else
        *result = model;
    return status;
}

void hmmc_model_free(hmmc_model *model)
{
    if (model) arena_free(&model->arena);
    free(model);
}

size_t hmmc_n_statistics(const hmmc_model *model, size_t factor)
{
    return model && factor < model->n_factors ? model->factors[factor].n_statistics : 0;
}

size_t hmmc_n_transition_statistics(const hmmc_model *model)
{
    return model && model->source ? model->source->n_statistics : 0;
}

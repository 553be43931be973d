/* Surveys the transitions, and chooses whether to lay them out dense or sparse. */
#include <math.h>

#include "layout.h"

size_t hmmc_survey_moves(const hmmc_spec *spec, struct transitions *all)
{
    size_t n_moves = 0;
    double least = 1, most = 0;
    for (size_t i = 0; i < spec->n_states; i++) {
        double sum = 0;
        for (size_t k = row_begin(spec, i), stop = row_begin(spec, i + 1); k < stop; k++) {
            double weight = spec->transitions[k];
            sum += weight;
            n_moves += weight > 0;
            if (weight < least && weight > 0) least = weight;
        }
        if (sum > most) most = sum;
    }
    all->least_log_weight = log(least);
    all->most_growth = most;
    all->n_spec_moves = row_begin(spec, spec->n_states);
    return n_moves;
}

hmmc_status hmmc_prepare_transitions(hmmc_model *model, const hmmc_spec *spec)
{
    size_t n = spec->n_states, n_moves = hmmc_survey_moves(spec, &model->transitions);
    if (n <= PANEL || (n <= HMMC_MAX_DENSE_STATES && n_moves > n * n / 5))
        return hmmc_lay_out_dense(model, spec, n_moves < n * n);
    struct arena scratch = {0};
    hmmc_status status = hmmc_lay_out_sparse(model, spec, n_moves, &scratch);
    arena_free(&scratch);
    return status;
}

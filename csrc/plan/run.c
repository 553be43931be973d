/* hmmc_run: checks a job, has it planned and run, and gathers the results. */
#include <math.h>

#include "compensated.h"
#include "plan.h"

static bool data_fits(const hmmc_model *model, const hmmc_data *data, size_t *longest)
{
    if (!data->values || (unsigned)data->type > HMMC_UINT8 ||
        data->n_features != model->n_features || !data->n_rows || data->n_rows > HMMC_MAX_ROWS ||
        (!data->lengths && data->n_sequences != 1))
        return false;
    size_t left = data->n_rows;
    for (size_t s = 0; s < data->n_sequences; s++) {
        if (data->lengths && (data->lengths[s] < 1 || (uint64_t)data->lengths[s] > left))
            return false;
        left -= length_of(data, s);
        *longest = larger(*longest, length_of(data, s));
    }
    return left == 0;
}

static bool inputs_fit(const hmmc_model *model, const hmmc_data *data, const hmmc_job *job)
{
    const hmmc_data *inputs = data->inputs;
    if (!inputs) return !model->n_inputs;
    return model->n_inputs && inputs->values && (unsigned)inputs->type <= HMMC_UINT8 &&
           inputs->n_features == model->n_inputs && inputs->n_rows == data->n_rows + goes_on(job);
}

static bool labels_fit(const hmmc_model *model, const hmmc_data *data)
{
    if (!data->labels) return true;
    if (data->n_label_sets > INT32_MAX || (data->n_label_sets && !data->label_sets)) return false;
    uint32_t highest = 0;
    for (size_t t = 0; t < data->n_rows; t++) {
        uint32_t label = (uint32_t)data->labels[t] + 1;
        highest = label > highest ? label : highest;
    }
    return highest <= model->n_owners + data->n_label_sets && highest <= INT32_MAX;
}

static bool outputs_fit(const hmmc_model *model, const hmmc_data *data, const hmmc_job *job)
{
    hmmc_algorithm algorithm = job->algorithm;
    if ((unsigned)algorithm > HMMC_BEST_PATHS || (algorithm == HMMC_SCORE_PATH && !job->states))
        return false;
    if (has_n_paths(algorithm) &&
        (!job->states || job->by_column || job->by_owner || !job->n_paths ||
         job->n_paths > SIZE_MAX / sizeof(int32_t) / data->n_rows))
        return false;
    if (algorithm == HMMC_BEST_PATHS &&
        (!job->path_log_probs || job->n_paths > HMMC_MAX_BEST_PATHS))
        return false;
    if (job->states) {
        size_t size = job->state_size;
        size_t n = algorithm >= HMMC_VITERBI ? model->n_states
                   : job->by_column          ? model->n_columns
                   : job->by_owner           ? model->n_owners
                                             : model->n_states;
        if (!(size == 4 || (size == 2 && n <= 32768) || (size == 1 && n <= 128))) return false;
    }
    bool counts =
        job->start_counts && job->move_counts && job->occupancy && algorithm == HMMC_SMOOTH;
    if (!counts && (job->start_counts || job->move_counts || job->occupancy || job->statistics))
        return false;
    if ((job->by_column && job->by_owner) ||
        (job->transition_statistics && !(counts && model->source)) ||
        (job->pair_probs &&
         (algorithm != HMMC_SMOOTH || !model->source || model->source->is_factored)))
        return false;
    for (size_t s = 0; job->weights && s < data->n_sequences; s++)
        if (!(fabs(job->weights[s]) <= 1)) return false;
    return true;
}

static bool chunk_fits(const hmmc_model *model, const hmmc_data *data, const hmmc_job *job)
{
    if (!job->entry && !job->exit && !job->following && !job->first) return true;
    if (data->n_sequences != 1 || job->algorithm == HMMC_SCORE_PATH || has_n_paths(job->algorithm))
        return false;
    if (job->exit && job->exit == job->entry) return false;
    if (job->first && job->first == job->following) return false;
    if (!looks_back(job->algorithm)) return !job->following && !job->first;
    return job->algorithm != HMMC_VITERBI || !job->following ||
           (job->following[0] >= 0 && job->following[0] < (double)model->n_states);
}

/* Adds up the pieces of each cut sequence, carrying the rounding error. */
static void gather_log_probs(const struct plan *plan, double *log_probs)
{
    for (size_t k = 0; k < plan->n_pieces;) {
        size_t sequence = plan->pieces[k].sequence;
        double sum = 0, error = 0;
        for (; k < plan->n_pieces && plan->pieces[k].sequence == sequence; k++) {
            double term =
                plan->pieces[k].failed_row == NO_ROW ? plan->pieces[k].log_prob : -INFINITY;
            add_compensated(&sum, &error, term);
        }
        log_probs[sequence] = isnan(error) ? sum : sum + error;
    }
}

/* No move leads into a sequence's first row. */
static void clear_first_pairs(const hmmc_model *model, const hmmc_data *data, double *pair_probs)
{
    size_t size = model->source->n_weights;
    for (size_t s = 0, row = 0; s < data->n_sequences; row += length_of(data, s++))
        memset(pair_probs + row * size, 0, size * sizeof(double));
}

static hmmc_status finish_sums(struct plan *plan, const double *sums, double *statistics)
{
    const struct source *source = plan->request.model->source;
    if (!source->finish) {
        memcpy(statistics, sums, source->n_sums * sizeof(double));
        return HMMC_OK;
    }
    double *spare = arena_take(&plan->arena, 3 * source->n_statistics, sizeof(double));
    if (spare) source->finish(source, sums, spare, statistics);
    return spare ? HMMC_OK : HMMC_NO_MEMORY;
}

static hmmc_status gather_counts(struct plan *plan, hmmc_job *job)
{
    const hmmc_model *model = plan->request.model;
    const struct transitions *transitions = &model->transitions;
    const struct counts total = plan->tasks[0].counts;
    for (size_t t = 1, size = size_of_counts(model, job); t < plan->n_tasks; t++)
        for (size_t i = 0; i < size; i++) total.start[i] += plan->tasks[t].counts.start[i];
    memcpy(job->start_counts, total.start, model->n_states * sizeof(double));
    memcpy(job->occupancy, total.occupancy, model->n_states * sizeof(double));
    if (job->statistics)
        memcpy(job->statistics, total.statistics, model->n_statistics * sizeof(double));
    memset(job->move_counts, 0, transitions->n_spec_moves * sizeof(double));
    for (size_t move = 0; move < transitions->n_moves; move++) {
        ptrdiff_t position =
            transitions->spec_position ? transitions->spec_position[move] : (ptrdiff_t)move;
        if (position >= 0) job->move_counts[position] = total.moves[move];
    }
    if (!job->transition_statistics) return HMMC_OK;
    return finish_sums(plan, total.transition_sums, job->transition_statistics);
}

static hmmc_status run_plan(struct plan *plan, hmmc_job *job, size_t *failed_row)
{
    hmmc_status status = hmmc_cut_sequences(plan);
    if (!status) status = hmmc_deal_tasks(plan);
    if (!status) status = hmmc_run_tasks(plan, false);
    if (!status) status = hmmc_mend_seams(plan);
    if (status == HMMC_BAD_OBSERVATION || status == HMMC_BAD_INPUT) {
        struct request search = plan->request;
        search.forward_only = true;
        hmmc_status found = search.model->engine->find_bad_row(&search, plan->workers, failed_row);
        /* Nothing is found only if the caller has changed the data meanwhile. */
        return found ? found : HMMC_BAD_ARGUMENT;
    }
    if (status) return status;

    for (size_t t = 0; t < plan->n_tasks; t++)
        *failed_row = smaller(*failed_row, plan->tasks[t].failed_row);
    for (size_t k = 0; k < plan->n_pieces; k++)
        *failed_row = smaller(*failed_row, plan->pieces[k].failed_row);
    if (job->log_probs) gather_log_probs(plan, job->log_probs);
    if (*failed_row != NO_ROW && job->algorithm != HMMC_SCORE) return HMMC_IMPOSSIBLE;
    if (job->pair_probs)
        clear_first_pairs(plan->request.model, plan->request.data, job->pair_probs);
    return job->move_counts ? gather_counts(plan, job) : HMMC_OK;
}

hmmc_status hmmc_run(const hmmc_model *model, const hmmc_data *data, hmmc_job *job)
{
    struct plan plan = {.request = {model, data, job, false, NULL}};
    if (!model || !data || !job || !data_fits(model, data, &plan.longest) ||
        !inputs_fit(model, data, job) || !labels_fit(model, data) ||
        !outputs_fit(model, data, job) || !chunk_fits(model, data, job))
        return HMMC_BAD_ARGUMENT;
    plan.passes = job->move_counts ? 3 : looks_back(job->algorithm) ? 2 : 1;
    plan.passes += paths_cost(job) / best_row_cost(&plan.request);

    hmmc_workspace own, *workspace = job->workspace ? job->workspace : &own;
    own.most_bytes = own.n_used = 0;
    own.workers[0] = (struct worker){0};
    plan.workers = workspace->workers;

    size_t row = NO_ROW;
    hmmc_status status = run_plan(&plan, job, &row);
    if (status == HMMC_BAD_OBSERVATION || status == HMMC_BAD_INPUT || status == HMMC_IMPOSSIBLE) {
        size_t s = 0;
        while (s + 1 < data->n_sequences && row >= length_of(data, s)) row -= length_of(data, s++);
        job->failed_sequence = s;
        job->failed_step = row;
    }
    workspace->n_used = larger(workspace->n_used, larger(plan.n_tasks, 1));
    hmmc_release_workers(plan.workers, workspace->n_used, workspace->most_bytes);
    arena_free(&plan.arena);
    return status;
}

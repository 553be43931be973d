/* Expected counts are the gradient of log Z, so every result here is one or two engine jobs.
 *
 * The engine is quickest on a matrix of plain weights, which cannot hold a move that is FAINT
 * nats below the best. Such moves, like the -10000 that often stands for "forbidden", are left
 * out. That is then certified: if the result stays put when they are only half as faint, their
 * true share is below exp(-FAINT / 2). Otherwise the job runs in logs. */
#include "packed.h"

#include <math.h>

#include "compensated.h"

#define FAINT 600.0
#define LARGEST_CERTIFIED 1e13 /* beyond it, rounding could hide a change of one nat */

static hmmc_status new_model(size_t n, const double *ones, const double *weights, hmmc_isa isa,
                             hmmc_model **model)
{
    hmmc_factor scores = {.family = "log_scores", .n_features = n};
    hmmc_transition_source logs = {
        .kind = "log_steps", .n_inputs = n * n, .n_rows = n, .n_columns = n};
    hmmc_spec spec = {.n_states = n,
                      .start = ones,
                      .transitions = weights,
                      .source = weights ? NULL : &logs,
                      .n_factors = 1,
                      .factors = &scores,
                      .isa = isa};
    return hmmc_model_new(&spec, model);
}

static hmmc_status build_models(struct log_chain *chain, double *ones, hmmc_isa isa)
{
    size_t n = chain->n_states;
    const double *logs = chain->log_moves;
    double *weights = ones + n, top = -INFINITY;
    for (size_t i = 0; i < n; i++) ones[i] = 1;
    if (!logs) return new_model(n, ones, NULL, isa, &chain->in_logs);

    bool has_faint = false;
    for (size_t k = 0; k < n * n; k++) top = logs[k] > top ? logs[k] : top;
    chain->shift = isinf(top) ? 0 : top;
    for (size_t k = 0; k < n * n; k++) {
        double below = logs[k] - chain->shift;
        weights[k] = below < -FAINT ? 0 : exp(below);
        has_faint |= below < -FAINT && isfinite(logs[k]);
    }
    hmmc_status status = new_model(n, ones, weights, isa, &chain->shifted);
    if (status || !has_faint) return status;
    for (size_t k = 0; k < n * n; k++)
        if (weights[k] == 0 && isfinite(logs[k])) weights[k] = exp(-FAINT / 2);
    if (top >= HMMC_MAX_WEIGHT) {
        if (!(chain->lowered = malloc(n * n * sizeof(double)))) return HMMC_NO_MEMORY;
        for (size_t k = 0; k < n * n; k++) chain->lowered[k] = logs[k] - top;
    }
    status = new_model(n, ones, weights, isa, &chain->generous);
    return status ? status : new_model(n, ones, NULL, isa, &chain->in_logs);
}

hmmc_status hmmc_open_chain(struct log_chain *chain, size_t n, const double *log_moves,
                            hmmc_isa isa)
{
    *chain = (struct log_chain){.n_states = n, .log_moves = log_moves};
    if (!n) return HMMC_BAD_ARGUMENT;
    if (n > HMMC_MAX_DENSE_STATES) return HMMC_TOO_LARGE;
    double *room = malloc((n + (log_moves ? n * n : 0)) * sizeof(double));
    hmmc_status status = room ? build_models(chain, room, isa) : HMMC_NO_MEMORY;
    free(room);
    return status;
}

void hmmc_close_chain(struct log_chain *chain)
{
    hmmc_model_free(chain->shifted);
    hmmc_model_free(chain->generous);
    hmmc_model_free(chain->in_logs);
    free(chain->lowered);
    *chain = (struct log_chain){0};
}

static hmmc_data table_of(const double *values, size_t n_rows, size_t width, size_t row_stride)
{
    return (hmmc_data){.values = values,
                       .type = HMMC_FLOAT64,
                       .n_rows = n_rows,
                       .n_features = width,
                       .row_stride = (ptrdiff_t)row_stride,
                       .feature_stride = 1,
                       .n_sequences = 1};
}

static hmmc_status run_model(const struct log_chain *chain, const hmmc_model *model,
                             const struct packed *all, hmmc_job job)
{
    size_t n = chain->n_states;
    hmmc_data data = table_of(all->scores, all->n_rows, n, n);
    const double *logs = chain->lowered ? chain->lowered : chain->log_moves;
    hmmc_data moves = logs ? table_of(logs, all->n_rows, n * n, 0)
                           : table_of(all->step_moves, all->n_rows, n * n, n * n);
    data.n_sequences = all->n_sequences, data.lengths = all->lengths;
    job.host = all->host, job.workspace = all->workspace;
    if (model == chain->in_logs) data.inputs = &moves;
    if (all->labels)
        data.labels = all->labels, data.label_sets = all->label_sets,
        data.n_label_sets = all->n_label_sets;
    hmmc_status status = hmmc_run(model, &data, &job);
    if (status || (model == chain->in_logs && !chain->lowered)) return status;
    double *values = job.path_log_probs ? job.path_log_probs : job.log_probs;
    for (size_t rank = 0; rank < larger(job.n_paths, 1); rank++)
        for (size_t s = 0; s < all->n_sequences; s++, values++)
            if (*values > -INFINITY) *values += (double)(all->lengths[s] - 1) * chain->shift;
    return HMMC_OK;
}

/* Runs the job on the quickest model that is exact for these sequences. */
static hmmc_status run(const struct log_chain *chain, const struct packed *all, hmmc_job job,
                       struct arena *arena)
{
    if (!chain->in_logs) return run_model(chain, chain->shifted, all, job);
    if (chain->shifted && job.algorithm != HMMC_BEST_PATHS) {
        hmmc_job bound = {.algorithm = job.algorithm == HMMC_VITERBI ? HMMC_VITERBI : HMMC_SCORE,
                          .log_probs = arena_take(arena, all->n_sequences, sizeof(double))};
        if (arena->failed) return HMMC_NO_MEMORY;
        hmmc_status status = run_model(chain, chain->shifted, all, job);
        if (!status) status = run_model(chain, chain->generous, all, bound);
        if (status && status != HMMC_IMPOSSIBLE && status != HMMC_IMPRECISE) return status;
        bool is_certified = !status && fabs(chain->shift) * (double)all->n_rows < LARGEST_CERTIFIED;
        for (size_t s = 0; is_certified && s < all->n_sequences; s++)
            is_certified = bound.log_probs[s] - job.log_probs[s] < 1 &&
                           fabs(job.log_probs[s]) < LARGEST_CERTIFIED;
        if (is_certified) return HMMC_OK;
    }
    return run_model(chain, chain->in_logs, all, job);
}

/* Log Z and its gradients, over the paths that agree with the labels. */
struct sums {
    double *values, *scores, *moves;
};

static hmmc_status find_sums(const struct log_chain *chain, const struct packed *all,
                             struct sums sums, struct arena *arena)
{
    hmmc_job job = {.algorithm = sums.scores ? HMMC_SMOOTH : HMMC_SCORE,
                    .log_probs = sums.values,
                    .probs = sums.scores};
    if (sums.moves && chain->log_moves) {
        job.start_counts = arena_take(arena, chain->n_states, sizeof(double));
        job.occupancy = arena_take(arena, chain->n_states, sizeof(double));
        job.move_counts = sums.moves, job.weights = all->weights;
    } else {
        job.pair_probs = sums.moves;
    }
    return arena->failed ? HMMC_NO_MEMORY : run(chain, all, job, arena);
}

static bool is_one_path(const struct packed *all, size_t n)
{
    bool is_known = true;
    for (size_t row = 0; row < all->n_rows; row++) is_known &= (size_t)all->labels[row] < n;
    return is_known;
}

/* Labels that leave one path need no recursion. Sets its log weights, and takes its counts off. */
static void subtract_path(const struct log_chain *chain, const struct packed *all, struct sums sums,
                          double *log_weights)
{
    size_t n = chain->n_states, step = chain->log_moves ? 0 : n * n;
    const double *moves = chain->log_moves ? chain->log_moves : all->step_moves;
    for (size_t s = 0, row = 0; s < all->n_sequences; s++) {
        double sum = 0, error = 0, weight = all->weights && !step ? all->weights[s] : 1;
        for (int64_t t = 0; t < all->lengths[s]; t++, row++) {
            size_t state = (size_t)all->labels[row];
            size_t move = t ? row * step + (size_t)all->labels[row - 1] * n + state : 0;
            add_compensated(&sum, &error, all->scores[row * n + state] + (t ? moves[move] : 0));
            if (sums.scores) sums.scores[row * n + state] -= 1;
            if (sums.moves && t) sums.moves[move] -= weight;
        }
        log_weights[s] = isnan(error) ? sum : sum + error;
    }
}

static hmmc_status subtract_labelled(const struct log_chain *chain, const struct packed *all,
                                     struct sums sums, struct arena *arena)
{
    size_t n = chain->n_states, n_scores = all->n_rows * n;
    size_t n_moves = chain->log_moves ? n * n : n_scores * n;
    struct sums held = {.values = arena_take(arena, all->n_sequences, sizeof(double))};
    if (arena->failed) return HMMC_NO_MEMORY;
    if (is_one_path(all, n)) {
        subtract_path(chain, all, sums, held.values);
    } else {
        if (sums.scores) held.scores = arena_take(arena, n_scores, sizeof(double));
        if (sums.moves) held.moves = arena_take(arena, n_moves, sizeof(double));
        hmmc_status status = find_sums(chain, all, held, arena);
        if (status) return status;
        for (size_t k = 0; sums.scores && k < n_scores; k++) sums.scores[k] -= held.scores[k];
        for (size_t k = 0; sums.moves && k < n_moves; k++) sums.moves[k] -= held.moves[k];
    }
    for (size_t s = 0; s < all->n_sequences; s++) {
        if (held.values[s] == -INFINITY && sums.scores) return HMMC_IMPOSSIBLE;
        sums.values[s] = held.values[s] == -INFINITY ? INFINITY : sums.values[s] - held.values[s];
    }
    return HMMC_OK;
}

/* A failure adds nothing to a summed move gradient. */
static hmmc_status try_sums(const struct log_chain *chain, const struct packed *all)
{
    struct arena arena = {0};
    size_t n = chain->n_states;
    bool is_summed = all->move_gradient && chain->log_moves;
    struct sums sums = {all->values, all->score_gradient,
                        is_summed ? arena_take(&arena, n * n, sizeof(double)) : all->move_gradient};
    struct packed unlabelled = *all;
    unlabelled.labels = NULL;
    hmmc_status status = find_sums(chain, &unlabelled, sums, &arena);
    if (!status && all->labels) status = subtract_labelled(chain, all, sums, &arena);
    for (size_t k = 0; !status && is_summed && k < n * n; k++)
        all->move_gradient[k] += sums.moves[k];
    arena_free(&arena);
    return status;
}

static hmmc_status try_best(const struct log_chain *chain, const struct packed *all)
{
    struct arena arena = {0};
    hmmc_job job = {.algorithm = HMMC_VITERBI, .states = all->states, .state_size = 4};
    if (all->n_paths > 1) {
        memset(all->states, -1, all->n_paths * all->n_rows * sizeof(int32_t));
        job.algorithm = HMMC_BEST_PATHS, job.n_paths = all->n_paths;
        job.path_log_probs = all->values;
    } else {
        job.log_probs = all->values;
    }
    hmmc_status status = run(chain, all, job, &arena);
    arena_free(&arena);
    return status;
}

static void split(const struct packed *all, size_t n, struct packed *first, struct packed *rest)
{
    size_t count = all->n_sequences / 2, rows = 0;
    for (size_t s = 0; s < count; s++) rows += (size_t)all->lengths[s];
    *first = *rest = *all;
    first->n_sequences = count, first->n_rows = rows;
    rest->n_sequences -= count, rest->n_rows -= rows;
    rest->lengths += count, rest->values += count, rest->scores += rows * n;
    if (all->weights) rest->weights += count;
    if (all->labels) rest->labels += rows;
    if (all->states) rest->states += rows;
    if (all->score_gradient) rest->score_gradient += rows * n;
    if (all->step_moves) rest->step_moves += rows * n * n;
    if (all->step_moves && all->move_gradient) rest->move_gradient += rows * n * n;
}

/* Gives the results of a lone sequence that the engine has refused. */
static hmmc_status settle(const struct log_chain *chain, const struct packed *one,
                          hmmc_status refusal)
{
    size_t n = chain->n_states, n_scores = one->n_rows * n;
    if (one->states) {
        memset(one->states, -1, one->n_rows * sizeof(int32_t));
        one->values[0] = -INFINITY;
        return refusal == HMMC_IMPOSSIBLE ? HMMC_OK : refusal;
    }
    struct packed value_only = *one;
    value_only.score_gradient = value_only.move_gradient = NULL;
    hmmc_status status = try_sums(chain, &value_only);
    double slope = isinf(one->values[0]) ? 0 : NAN;
    for (size_t k = 0; one->score_gradient && k < n_scores; k++) one->score_gradient[k] = slope;
    for (size_t k = 0; one->move_gradient && k < (one->step_moves ? n_scores : n) * n; k++)
        one->move_gradient[k] = one->step_moves ? slope : one->move_gradient[k] + slope;
    return status;
}

/* The engine refuses a whole job for one sequence, so halving finds which. */
static hmmc_status run_apart(const struct log_chain *chain, const struct packed *all)
{
    hmmc_status status = all->states ? try_best(chain, all) : try_sums(chain, all);
    if ((status != HMMC_IMPOSSIBLE && status != HMMC_IMPRECISE) || all->n_paths > 1) return status;
    if (all->n_sequences == 1) return settle(chain, all, status);
    struct packed first, rest;
    split(all, chain->n_states, &first, &rest);
    status = run_apart(chain, &first);
    return status ? status : run_apart(chain, &rest);
}

hmmc_status hmmc_run_packed(const struct log_chain *chain, const struct packed *all)
{
    return all->n_sequences ? run_apart(chain, all) : HMMC_OK;
}

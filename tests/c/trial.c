#include "trial.h"
#include "online.h"

double *logs_of(const double *values, size_t count)
{
    double *logs = doubles(count);
    for (size_t i = 0; values && i < count; i++) logs[i] = log(values[i]);
    return logs;
}

void make_sparse(hmmc_spec *spec)
{
    size_t n = spec->n_states, count = 0;
    for (size_t k = 0; k < n * n; k++) count += spec->transitions[k] > 0;
    int64_t *starts = allocate(n + 1, sizeof *starts);
    int32_t *targets = allocate(count, sizeof *targets);
    double *weights = doubles(count);
    for (size_t k = 0, move = 0; k < n * n; starts[k++ / n + 1] = (int64_t)move)
        if (spec->transitions[k] > 0)
            targets[move] = (int32_t)(k % n), weights[move++] = spec->transitions[k];
    spec->row_starts = starts, spec->targets = targets, spec->transitions = weights;
}

/* Rules states out by their owners: one label in four is a state, and one a set. */
static void add_labels(struct trial *trial)
{
    hmmc_spec *spec = &trial->spec;
    size_t n = trial->n, n_owners = spec->owners ? spec->n_owners : n, n_rows = trial->data.n_rows;
    int32_t *labels = allocate(n_rows, sizeof *labels);
    uint8_t *sets = allocate(2, n_owners);
    for (size_t k = 0; k < 2 * n_owners; k++) sets[k] = k % n_owners == 0 || below(2);
    for (size_t t = 0; t < n_rows; t++) {
        size_t state = below(n), set = below(2), choice = below(trial->hard ? 4 * n_rows : 4);
        size_t label = choice ? n_owners + set : spec->owners ? (size_t)spec->owners[state] : state;
        labels[t] = choice < 2 ? (int32_t)label : -1;
        for (size_t i = 0; choice < 2 && i < n; i++) {
            size_t owner = spec->owners ? (size_t)spec->owners[i] : i;
            if (choice ? !sets[set * n_owners + owner] : owner != label)
                trial->scores[t * n + i] = -INFINITY;
        }
    }
    trial->data.labels = labels, trial->data.label_sets = sets, trial->data.n_label_sets = 2;
}

struct trial *begin_trial(size_t n, size_t n_sequences, size_t length, bool hard)
{
    double *start = doubles(n), *end = hard ? doubles(n) : NULL;
    int32_t *columns = n > 2 && below(3) == 0 ? allocate(n, sizeof *columns) : NULL;
    size_t width = columns ? n / 2 + 1 : n, n_rows = 0;
    for (size_t i = 0; i < n; i++) {
        start[i] = hard && i && below(2) ? (below(2) ? 0 : 1e-300) : uniform();
        if (end) end[i] = below(4) ? uniform() : below(2) ? 0 : 1e-250;
        if (columns) columns[i] = (int32_t)below(width);
    }
    int64_t *lengths = allocate(n_sequences, sizeof *lengths);
    for (size_t s = 0; s < n_sequences; s++)
        n_rows += (size_t)(lengths[s] = (int64_t)(s ? 1 + below(length) : length));
    double *rows = doubles(n_rows * width), *scores = doubles(n_rows * n);
    for (size_t t = 0; t < n_rows; t++) {
        double spread = hard && below(8) == 0 ? 2000 : 4;
        bool missing = below(20) == 0;
        for (size_t c = 0; c < width; c++)
            rows[t * width + c] = missing                          ? NAN
                                  : hard && below(4 * n_rows) == 0 ? -INFINITY
                                                                   : spread * (uniform() - 0.5);
        for (size_t i = 0; !missing && i < n; i++)
            scores[t * n + i] = rows[t * width + (columns ? (size_t)columns[i] : i)];
    }

    struct trial *trial = allocate(1, sizeof *trial);
    *trial = (struct trial){.spec = {.n_states = n,
                                     .start = start,
                                     .end = end,
                                     .n_columns = width,
                                     .columns = columns,
                                     .n_factors = 1,
                                     .factors = &trial->factor},
                            .factor = {"log_scores", width, 0, NULL},
                            .data = {rows, HMMC_FLOAT64, n_rows, width, (ptrdiff_t)width, 1, NULL,
                                     n_sequences, .lengths = lengths},
                            .n = n,
                            .hard = hard,
                            .scores = scores};
    if (below(2)) {
        int32_t *owners = allocate(n, sizeof *owners);
        for (size_t i = 0; i < n; i++) owners[i] = (int32_t)below(width);
        trial->spec.owners = columns && below(2) ? columns : owners, trial->spec.n_owners = width;
    }
    if (length < 10000 && below(4) == 0) add_labels(trial);
    return trial;
}

static void solve_trial(struct trial *trial, const double *log_moves)
{
    size_t n = trial->n, n_sequences = trial->first_impossible = trial->data.n_sequences;
    struct problem problem = {n,
                              0,
                              logs_of(trial->spec.start, n),
                              logs_of(trial->spec.end, n),
                              log_moves,
                              trial->scores,
                              trial->spec.source != NULL};
    trial->problems = allocate(n_sequences, sizeof(struct problem));
    trial->answers = allocate(n_sequences, sizeof(struct answer));
    for (size_t s = 0; s < n_sequences; problem.scores += problem.n_steps * n, s++) {
        problem.n_steps = (size_t)trial->data.lengths[s];
        trial->answers[s] = solve(trial->problems[s] = problem);
        if (trial->answers[s].failed_step < problem.n_steps && s < trial->first_impossible)
            trial->first_impossible = s;
        if (problem.varies) problem.log_moves += problem.n_steps * n * n;
    }
}

static void check_owners(const struct trial *trial, const hmmc_model *model)
{
    size_t n = trial->n, n_owners = trial->spec.n_owners, n_steps = trial->problems->n_steps;
    hmmc_job job = {.algorithm = HMMC_SMOOTH,
                    .by_owner = true,
                    .probs = doubles(trial->data.n_rows * n_owners)};
    double *expected = doubles(n_steps * n_owners);
    CHECK(hmmc_run(model, &trial->data, &job) == HMMC_OK);
    for (size_t k = 0; k < n_steps * n; k++)
        expected[k / n * n_owners + (size_t)trial->spec.owners[k % n]] +=
            trial->answers->posterior[k];
    CHECK(all_close(job.probs, expected, n_steps * n_owners, TOLERANCE));
}

/* The first sequence in two chunks: forward, then the second and the first with their results. */
static void check_chunks(const struct trial *trial, const hmmc_model *model)
{
    size_t n = trial->n, length = trial->problems->n_steps, cut = 1 + below(length - 1);
    hmmc_data parts[] = {trial->data, trial->data}, inputs[] = {trial->inputs, trial->inputs};
    for (size_t k = 0, first = 0; k < 2; k++, first = cut) {
        parts[k].n_sequences = 1, parts[k].lengths = NULL, parts[k].n_rows = k ? length - cut : cut;
        parts[k].values = (const double *)parts[k].values + first * parts[k].n_features;
        if (parts[k].labels) parts[k].labels += first;
        if (!parts[k].inputs) continue;
        parts[k].inputs = &inputs[k], inputs[k].n_rows = parts[k].n_rows + !k;
        inputs[k].values = (const double *)inputs[k].values + first * inputs[k].n_features;
    }
    double *belief = doubles(2 * n), *message = doubles(2 * n), *probs = doubles(length * n);
    double shares[2];
    hmmc_job jobs[] = {
        {HMMC_SCORE, &shares[0], .exit = belief},
        {HMMC_SMOOTH, &shares[1], .probs = probs + cut * n, .entry = belief, .first = message},
        {HMMC_SMOOTH, .probs = probs, .following = message}};
    for (size_t k = 0; k < 3; k++) CHECK(hmmc_run(model, &parts[k % 2], &jobs[k]) == HMMC_OK);
    CHECK(is_close(shares[0] + shares[1], trial->answers->log_likelihood, TOLERANCE));
    CHECK(all_close(probs, trial->answers->posterior, length * n, TOLERANCE));
}

static void check_probs(const struct trial *trial, const hmmc_model *model,
                        hmmc_algorithm algorithm)
{
    hmmc_job job = {.algorithm = algorithm, .probs = doubles(trial->data.n_rows * trial->n)};
    CHECK(hmmc_run(model, &trial->data, &job) == HMMC_OK);
    const double *found = job.probs;
    for (size_t s = 0; s < trial->data.n_sequences; s++) {
        const struct answer *answer = &trial->answers[s];
        const double *expected = algorithm == HMMC_PREDICT  ? answer->predicted
                                 : algorithm == HMMC_FILTER ? answer->filtered
                                                            : answer->posterior;
        CHECK(all_close(found, expected, trial->problems[s].n_steps * trial->n, TOLERANCE));
        found += trial->problems[s].n_steps * trial->n;
    }
}

static void check_counts(const struct trial *trial, const hmmc_model *model)
{
    const hmmc_spec *spec = &trial->spec;
    size_t n = trial->n, n_moves = spec->row_starts ? (size_t)spec->row_starts[n] : n * n;
    hmmc_job job = {.algorithm = HMMC_SMOOTH,
                    .start_counts = doubles(n),
                    .move_counts = doubles(n_moves + 3 * n),
                    .occupancy = doubles(n)};
    CHECK(hmmc_run(model, &trial->data, &job) == HMMC_OK);
    double *starts = doubles(n), *moves = doubles(n * n), *occupancy = doubles(n);
    for (size_t s = 0; s < trial->data.n_sequences; s++) {
        const struct answer *answer = &trial->answers[s];
        for (size_t i = 0; i < n; i++) starts[i] += answer->posterior[i];
        for (size_t k = 0; k < n * n; k++) moves[k] += answer->move_counts[k];
        for (size_t k = 0; k < trial->problems[s].n_steps * n; k++)
            occupancy[k % n] += answer->posterior[k];
    }
    for (size_t i = 0; spec->row_starts && i < n; i++)
        for (int64_t k = spec->row_starts[i]; k < spec->row_starts[i + 1]; k++)
            moves[k] = moves[i * n + (size_t)spec->targets[k]];
    CHECK(all_close(job.start_counts, starts, n, TOLERANCE));
    CHECK(all_close(job.occupancy, occupancy, n, TOLERANCE));
    if (spec->source && strcmp(spec->source->kind, "jump") == 0) return; /* counted otherwise */
    CHECK(all_close(job.move_counts, moves, n_moves, TOLERANCE));
}

/* Returns the best paths, end to end. */
static const int32_t *check_paths(const struct trial *trial, const hmmc_model *model)
{
    size_t n_rows = trial->data.n_rows, n_sequences = trial->data.n_sequences;
    hmmc_job best = {.algorithm = HMMC_VITERBI,
                     .log_probs = doubles(n_sequences),
                     .states = allocate(n_rows, 4),
                     .state_size = 4};
    hmmc_job scored = best, drawn = {.algorithm = HMMC_SAMPLE,
                                     .states = allocate(2 * n_rows, 4),
                                     .state_size = 4,
                                     .n_paths = 2};
    hmmc_job ranked = drawn;
    scored.algorithm = HMMC_SCORE_PATH, scored.log_probs = doubles(n_sequences);
    ranked.algorithm = HMMC_BEST_PATHS, ranked.states = allocate(2 * n_rows, 4),
    ranked.path_log_probs = doubles(2 * n_sequences);
    hmmc_job *jobs[] = {&best, &scored, &drawn, &ranked};
    for (size_t k = 0; k < 4; k++) CHECK(hmmc_run(model, &trial->data, jobs[k]) == HMMC_OK);
    for (size_t s = 0, row = 0; s < n_sequences; row += trial->problems[s++].n_steps) {
        struct problem problem = trial->problems[s];
        double top = trial->answers[s].best_log_prob,
               second = ranked.path_log_probs[n_sequences + s];
        double found[] = {best.log_probs[s], scored.log_probs[s], ranked.path_log_probs[s],
                          log_prob_of_path(problem, (int32_t *)best.states + row)};
        for (size_t k = 0; k < 4; k++) CHECK(is_close(found[k], top, TOLERANCE));
        CHECK(log_prob_of_path(problem, (int32_t *)drawn.states + n_rows + row) > -INFINITY);
        CHECK(second == -INFINITY ||
              is_close(log_prob_of_path(problem, (int32_t *)ranked.states + n_rows + row), second,
                       TOLERANCE));
    }
    return best.states;
}

static hmmc_filter *new_stream(const hmmc_model *model, enum layout layout)
{
    return hmmc_stream_in(allocate(hmmc_stream_size(model, layout), 1), model, layout);
}

static void copy_row(const struct trial *trial, size_t t, double *row)
{
    const hmmc_data *parts[] = {&trial->inputs, &trial->data};
    for (size_t k = 0; k < 2; k++)
        for (size_t d = 0, dim = parts[k]->n_features; d < dim; d++)
            *row++ = ((const double *)parts[k]->values)[t * dim + d];
}

/* The first sequence, a row at a time. */
static void check_online(const struct trial *trial, const hmmc_model *model, const int32_t *path)
{
    const struct answer *answer = trial->answers;
    size_t n = trial->n, n_steps = trial->problems->n_steps, size = 2 * n + RECORD_TAIL,
           n_decided = 0;
    size_t lag = n_steps < 20 ? n_steps - 1 : 19, link_size = hmmc_link_size(model);
    hmmc_filter *filter = new_stream(model, STATES), *bank = new_stream(model, STRETCHES);
    struct decoder decoder = {
        .stream = new_stream(model, STATES), .max_lag = SIZE_MAX, .width = round_up(n, PANEL)};
    double *probs = doubles((lag + 1) * n), *links = doubles((lag + 1) * link_size),
           *record = doubles(size), gain;
    double *row = doubles(trial->inputs.n_features + trial->data.n_features);
    hmmc_decoder_restart(&decoder, -1);
    for (size_t t = 0; t <= n_steps; t++) {
        if (t < n_steps) copy_row(trial, t, row);
        CHECK((t < n_steps ? hmmc_decoder_update(&decoder, row, NULL)
                           : hmmc_decoder_finish(&decoder)) == HMMC_OK);
        for (size_t k = 0; k < decoder.n_decided; k++)
            CHECK(decoder.decided[k] == path[n_decided++]);
        if (t == n_steps) break;

        CHECK(filter->stepper->drive(filter, row) == HMMC_OK);
        if (t) filter->stepper->link(filter, links + t % (lag + 1) * link_size);
        CHECK(hmmc_filter_update(filter, row, &gain) == HMMC_OK &&
              hmmc_filter_probs(filter, probs) == HMMC_OK);
        CHECK(is_close(gain, answer->gains[t], TOLERANCE) &&
              all_close(probs, answer->filtered + t * n, n, TOLERANCE));
        if (t >= 50) continue;
        struct bank_step step = {record, NULL, 1, row, doubles(size), &gain, 0};
        CHECK(bank->stepper->step_bank(bank, &step) == HMMC_OK);
        bank->stepper->bank_probs(bank, record = step.next, 1, probs);
        CHECK(is_close(gain, answer->gains[t], TOLERANCE) &&
              all_close(probs, answer->filtered + t * n, n, TOLERANCE));
    }
    hmmc_decoder_free(&decoder);
    CHECK(n_decided == n_steps);
    CHECK(filter->stepper->look_back(filter, links, lag + 1, (n_steps - 1) % (lag + 1), lag, true,
                                     true, probs));
    CHECK(all_close(probs, answer->posterior + (n_steps - 1 - lag) * n, (lag + 1) * n, TOLERANCE));
}

bool run_trial(struct trial *trial, const char *name, const double *log_moves)
{
    solve_trial(trial, log_moves);
    size_t impossible = trial->first_impossible, n_sequences = trial->data.n_sequences;
    for (hmmc_isa isa = HMMC_ISA_BASELINE; isa <= hmmc_best_isa(); isa++) {
        if (!hmmc_has_isa(isa)) continue;
        snprintf(current_case, sizeof current_case,
                 "%s, %zu states, %zu x %zu steps, hard %d, labels %d, isa %d", name, trial->n,
                 n_sequences, trial->problems->n_steps, trial->hard, trial->data.labels != NULL,
                 (int)isa);
        hmmc_model *model;
        trial->spec.isa = isa;
        CHECK(hmmc_model_new(&trial->spec, &model) == HMMC_OK);
        hmmc_job job = {.algorithm = HMMC_SCORE, .log_probs = doubles(n_sequences)};
        CHECK(hmmc_run(model, &trial->data, &job) == HMMC_OK);
        for (size_t s = 0; s < n_sequences; s++)
            CHECK(is_close(job.log_probs[s], trial->answers[s].log_likelihood, TOLERANCE));
        if (impossible < n_sequences) {
            job.algorithm = HMMC_SMOOTH;
            CHECK(hmmc_run(model, &trial->data, &job) == HMMC_IMPOSSIBLE);
            CHECK(job.failed_sequence == impossible &&
                  job.failed_step == trial->answers[impossible].failed_step);
        } else {
            for (hmmc_algorithm algorithm = HMMC_PREDICT; algorithm <= HMMC_SMOOTH; algorithm++)
                check_probs(trial, model, algorithm);
            check_counts(trial, model);
            const int32_t *paths = check_paths(trial, model);
            if (!trial->data.labels) check_online(trial, model, paths);
            bool is_huge = trial->data.n_rows > 15000;
            if (trial->spec.owners && !is_huge) check_owners(trial, model);
            if (trial->problems->n_steps > 1 && !is_huge) check_chunks(trial, model);
            if (trial->check_more) trial->check_more(trial, model);
        }
        hmmc_model_free(model);
    }
    free_all();
    return impossible == n_sequences;
}

/* Every algorithm, on random chains of every structure, against the oracle. These are the only
 * tests of the NEON and width 1 builds, so they also reach the online steps behind hmmc.h. */
#include "online.h"
#include "oracle.h"

enum kind { MIXING, TINY, BAND, LEFT_RIGHT, FEW_MOVES, UNNORMALISED, N_KINDS };

struct trial {
    hmmc_spec spec;
    hmmc_factor factor;
    hmmc_data data;
    size_t n, n_columns;
    struct problem *problems; /* one a sequence */
    struct answer *answers;
    size_t first_impossible;
};

#define TOLERANCE 1e-8

static double weight_of(enum kind kind, size_t n, size_t i, size_t j)
{
    double weight = uniform() / (double)n + (i == j);
    switch (kind) {
    case TINY: return i == j || below(2) ? weight : weight * (below(2) ? 1e-200 : 1e-305);
    case BAND: return j + 1 >= i && j <= i + 1 ? weight : 0;
    case LEFT_RIGHT: return j == i || j == i + 1 ? weight : 0;
    case FEW_MOVES: return j == (i * 7 + 3) % n || below(n) == 0 ? weight : 0;
    case UNNORMALISED: return weight * 1e100;
    default: return weight;
    }
}

static double *logs_of(const double *values, size_t count)
{
    double *logs = doubles(count);
    for (size_t i = 0; values && i < count; i++) logs[i] = log(values[i]);
    return logs;
}

static void make_sparse(hmmc_spec *spec)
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

static struct trial make_trial(enum kind kind, size_t n, size_t n_sequences, size_t length,
                               bool hard)
{
    double *start = doubles(n), *end = hard ? doubles(n) : NULL, *moves = doubles(n * n);
    int32_t *columns = n > 2 && below(3) == 0 ? allocate(n, sizeof *columns) : NULL;
    size_t width = columns ? n / 2 + 1 : n, n_rows = 0;
    for (size_t i = 0; i < n; i++) {
        start[i] = hard && i && below(2) ? (below(2) ? 0 : 1e-300) : uniform();
        if (end) end[i] = below(4) ? uniform() : below(2) ? 0 : 1e-250;
        if (columns) columns[i] = (int32_t)below(width);
        for (size_t j = 0; j < n; j++) moves[i * n + j] = weight_of(kind, n, i, j);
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

    struct trial trial = {.spec = {.n_states = n,
                                   .start = start,
                                   .end = end,
                                   .transitions = moves,
                                   .n_columns = width,
                                   .columns = columns,
                                   .n_factors = 1},
                          .factor = {"log_scores", width, 0, NULL},
                          .data = {rows, HMMC_FLOAT64, n_rows, width, (ptrdiff_t)width, 1, NULL,
                                   n_sequences, .lengths = lengths},
                          .n = n,
                          .n_columns = width,
                          .first_impossible = n_sequences,
                          .problems = allocate(n_sequences, sizeof(struct problem)),
                          .answers = allocate(n_sequences, sizeof(struct answer))};
    struct problem problem = {n,     0, logs_of(start, n), logs_of(end, n), logs_of(moves, n * n),
                              scores};
    for (size_t s = 0; s < n_sequences; problem.scores += problem.n_steps * n, s++) {
        problem.n_steps = (size_t)lengths[s];
        trial.answers[s] = solve(trial.problems[s] = problem);
        if (trial.answers[s].failed_step < problem.n_steps && s < trial.first_impossible)
            trial.first_impossible = s;
    }
    if (below(2)) make_sparse(&trial.spec);
    return trial;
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
                    .move_counts = doubles(n_moves),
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
    hmmc_decoder_restart(&decoder, -1);
    for (size_t t = 0; t <= n_steps; t++) {
        const double *row = (const double *)trial->data.values + t * trial->n_columns;
        CHECK((t < n_steps ? hmmc_decoder_update(&decoder, row, NULL)
                           : hmmc_decoder_finish(&decoder)) == HMMC_OK);
        for (size_t k = 0; k < decoder.n_decided; k++)
            CHECK(decoder.decided[k] == path[n_decided++]);
        if (t == n_steps) break;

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

/* Returns whether all the sequences were possible. */
static bool run_trial(enum kind kind, size_t n, size_t n_sequences, size_t length, bool hard)
{
    struct trial trial = make_trial(kind, n, n_sequences, length, hard);
    size_t impossible = trial.first_impossible;
    trial.spec.factors = &trial.factor;
    for (hmmc_isa isa = HMMC_ISA_BASELINE; isa <= hmmc_best_isa(); isa++) {
        snprintf(current_case, sizeof current_case,
                 "kind %d, %zu states, %zu x %zu steps, hard %d, isa %d", (int)kind, n, n_sequences,
                 length, hard, (int)isa);
        hmmc_model *model;
        trial.spec.isa = isa;
        CHECK(hmmc_model_new(&trial.spec, &model) == HMMC_OK);
        hmmc_job job = {.algorithm = HMMC_SCORE, .log_probs = doubles(n_sequences)};
        CHECK(hmmc_run(model, &trial.data, &job) == HMMC_OK);
        for (size_t s = 0; s < n_sequences; s++)
            CHECK(is_close(job.log_probs[s], trial.answers[s].log_likelihood, TOLERANCE));
        if (impossible < n_sequences) {
            job.algorithm = HMMC_SMOOTH;
            CHECK(hmmc_run(model, &trial.data, &job) == HMMC_IMPOSSIBLE);
            CHECK(job.failed_sequence == impossible &&
                  job.failed_step == trial.answers[impossible].failed_step);
        } else {
            for (hmmc_algorithm algorithm = HMMC_PREDICT; algorithm <= HMMC_SMOOTH; algorithm++)
                check_probs(&trial, model, algorithm);
            check_counts(&trial, model);
            check_online(&trial, model, check_paths(&trial, model));
        }
        hmmc_model_free(model);
    }
    free_all();
    return impossible == n_sequences;
}

int main(void)
{
    static const size_t sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 35};
    size_t n_trials = 0, n_possible = 0;
    for (enum kind kind = 0; kind < N_KINDS; kind++) {
        for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
            for (int hard = 0; hard < 2; hard++, n_trials += 2) {
                n_possible += run_trial(kind, sizes[k], 1, 1 + below(150), hard);
                n_possible += run_trial(kind, sizes[k], 19, 1 + below(30), hard);
            }
        /* Long enough to be cut into pieces. */
        n_possible += run_trial(kind, 2 + below(3), 2, 20000, kind % 2);
        n_possible += run_trial(kind, 12, 1, 5000, false);
        n_trials += 2;
    }
    /* Too long for one window, on a chain that never forgets. */
    CHECK(run_trial(LEFT_RIGHT, 3, 1, 250000, false));
    printf("%zu trials, %zu possible\n", n_trials, n_possible);
    CHECK(n_possible > n_trials / 2 && n_possible < n_trials);
    return 0;
}

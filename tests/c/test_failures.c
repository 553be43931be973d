/* Each allocation of each job fails in turn. The job must say so, leak nothing, and leave the model
 * fit to give the same bits as before. The linker sends malloc, calloc and free here. */
#include "oracle.h"

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), __real_free(void *);

static long until_failure = -1, n_live;

static void *counted(void *block) { return n_live += block != NULL, block; }
void *__wrap_malloc(size_t size) { return until_failure-- ? counted(__real_malloc(size)) : NULL; }
void __wrap_free(void *block) { n_live -= block != NULL, __real_free(block); }
void *__wrap_calloc(size_t count, size_t size)
{
    return until_failure-- ? counted(__real_calloc(count, size)) : NULL;
}

struct attempt {
    const hmmc_spec *spec;
    const hmmc_data *data;
    hmmc_job job;
    hmmc_model *model;
    hmmc_alignment alignment;
    double result;
};

static hmmc_status build(struct attempt *attempt)
{
    hmmc_model *model;
    hmmc_status status = hmmc_model_new(attempt->spec, &model);
    hmmc_model_free(model);
    return status;
}

static hmmc_status run(struct attempt *attempt)
{
    hmmc_status status = hmmc_run(attempt->model, attempt->data, &attempt->job);
    attempt->result = attempt->job.log_probs[0];
    return status;
}

static hmmc_status align(struct attempt *attempt)
{
    hmmc_status status = hmmc_align(attempt->data, &attempt->alignment);
    attempt->result = attempt->alignment.log_prob;
    return status;
}

static void fail_in_turn(hmmc_status (*call)(struct attempt *), struct attempt *attempt)
{
    CHECK(call(attempt) == HMMC_OK);
    double expected = attempt->result;
    for (long k = 0, before = n_live;; k++) {
        until_failure = k;
        hmmc_status status = call(attempt);
        bool has_failed = until_failure < 0;
        until_failure = -1;
        CHECK(n_live == before);
        CHECK(status == HMMC_OK ? attempt->result == expected
                                : status == HMMC_NO_MEMORY && has_failed);
        if (!has_failed) break;
    }
}

/* A workspace changes no result, survives a failure, spares allocations, and keeps to its bound. */
static void check_workspace(struct attempt *attempt)
{
    double expected = attempt->result;
    long at_first = n_live;
    for (size_t most_bytes = 0; most_bytes <= 1 << 28; most_bytes += 1 << 28) {
        attempt->job.workspace = hmmc_workspace_new(most_bytes);
        long n_allocations[2];
        for (size_t k = 0; k < 2; k++) {
            until_failure = -1;
            CHECK(run(attempt) == HMMC_OK && attempt->result == expected);
            n_allocations[k] = -until_failure;
        }
        CHECK(most_bytes ? n_allocations[1] < n_allocations[0] : n_live == at_first + 1);
        fail_in_turn(run, attempt);
        hmmc_workspace_free(attempt->job.workspace);
        CHECK(n_live == at_first);
    }
    attempt->job.workspace = NULL;
}

static void check_chain(size_t n, size_t reach, size_t n_sequences, int64_t length, bool has_rates)
{
    size_t n_rows = n_sequences * (size_t)length;
    double *start = doubles(n), *moves = doubles(n * n + n), *gaussians = doubles(2 * n);
    double *rows = doubles(n_rows);
    int64_t *lengths = allocate(n_sequences, sizeof *lengths);
    for (size_t i = 0; i < n; i++) {
        start[i] = uniform(), gaussians[2 * i] = (double)i, gaussians[2 * i + 1] = 1;
        for (size_t d = 0; d <= reach; d++) moves[i * n + (i + d) % n] = uniform();
    }
    for (size_t t = 0; t < n_rows; t++) rows[t] = t == 7 ? 900 : (double)n * uniform();
    for (size_t s = 0; s < n_sequences; s++) lengths[s] = length;
    hmmc_factor factor = {"gaussian", 1, 2, gaussians};
    hmmc_spec spec = {
        .n_states = n, .start = start, .transitions = moves, .n_factors = 1, .factors = &factor};
    hmmc_data data = {rows, HMMC_FLOAT64, n_rows, 1, 1, 1, NULL, n_sequences, .lengths = lengths};
    hmmc_transition_source rates = {"rates", 1, n, n, n * n + n, moves};
    hmmc_data times = data;
    if (has_rates) spec.source = &rates, spec.transitions = NULL, data.inputs = &times;
    struct attempt attempt = {.spec = &spec, .data = &data};
    fail_in_turn(build, &attempt);

    CHECK(hmmc_model_new(&spec, &attempt.model) == HMMC_OK);
    void *states = allocate(2 * n_rows, 1);
    for (hmmc_algorithm algorithm = HMMC_SCORE; algorithm <= HMMC_BEST_PATHS; algorithm++) {
        snprintf(current_case, sizeof current_case, "%zu states, %zu rows, algorithm %d", n, n_rows,
                 (int)algorithm);
        hmmc_job *job = &attempt.job;
        *job = (hmmc_job){.algorithm = algorithm, .log_probs = doubles(n_sequences)};
        if (algorithm >= HMMC_VITERBI)
            job->states = states, job->state_size = 1;
        else if (algorithm != HMMC_SCORE)
            job->probs = doubles(n_rows * n);
        if (algorithm >= HMMC_SAMPLE) job->n_paths = 2;
        if (algorithm == HMMC_BEST_PATHS) job->path_log_probs = doubles(2 * n_sequences);
        if (algorithm == HMMC_SMOOTH) {
            job->start_counts = doubles(n), job->occupancy = doubles(n);
            job->move_counts = doubles(n * n);
            job->statistics = doubles(hmmc_n_statistics(attempt.model, 0));
            if (has_rates) job->transition_statistics = doubles(n * n);
        }
        fail_in_turn(run, &attempt);
        check_workspace(&attempt);
    }
    hmmc_model_free(attempt.model);
    free_all();
}

static void check_alignment(size_t n_frames, size_t n_targets)
{
    double *scores = doubles(3 * n_frames);
    int32_t *targets = allocate(n_targets, sizeof *targets);
    for (size_t k = 0; k < 3 * n_frames; k++) scores[k] = log(uniform());
    for (size_t k = 0; k < n_targets; k++) targets[k] = 1 + (int32_t)below(2);
    hmmc_data data = {scores, HMMC_FLOAT64, n_frames, 3, 3, 1, NULL, 1, .lengths = NULL};
    struct attempt attempt = {.data = &data,
                              .alignment = {.targets = targets,
                                            .n_targets = n_targets,
                                            .has_blank = true,
                                            .starts = allocate(n_targets, sizeof(int64_t)),
                                            .stops = allocate(n_targets, sizeof(int64_t)),
                                            .scores = doubles(n_targets)}};
    snprintf(current_case, sizeof current_case, "aligning %zu frames", n_frames);
    fail_in_turn(align, &attempt);
    free_all();
}

int main(void)
{
    check_chain(3, 2, 1, 20, false);
    check_chain(3, 2, 1, 6000, false); /* Cut into pieces. */
    check_chain(10, 9, 9, 10, false);
    check_chain(40, 1, 1, 30, false); /* A band. */
    check_chain(3, 2, 9, 10, true);
    check_alignment(20, 4);
    check_alignment(900, 200);
    return 0;
}

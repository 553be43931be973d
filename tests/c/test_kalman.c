/* hmmc_kalman.h: a closed form, every route against every other, and refusals. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hmmc_kalman.h"
#include "oracle.h"

enum { MOST = 19, ROWS = 330, SEQUENCES = 9 };

static double noise(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (double)(state >> 11) / 0x1p52 - 1;
}

/* A constant that is seen four times has their mean, and a quarter of their variance. */
static void check_constant(hmmc_isa isa)
{
    const double one = 1, zero = 0, rows[] = {1, 2, NAN, 3, 6}, infinite = INFINITY;
    hmmc_kalman_spec spec = {.n_states = 1, .n_features = 1, .isa = isa};
    spec.matrices = (hmmc_kalman_matrices){&one, NULL, &one, &one};
    hmmc_kalman *model;
    CHECK(hmmc_kalman_new(&spec, &model) == HMMC_OK);
    size_t size = hmmc_kalman_filter_size(model);
    char *memory = malloc(size + 1);
    double belief[9], mean, variance;
    hmmc_kalman_filter *filter;
    hmmc_kalman_matrices still = {.process_noise = &zero};
    CHECK(hmmc_kalman_belief_size(model) == 9);
    CHECK(hmmc_kalman_filter_init(model, memory + 1, size - 1, &filter) == HMMC_NO_MEMORY);
    CHECK(hmmc_kalman_filter_init(model, memory + 1, size, &filter) == HMMC_OK);
    CHECK(hmmc_kalman_reset(filter, belief, NULL, NULL) == HMMC_OK);
    CHECK(hmmc_kalman_moments(filter, belief, NULL, &variance) == HMMC_OK && isinf(variance));
    for (size_t t = 0; t < 5; t++)
        CHECK(hmmc_kalman_update(filter, belief, rows + t, NULL, &still, NULL) == HMMC_OK);
    CHECK(hmmc_kalman_update(filter, belief, rows, NULL, NULL, NULL) == HMMC_BAD_ARGUMENT);
    CHECK(hmmc_kalman_update(filter, belief, &infinite, NULL, &still, NULL) ==
          HMMC_BAD_OBSERVATION);
    CHECK(hmmc_kalman_moments(filter, belief, &mean, &variance) == HMMC_OK);
    CHECK(belief[0] == 5 && is_close(mean, 3, 1e-15) && is_close(variance, 0.25, 1e-15));
    CHECK(is_close(belief[1] + belief[2], -(3 * log(8 * atan(1)) + log(4) + 14) / 2, 1e-14));
    belief[5] = 7;
    CHECK(hmmc_kalman_moments(filter, belief, &mean, &variance) == HMMC_BAD_ARGUMENT);
    free(memory);
    hmmc_kalman_free(model);

    const double negative = -1;
    spec.matrices.process_noise = &negative;
    CHECK(hmmc_kalman_new(&spec, &model) == HMMC_BAD_PARAMETER && !model);
    spec.n_states = HMMC_KALMAN_MAX_SIZE + 1;
    CHECK(hmmc_kalman_new(&spec, &model) == HMMC_TOO_LARGE);
}

static bool draw_zeros(void *context, double *normals, size_t count)
{
    (void)context;
    memset(normals, 0, count * sizeof(double));
    return true;
}

static double run(const hmmc_kalman *model, const hmmc_data *data, hmmc_kalman_job job)
{
    double each[SEQUENCES], total = 0;
    job.log_probs = each;
    CHECK(hmmc_kalman_run(model, data, &job) == HMMC_OK);
    for (size_t s = 0; s < data->n_sequences; s++) total += each[s];
    return total;
}

static void check_stream(const hmmc_kalman *model, const hmmc_data *data, size_t n,
                         const double *inputs, const double *means, double total)
{
    size_t size = hmmc_kalman_filter_size(model), d = data->n_features, row = 0;
    void *memory = malloc(size);
    double *belief = malloc(hmmc_kalman_belief_size(model) * sizeof(double)), mean[MOST], term;
    hmmc_kalman_filter *filter;
    CHECK(hmmc_kalman_filter_init(model, memory, size, &filter) == HMMC_OK);
    for (size_t s = 0; s < data->n_sequences; s++) {
        CHECK(hmmc_kalman_reset(filter, belief, NULL, NULL) == HMMC_OK);
        for (size_t end = row + (data->lengths ? (size_t)data->lengths[s] : ROWS); row < end;
             row++) {
            const double *values = (const double *)data->values + row * d;
            CHECK(hmmc_kalman_update(filter, belief, values, inputs + row, NULL, &term) == HMMC_OK);
            total -= term;
        }
        CHECK(hmmc_kalman_moments(filter, belief, mean, NULL) == HMMC_OK);
        for (size_t i = 0; i < n; i++) CHECK(is_close(mean[i], means[(row - 1) * n + i], 1e-6));
    }
    CHECK(fabs(total) < 1e-7);
    free(belief), free(memory);
}

/* Bits of `kind`: diffuse, gaps, correlated sensors, many sequences, inputs, sparse and singular.
 */
static void check_routes(hmmc_isa isa, size_t n, size_t d, unsigned kind)
{
    static double moves[MOST * MOST], process[MOST * MOST], sensors[MOST * MOST],
        errors[MOST * MOST];
    static double rows[ROWS * MOST], inputs[ROWS], means[ROWS * MOST], paths[2 * ROWS * MOST];
    static double covariances[ROWS * MOST * MOST], slopes[3][MOST * MOST], moments[4 * MOST * MOST];
    static const int64_t lengths[SEQUENCES] = {150, 30, 21, 22, 23, 24, 20, 19, 21};
    for (size_t i = 0; i < n * n; i++) {
        bool is_diagonal = i % (n + 1) == 0;
        moves[i] =
            0.6 * is_diagonal + (kind & 32 && i % (n + 1) != 1 ? 0 : 0.6 * noise() / (double)n);
        process[i] = is_diagonal && !(kind & 32 && i == 0);
    }
    for (size_t i = 0; i < d * n; i++) sensors[i] = noise();
    for (size_t i = 0; i < d * d; i++) errors[i] = i % (d + 1) ? (kind & 4 ? 0.3 : 0) : 1;
    for (size_t i = 0; i < ROWS * d; i++) rows[i] = kind & 2 && noise() > 0.8 ? NAN : noise();
    for (size_t t = 0; t < ROWS; t++) inputs[t] = noise();
    hmmc_kalman_spec spec = {
        .n_states = n, .n_features = d, .n_inputs = (kind & 16) != 0, .isa = isa};
    spec.matrices = (hmmc_kalman_matrices){moves, process, sensors, errors};
    spec.start_covariance = kind & 1 ? NULL : process;
    spec.state_inputs = spec.observation_inputs = kind & 16 ? inputs : NULL;
    hmmc_data data = {.values = rows, .n_rows = ROWS, .n_features = d, .n_sequences = 1};
    data.row_stride = (ptrdiff_t)d, data.feature_stride = 1;
    if (kind & 8) data.lengths = lengths, data.n_sequences = SEQUENCES;
    hmmc_kalman *model;
    CHECK(hmmc_kalman_new(&spec, &model) == HMMC_OK);

    hmmc_kalman_job job = {.algorithm = HMMC_SCORE, .inputs = inputs}, other = job;
    double total = run(model, &data, job);
    hmmc_kalman_gradient gradient = {slopes[0], slopes[1], slopes[2], .moments = moments};
    other.gradient = &gradient;
    CHECK(is_close(run(model, &data, other), total, 1e-9));
    job.means = means, job.covariances = covariances;
    for (int algorithm = HMMC_PREDICT; algorithm <= HMMC_SMOOTH; algorithm++)
        for (int of_rows = 1; of_rows >= 0; of_rows--) {
            job.algorithm = (hmmc_algorithm)algorithm, job.of_rows = of_rows;
            CHECK(is_close(run(model, &data, job), total, 1e-9));
            if (algorithm != HMMC_PREDICT && !of_rows)
                check_stream(model, &data, n, inputs, means, total);
        }

    /* With no noise, a draw is the smoothed mean, and in square-root form throughout. */
    job.algorithm = HMMC_SAMPLE, job.means = paths, job.covariances = NULL;
    job.n_paths = 2, job.draw = draw_zeros;
    run(model, &data, job);
    for (size_t i = 0; i < ROWS * n; i++) CHECK(is_close(paths[ROWS * n + i], means[i], 1e-6));
    hmmc_kalman_free(model);
}

int main(void)
{
    static const size_t shapes[][2] = {{1, 1}, {2, 1}, {3, 9}, {4, 2},
                                       {5, 3}, {8, 8}, {9, 5}, {19, 17}};
    static const unsigned kinds[] = {0, 3, 4, 8, 11, 23, 26, 32, 35, 42};
    for (hmmc_isa isa = HMMC_ISA_BASELINE; isa <= HMMC_ISA_AVX512; isa++) {
        if (!hmmc_has_isa(isa)) continue;
        check_constant(isa);
        for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
            for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
                if (shapes[s][0] < MOST || k % 4 == 0)
                    check_routes(isa, shapes[s][0], shapes[s][1], kinds[k]);
    }
    return 0;
}

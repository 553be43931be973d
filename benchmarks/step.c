/* Times hmmc_filter_update from C, for benchmarks/online.py, which writes model.h.
 * Reads argv[1] rows of doubles. Writes doubles: the log likelihood, the mean nanoseconds of a step
 * in a tight loop, those of each step timed alone, and those of as many empty intervals. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)(time.tv_sec % 10000) + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    size_t n_rows = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    double *rows = malloc(n_rows * MODEL_N_FEATURES * sizeof(double));
    double *times = calloc(2 * n_rows + 2, sizeof(double));
    hmmc_model *model;
    hmmc_filter *filter;
    if (!rows || !times || fread(rows, MODEL_N_FEATURES * sizeof(double), n_rows, stdin) != n_rows)
        return 1;
    if (model_new(&model)) return 1;
    size_t size = hmmc_filter_size(model);
    if (hmmc_filter_init(model, malloc(size), size, &filter)) return 1;

    double best = INFINITY, log_prob;
    for (int repeat = 0; repeat < 5; repeat++) {
        hmmc_filter_reset(filter, NULL);
        double began = now();
        for (size_t t = 0; t < n_rows; t++)
            hmmc_filter_update(filter, rows + t * MODEL_N_FEATURES, &log_prob);
        best = fmin(best, (now() - began) / (double)n_rows);
    }
    times[0] = hmmc_filter_log_likelihood(filter);
    times[1] = best;
    for (size_t t = 0; t < n_rows; t++) {
        double first = now(), second = now();
        hmmc_filter_update(filter, rows + t * MODEL_N_FEATURES, &log_prob);
        times[2 + t] = now() - second;
        times[2 + n_rows + t] = second - first;
    }
    return fwrite(times, sizeof(double), 2 * n_rows + 2, stdout) != 2 * n_rows + 2;
}

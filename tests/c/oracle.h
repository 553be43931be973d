/* What the C tests share: checks, random numbers, and the textbook recursions in log space. */
#ifndef HMMC_TESTS_ORACLE_H
#define HMMC_TESTS_ORACLE_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hmmc.h"

/* Says which case is running, for the message of a check that fails. */
extern char current_case[200];

void fail(const char *file, int line, const char *what);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* Within `tolerance`, absolutely or relatively. Prints the first pair that is not. */
bool all_close(const double *found, const double *expected, size_t count, double tolerance);
bool is_close(double found, double expected, double tolerance);

/* Zeroed, and exactly this large, so that the sanitizers see any overrun. Freed by `free_all`. */
void *allocate(size_t count, size_t size);
double *doubles(size_t count);
void free_all(void);

double uniform(void);
size_t below(size_t limit);
double log_add(double a, double b);

/* A dense chain's logs, and T x N log scores. If it varies, it has a matrix into each step. */
struct problem {
    size_t n, n_steps;
    const double *log_start, *log_end, *log_moves, *scores;
    bool varies;
};

struct answer {
    size_t failed_step; /* n_steps if the sequence is possible; else the rest is not set */
    double log_likelihood, best_log_prob;
    double *gains, *predicted, *filtered, *posterior, *move_counts;
    double *pairs; /* if the chain varies: T x N x N, for the move into each step */
};

struct answer solve(struct problem);
double log_prob_of_path(struct problem, const int32_t *path);

#endif

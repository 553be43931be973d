/* A random model with data, and the checks of every algorithm against the oracle. These are the
 * only tests of the NEON and width 1 builds, so they also reach the online steps behind hmmc.h. */
#ifndef HMMC_TESTS_TRIAL_H
#define HMMC_TESTS_TRIAL_H

#include "oracle.h"

#define TOLERANCE 1e-8

struct trial {
    hmmc_spec spec;
    hmmc_factor factor;
    hmmc_transition_source source;
    hmmc_data data, inputs;
    size_t n;
    bool hard;
    double *scores;           /* T x N, by state */
    struct problem *problems; /* one a sequence */
    struct answer *answers;
    size_t first_impossible;

    /* Further checks, if every sequence is possible; or NULL. */
    void (*check_more)(const struct trial *, const hmmc_model *);
};

/* All but the transitions. A hard trial has outliers, zeros and tiny weights. Some have labels. */
struct trial *begin_trial(size_t n, size_t n_sequences, size_t length, bool hard);

/* Runs it on each instruction set and frees it. `log_moves` is one matrix, or with a source one for
 * each row. Returns whether all the sequences were possible. */
bool run_trial(struct trial *, const char *name, const double *log_moves);

double *logs_of(const double *values, size_t count);
void make_sparse(hmmc_spec *);

#endif

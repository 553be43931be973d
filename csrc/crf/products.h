/* The products of features with weights, and with the gradient of the scores, on one instruction
 * set. Rows of scores are N apart. Where they are read, a PANEL of numbers follows the last. */
#ifndef HMMC_CRF_PRODUCTS_H
#define HMMC_CRF_PRODUCTS_H

#include "crf.h"

/* The cache is asked for weights this many entries ahead, so lists end in as many zeros. */
#define FETCHED_AHEAD 48

/* A feature's weight for one state at one token. */
struct single {
    uint32_t cell, score;
};

/* Sparse tokens with their features looked up. Values are NULL if all are 1. */
struct entries {
    size_t n_tokens, n_singles;
    size_t *row_stops; /* for each token, in `rows` */
    uint32_t *rows;    /* first cells */
    struct single *singles;
    double *row_values, *single_values;
};

/* Element (r, k) is values[r * row_stride + k * stride]. */
struct matrix {
    const double *values;
    size_t row_stride, stride;
};

struct crf_kernels {
    void (*score_entries)(const struct entries *, const double *table, size_t n_states,
                          double *scores);
    /* The transpose: table += features' * scores. A row's padding gathers rubbish. */
    void (*spread_entries)(const struct entries *, const double *scores, size_t n_states,
                           double *table);
    /* out += left * right, for n_rows x n_terms times n_terms x width. Reads whole vectors. */
    void (*add_product)(struct matrix left, const double *right, size_t right_stride, size_t n_rows,
                        size_t n_terms, size_t width, double *out, size_t out_stride);
    double (*dot)(const double *a, const double *b, size_t count);
    double (*add_and_dot)(double *sum, double scale, const double *term, const double *other,
                          size_t count);
};

const struct crf_kernels *hmmc_crf_kernels(hmmc_isa);

#endif

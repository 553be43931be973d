/* Sums of products over steps and lanes: the matrix product behind counts and covariances. */
#ifndef HMMC_KERNELS_PRODUCTS_H
#define HMMC_KERNELS_PRODUCTS_H

#include "simd/vector.h"

/* The largest block whose sums and operands fit in the registers. */
#define BLOCK_ROWS 3
#define BLOCK_COLUMNS (REGISTERS / 4)

struct product {
    const vec *left, *right;
    size_t stride, n_steps; /* steps are `stride` vectors apart */
    vec weight;
};

/* totals[r][c] = the sum over steps and lanes of weight * left[top + r] * right[first + c].
 * Totals beyond `n_columns` are 0 to the end of their vector. */
void KERNEL(
    sum_products)(const struct product *, size_t top, size_t n_rows, size_t first, size_t n_columns,
                  double totals[BLOCK_ROWS][BLOCK_COLUMNS]);

#endif

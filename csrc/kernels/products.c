/* See products.h. */
#include "products.h"
#include "simd/lanes.h"

INLINE void sum_block(const struct product *product, size_t top, size_t n_rows, size_t first,
                      size_t n_columns, double totals[BLOCK_ROWS][BLOCK_COLUMNS])
{
    const vec *left = product->left + top, *right = product->right + first;
    vec sums[BLOCK_ROWS][BLOCK_COLUMNS];
    UNROLL_FOR (size_t r = 0; r < n_rows; r++)
        UNROLL_FOR (size_t c = 0; c < BLOCK_COLUMNS; c++) sums[r][c] = vzero();
    for (size_t t = 0, stride = product->stride; t < product->n_steps * stride; t += stride) {
        vec held[BLOCK_ROWS];
        if (n_columns == BLOCK_COLUMNS)
            fetch_ahead((const double *)(left + t), 2 * BLOCK_ROWS * LANES - 1);
        UNROLL_FOR (size_t r = 0; r < n_rows; r++) held[r] = vin_order(left[t + r]);
        UNROLL_FOR (size_t c = 0; c < n_columns; c++) {
            vec value = vin_order(right[t + c]);
            UNROLL_FOR (size_t r = 0; r < n_rows; r++)
                sums[r][c] = vin_order(vfma(held[r], value, sums[r][c]));
        }
    }
    UNROLL_FOR (size_t r = 0; r < n_rows; r++) {
        UNROLL_FOR (size_t c = 0; c < n_columns; c++) sums[r][c] *= product->weight;
        UNROLL_FOR (size_t c = 0; c < n_columns; c += LANES)
            vstore(totals[r] + c, vsum_each(sums[r] + c));
    }
}

/* Each shape gets code of its own. */
#define WITH_ROWS(width)                                              \
    (n_rows == 3   ? sum_block(product, top, 3, first, width, totals) \
     : n_rows == 2 ? sum_block(product, top, 2, first, width, totals) \
                   : sum_block(product, top, 1, first, width, totals))

void KERNEL(sum_products)(const struct product *product, size_t top, size_t n_rows, size_t first,
                  size_t n_columns, double totals[BLOCK_ROWS][BLOCK_COLUMNS])
{
    switch (n_columns) {
    case 1: WITH_ROWS(1); break;
    case 2: WITH_ROWS(2); break;
    case 3: WITH_ROWS(3); break;
#if BLOCK_COLUMNS > 4
    case 4: WITH_ROWS(4); break;
    case 5: WITH_ROWS(5); break;
    case 6: WITH_ROWS(6); break;
    case 7: WITH_ROWS(7); break;
#endif
    default: WITH_ROWS(BLOCK_COLUMNS);
    }
}

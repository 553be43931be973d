/* The matrix product, a tile of registers at a time. */
#include "algebra.h"

#include "arena.h"

#define TILE_ROWS 4
#define TILE_VECTORS (REGISTERS / 8)

/* Rows past the last are computed as the last, and not stored. */
INLINE void multiply_tile(const struct row_product *p, size_t top, size_t left, size_t n_rows,
                          size_t n_vectors)
{
    vec sums[2 * TILE_ROWS][TILE_VECTORS];
    const double *a[2 * TILE_ROWS], *b = p->b + left;
    UNROLL_FOR (size_t r = 0; r < n_rows; r++) {
        a[r] = p->a + smaller(top + r, p->n_rows - 1) * p->a_down;
        UNROLL_FOR (size_t v = 0; v < n_vectors; v++) sums[r][v] = vzero();
    }
    for (size_t k = 0, at = 0; k < p->depth; k++, at += p->a_across, b += p->b_pitch)
        UNROLL_FOR (size_t r = 0; r < n_rows; r++)
            UNROLL_FOR (size_t v = 0; v < n_vectors; v++)
                sums[r][v] = vfma(vsplat(a[r][at]), vload(b + v * LANES), sums[r][v]);
    vec sign = vsplat(p->subtracts ? -1 : 1);
    const double *base = p->base;
    double *out = p->out;
    size_t pitch = p->out_pitch, count = p->n_rows - top;
    UNROLL_FOR (size_t r = 0; r < n_rows; r++) {
        if (r >= count) break;
        UNROLL_FOR (size_t v = 0; v < n_vectors; v++) {
            size_t at = (top + r) * pitch + left + v * LANES;
            vstore(out + at, vfma(sign, sums[r][v], base ? vload(base + at) : vzero()));
        }
    }
}

void KERNEL(kalman_multiply)(const struct row_product *p)
{
    for (size_t left = 0; left < p->width; left += TILE_VECTORS * LANES)
        for (size_t top = p->only_lower ? left : 0; top < p->n_rows;) {
            size_t end = p->only_lower ? round_up(top + TILE_ROWS, LANES) : p->width;
            size_t n_vectors = smaller((smaller(end, p->width) - left) / LANES, TILE_VECTORS);
            /* A narrow tile needs more rows, to hide the latency of its sums. */
            if (n_vectors == 1 && LANES > TILE_ROWS && p->n_rows > top + TILE_ROWS) {
                multiply_tile(p, top, left, 2 * TILE_ROWS, 1);
                top += TILE_ROWS;
            } else if (n_vectors == 1)
                multiply_tile(p, top, left, TILE_ROWS, 1);
            else if (n_vectors == 2)
                multiply_tile(p, top, left, TILE_ROWS, 2);
#if TILE_VECTORS > 2
            else if (n_vectors == 3)
                multiply_tile(p, top, left, TILE_ROWS, 3);
            else
                multiply_tile(p, top, left, TILE_ROWS, 4);
#endif
            top += TILE_ROWS;
        }
}

void KERNEL(
    kalman_transform)(double *to, const double *x, size_t n, const double *matrix, size_t width)
{
    size_t i = 0;
    for (; i + 4 * LANES <= width; i += 4 * LANES)
        combine_rows(to + i, NULL, x, n, matrix + i, width, 4);
    if (i + 2 * LANES <= width)
        combine_rows(to + i, NULL, x, n, matrix + i, width, 2), i += 2 * LANES;
    if (i < width) combine_rows(to + i, NULL, x, n, matrix + i, width, 1);
}

void KERNEL(
    kalman_multiply_sparse)(double *restrict to, const double *base, const struct sparse_rows *a,
                            size_t n, const double *restrict b, size_t width, bool only_lower)
{
    for (size_t i = 0; i < n; i++, to += width) {
        size_t first = a->starts[i], end = a->starts[i + 1];
        size_t used = only_lower ? round_up(i + 1, LANES) : width, j = 0;
        for (; j + 2 * LANES <= used; j += 2 * LANES) {
            vec low = base ? vload(base + i * width + j) : vzero();
            vec high = base ? vload(base + i * width + j + LANES) : vzero();
            for (size_t k = first; k < end; k++) {
                const double *row = b + a->columns[k] * width + j;
                low = vfma(vsplat(a->values[k]), vload(row), low);
                high = vfma(vsplat(a->values[k]), vload(row + LANES), high);
            }
            vstore(to + j, low), vstore(to + j + LANES, high);
        }
        if (j == used) continue;
        vec sum = base ? vload(base + i * width + j) : vzero();
        for (size_t k = first; k < end; k++)
            sum = vfma(vsplat(a->values[k]), vload(b + a->columns[k] * width + j), sum);
        vstore(to + j, sum);
    }
}

void KERNEL(kalman_transpose)(double *a, size_t width)
{
    for (size_t i = 0; i < width; i += LANES)
        for (size_t j = 0; j <= i; j += LANES) {
            vec lower[LANES], upper[LANES];
            UNROLL_FOR (size_t l = 0; l < LANES; l++) lower[l] = vload(a + (i + l) * width + j);
            vtranspose(lower);
            if (i != j) {
                UNROLL_FOR (size_t l = 0; l < LANES; l++) upper[l] = vload(a + (j + l) * width + i);
                vtranspose(upper);
                UNROLL_FOR (size_t l = 0; l < LANES; l++) vstore(a + (i + l) * width + j, upper[l]);
            }
            UNROLL_FOR (size_t l = 0; l < LANES; l++) vstore(a + (j + l) * width + i, lower[l]);
        }
}

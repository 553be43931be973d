/* Dense linear algebra on rows whose width is a multiple of LANES. */
#ifndef HMMC_KERNELS_KALMAN_ALGEBRA_H
#define HMMC_KERNELS_KALMAN_ALGEBRA_H

#include "simd/vector.h"

INLINE double dot(size_t width, const double *a, const double *b)
{
    vec sum = vload(a) * vload(b);
    for (size_t i = LANES; i < width; i += LANES) sum = vfma(vload(a + i), vload(b + i), sum);
    return vlane(vsum(sum), 0);
}

/* For rows that are not padded. */
INLINE double plain_dot(size_t count, const double *a, const double *b)
{
    double sum = 0;
    size_t i = 0;
    if (count >= LANES) sum = dot(i = count / LANES * LANES, a, b);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

/* 1 at `place`, and 0 elsewhere. */
INLINE void set_unit(size_t width, double *row, size_t place)
{
    for (size_t i = 0; i < width; i += LANES) {
        vmask is_here = vequal(lane_numbers() + (double)i, vsplat((double)place));
        vstore(row + i, vselect(is_here, vsplat(1), vzero()));
    }
}

/* to += factor * from */
INLINE void add_scaled(size_t width, double *to, double factor, const double *from)
{
    for (size_t i = 0; i < width; i += LANES)
        vstore(to + i, vfma(vsplat(factor), vload(from + i), vload(to + i)));
}

/* to = factor * from */
INLINE void set_scaled(size_t width, double *to, double factor, const double *from)
{
    for (size_t i = 0; i < width; i += LANES) vstore(to + i, vsplat(factor) * vload(from + i));
}

INLINE void set_zero(size_t width, double *to)
{
    for (size_t i = 0; i < width; i += LANES) vstore(to + i, vzero());
}

/* The first `count` of `from`, then zeros. */
INLINE void pad(size_t width, double *to, const double *from, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vstore(to + i, vload(from + i));
    if (i < count) vstore(to + i, vload_first(from + i, count - i)), i += LANES;
    for (; i < width; i += LANES) vstore(to + i, vzero());
}

INLINE void unpad(double *to, const double *from, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vstore(to + i, vload(from + i));
    if (i < count) vstore_first(to + i, vload(from + i), count - i);
}

/* out[i] = base[i] + sign * the sum over k < depth of a(i, k) b[k], for rows i < n_rows. */
struct row_product {
    size_t n_rows, depth, width;
    const double *a;
    size_t a_down, a_across; /* a(i, k) is a[i * a_down + k * a_across] */
    const double *b;
    size_t b_pitch;
    double *out;
    size_t out_pitch;
    const double *base; /* with the pitch of `out`, or NULL for 0 */
    bool subtracts;
    bool only_lower; /* vectors that lie wholly above the diagonal are left out */
};

void KERNEL(kalman_multiply)(const struct row_product *);

/* `n_vectors` vectors of base + x' matrix, in enough separate sums to hide their latency. */
INLINE void combine_rows(double *to, const double *base, const double *x, size_t n,
                         const double *matrix, size_t pitch, size_t n_vectors)
{
    const size_t n_sums = n_vectors > 2 ? 2 : 4;
    vec sums[4][8];
    UNROLL_FOR (size_t c = 0; c < n_sums; c++)
        UNROLL_FOR (size_t v = 0; v < n_vectors; v++)
            sums[c][v] = base && !c ? vload(base + v * LANES) : vzero();
    size_t k = 0;
    for (; k + n_sums <= n; k += n_sums)
        UNROLL_FOR (size_t c = 0; c < n_sums; c++)
            UNROLL_FOR (size_t v = 0; v < n_vectors; v++)
                sums[c][v] =
                    vfma(vsplat(x[k + c]), vload(matrix + (k + c) * pitch + v * LANES), sums[c][v]);
    UNROLL_FOR (size_t c = 1; c < n_sums; c++, k++) {
        if (k >= n) break;
        UNROLL_FOR (size_t v = 0; v < n_vectors; v++)
            sums[c][v] = vfma(vsplat(x[k]), vload(matrix + k * pitch + v * LANES), sums[c][v]);
    }
    UNROLL_FOR (size_t v = 0; v < n_vectors; v++) {
        vec sum = sums[0][v] + sums[1][v];
        vstore(to + v * LANES, n_sums == 2 ? sum : sum + (sums[2][v] + sums[3][v]));
    }
}

/* to = x' matrix, for a matrix of n rows. `to` must not overlap x. */
void KERNEL(
    kalman_transform)(double *to, const double *x, size_t n, const double *matrix, size_t width);

/* The entries of a matrix that are not 0, row by row. */
struct sparse_rows {
    uint32_t *starts, *columns;
    double *values;
};

/* to = base + a b, for n rows. `base` may be NULL. */
void KERNEL(
    kalman_multiply_sparse)(double *to, const double *base, const struct sparse_rows *a, size_t n,
                            const double *b, size_t width, bool only_lower);

/* Of a width x width matrix, in place. */
void KERNEL(kalman_transpose)(double *a, size_t width);

/* Copies the lower triangle of a width x width matrix over the upper one. */
INLINE void mirror(size_t width, double *a)
{
    for (size_t i = 0; i < width; i += LANES)
        for (size_t j = 0; j <= i; j += LANES) {
            vec block[LANES];
            UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = vload(a + (i + l) * width + j);
            vtranspose(block);
            UNROLL_FOR (size_t l = 0; l < LANES; l++) {
                double *to = a + (j + l) * width + i;
                vmask is_lower = vless(lane_numbers(), vsplat((double)l));
                vstore(to, i == j ? vselect(is_lower, vload(to), block[l]) : block[l]);
            }
        }
}

#endif

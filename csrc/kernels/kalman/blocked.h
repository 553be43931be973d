/* The algebra of the covariance form for one sequence and any N, on padded rows. */
#include "algebra.h"

/* Spare room, by index. A name that ends in `_room` is not used here, and may share an index. */
#define MATRIX(name, index) number *name = w->matrices + (index) * s.width * s.width
#define VECTOR(name, index) number *name = w->vectors + (index) * s.width
#define EACH(i, count) for (size_t i = 0; i < (count); i++)
#define EACH_VECTOR(i) for (size_t i = 0; i < s.width; i += LANES)

/* Rows of this width have code of their own, which takes the padding for more of the state. */
#define NARROW 8

struct shape {
    size_t n, width;
    bool is_narrow;
};

INLINE void copy_vector(struct shape s, number *to, const number *from)
{
    EACH_VECTOR(i) vstore(to + i, vload(from + i));
}

INLINE void copy_matrix(struct shape s, number *to, const number *from)
{
    memcpy(to, from, s.n * s.width * sizeof(double));
}

/* N itself. */
INLINE size_t size_of(const work *w, struct shape s) { return (void)s, w->n; }

/* Between padded rows and each lane's plain arrays. */
INLINE void read_vector(const work *w, struct shape s, number *to, const double *const *from)
{
    pad(s.width, to, from[0], w->n);
}

INLINE void read_matrix(const work *w, struct shape s, number *to, const double *const *from)
{
    EACH(i, w->n) pad(s.width, to + i * s.width, from[0] + i * w->n, w->n);
}

INLINE void write_vectors(const work *w, struct shape s, double *const *to, size_t offset,
                          const number *from)
{
    (void)s, unpad(to[0] + offset, from, w->n);
}

INLINE void write_matrices(const work *w, struct shape s, double *const *to, size_t offset,
                           const number *from)
{
    size_t n = w->n;
    double *rows = to[0] + offset;
    if (n == s.width)
        copy_matrix(s, rows, from);
    else
        EACH(i, n) unpad(rows + i * n, from + i * s.width, n);
}

/* A part of the model, in every lane. */
INLINE const number *common_vector(struct shape s, const double *padded, number *room)
{
    return (void)s, (void)room, padded;
}

INLINE const number *common_matrix(struct shape s, const double *padded, number *room)
{
    return (void)s, (void)room, padded;
}

INLINE void add_shift(const work *w, struct shape s, number *to, size_t t)
{
    EACH_VECTOR(i)
    {
        vec shift = vload_first(w->rows.shifts + t * w->n + i, smaller(w->n - i, LANES));
        vstore(to + i, vload(to + i) + shift);
    }
}

/* base + a' b */
INLINE number inner(struct shape s, number base, const number *a, const number *b)
{
    return base + dot(s.width, a, b);
}

INLINE void scale(struct shape s, number *to, number factor, const number *from)
{
    set_scaled(s.width, to, factor, from);
}

INLINE void add_multiple(struct shape s, number *to, number factor, const number *from)
{
    add_scaled(s.width, to, factor, from);
}

/* to = x' matrix */
INLINE void transform(struct shape s, number *to, const number *x, const number *matrix)
{
    if (s.is_narrow)
        combine_rows(to, NULL, x, s.n, matrix, s.width, NARROW / LANES);
    else
        KERNEL(kalman_transform)(to, x, s.n, matrix, s.width);
}

/* matrix -= weight x x', which stays symmetric to the bit. */
INLINE void subtract_square(struct shape s, number *restrict matrix, const number *restrict x,
                            number weight)
{
    EACH(i, s.n)
    EACH_VECTOR(j)
    {
        double *to = matrix + i * s.width + j;
        vstore(to, vfma(vsplat(x[i]) * vload(x + j), vsplat(-weight), vload(to)));
    }
}

/* matrix += x y' + y x' */
INLINE void add_products(struct shape s, number *restrict matrix, const number *restrict x,
                         const number *restrict y)
{
    EACH(i, s.n)
    EACH_VECTOR(j)
    {
        double *to = matrix + i * s.width + j;
        vstore(to, vfma(vsplat(x[i]), vload(y + j), vfma(vsplat(y[i]), vload(x + j), vload(to))));
    }
}

/* to = base + a' b, or base - a' b */
INLINE void multiply_narrow(number *restrict to, const number *base, bool subtracts,
                            const number *a, const number *b)
{
    for (size_t j = 0; j < NARROW; j += LANES) {
        vec sums[NARROW];
        UNROLL_FOR (size_t i = 0; i < NARROW; i++)
            sums[i] = base ? vload(base + i * NARROW + j) : vzero();
        for (size_t k = 0; k < NARROW; k++) {
            vec row = subtracts ? -vload(b + k * NARROW + j) : vload(b + k * NARROW + j);
            UNROLL_FOR (size_t i = 0; i < NARROW; i++)
                sums[i] = vfma(vsplat(a[k * NARROW + i]), row, sums[i]);
        }
        UNROLL_FOR (size_t i = 0; i < NARROW; i++) vstore(to + i * NARROW + j, sums[i]);
    }
}

/* to = base + outer' middle outer, or base less that. `middle` is symmetric, and `base` may be
 * NULL. `sparse` lists the rows of outer', or is NULL. */
INLINE void sandwich(work *w, struct shape s, number *to, const number *base, bool subtracts,
                     const number *outer, const number *middle, const struct sparse_rows *sparse)
{
    MATRIX(half, SPARE_MATRICES - 1);
    size_t n = s.n, width = s.width;
    if (s.is_narrow) {
        multiply_narrow(half, NULL, false, middle, outer);
        multiply_narrow(to, base, subtracts, outer, half);
    } else if (sparse) {
        KERNEL(kalman_multiply_sparse)(half, NULL, sparse, n, middle, width, false);
        KERNEL(kalman_transpose)(half, width);
        KERNEL(kalman_multiply_sparse)(to, base, sparse, n, half, width, true);
    } else {
        KERNEL(
            kalman_multiply)(&(struct row_product){n, n, width, middle, width, 1, outer, width, half,
                                              width, NULL, false, false});
        KERNEL(
            kalman_multiply)(&(struct row_product){n, n, width, outer, 1, width, half, width, to, width,
                                              base, subtracts, true});
    }
    mirror(width, to);
}

/* Whether a and b differ by at most `tolerance`, as correlations under these variances. */
INLINE bool is_near(struct shape s, const number *a, const number *b, const number *variances,
                    double tolerance)
{
    double first = fabs(a[0] - b[0]);
    if (first > variances[0] * tolerance) return false;
    EACH(i, s.n)
    EACH_VECTOR(j)
    {
        vec gap = vload(a + i * s.width + j) - vload(b + i * s.width + j);
        vec most = vload(variances + j) * (variances[i] * tolerance * tolerance);
        if (vany(vless(most, gap * gap))) return false;
    }
    return true;
}

#define FOR_SHAPE(function, w, ...)                                                         \
    ((w)->stride == NARROW ? function(w, (struct shape){NARROW, NARROW, true}, __VA_ARGS__) \
                           : function(w, (struct shape){(w)->n, (w)->stride, false}, __VA_ARGS__))

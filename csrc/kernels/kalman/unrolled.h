/* The algebra of the covariance form for N <= MOST_UNROLLED, an entry at a time, in registers.
 * blocked.h has the same functions for larger N, and says what they do. */

#define MATRIX(name, index) number name[MOST_UNROLLED * MOST_UNROLLED] = {0}
#define VECTOR(name, index) number name[MOST_UNROLLED] = {0}
#define EACH(i, count) UNROLL_FOR (size_t i = 0; i < (count); i++)

struct shape {
    size_t n, width; /* equal, and known when compiling */
};

INLINE void copy_vector(struct shape s, number *to, const number *from)
{
    EACH(i, s.n) to[i] = from[i];
}

INLINE void copy_matrix(struct shape s, number *to, const number *from)
{
    EACH(i, s.n * s.n) to[i] = from[i];
}

INLINE size_t size_of(const work *w, struct shape s) { return (void)w, s.n; }

INLINE void read_vector(const work *w, struct shape s, number *to, const double *const *from)
{
    (void)w, read_numbers(s.n, to, from);
}

INLINE void read_matrix(const work *w, struct shape s, number *to, const double *const *from)
{
    (void)w, read_numbers(s.n * s.n, to, from);
}

INLINE void write_vectors(const work *w, struct shape s, double *const *to, size_t offset,
                          const number *from)
{
    (void)w, write_numbers(s.n, to, offset, from);
}

INLINE void write_matrices(const work *w, struct shape s, double *const *to, size_t offset,
                           const number *from)
{
    (void)w, write_numbers(s.n * s.n, to, offset, from);
}

INLINE const number *common_vector(struct shape s, const double *padded, number *room)
{
    EACH(i, s.n) room[i] = constant(padded[i]);
    return room;
}

INLINE const number *common_matrix(struct shape s, const double *padded, number *room)
{
    EACH(i, s.n) common_vector(s, padded + i * round_up(s.n, LANES), room + i * s.n);
    return room;
}

INLINE void add_shift(const work *w, struct shape s, number *to, size_t t)
{
    EACH(i, s.n) to[i] += ((const number *)w->rows.shifts)[t * s.n + i];
}

INLINE number inner(struct shape s, number base, const number *a, const number *b)
{
    EACH(i, s.n) base = multiply_add(a[i], b[i], base);
    return base;
}

INLINE void scale(struct shape s, number *to, number factor, const number *from)
{
    EACH(i, s.n) to[i] = factor * from[i];
}

INLINE void add_multiple(struct shape s, number *to, number factor, const number *from)
{
    EACH(i, s.n) to[i] = multiply_add(factor, from[i], to[i]);
}

INLINE void transform(struct shape s, number *to, const number *x, const number *matrix)
{
    scale(s, to, x[0], matrix);
    EACH(k, s.n - 1) add_multiple(s, to, x[k + 1], matrix + (k + 1) * s.n);
}

INLINE void subtract_square(struct shape s, number *matrix, const number *x, number weight)
{
    EACH(i, s.n)
    EACH(j, i + 1)
    matrix[j * s.n + i] = matrix[i * s.n + j] =
        multiply_add(x[i] * x[j], -weight, matrix[i * s.n + j]);
}

INLINE void add_products(struct shape s, number *matrix, const number *x, const number *y)
{
    EACH(i, s.n)
    EACH(j, i + 1)
    matrix[j * s.n + i] = matrix[i * s.n + j] =
        multiply_add(x[i], y[j], multiply_add(y[i], x[j], matrix[i * s.n + j]));
}

INLINE void sandwich(work *w, struct shape s, number *to, const number *base, bool subtracts,
                     const number *outer, const number *middle, const struct sparse_rows *sparse)
{
    (void)w, (void)sparse;
    MATRIX(half, 0);
    EACH(i, s.n) transform(s, half + i * s.n, middle + i * s.n, outer);
    EACH(i, s.n)
    EACH(j, i + 1)
    {
        number sum = base ? base[i * s.n + j] : outer[i] * half[j];
        EACH(k, s.n)
        {
            number factor = subtracts ? -outer[k * s.n + i] : outer[k * s.n + i];
            if (base || k) sum = multiply_add(factor, half[k * s.n + j], sum);
        }
        to[i * s.n + j] = to[j * s.n + i] = sum;
    }
}

INLINE bool is_near(struct shape s, const number *a, const number *b, const number *variances,
                    double tolerance)
{
    EACH(i, s.n)
    EACH(j, i + 1)
    {
        number gap = a[i * s.n + j] - b[i * s.n + j];
        number most = variances[i] * variances[j] * (tolerance * tolerance);
        if (bits_of(less(most, gap * gap))) return false;
    }
    return true;
}

/* A function for each N. */
#define FOR_SHAPE(function, w, ...)                                 \
    ((w)->n == 1   ? function(w, (struct shape){1, 1}, __VA_ARGS__) \
     : (w)->n == 2 ? function(w, (struct shape){2, 2}, __VA_ARGS__) \
     : (w)->n == 3 ? function(w, (struct shape){3, 3}, __VA_ARGS__) \
                   : function(w, (struct shape){4, 4}, __VA_ARGS__))

/* Plain loops, which the compiler turns into this instruction set's conversions. */
#include "lattice/convert.h"

#include "simd/vector.h"

/* Rows that follow each other are one long row. */
INLINE void join_rows(struct strided rows, size_t *n_rows, size_t *width)
{
    if (rows.row_stride == rows.stride * (ptrdiff_t)*width) *width *= *n_rows, *n_rows = 1;
}

INLINE void read_as(bool is_single, ptrdiff_t stride, struct strided from, size_t n_rows,
                    size_t width, double *restrict to)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)n_rows; row++, to += width)
        for (ptrdiff_t k = 0; k < (ptrdiff_t)width; k++) {
            ptrdiff_t place = row * from.row_stride + k * stride;
            to[k] = is_single ? ((const float *)from.values)[place]
                              : ((const double *)from.values)[place];
        }
}

static void read_rows(struct strided from, size_t n_rows, size_t width, double *to)
{
    join_rows(from, &n_rows, &width);
    if (from.stride != 1)
        read_as(from.is_single, from.stride, from, n_rows, width, to);
    else if (from.is_single)
        read_as(true, 1, from, n_rows, width, to);
    else
        read_as(false, 1, from, n_rows, width, to);
}

INLINE void write_as(bool is_single, ptrdiff_t stride, const double *restrict from, size_t n_rows,
                     size_t width, double scale, bool adds, struct strided to)
{
    float *floats = to.values;
    double *doubles = to.values;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)n_rows; row++, from += width)
        for (ptrdiff_t k = 0; k < (ptrdiff_t)width; k++) {
            ptrdiff_t place = row * to.row_stride + k * stride;
            if (is_single)
                floats[place] = (float)(scale * from[k] + (adds ? floats[place] : 0));
            else
                doubles[place] = scale * from[k] + (adds ? doubles[place] : 0);
        }
}

static void write_rows(const double *from, size_t n_rows, size_t width, double scale, bool adds,
                       struct strided to)
{
    join_rows(to, &n_rows, &width);
    if (to.stride != 1)
        write_as(to.is_single, to.stride, from, n_rows, width, scale, adds, to);
    else if (to.is_single)
        write_as(true, 1, from, n_rows, width, scale, adds, to);
    else
        write_as(false, 1, from, n_rows, width, scale, adds, to);
}

static bool all_below(const double *values, size_t count, double limit)
{
    vmask good = vmask_of(ALL_LANES);
    size_t k = 0;
    for (; k + LANES <= count; k += LANES) good &= vless(vload(values + k), vsplat(limit));
    for (; k < count; k++) good &= vless(vsplat(values[k]), vsplat(limit));
    return vall(good);
}

static void scale_all(const void *restrict from, size_t count, bool is_single, double scale,
                      void *restrict to)
{
    if (is_single)
        for (size_t k = 0; k < count; k++)
            ((float *)to)[k] = (float)scale * ((const float *)from)[k];
    else
        for (size_t k = 0; k < count; k++) ((double *)to)[k] = scale * ((const double *)from)[k];
}

const struct converter KERNEL(converter) = {read_rows, write_rows, all_below, scale_all};

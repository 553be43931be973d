/* Moves numbers between the caller's arrays and packed doubles, on one instruction set. */
#ifndef HMMC_LATTICE_CONVERT_H
#define HMMC_LATTICE_CONVERT_H

#include "hmmc.h"

/* Rows of floats or doubles. Strides are in elements, and may be 0. */
struct strided {
    void *values;
    bool is_single;
    ptrdiff_t row_stride, stride;
};

struct converter {
    void (*read)(struct strided from, size_t n_rows, size_t width, double *to);
    /* to = scale * from, or to += scale * from. */
    void (*write)(const double *from, size_t n_rows, size_t width, double scale, bool adds,
                  struct strided to);
    /* Whether all are below `limit`, which NaN is not. */
    bool (*all_below)(const double *values, size_t count, double limit);
    /* to = scale * from, for `count` floats or doubles in a row. */
    void (*scale)(const void *from, size_t count, bool is_single, double scale, void *to);
};

#endif

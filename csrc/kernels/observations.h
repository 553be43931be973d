/* Reads the caller's rows, of any type and strides, as doubles. */
#ifndef HMMC_KERNELS_OBSERVATIONS_H
#define HMMC_KERNELS_OBSERVATIONS_H

#include "hmmc.h"
#include "simd/lanes.h"

INLINE bool is_contiguous(const hmmc_data *data)
{
    return data->row_stride == (ptrdiff_t)data->n_features &&
           (data->feature_stride == 1 || data->n_features == 1);
}

/* Expands `action(type, value)` for the data's type, where `value` is what `element` stands for. */
#define FOR_TYPE_OF(data, action)                                                       \
    switch ((data)->type) {                                                             \
    case HMMC_FLOAT64: action(double, element) break;                                   \
    case HMMC_FLOAT32: action(float, element) break;                                    \
    case HMMC_INT64: action(int64_t, (double)element) break;                            \
    case HMMC_INT32: action(int32_t, element) break;                                    \
    case HMMC_UINT8:                                                                    \
        if ((data)->byte_values)                                                        \
            action(uint8_t, (data)->byte_values[element]) else action(uint8_t, element) \
    }

/* to[i * to_stride] = the element at first + i * stride. */
INLINE void convert(const hmmc_data *data, ptrdiff_t first, ptrdiff_t stride, size_t count,
                    double *restrict to, size_t to_stride)
{
#define CONVERT(type, value)                                                        \
    for (size_t i = 0; i < count; i++) {                                            \
        type element = ((const type *)data->values)[first + (ptrdiff_t)i * stride]; \
        to[i * to_stride] = value;                                                  \
    }
    FOR_TYPE_OF(data, CONVERT)
#undef CONVERT
}

/* Lane l of out[i * out_stride] = the element at firsts[l] + offset + i * stride. */
INLINE void pick(const hmmc_data *data, const ptrdiff_t firsts[LANES], ptrdiff_t offset,
                 ptrdiff_t stride, size_t count, vec *restrict out, size_t out_stride)
{
#define PICK(type, value)                                                              \
    for (size_t i = 0; i < count; i++) {                                               \
        const type *row = (const type *)data->values + offset + (ptrdiff_t)i * stride; \
        double lanes[LANES];                                                           \
        UNROLL_FOR (size_t l = 0; l < LANES; l++) {                                    \
            type element = row[firsts[l]];                                             \
            lanes[l] = value;                                                          \
        }                                                                              \
        out[i * out_stride] = vload(lanes);                                            \
    }
    FOR_TYPE_OF(data, PICK)
#undef PICK
}

/* Rows [first, first + count) end to end: in the caller's memory, or else in `staging`. */
static inline const double *read_rows(const hmmc_data *data, size_t first, size_t count,
                                      double *staging)
{
    ptrdiff_t offset = (ptrdiff_t)first * data->row_stride;
    size_t n_features = data->n_features;
    if (!is_contiguous(data))
        for (size_t d = 0; d < n_features; d++)
            convert(data, offset + (ptrdiff_t)d * data->feature_stride, data->row_stride, count,
                    staging + d, n_features);
    else if (data->type == HMMC_FLOAT64)
        return (const double *)data->values + offset;
    else
        convert(data, offset, 1, count * n_features, staging, 1);
    return staging;
}

/* Lane l of out[t * n_features + d] = feature d of row firsts[l] + skipped + t. */
static inline void read_lanes(const hmmc_data *data, const size_t firsts[LANES], size_t skipped,
                              size_t count, double *staging, vec *out)
{
    const double *runs[LANES];
    size_t dim = data->n_features, size = count * dim;
    if (!is_contiguous(data) || (data->type == HMMC_UINT8 && data->byte_values)) {
        ptrdiff_t offsets[LANES];
        for (size_t l = 0; l < LANES; l++)
            offsets[l] = (ptrdiff_t)(firsts[l] + skipped) * data->row_stride;
        for (size_t d = 0; d < dim; d++)
            pick(data, offsets, (ptrdiff_t)d * data->feature_stride, data->row_stride, count,
                 out + d, dim);
        return;
    }
    bool in_place = data->type == HMMC_FLOAT64 || (data->type == HMMC_INT64 && LANES == 8);
    for (size_t l = 0; l < LANES; l++)
        runs[l] = in_place ? (const double *)data->values + (firsts[l] + skipped) * dim
                           : read_rows(data, firsts[l] + skipped, count, staging + l * size);
    interleave(runs, size, (ptrdiff_t)size, out);
    if (in_place && data->type == HMMC_INT64)
        for (size_t i = 0; i < size; i++) out[i] = vfrom_int64(vbits(out[i]));
}

#endif

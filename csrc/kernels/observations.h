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

/* Rows [first, first + count) end to end: in the caller's memory, or else in `staging`. */
const double *KERNEL(read_rows)(const hmmc_data *, size_t first, size_t count, double *staging);

/* Lane l of out[t * n_features + d] = feature d of row firsts[l] + skipped + t. It asks for as
 * many rows after (direction 1) or before (-1) them, or none (0). */
void KERNEL(read_lanes)(const hmmc_data *, const size_t firsts[LANES], size_t skipped, size_t count,
                ptrdiff_t direction, double *staging, vec *out);

#endif

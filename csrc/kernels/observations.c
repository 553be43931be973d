/* See observations.h. */
#include "observations.h"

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

NOINLINE const double *
KERNEL(read_rows)(const hmmc_data *data, size_t first, size_t count, double *staging)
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

void KERNEL(
    read_lanes)(const hmmc_data *data, const size_t firsts[LANES], size_t skipped, size_t count,
                ptrdiff_t direction, double *staging, vec *out)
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
                           : KERNEL(
                                 read_rows)(data, firsts[l] + skipped, count, staging + l * size);
    interleave(runs, size, direction * (ptrdiff_t)size, out);
    if (in_place && data->type == HMMC_INT64)
        for (size_t i = 0; i < size; i++) out[i] = vfrom_int64(vbits(out[i]));
}

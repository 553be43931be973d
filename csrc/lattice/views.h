/* A tensor laid over a batch by broadcasting, and access to one sequence's part of it. */
#ifndef HMMC_LATTICE_VIEWS_H
#define HMMC_LATTICE_VIEWS_H

#include "convert.h"
#include "lattice.h"

struct view {
    char *data; /* NULL if the tensor is absent or empty */
    hmmc_type type;
    size_t count;
    ptrdiff_t batch_strides[MAX_AXES], strides[3]; /* 0 where it broadcasts */
};

static inline size_t size_of_type(hmmc_type type)
{
    return type == HMMC_UINT8 ? 1 : type == HMMC_FLOAT32 || type == HMMC_INT32 ? 4 : 8;
}

static inline size_t count_of(const struct tensor *tensor)
{
    size_t count = tensor->is_given;
    for (size_t axis = 0; axis < tensor->n_axes; axis++) count *= tensor->shape[axis];
    return count;
}

/* Whether the elements fill a run of memory, in some order of the axes. */
static inline bool is_dense(const struct tensor *tensor)
{
    size_t span = 1, count = count_of(tensor);
    for (size_t axis = 0; count && axis < tensor->n_axes; axis++) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] < 1) return false;
        span += (tensor->shape[axis] - 1) * (size_t)tensor->strides[axis];
    }
    return !count || span == count;
}

/* False unless the tensor broadcasts to the axes of `batch`, followed by `n_own` of its own. */
static inline bool lay_over(const struct tensor *tensor, const struct tensor *batch, size_t n_own,
                            const size_t *own, struct view *view)
{
    *view = (struct view){.type = tensor->type, .count = count_of(tensor)};
    if (!tensor->is_given) return true;
    if (tensor->n_axes > batch->n_axes + n_own) return false;
    view->data = view->count ? tensor->data : NULL;
    for (size_t k = 0; k < tensor->n_axes; k++) {
        size_t axis = batch->n_axes + n_own - tensor->n_axes + k;
        bool is_own = axis >= batch->n_axes;
        if (tensor->shape[k] == 1) continue;
        if (tensor->shape[k] != (is_own ? own[axis - batch->n_axes] : batch->shape[axis]))
            return false;
        *(is_own ? &view->strides[axis - batch->n_axes] : &view->batch_strides[axis]) =
            tensor->strides[k];
    }
    return true;
}

/* The offset of a sequence's part. Sequences are numbered in C order. */
static inline ptrdiff_t offset_of(const struct view *view, const struct tensor *batch,
                                  size_t sequence)
{
    ptrdiff_t offset = 0;
    for (size_t axis = batch->n_axes; axis-- > 1; sequence /= batch->shape[axis])
        offset += (ptrdiff_t)(sequence % batch->shape[axis]) * view->batch_strides[axis];
    return offset + (ptrdiff_t)sequence * view->batch_strides[0];
}

static inline void *address_of(const struct view *view, ptrdiff_t offset)
{
    return view->data + offset * (ptrdiff_t)size_of_type(view->type);
}

static inline int64_t integer_at(const struct view *view, ptrdiff_t offset)
{
    const void *at = address_of(view, offset);
    return view->type == HMMC_INT64   ? *(const int64_t *)at
           : view->type == HMMC_INT32 ? *(const int32_t *)at
                                      : *(const uint8_t *)at;
}

static inline double real_at(const struct view *view, ptrdiff_t offset)
{
    const void *at = address_of(view, offset);
    return view->type == HMMC_FLOAT32 ? *(const float *)at : *(const double *)at;
}

/* From `offset`, the rows of the view's own axes `axis` and `axis + 1`; or for -1, one row. */
static inline struct strided rows_of(const struct view *view, ptrdiff_t offset, int axis)
{
    return (struct strided){address_of(view, offset), view->type == HMMC_FLOAT32,
                            axis < 0 ? 0 : view->strides[axis], view->strides[axis + 1]};
}

#endif

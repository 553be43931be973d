/* Reads and writes a job's `states`, whatever their size. */
#ifndef HMMC_KERNELS_STATES_H
#define HMMC_KERNELS_STATES_H

#include "hmmc.h"
#include "simd/vector.h"

INLINE size_t given_state(const hmmc_job *job, size_t row)
{
    return (size_t)(job->state_size == 1   ? ((const int8_t *)job->states)[row]
                    : job->state_size == 2 ? ((const int16_t *)job->states)[row]
                                           : ((const int32_t *)job->states)[row]);
}

/* states[first + t] = path[t * stride] */
INLINE void store_states(const hmmc_job *job, size_t first, size_t count,
                         const uint64_t *restrict path, size_t stride)
{
#define STORE(type)                                                                      \
    for (type *restrict to = (type *)job->states + first, *stop = to + count; to < stop; \
         path += stride)                                                                 \
    *to++ = (type) * path
    switch (job->state_size) {
    case 1: STORE(int8_t); break;
    case 2: STORE(int16_t); break;
    default: STORE(int32_t);
    }
#undef STORE
}

#endif

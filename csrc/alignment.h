/* What hmmc_align asks of the kernels of one instruction set. */
#ifndef HMMC_ALIGNMENT_H
#define HMMC_ALIGNMENT_H

#include "hmmc.h"

struct alignment_kernel {
    hmmc_status (*align)(const hmmc_data *, hmmc_alignment *); /* both checked already */
};

/* Whether a blank must come before this target, to tell it from the one before. */
static inline bool needs_gap(const hmmc_alignment *job, size_t target)
{
    return job->has_blank && target > 0 && job->targets[target] == job->targets[target - 1];
}

#endif

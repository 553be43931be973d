/* hmmc_align: checks the job and hands it to a kernel. */
#include "alignment.h"

#include "simd/isa.h"

DECLARE_KERNEL(struct alignment_kernel, alignment);

hmmc_status hmmc_align(const hmmc_data *data, hmmc_alignment *job)
{
    if (!data || !job || !data->values || (unsigned)data->type > HMMC_FLOAT32 || !data->n_rows ||
        !data->n_features || data->n_sequences != 1 || !hmmc_has_isa(job->isa))
        return HMMC_BAD_ARGUMENT;
    if (job->n_targets ? !job->targets || !job->starts || !job->stops || !job->scores
                       : !job->has_blank)
        return HMMC_BAD_ARGUMENT;
    if (job->has_blank && (size_t)job->blank >= data->n_features) return HMMC_BAD_ARGUMENT;
    if (data->n_features > HMMC_MAX_FEATURES || data->n_rows > HMMC_MAX_ROWS ||
        job->n_targets > HMMC_MAX_ALIGNED / data->n_rows)
        return HMMC_TOO_LARGE;

    job->least_frames = job->n_targets;
    for (size_t u = 0; u < job->n_targets; u++) {
        if ((size_t)job->targets[u] >= data->n_features ||
            (job->has_blank && job->targets[u] == job->blank))
            return HMMC_BAD_PARAMETER;
        job->least_frames += needs_gap(job, u);
    }
    job->failed_frame = data->n_rows - 1;
    if (job->least_frames > data->n_rows) return HMMC_IMPOSSIBLE;
    hmmc_isa isa = job->isa == HMMC_ISA_BEST ? hmmc_best_isa() : job->isa;
    return (KERNEL_FOR(isa, alignment))->align(data, job);
}

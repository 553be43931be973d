#include "densities.h"

#include "model.h"
#include "simd/isa.h"

DECLARE_KERNEL(struct density_kernels, density_kernels);

hmmc_status hmmc_run_densities(const hmmc_model *model, const struct densities *job)
{
    return KERNEL_FOR(model->isa, density_kernels)->run(model, job);
}

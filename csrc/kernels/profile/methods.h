/* What each method of hmmc_profile_method exports. Those it cannot do are NULL. */
#ifndef HMMC_PROFILE_METHODS_H
#define HMMC_PROFILE_METHODS_H

#include "profile.h"
#include "simd/isa.h"

typedef struct {
    /* Tables in the method's own layout, to be released with free(); NULL without memory. */
    void *(*prepare)(const hmmc_profile_spec *spec);
    hmmc_status (*score)(void *tables, const hmmc_profile_batch *batch, const hmmc_host *host,
                         double *scores);
    hmmc_status (*align)(void *tables, const uint8_t *symbols, size_t length, const hmmc_host *host,
                         hmmc_profile_path *path);
} profile_method;

DECLARE_KERNEL(profile_method, profile_scaled);
DECLARE_KERNEL(profile_method, profile_wide);
DECLARE_KERNEL(profile_method, profile_viterbi);

#endif

/* The emission families, by name. */
#include "family.h"

// clang-format off
#define EACH_FAMILY(apply)       \
    apply(bernoulli)             \
    apply(beta)                  \
    apply(categorical)           \
    apply(exponential)           \
    apply(gamma)                 \
    apply(gaussian)              \
    apply(gaussian_full)         \
    apply(gaussian_full_mixture) \
    apply(gaussian_mixture)      \
    apply(log_normal)            \
    apply(log_scores)            \
    apply(multinomial)           \
    apply(negative_binomial)     \
    apply(poisson)               \
    apply(regression)            \
    apply(student_t)             \
    apply(von_mises)
// clang-format on

#define DECLARE(name) extern const struct family KERNEL(name);
#define ADDRESS(name) &KERNEL(name),

EACH_FAMILY(DECLARE)

hmmc_status
KERNEL(prepare_factor)(struct factor *factor, const hmmc_factor *given, struct arena *arena)
{
    static const struct family *const families[] = {EACH_FAMILY(ADDRESS)};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strcmp(families[i]->name, given->family) == 0) {
            factor->family = families[i];
            return families[i]->prepare(factor, given->parameters, arena);
        }
    return HMMC_BAD_ARGUMENT;
}

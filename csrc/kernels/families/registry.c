/* The emission families, by name. */
#include "family.h"

// clang-format off
#define EACH_FAMILY(apply)       \
    apply(bernoulli)             \
    apply(beta)                  \
    apply(binomial)              \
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
    apply(student_t_full)        \
    apply(vector_regression)     \
    apply(von_mises)             \
    apply(weibull)               \
    apply(wrapped_cauchy)
// clang-format on

#define DECLARE(name) extern const struct family KERNEL(name);
#define ADDRESS(name) &KERNEL(name),

EACH_FAMILY(DECLARE)

hmmc_status
KERNEL(prepare_factor)(struct factor *factor, const hmmc_factor *given, struct arena *arena)
{
    static const struct family *const families[] = {EACH_FAMILY(ADDRESS)};
    if (strncmp(given->family, "glm ", 4) == 0)
        return KERNEL(prepare_glm)(factor, given->family + 4, given->parameters, arena);
    if (strncmp(given->family, "tied ", 5) == 0)
        return KERNEL(prepare_tied)(factor, given->family + 5, given->parameters, arena);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strcmp(families[i]->name, given->family) == 0) {
            factor->family = families[i];
            return families[i]->prepare(factor, given->parameters, arena);
        }
    return HMMC_BAD_ARGUMENT;
}

hmmc_status KERNEL(prepare_inner)(struct factor *inner, const hmmc_factor *given, size_t n_columns,
                          struct arena *arena)
{
    *inner = (struct factor){.n_features = given->n_features,
                             .n_parameters = given->n_parameters,
                             .n_columns = n_columns};
    return KERNEL(prepare_factor)(inner, given, arena);
}

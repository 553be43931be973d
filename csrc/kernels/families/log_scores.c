/* Observations that are log densities already. A row is missing only if all of it is NaN:
 * some NaN among scores has no meaning, and is refused. */
#include "family.h"

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    (void)parameters, (void)arena;
    factor->cost = 4 * (double)factor->n_columns;
    bool fits = factor->n_features == factor->n_columns && factor->n_parameters == 0;
    return fits ? HMMC_OK : HMMC_BAD_ARGUMENT;
}

/* `present` tells whether the row's first value is. Clears the lanes of `good` that are not. */
INLINE vec checked(vec x, vmask present, vmask *good)
{
    vec value = vselect(present, x, vselect(is_present(x), vsplat(NAN), vzero()));
    *good &= vless(value, vsplat(HMMC_MAX_WEIGHT));
    return value;
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    size_t n = factor->n_columns;
    vmask good = vmask_of(ALL_LANES);
    for (size_t t = 0; t < x.n_steps; t++) {
        const vec *row = x.values + t * x.stride;
        vmask present = is_present(row[0]);
        for (size_t c = 0; c < n; c++) scores[t * n + c] = checked(row[c], present, &good);
    }
    return vall(good);
}

static bool point_to_rows(const struct factor *factor, const double *values, size_t n_steps,
                          bool linear, double *storage, const double **rows)
{
    size_t n = factor->n_columns;
    vmask good = vmask_of(ALL_LANES);
    (void)linear;
    for (size_t t = 0; t < n_steps; t++, values += n, storage += n) {
        vmask present = is_present(vsplat(values[0]));
        size_t c = 0;
        for (; c + LANES <= n; c += LANES)
            vstore(storage + c, checked(vload(values + c), present, &good));
        for (; c < n; c++) storage[c] = vlane(checked(vsplat(values[c]), present, &good), 0);
        rows[t] = storage;
    }
    return vall(good);
}

const struct family KERNEL(log_scores) = {
    .name = "log_scores",
    .prepare = prepare,
    .score = score,
    .is_identity = true,
    .point_to_rows = point_to_rows,
};

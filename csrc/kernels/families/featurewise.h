/* The kernels of any family whose features are independent, given its formulas for one value.
 *
 * The family's file defines what follows, and then includes this:
 *
 *   N_PARAMETERS       of one feature; a row holds D of the first, then D of the second...
 *   N_OPTIONAL         if defined, how many of the last may be left out; they then read as NaN
 *   N_SUMS             statistics of one feature, after the weight
 *   COST               rough cycles a column
 *   struct constants   what is worked out once for a column and feature
 *   struct terms       what is worked out once for a value, and shared by the columns
 *   bool derive(const double *parameters, struct constants *)      false if out of range
 *   vmask is_outside(vec x, const struct constants *)              the same for every column
 *   struct terms terms_of(vec x)
 *   vec log_density(struct terms, const struct constants *)
 *   void summands(struct terms, const struct constants *, vec *)   N_SUMS of them
 *
 * The formulas may see NaN, or a value outside the support: their results are then dropped.
 *
 * Statistics: for each column and feature, the sum over present values of the weight, and then of
 * the weight times each summand. */
#ifndef N_OPTIONAL
#define N_OPTIONAL 0
#endif

#define FEATUREWISE(family_name) \
    {.name = family_name, .prepare = prepare, .score = score, .accumulate = accumulate}

static hmmc_status prepare(struct factor *factor, const double *rows, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features, count = factor->n_parameters / dim;
    if (factor->n_parameters % dim || count > N_PARAMETERS || count < N_PARAMETERS - N_OPTIONAL)
        return HMMC_BAD_ARGUMENT;
    struct constants *table = arena_take(arena, n * dim, sizeof *table);
    if (!table) return HMMC_NO_MEMORY;
    for (size_t c = 0; c < n; c++)
        for (size_t d = 0; d < dim; d++) {
            double parameters[N_PARAMETERS];
            for (size_t p = 0; p < N_PARAMETERS; p++) {
                parameters[p] = p < count ? rows[(c * count + p) * dim + d] : NAN;
                if (p < count && !is_finite(parameters[p])) return HMMC_BAD_PARAMETER;
            }
            if (!derive(parameters, &table[d * n + c])) return HMMC_BAD_PARAMETER;
        }
    factor->table = table;
    factor->n_statistics = (1 + N_SUMS) * n * dim;
    factor->scratch_per_step = sizeof(struct terms) / sizeof(vec);
    factor->cost = 10 * (double)n + (double)dim * (15 + COST * (double)n);
    return HMMC_OK;
}

/* Feature d's terms at each step, in the scratch. */
INLINE const struct terms *read_terms(struct observed x, size_t d)
{
    struct terms *restrict terms = (struct terms *)x.scratch;
    for (size_t t = 0; t < x.n_steps; t++) terms[t] = terms_of(x.values[t * x.stride + d]);
    return terms;
}

static bool score(const struct factor *factor, struct observed x, vec *restrict scores)
{
    size_t n = factor->n_columns;
    const struct constants *restrict table = factor->table;
    vmask bad = vmask_of(0);
    for (size_t d = 0; d < factor->n_features; d++, table += n) {
        const struct terms *restrict terms = read_terms(x, d);
        for (size_t t = 0; t < x.n_steps; t++) {
            vec value = x.values[t * x.stride + d];
            vmask present = is_present(value);
            bad |= is_outside(value, table) | vless(vsplat(DBL_MAX), vabs(value));
            for (size_t c = 0; c < n; c++) {
                /* The maximum turns the NaN of an overflow into -inf. */
                vec term = vmax(log_density(terms[t], &table[c]), vsplat(-INFINITY));
                term = vselect(present, term, vzero());
                scores[t * n + c] = d ? scores[t * n + c] + term : term;
            }
        }
    }
    return !vany(bad);
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    size_t n = factor->n_columns, dim = factor->n_features;
    const struct constants *table = factor->table;
    for (size_t d = 0; d < dim; d++, table += n) {
        const struct terms *terms = read_terms(x, d);
        for (size_t c = 0; c < n; c++) {
            vec sums[1 + N_SUMS], values[1 + N_SUMS];
            UNROLL_FOR (size_t s = 0; s <= N_SUMS; s++) sums[s] = vzero();
            for (size_t t = 0; t < x.n_steps; t++) {
                vec weight = weights[t * n + c];
                vmask used = is_present(x.values[t * x.stride + d]) & vless(vzero(), weight);
                values[0] = vsplat(1);
                summands(terms[t], &table[c], values + 1);
                UNROLL_FOR (size_t s = 0; s <= N_SUMS; s++)
                    sums[s] = vselect(used, vfma(weight, values[s], sums[s]), sums[s]);
            }
            UNROLL_FOR (size_t s = 0; s <= N_SUMS; s++)
                statistics[(c * dim + d) * (1 + N_SUMS) + s] += sum_of_lanes(sums[s]);
        }
    }
}

/* The multivariate t. A row of parameters is that of "gaussian_full", and then the dofs.
 *
 * A row with d features present has a t of d dimensions. Its squared distance m is twice what the
 * Gaussian with the same parameters falls short of its peak, which a centred Gaussian gives at 0.
 * Then log density = peak + offset[d] - (dofs + d) / 2 log(1 + m / dofs).
 *
 * Statistics, where u = (dofs + d) / (dofs + m) is the expected precision: for each column, the sum
 * of w, and the first two derivatives in the dofs, times dofs and -dofs^2. Then three sets of
 * "gaussian_full": under w u; and for rows with gaps, at their means, under w and under w u. The
 * last two correct the first, since the covariance of what is missing takes no factor u. */
#include "gammas.h"
#include "gaussian_full.h"
#include "stirling.h"

#define N_SUMS 3

/* For each column and number of features present. */
struct by_size {
    double *offsets, *slopes, *bends;
};

struct table {
    struct factor normal, centred;
    double *dofs;
    size_t n_sizes; /* padded */
    struct by_size lists;
};

static void fill_lists(double dofs, size_t count, double *offsets, double *slopes, double *bends)
{
    double half = dofs / 2;
    vec rest = KERNEL(gamma_rests)(vsplat(half));
    struct gamma_slopes own = KERNEL(gamma_slopes)(vsplat(half));
    for (size_t d = 0; d < count; d += LANES) {
        vec more = (lane_numbers() + (double)d) / 2, power = half + more, share = half / power;
        struct gamma_slopes raised = KERNEL(gamma_slopes)(power);
        vec rests = KERNEL(gamma_rests)(power) - rest;
        vstore(offsets + d, (power * vlog1p(more / half) - more) + rests);
        vstore(slopes + d, half * (own.gap - raised.gap));
        vstore(bends + d, own.bend - share * share * raised.bend);
    }
}

static hmmc_status prepare(struct factor *factor, const double *parameters, struct arena *arena)
{
    size_t n = factor->n_columns, dim = factor->n_features, size = factor->n_parameters - 1;
    if (!factor->n_parameters || size / dim != dim + 1 || size % dim) return HMMC_BAD_ARGUMENT;
    size_t n_sizes = round_up(dim + 1, LANES);
    struct table *table = arena_zeros(arena, 1, sizeof *table);
    double *rows = arena_take(arena, n * size, sizeof *rows);
    double *dofs = arena_take(arena, n * (1 + 3 * n_sizes), sizeof *dofs);
    if (arena->failed) return HMMC_NO_MEMORY;
    struct by_size lists = {dofs + n, dofs + n * (1 + n_sizes), dofs + n * (1 + 2 * n_sizes)};
    for (size_t c = 0; c < n; c++, parameters += size + 1) {
        if (!is_positive(dofs[c] = parameters[size])) return HMMC_BAD_PARAMETER;
        memcpy(rows + c * size, parameters, size * sizeof *rows);
        size_t first = c * n_sizes;
        fill_lists(dofs[c], n_sizes, lists.offsets + first, lists.slopes + first,
                   lists.bends + first);
    }
    hmmc_factor given = {"gaussian_full", dim, size, rows};
    hmmc_status status = KERNEL(prepare_inner)(&table->normal, &given, n, arena);
    for (size_t c = 0; c < n; c++) memset(rows + c * size, 0, dim * sizeof *rows);
    if (!status) status = KERNEL(prepare_inner)(&table->centred, &given, n, arena);
    table->dofs = dofs, table->n_sizes = n_sizes, table->lists = lists;
    factor->table = table;
    factor->n_statistics = N_SUMS * n + 3 * table->normal.n_statistics;
    factor->scratch = table->normal.scratch;
    factor->scratch_per_step = table->normal.scratch_per_step + 1 + dim + 2 * n;
    factor->cost = table->normal.cost + 16 * (double)n;
    return status;
}

/* Laid out in the scratch, before that of the inner factors. */
struct workspace {
    vec *sizes, *peaks, *squares; /* d for each step; the others for each column too */
    struct observed values, zeros;
    bool has_gaps;
};

static bool measure(const struct factor *factor, struct observed x, struct workspace *work)
{
    const struct table *table = factor->table;
    const struct family *normal = table->normal.family;
    const double *log_peaks = ((const struct full_table *)table->normal.table)->log_peaks;
    size_t n = factor->n_columns, dim = factor->n_features, count = x.n_steps;
    vec *zeros = x.scratch + count * (1 + 2 * n);
    *work = (struct workspace){x.scratch,
                               x.scratch + count,
                               x.scratch + count * (1 + n),
                               x,
                               x,
                               content_of(x, dim) != COMPLETE};
    work->values.scratch = work->zeros.scratch = zeros + count * dim;
    work->zeros.values = zeros, work->zeros.stride = dim;
    if (!normal->score(&table->normal, work->values, work->squares)) return false;
    for (size_t t = 0; t < count; t++) {
        vec size = vsplat((double)dim);
        for (size_t d = 0; work->has_gaps && d < dim; d++) {
            zeros[t * dim + d] = x.values[t * x.stride + d] * 0.0;
            size -= vselect(is_present(zeros[t * dim + d]), vzero(), vsplat(1));
        }
        work->sizes[t] = size;
    }
    if (work->has_gaps) normal->score(&table->centred, work->zeros, work->peaks);
    for (size_t t = 0, i = 0; t < count; t++)
        for (size_t c = 0; c < n; c++, i++) {
            if (!work->has_gaps) work->peaks[i] = vsplat(log_peaks[c]);
            work->squares[i] = vmax(2 * (work->peaks[i] - work->squares[i]), vzero());
        }
    return true;
}

INLINE vec listed(const struct factor *factor, const struct workspace *work, const double *list,
                  size_t t, size_t c)
{
    list += c * ((const struct table *)factor->table)->n_sizes;
    size_t dim = factor->n_features;
    return work->has_gaps ? look_up(list, work->sizes[t], dim + 1) : vsplat(list[dim]);
}

static bool score(const struct factor *factor, struct observed x, vec *scores)
{
    const struct table *table = factor->table;
    struct workspace work;
    if (!measure(factor, x, &work)) return false;
    for (size_t t = 0, i = 0; t < x.n_steps; t++)
        for (size_t c = 0; c < factor->n_columns; c++, i++) {
            vec ratio = work.squares[i] * (1 / table->dofs[c]);
            vec top = work.peaks[i] + listed(factor, &work, table->lists.offsets, t, c);
            vec density = vfma(-0.5 * (table->dofs[c] + work.sizes[t]), vlog1p(ratio), top);
            scores[i] = vselect(vless(ratio, vsplat(DBL_MAX)), density, vsplat(-INFINITY));
        }
    return true;
}

static void accumulate(const struct factor *factor, struct observed x, const vec *weights,
                       double *statistics)
{
    const struct table *table = factor->table;
    size_t n = factor->n_columns, size = table->normal.n_statistics;
    struct workspace work;
    measure(factor, x, &work);
    vec *plain = work.peaks, *scaled = work.squares; /* Now the weights w and w u. */
    for (size_t c = 0; c < n; c++, statistics += N_SUMS) {
        double dofs = table->dofs[c];
        vec total = vzero(), slope = vzero(), bend = vzero();
        for (size_t t = 0, i = c; t < x.n_steps; t++, i += n) {
            vec d = work.sizes[t], m = vmin(work.squares[i], vsplat(1e300));
            vec inverse = 1 / (dofs + m), u = (dofs + d) * inverse, excess = (d - m) * inverse;
            vec w = plain[i] = vselect(vless(vzero(), d), weights[i], vzero());
            vec own = 0.5 * dofs * (vlog_refined(u, &excess) - excess), lean = dofs * excess;
            total += w, scaled[i] = w * u;
            slope = vfma(w, listed(factor, &work, table->lists.slopes, t, c) + own, slope);
            own = 0.5 * lean * lean / (dofs + d);
            bend = vfma(w, listed(factor, &work, table->lists.bends, t, c) - own, bend);
        }
        statistics[0] += sum_of_lanes(total);
        statistics[1] += sum_of_lanes(slope);
        statistics[2] += sum_of_lanes(bend);
    }
    table->normal.family->accumulate(&table->normal, work.values, scaled, statistics);
    if (!work.has_gaps) return;
    KERNEL(accumulate_partial_rows)(&table->centred, work.zeros, plain, statistics + size);
    KERNEL(accumulate_partial_rows)(&table->centred, work.zeros, scaled, statistics + 2 * size);
}

const struct family KERNEL(student_t_full) = {
    .name = "student_t_full",
    .prepare = prepare,
    .score = score,
    .accumulate = accumulate,
};

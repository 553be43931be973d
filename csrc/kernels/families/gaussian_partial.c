/* Full-covariance Gaussians on rows that lack some features, with columns across lanes.
 *
 * Let z = U d with the missing distances set to 0, and V be U's columns for the missing features.
 * Integrating them out leaves the part of z that is orthogonal to V. Gram-Schmidt gives V = Q R,
 * with R unit upper triangular, and from that the density, and the mean and covariance of what is
 * missing. Unlike a Schur complement, it does not square the condition number. */
#include "gaussian_full.h"

struct projection {
    size_t dim, n_missing;
    size_t *missing;
    vec *distances;
    vec *basis;         /* Q's n_missing columns, then what is left of z */
    vec *factors;       /* R by columns, then z's coefficients; dim apart */
    vec *inverse;       /* of R, by columns; dim apart */
    vec *inverse_norms; /* 1 / |q|^2 for each column of Q */
};

static struct projection projection_in(vec *scratch, size_t dim)
{
    vec *basis = scratch + 3 * dim, *factors = basis + dim * (dim + 1);
    return (struct projection){dim,   0,       (size_t *)scratch,         scratch + dim,
                               basis, factors, factors + dim * (dim + 1), scratch + 2 * dim};
}

static vec dot(const vec *a, const vec *b, size_t n)
{
    vec even = vzero(), odd = vzero();
    for (size_t i = 0; i + 1 < n; i += 2) {
        even = vfma(a[i], b[i], even);
        odd = vfma(a[i + 1], b[i + 1], odd);
    }
    return (n % 2 ? vfma(a[n - 1], b[n - 1], even) : even) + odd;
}

/* Projects one lane of `row`, for the vector of columns whose parameters are `across`. */
static void project(struct projection *p, const vec *across, const vec *row, size_t lane)
{
    size_t dim = p->dim, m = 0;
    const vec *whitener = across + dim;
    for (size_t d = 0; d < dim; d++) {
        double value = ((const double *)row)[d * LANES + lane];
        p->missing[m] = d;
        m += value != value;
        p->distances[d] = vselect(is_present(vsplat(value)), value - across[d], vzero());
    }
    p->n_missing = m;
    for (size_t k = 0; k < m; k++)
        for (size_t i = 0; i < dim; i++)
            p->basis[k * dim + i] =
                i < p->missing[k] ? vzero() : whitener[triangle(i) + p->missing[k]];
    for (size_t i = 0; i < dim; i++)
        p->basis[m * dim + i] = dot(whitener + triangle(i), p->distances, i + 1);

    for (size_t k = 0; k < m; k++) {
        const vec *q = p->basis + k * dim;
        p->inverse_norms[k] = 1 / dot(q, q, dim);
        for (size_t later = k + 1; later <= m; later++) {
            vec *column = p->basis + later * dim;
            vec share = p->factors[later * dim + k] = dot(q, column, dim) * p->inverse_norms[k];
            for (size_t i = 0; i < dim; i++) column[i] = vfma(-share, q[i], column[i]);
        }
    }
}

static unsigned partial_lanes(const vec *row, size_t dim)
{
    struct presence presence = presence_of(row, dim);
    return vmask_bits(presence.any) & ~vmask_bits(presence.all);
}

void KERNEL(score_partial_rows)(const struct factor *factor, struct observed x, vec *scores)
{
    const struct full_table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    struct projection p = projection_in(x.scratch, dim);
    for (size_t t = 0; t < x.n_steps; t++) {
        const vec *row = x.values + t * x.stride;
        unsigned partial = partial_lanes(row, dim);
        for (size_t c = 0; c < n; c += LANES)
            for (size_t lane = 0; lane < LANES; lane++) {
                if (!(partial >> lane & 1)) continue;
                project(&p, table->across + c / LANES * (dim + triangle(dim)), row, lane);
                const vec *rest = p.basis + p.n_missing * dim;
                vec twice = (double)p.n_missing * LOG_2_PI - dot(rest, rest, dim);
                for (size_t k = 0; k < p.n_missing; k++) twice += vlog(p.inverse_norms[k]);
                vec score = vmax(vload(table->log_peaks + c) + 0.5 * twice, vsplat(-INFINITY));
                for (size_t l = 0; l < LANES && c + l < n; l++)
                    ((double *)&scores[t * n + c + l])[lane] = vlane(score, l);
            }
    }
}

/* Fills in the missing distances with their conditional means, and inverts R. */
static void impute(struct projection *p)
{
    size_t dim = p->dim, m = p->n_missing;
    for (size_t k = 0; k <= m; k++) {
        /* Column k of inverse(R); for k = m the same back substitution gives the means. */
        vec *column = p->inverse + k * dim;
        if (k < m) column[k] = vsplat(1);
        for (size_t i = k; i-- > 0;) {
            vec sum = p->factors[k * dim + i];
            for (size_t j = i + 1; j < k; j++) sum = vfma(p->factors[j * dim + i], column[j], sum);
            column[i] = -sum;
        }
    }
    for (size_t k = 0; k < m; k++) p->distances[p->missing[k]] = p->inverse[m * dim + k];
}

INLINE void add_to(double *moment, vec a, vec b) { vstore(moment, vfma(a, b, vload(moment))); }

static void add_moments(const struct projection *p, vec weight, size_t stride, double *statistics)
{
    add_to(statistics, weight, vsplat(1));
    for (size_t i = 0; i < p->dim; i++) {
        double *row = statistics + triangle(i + 1) * stride;
        vec weighted = weight * p->distances[i];
        add_to(row, weighted, vsplat(1));
        for (size_t j = 0; j <= i; j++) add_to(row + (j + 1) * stride, weighted, p->distances[j]);
    }
    for (size_t a = 0; a < p->n_missing; a++)
        for (size_t b = 0; b <= a; b++) {
            vec covariance = vzero();
            for (size_t k = a; k < p->n_missing; k++) {
                const vec *column = p->inverse + k * p->dim;
                covariance = vfma(column[a] * p->inverse_norms[k], column[b], covariance);
            }
            size_t moment = triangle(p->missing[a] + 1) + p->missing[b] + 1;
            add_to(statistics + moment * stride, weight, covariance);
        }
}

void KERNEL(
    accumulate_partial_rows)(const struct factor *factor, struct observed x, const vec *weights,
                             double *statistics)
{
    const struct full_table *table = factor->table;
    size_t n = factor->n_columns, dim = factor->n_features;
    struct projection p = projection_in(x.scratch, dim);
    for (size_t t = 0; t < x.n_steps; t++) {
        const vec *row = x.values + t * x.stride;
        unsigned partial = partial_lanes(row, dim);
        for (size_t c = 0; partial && c < n; c += LANES) {
            vec by_lane[LANES];
            for (size_t l = 0; l < LANES; l++)
                by_lane[l] = c + l < n ? weights[t * n + c + l] : vzero();
            vtranspose(by_lane);
            for (size_t lane = 0; lane < LANES; lane++) {
                if (!(partial >> lane & 1) || vall(vequal(by_lane[lane], vzero()))) continue;
                project(&p, table->across + c / LANES * (dim + triangle(dim)), row, lane);
                impute(&p);
                add_moments(&p, by_lane[lane], table->stride, statistics + c);
            }
        }
    }
}

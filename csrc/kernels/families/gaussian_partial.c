/* Full-covariance Gaussians on rows that lack some features, with columns across lanes.
 *
 * Let z = U d with the missing distances set to 0, and V be U's columns for the missing features,
 * scaled to length 1. Integrating them out leaves the part of z that is orthogonal to V.
 * Gram-Schmidt gives V = Q R, with R unit upper triangular, and from that the density, and the mean
 * and covariance of what is missing. Unlike a Schur complement, it does not square the condition
 * number.
 *
 * Rows are taken by how many features they lack, so that every loop has a predictable length. */
#include "gaussian_full.h"
#include "kernels/viterbi/lookup.h"

#define BLOCK 4                 /* entries of a column that are summed side by side */
#define WORD_STEPS (64 / LANES) /* a word has a bit for each of their rows */
#define MOST_STEPS 64
#define MOST_FIXED 4

enum lacking { ONE, TWO, MORE, N_KINDS };

/* The partial rows among some steps, numbered step * LANES + lane. */
struct gaps {
    uint64_t rows[N_KINDS][MOST_STEPS / WORD_STEPS];
    vec first[MOST_STEPS], last[MOST_STEPS]; /* the features that each lacks, as integers */
};

/* A few features get their own copy of the code, in which these are constants. */
struct sizes {
    size_t dim, block, padded;
    bool is_fixed;
};

INLINE struct sizes fixed_at(size_t dim) { return (struct sizes){dim, dim, dim, true}; }

/* U, for one vector of columns. */
struct whitener {
    const vec *across; /* as in the table */
    vec *units;        /* its columns, padded and of length 1 */
    vec *lengths, *inverse_lengths, *log_lengths;
};

struct projection {
    size_t n_missing, *missing;
    vec *distances;
    vec *basis;         /* Q's n_missing columns, then what is left of z; padded */
    vec *factors;       /* R by columns, then z's coefficients; dim apart */
    vec *inverse;       /* of R, likewise */
    vec *inverse_norms; /* 1 / |q|^2 for each column of Q */
};

/* Returns whether there are any. */
INLINE bool find_gaps(struct observed x, size_t dim, struct gaps *gaps)
{
    uint64_t any = 0;
    for (size_t t = 0, word = 0; t < x.n_steps; word++) {
        uint64_t one = 0, two = 0, more = 0;
        for (size_t bit = 0; bit < 64 && t < x.n_steps; bit += LANES, t++) {
            const vec *row = x.values + t * x.stride;
            vec count = vzero(), first = vzero(), last = vzero(), feature = vzero();
            for (size_t d = 0; d < dim; d++, feature += 1) {
                vmask present = is_present(row[d]);
                last = vselect(present, last, feature);
                first = vselect(vequal(count, vzero()), feature, first);
                count += vselect(present, vzero(), vsplat(1));
            }
            count = vselect(vless(count, feature), count, vzero());
            gaps->first[t] = vfrom_bits(vintegers(first));
            gaps->last[t] = vfrom_bits(vintegers(last));
            one |= (uint64_t)vmask_bits(vequal(count, vsplat(1))) << bit;
            two |= (uint64_t)vmask_bits(vequal(count, vsplat(2))) << bit;
            more |= (uint64_t)vmask_bits(vless(vsplat(2), count)) << bit;
        }
        gaps->rows[ONE][word] = one, gaps->rows[TWO][word] = two, gaps->rows[MORE][word] = more;
        any |= one | two | more;
    }
    return any;
}

INLINE vec dot(struct sizes size, const vec *a, const vec *b)
{
    vec sums[2] = {a[0] * b[0], a[1] * b[1]};
    UNROLL_FOR (size_t r = 2; r < size.block; r++) sums[r % 2] = vfma(a[r], b[r], sums[r % 2]);
    for (size_t top = size.block; top < size.padded; top += size.block)
        UNROLL_FOR (size_t r = 0; r < size.block; r++)
            sums[r % 2] = vfma(a[top + r], b[top + r], sums[r % 2]);
    return sums[0] + sums[1];
}

/* Takes its room from `*scratch`. */
static struct whitener unpack(const vec *across, size_t dim, size_t padded, vec **scratch)
{
    vec *lengths = *scratch, *units = lengths + 3 * dim;
    struct whitener u = {across, units, lengths, lengths + dim, lengths + 2 * dim};
    for (size_t j = 0; j < dim; j++, units += padded) {
        vec square = vzero();
        for (size_t i = j; i < dim; i++) {
            units[i] = across[dim + triangle(i) + j];
            square = vfma(units[i], units[i], square);
        }
        u.lengths[j] = vsqrt(square);
        vec inverse = u.inverse_lengths[j] = 1 / u.lengths[j];
        u.log_lengths[j] = vlog(u.lengths[j]);
        for (size_t i = 0; i < padded; i++)
            units[i] = i >= j && i < dim ? units[i] * inverse : vzero();
    }
    *scratch = units;
    return u;
}

INLINE vec distance_or_0(double value, vec mean)
{
    return vselect(is_present(vsplat(value)), value - mean, vzero());
}

/* z = U d, for the lane that `row` points at. */
INLINE void whiten_row(struct sizes size, struct projection *p, struct whitener u,
                       const double *row, vec *restrict z)
{
    size_t dim = size.dim, padded = size.padded;
    const vec *means = u.across, *lower = u.across + dim;
    vec sums[MOST_FIXED];
    if (size.is_fixed) {
        UNROLL_FOR (size_t j = 0; j < dim; j++) {
            vec distance = p->distances[j] = distance_or_0(row[j * LANES], means[j]);
            UNROLL_FOR (size_t i = j; i < dim; i++)
                sums[i] = j ? vfma(lower[triangle(i) + j], distance, sums[i])
                            : lower[triangle(i)] * distance;
        }
        UNROLL_FOR (size_t i = 0; i < dim; i++) z[i] = sums[i];
        return;
    }
    vec *stretched = p->inverse;
    for (size_t j = 0; j < dim; j++)
        stretched[j] = (p->distances[j] = distance_or_0(row[j * LANES], means[j])) * u.lengths[j];
    for (size_t top = 0; top < padded; top += BLOCK) {
        UNROLL_FOR (size_t r = 0; r < BLOCK; r++) sums[r] = vzero();
        for (size_t j = 0; j < smaller(top + BLOCK, dim); j++)
            UNROLL_FOR (size_t r = 0; r < BLOCK; r++)
                sums[r] = vfma(u.units[j * padded + top + r], stretched[j], sums[r]);
        UNROLL_FOR (size_t r = 0; r < BLOCK; r++) z[top + r] = sums[r];
    }
}

INLINE void project(struct sizes size, struct projection *p, struct whitener u, const double *row)
{
    size_t dim = size.dim, padded = size.padded, m = p->n_missing;
    whiten_row(size, p, u, row, p->basis + m * padded);
    const vec *q = u.units + p->missing[0] * padded;
    for (size_t k = 0; k < m; k++, q = p->basis + k * padded) {
        p->inverse_norms[k] = k ? 1 / dot(size, q, q) : vsplat(1);
        for (size_t later = k + 1; later <= m; later++) {
            vec *column = p->basis + later * padded;
            const vec *old = k || later == m ? column : u.units + p->missing[later] * padded;
            vec share = p->factors[later * dim + k] = dot(size, q, old) * p->inverse_norms[k];
            for (size_t top = 0; top < padded; top += size.block)
                UNROLL_FOR (size_t r = 0; r < size.block; r++)
                    column[top + r] = vfma(-share, q[top + r], old[top + r]);
        }
    }
}

/* Less the log peak of the whole density. */
INLINE vec log_density(struct sizes size, const struct projection *p, struct whitener u)
{
    const vec *rest = p->basis + p->n_missing * size.padded;
    vec twice = (double)p->n_missing * LOG_2_PI - dot(size, rest, rest), lengths = vzero();
    for (size_t k = 0; k < p->n_missing; k++) lengths += u.log_lengths[p->missing[k]];
    for (size_t k = 1; k < p->n_missing; k++) twice += vlog(p->inverse_norms[k]);
    return 0.5 * twice - lengths;
}

/* Fills in the missing distances with their conditional means, and inverts R, in their units. */
INLINE void impute(size_t dim, struct projection *p, struct whitener u)
{
    size_t m = p->n_missing;
    for (size_t k = 0; k <= m; k++) {
        /* Column k of inverse(R); for k = m the same back substitution gives the means. */
        vec *column = p->inverse + k * dim;
        if (k < m) column[k] = vsplat(1);
        for (size_t i = k; i-- > 0;) {
            vec sum = p->factors[k * dim + i];
            for (size_t j = i + 1; j < k; j++) sum = vfma(p->factors[j * dim + i], column[j], sum);
            column[i] = -sum;
        }
        for (size_t i = 0; i <= k && i < m; i++) column[i] *= u.inverse_lengths[p->missing[i]];
    }
    for (size_t k = 0; k < m; k++) p->distances[p->missing[k]] = p->inverse[m * dim + k];
}

INLINE void add_to(double *moment, vec a, vec b) { vstore(moment, vfma(a, b, vload(moment))); }

INLINE void add_moments(size_t dim, const struct projection *p, vec weight, size_t stride,
                        double *statistics)
{
    double *moment = statistics;
    add_to(moment, weight, vsplat(1));
    for (size_t i = 0; i < dim; i++) {
        vec weighted = weight * p->distances[i];
        add_to(moment += stride, weighted, vsplat(1));
        for (size_t j = 0; j <= i; j++) add_to(moment += stride, weighted, p->distances[j]);
    }
    for (size_t a = 0; a < p->n_missing; a++)
        for (size_t b = 0; b <= a; b++) {
            vec covariance = vzero();
            for (size_t k = a; k < p->n_missing; k++) {
                const vec *column = p->inverse + k * dim;
                covariance = vfma(column[a] * p->inverse_norms[k], column[b], covariance);
            }
            size_t place = triangle(p->missing[a] + 1) + p->missing[b] + 1;
            add_to(statistics + place * stride, weight, covariance);
        }
}

/* Either the scores are written, or the weighted rows are added to the statistics. */
struct work {
    bool is_scoring;
    const struct factor *factor;
    struct observed x;
    vec *scores;
    const vec *weights;
    double *statistics;
};

/* One row, for the columns from `c`. */
INLINE void take_row(struct sizes size, enum lacking kind, const struct work *work,
                     const struct gaps *gaps, struct whitener u, size_t c, size_t number)
{
    const struct full_table *table = work->factor->table;
    size_t dim = size.dim, n = work->factor->n_columns, t = number / LANES, lane = number % LANES;
    size_t place = (t * n + c) * LANES + lane, few[2];
    const double *row = (const double *)(work->x.values + t * work->x.stride) + lane;
    vec registers[10 * MOST_FIXED], *scratch = work->x.scratch;
    bool is_small = kind != MORE && size.is_fixed;
    size_t room = (is_small ? 3 : dim) * size.padded;
    vec *basis = is_small ? registers : scratch + 2 * dim;
    struct projection p = {(size_t)kind + 1, kind == MORE ? (size_t *)scratch : few,
                           scratch + dim,    basis,
                           basis + room,     basis + 2 * room,
                           basis + 3 * room};
    if (kind == MORE) {
        p.n_missing = 0;
        for (size_t d = 0; d < dim; d++) {
            p.missing[p.n_missing] = d;
            p.n_missing += isnan(row[d * LANES]) != 0;
        }
    } else {
        few[0] = index_in(gaps->first, number), few[1] = index_in(gaps->last, number);
    }

    double weights[LANES] = {0};
    if (!work->is_scoring) {
        UNROLL_FOR (size_t l = 0; l < LANES; l++)
            if (c + l < n) weights[l] = ((const double *)work->weights)[place + l * LANES];
        if (vall(vequal(vload(weights), vzero()))) return;
    }
    project(size, &p, u, row);
    if (work->is_scoring) {
        vec score = vmax(vload(table->log_peaks + c) + log_density(size, &p, u), vsplat(-INFINITY));
        UNROLL_FOR (size_t l = 0; l < LANES; l++)
            if (c + l < n) ((double *)work->scores)[place + l * LANES] = vlane(score, l);
        return;
    }
    impute(dim, &p, u);
    add_moments(dim, &p, vload(weights), table->stride, work->statistics + c);
}

INLINE void take_kind(struct sizes size, enum lacking kind, const struct work *work,
                      const struct gaps *gaps, struct whitener u, size_t c)
{
    for (size_t word = 0; word * WORD_STEPS < work->x.n_steps; word++)
        for (uint64_t rows = gaps->rows[kind][word]; rows; rows &= rows - 1)
            take_row(size, kind, work, gaps, u, c, word * 64 + lowest_bit(rows));
}

INLINE void take_steps(struct sizes size, struct work work)
{
    const struct full_table *table = work.factor->table;
    struct gaps gaps;
    if (!find_gaps(work.x, size.dim, &gaps)) return;
    vec *scratch = work.x.scratch;
    for (size_t c = 0; c < work.factor->n_columns; c += LANES) {
        const vec *across = table->across + c / LANES * (size.dim + triangle(size.dim));
        work.x.scratch = scratch;
        struct whitener u = unpack(across, size.dim, size.padded, &work.x.scratch);
        take_kind(size, ONE, &work, &gaps, u, c);
        if (size.dim > 2) take_kind(size, TWO, &work, &gaps, u, c);
        if (size.dim > 3) take_kind(size, MORE, &work, &gaps, u, c);
    }
}

static NOINLINE void take_all(struct work work)
{
    size_t dim = work.factor->n_features, size = MOST_STEPS * work.factor->n_columns;
    for (size_t left = dim > 1 ? work.x.n_steps : 0; left;) {
        work.x.n_steps = smaller(left, MOST_STEPS);
        switch (dim) {
        case 2: take_steps(fixed_at(2), work); break;
        case 3: take_steps(fixed_at(3), work); break;
        case 4: take_steps(fixed_at(4), work); break;
        default: take_steps((struct sizes){dim, BLOCK, round_up(dim, BLOCK), false}, work);
        }
        if (!(left -= work.x.n_steps)) return;
        work.x.values += MOST_STEPS * work.x.stride;
        if (work.is_scoring)
            work.scores += size;
        else
            work.weights += size;
    }
}

void KERNEL(score_partial_rows)(const struct factor *factor, struct observed x, vec *scores)
{
    take_all((struct work){true, factor, x, scores, NULL, NULL});
}

void KERNEL(
    accumulate_partial_rows)(const struct factor *factor, struct observed x, const vec *weights,
                             double *statistics)
{
    take_all((struct work){false, factor, x, NULL, weights, statistics});
}

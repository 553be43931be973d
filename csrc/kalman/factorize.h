/* The L D L' factors of a covariance, which may be singular. */
#ifndef HMMC_KALMAN_FACTORIZE_H
#define HMMC_KALMAN_FACTORIZE_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

/* How far, in correlations, a matrix may be from symmetric and positive semidefinite. */
#define COVARIANCE_SLACK 1e-9

/* The place in `order`, from k on, of the next pivot. Pivots are compared as shares of the
 * variances, so units do not matter, and the given order stands unless it is far worse. */
static inline size_t best_pivot(size_t n, const double *a, const double *variances,
                                const size_t *order, size_t k)
{
    size_t best = k;
    double most = 0;
    for (size_t i = k; i < n; i++) {
        double left = a[order[i] * (n + 1)], whole = variances[order[i]];
        if (i == k && left > whole / 64) break;
        if (left > most * whole) best = i, most = left / whole;
    }
    return best;
}

/* Writes the symmetric n x n `a` as the sum over p of pivots[p] a[p]' a[p], in place. Row order[k]
 * is 1 on the diagonal and 0 at order[0 .. k - 1]. A pivot that only rounding keeps from 0 is 0.
 * Returns false if `a` is not positive semidefinite. */
static inline bool factorize(size_t n, double *a, double *pivots, size_t *order, bool may_reorder)
{
    bool is_valid = true;
    for (size_t i = 0; i < n; i++) {
        order[i] = i, pivots[i] = a[i * (n + 1)];
        is_valid &= pivots[i] >= 0;
    }
    for (size_t k = 0; k < n; k++) {
        size_t place = may_reorder ? best_pivot(n, a, pivots, order, k) : k, p = order[place];
        order[place] = order[k], order[k] = p;
        double *restrict row = a + p * n, pivot = row[p], variance = pivots[p];
        for (size_t i = 0; i < k; i++) row[order[i]] = 0;
        if (pivot > 2 * (double)n * DBL_EPSILON * variance) {
            double inverse = 1 / pivot;
            for (size_t i = k + 1; i < n; i++) {
                double *restrict other = a + order[i] * n, share = row[order[i]] * inverse;
                if (share != 0)
                    for (size_t j = 0; j < n; j++) other[j] -= share * row[j];
            }
            for (size_t j = 0; j < n; j++) row[j] *= inverse;
        } else {
            for (size_t i = k; i < n; i++) {
                size_t j = order[i];
                is_valid &= fabs(row[j]) <= COVARIANCE_SLACK * sqrt(variance) * sqrt(pivots[j]);
                row[j] = 0;
            }
            pivot = 0;
        }
        row[p] = 1, pivots[p] = pivot;
    }
    return is_valid;
}

/* Replaces `a` with W, where W' W is `a`. Unless reordered, W is upper triangular. */
static inline bool take_root(size_t n, double *a, double *pivots, size_t *order, bool may_reorder)
{
    bool is_valid = factorize(n, a, pivots, order, may_reorder);
    for (size_t i = 0; i < n; i++) {
        double root = sqrt(pivots[i]);
        for (size_t j = 0; j < n; j++) a[i * n + j] *= root;
    }
    return is_valid;
}

static inline bool all_finite(const double *values, size_t count)
{
    bool is_finite = true;
    for (size_t i = 0; i < count; i++) is_finite &= fabs(values[i]) <= DBL_MAX;
    return is_finite;
}

/* Whether `given` is a covariance. If so, `root` gets its W. */
static inline bool check_covariance(size_t n, const double *given, double *root, double *pivots,
                                    size_t *order)
{
    if (!all_finite(given, n * n)) return false;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j <= i; j++) {
            double lower = given[i * n + j], gap = fabs(lower - given[j * n + i]);
            if (gap != 0 &&
                !(gap <= COVARIANCE_SLACK * sqrt(given[i * (n + 1)]) * sqrt(given[j * (n + 1)])))
                return false;
            root[i * n + j] = root[j * n + i] = lower;
        }
    return take_root(n, root, pivots, order, true);
}

#endif

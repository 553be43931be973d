/* Shared by gaussian_full.c (complete rows) and gaussian_partial.c (rows with gaps).
 *
 * With covariance L L', the whitener U = inverse(L) is lower triangular, and
 * log density = log_peak - |U (x - mean)|^2 / 2.
 *
 * Statistics: a padded row over columns for each moment. With w the weight and
 * e = (1, x - mean), the moments are the lower triangle, by rows, of the sum of w e e'. */
#ifndef HMMC_KERNELS_GAUSSIAN_FULL_H
#define HMMC_KERNELS_GAUSSIAN_FULL_H

#include "family.h"

struct full_table {
    size_t stride; /* columns, padded */
    double *log_peaks;
    double *means, *blocks; /* column by column; see add_rows for the blocks of U */
    size_t blocks_size;
    bool is_far; /* U mean is too large to be subtracted after multiplying; see MOST_OFFSET */
    vec *across; /* for each vector of columns: the means, then U's triangle by rows */
};

INLINE size_t triangle(size_t n) { return n * (n + 1) / 2; }

/* These treat the rows that have some features and lack others, and leave the rest alone. */
void KERNEL(score_partial_rows)(const struct factor *, struct observed, vec *scores);
void KERNEL(accumulate_partial_rows)(const struct factor *, struct observed, const vec *weights,
                             double *statistics);

INLINE size_t partial_scratch(size_t n_features) { return n_features * (4 * n_features + 18); }

/* The lanes of one step that have every feature, and those that have any. */
struct presence {
    vmask all, any;
};

INLINE struct presence presence_of(const vec *row, size_t n_features)
{
    struct presence presence = {vmask_of(ALL_LANES), vmask_of(0)};
    for (size_t d = 0; d < n_features; d++) {
        presence.all &= is_present(row[d]);
        presence.any |= is_present(row[d]);
    }
    return presence;
}

#endif

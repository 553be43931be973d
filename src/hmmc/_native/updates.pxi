# The commonest M-steps. In NumPy their dozens of calls would outlast a short E-step.


cdef void share_out(double *row, const double *old, Py_ssize_t size, double least) noexcept:
    """Turns one row of counts into shares, in place."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(size):
        total += row[j] if old[j] > 0 else 0
    for j in range(size):
        row[j] = max(row[j] / total, least) if total > 1e-290 and old[j] > 0 else old[j]


def shares_of(const double[:, :] counts not None, const double[:, ::1] old not None,
              const int64_t[::1] row_starts, double pseudocount, double least,
              double[:, ::1] out not None):
    """Fills `out` with each row's shares of `counts + pseudocount`, each at least `least`.

    Zeros of `old` stay, and a row without counts is copied from it. With `row_starts`, the arrays
    have one row, which it cuts into many.
    """
    cdef Py_ssize_t n = old.shape[0], m = old.shape[1], row, i, j, first, stop
    cdef bint is_cut = row_starts is not None
    if not (counts.shape[0] == out.shape[0] == n and counts.shape[1] == out.shape[1] == m and n):
        check_status(HMMC_BAD_ARGUMENT)
    for row in range(row_starts.shape[0] - 1 if is_cut else n):
        i, first, stop = row, 0, m
        if is_cut:
            i, first, stop = 0, max(row_starts[row], 0), min(row_starts[row + 1], m)
        for j in range(first, stop):
            out[i, j] = counts[i, j] + pseudocount
        share_out(&out[i, first], &old[i, first], stop - first, least)


def diagonal_moments(const double[::1] sums not None, double[:, ::1] means not None,
                     double[:, ::1] variances not None, const double[::1] floors not None,
                     bint moves_means, double no_weight):
    """Updates `means` and `variances` from the "gaussian" kernel's statistics, with no floor.

    Returns whether every variance is above its feature's floor.
    """
    cdef Py_ssize_t n = means.shape[0], dim = means.shape[1], i, d
    cdef const double *own
    cdef double shift
    cdef bint is_above = True
    if not (sums.shape[0] == 3 * n * dim and variances.shape[0] == n
            and variances.shape[1] == floors.shape[0] == dim):
        check_status(HMMC_BAD_ARGUMENT)
    for i in range(n):
        for d in range(dim):
            own = &sums[3 * (i * dim + d)]
            if own[0] > no_weight:
                shift = own[1] / own[0] if moves_means else 0
                means[i, d] += shift
                variances[i, d] = own[2] / own[0] - shift * shift
            is_above &= variances[i, d] >= floors[d]
    return is_above


def full_moments(const double[:, ::1] sums not None, double[:, ::1] means not None,
                 double[:, :, ::1] covariances not None, bint moves_means, double no_weight):
    """Updates `means` and `covariances` from the "gaussian_full" kernel's statistics."""
    cdef Py_ssize_t n = means.shape[0], dim = means.shape[1], state, i, j, row
    cdef double weight, shift
    if not (sums.shape[0] == (dim + 1) * (dim + 2) // 2 and sums.shape[1] >= n
            and covariances.shape[0] == n and covariances.shape[1] == covariances.shape[2] == dim):
        check_status(HMMC_BAD_ARGUMENT)
    for state in range(n):
        weight = sums[0, state]
        for i in range(dim if weight > no_weight else 0):
            row = (i + 1) * (i + 2) // 2
            shift = sums[row, state] / weight if moves_means else 0
            means[state, i] += shift
            for j in range(i + 1):
                covariances[state, i, j] = covariances[state, j, i] = (
                    sums[row + 1 + j, state] - shift * sums[(j + 1) * (j + 2) // 2, state]) / weight


cdef enum:
    MOST_ELIMINATED = 24  # Beyond this, LAPACK is worth its call.

MOST_ELIMINATED_FEATURES = MOST_ELIMINATED


def all_exceed(const double[:, :, :] matrices not None, const double[::1] floors not None,
               double share):
    """Whether each is positive definite once max(floors, share * diagonal) leaves its diagonal."""
    cdef double rest[MOST_ELIMINATED][MOST_ELIMINATED]
    cdef double factor
    cdef Py_ssize_t dim = floors.shape[0], state, i, j, k
    if not matrices.shape[1] == matrices.shape[2] == dim <= MOST_ELIMINATED:
        check_status(HMMC_BAD_ARGUMENT)
    for state in range(matrices.shape[0]):
        for i in range(dim):
            for j in range(i, dim):
                rest[i][j] = matrices[state, i, j]
            rest[i][i] -= max(floors[i], share * rest[i][i])
        for k in range(dim):
            if not rest[k][k] > 0:
                return False
            for i in range(k + 1, dim):
                factor = rest[k][i] / rest[k][k]
                for j in range(i, dim):
                    rest[i][j] -= factor * rest[k][j]
    return True

"""The commonest M-steps. In NumPy their dozens of calls would outlast a short E-step."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from hmmc._native.host cimport check_status
from hmmc._native.library cimport *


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
                     double[:, ::1] variances not None, const double[:, ::1] floors not None,
                     bint moves_means, double no_weight):
    """Updates `means` and `variances` from the "gaussian" kernel's statistics, with no floor.

    Returns whether every variance is above its floor. `floors` has one row, or one a state.
    """
    cdef Py_ssize_t n = means.shape[0], dim = means.shape[1], i, d
    cdef const double *own
    cdef double shift
    cdef bint is_above = True
    if not (sums.shape[0] == 3 * n * dim and variances.shape[0] == n
            and variances.shape[1] == floors.shape[1] == dim and floors.shape[0] in (1, n)):
        check_status(HMMC_BAD_ARGUMENT)
    for i in range(n):
        for d in range(dim):
            own = &sums[3 * (i * dim + d)]
            if own[0] > no_weight:
                shift = own[1] / own[0] if moves_means else 0
                means[i, d] += shift
                variances[i, d] = own[2] / own[0] - shift * shift
            is_above &= variances[i, d] >= floors[i % floors.shape[0], d]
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


def all_exceed(const double[:, :, :] matrices not None, const double[:, ::1] floors not None,
               double share):
    """Whether each is positive definite once max(floors, share * diagonal) leaves its diagonal."""
    cdef double rest[MOST_ELIMINATED][MOST_ELIMINATED]
    cdef double factor
    cdef Py_ssize_t dim = floors.shape[1], state, i, j, k
    if not matrices.shape[1] == matrices.shape[2] == dim <= MOST_ELIMINATED or not floors.shape[0]:
        check_status(HMMC_BAD_ARGUMENT)
    for state in range(matrices.shape[0]):
        for i in range(dim):
            for j in range(i, dim):
                rest[i][j] = matrices[state, i, j]
            rest[i][i] -= max(floors[state % floors.shape[0], i], share * rest[i][i])
        for k in range(dim):
            if not rest[k][k] > 0:
                return False
            for i in range(k + 1, dim):
                factor = rest[k][i] / rest[k][k]
                for j in range(i, dim):
                    rest[i][j] -= factor * rest[k][j]
    return True


# A regression's M-step, and the recursion that draws an autoregression.

cdef double COLLINEAR = 1e-12  # The share of a regressor's square that must be its own.


cdef inline Py_ssize_t place(Py_ssize_t row, Py_ssize_t column) noexcept:
    return row * (row + 1) // 2 + column


cdef double least_squares(const double *moments, Py_ssize_t size, Py_ssize_t first_free,
                          Py_ssize_t stop_free, double *rest, double *steps) noexcept:
    """`moments` is a lower triangle, by rows, of `size` regressors and then the target; `rest` is
    workspace as large. Writes the `steps`, and returns the sum of squares that they leave.

    A regressor that is not free, or that the earlier ones explain, gets a step of 0.
    """
    cdef Py_ssize_t i, j, k
    cdef double pivot, factor, total
    memcpy(rest, moments, place(size + 1, 0) * sizeof(double))
    for k in range(size):
        pivot = rest[place(k, k)]
        if not (first_free <= k < stop_free and pivot > COLLINEAR * moments[place(k, k)] + 1e-290):
            rest[place(k, k)] = 0
            continue
        for i in range(k + 1, size + 1):
            factor = rest[place(i, k)] / pivot
            for j in range(k + 1, i + 1):
                rest[place(i, j)] -= factor * rest[place(j, k)]
    for k in reversed(range(size)):
        total = rest[place(size, k)]
        for i in range(k + 1, size):
            total -= rest[place(i, k)] * steps[i]
        steps[k] = total / rest[place(k, k)] if rest[place(k, k)] else 0
    return rest[place(size, size)]


def solve_in_order(const double[:, :, :] matrices not None, const double[:, :, :] rights not None,
                   const unsigned char[:, :] is_free not None, double[:, :, ::1] out not None):
    """Fills `out` with the steps of `least_squares`, for each matrix and each of its `rights`."""
    cdef Py_ssize_t n = out.shape[0], size = out.shape[2], count = place(size + 1, 0), state, r, i, j
    if not (matrices.shape[0] == rights.shape[0] == is_free.shape[0] == n
            and matrices.shape[1] == matrices.shape[2] == rights.shape[2] == is_free.shape[1] == size
            and rights.shape[1] == out.shape[1] and size):
        check_status(HMMC_BAD_ARGUMENT)
    cdef double *moments = <double *>PyMem_Calloc(2 * count, sizeof(double))
    if not moments:
        raise MemoryError
    for state in range(n):
        for r in range(out.shape[1]):
            for i in range(size):
                for j in range(i + 1):
                    moments[place(i, j)] = matrices[state, i, j] if is_free[state, i] else 0
                moments[place(size, i)] = rights[state, r, i] if is_free[state, i] else 0
            least_squares(moments, size, 0, size, moments + count, &out[state, r, 0])
    PyMem_Free(moments)


def regress(const double[::1] sums not None, double[:, ::1] rows not None, bint moves_intercepts,
            bint moves_coefficients, bint moves_variances, bint is_tied,
            const double[::1] floors not None, double no_weight):
    """Updates the "regression" kernel's `rows` of parameters from its statistics.

    It regresses the present residuals, so rounding in one step is put right in the next.
    """
    cdef Py_ssize_t n = rows.shape[0], size = rows.shape[1] // 2, count = place(size + 1, 0), i, k
    cdef double squares, all_squares = 0, all_weight = no_weight
    cdef const double *own
    if not size or rows.shape[1] != 2 * size or sums.shape[0] != n * count or not floors.shape[0]:
        check_status(HMMC_BAD_ARGUMENT)
    for i in range(n * count):
        if sums[i] - sums[i] != 0:
            raise ValueError("the observations or inputs are so large that their squares overflow")
    cdef double *steps = <double *>PyMem_Calloc(size + count, sizeof(double))
    if not steps:
        raise MemoryError
    for i in range(n):
        own = &sums[i * count]
        squares = least_squares(own, size, not moves_intercepts, size if moves_coefficients else 1,
                                steps + size, steps)
        for k in range(1, size):
            rows[i, k] += steps[k]
            if moves_intercepts:
                steps[0] -= steps[k] * rows[i, size + k]
                rows[i, size + k] += own[place(k, 0)] / own[0] if own[0] > no_weight else 0
        rows[i, 0] += steps[0]
        all_squares += squares
        all_weight += own[0]
        if own[0] > no_weight and moves_variances:
            rows[i, size] = squares / own[0]
    PyMem_Free(steps)
    for i in range(n if moves_variances else 0):
        squares = all_squares / all_weight if is_tied else rows[i, size]
        rows[i, size] = max(squares, floors[i % floors.shape[0]])


def add_lags(double[:, ::1] y not None, const int64_t[::1] states not None,
             const double[:, :, :] coefficients not None):
    """Adds to each row in turn its state's coefficients times the rows before it, latest first."""
    cdef Py_ssize_t size = y.shape[1], t, d, k
    for t in range(y.shape[0]):
        if (t >= states.shape[0] or not 0 <= states[t] < coefficients.shape[0]
                or coefficients.shape[1] != size):
            check_status(HMMC_BAD_ARGUMENT)
        for d in range(size):
            for k in range(min(t * size, coefficients.shape[2])):
                y[t, d] += coefficients[states[t], d, k] * y[t - 1 - k // size, k % size]


# Counts the starts, moves and steps of a given path.

ctypedef fused state_t:
    int8_t
    int16_t
    int32_t


cdef inline int64_t place_in(const int32_t *targets, int64_t low, int64_t high, int32_t target) noexcept:
    """Among ascending targets; -1 if it is not there."""
    cdef int64_t middle, stop = high
    while low < high:
        middle = (low + high) >> 1
        if targets[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low if low < stop and targets[low] == target else -1


@cython.boundscheck(True)
def count_moves(const state_t[::1] path, const int64_t[::1] bounds, const double[::1] shares,
                const int64_t[::1] row_starts, const int32_t[::1] targets,
                double[::1] starts, double[::1] moves, double[::1] occupancy):
    """Adds each sequence's share. `row_starts` is None for a dense matrix."""
    cdef Py_ssize_t k, t, n = starts.shape[0], source
    cdef bint is_dense = row_starts is None
    for k in range(shares.shape[0]):
        starts[path[bounds[k]]] += shares[k]
        occupancy[path[bounds[k]]] += shares[k]
        for t in range(bounds[k] + 1, bounds[k + 1]):
            source = path[t - 1]
            occupancy[path[t]] += shares[k]
            if is_dense:
                moves[source * n + path[t]] += shares[k]
            else:
                moves[place_in(&targets[0], row_starts[source], row_starts[source + 1], path[t])] += shares[k]

"""Solves a chain's stationary equations by Grassmann, Taksar and Heyman's elimination. It never
subtracts, so rare moves stay exact."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport frexp, ldexp, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from hmmc._native.host cimport check_status
from hmmc._native.updates cimport share_out
from hmmc._native.library cimport *

import numpy as np


cdef inline double shifted(double value, int64_t exponent) noexcept nogil:
    return ldexp(value, <int>max(exponent, -4000))


cdef void eliminate(Py_ssize_t n, double *band, Py_ssize_t stride, Py_ssize_t reach, double *exits,
                    double *entering, double *leaving, double *visits,
                    int64_t *levels) noexcept nogil:
    """See `solve_stationary`. Leaves in `band` and `leaving` the moves out of each state k, and into
    it, once all higher states are gone; those out of it are divided by `leaving[k]`."""
    cdef Py_ssize_t i, j, k, low
    cdef double total, move
    cdef double *row
    cdef int64_t top
    cdef int power, divisor_power
    for k in range(n - 1, -1, -1):
        low, row, total = max(k - reach, 0), &band[k * stride], exits[k]
        for j in range(low, k):
            total += row[j]
        leaving[k] = total = max(total, 5e-324)
        for j in range(low, k):
            row[j] /= total
            entering[j] += entering[k] * row[j]
        for i in range(low, k):
            move = band[i * stride + k]
            if move:
                exits[i] += move * (exits[k] / total)
                for j in range(low, k):
                    band[i * stride + j] += move * row[j]
    for k in range(n):
        low, total, top = max(k - reach, 0), entering[k], 0
        for i in range(low, k):
            move = frexp(visits[i] * band[i * stride + k], &power)
            if move and (not total or levels[i] + power > top):
                total, top = move + shifted(total, min(top - levels[i] - power, 0)), levels[i] + power
            elif move:
                total += shifted(move, levels[i] + power - top)
        visits[k] = frexp(total / frexp(leaving[k], &divisor_power), &power)
        levels[k] = top + power - divisor_power


def solve_stationary(double[::1] band, Py_ssize_t stride, Py_ssize_t reach, double[::1] exits,
                  double[::1] entering):
    """The visits to each state, as mantissas and exponents. Overwrites its arguments.

    The move from i to j is band[i * stride + j], for j within `reach` of i. `exits` are the moves
    out of these states, and `entering` is what flows in. The first state of a closed class has
    nowhere lower to go: give it any positive inflow, and the class's visits are in proportion.
    """
    cdef Py_ssize_t n = exits.shape[0]
    if not (n and entering.shape[0] == n and stride >= 0 and band.shape[0] >= (n - 1) * stride + n):
        check_status(HMMC_BAD_ARGUMENT)
    mantissas, exponents = np.zeros(n), np.zeros(n, np.int64)
    cdef double[::1] visits = mantissas, leaving = np.empty(n)
    cdef int64_t[::1] levels = exponents
    with nogil:
        eliminate(n, &band[0], stride, reach, &exits[0], &entering[0], &leaving[0], &visits[0],
                  &levels[0])
    return mantissas, exponents


# A dense, irreducible chain that starts in its stationary distribution, and its M-step.

@cython.final
cdef class StationaryStart:
    """Workspace for chains of `n` states. No probability that it gives is below `least`."""

    cdef Py_ssize_t n
    cdef double least
    cdef double *reduced  # The matrix after elimination. The vectors below share its memory.
    cdef double *leaving
    cdef double *shares
    cdef double *spare  # Two vectors.
    cdef int64_t *levels

    def __cinit__(self, Py_ssize_t n, double least):
        if not 0 < n <= HMMC_MAX_DENSE_STATES:
            check_status(HMMC_BAD_ARGUMENT)
        self.n, self.least = n, least
        self.reduced = <double *>PyMem_Calloc(n * (n + 4), sizeof(double))
        self.levels = <int64_t *>PyMem_Calloc(n, sizeof(int64_t))
        if not (self.reduced and self.levels):
            raise MemoryError
        self.leaving = self.reduced + n * n
        self.shares, self.spare = self.leaving + n, self.leaving + 2 * n

    def __dealloc__(self):
        PyMem_Free(self.reduced)
        PyMem_Free(self.levels)

    cdef void solve(self, const double *moves) noexcept:
        cdef Py_ssize_t i, n = self.n
        cdef double total = 0
        memcpy(self.reduced, moves, n * n * sizeof(double))
        memset(self.spare, 0, 2 * n * sizeof(double))
        self.spare[n] = 1
        eliminate(n, self.reduced, n, n, self.spare, self.spare + n, self.leaving, self.shares,
                  self.levels)
        cdef int64_t top = self.levels[0]
        for i in range(n):
            if self.shares[i]:
                top = max(top, self.levels[i])
        for i in range(n):
            self.shares[i] = shifted(self.shares[i], min(self.levels[i] - top, 0))
            total += self.shares[i]
        for i in range(n):
            self.shares[i] = max(self.shares[i] / total, self.least)

    cdef double value(self, const double *moves, const double *taken, const double *begun) noexcept:
        cdef Py_ssize_t i
        cdef double total = 0
        self.solve(moves)
        for i in range(self.n * self.n):
            total += taken[i] * log(moves[i]) if moves[i] > 0 else 0
        for i in range(self.n):
            total += begun[i] * log(self.shares[i])
        return total

    cdef double *pulls(self, const double *begun) noexcept:
        """For the chain A last solved: the h whose least entry is 0, and for which
        (I - A) h = begun / shares - sum(begun)."""
        cdef Py_ssize_t i, k, n = self.n
        cdef double *h = self.spare
        cdef double total = 0, lowest = 0
        for i in range(n):
            total += begun[i]
        for i in range(n):
            h[i] = begun[i] / self.shares[i] - total
        for k in range(n - 1, 0, -1):
            h[k] /= self.leaving[k]
            for i in range(k):
                h[i] += self.reduced[i * n + k] * h[k]
        h[0] = 0
        for k in range(1, n):
            for i in range(k):
                h[k] += self.reduced[k * n + i] * h[i]
            lowest = min(lowest, h[k])
        for i in range(n):
            h[i] -= lowest
        return h

    def write_shares(self, const double[::1] moves not None, double[::1] out not None):
        """Writes the stationary distribution of the matrix that `moves` holds by rows."""
        if moves.shape[0] != self.n * self.n or out.shape[0] != self.n:
            check_status(HMMC_BAD_ARGUMENT)
        self.solve(&moves[0])
        memcpy(&out[0], self.shares, self.n * sizeof(double))

    def improve(self, const double[::1] old not None, const double[::1] taken not None,
                const double[::1] begun not None, double[::1] new not None):
        """Writes moves A that raise sum(taken log A) + sum(begun log shares(A)), or else `old`.

        The second term's slope in A[i, j] is shares[i] pulls[j]. It enters as more counts, and the
        step is halved until the sum rises.
        """
        cdef Py_ssize_t i, j, n = self.n
        if not (old.shape[0] == taken.shape[0] == new.shape[0] == n * n and begun.shape[0] == n):
            check_status(HMMC_BAD_ARGUMENT)
        cdef double before = self.value(&old[0], &taken[0], &begun[0])
        cdef const double *h = self.pulls(&begun[0])
        for i in range(n):
            for j in range(n):
                new[i * n + j] = taken[i * n + j] + old[i * n + j] * self.shares[i] * h[j]
            share_out(&new[i * n], &old[i * n], n, self.least)
        for _ in range(20):
            if self.value(&new[0], &taken[0], &begun[0]) >= before:
                return
            for i in range(n * n):
                new[i] = (new[i] + old[i]) / 2
        new[:] = old

# Counts the starts, moves and steps of a given path.

from libc.stdint cimport int8_t, int16_t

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

"""The best path of a semi-Markov chain, in T (moves + N log T) time however long its stays are.

A stay that ends at t may have begun at any earlier step. If the log probability of a length is
concave, a later beginning that once beats an earlier one does so from then on; if it is convex, the
earlier one does. So each state keeps only the beginnings that will yet be best, each with the time
at which that starts or stops, found by bisection: a queue if concave, and a stack if convex.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef double DEEP = -1e6  # A running sum this low moves into the keys, so that it loses no digits.


cdef struct Beginnings:
    # Of a state's stays. One's value at t is its key, plus `gathered`, plus its length's log.
    int64_t *steps
    int64_t *turns  # When each becomes the best, in a queue; or last is the best, in a stack.
    double *keys
    const double *log_lengths
    Py_ssize_t first, stop
    double gathered


cdef inline double worth(const Beginnings *own, Py_ssize_t k, int64_t t) noexcept:
    return own.keys[k] + own.log_lengths[t - own.steps[k]]


cdef inline bint wins(const Beginnings *own, int64_t step, double key, int64_t t) noexcept:
    """Whether a new beginning is at least as good at t as the latest that is kept."""
    return key + own.log_lengths[t - step] >= worth(own, own.stop - 1, t)


cdef int64_t first_change(const Beginnings *own, int64_t step, double key, int64_t low,
                          int64_t high) noexcept:
    """The first time after `low` at which `wins` is not as it is there; at most `high`."""
    cdef bint at_first = wins(own, step, key, low)
    cdef int64_t middle
    while high - low > 1:
        middle = (low + high) // 2
        if wins(own, step, key, middle) == at_first:
            low = middle
        else:
            high = middle
    return high


cdef inline void keep(Beginnings *own, int64_t step, double key, int64_t turn) noexcept:
    own.steps[own.stop], own.keys[own.stop], own.turns[own.stop] = step, key, turn
    own.stop += 1


cdef Py_ssize_t best_in_queue(Beginnings *own, int64_t t, double key, int64_t n_steps) noexcept:
    """Offers a beginning at t. Returns the best for a stay that ends at t, or -1."""
    cdef int64_t turn = t
    if key > -INFINITY:
        while own.stop > own.first and wins(own, t, key, max(own.turns[own.stop - 1], t)):
            own.stop -= 1
        if own.stop > own.first:
            turn = first_change(own, t, key, max(own.turns[own.stop - 1], t), n_steps)
        if turn < n_steps:
            keep(own, t, key, turn)
    while own.stop - own.first > 1 and own.turns[own.first + 1] <= t:
        own.first += 1
    return own.first if own.stop > own.first else -1


cdef Py_ssize_t best_in_stack(Beginnings *own, int64_t t, double key, int64_t n_steps) noexcept:
    cdef int64_t turn = n_steps - 1
    while own.stop and own.turns[own.stop - 1] < t:
        own.stop -= 1
    if key > -INFINITY and (not own.stop or wins(own, t, key, t)):
        while own.stop and wins(own, t, key, own.turns[own.stop - 1]):
            own.stop -= 1
        if own.stop:
            turn = first_change(own, t, key, t, own.turns[own.stop - 1]) - 1
        keep(own, t, key, turn)
    return own.stop - 1


cdef void gather(Beginnings *own, double score) noexcept:
    cdef Py_ssize_t k
    own.gathered += score
    if score == -INFINITY:
        own.first = own.stop = 0
        own.gathered = 0
    elif own.gathered < DEEP:
        for k in range(own.first, own.stop):
            own.keys[k] += own.gathered
        own.gathered = 0


def best_entries(const double[:, ::1] scores, const double[::1] log_start,
                 const int64_t[::1] sources, const int64_t[::1] targets,
                 const double[:, :] log_changes, const double[:, ::1] log_lengths, is_concave):
    """For a stay in each state that begins at each step: the best log weight of all before it, and
    the state and the first step of the stay that it follows. All three are (T, N).

    `scores` (T, N) are at most 0. `log_changes` is (T - 1, changes), and `log_lengths` (N, >= T).
    """
    cdef Py_ssize_t n_steps = scores.shape[0], n = scores.shape[1], t, i, k, m
    cdef Py_ssize_t n_changes = sources.shape[0]
    states = np.append(sources, targets)
    if (log_start.shape[0] != n or targets.shape[0] != n_changes or log_lengths.shape[0] != n
            or log_lengths.shape[1] < n_steps or log_changes.shape[0] != n_steps - 1
            or log_changes.shape[1] != n_changes or len(is_concave) != n
            or ((states < 0) | (states >= n)).any()):
        raise ValueError("the arrays do not fit together")
    found = (np.full((n_steps, n), -np.inf), np.zeros((n_steps, n), np.int32),
             np.zeros((n_steps, n), np.int64))
    cdef double[:, ::1] entries = found[0], keys = np.empty((n, n_steps))
    cdef int32_t[:, ::1] states_before = found[1]
    cdef int64_t[:, ::1] steps_before = found[2], times = np.empty((2 * n, n_steps), np.int64)
    cdef int64_t[::1] begun = np.zeros(n, np.int64)
    cdef double[::1] ended = np.empty(n)
    cdef unsigned char[::1] concave = np.array(is_concave, np.uint8)
    cdef double[::1] room = np.zeros(n * sizeof(Beginnings) // sizeof(double) + 1)
    cdef Beginnings *each = <Beginnings *>&room[0]
    cdef Beginnings *own
    cdef double value
    for i in range(n):
        each[i].steps, each[i].turns, each[i].keys = &times[i, 0], &times[n + i, 0], &keys[i, 0]
        each[i].log_lengths, entries[0, i] = &log_lengths[i, 0], log_start[i]
    for t in range(n_steps - 1):
        for i in range(n):
            own = &each[i]
            value = entries[t, i] - own.gathered
            k = best_in_queue(own, t, value, n_steps) if concave[i] else best_in_stack(
                own, t, value, n_steps)
            ended[i] = -INFINITY if k < 0 else worth(own, k, t) + own.gathered + scores[t, i]
            begun[i] = 0 if k < 0 else own.steps[k]
            gather(own, scores[t, i])
        for m in range(n_changes):
            i, k = sources[m], targets[m]
            value = ended[i] + log_changes[t, m]
            if value > entries[t + 1, k]:
                entries[t + 1, k], states_before[t + 1, k] = value, i
                steps_before[t + 1, k] = begun[i]
        PyErr_CheckSignals()
    return found

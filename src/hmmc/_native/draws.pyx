"""Draws from the rows of a probability table in constant time, by Walker's alias method."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from hmmc._native.buffers cimport require_fit
from hmmc._native.host cimport check_status
from hmmc._native.library cimport *

import numpy as np


cdef struct BitGenerator:
    # NumPy's bitgen_t. `next_double` gives what `Generator.random` would.
    void *state
    void *next_uint64
    void *next_uint32
    double (*next_double)(void *state) noexcept nogil


cdef BitGenerator *source_of(bits) except NULL:
    return <BitGenerator *>PyCapsule_GetPointer(bits.capsule, "BitGenerator")


cdef struct Bucket:
    double keep  # The share of the bucket that is its own outcome's.
    int32_t outcomes[2]


cdef inline int64_t bits_of(const double *number) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, number, sizeof(bits))
    return bits


cdef inline int32_t pick(const Bucket *buckets, int64_t size, double uniform) noexcept nogil:
    cdef double place = uniform * size
    cdef int64_t index = min(max(<int64_t>place, 0), size - 1)
    cdef double rest = place - index
    # A walk waits for each outcome. Bits compare as the numbers do, and sooner; a mask needs no branch.
    cdef int32_t is_other = bits_of(&rest) >= bits_of(&buckets[index].keep)
    cdef int32_t own = buckets[index].outcomes[0], other = buckets[index].outcomes[1]
    return own ^ ((own ^ other) & -is_other)


@cython.final
@cython.initializedcheck(False)
cdef class RowSampler:
    """Row i's outcomes and their positive weights are at row_starts[i]:row_starts[i + 1]."""

    cdef Bucket *buckets
    cdef int64_t[::1] starts
    cdef Py_ssize_t n_rows, highest
    cdef int64_t width  # Of every row if they are alike, which is quicker; else 0.

    def __cinit__(self, row_starts, const int32_t[::1] outcomes, const double[::1] weights):
        self.starts = np.array(row_starts, dtype=np.int64)
        self.n_rows = self.starts.shape[0] - 1
        sizes = np.diff(self.starts)
        if (self.starts[0] or sizes.min() < 1 or np.min(outcomes) < 0
                or not self.starts[self.n_rows] == outcomes.shape[0] == weights.shape[0]):
            check_status(HMMC_BAD_ARGUMENT)
        self.highest, self.width = np.max(outcomes), sizes[0] if sizes.min() == sizes.max() else 0
        self.buckets = <Bucket *>PyMem_Calloc(outcomes.shape[0], sizeof(Bucket))
        if not self.buckets:
            raise MemoryError
        cdef int64_t[::1] waiting = np.empty(sizes.max(), dtype=np.int64)
        cdef Py_ssize_t row, first
        for row in range(self.n_rows):
            first = self.starts[row]
            fill_buckets(self.buckets + first, &outcomes[first], &weights[first],
                         self.starts[row + 1] - first, &waiting[0])

    def __dealloc__(self):
        PyMem_Free(self.buckets)

    cdef inline int32_t outcome(self, Py_ssize_t row, double uniform) noexcept nogil:
        if self.width:
            return pick(self.buckets + row * self.width, self.width, uniform)
        return pick(self.buckets + self.starts[row], self.starts[row + 1] - self.starts[row], uniform)

    def draw(self, const int32_t[::1] rows not None, rng):
        """An outcome from each of `rows`."""
        cdef Py_ssize_t t = 0
        bits, drawn = np.random.default_rng(rng).bit_generator, np.empty(rows.shape[0], np.int64)
        cdef BitGenerator source = source_of(bits)[0]
        cdef int64_t[::1] out = drawn
        with bits.lock, nogil:
            while t < rows.shape[0] and 0 <= rows[t] < self.n_rows:
                out[t] = self.outcome(rows[t], source.next_double(source.state))
                t += 1
        if t < rows.shape[0]:
            raise ValueError(f"state {rows[t]} at step {t} does not exist")
        return drawn

    def walk(self, Py_ssize_t row, rng, int32_t[::1] out not None):
        """out[0] is drawn from `row`, and each later one from the row that the last one names."""
        cdef Py_ssize_t t
        bits = np.random.default_rng(rng).bit_generator
        cdef BitGenerator source = source_of(bits)[0]
        require_fit(0 <= row < self.n_rows and self.highest < self.n_rows)
        with bits.lock, nogil:
            for t in range(out.shape[0]):
                row = self.outcome(row, source.next_double(source.state))
                out[t] = <int32_t>row


cdef void fill_buckets(Bucket *buckets, const int32_t *outcomes, const double *weights,
                       int64_t size, int64_t *waiting) noexcept:
    """Tops up each light bucket from a heavy one. They wait at either end of `waiting`."""
    cdef int64_t k, light, heavy, n_light = 0, first_heavy = size
    cdef double total = 0
    for k in range(size):
        total += weights[k]
    for k in range(size):
        buckets[k].keep = weights[k] / total * size
        buckets[k].outcomes[0] = buckets[k].outcomes[1] = outcomes[k]
        if buckets[k].keep < 1:
            waiting[n_light] = k
            n_light += 1
        else:
            first_heavy -= 1
            waiting[first_heavy] = k
    while n_light and first_heavy < size:
        light, heavy = waiting[n_light - 1], waiting[first_heavy]
        buckets[light].outcomes[1] = outcomes[heavy]
        buckets[heavy].keep -= 1 - buckets[light].keep
        if buckets[heavy].keep < 1:
            waiting[n_light - 1] = heavy
            first_heavy += 1
        else:
            n_light -= 1

"""A conditional random field's scores, lattice and objective: see csrc/crf/crf.h.

Sizes are checked here. The indices inside the arrays come from hmmc.crf, which has checked them.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from hmmc._native.buffers cimport Buffers, data_of, hold_flat, hold_values, release, require_fit
from hmmc._native.host cimport (
    Host, Workspace, borrow_workspace, check_status, chosen_isa, return_workspace,
)
from hmmc._native.library cimport *

import numpy as np


cdef extern from "lattice/packed.h" nogil:
    cdef struct log_chain:
        size_t n_states

    cdef struct packed_sequences "packed":
        size_t n_sequences, n_rows, n_label_sets, n_paths
        const int64_t *lengths
        const double *scores
        const int32_t *labels
        const uint8_t *label_sets
        double *values
        double *score_gradient
        int32_t *states
        const hmmc_host *host
        hmmc_workspace *workspace

    hmmc_status hmmc_open_chain(log_chain *, size_t, const double *, hmmc_isa)
    void hmmc_close_chain(log_chain *)
    hmmc_status hmmc_run_packed(const log_chain *, const packed_sequences *)


cdef extern from "crf/crf.h" nogil:
    cdef struct crf_layout:
        size_t n_features, n_states, n_cells, n_row_cells, row_width
        hmmc_isa isa

    cdef struct crf_tokens:
        size_t n_sequences
        const int64_t *bounds
        const int64_t *starts
        const int32_t *features
        const double *values
        hmmc_data *dense

    cdef struct crf_problem:
        const crf_layout *layout
        crf_tokens tokens
        const int32_t *labels
        const uint8_t *label_sets
        size_t n_label_sets, n_parameters
        const int32_t *cells

    cdef struct crf_objective

    hmmc_status hmmc_crf_lay_out(crf_layout *, const int64_t *, const int32_t *, c_bool, int32_t *)
    void hmmc_crf_free_layout(crf_layout *)
    hmmc_status hmmc_crf_scores(const crf_layout *, const double *, const crf_tokens *,
                                const hmmc_host *, double *)
    hmmc_status hmmc_crf_new_objective(const crf_problem *, crf_objective **)
    double hmmc_crf_cycles(const crf_objective *)
    void hmmc_crf_free_objective(crf_objective *)
    hmmc_status hmmc_crf_evaluate(crf_objective *, const double *, const hmmc_host *, double *,
                                  double *)
    void hmmc_crf_tally(const crf_tokens *, const int64_t *, size_t, double *)
    double hmmc_dot(hmmc_isa, const double *, const double *, size_t)
    double hmmc_add_and_dot(hmmc_isa, double *, double, const double *, const double *, size_t)


cdef void *items_of(array, char kind, size_t itemsize, size_t count, bint writes=False) except? NULL:
    """The memory of a flat array, or NULL for None. The caller keeps the array alive."""
    cdef Buffers held
    cdef void *items = NULL
    held.count = 0
    try:
        hold_flat(&held, array, kind, itemsize, count, writes, &items)
    finally:
        release(&held)
    return items


cdef inline double *doubles(array, size_t count, bint writes=False) except? NULL:
    return <double *>items_of(array, b"f", 8, count, writes)


@cython.final
cdef class NativeTokens:
    cdef crf_tokens c
    cdef size_t n_tokens, n_features
    cdef object arrays

    def __cinit__(self, bounds, size_t n_features, entries, dense):
        cdef Buffers held
        cdef size_t s, count = len(bounds) - 1
        self.arrays, self.n_features, held.count = (bounds, entries, dense), n_features, 0
        self.c.n_sequences, self.c.bounds = count, <int64_t *>items_of(bounds, b"i", 8, count + 1)
        self.n_tokens = self.c.bounds[count]
        if dense is None:
            self.c.starts = <int64_t *>items_of(entries[0], b"i", 8, self.n_tokens + 1)
            self.c.features = <int32_t *>items_of(entries[1], b"i", 4, self.c.starts[self.n_tokens])
            self.c.values = doubles(entries[2], self.c.starts[self.n_tokens])
            return
        self.c.dense = <hmmc_data *>PyMem_Calloc(count + 1, sizeof(hmmc_data))
        if not self.c.dense:
            raise MemoryError
        require_fit(<size_t>len(dense) == count)
        for s in range(count):
            try:
                hold_values(&held, dense[s], &self.c.dense[s])
            finally:
                release(&held)
            require_fit(self.c.dense[s].type <= HMMC_FLOAT32
                        and self.c.dense[s].n_features == n_features
                        and <int64_t>self.c.dense[s].n_rows == self.c.bounds[s + 1] - self.c.bounds[s])

    def __dealloc__(self):
        PyMem_Free(self.c.dense)

    def tally(self, rows):
        cdef size_t n_rows = len(rows)
        cdef int64_t *which = <int64_t *>items_of(rows, b"i", 8, n_rows)
        moments = np.zeros((self.n_features, 3))
        require_fit(not self.c.dense)
        hmmc_crf_tally(&self.c, which, n_rows, <double *>data_of(moments))
        return moments


@cython.final
cdef class Layout:
    cdef crf_layout c
    cdef readonly object cells
    cdef readonly size_t n_cells

    def __cinit__(self, starts, states, size_t n_states, bint all_rows):
        self.c.n_features, self.c.n_states, self.c.isa = len(starts) - 1, n_states, chosen_isa()
        cdef int64_t *first = <int64_t *>items_of(starts, b"i", 8, self.c.n_features + 1)
        cdef int32_t *own = <int32_t *>items_of(states, b"i", 4, first[self.c.n_features])
        self.cells = np.empty(len(states), np.int32)
        check_status(hmmc_crf_lay_out(&self.c, first, own, all_rows, <int32_t *>data_of(self.cells)))
        self.n_cells = self.c.n_cells

    def __dealloc__(self):
        hmmc_crf_free_layout(&self.c)

    cdef int require_match(self, NativeTokens tokens) except -1:
        return require_fit(tokens.n_features == self.c.n_features and (
            not tokens.c.dense or self.c.n_row_cells == self.c.n_features * self.c.row_width))

    def scores(self, table, NativeTokens tokens not None):
        cdef Host host = Host(None)
        cdef hmmc_status status
        self.require_match(tokens)
        scores = np.empty((tokens.n_tokens, self.c.n_states))
        cdef double *weights = doubles(table, self.n_cells)
        cdef double *out = <double *>data_of(scores)
        with nogil:
            status = hmmc_crf_scores(&self.c, weights, &tokens.c, &host.c, out)
        host.raise_if_stopped()
        check_status(status)
        return scores


@cython.final
cdef class LogChain:
    cdef log_chain c
    cdef object log_moves

    def __cinit__(self, log_moves):
        cdef size_t n = len(log_moves)
        self.log_moves = log_moves
        check_status(hmmc_open_chain(&self.c, n, doubles(log_moves, n * n), chosen_isa()))

    def __dealloc__(self):
        hmmc_close_chain(&self.c)

    def run(self, scores, lengths, threads, *, labels=None, label_sets=None, probs=None,
            states=None):
        cdef Host host = Host(threads)
        cdef packed_sequences job
        cdef hmmc_status status
        cdef size_t n = self.c.n_states, n_rows = len(scores)
        memset(&job, 0, sizeof(job))
        job.n_sequences, job.n_rows, job.host = len(lengths), n_rows, &host.c
        job.n_paths = 1 if states is None else len(states)
        job.n_label_sets = 0 if label_sets is None else len(label_sets)
        values = np.empty((job.n_paths, job.n_sequences))
        job.values, job.scores = <double *>data_of(values), doubles(scores, n_rows * n)
        job.lengths = <int64_t *>items_of(lengths, b"i", 8, job.n_sequences)
        job.labels = <int32_t *>items_of(labels, b"i", 4, n_rows)
        job.label_sets = <uint8_t *>items_of(label_sets, b"u", 1, job.n_label_sets * n)
        job.score_gradient = doubles(probs, n_rows * n, True)
        job.states = <int32_t *>items_of(states, b"i", 4, job.n_paths * n_rows, True)
        cdef Workspace workspace = borrow_workspace()
        job.workspace = workspace.c
        with nogil:
            status = hmmc_run_packed(&self.c, &job)
        return_workspace(workspace)
        host.raise_if_stopped()
        check_status(status)
        return values


@cython.final
cdef class Objective:
    cdef crf_objective *c
    cdef size_t n_parameters
    cdef object held, threads
    cdef readonly double cycles

    def __cinit__(self, Layout layout not None, NativeTokens tokens not None, labels not None,
                  label_sets not None, cells not None, threads):
        cdef crf_problem problem
        cdef hmmc_status status
        layout.require_match(tokens)
        self.held, self.threads = (layout, tokens, labels, label_sets, cells), threads
        problem.layout, problem.tokens, problem.n_label_sets = &layout.c, tokens.c, len(label_sets)
        problem.n_parameters = self.n_parameters = len(cells)
        problem.labels = <int32_t *>items_of(labels, b"i", 4, tokens.n_tokens)
        problem.label_sets = <uint8_t *>items_of(
            label_sets, b"u", 1, problem.n_label_sets * layout.c.n_states)
        problem.cells = <int32_t *>items_of(cells, b"i", 4, self.n_parameters)
        with nogil:
            status = hmmc_crf_new_objective(&problem, &self.c)
        check_status(status)
        self.cycles = hmmc_crf_cycles(self.c)

    def __dealloc__(self):
        hmmc_crf_free_objective(self.c)

    def __call__(self, parameters not None):
        cdef Host host = Host(self.threads)
        cdef hmmc_status status
        cdef double value
        gradient = np.zeros(self.n_parameters)
        cdef double *point = doubles(parameters, self.n_parameters)
        cdef double *slopes = <double *>data_of(gradient)
        with nogil:
            status = hmmc_crf_evaluate(self.c, point, &host.c, &value, slopes)
        host.raise_if_stopped()
        check_status(status)
        return value, gradient


def dot(a not None, b not None):
    cdef size_t count = len(a)
    return hmmc_dot(chosen_isa(), doubles(a, count), doubles(b, count), count)


def add_and_dot(total not None, double scale, term not None, other not None):
    cdef size_t count = len(total)
    return hmmc_add_and_dot(chosen_isa(), doubles(total, count, True), scale, doubles(term, count),
                            doubles(other, count), count)

"""A prepared model, and jobs on it. Every array is checked against the model's sizes here."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from hmmc._native.buffers cimport Buffers, hold_flat, hold_values, release
from hmmc._native.host cimport (
    Host, Workspace, borrow_workspace, check_status, chosen_isa, return_workspace,
)
from hmmc._native.library cimport *

from hmmc.errors import BadObservationError, ImpossibleSequenceError

SCORE, PREDICT, FILTER = HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER
SMOOTH, VITERBI, SCORE_PATH = HMMC_SMOOTH, HMMC_VITERBI, HMMC_SCORE_PATH
MAX_STATES, MAX_DENSE_STATES, MAX_MOVES = HMMC_MAX_STATES, HMMC_MAX_DENSE_STATES, HMMC_MAX_MOVES
SAMPLE, BEST_PATHS, MAX_BEST_PATHS = HMMC_SAMPLE, HMMC_BEST_PATHS, HMMC_MAX_BEST_PATHS
MAX_WEIGHT = HMMC_MAX_WEIGHT


@cython.final
cdef class NativeChain:
    def __cinit__(self, const double[::1] start not None, const double[::1] weights not None,
                  const int64_t[::1] row_starts, const int32_t[::1] targets,
                  const double[::1] end, const int32_t[::1] columns, size_t n_columns, factors):
        cdef hmmc_spec spec
        memset(&spec, 0, sizeof(spec))
        spec.n_states, spec.n_columns, spec.isa = start.shape[0], n_columns, chosen_isa()
        cdef size_t k, n = spec.n_states, n_moves = weights.shape[0]
        cdef const double[:, ::1] parameters
        cdef hmmc_status status
        cdef bint fits = (end is None or <size_t>end.shape[0] == n) and (
            n_columns == n if columns is None else <size_t>columns.shape[0] == n)
        if row_starts is None:
            fits = fits and n_moves == n * n
        else:
            fits = (fits and <size_t>row_starts.shape[0] == n + 1 and targets is not None
                    and <size_t>row_starts[n] == <size_t>targets.shape[0] == n_moves)
        if not fits:
            check_status(HMMC_BAD_ARGUMENT)
        spec.start, spec.transitions = &start[0], &weights[0]
        if row_starts is not None:
            spec.row_starts, spec.targets = &row_starts[0], &targets[0]
        if end is not None:
            spec.end = &end[0]
        if columns is not None:
            spec.columns = &columns[0]

        held = [(family.encode(), n_features, array) for family, n_features, array in factors]
        cdef hmmc_factor *listed = <hmmc_factor *>PyMem_Calloc(len(held) + 1, sizeof(hmmc_factor))
        if not listed:
            raise MemoryError
        spec.n_factors, spec.factors = len(held), listed
        try:
            for k in range(spec.n_factors):
                family, listed[k].n_features, parameters = held[k]
                if <size_t>parameters.shape[0] != n_columns:
                    check_status(HMMC_BAD_ARGUMENT)
                listed[k].family = <const char *>family
                listed[k].n_parameters, listed[k].parameters = parameters.shape[1], &parameters[0, 0]
            with nogil:
                status = hmmc_model_new(&spec, &self.model)
        finally:
            PyMem_Free(listed)
        check_status(status)
        self.n_states, self.n_columns, self.n_moves = n, n_columns, n_moves
        self.n_features = sum([factor[1] for factor in held])
        self.statistics_sizes = tuple([hmmc_n_statistics(self.model, k) for k in range(spec.n_factors)])
        self.n_statistics = sum(self.statistics_sizes)

    def __dealloc__(self):
        hmmc_model_free(self.model)

    def run(self, hmmc_algorithm algorithm, values, byte_values, lengths, threads, log_probs=None,
            probs=None, states=None, bint by_column=False, *, counts=None, weights=None,
            entry=None, following=None, exit=None, first=None,
            size_t n_paths=1, uint64_t seed=0, path_log_probs=None):
        cdef Host host = Host(threads)
        cdef Workspace workspace
        cdef hmmc_data data
        cdef hmmc_job job
        cdef Buffers held
        cdef hmmc_status status
        cdef double log_prob = 0
        cdef size_t n = self.n_states, width = self.n_columns if by_column else n
        memset(&data, 0, sizeof(data))
        memset(&job, 0, sizeof(job))
        held.count = 0
        job.algorithm, job.by_column, job.host = algorithm, by_column, &host.c
        job.n_paths, job.seed = n_paths, seed
        data.n_sequences = 1 if lengths is None else len(lengths)
        if data.n_sequences == 1:
            job.log_probs = &log_prob
        try:
            hold_values(&held, values, &data)
            hold_flat(&held, byte_values, b"f", 8, 256, False, &data.byte_values)
            hold_flat(&held, lengths, b"i", 8, data.n_sequences, False, &data.lengths)
            hold_flat(&held, weights, b"f", 8, data.n_sequences, False, &job.weights)
            hold_flat(&held, log_probs, b"f", 8, data.n_sequences, True, &job.log_probs)
            job.single_precision = hold_flat(
                &held, probs, b"f", 0, data.n_rows * width, True, &job.probs) == 4
            job.state_size = hold_flat(
                &held, states, b"i", 0, n_paths * data.n_rows, algorithm != HMMC_SCORE_PATH,
                &job.states)
            hold_flat(&held, path_log_probs, b"f", 8, n_paths * data.n_sequences, True,
                      &job.path_log_probs)
            if counts is not None:
                hold_flat(&held, counts[0], b"f", 8, n, True, &job.start_counts)
                hold_flat(&held, counts[1], b"f", 8, self.n_moves, True, &job.move_counts)
                hold_flat(&held, counts[2], b"f", 8, n, True, &job.occupancy)
                hold_flat(&held, counts[3], b"f", 8, self.n_statistics, True, &job.statistics)
            hold_flat(&held, entry, b"f", 8, 2 * n, False, &job.entry)
            hold_flat(&held, following, b"f", 8, 2 * n, False, &job.following)
            hold_flat(&held, exit, b"f", 8, 2 * n, True, &job.exit)
            hold_flat(&held, first, b"f", 8, 2 * n, True, &job.first)
            workspace = borrow_workspace()
            job.workspace = workspace.c
            with nogil:
                status = hmmc_run(self.model, &data, &job)
            return_workspace(workspace)
            if job.log_probs:
                log_prob = job.log_probs[0]
        finally:
            release(&held)
        host.raise_if_stopped()
        if status == HMMC_IMPOSSIBLE:
            raise ImpossibleSequenceError(job.failed_sequence, job.failed_step)
        if status == HMMC_BAD_OBSERVATION:
            raise BadObservationError(job.failed_sequence, job.failed_step)
        check_status(status)
        return log_prob


# A chain's emissions on their own.

cdef extern from "densities.h" nogil:
    cdef struct densities:
        const double *rows
        size_t n_rows
        double *scores
        const double *weights
        double *statistics

    hmmc_status hmmc_run_densities(const hmmc_model *model, const densities *job)


cdef extern from "model.h":
    """
    #define n_features_of(model) ((model)->n_features)
    """
    size_t n_features_of(const hmmc_model *model)


def run_densities(NativeChain chain not None, rows not None, scores=None, weights=None,
                  statistics=None):
    """Writes `scores`, and adds the weighted rows to `statistics`. False if a row is refused."""
    cdef densities job
    cdef Buffers held
    cdef hmmc_status status
    memset(&job, 0, sizeof(job))
    held.count, job.n_rows = 0, len(rows)
    if (weights is None) != (statistics is None):
        check_status(HMMC_BAD_ARGUMENT)
    try:
        hold_flat(&held, rows, b"f", 8, job.n_rows * n_features_of(chain.model), False, &job.rows)
        hold_flat(&held, scores, b"f", 8, job.n_rows * chain.n_columns, True, &job.scores)
        hold_flat(&held, weights, b"f", 8, job.n_rows * chain.n_columns, False, &job.weights)
        hold_flat(&held, statistics, b"f", 8, chain.n_statistics, True, &job.statistics)
        with nogil:
            status = hmmc_run_densities(chain.model, &job)
    finally:
        release(&held)
    if status != HMMC_BAD_OBSERVATION:
        check_status(status)
    return status == HMMC_OK

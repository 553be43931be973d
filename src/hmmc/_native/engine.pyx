"""A prepared model, and jobs on it. Every array is checked against the model's sizes here."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memset

from hmmc._native.buffers cimport Buffers, hold_flat, hold_values, release, require_fit
from hmmc._native.host cimport (
    Host, Workspace, borrow_workspace, check_status, chosen_isa, return_workspace,
)
from hmmc._native.library cimport *

from hmmc.errors import BadInputError, BadObservationError, ImpossibleSequenceError

SCORE, PREDICT, FILTER = HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER
SMOOTH, VITERBI, SCORE_PATH = HMMC_SMOOTH, HMMC_VITERBI, HMMC_SCORE_PATH
MAX_STATES, MAX_DENSE_STATES, MAX_MOVES = HMMC_MAX_STATES, HMMC_MAX_DENSE_STATES, HMMC_MAX_MOVES
SAMPLE, BEST_PATHS, MAX_BEST_PATHS = HMMC_SAMPLE, HMMC_BEST_PATHS, HMMC_MAX_BEST_PATHS
MAX_WEIGHT, MAX_RATE_STATES, MAX_TABLE = HMMC_MAX_WEIGHT, HMMC_MAX_RATE_STATES, HMMC_MAX_TABLE


cdef extern from "model.h":
    """
    #define n_features_of(model) ((model)->n_features)
    #define n_moves_of(model) ((model)->transitions.n_spec_moves)
    """
    size_t n_features_of(const hmmc_model *model)
    size_t n_moves_of(const hmmc_model *model)


cdef int read_factors(hmmc_factor *listed, list factors, size_t n_columns) except -1:
    """The names and arrays must outlive `listed`."""
    cdef const double[:, ::1] parameters
    cdef size_t k
    for k in range(<size_t>len(factors)):
        family, listed[k].n_features, parameters = factors[k]
        require_fit(<size_t>parameters.shape[0] == n_columns)
        listed[k].family = <const char *>family
        listed[k].n_parameters, listed[k].parameters = parameters.shape[1], &parameters[0, 0]
    return 0


@cython.final
cdef class NativeChain:
    def __cinit__(self, start not None, weights, row_starts, targets, end, columns,
                  size_t n_columns, factors, *, tuple source=None, drivers=None, owners=None):
        cdef hmmc_spec spec
        cdef hmmc_transition_source varying
        cdef Buffers held
        cdef hmmc_status status
        cdef size_t k, n = len(start), n_moves = n * n if row_starts is None else len(targets)
        named = [(family.encode(), n_features, array) for family, n_features, array in factors]
        cdef hmmc_factor *listed = <hmmc_factor *>PyMem_Calloc(len(named) + 1, sizeof(hmmc_factor))
        if not listed:
            raise MemoryError
        memset(&spec, 0, sizeof(spec))
        memset(&varying, 0, sizeof(varying))
        held.count, spec.isa = 0, chosen_isa()
        spec.n_states, spec.n_columns, spec.n_factors, spec.factors = n, n_columns, len(named), listed
        try:
            read_factors(listed, named, n_columns)
            hold_flat(&held, start, b"f", 8, n, False, &spec.start)
            hold_flat(&held, end, b"f", 8, n, False, &spec.end)
            hold_flat(&held, weights, b"f", 8, n_moves, False, &spec.transitions)
            hold_flat(&held, row_starts, b"i", 8, n + 1, False, &spec.row_starts)
            hold_flat(&held, targets, b"i", 4, n_moves, False, &spec.targets)
            hold_flat(&held, drivers, b"i", 4, n_moves, False, &spec.drivers)
            hold_flat(&held, columns, b"i", 4, n, False, &spec.columns)
            hold_flat(&held, owners, b"i", 4, n, False, &spec.owners)
            require_fit(spec.columns != NULL or n_columns == n)
            require_fit(spec.row_starts == NULL or <size_t>spec.row_starts[n] == n_moves)
            for k in range(n if spec.owners else 0):
                spec.n_owners = max(spec.n_owners, <size_t>spec.owners[k] + 1)
            if source is not None:
                name, varying.n_inputs, (varying.n_rows, varying.n_columns), parameters = source
                kind = name.encode()
                varying.kind, varying.n_parameters, spec.source = kind, len(parameters), &varying
                hold_flat(&held, parameters, b"f", 8, varying.n_parameters, False,
                          &varying.parameters)
            with nogil:
                status = hmmc_model_new(&spec, &self.model)
        finally:
            release(&held)
            PyMem_Free(listed)
        check_status(status)
        self.n_states, self.n_columns, self.n_owners = n, n_columns, spec.n_owners or n
        self.n_moves, self.n_inputs = n_moves_of(self.model), varying.n_inputs
        self.n_weights = varying.n_rows * varying.n_columns
        self.n_features = n_features_of(self.model)
        self.statistics_sizes = tuple([hmmc_n_statistics(self.model, k) for k in range(spec.n_factors)])
        self.n_statistics = sum(self.statistics_sizes)
        self.n_transition_statistics = hmmc_n_transition_statistics(self.model)

    def __dealloc__(self):
        hmmc_model_free(self.model)

    def run(self, hmmc_algorithm algorithm, values, byte_values, lengths, threads, log_probs=None,
            probs=None, states=None, bint by_column=False, *, bint by_owner=False, inputs=None,
            labels=None, label_sets=None, pair_probs=None, transition_statistics=None,
            counts=None, weights=None,
            entry=None, following=None, exit=None, first=None,
            size_t n_paths=1, uint64_t seed=0, path_log_probs=None):
        cdef Host host = Host(threads)
        cdef Workspace workspace
        cdef hmmc_data data, input_rows
        cdef hmmc_job job
        cdef Buffers held
        cdef hmmc_status status
        cdef double log_prob = 0
        cdef size_t n = self.n_states
        cdef size_t width = self.n_columns if by_column else self.n_owners if by_owner else n
        memset(&data, 0, sizeof(data))
        memset(&job, 0, sizeof(job))
        held.count = 0
        job.algorithm, job.by_column, job.host = algorithm, by_column, &host.c
        job.by_owner, job.n_paths, job.seed = by_owner, n_paths, seed
        data.n_sequences = 1 if lengths is None else len(lengths)
        if data.n_sequences == 1:
            job.log_probs = &log_prob
        try:
            hold_values(&held, values, &data)
            if inputs is not None:
                memset(&input_rows, 0, sizeof(input_rows))
                hold_values(&held, inputs, &input_rows)
                data.inputs = &input_rows
                hold_flat(&held, pair_probs, b"f", 8, input_rows.n_rows * self.n_weights, True,
                          &job.pair_probs)
            require_fit(pair_probs is None or inputs is not None)
            hold_flat(&held, labels, b"i", 4, data.n_rows, False, &data.labels)
            if label_sets is not None:
                data.n_label_sets = len(label_sets)
                hold_flat(&held, label_sets, b"u", 1, data.n_label_sets * self.n_owners, False,
                          &data.label_sets)
            hold_flat(&held, transition_statistics, b"f", 8, self.n_transition_statistics, True,
                      &job.transition_statistics)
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
        if status == HMMC_BAD_INPUT:
            raise BadInputError(job.failed_sequence, job.failed_step)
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
        hold_flat(&held, rows, b"f", 8, job.n_rows * chain.n_features, False, &job.rows)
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

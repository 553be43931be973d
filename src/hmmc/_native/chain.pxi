# A prepared model, and jobs on it. Every array is checked against the model's sizes here.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memset

from hmmc.errors import BadObservationError, ImpossibleSequenceError, ImpreciseError

SCORE, PREDICT, FILTER = HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER
SMOOTH, VITERBI, SCORE_PATH = HMMC_SMOOTH, HMMC_VITERBI, HMMC_SCORE_PATH
MAX_STATES, MAX_DENSE_STATES, MAX_MOVES = HMMC_MAX_STATES, HMMC_MAX_DENSE_STATES, HMMC_MAX_MOVES
SAMPLE, BEST_PATHS, MAX_BEST_PATHS = HMMC_SAMPLE, HMMC_BEST_PATHS, HMMC_MAX_BEST_PATHS
MAX_WEIGHT = HMMC_MAX_WEIGHT


cdef int check_status(hmmc_status status) except -1:
    if status == HMMC_OK:
        return 0
    if status == HMMC_NO_MEMORY:
        raise MemoryError("hmmc could not allocate the memory that this call needs")
    if status == HMMC_TOO_LARGE:
        raise ValueError("the model is beyond hmmc's limits of size")
    if status == HMMC_IMPRECISE:
        raise ImpreciseError(
            "every possible path goes through a log score more than 1e15 below the best, where a "
            "double cannot tell paths apart. Use -inf to rule a state out, and NaN for a gap"
        )
    if status == HMMC_BAD_PARAMETER:
        raise ValueError("a parameter is outside its range, or a covariance is singular")
    raise ValueError("the arrays given to the kernels do not fit together")


cdef struct Buffers:
    # The buffers that one job holds. Cheaper than memoryviews, which matters to a 20-step call.
    Py_buffer views[20]
    int count


cdef Py_buffer *hold(Buffers *held, array, int flags) except NULL:
    PyObject_GetBuffer(array, &held.views[held.count], flags)
    held.count += 1
    return &held.views[held.count - 1]


cdef void release(Buffers *held) noexcept:
    while held.count:
        held.count -= 1
        PyBuffer_Release(&held.views[held.count])


cdef char kind_of(const Py_buffer *view) noexcept:
    """b"f" for a native float, b"i" for a signed integer, b"u" for a byte, else 0."""
    cdef char code = view.format[0]
    if view.format[1] or <size_t>view.buf % view.itemsize:
        return 0
    return b"f" if code in b"fd" else b"i" if code in b"bhilq" else b"u" if code == b"B" else 0


cdef int hold_flat(Buffers *held, array, char kind, size_t itemsize, size_t count, bint writes,
                   void *pointer) except -1:
    """Points `*pointer` at `count` items, unless the array is None. Returns their size."""
    if array is None:
        return 0
    cdef int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (PyBUF_WRITABLE if writes else 0)
    cdef Py_buffer *view = hold(held, array, flags)
    if (kind_of(view) != kind or (itemsize and <size_t>view.itemsize != itemsize)
            or <size_t>view.len != count * view.itemsize):
        check_status(HMMC_BAD_ARGUMENT)
    (<void **>pointer)[0] = view.buf
    return view.itemsize


cdef int hold_values(Buffers *held, values, hmmc_data *data) except -1:
    cdef Py_buffer *view = hold(held, values, PyBUF_RECORDS_RO)
    cdef char kind = kind_of(view)
    cdef Py_ssize_t size = view.itemsize
    if not kind or (kind == b"i" and size < 4) or not 1 <= view.ndim <= 2:
        check_status(HMMC_BAD_ARGUMENT)
    if kind == b"f":
        data.type = HMMC_FLOAT64 if size == 8 else HMMC_FLOAT32
    else:
        data.type = HMMC_INT64 if size == 8 else HMMC_INT32 if size == 4 else HMMC_UINT8
    data.values = view.buf
    data.n_rows, data.row_stride = view.shape[0], view.strides[0] // size
    data.n_features, data.feature_stride = 1, 1
    if view.ndim == 2:
        data.n_features, data.feature_stride = view.shape[1], view.strides[1] // size
    return 0


def adds_up(const int64_t[::1] lengths, int64_t n_rows):
    """Whether every length is positive and together they make `n_rows`."""
    cdef Py_ssize_t k
    for k in range(lengths.shape[0]):
        if not 0 < lengths[k] <= n_rows:
            return False
        n_rows -= lengths[k]
    return n_rows == 0


@cython.final
cdef class NativeChain:
    cdef hmmc_model *model
    cdef readonly size_t n_states, n_columns, n_moves, n_features
    cdef readonly tuple statistics_sizes
    cdef size_t n_statistics

    def __cinit__(self, const double[::1] start not None, const double[::1] weights not None,
                  const int64_t[::1] row_starts, const int32_t[::1] targets,
                  const double[::1] end, const int32_t[::1] columns, size_t n_columns, factors):
        cdef hmmc_spec spec
        memset(&spec, 0, sizeof(spec))
        spec.n_states, spec.n_columns, spec.isa = start.shape[0], n_columns, isa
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
            keep_heap(data.n_rows * n + self.n_statistics)
            with nogil:
                status = hmmc_run(self.model, &data, &job)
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

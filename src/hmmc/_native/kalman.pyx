"""The Kalman filter: models, jobs over whole sequences, and one stream."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.math cimport NAN
from libc.string cimport memcmp, memcpy, memset

from hmmc._native.buffers cimport (
    Buffers, data_of, hold_flat, hold_values, release, require_fit,
)
from hmmc._native.host cimport Host, check_status, chosen_isa
from hmmc._native.library cimport *

import numpy

cdef object empty_array = numpy.empty, ndarray = numpy.ndarray, FLOAT64 = numpy.dtype(float)

cdef extern from "hmmc_kalman.h" nogil:
    enum:
        HMMC_KALMAN_MAX_SIZE, HMMC_KALMAN_MEAN

    ctypedef struct hmmc_kalman_matrices:
        const double *transitions
        const double *process_noise
        const double *emissions
        const double *observation_noise

    ctypedef struct hmmc_kalman_spec:
        size_t n_states, n_features, n_inputs
        hmmc_kalman_matrices matrices
        const double *start_mean
        const double *start_covariance
        const double *state_inputs
        const double *observation_inputs
        const double *start_inputs
        hmmc_isa isa

    ctypedef struct hmmc_kalman:
        pass

    ctypedef struct hmmc_kalman_filter:
        pass

    ctypedef struct hmmc_kalman_window:
        size_t first_row, n_rows
        hmmc_kalman_matrices matrices

    ctypedef struct hmmc_kalman_gradient:
        double *transitions
        double *process_noise
        double *emissions
        double *observation_noise
        double *start_mean
        double *start_covariance
        double *state_inputs
        double *observation_inputs
        double *start_inputs
        double *moments

    ctypedef struct hmmc_kalman_job:
        hmmc_algorithm algorithm
        const double *inputs
        c_bool (*move_window)(void *, size_t, size_t, hmmc_kalman_window *) noexcept nogil
        void *context
        double *log_probs
        double *step_log_probs
        double *means
        double *covariances
        c_bool of_rows, only_variances, conditional
        const hmmc_kalman_gradient *gradient
        const double *weights
        size_t n_paths
        c_bool (*draw)(void *, double *, size_t) noexcept nogil
        const double *entry
        double *exit
        const hmmc_host *host
        size_t failed_row

    hmmc_status hmmc_kalman_new(const hmmc_kalman_spec *, hmmc_kalman **)
    void hmmc_kalman_free(hmmc_kalman *)
    hmmc_status hmmc_kalman_check_covariances(const double *, size_t, size_t, double *, size_t *)
    size_t hmmc_kalman_belief_size(const hmmc_kalman *)
    size_t hmmc_kalman_filter_size(const hmmc_kalman *)
    hmmc_status hmmc_kalman_filter_init(const hmmc_kalman *, void *, size_t, hmmc_kalman_filter **)
    hmmc_status hmmc_kalman_reset(hmmc_kalman_filter *, double *, const double *, const double *)
    hmmc_status hmmc_kalman_update(
        hmmc_kalman_filter *, double *, const double *, const double *,
        const hmmc_kalman_matrices *, double *)
    hmmc_status hmmc_kalman_moments(hmmc_kalman_filter *, const double *, double *, double *)
    hmmc_status hmmc_kalman_run(const hmmc_kalman *, const hmmc_data *, hmmc_kalman_job *)


MAX_SIZE = HMMC_KALMAN_MAX_SIZE
HAS_BEGUN, FORM, MEAN = 3, 4, HMMC_KALMAN_MEAN  # Places in the `struct belief` of kalman/model.h.
COVARIANCE_FORM = 1
SCORE, PREDICT, FILTER, SMOOTH, SAMPLE = (
    HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER, HMMC_SMOOTH, HMMC_SAMPLE)
cdef dict PROBLEMS = {
    HMMC_BAD_OBSERVATION: "infinite", HMMC_IMPOSSIBLE: "impossible", HMMC_IMPRECISE: "overflow"}


class RefusedRowError(Exception):
    """Its arguments are the row, and the problem: "infinite", "impossible" or "overflow"."""


cdef int check_row(hmmc_status status, size_t row) except -1:
    if status != HMMC_OK and status in PROBLEMS:
        raise RefusedRowError(row, PROBLEMS[status])
    return check_status(status)


cdef inline int hold_doubles(Buffers *held, array, size_t count, bint writes, void *to) except -1:
    return hold_flat(held, array, b"f", 8, count, writes, to)


def first_non_covariance(matrices, size_t count, size_t n, roots=None):
    """The index of the first that is not a covariance, or `count`. Fills `roots` up to there."""
    cdef Buffers held
    cdef const double *given = NULL
    cdef double *found = NULL
    cdef size_t failed = 0
    cdef hmmc_status status
    held.count = 0
    try:
        hold_doubles(&held, matrices, count * n * n, False, &given)
        hold_doubles(&held, roots, count * n * n, True, &found)
        with nogil:
            status = hmmc_kalman_check_covariances(given, count, n, found, &failed)
    finally:
        release(&held)
    if status != HMMC_BAD_PARAMETER:
        check_status(status)
    return failed


@cython.final
cdef class Callbacks:
    """What a job asks of Python while it runs, and the arrays that it was last given."""

    cdef NativeModel model
    cdef Host host
    cdef object windows, fill_normals
    cdef Buffers held

    def __dealloc__(self):
        release(&self.held)


cdef c_bool move_window(
    void *context, size_t first_row, size_t n_rows, hmmc_kalman_window *window
) noexcept with gil:
    cdef Callbacks own = <Callbacks>context
    try:
        release(&own.held)
        window.first_row, window.n_rows, matrices = own.windows(first_row, n_rows)
        own.model.hold_matrices(&own.held, matrices, window.n_rows, &window.matrices)
    except BaseException as error:
        own.host.stop(error)
        return False
    return True


cdef c_bool draw(void *context, double *normals, size_t count) noexcept with gil:
    cdef Callbacks own = <Callbacks>context
    try:
        own.fill_normals(PyMemoryView_FromMemory(<char *>normals, count * sizeof(double), PyBUF_WRITE))
    except BaseException as error:
        own.host.stop(error)
        return False
    return True


@cython.final
@cython.auto_pickle(False)
cdef class NativeModel:
    """A model in C. `parts` has the arrays of `hmmc_kalman_spec`, by name."""

    cdef hmmc_kalman *c
    cdef readonly size_t n_states, n_features, n_inputs, belief_size
    cdef readonly bint varies

    def __cinit__(self, size_t n, size_t d, size_t p, dict parts not None):
        cdef hmmc_kalman_spec spec
        cdef Buffers held
        memset(&spec, 0, sizeof(spec))
        self.n_states, self.n_features, self.n_inputs = n, d, p
        spec.n_states, spec.n_features, spec.n_inputs, spec.isa = n, d, p, chosen_isa()
        held.count = 0
        try:
            self.hold_matrices(&held, parts, 1, &spec.matrices)
            self.varies = held.count < 4
            hold_doubles(&held, parts.get("start_mean"), n, False, &spec.start_mean)
            hold_doubles(&held, parts.get("start_covariance"), n * n, False, &spec.start_covariance)
            hold_doubles(&held, parts.get("state_inputs"), n * p, False, &spec.state_inputs)
            hold_doubles(&held, parts.get("start_inputs"), n * p, False, &spec.start_inputs)
            hold_doubles(
                &held, parts.get("observation_inputs"), d * p, False, &spec.observation_inputs)
            check_status(hmmc_kalman_new(&spec, &self.c))
        finally:
            release(&held)
        self.belief_size = hmmc_kalman_belief_size(self.c)

    def __dealloc__(self):
        hmmc_kalman_free(self.c)

    cdef int hold_matrices(
        self, Buffers *held, dict parts, size_t count, hmmc_kalman_matrices *to
    ) except -1:
        cdef size_t n = self.n_states, d = self.n_features
        memset(to, 0, sizeof(to[0]))
        hold_doubles(held, parts.get("transitions"), count * n * n, False, &to.transitions)
        hold_doubles(held, parts.get("process_noise"), count * n * n, False, &to.process_noise)
        hold_doubles(held, parts.get("emissions"), count * d * n, False, &to.emissions)
        return hold_doubles(
            held, parts.get("observation_noise"), count * d * d, False, &to.observation_noise)

    cdef int hold_gradient(self, Buffers *held, dict parts, hmmc_kalman_gradient *to) except -1:
        cdef size_t n = self.n_states, d = self.n_features, p = self.n_inputs
        memset(to, 0, sizeof(to[0]))
        hold_doubles(held, parts.get("transitions"), n * n, True, &to.transitions)
        hold_doubles(held, parts.get("process_noise"), n * n, True, &to.process_noise)
        hold_doubles(held, parts.get("emissions"), d * n, True, &to.emissions)
        hold_doubles(held, parts.get("observation_noise"), d * d, True, &to.observation_noise)
        hold_doubles(held, parts.get("start_mean"), n, True, &to.start_mean)
        hold_doubles(held, parts.get("start_covariance"), n * n, True, &to.start_covariance)
        hold_doubles(held, parts.get("state_inputs"), n * p, True, &to.state_inputs)
        hold_doubles(held, parts.get("start_inputs"), n * p, True, &to.start_inputs)
        hold_doubles(held, parts.get("observation_inputs"), d * p, True, &to.observation_inputs)
        return hold_doubles(held, parts.get("moments"), (n + p) * (n + p), True, &to.moments)

    def takes(self, x):
        """Whether `x` is one sequence that `run` reads as it is, with no inputs."""
        cdef Py_buffer view
        if type(x) is not ndarray or x.dtype is not FLOAT64 or self.n_inputs or self.varies:
            return False
        PyObject_GetBuffer(x, &view, PyBUF_STRIDES)
        cdef bint fits = (
            0 < view.ndim < 3 and view.shape[0] > 0
            and <size_t>(view.shape[1] if view.ndim == 2 else 1) == self.n_features
            and not (<size_t>view.buf | view.strides[0] | view.strides[view.ndim - 1]) % sizeof(double))
        PyBuffer_Release(&view)
        return fits

    def run(
        self, int algorithm, values, lengths, inputs, windows, threads, means=None,
        covariances=None, *, step_log_probs=None, entry=None, exit=None, bint of_rows=False,
        bint only_variances=False, bint conditional=False, dict gradient=None, weights=None,
        size_t n_paths=0, fill_normals=None,
    ):
        """Runs an `hmmc_kalman_job`. Gives the log likelihood, or with `lengths` an array of them."""
        cdef Host host = Host(threads)
        cdef hmmc_data data
        cdef hmmc_kalman_job job
        cdef hmmc_kalman_gradient parts
        cdef Buffers held
        cdef Callbacks callbacks
        cdef hmmc_status status
        cdef double log_prob = 0
        cdef size_t n_rows, width = self.n_features if of_rows else self.n_states
        memset(&data, 0, sizeof(data))
        memset(&job, 0, sizeof(job))
        held.count, data.n_sequences, log_probs = 0, 1, None
        job.algorithm, job.host, job.log_probs = <hmmc_algorithm>algorithm, &host.c, &log_prob
        job.of_rows, job.only_variances, job.conditional = of_rows, only_variances, conditional
        if windows is not None or fill_normals is not None:
            callbacks = Callbacks()
            callbacks.model, callbacks.host = self, host
            callbacks.windows, callbacks.fill_normals = windows, fill_normals
            job.context, job.n_paths = <void *>callbacks, n_paths
            job.move_window, job.draw = move_window, draw
        try:
            hold_values(&held, values, &data)
            n_rows = data.n_rows
            if lengths is not None:
                data.n_sequences = len(lengths)
                hold_flat(&held, lengths, b"i", 8, data.n_sequences, False, &data.lengths)
                log_probs = empty_array(data.n_sequences)
                job.log_probs = <double *>data_of(log_probs)
            hold_doubles(&held, inputs, n_rows * self.n_inputs, False, &job.inputs)
            hold_doubles(&held, means, (n_paths or 1) * n_rows * width, True, &job.means)
            width *= 1 if only_variances else width
            hold_doubles(&held, covariances, n_rows * width, True, &job.covariances)
            hold_doubles(&held, step_log_probs, n_rows, True, &job.step_log_probs)
            hold_doubles(&held, entry, data.n_sequences * self.belief_size, False, &job.entry)
            hold_doubles(&held, exit, data.n_sequences * self.belief_size, True, &job.exit)
            if gradient is not None:
                self.hold_gradient(&held, gradient, &parts)
                hold_doubles(&held, weights, data.n_sequences, False, &job.weights)
                job.gradient = &parts
            with nogil:
                status = hmmc_kalman_run(self.c, &data, &job)
        finally:
            release(&held)
        host.raise_if_stopped()
        check_row(status, job.failed_row)
        return log_prob if lengths is None else log_probs


@cython.binding(False)
@cython.auto_pickle(False)
cdef class Stream:
    """A filter and one belief. A subclass reads the rows that are not plain numbers."""

    cdef NativeModel native
    cdef hmmc_kalman_filter *c
    cdef void *memory
    cdef double *belief
    cdef double *row
    cdef bint is_plain

    def __dealloc__(self):
        PyMem_Free(self.memory)
        PyMem_Free(self.belief)

    @cython.critical_section
    def _attach(self, NativeModel native not None):
        if self.native is not None:
            raise TypeError("this stream has a model already: make a new one")
        cdef size_t size = hmmc_kalman_filter_size(native.c)
        self.memory = self.memory or PyMem_Malloc(size)
        self.belief = <double *>PyMem_Calloc(native.belief_size + native.n_features, sizeof(double))
        if not self.memory or not self.belief:
            raise MemoryError
        self.row = self.belief + native.belief_size
        check_status(hmmc_kalman_filter_init(native.c, self.memory, size, &self.c))
        check_status(hmmc_kalman_reset(self.c, self.belief, NULL, NULL))
        self.native, self.is_plain = native, not native.n_inputs and not native.varies

    cdef int require_model(self) except -1:
        if self.native is None:
            raise ValueError(
                "the size of the state is not known before the first step: give the model n_states= "
                "and n_features=")
        return 0

    cdef inline bint read_item(self, item, size_t feature) noexcept:
        if isinstance(item, float):
            self.row[feature] = PyFloat_AS_DOUBLE(item)
        elif item is None:
            self.row[feature] = NAN
        else:
            return False
        return True

    cdef inline bint read_plain(self, x) except -1:
        """Fills the row, if `x` holds just the right floats."""
        cdef size_t j, d = self.native.n_features
        cdef Py_buffer view
        cdef bint fits
        if type(x) is ndarray:
            if x.dtype is not FLOAT64:
                return False
            PyObject_GetBuffer(x, &view, PyBUF_STRIDES)
            fits = view.ndim == 1 and <size_t>view.shape[0] == d
            for j in range(d if fits else 0):
                memcpy(&self.row[j], <char *>view.buf + <Py_ssize_t>j * view.strides[0], sizeof(double))
            PyBuffer_Release(&view)
            return fits
        if type(x) is list or type(x) is tuple:
            if <size_t>len(x) != d:
                return False
            for j in range(d):
                if not self.read_item(x[j], j):
                    return False
            return True
        if x is None:
            for j in range(d):
                self.row[j] = NAN
            return True
        return d == 1 and self.read_item(x, 0)

    @cython.critical_section
    def update(self, x, inputs=None):
        """update($self, x, inputs=None)\n--\n
        Takes in one observation. Returns its log probability, given those before it.

        None or NaN is a missing value. `inputs` is this step's row of them.
        """
        cdef double log_prob
        cdef hmmc_status status
        if self.is_plain and inputs is None and self.read_plain(x):
            status = hmmc_kalman_update(self.c, self.belief, self.row, NULL, NULL, &log_prob)
        else:
            status = self.update_slowly(x, inputs, &log_prob)
        if status != HMMC_OK:
            self.refuse(status)
        return log_prob

    cdef int refuse(self, hmmc_status status) except -1:
        try:
            return check_row(status, 0)
        except RefusedRowError as error:
            raise self._refusal(error) from None

    cdef hmmc_status update_slowly(self, x, inputs, double *log_prob) except *:
        cdef Buffers held
        cdef const double *row = NULL
        cdef const double *drivers = NULL
        cdef hmmc_kalman_matrices varying
        inputs, matrices = self._read_inputs(inputs)
        self.require_model()
        values = None if self.read_plain(x) else self._read_row(x)
        held.count, row = 0, self.row
        try:
            hold_doubles(&held, values, self.native.n_features, False, &row)
            hold_doubles(&held, inputs, self.native.n_inputs, False, &drivers)
            self.native.hold_matrices(&held, matrices, 1, &varying)
            return hmmc_kalman_update(self.c, self.belief, row, drivers, &varying, log_prob)
        finally:
            release(&held)

    @property
    def n_steps(self):
        """How many observations it has taken in."""
        return <long long>self.belief[0] if self.native is not None else 0

    @property
    def log_likelihood(self):
        """The log probability of all the observations so far."""
        return self.belief[1] + self.belief[2] if self.native is not None else 0.0

    @property
    def _has_begun(self):
        return self.native is not None and self.belief[<size_t>HAS_BEGUN] != 0

    @property
    def mean(self):
        """(N,): the state's mean, given the observations so far; before any, the start's."""
        self.require_model()
        mean = empty_array(self.native.n_states)
        cdef double *to = <double *>data_of(mean)
        with cython.critical_section(self):
            check_status(hmmc_kalman_moments(self.c, self.belief, to, NULL))
        return mean

    @property
    def covariance(self):
        """(N, N): its covariance, which is infinite where the state is still diffuse."""
        self.require_model()
        covariance = empty_array((self.native.n_states, self.native.n_states))
        cdef double *to = <double *>data_of(covariance)
        with cython.critical_section(self):
            check_status(hmmc_kalman_moments(self.c, self.belief, NULL, to))
        return covariance

    @cython.critical_section
    def _covariances_of(self, const double[:, ::1] beliefs not None):
        self.require_model()
        cdef size_t n = self.native.n_states
        cdef Py_ssize_t s
        require_fit(<size_t>beliefs.shape[1] == self.native.belief_size)
        covariances = empty_array((beliefs.shape[0], n, n))
        cdef double *to = <double *>data_of(covariances)
        for s in range(beliefs.shape[0]):
            check_status(hmmc_kalman_moments(self.c, &beliefs[s, 0], NULL, to + s * n * n))
        return covariances

    @cython.critical_section
    def _reset(self, const double[::1] mean, const double[:, ::1] covariance):
        self.require_model()
        if mean is None:
            return check_status(hmmc_kalman_reset(self.c, self.belief, NULL, NULL))
        cdef Py_ssize_t n = self.native.n_states
        require_fit(mean.shape[0] == covariance.shape[0] == covariance.shape[1] == n)
        check_status(hmmc_kalman_reset(self.c, self.belief, &mean[0], &covariance[0, 0]))

    @cython.critical_section
    def _belief(self):
        self.require_model()
        belief = empty_array(self.native.belief_size)
        memcpy(data_of(belief), self.belief, self.native.belief_size * sizeof(double))
        return belief

    @cython.critical_section
    def _set_belief(self, const double[::1] belief not None, const double[::1] expected):
        """Says whether it did, which it does unless the belief has changed from one `expected`."""
        self.require_model()
        cdef size_t size = self.native.belief_size * sizeof(double)
        if expected is not None:
            require_fit(<size_t>expected.shape[0] == self.native.belief_size)
            if memcmp(self.belief, &expected[0], size):
                return False
        require_fit(<size_t>belief.shape[0] == self.native.belief_size)
        check_status(hmmc_kalman_moments(self.c, &belief[0], NULL, NULL))
        memcpy(self.belief, &belief[0], size)
        return True

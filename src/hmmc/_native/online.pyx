"""The bases of the online classes.

A step is too short to release the GIL for, so an update that runs no Python code is atomic and
takes no lock. Any other holds `_lock`. A longer call holds it too, and sets `_is_held` so that
every update waits for it.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, isfinite, nextafter
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from hmmc._native.buffers cimport data_of, require_fit
from hmmc._native.engine cimport NativeChain
from hmmc._native.host cimport check_status
from hmmc._native.library cimport *
from hmmc._native.streams cimport *

from threading import RLock

import numpy

cdef object empty_array = numpy.empty, zero_array = numpy.zeros, ndarray = numpy.ndarray
cdef object numpy_integer = numpy.integer, numpy_floating = numpy.floating

cdef object FLOAT64 = numpy.dtype(float)
cdef dict STATE_TYPES = {size: numpy.dtype(f"i{size}") for size in (1, 2, 4)}

cdef enum:
    WORK_BETWEEN_SIGNALS = 1 << 22
    BLOCK = 32  # Rows of a bank that are stepped in one call.
    MOST_KEPT = 1 << 19  # Doubles of a bank's spare room that outlast a call.

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define fetch_record(address) __builtin_prefetch(address, 1)
    #else
    #define fetch_record(address) (void)(address)
    #endif
    """
    void fetch_record(const void *address) noexcept nogil

REFUSED_AS_IMPOSSIBLE, REFUSED_FOR_INPUTS = HMMC_IMPOSSIBLE, HMMC_BAD_INPUT
BELIEF = ("belief", "is_prediction", "n_steps", "log_likelihood", "rounding")


cdef int read_array(x, int most_axes, size_t count, double *to) except -1:
    """Returns whether it was a vector of `count` doubles, or a matrix of them in C order."""
    cdef Py_buffer view
    cdef size_t k
    PyObject_GetBuffer(x, &view, PyBUF_STRIDES)  # With a format it takes twice as long.
    cdef bint fits = (1 <= view.ndim <= most_axes and <size_t>view.len == count * sizeof(double)
                      and x.dtype is FLOAT64
                      and (view.ndim == 1 or PyBuffer_IsContiguous(&view, b"C")))
    cdef Py_ssize_t stride = view.strides[0] if view.ndim == 1 else sizeof(double)
    for k in range(count if fits else 0):
        memcpy(&to[k], <char *>view.buf + <Py_ssize_t>k * stride, sizeof(double))
    PyBuffer_Release(&view)
    return fits


@cython.binding(False)
@cython.auto_pickle(False)
cdef class Stream:
    """A subclass supplies `_encode(x, inputs)` for any row that is not read here, and
    `_refusal(status, x, inputs)`, which returns the error for a step that failed."""

    cdef NativeChain chain
    cdef void *memory
    cdef hmmc_filter *c
    cdef double *row  # The inputs of the move into a step, and then its features.
    cdef double *features
    cdef size_t n_inputs, n_features, row_size
    cdef size_t work  # Roughly the operations of a step.
    cdef size_t n_own  # The model's own states, which `owners` maps the chain's to.
    cdef const int32_t[::1] owners
    cdef bint has_owners, takes_a_number, takes_numbers, takes_inputs
    cdef tuple lookups, names, input_names
    cdef double[::1] start  # The probabilities that are reported before any step.
    cdef readonly object _lock
    cdef public bint _is_held

    def __cinit__(self):
        self.start, self._lock = None, RLock()

    def __dealloc__(self):
        PyMem_Free(self.memory)
        PyMem_Free(self.row)

    @cython.critical_section
    def _attach(self, NativeChain chain not None, const int32_t[::1] owners, size_t n_own,
                tuple lookups, tuple names):
        """`lookups` has None for each feature that is read as a number, and else its symbols'
        codes. Without it every row goes to `_encode`. `names` are the features' keys in a dict."""
        cdef layout lanes = STRETCHES if isinstance(self, BankStream) else STATES
        cdef size_t i
        if self.chain is not None:
            raise TypeError("this stream has a model already: make a new one")
        require_fit(n_own == chain.n_states if owners is None else <size_t>owners.shape[0] == chain.n_states)
        for i in range(0 if owners is None else chain.n_states):
            require_fit(<size_t>owners[i] < n_own)
        require_fit(all([part is None or <size_t>len(part) == chain.n_features for part in (lookups, names)]))
        self.chain, self.n_features, self.n_own = chain, chain.n_features, n_own
        self.n_inputs, self.row_size = chain.n_inputs, chain.n_inputs + chain.n_features
        self.work = 50 + max(chain.n_moves, chain.n_weights) + chain.n_states * self.row_size
        self.owners, self.has_owners = owners, owners is not None
        self.memory = PyMem_Malloc(hmmc_stream_size(chain.model, lanes))
        self.row = <double *>PyMem_Calloc(self.row_size, sizeof(double))
        if not self.memory or not self.row:
            raise MemoryError
        self.features = self.row + self.n_inputs
        self.c = hmmc_stream_in(self.memory, chain.model, lanes)
        self.lookups, self.names = lookups, names
        self.takes_numbers = lookups is not None and lookups.count(None) == len(lookups)
        self.takes_a_number = self.takes_numbers and self.n_features == 1 and not self.n_inputs

    @cython.critical_section
    def _read_inputs_plainly(self, tuple names):
        """Says that the kernels take a step's inputs as they are. `names` are their keys in a dict."""
        self.require_model()
        require_fit(names is None or <size_t>len(names) == self.n_inputs)
        self.takes_inputs, self.input_names = self.n_inputs > 0, names

    cdef inline int require_model(self) except -1:
        if not self.c:
            raise TypeError(f"this {type(self).__name__} was never given a model")
        return 0

    cdef int read_item(self, item, size_t d) except -1:
        """Returns whether feature d is in place."""
        cdef int overflow = 0
        cdef PyObject *code
        if item is None:
            self.features[d] = NAN
            return True
        if not (PyFloat_Check(item) or PyLong_Check(item) or isinstance(item, str)):
            if isinstance(item, numpy_integer):
                item = int(item)
            elif isinstance(item, numpy_floating):
                item = float(item)
            else:
                return False
        lookup = self.lookups[d]
        if lookup is not None:
            code = PyDict_GetItemWithError(<dict?>lookup, item)
            if code:
                self.features[d] = <object>code
            return code != NULL
        if isinstance(item, str):
            return False
        if PyFloat_Check(item):
            self.features[d] = PyFloat_AS_DOUBLE(item)
        else:
            self.features[d] = <double>PyLong_AsLongLongAndOverflow(item, &overflow)
        return not overflow

    cdef int read_plainly(self, x) except -1:
        """Returns whether the row was in one of the common forms, and is in place."""
        cdef size_t d
        if self.n_features == 1 and self.read_item(x, 0):
            return True
        if x is None:
            for d in range(self.n_features):
                self.features[d] = NAN
            return True
        if type(x) is ndarray:
            try:
                if self.takes_numbers and read_array(x, 1, self.n_features, self.features):
                    return True
            except ValueError:  # Dates and the like have no buffer.
                return False
            x = x.tolist() if x.dtype.kind in "biuf" else None
        elif type(x) is dict and self.names is not None:
            try:
                x = [x[name] for name in self.names]
            except KeyError:
                return False
        elif type(x) is tuple and self.n_features == 1:  # It may be a symbol.
            return False
        if type(x) is not list and type(x) is not tuple:
            return False
        items = tuple(x)
        if <size_t>len(items) != self.n_features:
            return False
        for d in range(self.n_features):
            if not self.read_item(items[d], d):
                return False
        return True

    cdef int read_inputs(self, inputs) except -1:
        """Returns whether they were finite numbers in a common form, and are in place."""
        cdef size_t k
        cdef int overflow = 0
        if type(inputs) is ndarray:
            if inputs.dtype is not FLOAT64 or not read_array(inputs, 2, self.n_inputs, self.row):
                return False
        else:
            if type(inputs) is dict and self.input_names is not None:
                inputs = [inputs.get(name) for name in self.input_names]
            items = tuple(inputs) if type(inputs) is list or type(inputs) is tuple else (inputs,)
            if <size_t>len(items) != self.n_inputs:
                return False
            for k in range(self.n_inputs):
                item = items[k]
                if PyFloat_Check(item):
                    self.row[k] = PyFloat_AS_DOUBLE(item)
                elif PyLong_Check(item) and not overflow:
                    self.row[k] = <double>PyLong_AsLongLongAndOverflow(item, &overflow)
                else:
                    return False
        for k in range(self.n_inputs):
            if not isfinite(self.row[k]):
                return False
        return not overflow

    cdef inline int read_quickly(self, x, inputs) except -1:
        """Returns whether the row is in place."""
        if self.takes_a_number and PyFloat_Check(x) and inputs is None:
            self.row[0] = PyFloat_AS_DOUBLE(x)
            return True
        if self.lookups is None or not (self.takes_inputs if self.n_inputs else inputs is None):
            return False
        return self.read_plainly(x) and (not self.n_inputs or self.read_inputs(inputs))

    cdef int read_in_python(self, x, inputs) except -1:
        self.require_model()
        cdef const double[::1] encoded = self._encode(x, inputs)
        require_fit(<size_t>encoded.shape[0] == self.row_size)
        memcpy(self.row, &encoded[0], self.row_size * sizeof(double))
        return 0

    cdef int refuse(self, hmmc_status status, x, inputs) except -1:
        if status not in (HMMC_BAD_OBSERVATION, HMMC_BAD_INPUT, HMMC_IMPOSSIBLE):
            check_status(status)
        raise self._refusal(status, x, inputs)

    cdef inline hmmc_status drive(self, const double *inputs) noexcept:
        """Sets the move into the next step."""
        return self.c.stepper.drive(self.c, inputs)

    cdef int drive_by(self, const double[::1] inputs) except -1:
        """Returns whether the kernels accept them. None stands for no inputs."""
        self.require_model()
        require_fit(self.n_inputs == (0 if inputs is None else <size_t>inputs.shape[0]))
        return self.drive(&inputs[0] if self.n_inputs else self.row) == HMMC_OK

    cdef own_probs(self, probs):
        """Rows over the chain's states, as rows over the model's own."""
        if not self.has_owners:
            return probs
        cdef size_t row, i, n = self.chain.n_states, n_rows = probs.size // n
        summed = zero_array((*probs.shape[:probs.ndim - 1], self.n_own))
        cdef double *source = <double *>data_of(probs)
        cdef double *target = <double *>data_of(summed)
        for row in range(n_rows):
            for i in range(n):
                target[row * self.n_own + self.owners[i]] += source[row * n + i]
        return summed

    @property
    def _fingerprint(self):
        self.require_model()
        return hmmc_stream_fingerprint(self.c)

    def _are_beliefs(self, const double[:, ::1] rows not None):
        """Whether each row begins with a belief that a step could have left."""
        self.require_model()
        cdef size_t k, i, n = self.chain.n_states
        cdef bint has_top
        require_fit(<size_t>rows.shape[1] >= 2 * n)
        for k in range(<size_t>rows.shape[0]):
            has_top = False
            for i in range(n):
                has_top |= rows[k, n + i] == 0
                if not hmmc_is_weight(rows[k, i], rows[k, n + i]):
                    return False
            if not has_top:
                return False
        return True

    def _mark_start(self, probs):
        """A filter can be resumed from its probabilities alone, so their bits must tell whether it
        has had a step. Before any, a zero has its sign set, as no later one has. A later row that
        still has the start's bits is moved by one in the last place."""
        require_fit(probs.shape == (self.n_own,))
        self.start = numpy.where(probs == 0, -0.0, probs)

    def _is_start(self, const double[::1] probs not None):
        require_fit(self.start is not None and <size_t>probs.shape[0] == self.n_own)
        return not memcmp(&probs[0], &self.start[0], self.n_own * sizeof(double))

    cdef inline void mark(self, double *probs, bint has_steps) noexcept:
        if self.start is None:
            return
        if not has_steps:
            memcpy(probs, &self.start[0], self.n_own * sizeof(double))
        elif probs[0] == self.start[0] and not memcmp(probs, &self.start[0], self.n_own * sizeof(double)):
            probs[0] = nextafter(probs[0], 0)


@cython.binding(False)
@cython.auto_pickle(False)
cdef class SingleStream(Stream):
    cdef take(self, x, inputs):
        """Steps with the row that is in place, which was read from these."""
        raise NotImplementedError

    @cython.final
    cdef inline take_in_turn(self, x, inputs):
        if self.read_quickly(x, inputs) and not self._is_held:
            return self.take(x, inputs)
        with self._lock:
            self.read_in_python(x, inputs)
            return self.take(x, inputs)

    @property
    def n_steps(self):
        """How many observations have been taken in."""
        self.require_model()
        return self.c.n_steps

    @cython.critical_section
    def _save(self):
        """The belief and the counts, as `_restore` takes them."""
        return dict(zip(BELIEF, self.save()))

    @cython.critical_section
    def _restore(self, state):
        belief, is_prediction, n_steps, log_likelihood, rounding = [state[key] for key in BELIEF]
        self.restore(belief, is_prediction, n_steps, log_likelihood, rounding)

    cdef tuple save(self):
        self.require_model()
        cdef size_t n = self.chain.n_states
        belief = empty_array(2 * n)
        cdef double *to = <double *>data_of(belief)
        memcpy(to, self.c.belief, n * sizeof(double))
        memcpy(to + n, self.c.belief + self.c.plane, n * sizeof(double))
        return belief, self.c.is_prediction, self.c.n_steps, self.c.log_likelihood, self.c.rounding

    cdef restore(self, const double[::1] belief, bint is_prediction, uint64_t n_steps,
                 double log_likelihood, double rounding):
        self.require_model()
        cdef size_t n = self.chain.n_states
        require_fit(belief is not None and <size_t>belief.shape[0] == 2 * n)
        memcpy(self.c.belief, &belief[0], n * sizeof(double))
        memcpy(self.c.belief + self.c.plane, &belief[n], n * sizeof(double))
        self.c.is_prediction, self.c.n_steps = is_prediction, n_steps
        self.c.log_likelihood, self.c.rounding = log_likelihood, rounding


@cython.binding(False)
@cython.auto_pickle(False)
cdef class FilterStream(SingleStream):
    cdef bint is_over  # For `_score_rows`.

    @cython.critical_section
    def update(self, x, inputs=None):
        """update($self, x, inputs=None)\n--\n
        Takes in one observation. Returns its log probability, given those before it."""
        return self.take_in_turn(x, inputs)

    cdef take(self, x, inputs):
        cdef double log_prob
        cdef hmmc_status status = self.c.step(self.c, self.row, &log_prob)
        if status != HMMC_OK:
            self.refuse(status, x, inputs)
        return log_prob

    @property
    def probs(self):
        """(N,): P(state), given the observations so far; before any, the start. A copy."""
        self.require_model()
        probs = empty_array(self.chain.n_states)
        cdef double *to = <double *>data_of(probs)
        cdef hmmc_status status
        cdef bint has_steps
        with cython.critical_section(self):
            status, has_steps = hmmc_filter_probs(self.c, to), not self.c.is_prediction
        if status != HMMC_OK:
            self.refuse(status, None, None)
        if self.has_owners:
            probs = self.own_probs(probs)
            to = <double *>data_of(probs)
        self.mark(to, has_steps)
        return probs

    @property
    def log_likelihood(self):
        """The log probability of all the observations so far."""
        self.require_model()
        return hmmc_filter_log_likelihood(self.c)

    @cython.critical_section
    def _reset(self, const double[::1] probs):
        self.require_model()
        require_fit(probs is None or <size_t>probs.shape[0] == self.chain.n_states)
        check_status(hmmc_filter_reset(self.c, <const double *>NULL if probs is None else &probs[0]))

    @cython.critical_section
    def _prediction(self, inputs):
        """The belief about the next step, as a job's `entry`. None if its inputs are refused."""
        if not self.drive_by(inputs):
            return None
        belief = empty_array(2 * self.chain.n_states)
        self.c.stepper.predict(self.c, <double *>data_of(belief))
        return belief

    def _score_rows(self, const double[:, ::1] rows not None, const unsigned char[::1] begins not None,
                    double[::1] log_probs not None):
        """Takes in each row, after a reset if it `begins` a sequence. From an impossible row to the
        end of its sequence, each gets -inf. Returns the status and the number of rows taken.

        Only for a stream that nobody else holds.
        """
        self.require_model()
        cdef size_t t, first = 0, n_rows = rows.shape[0], size = 1 + WORK_BETWEEN_SIGNALS // self.work
        cdef hmmc_status status = HMMC_OK
        require_fit(<size_t>rows.shape[1] == self.row_size
                    and <size_t>begins.shape[0] == n_rows == <size_t>log_probs.shape[0])
        while first < n_rows:
            with nogil:
                for t in range(first, min(first + size, n_rows)):
                    if begins[t]:
                        hmmc_filter_reset(self.c, NULL)
                        self.is_over = False
                    status = self.c.step(self.c, &rows[t, 0], &log_probs[t])
                    self.is_over |= status == HMMC_IMPOSSIBLE
                    if self.is_over:
                        log_probs[t] = -INFINITY
                    if status != HMMC_OK and status != HMMC_IMPOSSIBLE:
                        break
            if status != HMMC_OK and status != HMMC_IMPOSSIBLE:
                return status, t
            first += size
            PyErr_CheckSignals()
        return HMMC_OK, n_rows

    @cython.critical_section
    def _leap(self, prediction, uint64_t n_steps, double log_prob, const double[::1] row not None):
        """Passes over steps that a job has run, and takes in the row after them. Returns the
        status; unless that is 0, nothing has changed."""
        belief, is_prediction, n_before, log_likelihood, rounding = self.save()
        require_fit(<size_t>row.shape[0] == self.row_size)
        self.restore(prediction, True, n_before + n_steps, log_likelihood, rounding)
        hmmc_add_log_prob(self.c, log_prob)
        cdef hmmc_status status = self.c.step(self.c, &row[0], NULL)
        if status != HMMC_OK:
            self.restore(belief, is_prediction, n_before, log_likelihood, rounding)
        return status


@cython.binding(False)
@cython.auto_pickle(False)
cdef class LagStream(SingleStream):
    cdef double[:, ::1] links  # A ring. The link back from step t is in row t % n_links.
    cdef size_t n_links

    @property
    def _link_size(self):
        self.require_model()
        return hmmc_link_size(self.chain.model)

    @cython.critical_section
    def _use_links(self, double[:, ::1] links not None):
        self.require_model()
        require_fit(links.shape[0] > 0 and <size_t>links.shape[1] == hmmc_link_size(self.chain.model))
        self.links, self.n_links = links, links.shape[0]

    @cython.final
    cdef inline void link(self) noexcept:
        self.c.stepper.link(self.c, &self.links[self.c.n_steps % self.n_links, 0])

    @cython.critical_section
    def _link(self, inputs):
        """Makes the link back from the next step, which has these inputs."""
        require_fit(self.n_links > 0 and not self.c.is_prediction and self.drive_by(inputs))
        self.link()

    cdef bint look_back(self, size_t count, bint finishes, double *probs) noexcept:
        return self.c.stepper.look_back(
            self.c, &self.links[0, 0], self.n_links, (self.c.n_steps - 1) % self.n_links, count,
            finishes, finishes, probs)

    @cython.critical_section
    def update(self, x, inputs=None):
        """update($self, x, inputs=None)\n--\n
        Takes in step t. Returns P(state at t - lag), given the steps up to t; None at first."""
        return self.take_in_turn(x, inputs)

    cdef take(self, x, inputs):
        require_fit(self.n_links > 0)
        probs = empty_array(self.chain.n_states)
        cdef double *to = <double *>data_of(probs)
        cdef hmmc_status status = HMMC_OK
        if self.c.n_steps and self.n_links > 1:
            status = self.drive(self.row)
            if status == HMMC_OK:
                self.link()
        if status == HMMC_OK:
            status = self.c.step(self.c, self.row, NULL)
        if status != HMMC_OK:
            self.refuse(status, x, inputs)
        if self.c.n_steps < self.n_links:
            return None
        self.look_back(self.n_links - 1, False, to)
        return self.own_probs(probs)

    @cython.critical_section
    def _finish(self):
        """The rows that are left; or None, with nothing changed, if the end weights forbid all."""
        require_fit(self.n_links > 0)
        cdef size_t count = min(self.c.n_steps, self.n_links - 1)
        probs = empty_array((count, self.chain.n_states))
        cdef double *to = <double *>data_of(probs)
        if count and not self.look_back(count - 1, True, to):
            return None
        hmmc_filter_reset(self.c, NULL)
        return self.own_probs(probs)


@cython.binding(False)
@cython.auto_pickle(False)
cdef class PathStream(SingleStream):
    cdef decoder paths
    cdef object state_type
    cdef size_t state_size

    def __dealloc__(self):
        hmmc_decoder_free(&self.paths)

    @cython.critical_section
    def _open(self, size_t max_lag, size_t state_size):
        self.require_model()
        self.state_type, self.state_size = STATE_TYPES[state_size], state_size
        self.paths.stream, self.paths.max_lag = self.c, max_lag
        self.paths.width = (self.chain.n_states + PANEL - 1) // PANEL * PANEL
        hmmc_decoder_restart(&self.paths, -1)

    @property
    def n_undecided(self):
        """How many of the latest steps have not been returned yet."""
        return self.paths.count

    cdef size_t write_decided(self, void *states, size_t first, size_t room) noexcept:
        cdef size_t k, count = min(self.paths.n_decided, room - first)
        cdef int32_t state
        for k in range(count):
            state = self.paths.decided[k]
            if self.has_owners:
                state = self.owners[state]
            if self.state_size == 1:
                (<int8_t *>states)[first + k] = <int8_t>state
            elif self.state_size == 2:
                (<int16_t *>states)[first + k] = <int16_t>state
            else:
                (<int32_t *>states)[first + k] = state
        return first + count

    cdef decided(self):
        cdef size_t count = self.paths.n_decided
        states = empty_array(count, self.state_type)
        if count:
            self.write_decided(data_of(states), 0, count)
        return states

    @cython.critical_section
    def update(self, x, inputs=None):
        """update($self, x, inputs=None)\n--\n
        Takes in one observation. Returns the states that it has settled, oldest first."""
        return self.take_in_turn(x, inputs)

    cdef take(self, x, inputs):
        require_fit(self.paths.stream != NULL)
        cdef hmmc_status status = hmmc_decoder_update(&self.paths, self.row, NULL)
        if status != HMMC_OK:
            self.refuse(status, x, inputs)
        return self.decided()

    @cython.critical_section
    def _take(self, const double[:, ::1] rows not None, bint are_scores):
        """Steps through encoded rows, or rows of scores by state, up to the first that fails.
        Either kind begins with the inputs of its move.

        Returns the status, the number of rows taken, and the states that they settled."""
        require_fit(self.paths.stream != NULL)
        require_fit(<size_t>rows.shape[1] == (self.n_inputs + self.chain.n_states if are_scores else self.row_size))
        cdef size_t t = 0, count = 0, n_rows = rows.shape[0], room = self.paths.count + n_rows
        cdef hmmc_status status = HMMC_OK
        states = empty_array(room, self.state_type)
        cdef void *to = data_of(states)
        while t < n_rows:
            if are_scores:
                status = self.drive(&rows[t, 0])
                if status == HMMC_OK:
                    status = hmmc_decoder_update(&self.paths, NULL, &rows[t, self.n_inputs])
            else:
                status = hmmc_decoder_update(&self.paths, &rows[t, 0], NULL)
            if status == HMMC_NO_MEMORY:
                check_status(status)
            if status != HMMC_OK:
                break
            count = self.write_decided(to, count, room)
            t += 1
            if t % (1 + WORK_BETWEEN_SIGNALS // self.work) == 0:
                PyErr_CheckSignals()
        return status, t, states[:count]

    @cython.critical_section
    def _finish(self):
        """The states that are left; or None, with nothing changed, if the end weights forbid all."""
        require_fit(self.paths.stream != NULL)
        return self.decided() if hmmc_decoder_finish(&self.paths) == HMMC_OK else None

    @cython.critical_section
    def _prediction(self, inputs):
        """The scores of the next step's states, as a job's `entry`. None if its inputs are refused."""
        require_fit(self.paths.stream != NULL)
        belief = zero_array(2 * self.chain.n_states)
        if not self.drive_by(inputs):
            return None
        self.c.stepper.predict_paths(self.c, <double *>data_of(belief))
        return belief

    @cython.critical_section
    def _undecided(self):
        """The last decided state of the chain, or -1, and the inputs and scores of the steps since."""
        require_fit(self.paths.stream != NULL)
        cdef size_t t, step, n = self.chain.n_states, p = self.n_inputs, count = self.paths.count
        scores = zero_array((count, p + n))
        cdef double *to = <double *>data_of(scores)
        for t in range(min(count, self.paths.count)):
            step = self.paths.first + t
            if p:
                memcpy(to + t * (p + n), self.paths.inputs + step * p, p * sizeof(double))
            memcpy(to + t * (p + n) + p, self.paths.scores + step * self.paths.width, n * sizeof(double))
        return self.paths.last, scores

    @cython.critical_section
    def _restart(self, int32_t last, uint64_t n_steps, const double[::1] prediction=None):
        """Forgets the undecided steps. Goes on from state `last`, or from a job's `exit`."""
        require_fit(self.paths.stream != NULL)
        cdef size_t n = self.chain.n_states
        require_fit(last < <int64_t>n and (prediction is None or <size_t>prediction.shape[0] == 2 * n))
        hmmc_decoder_restart(&self.paths, last)
        self.c.n_steps = n_steps
        if prediction is not None:
            memcpy(self.c.belief, &prediction[0], n * sizeof(double))
            self.c.is_prediction = True


@cython.binding(False)
@cython.auto_pickle(False)
cdef class BankStream(Stream):
    """Steps records, as online.h lays them out. Its owner holds `_lock` through every call."""

    cdef object spare

    @cython.critical_section
    def _probs_of(self, const double[:, ::1] records not None):
        """(records, N): P(state), given each one's observations so far."""
        self.require_records(records)
        cdef size_t k, count = records.shape[0], steps = records.shape[1] - 1
        probs = empty_array((count, self.chain.n_states))
        if count:
            self.c.stepper.bank_probs(self.c, &records[0, 0], count, <double *>data_of(probs))
        probs = self.own_probs(probs)
        cdef double *to = <double *>data_of(probs)
        for k in range(count):
            self.mark(to + k * self.n_own, records[k, steps] > 0)
        return probs

    cdef int require_records(self, const double[:, ::1] records) except -1:
        self.require_model()
        return require_fit(<size_t>records.shape[1] == 2 * self.chain.n_states + RECORD_TAIL)

    @cython.critical_section
    def _step_all(self, const double[:, ::1] records not None, const double[:, ::1] rows not None,
                  double[:, ::1] stepped not None):
        """Writes each record after its row to `stepped`. Returns the status, which row failed if
        one did, and the rows' log probabilities."""
        cdef size_t first = 0, n_rows = rows.shape[0], size = 8 + WORK_BETWEEN_SIGNALS // self.work // 8 * 8
        cdef bank_step job
        cdef hmmc_status status = HMMC_OK
        self.require_records(records)
        self.require_records(stepped)
        require_fit(<size_t>rows.shape[1] == self.row_size
                    and <size_t>records.shape[0] == n_rows == <size_t>stepped.shape[0])
        log_probs = empty_array(n_rows)
        cdef double *out = <double *>data_of(log_probs)
        while first < n_rows:
            job = bank_step(&records[first, 0], NULL, min(size, n_rows - first), 0, &rows[first, 0],
                            &stepped[first, 0], out + first)
            status = self.c.stepper.step_bank(self.c, &job)
            if status != HMMC_OK:
                return status, first + job.failed, log_probs
            first += size
            PyErr_CheckSignals()
        return status, 0, log_probs

    @cython.critical_section
    def _step_listed(self, double[:, ::1] records not None, const double[:, ::1] rows not None,
                     const int64_t[::1] slots not None):
        """Steps the record in each slot by its row, in order, so a slot may come again. Returns as
        `_step_all` does. After a failure every record is as it was. Nobody else may hold `slots`.
        """
        cdef size_t k, work = 0, done = 0, n_rows = rows.shape[0], size = records.shape[1]
        cdef bank_step job
        cdef hmmc_status status = HMMC_OK
        self.require_records(records)
        require_fit(<size_t>rows.shape[1] == self.row_size and <size_t>slots.shape[0] == n_rows > 0)
        for k in range(n_rows):
            if <uint64_t>slots[k] >= <uint64_t>records.shape[0]:
                require_fit(False)
        log_probs, spare = empty_array(n_rows), self.spare
        self.spare = None
        if spare is None or <size_t>len(spare) < n_rows * size:
            spare = empty_array(n_rows * size)
        cdef double *out = <double *>data_of(log_probs)
        cdef double *earlier = <double *>data_of(spare)  # Each row's record, from before its step.
        cdef double *first = &records[0, 0]
        try:
            while done < n_rows:
                job = bank_step(first, &slots[done], n_distinct(&slots[done], min(BLOCK, n_rows - done)), 0,
                                &rows[done, 0], earlier + done * size, out + done)
                for k in range(done + BLOCK, min(done + BLOCK + job.count, n_rows)):
                    fetch_record(first + slots[k] * size)
                    fetch_record(first + slots[k] * size + size // 2)
                    fetch_record(first + slots[k] * size + size - 1)
                status = self.c.stepper.step_bank(self.c, &job)
                if status != HMMC_OK:
                    return status, done + job.failed, log_probs
                for k in range(done, done + job.count):
                    exchange(first + slots[k] * size, earlier + k * size, size)
                done += job.count
                work += job.count * self.work
                if work > WORK_BETWEEN_SIGNALS and done < n_rows:
                    work = 0
                    PyErr_CheckSignals()
            return status, 0, log_probs
        finally:
            for k in reversed(range(done if done < n_rows else 0)):
                memcpy(first + slots[k] * size, earlier + k * size, size * sizeof(double))
            self.spare = spare if len(spare) <= MOST_KEPT else None


cdef inline size_t n_distinct(const int64_t *slots, size_t count) noexcept:
    """How many of the first slots differ. The low bits of those so far rule out most repeats."""
    cdef uint64_t seen[16]
    cdef size_t k, other, word, bit
    memset(seen, 0, sizeof(seen))
    for k in range(count):
        word, bit = <size_t>slots[k] >> 6 & 15, <size_t>slots[k] & 63
        if seen[word] >> bit & 1:
            for other in range(k):
                if slots[other] == slots[k]:
                    return k
        seen[word] |= <uint64_t>1 << bit
    return count


cdef inline void exchange(double *first, double *second, size_t count) noexcept:
    cdef double spare[4]
    cdef size_t k = 0
    while k + 4 <= count:
        memcpy(spare, first + k, sizeof(spare))
        memcpy(first + k, second + k, sizeof(spare))
        memcpy(second + k, spare, sizeof(spare))
        k += 4
    for k in range(k, count):
        first[k], second[k] = second[k], first[k]

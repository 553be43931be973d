"""A padded batch of lattices: see csrc/lattice/lattice.h, which checks every size."""

from cpython.buffer cimport PyBUF_RECORDS, PyBUF_RECORDS_RO, PyObject_CheckBuffer
from cpython.pycapsule cimport PyCapsule_New
from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from hmmc._native.buffers cimport Buffers, hold, kind_of, release, require_fit
from hmmc._native.host cimport Host, check_status, chosen_isa
from hmmc._native.library cimport *


cdef extern from "lattice/lattice.h" nogil:
    enum:
        C_MAX_AXES "MAX_AXES"

    cdef struct tensor:
        c_bool is_given
        void *data
        hmmc_type type
        size_t n_axes
        size_t shape[C_MAX_AXES]
        ptrdiff_t strides[C_MAX_AXES]

    cdef struct lattice_room:
        size_t count

    cdef struct lattice_job:
        tensor log_weights[4]
        tensor unit_gradients[4]
        tensor gradients[4]
        tensor lengths, mask, tags, weights, values, states
        hmmc_isa isa
        const hmmc_host *host
        lattice_room *room
        char message[200]

    hmmc_status hmmc_run_lattice(lattice_job *)

    cdef struct xla_call
    cdef enum xla_task:
        XLA_VALUES, XLA_GRADIENTS, XLA_WEIGHTED_GRADIENTS, XLA_VITERBI
    void *hmmc_answer_xla(xla_call *, xla_task, hmmc_isa, lattice_room *)


# XLA's threads come without the GIL. Nobody waits for the room: a second caller does without.
cdef lattice_room room
cdef PyThread_type_lock room_lock = PyThread_allocate_lock()


cdef lattice_room *enter_room() noexcept nogil:
    return &room if room_lock and PyThread_acquire_lock(room_lock, NOWAIT_LOCK) else NULL


cdef void leave_room(lattice_room *entered) noexcept nogil:
    if entered:
        PyThread_release_lock(room_lock)


cdef void *answer(xla_call *call, xla_task task) noexcept nogil:
    cdef lattice_room *entered = enter_room()
    cdef void *error = hmmc_answer_xla(call, task, chosen_isa(), entered)
    leave_room(entered)
    return error


cdef void *answer_values(xla_call *call) noexcept nogil:
    return answer(call, XLA_VALUES)


cdef void *answer_gradients(xla_call *call) noexcept nogil:
    return answer(call, XLA_GRADIENTS)


cdef void *answer_weighted_gradients(xla_call *call) noexcept nogil:
    return answer(call, XLA_WEIGHTED_GRADIENTS)


cdef void *answer_viterbi(xla_call *call) noexcept nogil:
    return answer(call, XLA_VITERBI)


XLA_HANDLERS = {
    "values": PyCapsule_New(<void *>answer_values, NULL, NULL),
    "gradients": PyCapsule_New(<void *>answer_gradients, NULL, NULL),
    "weighted_gradients": PyCapsule_New(<void *>answer_weighted_gradients, NULL, NULL),
    "viterbi": PyCapsule_New(<void *>answer_viterbi, NULL, NULL),
}


cdef int describe(tensor *bound, void *data, bint is_real, size_t size, size_t n_axes) except -1:
    require_fit(n_axes <= C_MAX_AXES and (size == 8 or size == 4 or (size == 1 and not is_real)))
    bound.is_given, bound.data, bound.n_axes = True, data, n_axes
    if is_real:
        bound.type = HMMC_FLOAT64 if size == 8 else HMMC_FLOAT32
    else:
        bound.type = HMMC_INT64 if size == 8 else HMMC_INT32 if size == 4 else HMMC_UINT8
    return 0


cdef int bind_torch(given, tensor *bound) except -1:
    """A view in NumPy would take longer, and would forbid resizing the tensor ever after."""
    cdef size_t axis, address = given.data_ptr()
    cdef tuple shape = tuple(given.shape), strides = given.stride()
    require_fit(given.is_cpu and not given.is_neg() and (address or 0 in shape))
    describe(bound, <void *>address, given.is_floating_point(), given.itemsize, len(shape))
    for axis in range(bound.n_axes):
        bound.shape[axis], bound.strides[axis] = shape[axis], strides[axis]
    return 0


cdef int bind(Buffers *held, array, bint writes, tensor *bound) except -1:
    if array is None:
        return 0
    if not PyObject_CheckBuffer(array):
        return bind_torch(array, bound)
    cdef Py_buffer *view = hold(held, array, PyBUF_RECORDS if writes else PyBUF_RECORDS_RO)
    cdef Py_ssize_t axis, size = view.itemsize
    require_fit(kind_of(view))
    describe(bound, view.buf, kind_of(view) == b"f", size, view.ndim)
    for axis in range(view.ndim):
        bound.shape[axis], bound.strides[axis] = view.shape[axis], view.strides[axis] // size
    return 0


cdef int bind_four(Buffers *held, arrays, bint writes, tensor *bound) except -1:
    cdef int k
    for k in range(0 if arrays is None else min(len(arrays), 4)):
        bind(held, arrays[k], writes, &bound[k])
    return 0


def run(log_weights, lengths, mask, tags, values, threads, *, gradients=None, weights=None,
        unit_gradients=None, states=None):
    cdef Host host = Host(threads)
    cdef lattice_job job
    cdef Buffers held
    cdef hmmc_status status
    memset(&job, 0, sizeof(job))
    held.count, job.isa, job.host = 0, chosen_isa(), &host.c
    try:
        bind_four(&held, log_weights, False, job.log_weights)
        bind_four(&held, unit_gradients, False, job.unit_gradients)
        bind_four(&held, gradients, True, job.gradients)
        bind(&held, lengths, False, &job.lengths)
        bind(&held, mask, False, &job.mask)
        bind(&held, tags, False, &job.tags)
        bind(&held, weights, False, &job.weights)
        bind(&held, values, True, &job.values)
        bind(&held, states, True, &job.states)
        with nogil:
            job.room = enter_room()
            status = hmmc_run_lattice(&job)
            leave_room(job.room)
    finally:
        release(&held)
    host.raise_if_stopped()
    if job.message[0]:
        raise ValueError(job.message.decode())
    check_status(status)

"""What every call into C needs: threads, Ctrl-C, memory, the instruction set, and errors."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock,
)

from hmmc._native.library cimport *

import os

from hmmc._native.threads import check_threads, run_on_threads
from hmmc.errors import ImpreciseError


@cython.final
cdef class Host:
    """Pass `&host.c` to one C call, then call `raise_if_stopped`."""

    def __cinit__(self, threads):
        self.threads = None if threads is None else check_threads(threads)
        self.c.context = <void *>self
        self.c.run_tasks = host_run_tasks
        self.c.should_stop = host_should_stop

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)

    def work(self, size_t worker):
        """Runs tasks until none are left, without the GIL: taking it back can cost milliseconds."""
        cdef size_t index
        cdef bint is_task = True
        with nogil:
            while is_task:
                PyThread_acquire_lock(self.lock, WAIT_LOCK)
                index = self.next_task
                is_task = index < self.n_tasks
                self.next_task += is_task
                PyThread_release_lock(self.lock)
                if is_task:
                    self.task(self.argument, index, worker)

    cpdef void stop(self, error) noexcept:
        if self.error is None:
            self.error = error
        if self.lock:
            PyThread_acquire_lock(self.lock, WAIT_LOCK)
            self.n_tasks = 0
            PyThread_release_lock(self.lock)

    cdef int raise_if_stopped(self) except -1:
        error, self.error = self.error, None
        if error is not None:
            raise error
        return 0


cdef void host_run_tasks(
    void *context, hmmc_task task, void *argument, size_t n_tasks, size_t max_workers
) noexcept with gil:
    cdef Host host = <Host>context
    try:
        host.lock = host.lock or PyThread_allocate_lock()
        if not host.lock:
            raise MemoryError
        host.task, host.argument, host.next_task, host.n_tasks = task, argument, 0, n_tasks
        run_on_threads(host.work, host.stop, min(n_tasks, max_workers), host.threads)
    except BaseException as error:
        host.stop(error)


cdef c_bool host_should_stop(void *context) noexcept with gil:
    cdef Host host = <Host>context
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        host.stop(error)
    return host.error is not None


cdef enum:
    WORKSPACE_BYTES = 32 << 20
    MOST_IDLE_WORKSPACES = 4

# A list needs no lock of ours, so a fork can happen at any time.
cdef list idle_workspaces = []


@cython.final
@cython.auto_pickle(False)
cdef class Workspace:
    def __cinit__(self):
        self.c = hmmc_workspace_new(WORKSPACE_BYTES)  # A job can do without, if this is NULL.

    def __dealloc__(self):
        hmmc_workspace_free(self.c)


cdef Workspace borrow_workspace():
    """Memory for one call at a time. Pass it to `return_workspace` afterwards."""
    try:
        return idle_workspaces.pop()
    except IndexError:
        return Workspace()


cdef int return_workspace(Workspace workspace) except -1:
    if len(idle_workspaces) < MOST_IDLE_WORKSPACES:
        idle_workspaces.append(workspace)
    return 0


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


_ISA_CODES = {"baseline": HMMC_ISA_BASELINE, "avx2": HMMC_ISA_AVX2, "avx512": HMMC_ISA_AVX512}
AVAILABLE_ISAS = tuple(name for name, code in _ISA_CODES.items() if hmmc_has_isa(code))
if not AVAILABLE_ISAS:
    raise ImportError("this build of hmmc holds only the kernels of a newer processor: rebuild it")

cdef hmmc_isa isa = HMMC_ISA_BASELINE


def use_isa(name):
    global isa
    if name not in AVAILABLE_ISAS:
        raise ValueError(
            f"HMMC_ISA is {name!r}, but this build runs here only with {', '.join(AVAILABLE_ISAS)}"
        )
    isa = _ISA_CODES[name]


cdef hmmc_isa chosen_isa() noexcept nogil:
    return isa


def current_isa():
    return next(name for name, code in _ISA_CODES.items() if code == isa)


use_isa(os.environ.get("HMMC_ISA", "").strip().lower() or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1])

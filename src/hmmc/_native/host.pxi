# Lends Python threads to the C library, and lets Ctrl-C stop it.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)

from hmmc._native.threads import check_threads, run_on_threads


@cython.final
cdef class Host:
    """Pass `&host.c` to one C call, then call `raise_if_stopped`."""

    cdef hmmc_host c
    cdef object threads, error
    cdef hmmc_task task
    cdef void *argument
    cdef size_t next_task, n_tasks
    cdef PyThread_type_lock lock  # Guards the two above.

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

# Lends Python threads to the C library, and lets Ctrl-C stop it.

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from hmmc._native.threads import check_threads, run_on_threads


@cython.final
cdef class Host:
    """Pass `&host.c` to one C call, then call `raise_if_stopped`."""

    cdef hmmc_host c
    cdef object threads, error
    cdef hmmc_task task
    cdef void *argument

    def __cinit__(self, threads):
        self.threads = None if threads is None else check_threads(threads)
        self.c.context = <void *>self
        self.c.run_tasks = host_run_tasks
        self.c.should_stop = host_should_stop

    def run_task(self, size_t index, size_t worker):
        if self.error is None:
            with nogil:
                self.task(self.argument, index, worker)

    def stop(self, error):
        if self.error is None:
            self.error = error

    cdef int raise_if_stopped(self) except -1:
        error, self.error = self.error, None
        if error is not None:
            raise error
        return 0


cdef void host_run_tasks(
    void *context, hmmc_task task, void *argument, size_t n_tasks, size_t max_workers
) noexcept with gil:
    cdef Host host = <Host>context
    host.task, host.argument = task, argument
    try:
        run_on_threads(host.run_task, host.stop, n_tasks, max_workers, host.threads)
    except BaseException as error:
        if host.error is None:
            host.error = error


cdef c_bool host_should_stop(void *context) noexcept with gil:
    cdef Host host = <Host>context
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        if host.error is None:
            host.error = error
    return host.error is not None

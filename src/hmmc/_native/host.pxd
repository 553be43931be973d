cimport cython
from cpython.pythread cimport PyThread_type_lock

from hmmc._native.library cimport hmmc_host, hmmc_isa, hmmc_status, hmmc_task, hmmc_workspace


@cython.final
cdef class Host:
    cdef hmmc_host c
    cdef object threads, error
    cdef hmmc_task task
    cdef void *argument
    cdef size_t next_task, n_tasks
    cdef PyThread_type_lock lock  # Guards the two above.

    cpdef void stop(self, error) noexcept
    cdef int raise_if_stopped(self) except -1


@cython.final
cdef class Workspace:
    cdef hmmc_workspace *c


cdef Workspace borrow_workspace()
cdef int return_workspace(Workspace workspace) except -1
cdef int check_status(hmmc_status status) except -1
cdef hmmc_isa chosen_isa() noexcept nogil

"""Puts rows in another order."""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from hmmc._native.buffers cimport Buffers, data_of, hold, release, require_fit

import numpy as np

cdef object empty_array = np.empty, zero_array = np.zeros

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define fetch_row(address) __builtin_prefetch(address)
    #else
    #define fetch_row(address) (void)(address)
    #endif
    """
    void fetch_row(const void *address) noexcept nogil

cdef enum:
    ROWS_AHEAD = 32


def sort_by_number(const int32_t[::1] numbers not None, Py_ssize_t count):
    """A stable counting sort of numbers below `count`: the rows in order, and how many have each."""
    cdef Py_ssize_t t, n_rows = numbers.shape[0]
    order, sizes = empty_array(n_rows, np.int64), zero_array(count, np.int64)
    cdef int64_t *rows = <int64_t *>data_of(order)
    cdef int64_t *counts = <int64_t *>data_of(sizes)
    for t in range(n_rows):
        if not 0 <= numbers[t] < count:
            require_fit(False)
        counts[numbers[t]] += 1
    starts = sizes.cumsum() - sizes
    cdef int64_t *places = <int64_t *>data_of(starts)
    for t in range(n_rows):
        if t + ROWS_AHEAD < n_rows:
            fetch_row(rows + places[numbers[t + ROWS_AHEAD]])
        rows[places[numbers[t]]] = t
        places[numbers[t]] += 1
    return order, sizes


cdef inline void copy_row(char *to, const char *source, size_t size) noexcept nogil:
    """Up to 32 bytes go as two pieces that may overlap, which needs no call."""
    if size == 8:
        memcpy(to, source, 8)
    elif 16 <= size <= 32:
        memcpy(to, source, 16)
        memcpy(to + size - 16, source + size - 16, 16)
    elif size == 1:
        to[0] = source[0]
    elif size == 4:
        memcpy(to, source, 4)
    else:
        memcpy(to, source, size)


def move_rows(source, const int64_t[::1] order not None, target, bint undoes):
    """target[t] = source[order[t]], or if it `undoes` that, target[order[t]] = source[t].

    They have one type, not object, and the items of a row lie together.
    """
    cdef Buffers held
    cdef Py_buffer *listed
    cdef Py_buffer *plain
    cdef Py_ssize_t t, size, step, plain_step, n_rows = order.shape[0], n_listed
    cdef char *rows
    cdef char *row
    held.count = 0
    try:
        plain = hold(&held, target, PyBUF_STRIDES | PyBUF_WRITABLE)
        listed = hold(&held, source, PyBUF_STRIDES)
        if undoes:
            plain, listed = listed, plain
        size = row_size(plain)
        require_fit(size > 0 and size == row_size(listed) and plain.shape[0] == n_rows)
        rows, step, n_listed = <char *>listed.buf, listed.strides[0], listed.shape[0]
        row, plain_step = <char *>plain.buf, plain.strides[0]
        for t in range(n_rows):
            if not 0 <= order[t] < n_listed:
                require_fit(False)
            if t + ROWS_AHEAD < n_rows:
                fetch_row(<char *>(<size_t>rows + <size_t>order[t + ROWS_AHEAD] * <size_t>step))
            if undoes:
                copy_row(rows + order[t] * step, row + t * plain_step, size)
            else:
                copy_row(row + t * plain_step, rows + order[t] * step, size)
    finally:
        release(&held)


cdef Py_ssize_t row_size(const Py_buffer *view) noexcept:
    """In bytes, or 0 unless a row is one piece."""
    if view.ndim == 2 and (view.strides[1] == view.itemsize or view.shape[1] == 1):
        return view.shape[1] * view.itemsize
    return view.itemsize if view.ndim == 1 else 0

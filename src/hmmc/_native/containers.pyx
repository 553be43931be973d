"""Python's containers as arrays, several times faster than NumPy, which must expect anything."""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_CheckExact
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from hmmc._native.buffers cimport data_of, hold_objects, object_at

import numpy as np

cdef object empty_array = np.empty, ndarray = np.ndarray


# An int of one digit is read with no branch on its sign, which zeros would defeat.
cdef extern from *:
    """
    #define is_one_digit(x) PyUnstable_Long_IsCompact((PyLongObject *)(x))
    #define only_digit(x) PyUnstable_Long_CompactValue((PyLongObject *)(x))
    """
    bint is_one_digit(PyObject *number)
    Py_ssize_t only_digit(PyObject *number)

cdef int64_t WHOLE_DOUBLES = 2**53  # Beyond it, two ints may round to one double.

# What kinds of item have been met.
cdef enum:
    AN_INT = 1
    A_FLOAT = 2
    A_NONE = 4
    OTHER = 8


cdef inline int read_number(PyObject *item, bint as_int, void *out) except -1:
    """Writes a double, or else an int64. Returns the item's kind. A huge int is an OverflowError."""
    cdef int64_t whole
    if item == <PyObject *>None:
        (<double *>out)[0] = NAN
        return A_NONE
    # Asking an int whether it derives from float is slow.
    if not (as_int and PyLong_CheckExact(<object>item)) and PyFloat_Check(<object>item):
        (<double *>out)[0] = PyFloat_AS_DOUBLE(<object>item)
        return A_FLOAT
    if not PyLong_CheckExact(<object>item):
        return OTHER
    if is_one_digit(item):
        whole = only_digit(item)
    else:
        whole = <object>item
        if not as_int and not -WHOLE_DOUBLES <= whole <= WHOLE_DOUBLES:
            return OTHER
    if as_int:
        (<int64_t *>out)[0] = whole
    else:
        (<double *>out)[0] = <double>whole
    return AN_INT


cdef inline bint is_listed(items) noexcept:
    return type(items) is list or type(items) is tuple


cdef inline int read_numbers(items, Py_ssize_t count, bint as_int, double *out) except -1:
    cdef Py_ssize_t t
    cdef int kinds = 0
    cdef PyObject **listed
    if not is_listed(items):
        return OTHER
    with cython.critical_section(items):
        if PySequence_Fast_GET_SIZE(items) != count:
            return OTHER
        listed = PySequence_Fast_ITEMS(items)
        for t in range(count):
            kinds |= read_number(listed[t], as_int, out + t)
    return kinds


cdef int read_rows(rows, Py_ssize_t n_rows, Py_ssize_t width, bint as_int, double *out) except -1:
    cdef Py_ssize_t t = 0
    cdef int kinds = 0
    for row in rows:
        if t == n_rows:
            return OTHER
        kinds |= read_numbers(row, width, as_int, out + t * width)
        t += 1
    return kinds if t == n_rows else OTHER


@cython.boundscheck(True)  # Another thread may empty the list.
def array_of_numbers(items):
    """A list of floats, ints and None, or of rows of them, as int64 or float64.

    None if it holds anything else, or both ints and None: those ints may be symbols.
    """
    if not is_listed(items) or not items:
        return None
    first = items[0]
    cdef bint has_rows = is_listed(first) and len(first) > 0
    cdef Py_ssize_t n_rows = len(items), width = len(first) if has_rows else 1
    if has_rows and not (is_listed(items[n_rows - 1]) and len(items[n_rows - 1]) == width):
        return None
    array = empty_array((n_rows, width)) if has_rows else empty_array(n_rows)
    cdef double *out = <double *>data_of(array)
    cdef int kinds = 0
    cdef int as_int
    for as_int in range(type(first[0] if has_rows else first) is int, -1, -1):  # Ints, then floats.
        try:
            kinds = (read_rows(items, n_rows, width, as_int, out) if has_rows
                     else read_numbers(items, n_rows, as_int, out))
        except OverflowError:
            return None
        if kinds == AN_INT:
            return array.view(np.int64)
        if kinds & OTHER or not kinds & A_FLOAT or (kinds & AN_INT and kinds & A_NONE):
            return None
    return array


def floats_of_objects(objects):
    """A vector of floats, ints and None as float64, and the rows that hold anything else."""
    cdef Py_buffer view
    cdef Py_ssize_t t = 0
    floats, others = empty_array(len(objects)), []
    cdef double *out = <double *>data_of(floats)
    hold_objects(objects, &view)
    try:
        for t in range(view.shape[0]):
            if read_number(object_at(&view, t), False, out + t) == OTHER:
                others.append(t)
    except OverflowError:
        others.extend(range(t, view.shape[0]))
    finally:
        PyBuffer_Release(&view)
    return floats, others


@cython.boundscheck(True)
def join_arrays(arrays):
    """Arrays of numbers end to end, and their lengths. None unless they are alike and in C order."""
    cdef tuple parts = tuple(arrays)
    first = parts[0]
    if type(first) is not ndarray or not 1 <= first.ndim <= 2 or first.dtype.kind not in "biuf":
        return None
    dtype, lengths = first.dtype, empty_array(len(parts), np.int64)
    cdef int64_t *sizes = <int64_t *>data_of(lengths)
    cdef Py_ssize_t k, n_rows = 0
    cdef Py_buffer view
    cdef bint fits
    for k in range(len(parts)):
        part = parts[k]
        if type(part) is not ndarray or (part.dtype is not dtype and part.dtype != dtype):
            return None
        try:
            sizes[k] = len(part)
        except TypeError:
            return None
        n_rows += sizes[k]
    joined = empty_array((n_rows, *first.shape[1:]), dtype)
    if not joined.size:
        return None
    cdef Py_ssize_t size = joined.nbytes // n_rows, ndim = joined.ndim
    cdef char *out = <char *>data_of(joined)
    for k in range(len(parts)):
        PyObject_GetBuffer(parts[k], &view, PyBUF_STRIDES)
        fits = (view.ndim == ndim and view.len == sizes[k] * size
                and PyBuffer_IsContiguous(&view, b"C"))
        if fits:
            memcpy(out, view.buf, view.len)
            out += view.len
        PyBuffer_Release(&view)
        if not fits:
            return None
    return joined, lengths


def adds_up(const int64_t[::1] lengths, int64_t n_rows):
    """Whether every length is positive and together they make `n_rows`."""
    cdef Py_ssize_t k
    for k in range(lengths.shape[0]):
        if not 0 < lengths[k] <= n_rows:
            return False
        n_rows -= lengths[k]
    return n_rows == 0

# Holds Python's arrays for a C call, and checks their types and sizes.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBUF_WRITABLE,
    PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.ref cimport PyObject
from libc.string cimport memcpy

from hmmc._native.host cimport check_status
from hmmc._native.library cimport *


cdef struct Buffers:
    # The buffers that one job holds. Cheaper than memoryviews, which matters to a 20-step call.
    Py_buffer views[24]
    int count


cdef inline Py_buffer *hold(Buffers *held, array, int flags) except NULL:
    PyObject_GetBuffer(array, &held.views[held.count], flags)
    held.count += 1
    return &held.views[held.count - 1]


cdef inline void release(Buffers *held) noexcept:
    while held.count:
        held.count -= 1
        PyBuffer_Release(&held.views[held.count])


cdef inline char kind_of(const Py_buffer *view) noexcept:
    """b"f" for a native float, b"i" for a signed integer, b"u" for a byte, else 0."""
    cdef int one = 1
    cdef char order = view.format[0], native = b"<" if (<char *>&one)[0] else b">"
    cdef const char *format = view.format + (order in b"@=" or order == native)
    cdef char code = format[0]
    if not code or format[1] or <size_t>view.buf % view.itemsize:
        return 0
    return b"f" if code in b"fd" else b"i" if code in b"bhilq" else b"u" if code == b"B" else 0


cdef inline int hold_flat(Buffers *held, array, char kind, size_t itemsize, size_t count, bint writes,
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


cdef inline int hold_values(Buffers *held, values, hmmc_data *data) except -1:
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


cdef inline void *data_of(array) except NULL:
    """The memory of an array that we have just made, and that nobody else holds."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    PyBuffer_Release(&view)
    return view.buf


cdef inline int require_fit(bint fits) except -1:
    return 0 if fits else check_status(HMMC_BAD_ARGUMENT)


cdef inline int hold_objects(array, Py_buffer *view) except -1:
    require_fit(array.dtype.kind == "O" and array.ndim == 1)
    return PyObject_GetBuffer(array, view, PyBUF_STRIDES)


cdef inline PyObject *object_at(const Py_buffer *view, Py_ssize_t row) noexcept:
    cdef PyObject *item
    memcpy(&item, <char *>view.buf + row * view.strides[0], sizeof(item))
    return item if item else <PyObject *>None

"""Numbers the distinct items of a column from 0, as they first appear, at a few nanoseconds a
row."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from hmmc._native.buffers cimport data_of, hold_objects, object_at, release, require_fit

import numpy as np

cdef object empty_array = np.empty

cdef extern from *:
    """
    #define GOLDEN_RATIO 0x9E3779B97F4A7C15u
    """
    const uint64_t GOLDEN_RATIO
    Py_ssize_t count_references "Py_REFCNT"(PyObject *)


cdef struct Key:
    # With its size, these two are the whole of an item of up to 16 bytes. Beyond, `rest` is a hash.
    uint64_t head, rest


cdef struct Slot:
    Key key
    const char *item
    uint32_t size  # One more than the item's, and 0 in an empty slot.
    int32_t number


cdef inline uint64_t word_at(const char *item, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, item, size)
    return word


cdef uint64_t hash_of_rest(const char *item, size_t size) noexcept nogil:
    cdef uint64_t mixed = 0
    cdef size_t first = 8
    while first + 8 < size:
        mixed = (mixed ^ word_at(item + first, 8)) * GOLDEN_RATIO
        mixed ^= mixed >> 29
        first += 8
    return mixed ^ word_at(item + size - 8, 8)


cdef inline Key key_of(const char *item, size_t size) noexcept nogil:
    cdef Key key
    key.head = key.rest = 0
    if size > 8:
        key.head = word_at(item, 8)
        key.rest = word_at(item + size - 8, 8) if size <= 16 else hash_of_rest(item, size)
    elif size >= 4:
        key.head = word_at(item, 4) | word_at(item + size - 4, 4) << 32
    elif size:
        key.head = <uint8_t>item[0] | <uint8_t>item[size >> 1] << 8 | <uint8_t>item[size - 1] << 16
    return key


cdef inline bint has_key(const Slot *slot, Key key, size_t size) noexcept nogil:
    return not (slot.key.head ^ key.head) | (slot.key.rest ^ key.rest) | (slot.size ^ (size + 1))


@cython.final
cdef class Numbering:
    """A hash table of strings of bytes, which must stay where they are while it is in use."""

    cdef Slot *slots
    cdef size_t n_slots, n_used, shift
    cdef list firsts  # The row where each number first appears.

    def __cinit__(self):
        self.firsts = []
        self.resize(5)

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef inline Slot *home_of(self, Key key) noexcept:
        cdef uint64_t mixed = key.rest * GOLDEN_RATIO
        return self.slots + ((key.head ^ mixed ^ mixed >> 32) * GOLDEN_RATIO >> self.shift)

    cdef Slot *find(self, Key key, const char *item, size_t size) noexcept:
        """The item's slot, or the empty one where it belongs."""
        cdef Slot *slot = self.home_of(key)
        while slot.size and not (
                has_key(slot, key, size) and (size <= 16 or not memcmp(item, slot.item, size))):
            slot = self.slots + ((slot - self.slots + 1) & (self.n_slots - 1))
        return slot

    cdef int resize(self, size_t bits) except -1:
        cdef Slot *old = self.slots
        cdef size_t k, n_old = self.n_slots
        cdef Slot *slots = <Slot *>PyMem_Calloc(<size_t>1 << bits, sizeof(Slot))
        if not slots:
            raise MemoryError
        self.slots, self.n_slots, self.shift = slots, <size_t>1 << bits, 64 - bits
        for k in range(n_old):
            if old[k].size:
                self.find(old[k].key, old[k].item, old[k].size - 1)[0] = old[k]
        PyMem_Free(old)
        return 0

    cdef int fill(self, Slot *slot, Key key, const char *item, size_t size, int32_t number) except -1:
        if size >= INT32_MAX or self.n_used >= INT32_MAX - 1:
            raise ValueError("a column has over 2 billion different values, or one that is as long")
        slot.key, slot.item, slot.size, slot.number = key, item, <uint32_t>size + 1, number
        self.n_used += 1
        # A collision costs a mispredicted branch, so a table that the cache holds is kept sparse.
        if self.n_used * (6 if self.n_slots < 2**15 else 2) > self.n_slots:
            self.resize(66 - self.shift if self.n_slots < 2**15 else 65 - self.shift)
        return 0

    cdef int32_t new_number(self, Py_ssize_t row) except -1:
        self.firsts.append(row)
        return <int32_t>len(self.firsts) - 1

    cdef inline int32_t number_of(self, Key key, const char *item, size_t size, Py_ssize_t row) except -1:
        cdef Slot *slot = self.home_of(key)
        if size <= 16 and has_key(slot, key, size):
            return slot.number
        return self.search(key, item, size, row)

    cdef int32_t search(self, Key key, const char *item, size_t size, Py_ssize_t row) except -1:
        cdef Slot *slot = self.find(key, item, size)
        cdef int32_t number = slot.number if slot.size else self.new_number(row)
        if not slot.size:
            self.fill(slot, key, item, size, number)
        return number

    cdef inline int32_t number_of_object(self, PyObject *item, dict seen) except -1:
        """Tokens are mostly the same few objects, so their addresses are looked up first."""
        cdef Slot *slot = self.home_of(Key(<size_t>item, 0))
        return slot.number if slot.key.head == <size_t>item else self.search_object(item, seen)

    cdef int32_t search_object(self, PyObject *item, dict seen) except -1:
        cdef Key key = Key(<size_t>item, 0)
        cdef Slot *slot = self.find(key, NULL, 0)
        if slot.size:
            return slot.number
        cdef bint may_return = count_references(item) > 1 and self.n_used < 2**17
        token = <object>item
        number = seen.get(token)
        if number is None:
            number = seen[token] = len(seen)
        if may_return:
            self.fill(slot, key, NULL, 0, number)
        return number


def number_by_bits(column):
    """Each row's number, and the row where each number first appears. Equal means in every bit."""
    cdef Numbering table = Numbering()
    cdef Py_buffer view
    cdef Py_ssize_t t
    numbers = empty_array(len(column), np.int32)
    cdef int32_t *out = <int32_t *>data_of(numbers)
    PyObject_GetBuffer(column, &view, PyBUF_STRIDES)
    cdef const char *item
    cdef size_t size = view.itemsize
    try:
        require_fit(view.ndim == 1 and view.shape[0] == len(numbers))
        for t in range(view.shape[0]):
            item = <const char *>view.buf + t * view.strides[0]
            if size == 8:
                out[t] = table.number_of(Key(word_at(item, 8), 0), item, 8, t)
            else:
                out[t] = table.number_of(key_of(item, size), item, size, t)
    finally:
        PyBuffer_Release(&view)
    return numbers, table.firsts


def number_objects(list parts not None, Py_ssize_t n_rows):
    """For lists or vectors of objects, end to end: each row's number, and each number's object."""
    cdef Numbering table = Numbering()
    cdef dict seen = {}
    cdef Py_ssize_t t, row = 0, count
    cdef Py_buffer view
    numbers = empty_array(n_rows, np.int32)
    cdef int32_t *out = <int32_t *>data_of(numbers)
    for part in parts:
        count = len(part)
        require_fit(row + count <= n_rows)
        if type(part) is list:
            with cython.critical_section(part):
                for t in range(count):
                    if t >= PyList_GET_SIZE(part):  # A token's own __hash__ could shorten it.
                        require_fit(False)
                    out[row + t] = table.number_of_object(PyList_GET_ITEM(part, t), seen)
        else:
            hold_objects(part, &view)
            try:
                for t in range(count):
                    out[row + t] = table.number_of_object(object_at(&view, t), seen)
            finally:
                PyBuffer_Release(&view)
        row += count
    require_fit(row == n_rows)
    return numbers, list(seen)


# Numbers a column of text in place, through Arrow's C stream interface, which pandas and polars both offer. Making a Python string of each row would cost many times the inference.

# The layouts of these three are fixed by Arrow's specification.
cdef struct ArrowSchema:
    const char *format
    const char *name
    const char *metadata
    int64_t flags, n_children
    void *children
    void *dictionary
    void (*release)(ArrowSchema *) noexcept
    void *private_data


cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const char **buffers
    void *children
    void *dictionary
    void (*release)(ArrowArray *) noexcept
    void *private_data


cdef struct ArrowStream:
    int (*get_schema)(ArrowStream *, ArrowSchema *) noexcept
    int (*get_next)(ArrowStream *, ArrowArray *) noexcept
    void *get_last_error
    void *release
    void *private_data


@cython.final
cdef class TextChunk:
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)


cdef inline const char *text_at(const char **buffers, char form, int64_t k, size_t *size) noexcept:
    cdef const int32_t *narrow = <const int32_t *>buffers[1]
    cdef const int64_t *wide = <const int64_t *>buffers[1]
    if form == b"U":
        size[0] = wide[k + 1] - wide[k]
        return buffers[2] + wide[k]
    if form == b"u":
        size[0] = narrow[k + 1] - narrow[k]
        return buffers[2] + narrow[k]
    narrow += 4 * k  # A view: the size, then the text itself, or a prefix, a buffer and an offset.
    size[0] = narrow[0]
    return <const char *>(narrow + 1) if narrow[0] <= 12 else buffers[2 + narrow[2]] + narrow[3]


def number_text(capsule, Py_ssize_t n_rows):
    """Like `number_by_bits`, with one number for all nulls. None if the stream is not of text."""
    cdef ArrowStream *stream = <ArrowStream *>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    if not stream.release or stream.get_schema(stream, &schema):
        return None
    try:
        name = <bytes>schema.format
    finally:
        schema.release(&schema)
    if name not in (b"u", b"U", b"vu"):
        return None

    cdef Numbering table = Numbering()
    cdef TextChunk chunk
    cdef char form = name[0]
    cdef int32_t null = -1
    cdef int64_t k, row = 0
    cdef size_t size
    cdef const char *text
    cdef const char *valid
    numbers, chunks = empty_array(n_rows, np.int32), []  # The table points into every chunk.
    cdef int32_t *out = <int32_t *>data_of(numbers)
    while True:
        chunk = TextChunk()
        chunks.append(chunk)
        if stream.get_next(stream, &chunk.array):
            return None
        if not chunk.array.release:
            return (numbers, table.firsts) if row == n_rows else None
        require_fit(row + chunk.array.length <= n_rows)
        valid = chunk.array.buffers[0] if chunk.array.null_count else NULL
        for k in range(chunk.array.offset, chunk.array.offset + chunk.array.length):
            if valid and not valid[k >> 3] >> (k & 7) & 1:
                null = table.new_number(row) if null < 0 else null
                out[row] = null
            else:
                text = text_at(chunk.array.buffers, form, k, &size)
                out[row] = table.number_of(key_of(text, size), text, size, row)
            row += 1

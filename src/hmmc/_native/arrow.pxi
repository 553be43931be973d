# Numbers a column of text in place, through Arrow's C stream interface, which pandas and polars
# both offer. Making a Python string of each row would cost many times the inference.

from cpython.pycapsule cimport PyCapsule_GetPointer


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

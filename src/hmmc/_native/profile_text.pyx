"""The lines of a HMMER3 text file, and the table of numbers that is most of it."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memchr, memcmp, memcpy

cdef enum:
    MAX_LINE_LENGTH = 1_000_000
    BLOCK_LENGTH = 1 << 16
    MAX_EXACT_DIGITS = 15

cdef double POWERS_OF_TEN[MAX_EXACT_DIGITS + 1]
for _power in range(MAX_EXACT_DIGITS + 1):
    POWERS_OF_TEN[<int>_power] = 10**_power


cdef inline bint is_space(char c) noexcept:
    return c == c' ' or c'\t' <= c <= c'\r'


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef double unusual_number(str word) except? -1:
    """float() alone would also take 'nan', '1_0' and the digits of other scripts."""
    if word == "*":
        return INFINITY
    try:
        if not word.strip("0123456789.-+eE"):
            return float(word)
    except ValueError:
        pass
    raise ValueError(f"expected a number or '*', found {word!r:.40}")


@cython.final
cdef class Lines:
    """The lines that are neither blank nor comments. `number` is the one an error concerns."""

    cdef public Py_ssize_t number
    cdef object file
    cdef bytes block
    cdef const char *start  # of the line at hand, which ends with a line break at `end`
    cdef const char *end
    cdef const char *next  # its first character that has not been taken
    cdef Py_ssize_t n_used  # of the block

    def __cinit__(self, file):
        self.file, self.block = file, b""

    cdef bint advance(self) except -1:
        """Goes to the first word of the next line, if there is one."""
        cdef Py_ssize_t n_left
        while True:
            self.number += 1
            while True:
                self.start = <const char *>self.block + self.n_used
                n_left = len(self.block) - self.n_used
                self.end = <const char *>memchr(self.start, c'\n', n_left)
                if (self.end - self.start if self.end else n_left) > MAX_LINE_LENGTH:
                    raise ValueError(f"the line is longer than {MAX_LINE_LENGTH:,} bytes")
                if self.end:
                    break
                rest, more = self.block[self.n_used:], self.file.read(BLOCK_LENGTH).encode()
                if not rest and not more:
                    return False
                self.block, self.n_used = rest + (more or b"\n"), 0
            self.n_used += self.end + 1 - self.start
            self.next = self.start
            if self.skip_space() and self.next[0] != c'#':
                return True

    cdef int require(self, expected) except -1:
        if not self.advance():
            raise ValueError(f"expected {expected}, but the file ends")
        return 0

    cdef inline bint skip_space(self) noexcept:
        """Whether the line has another word."""
        cdef const char *at = self.next
        while at < self.end and is_space(at[0]):
            at += 1
        self.next = at
        return at < self.end

    cdef str word(self):
        cdef const char *first = self.next
        while not is_space(self.next[0]):
            self.next += 1
        return PyUnicode_DecodeUTF8(first, self.next - first, NULL)

    cdef bint is_at_number(self, Py_ssize_t number) noexcept:
        """Takes the next word if it is this number."""
        cdef const char *at = self.next
        cdef Py_ssize_t found = 0
        while is_digit(at[0]) and found < number:
            found, at = 10 * found + (at[0] - c'0'), at + 1
        if found != number or not is_space(at[0]):
            return False
        self.next = at
        return True

    cdef str rest(self):
        return PyUnicode_DecodeUTF8(self.next, self.end - self.next, NULL)

    cdef Py_ssize_t count_words(self, const char *at) noexcept:
        cdef Py_ssize_t count = 0
        while at < self.end:
            count += not is_space(at[0]) and is_space(at[1])
            at += 1
        return count

    cdef bint numbers(self, double *values, Py_ssize_t count) except -1:
        """Whether the line had so many. A short decimal is one exact integer over another."""
        cdef const char *at
        cdef const char *point
        cdef Py_ssize_t i, n_digits
        cdef size_t digits
        for i in range(count):
            if not self.skip_space():
                return False
            at, digits = self.next, 0
            while is_digit(at[0]):
                digits, at = 10 * digits + (at[0] - c'0'), at + 1
            n_digits = at - self.next
            at = point = at + (at[0] == c'.')
            while is_digit(at[0]):
                digits, at = 10 * digits + (at[0] - c'0'), at + 1
            n_digits += at - point
            if is_space(at[0]) and 0 < n_digits <= MAX_EXACT_DIGITS:
                values[i], self.next = <int64_t>digits / POWERS_OF_TEN[at - point], at
            else:
                values[i] = unusual_number(self.word())
        return True

    cdef int row(self, double *values, Py_ssize_t count, what) except -1:
        cdef const char *first = self.next
        if not self.numbers(values, count) or self.skip_space():
            raise ValueError(f"expected {count} {what}, found {self.count_words(first)} fields")
        return 0

    cdef int match_row(self, double *values, Py_ssize_t count, list fields) except -1:
        cdef const char *first = self.next
        cdef list texts
        cdef bint is_whole = self.numbers(values, count)
        if not is_whole or self.count_words(self.next) != len(fields):
            raise ValueError(
                f"expected {count} match emissions and {len(fields)} annotations after the "
                f"node's number, found {self.count_words(first)} fields"
            )
        for name, texts in fields:
            self.skip_space()
            text = self.word()
            if texts is not None:
                texts.append(checked_field(name, text))
        return 0

    def take_if_any(self):
        while self.advance():
            if line := self.rest().strip():
                return line

    def take(self, expected):
        line = self.take_if_any()
        if line is None:
            raise ValueError(f"expected {expected}, but the file ends")
        return line

    def take_nodes(
        self,
        double[:, ::1] match,
        double[:, ::1] insert,
        double[:, ::1] transitions,
        int64_t[:, ::1] line_numbers,
        list fields not None,
    ):
        """Fills the tables with negative logs, a row for each node from 0. Row 0 of `match` gets
        the COMPO line, and the result is whether there is one.

        `fields` has a pair for each annotation: its name, and a list for its texts or None.
        """
        cdef Py_ssize_t node, length, n_nodes = match.shape[0] - 1, width = match.shape[1]
        if not (
            n_nodes + 1 == insert.shape[0] == transitions.shape[0] == line_numbers.shape[0]
            and insert.shape[1] == width and line_numbers.shape[1] == 3
        ):
            raise ValueError("the tables do not fit together")
        self.require("insert emissions")
        cdef const char *first = self.next
        cdef bint has_composition = self.word().upper() == "COMPO"
        if has_composition:
            self.row(&match[0, 0], width, "numbers after COMPO")
            self.require("insert emissions")
        else:
            self.next = first
        cdef bytes usual = b""  # most rows of insert emissions are the same
        for node in range(n_nodes + 1):
            if node:
                if not self.advance():
                    raise ValueError(f"expected node {node}, but the file ends")
                if not self.is_at_number(node):
                    found = self.word()
                    raise ValueError(f"expected node {node} of {n_nodes}, found {found!r:.40}")
                self.match_row(&match[node, 0], width, fields)
                line_numbers[node - 1, 0] = self.number
                self.require("insert emissions")
            length = self.end - self.start
            if length == len(usual) and not memcmp(self.start, <char *>usual, length):
                memcpy(&insert[node, 0], &insert[node - 1, 0], width * sizeof(double))
            else:
                usual = self.start[:length]
                self.row(&insert[node, 0], width, "insert emissions")
            line_numbers[node, 1] = self.number
            self.require("transitions")
            self.row(&transitions[node, 0], transitions.shape[1], "transitions")
            line_numbers[node, 2] = self.number
        return has_composition


cdef str checked_field(str name, str text):
    cdef Py_UCS4 letter
    if name == "MAP":
        for letter in text:
            if not "0" <= letter <= "9" or len(text) > 9:
                raise ValueError(f"the MAP field must be a column number, not {text!r:.40}")
    elif len(text) != 1 or not "!" <= text[0] <= "~":
        raise ValueError(f"the {name} field must be one character, not {text!r:.40}")
    return text

"""Numbers the features of tokens that are dicts, or lists of strings.

A feature's name is the path to it: {"word": "the"} has the feature ("word", "the"). The paths form
a tree, whose branches lie in one hash table with their keys inside. A look-up is then one miss of
the cache, and many wait for memory together.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.unicode cimport (
    PyUnicode_DATA, PyUnicode_FromKindAndData, PyUnicode_FromObject, PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
)
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from hmmc._native.buffers cimport data_of

import operator
from collections.abc import Mapping

import numpy as np

from hmmc.errors import BadRowError


cdef extern from "simd/vector.h":
    void PREFETCH(const void *)


cdef enum:
    MOST_DEPTH = 32
    MOST_WAITING = 128
    ROOT = 1
    UNKNOWN = 0  # As a node: no feature has this path.

cdef double most_value = 1e100
MOST_VALUE = most_value
cdef uint64_t salt = <uint64_t><int64_t>hash("hmmc")  # So that no data can be made to collide.


cdef struct Branch:
    # Up to 15 bytes of text, and in the last byte their count and kind. Any other key has its
    # number among the long keys in the first word, and a last byte of 0.
    uint64_t key[2]
    int32_t parent, node  # The parent is UNKNOWN in an empty slot.
    int32_t feature, padding  # The feature whose name ends here, or -1.


cdef struct Leaf:
    Branch branch
    double value
    Py_ssize_t row


cdef inline size_t hash_of(const Branch *branch) noexcept:
    cdef uint64_t mixed = (branch.key[0] ^ salt) * 0x9E3779B97F4A7C15ULL + <uint64_t>branch.parent
    mixed = (mixed ^ mixed >> 32 ^ branch.key[1]) * 0xD6E8FEB86659FD93ULL
    return ((mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL) >> 28


cdef object plain(key):
    """A part of a name, as the built-in type that a file can hold."""
    if isinstance(key, str):
        return PyUnicode_FromObject(key)
    if isinstance(key, bytes):
        return bytes(key)
    if not hasattr(key, "__index__"):
        raise TypeError(f"a feature's name must be text, bytes or a whole number, not {key!r}")
    return operator.index(key)


@cython.final
cdef class Vocabulary:
    """`names` lists the features. Threads may share it as long as none of them learns."""

    cdef Branch *slots
    cdef size_t mask
    cdef dict long_numbers
    cdef list long_keys, paths  # A path for each node.
    cdef readonly list names

    def __cinit__(self, names=()):
        cdef Branch branch
        self.long_numbers, self.long_keys, self.paths, self.names = {}, [], [None, ()], []
        self.resize(64)
        for number, name in enumerate(names):
            path = name if isinstance(name, (tuple, list)) else (name,)
            if not 0 < len(path) <= MOST_DEPTH + 1:
                raise ValueError(f"feature_names has {name!r}, which is no path to a feature")
            self.aim(&branch, ROOT, path[0], True)
            for key in path[1:]:
                self.aim(&branch, self.find(&branch, True).node, key, True)
            if self.feature_at(&branch, True) != number:
                raise ValueError(f"feature_names has {name!r} twice")

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef inline int aim(self, Branch *branch, int32_t parent, key, bint learns) except -1:
        """Sets the parent and the key. The parent is UNKNOWN if no such branch can exist."""
        cdef uint64_t k, low = 0, high, size = 16
        cdef const uint8_t *text
        branch.key[0], branch.key[1], branch.parent = 0, 0, parent
        if type(key) is not str:
            key = plain(key)
        if type(key) is str:
            size = PyUnicode_GET_LENGTH(key) * PyUnicode_KIND(key)
        if size < 16:
            text, high = <const uint8_t *>PyUnicode_DATA(key), (size | PyUnicode_KIND(key) << 4) << 56
            for k in range(min(size, 8)):
                low |= <uint64_t>text[k] << 8 * k
            for k in range(8, size):
                high |= <uint64_t>text[k] << 8 * (k - 8)
            branch.key[0], branch.key[1] = low, high
            return 0
        number = self.long_numbers.get(key)
        if number is None and learns:
            number = self.long_numbers[key] = len(self.long_keys)
            self.long_keys.append(key)
        if number is None:
            branch.parent = UNKNOWN
        else:
            branch.key[0] = number
        return 0

    cdef object key_of(self, const Branch *branch):
        cdef int k, kind = branch.key[1] >> 60, size = branch.key[1] >> 56 & 15
        cdef uint32_t text[4]
        if not kind:
            return self.long_keys[branch.key[0]]
        for k in range(size):
            (<uint8_t *>text)[k] = <uint8_t>(branch.key[k // 8] >> 8 * (k % 8))
        return PyUnicode_FromKindAndData(kind, text, size // kind)

    cdef inline Branch *slot_of(self, const Branch *branch) noexcept:
        """The slot that holds the branch, or the empty one that would."""
        cdef size_t place = hash_of(branch) & self.mask
        cdef Branch *slot = &self.slots[place]
        while slot.parent != UNKNOWN and (
                (slot.key[0] ^ branch.key[0]) | (slot.key[1] ^ branch.key[1])
                | <uint64_t>(slot.parent ^ branch.parent)):
            place = (place + 1) & self.mask
            slot = &self.slots[place]
        return slot

    cdef int resize(self, size_t n_slots) except -1:
        cdef Branch *old = self.slots
        cdef Branch *slots = <Branch *>PyMem_Calloc(n_slots, sizeof(Branch))
        cdef size_t place, n_old = self.mask + 1 if old else 0
        if not slots:
            raise MemoryError
        self.slots, self.mask = slots, n_slots - 1
        for place in range(n_old):
            if old[place].parent != UNKNOWN:
                self.slot_of(&old[place])[0] = old[place]
        PyMem_Free(old)
        return 0

    cdef inline Branch *find(self, const Branch *branch, bint learns) except NULL:
        """Its slot, which is empty if the branch is new and is not to be learned."""
        cdef Branch *slot = self.slot_of(branch)
        return self.add(branch) if learns and slot.parent == UNKNOWN else slot

    cdef Branch *add(self, const Branch *branch) except NULL:
        cdef size_t node = len(self.paths)
        if node == INT32_MAX:
            raise ValueError(f"there are more than {INT32_MAX:,} features")
        if 2 * node > self.mask:
            self.resize(2 * (self.mask + 1))
        self.paths.append((*self.paths[branch.parent], self.key_of(branch)))
        cdef Branch *slot = self.slot_of(branch)
        slot[0] = branch[0]
        slot.node, slot.feature = <int32_t>node, -1
        return slot

    cdef inline int32_t feature_at(self, const Branch *branch, bint learns) except -2:
        cdef Branch *slot = self.find(branch, learns)
        if learns and slot.feature < 0:
            path = self.paths[slot.node]
            self.names.append(path if len(path) > 1 else path[0])
            slot.feature = len(self.names) - 1
        return -1 if slot.parent == UNKNOWN else slot.feature

    def read(self, sequences, Py_ssize_t n_tokens, bint learns):
        """The tokens as the starts, columns and values of a sparse matrix with a row for each.

        Unless it `learns`, it leaves out the features that it does not know.
        """
        cdef Reading reading = Reading.__new__(Reading)
        cdef Py_ssize_t row
        starts = np.zeros(n_tokens + 1, np.int64)
        reading.sizes = <int64_t *>data_of(starts) + 1
        reading.vocabulary, reading.learns, reading.path = self, learns, [None] * MOST_DEPTH
        for sequence in sequences:
            for token in sequence:
                if reading.row == n_tokens:
                    raise ValueError("the sequences grew while they were being read")
                try:
                    reading.read_items(token, ROOT, 0)
                except (TypeError, ValueError, OverflowError) as error:
                    raise BadRowError(reading.row, str(error)) from None
                reading.row += 1
                PyErr_CheckSignals()
        reading.look_up()
        for row in range(1, n_tokens):
            reading.sizes[row] += reading.sizes[row - 1]
        features, values = np.empty(reading.count, np.int32), np.empty(reading.count)
        if reading.count:
            memcpy(data_of(features), reading.features, reading.count * sizeof(int32_t))
            memcpy(data_of(values), reading.values, reading.count * sizeof(double))
        return starts, features, values


@cython.final
cdef class Reading:
    cdef Vocabulary vocabulary
    cdef bint learns
    cdef list path  # The keys that lead to the value in hand, for errors.
    cdef Leaf waiting[MOST_WAITING]
    cdef Py_ssize_t row
    cdef int64_t *sizes  # Of each token.
    cdef int32_t *features
    cdef double *values
    cdef size_t n_waiting, count, room

    def __dealloc__(self):
        PyMem_Free(self.features)
        PyMem_Free(self.values)

    cdef int grow(self) except -1:
        cdef size_t room = 2 * self.room + 4 * MOST_WAITING
        cdef void *features = PyMem_Realloc(self.features, room * sizeof(int32_t))
        self.features = <int32_t *>features if features else self.features
        cdef void *values = PyMem_Realloc(self.values, room * sizeof(double))
        self.values = <double *>values if values else self.values
        if not features or not values:
            raise MemoryError
        self.room = room
        return 0

    cdef int look_up(self) except -1:
        cdef size_t k
        cdef int32_t feature
        if self.count + self.n_waiting > self.room:
            self.grow()
        for k in range(self.n_waiting):
            feature = self.vocabulary.feature_at(&self.waiting[k].branch, self.learns)
            if feature >= 0:
                self.features[self.count], self.values[self.count] = feature, self.waiting[k].value
                self.sizes[self.waiting[k].row] += 1
                self.count += 1
        self.n_waiting = 0
        return 0

    cdef int note(self, int32_t parent, key, double value) except -1:
        cdef Leaf *leaf = &self.waiting[self.n_waiting]
        self.vocabulary.aim(&leaf.branch, parent, key, self.learns)
        PREFETCH(&self.vocabulary.slots[hash_of(&leaf.branch) & self.vocabulary.mask])
        leaf.value, leaf.row = value, self.row
        self.n_waiting += 1
        return self.look_up() if self.n_waiting == MOST_WAITING else 0

    cdef int32_t enter(self, int32_t parent, key) except -1:
        cdef Branch branch
        self.vocabulary.aim(&branch, parent, key, self.learns)
        return self.vocabulary.find(&branch, self.learns).node

    cdef int refuse(self, key, value, int depth, kind, rule) except -1:
        name = (*self.path[:depth], key) if depth else key
        raise kind(
            f"the feature {name!r} is {value!r}, but must be {rule}. "
            "Leave a feature out where it is missing"
        )

    cdef int read_value(self, int32_t parent, key, value, int depth) except -1:
        cdef double number
        if isinstance(value, (str, bytes)):
            return self.note(self.enter(parent, key), value, 1)
        if value is True or value is False:
            return self.note(parent, key, value is True)
        if not isinstance(value, (float, int)):
            if isinstance(value, np.ndarray) and value.ndim:
                is_text = value.dtype.kind in "USO"
                value = value.tolist() if is_text else dict(enumerate(value.tolist()))
            if isinstance(value, (dict, list, set, frozenset, tuple, Mapping)):
                self.path[depth] = key
                return self.read_items(value, self.enter(parent, key), depth + 1)
            if not hasattr(value, "__float__"):
                self.refuse(key, value, depth, TypeError, "text, a number, a dict or a list")
        number = value
        if not fabs(number) <= most_value:
            self.refuse(key, number, depth, ValueError, f"a number within {most_value:g} of 0")
        return self.note(parent, key, number)

    cdef int read_items(self, items, int32_t node, int depth) except -1:
        if depth >= MOST_DEPTH:
            raise ValueError(f"its features are nested more than {<int>MOST_DEPTH} deep")
        if type(items) is not dict and type(items) is not list:
            if isinstance(items, Mapping):
                items = dict(items)
            elif isinstance(items, (set, frozenset)):
                items = sorted(items, key=repr)  # Their own order differs from run to run.
            elif not isinstance(items, (list, tuple, np.ndarray)):
                raise TypeError(f"a token's features are a dict or a list, not {items!r:.60}")
        if type(items) is dict:
            for key, value in (<dict>items).items():
                self.read_value(node, key, value, depth)
            return 0
        for key in items:
            if not isinstance(key, (str, bytes)):
                raise TypeError(f"a list of features holds strings, not {key!r:.60}")
            self.note(node, key, 1)
        return 0

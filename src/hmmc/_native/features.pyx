"""Numbers the features of tokens that are dicts, or lists of strings.

A feature's name is the path to it: {"word": "the"} has the feature ("word", "the"). Names are kept
as a tree of dicts, so reading joins no text, and hashes none twice.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_FromObject
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from hmmc._native.buffers cimport data_of

import operator
from collections.abc import Mapping

import numpy as np

from hmmc.errors import BadRowError

cdef int MOST_DEPTH = 32
cdef double most_value = 1e100
MOST_VALUE = most_value


@cython.final
@cython.no_gc
cdef class Node:
    cdef Py_ssize_t number  # Of the feature with this name, or -1.
    cdef dict children


cdef inline Node new_node():
    cdef Node node = Node.__new__(Node)
    node.number = -1
    return node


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

    cdef Node root
    cdef readonly list names

    def __init__(self, names=()):
        cdef Node node
        self.root, self.names = new_node(), []
        for name in names:
            path = name if isinstance(name, (tuple, list)) else (name,)
            node, path = self.root, tuple([plain(key) for key in path])
            for key in path:
                node = child_of(node, key, True)
            if node.number >= 0 or not path:
                raise ValueError(f"feature_names has {name!r} twice, or it is empty")
            self.add(node, path)

    cdef int add(self, Node node, tuple path) except -1:
        if len(self.names) == INT32_MAX:
            raise ValueError(f"there are more than {INT32_MAX:,} features")
        node.number = len(self.names)
        self.names.append(path if len(path) > 1 else path[0])
        return 0

    def read(self, sequences, Py_ssize_t n_tokens, bint learns):
        """The tokens as the starts, columns and values of a sparse matrix with a row for each.

        Unless it `learns`, it leaves out the features that it does not know.
        """
        cdef Reading reading = Reading.__new__(Reading)
        cdef Py_ssize_t row = 0
        starts = np.zeros(n_tokens + 1, np.int64)
        cdef int64_t *stops = <int64_t *>data_of(starts) + 1
        reading.vocabulary, reading.learns, reading.path = self, learns, [None] * (MOST_DEPTH + 1)
        try:
            for sequence in sequences:
                for token in sequence:
                    if row == n_tokens:
                        raise ValueError("the sequences grew while they were being read")
                    reading.read_items(token, self.root, 0)
                    stops[row] = reading.count
                    row += 1
                    PyErr_CheckSignals()
        except (TypeError, ValueError, OverflowError) as error:
            raise BadRowError(min(row, n_tokens - 1), str(error)) from None
        if row < n_tokens:
            raise ValueError("the sequences shrank while they were being read")
        features, values = np.empty(reading.count, np.int32), np.empty(reading.count)
        if reading.count:
            memcpy(data_of(features), reading.features, reading.count * sizeof(int32_t))
            memcpy(data_of(values), reading.values, reading.count * sizeof(double))
        return starts, features, values


cdef inline Node child_of(Node node, key, bint learns):
    """None for what is unknown, and is not to be learned."""
    cdef Node child = None
    if node is not None and node.children is not None:
        child = <Node>node.children.get(key)
    if child is None and type(key) is not str:
        key = plain(key)
    if child is None and learns:
        if node.children is None:
            node.children = {}
        child = node.children.setdefault(key, new_node())
    return child


@cython.final
cdef class Reading:
    cdef Vocabulary vocabulary
    cdef bint learns
    cdef list path  # The keys that lead to the value in hand.
    cdef int32_t *features
    cdef double *values
    cdef size_t count, room

    def __dealloc__(self):
        PyMem_Free(self.features)
        PyMem_Free(self.values)

    cdef int grow(self) except -1:
        cdef size_t room = 2 * self.room + 512
        cdef void *features = PyMem_Realloc(self.features, room * sizeof(int32_t))
        self.features = <int32_t *>features if features else self.features
        cdef void *values = PyMem_Realloc(self.values, room * sizeof(double))
        self.values = <double *>values if values else self.values
        if not features or not values:
            raise MemoryError
        self.room = room
        return 0

    cdef object name(self, int depth):
        return tuple(self.path[:depth]) if depth > 1 else self.path[0]

    cdef inline int note(self, Node node, int depth, double value) except -1:
        if not fabs(value) <= most_value:
            raise ValueError(
                f"the feature {self.name(depth)!r} is {value}, but must be a number between "
                f"-{most_value:g} and {most_value:g}. Leave a feature out where it is missing"
            )
        if node is None or (node.number < 0 and not self.learns):
            return 0
        if node.number < 0:
            self.vocabulary.add(node, tuple([plain(key) for key in self.path[:depth]]))
        if self.count == self.room:
            self.grow()
        self.features[self.count], self.values[self.count] = <int32_t>node.number, value
        self.count += 1
        return 0

    cdef inline Node enter(self, Node node, key, int depth):
        self.path[depth] = key
        return child_of(node, key, self.learns)

    cdef int read_value(self, value, Node node, int depth) except -1:
        if value is True or value is False:
            return self.note(node, depth, value is True)
        if isinstance(value, (str, bytes)):
            return self.note(self.enter(node, value, depth), depth + 1, 1)
        if isinstance(value, (float, int)):
            return self.note(node, depth, value)
        if isinstance(value, (dict, list, set, frozenset, tuple, Mapping)):
            return self.read_items(value, node, depth)
        if isinstance(value, np.ndarray) and value.ndim:
            is_text = value.dtype.kind in "USO"
            return self.read_items(
                value.tolist() if is_text else dict(enumerate(value.tolist())), node, depth)
        try:
            number = float(value)
        except TypeError:
            raise TypeError(
                f"the feature {self.name(depth)!r} is {value!r}, but must be text, a number, a "
                "dict or a list of strings. Leave a feature out where it is missing"
            ) from None
        return self.note(node, depth, number)

    cdef int read_items(self, items, Node node, int depth) except -1:
        if depth >= MOST_DEPTH:
            raise ValueError(f"its features are nested more than {MOST_DEPTH} deep")
        if type(items) is not dict and type(items) is not list:
            if isinstance(items, Mapping):
                items = dict(items)
            elif isinstance(items, (set, frozenset)):
                items = sorted(items, key=repr)  # Their own order differs from run to run.
            elif not isinstance(items, (list, tuple, np.ndarray)):
                raise TypeError(f"a token's features are a dict or a list, not {items!r:.60}")
        if type(items) is dict:
            for key, value in (<dict>items).items():
                self.read_value(value, self.enter(node, key, depth), depth + 1)
            return 0
        for key in items:
            if not isinstance(key, (str, bytes)):
                raise TypeError(f"a list of features holds strings, not {key!r:.60}")
            self.note(self.enter(node, key, depth), depth + 1, 1)
        return 0

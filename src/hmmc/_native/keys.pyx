"""Gives each stream's id a slot. The slots in use are always those from 0 to the count.

Integers go in an open hash table, with the key beside its slot so that a look-up reads one place.
Other ids go in a dict. The owner's lock must be held through every call.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from hmmc._native.buffers cimport data_of, require_fit

import os

import numpy as np

cdef object empty_array = np.empty, INT64 = np.dtype(np.int64)

cdef extern from *:
    """
    #define FIRST_MIXER 0xbf58476d1ce4e5b9u
    #define SECOND_MIXER 0x94d049bb133111ebu
    #if defined(__GNUC__) || defined(__clang__)
    #define fetch_ahead(address) __builtin_prefetch(address)
    #else
    #define fetch_ahead(address) (void)(address)
    #endif
    """
    const uint64_t FIRST_MIXER, SECOND_MIXER
    void fetch_ahead(const void *address) noexcept nogil

cdef enum:
    EMPTY = -1
    AHEAD = 32  # How many ids early a place is fetched.


cdef packed struct Entry:
    int64_t key
    int32_t slot


@cython.final
@cython.auto_pickle(False)
cdef class Slots:
    cdef Entry *table
    cdef object memory  # The table's. NumPy asks for huge pages, which halves a look-up.
    cdef int64_t *keys  # By slot.
    cdef size_t mask, shift, capacity
    cdef uint64_t seed  # So that no choice of ids is slow in every process.
    cdef readonly size_t count
    cdef dict slots_by_name
    cdef readonly dict names  # The ids that are not integers, by slot.

    def __cinit__(self):
        self.slots_by_name, self.names, self.seed = {}, {}, int.from_bytes(os.urandom(8))
        self.rehash(4)

    def __dealloc__(self):
        PyMem_Free(self.keys)

    cdef inline size_t home_of(self, int64_t key) noexcept:
        cdef uint64_t mixed = (<uint64_t>key ^ self.seed) * FIRST_MIXER
        return (mixed ^ mixed >> 32) * SECOND_MIXER >> self.shift

    cdef inline size_t place_of(self, int64_t key) noexcept:
        """Where in the table it is, or else belongs."""
        cdef size_t place = self.home_of(key)
        while self.table[place].slot != EMPTY and self.table[place].key != key:
            place = (place + 1) & self.mask
        return place

    cdef int rehash(self, size_t bits) except -1:
        cdef size_t place, size = <size_t>1 << bits, n_old = self.mask + 1 if self.table else 0
        cdef Entry *old = self.table
        memory = empty_array(size * sizeof(Entry), np.uint8)
        self.table = <Entry *>data_of(memory)
        memset(self.table, EMPTY, size * sizeof(Entry))
        self.memory, memory, self.mask, self.shift = memory, self.memory, size - 1, 64 - bits
        for place in range(n_old):  # Homes are the high bits, so both tables are passed in order.
            if old[place].slot != EMPTY:
                self.table[self.place_of(old[place].key)] = old[place]
        return 0

    cdef int make_room(self) except -1:
        """For one more id."""
        cdef int64_t *keys
        if self.count == INT32_MAX:
            raise ValueError(f"a bank holds at most {INT32_MAX:,} streams")
        if self.count == self.capacity:
            keys = <int64_t *>PyMem_Realloc(self.keys, (self.count + self.count // 4 + 8) * 8)
            if not keys:
                raise MemoryError
            self.keys, self.capacity = keys, self.count + self.count // 4 + 8
        if 8 * self.count >= 5 * self.mask:
            self.rehash(65 - self.shift)
        return 0

    cdef inline int64_t slot_of_integer(self, int64_t key) except -1:
        cdef int32_t slot = self.table[self.place_of(key)].slot
        if slot != EMPTY:
            return slot
        self.make_room()
        self.keys[self.count] = key
        self.table[self.place_of(key)] = Entry(key, <int32_t>self.count)
        self.count += 1
        return self.count - 1

    cdef int64_t slot_of_name(self, name) except -1:
        slot = self.slots_by_name.get(name)
        if slot is None:
            self.make_room()
            slot = self.slots_by_name[name] = self.count
            self.keys[self.count], self.names[slot] = 0, name
            self.count += 1
        return slot

    def admit_integers(self, const int64_t[::1] ids not None):
        """The slot of each. An id that is new takes the next one."""
        cdef Py_ssize_t t, n_rows = ids.shape[0]
        cdef char *later
        slots = empty_array(n_rows, INT64)
        cdef int64_t *out = <int64_t *>data_of(slots)
        for t in range(n_rows):
            if t + AHEAD < n_rows:
                later = <char *>(self.table + self.home_of(ids[t + AHEAD]))
                fetch_ahead(later)
                fetch_ahead(later + 3 * sizeof(Entry) - 1)
            out[t] = self.slot_of_integer(ids[t])
        return slots

    def admit(self, tuple ids not None, plain):
        """Like `admit_integers`. `plain(id, row)` is what stands for an id that is no int or str."""
        cdef Py_ssize_t t
        cdef int64_t key = 0
        slots = empty_array(len(ids), INT64)
        cdef int64_t *out = <int64_t *>data_of(slots)
        for t, own in enumerate(ids):
            if type(own) is not int and type(own) is not str:
                own = plain(own, t)
            out[t] = self.slot_of_integer(key) if is_integer(own, &key) else self.slot_of_name(own)
        return slots

    def find(self, own):
        """The slot of a plain id, or -1."""
        cdef int64_t key = 0
        if is_integer(own, &key):
            return self.table[self.place_of(key)].slot
        return self.slots_by_name.get(own, EMPTY)

    def id_in(self, size_t slot):
        require_fit(slot < self.count)
        return self.names.get(slot, self.keys[slot])

    def integers(self):
        """The id in each slot; 0 where it is among `names`."""
        keys = empty_array(self.count, INT64)
        if self.count:
            memcpy(data_of(keys), self.keys, self.count * sizeof(int64_t))
        return keys

    def remove(self, size_t slot):
        """The id in the last slot moves to this one."""
        require_fit(slot < self.count)
        cdef size_t last = self.count - 1
        if slot in self.names:
            del self.slots_by_name[self.names[slot]]
            del self.names[slot]
        else:
            self.close_gap(self.place_of(self.keys[slot]))
        self.count = last
        if last in self.names:
            name = self.names[slot] = self.names.pop(last)
            self.slots_by_name[name] = slot
        elif last != slot:
            self.table[self.place_of(self.keys[last])].slot = <int32_t>slot
        self.keys[slot] = self.keys[last]

    def keep_first(self, size_t count):
        while self.count > count:
            self.remove(self.count - 1)

    cdef void close_gap(self, size_t gap) noexcept:
        """Empties a place, and moves up each later entry whose search passes it."""
        cdef size_t home, place = (gap + 1) & self.mask
        while self.table[place].slot != EMPTY:
            home = self.home_of(self.table[place].key)
            if (place - home) & self.mask >= (place - gap) & self.mask:
                self.table[gap], gap = self.table[place], place
            place = (place + 1) & self.mask
        self.table[gap].slot = EMPTY


cdef inline int is_integer(own, int64_t *key) except -1:
    cdef int overflow = 0
    if type(own) is not int:
        return False
    key[0] = PyLong_AsLongLongAndOverflow(own, &overflow)
    return not overflow

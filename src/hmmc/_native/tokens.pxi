# Looks tokens up in a dictionary, at a few nanoseconds each.

from cpython.ref cimport PyObject


def look_up_tokens(list tokens not None, dict codes not None, double otherwise):
    """The code of each token. Tokens are mostly the same few objects, which are remembered."""
    cdef Py_ssize_t t, slot, count = len(tokens)
    cdef list recent = [codes] * 256  # No token, so every slot misses at first.
    cdef double recent_codes[256]
    found = np.empty(count)
    cdef double[::1] out = found
    for t in range(count):
        with cython.boundscheck(True):  # A token's own __hash__ could shorten the list.
            token = tokens[t]
        slot = (<size_t><PyObject *>token * 0x9E3779B1U >> 20) & 255
        if recent[slot] is not token:
            recent_codes[slot] = codes.get(token, otherwise)
            recent[slot] = token
        out[t] = recent_codes[slot]
    return found

"""Profile HMMs; csrc/profile.h has the contract."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from hmmc._native.host cimport Host, chosen_isa
from hmmc._native.library cimport *

from hmmc._native.threads import usable_cores

cdef extern from "profile.h" nogil:
    enum:
        HMMC_NODE_WEIGHTS

    ctypedef enum hmmc_flanks:
        pass

    ctypedef enum hmmc_profile_method:
        HMMC_PROFILE_SCALED, HMMC_PROFILE_WIDE, HMMC_PROFILE_VITERBI

    ctypedef struct hmmc_profile_spec:
        size_t n_nodes, n_symbols
        const double *weights
        const double *emissions
        hmmc_flanks flanks
        hmmc_profile_method method
        hmmc_isa isa

    ctypedef struct hmmc_profile_batch:
        const uint8_t *symbols
        const int64_t *starts
        size_t n_sequences

    ctypedef struct hmmc_profile_hit:
        size_t start, stop
        double score

    ctypedef struct hmmc_profile_path:
        int32_t *nodes
        hmmc_profile_hit *hits
        size_t n_hits, capacity

    ctypedef struct hmmc_profile:
        pass

    hmmc_status hmmc_profile_new(const hmmc_profile_spec *, hmmc_profile **)
    void hmmc_profile_free(hmmc_profile *)
    hmmc_status hmmc_profile_score(
        const hmmc_profile *, const hmmc_profile_batch *, const hmmc_host *, size_t, double *
    )
    hmmc_status hmmc_profile_align(
        const hmmc_profile *, const uint8_t *, size_t, const hmmc_host *, hmmc_profile_path *
    )


_PROFILE_METHODS = {
    "scaled": HMMC_PROFILE_SCALED, "wide": HMMC_PROFILE_WIDE, "viterbi": HMMC_PROFILE_VITERBI
}


cdef int check_profile_status(hmmc_status status) except -1:
    if status == HMMC_NO_MEMORY:
        raise MemoryError("not enough memory for this profile and sequence")
    if status != HMMC_OK:
        raise ValueError(f"the profile kernel refused its arguments (status {status})")
    return 0


@cython.final
cdef class ProfileKernel:
    """A profile prepared for one method. Symbols must be rows of `emissions`."""

    cdef hmmc_profile *c

    def __cinit__(
        self, str method, const double[:, ::1] weights, const double[:, ::1] emissions, int flanks
    ):
        if weights.shape[1] != HMMC_NODE_WEIGHTS or weights.shape[0] != emissions.shape[1]:
            raise ValueError("weights and emissions do not fit together")
        cdef hmmc_profile_spec spec = hmmc_profile_spec(
            n_nodes=weights.shape[0],
            n_symbols=emissions.shape[0],
            weights=&weights[0, 0],
            emissions=&emissions[0, 0],
            flanks=<hmmc_flanks>flanks,
            method=_PROFILE_METHODS[method],
            isa=chosen_isa(),
        )
        check_profile_status(hmmc_profile_new(&spec, &self.c))

    def __dealloc__(self):
        hmmc_profile_free(self.c)

    def score(self, bytes symbols not None, const int64_t[::1] starts, double[::1] scores, threads):
        if starts.shape[0] != scores.shape[0] + 1 or starts[scores.shape[0]] != len(symbols):
            raise ValueError("symbols, starts and scores do not fit together")
        cdef hmmc_profile_batch batch = hmmc_profile_batch(symbols, &starts[0], scores.shape[0])
        cdef Host host = Host(threads)
        cdef size_t n_threads = min(host.threads or usable_cores(), batch.n_sequences)
        cdef hmmc_status status
        with nogil:
            status = hmmc_profile_score(self.c, &batch, &host.c, n_threads, &scores[0])
        host.raise_if_stopped()
        check_profile_status(status)

    def align(self, bytes symbols not None, int32_t[::1] nodes):
        """Fills `nodes` within hits, and returns each hit's (start, stop, score) in order."""
        if nodes.shape[0] != len(symbols):
            raise ValueError("symbols and nodes do not fit together")
        cdef const uint8_t *first = symbols
        cdef hmmc_profile_path path = hmmc_profile_path(&nodes[0], NULL, 0, 0)
        cdef Host host = Host(1)
        cdef hmmc_status status
        try:
            with nogil:
                status = hmmc_profile_align(self.c, first, nodes.shape[0], &host.c, &path)
            host.raise_if_stopped()
            check_profile_status(status)
            return [(hit.start, hit.stop, hit.score) for hit in path.hits[:path.n_hits]][::-1]
        finally:
            free(path.hits)

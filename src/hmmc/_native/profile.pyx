"""Profile HMMs; csrc/profile.h and csrc/search/search.h have the contract."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free

from hmmc._native.host cimport Host, chosen_isa
from hmmc._native.library cimport *

from hmmc._native.threads import usable_cores

cdef extern from "profile.h" nogil:
    enum:
        HMMC_MATCH_MATCH, HMMC_MATCH_INSERT, HMMC_MATCH_DELETE, HMMC_DELETE_MATCH
        HMMC_DELETE_DELETE, HMMC_ENTRY, HMMC_NODE_WEIGHTS

    ctypedef enum hmmc_flanks:
        pass

    ctypedef enum hmmc_profile_method:
        HMMC_PROFILE_SCALED, HMMC_PROFILE_SEGMENTED, HMMC_PROFILE_WIDE, HMMC_PROFILE_VITERBI
        HMMC_PROFILE_UNGAPPED, HMMC_PROFILE_GAPPED, HMMC_PROFILE_SINGLE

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
        const int64_t *stops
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

cdef extern from "search/search.h" nogil:
    enum:
        MAX_SYMBOLS

    ctypedef struct profile_alphabet:
        size_t n_residues, n_symbols
        uint32_t members[MAX_SYMBOLS]

    ctypedef struct profile_span:
        int32_t start, stop, node_start, node_stop

    ctypedef struct search_query:
        const hmmc_profile *ungapped
        const hmmc_profile *gapped
        const hmmc_profile *forward
        double least_ungapped, sure_ungapped, least_gapped, least_forward
        double composition_odds[MAX_SYMBOLS]

    ctypedef struct search_text:
        const char *letters
        size_t length

    ctypedef struct search_domain:
        int32_t start, stop
        profile_span aligned
        double score, bias, accuracy
        size_t first_node

    ctypedef struct search_hit:
        size_t query, sequence, length, first_domain, n_domains
        double score, bias, n_expected
        size_t n_regions, n_clustered, n_overlaps, n_envelopes

    ctypedef struct search_findings:
        search_hit *hits
        search_domain *domains
        int32_t *nodes
        size_t n_hits

    ctypedef struct search_job:
        const search_query **queries
        const search_text *texts
        size_t n_queries, n_texts
        profile_alphabet alphabet
        const uint8_t *codes
        search_findings *findings
        size_t n_findings, bad_text

    hmmc_status hmmc_search(search_job *, const hmmc_host *, size_t)
    void hmmc_search_free(search_job *)


_PROFILE_METHODS = {
    "scaled": HMMC_PROFILE_SCALED,
    "segmented": HMMC_PROFILE_SEGMENTED,
    "wide": HMMC_PROFILE_WIDE,
    "viterbi": HMMC_PROFILE_VITERBI,
    "ungapped": HMMC_PROFILE_UNGAPPED,
    "gapped": HMMC_PROFILE_GAPPED,
    "single": HMMC_PROFILE_SINGLE,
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
        cdef hmmc_profile_batch batch = hmmc_profile_batch(
            symbols, &starts[0], &starts[0] + 1, scores.shape[0]
        )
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


def fill_occupancy(const double[:, ::1] moves, double[::1] used):
    """The chance of using each match state, from the probabilities of each node's moves."""
    if moves.shape[0] != used.shape[0] or moves.shape[1] != HMMC_ENTRY:
        raise ValueError("moves and used do not fit together")
    cdef double share = 1
    cdef Py_ssize_t k
    for k in range(moves.shape[0]):
        used[k] = share
        share = min(
            share * (moves[k, <int>HMMC_MATCH_MATCH] + moves[k, <int>HMMC_MATCH_INSERT])
            + (1 - share) * moves[k, <int>HMMC_DELETE_MATCH],
            1.0,
        )


def fill_exits(const double[:, ::1] moves, double[::1] exits):
    """For each match state, 1 plus the expected number of delete states in the run after it."""
    if moves.shape[0] != exits.shape[0] or moves.shape[1] != HMMC_ENTRY:
        raise ValueError("moves and exits do not fit together")
    cdef double run = 0
    cdef Py_ssize_t k
    for k in reversed(range(moves.shape[0])):
        exits[k] = 1 + moves[k, <int>HMMC_MATCH_DELETE] * run
        run = 1 + moves[k, <int>HMMC_DELETE_DELETE] * run


@cython.final
cdef class Query:
    """A profile's three filters, the scores that pass them, and its composition."""

    cdef search_query c
    cdef tuple kernels

    def __cinit__(
        self,
        ProfileKernel ungapped not None,
        ProfileKernel gapped not None,
        ProfileKernel forward not None,
        thresholds,
        composition_odds,
    ):
        self.kernels = ungapped, gapped, forward
        self.c.ungapped, self.c.gapped, self.c.forward = ungapped.c, gapped.c, forward.c
        (
            self.c.least_ungapped, self.c.sure_ungapped, self.c.least_gapped, self.c.least_forward
        ) = thresholds
        for symbol, odds in zip(range(MAX_SYMBOLS), composition_odds):
            self.c.composition_odds[symbol] = odds


@cython.final
cdef class Texts:
    """Points at the letters of some sequences, and keeps them alive."""

    cdef search_text *c
    cdef size_t count
    cdef object owner

    def __dealloc__(self):
        PyMem_Free(self.c)

    @staticmethod
    cdef Texts empty(size_t count, owner):
        cdef Texts texts = Texts()
        texts.c = <search_text *>PyMem_Malloc(count * sizeof(search_text) + 1)
        if not texts.c:
            raise MemoryError
        texts.count, texts.owner = count, owner
        return texts

    @staticmethod
    def of_strings(tuple strings not None):
        """Raises TypeError if one is no str."""
        cdef Texts texts = Texts.empty(len(strings), strings)
        cdef Py_ssize_t length
        cdef size_t i
        for i in range(texts.count):
            texts.c[i].letters = PyUnicode_AsUTF8AndSize(strings[i], &length)
            texts.c[i].length = length
        return texts

    @staticmethod
    def within(bytes text not None, const int64_t[::1] starts, const int64_t[::1] stops):
        cdef Texts texts = Texts.empty(min(starts.shape[0], stops.shape[0]), text)
        cdef size_t i
        for i in range(texts.count):
            if not 0 <= starts[i] <= stops[i] <= len(text):
                raise ValueError("starts and stops do not fit the text")
            texts.c[i] = search_text(<const char *>text + starts[i], stops[i] - starts[i])
        return texts


class BadTextError(ValueError):
    """The argument is the index of the first text that is too long or has an unknown letter."""


cdef tuple domain_fields(const search_domain *d, const int32_t *nodes):
    cdef size_t n_bytes = (d.aligned.stop - d.aligned.start) * sizeof(int32_t)
    return (
        d.aligned.start, d.aligned.stop, d.aligned.node_start, d.aligned.node_stop, d.start, d.stop,
        d.score, d.bias, d.accuracy, (<const char *>(nodes + d.first_node))[:n_bytes],
    )


cdef tuple hit_fields(const search_hit *hit, const search_findings *found):
    cdef const search_domain *domains = found.domains + hit.first_domain
    return (
        hit.query, hit.sequence, hit.length, hit.score, hit.bias,
        (hit.n_expected, hit.n_regions, hit.n_clustered, hit.n_overlaps, hit.n_envelopes),
        [domain_fields(domains + i, found.nodes) for i in range(hit.n_domains)],
    )


def search(tuple queries not None, Texts texts not None, bytes codes not None, members, threads):
    """Every hit that passes the filters, in no particular order. The stub names its fields.

    The queries must share an alphabet, whose symbols `codes` gives and `members` describes.
    """
    if len(codes) != 256 or len(members) > MAX_SYMBOLS:
        raise ValueError("codes and members do not describe an alphabet")
    cdef search_job job
    cdef size_t i, k
    job.texts, job.n_texts, job.n_queries, job.codes = texts.c, texts.count, len(queries), codes
    job.findings, job.n_findings = NULL, 0
    job.alphabet.n_symbols = len(members)
    job.alphabet.n_residues = int(max(members)).bit_length()
    for i in range(job.alphabet.n_symbols):
        job.alphabet.members[i] = members[i]
    cdef Host host = Host(threads)
    cdef size_t n_threads = min(host.threads or usable_cores(), 1024)
    cdef hmmc_status status
    job.queries = <const search_query **>PyMem_Malloc(job.n_queries * sizeof(void *) + 1)
    if not job.queries:
        raise MemoryError
    try:
        for i in range(job.n_queries):
            job.queries[i] = &(<Query?>queries[i]).c
        with nogil:
            status = hmmc_search(&job, &host.c, n_threads)
        host.raise_if_stopped()
        if job.bad_text < job.n_texts:
            raise BadTextError(job.bad_text)
        check_profile_status(status)
        return [
            hit_fields(job.findings[i].hits + k, job.findings + i)
            for i in range(job.n_findings)
            for k in range(job.findings[i].n_hits)
        ]
    finally:
        hmmc_search_free(&job)
        PyMem_Free(job.queries)

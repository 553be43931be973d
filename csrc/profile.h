/* Profile HMMs: Forward scores and Viterbi alignments. Internal; not part of hmmc.h.
 *
 * A profile is a row of nodes, each with a match, an insert and a silent delete state. A hit
 * enters at one match state and leaves from the same or a later one. Residues outside hits,
 * and inserted ones, are emitted with weight 1. Every weight and score here is a base-2 log. */
#ifndef HMMC_PROFILE_H
#define HMMC_PROFILE_H

#include "hmmc.h"

/* The columns of a node's weights. Moves to a match or delete state go to the next node's. */
enum {
    HMMC_MATCH_MATCH,
    HMMC_MATCH_INSERT,
    HMMC_MATCH_DELETE,
    HMMC_INSERT_MATCH,
    HMMC_INSERT_INSERT,
    HMMC_DELETE_MATCH,
    HMMC_DELETE_DELETE,
    HMMC_ENTRY, /* of a hit, at this node's match state */
    HMMC_EXIT,  /* from it, by any way, to the flank that follows */
    HMMC_NODE_WEIGHTS
};

/* A sequence of length L is expected to have this many flanks, of equal length. So a flank
 * takes another residue with probability L / (L + flanks). */
typedef enum {
    HMMC_NO_FLANKS = 0, /* one hit covers the sequence */
    HMMC_ONE_HIT = 2,
    HMMC_MANY_HITS = 3
} hmmc_flanks;

typedef enum {
    HMMC_PROFILE_SCALED,    /* Forward; NaN for a sequence whose score it cannot certify */
    HMMC_PROFILE_SEGMENTED, /* the same, for glocal entries and exits and a profile of any length */
    HMMC_PROFILE_WIDE,      /* Forward; always exact, and slower */
    HMMC_PROFILE_VITERBI,
    /* The filters of a search, for many local hits. The first two are infinite beyond their range.
     */
    HMMC_PROFILE_UNGAPPED,
    HMMC_PROFILE_GAPPED,
    HMMC_PROFILE_SINGLE
} hmmc_profile_method;

/* Weights are finite or -inf. Those of moves and entries are at most 0, and the rest 25. */
typedef struct {
    size_t n_nodes, n_symbols;
    const double *weights;   /* n_nodes x HMMC_NODE_WEIGHTS */
    const double *emissions; /* n_symbols x n_nodes, of the match states */
    hmmc_flanks flanks;
    hmmc_profile_method method;
    hmmc_isa isa;
} hmmc_profile_spec;

/* Sequence i is symbols[starts[i]] up to symbols[stops[i]]. Each symbol is
 * below n_symbols. */
typedef struct {
    const uint8_t *symbols;
    const int64_t *starts, *stops;
    size_t n_sequences;
} hmmc_profile_batch;

typedef struct {
    size_t start, stop; /* in the sequence; stop is exclusive */
    double score;       /* from entry to exit */
} hmmc_profile_hit;

/* Zero it and set `nodes`. The caller frees `hits`, whatever the status. */
typedef struct {
    int32_t *nodes; /* for each residue of a hit: k if matched to node k, ~k if inserted after */
    hmmc_profile_hit *hits; /* the last one first; none if there is no path */
    size_t n_hits, capacity;
} hmmc_profile_path;

typedef struct hmmc_profile hmmc_profile;

hmmc_status hmmc_profile_new(const hmmc_profile_spec *spec, hmmc_profile **profile);
void hmmc_profile_free(hmmc_profile *profile);

/* The score of each sequence. They must lie in order. Needs any method but Viterbi. */
hmmc_status hmmc_profile_score(const hmmc_profile *profile, const hmmc_profile_batch *batch,
                               const hmmc_host *host, size_t n_threads, double *scores);

/* The best path for one sequence. Needs HMMC_PROFILE_VITERBI. */
hmmc_status hmmc_profile_align(const hmmc_profile *profile, const uint8_t *symbols, size_t length,
                               const hmmc_host *host, hmmc_profile_path *path);

#endif

/* The stages of a search, each in a file of its own. */
#ifndef HMMC_SEARCH_STAGES_H
#define HMMC_SEARCH_STAGES_H

#include "search.h"

/* Encoded sequences that have passed the stages so far, with room to score them. */
typedef struct {
    const uint8_t *symbols;
    int64_t *starts, *stops;
    size_t *texts;        /* each one's number in the job */
    double *null_scores;  /* as random residues */
    double *biased_nulls; /* as random residues, in stretches with the profile's composition */
    double *scores;
    size_t count;
} candidates;

/* Copies to `passed` those of `all` that pass the query's filters, with their Forward scores
 * before any null's is taken off. `doubtful` is for working in. All three have the same room. */
hmmc_status hmmc_search_filter(const search_query *query, const candidates *all, candidates *passed,
                               candidates *doubtful, poller *poll);

/* A sequence that has passed. */
typedef struct {
    profile_stretch whole;
    double forward, null;
} target;

/* Adds `hit` to the findings, with its scores and domains, if it has any. */
hmmc_status hmmc_search_add_hit(const hmmc_profile *forward, const profile_alphabet *alphabet,
                                const target *target, search_hit hit, search_findings *findings);

typedef struct {
    int32_t start, stop;
    size_t support; /* the samples that have a hit in it */
} cluster;

/* Groups the hits sampled from `length` residues into domains, and finds the envelopes of those
 * that enough samples have, in order. `clusters` has room for one a hit. */
hmmc_status hmmc_search_cluster(const profile_samples *samples, size_t length, cluster *clusters,
                                size_t *n_clusters, struct arena *arena);

#endif

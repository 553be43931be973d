/* Searches sequences for the families of profiles. Internal; not part of hmmc.h.
 *
 * The method is that of Eddy (2011), "Accelerated profile HMM searches". Scores are log odds in
 * bits, and positions count from 0 with exclusive stops. */
#ifndef HMMC_SEARCH_H
#define HMMC_SEARCH_H

#include "kernels/profile/posterior.h"

#define SEARCH_MAX_LENGTH 1000000

typedef struct {
    const hmmc_profile *ungapped, *gapped, *forward; /* the last is HMMC_PROFILE_SINGLE */
    /* The scores that pass. With `sure_ungapped`, a sequence is spared the gapped filter. */
    double least_ungapped, sure_ungapped, least_gapped, least_forward;
    double composition_odds[MAX_SYMBOLS]; /* of each symbol, in all that the profile emits */
} search_query;

typedef struct {
    const char *letters;
    size_t length;
} search_text;

typedef struct {
    int32_t start, stop; /* of the envelope */
    profile_span aligned;
    double score, bias; /* the bias has been taken off the score */
    double accuracy;    /* the mean posterior of the envelope's residues, as aligned */
    size_t first_node;  /* where the nodes of its aligned residues are */
} search_domain;

typedef struct {
    size_t query, sequence, length, first_domain, n_domains;
    double score, bias, n_expected;
    size_t n_regions, n_clustered, n_overlaps, n_envelopes;
} search_hit;

typedef struct {
    search_hit *hits;
    search_domain *domains;
    int32_t *nodes;
    size_t n_hits, n_domains, n_nodes, hit_capacity, domain_capacity, node_capacity;
    hmmc_status status;
    size_t bad_text;
} search_findings;

typedef struct {
    const search_query **queries;
    const search_text *texts;
    size_t n_queries, n_texts;
    profile_alphabet alphabet;
    const uint8_t *codes; /* as in kernels/profile/letters.h */

    search_findings *findings; /* one for each task */
    size_t n_findings;
    size_t bad_text; /* the first that is too long or has an unknown letter, or SIZE_MAX */
} search_job;

/* Finds every pair of a query and a text that passes the filters and has a domain. They do not
 * depend on the threads. Call hmmc_search_free afterwards, whatever the status. */
hmmc_status hmmc_search(search_job *job, const hmmc_host *host, size_t n_threads);
void hmmc_search_free(search_job *job);

#endif

/* The profile kernels and the search, for the builds that the Python tests cannot reach. */
#include <math.h>
#include <stdio.h>

#include "kernels/profile/letters.h"
#include "search/search.h"

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum {
    N_RESIDUES = 20,
    MAX_NODES = 600,
    FLANK = 70,
    SHARED = 3,
    MAX_LENGTH = 2 * MAX_NODES + 3 * FLANK
};

static double weights[MAX_NODES][HMMC_NODE_WEIGHTS], emissions[N_RESIDUES * MAX_NODES];
static uint8_t consensus[MAX_NODES];

static uint8_t random_residue(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (uint8_t)((state >> 16) % N_RESIDUES);
}

/* Each node gives its own residue 2 bits, and the others -1. */
static hmmc_profile *new_profile(size_t n_nodes, hmmc_profile_method method, bool is_glocal,
                                 hmmc_isa isa)
{
    const double moves[HMMC_ENTRY] = {-0.1, -5, -5, -1, -1, -0.8, -1.2}, n = (double)n_nodes;
    for (size_t k = 0; k < n_nodes; k++) {
        memcpy(weights[k], moves, sizeof moves);
        weights[k][HMMC_ENTRY] = !is_glocal ? -log2(n * (n + 1) / 2)
                                 : k        ? -4.6 - 1.2 * (double)k
                                            : 0;
        weights[k][HMMC_EXIT] =
            is_glocal && k + 1 < n_nodes ? -6 - 1.2 * (double)(n_nodes - 2 - k) : -1;
        for (size_t x = 0; x < N_RESIDUES; x++)
            emissions[x * n_nodes + k] = x == consensus[k] ? 2 : -1;
    }
    hmmc_profile_spec spec = {n_nodes,        N_RESIDUES, *weights, emissions,
                              HMMC_MANY_HITS, method,     isa};
    hmmc_profile *profile;
    REQUIRE(hmmc_profile_new(&spec, &profile) == HMMC_OK);
    return profile;
}

static double score(size_t n_nodes, hmmc_profile_method method, bool is_glocal, hmmc_isa isa,
                    const uint8_t *symbols, size_t length)
{
    hmmc_profile *profile = new_profile(n_nodes, method, is_glocal, isa);
    int64_t ends[] = {0, (int64_t)length};
    double bits;
    REQUIRE(hmmc_profile_score(profile, &(hmmc_profile_batch){symbols, ends, ends + 1, 1}, NULL, 1,
                               &bits) == HMMC_OK);
    hmmc_profile_free(profile);
    return bits;
}

static double best(double a, double b) { return a > b ? a : b; }

/* The best chain of segments in bits, with or without gaps, where flanks are free. */
static double plain_filter(size_t n_nodes, bool has_gaps, const uint8_t *symbols, size_t length)
{
    double match[MAX_NODES], insert[MAX_NODES], onward[MAX_NODES + 1], after = -INFINITY;
    double n = (double)n_nodes, entry = -log2(n * (n + 1) / 2),
           leave = log2(3 / ((double)length + 3));
    if (!has_gaps) entry = round(3 * entry) / 3, leave = round(3 * leave) / 3;
    for (size_t k = 0; k < n_nodes; k++) match[k] = insert[k] = onward[k] = -INFINITY;
    for (size_t i = 0; i < length; i++) {
        double begin = best(after, 0) + leave + entry, deleted = -INFINITY;
        for (size_t k = 0; k < n_nodes; k++) {
            insert[k] = best(match[k] - 5, insert[k] - 1);
            match[k] = best(onward[k], begin) + (symbols[i] == consensus[k] ? 2 : -1);
            after = best(after, match[k] - 1);
        }
        for (size_t k = 0; k < n_nodes; k++) {
            onward[k + 1] =
                has_gaps ? best(best(match[k] - 0.1, insert[k] - 1), deleted - 0.8) : match[k];
            deleted = best(match[k] - 5, deleted - 1.2);
        }
    }
    return after + leave + ALL_FLANKS_BITS;
}

static void check_scores(size_t n_nodes, hmmc_isa isa)
{
    uint8_t x[60];
    for (size_t i = 0; i < sizeof x; i++) x[i] = random_residue();
    size_t run = n_nodes < 100 ? 8 : 11; /* about enough to pay for another segment */
    memcpy(x + 3, consensus + n_nodes - run, run);
    memcpy(x + 30, consensus, 5);
    memcpy(x + 35, consensus + 7, run);
    REQUIRE(fabs(score(n_nodes, HMMC_PROFILE_UNGAPPED, false, isa, x, sizeof x) -
                 plain_filter(n_nodes, false, x, sizeof x)) < 1e-9);
    REQUIRE(fabs(score(n_nodes, HMMC_PROFILE_GAPPED, false, isa, x, sizeof x) -
                 plain_filter(n_nodes, true, x, sizeof x)) < 0.01);
    REQUIRE(fabs(score(n_nodes, HMMC_PROFILE_SINGLE, false, isa, x, sizeof x) -
                 score(n_nodes, HMMC_PROFILE_WIDE, false, isa, x, sizeof x)) < 1e-3);
    REQUIRE(fabs(score(n_nodes, HMMC_PROFILE_SEGMENTED, true, isa, x, sizeof x) -
                 score(n_nodes, HMMC_PROFILE_WIDE, true, isa, x, sizeof x)) < 1e-9);
}

/* Two domains, each without two nodes in the middle, in text of 60 letters a line. The residues
 * where they meet fit either, so only sampling tells them apart. */
static void check_search(size_t n_nodes, hmmc_isa isa)
{
    uint8_t codes[256];
    memset(codes, LETTER_UNKNOWN, sizeof codes);
    for (uint8_t x = 0; x < N_RESIDUES; x++) codes['A' + x] = codes['a' + x] = x;
    codes['\n'] = LETTER_SKIPPED;
    char letters[2 * MAX_LENGTH];
    memcpy(consensus, consensus + n_nodes - SHARED, SHARED);
    size_t length = 0, each = n_nodes - 2;
    for (size_t i = 0; i < 2 * (FLANK + each); i++) {
        if (i == FLANK + each) i += SHARED;
        size_t k = (i - FLANK) % each;
        bool is_flank = i < FLANK || i >= FLANK + 2 * each;
        letters[length++] =
            (char)((i % 3 ? 'A' : 'a') +
                   (is_flank ? random_residue() : consensus[k + 2 * (k >= each / 2)]));
        if (i % 60 == 59) letters[length++] = '\n';
    }
    hmmc_profile *filters[] = {new_profile(n_nodes, HMMC_PROFILE_UNGAPPED, false, isa),
                               new_profile(n_nodes, HMMC_PROFILE_GAPPED, false, isa),
                               new_profile(n_nodes, HMMC_PROFILE_SINGLE, false, isa)};
    search_query query = {filters[0], filters[1], filters[2], 0, INFINITY, 5, 15, {0}};
    for (size_t x = 0; x < N_RESIDUES; x++) query.composition_odds[x] = 1;
    const search_query *queries[] = {&query};
    search_text texts[] = {{letters, FLANK - 5}, {letters, 0}, {letters, length}};
    search_job job = {.queries = queries,
                      .texts = texts,
                      .n_queries = 1,
                      .n_texts = 3,
                      .alphabet = {N_RESIDUES, N_RESIDUES, {0}},
                      .codes = codes};
    REQUIRE(hmmc_search(&job, NULL, 1) == HMMC_OK && job.n_findings == 1);
    const search_findings *found = job.findings;
    REQUIRE(found->n_hits == 1 && found->hits->sequence == 2 && found->hits->n_domains == 2);
    REQUIRE(found->hits->n_clustered == 1);
    for (int32_t d = 0; d < 2; d++) {
        profile_span span = found->domains[d].aligned;
        int32_t diagonal = FLANK + d * ((int32_t)each - SHARED);
        REQUIRE(span.start - span.node_start == diagonal && span.node_start <= SHARED);
        REQUIRE(span.stop - span.node_stop == diagonal - 2);
        REQUIRE(span.node_stop >= (int32_t)n_nodes - SHARED && found->domains[d].accuracy > 0.9);
    }
    hmmc_search_free(&job);
    letters[length - 1] = '@';
    REQUIRE(hmmc_search(&job, NULL, 1) == HMMC_BAD_ARGUMENT && job.bad_text == 2);
    hmmc_search_free(&job);
    for (size_t i = 0; i < 3; i++) hmmc_profile_free(filters[i]);
}

int main(void)
{
    const size_t sizes[] = {40, 63, 130, 257, MAX_NODES};
    const hmmc_isa isas[] = {HMMC_ISA_BASELINE, HMMC_ISA_AVX2, HMMC_ISA_AVX512};
    for (size_t k = 0; k < MAX_NODES; k++) consensus[k] = random_residue();
    for (size_t i = 0; i < sizeof isas / sizeof *isas; i++)
        for (size_t s = 0; hmmc_has_isa(isas[i]) && s < sizeof sizes / sizeof *sizes; s++) {
            check_scores(sizes[s], isas[i]);
            check_search(sizes[s], isas[i]);
        }
    return 0;
}

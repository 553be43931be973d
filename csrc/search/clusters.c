/* Sorts the hits of sampled paths into domains, by single linkage. */
#include "stages.h"

#define MIN_OVERLAP 0.8    /* of the shorter of two linked hits, in residues and in nodes */
#define MAX_SHIFT 4        /* between the diagonals on which they start, or on which they end */
#define MIN_SUPPORT 0.25   /* the share of the samples that must have a domain */
#define MIN_END_SHARE 0.02 /* of those, the share that must agree on an end for it to count */

static int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }
static int32_t greater(int32_t a, int32_t b) { return a > b ? a : b; }

/* Whether two ranges share most of the shorter one, with `margin` to spare. */
static bool overlap(int32_t start, int32_t stop, int32_t other_start, int32_t other_stop,
                    int margin)
{
    int32_t shared = lesser(stop, other_stop) - greater(start, other_start) - margin;
    return shared >= MIN_OVERLAP * lesser(stop - start, other_stop - other_start);
}

static bool are_linked(const profile_span *a, const profile_span *b)
{
    return (abs((a->start - a->node_start) - (b->start - b->node_start)) <= MAX_SHIFT ||
            abs((a->stop - a->node_stop) - (b->stop - b->node_stop)) <= MAX_SHIFT) &&
           overlap(a->start, a->stop, b->start, b->stop, 0) &&
           overlap(a->node_start, a->node_stop, b->node_start, b->node_stop, 1);
}

/* Counting sort by start, which is below `length`. `counts` holds zeros. */
static void sort_by_start(const sampled_hit *hits, size_t n_hits, size_t length, uint32_t *counts,
                          sampled_hit *sorted)
{
    for (size_t i = 0; i < n_hits; i++) counts[hits[i].span.start + 1]++;
    for (size_t at = 1; at < length; at++) counts[at] += counts[at - 1];
    for (size_t i = 0; i < n_hits; i++) sorted[counts[hits[i].span.start]++] = hits[i];
    memset(counts, 0, (length + 1) * sizeof *counts);
}

/* The hits that no cluster has yet, as a list in order of their starts. Item 0 is its head. */
typedef struct {
    const sampled_hit *hits; /* from 1 */
    uint32_t *next, *members;
} pool;

/* Takes the first hit and all that are linked to it, however indirectly. Returns how many. */
static size_t take_cluster(pool *p)
{
    size_t count = 1;
    p->members[0] = p->next[0];
    p->next[0] = p->next[p->next[0]];
    for (size_t m = 0; m < count; m++) {
        const profile_span span = p->hits[p->members[m]].span;
        for (uint32_t *link = p->next; *link && p->hits[*link].span.start < span.stop;)
            if (are_linked(&span, &p->hits[*link].span))
                *link = p->next[p->members[count++] = *link];
            else
                link = p->next + *link;
    }
    return count;
}

/* The outermost start or stop that `enough` members have, or else the commonest. */
static int32_t widest_end(const pool *p, size_t count, bool is_stop, double enough,
                          uint32_t *counts)
{
    int32_t low = INT32_MAX, high = 0;
    for (size_t m = 0; m < count; m++) {
        const profile_span *span = &p->hits[p->members[m]].span;
        int32_t end = is_stop ? span->stop : span->start;
        counts[end]++;
        low = lesser(low, end), high = greater(high, end);
    }
    int32_t best = is_stop ? high : low;
    for (int32_t at = best; at >= low && at <= high && counts[best] < enough;
         at += is_stop ? -1 : 1)
        if (counts[at] > counts[best]) best = at;
    for (int32_t at = low; at <= high; at++) counts[at] = 0;
    return best;
}

static int by_start(const void *first, const void *second)
{
    const cluster *a = first, *b = second;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    if (a->stop != b->stop) return a->stop < b->stop ? -1 : 1;
    return (a->support > b->support) - (a->support < b->support);
}

/* Of two envelopes that are much the same, drops the one with less support. */
static size_t drop_dominated(cluster *clusters, size_t count, bool *is_dominated)
{
    size_t n_kept = 0;
    for (size_t i = 0; i < count; i++) {
        const cluster *a = clusters + i;
        for (size_t j = i + 1; j < count && clusters[j].start < a->stop; j++)
            if (overlap(a->start, a->stop, clusters[j].start, clusters[j].stop, 0))
                is_dominated[a->support > clusters[j].support ? j : i] = true;
        if (!is_dominated[i]) clusters[n_kept++] = *a;
    }
    return n_kept;
}

hmmc_status hmmc_search_cluster(const profile_samples *samples, size_t length, cluster *clusters,
                                size_t *n_clusters, struct arena *arena)
{
    size_t n_hits = samples->n_hits, count = 0;
    sampled_hit *sorted = arena_take(arena, n_hits + 1, sizeof *sorted);
    uint32_t *counts = arena_zeros(arena, length + 1, sizeof *counts);
    size_t *last_seen_in = arena_zeros(arena, samples->n_samples, sizeof *last_seen_in);
    bool *is_dominated = arena_zeros(arena, n_hits, sizeof *is_dominated);
    pool p = {sorted, arena_take(arena, n_hits + 1, sizeof *p.next),
              arena_take(arena, n_hits, sizeof *p.members)};
    if (arena->failed) return HMMC_NO_MEMORY;
    sort_by_start(samples->hits, n_hits, length, counts, sorted + 1);
    for (size_t i = 0; i <= n_hits; i++) p.next[i] = i < n_hits ? (uint32_t)i + 1 : 0;

    for (size_t number = 1; p.next[0]; number++) {
        size_t size = take_cluster(&p), support = 0;
        for (size_t m = 0; m < size; m++) {
            size_t *seen_in = last_seen_in + sorted[p.members[m]].sample;
            support += *seen_in != number;
            *seen_in = number;
        }
        if ((double)support < MIN_SUPPORT * (double)samples->n_samples) continue;
        double enough = MIN_END_SHARE * (double)support;
        cluster found = {widest_end(&p, size, false, enough, counts),
                         widest_end(&p, size, true, enough, counts), support};
        if (found.start < found.stop) clusters[count++] = found;
    }
    qsort(clusters, count, sizeof *clusters, by_start);
    *n_clusters = drop_dominated(clusters, count, is_dominated);
    return HMMC_OK;
}

/* What each method of hmmc_profile_method exports. Those it cannot do are NULL. */
#ifndef HMMC_PROFILE_METHODS_H
#define HMMC_PROFILE_METHODS_H

#include "arena.h"
#include "profile.h"
#include "simd/isa.h"

/* The host is asked whether to stop after about this many stripes of the recursion. */
#define STRIPES_PER_POLL ((size_t)1 << 21)

/* The filters charge for all flanks at once what a sequence with no hit would pay: 3 nats. */
#define ALL_FLANKS_BITS (-3 / 0.6931471805599453)

typedef struct {
    const hmmc_host *host; /* or NULL */
    size_t unpolled;
    bool is_stopped;
} poller;

/* Counts some more work, and asks the host when there has been enough. */
static inline bool is_stopped(poller *poll, size_t n_stripes)
{
    poll->unpolled += n_stripes;
    if (poll->unpolled >= STRIPES_PER_POLL && poll->host) {
        poll->unpolled = 0;
        poll->is_stopped = poll->host->should_stop(poll->host->context);
    }
    return poll->is_stopped;
}

/* Allocate ALIGNMENT more than you need, and use the block from aligned(block) on. */
static inline void *aligned(void *block)
{
    return (char *)block + (-(uintptr_t)block & (ALIGNMENT - 1));
}

/* Grows an array from malloc, given the address of its pointer, to hold `count` items. */
static inline bool make_room(void *address, size_t count, size_t *capacity, size_t size)
{
    if (count <= *capacity) return true;
    void *items;
    memcpy(&items, address, sizeof items);
    items = count <= SIZE_MAX / 4 / size ? realloc(items, (2 * count + 8) * size) : NULL;
    if (!items) return false;
    memcpy(address, &items, sizeof items);
    *capacity = 2 * count + 8;
    return true;
}

typedef struct {
    /* Tables in the method's own layout, to be released with free(); NULL without memory. */
    void *(*prepare)(const hmmc_profile_spec *spec);
    hmmc_status (*score)(void *tables, const hmmc_profile_batch *batch, poller *poll,
                         double *scores);
    hmmc_status (*align)(void *tables, const uint8_t *symbols, size_t length, poller *poll,
                         hmmc_profile_path *path);
    /* Starts to bring the tables into the cache. */
    void (*fetch)(const void *tables);
} profile_method;

DECLARE_KERNEL(profile_method, profile_scaled);
DECLARE_KERNEL(profile_method, profile_wide);
DECLARE_KERNEL(profile_method, profile_segmented);
DECLARE_KERNEL(profile_method, profile_viterbi);
DECLARE_KERNEL(profile_method, profile_ungapped);
DECLARE_KERNEL(profile_method, profile_gapped);
DECLARE_KERNEL(profile_method, profile_single);

struct hmmc_profile {
    const profile_method *method;
    void *tables;
    size_t n_nodes;
    hmmc_isa isa;
};

#endif

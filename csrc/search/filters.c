/* Runs the filters in turn, each on the sequences that the one before has passed. */
#include <math.h>

#include "stages.h"

/* The bits by which a sequence is likelier if it may have stretches with the profile's composition.
 * That is a model of two states, whose biased stretches average an eighth of the profile. */
static double composition_bits(const search_query *query, const uint8_t *symbols, size_t length)
{
    const double *odds = query->composition_odds;
    double enter = 1 / ((double)length + 1), leave = 1 / ((double)query->forward->n_nodes / 8 + 1);
    double plain = 0.999, biased = 0.001 * odds[symbols[0]], bits = 0;
    for (size_t i = 1; i < length; i++) {
        double x = odds[symbols[i]], next = plain * (1 - enter) + biased * leave;
        biased = plain * (enter * x) + biased * ((1 - leave) * x);
        plain = next;
        if (biased > 0x1p500) plain *= 0x1p-500, biased *= 0x1p-500, bits += 500;
    }
    return bits + log2(plain + biased);
}

static void keep(const candidates *from, size_t i, candidates *to)
{
    size_t k = to->count++;
    to->starts[k] = from->starts[i];
    to->stops[k] = from->stops[i];
    to->texts[k] = from->texts[i];
    to->null_scores[k] = from->null_scores[i];
    to->biased_nulls[k] = from->biased_nulls[i];
    to->scores[k] = from->scores[i];
}

static hmmc_status score(const hmmc_profile *filter, const candidates *c, poller *poll)
{
    hmmc_profile_batch batch = {c->symbols, c->starts, c->stops, c->count};
    return c->count ? filter->method->score(filter->tables, &batch, poll, c->scores) : HMMC_OK;
}

/* Moves those of `from` that score at least `least` to the end of `to`. They may be the same. */
static hmmc_status sift(const hmmc_profile *filter, double least, candidates *from, candidates *to,
                        poller *poll)
{
    hmmc_status status = score(filter, from, poll);
    size_t count = from->count;
    from->count = 0;
    for (size_t i = 0; i < count && status == HMMC_OK; i++)
        if (from->scores[i] - from->biased_nulls[i] >= least) keep(from, i, to);
    return status;
}

hmmc_status hmmc_search_filter(const search_query *query, const candidates *all, candidates *passed,
                               candidates *doubtful, poller *poll)
{
    passed->count = doubtful->count = 0;
    hmmc_status status = score(query->ungapped, all, poll);
    if (status != HMMC_OK) return status;
    for (size_t i = 0; i < all->count; i++) {
        double bits = all->scores[i] - all->null_scores[i];
        if (bits < query->least_ungapped) continue;
        size_t length = (size_t)(all->stops[i] - all->starts[i]);
        double bias = composition_bits(query, all->symbols + all->starts[i], length);
        all->biased_nulls[i] = all->null_scores[i] + bias;
        if (bits - bias >= query->least_ungapped)
            keep(all, i, bits - bias >= query->sure_ungapped ? passed : doubtful);
    }
    status = sift(query->gapped, query->least_gapped, doubtful, passed, poll);
    if (status != HMMC_OK) return status;
    return sift(query->forward, query->least_forward, passed, passed, poll);
}

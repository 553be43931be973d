/* Finds the domains of a sequence, and corrects its scores for biased composition.
 *
 * A region is a run of residues that are probably in a hit. Most regions are the envelope of one
 * domain. Where hits both end and begin inside one, sampled paths tell its envelopes apart. Each
 * envelope is then scored and aligned alone.
 *
 * The correction is HMMER's "null2": a second null model, which emits what the states of the
 * domain emit on average. A domain that it explains as well owes its score to composition. */
#include <math.h>

#include "simd/vector.h"
#include "stages.h"

#define REGION_PEAK 0.25  /* a region has a residue this likely to be in a hit, */
#define REGION_EDGE 0.10  /* and reaches to where a hit is this unlikely to go on */
#define SPLIT_CHANCE 0.20 /* of an end before some residue and a beginning after it */
#define N_SAMPLES 200
/* Sampling adds noise to the second null. Where that is good enough to matter, more are drawn. */
#define N_MORE_SAMPLES 800
#define NOISY_NULL2_BITS 8
#define NULL2_PRIOR_BITS (-8)

typedef struct {
    const hmmc_profile *profile;
    const profile_alphabet *alphabet;
    const target *target;
    residue_posterior *posteriors;
    float *null2_bits; /* of each residue; 0 outside regions */
    search_hit hit;
    search_findings *findings;
    /* Sums over the domains that score more than their second null. */
    double domain_bits, domain_null2;
    size_t n_in_domains;
} finder;

static profile_stretch stretch_of(const finder *f, size_t start, size_t stop)
{
    profile_stretch part = f->target->whole;
    part.symbols += start;
    part.length = stop - start;
    return part;
}

static double sum_null2(const finder *f, size_t start, size_t stop)
{
    double bits = 0;
    for (size_t at = start; at < stop; at++) bits += f->null2_bits[at];
    return bits;
}

/* What the second null adds to the first, when it is `bits` better. */
static double bias_of(double bits)
{
    bits += NULL2_PRIOR_BITS;
    return fmax(bits, 0) + log2(1 + exp2(-fabs(bits)));
}

/* The log odds of envelopes that hold `n_inside` residues and score `bits`. */
static double with_flanks(const target *t, double bits, size_t n_inside)
{
    double length = (double)t->whole.length;
    return bits + (length - (double)n_inside) * log2(length / (length + HMMC_MANY_HITS)) - t->null;
}

static float log_odds(double excess) { return log2f((float)fmax(1 + excess, 1e-30)); }

static hmmc_status add_domain(finder *f, size_t start, size_t stop, bool has_null2)
{
    search_findings *found = f->findings;
    profile_stretch part = stretch_of(f, start, stop);
    if (!make_room(&found->domains, found->n_domains + 1, &found->domain_capacity,
                   sizeof *found->domains) ||
        !make_room(&found->nodes, found->n_nodes + part.length, &found->node_capacity,
                   sizeof *found->nodes))
        return HMMC_NO_MEMORY;
    profile_envelope envelope;
    hmmc_status status = KERNEL_FOR(f->profile->isa, profile_decoding)
                             ->envelope(f->profile->tables, f->alphabet, &part, &envelope,
                                        found->nodes + found->n_nodes);
    f->hit.n_envelopes++;
    if (status != HMMC_OK || envelope.span.stop == 0) return status;
    if (!has_null2) {
        float bits[MAX_SYMBOLS];
        for (size_t x = 0; x < f->alphabet->n_symbols; x++)
            bits[x] = log_odds(envelope.excess_odds[x]);
        for (size_t i = 0; i < part.length; i++) f->null2_bits[start + i] = bits[part.symbols[i]];
    }
    double null2 = sum_null2(f, start, stop), bias = bias_of(null2);
    if (envelope.score > null2) {
        f->domain_bits += envelope.score;
        f->domain_null2 += null2;
        f->n_in_domains += part.length;
    }
    search_domain *domain = found->domains + found->n_domains++;
    *domain = (search_domain){
        .start = (int32_t)start,
        .stop = (int32_t)stop,
        .aligned = envelope.span,
        .score = with_flanks(f->target, envelope.score, part.length) - bias,
        .bias = bias,
        .accuracy = envelope.n_correct / (double)part.length,
        .first_node = found->n_nodes + (size_t)envelope.span.start,
    };
    domain->aligned.start += domain->start;
    domain->aligned.stop += domain->start;
    found->n_nodes += part.length;
    f->hit.n_overlaps += f->hit.n_domains++ && domain->start < domain[-1].stop;
    return HMMC_OK;
}

/* Samples paths through a region, and sets its second null from them. */
static hmmc_status sample_region(finder *f, size_t start, size_t stop, profile_samples *samples)
{
    profile_stretch part = stretch_of(f, start, stop);
    samples_kernel *draw = KERNEL_FOR(f->profile->isa, profile_sampling)->draw;
    hmmc_status status = draw(f->profile->tables, f->alphabet, &part, samples);
    double n_drawn = N_SAMPLES;
    for (size_t i = 0; i < part.length; i++)
        f->null2_bits[start + i] = log_odds(samples->excess_odds[i] / n_drawn);
    if (status != HMMC_OK || sum_null2(f, start, stop) < NOISY_NULL2_BITS) return status;

    profile_samples more = {
        .first = N_SAMPLES, .n_samples = N_MORE_SAMPLES, .excess_odds = samples->excess_odds};
    status = draw(f->profile->tables, f->alphabet, &part, &more);
    free(more.hits);
    n_drawn += N_MORE_SAMPLES;
    for (size_t i = 0; i < part.length; i++)
        f->null2_bits[start + i] = log_odds(samples->excess_odds[i] / n_drawn);
    return status;
}

static hmmc_status split_region(finder *f, size_t start, size_t stop, profile_samples *samples,
                                struct arena *arena)
{
    samples->excess_odds = arena_zeros(arena, stop - start, sizeof *samples->excess_odds);
    hmmc_status status = arena->failed ? HMMC_NO_MEMORY : sample_region(f, start, stop, samples);
    if (status != HMMC_OK) return status;
    size_t n_clusters = 0;
    cluster *clusters = arena_take(arena, samples->n_hits, sizeof *clusters);
    status = hmmc_search_cluster(samples, stop - start, clusters, &n_clusters, arena);
    for (size_t i = 0; i < n_clusters && status == HMMC_OK; i++)
        status = add_domain(f, start + (size_t)clusters[i].start, start + (size_t)clusters[i].stop,
                            true);
    return status;
}

static bool has_many_domains(const residue_posterior *posteriors, size_t length)
{
    double ended = 0, yet_to_begin = 0;
    for (size_t i = 0; i < length; i++) yet_to_begin += posteriors[i].first;
    for (size_t i = 0; i < length; i++) {
        ended += posteriors[i].last;
        if (ended >= SPLIT_CHANCE && yet_to_begin >= SPLIT_CHANCE) return true;
        yet_to_begin -= posteriors[i].first;
    }
    return false;
}

static hmmc_status add_region(finder *f, size_t start, size_t stop)
{
    f->hit.n_regions++;
    if (!has_many_domains(f->posteriors + start, stop - start))
        return add_domain(f, start, stop, false);
    f->hit.n_clustered++;
    struct arena arena = {0};
    profile_samples samples = {.n_samples = N_SAMPLES};
    hmmc_status status = split_region(f, start, stop, &samples, &arena);
    free(samples.hits);
    arena_free(&arena);
    return status;
}

static hmmc_status find_domains(finder *f)
{
    const profile_stretch *whole = &f->target->whole;
    hmmc_status status = KERNEL_FOR(f->profile->isa, profile_decoding)
                             ->posteriors(f->profile->tables, whole, f->posteriors);
    bool is_in_region = false;
    for (size_t at = 0, start = 0; at < whole->length && status == HMMC_OK; at++) {
        residue_posterior p = f->posteriors[at];
        f->hit.n_expected += p.first;
        if (!is_in_region) {
            if (p.inside - p.first < REGION_EDGE) start = at;
            is_in_region = p.inside >= REGION_PEAK;
        } else if (p.inside - p.last < REGION_EDGE) {
            status = add_region(f, start, at + 1);
            is_in_region = false;
            start = at + 1;
        }
    }
    return status;
}

/* A sequence scores its Forward score or the sum of its domains, whichever is higher once
 * corrected. The sum keeps a good domain from paying for a biased stretch elsewhere. */
static void set_scores(finder *f)
{
    const target *t = f->target;
    f->hit.bias = bias_of(sum_null2(f, 0, t->whole.length));
    f->hit.score = t->forward - t->null - f->hit.bias;
    double bias = bias_of(f->domain_null2);
    double sum = with_flanks(t, f->domain_bits, f->n_in_domains) - bias;
    if (f->n_in_domains && sum > f->hit.score) f->hit.score = sum, f->hit.bias = bias;
}

hmmc_status hmmc_search_add_hit(const hmmc_profile *forward, const profile_alphabet *alphabet,
                                const target *target, search_hit hit, search_findings *findings)
{
    struct arena arena = {0};
    finder f = {.profile = forward,
                .alphabet = alphabet,
                .target = target,
                .hit = hit,
                .findings = findings};
    f.hit.first_domain = findings->n_domains;
    f.posteriors = arena_take(&arena, hit.length, sizeof *f.posteriors);
    f.null2_bits = arena_zeros(&arena, hit.length, sizeof *f.null2_bits);
    bool has_room = !arena.failed && make_room(&findings->hits, findings->n_hits + 1,
                                               &findings->hit_capacity, sizeof hit);
    unsigned mode = begin_flushing();
    hmmc_status status = has_room ? find_domains(&f) : HMMC_NO_MEMORY;
    end_flushing(mode);
    if (status == HMMC_OK && f.hit.n_domains) {
        set_scores(&f);
        findings->hits[findings->n_hits++] = f.hit;
    }
    arena_free(&arena);
    return status;
}

/* What the kernels can tell of the domains in a sequence. Each takes HMMC_PROFILE_SINGLE's tables.
 */
#ifndef HMMC_PROFILE_POSTERIOR_H
#define HMMC_PROFILE_POSTERIOR_H

#include "methods.h"

#define MAX_SYMBOLS 32

typedef struct {
    const uint8_t *symbols;
    size_t length;       /* at least 1 */
    size_t whole_length; /* of the sequence, which sets the weights of the flanks */
    poller *poll;
} profile_stretch;

/* Symbols are the residues, then the codes that stand for some of them, then any for none. */
typedef struct {
    size_t n_residues, n_symbols;
    uint32_t members[MAX_SYMBOLS]; /* a bit for each residue that a symbol stands for */
} profile_alphabet;

/* Gives each code the mean of its members' values, or 0 if it has none. */
static inline void fill_codes(const profile_alphabet *alphabet, double *values)
{
    for (size_t x = alphabet->n_residues; x < alphabet->n_symbols; x++) {
        double sum = 0, count = 0;
        uint32_t members = alphabet->members[x];
        for (size_t residue = 0; members; residue++, members >>= 1)
            if (members & 1) sum += values[residue], count++;
        values[x] = count ? sum / count : 0;
    }
}

/* The posterior probabilities that a residue is in a hit, is its first, and is its last. */
typedef struct {
    float inside, first, last;
} residue_posterior;

/* Residues and nodes of one hit; stops are exclusive. */
typedef struct {
    int32_t start, stop, node_start, node_stop;
} profile_span;

typedef struct {
    double score;      /* the bits of all paths with one hit, not counting what is outside */
    double n_correct;  /* the expected number of residues that the alignment places rightly */
    profile_span span; /* of that alignment; empty if there is none */
    /* The mean odds of each symbol under the states that the stretch uses, less 1. */
    double excess_odds[MAX_SYMBOLS];
} profile_envelope;

typedef struct {
    profile_span span;
    int32_t sample;
} sampled_hit;

/* Zero it, and set the first three. The caller frees `hits`, whatever the status. */
typedef struct {
    size_t first, n_samples; /* each number has its own random draws */
    float *excess_odds; /* each residue's is added to, as in profile_envelope, by each sample */
    sampled_hit *hits;
    size_t n_hits, capacity;
} profile_samples;

/* One for each residue, with any number of hits. */
typedef hmmc_status posteriors_kernel(void *tables, const profile_stretch *stretch,
                                      residue_posterior *posteriors);

/* The stretch as one hit. `nodes` gets its most accurate alignment, as in hmmc_profile_path. */
typedef hmmc_status envelope_kernel(void *tables, const profile_alphabet *alphabet,
                                    const profile_stretch *stretch, profile_envelope *envelope,
                                    int32_t *nodes);

/* Draws paths with any number of hits from the posterior. */
typedef hmmc_status samples_kernel(void *tables, const profile_alphabet *alphabet,
                                   const profile_stretch *stretch, profile_samples *samples);

typedef struct {
    posteriors_kernel *posteriors;
    envelope_kernel *envelope;
} profile_decoder;

typedef struct {
    samples_kernel *draw;
} profile_sampler;

DECLARE_KERNEL(profile_decoder, profile_decoding);
DECLARE_KERNEL(profile_sampler, profile_sampling);

#endif

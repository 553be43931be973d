/* The second filter: the Viterbi score of local hits, in 16 bits (Eddy 2011).
 *
 * Sums stop at about -65 and 65 bits. Stopping at the bottom can only raise a score. A score that
 * has come anywhere near the top stays in the flank after the hit, and is reported as infinite. */
#include "simd/narrow.h"

#define UNITS_PER_BIT 500 /* HMMER's, so that weights round as they do there */
/* Hits that gain this much pass the filter, whatever their composition. */
#define SURE_BITS 40

#define WIDTH WORD_LANES
typedef words number;

INLINE int16_t in_units(double bits)
{
    double units = bits * UNITS_PER_BIT;
    return (int16_t)((int)((units > INT16_MIN ? units : INT16_MIN) + (0.5 - INT16_MIN)) +
                     INT16_MIN);
}

INLINE number from_logs(const double *logs)
{
    int16_t lanes[WIDTH];
    for (size_t l = 0; l < WIDTH; l++) lanes[l] = in_units(logs[l]);
    return words_load(lanes);
}

INLINE number constant(double log) { return words_splat(in_units(log)); }
INLINE number plus(number a, number b) { return words_max(a, b); }
INLINE number times(number a, number b) { return words_add(a, b); }
INLINE number times_plus(number a, number b, number c) { return plus(times(a, b), c); }
INLINE number rotated(number a, size_t count) { return words_rotate(a, count); }
INLINE number tidy(number a) { return a; }

#include "recursion.h"

#define TOGETHER (REGISTERS > 16 ? 4 : 2)

static void start_sequence(const tables *t, size_t length, row *r)
{
    start_row(t, length, r);
    r->stay = constant(0);
}

INLINE void step(const tables *t, size_t count, row *const rows[], const uint8_t symbols[])
{
    advance(t, count, rows, symbols, NULL);
}

static double total(const row *r)
{
    int after = words_first(r->after);
    if (after >= SURE_BITS * UNITS_PER_BIT) return INFINITY;
    return (double)(after + words_first(r->leave)) / UNITS_PER_BIT + ALL_FLANKS_BITS;
}

#include "forward.h"

/* The best way out of a match state is the direct one, after which half of all paths go on. */
static void *prepare_gapped(const hmmc_profile_spec *spec)
{
    void *block = prepare(spec);
    if (!block) return NULL;
    tables *t = aligned(block);
    for (size_t q = 0; q < t->n_stripes; q++) t->stripes[q].exit = constant(-1);
    return block;
}

const profile_method KERNEL(profile_gapped) = {.prepare = prepare_gapped, .score = score};

/* Forward in plain doubles. Each score is either certainly exact, or NaN.
 *
 * An overflow needs no guard: it ends as inf or NaN in the score that it touches.
 *
 * Underflows happen, but none that matter. The flanks from which a hit can begin never hold
 * less than e^-3 of the row's unit, as staying in one for the whole sequence costs no more, and
 * rows are rescaled only when the flank after a hit is such a one. Whatever a lost path would
 * have gone on to match, a path from that flank can match too, for the price of one entry. So
 * with entries above 2^-800, a loss of 2^-1022 units is far below the rounding of a weight that
 * is kept. That leaves lost paths that match nothing more. They would add no more than their
 * own weight to the total, which is checked at the end. */
#include "doubles.h"

#define RESCALE_BITS 200

static NOINLINE void scale_down(const tables *t, row *r) { rescale(t, r, RESCALE_BITS); }

INLINE void start_sequence(const tables *t, size_t length, row *r) { start_row(t, length, r); }

INLINE void step(const tables *t, size_t count, row *const rows[], const uint8_t symbols[])
{
    advance(t, count, rows, symbols, NULL);
    UNROLL_FOR (size_t i = 0; i < count; i++)
        if (RARELY(vlane(rows[i]->after * t->again, 0) > ldexp(1, RESCALE_BITS)))
            scale_down(t, rows[i]);
}

static double total(const row *r)
{
    double weight = vlane(r->after * r->leave, 0);
    return weight > 0x1p-800 && weight < INFINITY ? log2(weight) + (double)r->exponent : NAN;
}

#include "forward.h"

/* The lower of the two, unless `log` stands for an exact zero. */
static double lowest_nonzero(double lowest, double log)
{
    return log > -INFINITY && log < lowest ? log : lowest;
}

/* The argument above covers products that underflow. A weight that underflows in the tables
 * loses more, 2^-1022 of the state that it multiplies. So either none may underflow, or exits
 * must keep every state close enough to the flank after a hit. */
static bool is_certifiable(const hmmc_profile_spec *spec)
{
    double entry = 0, exit = 0, move = 0, deletions = 0, single = 0;
    for (size_t k = 0; k < spec->n_nodes; k++) {
        const double *node = spec->weights + k * HMMC_NODE_WEIGHTS;
        entry = fmin(entry, node[HMMC_ENTRY]);
        exit = fmin(exit, node[HMMC_EXIT]);
        single = lowest_nonzero(single, node[HMMC_EXIT]);
        deletions += lowest_nonzero(0, node[HMMC_DELETE_DELETE]);
        for (size_t i = 0; i < HMMC_ENTRY; i++) move = lowest_nonzero(move, node[i]);
    }
    for (size_t i = 0; i < spec->n_symbols * spec->n_nodes; i++)
        single = lowest_nonzero(single, spec->emissions[i]);
    bool tables_are_exact = fmin(single, move + fmin(move, deletions)) > -1000;
    bool states_are_close = spec->flanks == HMMC_MANY_HITS && entry + exit > -700;
    return spec->flanks != HMMC_NO_FLANKS && entry > -800 && (tables_are_exact || states_are_close);
}

static void *prepare_scaled(const hmmc_profile_spec *spec)
{
    void *block = prepare(spec);
    if (block) ((tables *)aligned(block))->is_out_of_range = !is_certifiable(spec);
    return block;
}

static hmmc_status score_scaled(void *prepared, const hmmc_profile_batch *batch, poller *poll,
                                double *scores)
{
    const tables *t = aligned(prepared);
    if (!t->is_out_of_range) return score(prepared, batch, poll, scores);
    for (size_t i = 0; i < batch->n_sequences; i++) scores[i] = NAN;
    return HMMC_OK;
}

const profile_method KERNEL(profile_scaled) = {.prepare = prepare_scaled, .score = score_scaled};

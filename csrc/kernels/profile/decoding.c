/* Posterior probabilities, from Forward and Backward.
 *
 * Backward is Forward on the profile and the sequence both reversed: entries trade places with
 * exits, and the moves into delete states with the moves out of them. Its node 0 is the last one of
 * the padding, so its stripes and its lanes are Forward's in the opposite order. */
#include "accuracy.h"
#include "matrix.h"

/* A node that is entered more rarely is left out, since nothing would bound its backward weight. */
#define LEAST_ENTRY 0x1p-50f

static tables *reversed(const tables *t, size_t n_symbols, struct arena *arena)
{
    size_t n_stripes = t->n_stripes;
    tables *r = arena_take(arena, 1, tables_size(n_stripes, n_symbols));
    if (!r) return NULL;
    *r = *t;
    r->stripes = (stripe *)(r + 1);
    r->emissions = (number *)(r->stripes + n_stripes);
    for (size_t q = 0; q < n_stripes; q++) {
        const stripe *s = t->stripes + q, *before = t->stripes + (q ? q : n_stripes) - 1;
#define FROM_BEFORE(name) floats_reverse(q ? before->name : rotated(before->name, 1))
        r->stripes[n_stripes - 1 - q] = (stripe){
            .entry = floats_reverse(s->exit),
            .exit = floats_reverse(s->entry),
            .match_match = FROM_BEFORE(match_match),
            .match_delete = FROM_BEFORE(delete_match),
            .via_insert = FROM_BEFORE(via_insert),
            .insert_insert = FROM_BEFORE(insert_insert),
            .delete_match = FROM_BEFORE(match_delete),
            .delete_delete = FROM_BEFORE(delete_delete),
        };
        number margin = plus(s->entry, floats_splat(-LEAST_ENTRY));
        for (size_t x = 0; x < n_symbols; x++)
            r->emissions[(x + 1) * n_stripes - 1 - q] =
                floats_reverse(floats_if_positive(margin, t->emissions[x * n_stripes + q], zero()));
    }
    link_deletions(r);
    return r;
}

/* Turns a forward weight times a backward one into a probability. Exponents seldom change. */
typedef struct {
    double total, factor;
    int64_t exponent;
} normaliser;

INLINE normaliser normaliser_of(const matrix *m) { return (normaliser){m->total, 0, -1}; }

INLINE double factor_for(normaliser *n, int64_t exponent)
{
    if (RARELY(exponent != n->exponent)) {
        n->exponent = exponent;
        n->factor = exp2(fmin((double)exponent - n->total, 100));
    }
    return n->factor;
}

/* The weight of the hits that end with the residue between two sets of flanks, in `to`'s units. */
INLINE double ended(flank_weights from, flank_weights to, double stay)
{
    double stayed = from.after * stay;
    if (RARELY(from.exponent != to.exponent)) stayed = ldexp(stayed, -RESCALE_BITS);
    return to.after - stayed;
}

static hmmc_status find_posteriors(const tables *t, const profile_stretch *stretch,
                                   residue_posterior *posteriors, struct arena *arena)
{
    matrix m;
    hmmc_status status = fill_matrix(&m, t, stretch, false, arena);
    if (status != HMMC_OK) return status;
    const tables *back = reversed(t, t->n_symbols, arena);
    if (!back) return HMMC_NO_MEMORY;
    row *r = m.checkpoints;
    start_row(back, stretch->whole_length, r);
    normaliser of_flank = normaliser_of(&m), of_first = of_flank, of_last = of_flank;
    flank_weights right = flanks_of(r);
    for (size_t at = stretch->length; at-- > 0;) {
        flank_weights left = m.flanks[at], through = m.flanks[at + 1];
        flank_weights onward = take(back, r, stretch->symbols + at, NULL);
        double to_left = (double)left.before + left.after;
        double to_right = (double)right.before + right.after;
        double outside = (to_left * right.after + (double)left.after * right.before) * m.stay;
        double first = to_left * ended(right, onward, m.stay);
        double last = ended(left, through, m.stay) * to_right;
        posteriors[at] = (residue_posterior){
            (float)(1 - outside * m.leave * factor_for(&of_flank, left.exponent + right.exponent)),
            (float)(first * m.leave * factor_for(&of_first, left.exponent + onward.exponent)),
            (float)(last * m.leave * factor_for(&of_last, through.exponent + right.exponent)),
        };
        right = onward;
        if (is_stopped(stretch->poll, t->n_stripes)) return HMMC_STOPPED;
    }
    return HMMC_OK;
}

/* Turns a residue's backward trace into its posteriors, and adds those of its matches to `usage`.
 * Backward's insert state after a node is Forward's after the node before. */
INLINE void combine(const tables *back, uint8_t symbol, const cell *forward, float factor,
                    cell *restrict trace, number *restrict usage)
{
    const size_t n_stripes = back->n_stripes;
    const number *emissions = back->emissions + symbol * n_stripes, scale = floats_splat(factor);
    const number wrapped = rotated(forward[n_stripes - 1].insert, 1);
    for (size_t q = 0, f = n_stripes - 1; q < n_stripes; q++, f--) {
        number match = times(floats_reverse(forward[f].match), times(scale, emissions[q]));
        number insert = times(floats_reverse(f ? forward[f - 1].insert : wrapped), scale);
        trace[q].match = times(match, trace[q].match);
        trace[q].insert = times(insert, times(trace[q].insert, back->stripes[q].via_insert));
        usage[q] = plus(usage[q], trace[q].match);
    }
}

static void mean_excess_odds(const tables *t, const profile_alphabet *alphabet, const number *usage,
                             size_t length, double *excess)
{
    for (size_t x = 0; x < alphabet->n_residues; x++) {
        number sum = zero();
        for (size_t q = 0; q < t->n_stripes; q++)
            sum = times_plus(plus(t->emissions[x * t->n_stripes + q], floats_splat(-1)), usage[q],
                             sum);
        excess[x] = floats_sum(sum) / (double)length;
    }
    fill_codes(alphabet, excess);
}

/* With one hit, a path that underflows cannot begin anew. But an envelope is where paths with many
 * hits chose to have one, so its own is never far behind a flank. */
static hmmc_status align_envelope(const tables *many, const profile_alphabet *alphabet,
                                  const profile_stretch *stretch, profile_envelope *envelope,
                                  int32_t *nodes, struct arena *arena)
{
    tables t = *many;
    t.flanks = HMMC_ONE_HIT;
    t.again = zero();
    matrix m;
    hmmc_status status = fill_matrix(&m, &t, stretch, true, arena);
    if (status != HMMC_OK) return status;
    const tables *back = reversed(&t, t.n_symbols, arena);
    cell *trace = arena_take(arena, t.n_stripes, sizeof *trace);
    number *usage = arena_zeros(arena, t.n_stripes, sizeof *usage);
    aligner a;
    start_aligner(&a, t.n_stripes, stretch->length, arena);
    if (arena->failed) return HMMC_NO_MEMORY;

    row *r = m.checkpoints;
    start_row(back, stretch->whole_length, r);
    normaliser of_flank = normaliser_of(&m), of_state = of_flank;
    flank_weights right = flanks_of(r);
    for (size_t block = m.n_blocks, at = stretch->length; block-- > 0;) {
        load_block(&m, block);
        for (size_t start = block * m.block_length; at > start;) {
            flank_weights left = m.flanks[--at];
            double flank = m.stay * m.leave * factor_for(&of_flank, left.exponent + right.exponent);
            double preceding = flank * left.before * right.after;
            double following = flank * left.after * right.before;
            right = take(back, r, stretch->symbols + at, trace);
            double factor = factor_for(&of_state, m.flanks[at + 1].exponent + right.exponent);
            combine(back, stretch->symbols[at], m.records + (at - start) * t.n_stripes,
                    (float)factor, trace, usage);
            add_residue(&a, at, trace, (float)following, (float)preceding);
        }
        if (block_is_stopped(&m)) return HMMC_STOPPED;
    }
    /* The tables charge each hit a bit for the choice of whether another follows. */
    envelope->score = m.total + 1;
    envelope->n_correct = a.finished;
    envelope->span = trace_alignment(&a, nodes);
    mean_excess_odds(back, alphabet, usage, stretch->length, envelope->excess_odds);
    return HMMC_OK;
}

static hmmc_status posteriors(void *prepared, const profile_stretch *stretch,
                              residue_posterior *found)
{
    struct arena arena = {0};
    hmmc_status status = find_posteriors(aligned(prepared), stretch, found, &arena);
    arena_free(&arena);
    return status;
}

static hmmc_status envelope(void *prepared, const profile_alphabet *alphabet,
                            const profile_stretch *stretch, profile_envelope *found, int32_t *nodes)
{
    struct arena arena = {0};
    hmmc_status status = align_envelope(aligned(prepared), alphabet, stretch, found, nodes, &arena);
    arena_free(&arena);
    return status;
}

const profile_decoder KERNEL(profile_decoding) = {posteriors, envelope};

/* Glocal Forward in plain doubles, for a profile of any length. Each score is exact, or NaN.
 *
 * Deleting a long profile costs more than a double can hold, so no one scale serves a whole row.
 * The profile is cut into segments, each with an exponent of its own. A segment is a small glocal
 * profile: its hits enter from its first delete state, and leave for the next segment's. Between
 * residues, one sweep passes that weight along, and with it what reaches each first match state.
 *
 * A segment is scaled so that its first delete state holds 2^-400 to 2^-300. Every other state is
 * fed from there at a bounded price, so none falls below about 2^-930, and whatever underflows is
 * far below the rounding of the state that it was meant for. A symbol that matches nothing breaks
 * that feed, so it may only come last. An overflow ends as inf or NaN in the score. */
#include "doubles.h"

#define MAX_SEGMENT 256
#define MIN_SEGMENT 8
#define LEAST_CHAIN (-420) /* the bits of deleting a whole segment */
#define LEAST_WEIGHT (-35) /* and of any one move or emission */
#define UNIT_BITS (-350)

typedef struct {
    const tables *t;
    double to_match, to_delete; /* from its first delete state to the next segment's first states */
    int64_t exponent;           /* before the first residue */
} segment;

#define HAS_OWN_STATE

typedef struct {
    size_t n_stripes, n_segments, row_size;
    hmmc_flanks flanks;
    int64_t last_exponent;
    bool is_out_of_range, matches_nothing[256];
    segment *segments;
} model;

/* What passes into a segment. One more stands for the flank after a hit. */
typedef struct {
    int64_t exponent;
    double root;    /* twice times this turns the units of the one before into its own */
    double matched; /* the part of its first delete state that has a match behind it */
} boundary;

typedef struct {
    double before, after, stay, leave; /* `before` has the first segment's units */
    bool is_starved, is_doubtful;
    size_t n_segments;
    boundary *boundaries;
    char *rows;
} state;

INLINE size_t state_size(const model *m)
{
    size_t head = sizeof(state) + (m->n_segments + 1) * sizeof(boundary);
    return round_up(head, ALIGNMENT) + m->n_segments * m->row_size;
}

INLINE row *row_of(const model *m, const state *s, size_t k)
{
    return (row *)(s->rows + k * m->row_size);
}
INLINE double converted(double x, const boundary *to) { return x * to->root * to->root; }
INLINE bool is_in_range(double x) { return x > 0x1p-400 && x < 0x1p-300; }

/* The boundaries form a ring, since the flank after a hit feeds the first segment. */
static void set_root(state *s, size_t k)
{
    boundary *b = s->boundaries;
    double half = (double)(b[k ? k - 1 : s->n_segments].exponent - b[k].exponent) / 2;
    b[k].root = ldexp(1, (int)fmax(fmin(half, 2000), -2000));
}

/* Moves boundary k's exponent so that `weight` comes into range. Returns the bits, an even number.
 */
static NOINLINE int rescale_boundary(state *s, size_t k, double weight)
{
    if (!(weight > 0x1p-1000 && weight < 0x1p600)) {
        s->is_doubtful |= !s->is_starved;
        return 0;
    }
    int bits = (ilogb(weight) - UNIT_BITS) / 2 * 2;
    s->boundaries[k].exponent += bits;
    set_root(s, k);
    set_root(s, k < s->n_segments ? k + 1 : 0);
    return bits;
}

/* Brings the segments that the flanks feed ready for the next residue. */
static void pass_along(const model *m, state *s)
{
    boundary *b = s->boundaries;
    double again = m->flanks == HMMC_MANY_HITS ? converted(s->after, b) : 0;
    double unmatched = (s->before + again) * s->leave, arriving = 0;
    for (size_t k = 0; k < m->n_segments; k++) {
        const segment *g = m->segments + k;
        row *r = row_of(m, s, k);
        double leaving = vlane(r->cells[0].match, 0), begin = unmatched + b[k].matched;
        r->cells[0].match = vselect(vmask_of(1), vsplat(arriving), r->cells[0].match);
        r->before = vsplat(begin);
        arriving = converted(leaving + begin * g->to_match, b + k + 1);
        unmatched = converted(unmatched * g->to_delete, b + k + 1);
        if (RARELY(!is_in_range(begin))) {
            int bits = rescale_boundary(s, k, begin);
            rescale(g->t, r, bits);
            if (k == 0) s->before = ldexp(s->before, -bits);
        }
    }
}

/* Collects the hits that end with this residue. */
static void gather(const model *m, state *s)
{
    boundary *b = s->boundaries;
    size_t n = m->n_segments;
    for (size_t k = 0; k < n; k++) {
        double ended = vlane(row_of(m, s, k)->after, 0);
        b[k + 1].matched = converted(b[k].matched * m->segments[k].to_delete + ended, b + k + 1);
    }
    s->before *= s->stay;
    s->after = s->after * s->stay + b[n].matched;
    if (RARELY(!is_in_range(s->after)))
        s->after = ldexp(s->after, -rescale_boundary(s, n, s->after));
}

static void start_sequence(const model *m, size_t length, state *s)
{
    size_t n = m->n_segments;
    double total = (double)length + m->flanks;
    *s = (state){.before = ldexp(1, UNIT_BITS),
                 .stay = (double)length / total,
                 .leave = m->flanks / total,
                 .n_segments = n,
                 .boundaries = (boundary *)(s + 1),
                 .rows = (char *)s + state_size(m) - n * m->row_size};
    for (size_t k = 0; k <= n; k++)
        s->boundaries[k] = (boundary){
            .exponent = (k < n ? m->segments[k].exponent : m->last_exponent) - UNIT_BITS};
    for (size_t k = 0; k <= n; k++) set_root(s, k);
    for (size_t k = 0; k < n; k++) start_row(m->segments[k].t, length, row_of(m, s, k));
    pass_along(m, s);
}

INLINE void step(const model *m, size_t count, state *const states[], const uint8_t symbols[])
{
    for (size_t k = 0; k < m->n_segments; k++) {
        row *rows[MAX_TOGETHER];
        UNROLL_FOR (size_t i = 0; i < count; i++) rows[i] = row_of(m, states[i], k);
        advance(m->segments[k].t, count, rows, symbols, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        states[i]->is_doubtful |= states[i]->is_starved;
        states[i]->is_starved = m->matches_nothing[symbols[i]];
        gather(m, states[i]);
        pass_along(m, states[i]);
    }
}

static double total(const state *s)
{
    if (s->is_doubtful || !is_in_range(s->after)) return NAN;
    int exponent;
    double mantissa = frexp(s->after * s->leave, &exponent);
    return log2(mantissa) + (double)(s->boundaries[s->n_segments].exponent + exponent);
}

#include "forward.h"

#define WEIGHT(node, name) spec->weights[(node) * HMMC_NODE_WEIGHTS + HMMC_##name]

/* The longest segments that are not too dear to delete. */
static size_t segment_length(const hmmc_profile_spec *spec)
{
    size_t length = MAX_SEGMENT;
    double chain = 0;
    for (size_t k = 0; k + 1 < spec->n_nodes && length > MIN_SEGMENT; k++) {
        chain = WEIGHT(k, DELETE_DELETE) + (k % length ? chain : 0);
        if (chain < LEAST_CHAIN) length -= length > 64 ? 32 : length / 2, k = SIZE_MAX;
    }
    return length;
}

static bool is_certifiable(const hmmc_profile_spec *spec, bool *matches_nothing)
{
    size_t n_nodes = spec->n_nodes;
    double least = fmin(WEIGHT(0, ENTRY), n_nodes > 1 ? WEIGHT(1, ENTRY) : 0);
    for (size_t k = 0; k + 1 < n_nodes; k++)
        for (size_t i = 0; i < HMMC_ENTRY; i++) {
            double bits = spec->weights[k * HMMC_NODE_WEIGHTS + i];
            bool is_needed = i == HMMC_MATCH_DELETE || i >= HMMC_DELETE_MATCH;
            if (is_needed || bits > -INFINITY) least = fmin(least, bits);
        }
    for (size_t x = 0; x < spec->n_symbols; x++) {
        double lowest = 0, highest = -INFINITY;
        for (size_t k = 0; k < n_nodes; k++) {
            lowest = fmin(lowest, spec->emissions[x * n_nodes + k]);
            highest = fmax(highest, spec->emissions[x * n_nodes + k]);
        }
        matches_nothing[x] = highest == -INFINITY;
        if (!matches_nothing[x]) least = fmin(least, lowest);
    }
    return least >= LEAST_WEIGHT && n_nodes > 1 && spec->flanks != HMMC_NO_FLANKS;
}

/* Makes a segment of nodes `first` up to `stop`. Returns the bits of its `to_delete`. The first
 * segment's hits enter from the flank instead, and the last one's leave for the other. */
static double fill_segment(const hmmc_profile_spec *spec, size_t first, size_t stop, tables *t,
                           segment *g)
{
    double weights[MAX_SEGMENT][HMMC_NODE_WEIGHTS];
    size_t n = stop - first;
    bool is_last = stop == spec->n_nodes;
    memcpy(weights, &WEIGHT(first, MATCH_MATCH), n * sizeof *weights);
    /* The bits of reaching each node's delete state, and the match state after it. */
    double chain = first ? 0 : WEIGHT(1, ENTRY) - WEIGHT(0, DELETE_MATCH);
    double entry = first ? -INFINITY : WEIGHT(0, ENTRY), leave = WEIGHT(spec->n_nodes - 1, EXIT);
    for (size_t k = 0; k < n; k++) {
        weights[k][HMMC_ENTRY] = entry;
        entry = chain + weights[k][HMMC_DELETE_MATCH];
        chain += is_last && k + 1 == n ? leave : weights[k][HMMC_DELETE_DELETE];
    }
    double rest = 0;
    for (size_t k = n; !is_last && k-- > 0; rest += weights[k][HMMC_DELETE_DELETE])
        weights[k][HMMC_EXIT] = weights[k][HMMC_MATCH_DELETE] + rest;
    weights[n - 1][HMMC_MATCH_DELETE] = weights[n - 1][HMMC_DELETE_DELETE] = -INFINITY;

    hmmc_profile_spec part = {.n_nodes = n,
                              .n_symbols = spec->n_symbols,
                              .weights = *weights,
                              .emissions = spec->emissions + first,
                              .flanks = HMMC_NO_FLANKS};
    fill_tables(t, &part, spec->n_nodes, n - is_last);
    *g = (segment){.t = t, .to_match = is_last ? 0 : exp2(entry), .to_delete = exp2(chain)};
    return chain;
}

static void *prepare_segments(const hmmc_profile_spec *spec)
{
    size_t length = segment_length(spec), n_segments = (spec->n_nodes + length - 1) / length;
    size_t head = round_up(sizeof(model) + n_segments * sizeof(segment), ALIGNMENT);
    size_t each = tables_size(length / LANES, spec->n_symbols);
    void *block = malloc(ALIGNMENT + head + n_segments * each);
    if (!block) return NULL;
    model *m = aligned(block);
    *m = (model){.n_stripes = stripes_for(spec->n_nodes),
                 .n_segments = n_segments,
                 .row_size = sizeof(row) + length / LANES * sizeof(cell),
                 .flanks = spec->flanks,
                 .segments = (segment *)(m + 1)};
    m->is_out_of_range = !is_certifiable(spec, m->matches_nothing);
    double bits = 0;
    for (size_t k = 0; k < n_segments && !m->is_out_of_range; k++) {
        tables *t = (tables *)((char *)m + head + k * each);
        bits += fill_segment(spec, k * length, smaller((k + 1) * length, spec->n_nodes), t,
                             m->segments + k);
        m->segments[k].exponent = m->last_exponent;
        m->last_exponent = 2 * (int64_t)(bits / 2);
    }
    return block;
}

static hmmc_status score_segments(void *prepared, const hmmc_profile_batch *batch, poller *poll,
                                  double *scores)
{
    const model *m = aligned(prepared);
    if (!m->is_out_of_range) return score(prepared, batch, poll, scores);
    for (size_t i = 0; i < batch->n_sequences; i++) scores[i] = NAN;
    return HMMC_OK;
}

const profile_method KERNEL(profile_segmented) = {.prepare = prepare_segments, .score = score_segments};

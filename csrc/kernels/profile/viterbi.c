/* The best path: the recursion in max-plus, then a trace back through recomputed blocks.
 *
 * Weights are rounded to multiples of 2^-32, so sums are exact up to 2^21 bits and ties fall
 * the same way on every instruction set. The first pass keeps one row for each block of about
 * sqrt(length) residues. Going back, a block is computed again only if a hit touches it. */
#include "simd/vector.h"

typedef vec number;

INLINE number from_log(vec x) { return (x + 0x1.8p20) - 0x1.8p20; }
INLINE number plus(number a, number b) { return vmax(a, b); }
INLINE number times(number a, number b) { return a + b; }
INLINE number times_plus(number a, number b, number c) { return vmax(a + b, c); }
INLINE number rotated(number a, size_t count) { return vrotate(a, count); }
INLINE number tidy(number a) { return a; }

#include "recursion.h"

#define MIN_BLOCK_LENGTH 64

/* What the trace looks for in the next row back. */
typedef enum {
    FLANK,  /* the source of `after` */
    MATCH,  /* the source of the match state at `node` */
    INSERT, /* the source of the insert state at `node` */
    NOTHING
} goal;

typedef struct {
    const tables *t;
    const uint8_t *symbols;
    hmmc_profile_path *path;
    double stay, leave;
    goal goal;
    size_t node;
    double wanted;   /* the weight that arrives from the source */
    size_t hit_stop; /* of the hit being traced, and the weight with which it ends */
    double hit_weight;
} tracer;

/* A node's value in a striped table whose first stripe is at `first`. */
static double of_node(const tables *t, const number *first, size_t stride, size_t node)
{
    const char *lanes = (const char *)first + node % t->n_stripes * stride;
    double value;
    memcpy(&value, lanes + node / t->n_stripes * sizeof value, sizeof value);
    return value;
}

#define WEIGHT(name, node) of_node(tr->t, &tr->t->stripes->name, sizeof(stripe), node)
#define STATE(name, node) of_node(tr->t, &r->cells->name, sizeof(cell), node)

/* In all that follows, `r` holds the states and flanks of the residue at position `at`. */

static void mark_match(tracer *tr, const row *r, size_t at, size_t node)
{
    const number *emissions = tr->t->emissions + tr->symbols[at] * tr->t->n_stripes;
    tr->path->nodes[at] = (int32_t)node;
    tr->goal = MATCH;
    tr->node = node;
    tr->wanted = STATE(match, node) - of_node(tr->t, emissions, sizeof(number), node);
}

static void mark_insert(tracer *tr, size_t at, size_t node)
{
    tr->path->nodes[at] = ~(int32_t)node;
    tr->goal = INSERT;
    tr->node = node;
}

/* Records the hit being traced, which entered at `start` from a flank of this weight. */
static bool add_hit(tracer *tr, size_t start, double flank)
{
    hmmc_profile_path *path = tr->path;
    if (!make_room(&path->hits, path->n_hits + 1, &path->capacity, sizeof *path->hits))
        return false;
    path->hits[path->n_hits++] =
        (hmmc_profile_hit){start, tr->hit_stop, tr->hit_weight - flank - tr->leave};
    return true;
}

static void trace_flank(tracer *tr, const row *r, size_t at)
{
    const tables *t = tr->t;
    vec ends = zero();
    for (size_t q = 0; q < t->n_stripes; q++)
        ends = times_plus(r->cells[q].match, t->stripes[q].exit, ends);
    double end = vlane(vtop(ends), 0);
    if (end < vlane(r->after, 0)) return;
    size_t node = 0;
    while (node + 1 < t->n_nodes && STATE(match, node) + WEIGHT(exit, node) < end) node++;
    tr->hit_stop = at + 1;
    tr->hit_weight = end;
    mark_match(tr, r, at, node);
}

static void trace_insert(tracer *tr, const row *r, size_t at)
{
    size_t node = tr->node;
    if (STATE(match, node) >= STATE(insert, node) + WEIGHT(insert_insert, node))
        mark_match(tr, r, at, node);
    else
        mark_insert(tr, at, node);
}

/* Takes the best source, so that it also works where sums are too large to be exact. Ties go
 * to a match, then an insert, then the shortest deletion, then a new hit. */
static bool trace_match(tracer *tr, const row *r, size_t at)
{
    size_t node = tr->node, source = node - 1;
    double before = vlane(r->before, 0), after = vlane(r->after + tr->t->again, 0);
    double flank = fmax(before, after), entered = flank + tr->leave + WEIGHT(entry, node);
    double best = -INFINITY, inserted = -INFINITY;
    if (node > 0) {
        inserted = STATE(insert, source) + WEIGHT(via_insert, source);
        best = fmax(STATE(match, source) + WEIGHT(match_match, source), inserted);
        bool is_insert = STATE(match, source) + WEIGHT(match_match, source) < inserted;
        double chain = WEIGHT(delete_match, source);
        for (size_t k = source; k-- > 0 && best < tr->wanted;) {
            double deleted = STATE(match, k) + WEIGHT(match_delete, k) + chain;
            if (deleted > best) best = deleted, source = k, is_insert = false;
            chain += WEIGHT(delete_delete, k);
        }
        if (best >= entered) {
            if (is_insert)
                mark_insert(tr, at, source);
            else
                mark_match(tr, r, at, source);
            return true;
        }
    }
    tr->goal = before >= after ? NOTHING : FLANK;
    if (!add_hit(tr, at + 1, flank)) return false;
    if (tr->goal == FLANK) trace_flank(tr, r, at);
    return true;
}

/* Follows the path back through the recorded rows of residues `start` to `stop`. */
static bool trace_block(tracer *tr, void *records, size_t start, size_t stop)
{
    for (size_t at = stop; at-- > start && tr->goal != NOTHING;) {
        const row *r = row_at(tr->t, records, at - start);
        if (tr->goal == FLANK)
            trace_flank(tr, r, at);
        else if (tr->goal == INSERT)
            trace_insert(tr, r, at);
        else if (!trace_match(tr, r, at))
            return false;
    }
    return true;
}

/* Advances `r` past `count` symbols, and keeps each one's states if there are `records`. */
static void run_block(const tables *t, row *r, const uint8_t *symbols, size_t count, void *records)
{
    for (size_t i = 0; i < count; i++) {
        if (!records) {
            advance(t, 1, &r, symbols + i, NULL);
            continue;
        }
        row *record = row_at(t, records, i);
        advance(t, 1, &r, symbols + i, record->cells);
        const number *emissions = t->emissions + symbols[i] * t->n_stripes;
        for (size_t q = 0; q < t->n_stripes; q++) record->cells[q].match += emissions[q];
        record->before = r->before;
        record->after = r->after;
    }
}

/* `checkpoints` has a row for the start of each block and one for the end. */
static hmmc_status find_path(tracer *tr, size_t length, size_t block_length, size_t n_blocks,
                             void *checkpoints, void *records, poller *poll)
{
    const tables *t = tr->t;
    row *r = row_at(t, checkpoints, 0);
    start_row(t, length, r);
    tr->stay = vlane(r->stay, 0);
    tr->leave = vlane(r->leave, 0);
    for (size_t b = 0; b < n_blocks; b++) {
        size_t start = b * block_length, count = smaller(block_length, length - start);
        r = memcpy(row_at(t, checkpoints, b + 1), r, row_size(t));
        run_block(t, r, tr->symbols + start, count, NULL);
        if (is_stopped(poll, count * t->n_stripes)) return HMMC_STOPPED;
    }
    double after_block = vlane(r->after, 0);
    if (after_block == -INFINITY) return HMMC_OK;

    for (size_t b = n_blocks; b-- > 0 && tr->goal != NOTHING;) {
        size_t start = b * block_length, count = smaller(block_length, length - start);
        r = row_at(t, checkpoints, b);
        double before_block = vlane(r->after, 0);
        bool only_flank = before_block + (double)count * tr->stay == after_block;
        after_block = before_block;
        if (tr->goal == FLANK && only_flank) continue;
        run_block(t, r, tr->symbols + start, count, records);
        if (!trace_block(tr, records, start, start + count)) return HMMC_NO_MEMORY;
        if (is_stopped(poll, count * t->n_stripes)) return HMMC_STOPPED;
    }
    return tr->goal == NOTHING || add_hit(tr, 0, 0) ? HMMC_OK : HMMC_NO_MEMORY;
}

static hmmc_status align(void *prepared, const uint8_t *symbols, size_t length, poller *poll,
                         hmmc_profile_path *path)
{
    const tables *t = aligned(prepared);
    size_t block_length = MIN_BLOCK_LENGTH + (size_t)sqrt((double)length);
    size_t n_blocks = (length + block_length - 1) / block_length;
    size_t n_rows = n_blocks + 1 + smaller(block_length, length);
    if (n_rows > (SIZE_MAX - ALIGNMENT) / row_size(t)) return HMMC_NO_MEMORY;
    void *block = malloc(ALIGNMENT + n_rows * row_size(t));
    if (!block) return HMMC_NO_MEMORY;
    tracer tr = {.t = t, .symbols = symbols, .path = path, .goal = FLANK};
    hmmc_status status = find_path(&tr, length, block_length, n_blocks, aligned(block),
                                   row_at(t, aligned(block), n_blocks + 1), poll);
    free(block);
    return status;
}

const profile_method KERNEL(profile_viterbi) = {.prepare = prepare, .align = align};

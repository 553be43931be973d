/* Draws paths from the posterior by walking back through the Forward matrix.
 *
 * A walk picks one of the paths that reach its state, by drawing a number below their total
 * weight. Those that came along the same diagonal, or flank, are counted first. So one draw and a
 * running product decide how far the walk goes straight on, and it draws again only after a turn.
 * All walks cross a block of the matrix before any enters the next. */
#include "matrix.h"

/* Where a node's values lie in a row of emissions and in one of cells, counted in floats. */
typedef struct {
    uint32_t emission, cell;
    float match_match, match_delete, via_insert, delete_match, delete_delete;
    float entry;
} node_weights;

/* The state whose source the walk looks for in the next row back. */
typedef enum { FLANK, MATCH, INSERT, NOTHING } goal;

typedef struct {
    goal goal;
    size_t node;
    double draw, product; /* it goes straight on while the source times `product` exceeds `draw` */
    uint64_t random;
    size_t run_stop;                 /* the node after the present run of matches */
    profile_span hit;                /* its stops */
    double excess_odds[MAX_SYMBOLS]; /* summed over its residues so far */
} walk;

typedef struct {
    matrix m;
    const profile_alphabet *alphabet;
    node_weights *nodes;
    double (*excess_before)[MAX_SYMBOLS]; /* each symbol's odds less 1, summed up to each node */
    profile_samples *samples;
    bool is_out_of_memory;
} sampler;

/* A residue's row of the matrix. */
typedef struct {
    size_t at;
    const number *cells, *emissions;
} record;

INLINE float arriving(record r, const node_weights *n) { return floats_lane(r.cells, n->cell); }
INLINE float emitted(record r, const node_weights *n)
{
    return floats_lane(r.emissions, n->emission);
}
INLINE float matched(record r, const node_weights *n) { return arriving(r, n) * emitted(r, n); }
INLINE float inserted(record r, const node_weights *n)
{
    return floats_lane(r.cells, n->cell + WIDTH);
}

/* Steele, Lea and Flood's SplitMix64, as a number from 0 up to 1. */
static double uniform(walk *w)
{
    uint64_t z = w->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)(int64_t)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static void turn(walk *w, goal next, size_t node, double weight)
{
    w->goal = next;
    w->node = node;
    w->draw = uniform(w) * weight;
    w->product = 1;
}

static void count_nodes(const sampler *s, walk *w, size_t start, size_t stop)
{
    for (size_t x = 0; x < MAX_SYMBOLS; x++)
        w->excess_odds[x] += s->excess_before[stop][x] - s->excess_before[start][x];
}

static void enter_match(const sampler *s, walk *w, record r, size_t node)
{
    turn(w, MATCH, node, arriving(r, s->nodes + node));
    w->run_stop = node + 1;
}

/* As in HMMER, an inserted residue counts as a use of its node's match state. */
static void enter_insert(const sampler *s, walk *w, record r, size_t node)
{
    turn(w, INSERT, node, inserted(r, s->nodes + node));
    count_nodes(s, w, node, node + 1);
}

static void add_hit(sampler *s, walk *w, int32_t sample, size_t start)
{
    profile_samples *all = s->samples;
    w->hit.start = (int32_t)start;
    w->hit.node_start = (int32_t)w->node;
    if (make_room(&all->hits, all->n_hits + 1, &all->capacity, sizeof *all->hits))
        all->hits[all->n_hits++] = (sampled_hit){w->hit, sample};
    else
        s->is_out_of_memory = true;
    float mean[MAX_SYMBOLS], *restrict sums = all->excess_odds;
    double share = 1.0 / (w->hit.stop - w->hit.start);
    for (size_t x = 0; x < MAX_SYMBOLS; x++) mean[x] = (float)(w->excess_odds[x] * share);
    const uint8_t *symbols = s->m.stretch->symbols;
    for (size_t at = start + 1; at < (size_t)w->hit.stop; at++) sums[at] += mean[symbols[at]];
}

/* A hit ends with this residue: picks a lane, and then its node. */
static void leave_flank(const sampler *s, walk *w, record r)
{
    const tables *t = s->m.t;
    number ends = zero();
    for (size_t q = 0; q < t->n_stripes; q++)
        ends = times_plus(times(r.cells[2 * q], r.emissions[q]), t->stripes[q].exit, ends);
    double draw = uniform(w) * floats_sum(ends);
    size_t lane = 0, chosen = t->n_nodes;
    for (; lane + 1 < WIDTH && draw >= floats_lane(&ends, lane); lane++)
        draw -= floats_lane(&ends, lane);
    for (size_t q = 0, k = lane * t->n_stripes; q < t->n_stripes && k < t->n_nodes && draw >= 0;
         q++, k++) {
        double weight = matched(r, s->nodes + k) * floats_lane(&t->stripes[q].exit, lane);
        if (weight > 0) chosen = k;
        draw -= weight;
    }
    if (chosen == t->n_nodes) { /* only rounding led here */
        turn(w, FLANK, 0, s->m.flanks[r.at + 1].after);
        w->product = s->m.stay;
        return;
    }
    w->hit = (profile_span){.stop = (int32_t)r.at + 1, .node_stop = (int32_t)chosen + 1};
    memset(w->excess_odds, 0, sizeof w->excess_odds);
    enter_match(s, w, r, chosen);
}

/* The next residue's match state did not follow the one before. `draw` is what is left of it. */
static void leave_diagonal(sampler *s, walk *w, int32_t sample, record r, double draw)
{
    size_t node = w->node;
    flank_weights flanks = s->m.flanks[r.at + 1];
    double entry = s->m.leave * s->nodes[node].entry;
    count_nodes(s, w, node, w->run_stop);
    bool is_first = (draw -= flanks.before * entry) < 0;
    if (!is_first && (draw -= flanks.after * entry) >= 0 && node > 0) {
        const node_weights *n = s->nodes + node - 1;
        if ((draw -= inserted(r, n) * n->via_insert) < 0) {
            enter_insert(s, w, r, node - 1);
            return;
        }
        for (double chain = n->delete_match; n > s->nodes; chain *= n->delete_delete) {
            n--;
            if ((draw -= matched(r, n) * n->match_delete * chain) < 0) {
                enter_match(s, w, r, (size_t)(n - s->nodes));
                return;
            }
        }
    }
    add_hit(s, w, sample, r.at + 1);
    turn(w, is_first || flanks.after == 0 ? NOTHING : FLANK, 0, flanks.after);
}

/* Takes a walk back through the residues of the block at hand. */
static void cross_block(sampler *s, walk *w, int32_t sample, size_t start, size_t stop)
{
    const matrix *m = &s->m;
    const size_t n_stripes = m->t->n_stripes, length = m->stretch->length;
    for (size_t at = stop; at-- > start && w->goal != NOTHING;) {
        record r = {at, &m->records[(at - start) * n_stripes].match,
                    m->t->emissions + m->stretch->symbols[at] * n_stripes};
        const flank_weights *flanks = m->flanks + at + 1;
        if (RARELY(at + 1 < length && flanks[0].exponent != flanks[1].exponent))
            w->product = ldexp(w->product, -RESCALE_BITS);
        if (w->goal == MATCH) {
            const node_weights *n = s->nodes + w->node - (w->node > 0);
            double product = w->node ? w->product * (emitted(r, n) * n->match_match) : 0;
            double straight = product * arriving(r, n);
            if (w->draw < straight) {
                w->product = product;
                w->node--;
                continue;
            }
            leave_diagonal(s, w, sample, r, (w->draw - straight) / w->product);
        } else if (w->goal == INSERT) {
            if (w->draw < w->product * matched(r, s->nodes + w->node))
                enter_match(s, w, r, w->node);
            else
                enter_insert(s, w, r, w->node);
        }
        if (w->goal == FLANK) {
            double product = w->product * m->stay, stayed = product * flanks[-1].after;
            if (RARELY(flanks[-1].exponent != flanks[0].exponent))
                stayed = ldexp(stayed, -RESCALE_BITS);
            if (w->draw < stayed)
                w->product = product;
            else
                leave_flank(s, w, r);
        }
    }
}

static void describe_nodes(sampler *s)
{
    const tables *t = s->m.t;
    memset(s->excess_before, 0, (t->n_nodes + 1) * sizeof *s->excess_before);
    for (size_t k = 0; k < t->n_nodes; k++) {
        size_t q = k % t->n_stripes, lane = k / t->n_stripes;
#define OF_NODE(name) floats_lane(&t->stripes[q].name, lane)
        s->nodes[k] = (node_weights){(uint32_t)(q * WIDTH + lane), (uint32_t)(2 * q * WIDTH + lane),
                                     OF_NODE(match_match),         OF_NODE(match_delete),
                                     OF_NODE(via_insert),          OF_NODE(delete_match),
                                     OF_NODE(delete_delete),       OF_NODE(entry)};
        double *sums = s->excess_before[k + 1];
        for (size_t x = 0; x < s->alphabet->n_residues; x++)
            sums[x] =
                s->excess_before[k][x] + floats_lane(t->emissions + x * t->n_stripes + q, lane) - 1;
        fill_codes(s->alphabet, sums);
    }
}

static hmmc_status draw_paths(sampler *s, const tables *t, const profile_stretch *stretch,
                              struct arena *arena)
{
    matrix *m = &s->m;
    hmmc_status status = fill_matrix(m, t, stretch, true, arena);
    if (status != HMMC_OK || m->total == -INFINITY) return status;
    int32_t n_samples = (int32_t)s->samples->n_samples;
    walk *walks = arena_take(arena, (size_t)n_samples, sizeof *walks);
    s->nodes = arena_take(arena, t->n_nodes, sizeof *s->nodes);
    s->excess_before = arena_take(arena, t->n_nodes + 1, sizeof *s->excess_before);
    if (arena->failed) return HMMC_NO_MEMORY;
    describe_nodes(s);
    for (int32_t i = 0; i < n_samples; i++) {
        walks[i].random = (uint64_t)(s->samples->first + (size_t)i) << 32;
        turn(walks + i, FLANK, 0, m->flanks[stretch->length].after);
    }
    for (size_t block = m->n_blocks; block-- > 0;) {
        load_block(m, block);
        size_t start = block * m->block_length;
        size_t stop = smaller(start + m->block_length, stretch->length);
        for (int32_t i = 0; i < n_samples; i++) cross_block(s, walks + i, i, start, stop);
        if (is_stopped(stretch->poll, (stop - start) * (t->n_stripes + (size_t)n_samples)))
            return HMMC_STOPPED;
    }
    for (int32_t i = 0; i < n_samples; i++)
        if (walks[i].goal == MATCH) {
            count_nodes(s, walks + i, walks[i].node, walks[i].run_stop);
            add_hit(s, walks + i, i, 0);
        }
    return s->is_out_of_memory ? HMMC_NO_MEMORY : HMMC_OK;
}

static hmmc_status draw(void *prepared, const profile_alphabet *alphabet,
                        const profile_stretch *stretch, profile_samples *samples)
{
    struct arena arena = {0};
    sampler s = {.alphabet = alphabet, .samples = samples};
    hmmc_status status = draw_paths(&s, aligned(prepared), stretch, &arena);
    arena_free(&arena);
    return status;
}

const profile_sampler KERNEL(profile_sampling) = {draw};

/* The profile recursion, one residue at a time, over any kind of number.
 *
 * Nodes lie across lanes: with Q stripes, lane l of stripe q is node l Q + q, so a node's
 * predecessor is in the same lane of the stripe before. That leaves the chain of delete states,
 * which runs through every node of a row in turn. But the chain is linear. Each lane runs its
 * own part as if nothing came in; a scan over the lanes then finds what did come in, the
 * `carry`, and the next row adds its effect with one multiply-add a stripe. Nothing is
 * approximated, and a sequence's arithmetic does not depend on what is scored beside it.
 *
 * The including file defines `number`, which holds LANES weights, and
 *
 *   from_log(x)            the number whose base-2 log is x
 *   plus(a, b), times(a, b), times_plus(a, b, c)
 *   rotated(a, count)      as vrotate
 *   tidy(a)                a, in a form that can take a few more operations
 *
 * For a number of some other width it defines WIDTH, and in place of from_log
 *
 *   from_logs(logs)        the same for an array of WIDTH doubles
 *   constant(log)          the same for one double, in every lane */
#ifndef HMMC_PROFILE_RECURSION_H
#define HMMC_PROFILE_RECURSION_H

#include "methods.h"
#include "simd/vector.h"

#ifndef WIDTH
#define WIDTH LANES
INLINE number from_logs(const double *logs) { return from_log(vload(logs)); }
INLINE number constant(double log) { return from_log(vsplat(log)); }
#endif

#define SCAN_STEPS ((WIDTH > 1) + (WIDTH > 2) + (WIDTH > 4) + (WIDTH > 8) + (WIDTH > 16))
#define MAX_TOGETHER 4

/* Insert states are kept divided by the weight of entering them, which is charged on leaving. */
typedef struct {
    number entry, exit, match_match, match_delete, via_insert, insert_insert;
    number delete_match, delete_delete;
    number carry_match; /* from the lane's first delete state to this match state */
} stripe;

typedef struct {
    number carry_out; /* from a lane's first delete state to the next lane's first match state */
    number spans[5];  /* to a lane's first delete state from those 1, 2, 4, ... lanes before */
    number again;     /* 1 if a hit may follow another, else 0 */
    size_t n_nodes, n_stripes, n_symbols;
    hmmc_flanks flanks;
    bool is_out_of_range; /* for a method with a limited one to set */
    stripe *stripes;
    number *emissions; /* n_stripes for each symbol */
} tables;

/* The weight that the next residue finds waiting at a stripe. `match` lacks the carry's share. */
typedef struct {
    number match, insert;
} cell;

/* All that a sequence remembers between residues. */
typedef struct {
    number before, after; /* in a flank, with no hit behind it or with one; lanes are equal */
    number stay, leave;   /* a flank's two moves */
    number carry;
    int64_t exponent; /* of a power of two that all weights have been divided by */
    cell cells[];
} row;

INLINE number zero(void) { return constant(-INFINITY); }
INLINE size_t row_size(const tables *t) { return sizeof(row) + t->n_stripes * sizeof(cell); }

INLINE row *row_at(const tables *t, void *rows, size_t index)
{
    return (row *)((char *)rows + index * row_size(t));
}

/* Stripe q of a value that each of the first `count` nodes has; the rest get zero. */
INLINE number striped(const tables *t, const double *logs, size_t stride, size_t count, size_t q)
{
    double lanes[WIDTH];
    for (size_t l = 0; l < WIDTH; l++) {
        size_t node = l * t->n_stripes + q;
        lanes[l] = node < count ? logs[node * stride] : -INFINITY;
    }
    return from_logs(lanes);
}

static inline void fill_stripe(const tables *t, const double *weights, size_t n_moving, size_t q,
                               stripe *s)
{
    number w[HMMC_NODE_WEIGHTS];
    for (size_t i = 0; i < HMMC_NODE_WEIGHTS; i++)
        w[i] =
            striped(t, weights + i, HMMC_NODE_WEIGHTS, i < HMMC_ENTRY ? n_moving : t->n_nodes, q);
    s->entry = w[HMMC_ENTRY];
    s->exit = w[HMMC_EXIT];
    s->match_match = w[HMMC_MATCH_MATCH];
    s->match_delete = w[HMMC_MATCH_DELETE];
    s->via_insert = times(w[HMMC_MATCH_INSERT], w[HMMC_INSERT_MATCH]);
    s->insert_insert = w[HMMC_INSERT_INSERT];
    s->delete_match = w[HMMC_DELETE_MATCH];
    s->delete_delete = w[HMMC_DELETE_DELETE];
}

/* Works out the weights of the carry from those of the stripes. */
static inline void link_deletions(tables *t)
{
    number chain = constant(0), to_match = zero();
    for (size_t q = 0; q < t->n_stripes; q++) {
        stripe *s = t->stripes + q;
        s->carry_match = to_match;
        to_match = times(chain, s->delete_match);
        chain = tidy(times(chain, s->delete_delete));
    }
    t->carry_out = to_match;
    t->spans[0] = rotated(chain, 1 % WIDTH);
    for (int i = 1; i < SCAN_STEPS; i++)
        t->spans[i] = times(t->spans[i - 1], rotated(t->spans[i - 1], (size_t)1 << (i - 1)));
}

INLINE size_t stripes_for(size_t n_nodes) { return (n_nodes + WIDTH - 1) / WIDTH; }

INLINE size_t tables_size(size_t n_stripes, size_t n_symbols)
{
    return sizeof(tables) + n_stripes * (sizeof(stripe) + n_symbols * sizeof(number));
}

/* Each symbol's emissions start `stride` after the last's. Only the first `n_moving` nodes get
 * their moves: if the last has none, a rotation brings only zeros round to lane 0. */
static inline void fill_tables(tables *t, const hmmc_profile_spec *spec, size_t stride,
                               size_t n_moving)
{
    size_t n_stripes = stripes_for(spec->n_nodes);
    t->n_nodes = spec->n_nodes;
    t->n_stripes = n_stripes;
    t->n_symbols = spec->n_symbols;
    t->flanks = spec->flanks;
    t->is_out_of_range = false;
    t->stripes = (stripe *)(t + 1);
    t->emissions = (number *)(t->stripes + n_stripes);
    t->again = constant(spec->flanks == HMMC_MANY_HITS ? 0 : -INFINITY);

    unsigned mode = begin_flushing();
    for (size_t x = 0; x < spec->n_symbols; x++)
        for (size_t q = 0; q < n_stripes; q++)
            t->emissions[x * n_stripes + q] =
                striped(t, spec->emissions + x * stride, 1, t->n_nodes, q);
    for (size_t q = 0; q < n_stripes; q++)
        fill_stripe(t, spec->weights, n_moving, q, t->stripes + q);
    link_deletions(t);
    end_flushing(mode);
}

static inline void *prepare(const hmmc_profile_spec *spec)
{
    void *block = malloc(ALIGNMENT + tables_size(stripes_for(spec->n_nodes), spec->n_symbols));
    if (block) fill_tables(aligned(block), spec, spec->n_nodes, spec->n_nodes - 1);
    return block;
}

static inline void start_row(const tables *t, size_t length, row *r)
{
    double flanks = t->flanks, total = (double)length + flanks;
    r->stay = constant(flanks ? log2((double)length / total) : -INFINITY);
    r->leave = constant(flanks ? log2(flanks / total) : 0);
    r->before = constant(0);
    r->after = r->carry = zero();
    r->exponent = 0;
    for (size_t q = 0; q < t->n_stripes; q++) r->cells[q] = (cell){r->carry, r->carry};
}

/* Divides a row by 2^bits. */
static inline void rescale(const tables *t, row *r, int bits)
{
    const number factor = constant(-bits);
    r->before = times(r->before, factor);
    r->after = times(r->after, factor);
    r->carry = times(r->carry, factor);
    for (size_t q = 0; q < t->n_stripes; q++)
        r->cells[q] = (cell){times(r->cells[q].match, factor), times(r->cells[q].insert, factor)};
    r->exponent += bits;
}

/* Takes each of `count` rows past its symbol. `count` must be a constant: the rows share the
 * loads of the weights, and each hides the others' latency. With a `trace`, the first row's
 * states for this residue are written there, the match states before they emit it. */
INLINE void advance(const tables *t, size_t count, row *const rows[], const uint8_t symbols[],
                    cell *trace)
{
    const size_t n_stripes = t->n_stripes;
    const stripe *stripes = t->stripes;
    const number *emissions[MAX_TOGETHER], nothing = zero();
    number begin[MAX_TOGETHER], carry[MAX_TOGETHER], end[MAX_TOGETHER];
    number onward[MAX_TOGETHER], deleted[MAX_TOGETHER];
    UNROLL_FOR (size_t i = 0; i < count; i++) {
        emissions[i] = t->emissions + symbols[i] * n_stripes;
        begin[i] = times(times_plus(rows[i]->after, t->again, rows[i]->before), rows[i]->leave);
        carry[i] = rows[i]->carry;
        end[i] = onward[i] = deleted[i] = nothing;
    }

    for (size_t q = 0; q < n_stripes; q++) {
        const stripe s = stripes[q];
        UNROLL_FOR (size_t i = 0; i < count; i++) {
            cell *c = rows[i]->cells + q;
            number waiting = times_plus(carry[i], s.carry_match, c->match);
            number arriving = times_plus(begin[i], s.entry, waiting);
            number match = times(arriving, emissions[i][q]);
            number insert = c->insert;
            if (trace) trace[q] = (cell){arriving, insert};
            c->match = tidy(onward[i]);
            c->insert = tidy(times_plus(insert, s.insert_insert, match));
            onward[i] = times_plus(match, s.match_match, times(insert, s.via_insert));
            onward[i] = times_plus(deleted[i], s.delete_match, onward[i]);
            number opened = times(match, s.match_delete);
            deleted[i] = tidy(times_plus(deleted[i], s.delete_delete, opened));
            end[i] = times_plus(match, s.exit, end[i]);
        }
    }

    UNROLL_FOR (size_t i = 0; i < count; i++) {
        row *r = rows[i];
        number scan = rotated(deleted[i], 1 % WIDTH);
        UNROLL_FOR (int step = 0; step < SCAN_STEPS; step++) {
            scan = times_plus(rotated(scan, (size_t)1 << step), t->spans[step], scan);
            end[i] = plus(rotated(end[i], WIDTH / 2 >> step), end[i]);
        }
        r->carry = tidy(scan);
        r->cells[0].match = tidy(rotated(times_plus(scan, t->carry_out, onward[i]), 1 % WIDTH));
        r->after = tidy(times_plus(r->after, r->stay, end[i]));
        r->before = tidy(times(r->before, r->stay));
    }
}

#endif

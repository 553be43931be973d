/* The alignment with the most residues expected to be right (Holmes and Durbin 1998).
 *
 * It is a best path whose scores are posterior probabilities, and whose moves are free. A chain of
 * deletions is then a running maximum over the nodes. Rows are added in the order of the backward
 * pass, in its layout, and only the choices are kept: four bits a cell. */
#ifndef HMMC_PROFILE_ACCURACY_H
#define HMMC_PROFILE_ACCURACY_H

#include "posterior.h"
#include "single.h"

/* One bit a lane. */
typedef struct {
    uint16_t continues;      /* the match state follows another state, not the flank */
    uint16_t leads;          /* the match state is ahead of those at all earlier nodes */
    uint16_t insert_leads;   /* the insert state is ahead of them and of this one */
    uint16_t insert_extends; /* it is ahead of this node's match state */
} choices;

typedef struct {
    size_t n_stripes, length;
    number shut[SCAN_STEPS]; /* -inf in the lanes that each step of a scan wraps into, else 0 */
    float flank, finished;   /* the best scores before the hit, and after it */
    cell *waiting;           /* the best scores that reach the next residue's states */
    cell *scores;
    choices *choices; /* n_stripes for each residue */
    bool *ends_here;
} aligner;

static void start_aligner(aligner *a, size_t n_stripes, size_t length, struct arena *arena)
{
    *a = (aligner){.n_stripes = n_stripes, .length = length, .finished = -INFINITY};
    a->waiting = arena_take(arena, n_stripes + 1, sizeof(cell));
    a->scores = arena_take(arena, n_stripes, sizeof(cell));
    a->choices = arena_take(arena, length, n_stripes * sizeof(choices));
    a->ends_here = arena_take(arena, length, sizeof(bool));
    if (arena->failed) return;
    const number none = floats_splat(-INFINITY);
    for (size_t q = 0; q < n_stripes; q++) a->waiting[q] = (cell){none, none};
    for (int step = 0; step < SCAN_STEPS; step++) {
        float lanes[WIDTH];
        for (int l = 0; l < WIDTH; l++) lanes[l] = l < 1 << step ? -INFINITY : 0;
        a->shut[step] = floats_load(lanes);
    }
}

INLINE number shifted(const aligner *a, number x, int step)
{
    return floats_add(floats_rotate(x, (size_t)1 << step), a->shut[step]);
}

/* Adds residue `at`, given its posteriors in each state and in the flanks that follow and precede
 * the hit in the sequence. A state that it cannot be in is closed to it. */
INLINE void add_residue(aligner *a, size_t at, const cell *posteriors, float following,
                        float preceding)
{
    const size_t n_stripes = a->n_stripes;
    const number none = floats_splat(-INFINITY), flank = floats_splat(a->flank);
    choices *restrict chosen = a->choices + at * n_stripes;
    cell *restrict waiting = a->waiting, *restrict scores = a->scores;
    number top = none;
    for (size_t q = 0; q < n_stripes; q++) {
        cell p = posteriors[q], w = waiting[q];
        chosen[q].continues = (uint16_t)floats_above(w.match, flank);
        number match = floats_add(p.match, floats_max(w.match, flank));
        scores[q].match = floats_if_positive(p.match, match, none);
        scores[q].insert = floats_if_positive(p.insert, floats_add(p.insert, w.insert), none);
        top = floats_max(top, scores[q].match);
    }
    UNROLL_FOR (int step = 0; step < SCAN_STEPS; step++)
        top = floats_max(top, shifted(a, top, step));
    number leader = shifted(a, top, 0);
    for (size_t q = 0; q < n_stripes; q++) {
        cell s = scores[q];
        chosen[q].leads = (uint16_t)floats_above(s.match, leader);
        leader = floats_max(leader, s.match);
        chosen[q].insert_leads = (uint16_t)floats_above(s.insert, leader);
        chosen[q].insert_extends = (uint16_t)floats_above(s.insert, s.match);
        waiting[q].insert = floats_max(s.match, s.insert);
        waiting[q + 1].match = floats_max(leader, s.insert);
    }
    waiting[0].match = shifted(a, waiting[n_stripes].match, 0);
    float best = floats_first(floats_rotate(top, 1)), outside = a->finished + preceding;
    a->ends_here[at] = best > outside;
    a->finished = best > outside ? best : outside;
    a->flank += following;
}

/* A node, counted from the end of the padded profile. */
typedef struct {
    size_t stripe, lane;
} place;

#define CHOSE(name, p) (chosen[(p).stripe].name >> (p).lane & 1)

INLINE bool is_first(place p) { return p.stripe == 0 && p.lane == 0; }

INLINE place previous(const aligner *a, place p)
{
    return p.stripe ? (place){p.stripe - 1, p.lane} : (place){a->n_stripes - 1, p.lane - 1};
}

/* Follows the choices, which leads from the first residue to the last. */
static profile_span trace_alignment(const aligner *a, int32_t *nodes)
{
    size_t at = 0, n_stripes = a->n_stripes;
    while (at < a->length && !a->ends_here[at]) at++;
    profile_span span = {0};
    place p = {n_stripes - 1, WIDTH - 1};
    for (bool was_inserted = false; at < a->length; at++) {
        const choices *chosen = a->choices + at * n_stripes;
        bool is_inserted =
            was_inserted ? CHOSE(insert_extends, p) : span.stop && CHOSE(insert_leads, p);
        if (!is_inserted && !was_inserted)
            while (!CHOSE(leads, p) && !is_first(p)) p = previous(a, p);
        int32_t node = (int32_t)(n_stripes * WIDTH - 1 - (p.lane * n_stripes + p.stripe));
        nodes[at] = is_inserted ? ~(node - 1) : node;
        was_inserted = is_inserted;
        if (is_inserted) continue;
        if (!span.stop) span.start = (int32_t)at, span.node_start = node;
        span.stop = (int32_t)at + 1;
        span.node_stop = node + 1;
        if (!CHOSE(continues, p) || is_first(p)) break;
        p = previous(a, p);
    }
    return span;
}

#endif

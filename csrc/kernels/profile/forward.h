/* Scores for a batch. Up to TOGETHER sequences advance side by side, and when one ends the next
 * takes its place.
 *
 * The including file defines TOGETHER, and after recursion.h
 *
 *   start_sequence(t, length, r)
 *   step(t, count, rows, symbols)   as advance
 *   total(r)                        the base-2 log of a finished row's weight
 *
 * To pass these something other than one set of tables and one row a sequence, it defines
 * HAS_OWN_STATE, the types `model` (with a member n_stripes) and `state`, and state_size(t). */
#ifndef HMMC_PROFILE_FORWARD_H
#define HMMC_PROFILE_FORWARD_H

#include "recursion.h"

#ifndef HAS_OWN_STATE
typedef tables model;
typedef row state;
INLINE size_t state_size(const model *t) { return row_size(t); }
#endif

/* A sequence in progress. */
typedef struct {
    state *row;
    const uint8_t *next, *end;
    double *score;
} cursor;

INLINE void run_together(const model *t, size_t count, cursor *cursors, size_t n_residues)
{
    state *rows[MAX_TOGETHER];
    uint8_t symbols[MAX_TOGETHER];
    UNROLL_FOR (size_t i = 0; i < count; i++) rows[i] = cursors[i].row;
    for (size_t at = 0; at < n_residues; at++) {
        UNROLL_FOR (size_t i = 0; i < count; i++) symbols[i] = cursors[i].next[at];
        step(t, count, rows, symbols);
    }
    UNROLL_FOR (size_t i = 0; i < count; i++) cursors[i].next += n_residues;
}

/* Advances the first few cursors until one ends or a poll is due. Returns the rows computed. */
static NOINLINE size_t run_some(const model *t, cursor *cursors, size_t n_active)
{
    size_t count = n_active == TOGETHER ? TOGETHER : smaller(n_active, 2);
    size_t n_residues = STRIPES_PER_POLL / (count * t->n_stripes) + 1;
    for (size_t i = 0; i < count; i++)
        n_residues = smaller(n_residues, (size_t)(cursors[i].end - cursors[i].next));
    if (count == TOGETHER)
        run_together(t, TOGETHER, cursors, n_residues);
    else if (TOGETHER > 2 && count == 2)
        run_together(t, 2, cursors, n_residues);
    else if (TOGETHER > 1)
        run_together(t, 1, cursors, n_residues);
    return count * n_residues;
}

static hmmc_status score(void *prepared, const hmmc_profile_batch *batch, poller *poll,
                         double *scores)
{
    const model *t = aligned(prepared);
    void *block = malloc(ALIGNMENT + TOGETHER * state_size(t));
    if (!block) return HMMC_NO_MEMORY;
    cursor cursors[TOGETHER] = {{0}};
    for (size_t i = 0; i < TOGETHER; i++)
        cursors[i].row = (state *)((char *)aligned(block) + i * state_size(t));

    size_t n_started = 0, n_active = 0;
    bool stopped = false;
    while (!stopped && (n_active > 0 || n_started < batch->n_sequences)) {
        unsigned mode = begin_flushing();
        for (; n_active < TOGETHER && n_started < batch->n_sequences; n_started++) {
            cursor *c = cursors + n_active++;
            c->next = batch->symbols + batch->starts[n_started];
            c->end = batch->symbols + batch->stops[n_started];
            c->score = scores + n_started;
            start_sequence(t, (size_t)(c->end - c->next), c->row);
        }
        size_t n_rows = run_some(t, cursors, n_active);
        for (size_t i = n_active; i-- > 0;) {
            cursor c = cursors[i];
            if (c.next < c.end) continue;
            *c.score = total(c.row);
            cursors[i] = cursors[--n_active];
            cursors[n_active] = c;
        }
        end_flushing(mode);
        stopped = is_stopped(poll, n_rows * t->n_stripes);
    }
    free(block);
    return stopped ? HMMC_STOPPED : HMMC_OK;
}

#endif

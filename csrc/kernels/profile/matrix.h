/* The Forward matrix of a stretch of a sequence, to be read from its end to its start.
 *
 * Only a block of rows that fits the cache is kept. The others are computed again from a row
 * saved at the start of each, so memory grows with the square root of the length. */
#ifndef HMMC_PROFILE_MATRIX_H
#define HMMC_PROFILE_MATRIX_H

#include "posterior.h"
#include "single.h"

#define BLOCK_BYTES ((size_t)3 << 18)

/* The flanks after some residues, in units of 2^exponent. The last residue's states are too. */
typedef struct {
    float before, after;
    int64_t exponent;
} flank_weights;

INLINE flank_weights flanks_of(const row *r)
{
    return (flank_weights){floats_first(r->before), floats_first(r->after), r->exponent};
}

/* Takes a row past one symbol. */
INLINE flank_weights take(const tables *t, row *r, const uint8_t *symbol, cell *trace)
{
    advance(t, 1, &r, symbol, trace);
    flank_weights flanks = flanks_of(r);
    keep_in_range(t, r);
    return flanks;
}

typedef struct {
    const tables *t;
    const profile_stretch *stretch;
    size_t block_length, n_blocks;
    flank_weights *flanks;     /* after 0, 1, ..., length residues */
    double stay, leave, total; /* the first two are weights, and the last is in bits */
    void *checkpoints;         /* a row for each block, and one to work in */
    cell *records;             /* the trace of each residue of the block at hand, or NULL */
} matrix;

static NOINLINE void run_block(matrix *m, size_t block, row *r, cell *records)
{
    size_t start = block * m->block_length;
    size_t stop = smaller(start + m->block_length, m->stretch->length);
    const uint8_t *symbols = m->stretch->symbols;
    if (records)
        for (size_t at = start; at < stop; at++, records += m->t->n_stripes)
            m->flanks[at + 1] = take(m->t, r, symbols + at, records);
    else
        for (size_t at = start; at < stop; at++)
            m->flanks[at + 1] = take(m->t, r, symbols + at, NULL);
}

INLINE bool block_is_stopped(const matrix *m)
{
    return is_stopped(m->stretch->poll, m->block_length * m->t->n_stripes);
}

/* Runs Forward. With `is_traced`, the last block is then at hand. */
static hmmc_status fill_matrix(matrix *m, const tables *t, const profile_stretch *stretch,
                               bool is_traced, struct arena *arena)
{
    size_t length = stretch->length, record_size = t->n_stripes * sizeof(cell);
    size_t longest = larger(BLOCK_BYTES / record_size, (size_t)sqrt((double)length));
    *m = (matrix){.t = t, .stretch = stretch, .n_blocks = (length + longest - 1) / longest};
    m->block_length = (length + m->n_blocks - 1) / m->n_blocks;
    m->n_blocks = (length + m->block_length - 1) / m->block_length;
    m->flanks = arena_take(arena, length + 1, sizeof *m->flanks);
    m->checkpoints = arena_take(arena, is_traced ? m->n_blocks + 1 : 1, row_size(t));
    if (is_traced) m->records = arena_take(arena, m->block_length, record_size);
    if (arena->failed) return HMMC_NO_MEMORY;

    row *r = m->checkpoints;
    start_row(t, stretch->whole_length, r);
    m->stay = floats_first(r->stay);
    m->leave = floats_first(r->leave);
    m->flanks[0] = flanks_of(r);
    for (size_t block = 0; block < m->n_blocks; block++) {
        if (is_traced) memcpy(row_at(t, m->checkpoints, block + 1), r, row_size(t));
        run_block(m, block, r, block + 1 == m->n_blocks ? m->records : NULL);
        if (block_is_stopped(m)) return HMMC_STOPPED;
    }
    m->total = total(r);
    return HMMC_OK;
}

/* Brings a block to hand. Blocks are taken once each, from the last to the first. */
INLINE void load_block(matrix *m, size_t block)
{
    if (block + 1 < m->n_blocks)
        run_block(m, block, row_at(m->t, m->checkpoints, block + 1), m->records);
}

#endif

/* The first filter: the best chain of ungapped segments, in 8 bits (Eddy 2011).
 *
 * Scores are thirds of a bit. A segment may start at any node for one price, so a cell is
 *
 *     cell[i][k] = max(cell[i - 1][k - 1], floor) + score[x[i]][k]
 *
 * Each lane follows one diagonal, while the load of the scores slides along. The nodes lie on a
 * ring, with two or more after the last that reset any cell, so a diagonal that leaves the profile
 * comes back as a new one. On a short ring they are in order, and the load slides by a byte. On a
 * long one they are striped, as in recursion.h: the load slides by a whole vector and so stays
 * aligned, and after each lap of the stripes the diagonals move up a lane.
 *
 * Until one segment pays for the start of another, the floor is 0. Stored as INT8_MIN it is kept
 * by saturation, and the diagonals are independent: they run in bands that stay in registers.
 * The few sequences with a better segment run again, row by row. A score near the top of the
 * range is reported as infinite. */
#include "methods.h"
#include "simd/narrow.h"

#define UNITS_PER_BIT 3
#define MAX_BAND 8
#define USUAL_SYMBOLS 20
/* With fewer vectors, moving up a lane would take longer than unaligned loads. */
#define MIN_STRIPED 4
/* Segments that gain this much beyond their price pass the filter, whatever their composition. */
#define SURE_GAIN 40

typedef struct {
    size_t n_vectors, stride; /* a symbol's scores go twice round the ring */
    size_t slide, lap;        /* the bytes that the load moves for each residue, and how often */
    int entry;                /* the price of starting and ending a segment */
    size_t n_symbols;
    int8_t *scores;
} ring_tables;

static int in_units(double bits)
{
    double units = bits * UNITS_PER_BIT;
    return (int)((units > INT8_MIN ? units : INT8_MIN) + (0.5 - INT8_MIN)) + INT8_MIN;
}

static void *prepare(const hmmc_profile_spec *spec)
{
    size_t n_nodes = spec->n_nodes, ring = round_up(n_nodes + 2, BYTE_LANES);
    size_t n_vectors = ring / BYTE_LANES, slide = n_vectors < MIN_STRIPED ? 1 : BYTE_LANES;
    /* An odd number of cache lines spreads the symbols over the cache. */
    size_t stride = round_up(2 * ring, 2 * ALIGNMENT) + ALIGNMENT;
    ring_tables *t = malloc(sizeof *t + ALIGNMENT + (spec->n_symbols + 1) * stride);
    if (!t) return NULL;
    double n_segments = (double)n_nodes * (double)(n_nodes + 1) / 2;
    *t = (ring_tables){
        n_vectors,       stride,        slide, ring / slide, in_units(log2(n_segments) + 1),
        spec->n_symbols, aligned(t + 1)};
    for (size_t x = 0; x < spec->n_symbols; x++) {
        int8_t *scores = t->scores + x * stride;
        int8_t *restrict in_order = slide == 1 ? scores : scores + stride;
        const double *restrict bits = spec->emissions + x * n_nodes;
        for (size_t k = 0; k < n_nodes; k++) in_order[k] = (int8_t)in_units(bits[k]);
        memset(in_order + n_nodes, INT8_MIN, ring - n_nodes);
        memcpy(in_order + ring, in_order, ring);
        for (size_t v = 0; slide > 1 && v < 2 * n_vectors; v++)
            for (size_t l = 0; l < BYTE_LANES; l++)
                scores[v * BYTE_LANES + l] = in_order[l * n_vectors + v];
    }
    return t;
}

INLINE void add_row(size_t width, const int8_t *scores, bytes *cells, bytes *best)
{
    UNROLL_FOR (size_t v = 0; v < width; v++)
        cells[v] = bytes_add(cells[v], bytes_load(scores + v * BYTE_LANES));
    UNROLL_FOR (size_t v = 0; v < width; v += 2) {
        bytes pair = v + 1 < width ? bytes_max(cells[v], cells[v + 1]) : cells[v];
        best[v / 2] = bytes_max(best[v / 2], pair);
    }
}

/* The best cells of `width` vectors of diagonals, which start `done` steps into a lap. */
INLINE bytes run_band(const ring_tables *t, size_t width, size_t slide, size_t done,
                      const uint8_t *next, const uint8_t *end)
{
    const size_t stride = t->stride;
    bytes cells[MAX_BAND], best[MAX_BAND / 2];
    UNROLL_FOR (size_t v = 0; v < width; v++) cells[v] = best[v / 2] = bytes_splat(INT8_MIN);
    for (; next < end; done = 0) {
        const int8_t *scores = t->scores + done * slide;
        const uint8_t *stop = next + smaller((size_t)(end - next), t->lap - done);
        for (; width < MIN_STRIPED && stop - next >= 4; next += 4, scores += 4 * slide)
            UNROLL_FOR (size_t i = 0; i < 4; i++)
                add_row(width, scores + next[i] * stride + i * slide, cells, best);
        for (; next < stop; next++, scores += slide)
            add_row(width, scores + *next * stride, cells, best);
        UNROLL_FOR (size_t v = 0; v < width; v++)
            if (slide > 1) cells[v] = bytes_rotate(cells[v]);
    }
    UNROLL_FOR (size_t v = 2; v < width; v += 2) best[0] = bytes_max(best[0], best[v / 2]);
    return best[0];
}

static int best_segment(const ring_tables *t, const uint8_t *first, const uint8_t *end,
                        poller *poll)
{
    bytes best = bytes_splat(INT8_MIN);
    for (size_t v = 0, width; v < t->n_vectors; v += width) {
        size_t left = t->n_vectors - v;
        width = left <= MAX_BAND ? left : smaller(left / 2, MAX_BAND);
        best = bytes_max(best, width == 1   ? run_band(t, 1, 1, 0, first, end)
                               : width == 2 ? run_band(t, 2, 1, 0, first, end)
                               : width == 3 ? run_band(t, 3, 1, 0, first, end)
                               : width == 4 ? run_band(t, 4, BYTE_LANES, v, first, end)
                               : width == 5 ? run_band(t, 5, BYTE_LANES, v, first, end)
                               : width == 6 ? run_band(t, 6, BYTE_LANES, v, first, end)
                               : width == 7 ? run_band(t, 7, BYTE_LANES, v, first, end)
                                            : run_band(t, 8, BYTE_LANES, v, first, end));
        if (is_stopped(poll, (size_t)(end - first) * width / 16)) break;
    }
    return bytes_top(best) - INT8_MIN;
}

/* The best chain, where each segment but the first costs `price`. `cells` is as long as the ring.
 */
static int best_chain(const ring_tables *t, int price, const uint8_t *next, const uint8_t *end,
                      bytes *cells, poller *poll)
{
    const size_t n_vectors = t->n_vectors;
    bytes floor = bytes_splat(INT8_MIN);
    for (size_t v = 0; v < n_vectors; v++) cells[v] = floor;
    int best = price;
    for (size_t done = 0; next < end && !is_stopped(poll, n_vectors / 4); next++) {
        const int8_t *row = t->scores + *next * t->stride + done * t->slide;
        bytes top = floor;
        for (size_t v = 0; v < n_vectors; v++) {
            cells[v] = bytes_add(bytes_max(cells[v], floor), bytes_load(row + v * BYTE_LANES));
            top = bytes_max(top, cells[v]);
        }
        if (RARELY(bytes_any_above(top, bytes_splat(best + INT8_MIN)))) {
            best = bytes_top(top) - INT8_MIN;
            floor = bytes_splat(best - price + INT8_MIN);
        }
        if (++done < t->lap) continue;
        done = 0;
        for (size_t v = 0; t->slide > 1 && v < n_vectors; v++) cells[v] = bytes_rotate(cells[v]);
    }
    return best;
}

static hmmc_status score(void *prepared, const hmmc_profile_batch *batch, poller *poll,
                         double *scores)
{
    const ring_tables *t = prepared;
    void *block = NULL;
    for (size_t i = 0; i < batch->n_sequences && !poll->is_stopped; i++) {
        const uint8_t *first = batch->symbols + batch->starts[i];
        const uint8_t *end = batch->symbols + batch->stops[i];
        int leave = in_units(log2f(1 + (float)(end - first) / HMMC_MANY_HITS));
        int price = t->entry + leave, sure = (int)smaller((size_t)price + SURE_GAIN, UINT8_MAX);
        int best = best_segment(t, first, end, poll);
        if (best > price && best < sure) {
            if (!block) block = malloc(ALIGNMENT + t->n_vectors * sizeof(bytes));
            if (!block) return HMMC_NO_MEMORY;
            best = best_chain(t, price, first, end, aligned(block), poll);
        }
        double bits = (double)(best - price - leave) / UNITS_PER_BIT + ALL_FLANKS_BITS;
        scores[i] = best < sure ? bits : INFINITY;
    }
    free(block);
    return poll->is_stopped ? HMMC_STOPPED : HMMC_OK;
}

static void fetch(const void *prepared)
{
    const ring_tables *t = prepared;
    size_t used = (t->n_vectors + smaller(t->n_vectors, MAX_BAND)) * BYTE_LANES;
    for (size_t x = 0; x < smaller(t->n_symbols, USUAL_SYMBOLS); x++)
        for (size_t at = 0; at < used; at += ALIGNMENT) PREFETCH(t->scores + x * t->stride + at);
}

const profile_method KERNEL(profile_ungapped) = {.prepare = prepare, .score = score, .fetch = fetch};

/* Pruning: a dense Viterbi step that skips most rows, exactly.
 *
 * Every state is reached with at least the best score + weakest move out. A state whose strongest
 * move falls short of that can only stay. The others cannot be pruned, and in a sticky chain they
 * are few. Each stretch has its own, so their rows are taken with the states across the lanes. */
#ifndef HMMC_KERNELS_PRUNING_H
#define HMMC_KERNELS_PRUNING_H

#include "kernels/transitions/advance.h"
#include "simd/lanes.h"

#define MOST_OFFERS 4096 /* states times stretches */

/* As many panels as the registers hold. */
#define PANELS_TOGETHER (LANES == 8 ? 8 : 12 * LANES / PANEL)

/* Bit i % 64 of words[i / 64 * stretches + lane] says whether state i is left after pruning. */
INLINE void find_unpruned(enum layout layout, const struct moves *moves, size_t n_vectors,
                          const vec *scores, uint64_t *words)
{
    vec reached = vsplat(-DBL_MAX), other = reached;
    for (size_t v = 0; v < n_vectors; v++) {
        vec higher = vmax(scores[v] + shared_vector(layout, moves->weakest_out, v), other);
        other = reached, reached = higher;
    }
    reached = top_of(layout, vmax(reached, other));
    const size_t width = layout == STATES ? LANES : 1;
    for (size_t first = 0; first < n_vectors; first += 64 / width) {
        ivec bits = vbits(vzero()), bit = bits + 1;
        uint64_t word = 0;
        for (size_t v = first; v < smaller(first + 64 / width, n_vectors); v++, bit += bit) {
            vmask is_out =
                vless(scores[v] + shared_vector(layout, moves->strongest_out, v), reached);
            word |= (uint64_t)(ALL_LANES & ~vmask_bits(is_out)) << (v - first) * width;
            bits |= vbits(vselect(is_out, vzero(), vfrom_bits(bit)));
        }
        memcpy(words, layout == STATES ? (void *)&word : &bits,
               layout == STATES ? sizeof word : sizeof bits);
        words += LANES / width;
    }
}

/* One stretch: its scores and its words, each `stride` apart. */
struct unpruned {
    const double *scores;
    const uint64_t *words;
    size_t stride, n_states;
};

/* The unpruned states' best offer to each state of `n_panels` panels. */
INLINE void offer_panels(struct unpruned unpruned, const double *weights, size_t n_panels,
                         double *offers)
{
    const size_t per_panel = PANEL / LANES, count = n_panels * per_panel;
    const size_t panel_size = unpruned.n_states * PANEL;
    vec best[PANELS_TOGETHER * PANEL / LANES];
    UNROLL_FOR (size_t c = 0; c < count; c++) best[c] = vsplat(-INFINITY);
    for (size_t first = 0; first < unpruned.n_states; first += 64)
        for (uint64_t word = unpruned.words[first / 64 * unpruned.stride]; word; word &= word - 1) {
            size_t i = first + lowest_bit(word);
            vec score = vsplat(unpruned.scores[i * unpruned.stride]);
            const double *row = weights + i * PANEL;
            UNROLL_FOR (size_t c = 0; c < count; c++) {
                best[c] = add_term(MAX_PLUS, best[c], vload(row + c % per_panel * LANES), score);
                if (c + 1 < count && (c + 1) % per_panel == 0) row += panel_size;
            }
        }
    UNROLL_FOR (size_t c = 0; c < count; c++) vstore(offers + c * LANES, best[c]);
}

INLINE void make_offers(struct unpruned unpruned, const double *weights, double *offers)
{
    size_t left = round_up(unpruned.n_states, PANEL) / PANEL;
    UNROLL_FOR (size_t count = PANELS_TOGETHER; count > 0; count--)
        for (; left >= count; left -= count) {
            offer_panels(unpruned, weights, count, offers);
            offers += count * PANEL, weights += count * unpruned.n_states * PANEL;
        }
}

/* The max-plus step, or false if it would be no quicker than the whole product. */
INLINE bool advance_pruned(enum layout layout, const struct moves *moves, struct shape shape,
                           const vec *restrict from, vec *restrict to, const struct soon *soon)
{
    const size_t n = shape.n_states, padded = round_up(n, PANEL),
                 width = layout == STATES ? 1 : LANES;
    if (n < FEWEST_TO_SKIP(layout) || padded * width > MOST_OFFERS) return false;
    uint64_t words[MOST_OFFERS / 64 + LANES];
    vec offers[MOST_OFFERS / LANES];
    const double *rows[LANES];
    find_unpruned(layout, moves, shape.n_vectors, from, words);
    size_t count = 0;
    for (size_t k = 0; layout == STRETCHES && k < (n + 63) / 64 * LANES; k++)
        count += count_bits(words[k]);
    if (2 * count > n * LANES) return false;
    if (layout == STRETCHES) fetch_soon(soon, 0, shape.n_vectors);
    for (size_t l = 0; l < width; l++) {
        rows[l] = (double *)offers + l * padded;
        make_offers((struct unpruned){(const double *)from + l, words + l, width, n},
                    moves->slice_weights, (double *)offers + l * padded);
    }
    if (layout == STRETCHES) interleave(rows, n, 0, to);
    for (size_t v = 0; v < shape.n_vectors; v++)
        to[v] = vmax(from[v] + shared_vector(layout, moves->stay, v),
                     layout == STATES ? offers[v] : to[v]);
    return true;
}

#endif

/* Adds a smoothed tile to the expected counts. For the moves,
 *
 *     count[i][j] += a[i][j] * sum over t of alpha[t][i] * ratio[t + 1][j]
 *
 * which for a dense chain is one matrix product. */
#include "batch.h"

/* The block of that product that is held in registers. */
#define SOURCES 4
#define TARGETS (REGISTERS / 8)

struct product {
    const vec *alphas, *ratios;
    size_t row, n_steps;
    vec weight;
    double *counts;
};

/* Sources [i, i + SOURCES) and `width` vectors of targets from v. */
INLINE void count_block(enum layout layout, const struct moves *moves, size_t n, struct product p,
                        size_t i, size_t v, size_t width)
{
    vec sums[SOURCES * TARGETS + LANES];
    size_t sources[SOURCES];
    UNROLL_FOR (size_t s = 0; s < SOURCES * width + LANES; s++) sums[s] = vzero();
    UNROLL_FOR (size_t s = 0; s < SOURCES; s++) sources[s] = smaller(i + s, n - 1);
    const vec *alpha = p.alphas, *ratio = p.ratios + v;
    for (size_t t = 0; t < p.n_steps; t++, alpha += p.row, ratio += p.row) {
        if (layout == STRETCHES && width == TARGETS)
            UNROLL_FOR (size_t c = 0; c < width; c += PANEL / LANES) PREFETCH(ratio + width + c);
        UNROLL_FOR (size_t s = 0; s < SOURCES; s++) {
            vec value = term_neighbour(DENSE, layout, moves, (struct terms){0}, sources[s], alpha);
            UNROLL_FOR (size_t c = 0; c < width; c++)
                sums[s * width + c] = vfma(value, ratio[c], sums[s * width + c]);
        }
    }

    UNROLL_FOR (size_t s = 0; s < SOURCES * width; s++) sums[s] *= p.weight;
    double totals[SOURCES * TARGETS + LANES];
    if (layout == STRETCHES)
        UNROLL_FOR (size_t s = 0; s < SOURCES * width; s += LANES)
            vstore(totals + s, vsum_each(sums + s));
    UNROLL_FOR (size_t s = 0; s < SOURCES; s++)
        UNROLL_FOR (size_t c = 0; c < width; c++) {
            if (i + s >= n) continue;
            struct terms terms = terms_of(DENSE, layout, moves, n, v + c);
            if (layout == STRETCHES) {
                p.counts[(i + s) * n + v + c] +=
                    totals[s * width + c] * terms.weights[(i + s) * PANEL];
                continue;
            }
            size_t j = (v + c) * LANES, count = smaller(LANES, n - j);
            double *counts = p.counts + (i + s) * n + j;
            vec weights = term_weight(DENSE, layout, terms, i + s);
            vstore_first(counts, vfma(sums[s * width + c], weights, vload_first(counts, count)),
                         count);
        }
}

INLINE void count_dense(enum layout layout, const struct moves *moves, struct shape shape,
                        struct product p)
{
    for (size_t i = 0; i < shape.n_states; i += SOURCES) {
        size_t v = 0;
        for (; v + TARGETS <= shape.n_vectors; v += TARGETS)
            count_block(layout, moves, shape.n_states, p, i, v, TARGETS);
        for (; TARGETS > 2 && v + 2 <= shape.n_vectors; v += 2)
            count_block(layout, moves, shape.n_states, p, i, v, 2);
        if (v < shape.n_vectors) count_block(layout, moves, shape.n_states, p, i, v, 1);
    }
}

/* Term k of target vector v, summed over the tile. */
INLINE vec count_term(struct mode mode, enum structure structure, const struct moves *moves,
                      struct shape shape, struct product p, struct terms terms, size_t k, size_t v)
{
    num weight = from_double(mode.number, term_weight(structure, mode.layout, terms, k));
    vec sum = vzero(), other = sum;
    for (size_t t = 0; t < p.n_steps; t++) {
        const vec *alpha = p.alphas + t * p.row;
        num forward = plain(term_neighbour(structure, mode.layout, moves, terms, k, alpha));
        num ratio = get(mode.number, shape, p.ratios + t * p.row, v);
        if (mode.number == WIDE)
            forward.exponent =
                term_neighbour(structure, mode.layout, moves, terms, k, alpha + shape.plane);
        /* Two sums take turns, to halve the chain of latency. */
        vec larger_sum =
            mode.number == WIDE
                ? other + to_double(WIDE, times(WIDE, times(WIDE, forward, ratio), weight))
                : vfma(forward.value, ratio.value, other);
        other = sum;
        sum = larger_sum;
    }
    return (sum + other) * (mode.number == WIDE ? vsplat(1) : weight.value) * p.weight;
}

INLINE void count_moves(struct mode mode, enum structure structure, const struct moves *moves,
                        struct shape shape, struct product p)
{
    size_t n = shape.n_states;
    if (structure == DENSE && mode.number == SCALED) {
        /* Few enough steps for their rows to stay in the cache while all the blocks read them. */
        size_t most = mode.layout == STRETCHES && n > 40 ? 32 : p.n_steps;
        for (size_t left = p.n_steps; left;
             left -= p.n_steps, p.alphas += most * p.row, p.ratios += most * p.row) {
            p.n_steps = smaller(most, left);
            count_dense(mode.layout, moves, shape, p);
        }
        return;
    }
    for (size_t v = 0; v < shape.n_vectors; v++) {
        struct terms terms = terms_of(structure, mode.layout, moves, n, v);
        for (size_t k = terms.first; k < terms.stop; k++) {
            vec count = count_term(mode, structure, moves, shape, p, terms, k, v);
            if (mode.layout == STRETCHES) {
                p.counts[structure == DENSE ? k * n + v : (size_t)moves->ids[k]] +=
                    sum_of_lanes(count);
                continue;
            }
            for (size_t l = 0, j = v * LANES; l < LANES && j < n; l++, j++) {
                ptrdiff_t id = structure == DENSE ? (ptrdiff_t)(k * n + j)
                                                  : moves->slice_ids[k * PANEL + terms.part + l];
                if (id >= 0) p.counts[id] += vlane(count, l);
            }
        }
    }
}

typedef void count_fn(const struct batch *, const struct product *);

#define DEFINE_FORM(number, layout, structure)                                                    \
    static void FORM_NAME(number, layout, structure)(const struct batch *batch,                   \
                                                     const struct product *product)               \
    {                                                                                             \
        const struct moves moves = batch->model->transitions.incoming;                            \
        count_moves((struct mode){number, layout, 0}, structure, &moves, batch->shape, *product); \
    }

EACH_FORM(DEFINE_FORM, SCALED)
EACH_FORM(DEFINE_FORM, WIDE)

/* totals += the weighted sum of the first n_steps rows of posteriors. `totals` is padded. */
static void add_posteriors(const struct batch *batch, size_t n_steps, vec weight, double *totals)
{
    size_t n = batch->shape.n_vectors;
    for (size_t v = 0; v < n; v++) {
        vec even = vzero(), odd = n_steps % 2 ? batch->probs[(n_steps - 1) * n + v] : vzero();
        for (size_t t = 0; t + 1 < n_steps; t += 2) {
            even += batch->probs[t * n + v];
            odd += batch->probs[(t + 1) * n + v];
        }
        if (batch->mode.layout == STRETCHES)
            totals[v] += sum_of_lanes((even + odd) * weight);
        else
            vstore(totals + v * LANES, vfma(even + odd, weight, vload(totals + v * LANES)));
    }
}

void KERNEL(count_tile)(struct batch *batch, struct tile tile)
{
    static count_fn *const forms[2][2][3] = {EACH_FORM(FORM_ENTRY, SCALED)
                                                 EACH_FORM(FORM_ENTRY, WIDE)};
    const struct counts *counts = batch->request->counts;
    struct mode mode = batch->mode;
    vec weight = vselect(vmask_of(tile.core), batch->weight, vzero());
    struct product product = {batch->alphas + tile.slot * batch->row,
                              batch->ratios,
                              batch->row,
                              tile.n_steps,
                              weight,
                              counts->moves};
    forms[mode.number][mode.layout][structure_in(mode.layout, batch->model->transitions.structure)](
        batch, &product);

    add_posteriors(batch, tile.n_steps, weight, counts->occupancy);
    if (tile.first == 0)
        add_posteriors(batch, 1, vselect(vmask_of(batch->opens), weight, vzero()), counts->start);
    if (!counts->statistics) return;
    struct rows weights = KERNEL(probs_by_column)(batch, tile);
    if (!vall(vequal(weight, vsplat(1))))
        for (size_t i = 0; i < tile.n_steps * weights.stride; i++) weights.values[i] *= weight;
    KERNEL(accumulate_emissions)(batch, tile, weights);
}

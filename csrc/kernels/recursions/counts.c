/* Adds a smoothed tile to the expected counts. For the moves,
 *
 *     count[i][j] += a[i][j] * sum over t of alpha[t][i] * ratio[t + 1][j]
 *
 * which for a dense chain is one matrix product. */
#include "kernels/batch/batch.h"
#include "kernels/products.h"

/* What the nearest cache can keep while other data streams through it. */
#define KEPT_BYTES 16384

/* counts += values * the weights of the moves from state i to `count` states from j. */
INLINE void add_moves(const struct moves *moves, size_t n, size_t i, size_t j, size_t count,
                      vec values, double *counts)
{
    vec weights = term_weight(DENSE, STATES, terms_of(DENSE, STATES, moves, n, j / LANES), i);
    counts += i * n + j;
    if (count >= LANES)
        vstore(counts, vfma(values, weights, vload(counts)));
    else
        vstore_first(counts, vfma(values, weights, vload_first(counts, count)), count);
}

/* A dense chain, one stretch in each lane. All sources pass a band of targets in the cache. */
static void count_lanes(const struct moves *moves, size_t n, const struct product *p,
                        double *counts)
{
    size_t band = round_up(KEPT_BYTES / sizeof(vec) / p->n_steps, BLOCK_COLUMNS);
    double totals[BLOCK_ROWS][BLOCK_COLUMNS];
    for (size_t first = 0; first < n; first += band)
        for (size_t i = 0; i < n; i += BLOCK_ROWS)
            for (size_t j = first; j < smaller(first + band, n); j += BLOCK_COLUMNS) {
                size_t n_rows = smaller(BLOCK_ROWS, n - i), count = smaller(BLOCK_COLUMNS, n - j);
                for (size_t r = 0; r < n_rows; r++) {
                    PREFETCH(counts + (i + r) * n + j + count - 1);
                    PREFETCH(terms_of(DENSE, STRETCHES, moves, n, j).weights + (i + r) * PANEL);
                }
                KERNEL(sum_products)(p, i, n_rows, j, count, totals);
                for (size_t r = 0; r < n_rows; r++)
                    for (size_t c = 0; c < count; c += LANES)
                        add_moves(moves, n, i + r, j + c, count - c, vload(totals[r] + c), counts);
            }
}

/* One stretch: sources [i, i + BLOCK_ROWS) and `width` vectors of targets from v. */
INLINE void count_block(const struct moves *moves, size_t n, struct product p, size_t i, size_t v,
                        size_t width, double *counts)
{
    vec sums[BLOCK_ROWS][BLOCK_COLUMNS], held[BLOCK_ROWS];
    size_t sources[BLOCK_ROWS];
    UNROLL_FOR (size_t r = 0; r < BLOCK_ROWS; r++) {
        sources[r] = smaller(i + r, n - 1);
        UNROLL_FOR (size_t c = 0; c < width; c++) sums[r][c] = vzero();
    }
    for (size_t t = 0; t < p.n_steps; t++, p.left += p.stride, p.right += p.stride) {
        UNROLL_FOR (size_t r = 0; r < BLOCK_ROWS; r++)
            held[r] = vsplat(((const double *)p.left)[sources[r]]);
        UNROLL_FOR (size_t c = 0; c < width; c++) {
            vec ratio = vin_order(p.right[v + c]);
            UNROLL_FOR (size_t r = 0; r < BLOCK_ROWS; r++)
                sums[r][c] = vin_order(vfma(held[r], ratio, sums[r][c]));
        }
    }
    UNROLL_FOR (size_t r = 0; r < BLOCK_ROWS; r++)
        UNROLL_FOR (size_t c = 0; c < width; c++) {
            size_t j = (v + c) * LANES;
            if (i + r < n) add_moves(moves, n, i + r, j, n - j, sums[r][c] * p.weight, counts);
        }
}

static void count_alone(const struct moves *moves, size_t n, const struct product *p,
                        double *counts)
{
    size_t v = 0, n_vectors = vectors_for(STATES, n);
    UNROLL_FOR (size_t width = BLOCK_COLUMNS; width > 0; width /= 2)
        for (; v + width <= n_vectors; v += width)
            for (size_t i = 0; i < n; i += BLOCK_ROWS)
                count_block(moves, n, *p, i, v, width, counts);
}

/* Term k of target vector v, summed over the tile. */
INLINE vec count_term(struct mode mode, enum structure structure, const struct moves *moves,
                      struct shape shape, struct product p, struct terms terms, size_t k, size_t v)
{
    num weight = from_double(mode.number, term_weight(structure, mode.layout, terms, k));
    vec sum = vzero(), other = sum;
    for (size_t t = 0; t < p.n_steps; t++) {
        const vec *alpha = p.left + t * p.stride;
        num forward = plain(term_neighbour(structure, mode.layout, moves, terms, k, alpha));
        num ratio = get(mode.number, shape, p.right + t * p.stride, v);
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
                        struct shape shape, struct product p, double *counts)
{
    size_t n = shape.n_states;
    if (structure == DENSE && mode.number == SCALED) {
        (mode.layout == STRETCHES ? count_lanes : count_alone)(moves, n, &p, counts);
        return;
    }
    for (size_t v = 0; v < shape.n_vectors; v++) {
        struct terms terms = terms_of(structure, mode.layout, moves, n, v);
        for (size_t k = terms.first; k < terms.stop; k++) {
            vec count = count_term(mode, structure, moves, shape, p, terms, k, v);
            if (mode.layout == STRETCHES) {
                counts[structure == DENSE ? k * n + v : (size_t)moves->ids[k]] +=
                    sum_of_lanes(count);
                continue;
            }
            for (size_t l = 0, j = v * LANES; l < LANES && j < n; l++, j++) {
                ptrdiff_t id = structure == DENSE ? (ptrdiff_t)(k * n + j)
                                                  : moves->slice_ids[k * PANEL + terms.part + l];
                if (id >= 0) counts[id] += vlane(count, l);
            }
        }
    }
}

typedef void count_fn(const struct batch *, const struct product *);

#define DEFINE_FORM(number, layout, structure)                                                   \
    static void FORM_NAME(number, layout, structure)(const struct batch *batch,                  \
                                                     const struct product *product)              \
    {                                                                                            \
        const struct moves moves = batch->model->transitions.incoming;                           \
        count_moves((struct mode){number, layout, 0}, structure, &moves, batch->shape, *product, \
                    batch->request->counts->moves);                                              \
    }

EACH_FORM(DEFINE_FORM, SCALED)
EACH_FORM(DEFINE_FORM, WIDE)

/* Vectors [first, first + count) of add_posteriors. */
INLINE void add_some_posteriors(const struct batch *batch, size_t first, size_t count,
                                size_t n_steps, vec weight, double *totals)
{
    vec sums[4];
    const vec *probs = batch->probs + first;
    UNROLL_FOR (size_t k = 0; k < count; k++) sums[k] = vzero();
    for (size_t t = 0; t < n_steps; t++, probs += batch->shape.n_vectors)
        UNROLL_FOR (size_t k = 0; k < count; k++) sums[k] += probs[k];
    UNROLL_FOR (size_t k = 0; k < count; k++) {
        size_t v = first + k;
        if (batch->mode.layout == STRETCHES)
            totals[v] += sum_of_lanes(sums[k] * weight);
        else
            vstore(totals + v * LANES, vfma(sums[k], weight, vload(totals + v * LANES)));
    }
}

/* totals += the weighted sum of the first n_steps rows of posteriors. `totals` is padded. */
static void add_posteriors(const struct batch *batch, size_t n_steps, vec weight, double *totals)
{
    size_t v = 0, n = batch->shape.n_vectors;
    for (; v + 4 <= n; v += 4) add_some_posteriors(batch, v, 4, n_steps, weight, totals);
    if (n - v == 3) add_some_posteriors(batch, v, 3, n_steps, weight, totals);
    if (n - v == 2) add_some_posteriors(batch, v, 2, n_steps, weight, totals);
    if (n - v == 1) add_some_posteriors(batch, v, 1, n_steps, weight, totals);
}

void KERNEL(count_tile)(struct batch *batch, struct tile tile)
{
    static count_fn *const forms[2][2][3] = {EACH_FORM(FORM_ENTRY, SCALED)
                                                 EACH_FORM(FORM_ENTRY, WIDE)};
    const struct counts *counts = batch->request->counts;
    struct mode mode = batch->mode;
    vec weight = vselect(vmask_of(tile.core), batch->weight, vzero());
    struct product product = {batch->alphas + tile.slot * batch->row, batch->ratios, batch->row,
                              tile.n_steps, weight};
    if (!batch->model->source)
        forms[mode.number][mode.layout]
             [structure_in(mode.layout, batch->model->transitions.structure)](batch, &product);

    add_posteriors(batch, tile.n_steps, weight, counts->occupancy);
    if (tile.first == 0)
        add_posteriors(batch, 1, vselect(vmask_of(batch->opens), weight, vzero()), counts->start);
    if (!counts->statistics) return;
    struct rows weights = KERNEL(probs_by_column)(batch, tile);
    if (!vall(vequal(weight, vsplat(1))))
        for (size_t i = 0; i < tile.n_steps * weights.stride; i++) weights.values[i] *= weight;
    KERNEL(accumulate_emissions)(batch, tile, weights);
}

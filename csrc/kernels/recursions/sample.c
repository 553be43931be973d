/* Draws paths back through a tile, from the stored forward vectors:
 *
 *     P(state i at t | state j at t + 1, all rows)  is proportional to  alpha[i] * a[i][j]
 *
 * These terms add up to a predicted number, which the forward pass has certified. Each random
 * number is a hash of the seed, the draw and the row, so it does not depend on who asks for it.
 * Two walks that meet therefore stay together, and a cut sequence's seams mend as Viterbi's do.
 *
 * The lanes hold one draw of each stretch (STRETCHES) or several draws of one (STATES). */
#include "kernels/batch/batch.h"
#include "kernels/batch/states.h"

#define RUN_STEPS 64
#define GOLDEN_RATIO 0x9e3779b97f4a7c15u

struct walkers {
    size_t first_draw, count;
    ivec counter; /* of the tile's first step */
    ivec state;   /* of the step after */
};

/* The output function of SplitMix64 (Steele, Lea and Flood 2014). */
INLINE ivec scramble(ivec x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

/* In [0, 1), and so far below 1 that a positive total times it is less than the total. */
INLINE vec uniform(ivec counter, size_t step)
{
    return vfrom_bits(scramble(counter + step * GOLDEN_RATIO) >> 12 | vbits(vsplat(1))) - 1;
}

/* One state's forward number, in the lane of each walker. */
INLINE num forward_of(struct mode mode, struct shape shape, const vec *alpha, size_t state)
{
    if (mode.layout == STRETCHES) return get(mode.number, shape, alpha, state);
    const double *values = (const double *)alpha;
    return (num){vsplat(values[state]),
                 mode.number == WIDE ? vsplat(values[shape.plane * LANES + state]) : vzero()};
}

/* Lane l of weights[i] = a[i][lane l of state]. */
INLINE void weights_into(const hmmc_model *model, ivec state, vec *weights)
{
    const size_t n = model->n_states;
    uint64_t targets[LANES];
    memcpy(targets, &state, sizeof state);
    for (size_t i = 0; i < n; i += LANES) {
        const double *panel =
            model->transitions.outgoing.slice_weights + i / PANEL * n * PANEL + i % PANEL;
        vec block[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++) block[l] = vload(panel + targets[l] * PANEL);
        vtranspose(block);
        UNROLL_FOR (size_t l = 0; l < LANES; l++) weights[i + l] = block[l];
    }
}

/* How many of n running sums are at most `wanted`, the last aside. */
INLINE ivec count_below(const vec *sums, size_t n, vec wanted)
{
    ivec state = vbits(vzero()), one = state + 1;
    for (size_t i = 0; i + 1 < n; i++)
        state += vbits(vselect(vless(wanted, sums[i]), vzero(), vfrom_bits(one)));
    return state;
}

/* The usual step of a dense chain of one panel, in registers. */
INLINE ivec draw_small(struct mode mode, const struct batch *batch, const vec *alpha, ivec next,
                       vec chance)
{
    const double *out_of = batch->model->transitions.incoming.slice_weights;
    const size_t n = batch->shape.n_states;
    vec sums[PANEL], total = vzero();
    size_t i = 0;
    UNROLL_FOR (; i < PANEL; i++) {
        if (i == n) break;
        sums[i] = total +=
            forward_of(mode, batch->shape, alpha, i).value * vpick(out_of + i * PANEL, next);
    }
    return count_below(sums, i, chance * total);
}

/* One step of a dense chain. The lanes in `joining` are on their last step. */
INLINE ivec draw_dense(struct mode mode, const struct batch *batch, const vec *alpha, ivec next,
                       vec chance, unsigned joining)
{
    const struct shape shape = batch->shape;
    const size_t n = shape.n_states;
    if (mode.number == SCALED && n <= PANEL && !RARELY(joining))
        return draw_small(mode, batch, alpha, next, chance);
    vec *sums = batch->scratch, total = vzero(), top = vsplat(-DBL_MAX);
    weights_into(batch->model, next, sums);
    for (size_t i = 0; RARELY(joining) && i < n; i++) {
        vec last = vselect(vmask_of(batch->closes), vsplat(batch->model->end[i]), vsplat(1));
        sums[i] = vselect(vmask_of(joining), last, sums[i]);
    }
    for (size_t i = 0; mode.number == WIDE && i < n; i++)
        top = vmax(forward_of(mode, shape, alpha, i).exponent + vexponent(sums[i]), top);
    for (size_t i = 0; i < n; i++) {
        num term = times(mode.number, forward_of(mode, shape, alpha, i),
                         from_double(mode.number, sums[i]));
        term.exponent -= top;
        sums[i] = total += to_double(mode.number, term);
    }
    return count_below(sums, n, chance * total);
}

/* The weight of one way, or 1 if there are no weights, as a WIDE number. */
INLINE num wide_weight(struct ways ways, size_t way)
{
    vec weight = vsplat(ways.weights ? ways.weights[way] : 1);
    return ways.are_logs ? wide_exp(weight) : from_double(WIDE, weight);
}

/* Running sums of alpha * weight over some ways. */
INLINE void add_up(struct mode mode, const struct batch *batch, const vec *alpha, size_t lane,
                   struct ways ways, double *sums)
{
    const double *values = (const double *)alpha, *exponents = values + batch->shape.plane * LANES;
    vec top = vsplat(-DBL_MAX);
    double total = 0;
    for (size_t k = 0; mode.number == WIDE && k < ways.count; k++) {
        size_t place = place_of(mode.layout, source_of(ways, k), lane);
        top = vmax(exponents[place] + wide_weight(ways, k).exponent, top);
    }
    for (size_t k = 0; k < ways.count; k++) {
        size_t place = place_of(mode.layout, source_of(ways, k), lane);
        double weight = ways.weights ? ways.weights[k] : 1;
        if (mode.number == WIDE) {
            num wide = wide_weight(ways, k);
            weight = vlane(vscale(wide.value, wide.exponent + exponents[place] - top), 0);
        }
        sums[k] = total += values[place] * weight;
    }
}

/* The first running sum above chance * total, which never belongs to a term of 0. */
INLINE size_t search(const double *sums, size_t count, double chance)
{
    double wanted = chance * sums[count - 1];
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += sums[low + count / 2 - 1] <= wanted ? count / 2 : 0;
    return low;
}

INLINE struct ways ways_into(struct batch *batch, size_t t, size_t lane, size_t state)
{
    const struct moves *in = &batch->model->transitions.incoming;
    if (batch->model->source) return varying_ways(batch, t, lane, state);
    size_t first = in->first[state];
    return (struct ways){in->neighbours + first, in->weights + first, in->first[state + 1] - first,
                         false};
}

/* Step t of any other chain, a walker at a time. Draws of one stretch share its last step's sums.
 */
INLINE ivec draw_by_ways(struct mode mode, struct batch *batch, const vec *alpha, size_t t,
                         struct walkers walkers, vec chance, unsigned joining)
{
    const hmmc_model *model = batch->model;
    double *sums = (double *)batch->scratch, *last_sums = sums + model->n_states;
    uint64_t states[LANES];
    memcpy(states, &walkers.state, sizeof states);
    for (size_t l = 0; l < walkers.count; l++) {
        if (RARELY(joining >> l & 1)) {
            const double *end = batch->closes >> l & 1 ? model->end : NULL;
            if (mode.layout == STRETCHES || walkers.first_draw + l == 0)
                add_up(mode, batch, alpha, l, (struct ways){NULL, end, model->n_states, false},
                       last_sums);
            states[l] = search(last_sums, model->n_states, vlane(chance, l));
            continue;
        }
        struct ways ways = ways_into(batch, t, l, (size_t)states[l]);
        if (!ways.count) continue;
        add_up(mode, batch, alpha, l, ways, sums);
        states[l] = source_of(ways, search(sums, ways.count, vlane(chance, l)));
    }
    memcpy(&walkers.state, states, sizeof states);
    return walkers.state;
}

/* Where a walker's state for some step goes in the job's states. */
INLINE size_t output_of(enum layout layout, const struct batch *batch, struct walkers walkers,
                        size_t lane, size_t step)
{
    size_t draw = walkers.first_draw + (layout == STATES ? lane : 0);
    return draw * batch->request->data->n_rows + batch->pieces[layout == STATES ? 0 : lane].begin +
           step;
}

/* A lone draw's state is carried in the batch, since a margin's is not written. Several draws
 * have no margins, and carry on from the output. */
INLINE struct walkers resume(enum layout layout, const struct batch *batch, struct tile tile,
                             size_t draw, unsigned ending)
{
    const hmmc_job *job = batch->request->job;
    struct walkers walkers = {.first_draw = draw, .count = batch->n_pieces};
    uint64_t states[LANES], rows[LANES] = {0};
    if (layout == STATES) walkers.count = smaller(LANES, job->n_paths - draw);
    memcpy(states, &batch->state, sizeof states);
    for (size_t l = 0; l < walkers.count; l++) {
        const struct piece *piece = &batch->pieces[layout == STATES ? 0 : l];
        rows[l] = piece->begin + tile.first;
        if ((ending & batch->informed) >> l & 1)
            states[l] = (uint64_t)piece->following[0];
        else if (job->n_paths > 1 && (tile.active & ~ending) >> l & 1)
            states[l] =
                given_state(job, output_of(layout, batch, walkers, l, tile.first + tile.n_steps));
    }
    ivec draws = vintegers(layout == STATES ? lane_numbers() : vzero()) + draw;
    memcpy(&walkers.state, states, sizeof states);
    memcpy(&walkers.counter, rows, sizeof rows);
    walkers.counter = walkers.counter * GOLDEN_RATIO + scramble(scramble(draws + 1) + job->seed);
    return walkers;
}

INLINE void sample_steps(struct mode mode, struct batch *batch, struct tile tile)
{
    const hmmc_job *job = batch->request->job;
    const bool dense = batch->model->transitions.structure == DENSE && !batch->model->source;
    const unsigned ending = lanes_at(batch->end, tile.first + tile.n_steps);
    uint64_t path[RUN_STEPS * LANES];
    for (size_t draw = 0; draw < job->n_paths; draw += mode.layout == STATES ? LANES : 1) {
        struct walkers walkers = resume(mode.layout, batch, tile, draw, ending);
        unsigned joining = ending & ~batch->informed;
        for (size_t stop = tile.n_steps, first; stop > 0; stop = first) {
            first = stop - smaller(stop, RUN_STEPS);
            for (size_t t = stop; t-- > first; joining = 0) {
                const vec *alpha = batch->alphas + (tile.slot + t) * batch->row;
                vec chance = uniform(walkers.counter, t);
                walkers.state = dense
                                    ? draw_dense(mode, batch, alpha, walkers.state, chance, joining)
                                    : draw_by_ways(mode, batch, alpha, t, walkers, chance, joining);
                memcpy(path + (t - first) * LANES, &walkers.state, sizeof(ivec));
            }
            for (size_t l = 0; l < walkers.count; l++)
                if (tile.core >> l & 1)
                    store_states(job, output_of(mode.layout, batch, walkers, l, tile.first + first),
                                 stop - first, path + l, LANES);
        }
        batch->state = vfrom_bits(walkers.state);
    }
    memcpy(batch->path, &batch->state, sizeof(vec)); /* the backward message */
}

void KERNEL(sample_tile)(struct batch *batch, struct tile tile)
{
    if (batch->mode.number == WIDE)
        WITH_LAYOUT(sample_steps, WIDE, batch->mode.layout, 0, batch, tile);
    else
        WITH_LAYOUT(sample_steps, SCALED, batch->mode.layout, 0, batch, tile);
}

size_t KERNEL(sampling_bytes)(const hmmc_model *model)
{
    return round_up(model->n_states, PANEL) *
           (model->transitions.structure == DENSE && !model->source ? sizeof(vec)
                                                                    : 2 * sizeof(double));
}

/* The form for a sparse chain, each of whose moves has a weight of its own, times the entry of the
 * table that drives it. So durations and higher orders can have varying transitions. */
#include "form.h"

/* The table's entry for a move, or else one that changes nothing. */
INLINE vec entry_for(struct mode mode, const struct move *move, int32_t driver)
{
    return driver >= 0 ? item_of(mode.layout, move->table, (size_t)driver)
                       : vsplat(mode.number == SCALED ? 1 : 0);
}

/* The weight of the kth listed move. */
INLINE num weight_of(struct mode mode, const struct move *move, const struct moves *moves, size_t k)
{
    int32_t driver = move->model->source->drivers[moves->ids[k]];
    num own = from_double(mode.number, vsplat(moves->weights[k]));
    if (mode.number == WIDE && driver < 0) return own;
    return times(mode.number, own, as_weight(mode.number, entry_for(mode, move, driver)));
}

INLINE void set_item(enum layout layout, vec *items, size_t i, vec value)
{
    if (layout == STRETCHES)
        items[i] = value;
    else
        ((double *)items)[i] = vlane(value, 0);
}

INLINE void gather(struct mode mode, const struct move *move, const struct moves *moves,
                   const vec *from, vec *to)
{
    const enum number number = mode.number;
    const struct shape shape = move->shape;
    put(number, shape, to, shape.n_vectors - 1, zero_of(number));
    for (size_t j = 0; j < shape.n_states; j++) {
        num sum = zero_of(number);
        for (size_t k = moves->first[j]; k < moves->first[j + 1]; k++)
            sum =
                add_product(number, sum, state_of(mode, shape, from, (size_t)moves->neighbours[k]),
                            weight_of(mode, move, moves, k));
        sum = tidy(number, sum);
        set_item(mode.layout, to, j, sum.value);
        if (number == WIDE) set_item(mode.layout, to + shape.plane, j, sum.exponent);
    }
}

static NOINLINE void gather_along(const struct move *move, const struct moves *moves,
                                  const vec *from, vec *to)
{
    WITH_SUMS(gather, move, moves, from, to);
}

static vec forward(const struct move *move, const vec *from, vec *to)
{
    gather_along(move, &move->model->transitions.incoming, from, to);
    return vzero();
}

INLINE void choose_in(struct mode mode, const struct move *move, const vec *from, vec *to,
                      vec *choices)
{
    const struct transitions *all = &move->model->transitions;
    const struct moves *in = &all->incoming;
    const int32_t *drivers = move->model->source->drivers;
    put_choice(move->shape, move->shape.n_vectors - 1, no_choice(), to, choices);
    for (size_t j = 0; j < move->shape.n_states; j++) {
        struct choice best = no_choice();
        for (size_t k = in->first[j]; k < in->first[j + 1]; k++)
            offer_move(&best, item_of(mode.layout, (const double *)from, (size_t)in->neighbours[k]),
                       vsplat(in->neighbours[k]),
                       entry_for(mode, move, drivers[in->ids[k]]) + all->log_into[k]);
        set_item(mode.layout, to, j, best.score);
        set_item(mode.layout, choices, j, best.source);
        set_item(mode.layout, choices + move->shape.n_vectors, j, best.weight);
    }
}

static void choose(const struct move *move, const vec *from, vec *to, vec *choices)
{
    WITH_LAYOUT(choose_in, MAX_PLUS, move->mode.layout, 0, move, from, to, choices);
}

static void backward(const struct move *move, const vec *from, vec *to)
{
    gather_along(move, &move->model->transitions.outgoing, from, to);
}

INLINE void add_to_item(enum layout layout, double *items, size_t i, vec term)
{
    if (layout == STRETCHES)
        vstore(items + i * LANES, vload(items + i * LANES) + term);
    else
        items[i] += vlane(term, 0);
}

INLINE void count_in(struct mode mode, const struct move *move, const vec *alpha, const vec *ratio,
                     vec weight, double *pairs, vec *counts)
{
    const enum number number = mode.number;
    const struct source *source = move->model->source;
    const struct moves *out = &move->model->transitions.outgoing;
    memset(pairs, 0, source->n_weights * stretches_in(mode.layout) * sizeof *pairs);
    for (size_t i = 0; i < move->shape.n_states; i++)
        for (size_t k = out->first[i]; k < out->first[i + 1]; k++) {
            num moved =
                times(number, state_of(mode, move->shape, alpha, i), weight_of(mode, move, out, k));
            num after = state_of(mode, move->shape, ratio, (size_t)out->neighbours[k]);
            vec pair = to_double(number, times(number, moved, after)) * weight;
            add_to_item(mode.layout, (double *)counts, k, pair);
            if (source->drivers[k] >= 0)
                add_to_item(mode.layout, pairs, (size_t)source->drivers[k], pair);
        }
}

static void count(const struct move *move, const vec *alpha, const vec *ratio, vec weight,
                  double *pairs, vec *counts)
{
    WITH_SUMS(count_in, move, alpha, ratio, weight, pairs, counts);
}

static struct ways ways_into(const struct move *move, size_t lane, size_t state, double *room)
{
    const struct transitions *all = &move->model->transitions;
    const struct moves *in = &all->incoming;
    const size_t first = in->first[state], count = in->first[state + 1] - first;
    const bool are_logs = move->mode.number != SCALED;
    for (size_t way = 0, k = first; way < count; way++, k++) {
        int32_t driver = move->model->source->drivers[in->ids[k]];
        room[way] = are_logs ? all->log_into[k] : in->weights[k];
        if (driver < 0) continue;
        double entry = move->table[place_of(move->mode.layout, (size_t)driver, lane)];
        room[way] = are_logs ? room[way] + entry : room[way] * entry;
    }
    return (struct ways){in->neighbours + first, room, count, are_logs};
}

const struct form KERNEL(driven_form) = {forward, choose, backward, count, ways_into};

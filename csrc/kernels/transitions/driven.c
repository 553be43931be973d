/* The form for a sparse chain, each of whose moves has a weight of its own, times the entry of the
 * table that drives it. So durations and higher orders can have varying transitions. */
#include "form.h"

/* The weight of the kth listed move. `logs` are the list's own weights as logs, for MAX_PLUS. */
INLINE num weight_of(struct mode mode, const struct move *move, const struct moves *moves, size_t k)
{
    int32_t driver = move->model->source->drivers[moves->ids[k]];
    vec entry = driver >= 0 ? item_of(mode.layout, move->table, (size_t)driver)
                            : vsplat(mode.number == SCALED ? 1 : 0);
    if (mode.number == MAX_PLUS)
        return as_weight(MAX_PLUS, entry + move->model->transitions.log_into[k]);
    num own = from_double(mode.number, vsplat(moves->weights[k]));
    return mode.number == WIDE && driver < 0
               ? own
               : times(mode.number, own, as_weight(mode.number, entry));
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
        if (mode.layout == STRETCHES) {
            put(number, shape, to, j, sum);
            continue;
        }
        ((double *)to)[j] = vlane(sum.value, 0);
        if (number == WIDE) ((double *)(to + shape.plane))[j] = vlane(sum.exponent, 0);
    }
}

static NOINLINE void gather_along(const struct move *move, const struct moves *moves,
                                  const vec *from, vec *to)
{
    WITH_ANY_NUMBER(gather, move, moves, from, to);
}

static void forward(const struct move *move, const vec *from, vec *to)
{
    gather_along(move, &move->model->transitions.incoming, from, to);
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

const struct form KERNEL(driven_form) = {forward, backward, count, ways_into, NULL};

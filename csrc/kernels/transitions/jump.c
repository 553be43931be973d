/* A chain that either stays or draws its next state afresh, as in Li and Stephens' model:
 *
 *     a[i][j] = stay[i] * (i == j) + leave[i] * target[j]
 *
 * So a step costs N. It is both a kind and a form. Its table has two weights, which multiply all of
 * `stay` and all of `leave`: the input and its complement, or else ones. */
#include "form.h"

enum { STAY, LEAVE, N_FACTORS };

/* Padded arrays over states. */
struct jump {
    double *stay, *leave, *target;
    bool has_one_stay, has_one_target; /* the same for all states, so need not be read */
    double *log_leave, *log_target, *log_diagonal; /* the last holds if there is no input */
    double least_log, least_target;
};

/* The least of 1 and the values above 0. */
static double least_positive(const double *values, size_t count)
{
    double least = 1;
    for (size_t i = 0; i < count; i++) least = values[i] > 0 ? fmin(values[i], least) : least;
    return least;
}

static hmmc_status prepare(struct source *source, const double *parameters, size_t n_parameters,
                           struct arena *arena)
{
    const size_t n = source->n_rows, padded = round_up(n, PANEL);
    const bool has_input = source->n_inputs > 0;
    if (source->drivers || source->n_inputs > 1 || n_parameters != (has_input ? n : 2 * n))
        return HMMC_BAD_ARGUMENT;
    for (size_t k = 0; k < n_parameters; k++)
        if (!(parameters[k] >= 0 && parameters[k] <= 1)) return HMMC_BAD_PARAMETER;
    struct jump *jump = source->prepared = arena_take(arena, 1, sizeof *jump);
    double *arrays = arena_zeros(arena, 6 * padded, sizeof *arrays), total = 0;
    if (arena->failed) return HMMC_NO_MEMORY;
    *jump = (struct jump){arrays,
                          arrays + padded,
                          arrays + 2 * padded,
                          true,
                          true,
                          arrays + 3 * padded,
                          arrays + 4 * padded,
                          arrays + 5 * padded,
                          0,
                          1};
    for (size_t i = 0; i < n; i++) {
        total += jump->target[i] = fabs(parameters[i]);
        jump->stay[i] = has_input ? 1 : fabs(parameters[n + i]);
        jump->leave[i] = has_input ? 1 : 1 - jump->stay[i];
        jump->least_target = fmin(jump->target[i], jump->least_target);
        jump->has_one_stay &= jump->stay[i] == jump->stay[0];
        jump->has_one_target &= jump->target[i] == jump->target[0];
    }
    if (total > 2) return HMMC_BAD_PARAMETER;
    for (size_t i = 0; i < padded; i += LANES) {
        vec leave = vload(jump->leave + i), target = vload(jump->target + i);
        vstore(jump->log_leave + i, vlog(leave));
        vstore(jump->log_target + i, vlog(target));
        vstore(jump->log_diagonal + i, vlog(vfma(leave, target, vload(jump->stay + i))));
    }
    jump->least_log =
        fmin(log(least_positive(jump->stay, n)),
             log(least_positive(jump->leave, n)) + log(least_positive(jump->target, n)));
    source->form = &KERNEL(jump_form);
    source->is_factored = true;
    source->n_rows = 1;
    source->n_columns = source->n_weights = N_FACTORS;
    source->cost = 10;
    return HMMC_OK;
}

static vmask fill(const struct source *source, struct steps steps, struct bounds *bounds)
{
    const struct jump *jump = source->prepared;
    vmask good = vmask_of(ALL_LANES);
    vec least = vsplat(1), *table = steps.tables;
    for (size_t t = 0; t < steps.count; t++, table += N_FACTORS) {
        table[STAY] = table[LEAVE] = vsplat(1);
        if (!source->n_inputs) continue;
        table[STAY] = vmin(vabs(steps.inputs[t]), vsplat(1));
        table[LEAVE] = 1 - table[STAY];
        good &= vequal(table[STAY], steps.inputs[t]);
        least = least_nonzero(table[STAY], least_nonzero(table[LEAVE], least));
    }
    bounds->least_log = vmin(log_below(least) + jump->least_log, bounds->least_log);
    bounds->growth = vmax(vsplat(2), bounds->growth);
    return good;
}

const struct kind KERNEL(jump) = {
    .name = "jump",
    .prepare = prepare,
    .fill = fill,
    .is_linear = true,
};

INLINE const struct jump *jump_of(const struct move *move) { return move->model->source->prepared; }

INLINE num factor_of(struct mode mode, const struct move *move, size_t which)
{
    return from_double(mode.number, item_of(mode.layout, move->table, which));
}

INLINE num shared_number(struct mode mode, const double *values, size_t v)
{
    return from_double(mode.number, shared_vector(mode.layout, values, v));
}

/* A mask for the index of a vector of some weights: if all are the same, the first will do. */
INLINE size_t reach_of(const struct jump *jump, const double *weights)
{
    return (weights == jump->target ? jump->has_one_target : jump->has_one_stay) ? 0 : SIZE_MAX;
}

/* The table's LEAVE, times the sum over states of numbers * weights. */
INLINE num drawn_from(struct mode mode, const struct move *move, const vec *numbers,
                      const double *weights)
{
    const enum number number = mode.number;
    const struct shape shape = move->shape;
    const size_t ways = number == SCALED ? 4 : 1, reach = reach_of(jump_of(move), weights);
    num sums[4] = {zero_of(number), zero_of(number), zero_of(number), zero_of(number)};
    size_t v = 0;
    for (; v + ways <= shape.n_vectors; v += ways)
        UNROLL_FOR (size_t k = 0; k < ways; k++)
            sums[k] = add_product(number, sums[k], get(number, shape, numbers, v + k),
                                  shared_number(mode, weights, (v + k) & reach));
    for (; number == SCALED && v < shape.n_vectors; v++)
        sums[0].value = vfma(numbers[v], shared_vector(mode.layout, weights, v), sums[0].value);
    num sum = sums[0];
    if (number == SCALED) sum.value += sums[1].value + (sums[2].value + sums[3].value);
    vec top = number == WIDE ? top_of(mode.layout, sum.exponent) : vzero();
    if (number == WIDE) sum.value = vscale(sum.value, sum.exponent - finite_top(top));
    return times(number, (num){sum_of(mode.layout, sum.value), top}, factor_of(mode, move, LEAVE));
}

/* to = from * stay + (from . gathered) * spread, which serves both directions. Returns
 * what multiplies `spread`. */
INLINE vec mix(struct mode mode, const struct move *move, const double *gathered,
               const double *spread, const vec *from, vec *restrict to)
{
    const enum number number = mode.number;
    const struct shape shape = move->shape;
    const double *stay = jump_of(move)->stay;
    const num drawn = drawn_from(mode, move, from, gathered), kept = factor_of(mode, move, STAY);
    const size_t stay_reach = reach_of(jump_of(move), stay),
                 reach = reach_of(jump_of(move), spread);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        size_t own = v + 1 < shape.n_vectors ? v & reach : v; /* the last has the padding */
        num stayed = times(number, times(number, kept, shared_number(mode, stay, v & stay_reach)),
                           get(number, shape, from, v));
        put(number, shape, to, v,
            tidy(number, add_product(number, stayed, drawn, shared_number(mode, spread, own))));
    }
    return drawn.value;
}

static NOINLINE vec mix_any(const struct move *move, const double *gathered, const double *spread,
                            const vec *from, vec *to)
{
    return WITH_SUMS(mix, move, gathered, spread, from, to);
}

/* log a[j][j], for the states of vector v. */
INLINE vec log_diagonal(enum layout layout, const struct move *move, size_t v)
{
    const struct jump *jump = jump_of(move);
    if (!move->model->source->n_inputs) return shared_vector(layout, jump->log_diagonal, v);
    return vlog(vfma(item_of(layout, move->table, LEAVE), shared_vector(layout, jump->target, v),
                     item_of(layout, move->table, STAY)));
}

/* Every state that is drawn is best drawn from the same one. */
INLINE void choose_in(struct mode mode, const struct move *move, const vec *from, vec *restrict to,
                      vec *restrict choices)
{
    const enum layout layout = mode.layout;
    const struct jump *jump = jump_of(move);
    const vec factor = vlog(item_of(layout, move->table, LEAVE));
    const vec first = layout == STATES ? lane_numbers() : vzero();
    const double width = layout == STATES ? LANES : 1;
    struct choice left = no_choice();
    vec own = first;
    for (size_t v = 0; v < move->shape.n_vectors; v++, own += width)
        offer_move(&left, from[v], own, shared_vector(layout, jump->log_leave, v) + factor);
    if (layout == STATES) {
        vec top = vtop(left.score);
        left.source = -vtop(vselect(vequal(left.score, top), -left.source, vsplat(-INFINITY)));
        left.weight = jump->log_leave[(size_t)vlane(left.source, 0)] + factor;
        left.score = top;
    }
    own = first;
    for (size_t v = 0; v < move->shape.n_vectors; v++, own += width) {
        vec target = shared_vector(layout, jump->log_target, v),
            stay = log_diagonal(layout, move, v);
        vec drawn = left.score + on_grid(target), stayed = from[v] + on_grid(stay);
        vmask stays = vless(drawn, stayed) | (vequal(drawn, stayed) & vless(own, left.source));
        struct choice best = {vmax(drawn, stayed), vselect(stays, own, left.source),
                              vselect(stays, stay, left.weight + target)};
        put_choice(move->shape, v, best, to, choices);
    }
}

static void choose(const struct move *move, const vec *from, vec *to, vec *choices)
{
    WITH_LAYOUT(choose_in, MAX_PLUS, move->mode.layout, 0, move, from, to, choices);
}

static vec forward(const struct move *move, const vec *from, vec *to)
{
    const struct jump *jump = jump_of(move);
    return mix_any(move, jump->leave, jump->target, from, to) * jump->least_target;
}

static void backward(const struct move *move, const vec *from, vec *to)
{
    mix_any(move, jump_of(move)->target, jump_of(move)->leave, from, to);
}

/* Three rows of counts: the stays, the draws from each state, and the draws that found it. */
INLINE void count_in(struct mode mode, const struct move *move, const vec *alpha, const vec *ratio,
                     vec weight, vec *counts)
{
    const enum number number = mode.number;
    const struct shape shape = move->shape;
    const struct jump *jump = jump_of(move);
    const num kept = factor_of(mode, move, STAY);
    const num before = drawn_from(mode, move, alpha, jump->leave);
    const num after = drawn_from(mode, move, ratio, jump->target);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num forward = get(number, shape, alpha, v), backward = get(number, shape, ratio, v);
        num stay = times(number, kept, shared_number(mode, jump->stay, v));
        num ways[] = {
            times(number, times(number, forward, stay), backward),
            times(number, times(number, forward, shared_number(mode, jump->leave, v)), after),
            times(number, times(number, before, shared_number(mode, jump->target, v)), backward)};
        UNROLL_FOR (size_t k = 0; k < 3; k++)
            counts[k * shape.n_vectors + v] += to_double(number, ways[k]) * weight;
    }
}

static void count(const struct move *move, const vec *alpha, const vec *ratio, vec weight,
                  double *pairs, vec *counts)
{
    (void)pairs;
    WITH_SUMS(count_in, move, alpha, ratio, weight, counts);
}

/* Logs for WIDE too, since a product of three weights could underflow. */
static struct ways ways_into(const struct move *move, size_t lane, size_t state, double *room)
{
    const struct jump *jump = jump_of(move);
    const size_t n = move->shape.n_states;
    const bool are_logs = move->mode.number != SCALED;
    double kept = move->table[place_of(move->mode.layout, STAY, lane)];
    double left = move->table[place_of(move->mode.layout, LEAVE, lane)];
    double drawn = left * jump->target[state];
    double diagonal = kept * jump->stay[state] + drawn * jump->leave[state];
    double log_drawn = are_logs ? log(left) + jump->log_target[state] : 0;
    for (size_t i = 0; i < n; i += LANES)
        vstore(room + i,
               are_logs ? vload(jump->log_leave + i) + log_drawn : vload(jump->leave + i) * drawn);
    if (kept * jump->stay[state] > 0) room[state] = are_logs ? log(diagonal) : diagonal;
    return (struct ways){NULL, room, n, are_logs};
}

const struct form KERNEL(jump_form) = {forward, choose, backward, count, ways_into};

/* Continuous time: the table is exp(Q * time) for a generator Q, by uniformization.
 *
 * With r above every state's rate of leaving, B = I + Q / r is a stochastic matrix, and
 *
 *     exp(Q * time) = sum over k of Poisson(k; r * time) * B^k
 *
 * No term is negative, so even a tiny entry is accurate, and Q need not be diagonalisable. A long
 * time is halved until the series is short, and the result squared as often. Scaling the rows to
 * sum to 1 after each squaring keeps the rounding from doubling too.
 *
 * Expected jumps and times come from the gradient in Q. For a gradient G in P = exp(Q * time), a
 * squaring turns G into P' G + G P'. The series is linear in G, so only the sums of
 * Poisson(k) * G are kept, and `finish` takes them through the powers of B once. */
#include "source.h"

/* A path has fewer than N jumps, but for its loops. With r * time < 2, loops of more jumps than
 * this weigh less than the rounding. */
#define LOOPING_TERMS 23

/* Within these limits, what underflow takes from SCALED numbers is harmless. */
#define MOST_SCALED_SQUARINGS 60
#define LEAST_SCALED_WEIGHT 0x1p-700

struct generator {
    size_t n, n_terms;
    double speed;   /* r */
    double *jumps;  /* B */
    double *powers; /* for each entry, its value in B^0, B^1, ... */
    double *rates;  /* with a diagonal of 0 */
    bool *is_reachable, *is_exact;
    double least_exact_rate, most_exact_rate; /* of the ways into exact states, and 1 */
};

/* to += from * B, or with `is_turned`, from * B'. */
static void add_times_jumps(const struct generator *q, bool is_turned, const double *from,
                            double *to)
{
    for (size_t n = q->n, k = 0; k < n; k++)
        for (size_t j = 0; j < n; j++) {
            double weight = q->jumps[is_turned ? j * n + k : k * n + j];
            for (size_t i = 0; weight > 0 && i < n; i++) to[i * n + j] += from[i * n + k] * weight;
        }
}

static bool read_rates(struct generator *q, const double *parameters)
{
    const size_t n = q->n;
    q->speed = 0, q->least_exact_rate = q->most_exact_rate = 1;
    for (size_t i = 0; i < n; i++) q->is_exact[i] = parameters[n * n + i] != 0;
    for (size_t i = 0; i < n; i++) {
        double leaving = 0, to_exact = 0;
        for (size_t j = 0; j < n; j++) {
            double rate = i == j ? 0 : parameters[i * n + j];
            if (!(rate >= 0 && rate <= HMMC_MAX_WEIGHT)) return false;
            leaving += q->rates[i * n + j] = fabs(rate);
            if (!q->is_exact[j] || rate == 0) continue;
            to_exact += rate;
            q->least_exact_rate = fmin(rate, q->least_exact_rate);
        }
        if (q->is_exact[i] && leaving > 0) return false;
        q->jumps[i * n + i] = leaving;
        q->speed = fmax(leaving, q->speed);
        q->most_exact_rate = fmax(1 + to_exact, q->most_exact_rate);
    }
    /* The margin keeps B's diagonal positive, and free of cancellation. */
    q->speed = q->speed > 0 ? fmax(1.0625 * q->speed, 1e-250) : 1;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            q->jumps[i * n + j] =
                i == j ? 1 - q->jumps[i * n + i] / q->speed : q->rates[i * n + j] / q->speed;
    return true;
}

static void take_powers(struct generator *q, double *power, double *next)
{
    const size_t n = q->n, size = n * n;
    for (size_t i = 0; i < n; i++) power[i * n + i] = 1;
    for (size_t k = 0; k < q->n_terms; k++) {
        for (size_t m = 0; m < size; m++) {
            q->powers[m * q->n_terms + k] = power[m];
            q->is_reachable[m] |= power[m] > 0;
            next[m] = 0;
        }
        add_times_jumps(q, false, power, next);
        memcpy(power, next, size * sizeof *power);
    }
}

/* With S[k] the sums, the gradient in B is the sum over a and b of B'^a S[a + b + 1] B'^b. */
static void finish(const struct source *source, const double *sums, double *spare,
                   double *statistics)
{
    const struct generator *q = source->prepared;
    const size_t n = q->n, size = n * n;
    double *inner = spare, *turned = inner + size, *next = turned + size; /* the result, turned */
    memset(spare, 0, 2 * size * sizeof *spare);
    for (size_t k = q->n_terms; --k > 0;) {
        for (size_t m = 0; m < size; m++) next[m] = sums[m * q->n_terms + k];
        add_times_jumps(q, true, inner, next);
        memcpy(inner, next, size * sizeof *next);
        for (size_t m = 0; m < size; m++) next[m] = inner[m % n * n + m / n];
        add_times_jumps(q, false, turned, next);
        memcpy(turned, next, size * sizeof *next);
    }
    for (size_t i = 0, m = 0; i < n; i++)
        for (size_t j = 0; j < n; j++, m++) {
            double gradient = turned[j * n + i], seen = sums[m * q->n_terms];
            statistics[m] = i == j            ? gradient / q->speed
                            : q->jumps[m] > 0 ? gradient * q->jumps[m] + seen
                                              : 0;
        }
}

static hmmc_status prepare(struct source *source, const double *parameters, size_t n_parameters,
                           struct arena *arena)
{
    size_t n = source->n_rows, size = n * n, n_terms = n + LOOPING_TERMS;
    if (source->n_columns != n || source->n_inputs != 1 || n_parameters != size + n)
        return HMMC_BAD_ARGUMENT;
    if (n > HMMC_MAX_RATE_STATES) return HMMC_TOO_LARGE;
    struct generator *q = source->prepared = arena_take(arena, 1, sizeof *q);
    double *matrices = arena_zeros(arena, (4 + n_terms) * size, sizeof *matrices);
    bool *flags = arena_zeros(arena, size + n, sizeof *flags);
    if (arena->failed) return HMMC_NO_MEMORY;
    *q = (struct generator){.n = n,
                            .n_terms = n_terms,
                            .jumps = matrices,
                            .rates = matrices + size,
                            .powers = matrices + 4 * size,
                            .is_reachable = flags,
                            .is_exact = flags + size};
    if (!read_rates(q, parameters)) return HMMC_BAD_PARAMETER;
    take_powers(q, matrices + 2 * size, matrices + 3 * size);
    source->n_sums = size * n_terms; /* the first of each entry is its jumps that were seen */
    source->n_statistics = size;
    source->finish = finish;
    source->scratch = 2 * (n_terms + 4 * size);
    source->cost = 100 + (double)size * (double)(n_terms + 2 * n);
    return HMMC_OK;
}

/* One step's numbers. The matrices are n x n. */
struct work {
    num *poisson, *p, *spare;
    num *gradient, *exact_gradient; /* or NULL */
    vec squarings;
};

INLINE struct work work_in(const struct generator *q, vec *scratch, bool has_gradient)
{
    num *poisson = (num *)scratch, *p = poisson + q->n_terms;
    size_t size = q->n * q->n;
    return (struct work){poisson,      p,      p + size, has_gradient ? p + 2 * size : NULL,
                         p + 3 * size, vzero()};
}

/* sum + the products of `count` numbers, each a stride after the last. */
INLINE num add_dot(enum number number, num sum, const num *a, size_t a_stride, const num *b,
                   size_t b_stride, size_t count)
{
    for (size_t k = 0; k < count; k++)
        sum = add_product(number, sum, a[k * a_stride], b[k * b_stride]);
    return tidy(number, sum);
}

/* p = from, with each row scaled to sum to 1, in some lanes. */
INLINE void take_rows(enum number number, size_t n, const num *from, vmask lanes, num *p)
{
    for (size_t first = 0; first < n * n; first += n) {
        num total = zero_of(number);
        for (size_t m = first; m < first + n; m++)
            total = add_product(number, total, from[m], plain(vsplat(1)));
        num scale = inverse(number, total);
        for (size_t m = first; m < first + n; m++)
            p[m] = select_num(lanes, times(number, from[m], scale), p[m]);
    }
}

INLINE void sum_series(enum number number, const struct generator *q, num mean, struct work *work)
{
    const size_t size = q->n * q->n, n_terms = q->n_terms;
    num *poisson = work->poisson;
    poisson[0] = plain(vexp(-to_double(number, mean)));
    for (size_t k = 1; k < n_terms; k++)
        poisson[k] = tidy(number, times(number, poisson[k - 1],
                                        times(number, mean, plain(vsplat(1 / (double)k)))));
    for (size_t m = 0; m < size; m++) {
        const double *powers = q->powers + m * n_terms;
        num sum = zero_of(number), other = sum;
        for (size_t k = 0; q->is_reachable[m] && k < n_terms; k++) {
            num more =
                add_product(number, other, poisson[k], from_double(number, vsplat(powers[k])));
            other = sum, sum = more;
        }
        work->spare[m] = tidy(number, add_product(number, sum, other, plain(vsplat(1))));
    }
    take_rows(number, q->n, work->spare, vmask_of(ALL_LANES), work->p);
}

/* Sets p = exp(Q * time), and takes the gradient, if there is one, back to the series. */
INLINE void exponentiate(enum number number, const struct generator *q, vec time, struct work *work)
{
    const size_t n = q->n;
    num *p = work->p, *spare = work->spare, *gradient = work->gradient, zero = zero_of(number);
    num mean = times(number, from_double(number, time), from_double(number, vsplat(q->speed)));
    work->squarings = vmax(vexponent(time * q->speed), vzero());
    mean = times(number, mean, from_double(number, vscale(vsplat(1), -work->squarings)));
    sum_series(number, q, mean, work);
    for (vec done = vzero(); vany(vless(done, work->squarings)); done += 1) {
        vmask lanes = vless(done, work->squarings);
        for (size_t i = 0; gradient && i < n; i++)
            for (size_t j = 0; j < n; j++)
                spare[i * n + j] =
                    add_dot(number, add_dot(number, zero, p + i, n, gradient + j, n, n),
                            gradient + i * n, 1, p + j * n, 1, n);
        for (size_t m = 0; gradient && m < n * n; m++)
            gradient[m] = select_num(lanes, spare[m], gradient[m]);
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j < n; j++)
                spare[i * n + j] = add_dot(number, zero, p + i * n, 1, p + j, n, n);
        take_rows(number, n, spare, lanes, p);
    }
}

static NOINLINE void exponentiate_in(enum number number, const struct generator *q, vec time,
                                     struct work *work)
{
    if (number == SCALED)
        exponentiate(SCALED, q, time, work);
    else
        exponentiate(WIDE, q, time, work);
}

/* An exact state is entered at the last moment: its weight is a density, the entry of P Q. */
INLINE num weight_of(enum number number, const struct generator *q, const num *p, size_t i,
                     size_t j)
{
    if (!q->is_exact[j] || i == j) return p[i * q->n + j];
    num sum = zero_of(number);
    for (size_t k = 0; k < q->n; k++)
        sum = add_product(number, sum, p[i * q->n + k],
                          from_double(number, vsplat(q->rates[k * q->n + j])));
    return sum;
}

/* At most the least weight that should be positive. */
static vec least_weight(const struct generator *q, vec time, const struct work *work)
{
    vec least = vsplat(1);
    for (size_t m = 0; m < q->n * q->n; m++)
        if (q->is_reachable[m]) least = vmin(work->p[m].value, least);
    return vselect(vequal(time, vzero()), vsplat(1), least) * q->least_exact_rate;
}

static vmask needs_wide(const struct generator *q, vec time, const struct work *work)
{
    return vless(least_weight(q, time, work), vsplat(LEAST_SCALED_WEIGHT)) |
           vless(vsplat(MOST_SCALED_SQUARINGS), work->squarings);
}

static vmask fill(const struct source *source, struct steps steps, struct bounds *bounds)
{
    const struct generator *q = source->prepared;
    const size_t n = q->n;
    struct work work = work_in(q, steps.scratch, false);
    vmask good = vmask_of(ALL_LANES);
    bounds->growth = vmax(vsplat(q->most_exact_rate), bounds->growth);
    for (size_t t = 0; t < steps.count; t++) {
        vec time = steps.inputs[t], *table = steps.tables + t * n * n;
        vmask is_valid = vequal(time, vabs(time)) & vless(time * q->speed, vsplat(1e300));
        good &= is_valid;
        time = vselect(is_valid, vabs(time), vzero());
        exponentiate_in(SCALED, q, time, &work);
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j < n; j++)
                table[i * n + j] = weight_of(SCALED, q, work.p, i, j).value;
        if (!steps.are_logs) {
            bounds->least_log = vmin(log_below(least_weight(q, time, &work)), bounds->least_log);
            bounds->growth = vselect(vless(vsplat(MOST_SCALED_SQUARINGS), work.squarings),
                                     vsplat(INFINITY), bounds->growth);
            continue;
        }
        for (size_t m = 0; m < n * n; m++) table[m] = vlog(table[m]);
        vmask is_wide = needs_wide(q, time, &work);
        if (!vany(is_wide)) continue;
        exponentiate_in(WIDE, q, time, &work);
        for (size_t m = 0; m < n * n; m++)
            table[m] =
                vselect(is_wide, wide_log(weight_of(WIDE, q, work.p, m / n, m % n)), table[m]);
    }
    return good;
}

/* Sets the gradients from one step's pair posteriors, each a weight times its gradient. */
INLINE void find_gradient(enum number number, const struct generator *q, const vec *table,
                          bool are_logs, const vec *pairs, struct work *work)
{
    const size_t n = q->n;
    for (size_t m = 0; m < n * n; m++) {
        num weight = !are_logs        ? from_double(number, table[m])
                     : number == WIDE ? wide_exp(table[m])
                                      : plain(vexp(table[m]));
        /* A sequence's weight may be negative. */
        num pair = from_double(number, vabs(pairs[m]));
        pair.value = vselect(vless(pairs[m], vzero()), -pair.value, pair.value);
        work->gradient[m] = work->exact_gradient[m] = times(number, pair, inverse(number, weight));
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; q->is_exact[j] && i < n; i++) {
            work->gradient[i * n + j] = zero_of(number);
            for (size_t k = 0; k < n; k++)
                if (q->rates[k * n + j] > 0)
                    work->gradient[i * n + k] = add_product(
                        number, work->gradient[i * n + k], work->exact_gradient[i * n + j],
                        from_double(number, vsplat(q->rates[k * n + j])));
        }
}

INLINE void add_gradient(enum number number, const struct generator *q, const struct work *work,
                         vec *sums)
{
    const size_t n = q->n, n_terms = q->n_terms;
    for (size_t i = 0, m = 0; i < n; i++)
        for (size_t j = 0; j < n; j++, m++, sums += n_terms) {
            if (!q->is_reachable[m]) continue;
            for (size_t k = 1; k < n_terms; k++)
                if (q->powers[m * n_terms + k] > 0)
                    sums[k] +=
                        to_double(number, times(number, work->poisson[k], work->gradient[m]));
            if (!q->is_exact[j] || q->rates[m] == 0) continue;
            num entries =
                add_dot(number, zero_of(number), work->p + i, n, work->exact_gradient + j, n, n);
            sums[0] +=
                to_double(number, times(number, entries, from_double(number, vsplat(q->rates[m]))));
        }
}

static void accumulate(const struct source *source, struct steps steps, const vec *pairs, vec *sums)
{
    const struct generator *q = source->prepared;
    struct work work = work_in(q, steps.scratch, true);
    for (size_t t = 0, size = q->n * q->n; t < steps.count; t++, pairs += size) {
        const vec time = vabs(steps.inputs[t]), *table = steps.tables + t * size;
        find_gradient(SCALED, q, table, steps.are_logs, pairs, &work);
        exponentiate_in(SCALED, q, time, &work);
        if (!vany(needs_wide(q, time, &work))) {
            add_gradient(SCALED, q, &work, sums);
            continue;
        }
        find_gradient(WIDE, q, table, steps.are_logs, pairs, &work);
        exponentiate_in(WIDE, q, time, &work);
        add_gradient(WIDE, q, &work, sums);
    }
}

const struct kind KERNEL(rates) = {
    .name = "rates",
    .prepare = prepare,
    .fill = fill,
    .accumulate = accumulate,
};

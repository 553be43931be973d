/* The filter and the smoother in covariance form, written once over a kind of number (one_lane.h,
 * lanes.c) and an algebra (unrolled.h, blocked.h).
 *
 * Forward, for a move and then for each feature with sensor h and noise r:
 *
 *     m = F m                      P = F P F' + Q
 *     f = h' P h + r               k = P h / f
 *     m = m + k (y - h' m)         P = P - k k' f
 *
 * Backward (de Jong's smoother, which inverts nothing), with L = I - k h':
 *
 *     r = L' r + h v / f           N = L' N L + h h' / f
 *     r = F' r                     N = F' N F
 *
 * The covariances do not depend on the values. Once a complete row leaves P as it was, to the last
 * bits, later complete rows reuse its gains, and only the mean is computed. So too for N.
 *
 * Subtraction loses digits when a variance shrinks by a large factor, and rounding matters when P
 * is nearly singular. The first is checked at every value, and the second after every block. */
#include "simd/elementary.h"

#define STEADY_TOLERANCE 0x1p-48
#define ALL ((1u << N_LANES) - 1)

/* Products of two variances neither overflow nor vanish in this range. */
#define LEAST_VARIANCE 1e-100
#define MOST_VARIANCE 1e100

/* A slot holds what steps with the same covariance share: it, D gains and D precisions 1 / f. */
INLINE size_t gains_at(struct shape s) { return s.width * s.width; }
INLINE size_t precisions_at(const work *w, struct shape s) { return (s.width + w->d) * s.width; }

INLINE size_t slot_size(const work *w, struct shape s)
{
    return precisions_at(w, s) + round_up(w->d * N_LANES, LANES) / N_LANES;
}

INLINE const double *sensor_of(struct shape s, const double *sensors, size_t j)
{
    return sensors + j * round_up(s.width, LANES);
}

INLINE void take_diagonal(struct shape s, number *to, const number *matrix)
{
    EACH(i, s.n) to[i] = matrix[i * (s.width + 1)];
}

/* The lanes in which each pivot of `matrix` is at least `share` of its variance. Overwrites it. */
INLINE unsigned has_pivots(struct shape s, number *matrix, const number *variances, double share)
{
    unsigned passed = ALL;
    EACH(k, s.n)
    {
        number *row = matrix + k * s.width, pivot = row[k], variance = variances[k];
        truth is_known = equal(variance, constant(0));
        passed &= bits_of(is_known) | (bits_of(less(variance * share, pivot)) &
                                       bits_of(less(constant(LEAST_VARIANCE), variance)) &
                                       bits_of(less(variance, constant(MOST_VARIANCE))));
        number inverse = either(is_known, constant(0), -1 / pivot);
        EACH(i, s.n - k - 1)
        add_multiple(s, row + (i + 1) * s.width, row[k + 1 + i] * inverse, row);
    }
    return passed;
}

/* Takes `covariance` from predicted to filtered, and fills the slot's gains and precisions. Returns
 * the lanes in which no variance shrank too far. */
INLINE unsigned find_gains(work *w, struct shape s, size_t t, number *covariance, number *slot)
{
    VECTOR(sensor_room, 2);
    VECTOR(spread, 3);
    const double *sensors = w->rows.sensors[t], *noises = sensor_of(s, sensors, w->d);
    const number *values = (const number *)w->rows.values + t * w->d;
    number *gains = slot + gains_at(s), *precisions = slot + precisions_at(w, s);
    unsigned passed = ALL;
    for (size_t j = 0, d = w->d; j < d; j++) {
        const number *sensor = common_vector(s, sensor_of(s, sensors, j), sensor_room);
        truth is_present = equal(values[j], values[j]);
        if (!bits_of(is_present)) {
            scale(s, gains + j * s.width, precisions[j] = constant(0), sensor);
            continue;
        }
        transform(s, spread, sensor, covariance);
        number noise = constant(noises[j]), variance = inner(s, noise, sensor, spread);
        number precision = precisions[j] = either(is_present, 1 / variance, constant(0));
        passed &= ~bits_of(is_present) | (bits_of(less(variance * LEAST_SHARE, noise)) &
                                          bits_of(less(noise * 0.5, variance)));
        subtract_square(s, covariance, spread, precision);
        scale(s, gains + j * s.width, precision, spread);
    }
    return passed;
}

/* Takes `mean` from predicted to filtered. A missing value has a gain and a precision of 0. */
INLINE void apply_gains(work *w, struct shape s, size_t t, number *mean, const number *slot)
{
    VECTOR(sensor_room, 2);
    size_t d = w->d;
    const double *sensors = w->rows.sensors[t];
    const number *values = (const number *)w->rows.values + t * d;
    const number *gains = slot + gains_at(s), *precisions = slot + precisions_at(w, s);
    number *innovations = (number *)w->innovations + t * d, *kept = (number *)w->precisions + t * d;
    for (size_t j = 0; j < d; j++) {
        const number *sensor = common_vector(s, sensor_of(s, sensors, j), sensor_room);
        number value = either(equal(values[j], values[j]), values[j], constant(0));
        number excess = inner(s, -value, sensor, mean);
        add_multiple(s, mean, -excess, gains + j * s.width);
        innovations[j] = -excess, kept[j] = precisions[j];
    }
}

INLINE vec load_or_zero(const double *from, size_t count)
{
    return count < LANES ? vload_first(from, count) : vload(from);
}

/* Each lane's sum of the values' log densities. Unless the job wants each in `terms`, a few
 * precisions share a log. Should their product overflow, the square-root form takes over. */
static number sum_log_densities(work *w)
{
    size_t count = w->rows.count * w->d * N_LANES, together = w->job->step_log_probs ? 1 : 4;
    vec total = vzero();
    for (size_t i = 0; i < count;) {
        vec product = vsplat(1), squares = vzero();
        size_t first = i;
        for (size_t k = 0; k < together && i < count; k++, i += LANES) {
            vec precision = load_or_zero(w->precisions + i, count - i);
            vec innovation = load_or_zero(w->innovations + i, count - i);
            vmask is_missing = vequal(precision, vzero());
            vec square = vfma(innovation * precision, innovation, vsplat(LOG_TWO_PI));
            product *= vselect(is_missing, vsplat(1), precision);
            squares += vselect(is_missing, vzero(), square);
        }
        vec term = (vlog(product) - squares) * 0.5 + product * 0.0;
        vstore(w->terms + first, term);
        total += term;
    }
    return total_of(total);
}

INLINE void report(const work *w, struct shape s, const struct pass *pass, size_t t,
                   const number *mean, const number *covariance)
{
    size_t n = size_of(w, s);
    write_vectors(w, s, pass->means, t * n, mean);
    if (pass->covariances[0]) write_matrices(w, s, pass->covariances, t * n * n, covariance);
}

/* Reports a steady run, whose means steady.c has left. */
INLINE void report_run(work *w, struct shape s, const struct pass *pass,
                       const struct steady_run *run, const number *covariance)
{
    for (size_t k = 0; k < run->count; k++)
        report(w, s, pass, run->first + k, (const number *)(w->steady.means + k * w->stride),
               covariance);
}

INLINE struct steady_run run_of(const work *w, struct shape s, size_t first, size_t count,
                                const number *slot)
{
    const double *start = (const double *)slot;
    return (struct steady_run){
        first, count, s.width, start, start + gains_at(s), start + precisions_at(w, s)};
}

/* Takes the complete rows from t on in one run, if there are enough. Returns how many it took. */
INLINE size_t take_run(work *w, struct shape s, const struct pass *pass, size_t t, number *mean,
                       const number *slot)
{
    const bool *first = w->rows.is_complete + t;
    size_t count = w->rows.count - t;
    if (N_LANES > 1 || count < w->steady.least_count) return 0;
    const bool *gap = memchr(first, false, count);
    if (gap && (count = (size_t)(gap - first)) < w->steady.least_count) return 0;
    struct steady_run run = run_of(w, s, t, count, slot);
    double *spare[N_LANES] = {w->center};
    write_vectors(w, s, spare, 0, mean);
    KERNEL(kalman_run_steady)(w, &run, w->center, pass->algorithm);
    read_vector(w, s, mean, (const double *const *)spare);
    if (pass->algorithm == HMMC_SMOOTH)
        for (size_t k = 0; k < count; k++) {
            copy_vector(s, (number *)w->means + (t + k) * s.width,
                        (const number *)(w->steady.means + k * w->stride));
            w->slot_of[t + k] = (const double *)slot;
        }
    else if (pass->algorithm != HMMC_SCORE)
        report_run(w, s, pass, &run, slot);
    return count;
}

/* The same, back from t, for the steps that share its slot. */
INLINE size_t take_run_back(work *w, struct shape s, const struct pass *pass, size_t t, number *r,
                            const number *smoothed)
{
    size_t count = w->steady.least_count;
    if (N_LANES > 1 || t + 1 < count || w->slot_of[t + 1 - count] != w->slot_of[t]) return 0;
    while (count <= t && w->slot_of[t - count] == w->slot_of[t]) count++;
    struct steady_run run = run_of(w, s, t + 1 - count, count, (const number *)w->slot_of[t]);
    double *spare[N_LANES] = {w->center};
    write_vectors(w, s, spare, 0, r);
    KERNEL(kalman_run_steady_back)(w, &run, w->center);
    read_vector(w, s, r, (const double *const *)spare);
    report_run(w, s, pass, &run, smoothed);
    return count;
}

INLINE void read_covariances(const work *w, struct shape s, const struct pass *pass, number *to)
{
    const double *from[N_LANES];
    for (size_t l = 0; l < N_LANES; l++) from[l] = pass->entry[l]->values + w->n;
    read_matrix(w, s, to, from);
}

INLINE bool is_same(struct shape s, const number *a, const number *b)
{
    if (s.width > MOST_UNROLLED) return !memcmp(a, b, s.n * s.width * sizeof(number));
    unsigned same = ALL;
    EACH(i, s.n * s.width) same &= bits_of(equal(a[i], b[i]));
    return same == ALL;
}

INLINE unsigned forward_in(work *w, struct shape s, struct pass *pass)
{
    MATRIX(covariance, 0);
    MATRIX(next, 1);
    MATRIX(move_room, 2);
    MATRIX(noise_room, 2);
    VECTOR(mean, 0);
    VECTOR(moved, 1);
    VECTOR(variances, 4);
    const double *from[N_LANES];
    const bool varies = w->model->varies, has_begun = pass->entry[0]->has_begun;
    const hmmc_algorithm algorithm = pass->algorithm;
    const bool keeps_slots = algorithm == HMMC_SMOOTH || pass->covariances[0];
    bool is_steady = !varies, has_changed = false;
    for (size_t l = 0; l < N_LANES; l++) {
        from[l] = pass->entry[l]->values;
        is_steady &= pass->entry[l]->form == STEADY;
    }
    read_vector(w, s, mean, from);
    read_covariances(w, s, pass, covariance);

    /* The steady gains follow from the steady covariance alone, so they can be kept by it. */
    number *slot = (number *)w->steady_slot, *free_slot = (number *)w->slots;
    bool has_gains =
        is_steady && w->has_steady_slot && is_same(s, covariance, (number *)w->steady_key);
    unsigned passed = ALL;
    for (size_t t = 0, count = w->rows.count; t < count; t++) {
        if (varies) KERNEL(kalman_load_move)(w, t);
        const number *transposed = common_matrix(s, w->transposed, move_room);
        bool moves = t || has_begun, is_complete = w->rows.is_complete[t];
        if (has_gains && is_complete) {
            size_t taken = take_run(w, s, pass, t, mean, slot);
            if (taken) {
                t += taken - 1;
                continue;
            }
        } else {
            w->steady.prepared = NULL;
            has_gains = is_steady && is_complete;
            if (has_gains && !t) {
                copy_matrix(s, (number *)w->steady_key, covariance);
                w->has_steady_slot = true;
            } else {
                slot = free_slot;
                if (algorithm == HMMC_SMOOTH) free_slot += slot_size(w, s);
            }
            if (moves)
                sandwich(w, s, next, common_matrix(s, w->noise, noise_room), false, transposed,
                         covariance, w->is_sparse ? &w->sparse : NULL);
            else
                copy_matrix(s, next, covariance);
            take_diagonal(s, variances, next);
            if (algorithm == HMMC_PREDICT) copy_matrix(s, slot, next);
            unsigned before = passed;
            passed &= find_gains(w, s, t, next, slot);
            if (RARELY(passed != before)) {
                for (size_t l = 0; l < N_LANES; l++)
                    if ((before & ~passed) >> l & 1) pass->n_trusted[l] = t;
                if (!passed) return w->has_steady_slot = false;
            }
            if (!has_gains) {
                is_steady = !varies && moves && is_complete &&
                            is_near(s, next, covariance, variances, STEADY_TOLERANCE);
                copy_matrix(s, covariance, next);
                has_changed = true;
            }
            if (algorithm != HMMC_PREDICT && (keeps_slots || has_gains))
                copy_matrix(s, slot, covariance);
        }

        if (moves) {
            transform(s, moved, mean, transposed);
            copy_vector(s, mean, moved);
        }
        if (w->rows.shifts) add_shift(w, s, mean, t);
        copy_vector(s, moved, mean);
        apply_gains(w, s, t, mean, slot);
        if (algorithm == HMMC_FILTER) copy_vector(s, moved, mean);
        if (algorithm == HMMC_FILTER || algorithm == HMMC_PREDICT)
            report(w, s, pass, t, moved, slot);
        if (algorithm == HMMC_SMOOTH) {
            copy_vector(s, (number *)w->means + t * s.width, mean);
            w->slot_of[t] = (const double *)slot;
        }
    }

    if (has_changed) {
        copy_matrix(s, next, covariance);
        passed &= has_pivots(s, next, variances, LEAST_SHARE);
    }
    if (passed != ALL) w->has_steady_slot = false;
    number total = sum_log_densities(w);
    scale(s, moved, constant(0), mean);
    passed &= bits_of(less(inner(s, total * 0.0, moved, moved), constant(1))); /* all are finite */
    double *means[N_LANES], *covariances[N_LANES];
    for (size_t l = 0; l < N_LANES; l++) {
        struct belief *exit = pass->exit[l] && passed >> l & 1 ? pass->exit[l] : w->spare_belief;
        means[l] = exit->values, covariances[l] = exit->values + w->n;
        if (exit == w->spare_belief) continue;
        exit->form = is_steady ? STEADY : COVARIANCE;
        count_steps(exit, w->rows.count, pass->log_probs[l] = lane_of(total, l));
    }
    write_vectors(w, s, means, 0, mean);
    if (has_changed) write_matrices(w, s, covariances, 0, covariance);
    return passed;
}

/* Takes r from after a step's row to before it. */
INLINE void pull_back_mean(work *w, struct shape s, size_t t, number *r, const number *slot)
{
    VECTOR(sensor_room, 2);
    const double *sensors = w->rows.sensors[t];
    const number *innovations = (const number *)w->innovations + t * w->d;
    const number *gains = slot + gains_at(s), *precisions = slot + precisions_at(w, s);
    for (size_t j = w->d; j--;) {
        number excess = inner(s, -innovations[j] * precisions[j], gains + j * s.width, r);
        add_multiple(s, r, -excess, common_vector(s, sensor_of(s, sensors, j), sensor_room));
    }
}

/* The same for N, which is `information`. */
INLINE void pull_back_information(work *w, struct shape s, size_t t, number *information,
                                  const number *slot)
{
    VECTOR(sensor_room, 2);
    VECTOR(weighted, 3);
    VECTOR(partner, 5);
    const double *sensors = w->rows.sensors[t];
    const number *gains = slot + gains_at(s), *precisions = slot + precisions_at(w, s);
    for (size_t j = w->d; j--;) {
        if (bits_of(equal(precisions[j], constant(0))) == ALL) continue;
        const number *sensor = common_vector(s, sensor_of(s, sensors, j), sensor_room);
        transform(s, weighted, gains + j * s.width, information);
        scale(s, partner, constant(-1), weighted);
        add_multiple(s, partner, inner(s, precisions[j], gains + j * s.width, weighted) * 0.5,
                     sensor);
        add_products(s, information, sensor, partner);
    }
}

/* The lanes in which `smoothed` is not far below `filtered` in any direction. Overwrites it. */
INLINE unsigned shrinks_little(work *w, struct shape s, number *smoothed, const number *filtered)
{
    VECTOR(variances, 4);
    (void)w;
    take_diagonal(s, variances, filtered);
    EACH(i, s.n)
    add_multiple(s, smoothed + i * s.width, constant(-LEAST_SMOOTHED_SHARE),
                 filtered + i * s.width);
    return has_pivots(s, smoothed, variances, 0);
}

INLINE unsigned backward_in(work *w, struct shape s, struct pass *pass)
{
    MATRIX(information, 0);
    MATRIX(next, 1);
    MATRIX(smoothed, 2);
    MATRIX(moved, 3);
    MATRIX(move_room, 3);
    VECTOR(r, 0);
    VECTOR(mean, 1);
    VECTOR(variances, 4);
    const bool has_begun = pass->entry[0]->has_begun, has_covariances = pass->covariances[0];
    const double *from[N_LANES];
    for (size_t l = 0; l < N_LANES; l++) from[l] = pass->adjoint[l].r;
    read_vector(w, s, r, from);
    for (size_t l = 0; l < N_LANES; l++) from[l] = pass->adjoint[l].n;
    if (has_covariances) read_matrix(w, s, information, from);

    unsigned passed = ALL;
    const number *steady_slot = NULL;
    for (size_t t = w->rows.count; t--;) {
        if (w->model->varies) KERNEL(kalman_load_move)(w, t);
        const number *slot = (const number *)w->slot_of[t];
        const number *transitions = common_matrix(s, w->transitions, move_room);
        if (has_covariances && slot != steady_slot) {
            sandwich(w, s, smoothed, slot, true, slot, information, NULL);
            EACH(i, s.n)
            {
                size_t at = i * (s.width + 1);
                passed &= ~bits_of(less(smoothed[at], slot[at] * LEAST_SMOOTHED_SHARE));
            }
            if (RARELY(!passed)) return 0;
            copy_matrix(s, next, information);
            pull_back_information(w, s, t, next, slot);
            sandwich(w, s, moved, NULL, false, transitions, next,
                     w->is_sparse ? &w->sparse_transposed : NULL);
            steady_slot = NULL;
            if (t && w->slot_of[t - 1] == w->slot_of[t]) {
                take_diagonal(s, variances, moved);
                if (is_near(s, moved, information, variances, 4 * STEADY_TOLERANCE))
                    steady_slot = slot;
            }
            copy_matrix(s, information, moved);
        } else {
            size_t taken = take_run_back(w, s, pass, t, r, smoothed);
            if (taken) {
                t -= taken - 1;
                continue;
            }
        }
        transform(s, mean, r, slot);
        add_multiple(s, mean, constant(1), (const number *)w->means + t * s.width);
        report(w, s, pass, t, mean, smoothed);
        pull_back_mean(w, s, t, r, slot);
        transform(s, mean, r, transitions);
        copy_vector(s, r, mean);
    }

    /* The earliest covariance that the pass has smoothed, or that its N is about to. */
    if (has_covariances) {
        if (has_begun) {
            read_covariances(w, s, pass, next);
            sandwich(w, s, smoothed, next, true, next, information, NULL);
        } else {
            copy_matrix(s, next, (const number *)w->slot_of[0]);
        }
        passed &= shrinks_little(w, s, smoothed, next);
    }
    double *pulls[N_LANES], *informations[N_LANES];
    for (size_t l = 0; l < N_LANES; l++) {
        bool is_kept = pass->is_used[l] && passed >> l & 1;
        pulls[l] = is_kept ? pass->adjoint[l].r : w->spare_belief->values;
        informations[l] = is_kept ? pass->adjoint[l].n : w->spare_belief->values;
    }
    write_vectors(w, s, pulls, 0, r);
    if (has_covariances) write_matrices(w, s, informations, 0, information);
    return passed;
}

static unsigned forward(work *w, struct pass *pass) { return FOR_SHAPE(forward_in, w, pass); }
static unsigned backward(work *w, struct pass *pass) { return FOR_SHAPE(backward_in, w, pass); }

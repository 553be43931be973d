/* The filter in square-root form.
 *
 * The state is its mean plus a sum of sources: fixed vectors, each times a standard normal of its
 * own. A move multiplies the sources by F and adds those of Q. A value is observed by reflecting
 * the sources among themselves until only one bears on it, which the value then determines. No
 * variance is ever subtracted from another, so none goes negative, and a small one keeps its
 * digits beside a large one. Each reflection pivots on the largest source, for the same reason.
 *
 * Diffuse sources have flat coefficients. A value that one of them bears on determines it in the
 * same way, which is the exact limit of a start whose variance grows without bound. */
#include "square_root.h"

#include "kalman/factorize.h"

/* How far, as a share of its terms, a value with no variance may be from its prediction. */
#define AGREEMENT 1e-9

INLINE void swap_rows(size_t width, double *a, double *b)
{
    for (size_t i = 0; i < width; i += LANES) {
        vec kept = vload(a + i);
        vstore(a + i, vload(b + i));
        vstore(b + i, kept);
    }
}

/* Reflects `count` rows so that some quantity, which is loadings[c] in row c, lies wholly in row
 * `target`. Returns what it is there, which is not negative. With `cancels`, rounding errors that
 * stand for 0 are made 0. */
INLINE double reflect(double *rows, size_t count, size_t width, size_t pitch, double *loadings,
                      size_t target, bool cancels)
{
    size_t pivot = target;
    double squares = 0, largest = 0;
    for (size_t c = 0; c < count; c++) {
        double square = loadings[c] * loadings[c];
        squares += square;
        pivot = square > largest ? c : pivot;
        largest = square > largest ? square : largest;
    }
    if (squares == 0) return 0;
    double *head = rows + target * pitch, norm = sqrt(squares), lead = loadings[pivot];
    swap_rows(width, head, rows + pivot * pitch);
    loadings[pivot] = loadings[target], loadings[target] = lead;
    vec inverse = vsplat(1 / norm), sign = vsplat(lead < 0 ? -1 : 1);
    vec weight = vsplat(-1 / (norm + fabs(lead)));
    for (size_t i = 0; i < width; i += LANES) {
        vec even = vzero(), odd = vzero();
        size_t c = 0;
        for (; c + 1 < count; c += 2) {
            even = vfma(vsplat(loadings[c]), vload(rows + c * pitch + i), even);
            odd = vfma(vsplat(loadings[c + 1]), vload(rows + (c + 1) * pitch + i), odd);
        }
        if (c < count) even = vfma(vsplat(loadings[c]), vload(rows + c * pitch + i), even);
        vec along = (even + odd) * inverse, across = vfma(sign, vload(head + i), along) * weight;
        for (c = 0; c < count; c++) {
            vec before = vload(rows + c * pitch + i);
            vec after = vfma(vsplat(loadings[c]), across, before);
            vstore(rows + c * pitch + i, cancels ? unless_cancelled(after, vabs(before)) : after);
        }
        vstore(head + i, along);
    }
    return norm;
}

void KERNEL(kalman_triangularize)(work *w, struct normal *x, size_t n)
{
    size_t pitch = x->pitch;
    for (size_t i = 0; i < n; i++) {
        size_t count = x->n_sources - i, done = i / LANES * LANES;
        double *rows = x->sources + i * pitch;
        for (size_t c = 0; c < count; c++) w->loadings[c] = rows[c * pitch + i];
        double norm = reflect(rows + done, count, x->width - done, pitch, w->loadings, 0, false);
        if (norm == 0) { /* A row of zeros keeps the triangle unique. */
            set_scaled(x->width, rows + count * pitch, 1, count ? rows : x->center);
            set_zero(x->width, rows);
            x->n_sources++, count++;
        }
        /* Whole vectors, since a load cannot be forwarded from a narrower store. */
        vmask is_here = vequal(lane_numbers(), vsplat((double)(i - done)));
        for (size_t c = 0; c < count; c++) {
            double *part = rows + c * pitch + done;
            vstore(part, vselect(is_here, vsplat(c ? 0 : norm), vload(part)));
        }
    }
}

void KERNEL(kalman_multiply_or_cancel)(const struct row_product *p)
{
    for (size_t r = 0; r < p->n_rows; r++)
        for (size_t i = 0; i < p->width; i += LANES) {
            vec sum = vzero(), size = vzero();
            for (size_t k = 0; k < p->depth; k++) {
                double factor = p->a[r * p->a_down + k * p->a_across];
                vec term = vsplat(factor) * vload(p->b + k * p->b_pitch + i);
                sum += term, size += vabs(term);
            }
            vstore(p->out + r * p->out_pitch + i, unless_cancelled(sum, size));
        }
}

static double dot_or_cancel(size_t width, const double *a, const double *b)
{
    vec sum = vzero(), size = vzero();
    for (size_t i = 0; i < width; i += LANES) {
        vec term = vload(a + i) * vload(b + i);
        sum += term, size += vabs(term);
    }
    return vlane(unless_cancelled(vsum(sum), vsum(size)), 0);
}

static struct normal empty_normal(work *w, const struct belief *belief)
{
    size_t q = (size_t)belief->n_diffuse;
    return (struct normal){w->center, w->sources, w->diffuse, w->n, q, w->stride, w->pitch};
}

struct normal KERNEL(kalman_spread_out)(work *w, const struct belief *belief)
{
    struct normal x = empty_normal(w, belief);
    size_t n = w->n;
    pad(x.width, x.center, belief->values, n);
    for (size_t c = 0; c < n; c++)
        pad(x.width, x.sources + c * x.pitch, belief->values + (1 + c) * n, n);
    for (size_t c = 0; c < x.n_diffuse; c++)
        pad(x.width, x.diffuse + c * x.pitch, belief->values + (1 + n + c) * n, n);
    return x;
}

static void gather_in(const work *w, const struct normal *x, struct belief *belief)
{
    size_t n = w->n;
    unpad(belief->values, x->center, n);
    for (size_t c = 0; c < n; c++)
        unpad(belief->values + (1 + c) * n, x->sources + c * x->pitch, n);
    for (size_t c = 0; c < x->n_diffuse; c++)
        unpad(belief->values + (1 + n + c) * n, x->diffuse + c * x->pitch, n);
    belief->n_diffuse = (double)x->n_diffuse;
}

bool KERNEL(
    kalman_begin)(work *w, struct belief *belief, const double *mean, const double *covariance)
{
    size_t n = w->n;
    if (mean && !all_finite(mean, n)) return false;
    if (covariance && !check_covariance(n, covariance, w->square, w->pivots, w->pivot_order))
        return false;
    memset(belief, 0, belief_size(n, n) * sizeof(double));
    if (mean) memcpy(belief->values, mean, n * sizeof(double));
    if (covariance) {
        memcpy(belief->values + n, w->square, n * n * sizeof(double));
        bool is_in_order = true;
        for (size_t i = 0; i < n; i++) is_in_order &= w->pivot_order[i] == i;
        if (is_in_order) return true;
        struct normal x = KERNEL(kalman_spread_out)(w, belief);
        KERNEL(kalman_triangularize)(w, &x, n);
        gather_in(w, &x, belief);
    } else {
        belief->n_diffuse = (double)n;
        for (size_t i = 0; i < n; i++) belief->values[n + n * n + i * (n + 1)] = 1;
    }
    return true;
}

void KERNEL(kalman_to_square_root)(work *w, struct belief *belief)
{
    if (belief->form == SQUARE_ROOT) return;
    take_root(w->n, belief->values + w->n, w->pivots, w->pivot_order, false);
    belief->form = SQUARE_ROOT;
}

bool KERNEL(kalman_to_covariance)(work *w, struct belief *belief)
{
    if (belief->form != SQUARE_ROOT) return true;
    if (belief->n_diffuse) return false;
    size_t n = w->n;
    double *root = belief->values + n;
    for (size_t i = n; i--;) {
        double variance = 0, pivot = root[i * (n + 1)] * root[i * (n + 1)];
        for (size_t c = 0; c <= i; c++) variance += root[c * n + i] * root[c * n + i];
        if (!(pivot >= 2 * LEAST_SHARE * variance)) return false;
    }
    struct normal x = KERNEL(kalman_spread_out)(w, belief);
    double *product = x.sources + n * x.pitch;
    KERNEL(
        kalman_multiply)(&(struct row_product){n, n, x.width, x.sources, 1, x.pitch, x.sources, x.pitch,
                                          product, x.pitch, NULL, false, false});
    for (size_t i = 0; i < n; i++) unpad(root + i * n, product + i * x.pitch, n);
    belief->form = COVARIANCE;
    return true;
}

static void find_noise_root(work *w)
{
    size_t n = w->n;
    for (size_t i = 0; i < n; i++) unpad(w->square + i * n, w->noise + i * w->stride, n);
    take_root(n, w->square, w->pivots, w->pivot_order, true);
    w->noise_rank = 0, w->has_noise_root = true;
    for (size_t i = 0; i < n; i++)
        if (w->pivots[i] > 0)
            pad(w->stride, w->noise_root + w->noise_rank++ * w->stride, w->square + i * n, n);
}

static struct normal move(work *w, const struct belief *belief)
{
    struct normal x = empty_normal(w, belief);
    size_t n = w->n, stride = w->stride;
    if (w->model->varies) KERNEL(kalman_load_move)(w, 0);
    if (!w->has_noise_root) find_noise_root(w);
    /* The center is the row before the sources, as the mean is in the belief. */
    struct row_product p = {1 + n,  n,        stride,  belief->values, n,     1,    w->transposed,
                            stride, x.center, x.pitch, NULL,           false, false};
    KERNEL(kalman_multiply)(&p);
    p.n_rows = x.n_diffuse, p.a += (1 + n) * n, p.out = x.diffuse;
    if (x.n_diffuse) KERNEL(kalman_multiply_or_cancel)(&p);
    for (size_t c = 0; c < w->noise_rank; c++)
        set_scaled(stride, x.sources + x.n_sources++ * x.pitch, 1, w->noise_root + c * stride);
    return x;
}

/* Widens the state with the coefficients of the belief that it came from. */
static void append_coefficients(const work *w, struct normal *x)
{
    size_t n = w->n, extra = round_up(n + x->n_diffuse, LANES);
    set_zero(extra, x->center + w->stride);
    for (size_t c = 0; c < x->n_sources; c++)
        set_unit(extra, x->sources + c * x->pitch + w->stride, c < n ? c : extra);
    for (size_t c = 0; c < x->n_diffuse; c++)
        set_unit(extra, x->diffuse + c * x->pitch + w->stride, n + c);
    x->width += extra;
}

/* If a diffuse source bears on the value, takes the value in, and says true. */
static bool resolve(work *w, struct normal *x, const double *sensor, double deviation,
                    struct observation *seen, double *log_prob)
{
    size_t stride = w->stride, last = x->n_diffuse - 1;
    for (size_t c = 0; c <= last; c++)
        w->loadings[c] = dot_or_cancel(stride, sensor, x->diffuse + c * x->pitch);
    double norm = reflect(x->diffuse, last + 1, x->width, x->pitch, w->loadings, last, true);
    if (norm == 0) return false;
    double *gain = x->diffuse + --x->n_diffuse * x->pitch;
    set_scaled(x->width, gain, 1 / norm, gain);
    add_scaled(x->width, x->center, seen->innovation, gain);
    if (seen->gain) {
        set_scaled(stride, seen->gain, 1, gain);
        set_scaled(stride, seen->excess, deviation * deviation, gain);
    }
    seen->variance = deviation * deviation;
    for (size_t c = 0; c < x->n_sources; c++) {
        double *source = x->sources + c * x->pitch, loading = dot(stride, sensor, source);
        seen->variance += loading * loading;
        add_scaled_or_cancel(x->width, source, -loading, gain);
        if (seen->gain) add_scaled(stride, seen->excess, -loading, source);
    }
    set_scaled(x->width, x->sources + x->n_sources++ * x->pitch, deviation, gain);
    seen->diffuse_precision = 1 / (norm * norm);
    if (!w->job->conditional) *log_prob -= log(norm);
    return true;
}

/* Takes in a value, unless it has no variance. */
static bool observe(work *w, struct normal *x, const double *sensor, double deviation,
                    struct observation *seen, double *log_prob)
{
    size_t stride = w->stride, count = x->n_sources;
    double *last = x->sources + count * x->pitch;
    for (size_t c = 0; c < count; c++) {
        const double *source = x->sources + c * x->pitch;
        w->loadings[c] =
            deviation ? dot(stride, sensor, source) : dot_or_cancel(stride, sensor, source);
    }
    w->loadings[count] = deviation;
    set_zero(x->width, last);
    double norm =
        reflect(x->sources, count + 1, x->width, x->pitch, w->loadings, count, !deviation);
    if (norm == 0) return false;
    double inverse = 1 / norm, score = seen->innovation * inverse;
    if (deviation)
        add_scaled(x->width, x->center, score, last);
    else
        add_scaled_or_cancel(x->width, x->center, score, last);
    if (seen->gain) set_scaled(stride, seen->gain, inverse, last);
    seen->precision = inverse * inverse;
    *log_prob -= log(norm) + (LOG_TWO_PI + score * score) / 2;
    return true;
}

static hmmc_status observe_row(work *w, struct normal *x, struct exact_step *step)
{
    const double *sensors = w->rows.sensors[0], *variances = sensors + w->d * w->stride;
    for (size_t j = 0; j < w->d; j++) {
        struct observation own = {0}, *seen = step->observations ? step->observations + j : &own;
        const double *sensor = sensors + j * w->stride;
        double value = w->rows.values[j], deviation = sqrt(variances[j]);
        seen->is_used = false, seen->precision = seen->diffuse_precision = 0;
        if (isnan(value)) continue;
        seen->innovation = value - dot(w->stride, sensor, x->center);
        seen->is_used = (x->n_diffuse && resolve(w, x, sensor, deviation, seen, &step->log_prob)) ||
                        observe(w, x, sensor, deviation, seen, &step->log_prob);
        if (seen->is_used) continue;
        double size = fabs(value);
        for (size_t i = 0; i < w->n; i++) size += fabs(sensor[i] * x->center[i]);
        if (fabs(seen->innovation) > AGREEMENT * size) return HMMC_IMPOSSIBLE;
    }
    return HMMC_OK;
}

/* Moves to the end the diffuse sources that F has taken to 0, and no longer counts them. */
static void drop_vanished(const work *w, struct normal *x)
{
    for (size_t c = x->n_diffuse; c--;) {
        double *row = x->diffuse + c * x->pitch;
        bool is_zero = true;
        for (size_t i = 0; i < w->n; i++) is_zero &= row[i] == 0;
        if (is_zero) swap_rows(x->width, row, x->diffuse + --x->n_diffuse * x->pitch);
    }
}

static bool is_in_range(const work *w, const struct normal *x)
{
    vec total = vzero();
    for (size_t i = 0; i < w->stride; i += LANES) {
        total += vload(x->center + i) * 0.0;
        for (size_t c = 0; c < w->n + x->n_diffuse; c++) {
            vec part = vload(
                (c < w->n ? x->sources + c * x->pitch : x->diffuse + (c - w->n) * x->pitch) + i);
            total = vfma(part, part, total);
        }
    }
    return vall(vless(total, vsplat(INFINITY)));
}

hmmc_status KERNEL(kalman_exact_step)(work *w, struct belief *belief, struct exact_step *step)
{
    KERNEL(kalman_to_square_root)(w, belief);
    struct normal x = belief->has_begun ? move(w, belief) : KERNEL(kalman_spread_out)(w, belief);
    if (w->rows.shifts) {
        pad(w->stride, w->spare_rows, w->rows.shifts, w->n);
        add_scaled(w->stride, x.center, 1, w->spare_rows);
    }
    if (step->predicted.mean) KERNEL(kalman_report)(w, &x, step->predicted);
    if (step->looks_back) append_coefficients(w, &x);
    step->log_prob = 0;
    hmmc_status status = observe_row(w, &x, step);
    if (status) return status;
    KERNEL(kalman_triangularize)(w, &x, w->n);
    step->before = (struct normal){x.center + w->stride,
                                   x.sources + w->stride,
                                   x.diffuse + w->stride,
                                   x.n_sources,
                                   x.n_diffuse,
                                   x.width - w->stride,
                                   x.pitch};
    drop_vanished(w, &x);
    if (isnan(step->log_prob) || !is_in_range(w, &x)) return HMMC_IMPRECISE;
    gather_in(w, &x, belief);
    count_steps(belief, 1, step->log_prob);
    return HMMC_OK;
}

/* The moments of H times the state. */
static void report_rows(work *w, const struct normal *x, struct moments to)
{
    size_t n = w->n, d = w->d, stride = w->stride;
    bool is_full = !w->job->only_variances;
    const double *emissions = emissions_at(w, 0);
    double *sensor = w->spare_rows, *other = sensor + w->pitch;
    for (size_t i = 0; i < d; i++) {
        pad(stride, sensor, emissions + i * n, n);
        to.mean[i] = dot(stride, sensor, x->center);
        for (size_t j = is_full ? 0 : i; to.covariance && j <= i; j++) {
            double sum = 0, flat = 0, size = 0;
            pad(stride, other, emissions + j * n, n);
            for (size_t c = 0; c < x->n_sources; c++) {
                const double *row = x->sources + c * x->pitch;
                sum += dot(stride, sensor, row) * dot(stride, other, row);
            }
            for (size_t c = 0; c < x->n_diffuse; c++) {
                const double *row = x->diffuse + c * x->pitch;
                double term =
                    dot_or_cancel(stride, sensor, row) * dot_or_cancel(stride, other, row);
                flat += term, size += fabs(term);
            }
            if (fabs(flat) > CANCELLED * size) sum = flat * INFINITY;
            if (is_full)
                to.covariance[i * d + j] = to.covariance[j * d + i] = sum;
            else
                to.covariance[i] = sum;
        }
    }
}

void KERNEL(kalman_report)(work *w, const struct normal *x, struct moments to)
{
    size_t n = w->n, stride = w->stride;
    if (w->job->of_rows) {
        report_rows(w, x, to);
        return;
    }
    if (to.mean) unpad(to.mean, x->center, n);
    if (!to.covariance) return;
    struct row_product p = {n,        x->n_sources, stride, x->sources, 1,     x->pitch, x->sources,
                            x->pitch, w->product,   stride, NULL,       false, false};
    KERNEL(kalman_multiply)(&p);
    for (size_t i = 0; i < n; i++) unpad(to.covariance + i * n, w->product + i * stride, n);
    if (!x->n_diffuse) return;
    p.depth = x->n_diffuse, p.a = p.b = x->diffuse;
    KERNEL(kalman_multiply_or_cancel)(&p);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            if (w->product[i * stride + j] != 0)
                to.covariance[i * n + j] = w->product[i * stride + j] * INFINITY;
}

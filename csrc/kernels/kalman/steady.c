/* The means over a run of complete rows with steady gains.
 *
 * Taking the features in turn gives innovations e = W (y - H a), where a is the predicted mean and
 * W is the inverse of a unit triangle. The filtered mean is a + K' e. So z = (a, e) follows
 *
 *     z[t] = z[t-1] M + (0, W y[t])
 *
 * with one product in the chain of each step, and all else as products over the whole run. The
 * mean could follow alone, by F - K' W H F, but that matrix's rounding would bias data far from 0.
 */
#include "work.h"

/* rows[t + 1] += rows[t] matrix, for `count` rows that lie `pitch` apart. */
static void recur(double *rows, ptrdiff_t pitch, size_t count, size_t n, const double *matrix,
                  size_t width)
{
    for (; count--; rows += pitch) {
        double *next = rows + pitch;
        size_t i = 0;
        for (; i + 4 * LANES <= width; i += 4 * LANES)
            combine_rows(next + i, next + i, rows, n, matrix + i, width, 4);
        if (width - i == 3 * LANES) combine_rows(next + i, next + i, rows, n, matrix + i, width, 3);
        if (width - i == 2 * LANES) combine_rows(next + i, next + i, rows, n, matrix + i, width, 2);
        if (width - i == LANES) combine_rows(next + i, next + i, rows, n, matrix + i, width, 1);
    }
}

/* out = base + a b, or base - a b, where the rows of `a` are `a_pitch` apart. */
static void multiply(double *out, const double *base, bool subtracts, size_t n_rows,
                     const double *a, size_t a_pitch, size_t depth, const double *b, size_t width)
{
    KERNEL(
        kalman_multiply)(&(struct row_product){n_rows, depth, width, a, a_pitch, 1, b, width, out, width,
                                          base, subtracts, false});
}

/* Fills K, W H F, W' and M, unless they are these gains' already. */
static void prepare(work *w, const double *gains, size_t pitch)
{
    struct steady *s = &w->steady;
    if (s->prepared == gains) return;
    s->prepared = gains;
    size_t n = w->n, d = w->d, stride = w->stride, width = round_up(n + d, LANES);
    size_t side = round_up(d, LANES);
    double *whitening = s->rows; /* W, for now */
    multiply(s->sensors, NULL, false, d, w->full_sensors, stride, n, w->transitions, stride);
    for (size_t j = 0; j < d; j++) {
        pad(stride, s->gains + j * stride, gains + j * pitch, n);
        set_unit(side, whitening + j * side, j);
        for (size_t i = 0; i < j; i++) {
            double share = -dot(stride, w->full_sensors + j * stride, s->gains + i * stride);
            add_scaled(stride, s->sensors + j * stride, share, s->sensors + i * stride);
            add_scaled(side, whitening + j * side, share, whitening + i * side);
        }
    }
    for (size_t i = 0; i < n; i++) {
        pad(width, s->step + i * width, w->transposed + i * stride, n);
        for (size_t j = 0; j < d; j++) s->step[i * width + n + j] = -s->sensors[j * stride + i];
    }
    multiply(s->step + n * width, NULL, false, d, s->gains, stride, n, s->step, width);
    for (size_t i = 0; i < d; i++) {
        set_zero(width, s->whitening + i * width);
        for (size_t j = i; j < d; j++) s->whitening[i * width + n + j] = whitening[j * side + i];
    }
}

void KERNEL(kalman_run_steady)(work *w, const struct steady_run *run, double *mean,
                       hmmc_algorithm algorithm)
{
    struct steady *s = &w->steady;
    size_t n = w->n, d = w->d, stride = w->stride, width = round_up(n + d, LANES),
           count = run->count;
    prepare(w, run->gains, run->pitch);
    double *z = s->rows + width;
    pad(width, s->rows, mean, n);
    multiply(z, NULL, false, count, w->rows.values + run->first * d, d, d, s->whitening, width);
    recur(s->rows, (ptrdiff_t)width, count, n + d, s->step, width);

    double *innovations = w->innovations + run->first * d,
           *precisions = w->precisions + run->first * d;
    for (size_t t = 0; t < count; t++) {
        unpad(innovations + t * d, z + t * width + n, d);
        unpad(precisions + t * d, run->precisions, d);
    }
    size_t first = algorithm == HMMC_SCORE ? count - 1 : 0, last = count - 1;
    for (size_t t = first; t < count; t++) pad(stride, s->means + t * stride, z + t * width, n);
    double *final = s->means + last * stride;
    if (algorithm == HMMC_PREDICT) {
        multiply(w->spare_rows, final, false, 1, z + last * width + n, width, d, s->gains, stride);
        final = w->spare_rows;
    } else {
        double *means = s->means + first * stride;
        multiply(means, means, false, count - first, z + first * width + n, width, d, s->gains,
                 stride);
    }
    unpad(mean, final, n);
}

/* Going back, r[t-1] = r[t] (F - K' U) + (e / f)[t] U, with U = W H F. */
void KERNEL(kalman_run_steady_back)(work *w, const struct steady_run *run, double *r)
{
    struct steady *s = &w->steady;
    size_t n = w->n, d = w->d, stride = w->stride, count = run->count;
    prepare(w, run->gains, run->pitch);
    double *step = w->product, *weighted = s->means, *rows = s->rows;
    KERNEL(
        kalman_multiply)(&(struct row_product){n, d, stride, s->gains, 1, stride, s->sensors, stride,
                                          step, stride, w->transitions, true, false});
    for (size_t j = 0; j < d; j++)
        set_scaled(stride, weighted + j * stride, run->precisions[j], s->sensors + j * stride);
    multiply(rows, NULL, false, count, w->innovations + run->first * d, d, d, weighted, stride);
    pad(stride, rows + count * stride, r, n);
    recur(rows + count * stride, -(ptrdiff_t)stride, count, n, step, stride);
    unpad(r, rows, n);

    for (size_t i = 0; i < n; i++)
        pad(stride, step + i * stride, run->covariance + i * run->pitch, n);
    const double *filtered = w->means + run->first * run->pitch;
    for (size_t t = 0; t < count; t++)
        pad(stride, s->means + t * stride, filtered + t * run->pitch, n);
    multiply(s->means, s->means, false, count, rows + stride, stride, n, step, stride);
}

/* Each product works on a band of columns whose sums stay in registers. */
#include "crf/products.h"

#include "simd/vector.h"

#define BAND 8                     /* vectors, for one token */
#define DENSE_ROWS 4               /* of a dense product at once ... */
#define DENSE_BAND (REGISTERS / 8) /* ... and its vectors */

INLINE size_t vectors_in(size_t count) { return (count + LANES - 1) / LANES; }

INLINE void fetch_row(const double *row, size_t count)
{
    UNROLL_FOR (size_t k = 0; k < count * LANES; k += 8) PREFETCH(row + k);
}

/* `count` vectors of each token's scores. The last holds `last_width` of them. */
INLINE void score_band(const struct entries *entries, const double *table, size_t n_states,
                       size_t count, size_t last_width, double *scores)
{
    const uint32_t *rows = entries->rows;
    const double *values = entries->row_values;
    for (size_t t = 0, k = 0; t < entries->n_tokens; t++, scores += n_states) {
        vec sums[BAND];
        UNROLL_FOR (size_t v = 0; v < count; v++) sums[v] = vzero();
        for (size_t stop = entries->row_stops[t]; k < stop; k++) {
            vec value = vsplat(values ? values[k] : 1);
            fetch_row(table + rows[k + FETCHED_AHEAD], count);
            UNROLL_FOR (size_t v = 0; v < count; v++)
                sums[v] = vfma(vload(table + rows[k] + v * LANES), value, sums[v]);
        }
        UNROLL_FOR (size_t v = 0; v + 1 < count; v++) vstore(scores + v * LANES, sums[v]);
        vstore_first(scores + (count - 1) * LANES, sums[count - 1], last_width);
    }
}

INLINE void spread_band(const struct entries *entries, const double *scores, size_t n_states,
                        size_t count, double *table)
{
    const uint32_t *rows = entries->rows;
    const double *values = entries->row_values;
    for (size_t t = 0, k = 0; t < entries->n_tokens; t++, scores += n_states) {
        vec own[BAND];
        UNROLL_FOR (size_t v = 0; v < count; v++) own[v] = vload(scores + v * LANES);
        for (size_t stop = entries->row_stops[t]; k < stop; k++) {
            vec value = vsplat(values ? values[k] : 1);
            fetch_row(table + rows[k + FETCHED_AHEAD], count);
            double *row = table + rows[k];
            UNROLL_FOR (size_t v = 0; v < count; v++)
                vstore(row + v * LANES, vfma(own[v], value, vload(row + v * LANES)));
        }
    }
}

static void score_entries(const struct entries *entries, const double *table, size_t n_states,
                          double *scores)
{
    for (size_t first = 0; first < n_states; first += BAND * LANES) {
        size_t width = n_states - first < BAND * LANES ? n_states - first : BAND * LANES;
        UNROLL_FOR (size_t count = 1; count <= BAND; count++)
            if (count == vectors_in(width))
                score_band(entries, table + first, n_states, count, width - (count - 1) * LANES,
                           scores + first);
    }
    const struct single *singles = entries->singles;
    const double *values = entries->single_values;
    for (size_t k = 0; k < entries->n_singles; k++) {
        PREFETCH(table + singles[k + FETCHED_AHEAD].cell);
        scores[singles[k].score] += table[singles[k].cell] * (values ? values[k] : 1);
    }
}

static void spread_entries(const struct entries *entries, const double *scores, size_t n_states,
                           double *table)
{
    for (size_t first = 0; first < n_states; first += BAND * LANES) {
        size_t width = n_states - first < BAND * LANES ? n_states - first : BAND * LANES;
        UNROLL_FOR (size_t count = 1; count <= BAND; count++)
            if (count == vectors_in(width))
                spread_band(entries, scores + first, n_states, count, table + first);
    }
    const struct single *singles = entries->singles;
    const double *values = entries->single_values;
    for (size_t k = 0; k < entries->n_singles; k++) {
        PREFETCH(table + singles[k + FETCHED_AHEAD].cell);
        table[singles[k].cell] += scores[singles[k].score] * (values ? values[k] : 1);
    }
}

/* Up to DENSE_ROWS rows, and `count` vectors that hold `width` columns. */
INLINE void add_block(struct matrix left, const double *right, size_t right_stride, size_t n_rows,
                      size_t n_terms, size_t count, size_t width, double *out, size_t out_stride)
{
    vec sums[DENSE_ROWS][DENSE_BAND];
    const double *rows[DENSE_ROWS];
    UNROLL_FOR (size_t r = 0; r < DENSE_ROWS; r++) {
        rows[r] = left.values + (r < n_rows ? r : 0) * left.row_stride;
        UNROLL_FOR (size_t v = 0; v < count; v++) sums[r][v] = vzero();
    }
    for (size_t k = 0; k < n_terms; k++, right += right_stride)
        UNROLL_FOR (size_t r = 0; r < DENSE_ROWS; r++) {
            vec value = vsplat(rows[r][k * left.stride]);
            UNROLL_FOR (size_t v = 0; v < count; v++)
                sums[r][v] = vfma(vload(right + v * LANES), value, sums[r][v]);
        }
    UNROLL_FOR (size_t r = 0; r < DENSE_ROWS; r++)
        UNROLL_FOR (size_t v = 0; v < count; v++) {
            if (r >= n_rows) continue;
            size_t lanes = v + 1 < count ? LANES : width - v * LANES;
            double *to = out + r * out_stride + v * LANES;
            vstore_first(to, vload_first(to, lanes) + sums[r][v], lanes);
        }
}

static void add_product(struct matrix left, const double *right, size_t right_stride, size_t n_rows,
                        size_t n_terms, size_t width, double *out, size_t out_stride)
{
    for (size_t first = 0; first < width; first += DENSE_BAND * LANES) {
        size_t own = width - first < DENSE_BAND * LANES ? width - first : DENSE_BAND * LANES;
        struct matrix part = left;
        for (size_t r = 0; r < n_rows; r += DENSE_ROWS) {
            part.values = left.values + r * left.row_stride;
            UNROLL_FOR (size_t count = 1; count <= DENSE_BAND; count++)
                if (count == vectors_in(own))
                    add_block(part, right + first, right_stride, n_rows - r, n_terms, count, own,
                              out + r * out_stride + first, out_stride);
        }
    }
}

/* With `term`, first adds it to `a`, scaled. */
INLINE double sum_of_products(double *a, double scale, const double *term, const double *b,
                              size_t count)
{
    vec sums[4] = {vzero(), vzero(), vzero(), vzero()};
    size_t k = 0;
    for (; k + 4 * LANES <= count; k += 4 * LANES)
        UNROLL_FOR (size_t v = 0; v < 4; v++) {
            vec x = vload(a + k + v * LANES);
            if (term) x = vfma(vload(term + k + v * LANES), vsplat(scale), x);
            if (term) vstore(a + k + v * LANES, x);
            sums[v] = vfma(x, vload(b + k + v * LANES), sums[v]);
        }
    double total = vlane(vsum((sums[0] + sums[1]) + (sums[2] + sums[3])), 0);
    for (; k < count; k++) {
        if (term) a[k] += scale * term[k];
        total += a[k] * b[k];
    }
    return total;
}

static double dot(const double *a, const double *b, size_t count)
{
    return sum_of_products((double *)a, 0, NULL, b, count);
}

static double add_and_dot(double *sum, double scale, const double *term, const double *other,
                          size_t count)
{
    return sum_of_products(sum, scale, term, other, count);
}

const struct crf_kernels KERNEL(crf_kernels) = {score_entries, spread_entries, add_product, dot,
                                        add_and_dot};

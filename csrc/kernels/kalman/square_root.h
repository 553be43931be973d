/* The square-root form: see square_root.c. */
#ifndef HMMC_KERNELS_KALMAN_SQUARE_ROOT_H
#define HMMC_KERNELS_KALMAN_SQUARE_ROOT_H

#include "algebra.h"
#include "work.h"

/* Where it matters whether a sum is 0, it is if it is below this share of its terms. */
#define CANCELLED 0x1p-40

INLINE vec unless_cancelled(vec sum, vec size)
{
    return vselect(vless(vabs(sum), size * CANCELLED), vzero(), sum);
}

INLINE void add_scaled_or_cancel(size_t width, double *to, double factor, const double *from)
{
    for (size_t i = 0; i < width; i += LANES) {
        vec before = vload(to + i);
        vec sum = vfma(vsplat(factor), vload(from + i), before);
        vstore(to + i, unless_cancelled(sum, vabs(before)));
    }
}

/* The random vector center + sum z[c] sources[c] + sum d[c] diffuse[c], where each z is standard
 * normal and each d is flat. Rows are `pitch` apart, and `width` of each is in use. */
struct normal {
    double *center, *sources, *diffuse;
    size_t n_sources, n_diffuse, width, pitch;
};

/* Where one step's mean and covariance go. Either may be NULL. */
struct moments {
    double *mean, *covariance;
};

/* What the gradient needs of one feature. */
struct observation {
    bool is_used;
    double innovation;
    double precision;         /* of the innovation; 0 if it resolves a diffuse direction */
    double diffuse_precision; /* 1 / h' A' A h if it does, and otherwise 0 */
    double variance;          /* h' P h + r, for a diffuse direction */
    double *gain;             /* padded */
    double *excess;           /* padded, for a diffuse direction: (h' P h + r) gain - P h */
};

struct exact_step {
    /* The step is also carried out on the (z, d) of the belief before it, which is then left in
     * `before`, in terms of the (z, d) after it: see `kalman_exact_step`. */
    bool looks_back;
    struct moments predicted;
    struct observation *observations; /* D, or NULL */
    double log_prob;
    struct normal before;
};

/* Takes in the one staged row. A belief that is refused stays as it was, up to its form.
 *
 * The first N sources of `before` belong to the new z, and its first `n_diffuse` diffuse rows to
 * the new d. No later row says anything of its other rows. */
hmmc_status KERNEL(kalman_exact_step)(work *, struct belief *, struct exact_step *);

/* A belief before any step. No covariance means a diffuse start. False if it is not one. */
bool KERNEL(kalman_begin)(work *, struct belief *, const double *mean, const double *covariance);

/* Changes of form. The second leaves a belief that it would make less accurate, and says false. */
void KERNEL(kalman_to_square_root)(work *, struct belief *);
bool KERNEL(kalman_to_covariance)(work *, struct belief *);

/* Turns the sources, without changing their sum of squares, so that source c is 0 before entry c
 * for c < n, and the later ones before entry n. `sources` must have room for n more rows. */
void KERNEL(kalman_triangularize)(work *, struct normal *, size_t n);

/* out[i] = sum over k < depth of a[i][k] b[k], with what cancels made 0. */
void KERNEL(kalman_multiply_or_cancel)(const struct row_product *);

/* A belief in square-root form, as padded rows in the working memory. */
struct normal KERNEL(kalman_spread_out)(work *, const struct belief *);

/* Reports a state as the job asks: itself, or times the H of the staged row. */
void KERNEL(kalman_report)(work *, const struct normal *, struct moments);

#endif

/* Overdispersed counts, with an optional extra mass at 0. Small ones are looked up; the rest are
 * scored as a binomial of n = x + size trials, by Stirling's series.
 *
 * Summands: x, and the sums over j < x of u and of u^2, where u = size / (size + j). Those two
 * are the derivatives of log gamma(x + size) in the size, which has no sufficient statistic.
 * Then whether x is 0. */
#include "stirling.h"

#define N_PARAMETERS 3
#define N_OPTIONAL 1
#define N_SUMS 4
#define COST 10
#define N_LISTED 256

struct constants {
    double mean, size, inverse_total, log_mean, offset;
    double scores[N_LISTED], sums[N_LISTED], squares[N_LISTED];
};

/* The last two are set only if some lane is beyond the lists. */
struct terms {
    vec x, log_x, rest;
};

static bool derive(const double *parameters, struct constants *k)
{
    double mean = parameters[0], size = parameters[1], total = mean + size;
    double zero_mass = isnan(parameters[2]) ? 0 : parameters[2], log_other = log1p(-zero_mass);
    if (zero_mass < 0 || zero_mass > 1) return false;
    if (mean < 0 || !is_positive(mean + 1) || !is_positive(size)) return false;
    k->mean = mean, k->size = size, k->inverse_total = 1 / total;
    k->log_mean = log(mean), k->offset = log_other - gamma_rest(size) - 0.5 * log(total);
    double steps[N_LISTED], score = log_other - size * log1p(mean / size), sum = 0, squares = 0;
    for (size_t j = 0; j < N_LISTED; j += LANES) {
        vec count = lane_numbers() + (double)j;
        vstore(steps + j, vlog((count + size) / (total * (count + 1))) + k->log_mean);
    }
    for (size_t j = 0; j < N_LISTED; j++) {
        double u = size / (size + (double)j);
        k->scores[j] = score, k->sums[j] = sum, k->squares[j] = squares;
        score += steps[j], sum += u, squares += u * u;
    }
    if (zero_mass > 0) k->scores[0] = log(zero_mass + exp(k->scores[0]));
    return true;
}

INLINE vmask is_outside(vec x, const struct constants *k)
{
    return (void)k, is_not_count(x, 0x1p52);
}
INLINE vmask is_large(vec x) { return vless(vsplat(N_LISTED - 1), x); }

INLINE struct terms terms_of(vec x)
{
    if (!vany(is_large(x))) return (struct terms){x, vzero(), vzero()};
    vec log_x = vlog(x);
    return (struct terms){x, log_x, factorial_rest(x, log_x)};
}

INLINE vec log_density_of_large(struct terms at, const struct constants *k)
{
    /* The trials are expected to hold size + gap successes and x - gap failures. */
    vec n = at.x + k->size, excess = (at.x - k->mean) * k->inverse_total;
    vec log_ratio = vlog_refined(n * k->inverse_total, &excess);
    vec log_failures = log_ratio + (k->log_mean - at.log_x);
    vec gap = k->size * excess, failures = vfma(at.x, log_failures, gap);
    vmask huge = vless(vsplat(MODERATE), at.x);
    if (vany(huge)) failures = vselect(huge, minus_deviance(at.x, -gap, log_failures), failures);

    /* gamma_rest(n) is factorial_rest with -log n; the offset has the constant part of that. */
    vec rests = factorial_rest(n, -log_ratio) + (k->offset - at.rest);
    return minus_shape_deviance(k->size, gap, log_ratio) + failures + rests;
}

INLINE vec log_density(struct terms at, const struct constants *k)
{
    vmask large = is_large(at.x);
    vec listed = vall(large) ? vzero() : look_up(k->scores, at.x, N_LISTED);
    return vany(large) ? vselect(large, log_density_of_large(at, k), listed) : listed;
}

INLINE void summands(struct terms at, const struct constants *k, vec *out)
{
    out[0] = at.x;
    out[1] = look_up(k->sums, at.x, N_LISTED);
    out[2] = look_up(k->squares, at.x, N_LISTED);
    out[3] = vselect(vequal(at.x, vzero()), vsplat(1), vzero());
    if (!vany(is_large(at.x))) return;

    /* The rest of each sum is an integral, with Euler and Maclaurin's corrections at its ends. */
    static const double first[] = {-1.0 / 120, 0, 1.0 / 12, 0.5, 0};
    static const double second[] = {-1.0 / 30, 0, 1.0 / 6, 0.5, 0, 0};
    vec beyond = vmax(at.x - (N_LISTED - 1), vzero()), from = vsplat(k->size + (N_LISTED - 1));
    vec a = 1 / from, b = 1 / (from + beyond);
    out[1] +=
        k->size * (vlog1p(beyond * a) + (vpolynomial(a, first, 5) - vpolynomial(b, first, 5)));
    out[2] += k->size * k->size *
              (beyond * a * b + (vpolynomial(a, second, 6) - vpolynomial(b, second, 6)));
}

#include "featurewise.h"

const struct family KERNEL(negative_binomial) = FEATUREWISE("negative_binomial");

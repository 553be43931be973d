/* The distributions of a generalised linear model, each as a function of its linear predictor:
 * the log of the mean or the scale, the log odds, or for a normal the mean. */
#include "gammas.h"
#include "glm.h"

/* The predictors whose exponentials are within the range of a parameter. */
INLINE vec within_range(vec predictor) { return vmin(vmax(predictor, vsplat(-345)), vsplat(345)); }

static vec poisson(const struct response *at, vec predictor, const struct shape *k)
{
    return (void)k, log_poisson(&at->y, exp_of(predictor), predictor);
}

static void poisson_slopes(const struct response *at, vec predictor, const struct shape *k,
                           struct derivatives *out)
{
    (void)k;
    out->curvature = exp_of(predictor);
    out->slope = at->y.x - out->curvature;
}

/* The y + size trials are expected to hold size (1 + excess) successes. */
struct overdispersed {
    vec mean, inverse_total, excess, log_ratio;
};

static struct overdispersed overdispersed(vec y, vec predictor, double size)
{
    vec mean = vexp(within_range(predictor)), inverse = 1 / (size + mean);
    vec excess = (y - mean) * inverse;
    return (struct overdispersed){mean, inverse, excess,
                                  vlog_refined((y + size) * inverse, &excess)};
}

static vec negative_binomial(const struct response *at, vec predictor, const struct shape *k)
{
    vec y = at->y.x;
    struct overdispersed own = overdispersed(y, predictor, k->value);
    vec failures = own.mean * (y + k->value) * own.inverse_total;
    return log_poisson(&at->y, failures, within_range(predictor) + own.log_ratio) +
           minus_shape_deviance(k->value, k->value * own.excess, own.log_ratio) +
           (KERNEL(gamma_rests)(y + k->value) - k->rest);
}

static void negative_binomial_slopes(const struct response *at, vec predictor,
                                     const struct shape *k, struct derivatives *out)
{
    double size = k->value;
    struct overdispersed own = overdispersed(at->y.x, predictor, size);
    vec n = at->y.x + size, share = size / n;
    struct gamma_slopes raised = KERNEL(gamma_slopes)(n);
    out->slope = size * own.excess;
    out->curvature = (size * own.inverse_total) * (own.mean * own.inverse_total) * n;
    out->shape_slope = size * ((k->gap - raised.gap) + (own.log_ratio - own.excess));
    out->shape_curvature = k->bend - share * (share * raised.bend + out->slope * own.excess);
    out->shape_curvature -= out->shape_slope;
}

static vec gamma_density(const struct response *at, vec predictor, const struct shape *k)
{
    vec log_ratio = at->y.log_x - predictor, gap = k->value * (exp_of(log_ratio) - 1);
    return minus_shape_deviance(k->value, gap, log_ratio) - (k->rest + at->y.log_x);
}

static void gamma_slopes(const struct response *at, vec predictor, const struct shape *k,
                         struct derivatives *out)
{
    vec log_ratio = at->y.log_x - predictor, ratio = exp_of(log_ratio);
    out->slope = k->value * (ratio - 1);
    out->curvature = k->value * ratio;
    out->shape_slope = minus_shape_deviance(k->value, out->slope, log_ratio) + k->value * k->gap;
    out->shape_curvature = vsplat(k->bend);
}

static vec exponential(const struct response *at, vec predictor, const struct shape *k)
{
    return (void)k, -predictor - at->y.x * vexp(vmin(-predictor, vsplat(709)));
}

static void exponential_slopes(const struct response *at, vec predictor, const struct shape *k,
                               struct derivatives *out)
{
    (void)k;
    vec ratio = at->y.x * vexp(vmin(-predictor, vsplat(709)));
    out->slope = ratio - 1;
    out->curvature = ratio;
}

static vec weibull(const struct response *at, vec predictor, const struct shape *k)
{
    vec z = k->value * (at->y.log_x - predictor);
    return (z - exp_of(z)) + (k->log - at->y.log_x);
}

static void weibull_slopes(const struct response *at, vec predictor, const struct shape *k,
                           struct derivatives *out)
{
    vec z = k->value * (at->y.log_x - predictor), power = exp_of(z);
    *out = (struct derivatives){k->value * (power - 1), k->value * k->value * power,
                                1 + z * (1 - power), 1 + z * z * power, -k->value * z * power};
}

INLINE vec normal_at(vec gap, const struct shape *k)
{
    return 0.5 * ((k->log - LOG_2_PI) - k->value * gap * gap);
}

INLINE struct derivatives normal_slopes_at(vec gap, const struct shape *k)
{
    vec slope = k->value * gap;
    return (struct derivatives){slope, vsplat(k->value), 0.5 - 0.5 * slope * gap, vsplat(0.5),
                                vzero()};
}

static vec normal(const struct response *at, vec predictor, const struct shape *k)
{
    return normal_at(at->y.x - predictor, k);
}

static void normal_slopes(const struct response *at, vec predictor, const struct shape *k,
                          struct derivatives *out)
{
    *out = normal_slopes_at(at->y.x - predictor, k);
}

static vec log_normal(const struct response *at, vec predictor, const struct shape *k)
{
    return normal_at(at->y.log_x - predictor, k) - at->y.log_x;
}

static void log_normal_slopes(const struct response *at, vec predictor, const struct shape *k,
                              struct derivatives *out)
{
    *out = normal_slopes_at(at->y.log_x - predictor, k);
}

/* A probability and its complement, each with all its digits. */
struct sides {
    vec yes, no, log_yes, log_no;
};

INLINE struct sides sides_of(vec log_odds)
{
    vec odds = vexp(-vabs(log_odds)), larger = 1 / (1 + odds), log_total = vlog1p(odds);
    vmask is_low = vless(log_odds, vzero());
    return (struct sides){
        vselect(is_low, odds * larger, larger), vselect(is_low, larger, odds * larger),
        vmin(vzero(), log_odds) - log_total, vmin(vzero(), -log_odds) - log_total};
}

static vec binomial(const struct response *at, vec predictor, const struct shape *k)
{
    (void)k;
    struct sides p = sides_of(predictor);
    return log_side(&at->y, &at->trials, p.yes, p.log_yes) +
           log_side(&at->rest, &at->trials, p.no, p.log_no) - at->trials.log_sum;
}

static void binomial_slopes(const struct response *at, vec predictor, const struct shape *k,
                            struct derivatives *out)
{
    (void)k;
    struct sides p = sides_of(predictor);
    out->slope = at->y.x * p.no - at->rest.x * p.yes;
    out->curvature = at->trials.n * p.yes * p.no;
}

/* The shape is alpha + beta. */
static vec beta(const struct response *at, vec predictor, const struct shape *k)
{
    struct sides p = sides_of(within_range(predictor));
    vec logs = p.yes * (at->y.log_x - p.log_yes) + p.no * (at->rest.log_x - p.log_no);
    vec rests = KERNEL(gamma_rests)(k->value * p.yes) + KERNEL(gamma_rests)(k->value * p.no);
    return k->value * logs + (k->rest - rests) - (at->y.log_x + at->rest.log_x);
}

static void beta_slopes(const struct response *at, vec predictor, const struct shape *k,
                        struct derivatives *out)
{
    struct sides p = sides_of(within_range(predictor));
    vec alpha = k->value * p.yes, beta = k->value * p.no;
    struct gamma_slopes a = KERNEL(gamma_slopes)(alpha), b = KERNEL(gamma_slopes)(beta);
    vec yes = alpha * ((at->y.log_x - p.log_yes) + (a.gap - k->gap));
    vec no = beta * ((at->rest.log_x - p.log_no) + (b.gap - k->gap));
    *out = (struct derivatives){
        p.no * yes - p.yes * no, alpha * p.no + p.no * p.no * a.bend + p.yes * p.yes * b.bend,
        yes + no, a.bend + b.bend - k->bend, p.no * a.bend - p.yes * b.bend};
}

const struct law *KERNEL(law_named)(const char *name)
{
    static const struct law laws[] = {
        {"poisson", COUNTS, 15, poisson, poisson_slopes},
        {"negative_binomial", COUNTS, 90, negative_binomial, negative_binomial_slopes},
        {"gamma", POSITIVE, 15, gamma_density, gamma_slopes},
        {"exponential", NOT_NEGATIVE, 15, exponential, exponential_slopes},
        {"weibull", POSITIVE, 15, weibull, weibull_slopes},
        {"gaussian", ANY_NUMBER, 5, normal, normal_slopes},
        {"log_normal", POSITIVE, 5, log_normal, log_normal_slopes},
        {"binomial", SUCCESSES, 35, binomial, binomial_slopes},
        {"beta", PROPORTIONS, 140, beta, beta_slopes},
    };
    for (size_t i = 0; i < sizeof laws / sizeof *laws; i++)
        if (strcmp(laws[i].name, name) == 0) return &laws[i];
    return NULL;
}

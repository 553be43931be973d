/* Each emission family against its textbook density, in a batch and step by step. */
#include "oracle.h"

#define PI 3.14159265358979323846
#define DIM 2

/* Parameter k of feature d, for a family that lists each kind of parameter over its features. */
#define P(k) p[(k) * DIM + d]
#define FEATUREWISE(name, term)                            \
    static double name(const double *p, const double *row) \
    {                                                      \
        double sum = 0;                                    \
        for (size_t d = 0; d < DIM; d++) {                 \
            double x = row[d];                             \
            sum += isnan(x) ? 0 : (term);                  \
        }                                                  \
        return sum;                                        \
    }

static double normal(double x, double mean, double variance)
{
    return -0.5 * (log(2 * PI * variance) + (x - mean) * (x - mean) / variance);
}

static double bessel_i0(double x)
{
    double sum = 1, term = 1;
    for (double k = 1; k < 30; k++) sum += term *= x * x / (4 * k * k);
    return sum;
}

FEATUREWISE(gaussian, normal(x, P(0), P(1)))
FEATUREWISE(poisson, x *log(P(0)) - P(0) - lgamma(x + 1))
FEATUREWISE(bernoulli, log(x ? P(0) : 1 - P(0)))
FEATUREWISE(exponential, log(P(0)) - P(0) * x)
FEATUREWISE(log_normal, normal(log(x), P(0), P(1)) - log(x))
FEATUREWISE(gamma_density, (P(0) - 1) * log(x) - x / P(1) - lgamma(P(0)) - P(0) * log(P(1)))
FEATUREWISE(beta, (P(0) - 1) * log(x) + (P(1) - 1) * log1p(-x) + lgamma(P(0) + P(1)) -
                      lgamma(P(0)) - lgamma(P(1)))
FEATUREWISE(von_mises, P(1) * cos(x - P(0)) - log(2 * PI * bessel_i0(P(1))))
FEATUREWISE(negative_binomial, lgamma(x + P(1)) - lgamma(P(1)) - lgamma(x + 1) +
                                   P(1) * log(P(1) / (P(0) + P(1))) + x * log(P(0) / (P(0) + P(1))))
FEATUREWISE(student_t, lgamma((P(2) + 1) / 2) - lgamma(P(2) / 2) - log(P(1) * sqrt(P(2) * PI)) -
                           (P(2) + 1) / 2 * log1p(pow((x - P(0)) / P(1), 2) / P(2)))

static double categorical(const double *p, const double *x)
{
    return isnan(*x) ? 0 : log(p[(size_t)*x]);
}

static double multinomial(const double *p, const double *x)
{
    return lgamma(x[0] + x[1] + 1) - lgamma(x[0] + 1) - lgamma(x[1] + 1) + x[0] * log(p[0]) +
           x[1] * log(p[1]);
}

/* The first feature, then the second given the first. */
static double gaussian_full(const double *p, const double *x)
{
    if (isnan(x[0])) return normal(x[1], p[1], p[5]);
    double slope = p[3] / p[2];
    return normal(x[0], p[0], p[2]) +
           normal(x[1], p[1] + slope * (x[0] - p[0]), p[5] - slope * p[3]);
}

static double mixture(const double *p, const double *x)
{
    return log_add(log(p[0]) + gaussian(p + 2, x), log(p[1]) + gaussian(p + 6, x));
}

static double full_mixture(const double *p, const double *x)
{
    return log_add(log(p[0]) + gaussian_full(p + 2, x), log(p[1]) + gaussian_full(p + 8, x));
}

struct example {
    const char *family;
    double (*density)(const double *parameters, const double *row);
    /* A letter for each parameter. u: in (0, 1); r: 1 minus the one before; v: in (1, 2); s: the
     * one before again. */
    const char *parameters;
    double most; /* of an observation; negative for whole numbers below -most */
    size_t n_features;
};

static const struct example examples[] = {
    {"categorical", categorical, "uuuuu", -5, 1},
    {"categorical", categorical, "uuuuuuuuuuu", -11, 1},
    {"gaussian", gaussian, "uuuu", 3, DIM},
    {"gaussian_full", gaussian_full, "uuvusv", 3, DIM},
    {"gaussian_mixture", mixture, "uruuuuvvuu", 3, DIM},
    {"gaussian_full_mixture", full_mixture, "uruuvusvvvvusv", 3, DIM},
    {"poisson", poisson, "uv", -6, DIM},
    {"poisson", poisson, "uv", -3000, DIM},
    {"bernoulli", bernoulli, "uu", -2, DIM},
    {"multinomial", multinomial, "ur", -9, DIM},
    {"negative_binomial", negative_binomial, "vvuv", -50, DIM},
    {"exponential", exponential, "uv", 5, DIM},
    {"gamma", gamma_density, "uvuv", 5, DIM},
    {"log_normal", log_normal, "uvuv", 5, DIM},
    {"beta", beta, "uvvu", 1, DIM},
    {"student_t", student_t, "uuuvvv", 9, DIM},
    {"von_mises", von_mises, "uvuv", 40, DIM},
};

static void check_model(const hmmc_model *model, struct problem problem, struct answer answer,
                        hmmc_data data)
{
    size_t n = problem.n;
    hmmc_job job = {.algorithm = HMMC_SMOOTH,
                    .probs = doubles(data.n_rows * n),
                    .log_probs = doubles(1),
                    .start_counts = doubles(n),
                    .move_counts = doubles(n * n),
                    .occupancy = doubles(n),
                    .statistics = doubles(hmmc_n_statistics(model, 0))};
    CHECK(hmmc_run(model, &data, &job) == HMMC_OK);
    CHECK(is_close(job.log_probs[0], answer.log_likelihood, 1e-11));
    CHECK(all_close(job.probs, answer.posterior, data.n_rows * n, 1e-9));
    for (size_t i = 0; i < hmmc_n_statistics(model, 0); i++) CHECK(isfinite(job.statistics[i]));
    double found;
    CHECK(hmmc_decode(model, data.values, data.n_rows, allocate(data.n_rows, 4), &found) ==
          HMMC_OK);
    CHECK(is_close(found, answer.best_log_prob, 1e-9));

    hmmc_filter *filter;
    size_t size = hmmc_filter_size(model);
    CHECK(hmmc_filter_init(model, allocate(size, 1), size, &filter) == HMMC_OK);
    for (size_t t = 0; t < data.n_rows; t++) {
        CHECK(hmmc_filter_update(filter, (const double *)data.values + t * data.n_features,
                                 &found) == HMMC_OK);
        CHECK(is_close(found, answer.gains[t], 1e-9));
    }
    CHECK(hmmc_filter_update(filter, (double[]){INFINITY, 1}, NULL) == HMMC_BAD_OBSERVATION);
}

static void check_example(struct example example, size_t n, size_t n_steps)
{
    size_t size = strlen(example.parameters), dim = example.n_features;
    double *p = doubles(n * size), *rows = doubles(n_steps * dim), *scores = doubles(n_steps * n);
    double *moves = doubles(n * n), *log_moves = doubles(n * n);
    for (size_t k = 0; k < n * n; k++) log_moves[k] = log(moves[k] = uniform());
    for (size_t k = 0; k < n * size; k++) {
        char kind = example.parameters[k % size];
        p[k] = kind == 'r' ? 1 - p[k - 1] : kind == 's' ? p[k - 1] : uniform() + (kind == 'v');
    }
    for (size_t t = 0; t < n_steps; t++) {
        double *row = rows + t * dim;
        for (size_t d = 0; d < dim; d++)
            row[d] = example.most < 0 ? floor(-example.most * uniform()) : example.most * uniform();
        if (below(9) == 0 && example.density != multinomial) row[0] = NAN;
        for (size_t i = 0; i < n; i++) scores[t * n + i] = example.density(p + i * size, row);
    }
    struct problem problem = {n, n_steps, log_moves, doubles(n), log_moves, scores, false};
    struct answer answer = solve(problem);
    hmmc_factor factor = {example.family, dim, size, p};
    hmmc_spec spec = {
        .n_states = n, .start = moves, .transitions = moves, .n_factors = 1, .factors = &factor};
    for (spec.isa = HMMC_ISA_BASELINE; spec.isa <= hmmc_best_isa(); spec.isa++) {
        if (!hmmc_has_isa(spec.isa)) continue;
        snprintf(current_case, sizeof current_case, "%s, %zu states, %zu steps, isa %d",
                 example.family, n, n_steps, (int)spec.isa);
        hmmc_model *model;
        CHECK(hmmc_model_new(&spec, &model) == HMMC_OK);
        check_model(model, problem, answer,
                    (hmmc_data){rows, HMMC_FLOAT64, n_steps, dim, (ptrdiff_t)dim, 1, NULL, 1,
                                .lengths = NULL});
        hmmc_model_free(model);
    }
    free_all();
}

int main(void)
{
    for (size_t k = 0; k < sizeof examples / sizeof *examples; k++) {
        check_example(examples[k], 2, 1);
        check_example(examples[k], 11, 37);
        check_example(examples[k], 3, 5000);
    }
    return 0;
}

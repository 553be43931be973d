/* A libFuzzer harness for hmmc.h (`make fuzz-c`). Sizes are true; values are anything. Besides
 * memory errors it looks for probabilities that do not sum to 1, and for a filter that disagrees
 * with the batch. */
#include "../c/oracle.h"

static const uint8_t *bytes, *bytes_end;

static size_t choose(size_t limit) { return bytes < bytes_end ? *bytes++ % limit : 0; }

static double number(void)
{
    static const double odd[] = {0,    1,     2,     3,      -1,   1e-320, 1e-200,   1e-20,
                                 1e20, 1e200, 1e308, -1e308, 5000, NAN,    INFINITY, -INFINITY};
    size_t byte = choose(256);
    return byte < 192 ? (double)(byte + 1) / 192 : odd[byte % 16];
}

static double *numbers(size_t count)
{
    double *values = doubles(count);
    for (size_t i = 0; i < count; i++) values[i] = number();
    return values;
}

static hmmc_factor any_factor(size_t n_columns)
{
    static const char *const families[] = {
        "categorical", "gaussian",   "gaussian_full", "gaussian_mixture",  "gaussian_full_mixture",
        "poisson",     "bernoulli",  "multinomial",   "negative_binomial", "exponential",
        "gamma",       "log_normal", "beta",          "student_t",         "von_mises"};
    if (choose(4) == 0) return (hmmc_factor){"log_scores", n_columns, 0, NULL};
    size_t n_parameters = 1 + choose(14);
    return (hmmc_factor){families[choose(sizeof families / sizeof *families)], 1 + choose(3),
                         n_parameters, numbers(n_columns * n_parameters)};
}

static hmmc_spec any_spec(void)
{
    size_t n = 1 + choose(20), n_moves = n * n;
    hmmc_spec spec = {
        .n_states = n, .n_columns = n, .isa = (hmmc_isa)choose(4), .n_factors = 1 + choose(2)};
    if (choose(2)) {
        int64_t *starts = allocate(n + 1, sizeof *starts);
        for (size_t i = 0; i < n; i++) starts[i + 1] = starts[i] + 1 + (int64_t)choose(2);
        int32_t *targets = allocate(n_moves = (size_t)starts[n], sizeof *targets);
        for (size_t i = 0; i < n; i++)
            for (int64_t k = starts[i]; k < starts[i + 1]; k++)
                targets[k] = (int32_t)((i + (size_t)(k - starts[i]) + choose(256)) % (n + 1));
        spec.row_starts = starts, spec.targets = targets;
    }
    if (choose(2)) {
        int32_t *columns = allocate(n, sizeof *columns);
        spec.n_columns = 1 + choose(4);
        for (size_t i = 0; i < n; i++) columns[i] = (int32_t)choose(spec.n_columns);
        spec.columns = columns;
    }
    hmmc_factor *factors = allocate(spec.n_factors, sizeof *factors);
    for (size_t k = 0; k < spec.n_factors; k++) factors[k] = any_factor(spec.n_columns);
    spec.factors = factors;
    spec.start = numbers(n);
    spec.transitions = numbers(n_moves);
    return spec;
}

static void check_sums(const double *probs, size_t n_rows, size_t n)
{
    for (size_t t = 0; t < n_rows; t++) {
        double sum = 0;
        for (size_t i = 0; i < n; i++) sum += probs[t * n + i];
        CHECK(is_close(sum, 1, 1e-6));
    }
}

static void exercise(const hmmc_model *model, size_t n, const double *rows, size_t n_rows,
                     size_t dim)
{
    /* Sums of logs near the largest double overflow, in an order that differs between calls. */
    double in_batch = NAN, *probs = doubles(n_rows * n);
    hmmc_status scored = hmmc_score(model, rows, n_rows, &in_batch), stepped = HMMC_OK;
    bool is_moderate = fabs(in_batch) < 1e300;
    CHECK(scored != HMMC_OK || !isnan(in_batch));
    if (hmmc_smooth(model, rows, n_rows, probs, NULL) == HMMC_OK && is_moderate)
        check_sums(probs, n_rows, n);
    hmmc_decode(model, rows, n_rows, allocate(n_rows, sizeof(int32_t)), NULL);

    hmmc_filter *filter;
    CHECK(!hmmc_filter_init(model, allocate(hmmc_filter_size(model), 1), hmmc_filter_size(model),
                            &filter));
    double magnitude = 1, gain = 0;
    for (size_t t = 0; t < n_rows && !stepped; t++, magnitude += fabs(gain))
        stepped = hmmc_filter_update(filter, rows + t * dim, &gain);
    if (!is_moderate) return;
    CHECK(stepped == HMMC_OK && hmmc_filter_probs(filter, probs) == HMMC_OK);
    check_sums(probs, 1, n);
    CHECK(is_close((hmmc_filter_log_likelihood(filter) - in_batch) / magnitude, 0, 1e-9));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bytes = data, bytes_end = data + size;
    size_t n_rows = 1 + choose(40), dim = 0;
    hmmc_spec spec = any_spec();
    for (size_t k = 0; k < spec.n_factors; k++) dim += spec.factors[k].n_features;
    hmmc_model *model;
    if (hmmc_model_new(&spec, &model) == HMMC_OK)
        exercise(model, spec.n_states, numbers(n_rows * dim), n_rows, dim);
    hmmc_model_free(model);
    free_all();
    return 0;
}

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
    static const char *const families[] = {"categorical",
                                           "gaussian",
                                           "gaussian_full",
                                           "gaussian_mixture",
                                           "gaussian_full_mixture",
                                           "poisson",
                                           "bernoulli",
                                           "multinomial",
                                           "negative_binomial",
                                           "exponential",
                                           "gamma",
                                           "log_normal",
                                           "beta",
                                           "student_t",
                                           "von_mises",
                                           "regression",
                                           "binomial",
                                           "weibull",
                                           "wrapped_cauchy",
                                           "student_t_full",
                                           "vector_regression",
                                           "glm poisson",
                                           "glm binomial",
                                           "glm beta",
                                           "glm negative_binomial",
                                           "tied gaussian"};
    if (choose(4) == 0) return (hmmc_factor){"log_scores", n_columns, 0, NULL};
    size_t n_parameters = 1 + choose(14);
    return (hmmc_factor){families[choose(sizeof families / sizeof *families)], 1 + choose(3),
                         n_parameters, numbers(n_columns * n_parameters)};
}

/* Mostly of the sizes that its kind takes. */
static void add_any_source(hmmc_spec *spec, size_t n_moves)
{
    static const char *const kinds[] = {"steps", "log_steps", "logit", "rates", "jump"};
    hmmc_transition_source *source = allocate(1, sizeof *source);
    size_t kind = choose(5), n = spec->row_starts ? 1 + choose(3) : spec->n_states, few = choose(2);
    const size_t n_inputs[] = {n * n, n * n, 1 + few, 1, few};
    const size_t n_parameters[] = {1, 0, n * n * (2 + few) + 2 * few + 3, n * n + n, (2 - few) * n};
    double *parameters = numbers(n_parameters[kind]);
    for (size_t i = 0; kind >= 3 && i < n; i++) /* few exact states, and targets of a fair sum */
        if (kind == 3)
            parameters[n * n + i] = choose(16) == 15;
        else
            parameters[i] /= (double)n;
    if (kind == 0 && choose(4)) parameters[0] = INFINITY;
    *source = (hmmc_transition_source){
        kinds[kind], n_inputs[kind] + (choose(64) == 63), n, n, n_parameters[kind], parameters};
    int32_t *drivers = spec->row_starts ? allocate(n_moves, sizeof *drivers) : NULL;
    for (size_t k = 0; drivers && k < n_moves; k++)
        drivers[k] = (int32_t)choose(n * n + 1 + (k == 9)) - 1;
    spec->source = source, spec->drivers = drivers;
    if (!drivers) spec->transitions = NULL;
}

static size_t n_inputs_of(const hmmc_spec *spec)
{
    return spec->source ? spec->source->n_inputs : 0;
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
    spec.end = choose(4) ? NULL : numbers(n);
    if (choose(2)) add_any_source(&spec, n_moves);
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

static void exercise(const hmmc_model *model, const hmmc_spec *spec, const double *rows,
                     size_t n_rows, size_t dim)
{
    size_t n = spec->n_states;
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
    CHECK(spec->end ||
          is_close((hmmc_filter_log_likelihood(filter) - in_batch) / magnitude, 0, 1e-9));
}

/* Any type, either order, and up to 12 sequences. Long data repeats a few values. */
static hmmc_data any_data(size_t dim, size_t n_sequences)
{
    static const size_t sizes[] = {8, 4, 8, 4, 1};
    int64_t *lengths = allocate(n_sequences, sizeof *lengths);
    size_t n_rows = 0, period = 1 + choose(30);
    for (size_t s = 0; s < n_sequences; s++)
        n_rows += (size_t)(lengths[s] = !s && choose(64) == 63 ? 5000 : 1 + (int64_t)choose(9));
    hmmc_type type = (hmmc_type)choose(5);
    void *values = allocate(n_rows * dim, sizes[type]);
    const double *few = numbers(period);
    for (size_t k = 0; k < n_rows * dim; k++) {
        double x = few[k % period];
        int32_t whole = fabs(x) < 1e9 ? (int32_t)x : INT32_MIN;
        if (type == HMMC_FLOAT64) ((double *)values)[k] = x;
        if (type == HMMC_FLOAT32) ((float *)values)[k] = (float)x;
        if (type == HMMC_INT64) ((int64_t *)values)[k] = whole;
        if (type == HMMC_INT32) ((int32_t *)values)[k] = whole;
        if (type == HMMC_UINT8) ((uint8_t *)values)[k] = (uint8_t)whole;
    }
    hmmc_data data = {
        values, type, n_rows, dim, (ptrdiff_t)dim, 1, NULL, n_sequences, .lengths = lengths};
    if (choose(2)) data.row_stride = 1, data.feature_stride = (ptrdiff_t)n_rows;
    return data;
}

static void add_any_inputs_and_labels(const hmmc_spec *spec, hmmc_data *data)
{
    size_t width = n_inputs_of(spec), period = 1 + choose(30), n = spec->n_states;
    const double *few = numbers(period);
    double *values = doubles(data->n_rows * width);
    for (size_t k = 0; k < data->n_rows * width; k++) values[k] = few[k % period];
    hmmc_data *inputs = allocate(1, sizeof *inputs);
    *inputs = (hmmc_data){values,
                          HMMC_FLOAT64,
                          data->n_rows,
                          width,
                          choose(8) ? (ptrdiff_t)width : 0,
                          .feature_stride = 1};
    data->inputs = width ? inputs : NULL;
    if (choose(3) < 2) return;
    int32_t *labels = allocate(data->n_rows, sizeof *labels);
    for (size_t t = 0; t < data->n_rows; t++) labels[t] = (int32_t)choose(n + 3) - 1;
    data->labels = labels, data->label_sets = memset(allocate(n, 1), 1, n / 2),
    data->n_label_sets = 1;
}

static void run_any_job(const hmmc_model *model, const hmmc_spec *spec, size_t dim)
{
    hmmc_job job = {.algorithm = (hmmc_algorithm)choose(8), .state_size = 1};
    hmmc_data data = any_data(dim, 1 + choose(12));
    add_any_inputs_and_labels(spec, &data);
    size_t n = spec->n_states, n_statistics = 0;
    job.log_probs = doubles(data.n_sequences);
    if (job.algorithm >= HMMC_SAMPLE) job.n_paths = 1 + choose(9);
    if (job.algorithm == HMMC_BEST_PATHS)
        job.path_log_probs = doubles(job.n_paths * data.n_sequences);
    size_t n_chosen = job.algorithm < HMMC_SMOOTH ? 0 : data.n_rows * (job.n_paths ?: 1);
    int8_t *states = job.states = n_chosen ? allocate(n_chosen, 1) : NULL;
    if (job.algorithm == HMMC_SCORE_PATH) states[0] = (int8_t)choose(256);
    if (job.algorithm != HMMC_SCORE && job.algorithm <= HMMC_SMOOTH)
        job.probs = doubles(data.n_rows * n);
    if (job.algorithm == HMMC_SMOOTH && choose(2)) {
        for (size_t k = 0; k < spec->n_factors; k++) n_statistics += hmmc_n_statistics(model, k);
        job.start_counts = doubles(n), job.occupancy = doubles(n);
        job.move_counts = doubles(spec->row_starts ? (size_t)spec->row_starts[n] : n * n + 2);
        job.statistics = doubles(n_statistics);
        if (spec->source) job.transition_statistics = doubles(hmmc_n_transition_statistics(model));
        if (spec->source && choose(2))
            job.pair_probs = doubles(data.n_rows * spec->source->n_rows * spec->source->n_rows);
    }
    if (hmmc_run(model, &data, &job) != HMMC_OK || job.algorithm == HMMC_SCORE_PATH) return;
    bool is_moderate = true;
    for (size_t s = 0; s < data.n_sequences; s++) is_moderate &= fabs(job.log_probs[s]) < 1e300;
    if (job.probs && is_moderate) check_sums(job.probs, data.n_rows, n);
    for (size_t k = 0; k < n_chosen; k++) CHECK(states[k] >= -1 && states[k] < (int)n);
}

static void align_anything(void)
{
    size_t dim = 1 + choose(5), count = 1 + choose(20);
    int32_t *targets = allocate(count, sizeof *targets);
    for (size_t k = 0; k < count; k++) targets[k] = (int32_t)choose(dim + (k == 9));
    hmmc_alignment job = {.targets = targets,
                          .n_targets = count,
                          .has_blank = choose(2),
                          .blank = (int32_t)choose(dim + 1),
                          .isa = (hmmc_isa)choose(4),
                          .starts = allocate(count, sizeof(int64_t)),
                          .stops = allocate(count, sizeof(int64_t)),
                          .scores = doubles(count)};
    hmmc_data data = any_data(dim, 1);
    if (hmmc_align(&data, &job) != HMMC_OK) return;
    for (size_t k = 0; k < count; k++)
        CHECK(job.starts[k] >= (k ? job.stops[k - 1] : 0) && job.starts[k] < job.stops[k] &&
              job.stops[k] <= (int64_t)data.n_rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bytes = data, bytes_end = data + size;
    size_t n_rows = 1 + choose(40), dim = 0, call = choose(8);
    hmmc_spec spec = any_spec();
    for (size_t k = 0; k < spec.n_factors; k++) dim += spec.factors[k].n_features;
    hmmc_model *model;
    if (hmmc_model_new(&spec, &model) != HMMC_OK)
        align_anything();
    else if (call < 5)
        run_any_job(model, &spec, dim);
    else
        exercise(model, &spec, numbers(n_rows * (n_inputs_of(&spec) + dim)), n_rows,
                 n_inputs_of(&spec) + dim);
    hmmc_model_free(model);
    free_all();
    return 0;
}

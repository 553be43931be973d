/* Every algorithm, on every kind of varying transitions, against the oracle. Each kind's tables are
 * worked out here from its definition, and the oracle is given the matrix of every step. */
#include "trial.h"

enum kind { STEPS, LOG_STEPS, LOGIT, RATES, JUMP, N_KINDS };

static const char *const names[] = {"steps", "log_steps", "logit", "rates", "jump"};
static enum kind kind;

#define N_COVARIATES 2

/* ---- Parameters and inputs ---- */

static void choose_logit(hmmc_transition_source *source, bool hard)
{
    size_t width = 1 + N_COVARIATES, size = source->n_rows * source->n_columns * width;
    double *terms = doubles(size + 2 * N_COVARIATES + 1);
    for (size_t k = 0; k < size; k++) {
        bool may_forbid = k % width == 0 && k / width % source->n_columns;
        terms[k] = hard && may_forbid && below(4) == 0 ? -INFINITY : 3 * uniform() - 1.5;
    }
    for (size_t k = 0; k < 2 * N_COVARIATES; k++) terms[size + k] = 0.5 + uniform();
    terms[size + 2 * N_COVARIATES] = (double)below(2);
    source->n_inputs = N_COVARIATES;
    source->parameters = terms, source->n_parameters = size + 2 * N_COVARIATES + 1;
}

/* A hard one is a chain of equal rates, which cannot be diagonalised, to an exact last state. */
static void choose_rates(hmmc_transition_source *source, bool hard)
{
    size_t n = source->n_rows;
    double *rates = doubles(n * n + n);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            rates[i * n + j] = i == j ? -7 : hard ? (j == i + 1) : 2 * uniform() / (double)n;
    rates[n * n + n - 1] = hard && below(2);
    source->n_inputs = 1, source->parameters = rates, source->n_parameters = n * n + n;
}

static void choose_jump(hmmc_transition_source *source, bool hard)
{
    size_t n = source->n_rows;
    double *parameters = doubles(2 * n);
    for (size_t i = 0; i < n; i++) {
        parameters[i] = (hard && below(3) == 0 ? 1e-300 * (double)below(2) : uniform()) / (double)n;
        parameters[n + i] = hard && below(3) == 0 ? (double)below(2) : uniform();
    }
    source->n_inputs = below(2);
    source->parameters = parameters, source->n_parameters = source->n_inputs ? n : 2 * n;
}

static void choose_source(hmmc_transition_source *source, bool hard)
{
    static const double any_sum = INFINITY;
    source->kind = names[kind];
    source->n_inputs = source->n_rows * source->n_columns;
    if (kind == STEPS) source->parameters = &any_sum, source->n_parameters = 1;
    if (kind == LOGIT) choose_logit(source, hard);
    if (kind == RATES) choose_rates(source, hard);
    if (kind == JUMP) choose_jump(source, hard);
}

/* `level` is shared by a row's inputs. */
static double choose_input(bool is_odd, double level)
{
    double u = uniform();
    switch (kind) {
    case STEPS: return !is_odd ? u : below(3) == 0 ? 0 : level > 0.95 ? 1e90 * u : 1e-305 * u;
    case LOG_STEPS:
        return 90 * level + (!is_odd ? 3 * u : below(3) == 0 ? -INFINITY : 3000 * (u - level));
    case LOGIT: return (is_odd ? 3000 : 2) * (u - 0.5);
    case RATES: return !is_odd ? 3 * u : below(3) == 0 ? 0 : below(2) ? 1e-120 : 2000 * u;
    default: return !is_odd ? u : below(3) == 0 ? 1e-300 : (double)below(2);
    }
}

/* ---- Each kind's table, as logs ---- */

static void logit_table(const hmmc_transition_source *source, const double *inputs, double *logs)
{
    const double *terms = source->parameters;
    for (size_t i = 0, n = source->n_columns; i < source->n_rows; i++, logs += n) {
        double total = -INFINITY;
        for (size_t j = 0; j < n; j++) {
            logs[j] = *terms++;
            for (size_t d = 0; d < N_COVARIATES; d++) logs[j] += *terms++ * inputs[d];
            total = log_add(total, logs[j]);
        }
        for (size_t j = 0; j < n; j++) logs[j] -= total;
    }
}

#define MOST_RATE_STATES 9

static void multiply_logs(size_t n, const double *a, const double *b, double *product)
{
    double sums[MOST_RATE_STATES * MOST_RATE_STATES];
    for (size_t m = 0; m < n * n; m++) {
        sums[m] = -INFINITY;
        for (size_t k = 0; k < n; k++)
            sums[m] = log_add(sums[m], a[m - m % n + k] + b[k * n + m % n]);
    }
    memcpy(product, sums, n * n * sizeof *sums);
}

/* Taylor's series of exp((Q + shift) * a short time), squared up, all in logs. */
static void rates_table(const hmmc_transition_source *source, double time, double *logs)
{
    const size_t n = source->n_rows;
    const double *rates = source->parameters, shift = 3;
    double q[MOST_RATE_STATES * MOST_RATE_STATES], term[sizeof q / sizeof *q];
    int halvings = 0;
    for (; time > 0.25; time /= 2) halvings++;
    for (size_t m = 0; m < n * n; m++) {
        double entry = m % (n + 1) ? rates[m] : shift + rates[m];
        for (size_t j = 0; m % (n + 1) == 0 && j < n; j++) entry -= rates[m - m % n + j];
        q[m] = log(entry);
        logs[m] = term[m] = m % (n + 1) ? -INFINITY : -shift * time;
    }
    for (size_t k = 1; k < n + 16; k++) {
        multiply_logs(n, term, q, term);
        for (size_t m = 0; m < n * n; m++)
            logs[m] = log_add(logs[m], term[m] += log(time / (double)k));
    }
    while (halvings--) multiply_logs(n, logs, logs, logs);
    for (size_t i = 0; rates[n * n + n - 1] && i + 1 < n; i++) {
        logs[i * n + n - 1] = -INFINITY;
        for (size_t k = 0; k + 1 < n; k++)
            logs[i * n + n - 1] = log_add(logs[i * n + n - 1], logs[i * n + k] + q[k * n + n - 1]);
    }
}

static double stay_of(const hmmc_transition_source *source, const double *inputs, size_t i)
{
    return source->n_inputs ? inputs[0] : source->parameters[source->n_rows + i];
}

static void table_of(const hmmc_transition_source *source, const double *inputs, double *logs)
{
    size_t n = source->n_columns;
    if (kind == LOGIT) logit_table(source, inputs, logs);
    if (kind == RATES) rates_table(source, inputs[0], logs);
    for (size_t m = 0; kind <= LOG_STEPS && m < source->n_inputs; m++)
        logs[m] = kind == STEPS ? log(inputs[m]) : inputs[m];
    for (size_t m = 0; kind == JUMP && m < n * n; m++) {
        double stay = stay_of(source, inputs, m / n);
        logs[m] = log_add(log1p(-stay) + log(source->parameters[m % n]),
                          m % (n + 1) ? -INFINITY : log(stay));
    }
}

/* ---- From tables to matrices ---- */

static const double *inputs_at(const struct trial *trial, size_t row)
{
    return (const double *)trial->inputs.values + row * trial->source.n_inputs;
}

static void add_drivers(struct trial *trial)
{
    size_t n = trial->n, size = trial->source.n_rows * trial->source.n_columns;
    double *own = doubles(n * n);
    int32_t *drivers = allocate(n * n, sizeof *drivers);
    for (size_t m = 0; m < n * n; m++) {
        if (m % (n + 1) == 0 || below(2))
            own[m] = trial->hard && below(8) == 0 ? 1e-300 : uniform();
        drivers[m] = (int32_t)below(size + 1) - 1;
    }
    trial->spec.transitions = own, trial->spec.drivers = drivers;
    make_sparse(&trial->spec);
}

/* The matrix into each of the first rows, as logs. */
static double *matrices_of(const struct trial *trial, const hmmc_transition_source *source,
                           size_t n_rows)
{
    const hmmc_spec *spec = &trial->spec;
    size_t n = trial->n;
    double *matrices = doubles(n_rows * n * n),
           *table = doubles(source->n_rows * source->n_columns);
    for (size_t t = 0; t < n_rows; t++) {
        double *matrix = matrices + t * n * n;
        if (source->n_inputs && isnan(inputs_at(trial, t)[0])) continue;
        table_of(source, inputs_at(trial, t), spec->drivers ? table : matrix);
        for (size_t i = 0; spec->drivers && i < n; i++) {
            for (size_t j = 0; j < n; j++) matrix[i * n + j] = -INFINITY;
            for (int64_t k = spec->row_starts[i]; k < spec->row_starts[i + 1]; k++)
                matrix[i * n + (size_t)spec->targets[k]] =
                    log(spec->transitions[k]) +
                    (spec->drivers[k] < 0 ? 0 : table[spec->drivers[k]]);
        }
    }
    return matrices;
}

/* The oracle's pair posteriors for each row, by the table's weights. */
static double *pairs_of(const struct trial *trial, const double *weights)
{
    const hmmc_spec *spec = &trial->spec;
    size_t n = trial->n, size = trial->source.n_rows * trial->source.n_columns;
    double *all = doubles(trial->data.n_rows * size), *pairs = all;
    for (size_t s = 0; s < trial->data.n_sequences; s++)
        for (size_t t = 0; t < trial->problems[s].n_steps; t++, pairs += size) {
            const double *found = trial->answers[s].pairs + t * n * n;
            for (size_t m = 0; !spec->drivers && m < size; m++) pairs[m] = weights[s] * found[m];
            for (size_t i = 0; spec->drivers && i < n; i++)
                for (int64_t k = spec->row_starts[i]; k < spec->row_starts[i + 1]; k++)
                    if (spec->drivers[k] >= 0)
                        pairs[spec->drivers[k]] +=
                            weights[s] * found[i * n + (size_t)spec->targets[k]];
        }
    return all;
}

/* ---- Statistics ---- */

static double *add_products(double factor, const double *z, double *sums)
{
    for (size_t a = 0; a <= N_COVARIATES; a++)
        for (size_t b = a; b <= N_COVARIATES; b++) *sums++ += factor * z[a] * z[b];
    return sums;
}

static void add_logit_sums(const hmmc_transition_source *source, const double *inputs,
                           const double *logs, const double *pairs, double *slopes)
{
    const size_t n = source->n_columns, size = source->n_rows * n * (1 + N_COVARIATES);
    const double *units = source->parameters + size;
    double z[1 + N_COVARIATES] = {1}, *curvatures = slopes + size;
    bool is_exact = units[2 * N_COVARIATES];
    for (size_t d = 0; d < N_COVARIATES; d++)
        z[1 + d] = (inputs[d] - units[d]) / units[N_COVARIATES + d];
    for (size_t i = 0; i < source->n_rows; i++, logs += n, pairs += n) {
        double total = 0;
        for (size_t j = 0; j < n; j++) total += pairs[j];
        for (size_t j = 0; j < n; j++) {
            for (size_t a = 0; a <= N_COVARIATES; a++)
                *slopes++ += (pairs[j] - total * exp(logs[j])) * z[a];
            if (!is_exact) curvatures = add_products(total * exp(logs[j]), z, curvatures);
            for (size_t k = j + 1; is_exact && k < n; k++)
                curvatures = add_products(total * exp(logs[j] + logs[k]), z, curvatures);
        }
    }
}

static void check_logit(const struct trial *trial, const double *pairs, const double *found,
                        size_t count)
{
    size_t size = trial->source.n_rows * trial->source.n_columns;
    double *expected = doubles(count), *logs = doubles(size);
    for (size_t t = 0; t < trial->data.n_rows; t++) {
        if (isnan(inputs_at(trial, t)[0])) continue;
        table_of(&trial->source, inputs_at(trial, t), logs);
        add_logit_sums(&trial->source, inputs_at(trial, t), logs, pairs + t * size, expected);
    }
    CHECK(all_close(found, expected, count, trial->hard ? 1e-5 : TOLERANCE));
}

/* The slope of sum(pairs * log table) in one log rate is jumps - rate * time. */
static void check_rates(const struct trial *trial, const double *pairs, const double *found)
{
    hmmc_transition_source moved = trial->source;
    size_t n = moved.n_rows, i = below(n), j = trial->hard ? i + 1 : below(n);
    if (j == i || j == n || trial->data.n_rows > 600) return;
    double *rates = doubles(n * n + n), *logs = doubles(n * n), slope = 0, step = 1e-4;
    moved.parameters = memcpy(rates, moved.parameters, (n * n + n) * sizeof *rates);
    double rate = rates[i * n + j];
    for (int sign = -1; sign <= 1; sign += 2) {
        rates[i * n + j] = rate * exp(sign * step);
        for (size_t t = 0; t < trial->data.n_rows; t++) {
            if (isnan(inputs_at(trial, t)[0])) continue;
            table_of(&moved, inputs_at(trial, t), logs);
            for (size_t m = 0; m < n * n; m++)
                if (pairs[t * n * n + m])
                    slope += sign * pairs[t * n * n + m] * logs[m] / (2 * step);
        }
    }
    CHECK(is_close(found[i * n + j] - rate * found[i * n + i], slope, trial->hard ? 1e-2 : 1e-5));
}

static void check_jump(const struct trial *trial, const double *pairs, const double *found)
{
    size_t n = trial->n;
    double *expected = doubles(3 * n);
    for (size_t k = 0; k < trial->data.n_rows * n * n; k++) {
        size_t i = k / n % n, j = k % n;
        if (pairs[k] == 0) continue;
        double stay = stay_of(&trial->source, inputs_at(trial, k / n / n), i);
        double share =
            i == j && stay ? stay / (stay + (1 - stay) * trial->source.parameters[j]) : 0;
        expected[i] += pairs[k] * share;
        expected[n + i] += pairs[k] * (1 - share), expected[2 * n + j] += pairs[k] * (1 - share);
    }
    CHECK(all_close(found, expected, 3 * n, TOLERANCE));
}

/* A row of bad inputs is refused with its place, unless it begins a sequence. */
static void check_refusal(const struct trial *trial, const hmmc_model *model)
{
    size_t s = below(trial->data.n_sequences), step = below(trial->problems[s].n_steps), row = step;
    for (size_t k = 0; k < s; k++) row += trial->problems[k].n_steps;
    double *input = (double *)inputs_at(trial, row) + below(trial->source.n_inputs), kept = *input;
    const double bad[] = {NAN, INFINITY, kind == LOGIT || kind == LOG_STEPS ? 1e300 : -1e-9};
    *input = bad[below(3)];
    hmmc_job job = {.algorithm = below(2) ? HMMC_SCORE : HMMC_VITERBI};
    CHECK(hmmc_run(model, &trial->data, &job) == (step ? HMMC_BAD_INPUT : HMMC_OK));
    CHECK(!step || (job.failed_sequence == s && job.failed_step == step));
    *input = kept;
}

static void check_statistics(const struct trial *trial, const hmmc_model *model)
{
    size_t n = trial->n, count = hmmc_n_transition_statistics(model);
    size_t size = trial->data.n_rows * trial->source.n_rows * trial->source.n_columns;
    double *weights = doubles(trial->data.n_sequences);
    for (size_t s = 0; s < trial->data.n_sequences; s++) weights[s] = 1.2 * uniform() - 0.2;
    hmmc_job job = {.algorithm = HMMC_SMOOTH,
                    .start_counts = doubles(n),
                    .move_counts = doubles(n * n + 3 * n),
                    .occupancy = doubles(n),
                    .transition_statistics = doubles(count),
                    .pair_probs =
                        kind == JUMP ? NULL : memset(doubles(size), 255, size * sizeof(double)),
                    .weights = weights};
    CHECK(hmmc_run(model, &trial->data, &job) == HMMC_OK);
    const double *pairs = pairs_of(trial, weights);
    CHECK(kind == JUMP || all_close(job.pair_probs, pairs, size, TOLERANCE));
    if (kind == LOGIT) check_logit(trial, pairs, job.transition_statistics, count);
    if (kind == RATES) check_rates(trial, pairs, job.transition_statistics);
    if (kind == JUMP) check_jump(trial, pairs, job.move_counts);
    if (trial->source.n_inputs) check_refusal(trial, model);
}

static bool try_source(size_t n, size_t n_sequences, size_t length, bool hard, bool is_driven)
{
    struct trial *trial = begin_trial(n, n_sequences, length, hard);
    hmmc_transition_source *source = &trial->source;
    source->n_rows = is_driven ? 2 + below(3) : n;
    source->n_columns = is_driven && kind != RATES ? 1 + below(4) : source->n_rows;
    choose_source(source, hard);
    size_t n_rows = trial->data.n_rows, width = source->n_inputs;
    double *inputs = doubles(n_rows * width), *input = inputs;
    for (size_t s = 0; s < n_sequences; s++)
        for (int64_t t = 0; t < trial->data.lengths[s]; t++) {
            bool is_odd = hard && below(10) == 0;
            double level = uniform();
            for (size_t d = 0; d < width; d++)
                *input++ = t ? choose_input(is_odd && below(3), level) : NAN;
        }
    trial->inputs =
        (hmmc_data){inputs, HMMC_FLOAT64, n_rows, width, (ptrdiff_t)width, .feature_stride = 1};
    trial->data.inputs = width ? &trial->inputs : NULL;
    trial->spec.source = source;
    trial->check_more = check_statistics;
    if (is_driven) add_drivers(trial);
    return run_trial(trial, names[kind], matrices_of(trial, source, n_rows));
}

int main(int argc, char **argv)
{
    static const size_t sizes[] = {1, 2, 3, 4, 5, 8, MOST_RATE_STATES, 19};
    for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds--;)
        for (kind = 0; kind < N_KINDS; kind++) {
            size_t n_trials = 0, n_possible = 0;
            for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
                for (int variant = 0; variant < 4; variant++) {
                    bool hard = variant % 2, is_driven = variant / 2,
                         is_slow = kind == RATES && k > 3;
                    if (is_driven ? kind == LOG_STEPS || kind == JUMP
                                  : kind == RATES && sizes[k] > MOST_RATE_STATES)
                        continue;
                    n_possible +=
                        try_source(sizes[k], 1, 1 + below(is_slow ? 20 : 150), hard, is_driven);
                    n_possible +=
                        try_source(sizes[k], 11, 1 + below(is_slow ? 4 : 20), hard, is_driven);
                    n_trials += 2;
                }
            /* Long enough to be cut into pieces. */
            CHECK(try_source(2 + below(2), 2, 10000, false, false));
            printf("%s: %zu trials, %zu possible\n", names[kind], n_trials, n_possible);
            CHECK(n_possible > n_trials / 2);
        }
    return 0;
}

/* The short calls and the filter of hmmc.h: published values, and every kind of refusal. */
#include "oracle.h"

static const double start[] = {0.6, 0.4}, moves[] = {0.7, 0.3, 0.4, 0.6};
static const double symbols[] = {0.1, 0.4, 0.5, 0, 0.6, 0.3, 0.1, 0}, days[] = {0, 1, 2};
static const hmmc_factor weather = {"categorical", 1, 4, symbols};
static const hmmc_spec good = {
    .n_states = 2, .start = start, .transitions = moves, .n_factors = 1, .factors = &weather};

static hmmc_status status_of(hmmc_spec spec)
{
    hmmc_model *model;
    hmmc_status status = hmmc_model_new(&spec, &model);
    CHECK(!model == (status != HMMC_OK));
    hmmc_model_free(model);
    return status;
}

static void check_specs(void)
{
    hmmc_spec spec;
    hmmc_factor factor;
#define REFUSES(change, status)                                     \
    (spec = good, factor = weather, spec.factors = &factor, change, \
     CHECK(status_of(spec) == status))
    REFUSES(spec.n_states = 0, HMMC_BAD_ARGUMENT);
    REFUSES(spec.n_states = SIZE_MAX, HMMC_TOO_LARGE);
    REFUSES(spec.start = NULL, HMMC_BAD_ARGUMENT);
    REFUSES(spec.start = ((double[]){1, NAN}), HMMC_BAD_PARAMETER);
    REFUSES(spec.end = ((double[]){1, 2}), HMMC_BAD_PARAMETER);
    REFUSES(spec.transitions = ((double[]){1, 0, -1, 2}), HMMC_BAD_PARAMETER);
    REFUSES(spec.row_starts = ((int64_t[]){0, 2, 1}), HMMC_BAD_ARGUMENT);
    REFUSES(spec.columns = ((int32_t[]){0, -1}), HMMC_BAD_ARGUMENT);
    REFUSES(spec.isa = (hmmc_isa)9, HMMC_BAD_ARGUMENT);
    REFUSES(factor.family = "cauchy", HMMC_BAD_ARGUMENT);
    REFUSES(factor.n_features = 2, HMMC_BAD_ARGUMENT);
    REFUSES(factor.n_parameters = SIZE_MAX, HMMC_TOO_LARGE);
    CHECK(hmmc_model_new(&good, NULL) == HMMC_BAD_ARGUMENT);
}

static void check_sequences(const hmmc_model *model)
{
    double log_prob, probs[6];
    int32_t path[3];
    CHECK(hmmc_score(model, days, 3, &log_prob) == HMMC_OK &&
          is_close(exp(log_prob), 0.033612, 1e-15));
    CHECK(hmmc_decode(model, days, 3, path, &log_prob) == HMMC_OK &&
          is_close(exp(log_prob), 0.01344, 1e-15));
    CHECK(path[0] == 1 && path[1] == 0 && path[2] == 0);
    CHECK(hmmc_smooth(model, days, 3, probs, NULL) == HMMC_OK &&
          is_close(probs[4], 0.02904 / 0.033612, 1e-14));

    CHECK(hmmc_score(model, (double[]){3}, 1, &log_prob) == HMMC_OK && log_prob == -INFINITY);
    CHECK(hmmc_decode(model, (double[]){3}, 1, path, NULL) == HMMC_IMPOSSIBLE);
    CHECK(hmmc_smooth(model, (double[]){0.5}, 1, probs, NULL) == HMMC_BAD_OBSERVATION);
    hmmc_status refused[] = {hmmc_score(NULL, days, 3, &log_prob),
                             hmmc_score(model, NULL, 3, &log_prob),
                             hmmc_score(model, days, 0, &log_prob),
                             hmmc_score(model, days, 3, NULL),
                             hmmc_smooth(model, days, 3, NULL, &log_prob),
                             hmmc_decode(model, days, 3, NULL, &log_prob),
                             hmmc_filter_update(NULL, days, NULL),
                             hmmc_filter_reset(NULL, NULL),
                             hmmc_filter_probs(NULL, probs),
                             hmmc_filter_init(model, NULL, SIZE_MAX, NULL)};
    for (size_t k = 0; k < sizeof refused / sizeof *refused; k++)
        CHECK(refused[k] == HMMC_BAD_ARGUMENT);
}

static void check_filter(const hmmc_model *model, size_t misalignment)
{
    size_t size = hmmc_filter_size(model);
    char *memory =
        (char *)memset(allocate(size + misalignment, 1), 0xff, size + misalignment) + misalignment;
    hmmc_filter *filter;
    double probs[2], gain;
    CHECK(hmmc_filter_init(model, memory, size - 1, &filter) == HMMC_NO_MEMORY && !filter);
    CHECK(hmmc_filter_init(model, memory, size, &filter) == HMMC_OK);
    CHECK(hmmc_filter_probs(filter, probs) == HMMC_OK && all_close(probs, start, 2, 1e-15));
    for (size_t t = 0; t < 3; t++) {
        CHECK(hmmc_filter_update(filter, &days[t], NULL) == HMMC_OK);
        CHECK(hmmc_filter_update(filter, (double[]){3}, NULL) == HMMC_IMPOSSIBLE);
        CHECK(hmmc_filter_update(filter, (double[]){INFINITY}, NULL) == HMMC_BAD_OBSERVATION);
        CHECK(hmmc_filter_reset(filter, (double[]){1, -1}) == HMMC_BAD_PARAMETER);
        CHECK(hmmc_filter_reset(filter, (double[]){0, 0}) == HMMC_BAD_PARAMETER);
    }
    CHECK(is_close(exp(hmmc_filter_log_likelihood(filter)), 0.033612, 1e-15));
    CHECK(hmmc_filter_reset(filter, (double[]){0, 1e-310}) == HMMC_OK);
    CHECK(hmmc_filter_update(filter, (double[]){NAN}, &gain) == HMMC_OK &&
          is_close(gain, 0, 1e-15));
    CHECK(hmmc_filter_probs(filter, probs) == HMMC_OK && all_close(probs, moves + 2, 2, 1e-15));
}

int main(void)
{
    check_specs();
    for (hmmc_status a = HMMC_OK; a <= HMMC_IMPRECISE; a++)
        for (hmmc_status b = a + 1; b <= HMMC_IMPRECISE + 1; b++)
            CHECK(strcmp(hmmc_status_message(a), hmmc_status_message(b)));
    for (hmmc_spec spec = good; spec.isa <= hmmc_best_isa(); spec.isa++) {
        if (!hmmc_has_isa(spec.isa)) continue;
        hmmc_model *model;
        CHECK(hmmc_model_new(&spec, &model) == HMMC_OK);
        check_sequences(model);
        for (size_t misalignment = 0; misalignment < 64; misalignment += 7)
            check_filter(model, misalignment);
        hmmc_model_free(model);
    }
    free_all();
    return 0;
}

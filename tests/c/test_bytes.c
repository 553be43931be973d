/* Models and filters as bytes. The model below is as version 1 wrote it, on any platform. */
#include "oracle.h"

static const double start[] = {0.5, 0.5}, moves[] = {0.75, 0.25, 0.5, 0.5}, rates[] = {1, 4};
static const hmmc_factor counts = {"poisson", 1, 1, rates};
static const hmmc_spec spec = {
    .n_states = 2, .start = start, .transitions = moves, .n_factors = 1, .factors = &counts};

/* That model, and its filter after a count of 3. */
static const char saved_model[] =
    "89484d4d430d0a1a0100000000000000200000000000000002000000000000000200000000000000"
    "010000000000000000000000000000001000000000000000000000000000e03f000000000000e03f"
    "0000000000000000000000000000000000000000000000002000000000000000000000000000e83f"
    "000000000000d03f000000000000e03f000000000000e03f00000000000000000000000000000000"
    "00000000000000000700000000000000706f6973736f6e0008000000000000000100000000000000"
    "1000000000000000000000000000f03f000000000000104020345135";
static const char saved_filter[] =
    "89484d4d430d0a1a0100000001000000100000000000000009e1cfbb3d46c482a1a674c2f01e90e1"
    "10000000000000000100000000000000000000000000000010000000000000009eadf80cb16c00c0"
    "000000000000000020000000000000004b94e6f27264ef3f44512ca0c701e93f00000000000000c0"
    "000000000000000000000000000000000000000000000000148a34b7";

/* At an odd address. */
static unsigned char *bytes_of(const char *hex, size_t size)
{
    unsigned char *bytes = (unsigned char *)allocate(size + 1, 1) + 1;
    for (size_t k = 0; k < size; k++)
        bytes[k] = (unsigned char)strtoul((char[]){hex[2 * k], hex[2 * k + 1], 0}, NULL, 16);
    return bytes;
}

static hmmc_filter *filter_of(const hmmc_model *model)
{
    hmmc_filter *filter;
    size_t size = hmmc_filter_size(model);
    CHECK(hmmc_filter_init(model, allocate(size, 1), size, &filter) == HMMC_OK);
    return filter;
}

static hmmc_model *read_saved_model(void)
{
    hmmc_model *model;
    size_t size = sizeof saved_model / 2;
    for (size_t k = 0; k < size; k++) {
        unsigned char *altered = bytes_of(saved_model, size);
        altered[k] ^= 16;
        CHECK(hmmc_model_read(altered, size, &model) == HMMC_BAD_BYTES && !model);
        CHECK(hmmc_model_read(bytes_of(saved_model, k), k, &model) == HMMC_BAD_BYTES);
    }
    size_t other = sizeof saved_filter / 2;
    CHECK(hmmc_model_read(bytes_of(saved_filter, other), other, &model) == HMMC_BAD_BYTES);
    CHECK(hmmc_model_read(NULL, 0, &model) == HMMC_BAD_ARGUMENT);
    CHECK(hmmc_model_read(bytes_of(saved_model, size), size, &model) == HMMC_OK);
    CHECK(hmmc_n_states(model) == 2 && hmmc_row_size(model) == 1 && hmmc_owner_of(model, 1) == 1);
    return model;
}

static void check_snapshots(const hmmc_model *read, const hmmc_model *built)
{
    hmmc_filter *first = filter_of(read), *second = filter_of(built);
    size_t size = hmmc_snapshot_size(read);
    double rows[] = {3, 0, 5}, expected;
    CHECK(size == sizeof saved_filter / 2);
    CHECK(hmmc_filter_read(first, bytes_of(saved_filter, size), size) == HMMC_OK);
    CHECK(hmmc_filter_update(first, &rows[1], NULL) == HMMC_OK);

    unsigned char *bytes = allocate(size, 1);
    CHECK(hmmc_filter_write(first, bytes, size - 1) == HMMC_NO_MEMORY);
    CHECK(hmmc_filter_write(first, bytes, size) == HMMC_OK);
    for (size_t k = 0; k < size; k++) {
        bytes[k] ^= 1;
        CHECK(hmmc_filter_read(second, bytes, size) == HMMC_BAD_BYTES);
        bytes[k] ^= 1;
        CHECK(hmmc_filter_read(second, bytes, k) == HMMC_BAD_BYTES);
    }
    CHECK(hmmc_filter_n_steps(second) == 0 && hmmc_filter_read(second, bytes, size) == HMMC_OK);
    CHECK(hmmc_filter_update(second, &rows[2], NULL) == HMMC_OK);
    CHECK(hmmc_score(built, rows, 3, &expected) == HMMC_OK && hmmc_filter_n_steps(second) == 3);
    CHECK(is_close(hmmc_filter_log_likelihood(second), expected, 1e-13));

    hmmc_spec changed = spec;
    hmmc_model *refitted, *smaller;
    changed.transitions = (const double[]){0, 1, 1, 0};
    CHECK(hmmc_model_new(&changed, &refitted) == HMMC_OK);
    changed.n_states = 1;
    CHECK(hmmc_model_new(&changed, &smaller) == HMMC_OK);
    hmmc_filter *third = filter_of(refitted);
    double before[2], after[2], missing = NAN;
    CHECK(hmmc_filter_read(third, bytes, size) == HMMC_OTHER_MODEL);
    CHECK(hmmc_filter_take_over(filter_of(smaller), second) == HMMC_OTHER_MODEL);
    CHECK(hmmc_filter_take_over(third, second) == HMMC_OK);
    CHECK(!hmmc_filter_probs(second, before) && !hmmc_filter_update(third, &missing, NULL));
    CHECK(!hmmc_filter_probs(third, after) && is_close(after[0], before[1], 1e-15));
    hmmc_model_free(refitted), hmmc_model_free(smaller);
}

int main(void)
{
    hmmc_model *read = read_saved_model(), *built;
    CHECK(hmmc_model_new(&spec, &built) == HMMC_OK);
    check_snapshots(read, built);
    hmmc_model_free(read), hmmc_model_free(built);
    free_all();
    return 0;
}

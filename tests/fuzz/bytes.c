/* A libFuzzer harness for hmmc_model_read and hmmc_filter_read (`make fuzz-bytes`). An input is the
 * size of a model's bytes, those, and then a snapshot's. Both are given a checksum that matches,
 * and the snapshot its model's fingerprint, so that the search gets past them. */
#include <math.h>

#include "bytes/bytes.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* Exactly as large as it must be, so that the sanitizer sees any overrun. */
static unsigned char *sealed(const uint8_t *bytes, size_t size, const hmmc_model *model)
{
    unsigned char *copy = malloc(size ? size : 1);
    memcpy(copy, bytes, size);
    if (model && size >= HEADER_BYTES + 2 * WORD)
        put_little(copy + HEADER_BYTES + WORD, model->fingerprint, WORD);
    if (size >= CHECKSUM_BYTES) hmmc_put_checksum(copy, copy + size - CHECKSUM_BYTES);
    return copy;
}

static void step(hmmc_filter *filter, const hmmc_model *model, double value)
{
    size_t n = hmmc_n_states(model), width = hmmc_row_size(model);
    double *row = malloc(width * sizeof *row), *probs = malloc(n * sizeof *probs), sum = 0;
    for (size_t d = 0; d < width; d++) row[d] = d < model->n_inputs ? 1.0 / (double)n : value;
    if (!hmmc_filter_update(filter, row, NULL) && !hmmc_filter_probs(filter, probs)) {
        for (size_t i = 0; i < n; i++) sum += probs[i];
        REQUIRE(fabs(sum - 1) < 1e-9);
    }
    free(row), free(probs);
}

static void run(const hmmc_model *model, const uint8_t *bytes, size_t size)
{
    size_t room = hmmc_filter_size(model), length = hmmc_snapshot_size(model);
    if (room > 1 << 22 || hmmc_row_size(model) > 1 << 12) return;
    void *memory = malloc(room);
    unsigned char *given = sealed(bytes, size, model), *written = malloc(length);
    hmmc_filter *filter;
    REQUIRE(!hmmc_filter_init(model, memory, room, &filter));
    hmmc_filter_read(filter, given, size);
    step(filter, model, NAN), step(filter, model, 1), step(filter, model, 0.5);
    REQUIRE(!hmmc_filter_write(filter, written, length));
    REQUIRE(isnan(hmmc_filter_log_likelihood(filter)) ||
            !hmmc_filter_read(filter, written, length));
    free(memory), free(given), free(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < 2) return 0;
    size_t length = smaller((size_t)get_little(bytes, 2), size - 2);
    unsigned char *given = sealed(bytes + 2, length, NULL);
    hmmc_model *model;
    hmmc_status status = hmmc_model_read(given, length, &model);
    free(given);
    REQUIRE(!model == (status != HMMC_OK));
    if (model) run(model, bytes + 2 + length, size - 2 - length);
    hmmc_model_free(model);
    return 0;
}

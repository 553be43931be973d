/* A filter as the bytes of Python's `snapshot`, and back. Neither allocates. */
#include <math.h>

#include "bytes.h"
#include "online.h"

/* The last arrays hold the rows that a Python filter remembers. In C the caller keeps those. */
enum { N_PAIRS = 3, N_REMEMBERED = 2 };

bool hmmc_is_weight(double mantissa, double exponent)
{
    if (exponent == -INFINITY) return mantissa >= 0 && mantissa < 0x1p64;
    return mantissa > 0x1p-64 && mantissa < 0x1p64 && exponent <= 0 && exponent == floor(exponent);
}

size_t hmmc_snapshot_size(const hmmc_model *model)
{
    if (!model) return 0;
    size_t n_words = 3 * N_PAIRS + 1 + 2 * model->n_states + N_REMEMBERED;
    return HEADER_BYTES + n_words * WORD + CHECKSUM_BYTES;
}

static unsigned char *put_pair(unsigned char *to, uint64_t first, uint64_t second)
{
    return put_little(put_little(put_little(to, 2 * WORD, WORD), first, WORD), second, WORD);
}

hmmc_status hmmc_filter_write(const hmmc_filter *filter, void *bytes, size_t size)
{
    if (!filter || !bytes) return HMMC_BAD_ARGUMENT;
    if (size < hmmc_snapshot_size(filter->model)) return HMMC_NO_MEMORY;
    size_t n = filter->model->n_states;
    unsigned char *to = hmmc_put_header(bytes, A_FILTER);
    to = put_pair(to, filter->model->fingerprint, 0);
    to = put_pair(to, filter->n_steps, filter->is_prediction);
    to = put_pair(to, bits_of(filter->log_likelihood), bits_of(filter->rounding));
    to = put_little(to, 2 * n * WORD, WORD);
    for (size_t plane = 0; plane < 2; plane++)
        for (size_t i = 0; i < n; i++)
            to = put_little(to, bits_of(filter->belief[plane * filter->plane + i]), WORD);
    for (size_t k = 0; k < N_REMEMBERED; k++) to = put_little(to, 0, WORD);
    hmmc_put_checksum(bytes, to);
    return HMMC_OK;
}

hmmc_status hmmc_filter_read(hmmc_filter *filter, const void *bytes, size_t size)
{
    if (!filter || !bytes) return HMMC_BAD_ARGUMENT;
    struct reader reader;
    hmmc_status status = hmmc_open_bytes(bytes, size, A_FILTER, &reader);
    if (status) return status;
    struct array identity = hmmc_next_words(&reader, 2);
    if (reader.failed) return HMMC_BAD_BYTES;
    if (word_in(identity, 0) != filter->model->fingerprint) return HMMC_OTHER_MODEL;

    size_t n = filter->model->n_states;
    struct array counts = hmmc_next_words(&reader, 2), sums = hmmc_next_words(&reader, 2);
    struct array belief = hmmc_next_words(&reader, 2 * n);
    for (size_t k = 0; k < N_REMEMBERED; k++) hmmc_next_array(&reader);
    if (reader.failed || reader.rest.size || word_in(counts, 1) > 1) return HMMC_BAD_BYTES;
    if (word_in(counts, 1))
        return word_in(counts, 0) ? HMMC_BAD_BYTES : hmmc_filter_reset(filter, NULL);

    bool has_top = false, is_good = !isnan(double_in(sums, 0));
    for (size_t i = 0; i < n; i++) {
        is_good &= hmmc_is_weight(double_in(belief, i), double_in(belief, n + i));
        has_top |= double_in(belief, n + i) == 0;
    }
    if (!is_good || !has_top) return HMMC_BAD_BYTES;
    for (size_t plane = 0; plane < 2; plane++)
        for (size_t i = 0; i < n; i++)
            filter->belief[plane * filter->plane + i] = double_in(belief, plane * n + i);
    filter->is_prediction = false;
    filter->n_steps = word_in(counts, 0);
    filter->log_likelihood = double_in(sums, 0);
    filter->rounding = double_in(sums, 1);
    return HMMC_OK;
}

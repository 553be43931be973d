/* Filters standard input with a model that Python exported as model.h:
 *
 *     model.save_c_header("model.h")
 *     cc filter.c -I. $(pkg-config --cflags --libs hmmc) -o filter
 *
 * Reads a row of numbers at a time; "nan" is a missing value. For each it prints the likeliest
 * state, the row's log probability and the states' probabilities, with tabs between. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void require(hmmc_status status)
{
    if (status == HMMC_OK) return;
    fprintf(stderr, "filter: %s\n", hmmc_status_message(status));
    exit(EXIT_FAILURE);
}

/* False at the end of the input. */
static bool read_row(double *row, size_t number)
{
    for (size_t d = 0; d < MODEL_N_FEATURES; d++) {
        int found = scanf(d ? "%*[, \t]%lf" : "%lf", &row[d]);
        if (found == EOF && d == 0) return false;
        if (found == 1) continue;
        fprintf(stderr, "filter: row %zu is not %d number(s)\n", number, MODEL_N_FEATURES);
        exit(EXIT_FAILURE);
    }
    return true;
}

int main(void)
{
    hmmc_model *model;
    hmmc_filter *filter;
    require(model_new(&model));
    size_t size = hmmc_filter_size(model);
    void *memory = malloc(size);
    require(hmmc_filter_init(model, memory, size, &filter));

    static double row[MODEL_N_FEATURES], probs[MODEL_N_STATES];
    for (size_t number = 1; read_row(row, number); number++) {
        double log_prob;
        hmmc_status status = hmmc_filter_update(filter, row, &log_prob);
        if (status != HMMC_OK) { /* The filter is as it was, so the stream can go on. */
            fprintf(stderr, "filter: skipped row %zu: %s\n", number, hmmc_status_message(status));
            continue;
        }
        require(hmmc_filter_probs(filter, probs));
        size_t best = 0;
        for (size_t i = 1; i < MODEL_N_STATES; i++)
            if (probs[i] > probs[best]) best = i;
        printf("%s\t%.15g", model_state_name(best), log_prob);
        for (size_t i = 0; i < MODEL_N_STATES; i++) printf("\t%.15g", probs[i]);
        printf("\n");
        fflush(stdout);
    }
    free(memory);
    hmmc_model_free(model);
    return EXIT_SUCCESS;
}

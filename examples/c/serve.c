/* A filter whose model is loaded, and swapped, while it runs, and which resumes where it stopped:
 *
 *     model.save_binary("first.bin")
 *     cc serve.c $(pkg-config --cflags --libs hmmc) -o serve
 *     printf '0.1\n3.2\nmodel refitted.bin\n2.9\n' | ./serve first.bin stream.bin
 *
 * A line of input is a row of numbers, or "model" and a path. For a row it prints the count of
 * steps, the likeliest state and the row's log probability. At the end it writes the snapshot,
 * which it reads when it next starts, and which Python's OnlineFilter.restore reads too. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hmmc.h"

/* A model with a filter, and room for a row and for probabilities. */
struct stream {
    hmmc_model *model;
    void *memory;
    hmmc_filter *filter;
    double *row, *probs;
};

/* NULL if it cannot be read. */
static void *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    long length = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    void *bytes = length >= 0 && !fseek(file, 0, SEEK_SET) ? malloc((size_t)length + 1) : NULL;
    *size = bytes ? fread(bytes, 1, (size_t)length, file) : 0;
    if (file) fclose(file);
    return bytes;
}

static bool succeeded(const char *what, hmmc_status status)
{
    if (status) fprintf(stderr, "serve: %s: %s\n", what, hmmc_status_message(status));
    return !status;
}

static void close_stream(struct stream stream)
{
    free(stream.memory), free(stream.row), free(stream.probs);
    hmmc_model_free(stream.model);
}

/* Goes on under the model in a file. If that is refused, the stream keeps the one that it has. */
static bool use_model(struct stream *stream, const char *path)
{
    size_t size;
    void *bytes = read_file(path, &size);
    if (!bytes) return perror(path), false;
    struct stream next = {0};
    hmmc_status status = hmmc_model_read(bytes, size, &next.model);
    free(bytes);
    if (!status) {
        size = hmmc_filter_size(next.model);
        next.memory = malloc(size);
        next.row = calloc(hmmc_row_size(next.model), sizeof(double));
        next.probs = calloc(hmmc_n_states(next.model), sizeof(double));
        if (!next.memory || !next.row || !next.probs) status = HMMC_NO_MEMORY;
    }
    if (!status) status = hmmc_filter_init(next.model, next.memory, size, &next.filter);
    if (!status && stream->filter) status = hmmc_filter_take_over(next.filter, stream->filter);
    close_stream(status ? next : *stream);
    if (!status) *stream = next;
    return succeeded(path, status);
}

static void take_row(struct stream stream, const char *line)
{
    for (size_t d = 0; d < hmmc_row_size(stream.model); d++) {
        char *end;
        stream.row[d] = strtod(line, &end);
        if (end == line) break;
        line = end + strspn(end, ", \t");
        if (d + 1 < hmmc_row_size(stream.model) || *line) continue;

        double log_prob;
        if (!succeeded("a row", hmmc_filter_update(stream.filter, stream.row, &log_prob))) return;
        hmmc_filter_probs(stream.filter, stream.probs);
        size_t best = 0;
        for (size_t i = 1; i < hmmc_n_states(stream.model); i++)
            if (stream.probs[i] > stream.probs[best]) best = i;
        printf("%llu\t%zu\t%.17g\n", (unsigned long long)hmmc_filter_n_steps(stream.filter),
               hmmc_owner_of(stream.model, best), log_prob);
        fflush(stdout);
        return;
    }
    fprintf(stderr, "serve: a row is not %zu number(s)\n", hmmc_row_size(stream.model));
}

static bool save(struct stream stream, const char *path)
{
    size_t size = hmmc_snapshot_size(stream.model);
    void *bytes = malloc(size);
    FILE *file = bytes && !hmmc_filter_write(stream.filter, bytes, size) ? fopen(path, "wb") : NULL;
    bool is_saved = file && fwrite(bytes, 1, size, file) == size;
    if ((file && fclose(file)) || !is_saved) perror(path), is_saved = false;
    free(bytes);
    return is_saved;
}

int main(int argc, char **argv)
{
    if (argc != 3) return fprintf(stderr, "usage: serve MODEL SNAPSHOT\n"), EXIT_FAILURE;
    struct stream stream = {0};
    if (!use_model(&stream, argv[1])) return EXIT_FAILURE;
    size_t size;
    void *earlier = read_file(argv[2], &size);
    bool is_good = !earlier || succeeded(argv[2], hmmc_filter_read(stream.filter, earlier, size));
    free(earlier);

    static char line[1 << 16];
    while (is_good && fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\r\n")] = 0;
        if (strncmp(line, "model ", 6) == 0)
            use_model(&stream, line + 6);
        else if (*line)
            take_row(stream, line);
    }
    is_good = is_good && save(stream, argv[2]);
    close_stream(stream);
    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}

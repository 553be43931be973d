/* A model from bytes that are not trusted. Each array is held to the length that the spec will be
 * read at; hmmc_model_new then checks the values. */
#include "bytes.h"

struct parser {
    struct reader reader;
    struct arena arena;
};

/* The next array in this machine's byte order, or NULL if it is empty. Items have 4 or 8 bytes. */
static void *items(struct parser *parser, size_t item_size, size_t *count)
{
    struct array array = hmmc_next_array(&parser->reader);
    parser->reader.failed |= array.size % item_size != 0;
    *count = array.size / item_size;
    unsigned char *copy = *count ? arena_take(&parser->arena, *count, item_size) : NULL;
    for (size_t k = 0; copy && k < *count; k++) {
        uint64_t word = get_little(array.bytes + k * item_size, item_size);
        uint32_t half = (uint32_t)word;
        memcpy(copy + k * item_size, item_size == WORD ? (void *)&word : (void *)&half, item_size);
    }
    return copy;
}

/* Either `count` items, or NULL for none. */
static void *none_or(struct parser *parser, size_t item_size, size_t count)
{
    size_t found;
    void *copy = items(parser, item_size, &found);
    parser->reader.failed |= found && found != count;
    return copy;
}

static const char *name(struct parser *parser)
{
    struct array array = hmmc_next_array(&parser->reader);
    char *text = arena_zeros(&parser->arena, array.size + 1, 1);
    parser->reader.failed |= memchr(array.bytes, 0, array.size) != NULL;
    return text ? memcpy(text, array.bytes, array.size) : NULL;
}

static void sizes(struct parser *parser, size_t count, size_t *const to[])
{
    struct array array = hmmc_next_words(&parser->reader, count);
    for (size_t k = 0; k < count && !parser->reader.failed; k++) {
        parser->reader.failed |= word_in(array, k) > INT32_MAX;
        *to[k] = (size_t)word_in(array, k);
    }
}

static void read_moves(struct parser *parser, hmmc_spec *spec)
{
    static const double no_weight = 0;
    static const int32_t no_target = 0;
    size_t n = spec->n_states, n_moves;
    spec->transitions = items(parser, WORD, &n_moves);
    spec->row_starts = none_or(parser, WORD, n + 1);
    spec->targets = none_or(parser, 4, n_moves);
    spec->drivers = none_or(parser, 4, n_moves);
    if (parser->reader.failed || parser->arena.failed) return;
    if (!spec->row_starts) {
        parser->reader.failed = n_moves && (n_moves / n != n || n_moves % n);
    } else {
        parser->reader.failed = (uint64_t)spec->row_starts[n] != n_moves;
        if (!n_moves) spec->transitions = &no_weight, spec->targets = &no_target;
    }
}

static void read_source(struct parser *parser, hmmc_transition_source *source)
{
    source->kind = name(parser);
    sizes(parser, 3, (size_t *const[]){&source->n_inputs, &source->n_rows, &source->n_columns});
    source->parameters = items(parser, WORD, &source->n_parameters);
}

static void read_factors(struct parser *parser, hmmc_spec *spec)
{
    /* Each takes over three words, so a few bytes cannot ask for much memory. */
    parser->reader.failed |= spec->n_factors > parser->reader.rest.size / (3 * WORD);
    if (parser->reader.failed) return;
    hmmc_factor *factors = arena_zeros(&parser->arena, spec->n_factors, sizeof *factors);
    size_t n_columns = spec->columns ? spec->n_columns : spec->n_states, count;
    for (size_t k = 0; factors && k < spec->n_factors && !parser->reader.failed; k++) {
        factors[k].family = name(parser);
        sizes(parser, 1, (size_t *const[]){&factors[k].n_features});
        factors[k].parameters = items(parser, WORD, &count);
        parser->reader.failed |= !n_columns || count % n_columns;
        factors[k].n_parameters = n_columns ? count / n_columns : 0;
    }
    spec->factors = factors;
}

static void read_spec(struct parser *parser, hmmc_spec *spec, hmmc_transition_source *source)
{
    size_t has_source = 0;
    sizes(parser, 4,
          (size_t *const[]){&spec->n_columns, &spec->n_owners, &spec->n_factors, &has_source});
    spec->start = items(parser, WORD, &spec->n_states);
    parser->reader.failed |= !spec->n_states || has_source > 1;
    spec->end = none_or(parser, WORD, spec->n_states);
    spec->columns = none_or(parser, 4, spec->n_states);
    spec->owners = none_or(parser, 4, spec->n_states);
    read_moves(parser, spec);
    if (has_source) {
        read_source(parser, source);
        spec->source = source;
    }
    read_factors(parser, spec);
    parser->reader.failed |= parser->reader.rest.size != 0;
}

hmmc_status hmmc_model_read(const void *bytes, size_t size, hmmc_model **model)
{
    if (model) *model = NULL;
    if (!bytes || !model) return HMMC_BAD_ARGUMENT;
    struct parser parser = {.arena = {0}};
    hmmc_status status = hmmc_open_bytes(bytes, size, A_MODEL, &parser.reader);
    if (status) return status;

    hmmc_spec spec = {0};
    hmmc_transition_source source = {0};
    read_spec(&parser, &spec, &source);
    status = parser.arena.failed    ? HMMC_NO_MEMORY
             : parser.reader.failed ? HMMC_BAD_BYTES
                                    : hmmc_model_new(&spec, model);
    arena_free(&parser.arena);
    return status;
}

size_t hmmc_n_states(const hmmc_model *model) { return model ? model->n_states : 0; }

size_t hmmc_row_size(const hmmc_model *model)
{
    return model ? model->n_inputs + model->n_features : 0;
}

size_t hmmc_owner_of(const hmmc_model *model, size_t state)
{
    if (!model || state >= model->n_states) return SIZE_MAX;
    return model->owners ? (size_t)model->owners[state] : state;
}

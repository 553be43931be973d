/* Lays out the weights, and multiplies blocks of tokens with them. */
#include "blocks.h"

#include "lattice/convert.h"
#include "model.h"
#include "simd/vector.h"

DECLARE_KERNEL(struct crf_kernels, crf_kernels);
DECLARE_KERNEL(struct converter, converter);

#define SCORED_TOGETHER 1024
#define POLL_BLOCKS 16

const struct crf_kernels *hmmc_crf_kernels(hmmc_isa isa) { return KERNEL_FOR(isa, crf_kernels); }

double hmmc_dot(hmmc_isa isa, const double *a, const double *b, size_t count)
{
    return hmmc_crf_kernels(isa)->dot(a, b, count);
}

double hmmc_add_and_dot(hmmc_isa isa, double *sum, double scale, const double *term,
                        const double *other, size_t count)
{
    return hmmc_crf_kernels(isa)->add_and_dot(sum, scale, term, other, count);
}

/* A single weight costs about as much as a vector of a row. */
static bool deserves_row(const struct crf_layout *layout, size_t n_weights)
{
    return n_weights > layout->row_width / PANEL || n_weights == layout->n_states;
}

hmmc_status hmmc_crf_lay_out(struct crf_layout *layout, const int64_t *starts,
                             const int32_t *states, bool all_rows, int32_t *cells)
{
    size_t n = layout->n_states, width = layout->row_width = round_up(n, PANEL), n_singles = 0;
    layout->n_row_cells = 0;
    for (size_t f = 0; f < layout->n_features; f++) {
        size_t count = (size_t)(starts[f + 1] - starts[f]);
        if (all_rows || deserves_row(layout, count))
            layout->n_row_cells += width;
        else
            n_singles += count;
    }
    layout->n_cells = layout->n_row_cells + n_singles + n * n;
    if (n > HMMC_MAX_DENSE_STATES || layout->n_cells > CRF_MAX_CELLS) return HMMC_TOO_LARGE;
    layout->first_cell = malloc((2 * layout->n_features + n_singles + 1) * sizeof(int32_t));
    if (!layout->first_cell) return HMMC_NO_MEMORY;
    layout->n_weights = layout->first_cell + layout->n_features;
    layout->cell_states = layout->n_weights + layout->n_features;

    for (size_t f = 0, row = 0, single = 0; f < layout->n_features; f++) {
        size_t count = (size_t)(starts[f + 1] - starts[f]);
        bool has_row = all_rows || deserves_row(layout, count);
        layout->first_cell[f] = (int32_t)(has_row ? row : layout->n_row_cells + single);
        layout->n_weights[f] = (int32_t)count;
        for (int64_t k = starts[f]; k < starts[f + 1]; k++) {
            cells[k] = has_row ? (int32_t)row + states[k] : (int32_t)(layout->n_row_cells + single);
            if (!has_row) layout->cell_states[single++] = states[k];
        }
        if (has_row) row += width;
    }
    return HMMC_OK;
}

void hmmc_crf_free_layout(struct crf_layout *layout) { free(layout->first_cell); }

void hmmc_crf_tally(const struct crf_tokens *tokens, const int64_t *which, size_t count,
                    double *moments)
{
    const int64_t *starts = tokens->starts;
    for (size_t t = 0; t < count; t++) {
        int64_t soon = starts[which[smaller(t + 8, count - 1)]];
        PREFETCH(starts + which[smaller(t + 16, count - 1)]);
        PREFETCH(tokens->features + soon), PREFETCH(tokens->values + soon);
        for (int64_t k = starts[which[t]]; k < starts[which[t] + 1]; k++) {
            double *own = moments + 3 * (size_t)tokens->features[k], value = tokens->values[k];
            own[0] += 1, own[1] += value, own[2] += value * value;
        }
    }
}

/* Counts the entries and, if `entries` has room for them, lists them. */
static inline size_t list_entries(const struct crf_layout *layout, const struct crf_tokens *tokens,
                                  struct block *block, bool lists, bool *are_all_ones)
{
    struct entries entries = block->entries;
    size_t n_rows = 0, n_singles = 0, t = 0;
    for (const struct span *span = block->spans; span < block->spans + block->n_spans; span++) {
        const int64_t *starts = tokens->starts + tokens->bounds[span->sequence] + span->first;
        for (const int64_t *stop = starts + span->count; starts < stop; starts++, t++) {
            for (int64_t k = starts[0]; k < starts[1]; k++) {
                double value = tokens->values[k];
                size_t cell = (size_t)layout->first_cell[tokens->features[k]];
                if (value == 0) continue;
                *are_all_ones &= value == 1;
                if (cell < layout->n_row_cells) {
                    if (lists) entries.rows[n_rows] = (uint32_t)cell;
                    if (lists && entries.row_values) entries.row_values[n_rows] = value;
                    n_rows++;
                    continue;
                }
                size_t count = (size_t)layout->n_weights[tokens->features[k]];
                for (size_t w = 0; lists && w < count; w++) {
                    size_t state = (size_t)layout->cell_states[cell + w - layout->n_row_cells];
                    entries.singles[n_singles + w] = (struct single){
                        (uint32_t)(cell + w), (uint32_t)(t * layout->n_states + state)};
                    if (entries.single_values) entries.single_values[n_singles + w] = value;
                }
                n_singles += count;
            }
            if (lists) entries.row_stops[t] = n_rows;
        }
    }
    block->entries.n_singles = n_singles;
    return n_rows;
}

hmmc_status hmmc_crf_look_up(const struct crf_layout *layout, const struct crf_tokens *tokens,
                             struct block *block, struct arena *arena)
{
    struct entries *entries = &block->entries;
    bool are_all_ones = true;
    *entries = (struct entries){.n_tokens = block->n_tokens};
    if (tokens->dense) return HMMC_OK;
    if (block->n_tokens > UINT32_MAX / layout->n_states) return HMMC_TOO_LARGE;
    size_t n_rows = list_entries(layout, tokens, block, false, &are_all_ones);
    entries->row_stops = arena_take(arena, block->n_tokens, sizeof(size_t));
    entries->rows = arena_zeros(arena, n_rows + FETCHED_AHEAD, sizeof(uint32_t));
    entries->singles =
        arena_zeros(arena, entries->n_singles + FETCHED_AHEAD, sizeof(struct single));
    if (!are_all_ones) {
        entries->row_values = arena_take(arena, n_rows, sizeof(double));
        entries->single_values = arena_take(arena, entries->n_singles, sizeof(double));
    }
    if (arena->failed) return HMMC_NO_MEMORY;
    list_entries(layout, tokens, block, true, &are_all_ones);
    return HMMC_OK;
}

/* A place in a block's dense tokens. */
struct cursor {
    const struct span *span;
    size_t done;
};

static void read_tile(const struct crf_layout *layout, const struct crf_tokens *tokens,
                      struct cursor *at, size_t count, double *tile)
{
    for (size_t some; count; count -= some, tile += some * layout->n_features) {
        const hmmc_data *rows = &tokens->dense[at->span->sequence];
        bool is_single = rows->type == HMMC_FLOAT32;
        ptrdiff_t offset = (ptrdiff_t)(at->span->first + at->done) * rows->row_stride;
        struct strided from = {(char *)rows->values + offset * (is_single ? 4 : 8), is_single,
                               rows->row_stride, rows->feature_stride};
        some = smaller(count, at->span->count - at->done);
        (KERNEL_FOR(layout->isa, converter))->read(from, some, layout->n_features, tile);
        at->done += some;
        if (at->done == at->span->count) at->span++, at->done = 0;
    }
}

void hmmc_crf_score_block(const struct crf_layout *layout, const struct crf_tokens *tokens,
                          const struct block *block, const double *table, double *tile,
                          double *scores)
{
    const struct crf_kernels *kernels = hmmc_crf_kernels(layout->isa);
    size_t n = layout->n_states, n_features = layout->n_features;
    if (!tokens->dense) {
        kernels->score_entries(&block->entries, table, n, scores);
        return;
    }
    struct cursor at = {block->spans, 0};
    memset(scores, 0, block->n_tokens * n * sizeof(double));
    for (size_t t = 0; t < block->n_tokens; t += DENSE_TILE) {
        size_t count = smaller(DENSE_TILE, block->n_tokens - t);
        read_tile(layout, tokens, &at, count, tile);
        kernels->add_product((struct matrix){tile, n_features, 1}, table, layout->row_width, count,
                             n_features, n, scores + t * n, n);
    }
}

void hmmc_crf_spread_block(const struct crf_layout *layout, const struct crf_tokens *tokens,
                           const struct block *block, const double *scores, double *tile,
                           double *table)
{
    const struct crf_kernels *kernels = hmmc_crf_kernels(layout->isa);
    size_t n = layout->n_states, n_features = layout->n_features;
    if (!tokens->dense) {
        kernels->spread_entries(&block->entries, scores, n, table);
        return;
    }
    struct cursor at = {block->spans, 0};
    for (size_t t = 0; t < block->n_tokens; t += DENSE_TILE) {
        size_t count = smaller(DENSE_TILE, block->n_tokens - t);
        read_tile(layout, tokens, &at, count, tile);
        kernels->add_product((struct matrix){tile, 1, n_features}, scores + t * n, n, n_features,
                             count, n, table, layout->row_width);
    }
}

hmmc_status hmmc_crf_scores(const struct crf_layout *layout, const double *table,
                            const struct crf_tokens *tokens, const hmmc_host *host, double *scores)
{
    hmmc_status status = HMMC_OK;
    struct span spans[64], next = {0, 0, 0};
    for (size_t n_blocks = 1; !status && next.sequence < tokens->n_sequences; n_blocks++) {
        struct arena arena = {0};
        struct block block = {.spans = spans};
        while (next.sequence < tokens->n_sequences && block.n_tokens < SCORED_TOGETHER &&
               block.n_spans < sizeof spans / sizeof *spans) {
            const int64_t *bounds = tokens->bounds + next.sequence;
            size_t left = (size_t)(bounds[1] - bounds[0]) - next.first;
            next.count = smaller(left, SCORED_TOGETHER - block.n_tokens);
            spans[block.n_spans++] = next;
            block.n_tokens += next.count, next.first += next.count;
            if (next.count == left) next.sequence++, next.first = 0;
        }
        double *tile =
            tokens->dense ? arena_take(&arena, layout->n_features, DENSE_TILE * sizeof *tile) : 0;
        status = arena.failed ? HMMC_NO_MEMORY : hmmc_crf_look_up(layout, tokens, &block, &arena);
        if (!status) hmmc_crf_score_block(layout, tokens, &block, table, tile, scores);
        scores += block.n_tokens * layout->n_states;
        arena_free(&arena);
        if (n_blocks % POLL_BLOCKS == 0 && host->should_stop(host->context)) return HMMC_STOPPED;
    }
    return status;
}

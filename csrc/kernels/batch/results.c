/* Writes a tile's probabilities and states to the caller's arrays. */
#include "batch.h"
#include "simd/lanes.h"
#include "states.h"

static struct rows probs_by_state(struct batch *batch)
{
    return (struct rows){batch->probs, batch->shape.n_states, batch->shape.n_vectors};
}

/* Sums over the states that `groups` puts together, unless it is NULL. */
static struct rows probs_by_group(struct batch *batch, struct tile tile, const int32_t *groups,
                                  size_t n_groups)
{
    struct rows from = probs_by_state(batch);
    if (!groups) return from;
    struct rows to = {batch->column_probs, n_groups, vectors_for(batch->mode.layout, n_groups)};
    for (size_t i = 0; i < tile.n_steps * to.stride; i++) to.values[i] = vzero();
    /* Steps innermost: neighbouring states often share a group, and would wait for each other. */
    for (size_t i = 0; i < from.count; i++) {
        size_t group = (size_t)groups[i];
        for (size_t t = 0; t < tile.n_steps; t++) {
            vec *source = from.values + t * from.stride, *target = to.values + t * to.stride;
            if (batch->mode.layout == STRETCHES)
                target[group] += source[i];
            else
                ((double *)target)[group] += ((double *)source)[i];
        }
    }
    return to;
}

struct rows KERNEL(probs_by_column)(struct batch *batch, struct tile tile)
{
    return probs_by_group(batch, tile, batch->model->columns, batch->model->n_columns);
}

static void write_rows(struct batch *batch, struct tile tile, struct rows rows)
{
    const hmmc_job *job = batch->request->job;
    size_t size = tile.n_steps * rows.count;
    double *runs[LANES];
    /* Lanes that are not wanted, and floats, go to the staging area. */
    for (size_t l = 0; l < stretches_in(batch->mode.layout); l++)
        runs[l] = tile.core >> l & 1 && !job->single_precision
                      ? (double *)job->probs + (batch->pieces[l].begin + tile.first) * rows.count
                      : batch->staging + l * size;
    if (batch->mode.layout == STRETCHES) {
        /* Smoothing has asked for this memory already. */
        size_t ahead = job->algorithm == HMMC_SMOOTH ? 0 : smaller(size, 128);
        deinterleave(rows.values, size, (ptrdiff_t)ahead, runs);
    } else {
        size_t whole = rows.stride - 1, rest = rows.count - whole * LANES;
        for (size_t t = 0; t < tile.n_steps; t++) {
            const vec *from = rows.values + t * rows.stride;
            double *to = runs[0] + t * rows.count;
            for (size_t v = 0; v < whole; v++) vstore(to + v * LANES, from[v]);
            vstore_first(to + whole * LANES, from[whole], rest);
        }
    }
    for (size_t l = 0; job->single_precision && l < batch->n_pieces; l++) {
        if (!(tile.core >> l & 1)) continue;
        float *to = (float *)job->probs + (batch->pieces[l].begin + tile.first) * rows.count;
        for (size_t i = 0; i < size; i++) to[i] = (float)batch->staging[l * size + i];
    }
}

INLINE void find_likeliest(struct mode mode, struct batch *batch, struct tile tile,
                           struct rows rows)
{
    for (size_t t = 0; t < tile.n_steps; t++) {
        struct best best = no_best();
        for (size_t v = 0; v < rows.stride; v++)
            offer(mode.layout, &best, v, rows.values[t * rows.stride + v]);
        if (mode.layout == STRETCHES)
            memcpy(batch->path + t * LANES, &best.state, sizeof best.state);
        else
            batch->path[t] = smaller(best_of_lanes(best), rows.count - 1);
    }
}

void KERNEL(write_probs)(struct batch *batch, struct tile tile)
{
    const hmmc_job *job = batch->request->job;
    if (!job->probs && !job->states) return;
    struct rows rows =
        job->by_column  ? KERNEL(probs_by_column)(batch, tile)
        : job->by_owner ? probs_by_group(batch, tile, batch->model->owners, batch->model->n_owners)
                        : probs_by_state(batch);
    if (job->probs) write_rows(batch, tile, rows);
    if (!job->states) return;
    WITH_LAYOUT(find_likeliest, SCALED, batch->mode.layout, 0, batch, tile, rows);
    KERNEL(write_path)(batch, tile);
}

INLINE void normalise(struct mode mode, struct batch *batch, struct tile tile, const vec *numbers)
{
    struct shape shape = shape_in(mode, batch->shape);
    vec *probs = batch->probs;
    for (size_t t = 0, row = batch->row; t < tile.n_steps; t++, numbers += row) {
        num scale = inverse(mode.number, total_of(mode, shape, numbers));
        for (size_t v = 0; v < shape.n_vectors; v++)
            *probs++ = to_double(mode.number,
                                 times(mode.number, get(mode.number, shape, numbers, v), scale));
    }
}

void KERNEL(write_filtered)(struct batch *batch, struct tile tile)
{
    const vec *numbers = batch->predictions ? batch->predictions : batch->alphas;
    if (batch->mode.number == WIDE)
        WITH_LAYOUT(normalise, WIDE, batch->mode.layout, 0, batch, tile, numbers);
    else
        WITH_SIZE(normalise, SCALED, batch->mode, batch, tile, numbers);
    KERNEL(write_probs)(batch, tile);
}

/* Writes the states of steps [first, first + 8 / size) of each lane as one word. */
INLINE void write_words(char *const to[LANES], const uint64_t *path, size_t first, size_t size)
{
    const union {
        uint16_t word;
        uint8_t low_first;
    } order = {1};
    uint64_t words[LANES];
    ivec packed = vbits(vzero()), states;
    UNROLL_FOR (size_t k = 0; k * size < 8; k++) {
        memcpy(&states, path + (first + k) * LANES, sizeof states);
        packed |= states << 8 * size * (order.low_first ? k : 8 / size - 1 - k);
    }
    memcpy(words, &packed, sizeof words);
    UNROLL_FOR (size_t l = 0; l < LANES; l++) memcpy(to[l] + first * size, &words[l], 8);
}

INLINE void write_states(const struct batch *batch, struct tile tile, size_t size)
{
    const uint64_t *path = batch->path;
    size_t width = stretches_in(batch->mode.layout), n = tile.n_steps;
    char *to[LANES];
    for (size_t l = 0; l < width; l++)
        to[l] = tile.core >> l & 1 ? (char *)batch->request->job->states +
                                         (batch->pieces[l].begin + tile.first) * size
                                   : (char *)batch->staging;
    if (width == LANES && n >= 8 / size) {
        for (size_t t = 0; t + 8 / size < n; t += 8 / size) write_words(to, path, t, size);
        write_words(to, path, n - 8 / size, size);
        return;
    }
    for (size_t l = 0; l < width; l++)
        if (tile.core >> l & 1)
            store_states(batch->request->job, batch->pieces[l].begin + tile.first, n, path + l,
                         width);
}

void KERNEL(write_path)(struct batch *batch, struct tile tile)
{
    if (!batch->request->job->states || !tile.core) return;
    switch (batch->request->job->state_size) {
    case 1: write_states(batch, tile, 1); break;
    case 2: write_states(batch, tile, 2); break;
    default: write_states(batch, tile, 4);
    }
}

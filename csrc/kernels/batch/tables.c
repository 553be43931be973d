/* Runs a model's transition source over a tile, in either direction: a table for the move out of
 * each step on the way in, and pair posteriors on the way out.
 *
 * The inputs of a step's move are in the row after it. A sequence's last step has no move. */
#include "batch.h"
#include "dealing.h"

/* The lanes whose sequence ends with the tile. */
static unsigned finishing(const struct batch *batch, struct tile tile)
{
    return lanes_at(batch->end, tile.first + tile.n_steps) & batch->finishes;
}

/* `count` vector steps of the tile, from step `first`. */
static struct steps steps_of(const struct batch *batch, size_t first, size_t count)
{
    const struct source *source = batch->model->source;
    const struct tables *tables = &batch->tables;
    return (struct steps){tables->inputs + first * source->n_inputs,
                          tables->by_lane + first * source->n_weights,
                          tables->levels + first,
                          count,
                          takes_logs(source, batch->mode.number),
                          tables->direction < 0,
                          tables->scratch};
}

static bool lies_in_rows(const struct batch *batch)
{
    const hmmc_data *inputs = batch->request->data->inputs;
    return batch->model->source->is_given && inputs->type == HMMC_FLOAT64 && is_contiguous(inputs);
}

/* `given` is where a lane's tables for this tile begin. */
static void plan_fetching(struct batch *batch, size_t lane, const double *given)
{
    struct tables *tables = &batch->tables;
    size_t bytes = batch->tile_steps * batch->model->source->n_weights * sizeof *given;
    tables->upcoming[lane] = (uintptr_t)given + (uintptr_t)tables->direction * bytes;
    tables->fetches = true;
}

static bool fill_lanes(struct batch *batch, struct tile tile)
{
    const struct source *source = batch->model->source;
    const hmmc_data *inputs = batch->request->data->inputs;
    struct tables *tables = &batch->tables;
    unsigned ignored = finishing(batch, tile);
    size_t rows[LANES], count = tile.n_steps - (ignored != 0);
    find_rows(batch, tile, rows);
    for (size_t l = 0; count >= LANES && lies_in_rows(batch) && l < LANES; l++)
        plan_fetching(batch, l, (const double *)inputs->values + (rows[l] + 1) * source->n_inputs);
    if (source->n_inputs)
        KERNEL(
            read_lanes)(inputs, rows, 1, count, tables->fetches ? 0 : tables->direction, tables->staging,
                   tables->inputs);
    bool good = vall(source->kind->fill(source, steps_of(batch, 0, count), &tables->bounds));
    if (ignored) {
        ignored |= ALL_LANES & ~(unsigned)tile.active;
        vec *last = tables->inputs + count * source->n_inputs;
        for (size_t l = 0; l < LANES; l++) rows[l] += !(ignored >> l & 1);
        if (source->n_inputs) KERNEL(read_lanes)(inputs, rows, count, 1, 0, tables->staging, last);
        good &=
            KERNEL(fill_step)(source, last, steps_of(batch, count, 1), ignored, &tables->bounds);
    }
    tables->first = (const double *)tables->by_lane;
    tables->count = tile.n_steps;
    for (size_t t = 0; source->kind->has_levels && t < tile.n_steps; t++)
        tables->level += tables->last_level = tables->levels[t];
    return good;
}

/* The caller's own tables for some rows, if they can be read where they lie. */
static const double *given_tables(const struct batch *batch, size_t row, size_t count)
{
    const struct source *source = batch->model->source;
    const hmmc_data *inputs = batch->request->data->inputs;
    bool suits = lies_in_rows(batch) && (inputs->n_rows - row - count) * source->n_weights >= LANES;
    return suits ? (const double *)inputs->values + row * source->n_weights : NULL;
}

/* The way back needs no checks. */
static bool use_given(struct batch *batch, const double *given, size_t count)
{
    const struct source *source = batch->model->source;
    struct tables *tables = &batch->tables;
    bool is_back = tables->direction < 0;
    if (!is_back && !source->kind->check_rows(source, given, count, &tables->bounds)) return false;
    tables->first = given;
    plan_fetching(batch, 0, given);
    if (batch->mode.number == SCALED) return true;
    tables->first = tables->staging, tables->fetches = false;
    size_t size = count * source->n_weights;
    for (size_t m = 0; m < size; m += LANES) {
        fetch_ahead(given + m, tables->direction * (ptrdiff_t)size);
        vstore(tables->staging + m, vlog(vabs(vload(given + m))));
    }
    return true;
}

/* One stretch. Its moves are dealt to the lanes, and their tables turned back into rows. */
static bool fill_rows(struct batch *batch, size_t row, size_t count)
{
    const struct source *source = batch->model->source;
    struct tables *tables = &batch->tables;
    const double *given = given_tables(batch, row, count);
    if (given) return use_given(batch, given, count);

    size_t n_steps = vectors_for(STATES, count), size = n_steps * source->n_weights;
    if (source->n_inputs) {
        struct dealt dealt;
        deal_rows(batch->request->data->inputs, row, count, tables->staging, &dealt);
        KERNEL(read_lanes)(&dealt.data, dealt.firsts, 0, n_steps, 0, NULL, tables->inputs);
    }
    bool good = vall(source->kind->fill(source, steps_of(batch, 0, n_steps), &tables->bounds));
    double *runs[LANES];
    for (size_t l = 0; l < LANES; l++) runs[l] = tables->staging + l * size;
    deinterleave(tables->by_lane, size, 0, runs);
    vstore(tables->staging + LANES * size, vzero());
    tables->first = tables->staging;
    for (size_t t = 0; source->kind->has_levels && t < count; t++)
        tables->level += tables->last_level =
            vsplat(vlane(tables->levels[t % n_steps], t / n_steps));
    return good;
}

bool KERNEL(fill_tables)(struct batch *batch, struct tile tile, ptrdiff_t direction)
{
    const struct source *source = batch->model->source;
    struct tables *tables = &batch->tables;
    tables->direction = direction;
    tables->fetches = false;
    tables->bounds = no_bounds();
    tables->level = tables->last_level = vzero();
    if (batch->mode.layout == STRETCHES) return fill_lanes(batch, tile);

    tables->count = tile.n_steps - (finishing(batch, tile) != 0);
    bool good =
        !tables->count || fill_rows(batch, batch->pieces->begin + tile.first + 1, tables->count);
    tables->bounds.least_log = -vtop(-tables->bounds.least_log);
    tables->bounds.growth = vtop(tables->bounds.growth);
    if (tables->count == tile.n_steps) return good;
    vec harmless = vsplat(harmless_weight(source, takes_logs(source, batch->mode.number)));
    for (size_t v = 0; v <= vectors_for(STATES, source->n_weights); v++)
        tables->harmless[v] = harmless;
    tables->last_level = vzero();
    return good;
}

/* Each step's pair posteriors go to the row after it. */
static void write_pairs(struct batch *batch, struct tile tile)
{
    const struct tables *tables = &batch->tables;
    const size_t size = batch->model->source->n_weights;
    double *results = batch->request->job->pair_probs + (tile.first + 1) * size, *runs[LANES];
    if (batch->mode.layout == STATES) {
        memcpy(results + batch->pieces->begin * size, tables->pairs,
               tables->count * size * sizeof(double));
        return;
    }
    unsigned lanes = tile.core, finished = finishing(batch, tile);
    for (size_t first = 0, count = tile.n_steps - (finished != 0); first < tile.n_steps;
         first += count, count = 1, lanes &= ~finished) {
        for (size_t l = 0; l < LANES; l++)
            runs[l] = lanes >> l & 1 ? results + (batch->pieces[l].begin + first) * size
                                     : tables->staging;
        deinterleave(tables->pairs + first * size, count * size, 0, runs);
    }
}

static void accumulate(struct batch *batch, struct tile tile)
{
    const struct source *source = batch->model->source;
    const struct tables *tables = &batch->tables;
    size_t n_steps = tile.n_steps;
    const vec *pairs = tables->pairs;
    if (batch->mode.layout == STATES) {
        n_steps = vectors_for(STATES, tables->count);
        size_t size = n_steps * source->n_weights, used = tables->count * source->n_weights;
        const double *runs[LANES];
        memset((double *)tables->pairs + used, 0, (size * LANES - used) * sizeof(double));
        for (size_t l = 0; l < LANES; l++) runs[l] = (const double *)tables->pairs + l * size;
        interleave(runs, size, 0, (vec *)tables->staging);
        pairs = (const vec *)tables->staging;
    }
    source->kind->accumulate(source, steps_of(batch, 0, n_steps), pairs, tables->sums);
}

void KERNEL(count_pairs)(struct batch *batch, struct tile tile)
{
    const struct source *source = batch->model->source;
    const struct tables *tables = &batch->tables;
    const size_t size = source->n_weights * stretches_in(batch->mode.layout);
    const vec weight = vselect(vmask_of(tile.core), batch->weight, vzero());
    for (size_t t = 0; t < tables->count; t++)
        source->form->count(move_at(batch, t), batch->alphas + (tile.slot + t) * batch->row,
                            batch->ratios + t * batch->row, weight,
                            (double *)tables->pairs + t * size, tables->counts);
    if (batch->request->job->pair_probs) write_pairs(batch, tile);
    if (tables->n_sums) accumulate(batch, tile);
}

void KERNEL(clear_sums)(struct batch *batch)
{
    const struct tables *tables = &batch->tables;
    memset(tables->counts, 0, tables->n_counts * sizeof(vec));
    memset(tables->sums, 0, tables->n_sums * sizeof(vec));
}

/* totals[i] += the sum of the lanes of vectors[i]. */
static void add_lanes(const vec *vectors, size_t count, double *totals)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vstore(totals + i, vload(totals + i) + vsum_each(vectors + i));
    for (; i < count; i++) totals[i] += sum_of_lanes(vectors[i]);
}

void KERNEL(hand_in_sums)(struct batch *batch)
{
    const struct tables *tables = &batch->tables;
    const struct counts *counts = batch->request->counts;
    const size_t n_moves = batch->model->transitions.n_moves;
    const size_t width = batch->model->source->counts_a_row;
    add_lanes(tables->sums, tables->n_sums, counts->transition_sums);
    if (batch->mode.layout == STRETCHES) {
        add_lanes(tables->counts, n_moves, counts->moves);
        return;
    }
    const double *row = (const double *)tables->counts;
    for (size_t first = 0; first < n_moves; first += width, row += round_up(width, LANES))
        for (size_t k = 0; k < width; k++) counts->moves[first + k] += row[k];
}

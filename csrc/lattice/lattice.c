/* Packs the sequences of a padded batch into chunks that stay in cache, runs each chunk, and
 * spreads its results over the caller's arrays. */
#include <math.h>
#include <stdio.h>

#include "packed.h"
#include "simd/isa.h"
#include "views.h"

DECLARE_KERNEL(struct converter, converter);

#define CACHED_NUMBERS 49152
#define MOST_NUMBERS 2097152  /* in a chunk of several sequences */
#define FULL_LANES 8          /* sequences that fill the widest vector */
#define MOST_STEPS UINT32_MAX /* so that no size below can overflow */
#define KEPT_BYTES 33554432
#define MOST_SHADOWED 4194304
#define POLL_CYCLES 5e7

/* A sequence in the chunk. */
struct member {
    size_t sequence;
    double weight, offset; /* the offset was taken off its scores, and belongs to its value */
    bool is_spoiled;       /* by NaN or +inf, and packed as zeros */
};

struct walk {
    struct lattice_job *job;
    const struct converter *convert;
    struct arena arena;
    size_t n_sequences, n_steps, n_states, capacity; /* the capacity is in sequences */
    bool by_step;
    double cycles; /* roughly, since the host was last asked whether to stop */
    struct view in[N_LOG_WEIGHTS], out[N_LOG_WEIGHTS];
    struct view lengths, mask, tags, weights, values, states;

    struct log_chain chain;
    ptrdiff_t chain_offset; /* where its moves came from */
    bool has_chain, is_chain_spoiled;

    /* The chunk. `packed` reads these. */
    struct packed packed;
    struct member *members;
    size_t *steps; /* each row's step in the caller's arrays */
    int64_t *lengths_packed;
    int32_t *labels;
    double *scores, *moves, *shares, *edge;
};

static ptrdiff_t place(const struct walk *walk, const struct view *view, size_t sequence)
{
    return offset_of(view, &walk->job->values, sequence);
}

static bool is_real(const struct tensor *tensor)
{
    return !tensor->is_given || tensor->type <= HMMC_FLOAT32;
}

static bool lay_out(struct walk *walk)
{
    const struct lattice_job *job = walk->job;
    const struct tensor *batch = &job->values, *scores = &job->log_weights[SCORES];
    const struct tensor *moves = &job->log_weights[MOVES], *gradients = job->gradients;
    if (!batch->is_given || !job->log_weights[START].is_given || !moves->is_given ||
        !scores->is_given || scores->n_axes < 2)
        return false;
    size_t n_steps = walk->n_steps = scores->shape[scores->n_axes - 2];
    size_t n = walk->n_states = scores->shape[scores->n_axes - 1], own[] = {n_steps, n, n};
    walk->n_sequences = count_of(batch);
    walk->by_step = moves->n_axes > 2 && moves->shape[moves->n_axes - 3] > 1;
    bool fits = n > 0;
    for (size_t k = 0; k < N_LOG_WEIGHTS; k++) {
        size_t n_own = k == MOVES ? 3 : k == SCORES ? 2 : 1;
        fits = fits && is_real(&job->log_weights[k]) && is_real(&gradients[k]) &&
               is_dense(&gradients[k]) && (!gradients[k].is_given || gradients[SCORES].is_given) &&
               lay_over(&job->log_weights[k], batch, n_own, own + (n_own == 1), &walk->in[k]) &&
               lay_over(&gradients[k], batch, n_own, own + (n_own == 1), &walk->out[k]);
    }
    size_t n_rows = walk->n_sequences * n_steps;
    return fits && is_real(batch) && is_real(&job->weights) && is_dense(&job->states) &&
           (!job->lengths.is_given || !is_real(&job->lengths)) &&
           (!job->tags.is_given || !is_real(&job->tags)) &&
           (!job->mask.is_given || job->mask.type == HMMC_UINT8) &&
           (!gradients[SCORES].is_given || walk->out[SCORES].count == n_rows * n) &&
           (!job->states.is_given ||
            (job->states.type == HMMC_INT32 && count_of(&job->states) == n_rows &&
             !job->tags.is_given && !gradients[SCORES].is_given)) &&
           lay_over(batch, batch, 0, own, &walk->values) &&
           lay_over(&job->lengths, batch, 0, own, &walk->lengths) &&
           lay_over(&job->weights, batch, 0, own, &walk->weights) &&
           lay_over(&job->mask, batch, 1, own, &walk->mask) &&
           lay_over(&job->tags, batch, 1, own, &walk->tags) &&
           lay_over(&job->states, batch, 1, own, &walk->states);
}

static double weight_of(const struct walk *walk, size_t sequence)
{
    return walk->weights.data ? real_at(&walk->weights, place(walk, &walk->weights, sequence)) : 1;
}

static bool are_alike(const struct tensor *a, const struct tensor *b)
{
    bool alike = a->is_given && a->type == b->type && a->n_axes == b->n_axes;
    for (size_t axis = 0; alike && axis < a->n_axes; axis++)
        alike = a->shape[axis] == b->shape[axis] &&
                (a->shape[axis] == 1 || a->strides[axis] == b->strides[axis]);
    return alike;
}

/* The sum or the mean of a batch weighs all sequences alike, and needs no second pass. */
static bool scale_unit_gradients(const struct walk *walk)
{
    const struct tensor *units = walk->job->unit_gradients, *gradients = walk->job->gradients;
    double weight = weight_of(walk, 0);
    bool can = units[SCORES].is_given && gradients[SCORES].is_given && isfinite(weight);
    for (size_t k = 0; k < N_LOG_WEIGHTS; k++)
        can = can && (!gradients[k].is_given || are_alike(&units[k], &gradients[k]));
    for (size_t s = 1; can && s < walk->n_sequences; s++) can = weight_of(walk, s) == weight;
    for (size_t k = 0; can && k < N_LOG_WEIGHTS; k++)
        walk->convert->scale(units[k].data, walk->out[k].count, units[k].type == HMMC_FLOAT32,
                             weight, gradients[k].data);
    return can;
}

/* With many states, arithmetic outweighs memory, and a larger chunk gives threads their shares. */
static size_t choose_capacity(const struct walk *walk)
{
    size_t n = walk->n_states, each = larger(walk->n_steps, 1) * (walk->by_step ? n * n : n);
    size_t wanted = round_up(CACHED_NUMBERS * larger(n * n / 512, 1) / each + 1, FULL_LANES);
    return smaller(smaller(wanted, larger(MOST_NUMBERS / each, 1)), walk->n_sequences);
}

/* Returns the room's numbers, or if that would keep too many, the walk's own. */
static double *take_numbers(struct walk *walk, size_t count)
{
    struct lattice_room *room = walk->job->room;
    if (!room || count > 2 * MOST_NUMBERS) return arena_take(&walk->arena, count, sizeof(double));
    if (room->count < count) {
        arena_free(&room->arena);
        room->numbers = arena_take(&room->arena, count, sizeof(double));
        room->count = room->numbers ? count : 0;
    }
    return room->numbers;
}

static bool allocate(struct walk *walk)
{
    struct arena *arena = &walk->arena;
    struct packed *packed = &walk->packed;
    size_t count = walk->capacity = choose_capacity(walk), n = walk->n_states;
    size_t n_rows = count * walk->n_steps, n_scores = round_up(n_rows * n, FULL_LANES);
    size_t n_moves = round_up((walk->by_step ? n_rows : 1) * n * n, FULL_LANES);
    packed->scores = walk->scores =
        take_numbers(walk, (walk->out[SCORES].data ? 2 : 1) * (n_scores + n_moves));
    if (!walk->scores) return false;
    walk->moves = walk->scores + n_scores;
    if (walk->by_step) packed->step_moves = walk->moves;
    if (walk->out[SCORES].data) packed->score_gradient = walk->moves + n_moves;
    if (walk->out[SCORES].data && walk->out[MOVES].data)
        packed->move_gradient = packed->score_gradient + n_scores;

    walk->members = arena_take(arena, count, sizeof *walk->members);
    walk->steps = arena_take(arena, n_rows, sizeof(size_t));
    walk->edge = arena_take(arena, n, sizeof(double));
    walk->shares = arena_take(arena, count, sizeof(double));
    packed->lengths = walk->lengths_packed = arena_take(arena, count, sizeof(int64_t));
    packed->values = arena_take(arena, count, sizeof(double));
    if (walk->weights.data) packed->weights = walk->shares;
    if (walk->tags.data) packed->labels = walk->labels = arena_take(arena, n_rows, sizeof(int32_t));
    if (walk->states.data) packed->states = arena_take(arena, n_rows, sizeof(int32_t));

    struct lattice_room *room = walk->job->room;
    if (room && !room->workspace) room->workspace = hmmc_workspace_new(KEPT_BYTES);
    packed->workspace = room ? room->workspace : NULL, packed->host = walk->job->host;
    return true;
}

/* Gradients in floats that may be sums of many terms are gathered in doubles: their shadows. */
static void clear_outputs(struct walk *walk)
{
    if (walk->states.data) memset(walk->states.data, -1, walk->states.count * sizeof(int32_t));
    for (size_t k = 0; k < N_LOG_WEIGHTS; k++) {
        struct view *out = &walk->out[k];
        if (!out->data || (k == SCORES && !walk->lengths.data && !walk->mask.data)) continue;
        if (k != SCORES && out->type == HMMC_FLOAT32 && out->count <= MOST_SHADOWED) {
            out->data = arena_zeros(&walk->arena, out->count, sizeof(double));
            out->type = HMMC_FLOAT64;
        } else {
            memset(out->data, 0, out->count * size_of_type(out->type));
        }
    }
}

static void write_shadows(const struct walk *walk)
{
    for (size_t k = 0; k < N_LOG_WEIGHTS; k++) {
        const struct tensor *gradient = &walk->job->gradients[k];
        if (walk->out[k].type != gradient->type)
            walk->convert->write((double *)walk->out[k].data, 1, walk->out[k].count, 1, false,
                                 (struct strided){gradient->data, true, 0, 1});
    }
}

static void write_value(const struct walk *walk, size_t sequence, double value)
{
    void *at = address_of(&walk->values, place(walk, &walk->values, sequence));
    if (walk->values.type == HMMC_FLOAT32)
        *(float *)at = (float)value;
    else
        *(double *)at = value;
}

/* How many of the `count` steps follow the first without a gap. */
static size_t run_length(const size_t *steps, size_t count)
{
    if (steps[count - 1] - steps[0] == count - 1) return count;
    size_t length = 1;
    while (steps[length] == steps[0] + length) length++;
    return length;
}

/* Lists the steps that count, with their tags, at the end of the chunk. */
static hmmc_status find_steps(struct walk *walk, size_t sequence, size_t *count)
{
    const struct view *lengths = &walk->lengths, *mask = &walk->mask, *tags = &walk->tags;
    size_t *steps = walk->steps + walk->packed.n_rows, found = 0;
    long long length = lengths->data ? integer_at(lengths, place(walk, lengths, sequence))
                                     : (long long)walk->n_steps;
    if (length < 0 || (size_t)length > walk->n_steps) {
        snprintf(walk->job->message, sizeof walk->job->message,
                 "lengths[%zu] is %lld, but must be from 0 to the %zu steps of log_scores",
                 sequence, length, walk->n_steps);
        return HMMC_BAD_PARAMETER;
    }
    const char *is_on = mask->data ? address_of(mask, place(walk, mask, sequence)) : "\1";
    for (ptrdiff_t t = 0, stride = mask->strides[0]; t < length; t++) {
        steps[found] = (size_t)t;
        found += is_on[t * stride] != 0;
    }
    *count = found;
    ptrdiff_t first = place(walk, tags, sequence);
    for (size_t k = 0; tags->data && k < found; k++) {
        long long tag = integer_at(tags, first + (ptrdiff_t)steps[k] * tags->strides[0]);
        walk->labels[walk->packed.n_rows + k] = (int32_t)tag;
        if (tag >= 0 && (size_t)tag < walk->n_states) continue;
        snprintf(walk->job->message, sizeof walk->job->message,
                 "the tag at step %zu of sequence %zu is %lld, but must be from 0 to %zu unless "
                 "the mask leaves that step out",
                 steps[k], sequence, tag, walk->n_states - 1);
        return HMMC_BAD_PARAMETER;
    }
    return HMMC_OK;
}

static void add_edge(struct walk *walk, enum log_weight which, size_t sequence, double *row)
{
    const struct view *in = &walk->in[which];
    if (!in->data) return;
    walk->convert->read(rows_of(in, place(walk, in, sequence), -1), 1, walk->n_states, walk->edge);
    for (size_t i = 0; i < walk->n_states; i++) row[i] += walk->edge[i];
}

/* Takes its largest number off each row that is too large for the engine. Returns their sum. */
static double lower_rows(double *rows, size_t n_rows, size_t width)
{
    double offset = 0;
    for (size_t row = 0; row < n_rows; row++, rows += width) {
        double top = 0;
        for (size_t k = 0; k < width; k++) top = fmax(top, rows[k]);
        if (top < HMMC_MAX_WEIGHT) continue;
        for (size_t k = 0; k < width; k++) rows[k] -= top;
        offset += top;
    }
    return offset;
}

static void check_rows(struct walk *walk, struct member *member, double *rows, size_t n_rows,
                       size_t width)
{
    if (walk->convert->all_below(rows, n_rows * width, HMMC_MAX_WEIGHT)) return;
    if (walk->convert->all_below(rows, n_rows * width, INFINITY)) {
        member->offset += lower_rows(rows, n_rows, width);
    } else {
        member->is_spoiled = true;
        memset(rows, 0, n_rows * width * sizeof(double));
    }
}

static void pack(struct walk *walk, size_t sequence, size_t length)
{
    struct packed *packed = &walk->packed;
    struct member *member = &walk->members[packed->n_sequences];
    size_t n = walk->n_states, *steps = walk->steps + packed->n_rows;
    double *scores = walk->scores + packed->n_rows * n;
    *member = (struct member){sequence, weight_of(walk, sequence), 0, walk->is_chain_spoiled};

    const struct view *in = &walk->in[SCORES];
    ptrdiff_t first = place(walk, in, sequence);
    for (size_t k = 0, run; k < length; k += run) {
        run = run_length(steps + k, length - k);
        walk->convert->read(rows_of(in, first + (ptrdiff_t)steps[k] * in->strides[0], 0), run, n,
                            scores + k * n);
    }
    add_edge(walk, START, sequence, scores);
    add_edge(walk, END, sequence, scores + (length - 1) * n);
    check_rows(walk, member, scores, length, n);
    if (walk->by_step) {
        double *moves = walk->moves + packed->n_rows * n * n;
        in = &walk->in[MOVES], first = place(walk, in, sequence);
        memset(moves, 0, n * n * sizeof(double));
        for (size_t k = 1; k < length; k++)
            walk->convert->read(rows_of(in, first + (ptrdiff_t)steps[k] * in->strides[0], 1), n, n,
                                moves + k * n * n);
        check_rows(walk, member, moves, length, n * n);
    }
    walk->shares[packed->n_sequences] = isfinite(member->weight) ? member->weight : 0;
    walk->lengths_packed[packed->n_sequences++] = (int64_t)length;
    packed->n_rows += length;
}

static void add_to(const struct walk *walk, enum log_weight which, size_t sequence, size_t step,
                   const double *from, double scale)
{
    const struct view *out = &walk->out[which];
    if (!out->data) return;
    ptrdiff_t offset = place(walk, out, sequence) + (ptrdiff_t)step * out->strides[0];
    walk->convert->write(from, which == MOVES ? walk->n_states : 1, walk->n_states, scale, true,
                         rows_of(out, offset, which == MOVES ? 1 : -1));
}

static void unpack_gradients(const struct walk *walk, size_t sequence, size_t row, size_t length,
                             double scale)
{
    const struct view *out = &walk->out[SCORES];
    const size_t n = walk->n_states, *steps = walk->steps + row;
    const double *scores = walk->packed.score_gradient + row * n;
    ptrdiff_t first = place(walk, out, sequence);
    for (size_t k = 0, run; k < length; k += run) {
        run = run_length(steps + k, length - k);
        walk->convert->write(scores + k * n, run, n, scale, false,
                             rows_of(out, first + (ptrdiff_t)steps[k] * out->strides[0], 0));
    }
    add_to(walk, START, sequence, 0, scores, scale);
    add_to(walk, END, sequence, 0, scores + (length - 1) * n, scale);
    for (size_t k = 1; walk->by_step && walk->out[MOVES].data && k < length; k++)
        add_to(walk, MOVES, sequence, steps[k], walk->packed.move_gradient + (row + k) * n * n,
               scale);
}

static void unpack_states(const struct walk *walk, const struct member *member, size_t row,
                          size_t length)
{
    int32_t *states = address_of(&walk->states, place(walk, &walk->states, member->sequence));
    for (size_t k = row; k < row + length; k++)
        states[(ptrdiff_t)walk->steps[k] * walk->states.strides[0]] =
            member->is_spoiled ? -2 : walk->packed.states[k];
}

/* The engine takes weights in [-1, 1]. Returns the divisor. */
static double normalise(double *weights, size_t count)
{
    double heaviest = 0;
    for (size_t s = 0; s < count; s++) heaviest = fmax(heaviest, fabs(weights[s]));
    for (size_t s = 0; heaviest > 0 && s < count; s++) weights[s] /= heaviest;
    return heaviest;
}

static hmmc_status run_chunk(struct walk *walk)
{
    struct packed *packed = &walk->packed;
    if (!packed->n_sequences) return HMMC_OK;
    const hmmc_host *host = packed->host;
    bool is_summed = packed->move_gradient && !walk->by_step;
    if (is_summed)
        memset(packed->move_gradient, 0, walk->n_states * walk->n_states * sizeof(double));
    double heaviest = normalise(walk->shares, packed->n_sequences);
    hmmc_status status = hmmc_run_packed(&walk->chain, packed);
    if (status) return status;

    double sign = packed->labels ? -1 : 1, summed_scale = sign * heaviest;
    for (size_t s = 0, row = 0; s < packed->n_sequences; row += (size_t)packed->lengths[s++]) {
        const struct member *member = &walk->members[s];
        double value = sign * packed->values[s];
        double scale = member->is_spoiled ? NAN : value == -INFINITY ? 0 : sign * member->weight;
        if (!packed->labels && value > -INFINITY) value += member->offset;
        if (!isfinite(scale)) summed_scale = NAN;
        write_value(walk, member->sequence, member->is_spoiled ? NAN : value);
        if (packed->states) unpack_states(walk, member, row, (size_t)packed->lengths[s]);
        if (packed->score_gradient)
            unpack_gradients(walk, member->sequence, row, (size_t)packed->lengths[s], scale);
    }
    if (is_summed)
        add_to(walk, MOVES, walk->members[0].sequence, 0, packed->move_gradient, summed_scale);

    /* The engine asks only within a long job, and a chunk may be short. */
    double n = (double)walk->n_states;
    walk->cycles += (double)packed->n_rows * n * (10 + n / 4);
    packed->n_sequences = packed->n_rows = 0;
    if (walk->cycles < POLL_CYCLES || !host || !host->should_stop) return HMMC_OK;
    walk->cycles = 0;
    return host->should_stop(host->context) ? HMMC_STOPPED : HMMC_OK;
}

/* Ends the chunk unless this sequence shares its chain, and its sum of move gradients. */
static hmmc_status make_room(struct walk *walk, size_t sequence)
{
    const struct view *in = &walk->in[MOVES], *out = &walk->out[MOVES];
    size_t n = walk->n_states, count = walk->packed.n_sequences;
    ptrdiff_t offset = walk->by_step ? 0 : place(walk, in, sequence);
    bool is_same = walk->has_chain && offset == walk->chain_offset;
    bool joins = is_same && count < walk->capacity &&
                 (walk->by_step || !count ||
                  place(walk, out, sequence) == place(walk, out, walk->members[0].sequence));
    hmmc_status status = joins ? HMMC_OK : run_chunk(walk);
    if (status || is_same) return status;
    if (!walk->by_step) {
        memset(walk->moves, 0, n * n * sizeof(double));
        if (in->data) walk->convert->read(rows_of(in, offset, 1), n, n, walk->moves);
        walk->is_chain_spoiled = !walk->convert->all_below(walk->moves, n * n, INFINITY);
        if (walk->is_chain_spoiled) memset(walk->moves, 0, n * n * sizeof(double));
    }
    hmmc_close_chain(&walk->chain);
    walk->has_chain = true, walk->chain_offset = offset;
    return hmmc_open_chain(&walk->chain, n, walk->by_step ? NULL : walk->moves, walk->job->isa);
}

static hmmc_status run_all(struct walk *walk)
{
    for (size_t sequence = 0, length; sequence < walk->n_sequences; sequence++) {
        hmmc_status status = make_room(walk, sequence);
        if (!status) status = find_steps(walk, sequence, &length);
        if (status) return status;
        if (length)
            pack(walk, sequence, length);
        else
            write_value(walk, sequence, 0);
    }
    return run_chunk(walk);
}

hmmc_status hmmc_run_lattice(struct lattice_job *job)
{
    struct walk walk = {.job = job};
    if (!hmmc_has_isa(job->isa) || !lay_out(&walk)) return HMMC_BAD_ARGUMENT;
    if (walk.n_states > HMMC_MAX_DENSE_STATES || walk.n_steps > MOST_STEPS) return HMMC_TOO_LARGE;
    walk.convert = KERNEL_FOR(job->isa == HMMC_ISA_BEST ? hmmc_best_isa() : job->isa, converter);
    if (scale_unit_gradients(&walk)) return HMMC_OK;

    bool has_memory = allocate(&walk);
    clear_outputs(&walk);
    hmmc_status status = has_memory && !walk.arena.failed ? run_all(&walk) : HMMC_NO_MEMORY;
    if (!status) write_shadows(&walk);
    hmmc_close_chain(&walk.chain);
    arena_free(&walk.arena);
    return status;
}

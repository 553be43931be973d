/* Online Viterbi. The best paths into the current states form a tree. A state on no path is
 * dropped, and so in turn is a parent left with no children, which costs O(N) a step in all. Where
 * the oldest step has one state left, no later row can change it. */
#include <math.h>

#include "online.h"

#define DROPPED (-1)

void hmmc_decoder_restart(struct decoder *decoder, int32_t last)
{
    hmmc_filter *stream = decoder->stream;
    decoder->last = last;
    decoder->count = 0;
    stream->stepper->open_paths(stream);
    if (last < 0) return;
    for (size_t i = 0; i < stream->model->n_states; i++) stream->belief[i] = -INFINITY;
    stream->belief[last] = 0;
    stream->is_prediction = false;
}

void hmmc_decoder_free(struct decoder *decoder) { arena_free(&decoder->arena); }

static double *inputs_of(const struct decoder *decoder, size_t step)
{
    return decoder->inputs + step * decoder->stream->model->n_inputs;
}

/* Moves the undecided steps to the front of arrays that are at least half free. */
static bool make_room(struct decoder *decoder)
{
    struct decoder old = *decoder;
    size_t width = old.width, size = old.count * width, offset = old.first * width;
    size_t input_bytes = old.stream->model->n_inputs * sizeof(double);
    if (old.count >= old.capacity / 2) {
        struct decoder grown = old;
        grown.arena = (struct arena){0};
        grown.capacity = larger(2 * old.capacity, 16);
        grown.scores = arena_zeros(&grown.arena, grown.capacity, width * sizeof(double));
        grown.inputs = arena_take(&grown.arena, grown.capacity, input_bytes);
        grown.parents = arena_take(&grown.arena, grown.capacity, width * sizeof(int32_t));
        grown.children = arena_take(&grown.arena, grown.capacity, width * sizeof(int32_t));
        grown.n_alive = arena_take(&grown.arena, grown.capacity, sizeof(int32_t));
        grown.decided = arena_take(&grown.arena, grown.capacity, sizeof(int32_t));
        if (grown.arena.failed) {
            arena_free(&grown.arena);
            return false;
        }
        *decoder = grown;
    }
    if (size) {
        memmove(decoder->scores, old.scores + offset, size * sizeof(double));
        memmove(decoder->inputs, inputs_of(&old, old.first), old.count * input_bytes);
        memmove(decoder->parents, old.parents + offset, size * sizeof(int32_t));
        memmove(decoder->children, old.children + offset, size * sizeof(int32_t));
        memmove(decoder->n_alive, old.n_alive + old.first, old.count * sizeof(int32_t));
    }
    if (decoder->capacity != old.capacity) arena_free(&old.arena);
    decoder->first = 0;
    return true;
}

/* Drops a state that has no children, and the ancestors that only it kept. */
static void drop(struct decoder *decoder, size_t step, size_t state)
{
    for (;;) {
        size_t place = step * decoder->width + state;
        decoder->children[place] = DROPPED;
        decoder->n_alive[step]--;
        if (step-- == decoder->first) return;
        state = (size_t)decoder->parents[place];
        if (--decoder->children[step * decoder->width + state]) return;
    }
}

static void decide_oldest(struct decoder *decoder, int32_t state)
{
    decoder->decided[decoder->n_decided++] = decoder->last = state;
    decoder->first++;
    decoder->count--;
}

static void decide_what_is_certain(struct decoder *decoder)
{
    while (decoder->count && decoder->n_alive[decoder->first] == 1) {
        const int32_t *children = decoder->children + decoder->first * decoder->width;
        int32_t state = 0;
        while (children[state] == DROPPED) state++;
        decide_oldest(decoder, state);
    }
}

/* Adds the step after the newest, whose scores are in place and whose move is set. */
static bool grow(struct decoder *decoder)
{
    hmmc_filter *stream = decoder->stream;
    size_t n = stream->model->n_states, step = decoder->first + decoder->count;
    size_t place = step * decoder->width;
    int32_t *parents = decoder->parents + place, *children = decoder->children + place, n_alive = 0;
    if (!stream->stepper->extend_paths(stream, decoder->scores + place, parents)) return false;

    int32_t *before = decoder->count++ ? children - decoder->width : NULL;
    for (size_t j = 0; j < n; j++) {
        bool alive = stream->belief[j] > -INFINITY;
        children[j] = alive ? 0 : DROPPED;
        n_alive += alive;
        if (alive && before) before[parents[j]]++;
    }
    decoder->n_alive[step] = n_alive;
    for (size_t i = 0; before && i < n; i++)
        if (before[i] == 0) drop(decoder, step - 1, i);
    decide_what_is_certain(decoder);
    return true;
}

/* Decides the oldest step as the best path so far has it, then finds the best paths from there.
 * Merely dropping the paths that disagree could lose states that are still within reach. */
static void force_oldest(struct decoder *decoder)
{
    int32_t state = (int32_t)decoder->stream->stepper->best_path(decoder->stream, false);
    for (size_t step = decoder->first + decoder->count - 1; step > decoder->first; step--)
        state = decoder->parents[step * decoder->width + (size_t)state];
    decide_oldest(decoder, state);
    size_t count = decoder->count;
    hmmc_decoder_restart(decoder, state);
    while (count--) {
        hmmc_filter *stream = decoder->stream;
        if (stream->model->source)
            stream->stepper->drive(stream, inputs_of(decoder, decoder->first + decoder->count));
        grow(decoder);
    }
}

hmmc_status hmmc_decoder_update(struct decoder *decoder, const double *row, const double *scores)
{
    hmmc_filter *stream = decoder->stream;
    decoder->n_decided = 0;
    if (decoder->first + decoder->count == decoder->capacity && !make_room(decoder))
        return HMMC_NO_MEMORY;
    size_t step = decoder->first + decoder->count, n_inputs = stream->model->n_inputs;
    double *own = decoder->scores + step * decoder->width;
    if (!row)
        memcpy(own, scores, stream->model->n_states * sizeof(double));
    else if (!stream->stepper->score(stream, row + n_inputs, own))
        return HMMC_BAD_OBSERVATION;
    if (stream->model->source) {
        if ((row || !n_inputs) && stream->stepper->drive(stream, row)) return HMMC_BAD_INPUT;
        memcpy(inputs_of(decoder, step), stream->inputs, n_inputs * sizeof(double));
    }
    if (!grow(decoder)) return HMMC_IMPOSSIBLE;
    if (decoder->count > decoder->max_lag) force_oldest(decoder);
    stream->n_steps++;
    return HMMC_OK;
}

hmmc_status hmmc_decoder_finish(struct decoder *decoder)
{
    hmmc_filter *stream = decoder->stream;
    decoder->n_decided = 0;
    if (stream->is_prediction) return HMMC_OK;
    ptrdiff_t best = stream->stepper->best_path(stream, true);
    if (best < 0) return HMMC_IMPOSSIBLE;
    size_t step = decoder->first + decoder->count - 1;
    for (size_t i = 0; decoder->count && i < stream->model->n_states; i++)
        if (i != (size_t)best && decoder->children[step * decoder->width + i] == 0)
            drop(decoder, step, i);
    decide_what_is_certain(decoder);
    hmmc_decoder_restart(decoder, -1);
    stream->n_steps = 0;
    return HMMC_OK;
}

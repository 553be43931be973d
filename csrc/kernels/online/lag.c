/* Smoothing a few steps back from a stream's belief:
 *
 *     posterior before = alpha * (A @ (posterior after / predicted))
 *
 * A link keeps one step's alpha and 1 / predicted: SCALED if its move was certified, else WIDE. It
 * is four padded planes of doubles, the inputs of its move, and then which kind it is. The
 * posteriors are plain doubles, since each step only shares them out, and so cannot magnify what
 * underflow loses. */
#include "stream.h"

enum { ALPHA = 0, INVERSE = 2, INPUTS = 4 };

INLINE size_t link_plane(struct shape shape) { return round_up(shape.n_states, PANEL); }

INLINE num read_link(enum number number, struct shape shape, const double *link, size_t part,
                     size_t v)
{
    const double *place = link + part * link_plane(shape) + v * LANES;
    return (num){vload(place), number == WIDE ? vload(place + link_plane(shape)) : vzero()};
}

INLINE void write_link(enum number number, struct shape shape, const vec *alpha,
                       const vec *predicted, double *link)
{
    size_t plane = link_plane(shape);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num parts[] = {get(number, shape, alpha, v),
                       inverse(number, get(number, shape, predicted, v))};
        UNROLL_FOR (size_t k = 0; k < 2; k++) {
            vstore(link + k * INVERSE * plane + v * LANES, parts[k].value);
            if (number == WIDE)
                vstore(link + (k * INVERSE + 1) * plane + v * LANES, parts[k].exponent);
        }
    }
}

/* The link from the next row back to the belief's. */
void KERNEL(link)(hmmc_filter *filter, double *link)
{
    struct stream *stream = stream_of(filter);
    size_t n_inputs = filter->model->n_inputs;
    double *inputs = link + INPUTS * link_plane(stream->shape);
    bool is_scaled = move_scaled((struct mode){WIDE, STATES, 0}, stream, stream->belief,
                                 stream->scaled, stream->predicted);
    for (size_t d = 0; d < n_inputs; d++) inputs[d] = filter->inputs[d];
    inputs[n_inputs] = is_scaled ? SCALED : WIDE;
    if (is_scaled) {
        write_link(SCALED, stream->shape, stream->scaled, stream->predicted, link);
    } else {
        move_wide(stream, stream->belief);
        write_link(WIDE, stream->shape, stream->belief, stream->predicted, link);
    }
}

INLINE void step_back(struct mode mode, struct stream *stream, struct shape shape,
                      const double *link, vec *posterior)
{
    const enum number number = mode.number;
    vec ratio_registers[MAX_FIXED], *ratio = mode.fixed ? ratio_registers : stream->scaled;
    vec beta_registers[MAX_FIXED], *beta = mode.fixed ? beta_registers : stream->predicted;
    for (size_t v = 0; v < shape.n_vectors; v++)
        put(number, shape, ratio, v,
            times(number, from_double(number, posterior[v]),
                  read_link(number, shape, link, INVERSE, v)));
    if (varies(mode, stream)) {
        KERNEL(fill_table_from)(stream, link + INPUTS * link_plane(shape), number);
        struct move move = KERNEL(next_move)(stream, number);
        move.model->source->form->backward(&move, ratio, beta);
    } else {
        advance(mode, stream->advance[number], &stream->head.model->transitions.outgoing,
                &stream->shape, ratio, beta, NULL);
    }
    for (size_t v = 0; v < shape.n_vectors; v++)
        posterior[v] = to_double(number, times(number, read_link(number, shape, link, ALPHA, v),
                                               get(number, shape, beta, v)));
}

INLINE void walk_back(struct mode mode, struct stream *stream, const double *links, size_t n_links,
                      size_t newest, size_t count, bool keeps_all, double *probs)
{
    const struct shape shape = shape_in(mode, stream->shape);
    const size_t size = hmmc_link_size(stream->head.model);
    vec registers[MAX_FIXED], *posterior = mode.fixed ? registers : stream->spread;
    if (mode.fixed) copy_numbers(SCALED, shape, stream->spread, posterior);
    for (; count; count--, newest = (newest ? newest : n_links) - 1) {
        const double *link = links + newest * size;
        if (keeps_all) write_plane(shape, posterior, probs + count * shape.n_states);
        if (link[size - 1] == SCALED)
            step_back(mode, stream, shape, link, posterior);
        else
            step_back((struct mode){WIDE, STATES, 0}, stream, shape, link, posterior);
    }
    write_plane(shape, posterior, probs);
}

bool KERNEL(look_back)(hmmc_filter *filter, const double *links, size_t n_links, size_t newest,
               size_t count, bool closes, bool keeps_all, double *probs)
{
    struct stream *stream = stream_of(filter);
    const struct shape shape = stream->shape;
    const vec *last = closes ? stream->alpha : stream->belief;
    for (size_t v = 0; closes && v < shape.n_vectors; v++)
        put(WIDE, shape, stream->alpha, v,
            times(WIDE, get(WIDE, shape, stream->belief, v),
                  from_double(WIDE, vload(filter->model->end + v * LANES))));
    if (!normalise_belief(STATES, shape, last, stream->spread)) return false;
    const struct mode small = {SCALED, STATES, count ? stream->mode.fixed : 0};
    WITH_SIZE(walk_back, SCALED, small, stream, links, n_links, newest, count, keeps_all, probs);
    return true;
}

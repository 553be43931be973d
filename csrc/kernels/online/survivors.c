/* One step of Viterbi's recursion, with each state's best predecessor. The belief holds MAX_PLUS
 * numbers. Their sums are exact, so the paths are those of traceback.c. */
#include "stream.h"

static const struct mode max_plus = {MAX_PLUS, STATES, 0};

bool KERNEL(score_row)(hmmc_filter *filter, const double *row, double *scores)
{
    return score_states(stream_of(filter), stream_of(filter)->shape, row, (vec *)scores);
}

void KERNEL(open_paths)(hmmc_filter *filter)
{
    struct stream *stream = stream_of(filter);
    for (size_t v = 0; v < stream->shape.n_vectors; v++)
        stream->belief[v] = on_grid(vload(filter->model->log_start + v * LANES));
    filter->is_prediction = stream->finds_paths = true;
}

static const vec *predicted_scores(struct stream *stream)
{
    if (stream->head.is_prediction) return stream->belief;
    move_forward(max_plus, stream, stream->belief, stream->predicted);
    return stream->predicted;
}

void KERNEL(predict_paths)(hmmc_filter *filter, double *belief)
{
    write_plane(stream_of(filter)->shape, predicted_scores(stream_of(filter)), belief);
}

/* Each state's lowest neighbour among those whose term equals its predicted score. */
INLINE void find_parents(enum structure structure, const struct stream *stream, int32_t *parents)
{
    const struct moves moves = stream->head.model->transitions.log_incoming;
    const struct shape shape = stream->shape;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        struct terms terms = terms_of(structure, STATES, &moves, shape.n_states, v);
        vec best = stream->predicted[v], lowest = vsplat((double)shape.n_states);
        for (size_t k = terms.first; k < terms.stop; k++) {
            vec term = term_neighbour(structure, STATES, &moves, terms, k, stream->belief) +
                       term_weight(structure, STATES, terms, k);
            vec state = term_neighbour(structure, STATES, &moves, terms, k, stream->state_numbers);
            lowest = vselect(vequal(term, best), vmin(state, lowest), lowest);
        }
        UNROLL_FOR (size_t l = 0; l < LANES; l++)
            parents[v * LANES + l] = (int32_t)vlane(lowest, l);
    }
}

bool KERNEL(extend_paths)(hmmc_filter *filter, const double *scores, int32_t *parents)
{
    struct stream *stream = stream_of(filter);
    const struct shape shape = stream->shape;
    vec shift, top = observe_near_zero(max_plus, shape, predicted_scores(stream),
                                       (const vec *)scores, stream->alpha, &shift);
    if (vany(vequal(top, vsplat(-INFINITY)))) return false;
    if (!filter->is_prediction && filter->model->source)
        for (size_t j = 0; j < shape.n_states; j++)
            parents[j] = (int32_t)((const double *)stream->table.choices)[j];
    else if (!filter->is_prediction)
        switch (filter->model->transitions.structure) {
        case DENSE: find_parents(DENSE, stream, parents); break;
        case BANDED: find_parents(BANDED, stream, parents); break;
        case SCATTERED: find_parents(SCATTERED, stream, parents);
        }
    for (size_t v = 0; v < shape.n_vectors; v++) stream->belief[v] = stream->alpha[v] - top;
    filter->is_prediction = false;
    return true;
}

ptrdiff_t KERNEL(best_path)(hmmc_filter *filter, bool closes)
{
    struct stream *stream = stream_of(filter);
    struct best best = no_best();
    for (size_t v = 0; v < stream->shape.n_vectors; v++) {
        vec end = closes ? on_grid(vload(filter->model->log_end + v * LANES)) : vzero();
        offer(STATES, &best, v, stream->belief[v] + end);
    }
    return vall(vequal(best.value, vsplat(-INFINITY))) ? -1 : (ptrdiff_t)best_of_lanes(best);
}

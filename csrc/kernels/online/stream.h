/* One step of a stream: predict from the belief, score the row, and take it in.
 *
 * The belief stays WIDE, since that costs one observation no more than exp does. Only the move is
 * worth doing in SCALED numbers. It is certified as in forward.c, and else done again in WIDE. */
#ifndef HMMC_KERNELS_ONLINE_STREAM_H
#define HMMC_KERNELS_ONLINE_STREAM_H

#include "kernels/transitions/advance.h"
#include "kernels/families/family.h"
#include "kernels/recursions/observe.h"
#include "kernels/transitions/form.h"
#include "online.h"

/* The next move's table of weights, if the transitions vary. */
struct table {
    vec *inputs, *by_lane, *scratch;
    double *weights; /* as the form reads them */
    vec *choices;    /* of the latest max-plus move */
    vec level;
    struct bounds bounds;
    unsigned ignored; /* the lanes with no move */
    bool are_logs;
};

struct stream {
    hmmc_filter head;
    struct mode mode;
    struct shape shape;
    advance_fn *advance[3]; /* by kind of number */
    double least_level;     /* from a state at this level or above, no move falls below FLOOR */
    bool may_scale;
    bool finds_paths; /* the belief holds MAX_PLUS numbers */
    struct table table;

    /* Numbers over states. All but the belief are scratch. */
    vec *belief, *scaled, *predicted, *alpha;
    vec *state_numbers; /* 0, 1, 2, ... */

    vec *observation, *scores, *factor_scores, *family_scratch;
    vec *spread;  /* the scores by state */
    vec *records; /* STRETCHES only */

    /* Kept ready: put together anew and then copied whole, it would wait for the step before. */
    struct observed observed;
};

/* table.c. `fill_table` reads table.inputs, and returns false if they are bad. */
bool KERNEL(fill_table)(struct stream *, enum number);
bool KERNEL(fill_table_from)(struct stream *, const double *inputs, enum number);
hmmc_status KERNEL(drive)(hmmc_filter *, const double *inputs);
struct move KERNEL(next_move)(struct stream *, enum number);

/* filter.c */
void KERNEL(choose_step)(struct stream *);
void KERNEL(predict)(hmmc_filter *, double *belief);
hmmc_status KERNEL(step_bank)(hmmc_filter *, struct bank_step *);
void KERNEL(bank_probs)(hmmc_filter *, const double *records, size_t count, double *probs);

/* lag.c */
void KERNEL(link)(hmmc_filter *, double *link);
bool KERNEL(
    look_back)(hmmc_filter *, const double *links, size_t n_links, size_t newest, size_t count,
               bool closes, bool keeps_all, double *probs);

/* survivors.c */
bool KERNEL(score_row)(hmmc_filter *, const double *row, double *scores);
void KERNEL(open_paths)(hmmc_filter *);
bool KERNEL(extend_paths)(hmmc_filter *, const double *scores, int32_t *parents);
void KERNEL(predict_paths)(hmmc_filter *, double *belief);
ptrdiff_t KERNEL(best_path)(hmmc_filter *, bool closes);

INLINE struct stream *stream_of(hmmc_filter *filter) { return (struct stream *)filter; }

INLINE struct mode with_number(struct mode mode, enum number number)
{
    return (struct mode){number, mode.layout, mode.fixed};
}

INLINE bool varies(struct mode mode, const struct stream *stream)
{
    return !mode.fixed && stream->head.model->source;
}

/* to = from @ the next move's matrix. */
INLINE void move_forward(struct mode mode, struct stream *stream, const vec *from, vec *to)
{
    const hmmc_model *model = stream->head.model;
    const struct transitions *all = &model->transitions;
    if (varies(mode, stream)) {
        struct move move = KERNEL(next_move)(stream, mode.number);
        if (mode.number == MAX_PLUS)
            model->source->form->choose(&move, from, to, stream->table.choices);
        else
            model->source->form->forward(&move, from, to);
        return;
    }
    advance(mode, stream->advance[mode.number],
            mode.number == MAX_PLUS ? &all->log_incoming : &all->incoming, &stream->shape, from, to,
            NULL);
}

/* Scores stream->observation by column. */
INLINE bool score_observation(struct stream *stream)
{
    const hmmc_model *model = stream->head.model;
    if (model->n_factors == 1)
        return model->factors->family->score(model->factors, stream->observed, stream->scores);
    return KERNEL(score_factors)(model, stream->observed, stream->scores, stream->factor_scores);
}

/* One row's log densities by state, in the STATES layout. False at a bad observation. */
INLINE bool score_states(struct stream *stream, struct shape shape, const double *row,
                         vec *by_state)
{
    const hmmc_model *model = stream->head.model;
    const struct factor *factor = model->factors;
    const int32_t *columns = model->columns;
    const struct family *family = factor->family;
    if (model->n_factors == 1 && (family->score_row || family->point_to_rows)) {
        const double *scores = (const double *)stream->scores;
        if (family->score_row
                ? !family->score_row(factor, row, stream->scores)
                : !family->point_to_rows(factor, row, 1, false, (double *)stream->scores, &scores))
            return false;
        for (size_t v = 0; v < shape.n_vectors; v++)
            by_state[v] =
                columns ? vgather(scores, columns + v * LANES) : vload(scores + v * LANES);
        return true;
    }
    /* With the row in every lane, each state takes its own lane of its column's score. */
    for (size_t d = 0; d < model->n_features; d++) stream->observation[d] = vsplat(row[d]);
    if (!score_observation(stream)) return false;
    const vec *scores = stream->scores;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        size_t i = v * LANES;
        vec own = scores[columns ? (size_t)columns[i] : i];
        UNROLL_FOR (size_t l = 1; l < LANES; l++)
            if (i + l < shape.n_states)
                own = vselect(vmask_of(1u << l), scores[columns ? (size_t)columns[i + l] : i + l],
                              own);
        by_state[v] = own;
    }
    return true;
}

/* Whether every state is either impossible or so high that nothing it leads to is below FLOOR. */
INLINE bool is_level(vec least_level, struct shape shape, const vec *belief)
{
    vmask low = vmask_of(0);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        vec level = belief[shape.plane + v];
        low |= vless(level, least_level) & vless(vsplat(-INFINITY), level);
    }
    return !vany(low);
}

/* scaled = belief * 2^SCALE, and predicted = its move. Returns whether that is certified. */
INLINE bool move_scaled(struct mode mode, struct stream *stream, const vec *belief, vec *scaled,
                        vec *predicted)
{
    const struct shape shape = shape_in(mode, stream->shape);
    for (size_t v = 0; v < shape.n_vectors; v++)
        scaled[v] = vscale(belief[v], belief[shape.plane + v] + SCALE);
    move_forward(with_number(mode, SCALED), stream, scaled, predicted);
    vec least = least_predicted(mode, shape, predicted, vbits(vzero()), padding_of(shape),
                                vsplat(INFINITY));
    if (RARELY(!stream->may_scale)) return false;
    vec least_level = vsplat(stream->least_level);
    if (varies(mode, stream)) {
        vec growth = stream->table.bounds.growth * stream->head.model->transitions.most_growth;
        if (vany(vless(vsplat(MOST_SCALED_GROWTH), growth))) return false;
        least_level -= stream->table.bounds.least_log * LOG2_E;
    }
    return !RARELY(vany(vless(least, vsplat(FLOOR)))) || is_level(least_level, shape, belief);
}

/* Leaves the move of `belief` in stream->predicted. */
INLINE void move_wide(struct stream *stream, const vec *belief)
{
    move_forward((struct mode){WIDE, stream->mode.layout, 0}, stream, belief, stream->predicted);
}

/* WIDE numbers as probabilities. False if they are all 0 in some lane. */
INLINE bool normalise_belief(enum layout layout, struct shape shape, const vec *belief, vec *probs)
{
    num total = total_of((struct mode){WIDE, layout, 0}, shape, belief),
        scale = inverse(WIDE, total);
    for (size_t v = 0; v < shape.n_vectors; v++)
        probs[v] = to_double(WIDE, times(WIDE, get(WIDE, shape, belief, v), scale));
    return !vany(is_zero(WIDE, total));
}

/* Copies a plane of the STATES layout to N plain doubles. */
INLINE void write_plane(struct shape shape, const vec *plane, double *to)
{
    size_t whole = shape.n_vectors - 1;
    for (size_t v = 0; v < whole; v++) vstore(to + v * LANES, plane[v]);
    vstore_first(to + whole * LANES, plane[whole], shape.n_states - whole * LANES);
}

#endif

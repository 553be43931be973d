/* What happens where a piece or its core begins or ends: beliefs and backward messages are read and
 * written, log likelihoods are taken, and the backward recursion is given its first vector. */
#include "batch.h"

/* Copies between one lane and a plain array of `planes` times N doubles. */
static void set_lane(const struct batch *batch, vec *numbers, size_t planes, size_t lane,
                     const double *from)
{
    for (size_t p = 0; p < planes; p++) {
        double *plane = (double *)(numbers + p * batch->shape.plane);
        for (size_t i = 0; i < batch->shape.n_states; i++)
            plane[place_of(batch->mode.layout, i, lane)] = *from++;
    }
}

static void get_lane(const struct batch *batch, const vec *numbers, size_t planes, size_t lane,
                     double *to)
{
    for (size_t p = 0; p < planes; p++) {
        const double *plane = (const double *)(numbers + p * batch->shape.plane);
        for (size_t i = 0; i < batch->shape.n_states; i++)
            *to++ = plane[place_of(batch->mode.layout, i, lane)];
    }
}

static size_t planes_of_belief(struct mode mode) { return mode.number == MAX_PLUS ? 1 : 2; }

/* Each lane's first predicted vector, as WIDE or MAX_PLUS numbers: the start weights, the belief
 * that the piece was given, or a flat guess to warm up from. */
static void read_entries(struct batch *batch, enum number number, vec *numbers)
{
    struct shape shape = batch->shape;
    enum layout layout = batch->mode.layout;
    const double *start = number == MAX_PLUS ? batch->model->log_start : batch->model->start;
    vmask guessed = vless(vzero(), batch->core_begin);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        vec weights = shared_vector(layout, start, v);
        vec states = layout == STATES ? lane_numbers() + (double)(v * LANES) : vzero();
        vmask flat = guessed & vless(states, vsplat((double)shape.n_states));
        weights = vselect(flat, vsplat(1), number == MAX_PLUS ? on_grid(weights) : weights);
        put(number, shape, numbers, v, from_double(number, weights));
    }
    for (size_t l = 0; batch->seamed && l < batch->n_pieces; l++) {
        const struct piece *piece = &batch->pieces[l];
        if (piece->entry && piece->begin == piece->core_begin)
            set_lane(batch, numbers, planes_of_belief(batch->mode), l, piece->entry);
    }
}

void KERNEL(enter)(struct batch *batch)
{
    struct shape shape = batch->shape;
    batch->log_scale = batch->path_score = (struct long_sum){vzero(), vzero()};
    batch->exponent = batch->move_level = batch->state = vzero();
    batch->died_at = vsplat(INFINITY);
    batch->blurred = 0;
    if (batch->mode.number != SCALED) {
        read_entries(batch, batch->mode.number, batch->predicted);
        return;
    }
    if (!batch->seamed && batch->model->has_plain_start) {
        for (size_t v = 0; v < shape.n_vectors; v++)
            batch->predicted[v] = shared_vector(batch->mode.layout, batch->model->start, v);
        batch->fragile = vmask_of(0);
        return;
    }
    read_entries(batch, WIDE, batch->beta);
    vec top = vmax(largest_of(batch->mode.layout, batch->beta + shape.plane, shape.n_vectors),
                   vsplat(-0x1p60));
    vec fragile = vzero();
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num entry = get(WIDE, shape, batch->beta, v);
        batch->predicted[v] = vscale(entry.value, entry.exponent - top + SCALE);
        vmask tiny = vless(batch->predicted[v], vsplat(FLOOR));
        fragile = vselect(is_zero(WIDE, entry), fragile, vselect(tiny, vsplat(1), fragile));
    }
    batch->exponent = top - SCALE;
    batch->fragile = vless(vzero(), top_of(batch->mode.layout, fragile));
}

/* Writes predicted / total as the entry or the exit of some lanes. */
static void write_beliefs(struct batch *batch, num total, unsigned lanes, bool is_exit)
{
    struct shape shape = batch->shape;
    enum number number = batch->mode.number, kept = number == SCALED ? WIDE : number;
    num scale = inverse(kept, number == SCALED ? from_double(WIDE, total.value) : total);
    if (number == SCALED) scale.exponent += batch->move_level;
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num predicted = get(number, shape, batch->predicted, v);
        if (number == SCALED) predicted = from_double(WIDE, predicted.value);
        num belief = times(kept, predicted, scale);
        put(kept, shape, batch->beta, v,
            kept == WIDE ? widen(belief.value, belief.exponent) : belief);
    }
    for (size_t l = 0; l < batch->n_pieces; l++) {
        double *belief = is_exit ? batch->pieces[l].exit : batch->pieces[l].entry;
        if (lanes >> l & 1 && belief)
            get_lane(batch, batch->beta, planes_of_belief(batch->mode), l, belief);
    }
}

/* The weight of vector v on a last step: the end weights where they apply, else 1. */
INLINE num last_weight(struct mode mode, const struct batch *batch, vmask closes, size_t v)
{
    bool logs = mode.number == MAX_PLUS;
    vec end = shared_vector(mode.layout, logs ? batch->model->log_end : batch->model->end, v);
    return from_double(mode.number, vselect(closes, end, vsplat(logs ? 0 : 1)));
}

INLINE void end_cores(struct mode mode, struct batch *batch, num total, unsigned lanes, size_t step)
{
    unsigned dead = vmask_bits(is_zero(mode.number, total));
    vec log_prob = vzero();
    if (mode.number == WIDE)
        batch->blurred |= vmask_bits(vless(total.exponent, vsplat(BLURRED_LEVEL))) & lanes & ~dead;
    if (mode.number != MAX_PLUS) {
        num exact = widen(total.value, total.exponent + batch->exponent);
        log_prob = value_of(batch->log_scale) + wide_log(exact);
    }
    for (size_t l = 0; l < batch->n_pieces; l++) {
        if (!(lanes >> l & 1)) continue;
        struct piece *piece = &batch->pieces[l];
        piece->log_prob = dead >> l & 1 ? -INFINITY : vlane(log_prob, l);
        piece->failed_row = NO_ROW;
        if (dead >> l & 1)
            piece->failed_row =
                piece->begin + (size_t)fmin(vlane(batch->died_at, l), (double)(step - 1));
    }
    if (lanes & batch->seamed) write_beliefs(batch, total, lanes, true);
}

/* From here on the lanes' log likelihoods count from 0. */
static void begin_cores(struct batch *batch, num total, unsigned lanes)
{
    vmask mask = vmask_of(lanes);
    num exact = widen(total.value, total.exponent);
    write_beliefs(batch, total, lanes, false);
    if (batch->mode.number == MAX_PLUS) return;
    batch->exponent = vselect(mask, -exact.exponent, batch->exponent);
    batch->log_scale.sum = vselect(mask, -vlog(exact.value), batch->log_scale.sum);
    batch->log_scale.error = vselect(mask, vzero(), batch->log_scale.error);
}

/* Sets how the lanes that end here join the backward recursion. */
INLINE void prepare_smoothing(struct mode mode, struct batch *batch, num total, unsigned lanes)
{
    struct shape shape = batch->shape;
    enum number number = mode.number;
    vmask ends = vmask_of(lanes), closes = vmask_of(batch->closes);
    vmask informed = vmask_of(batch->informed);
    num scale = select_num(informed, zero_of(number), inverse(number, total));
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num closing = times(number, last_weight(mode, batch, closes, v), scale);
        put(number, shape, batch->closing, v,
            select_num(ends, closing, get(number, shape, batch->closing, v)));
    }
    if (!(lanes & batch->informed)) return;

    for (size_t v = 0; v < shape.n_vectors; v++) batch->beta[v] = vzero();
    for (size_t l = 0; l < batch->n_pieces; l++)
        if ((lanes & batch->informed) >> l & 1)
            set_lane(batch, batch->beta, 1, l, batch->pieces[l].following);
    for (size_t v = 0; v < shape.n_vectors; v++) {
        num opening = times(number, from_double(number, batch->beta[v]),
                            inverse(number, get(number, shape, batch->predicted, v)));
        put(number, shape, batch->opening, v,
            select_num(ends, opening, get(number, shape, batch->opening, v)));
    }
}

INLINE bool pass_edge(struct mode mode, struct batch *batch, size_t step)
{
    struct shape shape = batch->shape;
    unsigned begin = lanes_at(batch->core_begin, step), core_end = lanes_at(batch->core_end, step);
    unsigned end = lanes_at(batch->end, step), closing = end & batch->closes;
    if (!(begin | core_end | end)) return true;

    const vec *weighted = batch->alpha;
    if (closing && batch->model->has_end) {
        for (size_t v = 0; v < shape.n_vectors; v++)
            put(mode.number, shape, batch->beta, v,
                times(mode.number, get(mode.number, shape, batch->alpha, v),
                      last_weight(mode, batch, vmask_of(closing), v)));
        weighted = batch->beta;
    }
    num total = total_of(mode, shape, weighted);
    if (mode.number == SCALED &&
        vmask_bits(vless(total.value, vsplat(FLOOR))) & (begin | core_end | end))
        return false;
    if (begin) begin_cores(batch, total, begin);
    if (core_end) end_cores(mode, batch, total, core_end, step);
    if (end && !batch->forward_only && batch->request->job->algorithm == HMMC_SMOOTH)
        prepare_smoothing(mode, batch, total, end);
    return true;
}

/* Call after each forward tile, with the step after it. False if the total is not certified. */
bool KERNEL(pass_edge)(struct batch *batch, size_t step)
{
    if (batch->mode.number == SCALED)
        return WITH_LAYOUT(pass_edge, SCALED, batch->mode.layout, 0, batch, step);
    return pass_edge(batch->mode, batch, step);
}

/* Call after each backward tile. */
void KERNEL(note_messages)(struct batch *batch, struct tile tile)
{
    unsigned first = lanes_at(batch->core_begin, tile.first) & batch->seamed;
    unsigned following = lanes_at(batch->core_end, tile.first) & tile.active;
    for (size_t l = 0; (first | following) && l < batch->n_pieces; l++) {
        struct piece *piece = &batch->pieces[l];
        double *message = first >> l & 1       ? piece->first
                          : following >> l & 1 ? piece->following
                                               : NULL;
        if (message && batch->request->job->algorithm != HMMC_SMOOTH)
            message[0] = (double)batch->path[l];
        else if (message)
            get_lane(batch, batch->probs, 1, l, message);
    }
}

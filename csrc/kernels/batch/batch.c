/* Walks a batch through its tiles: forward, then back through one window after another. */
#include "batch.h"

#define POLL_CYCLES 5e7

struct walk {
    struct batch *batch;
    struct worker *worker;
    hmmc_algorithm algorithm;
    bool uncertified; /* comes with HMMC_STOPPED */
};

static void seat_pieces(struct batch *batch, struct piece *pieces, size_t n_pieces)
{
    const hmmc_job *job = batch->request->job;
    bool causal = job->algorithm == HMMC_PREDICT || job->algorithm == HMMC_FILTER;
    bool is_alone = batch->mode.layout == STATES;
    double core_begin[LANES], core_end[LANES], end[LANES], weight[LANES];
    unsigned opens = 0, closes = 0, seamed = 0, informed = 0;
    size_t first_core = SIZE_MAX;
    UNROLL_FOR (size_t l = 0; l < LANES; l++) {
        core_begin[l] = core_end[l] = end[l] = weight[l] = 0;
        if (l >= n_pieces && !is_alone) continue;
        const struct piece *piece = is_alone ? pieces : pieces + l;
        first_core = smaller(first_core, piece->core_begin - piece->begin);
        core_begin[l] = (double)(int64_t)(piece->core_begin - piece->begin);
        core_end[l] = (double)(int64_t)(piece->core_end - piece->begin);
        end[l] = (double)(int64_t)(piece->end - piece->begin);
        weight[l] = job->weights ? job->weights[piece->sequence] : 1;
        opens |= (unsigned)!piece->entry << l;
        closes |= (unsigned)piece->closes << l;
        seamed |= (unsigned)(piece->entry || piece->exit || piece->first) << l;
        informed |= (unsigned)(piece->following && piece->end == piece->core_end) << l;
    }
    batch->pieces = pieces;
    batch->n_pieces = n_pieces;
    batch->first_core = first_core;
    batch->core_begin = vload(core_begin), batch->core_end = vload(core_end);
    batch->end = vload(end), batch->weight = vload(weight);
    batch->opens = opens, batch->closes = causal ? 0 : closes, batch->finishes = closes;
    batch->seamed = seamed, batch->informed = informed;
}

/* The nearest edge of any piece after `step` (direction 1) or before it (-1), or else `limit`. */
INLINE size_t nearest_edge(const struct batch *batch, size_t step, double direction, size_t limit)
{
    vec edges[] = {batch->core_begin, batch->core_end, batch->end};
    vec nearest = vsplat(-direction * (double)limit), here = vsplat(-direction * (double)step);
    UNROLL_FOR (size_t k = 0; k < 3; k++) {
        vec edge = -direction * edges[k];
        nearest = vselect(vless(edge, here), vmax(edge, nearest), nearest);
    }
    return (size_t)(int64_t)(-direction * vlane(vtop(nearest), 0));
}

INLINE struct tile tile_between(const struct batch *batch, size_t first, size_t stop)
{
    vec step = vsplat((double)first);
    unsigned core =
        vmask_bits(vless(step, batch->core_end)) & ~vmask_bits(vless(step, batch->core_begin));
    return (struct tile){first, 0, (uint16_t)(stop - first),
                         (uint8_t)vmask_bits(vless(step, batch->end)), (uint8_t)core};
}

INLINE bool should_stop(struct walk *walk, struct tile tile)
{
    const hmmc_host *host = walk->batch->request->job->host;
    double *cycles = &walk->worker->cycles_since_poll;
    *cycles += tile.n_steps * walk->batch->step_cycles;
    if (*cycles < POLL_CYCLES) return false;
    *cycles = 0;
    return host && host->should_stop && host->should_stop(host->context);
}

/* Steps [begin, stop). With `keep` they fill the window. Edges are passed only the first time. */
static hmmc_status walk_forward(struct walk *walk, size_t begin, size_t stop, bool keep, bool again)
{
    struct batch *batch = walk->batch;
    bool causal = walk->algorithm == HMMC_PREDICT || walk->algorithm == HMMC_FILTER;
    batch->keeps_alphas = keep || causal;
    for (size_t first = begin, next; first < stop; first = next) {
        next = nearest_edge(batch, first, 1, smaller(first + batch->tile_steps, stop));
        struct tile tile = tile_between(batch, first, next);
        tile.slot = keep ? (uint32_t)(first - begin) : 0;
        if (should_stop(walk, tile)) return HMMC_STOPPED;
        if (batch->model->source && !KERNEL(fill_tables)(batch, tile, 1)) return HMMC_BAD_INPUT;
        if (walk->algorithm == HMMC_SCORE_PATH) {
            if (!KERNEL(emit_logs)(batch, tile)) return HMMC_BAD_OBSERVATION;
            hmmc_status status = KERNEL(score_path_tile)(batch, tile);
            if (status) return status;
            continue;
        }
        enum verdict verdict = KERNEL(forward_tile)(batch, tile);
        if (verdict == BAD_OBSERVATION) return HMMC_BAD_OBSERVATION;
        walk->uncertified = !again && (verdict == UNCERTIFIED || !KERNEL(pass_edge)(batch, next));
        if (walk->uncertified) return HMMC_STOPPED;
        if (causal && tile.core) KERNEL(write_filtered)(batch, tile);
    }
    return HMMC_OK;
}

/* The steps of the window, which begins at `begin`. Nothing is wanted before the cores. */
static hmmc_status walk_back(struct walk *walk, size_t begin, size_t stop)
{
    struct batch *batch = walk->batch;
    for (size_t first; stop > larger(begin, batch->first_core); stop = first) {
        first = nearest_edge(batch, stop, -1, stop - smaller(batch->tile_steps, stop - begin));
        struct tile tile = tile_between(batch, first, stop);
        tile.slot = (uint32_t)(first - begin);
        if (should_stop(walk, tile)) return HMMC_STOPPED;
        bool needs_tables = batch->model->source && walk->algorithm != HMMC_VITERBI;
        if (needs_tables && !KERNEL(fill_tables)(batch, tile, -1)) return HMMC_BAD_INPUT;
        if (walk->algorithm == HMMC_VITERBI) {
            KERNEL(trace_tile)(batch, tile);
            KERNEL(write_path)(batch, tile);
        } else if (walk->algorithm == HMMC_SAMPLE) {
            KERNEL(sample_tile)(batch, tile);
        } else if (walk->algorithm == HMMC_BEST_PATHS) {
            KERNEL(k_best_tile)(batch, tile);
        } else {
            KERNEL(backward_tile)(batch, tile);
        }
        if (batch->seamed) KERNEL(note_messages)(batch, tile);
        if (walk->algorithm != HMMC_SMOOTH || !tile.core) continue;
        KERNEL(write_probs)(batch, tile);
        if (batch->counts_pairs) KERNEL(count_pairs)(batch, tile);
        if (batch->request->counts) KERNEL(count_tile)(batch, tile);
    }
    return HMMC_OK;
}

/* Windows are counted from the end, so that the one that need not be recomputed is a full one. */
static hmmc_status walk_both_ways(struct walk *walk, size_t n_steps)
{
    struct batch *batch = walk->batch;
    enum number number = batch->mode.number;
    size_t window = batch->window_steps,
           n_windows = n_steps <= window ? 1 : (n_steps + window - 1) / window;
    hmmc_status status = HMMC_OK;
    for (size_t k = n_windows; !status && k-- > 0;) {
        size_t stop = n_steps - k * window;
        if (k)
            copy_numbers(number, batch->shape, batch->predicted,
                         batch->checkpoints + k * batch->row);
        status = walk_forward(walk, stop - smaller(stop, window), stop, k == 0, false);
    }
    for (size_t v = 0; v < batch->shape.n_vectors; v++)
        put(number, batch->shape, batch->ratio, v, zero_of(number));
    clear_guards(number, batch->shape, batch->ratio);
    if (batch->counts_pairs) KERNEL(clear_sums)(batch);
    for (size_t k = 0; !status && k < n_windows; k++) {
        size_t stop = n_steps - k * window, begin = stop - smaller(stop, window);
        if (k) {
            copy_numbers(number, batch->shape, batch->checkpoints + k * batch->row,
                         batch->predicted);
            status = walk_forward(walk, begin, stop, true, true);
        }
        if (!status) status = walk_back(walk, begin, stop);
    }
    if (!status && batch->counts_pairs && batch->request->counts) KERNEL(hand_in_sums)(batch);
    return status;
}

static hmmc_status run_batch(const struct request *request, enum layout layout,
                             struct piece *pieces, size_t n_pieces, struct worker *worker)
{
    hmmc_algorithm algorithm = request->job->algorithm;
    bool max_plus =
        algorithm == HMMC_VITERBI || algorithm == HMMC_SCORE_PATH || algorithm == HMMC_BEST_PATHS;
    bool may_scale = request->model->transitions.most_growth <= MOST_SCALED_GROWTH;
    bool may_pack = algorithm == HMMC_VITERBI && request->model->transitions.backpointer_mask;
    size_t n_steps = 0;
    for (size_t l = 0; l < n_pieces; l++)
        n_steps = larger(n_steps, pieces[l].end - pieces[l].begin);

    struct walk walk = {NULL, worker, request->forward_only ? HMMC_SCORE : algorithm, false};
    hmmc_status status;
    for (bool is_first_try = true;; is_first_try = false) {
        enum number number = max_plus ? MAX_PLUS : may_scale && is_first_try ? SCALED : WIDE;
        walk.uncertified = false;
        walk.batch = KERNEL(lay_out_batch)(request, number, layout, n_steps, worker);
        status = HMMC_NO_MEMORY;
        if (!walk.batch) break;
        walk.batch->is_packed = is_first_try && may_pack;
        seat_pieces(walk.batch, pieces, n_pieces);
        KERNEL(enter)(walk.batch);
        status = looks_back(walk.algorithm) ? walk_both_ways(&walk, n_steps)
                                            : walk_forward(&walk, 0, n_steps, false, false);
        if (!walk.uncertified) break;
    }
    /* The likelihood is still right to rounding, but nothing that compares states is. */
    if (!status && walk.algorithm != HMMC_SCORE && walk.batch->blurred) return HMMC_IMPRECISE;
    return status;
}

/* In one piece. `row` counts from the piece's beginning. */
static hmmc_status find_bad_step(struct walk *walk, size_t n_steps, size_t *row)
{
    struct batch *batch = walk->batch;
    size_t stride = batch->tile_steps;
    for (*row = 0; *row < n_steps;) {
        struct tile tile = tile_between(batch, *row, smaller(*row + stride, n_steps));
        if (should_stop(walk, tile)) return HMMC_STOPPED;
        bool is_seen = KERNEL(emit_logs)(batch, tile);
        if (is_seen && (!batch->model->source || KERNEL(fill_tables)(batch, tile, 1))) {
            *row += tile.n_steps;
        } else if (tile.n_steps > 1) {
            stride = 1;
        } else {
            *row += is_seen;
            return is_seen ? HMMC_BAD_INPUT : HMMC_BAD_OBSERVATION;
        }
    }
    return HMMC_OK;
}

static hmmc_status find_bad_row(const struct request *request, struct worker *worker, size_t *row)
{
    const hmmc_data *data = request->data;
    struct batch *batch = KERNEL(lay_out_batch)(request, MAX_PLUS, STATES, data->n_rows, worker);
    if (!batch) return HMMC_NO_MEMORY;
    struct walk walk = {batch, worker, HMMC_SCORE, false};
    hmmc_status status = HMMC_OK;
    for (size_t s = 0, first = 0; !status && s < data->n_sequences; first += length_of(data, s++)) {
        size_t length = length_of(data, s);
        struct piece whole = {first,          first, first + length,
                              first + length, s,     .closes = !goes_on(request->job)};
        seat_pieces(batch, &whole, 1);
        status = find_bad_step(&walk, length, row);
        *row += first;
    }
    return status;
}

static void take_logs(const double *in, size_t count, bool rounded, double *out)
{
    for (size_t i = 0; i < count; i += LANES) {
        vec logs = vlog(vload(in + i));
        vstore(out + i, rounded ? on_grid(logs) : logs);
    }
}

const struct engine KERNEL(engine) = {LANES, KERNEL(prepare_factor), KERNEL(prepare_source),
                              take_logs, run_batch,      find_bad_row};

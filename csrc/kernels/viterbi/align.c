/* Forced alignment: Viterbi over the chain  gap 0, target 0, gap 1, ..., target L - 1, gap L.
 *
 *     entering[u] = max(target[u - 1], gap[u])
 *     gap[u]      = entering[u] + the blank's score
 *     target[u]   = max(entering[u], target[u]) + its own score
 *
 * A target that repeats the one before is entered from its gap only. Without a blank, gaps score
 * -inf.
 *
 * Scores are on Viterbi's grid, less each frame's best, so they never rise along a path. A position
 * that has fallen below the total of any complete path is therefore on no best path, and is
 * dropped, like one that has too few frames left to finish. A narrow first sweep finds such a
 * total.
 *
 * A path passes at most one target a frame. So tracing back through a block of B frames needs only
 * the B positions below the path, which are recomputed from a checkpoint, keeping two bits each. */
#include "alignment.h"
#include "kernels/numbers.h"
#include "kernels/observations.h"

#define TRIM_EVERY 64               /* frames */
#define BEAM (256 / LANES)          /* vectors on either side of the best, in the narrow sweep */
#define ONE_BLOCK ((size_t)1 << 23) /* frames times targets */
#define POLL_CELLS 1e8

/* LANES positions. */
struct cell {
    vec gap, target;
};

/* One bit a lane. Ties go to the earlier state. */
struct choice {
    uint8_t from_target, enters;
};

/* Cells [low, high) hold scores. Those above are -inf, and those below are never read again. */
struct window {
    size_t low, high;
};

struct checkpoint {
    struct window window;
    struct cell *cells;
};

struct aligner {
    const hmmc_data *data;
    hmmc_alignment *job;
    struct arena arena;
    size_t n_frames, n_cells, blank, n_used, block;
    double cells_since_poll;

    int32_t *columns;      /* of each position; the padding reads a last column of -inf */
    int32_t *used;         /* the targets' distinct columns */
    uint8_t *repeats;      /* a bit for each position that can be entered only from its gap */
    size_t *frames_needed; /* by cell: after its last target, to finish */
    double *peaks;         /* each frame's best score */
    vec *scores;           /* by column, for LANES frames */
    struct cell *cells;
    struct window window;
    struct checkpoint *checkpoints; /* before each block */
};

INLINE struct cell empty_cell(void) { return (struct cell){vsplat(-INFINITY), vsplat(-INFINITY)}; }

static bool prepare(struct aligner *a)
{
    const hmmc_alignment *job = a->job;
    size_t n = job->n_targets, n_columns = a->data->n_features;
    a->n_frames = a->data->n_rows;
    a->n_cells = n / LANES + 1;
    a->blank = job->has_blank ? (size_t)job->blank : n_columns;
    a->block =
        a->n_frames * n <= ONE_BLOCK ? a->n_frames : (size_t)cbrt((double)a->n_frames * (double)n);
    a->block = round_up(a->block, TRIM_EVERY);
    a->columns = arena_take(&a->arena, a->n_cells * LANES, sizeof *a->columns);
    a->used = arena_take(&a->arena, n, sizeof *a->used);
    a->repeats = arena_zeros(&a->arena, a->n_cells, 1);
    a->frames_needed = arena_zeros(&a->arena, a->n_cells, sizeof *a->frames_needed);
    a->peaks = arena_zeros(&a->arena, a->n_frames + LANES, sizeof *a->peaks);
    a->scores = arena_take(&a->arena, n_columns + 1, sizeof *a->scores);
    a->cells = arena_take(&a->arena, a->n_cells, sizeof *a->cells);
    a->checkpoints = arena_take(&a->arena, a->n_frames / a->block + 1, sizeof *a->checkpoints);
    if (a->arena.failed) return false;

    a->scores[n_columns] = vsplat(-INFINITY);
    for (size_t u = n; u < a->n_cells * LANES; u++) a->columns[u] = (int32_t)n_columns;
    for (size_t u = n, needed = 0; u-- > 0;) {
        bool repeats = needs_gap(job, u);
        a->columns[u] = job->targets[u];
        a->repeats[u / LANES] |= (uint8_t)(repeats << u % LANES);
        if (u % LANES == LANES - 1) a->frames_needed[u / LANES] = needed;
        needed += 1 + (size_t)repeats;
    }
    return true;
}

/* Checks every score, and finds each frame's best among the columns in use. */
static hmmc_status find_peaks(struct aligner *a)
{
    size_t n = a->data->n_features, padded = round_up(n + 1, LANES);
    double *unused = arena_take(&a->arena, 2 * padded, sizeof(double));
    if (!unused) return HMMC_NO_MEMORY;
    for (size_t c = 0; c < padded; c++) unused[c] = -INFINITY;
    for (size_t u = 0; u < a->job->n_targets; u++) {
        if (unused[a->columns[u]] != 0) a->used[a->n_used++] = a->columns[u];
        unused[a->columns[u]] = 0;
    }
    if (a->job->has_blank) unused[a->blank] = 0;
    for (size_t t = 0; t < a->n_frames; t++) {
        const double *row = KERNEL(read_rows)(a->data, t, 1, unused + padded);
        vec top = vsplat(-INFINITY);
        vmask good = vmask_of(ALL_LANES);
        for (size_t c = 0; c < n; c += LANES) {
            vec x = c + LANES <= n ? vload(row + c) : vload_first(row + c, n - c);
            good &= vless(x, vsplat(HMMC_MAX_WEIGHT));
            top = vmax(x + vload(unused + c), top);
        }
        a->job->failed_frame = t;
        if (!vall(good)) return HMMC_BAD_OBSERVATION;
        a->peaks[t] = vlane(finite_top(on_grid(vtop(top))), 0);
    }
    return HMMC_OK;
}

INLINE double log_prob_at(const hmmc_data *data, hmmc_type type, size_t frame, size_t column)
{
    ptrdiff_t place =
        (ptrdiff_t)frame * data->row_stride + (ptrdiff_t)column * data->feature_stride;
    return type == HMMC_FLOAT32 ? ((const float *)data->values)[place]
                                : ((const double *)data->values)[place];
}

/* Fills in `scores` for the columns that the window reads. */
INLINE void read_frames(struct aligner *a, hmmc_type type, size_t first)
{
    const hmmc_data data = *a->data;
    size_t width = smaller(a->window.high * LANES, a->job->n_targets),
           low = smaller(a->window.low * LANES, width);
    size_t count = smaller(width - low, a->n_used), last = a->n_frames - 1;
    const int32_t *listed = count < a->n_used ? a->columns + low : a->used;
    const vec peaks = vload(a->peaks + first);
    for (size_t k = 0; k < count + a->job->has_blank; k++) {
        size_t column = k < count ? (size_t)listed[k] : a->blank;
        double lanes[LANES];
        UNROLL_FOR (size_t f = 0; f < LANES; f++)
            lanes[f] = log_prob_at(&data, type, smaller(first + f, last), column);
        a->scores[column] = on_grid(vload(lanes)) - peaks;
    }
}

/* Each cell takes up to LANES frames while it is in registers. Its targets' scores for them are
 * the rows of a square, so a transpose does the work of LANES gathers. */
INLINE void recur(struct aligner *a, size_t count, struct choice *restrict choices)
{
    const vec *scores = a->scores;
    const vmask first_lane = vmask_of(1);
    const int32_t *columns = a->columns;
    const uint8_t *repeats = a->repeats;
    struct cell *cells = a->cells;
    double blanks[LANES];
    vec carried[LANES]; /* by frame: in lane 0, the last target of the cell before */
    vstore(blanks, scores[a->blank]);
    UNROLL_FOR (size_t f = 0; f < LANES; f++) carried[f] = vsplat(-INFINITY);
    for (size_t v = a->window.low, high = a->window.high; v < high; v++) {
        vec own[LANES];
        UNROLL_FOR (size_t l = 0; l < LANES; l++) own[l] = scores[columns[v * LANES + l]];
        vtranspose(own);
        struct cell cell = cells[v];
        vmask repeated = vmask_of(repeats[v]);
        UNROLL_FOR (size_t f = 0; f < LANES; f++) {
            if (f >= count) break;
            vec rotated = vrotate(cell.target, 1 % LANES),
                before = vselect(first_lane, carried[f], rotated);
            vec entering = vmax(before, cell.gap), allowed = vselect(repeated, cell.gap, entering);
            if (choices)
                choices[v * LANES + f] =
                    (struct choice){(uint8_t)~vmask_bits(vless(before, cell.gap)),
                                    (uint8_t)~vmask_bits(vless(allowed, cell.target))};
            carried[f] = rotated;
            cell = (struct cell){entering + blanks[f], vmax(allowed, cell.target) + own[f]};
        }
        cells[v] = cell;
    }
}

/* Takes `count` <= LANES frames, using no cell from `limit` on. `choices` is by cell, then frame.
 */
static void take_frames(struct aligner *a, size_t first, size_t count, size_t limit,
                        struct choice *choices)
{
    a->window.high = smaller(a->window.high + 1, limit);
    if (a->data->type == HMMC_FLOAT32)
        read_frames(a, HMMC_FLOAT32, first);
    else
        read_frames(a, HMMC_FLOAT64, first);
    if (count < LANES)
        recur(a, count, choices);
    else if (choices)
        recur(a, LANES, choices);
    else
        recur(a, LANES, NULL);
}

INLINE double best_in(struct cell cell) { return vlane(vtop(vmax(cell.gap, cell.target)), 0); }

static void lower_top(struct aligner *a, size_t high)
{
    while (a->window.high > high) a->cells[--a->window.high] = empty_cell();
}

/* Drops the cells at either end that score below `least`. */
static void trim(struct aligner *a, double least)
{
    struct window *window = &a->window;
    while (window->low < window->high && best_in(a->cells[window->low]) < least) window->low++;
    while (window->low < window->high && best_in(a->cells[window->high - 1]) < least)
        lower_top(a, window->high - 1);
}

static void keep_beam(struct aligner *a)
{
    size_t best = a->window.low;
    for (size_t v = best; v < a->window.high; v++)
        if (best_in(a->cells[v]) > best_in(a->cells[best])) best = v;
    a->window.low = larger(a->window.low, best - smaller(best, BEAM));
    lower_top(a, best + BEAM);
}

static void begin(struct aligner *a)
{
    for (size_t v = 0; v < a->n_cells; v++) a->cells[v] = empty_cell();
    a->cells[0].gap = vselect(vmask_of(1), vzero(), a->cells[0].gap);
    a->window = (struct window){0, 1};
}

static bool save(struct aligner *a, size_t block)
{
    size_t count = a->window.high - a->window.low;
    struct cell *cells = arena_take(&a->arena, count, sizeof *cells);
    if (cells)
        a->checkpoints[block] = (struct checkpoint){
            a->window, memcpy(cells, a->cells + a->window.low, count * sizeof *cells)};
    return cells != NULL;
}

static bool should_stop(struct aligner *a)
{
    const hmmc_host *host = a->job->host;
    a->cells_since_poll += (double)((a->window.high - a->window.low + 16) * LANES * TRIM_EVERY);
    if (a->cells_since_poll < POLL_CELLS) return false;
    a->cells_since_poll = 0;
    return host && host->should_stop && host->should_stop(host->context);
}

enum purpose { BOUND, CHECKPOINTS, DIAGNOSIS };

/* Runs frames [0, stop), unless every path dies: then `failed_frame` is where that stride began. */
static hmmc_status sweep(struct aligner *a, enum purpose purpose, double least, size_t stop)
{
    begin(a);
    for (size_t t = 0;;) {
        if (purpose == CHECKPOINTS && t % a->block == 0 && !save(a, t / a->block))
            return HMMC_NO_MEMORY;
        if (t == stop) return HMMC_OK;
        a->job->failed_frame = t;
        for (size_t next = smaller(t + TRIM_EVERY, stop), count; t < next; t += count)
            take_frames(a, t, count = smaller(LANES, next - t), a->n_cells, NULL);
        while (purpose != DIAGNOSIS && a->window.low < a->window.high &&
               a->frames_needed[a->window.low] > a->n_frames - t)
            a->window.low++;
        trim(a, least);
        if (a->window.low == a->window.high) return HMMC_IMPOSSIBLE;
        if (purpose == BOUND) keep_beam(a);
        if (should_stop(a)) return HMMC_STOPPED;
    }
}

/* The score of the best complete path after the last frame, and whether it ends in a target. */
static double total(const struct aligner *a, bool *in_target)
{
    size_t n = a->job->n_targets;
    bool has_target = n && (n - 1) / LANES >= a->window.low;
    double gap = vlane(a->cells[n / LANES].gap, n % LANES);
    double target =
        has_target ? vlane(a->cells[(n - 1) / LANES].target, (n - 1) % LANES) : -INFINITY;
    *in_target = target >= gap;
    return *in_target ? target : gap;
}

/* Recomputes the frames of a block, for paths that end it at `position` or the target before. */
static void replay(struct aligner *a, size_t first, size_t stop, size_t position,
                   struct choice *choices, size_t width)
{
    const struct checkpoint *saved = &a->checkpoints[first / a->block];
    size_t limit = position / LANES + 1,
           lowest = (position - smaller(position, stop - first + 1)) / LANES;
    for (size_t v = lowest; v < limit; v++)
        a->cells[v] = v >= saved->window.low && v < saved->window.high
                          ? saved->cells[v - saved->window.low]
                          : empty_cell();
    a->window = saved->window;
    for (size_t t = first; t < stop; t += LANES, choices += width * LANES) {
        a->window.low = larger(a->window.low, (position - smaller(position, stop - t + 1)) / LANES);
        take_frames(a, t, smaller(LANES, stop - t), limit, choices - lowest * LANES);
    }
}

static hmmc_status trace(struct aligner *a, size_t first)
{
    hmmc_alignment *job = a->job;
    size_t width = smaller(a->block / LANES + 3, a->n_cells), position = job->n_targets;
    /* The room before the choices keeps `replay`'s offset pointer inside the allocation. */
    struct choice *room =
        arena_take(&a->arena, width * a->block + a->n_cells * LANES, sizeof *room);
    if (!room) return HMMC_NO_MEMORY;
    struct choice *choices = room + a->n_cells * LANES;
    bool in_target = false;
    for (size_t u = 0; u < job->n_targets; u++) job->stops[u] = 0, job->scores[u] = 0;
    job->log_prob = 0;
    for (size_t stop = a->n_frames; stop > 0; stop = first, first -= a->block) {
        size_t lowest = (position - smaller(position, stop - first + 1)) / LANES;
        double sum = 0;
        replay(a, first, stop, position, choices, width);
        if (stop == a->n_frames) {
            if (total(a, &in_target) == -INFINITY) return HMMC_IMPOSSIBLE;
            position -= in_target;
        }
        for (size_t t = stop; t-- > first;) {
            struct choice choice =
                choices[((t - first) / LANES * width + position / LANES - lowest) * LANES +
                        t % LANES];
            unsigned lane = 1u << position % LANES;
            double log_prob = log_prob_at(a->data, a->data->type, t,
                                          in_target ? (size_t)a->columns[position] : a->blank);
            sum += log_prob;
            if (in_target) {
                if (!job->stops[position]) job->stops[position] = (int64_t)t + 1;
                job->starts[position] = (int64_t)t;
                job->scores[position] += log_prob;
                if (!(choice.enters & lane)) continue;
            }
            in_target =
                choice.from_target & lane && !(in_target && a->repeats[position / LANES] & lane);
            position -= in_target;
        }
        job->log_prob += sum;
        if (should_stop(a)) return HMMC_STOPPED;
    }
    for (size_t u = 0; u < job->n_targets; u++)
        job->scores[u] /= (double)(job->stops[u] - job->starts[u]);
    return HMMC_OK;
}

/* Finds the first frame that no path reaches, or else the last. */
static hmmc_status diagnose(struct aligner *a)
{
    hmmc_status status = sweep(a, DIAGNOSIS, -DBL_MAX, a->n_frames);
    size_t t = status ? a->job->failed_frame : a->n_frames - 1;
    if (status == HMMC_IMPOSSIBLE) status = sweep(a, DIAGNOSIS, -DBL_MAX, t);
    for (; !status && t + 1 < a->n_frames; t++) {
        take_frames(a, t, 1, a->n_cells, NULL);
        trim(a, -DBL_MAX);
        if (a->window.low == a->window.high) break;
    }
    a->job->failed_frame = t;
    return status ? status : HMMC_IMPOSSIBLE;
}

static hmmc_status find_path(struct aligner *a)
{
    size_t last_block = (a->n_frames - 1) / a->block * a->block;
    double least = -DBL_MAX;
    if (last_block && a->n_cells > 8 * BEAM) {
        bool in_target;
        hmmc_status status = sweep(a, BOUND, least, a->n_frames);
        if (status == HMMC_STOPPED) return status;
        if (!status) least = fmax(total(a, &in_target), least);
    }
    hmmc_status status = sweep(a, CHECKPOINTS, least, last_block);
    if (!status) status = trace(a, last_block);
    return status == HMMC_IMPOSSIBLE ? diagnose(a) : status;
}

static hmmc_status align(const hmmc_data *data, hmmc_alignment *job)
{
    struct aligner a = {.data = data, .job = job};
    hmmc_status status = prepare(&a) ? find_peaks(&a) : HMMC_NO_MEMORY;
    if (!status) status = find_path(&a);
    arena_free(&a.arena);
    return status;
}

const struct alignment_kernel KERNEL(alignment) = {align};

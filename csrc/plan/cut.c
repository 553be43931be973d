/* Cuts long sequences into pieces that can run side by side.
 *
 * Most chains forget: two runs over the same rows from different beliefs soon agree. A piece can
 * then begin a margin early from a guess. A short trial finds the margin, and seams.c checks
 * every piece afterwards, so a poor margin costs time and never accuracy. */
#include <math.h>

#include "plan.h"

#define SHORTEST_CUT 600
#define MOST_MARGIN 32768
#define TRIAL_PLACES 4
#define TRIAL_SHARE 0.15 /* of the job's uncut cost, at most */
#define SEAM_BYTES ((size_t)32 << 20)

/* A sequence that costs this many cycles is worth cutting for threads alone. */
#define THREAD_WORTHY_CYCLES 8e6

/* The cost of the job when no stretch is longer than `longest`. */
static double cost_with(const struct plan *plan, double n_rows, double longest)
{
    double one_batch = fmin(longest * step_cost(&plan->request, STRETCHES),
                            n_rows * step_cost(&plan->request, STATES));
    return fmax(n_rows * best_row_cost(&plan->request), one_batch);
}

/* Two different beliefs with no zeros. */
static void guess(const struct request *request, bool skewed, double *belief)
{
    size_t n = request->model->n_states;
    for (size_t i = 0; i < n; i++) {
        double level = skewed ? -3.0 * (double)(i * 2 % 5) : 0;
        belief[i] = request->job->algorithm == HMMC_VITERBI ? level : 1;
        belief[n + i] = level;
    }
}

/* Runs pairs of beliefs along the longest sequence until they agree. Sets the number of steps
 * that took, or 0 if `most` were not enough. */
static hmmc_status time_forgetting(struct plan *plan, size_t most, size_t *steps)
{
    struct request request = plan->request;
    struct piece pieces[2 * TRIAL_PLACES];
    size_t size = 2 * request.model->n_states, sequence = 0, first_row = 0;
    double *beliefs = arena_take(&plan->arena, 2 * TRIAL_PLACES * size, sizeof(double));
    if (!beliefs) return HMMC_NO_MEMORY;
    while (length_of(request.data, sequence) < plan->longest)
        first_row += length_of(request.data, sequence++);
    /* The last row is left out: it has no move to make. */
    for (size_t k = 0; k < 2 * TRIAL_PLACES; k++) {
        size_t row = first_row + (plan->longest - 1 - most) / (TRIAL_PLACES - 1) * (k / 2);
        double *belief = beliefs + k * size;
        pieces[k] =
            (struct piece){.end = row, .sequence = sequence, .entry = belief, .exit = belief};
        guess(&request, k % 2, belief);
    }

    request.forward_only = true;
    for (size_t done = 0, n_pieces = 2 * TRIAL_PLACES; done < most;) {
        size_t stride = smaller(larger(16, done / 6), most - done);
        for (size_t k = 0; k < n_pieces; k++) {
            pieces[k].begin = pieces[k].core_begin = pieces[k].end;
            pieces[k].core_end = pieces[k].end += stride;
        }
        hmmc_status status = hmmc_run_pieces(&request, pieces, n_pieces, plan->workers);
        if (status) return status;
        done += stride;
        size_t n_left = 0;
        for (size_t k = 0; k < n_pieces; k += 2)
            if (!hmmc_beliefs_agree(&request, pieces[k].exit, pieces[k + 1].exit)) {
                pieces[n_left++] = pieces[k];
                pieces[n_left++] = pieces[k + 1];
            }
        /* One place may lie in a gap, or in a stretch that favours no state. */
        n_pieces = n_left;
        *steps = n_pieces == 0 ? done : n_pieces == 2 && !*steps ? done : *steps;
        if (n_pieces == 0 || (n_pieces == 2 && done >= 4 * *steps)) break;
    }
    return HMMC_OK;
}

/* Long enough to dwarf the margins, and if possible short enough to need no recomputing. */
static size_t choose_core(const struct plan *plan, size_t margin)
{
    const hmmc_model *model = plan->request.model;
    size_t n_rows = plan->request.data->n_rows, lanes = model->engine->lanes;
    size_t core = larger(20 * margin, 8192 / (model->n_states + 2));
    if (looks_back(plan->request.job->algorithm)) {
        bool in_lanes = best_row_cost(&plan->request) < step_cost(&plan->request, STATES);
        size_t window = (size_t)((double)WINDOW_BYTES / window_bytes_a_row(&plan->request)) /
                        (in_lanes ? lanes : 1);
        if (window >= 6 * margin) core = smaller(core, window - 2 * margin);
    } else {
        core *= 2;
    }
    size_t most_pieces =
        larger(SEAM_BYTES / (6 * model->n_states * sizeof(double) + sizeof(struct piece)), lanes);
    core = larger(smaller(core, n_rows / larger(lanes, 2)), larger(margin, n_rows / most_pieces));
    if (plan->request.data->n_sequences > 1 || n_rows < core * lanes) return core;
    /* One sequence fills a whole number of batches. */
    size_t n_pieces = round_up(n_rows / core, lanes);
    return (n_rows + n_pieces - 1) / n_pieces;
}

static size_t pieces_in(const struct plan *plan, size_t length, size_t core, size_t margins)
{
    bool is_alone = plan->request.data->n_sequences == 1;
    return ((is_alone ? length : length - margins) + core - 1) / core;
}

/* Pieces of one length that overlap by both margins, so that their edges fall on the same steps. */
static void lay_pieces(struct piece *pieces, size_t count, struct piece whole, size_t before,
                       size_t after)
{
    size_t span = whole.end - whole.begin - before - after;
    for (size_t k = 0, begin = whole.begin; k < count; k++) {
        size_t next = begin + span / count + (k < span % count);
        struct piece *piece = &pieces[k];
        *piece = whole;
        piece->begin = begin;
        piece->core_begin = k ? begin + before : begin;
        piece->core_end = k + 1 < count ? next + before : whole.end;
        piece->end = next + before + after;
        piece->closes = whole.closes && k + 1 == count;
        begin = next;
    }
}

static hmmc_status cut(struct plan *plan, size_t core, size_t before, size_t after)
{
    const hmmc_data *data = plan->request.data;
    const hmmc_job *job = plan->request.job;
    size_t n = plan->request.model->n_states;
    plan->longest_whole = core + core / 4 + before + after;
    for (size_t s = 0; s < data->n_sequences; s++)
        if (length_of(data, s) > plan->longest_whole)
            plan->n_pieces += pieces_in(plan, length_of(data, s), core, before + after);
    struct piece *piece = plan->pieces = arena_take(&plan->arena, plan->n_pieces, sizeof *piece);
    double *seam = arena_zeros(&plan->arena, plan->n_pieces, 6 * n * sizeof(double));
    if (plan->arena.failed) return HMMC_NO_MEMORY;

    for (size_t s = 0, row = 0; s < data->n_sequences; row += length_of(data, s++)) {
        if (length_of(data, s) <= plan->longest_whole) continue;
        size_t count = pieces_in(plan, length_of(data, s), core, before + after);
        set_whole(piece, job, s, row, length_of(data, s));
        lay_pieces(piece, count, *piece, before, after);
        for (size_t k = 1; k < count; k++, piece++, seam += 6 * n) {
            piece[0].exit = seam;
            piece[1].entry = seam + 2 * n;
            piece[0].following = after ? seam + 4 * n : NULL;
            piece[1].first = after ? seam + 5 * n : NULL;
        }
        piece++;
    }
    return HMMC_OK;
}

hmmc_status hmmc_cut_sequences(struct plan *plan)
{
    hmmc_algorithm algorithm = plan->request.job->algorithm;
    plan->longest_whole = plan->longest;
    if (plan->longest < SHORTEST_CUT || !may_cut(plan->request.job)) return HMMC_OK;

    double n_rows = (double)plan->request.data->n_rows, longest = (double)plan->longest;
    double uncut = cost_with(plan, n_rows, longest), row_cost = best_row_cost(&plan->request);
    bool fills_lanes = uncut > 1.25 * n_rows * row_cost;
    bool feeds_threads =
        longest * row_cost * plan->passes > THREAD_WORTHY_CYCLES && 64 * longest > n_rows;
    double window_bytes = longest * window_bytes_a_row(&plan->request) * PANEL;
    if (uncut >= n_rows * step_cost(&plan->request, STATES)) window_bytes /= PANEL;
    bool saves_recomputing =
        looks_back(algorithm) && longest > 4096 && window_bytes > (double)WINDOW_BYTES;
    if (!fills_lanes && !feeds_threads && !saves_recomputing) return HMMC_OK;

    double affordable = (fills_lanes ? TRIAL_SHARE : TRIAL_SHARE / 5) * uncut * plan->passes /
                        (2 * TRIAL_PLACES * row_cost);
    size_t steps = 0, most = (size_t)fmin(fmin(affordable, longest / 6), MOST_MARGIN);
    hmmc_status status = most >= 16 ? time_forgetting(plan, most, &steps) : HMMC_OK;
    if (status || !steps) return status;

    /* Elsewhere forgetting may take longer. The more seams there are, the more room they need. */
    double n_seams = n_rows / (16.0 * (double)steps);
    double least_room =
        plan->request.job->move_counts ? 0.55 : 0.35; /* a failure spoils counts too */
    double room = fmin(least_room + 0.12 * log2(1 + n_seams / 8), 1);
    size_t margin = steps + (size_t)(room * (double)steps) + 4;
    size_t core = choose_core(plan, margin), after = looks_back(algorithm) ? margin : 0;
    double stretch = (double)(core + margin + after);
    double cost = cost_with(plan, n_rows * stretch / (double)core, stretch);
    /* Uncut, a sequence longer than the window takes a third pass. */
    if (cost > (saves_recomputing ? 1.6 : feeds_threads ? 1.15 : 1) * uncut) return HMMC_OK;
    return cut(plan, core, margin, after);
}

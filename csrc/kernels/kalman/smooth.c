/* Takes a group of sequences backward: the smoother, and draws of whole paths.
 *
 * Each segment is filtered again from its checkpoint, so memory does not grow with N squared for
 * each step. In square-root form a filtered state is m + S' z + A' d, and each step gives the
 * coefficients u = (z, d) before it in terms of those after it. The smoother carries the
 * distribution of u back through those maps. They are parts of reflections, so nothing is inverted
 * or subtracted, and singular covariances need no care. */
#include "group.h"
#include "kalman/factorize.h"

/* What the later rows of a sequence say of its current filtered state. */
struct message {
    enum { NOTHING, ADJOINT, COEFFICIENTS } form;
    struct adjoint adjoint;
    struct normal coefficients; /* when drawing paths, its sources are the draws */
};

struct smoother {
    struct message messages[LANES];
    struct belief *belief;
    struct normal spare;
    double *normals;
};

/* One step on the tape. Its rows follow: the mean, S and A, padded; then the center, sources and
 * diffuse rows of `before`. */
struct link {
    size_t previous; /* its offset on the tape */
    size_t n_diffuse;
    size_t n_sources_before, n_diffuse_before, size_before, width;
};

static struct normal new_normal(struct group *g, size_t n_sources)
{
    size_t n = g->w->n, pitch = round_up(2 * n, LANES);
    double *rows = arena_take(&g->arena, (1 + n_sources + 2 * n) * pitch, sizeof(double));
    if (!rows) return (struct normal){0};
    return (struct normal){rows, rows + pitch, rows + (1 + n_sources) * pitch, 0, 0, 0, pitch};
}

static bool prepare(struct group *g)
{
    const hmmc_kalman_job *job = g->w->job;
    bool draws = job->algorithm == HMMC_SAMPLE;
    size_t n = g->w->n, n_sources = draws ? job->n_paths : MOST_SOURCES(n);
    struct smoother *s = g->smoother = arena_take(&g->arena, 1, sizeof *s);
    if (!s || n_sources > HMMC_MAX_ROWS) return false;
    for (size_t l = 0; l < g->n_lanes; l++) {
        double *adjoint = arena_take(&g->arena, n + n * n, sizeof(double));
        s->messages[l].adjoint = (struct adjoint){adjoint, adjoint ? adjoint + n : NULL};
        s->messages[l].coefficients = new_normal(g, n_sources);
    }
    s->belief = arena_take(&g->arena, belief_size(n, n), sizeof(double));
    s->spare = new_normal(g, n_sources);
    s->normals = draws ? arena_take(&g->arena, n_sources * 3 * n, sizeof(double)) : NULL;
    return !g->arena.failed;
}

/* ---- Between the two forms of a message, at a belief N(m, S' S) ---- */

/* Solves S x = b in place, for `count` right-hand sides that lie `pitch` apart. */
static void solve_upper(size_t n, const double *root, double *b, size_t count, size_t pitch)
{
    for (size_t i = n; i--;) {
        double inverse = root[i * (n + 1)] ? 1 / root[i * (n + 1)] : 0;
        for (double *x = b; x < b + count * pitch; x += pitch)
            x[i] = (x[i] - plain_dot(n - i - 1, root + i * (n + 1) + 1, x + i + 1)) * inverse;
    }
}

/* r = S^-1 E[z], and N = S^-1 (I - Cov z) S^-T. */
static void to_adjoint(work *w, struct message *message, const double *root)
{
    size_t n = w->n;
    const struct normal *z = &message->coefficients;
    double *r = message->adjoint.r, *information = message->adjoint.n;
    memcpy(r, z->center, n * sizeof(double));
    solve_upper(n, root, r, 1, n);
    if (!w->job->covariances) return;
    KERNEL(
        kalman_multiply)(&(struct row_product){n, z->n_sources, w->stride, z->sources, 1, z->pitch,
                                          z->sources, z->pitch, w->product, w->stride, NULL, true,
                                          false});
    for (size_t i = 0; i < n; i++) w->product[i * (w->stride + 1)] += 1;
    solve_upper(n, root, w->product, n, w->stride);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) information[i * n + j] = w->product[j * w->stride + i];
    solve_upper(n, root, information, n, n);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < i; j++) information[j * n + i] = information[i * n + j];
}

/* E[z] = S r, and Cov z = I - S N S', which the covariance form has found well conditioned. */
static void to_coefficients(work *w, struct message *message, const double *root)
{
    size_t n = w->n, stride = w->stride;
    struct normal *z = &message->coefficients;
    z->width = stride, z->n_diffuse = 0, z->n_sources = w->job->covariances ? n : 0;
    set_zero(stride, z->center);
    for (size_t i = 0; i < n; i++) z->center[i] = plain_dot(n, root + i * n, message->adjoint.r);
    if (!w->job->covariances) return;
    double *rows = w->sources, *half = rows + n * stride;
    for (size_t i = 0; i < n; i++) pad(stride, rows + i * stride, message->adjoint.n + i * n, n);
    struct row_product p = {n,      n,    stride, root, n,     1,    rows,
                            stride, half, stride, NULL, false, false};
    KERNEL(kalman_multiply)(&p);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) rows[i * stride + j] = half[j * stride + i];
    KERNEL(kalman_multiply)(&p);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) w->square[i * n + j] = (i == j) - half[i * stride + j];
    take_root(n, w->square, w->pivots, w->pivot_order, true);
    for (size_t i = 0; i < n; i++) pad(stride, z->sources + i * z->pitch, w->square + i * n, n);
}

/* ---- The square-root form ---- */

static double *copy_rows(double *to, const double *from, size_t count, size_t width, size_t pitch)
{
    for (size_t c = 0; c < count; c++) set_scaled(width, to + c * width, 1, from + c * pitch);
    return to + count * width;
}

static bool record(struct group *g, const struct normal *before, size_t size_before, size_t *latest)
{
    const work *w = g->w;
    const struct belief *belief = g->smoother->belief;
    size_t q = (size_t)belief->n_diffuse, offset = g->tape.used;
    size_t count =
        (1 + w->n + q) * w->stride + (1 + before->n_sources + before->n_diffuse) * before->width;
    struct link *link = stack_push(&g->tape, sizeof *link + count * sizeof(double));
    if (!link) return false;
    *link =
        (struct link){*latest, q, before->n_sources, before->n_diffuse, size_before, before->width};
    *latest = offset;
    double *to = (double *)(link + 1);
    for (size_t c = 0; c < 1 + w->n + q; c++, to += w->stride)
        pad(w->stride, to, belief->values + c * w->n, w->n);
    /* The rows that belong to the new (z, d) go together, and then the others. */
    size_t width = before->width, pitch = before->pitch;
    to = copy_rows(to, before->center, 1, width, pitch);
    to = copy_rows(to, before->sources, w->n, width, pitch);
    to = copy_rows(to, before->diffuse, q, width, pitch);
    to = copy_rows(to, before->sources + w->n * pitch, before->n_sources - w->n, width, pitch);
    copy_rows(to, before->diffuse + q * pitch, before->n_diffuse - q, width, pitch);
    return true;
}

/* to = map[0] + u' map[1 ..], for a `map` of 1 + depth rows. Draws take the constant too. */
static void apply_map(const struct normal *u, size_t depth, const double *map, size_t width,
                      bool draws, struct normal *to)
{
    to->width = width, to->n_sources = u->n_sources, to->n_diffuse = u->n_diffuse;
    struct row_product p = {
        1 + u->n_sources, depth,     width, u->center, u->pitch, 1, map + width, width,
        to->center,       to->pitch, NULL,  false,     false};
    KERNEL(kalman_multiply)(&p);
    for (size_t c = 0; c <= (draws ? u->n_sources : 0); c++)
        add_scaled(width, to->center + c * to->pitch, 1, map);
    p.n_rows = u->n_diffuse, p.a = u->diffuse, p.out = to->diffuse;
    if (u->n_diffuse) KERNEL(kalman_multiply_or_cancel)(&p);
}

/* Adds independent sources to the coefficients, or a draw from them to each path. */
static bool add_noise(struct group *g, struct normal *u, const double *rows, size_t count)
{
    const hmmc_kalman_job *job = g->w->job;
    if (job->algorithm == HMMC_SAMPLE) {
        double *normals = g->smoother->normals;
        if (count && !job->draw(job->context, normals, u->n_sources * count)) return false;
        KERNEL(
            kalman_multiply)(&(struct row_product){u->n_sources, count, u->width, normals, count, 1,
                                              rows, u->width, u->sources, u->pitch, u->sources,
                                              false, false});
    } else if (job->covariances) {
        for (size_t c = 0; c < count; c++)
            set_scaled(u->width, u->sources + u->n_sources++ * u->pitch, 1, rows + c * u->width);
    }
    return true;
}

/* The coefficients as they are before any later row is known. */
static bool know_nothing(struct group *g, struct normal *u, size_t q)
{
    work *w = g->w;
    size_t n = w->n;
    u->width = round_up(n + q, LANES), u->n_diffuse = q;
    u->n_sources = w->job->algorithm == HMMC_SAMPLE ? w->job->n_paths : 0;
    for (size_t c = 0; c <= u->n_sources; c++) set_zero(u->width, u->center + c * u->pitch);
    for (size_t c = 0; c < q; c++) set_unit(u->width, u->diffuse + c * u->pitch, n + c);
    for (size_t c = 0; c < n; c++) set_unit(u->width, w->sources + c * u->width, c);
    return add_noise(g, u, w->sources, n);
}

static void report_draws(const work *w, const struct normal *state, size_t row)
{
    for (size_t path = 0; path < state->n_sources; path++) {
        double *to = w->job->means + (path * w->data->n_rows + row) * w->n;
        unpad(to, state->sources + path * state->pitch, w->n);
        for (size_t c = 0; c < state->n_diffuse; c++)
            for (size_t i = 0; i < w->n; i++)
                if (state->diffuse[c * state->pitch + i] != 0) to[i] = NAN;
    }
}

static hmmc_status step_back(struct group *g, const struct link *link, size_t row, struct normal *u,
                             bool is_first)
{
    work *w = g->w;
    struct normal *spare = &g->smoother->spare;
    bool draws = w->job->algorithm == HMMC_SAMPLE;
    size_t depth = w->n + link->n_diffuse, width = link->width;
    const double *state = (const double *)(link + 1), *map = state + (1 + depth) * w->stride;
    apply_map(u, depth, state, w->stride, draws, spare);
    hmmc_status status = w->job->of_rows ? KERNEL(kalman_stage)(w, &row, 1, 1, true) : HMMC_OK;
    if (status) return status;
    if (draws)
        report_draws(w, spare, row);
    else
        KERNEL(kalman_report)(w, spare, KERNEL(kalman_outputs_at)(w, row));
    if (is_first) return HMMC_OK;

    apply_map(u, depth, map, width, draws, spare);
    const double *rest = map + (1 + depth) * width;
    size_t n_others = link->n_sources_before - w->n;
    if (!add_noise(g, spare, rest, n_others)) return HMMC_STOPPED;
    rest += n_others * width;
    for (size_t c = link->n_diffuse; c < link->n_diffuse_before; c++, rest += width)
        set_scaled(width, spare->diffuse + spare->n_diffuse++ * spare->pitch, 1, rest);
    /* Sources are let pile up to a limit, since merging them is the costliest part. */
    size_t size = link->size_before;
    if (!draws && spare->n_sources > 2 * size) {
        KERNEL(kalman_triangularize)(w, spare, size);
        spare->n_sources = size;
    }
    struct normal before = *spare;
    *spare = *u, *u = before;
    return HMMC_OK;
}

static const struct belief *checkpoint(const struct group *g, const struct segment *segment,
                                       size_t lane)
{
    return (const struct belief *)(g->checkpoints.items + segment->checkpoints[lane]);
}

static hmmc_status smooth_exactly(struct group *g, const struct segment *segment, size_t lane)
{
    work *w = g->w;
    struct belief *belief = g->smoother->belief;
    struct message *message = &g->smoother->messages[lane];
    size_t first = segment->first_rows[lane], latest = 0;
    copy_belief(w->n, belief, checkpoint(g, segment, lane));
    g->tape.used = 0;
    for (size_t t = 0; t < segment->count; t++) {
        struct exact_step step = {.looks_back = true};
        size_t size_before = w->n + (size_t)belief->n_diffuse;
        hmmc_status status = KERNEL(kalman_take_row)(g, first + t, belief, &step);
        if (status) return status;
        if (!record(g, &step.before, size_before, &latest)) return HMMC_NO_MEMORY;
    }
    if (message->form == ADJOINT) to_coefficients(w, message, belief->values + w->n);
    if (message->form == NOTHING &&
        !know_nothing(g, &message->coefficients, (size_t)belief->n_diffuse))
        return HMMC_STOPPED;
    message->form = COEFFICIENTS;
    for (size_t row = first + segment->count; row-- > first;) {
        const struct link *link = (const struct link *)(g->tape.items + latest);
        hmmc_status status =
            step_back(g, link, row, &message->coefficients, row == g->sequences[lane].first_row);
        if (status) return status;
        latest = link->previous;
        if (w->job->n_paths && KERNEL(kalman_should_stop)(g, w->job->n_paths / w->n)) return HMMC_STOPPED;
    }
    return HMMC_OK;
}

/* ---- The covariance form ---- */

/* Puts a message in the form that a block reads. `later` is the belief after the block. */
static void ready_adjoint(struct group *g, struct message *message, const struct belief *later)
{
    work *w = g->w;
    if (message->form == NOTHING)
        memset(message->adjoint.r, 0, (w->n + w->n * w->n) * sizeof(double));
    if (message->form != COEFFICIENTS) return;
    struct belief *belief = g->smoother->belief;
    copy_belief(w->n, belief, later);
    KERNEL(kalman_to_square_root)(w, belief);
    to_adjoint(w, message, belief->values + w->n);
}

static hmmc_status smooth_block(struct group *g, const struct segment *segment,
                                const struct belief *const later[LANES])
{
    work *w = g->w;
    struct message *messages = g->smoother->messages;
    struct pass pass;
    size_t members[LANES];
    bool has_begun = checkpoint(g, segment, lowest_bit(segment->lanes))->has_begun != 0;
    hmmc_status status = KERNEL(kalman_open_pass)(g, segment, has_begun, &pass, members);
    if (status) return status;
    for (size_t l = 0; l < g->n_lanes; l++) {
        pass.entry[l] = checkpoint(g, segment, members[l]), pass.exit[l] = NULL;
        pass.adjoint[l] = messages[members[l]].adjoint;
        if (pass.is_used[l]) ready_adjoint(g, &messages[l], later[l]);
    }
    const struct covariance_form *form = covariance_form(w, g->n_lanes);
    unsigned passed = g->has_tape ? ALL_LANES : form->forward(w, &pass);
    if (passed) passed &= form->backward(w, &pass);
    KERNEL(kalman_close_pass)(g, segment, &pass);
    for (unsigned left = segment->lanes; left && !status; left &= left - 1) {
        size_t l = lowest_bit(left);
        if (passed >> l & 1)
            messages[l].form = ADJOINT;
        else
            status = smooth_exactly(g, segment, l);
    }
    return status;
}

hmmc_status KERNEL(kalman_smooth)(struct group *g)
{
    if (!g->smoother && !prepare(g)) return HMMC_NO_MEMORY;
    const struct belief *later[LANES] = {0};
    for (size_t l = 0; l < g->n_lanes; l++) g->smoother->messages[l].form = NOTHING;
    const struct segment *segments = (const struct segment *)g->segments.items;
    for (size_t k = g->segments.used / sizeof *segments; k--; g->has_tape = false) {
        const struct segment *segment = &segments[k];
        hmmc_status status = segment->is_exact
                                 ? smooth_exactly(g, segment, lowest_bit(segment->lanes))
                                 : smooth_block(g, segment, later);
        if (status) return status;
        for (size_t l = 0; l < g->n_lanes; l++)
            if (segment->lanes >> l & 1) later[l] = checkpoint(g, segment, l);
    }
    return HMMC_OK;
}

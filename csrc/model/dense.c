/* A matrix in panels, with the bounds and packed weights that let the kernels take short cuts. */
#include <math.h>

#include "layout.h"

/* A lower share would leave the certificate too little of a double's range. */
#define LEAST_MIXING_SHARE 0x1p-100

/* Each bit of a packed backpointer halves the range of the scores. */
#define MOST_PACKED_STATES 64

/* Fills `bounds`, four padded arrays, from a row of weights into each state. Returns whether most
 * states are far likelier to stay than to make any one move. */
static bool bound_moves(const double *into, size_t n, double *bounds)
{
    size_t padded = round_up(n, PANEL), n_sticky = 0;
    double *restrict stay = bounds, *restrict weakest_out = stay + padded;
    double *restrict strongest_out = weakest_out + padded, *restrict strongest_in =
                                                               strongest_out + padded;
    memcpy(weakest_out, into, n * sizeof(double));
    for (size_t j = 0; j < n; j++, into += padded) {
        double own_strongest = strongest_out[j], strongest = 0;
        for (size_t i = 0; i < n; i++) {
            weakest_out[i] = into[i] < weakest_out[i] ? into[i] : weakest_out[i];
            strongest_out[i] = into[i] > strongest_out[i] ? into[i] : strongest_out[i];
        }
        for (size_t i = 0; i < n; i++)
            strongest = into[i] > strongest && i != j ? into[i] : strongest;
        stay[j] = into[j], strongest_out[j] = own_strongest, strongest_in[j] = strongest;
    }
    for (size_t i = 0; i < n; i++)
        n_sticky += stay[i] * weakest_out[i] > 0.5 * strongest_out[i] * strongest_out[i];
    return 2 * n_sticky > n;
}

/* A chain mixes if every move has a fair weight. Then no predicted number was less than this share
 * of the largest one up to RESCALE_EVERY steps later. Densities are at most 1.001. */
static double share_of_any_state(const struct transitions *all)
{
    double growth = 1.001 * fmax(all->most_growth, 1);
    double share = exp(all->least_log_weight - RESCALE_EVERY * log(growth)) / 2;
    return share >= LEAST_MIXING_SHARE ? share : 0;
}

/* See kernels/viterbi/packed.c. A lower source has a higher code, and so wins a tie. */
static void pack_moves(hmmc_model *model, size_t n)
{
    struct transitions *all = &model->transitions;
    size_t padded = round_up(n, PANEL), n_codes = PANEL;
    while (n_codes < n) n_codes *= 2;
    double *weights = arena_take(&model->arena, (n + 1) * padded, sizeof(double));
    if (model->arena.failed) return;
    all->backpointer_mask = n_codes - 1;
    all->packing_bias = 0x1.8p20 / (double)n_codes;
    all->packed_incoming = all->log_incoming;
    all->packed_incoming.slice_weights = weights;
    double *stay = all->packed_incoming.stay = weights + n * padded;
    for (size_t i = 0; i < padded; i++) stay[i] = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        double mark = all->packing_bias + (double)(n_codes - 1 - i) * 0x1p-32 / (double)n_codes;
        stay[i] = all->log_incoming.stay[i] + mark;
        for (size_t first = i * PANEL; first < n * padded; first += n * PANEL)
            for (size_t k = first; k < first + PANEL; k++)
                weights[k] = all->log_incoming.slice_weights[k] + mark;
    }
}

hmmc_status hmmc_lay_out_dense(hmmc_model *model, const hmmc_spec *spec, bool has_zeros)
{
    struct transitions *all = &model->transitions;
    size_t n = spec->n_states, padded = round_up(n, PANEL);
    double *in = arena_zeros(&model->arena, n * padded, sizeof(double));
    double *out = arena_zeros(&model->arena, n * padded, sizeof(double));
    all->log_into = arena_take(&model->arena, n * padded, sizeof(double));
    double *bounds = arena_zeros(&model->arena, 4 * padded, sizeof(double));
    if (spec->row_starts) all->spec_position = arena_take(&model->arena, n * n, sizeof(int32_t));
    if (model->arena.failed) return HMMC_NO_MEMORY;

    if (spec->row_starts) memset(all->spec_position, -1, n * n * sizeof(int32_t));
    for (size_t i = 0; i < n; i++)
        for (size_t k = row_begin(spec, i), stop = row_begin(spec, i + 1); k < stop; k++) {
            size_t j = target_at(spec, i, k);
            double weight = fabs(spec->transitions[k]);
            in[(j / PANEL * n + i) * PANEL + j % PANEL] = weight;
            out[(i / PANEL * n + j) * PANEL + i % PANEL] = weight;
            if (spec->row_starts) all->spec_position[i * n + j] = (int32_t)k;
        }
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < padded; i += PANEL)
            memcpy(all->log_into + j * padded + i, out + i * n + j * PANEL, PANEL * sizeof(double));
    bool is_sticky = bound_moves(all->log_into, n, bounds);
    model->engine->take_logs(bounds, 4 * padded, true, bounds);
    all->log_incoming = (struct moves){.stay = bounds,
                                       .weakest_out = bounds + padded,
                                       .strongest_out = bounds + 2 * padded,
                                       .strongest_in = bounds + 3 * padded};
    model->engine->take_logs(all->log_into, n * padded, false, all->log_into);

    all->structure = DENSE;
    all->n_moves = n * n;
    all->incoming.slice_weights = in;
    all->outgoing.slice_weights = out;
    all->log_incoming.slice_weights = logs_of(model, in, n * padded, true);
    if (n <= PANEL) all->log_out_of = logs_of(model, in, n * padded, false);
    if (!has_zeros) all->least_share = share_of_any_state(all);
    if (!has_zeros && n <= MOST_PACKED_STATES) pack_moves(model, n);

    /* One stretch reads the whole matrix for each step, so it slows down outside the cache. */
    double lanes = (double)model->engine->lanes, n_vectors = ceil((double)n / lanes);
    double advance_alone = n_vectors * (double)n * (n <= 72 ? 0.66 : 0.4 + 0.19 * lanes);
    all->cost[STRETCHES] = 10 + (double)n * (3 + 0.54 * (double)n);
    all->cost[STATES] = (n <= PANEL ? 25 : 50) + 3 * n_vectors + advance_alone;
    /* Viterbi on a sticky chain skips most rows. */
    all->viterbi_cost[STRETCHES] = is_sticky && n >= FEWEST_TO_SKIP(STRETCHES)
                                       ? (double)n * (10 + lanes * (1.4 + 0.32 * n_vectors))
                                       : 1.6 * all->cost[STRETCHES];
    all->viterbi_cost[STATES] = is_sticky && n >= FEWEST_TO_SKIP(STATES)
                                    ? 100 + 12 * n_vectors + 0.12 * advance_alone
                                    : 1.3 * all->cost[STATES];
    return model->arena.failed ? HMMC_NO_MEMORY : HMMC_OK;
}

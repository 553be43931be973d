/* A batch: the pieces that run together, one in each lane (STRETCHES) or one in all (STATES).
 *
 * Steps count from each piece's own beginning. They are worked through in tiles, which stay in
 * cache, and are cut wherever a piece or its core begins or ends. So inside a tile nothing
 * differs between steps, and all bookkeeping happens at its edges. */
#ifndef HMMC_KERNELS_BATCH_H
#define HMMC_KERNELS_BATCH_H

#include "kernels/transitions/advance.h"
#include "kernels/transitions/form.h"
#include "engine.h"
#include "kernels/families/family.h"
#include "kernels/recursions/observe.h"

#define MOST_SCORING_STEPS 64

/* Small enough to be passed in two registers. */
struct tile {
    size_t first;
    uint32_t slot; /* where the first step is kept in the window */
    uint16_t n_steps;
    uint8_t active, core; /* the lanes whose piece, and whose core, include these steps */
};

/* A tile's tables of weights, if the transitions vary: one for the move out of each step. */
struct tables {
    struct move move;
    const double *first; /* the first `count` steps' tables, end to end ... */
    size_t count;
    vec *harmless; /* ... and in STATES, that of a step with no move */
    bool is_small; /* see apply_small_table */
    bool fetches;
    uintptr_t upcoming[LANES]; /* if it fetches: the next tile's inputs */
    ptrdiff_t direction;       /* of the walk: 1 or -1 */
    struct bounds bounds;
    vec level, last_level; /* the sum of the steps' levels, and the last one's */

    vec *inputs, *by_lane, *levels, *scratch, *pairs;
    double *staging;
    vec *choices; /* for a step whose backpointers are not kept */
    double *ways; /* room for the ways into one state */

    /* By lane, over the whole batch: the form's counts and the kind's sums. */
    vec *counts, *sums;
    size_t n_counts, n_sums;
};

struct batch {
    const struct request *request;
    const hmmc_model *model;
    struct piece *pieces;
    size_t n_pieces;

    /* By lane: the steps where the core begins, where it ends, and where the piece ends. */
    vec core_begin, core_end, end;
    size_t first_core; /* the earliest step of any core */
    vec weight;
    unsigned opens;    /* the lanes that begin with the start weights */
    unsigned closes;   /* the lanes where end weights apply to the last step */
    unsigned finishes; /* the lanes whose last step ends a sequence */
    unsigned seamed;   /* the lanes with any belief or backward message to read or write */
    unsigned
        informed; /* the lanes that were given a backward message about the step after their end */

    /* Forward: the true numbers are predicted * 2^exponent * exp(log_scale). */
    vec *predicted;
    const vec *alpha; /* the latest forward vector */
    vec exponent;
    vec move_level; /* what the last move's table adds to the exponent of `predicted` alone */
    struct long_sum log_scale;
    vec died_at;      /* the first step with no possible state */
    unsigned blurred; /* lanes where a state mattered whose exponent was no longer exact */
    bool is_packed;   /* Viterbi is on its short cut: see packed.c */
    vmask fragile;    /* the entry had a number that is too small to certify */

    /* Backward. Smoothing carries ratio = posterior / predicted of the step after. A lane joins
     * in with `opening` as its ratio, or with `closing` as its backward vector. */
    vec *ratio, *beta, *opening, *closing;
    vec state; /* Viterbi's, of the step after, as integer bits */
    struct long_sum path_score;

    /* The window: for each step its forward vector, emissions, and the shift of its scale. */
    vec *alphas, *shifts;
    double *emissions;
    const double **emission_rows; /* STATES only */
    uint8_t *backpointers;        /* in place of the forward vectors, or NULL: bits or choices */
    size_t backpointer_bytes, last_states[LANES];
    bool keeps_alphas;    /* else every step's forward vector overwrites the last */
    bool is_large;        /* too large for the nearest caches */
    bool keeps_emissions; /* else only one tile's, or pointers to them */
    vec *checkpoints;     /* `predicted` at the start of each window */

    /* One tile's worth. */
    double *staging;
    vec *observations, *scores, *factor_scores, *family_scratch;
    vec *predictions, *ratios, *probs, *column_probs;
    vec *spread; /* one step's emissions by state, if states share columns */
    uint64_t *path;
    struct tables tables;
    vec *unmasked; /* with labels, some steps' scores by column */
    vec *scratch;  /* for sample.c or k_best.c */

    /* What the memory above is laid out for. */
    struct mode mode;
    struct shape shape;
    /* A step has `n_places` emissions: one for each column, unless labels must tell the states of
     * a column apart. `places` has each state's, or is NULL for its own. */
    size_t n_places;
    const int32_t *places;
    const struct factor *sole; /* the only factor, if nothing masks it; or NULL */
    bool counts_pairs;         /* a source's pair posteriors are wanted */
    size_t row;                /* vectors between one step's numbers and the next's */
    size_t scoring_steps, tile_steps, window_steps, longest;
    double step_cycles; /* roughly */
    bool forward_only;
    advance_fn *advance;
};

/* A tile of probabilities: each step has `count` values, `stride` vectors apart. */
struct rows {
    vec *values;
    size_t count, stride;
};

/* memory.c */
struct batch *
    KERNEL(lay_out_batch)(const struct request *, enum number, enum layout, size_t longest,
                            struct worker *);

/* emit.c: both return false at a bad observation. */
bool KERNEL(emit_logs)(struct batch *, struct tile);
/* Densities, each step's divided by its largest. Gives the log of the divisors' product, and,
 * unless the chain mixes, a lower bound on the log of any density that should not be 0. */
bool KERNEL(emit_scaled)(struct batch *, struct tile, vec *log_divisor, vec *least);
void KERNEL(accumulate_emissions)(struct batch *, struct tile, struct rows weights);

/* labels.c: scores by place, for `n_steps` from each lane's row, and none beyond `last_row`. */
void KERNEL(
    mask_scores)(const struct batch *, const size_t rows[LANES], size_t last_row, size_t n_steps,
                 const vec *by_column, vec *scores);

/* tables.c. `fill_tables` returns false at a bad input. */
bool KERNEL(fill_tables)(struct batch *, struct tile, ptrdiff_t direction);

void KERNEL(count_pairs)(struct batch *, struct tile);
void KERNEL(clear_sums)(struct batch *);
void KERNEL(hand_in_sums)(struct batch *);

/* forward.c */
enum verdict { GOOD, UNCERTIFIED, BAD_OBSERVATION };
enum verdict KERNEL(forward_tile)(struct batch *, struct tile);

/* packed.c */
bool KERNEL(forward_packed)(struct batch *, struct tile);
vec KERNEL(trace_packed)(struct batch *, struct tile, unsigned joining);

/* bits.c */
size_t KERNEL(backpointer_bytes)(const hmmc_model *, enum layout);
void KERNEL(advance_with_bits)(struct batch *, struct tile, size_t t, const vec *from, vec *to);
size_t KERNEL(predecessor_by_bits)(const struct batch *, size_t slot, size_t lane, size_t state);

/* edges.c */
void KERNEL(enter)(struct batch *);
bool KERNEL(pass_edge)(struct batch *, size_t step);
void KERNEL(note_messages)(struct batch *, struct tile);

/* backward.c, counts.c, traceback.c, results.c */
void KERNEL(backward_tile)(struct batch *, struct tile);
void KERNEL(count_tile)(struct batch *, struct tile);
void KERNEL(note_last_states)(struct batch *, size_t step);
void KERNEL(trace_tile)(struct batch *, struct tile);
hmmc_status KERNEL(score_path_tile)(struct batch *, struct tile);
struct rows KERNEL(probs_by_column)(struct batch *, struct tile);
void KERNEL(write_filtered)(struct batch *, struct tile);
void KERNEL(write_probs)(struct batch *, struct tile);
void KERNEL(write_path)(struct batch *, struct tile);

/* sample.c and k_best.c, each with the size of its scratch */
void KERNEL(sample_tile)(struct batch *, struct tile);
size_t KERNEL(sampling_bytes)(const hmmc_model *);
void KERNEL(k_best_tile)(struct batch *, struct tile);
size_t KERNEL(k_best_bytes)(const hmmc_model *, size_t n_paths);

INLINE vec value_of(struct long_sum total)
{
    return vselect(is_present(total.error), total.sum + total.error, total.sum);
}

INLINE unsigned lanes_at(vec steps, size_t step)
{
    return vmask_bits(vequal(steps, vsplat((double)step)));
}

/* The move out of step t of the tile whose tables were filled last. */
INLINE const struct move *move_at(struct batch *batch, size_t t)
{
    struct tables *tables = &batch->tables;
    size_t size = batch->model->source->n_weights * stretches_in(batch->mode.layout);
    tables->move.table = t < tables->count ? tables->first + t * size : (double *)tables->harmless;
    return &tables->move;
}

/* Where a step's backpointers are kept, if the transitions vary. */
INLINE vec *choices_at(const struct batch *batch, size_t slot)
{
    return batch->backpointers ? (vec *)(batch->backpointers + slot * batch->backpointer_bytes)
                               : batch->tables.choices;
}

/* The ways into a state at the step after step t, if the transitions vary. */
INLINE struct ways varying_ways(struct batch *batch, size_t t, size_t lane, size_t state)
{
    return batch->model->source->form->ways_into(move_at(batch, t), lane, state,
                                                 batch->tables.ways);
}

/* Where a tile's emissions begin. Rows in the STATES layout have a pointer for every slot. */
INLINE size_t emission_slot(const struct batch *batch, struct tile tile)
{
    return batch->keeps_emissions || batch->mode.layout == STATES ? tile.slot : 0;
}

/* The emissions of one step of the window, by place. */
INLINE const double *emissions_at(enum layout layout, const struct batch *batch, size_t n_places,
                                  size_t slot)
{
    return layout == STATES ? batch->emission_rows[slot]
                            : batch->emissions + slot * n_places * LANES;
}

INLINE double emission_of(struct mode mode, const struct batch *batch, size_t slot, size_t state,
                          size_t lane)
{
    size_t place = !mode.fixed && batch->places ? (size_t)batch->places[state] : state;
    size_t n_places = mode.fixed ? mode.fixed : batch->n_places;
    return emissions_at(mode.layout, batch, n_places, slot)[place_of(mode.layout, place, lane)];
}

/* A step's emissions by state. A last vector's spare lanes hold other emissions, never NaN. */
INLINE const double *state_emissions(struct mode mode, const struct batch *batch, size_t slot)
{
    if (mode.fixed) return emissions_at(mode.layout, batch, mode.fixed, slot);
    const double *row = emissions_at(mode.layout, batch, batch->n_places, slot);
    const int32_t *places = batch->places;
    if (!places) return row;
    vec *spread = batch->spread;
    for (size_t v = 0, n = batch->shape.n_vectors; v < n; v++)
        spread[v] = mode.layout == STATES ? vgather(row, places + v * LANES)
                                          : vload(row + (size_t)places[v] * LANES);
    return (const double *)spread;
}

#endif

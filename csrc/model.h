/* A model as the kernels read it: checked, and laid out for vectors. */
#ifndef HMMC_MODEL_H
#define HMMC_MODEL_H

#include "arena.h"
#include "hmmc.h"

/* Arrays over states are padded to whole panels. A panel is a whole number of vectors on every
 * instruction set. */
#define PANEL 8

/* From this many states, Viterbi looks for rows of a dense matrix that it can skip. */
#define FEWEST_TO_SKIP(layout) ((layout) == STATES ? 16 : 22)

/* SCALED numbers are brought back into range after this many steps. */
#define RESCALE_EVERY 8

/* What the lanes of a vector hold: one state of several stretches of data, or several states
 * of one stretch. */
enum layout { STRETCHES, STATES };

enum structure { DENSE, BANDED, SCATTERED };

/* The moves of the chain, grouped by the state that gathers them: by target going forward, by
 * source going back. The state at the other end is the "neighbour".
 *
 * A slice holds one move for each state of a panel, with weight 0 where there is none. Its
 * neighbours are one state (DENSE: slice i of every panel reads state i), a run of states
 * (BANDED: one index a slice), or any states (SCATTERED: PANEL indices a slice). */
struct moves {
    size_t *first_slice; /* of each panel, and one past the last */
    int32_t *slice_neighbours;
    double *slice_weights;
    int32_t *slice_ids; /* which move each weight is, or -1 */

    /* Unless DENSE: the same moves as one list a state, neighbours ascending. */
    size_t *first;
    int32_t *neighbours;
    double *weights;
    int32_t *ids;

    /* DENSE logs only, padded, for ruling moves out: each state's move to itself, its weakest
     * move out, and its strongest move out to, and in from, another state. */
    double *stay, *weakest_out, *strongest_out, *strongest_in;
};

struct transitions {
    enum structure structure;
    struct moves incoming, outgoing;
    struct moves log_incoming; /* rounded to Viterbi's grid */

    /* The same, raised by packing_bias and marked with their sources, or else NULL: see packed.c.
     */
    struct moves packed_incoming;
    double packing_bias;
    uint64_t backpointer_mask;

    /* Unrounded logs. DENSE: a padded row for each target. Otherwise: like incoming.weights. */
    double *log_into;
    double *log_out_of; /* a padded row for each source, if there is only one panel */

    size_t n_moves;                  /* DENSE: N * N, numbered by rows */
    size_t n_spec_moves;             /* the size of the spec's array ... */
    int32_t *spec_position;          /* ... and each move's place in it or -1; NULL if the same */
    double least_log_weight;         /* of the smallest that is not 0 */
    double most_growth;              /* the largest row sum */
    double least_share;              /* see forward.c and model/dense.c; 0 unless it mixes */
    double cost[2], viterbi_cost[2]; /* rough cycles to advance one step, by layout */
};

/* Transitions that vary, prepared by their kind (kernels/transitions/source.h). Beside a source,
 * `struct transitions` has only its sizes and costs and, with drivers, its lists and bounds. */
struct source {
    const struct kind *kind;
    const struct form *form;
    size_t n_inputs;
    size_t n_rows, n_columns, n_weights; /* of a step's table */
    int32_t *drivers;                    /* by move, or NULL */
    size_t counts_a_row;                 /* the counts of moves are rows of this many */

    /* Set by the kind. */
    void *prepared;
    bool is_factored; /* the table holds factors that many moves share, and has no pairs */
    bool is_given;    /* the inputs are the weights, and one stretch can read them where they lie */
    size_t scratch;   /* in vectors */
    double cost;      /* rough cycles to fill one vector of tables */
    size_t n_sums, n_statistics;
    /* Turns the sums into statistics, unless NULL. `spare` has room for three times those. */
    void (*finish)(const struct source *, const double *sums, double *spare, double *statistics);
};

/* One factor of the emission density, prepared by its family (kernels/families). */
struct factor {
    const struct family *family;
    size_t first_feature, n_features, n_parameters, n_columns, first_statistic;

    /* Set by the family. */
    void *table;
    size_t n_statistics;
    size_t scratch, scratch_per_step; /* in vectors */
    double cost;                      /* rough cycles to score one vector of observations */
    double least_log_weight;          /* for a family with `weigh`: the smallest finite score */
};

struct hmmc_model {
    const struct engine *engine;
    hmmc_isa isa;
    uint64_t fingerprint; /* of its spec, for snapshots */
    struct arena arena;
    size_t n_states, n_columns, n_features, n_factors, n_statistics;
    int32_t *columns; /* padded with 0; NULL if each state has its own */
    size_t n_owners, n_inputs;
    int32_t *owners;     /* likewise */
    bool emits_by_owner; /* each state's column is its owner */
    struct factor *factors;
    struct transitions transitions;
    struct source *source;   /* or NULL */
    double emission_cost[2]; /* rough cycles for one step, by layout */

    /* Padded. Without end weights, `end` is all ones. */
    double *start, *log_start, *end, *log_end;
    bool has_end;
    bool has_plain_start; /* each weight is 0 or so near 1 that rescaling loses none */
};

#endif

/* hmmc: exact, fast inference in hidden Markov models.
 *
 * Build a model once with hmmc_model_new. Then score, smooth or decode a sequence, filter a
 * stream step by step, or run any other job with hmmc_run. A model never changes, so any number
 * of threads may use one. Nothing here prints, exits, starts a thread or keeps global state.
 * Matrices are row-major. N is the number of states, C of emission columns (N unless states
 * share them), D of features, P of inputs that drive the transitions, and T of rows of data. */
#ifndef HMMC_H
#define HMMC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The shared library exports what is declared here, and nothing else. */
#if defined(HMMC_SHARED_BUILD) && defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

#define HMMC_MAX_STATES 16777216
#define HMMC_MAX_DENSE_STATES 16384
#define HMMC_MAX_RATE_STATES 256
#define HMMC_MAX_TABLE 16777216 /* weights that a source gives for one step */
#define HMMC_MAX_MOVES 268435456
#define HMMC_MAX_FEATURES 16777216
#define HMMC_MAX_PARAMETERS 1073741824 /* of one factor, over all columns */
#define HMMC_MAX_ROWS 35184372088832   /* 2^45 */
#define HMMC_MAX_BEST_PATHS 100000
#define HMMC_MAX_ALIGNED 1099511627776 /* frames times targets: 2^40 */
#define HMMC_MAX_WEIGHT 1e250

typedef enum {
    HMMC_OK,
    HMMC_BAD_ARGUMENT,    /* a null pointer, or sizes that do not fit together */
    HMMC_BAD_PARAMETER,   /* a weight or an emission parameter outside its range */
    HMMC_BAD_OBSERVATION, /* infinite, or outside the family's support */
    HMMC_IMPOSSIBLE,      /* the model cannot produce the sequence */
    HMMC_TOO_LARGE,       /* beyond a limit above */
    HMMC_NO_MEMORY,
    HMMC_STOPPED,   /* by the host */
    HMMC_IMPRECISE, /* the only explanations lie over 1e15 nats behind states that were ruled out */
    HMMC_BAD_INPUT, /* a row of inputs gives no transitions */
    HMMC_BAD_BYTES, /* cut short, altered, or not what was asked for */
    HMMC_NEWER_FORMAT,
    HMMC_OTHER_MODEL /* the stream belongs to a different model */
} hmmc_status;

/* A constant sentence, never NULL. */
const char *hmmc_status_message(hmmc_status status);

/* Instruction sets. A processor that runs one runs those before it. */
typedef enum { HMMC_ISA_BEST, HMMC_ISA_BASELINE, HMMC_ISA_AVX2, HMMC_ISA_AVX512 } hmmc_isa;

hmmc_isa hmmc_best_isa(void);
/* Whether this processor runs it, and this build holds its kernels. */
bool hmmc_has_isa(hmmc_isa isa);

/* ---- Models ---- */

/* One factor of the emission density. Factors read consecutive features and multiply.
 *
 *   family                   a row of parameters
 *   "categorical"            the probability of each symbol; one feature, a symbol's index
 *   "gaussian"               D means, then D variances
 *   "gaussian_full"          D means, then the D x D covariance
 *   "gaussian_mixture"       K weights, then a "gaussian" row for each component
 *   "gaussian_full_mixture"  K weights, then a "gaussian_full" row for each component
 *   "poisson"                D rates
 *   "bernoulli"              D probabilities of a 1
 *   "multinomial"            the probability of each of D categories; the features count them
 *   "negative_binomial"      D means, D sizes and, optionally, D probabilities of an extra 0
 *   "exponential"            D rates
 *   "gamma"                  D shapes, D scales and, to accept zeros, D probabilities of 0
 *   "log_normal"             D means of the log, then D variances of the log
 *   "beta"                   D alphas, then D betas
 *   "student_t"              D locations, D scales, then D degrees of freedom
 *   "von_mises"              D mean angles in radians, then D concentrations
 *   "regression"             an intercept, K coefficients, a variance and K centres (any finite
 *                            numbers); the features are y and then its K regressors
 *   "binomial"               D probabilities, then the number of trials; without that number, it
 *                            is one more feature, after the D counts
 *   "weibull"                D shapes, D scales and, to accept zeros, D probabilities of 0
 *   "wrapped_cauchy"         D mean angles in radians, then D concentrations from 0 to below 1
 *   "student_t_full"         D locations, the D x D scale matrix, then the degrees of freedom
 *   "vector_regression"      D; D rows of an intercept and K coefficients; the D x D covariance; K
 *                            centres. The features are D values and then their K regressors
 *   "glm LAW"                an intercept, a shape, the probability of an extra 0 or else -1, K
 *                            coefficients and K centres. The features are y, K inputs and perhaps
 *                            an offset. By LAW, the shape is: "poisson", "exponential": 1; "gamma",
 *                            "weibull": the shape; "negative_binomial": the size; "beta": alpha +
 *                            beta; "gaussian", "log_normal": 1 / variance; "binomial": the number
 *                            of trials, or 0 if that is one more feature
 *   "tied FAMILY"            an index k, then row k of that family. Each row up to the last is used
 *   "log_scores"             none: the C features are the log densities themselves */
typedef struct {
    const char *family;
    size_t n_features;
    size_t n_parameters;      /* in a row */
    const double *parameters; /* C rows */
} hmmc_factor;

/* Transitions that are not one stored matrix. The P inputs of row t give a table of R x K weights
 * for the move into step t. The inputs of a sequence's first row are ignored. Unless the spec has
 * `drivers`, R = K = N and the table is the transition matrix.
 *
 *   kind         inputs                 parameters
 *   "steps"      the R x K weights      how far a row's sum may be from 1, or INFINITY
 *   "log_steps"  their logs, or -inf    none
 *   "logit"      P covariates           R x K x (1 + P): each weight's intercept, or -inf, and its
 *                                       coefficients. Each row of the table is a softmax. For
 *                                       statistics, add P centres, P scales, and 0 or 1 for `exact`
 *   "rates"      the time since the     K x K rates, whose diagonal is ignored, then K flags: 1 for
 *                row before             an absorbing state whose entry is seen when it happens
 *   "jump"       none, or the           N target probabilities, then, without an input, N
 *                probability of a stay  probabilities of a stay. Else the chain draws a target
 *
 * Their statistics, where z = (1, (inputs - centres) / scales), zz is the upper triangle of z z'
 * by rows, p is the table, x holds its pair posteriors, and n[i] is the sum of x[i]:
 *
 *   "logit"  R x K sums of (x[i][j] - n[i] p[i][j]) z. Then R x K sums of n[i] p[i][j] zz, or if
 *            `exact`, the sums of n[i] p[i][j] p[i][k] zz for each i and each j < k
 *   "rates"  K x K: the expected number of jumps, and on the diagonal the time spent in the state
 *
 * "log_steps" and "jump" take no drivers. */
typedef struct {
    const char *kind;
    size_t n_inputs;
    size_t n_rows, n_columns; /* R and K */
    size_t n_parameters;
    const double *parameters;
} hmmc_transition_source;

/* Weights are finite and not negative; they need not sum to 1. Every array is copied. */
typedef struct {
    size_t n_states;
    const double *start;       /* N */
    const double *end;         /* N weights in [0, 1] on the last step, or NULL */
    const double *transitions; /* N x N with row = from, or one weight a move if sparse */
    const int64_t *row_starts; /* NULL if dense; else N + 1 offsets into `transitions` ... */
    const int32_t *targets;    /* ... and each move's target, ascending within a row */
    size_t n_columns;          /* C; read only with `columns` */
    const int32_t *columns;    /* the column that each state emits from, or NULL for its own */
    size_t n_factors;
    const hmmc_factor *factors;
    hmmc_isa isa;

    /* With a source, leave `transitions` NULL. Or give sparse transitions and a driver for each
     * move: the place in the source's table of a weight that multiplies its own, or -1. */
    const hmmc_transition_source *source;
    const int32_t *drivers;

    /* If several states stand for one of the user's, as with durations: which one, for each.
     * Labels and `by_owner` speak of these. */
    size_t n_owners;
    const int32_t *owners;
} hmmc_spec;

typedef struct hmmc_model hmmc_model;

hmmc_status hmmc_model_new(const hmmc_spec *spec, hmmc_model **model);
void hmmc_model_free(hmmc_model *model);

/* How many doubles of sufficient statistics one factor has; its kernel gives their order. */
size_t hmmc_n_statistics(const hmmc_model *model, size_t factor);
size_t hmmc_n_transition_statistics(const hmmc_model *model);

/* ---- One sequence: T rows of doubles, each P inputs and then D features. NaN is missing. ---- */

/* The log likelihood is -inf, with HMMC_OK, if the model cannot produce the sequence. */
hmmc_status hmmc_score(const hmmc_model *model, const double *rows, size_t n_rows,
                       double *log_likelihood);

/* probs: T x N, P(state at t | all rows). `log_likelihood` may be NULL. */
hmmc_status hmmc_smooth(const hmmc_model *model, const double *rows, size_t n_rows, double *probs,
                        double *log_likelihood);

/* states: T, the best path. `log_prob`, its joint log probability, may be NULL. */
hmmc_status hmmc_decode(const hmmc_model *model, const double *rows, size_t n_rows, int32_t *states,
                        double *log_prob);

/* ---- A stream, step by step ---- */

/* A filter lies in memory that the caller owns, and never allocates. It needs no freeing. It
 * cannot be moved or copied, its model must outlive it, and one thread uses it at a time. */
typedef struct hmmc_filter hmmc_filter;

/* `memory` has any alignment. HMMC_NO_MEMORY if `size` is below hmmc_filter_size. */
size_t hmmc_filter_size(const hmmc_model *model);
hmmc_status hmmc_filter_init(const hmmc_model *model, void *memory, size_t size,
                             hmmc_filter **filter);

/* Begins a new stream: from the start weights if `probs` is NULL, else after a step whose filtered
 * probabilities were in proportion to these N. */
hmmc_status hmmc_filter_reset(hmmc_filter *filter, const double *probs);

/* Takes in P inputs and then D features. Gives log p(row | rows before), unless `log_prob` is
 * NULL. A row that is refused changes nothing. End weights do not apply. */
hmmc_status hmmc_filter_update(hmmc_filter *filter, const double *row, double *log_prob);

/* probs: N, P(state | rows so far); before any row, the start's. */
hmmc_status hmmc_filter_probs(hmmc_filter *filter, double *probs);
double hmmc_filter_log_likelihood(const hmmc_filter *filter);

/* ---- Serving: models and streams as bytes, the same on every platform ---- */

/* Builds the model that Python's `save_binary` wrote. The bytes need not be trusted or aligned. */
hmmc_status hmmc_model_read(const void *bytes, size_t size, hmmc_model **model);

/* N; P + D; and the user's state that a state stands for, or SIZE_MAX if it is not below N. */
size_t hmmc_n_states(const hmmc_model *model);
size_t hmmc_row_size(const hmmc_model *model);
size_t hmmc_owner_of(const hmmc_model *model, size_t state);

/* A filter's whole state, as the hmmc_snapshot_size bytes of Python's `snapshot`. HMMC_NO_MEMORY
 * if `size` is less. */
size_t hmmc_snapshot_size(const hmmc_model *model);
hmmc_status hmmc_filter_write(const hmmc_filter *filter, void *bytes, size_t size);

/* Goes on from exactly `size` bytes of a snapshot under the same model, which need not be trusted.
 * If they are refused, nothing changes. */
hmmc_status hmmc_filter_read(hmmc_filter *filter, const void *bytes, size_t size);

/* Goes on from the belief and the counts of `old`, whose model has the same states in the same
 * order, and may be freed afterwards. HMMC_OTHER_MODEL if their numbers or owners differ. */
hmmc_status hmmc_filter_take_over(hmmc_filter *filter, const hmmc_filter *old);
uint64_t hmmc_filter_n_steps(const hmmc_filter *filter);

/* ---- Jobs: many sequences, other types and strides, counts, chunks, threads ---- */

typedef enum { HMMC_FLOAT64, HMMC_FLOAT32, HMMC_INT64, HMMC_INT32, HMMC_UINT8 } hmmc_type;

/* T rows of D features, in one or more sequences laid end to end. NaN is a missing value. */
typedef struct hmmc_data {
    const void *values;
    hmmc_type type;
    size_t n_rows, n_features;
    ptrdiff_t row_stride, feature_stride; /* in elements */
    const double *byte_values;            /* what each of the 256 uint8 values means, or NULL */
    size_t n_sequences;
    const int64_t *lengths; /* each at least 1; NULL for one sequence */

    /* For a source with inputs: T rows of P, whose sequences are not read. A job with `exit` or
     * `following` needs one row more, for the move into the next chunk. */
    const struct hmmc_data *inputs;

    /* Known states, or NULL. Each row has -1 if any state will do, its state, or the number of
     * states plus the index of a set. A set has a byte for each state, 0 to rule it out. */
    const int32_t *labels;
    const uint8_t *label_sets;
    size_t n_label_sets;
} hmmc_data;

typedef enum {
    HMMC_SCORE,      /* log likelihoods only */
    HMMC_PREDICT,    /* probs: P(state at t | rows before t) */
    HMMC_FILTER,     /* probs: P(state at t | rows up to t) */
    HMMC_SMOOTH,     /* probs: P(state at t | all rows); states: the likeliest; expected counts */
    HMMC_VITERBI,    /* states: the best path; log_probs: its joint log probability */
    HMMC_SCORE_PATH, /* log_probs: the joint log probability of the path given in `states` */
    HMMC_SAMPLE,     /* states: n_paths draws from P(path | all rows) */
    HMMC_BEST_PATHS  /* states, path_log_probs: the n_paths best, in order */
} hmmc_algorithm;

typedef void (*hmmc_task)(void *argument, size_t index, size_t worker);

/* Lets a caller lend threads and stop a long job. Results never depend on it. */
typedef struct {
    void *context;
    /* Calls task(argument, index, worker) once for each index < n_tasks, and returns when all
     * have returned. Calls that overlap in time differ in `worker`, which is < max_workers. */
    void (*run_tasks)(void *context, hmmc_task task, void *argument, size_t n_tasks,
                      size_t max_workers);
    /* Asked every few hundredths of a second, from any worker. */
    bool (*should_stop)(void *context);
} hmmc_host;

/* Working memory that is kept from one job to the next, so that the system need not map it
 * afresh. It serves any model, and one job at a time. Between jobs it holds `most_bytes` at most.
 * Results never depend on it. NULL if there is no memory. */
typedef struct hmmc_workspace hmmc_workspace;

hmmc_workspace *hmmc_workspace_new(size_t most_bytes);
void hmmc_workspace_free(hmmc_workspace *workspace);

/* Zero it, then set the algorithm and the outputs that you want. */
typedef struct {
    hmmc_algorithm algorithm;
    double *log_probs;     /* one a sequence; -inf if impossible, which only scoring allows */
    void *probs;           /* T x N doubles */
    bool single_precision; /* probs are floats */
    bool by_column;        /* probs are T x C, summed over the states that share a column */
    bool by_owner;         /* the same over the states that share an owner */
    void *states;          /* T signed integers ... */
    size_t state_size;     /* ... of 1, 2 or 4 bytes */

    /* For HMMC_SAMPLE and HMMC_BEST_PATHS, which take no chunks. `states` is n_paths x T. */
    size_t n_paths;
    uint64_t seed;
    double *path_log_probs; /* n_paths x sequences; -inf, with no states, once paths run out */

    /* Expected counts, summed over sequences. Set the first three or none. */
    double *start_counts; /* N */
    double *move_counts;  /* like the spec's transitions, or else N x N. For "jump", 3 x N: the
                             stays in each state, the draws made from it, and those that found it */
    double *occupancy;    /* N */
    double *statistics;   /* each factor's in turn, or NULL */
    double *transition_statistics; /* the source's, or NULL */
    const double *weights;         /* of each sequence in the counts, in [-1, 1], or NULL */

    /* For HMMC_SMOOTH with a source other than "jump": R x K for each row of inputs, the
     * probability that the move into that step used each weight, times the sequence's weight.
     * It is the gradient of the log likelihood in the log weights. A first row gets zeros. */
    double *pair_probs;

    /* One sequence can be run a chunk at a time. A belief is 2 N doubles, opaque.
     * Going forward, one chunk's `exit` is the next one's `entry`. Going back, one chunk's
     * `first` is the previous one's `following`. Only the true last chunk has neither `exit`
     * nor `following`, and only there do end weights apply. */
    const double *entry, *following;
    double *exit, *first;

    const hmmc_host *host;     /* or NULL */
    hmmc_workspace *workspace; /* or NULL */

    /* Set by HMMC_BAD_OBSERVATION, HMMC_BAD_INPUT and HMMC_IMPOSSIBLE: the first place where it
     * happens. */
    size_t failed_sequence, failed_step;
} hmmc_job;

hmmc_status hmmc_run(const hmmc_model *model, const hmmc_data *data, hmmc_job *job);

/* ---- Forced alignment ---- */

/* The best way to give each target, in order, a run of frames. With a blank, the rules are CTC's.
 */
typedef struct {
    const int32_t *targets; /* columns of the data; none is the blank */
    size_t n_targets;
    bool has_blank;
    int32_t blank;
    hmmc_isa isa;
    const hmmc_host *host; /* or NULL */

    int64_t *starts, *stops; /* each target's first frame, and one past its last */
    double *scores;          /* each target's mean log probability over its frames */
    double log_prob;
    size_t least_frames; /* that the targets need; with fewer the result is HMMC_IMPOSSIBLE */
    size_t failed_frame; /* set by HMMC_BAD_OBSERVATION and HMMC_IMPOSSIBLE */
} hmmc_alignment;

/* `data` is one sequence of log probabilities, in doubles or floats. NaN is refused. */
hmmc_status hmmc_align(const hmmc_data *data, hmmc_alignment *job);

#if defined(HMMC_SHARED_BUILD) && defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif

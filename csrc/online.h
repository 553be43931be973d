/* Inference a step at a time: what filter.c and decoder.c ask of the kernels of one instruction
 * set, and what the Python bindings use beyond hmmc.h.
 *
 * A stream's belief is always WIDE (see kernels/numbers.h), so no state is ever lost. In plain
 * arrays it is N mantissas and then N exponents, like a job's `entry`; for Viterbi, N log scores.
 */
#ifndef HMMC_ONLINE_H
#define HMMC_ONLINE_H

#include "compensated.h"
#include "model.h"

/* The head of a stream's memory. The kernels keep their arrays after it. */
struct hmmc_filter {
    const hmmc_model *model;
    const struct stepper *stepper;
    hmmc_status (*step)(hmmc_filter *, const double *row, double *log_prob);

    double *belief; /* its exponents begin `plane` doubles later */
    size_t plane;
    /* The belief is about the next row, like the start weights. Otherwise it is about the last
     * row, and its highest level is 0. */
    bool is_prediction;

    double *inputs; /* those last given to `drive` */

    uint64_t n_steps;
    double log_likelihood, rounding; /* a long sum, and the error that it has made */
};

static inline void hmmc_add_log_prob(hmmc_filter *filter, double term)
{
    add_compensated(&filter->log_likelihood, &filter->rounding, term);
}

/* Whether a filtered belief may hold this number. Its highest exponent must also be 0. */
bool hmmc_is_weight(double mantissa, double exponent);

static inline uint64_t hmmc_stream_fingerprint(const hmmc_filter *filter)
{
    return filter->model->fingerprint;
}

/* One stream of a bank is a record of doubles: its belief, and then these. */
enum { RECORD_LOG_LIKELIHOOD, RECORD_ROUNDING, RECORD_STEPS, RECORD_TAIL };

/* One step of some streams of a bank. Whatever fails, `records` stay as they were. */
struct bank_step {
    const double *records;
    const int64_t *streams; /* which records, or NULL for the first `count` */
    size_t count;
    const double *rows; /* inputs and an observation for each */
    double *next;       /* out: a record for each */
    double *log_probs;  /* out: one for each */
    size_t failed;      /* out: the first that was refused */
};

/* A link is what smoothing needs to go back from one step to the one before. */
static inline size_t hmmc_link_size(const hmmc_model *model)
{
    return 4 * round_up(model->n_states, PANEL) + model->n_inputs + 1;
}

struct stepper {
    /* Returns the bytes needed, or 0 if too many. Fills `memory` (aligned) unless it is NULL. */
    size_t (*lay_out)(const hmmc_model *, enum layout, void *memory);

    /* Sets the move into the next row, if the transitions vary. A step does that itself; call it
     * before `predict`, `link`, `extend_paths` and `predict_paths`. */
    hmmc_status (*drive)(hmmc_filter *, const double *inputs);

    /* filter.c. The STRETCHES layout serves a bank, and nothing else. */
    void (*predict)(hmmc_filter *, double *belief);
    hmmc_status (*step_bank)(hmmc_filter *, struct bank_step *);
    void (*bank_probs)(hmmc_filter *, const double *records, size_t count, double *probs);

    /* lag.c. `look_back` starts from the belief, times the end weights if `closes`, and goes
     * through `count` links of a ring, from links[newest] down. It leaves N probabilities in
     * `probs`, and with `keeps_all` the later steps' after them. False if `closes` forbids all. */
    void (*link)(hmmc_filter *, double *link);
    bool (*look_back)(hmmc_filter *, const double *links, size_t n_links, size_t newest,
                      size_t count, bool closes, bool keeps_all, double *probs);

    /* survivors.c. Scores are by state, and padded. `extend_paths` changes nothing if it fails. */
    bool (*score)(hmmc_filter *, const double *row, double *scores);
    void (*open_paths)(hmmc_filter *);
    bool (*extend_paths)(hmmc_filter *, const double *scores, int32_t *parents);
    void (*predict_paths)(hmmc_filter *, double *belief);
    ptrdiff_t (*best_path)(hmmc_filter *, bool closes); /* its last state, or -1 */
};

/* Like hmmc_filter_size and hmmc_filter_init, in either layout. */
size_t hmmc_stream_size(const hmmc_model *, enum layout);
hmmc_filter *hmmc_stream_in(void *memory, const hmmc_model *, enum layout);

/* ---- Online Viterbi (decoder.c) ---- */

/* The best path into each state, as a tree over the steps that are not decided yet. */
struct decoder {
    hmmc_filter *stream;
    size_t max_lag, width; /* the width of a step's arrays: N, padded */
    int32_t last;          /* the latest decided state, or -1 */

    /* Steps [first, first + count) of these. */
    size_t first, count, capacity;
    double *scores, *inputs;
    int32_t *parents;
    int32_t *children; /* how many paths go on from each state; -1 if it is on no path */
    int32_t *n_alive;

    int32_t *decided; /* by the latest call */
    size_t n_decided;
    struct arena arena;
};

/* Starts after a step in state `last`, or with -1 from the start weights. */
void hmmc_decoder_restart(struct decoder *, int32_t last);
/* One step, from a row, or else from N log scores and the inputs last given to `drive`. A failure
 * changes nothing. */
hmmc_status hmmc_decoder_update(struct decoder *, const double *row, const double *scores);
hmmc_status hmmc_decoder_finish(struct decoder *);
void hmmc_decoder_free(struct decoder *);

#endif

/* What a kind of varying transitions supplies. It turns vectors of inputs into tables of weights,
 * and takes pair posteriors back. Like an emission family, it knows nothing of chains.
 *
 * To add one: write a file here that defines `const struct kind KERNEL(name)`, and list it in
 * source.c. A lane's weights must not depend on the other lanes or steps, to the bit. */
#ifndef HMMC_KERNELS_SOURCE_H
#define HMMC_KERNELS_SOURCE_H

#include "kernels/numbers.h"

/* Each step has n_inputs vectors of inputs, a table of n_weights vectors, and a level. */
struct steps {
    const vec *inputs;
    vec *tables;
    vec *levels; /* for a kind with `has_levels`: the true weights are the table's * 2^level */
    size_t count;
    bool are_logs;     /* the tables hold the logs of the true weights, which never underflow */
    bool were_checked; /* so neither the bounds nor the answer is wanted */
    vec *scratch;      /* as much as the source asked for */
};

/* What the certificate of SCALED numbers needs to know of some tables, by lane. */
struct bounds {
    vec least_log; /* no weight that should be positive has a lower log */
    vec growth;    /* no row has a larger sum. Infinity refuses SCALED numbers */
};

struct kind {
    const char *name;

    /* Checks the parameters and sets the source's remaining fields. */
    hmmc_status (*prepare)(struct source *, const double *parameters, size_t n_parameters,
                           struct arena *);

    /* Writes the tables and widens the bounds. Returns the lanes whose inputs were all valid. */
    vmask (*fill)(const struct source *, struct steps, struct bounds *);

    /* Adds to n_sums vectors, from pair posteriors laid out like the tables. May be NULL. */
    void (*accumulate)(const struct source *, struct steps, const vec *pairs, vec *sums);

    bool has_levels;
    bool is_linear;   /* its tables never underflow, and so are never logs */
    bool is_in_place; /* `fill` may be given the tables as its inputs */

    /* For a source that `is_given`: checks plain tables, so that they can be read where
     * they lie. It may look at LANES values beyond them. */
    bool (*check_rows)(const struct source *, const double *tables, size_t count, struct bounds *);
};

hmmc_status KERNEL(prepare_source)(struct source *, const hmmc_transition_source *, struct arena *);

/* `fill` for one step. The `ignored` lanes have no move: their inputs, which may be anything,
 * become 0, and their weights harmless. False if another lane's inputs are bad. */
bool KERNEL(
    fill_step)(const struct source *, vec *inputs, struct steps, unsigned ignored, struct bounds *);

INLINE struct bounds no_bounds(void) { return (struct bounds){vzero(), vsplat(1)}; }

INLINE bool takes_logs(const struct source *source, enum number number)
{
    return number != SCALED && !source->kind->is_linear;
}

/* A weight for a move that is never made. */
INLINE double harmless_weight(const struct source *source, bool is_log)
{
    return is_log ? 0 : 1 / (double)source->n_columns;
}

/* The lower of `least` and x, unless x is the log of 0. */
INLINE vec least_finite(vec x, vec least)
{
    return vmin(vselect(vless(vsplat(-INFINITY), x), x, least), least);
}

/* The lower of `least` and about x, unless x is 0: one less in its bits is NaN, and is skipped. */
INLINE vec least_nonzero(vec x, vec least) { return vmin(vfrom_bits(vbits(x) - 1), least); }

/* At most log(x), and within 1 of it. */
INLINE vec log_below(vec x) { return vexponent(x) * LN_2; }

/* to = exp(from), for `count` vectors of any alignment. They may be the same array. */
void KERNEL(exp_all)(const void *from, size_t count, void *to);

#endif

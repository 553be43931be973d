/* How a job is divided. Long sequences are cut into pieces, pieces and whole sequences are dealt
 * to tasks, and tasks to threads. The division depends on the data and the model alone, so
 * results are the same on any number of threads. */
#ifndef HMMC_PLAN_H
#define HMMC_PLAN_H

#include "engine.h"

/* More than enough to keep a large machine's cores busy. */
#define MAX_TASKS 128

/* Dealing may add a task of pieces and one of whole sequences. */
#define MAX_WORKERS (MAX_TASKS + 2)

struct hmmc_workspace {
    size_t most_bytes, n_used;
    struct worker workers[MAX_WORKERS];
};

struct task {
    bool is_cut;        /* of cut pieces; else of the whole sequences in its range */
    size_t first, stop; /* pieces or sequences */
    size_t first_row;   /* of sequence `first` */

    struct counts counts;
    hmmc_status status;
    size_t failed_row; /* the first impossible row of its whole sequences, or NO_ROW */
    bool is_stale;     /* a piece was repaired after it had added to the counts */
};

struct plan {
    struct request request; /* without counts */
    struct arena arena;
    size_t longest;
    double passes; /* the job's cost, in forward passes */

    size_t longest_whole; /* longer sequences are cut */
    struct piece *pieces; /* of all cut sequences, in order */
    size_t n_pieces;

    struct task *tasks;
    size_t n_tasks;
    struct worker *workers; /* one for each task; the first is the calling thread's */
};

/* A sequence as one piece. The engine only reads the entry and backward message of such a piece. */
static inline void set_whole(struct piece *piece, const hmmc_job *job, size_t sequence, size_t row,
                             size_t length)
{
    piece->begin = piece->core_begin = row;
    piece->end = piece->core_end = row + length;
    piece->sequence = sequence;
    piece->closes = !goes_on(job);
    piece->entry = (double *)job->entry;
    piece->exit = job->exit;
    piece->following = (double *)job->following;
    piece->first = job->first;
    piece->log_prob = 0;
    piece->failed_row = NO_ROW;
}

/* Rough cycles for one row, when there are enough stretches to fill the lanes. */
static inline double best_row_cost(const struct request *request)
{
    double shared = step_cost(request, STRETCHES) / (double)request->model->engine->lanes;
    double alone = step_cost(request, STATES);
    return shared < alone ? shared : alone;
}

/* Roughly what the window holds for one row, with the given table that is read again. */
static inline double window_bytes_a_row(const struct request *request)
{
    const hmmc_model *model = request->model;
    if (request->job->algorithm == HMMC_VITERBI && model->transitions.structure != DENSE)
        return 136 + (double)model->transitions.n_moves / 4;
    size_t table = model->source && model->source->is_given ? model->source->n_weights : 0;
    return (double)((model->n_states + model->n_columns + table + 3 * PANEL) * sizeof(double));
}

/* The size of `struct counts`, in doubles. */
static inline size_t size_of_counts(const hmmc_model *model, const hmmc_job *job)
{
    return 2 * round_up(model->n_states, PANEL) + round_up(model->transitions.n_moves, PANEL) +
           (job->statistics ? model->n_statistics : 0) +
           (job->transition_statistics ? model->source->n_sums : 0);
}

/* cut.c */
hmmc_status hmmc_cut_sequences(struct plan *);

/* seams.c */
bool hmmc_beliefs_agree(const struct request *, const double *a, const double *b);
hmmc_status hmmc_mend_seams(struct plan *);

/* workspace.c: ends a job's use of the workers, and frees what exceeds `most_bytes` in all. */
void hmmc_release_workers(struct worker *, size_t count, size_t most_bytes);

/* tasks.c */
hmmc_status hmmc_run_pieces(const struct request *, struct piece *, size_t n_pieces,
                            struct worker *);
hmmc_status hmmc_deal_tasks(struct plan *);
hmmc_status hmmc_run_tasks(struct plan *, bool only_stale);

#endif

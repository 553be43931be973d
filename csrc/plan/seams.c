/* Checks that each piece of a cut sequence began from what its neighbours really found, and runs
 * it again from that where it did not. */
#include <math.h>

#include "plan.h"

#define TOLERANCE 0x1p-40

/* Every state must agree relatively: one that is 1e-28 here may explain everything later. */
bool hmmc_beliefs_agree(const struct request *request, const double *a, const double *b)
{
    size_t n = request->model->n_states;
    for (size_t i = 0; i < n; i++) {
        if (request->job->algorithm == HMMC_VITERBI) {
            if (a[i] != b[i]) return false;
        } else if (a[n + i] != -INFINITY || b[n + i] != -INFINITY) {
            double gap = a[n + i] - b[n + i];
            double factor = gap == 0 ? 1 : gap == 1 ? 2 : gap == -1 ? 0.5 : 0;
            if (!(fabs(a[i] * factor - b[i]) < TOLERANCE * b[i])) return false;
        }
    }
    return true;
}

static size_t size_of_message(const struct request *request)
{
    return request->job->algorithm == HMMC_SMOOTH ? request->model->n_states : 1;
}

/* An absolute test is enough here: going back, an error in a posterior never grows. */
static bool messages_agree(const struct request *request, const double *a, const double *b)
{
    double distance = 0;
    for (size_t i = 0; i < size_of_message(request); i++) distance += fabs(a[i] - b[i]);
    return distance < TOLERANCE;
}

static bool continues(const struct plan *plan, size_t k)
{
    return k > 0 && k < plan->n_pieces && plan->pieces[k - 1].sequence == plan->pieces[k].sequence;
}

/* Afterwards every piece's entry is true, and a mended piece has no margin before it. */
static hmmc_status mend_forward(struct plan *plan, bool *possible)
{
    struct request request = plan->request;
    request.forward_only = looks_back(request.job->algorithm);
    for (size_t k = 0; k < plan->n_pieces; k++) {
        struct piece *piece = &plan->pieces[k];
        const struct piece *previous = continues(plan, k) ? piece - 1 : NULL;
        if (previous && previous->failed_row != NO_ROW) {
            piece->failed_row = previous->failed_row;
        } else if (previous && !hmmc_beliefs_agree(&request, previous->exit, piece->entry)) {
            memcpy(piece->entry, previous->exit, 2 * request.model->n_states * sizeof(double));
            struct piece core = *piece;
            core.begin = piece->begin = piece->core_begin;
            core.end = core.core_end;
            hmmc_status status = hmmc_run_pieces(&request, &core, 1, plan->workers);
            if (status) return status;
            piece->log_prob = core.log_prob;
            piece->failed_row = core.failed_row;
        }
        *possible &= piece->failed_row == NO_ROW;
    }
    return HMMC_OK;
}

static void mark_stale(struct plan *plan, size_t piece)
{
    for (size_t t = 0; t < plan->n_tasks; t++) {
        struct task *task = &plan->tasks[t];
        task->is_stale |= task->is_cut && task->first <= piece && piece < task->stop;
    }
}

static hmmc_status mend_backward(struct plan *plan)
{
    const struct request *request = &plan->request;
    for (size_t k = plan->n_pieces; k-- > 0;) {
        struct piece *piece = &plan->pieces[k];
        bool was_mended = continues(plan, k) && piece->begin == piece->core_begin;
        bool agrees = true;
        if (continues(plan, k + 1)) {
            agrees = messages_agree(request, piece->following, piece[1].first);
            memcpy(piece->following, piece[1].first, size_of_message(request) * sizeof(double));
        }
        piece->begin = piece->core_begin;
        piece->end = piece->core_end;
        if (agrees && !was_mended) continue;
        hmmc_status status = hmmc_run_pieces(request, piece, 1, plan->workers);
        if (status) return status;
        mark_stale(plan, k);
    }
    return HMMC_OK;
}

hmmc_status hmmc_mend_seams(struct plan *plan)
{
    bool possible = true;
    hmmc_status status = mend_forward(plan, &possible);
    if (status || !possible || !looks_back(plan->request.job->algorithm)) return status;
    status = mend_backward(plan);
    /* Counts cannot be taken back without losing the small ones, so a stale task starts afresh. */
    return status || !plan->request.job->move_counts ? status : hmmc_run_tasks(plan, true);
}

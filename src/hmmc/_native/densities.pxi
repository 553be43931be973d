# A chain's emissions on their own.

cdef extern from "densities.h" nogil:
    cdef struct densities:
        const double *rows
        size_t n_rows
        double *scores
        const double *weights
        double *statistics

    hmmc_status hmmc_run_densities(const hmmc_model *model, const densities *job)


cdef extern from "model.h":
    """
    #define n_features_of(model) ((model)->n_features)
    """
    size_t n_features_of(const hmmc_model *model)


def run_densities(NativeChain chain not None, rows not None, scores=None, weights=None,
                  statistics=None):
    """Writes `scores`, and adds the weighted rows to `statistics`. False if a row is refused."""
    cdef densities job
    cdef Buffers held
    cdef hmmc_status status
    memset(&job, 0, sizeof(job))
    held.count, job.n_rows = 0, len(rows)
    if (weights is None) != (statistics is None):
        check_status(HMMC_BAD_ARGUMENT)
    try:
        hold_flat(&held, rows, b"f", 8, job.n_rows * n_features_of(chain.model), False, &job.rows)
        hold_flat(&held, scores, b"f", 8, job.n_rows * chain.n_columns, True, &job.scores)
        hold_flat(&held, weights, b"f", 8, job.n_rows * chain.n_columns, False, &job.weights)
        hold_flat(&held, statistics, b"f", 8, chain.n_statistics, True, &job.statistics)
        with nogil:
            status = hmmc_run_densities(chain.model, &job)
    finally:
        while held.count:
            held.count -= 1
            PyBuffer_Release(&held.views[held.count])
    if status != HMMC_BAD_OBSERVATION:
        check_status(status)
    return status == HMMC_OK

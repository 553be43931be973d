"""Forced alignment."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from hmmc._native.buffers cimport Buffers, hold_flat, hold_values, release
from hmmc._native.host cimport Host, check_status, chosen_isa
from hmmc._native.library cimport *

from hmmc.errors import BadObservationError, ImpossibleSequenceError

cdef extern from "hmmc.h" nogil:
    const int64_t HMMC_MAX_ALIGNED

    ctypedef struct hmmc_alignment:
        const int32_t *targets
        size_t n_targets, least_frames, failed_frame
        c_bool has_blank
        int32_t blank
        hmmc_isa isa
        const hmmc_host *host
        int64_t *starts
        int64_t *stops
        double *scores
        double log_prob

    hmmc_status hmmc_align(const hmmc_data *data, hmmc_alignment *job)


MAX_ALIGNED = HMMC_MAX_ALIGNED


def align(log_probs, targets, blank, starts, stops, scores):
    cdef Host host = Host(None)
    cdef hmmc_data data
    cdef hmmc_alignment job
    cdef Buffers held
    cdef hmmc_status status
    memset(&data, 0, sizeof(data))
    memset(&job, 0, sizeof(job))
    held.count, data.n_sequences = 0, 1
    job.n_targets, job.isa, job.host = len(targets), chosen_isa(), &host.c
    job.has_blank, job.blank = blank is not None, blank or 0
    try:
        hold_values(&held, log_probs, &data)
        hold_flat(&held, targets, b"i", 4, job.n_targets, False, &job.targets)
        hold_flat(&held, starts, b"i", 8, job.n_targets, True, &job.starts)
        hold_flat(&held, stops, b"i", 8, job.n_targets, True, &job.stops)
        hold_flat(&held, scores, b"f", 8, job.n_targets, True, &job.scores)
        with nogil:
            status = hmmc_align(&data, &job)
    finally:
        release(&held)
    host.raise_if_stopped()
    if status == HMMC_IMPOSSIBLE and job.least_frames > data.n_rows:
        reason = ", with a blank between repeats" if job.least_frames > job.n_targets else ""
        raise ImpossibleSequenceError(
            0, job.failed_frame, f"too few frames: {job.n_targets:,} targets need at least "
            f"{job.least_frames:,}{reason}, but there are {data.n_rows:,}")
    if status == HMMC_IMPOSSIBLE:
        raise ImpossibleSequenceError(
            0, job.failed_frame,
            f"every alignment has a log probability of -inf by frame {job.failed_frame}")
    if status == HMMC_BAD_OBSERVATION:
        raise BadObservationError(
            0, job.failed_frame, f"log_probs[{job.failed_frame}] has NaN or +inf (or above 1e250)")
    check_status(status)
    return job.log_prob

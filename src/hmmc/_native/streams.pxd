from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t

from hmmc._native.library cimport c_bool, hmmc_model, hmmc_status


cdef extern from "online.h" nogil:
    enum: PANEL, RECORD_TAIL

    enum layout:
        STRETCHES, STATES

    struct bank_step:
        const double *records
        const int64_t *streams
        size_t count, failed
        const double *rows
        double *next
        double *log_probs

    ctypedef struct hmmc_filter

    struct stepper:
        hmmc_status (*drive)(hmmc_filter *, const double *) noexcept
        void (*predict)(hmmc_filter *, double *) noexcept
        hmmc_status (*step_bank)(hmmc_filter *, bank_step *) noexcept
        void (*bank_probs)(hmmc_filter *, const double *, size_t, double *) noexcept
        void (*link)(hmmc_filter *, double *) noexcept
        c_bool (*look_back)(
            hmmc_filter *, const double *, size_t, size_t, size_t, c_bool, c_bool, double *) noexcept
        void (*predict_paths)(hmmc_filter *, double *) noexcept

    ctypedef struct hmmc_filter:
        const stepper *stepper
        hmmc_status (*step)(hmmc_filter *, const double *, double *) noexcept nogil
        double *belief
        size_t plane
        c_bool is_prediction
        uint64_t n_steps
        double log_likelihood, rounding

    struct decoder:
        hmmc_filter *stream
        size_t max_lag, width, first, count, n_decided
        int32_t last
        double *scores
        double *inputs
        int32_t *decided

    size_t hmmc_stream_size(const hmmc_model *, layout)
    hmmc_filter *hmmc_stream_in(void *, const hmmc_model *, layout)
    c_bool hmmc_is_weight(double, double)
    uint64_t hmmc_stream_fingerprint(const hmmc_filter *)
    size_t hmmc_link_size(const hmmc_model *)
    void hmmc_add_log_prob(hmmc_filter *, double)
    hmmc_status hmmc_filter_reset(hmmc_filter *, const double *)
    hmmc_status hmmc_filter_probs(hmmc_filter *, double *)
    double hmmc_filter_log_likelihood(const hmmc_filter *)
    void hmmc_decoder_restart(decoder *, int32_t)
    hmmc_status hmmc_decoder_update(decoder *, const double *, const double *)
    hmmc_status hmmc_decoder_finish(decoder *)
    void hmmc_decoder_free(decoder *)

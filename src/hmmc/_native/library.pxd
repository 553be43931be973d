from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "hmmc.h" nogil:
    ctypedef bint c_bool "bool"

    enum:
        HMMC_MAX_STATES, HMMC_MAX_DENSE_STATES, HMMC_MAX_MOVES, HMMC_MAX_BEST_PATHS
        HMMC_MAX_RATE_STATES, HMMC_MAX_TABLE
    const double HMMC_MAX_WEIGHT

    ctypedef enum hmmc_status:
        HMMC_OK, HMMC_BAD_ARGUMENT, HMMC_BAD_PARAMETER, HMMC_BAD_OBSERVATION, HMMC_IMPOSSIBLE
        HMMC_TOO_LARGE, HMMC_NO_MEMORY, HMMC_STOPPED, HMMC_IMPRECISE, HMMC_BAD_INPUT

    ctypedef enum hmmc_isa:
        HMMC_ISA_BEST, HMMC_ISA_BASELINE, HMMC_ISA_AVX2, HMMC_ISA_AVX512

    ctypedef enum hmmc_type:
        HMMC_FLOAT64, HMMC_FLOAT32, HMMC_INT64, HMMC_INT32, HMMC_UINT8

    ctypedef enum hmmc_algorithm:
        HMMC_SCORE, HMMC_PREDICT, HMMC_FILTER, HMMC_SMOOTH, HMMC_VITERBI, HMMC_SCORE_PATH
        HMMC_SAMPLE, HMMC_BEST_PATHS

    ctypedef struct hmmc_factor:
        const char *family
        size_t n_features, n_parameters
        const double *parameters

    ctypedef struct hmmc_transition_source:
        const char *kind
        size_t n_inputs, n_rows, n_columns, n_parameters
        const double *parameters

    ctypedef struct hmmc_spec:
        size_t n_states, n_columns, n_factors, n_owners
        const hmmc_transition_source *source
        const int32_t *drivers
        const int32_t *owners
        const double *start
        const double *end
        const double *transitions
        const int64_t *row_starts
        const int32_t *targets
        const int32_t *columns
        const hmmc_factor *factors
        hmmc_isa isa

    ctypedef struct hmmc_model:
        pass

    ctypedef struct hmmc_workspace:
        pass

    ctypedef struct hmmc_data

    ctypedef struct hmmc_data:
        const void *values
        hmmc_type type
        size_t n_rows, n_features, n_sequences
        ptrdiff_t row_stride, feature_stride
        const double *byte_values
        const int64_t *lengths
        const hmmc_data *inputs
        const int32_t *labels
        const uint8_t *label_sets
        size_t n_label_sets

    ctypedef void (*hmmc_task)(void *, size_t, size_t) noexcept nogil

    ctypedef struct hmmc_host:
        void *context
        void (*run_tasks)(void *, hmmc_task, void *, size_t, size_t) noexcept nogil
        c_bool (*should_stop)(void *) noexcept nogil

    ctypedef struct hmmc_job:
        hmmc_algorithm algorithm
        double *log_probs
        void *probs
        c_bool single_precision, by_column, by_owner
        void *states
        size_t state_size, n_paths
        uint64_t seed
        double *path_log_probs
        double *start_counts
        double *move_counts
        double *occupancy
        double *statistics
        double *transition_statistics
        double *pair_probs
        const double *weights
        const double *entry
        const double *following
        double *exit
        double *first
        const hmmc_host *host
        hmmc_workspace *workspace
        size_t failed_sequence, failed_step

    c_bool hmmc_has_isa(hmmc_isa)
    hmmc_status hmmc_model_new(const hmmc_spec *spec, hmmc_model **model)
    void hmmc_model_free(hmmc_model *model)
    size_t hmmc_n_statistics(const hmmc_model *model, size_t factor)
    size_t hmmc_n_transition_statistics(const hmmc_model *model)
    hmmc_workspace *hmmc_workspace_new(size_t most_bytes)
    void hmmc_workspace_free(hmmc_workspace *workspace)
    hmmc_status hmmc_run(const hmmc_model *model, const hmmc_data *data, hmmc_job *job)

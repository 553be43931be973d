cimport cython

from hmmc._native.library cimport hmmc_model


@cython.final
cdef class NativeChain:
    cdef hmmc_model *model
    cdef readonly size_t n_states, n_columns, n_owners, n_moves, n_features
    cdef readonly size_t n_inputs, n_weights, n_transition_statistics
    cdef readonly tuple statistics_sizes
    cdef size_t n_statistics

# Least squares from moments, and the recursion that draws an autoregression.

cdef double COLLINEAR = 1e-12  # The share of a regressor's square that must be its own.


def least_squares(const double[:, ::1] moments not None, const uint8_t[::1] is_free not None,
                  double[:, ::1] steps not None, double[::1] squares not None):
    """Solves one problem a row of `moments`: a lower triangle, by rows, of K regressors and then
    the target. Writes the K `steps`, and the sum of `squares` that they leave.

    A regressor that is not free, or that the earlier ones explain, gets a step of 0.
    """
    cdef Py_ssize_t n = steps.shape[0], size = steps.shape[1], row, i, j, k
    cdef Py_ssize_t count = (size + 1) * (size + 2) // 2
    if not (moments.shape[0] == squares.shape[0] == n and moments.shape[1] == count
            and is_free.shape[0] == size):
        check_status(HMMC_BAD_ARGUMENT)
    cdef double *rest = <double *>PyMem_Calloc(count, sizeof(double))
    cdef double pivot, factor, total
    if not rest:
        raise MemoryError
    for row in range(n):
        memcpy(rest, &moments[row, 0], count * sizeof(double))
        for k in range(size):
            pivot = rest[place(k, k)]
            if not (is_free[k] and pivot > COLLINEAR * moments[row, place(k, k)] + 1e-290):
                rest[place(k, k)] = 0
                continue
            for i in range(k + 1, size + 1):
                factor = rest[place(i, k)] / pivot
                for j in range(k + 1, i + 1):
                    rest[place(i, j)] -= factor * rest[place(j, k)]
        squares[row] = rest[count - 1]
        for k in reversed(range(size)):
            total = rest[place(size, k)]
            for i in range(k + 1, size):
                total -= rest[place(i, k)] * steps[row, i]
            steps[row, k] = total / rest[place(k, k)] if rest[place(k, k)] else 0
    PyMem_Free(rest)


cdef inline Py_ssize_t place(Py_ssize_t row, Py_ssize_t column) noexcept:
    return row * (row + 1) // 2 + column


def add_lags(double[::1] y not None, const int64_t[::1] states not None,
             const double[:, :] coefficients not None):
    """Adds to each value in turn its state's coefficients times the values before it."""
    cdef Py_ssize_t t, k
    for t in range(y.shape[0]):
        if t >= states.shape[0] or not 0 <= states[t] < coefficients.shape[0]:
            check_status(HMMC_BAD_ARGUMENT)
        for k in range(min(t, coefficients.shape[1])):
            y[t] += coefficients[states[t], k] * y[t - 1 - k]

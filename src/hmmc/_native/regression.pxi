# A regression's M-step, and the recursion that draws an autoregression.

cdef double COLLINEAR = 1e-12  # The share of a regressor's square that must be its own.


cdef inline Py_ssize_t place(Py_ssize_t row, Py_ssize_t column) noexcept:
    return row * (row + 1) // 2 + column


cdef double least_squares(const double *moments, Py_ssize_t size, Py_ssize_t first_free,
                          Py_ssize_t stop_free, double *rest, double *steps) noexcept:
    """`moments` is a lower triangle, by rows, of `size` regressors and then the target; `rest` is
    workspace as large. Writes the `steps`, and returns the sum of squares that they leave.

    A regressor that is not free, or that the earlier ones explain, gets a step of 0.
    """
    cdef Py_ssize_t i, j, k
    cdef double pivot, factor, total
    memcpy(rest, moments, place(size + 1, 0) * sizeof(double))
    for k in range(size):
        pivot = rest[place(k, k)]
        if not (first_free <= k < stop_free and pivot > COLLINEAR * moments[place(k, k)] + 1e-290):
            rest[place(k, k)] = 0
            continue
        for i in range(k + 1, size + 1):
            factor = rest[place(i, k)] / pivot
            for j in range(k + 1, i + 1):
                rest[place(i, j)] -= factor * rest[place(j, k)]
    for k in reversed(range(size)):
        total = rest[place(size, k)]
        for i in range(k + 1, size):
            total -= rest[place(i, k)] * steps[i]
        steps[k] = total / rest[place(k, k)] if rest[place(k, k)] else 0
    return rest[place(size, size)]


def regress(const double[::1] sums not None, double[:, ::1] rows not None, bint moves_intercepts,
            bint moves_coefficients, bint moves_variances, bint is_tied, double floor,
            double no_weight):
    """Updates the "regression" kernel's `rows` of parameters from its statistics.

    It regresses the present residuals, so rounding in one step is put right in the next.
    """
    cdef Py_ssize_t n = rows.shape[0], size = rows.shape[1] // 2, count = place(size + 1, 0), i, k
    cdef double squares, all_squares = 0, all_weight = no_weight
    cdef const double *own
    if not size or rows.shape[1] != 2 * size or sums.shape[0] != n * count:
        check_status(HMMC_BAD_ARGUMENT)
    for i in range(n * count):
        if sums[i] - sums[i] != 0:
            raise ValueError("the observations or inputs are so large that their squares overflow")
    cdef double *steps = <double *>PyMem_Calloc(size + count, sizeof(double))
    if not steps:
        raise MemoryError
    for i in range(n):
        own = &sums[i * count]
        squares = least_squares(own, size, not moves_intercepts, size if moves_coefficients else 1,
                                steps + size, steps)
        for k in range(1, size):
            rows[i, k] += steps[k]
            if moves_intercepts:
                steps[0] -= steps[k] * rows[i, size + k]
                rows[i, size + k] += own[place(k, 0)] / own[0] if own[0] > no_weight else 0
        rows[i, 0] += steps[0]
        all_squares += squares
        all_weight += own[0]
        if own[0] > no_weight and moves_variances:
            rows[i, size] = squares / own[0]
    PyMem_Free(steps)
    for i in range(n if moves_variances else 0):
        rows[i, size] = max(all_squares / all_weight if is_tied else rows[i, size], floor)


def add_lags(double[::1] y not None, const int64_t[::1] states not None,
             const double[:, :] coefficients not None):
    """Adds to each value in turn its state's coefficients times the values before it."""
    cdef Py_ssize_t t, k
    for t in range(y.shape[0]):
        if t >= states.shape[0] or not 0 <= states[t] < coefficients.shape[0]:
            check_status(HMMC_BAD_ARGUMENT)
        for k in range(min(t, coefficients.shape[1])):
            y[t] += coefficients[states[t], k] * y[t - 1 - k]

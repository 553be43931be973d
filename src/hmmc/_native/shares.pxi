# The M-step of rows of probabilities. In NumPy its eight calls would outlast a short E-step.


def shares_of(const double[:, :] counts not None, const double[:, ::1] old not None,
              const int64_t[::1] row_starts, double pseudocount, double least,
              double[:, ::1] out not None):
    """Fills `out` with each row's shares of `counts + pseudocount`, each at least `least`.

    Zeros of `old` stay, and a row without counts is copied from it. With `row_starts`, the arrays
    have one row, which it cuts into many.
    """
    cdef Py_ssize_t n = old.shape[0], m = old.shape[1], row, i, j, first, stop
    cdef bint is_cut = row_starts is not None
    cdef double total
    if not (counts.shape[0] == out.shape[0] == n and counts.shape[1] == out.shape[1] == m and n):
        check_status(HMMC_BAD_ARGUMENT)
    for row in range(row_starts.shape[0] - 1 if is_cut else n):
        i, first, stop = row, 0, m
        if is_cut:
            i, first, stop = 0, max(row_starts[row], 0), min(row_starts[row + 1], m)
        total = 0
        for j in range(first, stop):
            out[i, j] = counts[i, j] + pseudocount if old[i, j] > 0 else 0
            total += out[i, j]
        for j in range(first, stop):
            if not total > 1e-290:
                out[i, j] = old[i, j]
            elif old[i, j] > 0:
                out[i, j] = max(out[i, j] / total, least)

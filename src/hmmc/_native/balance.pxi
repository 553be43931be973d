# Solves a chain's balance equations by Grassmann, Taksar and Heyman's elimination. It never
# subtracts, so rare moves stay exact.

from libc.math cimport frexp, ldexp


cdef inline double shifted(double value, int64_t exponent) noexcept nogil:
    return ldexp(value, <int>max(exponent, -4000))


cdef void eliminate(Py_ssize_t n, double *band, Py_ssize_t stride, Py_ssize_t reach, double *exits,
                    double *entering, double *leaving, double *visits,
                    int64_t *levels) noexcept nogil:
    """See `solve_balance`. Leaves in `band` and `leaving` the moves out of each state k, and into
    it, once all higher states are gone; those out of it are divided by `leaving[k]`."""
    cdef Py_ssize_t i, j, k, low
    cdef double total, move
    cdef double *row
    cdef int64_t top
    cdef int power, divisor_power
    for k in range(n - 1, -1, -1):
        low, row, total = max(k - reach, 0), &band[k * stride], exits[k]
        for j in range(low, k):
            total += row[j]
        leaving[k] = total = max(total, 5e-324)
        for j in range(low, k):
            row[j] /= total
            entering[j] += entering[k] * row[j]
        for i in range(low, k):
            move = band[i * stride + k]
            if move:
                exits[i] += move * (exits[k] / total)
                for j in range(low, k):
                    band[i * stride + j] += move * row[j]
    for k in range(n):
        low, total, top = max(k - reach, 0), entering[k], 0
        for i in range(low, k):
            move = frexp(visits[i] * band[i * stride + k], &power)
            if move and (not total or levels[i] + power > top):
                total, top = move + shifted(total, min(top - levels[i] - power, 0)), levels[i] + power
            elif move:
                total += shifted(move, levels[i] + power - top)
        visits[k] = frexp(total / frexp(leaving[k], &divisor_power), &power)
        levels[k] = top + power - divisor_power


def solve_balance(double[::1] band, Py_ssize_t stride, Py_ssize_t reach, double[::1] exits,
                  double[::1] entering):
    """The visits to each state, as mantissas and exponents. Overwrites its arguments.

    The move from i to j is band[i * stride + j], for j within `reach` of i. `exits` are the moves
    out of these states, and `entering` is what flows in. The first state of a closed class has
    nowhere lower to go: give it any positive inflow, and the class's visits are in proportion.
    """
    cdef Py_ssize_t n = exits.shape[0]
    if not (n and entering.shape[0] == n and stride >= 0 and band.shape[0] >= (n - 1) * stride + n):
        check_status(HMMC_BAD_ARGUMENT)
    mantissas, exponents = np.zeros(n), np.zeros(n, np.int64)
    cdef double[::1] visits = mantissas, leaving = np.empty(n)
    cdef int64_t[::1] levels = exponents
    with nogil:
        eliminate(n, &band[0], stride, reach, &exits[0], &entering[0], &leaving[0], &visits[0],
                  &levels[0])
    return mantissas, exponents

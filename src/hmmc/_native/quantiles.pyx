"""Quantiles of blends of Student t or normal distributions, by Newton's method within a bracket."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, fabs, fmax, fmin, isfinite, lgamma, log, log1p

from hmmc._native.buffers cimport data_of, require_fit

import numpy as np

cdef object empty_array = np.empty

ctypedef double (*cdf_of_t)(double dofs, double z, int unused) noexcept nogil

cdef cdf_of_t stdtr = NULL

cdef enum:
    MOST_STEPS = 200
    NEARLY_NORMAL = 1000000  # Degrees of freedom beyond which a normal's slope serves.


cdef int find_stdtr() except -1:
    """SciPy's, as `cimport` would find it, but without needing SciPy to build."""
    global stdtr
    from scipy.special import cython_special
    stdtr = <cdf_of_t>PyCapsule_GetPointer(
        cython_special.__pyx_capi__["__pyx_fuse_0stdtr"], "double (double, double, int __pyx_skip_dispatch)")
    return 0


cdef struct Blend:
    Py_ssize_t n_states
    const double *probs
    const double *locations
    const double *scales
    const double *dofs
    const double *peaks  # The density at each location.
    double side  # -1 to mirror them all.


@cython.cdivision(True)
cdef double lower_tail(const Blend *blend, double x, double *density) noexcept:
    cdef Py_ssize_t i
    cdef double z, dofs, tail = 0
    density[0] = 0
    for i in range(blend.n_states):
        if blend.probs[i] > 0:
            z, dofs = (x - blend.side * blend.locations[i]) / blend.scales[i], blend.dofs[i]
            tail += blend.probs[i] * (stdtr(dofs, z, 0) if dofs < INFINITY else erfc(-z * M_SQRT1_2) / 2)
            density[0] += blend.probs[i] * blend.peaks[i] * exp(
                -(dofs + 1) / 2 * log1p(z * z / dofs) if dofs < NEARLY_NORMAL else -z * z / 2)
    return tail


@cython.cdivision(True)
cdef bint solve(const Blend *blend, double level, double least_scale, double *root) noexcept:
    """Moves `root` to where the lower tail is `level`. Its log is nearly straight, even far out."""
    cdef double x = root[0], low = -INFINITY, high = INFINITY, reach = least_scale, density, tail, step
    for _ in range(MOST_STEPS):
        tail = lower_tail(blend, x, &density)
        step = -log(tail / level) * tail / density
        if fabs(step) <= 1e-8 * least_scale + 4e-16 * fabs(x) and fabs(tail - level) <= 1e-6 * level:
            root[0] = x + step
            return density * least_scale > 1e-6 * level or level < 1e-3  # Else it lies in a gap.
        low, high = (x, high) if tail < level else (low, x)
        reach *= 4
        if low < x + step < high and fabs(step) < fmax(4 * reach, (high - low) * isfinite(high - low)):
            x += step
        else:
            x = low / 2 + high / 2 if isfinite(high - low) else x + reach if tail < level else x - reach
    return False


@cython.cdivision(True)
def t_quantiles(const double[:, ::1] probs not None, double q, const double[::1] locations not None,
                const double[::1] scales not None, const double[::1] dofs not None):
    """For each row of `probs`, where the blend's cdf is `q`; None if that needs a surer search.

    Infinite `dofs` stand for a normal distribution.
    """
    cdef Py_ssize_t t, i, n = probs.shape[1]
    cdef double x = 0, least_scale = INFINITY, level = fmin(q, 1 - q)
    require_fit(n > 0 and locations.shape[0] == scales.shape[0] == dofs.shape[0] == n)
    if not level > 1e-100:
        return None
    peaks, found = empty_array(n), empty_array(probs.shape[0])
    cdef double *peak = <double *>data_of(peaks)
    cdef double *out = <double *>data_of(found)
    cdef Blend blend = Blend(n, NULL, &locations[0], &scales[0], &dofs[0], peak, 1 if q <= 0.5 else -1)
    for i in range(n):
        if dofs[i] < INFINITY and not stdtr:
            find_stdtr()
        peak[i] = exp(lgamma((dofs[i] + 1) / 2) - lgamma(dofs[i] / 2) - log(dofs[i] * M_PI) / 2
                      if dofs[i] < NEARLY_NORMAL else -log(2 * M_PI) / 2) / scales[i]
        least_scale = fmin(least_scale, scales[i])
        x += (probs[0, i] if probs.shape[0] else 0) * blend.side * locations[i]
    for t in range(probs.shape[0]):  # Each row begins at the answer to the last.
        blend.probs = &probs[t, 0]
        if not solve(&blend, level, least_scale, &x):
            return None
        out[t] = blend.side * x
        PyErr_CheckSignals()
    return found

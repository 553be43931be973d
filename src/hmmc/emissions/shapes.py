"""The likelihood equation of a gamma's shape, which the beta and Student's t lean on too."""

import numpy as np
lazy from scipy.special import digamma, gammaln, zeta

from hmmc.arrays import Floats


def gamma_rest(shape: Floats) -> Floats:
    """log gamma(shape) - (shape log shape - shape)."""
    stirling = 0.5 * np.log(2 * np.pi / shape) + (1 - shape**-2 / 30) / (12 * shape)
    return np.where(shape < 200, gammaln(shape) - shape * (np.log(shape) - 1), stirling)


def log_gap(shape: Floats) -> Floats:
    """log(shape) - digamma(shape): how far a gamma's mean log lies below its log mean."""
    return np.where(shape < 1e4, np.log(shape) - digamma(shape), (0.5 + 1 / (12 * shape)) / shape)


def trigamma(x: Floats) -> Floats:
    """NaN unless x > 0: SciPy's series takes a step for each unit below 0."""
    return zeta(2, np.where(x > 0, x, np.nan))


def shape_with_gap(gap: Floats) -> Floats:
    """The inverse of `log_gap`: Minka's approximation, then Newton's method on 1 / shape."""
    gap = np.maximum(gap, 1e-200)
    rough = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    # For a tiny gap, rounding could step to a negative shape.
    is_tiny = gap < 1e-4
    shape, gap = np.where(is_tiny, 1.0, rough), np.where(is_tiny, np.euler_gamma, gap)
    for _ in range(3):
        shape = shape / (1 + (np.log(shape) - digamma(shape) - gap) / (1 - shape * trigamma(shape)))
    return np.where(is_tiny, rough, shape)


def shape_with_mean_log(mean_log: Floats) -> Floats:
    """The inverse of digamma, by Newton's method."""
    shape = np.where(mean_log > -2.22, np.exp(mean_log) + 0.5, -1 / (mean_log + np.euler_gamma))
    for _ in range(5):
        shape -= (digamma(shape) - mean_log) / trigamma(shape)
    return shape


def recentred_gap(mean_ratio: Floats, mean_curve: Floats) -> Floats:
    """log(mean r) - mean(log r), from the means of r and of log r - r + 1, which do not cancel."""
    return np.maximum(np.log(mean_ratio) - (mean_ratio - 1) - mean_curve, 0)

"""The logs of both tails of the standard distributions, however far out.

SciPy gives the smaller tail until it underflows. Beyond that it is a power times a continued
fraction, which so far from the centre converges in a few terms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.special import (
    betainc,
    betaincc,
    betaln,
    gammainc,
    gammaincc,
    gammaln,
    log_ndtr,
    ndtr,
)

from hmmc.arrays import Array, Floats
from hmmc.emissions.marginals import Tails

UNDERFLOW = 1e-250
DEPTH = 24


def normal_tails(z: Floats) -> Tails:
    outer_z, is_low = -np.abs(z), z < 0
    outer = ndtr(outer_z)
    smaller, larger = _log_of(outer, log_ndtr, outer_z), np.log1p(-outer)
    return np.where(is_low, smaller, larger), np.where(is_low, larger, smaller)


def gamma_tails(shape: Floats, x: Floats) -> Tails:
    """Of a gamma with scale 1."""
    x = x.clip(0, np.finfo(np.float64).max)
    lower = gammainc(shape, x)
    upper = _log_of(_complement(lower, gammaincc, shape, x), _far_upper_gamma, shape, x)
    return _log_of(lower, _far_lower_gamma, shape, x), upper


def beta_tails(a: Floats, b: Floats, x: Floats, rest: Floats) -> Tails:
    """`rest` is 1 - x. Only the smaller of the two has all its digits, so SciPy gets that."""
    flip = rest < x
    arguments = np.where(flip, b, a), np.where(flip, a, b), np.minimum(x, rest)
    near = betainc(*arguments)
    far = _complement(near, betaincc, *arguments)
    lower = _log_of(np.where(flip, far, near), _far_beta, a, b, x, rest)
    return lower, _log_of(np.where(flip, near, far), _far_beta, b, a, rest, x)


def binomial_tails(x: Floats, trials: Any, probs: Floats) -> Tails:
    """At whole numbers `x`."""
    counts = x.clip(0, np.maximum(trials - 1, 0))
    return within(beta_tails(trials - counts, counts + 1, 1 - probs, probs), x < 0, x >= trials)


def within(tails: Tails, below: Array, above: Array | bool = False) -> Tails:
    """The tails, set right where x is `below` all of the mass, or at or `above` the last of it."""
    lower = np.where(below, -np.inf, np.where(above, 0, tails[0]))
    return lower, np.where(below, 0, np.where(above, -np.inf, tails[1]))


def _complement(tail: Floats, exact: Callable[..., Floats], *arguments: Floats) -> Floats:
    """1 - `tail`. The slow `exact` gives it where subtraction would lose over two digits."""
    rest = 1 - tail
    lost = rest < 0.01
    rest[lost] = exact(*(np.broadcast_to(value, tail.shape)[lost] for value in arguments))
    return rest


def _log_of(tail: Floats, far: Callable[..., Floats], *arguments: Floats) -> Floats:
    logs, lost = np.log(tail), tail < UNDERFLOW
    if lost.any():
        found = far(*(np.broadcast_to(value, tail.shape)[lost] for value in arguments))
        logs[lost] = np.fmax(found, -np.inf)
    return logs


def _log_gamma_power(a: Floats, x: Floats) -> Floats:
    return a * np.log(x) - x - gammaln(a)


def _far_lower_gamma(a: Floats, x: Floats) -> Floats:
    fraction = a + DEPTH - x
    for k in range(DEPTH, 0, -1):
        fraction = a + (k - 1) - x + k * x / fraction
    return _log_gamma_power(a, x) - np.log(fraction)


def _far_upper_gamma(a: Floats, x: Floats) -> Floats:
    fraction = x - a + (2 * DEPTH + 1)
    for k in range(DEPTH, 0, -1):
        fraction = x - a + (2 * k - 1) + k * (a - k) / fraction
    return _log_gamma_power(a, x) - np.log(fraction)


def _far_beta(a: Floats, b: Floats, x: Floats, rest: Floats) -> Floats:
    fraction = np.ones_like(x)
    for k in range(DEPTH, -1, -1):
        fraction = 1 + (k + 1) * (b - k - 1) * x / (a + 2 * k + 1) / (a + 2 * k + 2) / fraction
        fraction = 1 - (a + k) / (a + 2 * k) * (a + b + k) / (a + 2 * k + 1) * x / fraction
    log_x = np.where(x < rest, np.log(x), np.log1p(-rest))
    log_rest = np.where(x < rest, np.log1p(-x), np.log(rest))
    return a * log_x + b * log_rest - betaln(a, b) - np.log(a * fraction)

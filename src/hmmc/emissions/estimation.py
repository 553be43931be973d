"""Estimates that many families need: moments of a partition and safe averages."""

import numpy as np

from hmmc._native.updates import solve_in_order
from hmmc.arrays import Array, Floats
from hmmc.constraints import LEAST

NO_WEIGHT = 1e-100  # A state with less weight than this has seen nothing.


def averages(sums: Floats, weights: Floats, otherwise: Floats | float) -> Floats:
    """`sums / weights`, or `otherwise` where there is no weight."""
    if weights.min() > NO_WEIGHT:
        return sums / weights
    return np.where(weights > NO_WEIGHT, sums / np.maximum(weights, NO_WEIGHT), otherwise)


def shifted_moments(sums: Floats, shifts: Floats) -> Floats:
    """The sums of 1, d and d^2 for each of `shifts`, flat, as those of d less its shift."""
    (weight, first, second), shift = sums.reshape(-1, 3).T, shifts.ravel()
    moved = first - weight * shift
    return np.column_stack([weight, moved, second - shift * (first + moved)]).ravel()


def state_means(x: Floats, states: Array, n_states: int) -> Floats:
    """(N, D): each state's mean of the rows of `x` (T, D) that `states` gives it, ignoring NaN.

    A state that has no value takes the overall mean, or 0 if there is none.
    """
    means = np.empty((n_states, x.shape[1]))
    for feature, values in enumerate(x.T):
        seen = ~np.isnan(values)
        own, values = states[seen], values[seen]
        sums = np.bincount(own, values, n_states).astype(np.float64)
        sizes = np.bincount(own, minlength=n_states).astype(np.float64)
        means[:, feature] = averages(sums, sizes, sums.sum() / max(len(values), 1))
    return means


def state_moments(x: Floats, states: Array, n_states: int) -> tuple[Floats, Floats]:
    """`state_means`, and variances that lean a little to the pooled one, so are rarely 0."""
    means = state_means(x, states, n_states)
    variances = state_means((x - means[states]) ** 2, states, n_states)
    sizes = np.bincount(states, minlength=n_states)[:, None]
    pooled = (sizes * variances).sum(axis=0) / len(x)
    return means, (sizes * variances + pooled) / (sizes + 1)


def chance(yes: Floats, no: Floats, old: Floats, pseudocount: float) -> Floats:
    """The M-step of a probability. It is 0 or 1 only if `old` is."""
    share = (yes + pseudocount) / (yes + no + 2 * pseudocount)
    return np.where((old > 0) & (old < 1), share.clip(LEAST, 1 - 2**-53), old)


def ratios(counts: Floats, sizes: Floats) -> Floats:
    """The derivative of `counts * log(sizes)`; 0 at a structural zero."""
    return np.divide(counts, sizes, out=np.zeros(sizes.shape), where=sizes > 0)


def chance_slope(yes: Floats, no: Floats, probs: Floats) -> Floats:
    return ratios(yes, probs) - ratios(no, 1 - probs)


def newton_steps(information: Floats, slopes: Floats, is_free: Array) -> Floats:
    """(N, R, K): solves each of (N, K, K) lower triangles for its R rows of `slopes`.

    An unknown that is not free, or that the earlier ones explain, gets a step of 0.
    """
    steps = np.empty(slopes.shape)
    solve_in_order(information, slopes, is_free.view(np.uint8), steps)
    return steps


def variance_slopes(
    variances: Floats, sizes: Floats, firsts: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Of normal log densities, in the means and the variances, from the sums of 1, d and d^2."""
    return firsts / variances, (squares / variances - sizes) / (2 * variances)

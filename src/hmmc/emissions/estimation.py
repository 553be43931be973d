"""Estimates that many families need: floors, moments of a partition, and safe averages."""

import numpy as np

from hmmc.arrays import Array, Floats

FLOOR = 1e-6  # The least variance, as a fraction of the square of a feature's local scale.
SCALE_ROWS = 128  # That a local scale is read from.
NO_WEIGHT = 1e-100  # A state with less weight than this has seen nothing.


@np.errstate(over="ignore", invalid="ignore")
def variance_floors(x: Floats) -> Floats:
    """(D,): the least variance for each feature of a sample (T, D), which may have NaN.

    The local scale is a small gap between neighbouring values, times their number. That is about
    the width of the narrower clusters, however far apart they lie and in whatever order.
    """
    values = x[:: 1 + len(x) // SCALE_ROWS].T.copy()
    values.sort()
    gaps = values[:, 1:] - values[:, :-1]
    gaps[gaps == 0] = np.nan
    gaps.sort()  # NaN goes last.
    floors = []
    for feature, count in enumerate((gaps > 0).sum(axis=1).tolist()):
        if count and gaps.item(feature, count - 1) < 1e-145:
            raise ValueError(
                f"the values of feature {feature} lie within 1e-145 of each other, so their "
                "variance is too small for a double: change the units"
            )
        if count:
            size, gap = values.item(feature, count // 2), gaps.item(feature, count // 4)
            least = max(FLOOR**0.5 * gap * count, 1e-15 * abs(size))
        else:
            distinct = np.unique(x[np.isfinite(x[:, feature]), feature])
            if len(distinct) > 1:  # The few rows missed them.
                least = float(variance_floors(distinct[:, None])[0]) ** 0.5
            else:
                least = 1e-12 * (float(np.abs(distinct).sum()) or 1.0)
        floors.append(min(max(least, 1e-150), 1e150) ** 2)
    return np.array(floors)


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

"""How narrow a continuous state is, and how narrow it may become.

A spread is a variance, in whatever space makes the family nearly normal: of the values, their logs,
their log odds or their residuals. The likelihood grows without limit as a spread shrinks on to a
single value, so a fit keeps each one above a floor.
"""

from typing import NamedTuple

import numpy as np

from hmmc.arrays import Floats

CLUSTER = 4  # Among many distinct values, the spacing is the least mean of so many gaps in a row.
JITTER = 1e-10  # Of their range: repeated values this close differ by rounding alone.


class Spreads(NamedTuple):
    """Each is (K, D), for a family's K states or components and its D features."""

    variances: Floats
    sizes: Floats  # The weight of the rows that each rests on.
    floor_shares: Floats  # How much of each is owed to the floor, from 0 to 1.
    n_coefficients: int = 1  # So many rows can be fitted exactly, which leaves them no spread.


def variance_floors(x: Floats) -> Floats:
    """(D,): the least variance for each feature of a sample (T, D), which may have NaN.

    Values on a grid of spacing d stand for intervals, whose own variance is d^2 / 12. Off a grid,
    d is the spacing of the tightest cluster, so the floor holds up only a state of one value.
    """
    columns = x.T.copy()
    columns.sort()  # NaN goes last.
    sizes = np.count_nonzero(columns == columns, axis=1).tolist()
    with np.errstate(over="ignore", invalid="ignore"):
        least = [_least_deviation(columns[d, :size], d) for d, size in enumerate(sizes)]
    return np.array([min(max(deviation, 1e-150), 1e150) ** 2 for deviation in least])


def _least_deviation(ordered: Floats, feature: int) -> float:
    size = abs(ordered.item(len(ordered) // 2)) if len(ordered) else 0.0
    values = _distinct(ordered, 0.0)
    if len(values) < 2:
        return 1e-12 * (size or 1.0)
    if values[-1] - values[0] < 1e-145:
        raise ValueError(
            f"the values of feature {feature} lie within 1e-145 of each other, so their "
            "variance is too small for a double: change the units"
        )
    if 2 * len(values) < len(ordered):
        bulk = ordered[len(ordered) * 99 // 100] - ordered[len(ordered) // 100]
        values = _distinct(values, JITTER * bulk)
    run = CLUSTER if len(values) > 16 * CLUSTER else 1
    spacing = float((values[run:] - values[:-run]).min(initial=1e300)) / run
    return max(spacing / 12**0.5, 1e-15 * size)


def _distinct(ordered: Floats, tolerance: float) -> Floats:
    is_new = np.ones(len(ordered), bool)
    np.greater(ordered[1:] - ordered[:-1], tolerance, out=is_new[1:])
    return ordered[is_new]

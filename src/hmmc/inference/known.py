"""Counts along a path that is known, which needs no recursion and no copy of the data."""

import numpy as np

from hmmc._native import engine
from hmmc._native.updates import count_moves
from hmmc.arrays import Array, Floats
from hmmc.data import Encoded
from hmmc.data.table import floats_of
from hmmc.transitions.joint import Joint

BLOCK = 2**16  # Weights and features at a time.


def count_along(
    joint: Joint, path: Array, bounds: Array, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The starts, moves and visits of a possible path of joint states."""
    n, moves = joint.n_states, joint.moves
    assert moves is not None
    shares = np.ones(len(bounds) - 1) if weights is None else weights
    counts = np.zeros(n), np.zeros(len(moves.weights)), np.zeros(n)
    count_moves(path, bounds, shares, moves.row_starts, moves.targets, *counts)
    return counts


def sum_along(
    native: engine.NativeChain, path: Array, bounds: Array, encoded: Encoded, weights: Floats | None
) -> list[Floats]:
    """Each factor's statistics, for a path of the emissions' own states."""
    n, sizes = native.n_columns, native.statistics_sizes
    size = min(max(BLOCK // (n + native.n_features), 16), len(path))
    sums, certain, offsets = np.zeros(sum(sizes)), np.zeros(size * n), np.arange(size) * n
    for first in range(0, len(path) if len(sums) else 0, size):
        rows = slice(first, first + size)
        x = np.ascontiguousarray(floats_of(encoded, rows))
        cells, steps = offsets[: len(x)] + path[rows], np.arange(first, first + len(x))
        certain[cells] = 1 if weights is None else weights[bounds.searchsorted(steps, "right") - 1]
        engine.run_densities(native, x, None, certain[: len(x) * n], sums)
        certain[cells] = 0
    return np.split(sums, np.cumsum(sizes)[:-1])

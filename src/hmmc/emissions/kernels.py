"""Runs a built-in family's kernels on plain arrays, outside any chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Floats


class Kernels:
    """Prepared factors. Rows are (T, D) doubles in C order."""

    def __init__(self, factors: Sequence[Any], n_states: int) -> None:
        one, column = np.ones(1), np.zeros(1, np.int32)
        self.native = engine.NativeChain(one, one, None, None, None, column, n_states, factors)
        self.n_states = n_states

    def scores(self, rows: Floats) -> Floats | None:
        """(T, N) log densities, or None if a row is refused."""
        scores = np.empty((len(rows), self.n_states))
        return scores if engine.run_densities(self.native, rows, scores) else None

    def accepts(self, rows: Floats) -> bool:
        return engine.run_densities(self.native, rows)

    def first_refused(self, rows: Floats) -> int:
        low, high = 0, len(rows)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.accepts(rows[low:middle]) else (low, middle)
        return low

    def scores_and_statistics(self, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Of rows that `scores` has accepted."""
        scores, sums = np.empty(weights.shape), np.zeros(sum(self.native.statistics_sizes))
        engine.run_densities(self.native, rows, scores, weights, sums)
        return scores, sums

    def statistics(self, rows: Floats, weights: Floats) -> Floats:
        """Of rows that `scores` has accepted."""
        sums = np.zeros(sum(self.native.statistics_sizes))
        engine.run_densities(
            self.native, rows, None, np.ascontiguousarray(weights, np.float64), sums
        )
        return sums

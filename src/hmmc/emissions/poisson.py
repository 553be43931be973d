"""Counts."""

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, require
from hmmc.emissions.base import Factor, Family, by_feature, shown
from hmmc.observations import Table


class Poisson(Family):
    """Poisson counts. `rates` is (N,), or (N, D) for independent features."""

    parameter_names = ("rates",)
    rates: Floats

    def __init__(self, rates: ArrayLike | None = None) -> None:
        if rates is not None:
            rates = float_array("rates", rates, 1, 2)
            require("rates", rates, rates >= 0, "cannot be negative")
        self._set(rates=rates)

    def _factors(self, n_columns: int) -> list[Factor]:
        rates = by_feature(self.rates)
        return [Factor("poisson", rates.shape[1], rates)]

    def _problem_with(self, row: Table) -> str:
        return f"{shown(row)} is not a count (a whole number from 0 to 2**52 - 1)"

    def sample(self, states: Array, rng: "np.random.Generator") -> Array:
        return rng.poisson(self.rates.take(states, axis=0))

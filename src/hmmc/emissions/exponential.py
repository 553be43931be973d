"""Waiting times."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting, by_feature
from hmmc.emissions.estimation import state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import LARGEST, SMALLEST, ScalarFamily, Values, require_scalable
from hmmc.emissions.spreads import variance_floors


class Exponential(ScalarFamily):
    """Exponential waiting times. `rates` is (N,), or (N, D) for independent features."""

    kernel = "exponential"
    spread_names = ("rates",)
    parameter_names = ("rates",)
    constraints: ClassVar = {"rates": "positive"}
    _has_plain_sums = True
    support = "a finite number of 0 or more"
    rates: Floats

    def __init__(self, rates: ArrayLike | None = None) -> None:
        self._take(rates=rates)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.exponential(1 / parameters[0])

    def mean(self) -> Floats:
        return 1 / self.rates

    def variance(self) -> Floats:
        return self.rates**-2

    def _log_tails(self, x: Floats) -> Tails:
        log_upper = -np.maximum(x, 0) * by_feature(self.rates)
        return np.log(-np.expm1(log_upper)), log_upper

    def _least_spreads(self, x: Floats) -> Floats:
        return variance_floors(x)

    def _own_spreads(self) -> Floats:
        return by_feature(self.rates) ** -2

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return SMALLEST, floors**-0.5

    def _points(self, x: Floats) -> Floats:
        return np.cbrt(x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        require_scalable(x)
        return {"rates": 1 / state_means(x, states, n_states)}

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        return {"rates": (1 / averages[0]).clip(max=LARGEST)}

    def _derivatives(self, sums: Floats) -> list[Floats]:
        return [sums[0] / self._columns[0] - sums[1]]

"""Counts."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, require
from hmmc.constraints import LEAST
from hmmc.data import Table
from hmmc.emissions.base import Factor, Family, Setting, by_feature, shown
from hmmc.emissions.estimation import averages, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.tails import gamma_tails, within


class Poisson(Family):
    """Poisson counts. `rates` is (N,), or (N, D) for independent features."""

    parameter_names = ("rates",)
    constraints: ClassVar = {"rates": "positive"}
    _has_plain_sums = True
    is_discrete = True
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

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rates.take(states, axis=0))

    def mean(self) -> Floats:
        return self.rates

    def _log_tails(self, x: Floats) -> Tails:
        upper, lower = gamma_tails(np.floor(x).clip(0, 2**53) + 1, by_feature(self.rates))
        return within((lower, upper), x < 0)

    def _points(self, x: Floats) -> Floats:
        return np.sqrt(x)

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        means = state_means(x, states, n_states)
        return self._shaped(rates=np.maximum(means, 0.01 * means.mean(axis=0) + LEAST))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        weights, sums = statistics[0].reshape(-1, 2).T
        old = self.rates.ravel()
        if setting.prior:
            weights, sums = setting.prior.added_to(weights, sums)
        return self._shaped(rates=np.maximum(averages(sums, weights, old), LEAST) * (old > 0))

    def _moments(self) -> tuple[Floats, Floats]:
        rates = by_feature(self.rates)[:, 0]
        return rates, rates

"""Counts."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, require
from hmmc.constraints import LEAST
from hmmc.emissions.base import Factor, Setting, by_feature
from hmmc.emissions.estimation import averages, chance_slope, ratios, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import LARGEST, Values
from hmmc.emissions.tails import gamma_tails
from hmmc.emissions.zeros import ZeroInflated

PLAIN_SIZE = 1e100  # A negative binomial of this size is a Poisson, to the last digit.


class Poisson(ZeroInflated):
    """Poisson counts.

    Args:
        rates: (N,), or (N, D) for independent features.
        zero_mass: In the same shape: the probability that a count is replaced by 0.
        zero_inflated: Makes a template that learns `zero_mass`.
    """

    parameter_names = ("rates", "zero_mass")
    constraints: ClassVar = {"rates": "positive", "zero_mass": "probability"}
    support = "a count (a whole number from 0 to 2**52 - 1)"
    may_be_zero = ("rates",)
    _has_plain_sums = True
    is_discrete = True
    rates: Floats

    def __init__(
        self,
        rates: ArrayLike | None = None,
        zero_mass: ArrayLike | None = None,
        *,
        zero_inflated: bool = False,
    ) -> None:
        if rates is None or zero_inflated or zero_mass is not None:
            self._take_with_zeros(zero_mass, zero_inflated, rates=rates)
            return
        rates = float_array("rates", rates, 1, 2)
        require("rates", rates, rates >= 0, "cannot be negative")
        self._set(rates=rates, zero_mass=None, zero_inflated=False)

    def _factors(self, n_columns: int) -> list[Factor]:
        rates = by_feature(self.rates)
        if self.zero_mass is None:
            return [Factor("poisson", rates.shape[1], rates)]
        rows = np.hstack([rates, np.full_like(rates, PLAIN_SIZE), by_feature(self.zero_mass)])
        return [Factor("negative_binomial", rates.shape[1], rows)]

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.poisson(parameters[0])

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.rates, self.rates

    def _log_tails(self, x: Floats) -> Tails:
        upper, lower = gamma_tails(np.floor(x).clip(0, 2**53) + 1, by_feature(self.rates))
        return self._with_zeros((lower, upper), x)

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (LEAST, LARGEST) if name == "rates" else None

    def _points(self, x: Floats) -> Floats:
        return np.sqrt(x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        means = state_means(x, states, n_states)
        rates = np.maximum(means, 0.01 * means.mean(axis=0) + LEAST)
        return {"rates": rates} | self._guessed_zeros(x, states, n_states)

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        if self.zero_inflated:
            return super()._updated(statistics, setting)
        weights, sums = statistics[0].reshape(-1, 2).T
        old = self.rates.ravel()
        if setting.prior:
            weights, sums = setting.prior.added_to(weights, sums)
        return self._shaped(rates=np.maximum(averages(sums, weights, old), LEAST) * (old > 0))

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        extra = self._extra_zeros(averages[-1], -by_feature(self.rates))
        return {"rates": averages[0] / (1 - extra)} | self._estimated_zeros(weights, extra, setting)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        rates, *mass = self._columns
        extra = self._extra_zeros(sums[-1], -rates)
        size = sums[0] - extra
        return [ratios(sums[1], rates) - size, *(chance_slope(extra, size, own) for own in mass)]

"""Positive values whose log is normal."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import shifted_moments, state_moments, variance_slopes
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import (
    LARGEST,
    POSITIVE_DOUBLES,
    ScalarFamily,
    Values,
    log_floors,
)
from hmmc.emissions.tails import normal_tails


class LogNormal(ScalarFamily):
    """Positive values whose log is normal.

    Args:
        log_means: The mean of the log: (N,), or (N, D) for independent features.
        log_variances: The variance of the log, in the same shape.
    """

    kernel = "log_normal"
    spread_names = ("log_variances",)
    parameter_names = ("log_means", "log_variances")
    constraints: ClassVar = {"log_means": "real", "log_variances": "positive"}
    support = "finite and above 0"
    log_means: Floats
    log_variances: Floats

    def __init__(
        self, log_means: ArrayLike | None = None, log_variances: ArrayLike | None = None
    ) -> None:
        self._take(log_means=log_means, log_variances=log_variances)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.lognormal(parameters[0], np.sqrt(parameters[1])).clip(*POSITIVE_DOUBLES)

    def mean(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.log_means + self.log_variances / 2)

    def variance(self) -> Floats:
        return np.expm1(self.log_variances) * self.mean() ** 2

    def _log_tails(self, x: Floats) -> Tails:
        means, variances = self._columns
        return normal_tails((np.log(np.maximum(x, 0)) - means) / np.sqrt(variances))

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(np.log(x))

    def _own_spreads(self) -> Floats:
        return self._columns[1]

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (floors, LARGEST) if name == "log_variances" else None

    def _points(self, x: Floats) -> Floats:
        return np.log(x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        means, variances = state_moments(np.log(x), states, n_states)
        return {"log_means": means, "log_variances": variances}

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        return [shifted_moments(statistics[0], new._columns[0] - self._columns[0])]

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        shift = averages[0] * ("log_means" not in setting.fixed)
        return {"log_means": self._columns[0] + shift, "log_variances": averages[1] - shift**2}

    def _derivatives(self, sums: Floats) -> list[Floats]:
        return list(variance_slopes(self._columns[1], *sums))

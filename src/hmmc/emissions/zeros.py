"""The bases of the families that may have a mass at 0."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.data import Table
from hmmc.emissions.base import Emissions, Setting, by_feature, shown
from hmmc.emissions.estimation import chance, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import ScalarFamily, Values, log_floors
from hmmc.emissions.tails import within


class ZeroInflated(ScalarFamily):
    """With probability `zero_mass`, its last parameter, a value is 0. Else it follows the rest."""

    zero_mass: Floats | None
    zero_inflated: bool

    def _take_with_zeros(self, zero_mass: Any, zero_inflated: bool, **values: Any) -> None:
        is_inflated = bool(zero_inflated) or zero_mass is not None
        self._set(zero_mass=None, zero_inflated=is_inflated)
        self._take(**values, **({"zero_mass": zero_mass} if is_inflated else {}))

    def _arguments(self) -> dict[str, Any]:
        return self.parameters or ({"zero_inflated": True} if self.zero_inflated else {})

    def _bound(self, table: Table) -> Emissions:
        bound = super()._bound(table)
        if self.is_template and not self.zero_inflated:
            return type(self)(**{k: v for k, v in bound.parameters.items() if k != "zero_mass"})
        return bound

    def _problem_with(self, row: Table) -> str:
        if self.is_discrete:
            return super()._problem_with(row)
        if self.zero_inflated or not (row.numbers() == 0).any():
            return f"{shown(row)} is negative or infinite"
        return (
            f"{shown(row)} is not above 0. "
            f"To allow zeros, give zero_mass= or fit {type(self).__name__}(zero_inflated=True)"
        )

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        draws = super().sample(states, rng)
        if self.zero_mass is None:
            return draws
        return draws * (rng.random(draws.shape) >= self.zero_mass.take(states, axis=0))

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        """Without the mass at 0."""
        raise NotImplementedError

    def mean(self) -> Floats:
        mean = self._mean_and_variance()[0]
        return mean if self.zero_mass is None else (1 - self.zero_mass) * mean

    def variance(self) -> Floats:
        (mean, variance), mass = self._mean_and_variance(), self.zero_mass
        return variance if mass is None else (1 - mass) * (variance + mass * mean**2)

    def _with_zeros(self, tails: Tails, x: Floats) -> Tails:
        """From the tails at `x` without the mass."""
        if self.zero_mass is not None:
            mass = by_feature(self.zero_mass)
            rest = np.log1p(-mass)
            tails = np.logaddexp(np.log(mass), rest + tails[0]), rest + tails[1]
        return within(tails, x < 0)

    def _just_below(self, x: Floats) -> Floats | None:
        if self.is_discrete or not self.zero_inflated:
            return super()._just_below(x)
        return np.where(x == 0, -1, x)

    def _guessed_zeros(self, x: Floats, states: Array, n_states: int) -> Values:
        """Of counts, half the zeros are put down to the mass."""
        if not self.zero_inflated:
            return {}
        zeros = state_means(1 - np.sign(x), states, n_states) / (1 + self.is_discrete)
        return {"zero_mass": (0.9 * zeros + 0.1 * zeros.mean(axis=0)).clip(1e-4, 1 - 1e-4)}

    def _extra_zeros(self, zeros: Floats, log_chance: Floats) -> Floats:
        """How many of a count's `zeros` are owed to the mass. The rest has that log chance of 0."""
        if self.zero_mass is None:
            return np.zeros_like(zeros)
        mass = by_feature(self.zero_mass)
        return zeros * mass / (mass + (1 - mass) * np.exp(log_chance)).clip(1e-300)

    def _estimated_zeros(self, weights: Floats, share: Floats, setting: Setting) -> Values:
        """The M-step, if that `share` of the `weights` is owed to the mass."""
        if self.zero_mass is None:
            return {}
        sides, old = (weights * share, weights * (1 - share)), by_feature(self.zero_mass)
        return {"zero_mass": chance(*sides, old, setting.pseudocount)}


class Amounts(ZeroInflated):
    """Positive values with a shape and a scale. Their kernels first count the zeros."""

    size_place = 2
    spread_names = ("shapes",)
    parameter_names = ("shapes", "scales", "zero_mass")
    constraints: ClassVar = {"shapes": "positive", "scales": "positive", "zero_mass": "probability"}
    shapes: Floats
    scales: Floats

    def __init__(
        self,
        shapes: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        zero_mass: ArrayLike | None = None,
        *,
        zero_inflated: bool = False,
    ) -> None:
        self._take_with_zeros(zero_mass, zero_inflated, shapes=shapes, scales=scales)

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(np.log(np.where(x > 0, x, np.nan)))

    def _points(self, x: Floats) -> Floats:
        return np.cbrt(x)

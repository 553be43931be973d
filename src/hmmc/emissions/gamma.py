"""Positive amounts, which may also be exactly 0."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.data import Table
from hmmc.emissions.base import Emissions, Setting, by_feature, shown
from hmmc.emissions.bernoulli import chance
from hmmc.emissions.estimation import state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import (
    POSITIVE_DOUBLES,
    SMALLEST,
    ScalarFamily,
    Values,
    log_floors,
    require_scalable,
)
from hmmc.emissions.shapes import recentred_gap, shape_with_gap, shape_with_mean_log
from hmmc.emissions.tails import gamma_tails, within


class Gamma(ScalarFamily):
    """Gamma distributions, with mean `shapes * scales`.

    Args:
        shapes: (N,), or (N, D) for independent features.
        scales: In the same shape.
        zero_mass: In the same shape: the probability of exactly 0. Without it, 0 is refused.
        zero_inflated: Makes a template that learns `zero_mass`.
    """

    kernel = "gamma"
    size_place = 2
    spread_names = ("shapes",)
    parameter_names = ("shapes", "scales", "zero_mass")
    constraints: ClassVar = {"shapes": "positive", "scales": "positive", "zero_mass": "probability"}
    shapes: Floats
    scales: Floats
    zero_mass: Floats | None
    zero_inflated: bool

    def __init__(
        self,
        shapes: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        zero_mass: ArrayLike | None = None,
        *,
        zero_inflated: bool = False,
    ) -> None:
        if zero_inflated or zero_mass is not None:
            self._take(shapes=shapes, scales=scales, zero_mass=zero_mass)
        else:
            self._take(shapes=shapes, scales=scales)
            self._set(zero_mass=None)
        self._set(zero_inflated=bool(zero_inflated) or zero_mass is not None)

    def _arguments(self) -> dict[str, Any]:
        return self.parameters or ({"zero_inflated": True} if self.zero_inflated else {})

    def _problem_with(self, row: Table) -> str:
        if self.zero_inflated or not (row.numbers() == 0).any():
            return f"{shown(row)} is negative or infinite"
        return (
            f"{shown(row)} is not above 0. "
            "To allow zeros, give zero_mass= or fit Gamma(zero_inflated=True)"
        )

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        draws = rng.gamma(parameters[0], parameters[1]).clip(*POSITIVE_DOUBLES)
        return draws * (rng.random(draws.shape) >= parameters[2]) if self.zero_inflated else draws

    @property
    def _zero_mass(self) -> Floats:
        return np.zeros_like(self.shapes) if self.zero_mass is None else self.zero_mass

    def mean(self) -> Floats:
        return (1 - self._zero_mass) * self.shapes * self.scales

    def _variance(self) -> Floats:
        return self.mean() * self.scales * (1 + self._zero_mass * self.shapes)

    def _log_tails(self, x: Floats) -> Tails:
        mass = by_feature(self._zero_mass)
        lower, upper = gamma_tails(by_feature(self.shapes), x / by_feature(self.scales))
        lower = np.logaddexp(np.log(mass), np.log1p(-mass) + lower)
        return within((lower, np.log1p(-mass) + upper), x < 0)

    def _just_below(self, x: Floats) -> Floats | None:
        return np.where(x == 0, -1, x) if self.zero_inflated else None

    def _bound(self, table: Table) -> Emissions:
        bound = super()._bound(table)
        if self.is_template and not self.zero_inflated:
            return Gamma(bound.parameters["shapes"], bound.parameters["scales"])
        return bound

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(np.log(np.where(x > 0, x, np.nan)))

    def _own_spreads(self) -> Floats:
        return 1 / self._columns[0]

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (SMALLEST, 1 / floors) if name == "shapes" else super()._limits(name, floors)

    def _points(self, x: Floats) -> Floats:
        return np.cbrt(x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        require_scalable(x)
        positive = np.where(x > 0, x, np.nan)
        means = state_means(positive, states, n_states)
        means[means == 0] = 1
        ratios = positive / means[states]
        gaps = state_means(ratios - 1 - np.log(ratios), states, n_states)
        shapes = shape_with_gap(0.9 * gaps + 0.1 * gaps.mean(axis=0))
        shapes = np.minimum(shapes, 1 / self._least_spreads(x))
        guess = {"shapes": shapes, "scales": means / shapes}
        if self.zero_inflated:
            zeros = state_means(1 - np.sign(x), states, n_states)
            guess["zero_mass"] = (0.9 * zeros + 0.1 * zeros.mean(axis=0)).clip(1e-4, 1 - 1e-4)
        return guess

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        weight, zeros, others, ratio, curve = statistics[0].reshape(-1, 5).T
        factor = np.prod(np.divide(self._columns[:2], new._columns[:2]), axis=0).ravel()
        curve = curve + others * np.log(factor) - (factor - 1) * ratio
        return [np.column_stack([weight, zeros, others, factor * ratio, curve]).ravel()]

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        old_shapes, scales = self._columns[:2]
        ratio, curve = averages[2:] / averages[1]
        gap = recentred_gap(ratio, curve)
        if "scales" in setting.fixed:
            estimates = {"shapes": shape_with_mean_log(np.log(ratio * old_shapes) - gap)}
        else:
            shapes = self._held("shapes", shape_with_gap(gap), setting)
            estimates = {"shapes": shapes, "scales": scales * ratio * (old_shapes / shapes)}
        if self.zero_inflated:
            zeros, others = averages[:2] * weights
            estimates["zero_mass"] = chance(zeros, others, self._columns[2], setting.pseudocount)
        return estimates

"""Positive amounts, which may also be exactly 0."""

from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import chance_slope, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import (
    POSITIVE_DOUBLES,
    SMALLEST,
    Values,
    require_scalable,
)
from hmmc.emissions.shapes import log_gap, recentred_gap, shape_with_gap, shape_with_mean_log
from hmmc.emissions.tails import gamma_tails
from hmmc.emissions.zeros import Amounts


class Gamma(Amounts):
    """Gamma distributions, with mean `shapes * scales`.

    Args:
        shapes: (N,), or (N, D) for independent features.
        scales: In the same shape.
        zero_mass: In the same shape: the probability of exactly 0. Without it, 0 is refused.
        zero_inflated: Makes a template that learns `zero_mass`.
    """

    kernel = "gamma"

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.gamma(parameters[0], parameters[1]).clip(*POSITIVE_DOUBLES)

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            return self.shapes * self.scales, self.shapes * self.scales**2

    def _log_tails(self, x: Floats) -> Tails:
        shapes, scales = self._columns[:2]
        return self._with_zeros(gamma_tails(shapes, x / scales), x)

    def _own_spreads(self) -> Floats:
        return 1 / self._columns[0]

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (SMALLEST, 1 / floors) if name == "shapes" else super()._limits(name, floors)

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
        return guess | self._guessed_zeros(x, states, n_states)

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
        return estimates | self._estimated_zeros(weights, averages[0], setting)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        shapes, scales, *mass = self._columns
        _, zeros, others, ratio, curve = sums
        own = [
            curve + others * log_gap(shapes) + (ratio - others),
            shapes * (ratio - others) / scales,
        ]
        return own + [chance_slope(zeros, others, probs) for probs in mass]

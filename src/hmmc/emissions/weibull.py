"""Lifetimes, wind speeds and step lengths."""

from typing import Any

import numpy as np
lazy from scipy.special import gamma

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import chance_slope, state_moments
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import POSITIVE_DOUBLES, SMALLEST, Values, require_scalable
from hmmc.emissions.zeros import Amounts

LOG_VARIANCE = np.pi**2 / 6  # The variance of the log, at a shape of 1.


class Weibull(Amounts):
    """Weibull distributions: P(X > x) = exp(-(x / scale) ** shape).

    Args:
        shapes: (N,), or (N, D) for independent features.
        scales: In the same shape.
        zero_mass: In the same shape: the probability of exactly 0. Without it, 0 is refused.
        zero_inflated: Makes a template that learns `zero_mass`.
    """

    kernel = "weibull"

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        with np.errstate(over="ignore"):
            return (parameters[1] * rng.weibull(parameters[0])).clip(*POSITIVE_DOUBLES)

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            mean = self.scales * gamma(1 + 1 / self.shapes)
            return mean, self.scales**2 * gamma(1 + 2 / self.shapes) - mean**2

    def _log_tails(self, x: Floats) -> Tails:
        shapes, scales = self._columns[:2]
        z = shapes * (np.log(np.maximum(x, 0)) - np.log(scales))
        power = np.exp(z)
        return self._with_zeros((np.where(z < -40, z, np.log(-np.expm1(-power))), -power), x)

    def _own_spreads(self) -> Floats:
        return LOG_VARIANCE / self._columns[0] ** 2

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        if name == "shapes":
            return SMALLEST, np.sqrt(LOG_VARIANCE / floors)
        return super()._limits(name, floors)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        """Wide enough that no value is far up the right tail, which falls very steeply."""
        require_scalable(x)
        logs = np.log(np.where(x > 0, x, np.nan))
        means, variances = state_moments(logs, states, n_states)
        reach = np.fmax.reduce(logs, axis=0) - means
        shapes = np.sqrt(LOG_VARIANCE / np.fmax(variances, (reach / 200) ** 2).clip(1e-18))
        guess = {"shapes": shapes, "scales": np.exp(means + np.euler_gamma / shapes)}
        return guess | self._guessed_zeros(x, states, n_states)

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """The shape grows by a ratio r. The log of the mean of exp(r z) is taken as quadratic."""
        shapes, scales = self._columns[:2]
        mean, power, first, second = averages[2:] / averages[1]
        if "scales" in setting.fixed:
            ratio = 1 + (1 + mean - first) / (1 + second)
            estimates = {"shapes": shapes * ratio.clip(0.25, 2)}
        else:
            centre = first / power
            variance = np.maximum(second / power - centre**2, 0)
            linear = centre - mean - variance
            ratio = np.nan_to_num(2 / np.abs(linear + np.sqrt(linear**2 + 4 * variance)), nan=1)
            new = self._held("shapes", shapes * ratio.clip(0.25, 2), setting)
            change = new / shapes - 1
            shift = np.log(power) + change * (centre + change * variance / 2)
            estimates = {"shapes": new, "scales": scales * np.exp(shift / new)}
        return estimates | self._estimated_zeros(weights, averages[0], setting)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        shapes, scales, *mass = self._columns
        _, zeros, others, logs, power, first, _ = sums
        own = [(others + logs - first) / shapes, shapes * (power - others) / scales]
        return own + [chance_slope(zeros, others, probs) for probs in mass]

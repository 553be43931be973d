"""Angles with a sharp peak and heavy tails."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, require
from hmmc.constraints import ANGLE, FRACTION, LEAST, Constraint
from hmmc.emissions.base import Setting
from hmmc.emissions.circular import Circular
from hmmc.emissions.scalar import Values

UNIFORM_VARIANCE = 3.0  # About that of a uniform angle.


class WrappedCauchy(Circular):
    """Cauchy distributions wound round the circle, for angles in radians of any turn.

    Args:
        means: (N,), or (N, D) for independent features.
        concentrations: In the same shape: the mean cosine of the angle from the mean, from 0
            (uniform) to below 1.

    Samples, fitted means, quantiles and residuals take the circle from -pi to pi.
    """

    kernel = "wrapped_cauchy"
    constraints: ClassVar = {"means": "angle", "concentrations": "probability"}

    def __init__(
        self, means: ArrayLike | None = None, concentrations: ArrayLike | None = None
    ) -> None:
        self._take(means=means, concentrations=concentrations)
        if not self.is_template:
            own = self.concentrations
            require("concentrations", own, own < 1, "must be below 1")

    def _constraints(self) -> dict[str, Constraint]:
        return {"means": ANGLE, "concentrations": FRACTION}

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        width = (1 - parameters[1]) / (1 + parameters[1])
        return 2 * np.arctan(width * rng.standard_cauchy(width.shape))

    def _resultant(self) -> Floats:
        return self.concentrations

    def _log_arc(self, start: Floats, stop: Floats) -> Floats:
        """An angle between two points of an ellipse."""
        width = (1 - self._columns[1]) / (1 + self._columns[1])
        a, b = start / 2, stop / 2
        along = width**2 * np.cos(a) * np.cos(b) + np.sin(a) * np.sin(b)
        return np.log(np.arctan2(width * np.abs(np.sin(b - a)), along))

    def _own_spreads(self) -> Floats:
        return UNIFORM_VARIANCE * (1 - self._columns[1]) ** 2

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        if name == "means":
            return None
        return LEAST, np.maximum(1 - np.sqrt(floors / UNIFORM_VARIANCE), LEAST)

    def _concentration(self, spread: Floats) -> Floats:
        spread = spread.clip(0, 1)
        return (1 - spread) / (1 + np.sqrt(spread * (2 - spread)))

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """Kent and Tyler's step: each angle is weighted by its present density."""
        return super()._estimate(weights, averages[1:] / averages[0], setting)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        (size, peak, square, product), own = sums, self._columns[1]
        slope = 2 * (1 - own) * peak - 4 * square - 2 * own * size / ((1 - own) * (1 + own))
        return [4 * own * product, slope]

"""Angles."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import i0e, i1e

from hmmc.arrays import Array, Floats
from hmmc.constraints import LEAST
from hmmc.emissions.circular import Circular
from hmmc.emissions.scalar import SMALLEST

N_NODES = 32


class VonMises(Circular):
    """Angles in radians, of any turn.

    Args:
        means: (N,), or (N, D) for independent features.
        concentrations: In the same shape. 0 is uniform; a large one is about 1 / variance.

    Samples, fitted means, quantiles and residuals take the circle from -pi to pi.
    """

    kernel = "von_mises"
    constraints: ClassVar = {"means": "angle", "concentrations": "positive"}

    def __init__(
        self, means: ArrayLike | None = None, concentrations: ArrayLike | None = None
    ) -> None:
        self._take(means=means, concentrations=concentrations)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.vonmises(0, parameters[1])

    def _resultant(self) -> Floats:
        return _resultant(self.concentrations)

    def _log_arc(self, start: Floats, stop: Floats) -> Floats:
        return _log_arc(start, stop, self._columns[1])

    def _own_spreads(self) -> Floats:
        return 1 / self._columns[1].clip(min=1 / 3)

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (LEAST, 1 / floors) if name == "concentrations" else None

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        weight, square, product = statistics[0].reshape(-1, 3).T
        turn = (new.mean() - self.mean()).ravel()
        cosine, sine = np.cos(turn), np.sin(turn)
        turned = (
            weight * np.sin(turn / 2) ** 2 + square * cosine - product * sine,
            product * cosine - (weight / 2 - square) * sine,
        )
        return [np.column_stack([weight, *turned]).ravel()]

    def _concentration(self, spread: Floats) -> Floats:
        """The one whose resultant is 1 - spread: by Newton's method, or a series if it is large."""
        spread = spread.clip(SMALLEST, 1 - 1e-15)
        target = 1 - spread
        found = target * (2 - target**2) / (spread * (1 + target))
        for _ in range(4):
            resultant = _resultant(found)
            found -= (resultant - target) / (1 - resultant**2 - resultant / found)
        return np.where(spread < 1e-4, 0.5 / spread + 0.25 + 0.375 * spread, found)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        (size, square, product), own = sums, self._columns[1]
        spread = np.where(own < 1e4, 1 - _resultant(own), 0.5 / (own - 0.25).clip(1))
        return [2 * own * product, size * spread - 2 * square]


def _resultant(concentrations: Floats) -> Floats:
    """The mean cosine of the angle from the mean."""
    return i1e(concentrations) / i0e(concentrations)


def _log_arc(start: Floats, stop: Floats, concentrations: Floats) -> Floats:
    """log of the integral of exp(concentration (cos t - 1)), between angles within 2 pi of 0.

    Each half turn is folded on to [0, pi], where the integrand falls, and is integrated by
    Gauss and Legendre's rule as far as it matters.
    """
    start, stop, steepness = np.broadcast_arrays(start, stop, 2 * concentrations)
    nodes, shares = np.polynomial.legendre.leggauss(N_NODES)
    total = np.full(start.shape, -np.inf)
    for peak, sign in (-2 * np.pi, 1), (0, -1), (0, 1), (2 * np.pi, -1):
        near, far = ((sign * (end - peak)).clip(0, np.pi) for end in (start, stop)[::sign])
        used = far > near
        near, far, slope = near[used], far[used], steepness[used]
        reach = 2 * np.arcsin(np.sqrt(np.minimum(np.sin(near / 2) ** 2 + 40 / slope, 1)))
        length = np.minimum(far, np.maximum(reach, near + 1e-15 * near)) - near
        half = length[:, None] * (nodes + 1) / 4
        falls = np.exp(-slope[:, None] * np.sin(half) * np.sin(near[:, None] + half))
        piece = np.log(falls @ shares * length / 2) - slope * np.sin(near / 2) ** 2
        total[used] = np.logaddexp(total[used], piece)
    return total

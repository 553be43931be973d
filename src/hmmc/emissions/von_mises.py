"""Angles."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import i0e, i1e

from hmmc.arrays import Array, Floats
from hmmc.constraints import LEAST, wrapped
from hmmc.emissions.base import Setting, by_feature
from hmmc.emissions.estimation import state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import SMALLEST, ScalarFamily, Values, log_floors

N_NODES = 32


class VonMises(ScalarFamily):
    """Angles in radians, of any turn.

    Args:
        means: (N,), or (N, D) for independent features.
        concentrations: In the same shape. 0 is uniform; a large one is about 1 / variance.

    Samples, fitted means, quantiles and residuals take the circle from -pi to pi.
    """

    kernel = "von_mises"
    spread_names = ("concentrations",)
    parameter_names = ("means", "concentrations")
    constraints: ClassVar = {"means": "angle", "concentrations": "positive"}
    may_be_zero = ("concentrations",)
    means: Floats
    concentrations: Floats

    def __init__(
        self, means: ArrayLike | None = None, concentrations: ArrayLike | None = None
    ) -> None:
        self._take(means=means, concentrations=concentrations)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return wrapped(_principal(parameters[0]) + rng.vonmises(0, parameters[1]))

    def mean(self) -> Floats:
        """The mean direction."""
        return _principal(self.means)

    def _variance(self) -> Floats:
        return 1 - _resultant(self.concentrations)

    def _blended_mean(self, probs: Floats) -> Floats:
        return np.angle(probs @ (_resultant(self.concentrations) * np.exp(1j * self.means)))

    def _log_tails(self, x: Floats) -> Tails:
        means, concentrations = by_feature(self.mean()), by_feature(self.concentrations)
        split = x.clip(-np.pi, np.pi) - means
        lower = _log_arc(-np.pi - means, split, concentrations)
        upper = _log_arc(split, np.pi - means, concentrations)
        total = np.logaddexp(lower, upper)
        return lower - total, upper - total

    def _tails_around(self, x: Floats) -> list[Tails]:
        # The cut is at once the least angle and the greatest: it scores as one just inside.
        inside = np.nextafter(np.pi, 0) - 1e-15
        return super()._tails_around(_principal(x).clip(-inside, inside))

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(_principal(x))

    def _own_spreads(self) -> Floats:
        return 1 / self._columns[1].clip(min=1 / 3)

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        return (LEAST, 1 / floors) if name == "concentrations" else None

    def _points(self, x: Floats) -> Floats:
        return np.concatenate([np.cos(x), np.sin(x)], axis=1)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        cosines, sines = np.split(state_means(self._points(x), states, n_states), 2, axis=1)
        spread = (1 - np.hypot(cosines, sines)).clip(0, 0.95)
        spread = 0.9 * spread + 0.1 * spread.mean(axis=0)
        return {"means": np.arctan2(sines, cosines), "concentrations": _concentration(spread)}

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        weight, square, product = statistics[0].reshape(-1, 3).T
        turn = (new.mean() - self.mean()).ravel()
        cosine, sine = np.cos(turn), np.sin(turn)
        turned = (
            weight * np.sin(turn / 2) ** 2 + square * cosine - product * sine,
            product * cosine - (weight / 2 - square) * sine,
        )
        return [np.column_stack([weight, *turned]).ravel()]

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        square, product = averages
        cosine, sine = 1 - 2 * square, 2 * product
        if "means" in setting.fixed:
            return {"concentrations": _concentration(2 * square)}
        spread = (4 * square * (1 - square) - sine**2) / (1 + np.hypot(cosine, sine))
        return {
            "means": wrapped(by_feature(self.mean()) + np.arctan2(sine, cosine)),
            "concentrations": _concentration(spread),
        }


def _principal(angles: Floats) -> Floats:
    """The same angles from -pi to pi, exactly however many turns they have."""
    return np.where(np.abs(angles) <= np.pi, angles, np.arctan2(np.sin(angles), np.cos(angles)))


def _resultant(concentrations: Floats) -> Floats:
    """The mean cosine of the angle from the mean."""
    return i1e(concentrations) / i0e(concentrations)


def _concentration(spread: Floats) -> Floats:
    """The one whose resultant is 1 - spread: by Newton's method, or a series if it is large."""
    spread = spread.clip(SMALLEST, 1 - 1e-15)
    target = 1 - spread
    found = target * (2 - target**2) / (spread * (1 + target))
    for _ in range(4):
        resultant = _resultant(found)
        found -= (resultant - target) / (1 - resultant**2 - resultant / found)
    return np.where(spread < 1e-4, 0.5 / spread + 0.25 + 0.375 * spread, found)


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

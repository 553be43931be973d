"""The base of the families of angles."""

from typing import ClassVar

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import wrapped
from hmmc.emissions.base import Setting, by_feature
from hmmc.emissions.estimation import state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import ScalarFamily, Values, log_floors


class Circular(ScalarFamily):
    """Angles in radians, of any turn, which lie symmetrically about a mean direction."""

    spread_names: ClassVar = ("concentrations",)
    parameter_names = ("means", "concentrations")
    may_be_zero = ("concentrations",)
    means: Floats
    concentrations: Floats

    def _resultant(self) -> Floats:
        """The mean cosine of the angle from the mean."""
        raise NotImplementedError

    def _log_arc(self, start: Floats, stop: Floats) -> Floats:
        """The log of the mass between two angles from the mean, but for a constant."""
        raise NotImplementedError

    def _concentration(self, spread: Floats) -> Floats:
        """The M-step, from 1 less the mean cosine."""
        raise NotImplementedError

    def mean(self) -> Floats:
        """The mean direction."""
        return _principal(self.means)

    def variance(self) -> Floats:
        """NaN: an angle has none."""
        return np.full(self.means.shape, np.nan)

    def _moments(self) -> tuple[Floats, Floats]:
        return by_feature(self.mean())[:, 0], 1 - by_feature(self._resultant())[:, 0]

    def _blended_mean(self, probs: Floats) -> Floats:
        return np.angle(probs @ (self._resultant() * np.exp(1j * self.means)))

    def _log_tails(self, x: Floats) -> Tails:
        means = by_feature(self.mean())
        split = x.clip(-np.pi, np.pi) - means
        lower, upper = self._log_arc(-np.pi - means, split), self._log_arc(split, np.pi - means)
        total = np.logaddexp(lower, upper)
        return lower - total, upper - total

    def _tails_around(self, x: Floats) -> list[Tails]:
        # The cut is at once the least angle and the greatest: it scores as one just inside.
        inside = np.nextafter(np.pi, 0) - 1e-15
        return super()._tails_around(_principal(x).clip(-inside, inside))

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return wrapped(self.mean().take(states, axis=0) + super().sample(states, rng))

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(_principal(x))

    def _points(self, x: Floats) -> Floats:
        return np.concatenate([np.cos(x), np.sin(x)], axis=1)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        cosines, sines = np.split(state_means(self._points(x), states, n_states), 2, axis=1)
        spread = (1 - np.hypot(cosines, sines)).clip(0, 0.95)
        spread = 0.9 * spread + 0.1 * spread.mean(axis=0)
        return {"means": np.arctan2(sines, cosines), "concentrations": self._concentration(spread)}

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """From the means of sin(h)^2 and sin(h) cos(h), where h is half the angle from the mean."""
        square, product = averages
        cosine, sine = 1 - 2 * square, 2 * product
        if "means" in setting.fixed:
            return {"concentrations": self._concentration(2 * square)}
        spread = (4 * square * (1 - square) - sine**2) / (1 + np.hypot(cosine, sine))
        return {
            "means": wrapped(by_feature(self.mean()) + np.arctan2(sine, cosine)),
            "concentrations": self._concentration(spread),
        }


def _principal(angles: Floats) -> Floats:
    """The same angles from -pi to pi, exactly however many turns they have."""
    return np.where(np.abs(angles) <= np.pi, angles, np.arctan2(np.sin(angles), np.cos(angles)))

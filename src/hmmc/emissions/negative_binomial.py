"""Counts that vary more than a Poisson allows."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.constraints import LEAST
from hmmc.emissions.base import Setting, by_feature
from hmmc.emissions.estimation import chance_slope, ratios, state_moments
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import LARGEST, Values
from hmmc.emissions.tails import beta_tails
from hmmc.emissions.zeros import ZeroInflated

MOST_SIZE = 1e6  # That a fit gives, as a multiple of the largest count. By then it is a Poisson.
STEP_LENGTHS = np.array([0, 1, 2, 1 / 2, 1 / 4, 1 / 16, 1 / 256])[:, None, None]


class NegativeBinomial(ZeroInflated):
    """Counts with variance `means + means**2 / sizes`.

    Args:
        means: (N,), or (N, D) for independent features.
        sizes: In the same shape.
        zero_mass: In the same shape: the probability that a count is replaced by 0.
        zero_inflated: Makes a template that learns `zero_mass`.
    """

    kernel = "negative_binomial"
    parameter_names = ("means", "sizes", "zero_mass")
    constraints: ClassVar = {"means": "positive", "sizes": "positive", "zero_mass": "probability"}
    support = "a count (a whole number from 0 to 2**52 - 1)"
    may_be_zero = ("means",)
    is_discrete = True
    means: Floats
    sizes: Floats

    def __init__(
        self,
        means: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        zero_mass: ArrayLike | None = None,
        *,
        zero_inflated: bool = False,
    ) -> None:
        self._take_with_zeros(zero_mass, zero_inflated, means=means, sizes=sizes)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        means, sizes = parameters[:2]
        return rng.poisson(rng.gamma(sizes, means / sizes))

    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            return self.means, self.means + self.means**2 / self.sizes

    def _log_tails(self, x: Floats) -> Tails:
        means, sizes = self._columns[:2]
        counts, totals = np.floor(x).clip(0, 2**53) + 1, means + sizes
        return self._with_zeros(beta_tails(sizes, counts, sizes / totals, means / totals), x)

    def _floors(self, x: Floats, is_given: bool) -> tuple[Any, Any]:
        """The range of the sizes."""
        least, most = 1 / MOST_SIZE, MOST_SIZE * np.fmax.reduce(x, axis=0, initial=1)
        if is_given:
            return min(least, self.sizes.min()), np.maximum(most, self._columns[1].max(axis=0))
        return least, most

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any]:
        return {"means": (LEAST, LARGEST), "zero_mass": (0.0, 1.0)}.get(name, floors)

    def _points(self, x: Floats) -> Floats:
        return np.cbrt(x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        means, variances = state_moments(x, states, n_states)
        means = np.maximum(means, 0.01 * means.mean(axis=0) + LEAST)
        sizes = means**2 / np.maximum(variances - means, 0.2 * means)
        return {"means": means, "sizes": sizes.clip(min=0.1)} | self._guessed_zeros(
            x, states, n_states
        )

    def _log_chance_of_zero(self) -> Floats:
        """Without the mass."""
        means, sizes = self._columns[:2]
        return -sizes * np.log1p(means / sizes)

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """The size takes a Newton step in its log, as far along as a lower bound says is best."""
        extra = self._extra_zeros(averages[3], self._log_chance_of_zero())
        sizes, (count, first, second) = by_feature(self.sizes), averages[:3] / (1 - extra)
        means = self._held("means", count, setting)
        share = sizes / (sizes + means)
        slope = first - sizes * np.log1p(means / sizes) + (means - count) * share
        curvature = slope - second + means * share - (means - count) * share**2
        step = np.nan_to_num(slope / np.abs(curvature)).clip(-1, 1)
        tried = self._held(
            "sizes", sizes * np.exp(step * STEP_LENGTHS), setting._replace(fixed=frozenset())
        )
        change = tried / sizes - 1
        gains = _least_gain(change, count, first, second) - count * np.log1p(change * share)
        gains -= tried * np.log1p(means / tried)
        best = np.take_along_axis(tried, np.fmax(gains, -np.inf).argmax(axis=0)[None], 0)[0]
        return {"means": means, "sizes": best} | self._estimated_zeros(weights, extra, setting)

    def _derivatives(self, sums: Floats) -> list[Floats]:
        means, sizes, *mass = self._columns
        log_chance, (size, total, first, _, zeros) = self._log_chance_of_zero(), sums
        extra = self._extra_zeros(zeros, log_chance)
        size = size - extra
        excess = (total - size * means) * sizes / (sizes + means)
        own = [ratios(excess, means), (first + size * log_chance - excess) / sizes]
        return own + [chance_slope(extra, size, probs) for probs in mass]


def _least_gain(change: Floats, count: Floats, first: Floats, second: Floats) -> Floats:
    """The least that log gamma(x + size) - log gamma(size) gains if size grows by that share.

    The gain is a sum of log(1 + change u) over `count` values u in (0, 1], whose first two power
    sums are known. It is least when they lie at two points, one of them an end of the range.
    """
    tiny = np.finfo(np.float64).tiny
    growing = first**2 / (second + tiny) * np.log1p(change * second / (first + tiny))
    deficit = np.maximum(count - first, 0)
    point = ((first - second) / (deficit + tiny)).clip(0, first / (count + tiny))
    mass = deficit / np.maximum(1 - point, tiny)
    shrinking = mass * np.log1p(change * point) + (count - mass) * np.log1p(change)
    return np.where(change > 0, growing, shrinking)

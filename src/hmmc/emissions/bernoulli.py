"""Yes or no."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting, by_feature
from hmmc.emissions.estimation import chance, chance_slope, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import ScalarFamily, Values
from hmmc.emissions.tails import within


class Bernoulli(ScalarFamily):
    """Zeros and ones. `probs`, the chance of a 1, is (N,), or (N, D) for independent features."""

    kernel = "bernoulli"
    parameter_names = ("probs",)
    constraints: ClassVar = {"probs": "probability"}
    _has_plain_sums = True
    support = "0 or 1"
    is_discrete = True
    probs: Floats

    def __init__(self, probs: ArrayLike | None = None) -> None:
        self._take(probs=probs)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.binomial(1, parameters[0])

    def mean(self) -> Floats:
        return self.probs

    def variance(self) -> Floats:
        return self.probs * (1 - self.probs)

    def _log_tails(self, x: Floats) -> Tails:
        (probs,) = self._columns
        return within((np.log1p(-probs), np.log(probs)), x < 0, x >= 1)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        return {"probs": 0.05 + 0.9 * state_means(x, states, n_states)}

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        ones, zeros = averages * weights
        return {"probs": chance(ones, zeros, by_feature(self.probs), setting.pseudocount)}

    def _derivatives(self, sums: Floats) -> list[Floats]:
        return [chance_slope(sums[1], sums[2], self._columns[0])]

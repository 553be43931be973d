"""Proportions."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import state_means, state_moments
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import (
    LARGEST,
    POSITIVE_DOUBLES,
    SMALLEST,
    ScalarFamily,
    Values,
    log_floors,
)
from hmmc.emissions.shapes import gamma_rest, log_gap, recentred_gap, trigamma
from hmmc.emissions.tails import beta_tails

MOST_NEWTON_STEPS = 60


class Beta(ScalarFamily):
    """Proportions strictly between 0 and 1. `alphas` and `betas` are (N,) or (N, D)."""

    kernel = "beta"
    spread_names = parameter_names = ("alphas", "betas")
    constraints: ClassVar = {"alphas": "positive", "betas": "positive"}
    support = "above 0 and below 1"
    alphas: Floats
    betas: Floats

    def __init__(self, alphas: ArrayLike | None = None, betas: ArrayLike | None = None) -> None:
        self._take(alphas=alphas, betas=betas)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return np.clip(rng.beta(parameters[0], parameters[1]), POSITIVE_DOUBLES[0], 1 - 2**-53)

    def mean(self) -> Floats:
        return self.alphas / (self.alphas + self.betas)

    def variance(self) -> Floats:
        total = self.alphas + self.betas
        return self.mean() * (self.betas / total) / (total + 1)

    def _log_tails(self, x: Floats) -> Tails:
        alphas, betas = self._columns
        x = x.clip(0, 1)
        return beta_tails(alphas, betas, x, 1 - x)

    def _least_spreads(self, x: Floats) -> Floats:
        return log_floors(self._points(x))

    def _own_spreads(self) -> Floats:
        return 1 / _sharpness(np.array(self._columns))

    def _points(self, x: Floats) -> Floats:
        return np.log(x) - np.log1p(-x)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        both = np.array([state_means(x, states, n_states), state_means(1 - x, states, n_states)])
        both[both == 0] = 0.5
        variances = state_moments(x, states, n_states)[1]
        both *= np.maximum(both[0] * both[1] / (variances + 1e-300) - 1, 0.1).clip(max=LARGEST)
        both /= np.maximum(_sharpness(both) * self._least_spreads(x), 1)
        return {"alphas": both[0], "betas": both[1]}

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        sums = statistics[0].reshape(-1, 5).T.copy()
        before, after = (np.reshape(own._columns, (2, -1)) for own in (self, new))
        before, after = before / before.sum(axis=0), after / after.sum(axis=0)
        sums[1:3] += sums[0] * np.log(before / after) - sums[3:] * (1 / after - 1 / before)
        return [sums.T.ravel()]

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """Newton's method on both parameters, stacked. A result that is no better is dropped."""
        old, means = np.array(self._columns), averages[2:]
        gaps = recentred_gap(means * old.sum(axis=0) / old, averages[:2])
        free = np.array([name not in setting.fixed for name in self.parameter_names])[:, None, None]
        old = old / np.maximum(_sharpness(old) * setting.floors, 1) if free.all() else old
        both = old
        for _ in range(MOST_NEWTON_STEPS):
            step = _newton_step(both, means, gaps, free) / both
            new = both * (1 + step / np.maximum(-2 * step.min(axis=0), 1))
            excess = np.maximum(_sharpness(new) * setting.floors, 1)
            new = new / excess if free.all() else np.where(excess > 1, both, new)
            both, change = new, np.abs(new / both - 1)
            if not (change > 1e-4).any():
                break
        both = both.clip(SMALLEST, LARGEST)
        both = np.where(_fit(both, means, gaps) >= _fit(old, means, gaps), both, old)
        return {"alphas": both[0], "betas": both[1]}

    def _derivatives(self, sums: Floats) -> list[Floats]:
        both = np.array(self._columns)
        tangents = (both[::-1] * sums[3:] - both * sums[:2:-1]) / both
        return list(sums[1:3] + tangents + sums[0] * (log_gap(both) - log_gap(both.sum(axis=0))))


def _sharpness(both: Floats) -> Floats:
    """About 1 over the variance of the log odds."""
    return 1 / (1 / both).sum(axis=0)


def _log_ratios(both: Floats, means: Floats) -> Floats:
    """The logs of the data's means of x and 1 - x, each over the distribution's own."""
    excess = (means * both[::-1] - means[::-1] * both) / both
    return np.where(excess > -0.5, np.log1p(excess), np.log(means * both.sum(axis=0) / both))


def _fit(both: Floats, means: Floats, gaps: Floats) -> Floats:
    """The mean log density, but for a constant."""
    terms = both * (_log_ratios(both, means) - gaps) - gamma_rest(both)
    return terms.sum(axis=0) + gamma_rest(both.sum(axis=0))


def _newton_step(both: Floats, means: Floats, gaps: Floats, free: Array) -> Floats:
    """The Hessian is a diagonal plus a constant, which inverts in closed form."""
    total = both.sum(axis=0)
    slopes = _log_ratios(both, means) - gaps + log_gap(both) - log_gap(total)
    inverses = free / trigamma(both)
    shared = (slopes * inverses).sum(axis=0) / (1 / trigamma(total) - inverses.sum(axis=0))
    return (slopes + shared) * inverses

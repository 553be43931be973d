"""Counts of several categories."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, probability_rows, whole_number
from hmmc.constraints import SIMPLEX
from hmmc.data import Table
from hmmc.emissions.base import Emissions, Factor, Family, Setting, shown
from hmmc.emissions.estimation import ratios, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.tails import binomial_tails


class Multinomial(Family):
    """Rows of M counts, given each row's total, which may differ from step to step.

    Args:
        probs: (N, M). Each row sums to 1.
        n_trials: The total of a row in samples and forecasts, by default 1. Scoring ignores it.

    Where some counts of a row are missing, the rest are scored given their own total.
    """

    parameter_names = ("probs",)
    option_names = ("n_trials",)
    constraints: ClassVar = {"probs": "simplex"}
    _has_plain_sums = True
    is_discrete = True
    probs: Floats
    n_trials: int | None

    def __init__(self, probs: ArrayLike | None = None, n_trials: int | None = None) -> None:
        self._set(
            probs=None if probs is None else probability_rows("probs", probs, 2),
            n_trials=None if n_trials is None else whole_number("n_trials", n_trials, 1, 2**52 - 1),
        )

    def _factors(self, n_columns: int) -> list[Factor]:
        return [Factor("multinomial", self.probs.shape[1], self.probs)]

    def _problem_with(self, row: Table) -> str:
        return f"{shown(row)} is not a row of counts (whole numbers from 0 to 2**52 - 1)"

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        probs = self.probs / self.probs.sum(axis=1, keepdims=True)
        return rng.multinomial(self.n_trials or 1, probs.take(states, axis=0))

    def mean(self) -> Floats:
        return (self.n_trials or 1) * self.probs

    def variance(self) -> Floats:
        return self.mean() * (1 - self.probs)

    def _covariances(self) -> Floats:
        return self.mean()[:, :, None] * (np.eye(self.probs.shape[1]) - self.probs[:, None])

    def _log_tails(self, x: Floats) -> Tails:
        return _binomial_tails(np.floor(x), self.n_trials or 1, self.probs)

    def _tails_around(self, x: Floats) -> list[Tails]:
        probs, counts = self.probs * ~np.isnan(x), np.nan_to_num(x)
        totals = counts.sum(axis=-1, keepdims=True)
        return [_binomial_tails(at, totals, probs) for at in (counts, counts - 1)]

    def _bound(self, table: Table) -> Emissions:
        if not self.is_template:
            return self
        if table.n_features < 2:
            raise ValueError(
                "Multinomial takes a column of counts for each category, but there is one column. "
                "For one symbol a step, use Categorical"
            )
        return self.replace(probs=np.full((1, table.n_features), 1 / table.n_features))

    def _points(self, x: Floats) -> Floats:
        return np.sqrt(x / np.maximum(np.nansum(x, axis=1, keepdims=True), 1))

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        means = state_means(x, states, n_states)
        means += 0.05 * means.mean(axis=0)
        return self._with(probs=SIMPLEX.estimate(means, means + 1, 1e-6))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        counts = statistics[0].reshape(self.probs.shape)
        return self._with(probs=SIMPLEX.estimate(counts, self.probs, setting.pseudocount))

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        return {"probs": ratios(statistics[0].reshape(self.probs.shape), self.probs)}

    def _moments(self) -> tuple[Floats, Floats]:
        first = self.probs[:, 0]
        return first, first * (1 - first)


def _binomial_tails(x: Floats, trials: Any, weights: Floats) -> Tails:
    """Of each category's own count. `weights` are probabilities but for their sum."""
    return binomial_tails(x, trials, np.nan_to_num(weights / weights.sum(axis=-1, keepdims=True)))

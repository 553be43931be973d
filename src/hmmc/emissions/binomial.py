"""Successes among a known number of trials."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import BadRowError, Table
from hmmc.data.inputs import Columns, Inputs
from hmmc.emissions.base import Emissions, Factor, Setting, by_feature, shown
from hmmc.emissions.conditional import Conditional
from hmmc.emissions.estimation import chance, chance_slope, state_means
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import ScalarFamily, Values
from hmmc.emissions.tails import binomial_tails

MOST_TRIALS = 2**52 - 1


class Binomial(Conditional, ScalarFamily):
    """Counts of successes.

    Args:
        probs: The chance of a success: (N,), or (N, D) for independent features.
        n_trials: A whole number, or the name of the input that has each step's number of trials.
    """

    parameter_names = ("probs",)
    option_names = ("n_trials",)
    constraints: ClassVar = {"probs": "probability"}
    _has_plain_sums = True
    is_discrete = True
    probs: Floats
    n_trials: Any

    def __init__(self, probs: ArrayLike | None = None, n_trials: int | str | None = None) -> None:
        if n_trials is None:
            raise TypeError("Binomial needs n_trials: a number, or the name of an input")
        if not (is_read := isinstance(n_trials, str)):
            n_trials = whole_number("n_trials", n_trials, 1, MOST_TRIALS)
        self._set(n_trials=n_trials, is_conditional=is_read, n_inputs=int(is_read))
        self._take(probs=probs)

    @property
    def n_features(self) -> int | None:
        return None if self.is_template else int(self.probs[0].size)

    @property
    def _input_columns(self) -> Columns:
        return (self.n_trials,)

    def _covariates(self, inputs: Inputs | None, needed: Array) -> Floats:
        trials = super()._covariates(inputs, needed)
        require_trials(trials[:, 0], self.n_trials)
        return trials

    def _at(self, contexts: Floats, states: Array) -> Emissions:
        """The trials are the last of the context. They become an array, with a row a state."""
        probs = self.probs[states]
        plain = self._with(probs=probs)
        trials = contexts[:, -1:] if self.is_conditional else np.full((1, 1), self.n_trials)
        plain._set(n_trials=trials if probs.ndim == 2 else trials[:, 0], is_conditional=False)
        return plain

    def _factors(self, n_columns: int) -> list[Factor]:
        probs = by_feature(self.probs)
        if self.is_conditional:
            return [Factor("binomial", probs.shape[1] + 1, probs)]
        rows = np.column_stack([probs, np.full(len(probs), self.n_trials)])
        return [Factor("binomial", probs.shape[1], rows)]

    def _problem_with(self, row: Table) -> str:
        most = f"its input {self.n_trials!r}" if self.is_conditional else self.n_trials
        return f"{shown(row)} is not a whole number from 0 to {most}"

    def _trials(self) -> Array:
        """In the shape of `probs`."""
        if self.is_conditional:
            raise ValueError(f"the number of trials varies, with the input {self.n_trials!r}")
        return np.broadcast_to(self.n_trials, self.probs.shape).astype(np.int64)

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(self._trials().take(states, axis=0), self.probs.take(states, axis=0))

    def mean(self) -> Floats:
        return self._trials() * self.probs

    def variance(self) -> Floats:
        return self.mean() * (1 - self.probs)

    def _moments(self) -> tuple[Floats, Floats]:
        probs = by_feature(self.probs)[:, 0]
        return probs, probs * (1 - probs)

    def _log_tails(self, x: Floats) -> Tails:
        if self.is_conditional:
            return super()._log_tails(x)
        return binomial_tails(np.floor(x), by_feature(self._trials()), by_feature(self.probs))

    def _shares(self, x: Floats) -> Floats:
        """Of the trials that succeed; NaN where there are none."""
        counts, trials = (x[:, :-1], x[:, -1:]) if self.is_conditional else (x, self.n_trials)
        return counts / np.where(trials > 0, trials, np.nan)

    def _points(self, x: Floats) -> Floats:
        return np.arcsin(np.sqrt(self._shares(x)))

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        means = state_means(self._shares(x), states, n_states)
        return {"probs": (0.95 * means + 0.05 * means.mean(axis=0)).clip(1e-15, 1 - 1e-15)}

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        yes, no = averages * weights
        return {"probs": chance(yes, no, by_feature(self.probs), setting.pseudocount)}

    def _derivatives(self, sums: Floats) -> list[Floats]:
        return [chance_slope(sums[1], sums[2], by_feature(self.probs))]


def require_trials(trials: Floats, name: str) -> None:
    """NaN passes."""
    if (bad := (trials < 0) | (trials > MOST_TRIALS) | (trials > np.floor(trials))).any():
        row = int(bad.argmax())
        raise BadRowError(row, f"its input {name!r} is {trials[row]}, not a number of trials")

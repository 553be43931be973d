"""What inference in a linear Gaussian model returns."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import ndtr, ndtri

from hmmc._native import kalman as native
from hmmc.arrays import Floats, float_array, read_only, require, whole_number
from hmmc.data import Sequences, Table
from hmmc.data.inputs import Columns, read_inputs, refuse_unused
from hmmc.kalman.simulation import draw_observations, draw_paths, require_room
from hmmc.kalman.system import REFUSALS, System, problem_of
from hmmc.sampling import generator


def per_step(sequences: Sequences, matrices: Floats) -> Any:
    """`sequences.per_step`, for a matrix at each step."""
    if sequences.order is None:
        return sequences.per_step(matrices)
    return sequences.per_step(matrices.reshape(len(matrices), -1)).reshape(matrices.shape)


class StateEstimates:
    """A normal distribution of the state for each step, in the form of the input.

    For a list of sequences, each attribute is a list. A variance is infinite while a diffuse start
    leaves that part of the state unknown, and its mean then says nothing.
    """

    def __init__(
        self,
        means: Floats,
        covariances: Floats | None,
        names: Sequence[Hashable] | None,
        sequences: Sequences,
    ) -> None:
        self._means, self._covariances = means, covariances
        self._names, self._sequences = names, sequences

    @cached_property
    def means(self) -> Any:
        """(T, N). Keeps a pandas index, with the states' names as columns."""
        return self._sequences.indexed(self._means, self._names)

    @cached_property
    def covariances(self) -> Any:
        """(T, N, N), or None if they were left out."""
        return None if self._covariances is None else per_step(self._sequences, self._covariances)

    @cached_property
    def variances(self) -> Any:
        """The diagonals of `covariances`, in the form of `means`."""
        if self._covariances is None:
            return None
        return self._sequences.indexed(np.einsum("tii->ti", self._covariances).copy(), self._names)

    def __repr__(self) -> str:
        return "StateEstimates(n_steps={}, n_states={})".format(*self._means.shape)


class GaussianForecast:
    """The distribution of each coming step, the next one first.

    For many sequences, every result has one more axis in front, with an entry for each. Where the
    observations have no axis of features, neither have `mean` and `variance`.

    Attributes:
        mean: (horizon,) or (horizon, D): the expected observation.
        variance: Of each feature, in the shape of `mean`.
    """

    def __init__(
        self,
        system: System,
        beliefs: Floats,
        horizon: int,
        future_inputs: Any,
        columns: Columns,
        has_feature_axis: bool,
    ) -> None:
        """`beliefs` is one belief, or a row for each of many sequences."""
        horizon = whole_number("horizon", horizon, 1)
        self._system, self._steps = system, (*beliefs.shape[:-1], horizon)
        self._entry = beliefs.reshape(-1, beliefs.shape[-1])
        self._shape = (*self._steps, system.d) if has_feature_axis else self._steps
        count = len(self._entry)
        require_room(*self._steps, max(system.n, system.d))
        future = Sequences(Table(np.broadcast_to(np.nan, (count * horizon, system.d))))
        future.lengths = np.full(count, horizon)
        refuse_unused(future_inputs, system.uses_inputs)
        if system.uses_inputs:
            future.inputs = _read_future(future_inputs, horizon, count)
        with self._placing_errors():
            self._rows = system.rows_of(future, columns, self._entry[:, native.HAS_BEGUN] != 0)
            moments = system.observation_moments(self._rows, None, False, entry=self._entry)
        self.mean, self.variance = (read_only(own.reshape(self._shape)) for own in moments)

    @contextmanager
    def _placing_errors(self) -> Iterator[None]:
        try:
            yield
        except REFUSALS as error:
            row, problem = problem_of(error, None)
            raise ValueError(f"step {row % self._steps[-1]} of the forecast: {problem}") from None

    @cached_property
    def covariance(self) -> Floats:
        """(horizon, D, D): among the features of each step."""
        d = self._system.d
        require_room(*self._steps, d, d)
        found = self._system.observation_moments(self._rows, None, True, entry=self._entry)[1]
        return read_only(found.reshape(*self._steps, d, d))

    @cached_property
    def states(self) -> StateEstimates:
        """The state's `means` (horizon, N) and `covariances` (horizon, N, N)."""
        n = self._system.n
        require_room(*self._steps, n, n)
        means, covariances = np.empty((*self._steps, n)), np.empty((*self._steps, n, n))
        self._system.run(native.PREDICT, self._rows, None, means, covariances, entry=self._entry)
        return StateEstimates(means, covariances, None, Sequences(Table(means)))

    def quantile(self, q: ArrayLike) -> Floats:
        """The value of each feature whose cumulative probability is `q`.

        In the shape of `mean`. A list of levels adds an axis in front.
        """
        levels = float_array("q", q, 0, 1)
        listed = levels.reshape(-1)
        require("q", listed, (listed > 0) & (listed < 1), "must be above 0 and below 1")
        scores = ndtri(levels).reshape(*levels.shape, *[1] * self.mean.ndim)
        found: Floats = self.mean + scores * np.where(scores == 0, 0, np.sqrt(self.variance))
        return found

    def cdf(self, values: ArrayLike) -> Floats:
        """The probability of at most `values`, which broadcast against `mean`."""
        excess = np.asarray(values, dtype=np.float64) - self.mean
        with np.errstate(divide="ignore", invalid="ignore"):
            below = ndtr(excess / np.sqrt(self.variance))
        return np.where((excess == 0) & (self.variance == 0), 1.0, below)

    def sample(self, n: int, *, seed: Any = None, rng: Any = None) -> Floats:
        """`n` whole futures: one more axis in front of the shape of `mean`."""
        rng, count = generator(seed, rng), whole_number("n", n, 1)
        if np.isinf(self.variance).any():
            raise ValueError("the forecast has an infinite variance: the start is still diffuse")
        require_room(count, *self._shape)
        paths = draw_paths(self._system, self._rows, count, rng, entry=self._entry)
        paths[np.isnan(paths)] = 0  # What is still diffuse has no bearing on the observations.
        return draw_observations(self._system, self._rows, paths, rng).reshape(count, *self._shape)

    def __repr__(self) -> str:
        return f"GaussianForecast(horizon={self._steps[-1]}, n_states={self._system.n})"


def _read_future(inputs: Any, horizon: int, count: int) -> Any:
    """One table that the sequences share, or a list with one for each."""
    if inputs is None:
        raise ValueError("this model needs future_inputs=: a row of covariates for each step ahead")
    is_list = isinstance(inputs, list | tuple) and len(inputs) == count > 1
    if is_list and all(np.ndim(own) and len(own) == horizon for own in inputs):
        tables = [np.asarray(own) if isinstance(own, list) else own for own in inputs]
        if not isinstance(inputs[0], list) or horizon != count:
            return read_inputs(tables, count * horizon)
    return read_inputs(inputs, horizon).rows(np.tile(np.arange(horizon), count))

"""The base of the families whose distribution depends on a step's context.

An encoded row has the D values, then all D at each lag, the latest first, and then the inputs that
the family reads. All but the values is the context. A row that is not scored is all NaN.
"""

from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded, Table
from hmmc.data.inputs import Columns, Context, Inputs, read_inputs, require_inputs
from hmmc.emissions.base import Emissions, Family, Setting
from hmmc.emissions.marginals import Marginals, Tails, blocks_of


class Conditional(Family):
    """A subclass may still be unconditional, by its options. It is then like any family."""

    is_conditional = True

    @property
    def n_features(self) -> int | None:
        """D, or None for a template."""
        raise NotImplementedError

    def _at(self, contexts: Floats, states: Array) -> Emissions:
        """A plain family whose state k has the distribution of `states[k]` in `contexts[k]`."""
        raise NotImplementedError

    @property
    def _input_columns(self) -> Columns:
        """What it reads of the inputs, or None for all."""
        raise NotImplementedError

    def _covariates(self, inputs: Inputs | None, needed: Array) -> Floats:
        """(T, n_inputs), with NaN in the rows that are not `needed`."""
        if not self.n_inputs:
            return np.empty((len(needed), 0))
        found = require_inputs(inputs, type(self).__name__)
        return found.read(self._input_columns, self.n_inputs, needed)

    def _lag_coefficients(self) -> Floats:
        """(N, D, lags * D): what each lag adds to the means."""
        return np.zeros((self.n_states or 0, self.n_features or 0, 0))

    def _encoded_names(self, names: list[Any]) -> list[Any]:
        lagged = [f"{name} at lag {lag + 1}" for lag in range(self.lags) for name in names]
        columns = (self.n_inputs and self._input_columns) or range(self.n_inputs)
        return [*names, *lagged, *(f"{names[0]}'s input {column}" for column in columns)]

    def _parts(self, n_features: int) -> list[tuple[Emissions, slice]]:
        return super()._parts((self.is_conditional and self.n_features) or n_features)

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        """A row is scored if it has a value and all of its lags."""
        if not self.is_conditional:
            return self._encode(table)
        if self.n_inputs:  # Before they are taken for surplus features.
            require_inputs(context.inputs, type(self).__name__)
        size, length = self.n_features or 1, len(table)
        table.require_features(size)
        y, stop = table.numbers().reshape(length, size), size * (1 + self.lags)
        if np.isinf(y).any():
            raise BadRowError(int(np.isinf(y).argmax()) // size, "it is not finite")
        rows = np.empty((length, stop + self.n_inputs))
        rows[:, :size] = y
        for lag in range(1, self.lags + 1):
            own = rows[:, lag * size : (lag + 1) * size]
            if context.past is None:
                own[:lag], own[lag:] = np.nan, y[: max(length - lag, 0)]
            else:
                own[:] = context.past[:, :size, lag - 1]
        scored = ~np.isnan(y).all(axis=1)
        if self.lags:
            scored &= ~np.isnan(rows[:, size:stop]).any(axis=1) & (context.steps >= self.lags)
        rows[:, stop:] = self._covariates(context.inputs, scored)
        rows[~scored] = np.nan
        return rows, None

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        if not self.is_conditional:
            return self.sample(states, rng)
        contexts = self._covariates(inputs, np.ones(len(states), bool))
        return self._at(contexts, states).sample(np.arange(len(states)), rng)

    def _log_tails(self, x: Floats) -> Tails:
        """`x` has encoded rows."""
        size = self.n_features
        return InContext(self, x[:, 0, size:])._log_tails(x[:, :, :size])

    def mean(self) -> Floats:
        raise NotImplementedError(f"{type(self).__name__} has no one mean(): see mean_at(inputs)")

    def mean_at(self, inputs: Any) -> Floats:
        """(T, N) or (T, N, D): each state's expected value for each row of `inputs`.

        Any lags count as 0.
        """
        if self.is_template:
            raise ValueError(f"{type(self).__name__}() has no parameters, so it has no mean")
        length = len(inputs)
        try:
            covariates = self._covariates(read_inputs(inputs, length), np.ones(length, bool))
        except BadRowError as error:
            raise ValueError(f"row {error.row}: {error.problem}") from None
        lags = np.zeros((length, self.lags * (self.n_features or 1)))
        return InContext(self, np.hstack([lags, covariates])).mean()

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        if not self.is_conditional:
            return super()._residuals(probs, x)
        size = self.n_features or 1
        each = [
            InContext(self, x[rows, size:])._residuals(probs[rows], x[rows, :size])
            for rows in blocks_of(probs, size)
        ]
        return np.concatenate(each)

    def _quantiles_in(self, contexts: Floats, probs: Floats, q: float) -> Floats:
        """(T, D): of each step's blend of the states."""
        size = self.n_features or 1
        with np.errstate(all="ignore"):
            each = [
                InContext(self, contexts[rows])._bisect(probs[rows], q, size)
                for rows in blocks_of(probs, size)
            ]
        return np.concatenate(each).reshape(len(probs), size)


class InContext(Marginals):
    """Every state of a family in each of T contexts. Its methods take exactly T rows."""

    def __init__(self, family: Conditional, contexts: Floats) -> None:
        self.n_steps, self.n_states = len(contexts), family.n_states or 1
        states = np.tile(np.arange(self.n_states), self.n_steps)
        self.plain = family._at(np.nan_to_num(contexts).repeat(self.n_states, axis=0), states)
        self.is_discrete = self.plain.is_discrete

    def mean(self) -> Floats:
        """(T, N) or (T, N, D)."""
        means = self.plain.mean()
        return means.reshape(self.n_steps, self.n_states, *means.shape[1:])

    def _log_tails(self, x: Floats) -> Tails:
        lower, upper = self.plain._log_tails(x[:, 0].repeat(self.n_states, axis=0)[None])
        shape = self.n_steps, self.n_states, -1
        return lower.reshape(shape), upper.reshape(shape)

    _listed_tails = _log_tails

    def _just_below(self, x: Floats) -> Floats | None:
        return self.plain._just_below(x)


class Linear(Conditional):
    """Has `intercepts`, and `coefficients` for the lags and then for `columns` of the inputs.

    The kernels take the regressors' moments about `_centres`, since raw moments would cancel. Each
    M-step moves those to the state's means, and a finished fit forgets them.
    """

    intercepts: Floats
    coefficients: Floats
    columns: Columns
    _centres: Floats  # (N, K).
    _width = 0  # Of the inputs that a template has met.

    def __reduce__(self) -> tuple[Any, ...]:
        """In the midst of a fit, statistics from another process must have the same centres."""
        if self.is_template or not self._centres.any():
            return super().__reduce__()
        return *super().__reduce__(), {"_centres": self._centres}

    @property
    def _input_columns(self) -> Columns:
        return self.columns

    def _columns_in(self, inputs: Inputs) -> Columns:
        """Those that have coefficients, or None for all."""
        return self.columns

    def _for_inputs(self, inputs: Inputs | None) -> Self:
        """A template stays one, but knows the columns that it will read."""
        if not self.is_template or inputs is None:
            return self
        columns, width = inputs.bound(self._columns_in(inputs))
        new = self.replace(columns=columns)
        new._set(_width=width)
        return new

    @property
    def _n_columns(self) -> int:
        """Of a template: how many inputs will have coefficients."""
        return self._width if self.columns is None else len(self.columns)

    def _reordered(self, order: Array) -> Self:
        return super()._reordered(order).replace()

    def _completed(self, table: Table, statistics: Any, setting: Setting) -> Self:
        return self.replace()


def partition_weights(states: Array, n_states: int) -> Floats:
    """(T, N): each state has its own rows, and sees a little of the others'."""
    weights = np.full((len(states), n_states), 0.1 / len(states))
    weights[np.arange(len(states)), states] = 1
    return weights

"""Transition probabilities that follow covariates."""

from collections.abc import Hashable, Iterable
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape
from hmmc.constraints import REAL, Constraint, Entries
from hmmc.counts import Counts
from hmmc.data.inputs import MOST_INPUTS, Inputs, read_columns, require_inputs
from hmmc.transitions.base import (
    BuiltIn,
    Learning,
    Source,
    Transitions,
    Values,
    along_every_axis,
    require_table,
)
from hmmc.transitions.joint import Shape
from hmmc.transitions.logit_newton import is_exact, newton_steps, units_of
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import Moves
from hmmc.value import given

INTERCEPTS, COEFFICIENTS = "transitions.intercepts", "transitions.coefficients"
MOST_PARAMETERS = 2**28
MOST_AXES = 21
WILD, TAME = 30.0, 8.0  # Inputs that reach so many scales are also searched clipped to so many.


class LogitTransitions(BuiltIn):
    """P(i to j) is the softmax over j of `intercepts[i, j] + coefficients[i, j] @ inputs[t]`.

    Row t of `inputs=` drives the move into step t. Without parameters it is a template for `fit`,
    which holds each row's diagonal entry (or else its first allowed one) as the reference.

    Args:
        intercepts: (N, N); -inf forbids a move. For a model of order k, k + 1 axes of N.
        coefficients: (N, N, P), or (N, N) for one input.
        columns: The names or positions of the inputs to read. By default all.
    """

    constraints: ClassVar = {"intercepts": "real", "coefficients": "real"}
    intercepts: Floats
    coefficients: Floats
    _units: Floats | None = None  # In a fit: see `units_of`.

    def __init__(
        self,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        columns: Any = None,
    ) -> None:
        if intercepts is None and coefficients is None:
            self._set(intercepts=None, coefficients=None, columns=read_columns(columns, None))
            return
        if intercepts is None or coefficients is None:
            raise TypeError("LogitTransitions takes intercepts and coefficients, or neither")
        slopes = float_array("coefficients", coefficients, *range(2, MOST_AXES + 2))
        levels, n = np.array(intercepts, np.float64), len(slopes)
        shape = (n,) * min(max(levels.ndim, 2), slopes.ndim)
        with_inputs = (*shape, *slopes.shape[len(shape) : len(shape) + 1])
        require_shape("coefficients", slopes, with_inputs, "for N x N moves")
        require_shape("intercepts", levels, shape, "to match coefficients")
        require_size(shape, slopes.size // levels.size)
        good = (np.abs(levels) <= 1e250) | (levels == -np.inf)
        require("intercepts", levels, good, "must be finite or -inf")
        if (stuck := np.isinf(levels).all(axis=-1)).any():
            row = ", ".join(map(str, np.argwhere(stuck)[0]))
            raise ValueError(f"intercepts row {row} is all -inf: it allows no move")
        self._set(intercepts=read_only(levels), coefficients=slopes, n_states=n)
        self._set(columns=read_columns(columns, self.n_inputs))

    def _arguments(self) -> dict[str, Any]:
        return self.parameters | given(columns=self.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """The workers of a fit need its units."""
        return *super().__reduce__(), given(_units=self._units) or None

    @property
    def is_template(self) -> bool:
        return self.intercepts is None

    @property
    def n_inputs(self) -> int:
        """How many covariates it reads."""
        self._require_parameters()
        return self.coefficients.size // self.intercepts.size

    @property
    def _rows(self) -> Floats:
        """(rows, N, 1 + P): each move's intercept and coefficients."""
        shape = -1, len(self.intercepts), self.n_inputs
        return np.dstack([self.intercepts.reshape(shape[:2]), self.coefficients.reshape(shape)])

    def matrices(self, rows: Floats) -> Floats:
        logits = np.asarray(rows) @ self.coefficients.reshape(-1, self.n_inputs).T
        logits = logits.reshape(-1, *self.intercepts.shape) + self.intercepts
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    def permuted(self, order: Array) -> Self:
        n_axes = self.intercepts.ndim
        own = {name: along_every_axis(v, order, n_axes) for name, v in self.parameters.items()}
        return self._with(**own)

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        super()._in_model(shape, states)
        require_shape("intercepts", self.intercepts, shape, f"for order {len(shape) - 1}")
        return self

    def _as_changes(self, n_states: int) -> Moves:
        return Moves(n_states, np.isfinite(self.intercepts).ravel().astype(np.float64))

    def _staying(self) -> Floats:
        return self.matrices(np.zeros((1, self.n_inputs)))[0].diagonal()

    def _source(self, shape: Shape, normalized: bool) -> Source:
        rows = self._rows
        parts = [rows.ravel()]
        if self._units is not None:
            parts += [self._units[:2].ravel(), np.array([float(is_exact(rows.shape))])]
        return "logit", self.n_inputs, (len(rows), shape[-1]), np.concatenate(parts)

    def _move_inputs(
        self, inputs: Inputs | None, is_move: Array, earlier: Floats | None = None
    ) -> Array:
        return require_inputs(inputs, "LogitTransitions").read(self.columns, self.n_inputs, is_move)

    def _problem_with(self, row: Array, shape: Shape, normalized: bool) -> str:
        return f"its inputs are {row[0]}, which overflow the logits"

    def _bound(self, n_states: int, inputs: Inputs | None) -> Transitions:
        """Even moves with no slopes."""
        if not self.is_template:
            return self._with(_is_blank=not (self.intercepts.any() or self.coefficients.any()))
        found = require_inputs(inputs, "LogitTransitions")
        columns, width = found.bound(self.columns)
        shape = n_states, n_states
        require_size(shape, width)
        slopes = np.zeros((*shape, width) if found.table.has_feature_axis or width > 1 else shape)
        return LogitTransitions(np.zeros(shape), slopes, columns)._with(_is_blank=True)

    def _for_sample(self, rows: Array | None, fixed: frozenset[str]) -> Self:
        assert rows is not None
        return self._with(_units=units_of(rows, is_centred=INTERCEPTS not in fixed))

    def _tamed(self, rows: Array) -> Array | None:
        assert self._units is not None
        centres, scales, reaches = self._units
        if reaches.max() <= WILD:
            return None
        return np.asarray(rows.clip(centres - TAME * scales, centres + TAME * scales))

    def _like(self, probs: Floats) -> Self:
        """With these probabilities, of any order, and no slopes."""
        with np.errstate(divide="ignore"):
            logs = np.log(probs).reshape(-1, len(probs))
        logs -= logs[_references(np.isfinite(logs))][:, None]
        slopes = np.zeros((*probs.shape, *self.coefficients.shape[self.intercepts.ndim :]))
        return self._with(intercepts=logs.reshape(probs.shape), coefficients=slopes)

    def _following(self, states: Array, bounds: Array, rng: np.random.Generator) -> Values:
        if not self._is_blank:
            return {}
        rough = Matrix.even(len(self.intercepts))._following(states, bounds, rng)
        return {INTERCEPTS: self._like(rough["transitions"]).intercepts}

    def _allowed(self) -> Array:
        return np.isfinite(self.intercepts).reshape(-1, len(self.intercepts))

    def _constraints(self) -> dict[str, Constraint]:
        varies = self._allowed()
        varies[_references(varies)] = False
        kind = Entries(REAL, varies.reshape(self.intercepts.shape))
        return {INTERCEPTS: kind, COEFFICIENTS: kind}

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        assert self._units is not None
        old, allowed, free = self._rows, self._allowed(), learning.free
        terms = np.repeat([INTERCEPTS in free, COEFFICIENTS in free], [1, self.n_inputs])
        totals = counts.moves.reshape(allowed.shape).sum(axis=1)
        varies, references = allowed[..., None] & terms, _references(allowed)
        for step in newton_steps(counts.move_statistics, totals, varies, references, self._units):
            rows = old + step
            found = {
                INTERCEPTS: rows[..., 0].reshape(self.intercepts.shape).copy(),
                COEFFICIENTS: rows[..., 1:].reshape(self.coefficients.shape).copy(),
            }
            yield {name: found[name] for name in found if name in free}

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values:
        assert self._units is not None
        (centres, scales, _), shape = self._units, (*self.intercepts.shape, 1 + self.n_inputs)
        sums = counts.move_statistics[: prod(shape)].reshape(shape)
        effects = sums[..., 1:] * scales + sums[..., :1] * centres
        return {INTERCEPTS: sums[..., 0], COEFFICIENTS: effects.reshape(self.coefficients.shape)}


def _references(allowed: Array) -> tuple[Array, Array]:
    """Each row's move to its latest state, or else its first allowed move."""
    rows = np.arange(len(allowed))
    staying = rows % allowed.shape[1]
    return rows, np.where(allowed[rows, staying], staying, allowed.argmax(axis=1))


def require_size(shape: Shape, n_inputs: int) -> None:
    require_table("LogitTransitions", shape)
    if not 0 < n_inputs <= MOST_INPUTS or prod(shape) * (1 + n_inputs) > MOST_PARAMETERS:
        raise ValueError(
            f"LogitTransitions takes from 1 to {MOST_INPUTS} inputs and up to {MOST_PARAMETERS:,} "
            f"parameters, not {n_inputs} inputs for {prod(shape):,} moves"
        )

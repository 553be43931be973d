"""Transition probabilities that follow covariates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, float_array, read_only, require, require_shape
from hmmc.data import BadRowError
from hmmc.data.inputs import MOST_INPUTS, Columns, read_columns, read_inputs
from hmmc.value import Value, given

MOST_DRIVEN = 32  # States: a step costs their cube.


class LogitTransitions(Value):
    """P(i to j) is the softmax over j of `intercepts[i, j] + coefficients[i, j] @ inputs[t]`.

    Row t of `inputs=` drives the move into step t. Without parameters it is a template for `fit`,
    which holds each row's diagonal entry (or else its first allowed one) as the reference.

    Args:
        intercepts: (N, N); -inf forbids a move.
        coefficients: (N, N, P), or (N, N) for one input.
        columns: The names or positions of the inputs to read. By default all.
    """

    intercepts: Floats
    coefficients: Floats
    columns: Columns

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
        slopes = float_array("coefficients", coefficients, 2, 3)
        levels, n, width = np.array(intercepts, np.float64), len(slopes), slopes[0, 0].size
        require_size(n, width)
        require_shape("coefficients", slopes, (n, n, *slopes.shape[2:]), "for N x N moves")
        require_shape("intercepts", levels, (n, n), "to match coefficients")
        good = (np.abs(levels) <= 1e250) | (levels == -np.inf)
        require("intercepts", levels, good, "must be finite or -inf")
        if (stuck := np.isinf(levels).all(axis=1)).any():
            raise ValueError(f"intercepts row {stuck.argmax()} is all -inf: it allows no move")
        self._set(intercepts=read_only(levels), coefficients=slopes)
        self._set(columns=read_columns(columns, width))

    @property
    def is_template(self) -> bool:
        """Whether it has no parameters yet."""
        return self.intercepts is None

    @property
    def n_inputs(self) -> int:
        """How many covariates it reads."""
        if self.is_template:
            raise ValueError(
                "LogitTransitions() has no parameters: give it some, or pass it to fit"
            )
        return int(self.coefficients[0, 0].size)

    def permuted(self, order: Any) -> LogitTransitions:
        """With state `order[i]` as state i."""
        moves = np.ix_(order, order)
        return LogitTransitions(self.intercepts[moves], self.coefficients[moves], self.columns)

    @property
    def _rows(self) -> Floats:
        """(N, N, 1 + P): each move's intercept and coefficients."""
        return np.dstack([self.intercepts, self.coefficients])

    def _arguments(self) -> dict[str, Any]:
        return given(
            intercepts=self.intercepts, coefficients=self.coefficients, columns=self.columns
        )

    def at(self, inputs: Any) -> Floats:
        """(T, N, N): the transition matrix for each row of `inputs`."""
        n_rows = len(inputs)
        try:
            found = read_inputs(inputs, n_rows)
            values = found.read(self.columns, self.n_inputs, np.ones(n_rows, bool))
        except BadRowError as error:
            raise ValueError(f"row {error.row}: {error.problem}") from None
        return np.exp(log_moves(self._rows, values)).transpose(2, 0, 1)


def log_moves(rows: Floats, inputs: Floats) -> Floats:
    """(sources, N, T), for `rows` (sources, N, 1 + P)."""
    logits = rows[..., :1] + rows[..., 1:] @ inputs.T
    logits -= logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def require_size(n_states: int, n_inputs: int) -> None:
    if n_states > MOST_DRIVEN or not 0 < n_inputs <= MOST_INPUTS:
        raise ValueError(
            f"LogitTransitions takes up to {MOST_DRIVEN} states and from 1 to {MOST_INPUTS} "
            f"inputs, not {n_states} and {n_inputs}"
        )

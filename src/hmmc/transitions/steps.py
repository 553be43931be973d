"""Transitions whose matrix is given for each step, or computed by a function."""

from collections.abc import Callable, Hashable, Mapping
from math import isqrt, prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, index_array
from hmmc.constraints import Constraint
from hmmc.data.inputs import Inputs, read_columns, require_inputs
from hmmc.transitions.base import BuiltIn, Transitions, Values
from hmmc.transitions.joint import Shape
from hmmc.value import given


class StepTransitions(BuiltIn):
    """A matrix for each step. It has nothing to learn, so a fit holds it.

    Args:
        function: Turns (k, P) rows of `inputs=` into the (k, N, N) probabilities of the moves into
            those steps, a block at a time. Without it, `inputs=` is the (T, N, N) array itself.
            The first row of a sequence is not read.
        columns: The names or positions of the inputs to read. By default all.
    """

    function: Callable[[Floats], ArrayLike] | None
    _gives_tables = True

    def __init__(
        self, function: Callable[[Floats], ArrayLike] | None = None, *, columns: Any = None
    ) -> None:
        if function is not None and not callable(function):
            raise TypeError(
                f"StepTransitions takes a function, not a {type(function).__name__}. "
                "Pass an array of matrices as inputs=, to a model with StepTransitions()"
            )
        self._set(function=function, columns=read_columns(columns, None))
        self._set(_is_evaluated=function is not None)

    def _arguments(self) -> dict[str, Any]:
        return given(function=self.function, columns=self.columns)

    def matrices(self, rows: Floats) -> Floats:
        if self.function is not None:
            return np.asarray(self.function(rows), np.float64)
        return self._tables(rows, (isqrt(rows[0].size),) * 2)

    def _move_inputs(
        self, inputs: Inputs | None, is_move: Array, earlier: Floats | None = None
    ) -> Array:
        if self._is_evaluated or self.columns is not None:
            return super()._move_inputs(inputs, is_move)
        table = require_inputs(inputs, "StepTransitions").table
        return table.numbers().reshape(len(table), -1)  # In place: the kernels check it.

    def _tables(self, rows: Floats, shape: Shape) -> Floats:
        if self._is_evaluated:
            return super()._tables(rows, shape)
        return self._for_kernel(rows, shape).reshape(-1, *shape)

    def _for_kernel(self, rows: Array, shape: Shape) -> Array:
        if not self._is_evaluated and rows[0].size != prod(shape):
            raise ValueError(
                f"inputs has {rows[0].size} number(s) a step, but StepTransitions() needs a "
                f"matrix of shape {shape}"
            )
        return super()._for_kernel(rows, shape)


class ReorderedTransitions(BuiltIn):
    """Other transitions with their states renumbered, as `reorder` gives for a matrix a step.

    Args:
        transitions: A `StepTransitions`, or a kind of your own. It reads the same inputs as before.
        order: Their state `order[i]` is state i here.
    """

    transitions: Transitions
    order: Array
    _is_evaluated = _gives_tables = True

    def __init__(self, transitions: Transitions, order: ArrayLike) -> None:
        is_own = isinstance(transitions, Transitions) and not isinstance(transitions, BuiltIn)
        if not (is_own or isinstance(transitions, StepTransitions)):
            raise TypeError("ReorderedTransitions takes a StepTransitions, or a kind of your own")
        places = index_array("order", order, np.size(order))
        if len(set(places.tolist())) < len(places):
            raise ValueError(f"order must list each of the {len(places)} states once")
        self._set(transitions=transitions, order=places, n_states=len(places))
        self._set(columns=transitions.columns)

    def _arguments(self) -> dict[str, Any]:
        return {"transitions": self.transitions, "order": self.order}

    def _renumbered(self, tables: Floats) -> Floats:
        return tables[np.ix_(np.arange(len(tables)), *[self.order] * (tables.ndim - 1))]

    def matrices(self, rows: Floats) -> Floats:
        return self._renumbered(np.asarray(self.transitions.matrices(rows)))

    def _tables(self, rows: Floats, shape: Shape) -> Floats:
        return self._renumbered(self.transitions._tables(rows, shape))

    def permuted(self, order: Array) -> Transitions:
        return reordered(self.transitions, self.order[order])

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        self.transitions._in_model(shape, None)
        return super()._in_model(shape, states)

    @property
    def parameters(self) -> Values:
        """Those of the transitions within, in their own order."""
        return self.transitions.parameters

    def _names(self) -> tuple[str, ...]:
        return self.transitions._names()

    def _constraints(self) -> dict[str, Constraint]:
        return self.transitions._constraints()

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        return self._with(transitions=self.transitions._with_values(values))


def reordered(transitions: Transitions, order: Array) -> Transitions:
    """Any kind, with state `order[i]` as state i."""
    if np.array_equal(order, np.arange(len(order))):
        return transitions
    return transitions.permuted(order) or ReorderedTransitions(transitions, order)

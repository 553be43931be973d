"""Transitions that stay or else draw afresh, which takes N operations a step."""

from collections.abc import Hashable, Iterable
from functools import partial
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, probability_rows, require, require_shape
from hmmc.constraints import LEAST, PROBABILITY, SIMPLEX, Constraint, Shared
from hmmc.counts import Counts
from hmmc.data import BadRowError
from hmmc.data.inputs import Inputs, read_columns, require_inputs
from hmmc.emissions.estimation import chance_slope, ratios
from hmmc.transitions.base import (
    Learning,
    Source,
    Transitions,
    Values,
    part_ways,
    require_table,
    visit_of,
)
from hmmc.transitions.by_name import ByName
from hmmc.transitions.joint import Advance, Joint, Shape
from hmmc.transitions.matrix import BLUR, Matrix
from hmmc.transitions.moves import Moves
from hmmc.transitions.steps import StepTransitions
from hmmc.value import given

STAY, TARGETS = "transitions.stay", "transitions.targets"


class JumpTransitions(ByName):
    """Stay with probability `stay`, or else draw the next state, perhaps the same, from `targets`.

    A step costs N, not N x N. Without parameters it is a template for `fit`, which learns a `stay`
    for each state; or, if it has `columns`, only the targets.

    Args:
        stay: One number, or (N,). None reads it for each step from `inputs=`.
        targets: (N,) probabilities.
        columns: The name or position of the input that holds `stay`, if there are several.
    """

    constraints: ClassVar = {"stay": "probability", "targets": "simplex"}
    stay: Any
    targets: Floats
    _has_plain_sums = True
    _has_table = False

    def __init__(
        self,
        stay: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        *,
        columns: Any = None,
    ) -> None:
        if stay is not None and (targets is None or columns is not None):
            raise TypeError("JumpTransitions with stay= takes targets=, and reads no columns=")
        self._set(stay=None, targets=None, columns=read_columns(columns, 1))
        self._set(_reads_inputs=stay is None and not (targets is None and columns is None))
        if targets is None:
            return
        stay, targets = self._unlabelled(stay=stay, targets=targets)
        self._set(targets=probability_rows("targets", targets, 1))
        self._set(n_states=len(self.targets))
        if stay is not None:
            chances = float_array("stay", stay, 0, 1)
            listed = chances.reshape(-1)
            require("stay", listed, (listed >= 0) & (listed <= 1), "must be from 0 to 1")
            if chances.ndim:
                require_shape("stay", chances, self.targets.shape, "to match targets")
            self._set(stay=chances if chances.ndim else float(chances))

    def _arguments(self) -> dict[str, Any]:
        return given(stay=self.stay, targets=self.targets, columns=self.columns)

    @property
    def is_template(self) -> bool:
        return self.targets is None

    @property
    def parameters(self) -> Values:
        """`targets`, and `stay` for each state unless the inputs give it."""
        stay = None if self.stay is None else np.full(self.targets.shape, self.stay)
        return given(stay=stay, targets=self.targets)

    @property
    def _is_shared(self) -> bool:
        return isinstance(self.stay, float)

    def matrices(self, rows: Floats) -> Floats:
        n = len(self.targets)
        stay = np.broadcast_to(rows if self.stay is None else self.stay, (len(rows), n))
        tables = (1 - stay)[..., None] * self.targets
        tables[:, range(n), range(n)] += stay
        return tables

    def _rows_at(self, inputs: Inputs) -> Array:
        return super()._rows_at(inputs) if self._reads_inputs else np.empty((len(inputs.table), 0))

    def permuted(self, order: Array) -> Self:
        return self._with(**{name: value[order] for name, value in self.parameters.items()})

    def _with(self, **values: Any) -> Self:
        if "stay" in values and self._is_shared:
            values["stay"] = float(values["stay"][0])
        return super()._with(**values)

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        if len(shape) > 2:
            raise TypeError("JumpTransitions depend on one state, so they have no higher order")
        return super()._in_model(shape, states)

    def _as_changes(self, n_states: int) -> Moves:
        raise TypeError("JumpTransitions say how long a state stays, so they take no durations")

    def _for_counts_of_pairs(self) -> Transitions:
        n = len(self.targets)
        require_table("expected_counts", (n, n))
        if self._reads_inputs:
            return StepTransitions(self.matrices)
        return Matrix(Moves(n, self.matrices(np.empty((1, 0))).ravel()))

    def _staying(self) -> Floats:
        return np.asarray(self.targets + (0 if self.stay is None else self.stay))

    def _leaving_rates(self) -> Floats:
        if self.stay is None:
            return super()._leaving_rates()
        return np.asarray((1 - self.stay) * (1 - self.targets))

    def _long_run(self, start: Floats) -> Floats:
        if self.stay is None:
            return super()._long_run(start)
        stay = self.parameters["stay"]
        kept = start * (stay == 1)
        ends = self.targets * (stay == 1)
        if not ends.any():
            ends = self.targets / (1 - stay + (stay == 1))
        return np.asarray((kept + (start - kept).sum() * ends / ends.sum()) / start.sum())

    def _source(self, shape: Shape, normalized: bool) -> Source:
        parameters = np.concatenate(list(self.parameters.values())[::-1])
        return "jump", int(self._reads_inputs), (shape[0], shape[1]), parameters

    def _move_inputs(
        self, inputs: Inputs | None, is_move: Array, earlier: Floats | None = None
    ) -> Array:
        rows = require_inputs(inputs, "JumpTransitions(stay=None)").read(self.columns, 1, is_move)
        if (is_bad := (rows < 0) | (rows > 1)).any():
            row = int(is_bad.argmax())
            raise BadRowError(row, f"its chance to stay is {rows[row, 0]}, but must be from 0 to 1")
        return rows

    def _advances(self, rows: Array | None, shape: Shape) -> Iterable[Advance]:
        def advance(stay: Any, beliefs: Floats) -> Floats:
            drawn = ((1 - stay) * beliefs.T).sum(axis=-1, keepdims=True)
            return np.asarray(stay * beliefs.T + drawn * self.targets).T

        return (partial(advance, stay) for stay in (repeat(self.stay) if rows is None else rows))

    def _bound(self, n_states: int, inputs: Inputs | None) -> Transitions:
        if not self.is_template:
            return self
        stay = None if self._reads_inputs else np.full(n_states, 0.5)
        bound = JumpTransitions(stay, np.full(n_states, 1 / n_states), columns=self.columns)
        return bound._with(_is_blank=True)

    def _names(self) -> tuple[str, ...]:
        return "transitions", *([] if self._reads_inputs else [STAY]), TARGETS

    def _constraints(self) -> dict[str, Constraint]:
        stay = Shared(PROBABILITY, 0) if self._is_shared else PROBABILITY
        return ({} if self._reads_inputs else {STAY: stay}) | {TARGETS: SIMPLEX}

    def _following(self, states: Array, bounds: Array, rng: np.random.Generator) -> Values:
        if not self._is_blank:
            return {}
        n = len(self.targets)
        visits = np.bincount(states, minlength=n)
        stays = np.bincount(states[1:][states[1:] == states[:-1]], minlength=n)
        stay = (1 - BLUR) * (stays + 1) / (visits + 2) + BLUR * rng.random(n) / 2
        return {STAY: stay, TARGETS: (visits / len(states) + 1 / n) / 2}

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        stayed, drew, found = counts.moves.reshape(3, -1)
        old, extra = self._values(), learning.pseudocounts.get("transitions", 0.0)
        found = (found + extra).clip(0)
        if learning.is_stationary:  # The slope of the first states' term joins the counts.
            begun, expected = counts.start, counts.start.sum() * self._stationary_start()
            found = (found + begun) * self.targets / (found.sum() * self.targets + expected)
            if not self._is_shared:
                stayed, drew = stayed + begun * self.stay / (1 - self.stay), drew + expected
        new = {TARGETS: SIMPLEX.estimate(found, self.targets)}
        if STAY in learning.free:
            if self._is_shared:
                stayed, drew = stayed.sum(keepdims=True), drew.sum(keepdims=True)
            else:
                stayed, drew = (stayed + extra).clip(0), (drew + extra).clip(0)
            is_learned = (old[STAY] > 0) & (old[STAY] < 1) & (stayed + drew > 0)
            shares = (stayed / (stayed + drew).clip(1e-300)).clip(LEAST, 1 - 2**-52)
            new[STAY] = np.where(is_learned, shares, old[STAY])
        new = {name: new[name] for name in learning.free}
        return part_ways(old, new) if learning.is_stationary else (new,)

    def _require_stationary_start(self) -> None:
        if self._reads_inputs:
            super()._require_stationary_start()
        if not self.targets.all() or np.any(self.stay == 1):
            raise ValueError(
                'start="stationary" needs every state to be reachable from every other'
            )

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values | None:
        if is_stationary:
            return None
        (stayed, drew, found), values = counts.moves.reshape(3, -1), self._values()
        stay = {STAY: chance_slope(stayed, drew, values[STAY])} if STAY in values else {}
        return stay | {TARGETS: ratios(found, self.targets)}

    def _stationary_start(self) -> Floats:
        return self._long_run(self.targets)

    def _one_visit(self, joint: Joint) -> Counts:
        stay = self.parameters.get("stay", np.zeros(len(self.targets)))
        return visit_of(joint, np.concatenate([stay, 1 - stay, self.targets * (1 - stay).sum()]))

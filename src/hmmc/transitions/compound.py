"""Kinds that give another kind a longer memory, and leave its parameters to it."""

from collections.abc import Mapping
from typing import Any, Self

from hmmc.arrays import Array, Floats
from hmmc.constraints import Constraint
from hmmc.transitions.base import BuiltIn, Transitions, Values
from hmmc.transitions.steps import reordered


class Compound(BuiltIn):
    inner: Transitions
    n_states: int

    def permuted(self, order: Array) -> Self:
        return self._with(inner=reordered(self.inner, order))

    def _given(self) -> Any:
        return self.inner._given()

    @property
    def _table_kind(self) -> Transitions:
        return self.inner

    def _with_table_kind(self, kind: Transitions) -> Self:
        return self._with(inner=kind)

    def _names(self) -> tuple[str, ...]:
        return self.inner._names()

    def _values(self) -> Values:
        return self.inner._values()

    def _constraints(self) -> dict[str, Constraint]:
        return self.inner._constraints()

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        return self._with(inner=self.inner._with_values(values))

    def _shaped(self, name: str, values: Floats) -> Any:
        return self.inner._shaped(name, values) if name.startswith("transitions") else values

    def _require_stationary_start(self) -> None:
        self.inner._require_stationary_start()

    def _stationary_start(self) -> Floats:
        return self.inner._stationary_start()

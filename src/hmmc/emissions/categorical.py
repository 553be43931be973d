"""Symbols from a finite alphabet."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.core import RowSampler
from hmmc.arrays import Array, Floats, object_array, probability_rows
from hmmc.emissions.alphabet import Alphabet, distinct_items
from hmmc.emissions.base import Factor, Family, shown
from hmmc.observations import Encoded, Table
from hmmc.sampling import row_sampler


class Categorical(Family):
    """A probability for each symbol in each state.

    Args:
        probs: (N, M). Each row sums to 1.
        symbols: A list of M symbols, or a string of M letters. Without it, observations are the
            integers 0 to M - 1.
        aliases: Other spellings, such as `{"a": "A"}`.
        missing: Symbols that mean "not observed", such as `"Nn"`. None and NaN always do.
        unknown: Any other symbol is an error, unless this is `"missing"`.
    """

    parameter_names = ("probs",)
    option_names = ("symbols", "aliases", "missing", "unknown")
    takes_tokens = True
    probs: Floats
    symbols: tuple[Hashable, ...] | str | None
    aliases: Mapping[Hashable, Hashable] | None
    missing: tuple[Hashable, ...] | str | None
    unknown: str | None
    _alphabet: Alphabet | None  # None where observations are the indices themselves.

    def __init__(
        self,
        probs: ArrayLike | None = None,
        symbols: Iterable[Any] | None = None,
        aliases: Mapping[Any, Any] | None = None,
        missing: Iterable[Any] | None = None,
        unknown: str | None = None,
    ) -> None:
        if unknown not in (None, "missing"):
            raise ValueError(f'unknown must be None or "missing", not {unknown!r}')
        self._set(
            probs=None if probs is None else probability_rows("probs", probs, 2),
            symbols=_listed("symbols", symbols),
            aliases=None if aliases is None else MappingProxyType(dict(aliases)),
            missing=_listed("missing", missing),
            unknown=unknown,
            _alphabet=None,
        )
        known: Any = self.symbols
        if probs is not None:
            count = self.probs.shape[1]
            if known is not None and len(known) != count:
                raise ValueError(f"there are {len(known)} symbols, but probs has {count} columns")
            if known is None and (aliases or self.missing or unknown):
                known = range(count)
        if known is not None:
            ignore = unknown == "missing"
            self._set(_alphabet=Alphabet(known, self.aliases or {}, self.missing or (), ignore))

    def _arguments(self) -> dict[str, Any]:
        plain = {} if self.aliases is None else {"aliases": dict(self.aliases)}
        return super()._arguments() | plain

    def _factors(self, n_columns: int) -> list[Factor]:
        return [Factor("categorical", 1, self.probs)]

    def _encode(self, table: Table) -> Encoded:
        return (table.numbers(), None) if self._alphabet is None else self._alphabet.encode(table)

    def _problem_with(self, row: Table) -> str:
        if self._alphabet is not None:
            return self._alphabet.problem_with(row)
        return f"{shown(row)} is not a symbol (a whole number from 0 to {self.probs.shape[1] - 1})"

    @cached_property
    def _sampler(self) -> RowSampler:
        return row_sampler(self.probs)

    def sample(self, states: Array, rng: "np.random.Generator") -> Array:
        indices = np.empty(len(states), np.int32)
        self._sampler.draw(np.ascontiguousarray(states, np.int32), rng.random(len(states)), indices)
        if self.symbols is None:
            return indices.astype(np.int64)
        names = object_array(self.symbols)
        if len(set(map(type, names))) == 1 and isinstance(names[0], int | float | str):
            names = np.array(names.tolist())
        return names.take(indices)


def _listed(name: str, items: Iterable[Any] | None) -> tuple[Hashable, ...] | str | None:
    if isinstance(items, bytes):
        items = items.decode("latin-1")
    checked = None if items is None else distinct_items(name, items)
    return items if isinstance(items, str) else checked

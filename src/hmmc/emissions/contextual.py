"""Symbols that depend on those before them.

A symbol and its context are encoded as one number, so the categorical kernel scores them. Numbers
run through the symbols with no context, then those with a context of one, and so on.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, distributions, float_array, require_shape, whole_number
from hmmc.constraints import SIMPLEX
from hmmc.data import BadRowError, Encoded, Sequences, Table
from hmmc.data.columns import floats_in
from hmmc.data.table import floats_of
from hmmc.emissions.base import Factor, Family, Setting
from hmmc.emissions.categorical import Categorical
from hmmc.emissions.estimation import ratios

MOST_ORDER = 24
MOST_ENTRIES = 2**24  # In one state's table.


class ContextCategorical(Family):
    """A probability for each symbol, given the state and the k symbols before it.

    A context reaches back neither into another sequence nor past a missing symbol. One that is
    cut short takes the plain average over the symbols that it lacks.

    Args:
        probs: (N, M, ..., M): the state, the k symbols before (oldest first), then the symbol.
        symbols: As for `Categorical`; so too `aliases` and `missing`.
        order: k, for a template.
    """

    parameter_names = ("probs",)
    constraints: ClassVar = {"probs": "simplex"}
    takes_tokens = True
    probs: Floats
    symbols: tuple[Hashable, ...] | str | None
    order: int
    _plain: Categorical  # Knows the alphabet.

    def __init__(
        self,
        probs: ArrayLike | None = None,
        symbols: Iterable[Any] | None = None,
        aliases: Mapping[Any, Any] | None = None,
        missing: Iterable[Any] | None = None,
        *,
        order: int | None = None,
    ) -> None:
        table = even = None
        if probs is not None:
            table = float_array("probs", probs, *range(3, MOST_ORDER + 3))
            order, m = table.ndim - 2 if order is None else order, table.shape[-1]
        order = whole_number("order", order, 1, MOST_ORDER)
        if table is not None:
            require_shape("probs", table, (len(table), *[m] * (order + 1)), f"for order {order}")
            table, even = distributions("probs", table), np.full((1, m), 1 / m)
        plain = Categorical(even, symbols, aliases, missing)
        self._set(probs=table, order=order, symbols=plain.symbols, _plain=plain)

    def _arguments(self) -> dict[str, Any]:
        return self._plain._arguments() | self.parameters | {"order": self.order}

    @cached_property
    def _tables(self) -> list[Floats]:
        """For contexts of 0 to k symbols."""
        tables = [self.probs]
        for _ in range(self.order):
            tables.insert(0, tables[0].mean(axis=1))
        return tables

    @cached_property
    def _firsts(self) -> Array:
        return np.cumsum([0, *(table[0].size for table in self._tables)])

    def _factors(self, n_columns: int) -> list[Factor]:
        rows = np.hstack([table.reshape(len(table), -1) for table in self._tables])
        return [Factor("categorical", 1, rows)]

    def _indices(self, table: Table) -> Floats:
        """Each symbol's index, or NaN."""
        table.require_features(1)
        x = floats_of(self._plain._encode(table)).ravel()
        is_bad = (x < 0) | (x >= self.probs.shape[-1]) | (x > np.floor(x))
        if is_bad.any():
            row = int(is_bad.argmax())
            raise BadRowError(row, self._problem_with(table.rows(slice(row, row + 1))))
        return x

    def _codes(self, x: Floats, firsts: Array) -> Floats:
        """For the indices of sequences that begin at `firsts`."""
        m, codes = self.probs.shape[-1], x.copy()
        is_linked = np.append(False, ~np.isnan(x[:-1]))
        is_linked[firsts] = False
        reaches = is_linked.copy()
        for back in range(1, min(self.order + 1, len(x))):
            older = codes[back:]
            np.add(older, (x[:-back] + 1) * m**back, out=older, where=reaches[back:])
            reaches[back:] &= is_linked[:-back]
        return codes

    def _encode_sequences(self, sequences: Sequences) -> Encoded:
        return self._codes(self._indices(sequences.table), sequences.bounds[:-1]), None

    def _encode(self, table: Table) -> Encoded:
        raise TypeError("ContextCategorical reads whole sequences: it cannot be a part of a family")

    def _problem_with(self, row: Table) -> str:
        return self._plain._problem_with(row)

    def log_density(self, x: Floats) -> Floats:
        """(T, N), for the symbols' indices in one sequence."""
        indexed = self.replace(symbols=None, aliases=None, missing=None)
        indices = indexed._indices(Table(floats_in(x)))
        return super().log_density(self._codes(indices, np.zeros(1, np.int64)))

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """One sequence, along the path `states`."""
        m, rows = self.probs.shape[-1], self._factors(0)[0].parameters
        cumulative = rows.reshape(len(rows), -1, m).cumsum(axis=2)
        cumulative /= cumulative[..., -1:]
        indices, context = np.empty(len(states), np.int64), 0
        firsts, size = (self._firsts // m).tolist(), m**self.order
        for t, (state, draw) in enumerate(zip(states, rng.random(len(states)), strict=True)):
            row = cumulative[state, firsts[min(t, self.order)] + context]
            indices[t] = index = row.searchsorted(draw, "right")
            context = (context * m + int(index)) % size
        return self._plain._named(indices)

    def _bound(self, table: Table) -> Self:
        if not self.is_template:
            return self
        plain = self._plain._bound(table)
        m = plain.probs.shape[1]
        if m ** (self.order + 1) > MOST_ENTRIES:
            raise ValueError(
                f"order {self.order} with {m:,} symbols is beyond the limit of {MOST_ENTRIES:,} "
                "probabilities a state"
            )
        probs = np.full((1, *[m] * (self.order + 1)), 1 / m)
        return self.replace(probs=probs, symbols=plain.symbols)

    def _telling_rows(self, table: Table) -> Array:
        return self._plain._telling_rows(table)

    def _points(self, x: Floats) -> Floats:
        return self._plain._points(x)

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        even = np.broadcast_to(self.probs[:1], (n_states, *self.probs.shape[1:]))
        wide = self._plain._with(probs=np.ones((1, self._firsts[-1])))
        shares = wide._started(x, states, n_states, setting, rng).probs
        return self._with(probs=even)._estimated(shares, 0.0)

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        return self._estimated(self._counts(statistics), setting.pseudocount)

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        return {"probs": ratios(self._of_whole_contexts(self._counts(statistics)), self.probs)}

    def _counts(self, statistics: list[Floats]) -> Floats:
        count = self._firsts[-1]
        return statistics[0].reshape(count + 1, -1)[:count, : len(self.probs)].T

    def _of_whole_contexts(self, counts: Floats) -> Floats:
        """The counts of a short context are shared among the longer ones that it averages."""
        levels, m = np.hsplit(counts, self._firsts[1:-1]), self.probs.shape[-1]
        total = levels[0]
        for own, short, long in zip(levels[1:], self._tables, self._tables[1:], strict=False):
            shares = long / (m * short[:, None]).clip(1e-300)
            total = own.reshape(long.shape) + total[:, None] * shares
        return np.ascontiguousarray(total)

    def _estimated(self, counts: Floats, pseudocount: float) -> Self:
        total = self._of_whole_contexts(counts)
        return self._with(probs=SIMPLEX.estimate(total, self.probs, pseudocount))

    def _moments(self) -> tuple[Floats, Floats]:
        return self._plain._with(probs=self._tables[0])._moments()

"""Symbols from a finite alphabet."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.draws import RowSampler
from hmmc.arrays import Array, Floats, object_array, one_of, probability_rows
from hmmc.constraints import SIMPLEX
from hmmc.data import Encoded, Table
from hmmc.data.columns import as_numbers, is_missing
from hmmc.data.table import floats_of
from hmmc.emissions.alphabet import Alphabet, distinct_items, first_two_rows, symbols_in, tally
from hmmc.emissions.base import Factor, Family, Setting, shown
from hmmc.emissions.estimation import ratios
from hmmc.emissions.marginals import Tails
from hmmc.emissions.rare import RARE, is_class, with_classes
from hmmc.sampling import row_sampler

MOST_SYMBOLS = 2**24  # That a fit infers from the largest integer.
MOST_POINTS = 24  # Symbols beyond this many share coordinates when a fit looks for starts.


class Categorical(Family):
    """A probability for each symbol in each state.

    Args:
        probs: (N, M). Each row sums to 1.
        symbols: A list of M symbols, or a string of M letters. Without it, observations are the
            integers 0 to M - 1.
        aliases: Other spellings, such as `{"a": "A"}`.
        missing: Symbols that mean "not observed", such as `"Nn"`. None and NaN always do.
        unknown: Any other symbol is an error, unless this is `"missing"` or `"rare"`. With
            `"rare"`, a fit learns from the symbols seen once, and for words from their shapes and
            suffixes; it adds symbols such as `"<rare>"` and `"<rare Aa ing>"` for those classes.
    """

    parameter_names = ("probs",)
    option_names = ("symbols", "aliases", "missing", "unknown")
    constraints: ClassVar = {"probs": "simplex"}
    _has_plain_sums = True
    takes_tokens = is_discrete = True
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
        one_of("unknown", unknown, (None, "missing", "rare"))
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
            if probs is None and unknown == "rare":
                known = (*known, RARE)
            self._set(_alphabet=Alphabet(known, self.aliases or {}, self.missing or (), unknown))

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

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self._named(self._sampler.draw(np.ascontiguousarray(states, np.int32), rng))

    def _named(self, indices: Array) -> Array:
        if self.symbols is None:
            return indices.astype(np.int64, copy=False)
        names = object_array(self.symbols)
        if len(set(map(type, names))) == 1 and isinstance(names[0], int | float | str):
            names = np.array(names.tolist())
        return names.take(indices)

    @cached_property
    def _numbers(self) -> Floats:
        """Each symbol as a number, or all NaN if they are not numbers."""
        symbols: Any = self.symbols or range(self.probs.shape[1])
        is_numeric = all(isinstance(symbol, Real) for symbol in symbols)
        return np.array(symbols, np.float64) if is_numeric else np.full(len(symbols), np.nan)

    def mean(self) -> Floats:
        return self.probs[:, : len(self._numbers)] @ self._numbers

    def variance(self) -> Floats:
        gaps = self._numbers - self.mean()[:, None]
        return (self.probs[:, : len(self._numbers)] * gaps**2).sum(axis=1)

    def _blended_quantile(self, probs: Floats, q: float) -> Floats:
        order = np.argsort(self._numbers)
        cumulative = probs @ self.probs[:, order].cumsum(axis=1)
        reached = cumulative >= q * (1 - 1e-13) * cumulative[:, -1:]
        return self._numbers[order][reached.argmax(axis=1)]

    @cached_property
    def _tail_table(self) -> Floats:
        """(2, M + 1, N): the logs of the sums before each index, and from it on."""
        probs, edge = self.probs.T, np.zeros((1, len(self.probs)))
        before, onward = probs.cumsum(axis=0), probs[::-1].cumsum(axis=0)[::-1]
        return np.log([np.concatenate([edge, before]), np.concatenate([onward, edge])])

    def _log_tails(self, x: Floats) -> Tails:
        """`x` is an index, so symbols are in the order that they are listed."""
        places = (np.floor(x[:, 0, 0]) + 1).clip(0, self.probs.shape[1]).astype(np.int64)
        lower, upper = self._tail_table[:, places, :, None]
        return lower, upper

    def _bound(self, table: Table) -> Self:
        if not self.is_template:
            return self
        table.require_features(1)
        symbols, column = self.symbols, table.column(0)
        if symbols is None:
            is_plain = not (table.is_text or self.aliases or self.missing or self.unknown == "rare")
            count = _count_of_indices(column) if is_plain else None
            if count is not None:
                return self.replace(probs=np.full((1, count), 1 / count))
            symbols = symbols_in(table, self.aliases or {}, self.missing or ())
        if self.unknown == "rare" and RARE not in tuple(symbols):
            symbols = (*symbols, RARE)
        return self.replace(probs=np.full((1, len(symbols)), 1 / len(symbols)), symbols=symbols)

    def _telling_rows(self, table: Table) -> Array:
        """Each symbol's first row and its second, since being seen only once counts."""
        if self.unknown != "rare" and not (self.is_template and self.symbols is None):
            return super()._telling_rows(table)
        table.require_features(1)
        rows = first_two_rows(table.stored(0))
        if self._alphabet is None or self.symbols is None or self.unknown != "rare":
            return rows
        codes = floats_of(self._alphabet.encode(table))
        classes = [k for k, symbol in enumerate((*self.symbols, RARE)) if is_class(symbol)]
        return np.union1d(rows, np.flatnonzero(np.isin(codes, classes)))  # Their number counts.

    def _points(self, x: Floats) -> Floats:
        seen = ~np.isnan(x[:, 0])
        _, codes, counts = np.unique(x[seen, 0], return_inverse=True, return_counts=True)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        points = np.full((len(x), min(max(len(counts), 1), MOST_POINTS)), np.nan)
        points[seen] = np.eye(points.shape[1])[ranks[codes] % MOST_POINTS]
        return points

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        seen, count = ~np.isnan(x[:, 0]), self.probs.shape[1]
        cells = states[seen] * count + x[seen, 0].astype(np.int64)
        counts = np.bincount(cells, minlength=n_states * count).reshape(n_states, count)
        pooled = (counts.sum(axis=0) + 1) / (len(cells) + count)
        blurred = counts + (1 + 0.2 * counts.sum(axis=1, keepdims=True)) * pooled
        return self._with(probs=blurred / blurred.sum(axis=1, keepdims=True))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        counts = self._counts(statistics)
        return self._with(probs=SIMPLEX.estimate(counts, self.probs, setting.pseudocount))

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        return {"probs": ratios(self._counts(statistics), self.probs)}

    def _counts(self, statistics: list[Floats]) -> Floats:
        n_states, count = self.probs.shape
        return statistics[0].reshape(count + 1, -1)[:count, :n_states].T

    def _completed(
        self, table: Table, statistics: Callable[[], list[Floats]], setting: Setting
    ) -> Self:
        """Learns the classes of rare symbols afresh."""
        if self.unknown != "rare" or "probs" in setting.fixed:
            return self
        assert self._alphabet is not None and self.symbols is not None
        counts, seen = self._counts(statistics()), tally(table, self.symbols)
        is_word = np.array([not is_class(symbol) for symbol in self.symbols])
        codes = self._alphabet.look_up(list(seen))
        present = [
            (s, int(code)) for s, code in zip(seen, codes.tolist(), strict=True) if code >= 0
        ]
        sizes = np.bincount([code for _, code in present], [seen[s] for s, _ in present])
        once = (
            (symbol, counts[:, code] / sizes[code])
            for symbol, code in present
            if (sizes[code] if is_word[code] else seen[symbol]) == 1
        )
        words = [symbol for symbol in self.symbols if not is_class(symbol)]
        symbols, counts = with_classes(words, counts[:, is_word], once)
        allowed = np.ones_like(counts)
        allowed[:, : len(words)] = self.probs[:, is_word] > 0
        return self.replace(
            probs=SIMPLEX.estimate(counts, allowed, setting.pseudocount), symbols=symbols
        )

    def _moments(self) -> tuple[Floats, Floats]:
        indices = np.arange(self.probs.shape[1], dtype=np.float64)
        means = self.probs @ indices
        return means, self.probs @ indices**2 - means**2


def _count_of_indices(column: Array) -> int | None:
    """How many symbols there are if the observations are their indices; None if they are tokens."""
    if column.dtype == object:
        if not all(isinstance(item, Real) or is_missing(item) for item in column):
            return None
        column = as_numbers(column)
    if column.dtype.kind not in "biuf":
        return None
    largest = np.fmax.reduce(column)
    if MOST_SYMBOLS <= float(largest) < np.inf:
        raise ValueError(
            f"the largest observation is {largest}, but integers are read as indices below "
            f"{MOST_SYMBOLS:,}. List the values in symbols="
        )
    if not np.isfinite(largest):
        largest = column[np.isfinite(column)].max(initial=0)
    return min(max(int(largest), 0) + 1, MOST_SYMBOLS)


def _listed(name: str, items: Iterable[Any] | None) -> tuple[Hashable, ...] | str | None:
    if isinstance(items, bytes):
        items = items.decode("latin-1")
    checked = None if items is None else distinct_items(name, items)
    return items if isinstance(items, str) else checked

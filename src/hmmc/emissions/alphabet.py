"""Turns a categorical family's symbols into their indices."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hmmc._native.core import look_up_tokens
from hmmc.arrays import Array, Floats
from hmmc.emissions.rare import RARE, classes_of, is_class
from hmmc.observations import BadRowError, Encoded, Table
from hmmc.observations.table import is_missing

UNKNOWN = -1.0
MISSING = np.nan
BLOCK = 2**20  # Symbols counted at a time.


def distinct_items(name: str, items: Iterable[Any]) -> tuple[Hashable, ...]:
    """The items as plain Python values, each once and none of them missing."""
    if isinstance(items, set | frozenset) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list or a string, not {type(items).__name__}")
    places: dict[Hashable, int] = {}
    for place, given in enumerate(items):
        item = given.item() if isinstance(given, np.generic) else given
        if is_missing(item) or not isinstance(item, Hashable):
            raise ValueError(f"{name}[{place}] cannot be {item!r}")
        if places.setdefault(item, place) != place:
            raise ValueError(f"{name}[{place}] repeats {item!r}")
    return tuple(places)


def tally(table: Table, examples: Iterable[Hashable]) -> Counter[Hashable]:
    """How often each symbol occurs in a table of one column, leaving out None and NaN.

    Bytes are counted as letters if the `examples` of symbols are text.
    """
    column = table.column(0)
    is_text = table.is_text or (
        column.dtype == np.uint8 and any(isinstance(s, str) and not is_class(s) for s in examples)
    )
    counts: Counter[Hashable] = Counter()
    for first in range(0, len(column), BLOCK):
        block = column[first : first + BLOCK]
        if block.dtype == np.uint8:
            sizes = np.bincount(block)
            counts.update({int(byte): int(sizes[byte]) for byte in np.flatnonzero(sizes)})
            continue
        tokens = (block.astype(str) if block.dtype.kind == "S" else block).tolist()
        try:
            counts.update(tokens)
        except TypeError:
            raise _unhashable(tokens, first) from None
    name: Any = chr if is_text else lambda symbol: symbol
    return Counter({name(key): count for key, count in counts.items() if not is_missing(key)})


def first_two_rows(column: Array) -> Array:
    """The first two rows that have each symbol, in order."""
    if column.dtype == object:
        seen: dict[Hashable, int] = {}
        tokens = column.tolist()
        try:  # NaN is unequal to itself, so each would be a new symbol.
            numbers = [-1 if is_missing(t) else seen.setdefault(t, len(seen)) for t in tokens]
        except TypeError:
            raise _unhashable(tokens) from None
        column = np.array(numbers)
    firsts = np.unique(column, return_index=True)[1]
    others = np.delete(np.arange(len(column)), firsts)
    return np.union1d(firsts, others[np.unique(column[others], return_index=True)[1]])


def in_order(items: Iterable[Any]) -> tuple[Hashable, ...]:
    """Sorted if they can be compared, and otherwise as they came."""
    listed = list(items)
    try:
        return tuple(sorted(listed))
    except TypeError:
        return tuple(listed)


def symbols_in(
    table: Table, aliases: Mapping[Hashable, Hashable], missing: Sequence[Hashable]
) -> tuple[Hashable, ...]:
    """The symbols that the observations use."""
    left_out = {*aliases, *missing}
    found = dict.fromkeys([*tally(table, left_out), *aliases.values()])
    symbols = in_order(symbol for symbol in found if symbol not in left_out)
    if not symbols:
        raise ValueError("every observation is missing, so there are no symbols to learn")
    return symbols


def _unhashable(tokens: list[Any], first_row: int = 0) -> BadRowError:
    row = next(row for row, token in enumerate(tokens) if not isinstance(token, Hashable))
    return BadRowError(first_row + row, f"{tokens[row]!r} cannot be a symbol")


class Alphabet:
    """Each symbol's index, its aliases, and the symbols that mean "not observed"."""

    def __init__(
        self,
        symbols: Sequence[Hashable],
        aliases: Mapping[Hashable, Hashable],
        missing: Sequence[Hashable],
        unknown: str | None,
    ) -> None:
        self.codes = {symbol: float(index) for index, symbol in enumerate(symbols)}
        for symbol in missing:
            if symbol in self.codes:
                raise ValueError(f"{symbol!r} is in both symbols and missing")
            self.codes[symbol] = MISSING
        named = dict(self.codes)
        for alias, symbol in aliases.items():
            if alias in named:
                raise ValueError(f"the alias {alias!r} is itself a symbol")
            if symbol not in named:
                raise ValueError(f"the alias {alias!r} stands for {symbol!r}, which is no symbol")
            self.codes[alias] = named[symbol]
        self.otherwise = MISSING if unknown == "missing" else UNKNOWN
        self.has_classes = unknown == "rare"
        if self.has_classes:
            if RARE not in self.codes:
                raise ValueError(f'unknown="rare" needs the symbol {RARE!r}, which a fit adds')
            symbols = [symbol for symbol in symbols if not is_class(symbol)]
        self.has_numbers = not all(isinstance(key, str) for key in self.codes)
        self.has_words = any(isinstance(symbol, str) for symbol in symbols)
        self.is_letters = all(isinstance(symbol, str) and len(symbol) == 1 for symbol in symbols)

    @cached_property
    def byte_values(self) -> Floats:
        keys = map(chr, range(256)) if self.has_words else range(256)
        return self.look_up(list(keys))

    def look_up(self, tokens: list[Any]) -> Floats:
        codes = look_up_tokens(tokens, self.codes, self.otherwise)
        for row in np.flatnonzero(codes == UNKNOWN).tolist():
            if is_missing(tokens[row]):
                codes[row] = MISSING
            elif self.has_classes:
                known = (name for name in classes_of(tokens[row])[::-1] if name in self.codes)
                codes[row] = self.codes[next(known)]
        return codes

    def encode(self, table: Table) -> Encoded:
        """Indices, with NaN for a missing symbol. The kernels refuse an UNKNOWN one."""
        table.require_features(1)
        column = table.column(0)
        if column.dtype == "S1":
            column = column.view(np.uint8)
        if table.is_text and not self.is_letters:
            raise TypeError("a str is read letter by letter, but the symbols are not all letters")
        if column.dtype == np.uint8 and (self.is_letters or not self.has_words):
            return column, self.byte_values
        if table.is_text or column.dtype == "U1":
            points = column if table.is_text else column.view(np.int32)
            if points.max() < 256:
                return points.astype(np.uint8), self.byte_values
            return self.look_up(list(map(chr, points.tolist()))), None
        if column.dtype.kind in "biuf":
            return self._encode_numbers(column), None
        return self._encode_tokens(column.astype(str) if column.dtype.kind == "S" else column), None

    def _encode_numbers(self, column: Array) -> Floats:
        distinct, places = np.unique(column, return_inverse=True)
        if not self.has_numbers and not np.isnan(distinct).all():
            raise TypeError("the observations are numbers, but the symbols are text")
        return self._encode_tokens(distinct)[places]

    def _encode_tokens(self, column: Array) -> Floats:
        tokens = column.tolist()
        try:
            return self.look_up(tokens)
        except TypeError:
            raise _unhashable(tokens) from None

    def problem_with(self, row: Table) -> str:
        token = row.column(0).tolist()[0]
        if row.is_text or (row.column(0).dtype == np.uint8 and self.is_letters):
            token = chr(token)
        return (
            f"{token!r} is not one of the symbols. Map it with aliases=, list it in missing=, "
            "or choose what unknown= symbols mean"
        )

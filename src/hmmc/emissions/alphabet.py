"""Turns a categorical family's symbols into their indices."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from hmmc._native.rows import sort_by_number
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded, Table
from hmmc.data.columns import Coded, Column, is_missing, numbered, spelled_out
from hmmc.emissions.rare import RARE, classes_of, is_class

UNKNOWN = -1.0
MISSING = np.nan
BLOCK = 2**20  # Symbols counted at a time.
# The most characters that a template's symbols may average: any, and those that seldom repeat.
LONGEST_WORDS, LONGEST_NEW_WORDS = 256, 9
AS_LETTERS = "To read each string as a sequence of letters, pass [list(s) for s in x]"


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
    column = table.stored(0)
    is_bytes = not isinstance(column, Coded) and column.dtype == np.uint8
    is_text = table.is_text or (
        is_bytes and any(isinstance(s, str) and not is_class(s) for s in examples)
    )
    counts: Counter[Hashable] = Counter()
    for first in range(0, len(column), BLOCK):
        block = column[first : first + BLOCK]
        coded = Coded(spelled_out(block), np.arange(256)) if is_bytes else _numbered(block, first)
        for symbol, size in zip(_tokens(coded), np.bincount(coded.codes).tolist(), strict=False):
            counts[symbol] += size
    name: Any = chr if is_text else lambda symbol: symbol
    return Counter(
        {name(key): size for key, size in counts.items() if size and not is_missing(key)}
    )


def first_two_rows(column: Column) -> Array:
    """The first two rows that have each symbol, in order. All that is missing is one symbol."""
    coded = _numbered(column)
    codes, gaps = coded.codes, np.array([is_missing(token) for token in _tokens(coded)])
    if gaps.sum() > 1:  # NaN is unequal to itself, so each may be a value of its own.
        codes = np.where(gaps[codes], np.int32(gaps.argmax()), codes)
    order, sizes = sort_by_number(codes, len(gaps))
    starts = sizes.cumsum() - sizes
    return np.union1d(order[starts[sizes > 0]], order[starts[sizes > 1] + 1])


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
    counts = tally(table, left_out)
    _refuse_whole_strings(counts)
    found = dict.fromkeys([*counts, *aliases.values()])
    symbols = in_order(symbol for symbol in found if symbol not in left_out)
    if not symbols:
        raise ValueError("every observation is missing, so there are no symbols to learn")
    return symbols


def _refuse_whole_strings(counts: Counter[Hashable]) -> None:
    """Text that is too long for words, or that is long and seldom repeats, is not symbols."""
    sizes = [len(symbol) for symbol in counts if isinstance(symbol, str)]
    if len(sizes) < len(counts) or not sizes:
        return
    size, is_unique = sum(sizes) / len(sizes), 10 * list(counts.values()).count(1) > 9 * len(counts)
    if size > LONGEST_WORDS or (size > LONGEST_NEW_WORDS and is_unique):
        raise ValueError(
            f"the observations are strings of about {size:.0f} characters, and each would become "
            f"one symbol. {AS_LETTERS}. If they are symbols, list them in symbols="
        )


def _numbered(column: Column, first_row: int = 0) -> Coded:
    try:
        return numbered(column)
    except TypeError:
        for row, token in enumerate(spelled_out(column).tolist(), first_row):
            try:
                hash(token)
            except TypeError:
                raise BadRowError(row, f"{token!r} cannot be a symbol") from None
        raise


def _tokens(coded: Coded) -> list[Any]:
    values = coded.values
    tokens = list((values.astype(str) if values.dtype.kind == "S" else values).tolist())
    if values.dtype == object and any(
        kind.__name__ == "Decimal" for kind in set(map(type, tokens))
    ):
        return list(map(_plain_number, tokens))
    return tokens


def _plain_number(token: Any) -> Any:
    """A Decimal as the int or the float that it spells."""
    if type(token).__name__ != "Decimal":
        return token
    return int(token) if token.is_finite() and token == int(token) else float(token)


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
        codes = np.fromiter(map(self.codes.get, tokens, repeat(UNKNOWN)), np.float64, len(tokens))
        for place in (codes == UNKNOWN).nonzero()[0].tolist():
            codes[place] = self._unlisted(tokens[place])
        return codes

    def _unlisted(self, token: Any) -> float:
        if is_missing(token):
            return MISSING
        if self._is_spelled(token):
            return UNKNOWN
        if self.has_classes:
            return next(self.codes[name] for name in classes_of(token)[::-1] if name in self.codes)
        return self.otherwise

    def _is_spelled(self, token: Any) -> bool:
        """Whether it is a whole sequence, mostly of our letters, and not an unknown symbol."""
        if not (self.is_letters and isinstance(token, str) and len(token) > 3):
            return False
        return 4 * sum(map(self.codes.__contains__, token)) > 3 * len(token)

    def encode(self, table: Table) -> Encoded:
        """Indices, with NaN for a missing symbol. The kernels refuse an UNKNOWN one."""
        table.require_features(1)
        column = table.stored(0)
        if isinstance(column, Coded):
            return self._encode_coded(column.codes, _tokens(column))
        if column.dtype == "S1":
            column = column.view(np.uint8)
        if table.is_text and not self.is_letters:
            raise TypeError("a str is read letter by letter, but the symbols are not all letters")
        if column.dtype == np.uint8 and (self.is_letters or not self.has_words):
            return column, self.byte_values
        if table.is_text or column.dtype == "U1":
            points = column if table.is_text else column.view(np.int32)
            if points.max() < 256 and self.has_words:
                return points.astype(np.uint8), self.byte_values
            letters = numbered(points)
            return self._encode_coded(letters.codes, list(map(chr, _tokens(letters))))
        coded = _numbered(column)
        is_numeric = column.dtype.kind in "biuf"
        if is_numeric and not self.has_numbers and not np.isnan(coded.values).all():
            raise TypeError("the observations are numbers, but the symbols are text")
        return self._encode_coded(coded.codes, _tokens(coded))

    def _encode_coded(self, codes: Array, tokens: list[Any]) -> Encoded:
        """A code of -1 stands for the last token."""
        indices = self.look_up(tokens)
        if len(tokens) > 256 or len(codes) < 256:
            return indices.take(codes), None
        byte_values = np.full(256, indices[-1])
        byte_values[: len(tokens)] = indices
        return codes.view(np.uint8) if codes.itemsize == 1 else codes.astype(np.uint8), byte_values

    def problem_with(self, row: Table) -> str:
        token = row.column(0).tolist()[0]
        if row.is_text or (row.column(0).dtype == np.uint8 and self.is_letters):
            token = chr(token)
        if self._is_spelled(token):
            return f"{token!r:.40} is a whole string, not one of the symbols. {AS_LETTERS}"
        return (
            f"{token!r} is not one of the symbols. Map it with aliases=, list it in missing=, "
            "or choose what unknown= symbols mean"
        )

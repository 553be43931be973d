"""The E-step over batches, which are never in one place at one time."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property, partial
from operator import add, methodcaller
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from hmmc.fitting.batches import Pieces
from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.em import Source

# Takes a batch's number and its source: one in memory, which also has `n_rows` and `arrays()`.
type Step[T] = Callable[[int, Any], T]


class Part:
    """One batch, ready to be counted."""

    def __init__(self, source: Any) -> None:
        self.source = source

    @cached_property
    def checksum(self) -> int:
        return sum(crc32(own.ravel("K").view(np.uint8).data) for own in self.source.arrays())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays that come off a network may lie at any address, but the kernels need alignment."""
        self.__dict__.update(deepcopy(state))

    def __sizeof__(self) -> int:
        """By which a scheduler decides what to spill, and what not to move."""
        return sum(own.nbytes for own in self.source.arrays())


class Size(NamedTuple):
    n_rows: int
    n_steps: float
    n_observed: float
    unit: float


class Distributed[P: Parameters](Source[P]):
    """Gives what one source of all the batches would, to rounding.

    `prepare(number, batch)` gives a batch's source, or None if it is empty. `n_rows` is what an
    earlier pass found, if there was one.
    """

    def __init__(self, pieces: Pieces, prepare: Step[Any], n_rows: int | None = None) -> None:
        self.parts = pieces.mapped(partial(_part_of, prepare))
        self.first_rows = n_rows
        self.checksum: int | None = None
        sizes = self.gathered(_size_of, _join_sizes)
        self.n_rows, self.n_steps, self._n_observed, self.unit = sizes

    @property
    def n_observed(self) -> float:
        return self._n_observed

    def gathered[T](self, step: Step[T], join: Callable[[T, T], T] = add) -> T:
        """One pass, which must meet the same data as the earlier ones."""
        found = self.parts.folded(partial(_signed, step), partial(_join_signed, join))
        n_rows, checksum, result = found or (0, 0, None)
        if not (n_rows or self.first_rows):
            raise ValueError("there are no observations in any batch")
        first = self.first_rows or n_rows
        if n_rows != first or self.checksum not in (None, checksum):
            change = "other values" if n_rows == first else f"{n_rows:,}"
            raise ValueError(
                f"the batches changed: the first pass read {first:,} rows, and a later one "
                f"{change}. Each pass needs the same batches, from a fresh iterator"
            )
        self.first_rows, self.checksum = n_rows, checksum
        return result  # type: ignore[return-value]

    def each[T](self, method: str, *arguments: Any, join: Callable[[T, T], T] = add) -> T:
        """What one method of every batch's source gives, joined in order."""
        return self.gathered(partial(_called, methodcaller(method, *arguments)), join)

    def count(self, candidate: P) -> tuple[float, Any]:
        return self.each("count", candidate, join=_join_counted)

    def score(self, candidate: P) -> float:
        return self.each("score", candidate)

    def log_likelihood(self, candidate: P) -> float:
        return self.each("log_likelihood", candidate)


def _part_of(prepare: Step[Any], number: int, batch: Any) -> Part | None:
    source = prepare(number, batch)
    return None if source is None else Part(source)


def _signed[T](step: Step[T], number: int, part: Part) -> tuple[int, int, T]:
    return part.source.n_rows, part.checksum, step(number, part.source)


def _join_signed[T](
    join: Callable[[T, T], T], a: tuple[int, int, T], b: tuple[int, int, T]
) -> tuple[int, int, T]:
    return a[0] + b[0], a[1] + b[1], join(a[2], b[2])


def _called[T](method: Callable[[Any], T], number: int, source: Any) -> T:
    return method(source)


def _size_of(number: int, source: Any) -> Size:
    return Size(source.n_rows, source.n_steps, source.n_observed, source.unit)


def _join_sizes(a: Size, b: Size) -> Size:
    return Size(a[0] + b[0], a[1] + b[1], a[2] + b[2], max(a.unit, b.unit))


def _join_counted(a: tuple[float, Any], b: tuple[float, Any]) -> tuple[float, Any]:
    return a[0] + b[0], a[1].plus(b[1])

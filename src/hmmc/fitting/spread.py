"""A source made of many in-memory ones, which are never in one place at one time."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property, partial
from itertools import accumulate
from operator import add, methodcaller
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.counts import Counts
from hmmc.data import Sequences, Table
from hmmc.data.names import Names
from hmmc.fitting.binding import Binding
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.source import InMemory, Source, spread_windows
from hmmc.fitting.survey import Reading, Survey
from hmmc.inference.labels import Labels, read_labels


class Part:
    """One batch, ready to be counted."""

    def __init__(self, source: InMemory) -> None:
        self.source = source

    def _arrays(self) -> list[Array]:
        source = self.source
        sequences, labels = source.sequences, source.labels
        arrays = [source.encoded[0], sequences.bounds, source.weights, sequences.move_inputs]
        arrays += [] if labels is None else [labels.codes, labels.sets]
        return [array for array in arrays if array is not None]

    @cached_property
    def checksum(self) -> int:
        return sum(crc32(array.ravel("K").view(np.uint8).data) for array in self._arrays())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays that come off a network may lie at any address, but the kernels need alignment."""
        self.__dict__.update(deepcopy(state))

    def __sizeof__(self) -> int:
        """By which a scheduler decides what to spill, and what not to move."""
        return sum(array.nbytes for array in self._arrays())


class Recipe(NamedTuple):
    """How a batch becomes a `Part`."""

    reading: Reading
    binding: Binding
    kind: type[InMemory]
    n_states: int
    names: Names

    def prepare(self, number: int, item: Any) -> Part | None:
        read = self.reading.read(item)
        if read is None:
            return None
        sequences, labels, weights = read
        if labels is not None:
            labels = read_labels(labels, sequences, self.n_states, self.names, False)[0]
        encoded, threads = self.binding.encode(sequences), self.binding.threads
        return Part(self.kind(sequences, encoded, threads, weights, labels, self.n_states))


class Spread(Source):
    """Gives what one `InMemory` of all the batches would, to rounding."""

    def __init__(
        self, survey: Survey, binding: Binding, kind: type[InMemory], n_states: int, names: Names
    ) -> None:
        self.recipe = Recipe(survey.reading, binding, kind, n_states, names)
        self.parts, self.sizes = survey.pieces.mapped(self.recipe.prepare), survey.sizes
        self.n_rows = sum(size.n_rows for size in self.sizes.values())
        self.n_steps = sum(size.n_steps for size in self.sizes.values())
        self.unit = max(size.unit for size in self.sizes.values())
        self.is_smooth, self.is_weighted = kind.is_smooth, survey.is_weighted
        self.is_marginal = self.is_smooth and survey.labels is None
        self.checksum: int | None = None
        self.is_flat = self._total(partial(_checked, binding), min)

    def _total[T](self, step: Callable[[int, InMemory], T], join: Callable[[T, T], T] = add) -> T:
        """One pass, which must meet the same data as the earlier ones."""
        found = self.parts.folded(partial(_signed, step), partial(_join_signed, join))
        n_rows, checksum, result = found or (0, 0, None)
        if n_rows != self.n_rows or self.checksum not in (None, checksum):
            change = "other values" if n_rows == self.n_rows else f"{n_rows:,}"
            raise ValueError(
                f"the batches changed: the first pass read {self.n_rows:,} rows, and a later one "
                f"{change}. Each pass needs the same batches, from a fresh iterator"
            )
        self.checksum = checksum
        return result  # type: ignore[return-value]

    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        return self._total(partial(_counted, candidate), _join_counted)

    def score(self, candidate: Candidate) -> float:
        return self._total(partial(_called, methodcaller("score", candidate)))

    def log_likelihood(self, candidate: Candidate) -> float:
        return self._total(partial(_called, methodcaller("log_likelihood", candidate)))

    def _offsets(self, field: str) -> tuple[dict[int, int], int]:
        """How many rows of that kind come before each batch, and how many there are."""
        sums = [0, *accumulate(getattr(size, field) for size in self.sizes.values())]
        return dict(zip(self.sizes, sums, strict=False)), sums[-1]

    def spaced_rows(self, most: int) -> Floats:
        step = partial(_spaced, self._offsets("n_rows")[0], 1 + self.n_rows // most)
        return np.concatenate(self._total(step))

    def sample(self, size: int) -> InMemory:
        """The very rows that `InMemory.sample` takes."""
        offsets, n_counted = self._offsets("n_counted")
        pieces = self._total(partial(_sampled, offsets, spread_windows(n_counted, size)))
        rows = np.concatenate([piece.floats(slice(None)) for piece in pieces])
        rows = rows[:, 0] if self.is_flat and rows.shape[1] == 1 else rows
        lengths = [np.diff(piece.sequences.bounds) for piece in pieces]
        sequences = Sequences(Table(rows))
        sequences.lengths = np.concatenate(lengths)
        if pieces[0].sequences.move_inputs is not None:
            sequences.move_inputs = np.concatenate([own.sequences.move_inputs for own in pieces])
        weights = [
            np.ones(len(own)) if piece.weights is None else piece.weights
            for piece, own in zip(pieces, lengths, strict=True)
        ]
        labels = [piece.labels for piece in pieces if piece.labels is not None]
        sample = self.recipe.kind(
            sequences,
            (rows, None),
            self.recipe.binding.threads,
            np.concatenate(weights) if self.is_weighted else None,
            Labels.joined(labels) if labels else None,
            self.recipe.n_states,
        )
        sample.is_flat = self.is_flat
        return sample


def _signed[T](step: Callable[[int, InMemory], T], number: int, part: Part) -> tuple[int, int, T]:
    return part.source.n_rows, part.checksum, step(number, part.source)


def _join_signed[T](
    join: Callable[[T, T], T], a: tuple[int, int, T], b: tuple[int, int, T]
) -> tuple[int, int, T]:
    return a[0] + b[0], a[1] + b[1], join(a[2], b[2])


def _checked(binding: Binding, number: int, source: InMemory) -> bool:
    binding.check(source)
    return source.is_flat


def _called[T](method: Callable[[InMemory], T], number: int, source: InMemory) -> T:
    return method(source)


def _counted(candidate: Candidate, number: int, source: InMemory) -> tuple[float, Counts]:
    value, counts = source.count(candidate)
    return value, counts._replace(log_likelihoods=np.empty(0))


def _join_counted(a: tuple[float, Counts], b: tuple[float, Counts]) -> tuple[float, Counts]:
    return a[0] + b[0], a[1].plus(b[1])


def _spaced(offsets: dict[int, int], stride: int, number: int, source: InMemory) -> list[Floats]:
    return [source.floats(slice(-offsets.get(number, 0) % stride, None, stride)).copy()]


def _sampled(
    offsets: dict[int, int], firsts: Array | None, number: int, source: InMemory
) -> list[InMemory]:
    piece = source.within(None if firsts is None else firsts - offsets.get(number, 0))
    return [] if piece is None else [piece]

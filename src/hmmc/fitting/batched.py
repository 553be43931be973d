"""A hidden Markov model's observations in batches. Its samples are those of one table of all."""

from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data import Sequences, Table
from hmmc.fitting.batches import Pieces
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.distributed import Distributed, Step
from hmmc.fitting.source import InMemory, Observations
from hmmc.fitting.unusual import Surprise, Windows
from hmmc.inference.labels import Labels


class Outline(NamedTuple):
    n_counted: int
    is_flat: bool
    has_labels: bool
    is_known: bool
    is_smooth: bool


class Batched(Distributed[Candidate], Observations):
    def __init__(self, pieces: Pieces, prepare: Step[InMemory | None], n_rows: int) -> None:
        """`n_rows` is what an earlier pass found."""
        super().__init__(pieces, prepare, n_rows)
        outlines = dict(self.gathered(_outline_of))
        sums = [0, *accumulate(outline.n_counted for outline in outlines.values())]
        self.offsets, self.n_counted = dict(zip(outlines, sums, strict=False)), sums[-1]
        _, self.is_flat, self.has_labels, self.is_known, self.is_smooth = map(
            all, zip(*outlines.values(), strict=True)
        )
        self.is_marginal = self.is_smooth and not self.has_labels

    def spaced_rows(self, most: int) -> Floats:
        if self.n_counted < self.n_rows:
            return self.sample(most).spaced_rows(most)
        return np.concatenate(
            self.gathered(partial(_spaced, self.offsets, 1 + self.n_rows // most))
        )

    def extreme_windows(self, surprise: Surprise) -> Windows:
        return self.gathered(partial(_extremes, self.offsets, surprise), Windows.joined)

    def within(self, firsts: Array | None) -> InMemory | None:
        parts = self.gathered(partial(_within, self.offsets, firsts))
        if not parts:
            return None
        rows = np.concatenate([part.floats() for part in parts])
        lengths = [np.diff(part.sequences.bounds) for part in parts]
        moves = [part.sequences.move_inputs for part in parts]
        weights = [
            np.ones(len(own)) if part.weights is None else part.weights
            for part, own in zip(parts, lengths, strict=True)
        ]
        sequences = Sequences(Table(rows))
        sequences.lengths = np.concatenate(lengths)
        sequences.move_inputs = None if moves[0] is None else np.concatenate(moves)
        return type(parts[0])(
            sequences,
            (rows[:, 0] if self.is_flat else rows, None),
            parts[0].threads,
            None if all(part.weights is None for part in parts) else np.concatenate(weights),
            Labels.joined([part.labels for part in parts if part.labels])
            if self.has_labels
            else None,
        )


def _outline_of(number: int, source: InMemory) -> list[tuple[int, Outline]]:
    return [(number, Outline(*(getattr(source, name) for name in Outline._fields)))]


def _spaced(offsets: dict[int, int], stride: int, number: int, source: InMemory) -> list[Floats]:
    return [source.floats(slice(-offsets[number] % stride, None, stride)).copy()]


def _extremes(
    offsets: dict[int, int], surprise: Surprise, number: int, source: InMemory
) -> Windows:
    found = source.extreme_windows(surprise)
    return found._replace(firsts=found.firsts + offsets[number])


def _within(
    offsets: dict[int, int], firsts: Array | None, number: int, source: InMemory
) -> list[InMemory]:
    part = source.within(None if firsts is None else firsts - offsets[number])
    return [] if part is None else [part]

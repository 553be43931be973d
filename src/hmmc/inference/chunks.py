"""Runs a job a chunk of rows at a time, exactly, for rows that are too large to hold at once."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc._native import engine
from hmmc.errors import BadObservationError, ImpossibleSequenceError


class Chunk(NamedTuple):
    """Whole sequences, or a part of one. `links` join a part to its neighbours."""

    rows: slice
    sequences: slice
    lengths: NDArray[np.int64] | None
    first_step: int
    links: dict[str, Any]

    @property
    def n_rows(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def goes_on(self) -> bool:
        """Whether its sequence does, so that it also holds the move into the next chunk."""
        return "exit" in self.links


class Chunks:
    """Iterating gives the chunks in order, each ready for `run`.

    `read(rows, goes_on)` gives the kernels' arguments that hold those rows of the data.
    """

    def __init__(
        self,
        native: engine.NativeChain,
        algorithm: int,
        read: Callable[[slice, bool], dict[str, Any]],
        bounds: NDArray[np.int64],
        size: int,
        threads: int | None,
    ) -> None:
        self.native, self.algorithm, self.read = native, algorithm, read
        self.bounds, self.size, self.threads = bounds, min(size, int(bounds[-1])), threads

    def run(self, chunk: Chunk, **outputs: Any) -> float:
        data = self.read(chunk.rows, chunk.goes_on) | chunk.links | outputs
        try:
            return self.native.run(
                self.algorithm, lengths=chunk.lengths, threads=self.threads, **data
            )
        except (BadObservationError, ImpossibleSequenceError) as error:
            place = chunk.sequences.start + error.sequence, chunk.first_step + error.step
            raise type(error)(*place) from None

    def __iter__(self) -> Iterator[Chunk]:
        return self._each(in_order=True)

    def in_any_order(self) -> Iterator[Chunk]:
        """Saves a pass, if each chunk is run before the next is asked for."""
        return self._each(in_order=False)

    def _each(self, in_order: bool) -> Iterator[Chunk]:
        bounds, first = self.bounds, 0
        while first < len(bounds) - 1:
            stop = int(np.searchsorted(bounds, bounds[first] + self.size, side="right")) - 1
            if stop > first:
                rows = slice(int(bounds[first]), int(bounds[stop]))
                yield Chunk(rows, slice(first, stop), np.diff(bounds[first : stop + 1]), 0, {})
            else:
                yield from self._parts_of(first, in_order)
            first = max(stop, first + 1)

    def _parts_of(self, sequence: int, in_order: bool) -> list[Chunk]:
        begin, end = self.bounds[sequence : sequence + 2].tolist()
        which = slice(sequence, sequence + 1)
        parts = [
            Chunk(slice(row, min(row + self.size, end)), which, None, row - begin, {})
            for row in range(begin, end, self.size)
        ]
        seams = list(pairwise(parts))
        for before, after in seams:
            before.links["exit"] = after.links["entry"] = np.zeros(2 * self.native.n_states)
        if self.algorithm not in (engine.SMOOTH, engine.VITERBI):
            return parts
        # Beliefs go forward, then backward messages come back. After that each part stands alone.
        for before, _ in seams:
            self.run(before)
        for before, after in reversed(seams):
            before.links["following"] = np.zeros(2 * self.native.n_states)
            if in_order:
                self.run(after, first=before.links["following"])
            else:
                after.links["first"] = before.links["following"]
        return parts if in_order else parts[::-1]

"""Some steps of a stream, or one step of several streams, as the kernels read them."""

from collections.abc import Iterator
from typing import NamedTuple

from hmmc.arrays import Array, Floats
from hmmc.data import Table
from hmmc.data.table import as_rows, side_by_side
from hmmc.inference.chain import CHUNK_SCORES, Chain


class Steps(NamedTuple):
    chain: Chain
    table: Table  # As they were given, to word a refusal.
    values: Array
    byte_values: Floats | None
    move_inputs: Array | None  # What the transitions read for the move into each.

    def inputs(self, start: int, stop: int) -> Array | None:
        """A job's `inputs`."""
        rows = self.move_inputs
        return None if rows is None else self.chain.for_kernel(rows[start:stop])

    def rows(self, start: int, stop: int) -> Floats:
        """What a single step takes: its inputs, and then its features."""
        features = as_rows((self.values[start:stop], self.byte_values))
        inputs = self.inputs(start, stop)
        return features if inputs is None else side_by_side(inputs, features)

    def move_into(self, row: int) -> Floats:
        return self.rows(row, row + 1)[0, : self.chain.native.n_inputs]

    def blocks(self, stop: int) -> Iterator[tuple[int, int]]:
        """Spans up to `stop`, short enough that their matrices take little memory."""
        n_inputs = self.chain.native.n_inputs
        size = 1 + CHUNK_SCORES // n_inputs if n_inputs else max(stop, 1)
        return ((start, min(start + size, stop)) for start in range(0, stop, size))

    def problem_with(self, row: int, is_input: bool) -> str:
        if is_input and self.move_inputs is not None:
            return self.chain.problem_with_inputs(self.move_inputs[row : row + 1])
        return self.chain.emissions._problem_with(self.table.rows(slice(row, row + 1)))

"""Sequences laid end to end, with what it takes to give results the form of the input."""

import sys
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc.arrays import Array
from hmmc.data.columns import library_of, reordered
from hmmc.data.table import Table
from hmmc.errors import BadObservationError, BadRowError


class Sequences:
    """What `read_sequences` made of the user's observations."""

    lengths: NDArray[np.int64] | None = None  # None for a lone sequence.
    is_list = False
    order: Array | None = None  # The input's row for each of ours, if groups were interleaved.
    group_ids: Array | None = None
    inputs: Any = None  # The covariates, as `Inputs` in our row order.
    labels: Any = None  # The known states, as they were given, in the input's row order.
    known: Any = None  # The labels as the kernels read them, in our row order.
    move_inputs: Any = None  # What the transitions read of the inputs, in our row order.
    features: tuple[Hashable, ...] | None = None  # The names of the columns that were read.
    index: Any = None  # A pandas index; for a list, one or None for each sequence.

    def __init__(self, table: Table) -> None:
        self.table = table

    @property
    def bounds(self) -> NDArray[np.int64]:
        """Each sequence's first row, and one past the last."""
        if self.lengths is None:
            return np.array([0, len(self.table)], dtype=np.int64)
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def per_step(self, values: Array) -> Any:
        """Values for our rows, in the input's row order, or as a list for a list."""
        if not self.is_list:
            return values if self.order is None else reordered(values, self.order, undoes=True)
        assert self.lengths is not None
        if len(self.lengths) > 64 and np.ptp(self.lengths) == 0:
            return list(values.reshape(len(self.lengths), -1, *values.shape[1:]))
        return [values[start:stop] for start, stop in pairwise(self.bounds.tolist())]

    def indexed(self, values: Array, columns: Sequence[Hashable] | None = None) -> Any:
        """Like `per_step`, but pandas input gives pandas output."""
        arranged = self.per_step(values)
        if self.index is None:
            return arranged
        if self.is_list:
            return [_label(*pair, columns) for pair in zip(arranged, self.index, strict=True)]
        return _label(arranged, self.index, columns)

    def named(self, codes: Array, names: Array) -> Any:
        """`indexed(names[codes])`. pandas converts each name once, and not once a row."""
        if self.index is None or self.is_list:
            return self.indexed(names[codes])
        pandas = sys.modules["pandas"]
        return pandas.Series(pandas.Series(names).array.take(self.per_step(codes)), self.index)

    def require_same_order(self, name: str, beside: Any) -> None:
        """Rows are paired by position, so pandas indexes must not say that they pair otherwise."""
        if self.index is None:
            return
        parts = beside if self.is_list and isinstance(beside, list | tuple) else [beside]
        for own, part in zip(self.index if self.is_list else [self.index], parts, strict=False):
            if own is not None and library_of(part) == "pandas" and _is_shuffled(own, part):
                raise ValueError(
                    f"{name} has the index of x, but in another order. Rows are paired by "
                    "position: put them in the same order, or pass an array"
                )

    def refusal(self, error: BadRowError) -> BadObservationError:
        """The error for one of our rows, naming its place in the input."""
        bounds = self.bounds
        sequence = int(np.searchsorted(bounds, error.row, side="right")) - 1
        step = error.row - int(bounds[sequence])
        place = f"step {step}"
        if self.lengths is not None:
            place += f" of sequence {sequence}"
        if self.lengths is not None and not self.is_list:
            place += f" (row {error.row if self.order is None else self.order[error.row]})"
        return BadObservationError(sequence, step, f"observation at {place}: {error.problem}")


def _is_shuffled(index: Any, part: Any) -> bool:
    other = getattr(part, "index", index)
    if len(other) != len(index) or other.equals(index) or other.nlevels != index.nlevels:
        return False
    return bool(other.isin(index).all() and index.isin(other).all())


def _label(values: Array, index: Any, columns: Sequence[Hashable] | None) -> Any:
    if index is None:
        return values
    pandas = sys.modules["pandas"]
    if values.ndim == 1:
        return pandas.Series(values, index=index, copy=False)
    return pandas.DataFrame(values, index=index, columns=columns, copy=False)

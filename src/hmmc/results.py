"""What decoding, counting and sampling return."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats, object_array
from hmmc.data import Encoded, Sequences

SCAN_ROWS = 2**22


class ExpectedCounts(NamedTuple):
    """How often each start, move and state is expected to occur, summed over sequences."""

    start: Floats
    transitions: Any
    occupancy: Floats
    log_likelihood: float


class Sample(NamedTuple):
    """A sequence that a model drew, and the states behind it."""

    observations: Array
    states: Array


class Segments(NamedTuple):
    """Runs of one state: rows `start[k]` up to, but not including, `stop[k]` are in `state[k]`."""

    start: Array
    stop: Array
    state: Array


class Path:
    """A state for each step, in the form of the input.

    Attributes:
        log_prob: The joint log probability of the path and the observations; an array, with one
            for each sequence, if there were many.
    """

    def __init__(
        self,
        states: Array,
        log_prob: Any,
        names: Sequence[Hashable] | None,
        sequences: Sequences,
        encoded: Encoded,
    ) -> None:
        self.log_prob = log_prob
        self._states, self._names = states, names
        self._sequences, self._encoded = sequences, encoded

    @cached_property
    def states(self) -> Any:
        """The states' indices, in the smallest signed integer type that fits."""
        return self._sequences.per_step(self._states)

    @cached_property
    def labels(self) -> Any:
        """The states' names, or their indices if they have none. Keeps a pandas index."""
        if self._names is None:
            return self._sequences.indexed(self._states)
        return self._sequences.named(self._states, object_array([*self._names, None]))

    def segments(self, *, skip_missing: bool = False) -> Any:
        """The runs of one state, as `Segments`; a list of them for a list of sequences.

        No run crosses from one sequence to the next. With `skip_missing`, steps with no
        observation belong to no run. Where `groups=` interleaves its rows, a run reaches from
        its first row to just past its last.
        """
        sequences = self._sequences
        bounds = sequences.bounds
        starts = self._starts_of_runs(bounds[:-1], skip_missing)
        stops = np.append(starts[1:], bounds[-1])
        if skip_missing:
            kept = ~self._is_missing(starts)
            starts, stops = starts[kept], stops[kept]
        states = self._states[starts]
        if sequences.is_list:
            places = np.searchsorted(starts, bounds)
            offsets = bounds[:-1].repeat(np.diff(places))
            starts, stops = starts - offsets, stops - offsets
            return [
                Segments(starts[a:b], stops[a:b], states[a:b]) for a, b in pairwise(places.tolist())
            ]
        if sequences.order is not None:
            starts, stops = sequences.order[starts], sequences.order[stops - 1] + 1
        return Segments(starts, stops, states)

    def _starts_of_runs(self, firsts: Array, at_gaps: bool) -> Array:
        found = [firsts[:1]]
        for first in range(0, len(self._states), SCAN_ROWS):
            rows = slice(first, first + SCAN_ROWS + 1)
            states = self._states[rows]
            changed = states[1:] != states[:-1]
            if at_gaps:
                missing = self._is_missing(rows)
                changed |= missing[1:] != missing[:-1]
            within = firsts[slice(*firsts.searchsorted([first + 1, rows.stop]))]
            changed[within - first - 1] = True
            found.append(np.flatnonzero(changed) + first + 1)
        return np.concatenate(found)

    def _is_missing(self, rows: Any) -> Array:
        values, byte_values = self._encoded
        gaps = (
            np.isnan(values[rows]) if byte_values is None else np.isnan(byte_values)[values[rows]]
        )
        return np.asarray(gaps.all(axis=1)) if gaps.ndim == 2 else gaps

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """To NumPy it is its `states`, so that `path == truth` compares each step."""
        return np.array(self.states, dtype, copy=copy)

    def __repr__(self) -> str:
        states = np.array2string(self._states, separator=", ", threshold=30)
        return f"Path(states={states}, log_prob={self.log_prob})"

"""The hidden chain as the kernels run it, which every kind of transitions lowers to.

Its states may outnumber the model's own, as when they also hold the age of a stay. Its moves have
stored weights, or weights from a table that each step's inputs give, or a product of the two.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc.arrays import Array, Floats
from hmmc.transitions.moves import Moves

MOST_STATES, MOST_MOVES = 2**22, 2**26

# Takes beliefs, with the state as their first axis, one step on.
type Advance = Callable[[Floats], Floats]
type Shape = tuple[int, ...]


class Table(NamedTuple):
    """Where each step's weights come from, if they are not stored."""

    kind: Any  # The `Transitions` that computes them.
    shape: Shape  # The states before a move, oldest first, and then the state after it.
    normalized: bool  # Whether each row must sum to 1.
    drivers: NDArray[np.int32] | None = None  # For each stored move: a flat place in it, or -1.
    never_stays: bool = False  # Whether durations say when a state stays, so the table must not.


class Joint:
    """`owners` has the model's own state for each joint state, unless they are the same."""

    is_exact = True  # Whether it stands for the model on all data. See `UnboundedAges`.

    def __init__(
        self,
        start: Floats,
        moves: Moves | None,
        end: Floats | None = None,
        owners: NDArray[np.int32] | None = None,
        table: Table | None = None,
    ) -> None:
        self.start, self.moves, self.end, self.owners, self.table = start, moves, end, owners, table
        self.n_states = len(start)
        self.n_own = self.n_states if owners is None else int(owners.max()) + 1

    @property
    def decoder(self) -> Joint:
        """The chain to find best paths on: it has one path for each of the model's own."""
        return self

    def lifted(self, states: Array, bounds: Array) -> Array:
        """The decoder's one path for a path of the model's own states."""
        return states

    def renumbered(self, order: Array) -> Array:
        """For the model with its state `order[i]` as state i: our number for each joint state."""
        return np.arange(self.n_states).reshape(-1, self.n_own)[:, order].ravel()

    def folded(self, probs: Floats) -> Floats:
        """Sums the last axis from the joint states to the model's own."""
        if self.owners is None:
            return probs
        order = np.argsort(self.owners, kind="stable")
        firsts = np.searchsorted(self.owners[order], np.arange(self.n_own))
        return np.add.reduceat(probs[..., order], firsts, axis=-1)

    def for_kernel(self, rows: Array) -> Array:
        """What the kernels read as inputs, for rows of the table's own."""
        assert self.table is not None
        read: Array = self.table.kind._for_kernel(rows, self.table.shape)
        if (stays := self._stays_in(read)).any():  # The kernels refuse NaN, in rows that they read.
            return np.where(stays.any(axis=1, keepdims=True), np.nan, read)
        return read

    def _stays_in(self, read: Array) -> Array:
        """Which entries of the diagonals should be 0 but are not, if `read` holds the tables."""
        assert self.table is not None
        is_checked = self.table.never_stays and self.table.kind._gives_tables
        return np.asarray(read[:, :: self.n_own + 1] > 0 if is_checked else False)

    def problem_with(self, row: Array) -> str:
        """Why the kernels refused one row of the table's inputs."""
        assert self.table is not None
        if (stays := self._stays_in(self.table.kind._for_kernel(row, self.table.shape))).any():
            state = stays.argmax()
            return f"its transitions[{state}, {state}] must be 0, since durations say when it stays"
        return str(self.table.kind._problem_with(row, self.table.shape, self.table.normalized))

    def advances(self, rows: Array | None) -> Iterator[Advance]:
        """One for each row of the table's inputs, or without end if it reads none."""
        moves, table = self.moves, self.table
        if table is None:
            assert moves is not None
            return repeat(advance_by(moves))
        if moves is None:
            return iter(table.kind._advances(rows, table.shape))
        steps = (np.append(own, 1.0) for own in table.kind._each_table(rows, table.shape))
        weights = (moves.weights * own[table.drivers] for own in steps)
        return (advance_by(moves._replace(weights=own)) for own in weights)


def advance_by(moves: Moves) -> Advance:
    matrix: Any = moves.matrix(moves.weights)
    incoming = matrix.T if moves.sparse_kind is None else matrix.tocsr().T
    return partial(type(incoming).__matmul__, incoming)


def steps_of(bounds: Array) -> Array:
    """How many rows come before each in its sequence."""
    return np.asarray(np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds)))


def require_room(what: str, n_states: int, n_moves: int) -> None:
    if n_states > MOST_STATES or n_moves > MOST_MOVES:
        raise ValueError(
            f"{what} would take {n_states:,} joint states and {n_moves:,} moves, but the limits "
            f"are {MOST_STATES:,} and {MOST_MOVES:,}"
        )


def listed_moves(n_states: int, sources: Array, targets: Array, weights: Floats) -> Moves:
    """From moves that are sorted by source, and then by target."""
    row_starts = np.searchsorted(sources, np.arange(n_states + 1)).astype(np.int64)
    return Moves(n_states, weights, row_starts, targets.astype(np.int32), _as_it_is)


def _as_it_is(matrix: Any) -> Any:
    return matrix

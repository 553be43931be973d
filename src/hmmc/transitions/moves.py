"""Transition weights, dense or sparse, in the one form that the rest of the library reads."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from hmmc._native.engine import MAX_DENSE_STATES, MAX_MOVES, MAX_STATES, MAX_WEIGHT
from hmmc.arrays import Array, Floats, float_array, read_only, require_unit_sums
from hmmc.data.names import Names, by_state


class Moves(NamedTuple):
    """A weight for each move: all N x N by rows, or those of a sparse matrix in CSR order."""

    n_states: int
    weights: Floats
    row_starts: NDArray[np.int64] | None = None
    targets: NDArray[np.int32] | None = None
    sparse_kind: Callable[[Any], Any] | None = None  # Makes the SciPy class that the user gave.

    def pairs(self) -> tuple[Array, Array]:
        """The source and the target of each move."""
        if self.row_starts is None or self.targets is None:
            return np.divmod(np.arange(len(self.weights)), self.n_states)
        return np.repeat(np.arange(self.n_states), np.diff(self.row_starts)), self.targets

    def row_sums(self, values: Floats) -> Floats:
        """Sums one value a move over each source."""
        if self.row_starts is None:
            return values.reshape(self.n_states, -1).sum(axis=1)
        return np.bincount(self.pairs()[0], values, self.n_states).astype(np.float64)

    def diagonal(self) -> Floats:
        """The weight of each state's move to itself."""
        return self.row_sums(self.weights * np.equal(*self.pairs()))

    def square(self, values: Floats) -> Floats:
        """One value a move, as an (N, N) array."""
        if self.row_starts is None:
            return values.reshape(self.n_states, -1)
        matrix = np.zeros((self.n_states, self.n_states))
        matrix[self.pairs()] = values
        return matrix

    def permuted(self, order: Array) -> Any:
        """The matrix of weights, with state `order[i]` as state i."""
        matrix = self.matrix(self.weights)
        if self.sparse_kind is None:
            return matrix[np.ix_(order, order)]
        return self.sparse_kind(matrix.tocsr()[order][:, order])

    def matrix(self, values: Floats) -> Any:
        """One value a move, as the kind of matrix that the user gave."""
        shape = self.n_states, self.n_states
        if self.sparse_kind is None:
            return values.reshape(shape)
        return self.sparse_kind(
            csr_array((values, self.targets, self.row_starts), shape, copy=True)
        )


def is_sparse(matrix: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(matrix))


def in_order(matrix: Any, states: Names) -> Any:
    """A DataFrame, or a dict of dicts, in the order of `states`. Some sparse matrices are dicts."""
    return matrix if is_sparse(matrix) else by_state("transitions", matrix, states)


def read_moves(matrix: Any, normalized: bool, name: str = "transitions") -> Moves:
    """Checks an (N, N) array or SciPy sparse matrix. Duplicate entries add up."""
    moves = matrix if isinstance(matrix, Moves) else _read_matrix(matrix, name)
    _check_weights(moves, normalized, name)
    return moves


def _read_matrix(matrix: Any, name: str) -> Moves:
    shape = getattr(matrix, "shape", ())
    limit = MAX_STATES if is_sparse(matrix) else MAX_DENSE_STATES
    if shape and max(shape) > limit:
        raise ValueError(
            f"{name} has shape {shape}, but the limit is {MAX_DENSE_STATES:,} states "
            f"for an array and {MAX_STATES:,} for a sparse matrix"
        )
    if not is_sparse(matrix):
        matrix = float_array(name, matrix, 2)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"{name} must be square, not of shape {matrix.shape}")
    return _read_sparse(matrix, name) if is_sparse(matrix) else Moves(len(matrix), matrix.ravel())


def _check_weights(moves: Moves, normalized: bool, name: str) -> None:
    good = (moves.weights >= 0) & (moves.weights <= MAX_WEIGHT)
    if not good.all():
        move = np.argmin(good)
        source, target = (states[move] for states in moves.pairs())
        rule = "cannot be negative" if moves.weights[move] < 0 else f"must be at most {MAX_WEIGHT}"
        raise ValueError(f"{name}[{source}, {target}] is {moves.weights[move]}, but {rule}")
    if normalized:
        require_unit_sums(name, moves.row_sums(moves.weights))


def _read_sparse(matrix: Any, name: str) -> Moves:
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    if matrix.nnz > MAX_MOVES:
        raise ValueError(f"{name} has {matrix.nnz:,} entries, but the limit is {MAX_MOVES:,}")
    own = matrix.copy()
    if hasattr(own, "check_format"):
        own.check_format(full_check=True)
    rows = own.astype(np.float64, copy=False).tocsr()
    rows.sum_duplicates()
    return Moves(
        rows.shape[0],
        read_only(rows.data),
        read_only(rows.indptr.astype(np.int64)),
        read_only(rows.indices.astype(np.int32)),
        type(matrix),
    )

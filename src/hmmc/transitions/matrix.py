"""Transitions that are the same at every step: a matrix, and the one row of a mixture."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats, read_only
from hmmc.constraints import SIMPLEX, Constraint, Simplex
from hmmc.counts import Counts
from hmmc.emissions.estimation import ratios
from hmmc.transitions.base import BuiltIn, Learning, Values
from hmmc.transitions.joint import Joint
from hmmc.transitions.moves import Moves, read_moves
from hmmc.transitions.stationary import long_run_shares
from hmmc.transitions.stationary_start import (
    improved_moves,
    require_irreducible,
    start_slopes,
    stationary_start,
)

BLUR, UNEVEN = 0.15, 0.5  # The share of a first guess that is random, and how unevenly it falls.


class Stored(BuiltIn):
    """A kind whose weights need no inputs."""

    _reads_inputs = _has_table = False
    _has_plain_sums = True


class Matrix(Stored):
    """Dense or sparse, and already checked. The model gives back the matrix itself."""

    moves: Moves
    _rows: Floats  # The weights, as `_kind` takes them.
    _kind: Simplex
    n_states: int

    def __init__(self, moves: Moves) -> None:
        self._set(moves=moves, n_states=moves.n_states, _kind=Simplex(moves.row_starts))
        self._set(_rows=self._in_rows(moves.weights))

    @classmethod
    def even(cls, n_states: int) -> Matrix:
        return cls(Moves(n_states, np.full(n_states**2, 1 / n_states)))

    def _arguments(self) -> dict[str, Any]:
        return {"moves": self.moves}

    def permuted(self, order: Array) -> Matrix:
        return Matrix(read_moves(self.moves.permuted(order), normalized=False))

    def _given(self) -> Any:
        return self.moves.matrix(self.moves.weights)

    def _as_changes(self, n_states: int) -> Moves:
        return self.moves

    def _joint(self, start: Floats, end: Floats | None, normalized: bool) -> Joint:
        return Joint(start, self.moves, end)

    def _counted(self, counts: Counts) -> Any:
        return self.moves.matrix(counts.moves)

    def _staying(self) -> Floats:
        return self.moves.diagonal()

    def _leaving_rates(self) -> Floats:
        return self.moves.row_sums(self.moves.weights * np.not_equal(*self.moves.pairs()))

    def _long_run(self, start: Floats) -> Floats:
        return long_run_shares(start, self.moves)

    def _in_rows(self, values: Floats) -> Floats:
        return values.reshape(self.n_states, -1) if self.moves.row_starts is None else values

    def _estimate(self, counts: Floats, pseudocount: Any = 0.0) -> Floats:
        return self._kind.estimate(counts.reshape(self._rows.shape), self._rows, pseudocount)

    def _values(self) -> Values:
        return {"transitions": self._rows}

    def _constraints(self) -> dict[str, Constraint]:
        return {"transitions": self._kind}

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        if "transitions" not in values:
            return self
        n, _, row_starts, targets, sparse_kind = self.moves
        rows, new = read_only(values["transitions"]), object.__new__(type(self))
        moves = Moves(n, rows.ravel(), row_starts, targets, sparse_kind)
        new.__dict__.update(moves=moves, n_states=n, _rows=rows, _kind=self._kind)
        return new

    def _shaped(self, name: str, values: Floats) -> Any:
        return self.moves.matrix(values)

    def _following(self, states: Array, bounds: Array, rng: np.random.Generator) -> Values:
        moves, n = self.moves, self.n_states
        taken = np.delete(states[:-1] * n + states[1:], bounds[1:-1] - 1)
        if moves.row_starts is not None:  # A guessed path may make moves that are not stored.
            keys = np.ravel_multi_index(moves.pairs(), (n, n))
            places = np.searchsorted(keys, taken).clip(max=len(keys) - 1)
            taken = places[keys[places] == taken]
        seen = self._estimate(np.bincount(taken, minlength=len(moves.weights)).astype(np.float64))
        noise = self._estimate(rng.exponential(size=len(moves.weights)) ** UNEVEN)
        return {"transitions": (1 - BLUR) * seen + BLUR * noise}

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        extra = learning.pseudocounts.get("transitions", 0.0)
        if not learning.is_stationary:
            return ({"transitions": self._estimate(counts.moves, extra)},)
        taken = (self._in_rows(counts.moves) + extra).ravel().clip(0)
        return ({"transitions": self._in_rows(improved_moves(self.moves, taken, counts.start))},)

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values:
        moves = self.moves
        slopes = ratios(counts.moves, moves.weights)
        if is_stationary:
            slopes += start_slopes(moves, counts.start)
        return {"transitions": self._in_rows(slopes)}

    def _require_stationary_start(self) -> None:
        require_irreducible(self.moves)

    def _stationary_start(self) -> Floats:
        return stationary_start(self.moves)


class Memoryless(Stored):
    """Every step draws its state from `weights`, the first step too."""

    weights: Floats
    n_states: int
    _has_start = False

    def __init__(self, weights: Floats) -> None:
        self._set(weights=read_only(weights), n_states=len(weights))

    def _arguments(self) -> dict[str, Any]:
        return {"weights": self.weights}

    def permuted(self, order: Array) -> Memoryless:
        return Memoryless(self.weights[order])

    def _given(self) -> Any:
        raise AttributeError("a Mixture has weights in place of transitions")

    def _joint(self, start: Floats, end: Floats | None, normalized: bool) -> Joint:
        return Joint(self.weights, Moves(self.n_states, np.tile(self.weights, self.n_states)))

    def _long_run(self, start: Floats) -> Floats:
        return self.weights / self.weights.sum()

    def _names(self) -> tuple[str, ...]:
        return ("weights",)

    def _values(self) -> Values:
        return {"weights": self.weights}

    def _constraints(self) -> dict[str, Constraint]:
        return {"weights": SIMPLEX}

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        return type(self)(values["weights"]) if "weights" in values else self

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        extra = learning.pseudocounts.get("weights", 0.0)
        return ({"weights": SIMPLEX.estimate(counts.occupancy, self.weights, extra)},)

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values:
        return {"weights": ratios(counts.occupancy, self.weights)}

    def _require_stationary_start(self) -> None:
        """Its start is always so."""

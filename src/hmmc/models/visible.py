"""The visible Markov chain: an HMM in which each state emits its own name."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc.arrays import Floats, probability_rows, require_shape, whole_number
from hmmc.data import Encoded, Sequences
from hmmc.data.table import floats_of
from hmmc.emissions import Categorical, Emissions
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.ordering import read_order
from hmmc.models.hmm import read_names
from hmmc.models.variant import Variant
from hmmc.transitions.moves import Moves, read_moves

MOST_VISIBLE = 4096
MOST_SEARCHED = 16  # States up to which the kernels are left to find the one path.


class CountedChain(Chain):
    """Scores and counts by looking moves up, unless a step is missing, unknown or impossible."""

    def _along(self, sequences: Sequences, encoded: Encoded, weights: Floats | None) -> Any:
        x, n = floats_of(encoded).ravel(), self.n_states
        if not ((x >= 0) & (x < n) & (x == np.floor(x))).all():
            return None
        path, bounds = x.astype(np.int64), sequences.bounds
        firsts, numbers = path[bounds[:-1]], np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        later = np.flatnonzero(numbers[1:] == numbers[:-1]) + 1
        taken = path[later - 1] * n + path[later]
        if self.moves.row_starts is not None:
            keys = np.ravel_multi_index(self.moves.pairs(), (n, n))
            wanted, taken = taken, np.searchsorted(keys, taken).clip(max=len(keys) - 1)
            if (keys[taken] != wanted).any():
                return None
        probs = np.empty(len(path))
        probs[bounds[:-1]], probs[later] = self.start[firsts], self.moves.weights[taken]
        if not probs.all():
            return None
        shares = np.ones(len(path)) if weights is None else weights[numbers]
        return Counts(
            np.bincount(firsts, shares[bounds[:-1]], n).astype(np.float64),
            np.bincount(taken, shares[later], len(self.moves.weights)).astype(np.float64),
            np.bincount(path, shares, n).astype(np.float64),
            [],
            np.add.reduceat(np.log(probs), bounds[:-1]),
        )

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        statistics: bool = False,
    ) -> Counts:
        counts: Counts | None = self._along(sequences, encoded, weights)
        return counts or super().count(sequences, encoded, threads, weights, statistics)

    def run(
        self, algorithm: int, sequences: Sequences, encoded: Encoded, *job: Any, **named: Any
    ) -> Any:
        counts = self._along(sequences, encoded, None) if algorithm == engine.SCORE else None
        if counts is None:
            return super().run(algorithm, sequences, encoded, *job, **named)
        scores = counts.log_likelihoods
        return float(scores[0]) if sequences.lengths is None else scores


class MarkovChain(Variant):
    """The observations are the states themselves, or None if missing. The methods are `HMM`'s.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), dense or sparse, with row = from.
        states: A name for each state. Without it, observations are the integers 0 to N - 1.
    """

    start: Floats
    _moves: Moves

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        *,
        states: Iterable[Any] | None = None,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        self._set(start=probability_rows("start", start, 1), _moves=read_moves(transitions, True))
        n = whole_number("the number of states", self._moves.n_states, 1, MOST_VISIBLE)
        require_shape("start", self.start, (n,), "to match transitions")
        names = read_names(states, n)
        self._set_parts(n, Categorical(np.eye(n), names), names, feature_names)

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._moves.matrix(self._moves.weights)

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions")

    def _lowered(self, emissions: Emissions) -> Chain:
        is_counted = emissions is self.emissions and self.n_states > MOST_SEARCHED
        return (CountedChain if is_counted else Chain)(self.start, self._moves, emissions)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` as state i. Unnamed states keep their old
        numbers as names, since those are what is observed."""
        order = read_order(order, self.n_states, self.states)
        names = [(self.states or range(self.n_states))[state] for state in order]
        return self.replace(
            start=self.start[order], transitions=self._moves.permuted(order), states=names
        )

    def expected_stay(self) -> Floats:
        """(N,): the mean number of consecutive steps in each state. Infinite if it never leaves."""
        moves = self._moves
        with np.errstate(divide="ignore"):
            return 1 / moves.row_sums(moves.weights * np.not_equal(*moves.pairs()))

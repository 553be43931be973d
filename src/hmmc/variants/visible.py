"""The visible Markov chain: an HMM in which each state emits its own name."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, probability_rows, require_shape, whole_number
from hmmc.chain import Chain
from hmmc.emissions import Categorical, Emissions
from hmmc.hmm import read_names
from hmmc.ordering import read_order
from hmmc.transitions import Moves, read_moves
from hmmc.value import given
from hmmc.variants.base import Variant

MOST_VISIBLE = 4096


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
        self, start: ArrayLike, transitions: Any, *, states: Iterable[Any] | None = None
    ) -> None:
        self._set(start=probability_rows("start", start, 1), _moves=read_moves(transitions, True))
        n = whole_number("the number of states", self._moves.n_states, 1, MOST_VISIBLE)
        require_shape("start", self.start, (n,), "to match transitions")
        names = read_names(states, n)
        self._set_parts(n, Categorical(np.eye(n), names), names)

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._moves.matrix(self._moves.weights)

    def _arguments(self) -> dict[str, Any]:
        return given(start=self.start, transitions=self.transitions, states=self.states)

    def _lowered(self, emissions: Emissions) -> Chain:
        return Chain(self.start, self._moves, emissions)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` as state i. Unnamed states keep their old
        numbers as names, since those are what is observed."""
        order = read_order(order, self.n_states, self.states)
        names = [(self.states or range(self.n_states))[state] for state in order]
        return type(self)(self.start[order], self._moves.permuted(order), states=names)

    def expected_stay(self) -> Floats:
        """(N,): the mean number of consecutive steps in each state. Infinite if it never leaves."""
        moves = self._moves
        with np.errstate(divide="ignore"):
            return 1 / moves.row_sums(moves.weights * np.not_equal(*moves.pairs()))

"""The visible Markov chain: an HMM in which each state emits its own name."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, whole_number
from hmmc.emissions import Categorical
from hmmc.inference.chain import Chain
from hmmc.inference.ordering import read_order
from hmmc.inference.visible import VisibleChain
from hmmc.models.arguments import read_chain, read_names, require_names
from hmmc.models.base import Model

MOST_VISIBLE = 4096
MOST_SEARCHED = 16  # States up to which the kernels are left to find the one path.


class MarkovChain(Model):
    """The observations are the states themselves, or None if missing. The methods are `HMM`'s.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), dense or sparse, with row = from. Or any kind of `Transitions`.
        states: A name for each state. Without it, observations are the integers 0 to N - 1.
        feature_names: As for `HMM`.
    """

    _learns_emissions = False

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        *,
        states: Iterable[Any] | None = None,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        names = read_names(states, transitions)
        first, part = read_chain(start, transitions, names, True)
        n = whole_number("the number of states", len(first), 1, MOST_VISIBLE)
        require_names(names, n)
        self._set_parts(first, part, Categorical(np.eye(n), names), names, feature_names)

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions")

    def _lowered(self) -> Chain:
        is_counted = self.n_states > MOST_SEARCHED
        return (VisibleChain if is_counted else Chain)(self._joint(), self.emissions)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` as state i. Unnamed states keep their old
        numbers as names, since those are what is observed."""
        order = read_order(order, self.n_states, self.states)
        names = [(self.states or range(self.n_states))[state] for state in order]
        return super().reorder(order).replace(states=names)

    def expected_stay(self) -> Floats:
        """(N,): the mean length of a stay in each state. Infinite if it never leaves.

        It is in steps, or for `RateTransitions` in their unit of time.
        """
        with np.errstate(divide="ignore"):
            return 1 / self._transitions._leaving_rates()

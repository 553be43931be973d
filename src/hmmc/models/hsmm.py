"""The hidden semi-Markov model."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats
from hmmc.emissions import Emissions
from hmmc.inference.chain import Chain, Counts
from hmmc.models.ages import AgeChain, absorbing_states, split_moves
from hmmc.models.durations import DurationFamily, Durations, DurationTable
from hmmc.models.hmm import read_end, read_start, require_normalized
from hmmc.models.unbounded import UnboundedChain
from hmmc.models.variant import Variant
from hmmc.transitions.moves import Moves, read_moves
from hmmc.transitions.stationary import long_run_shares


class HSMM(Variant):
    """A hidden semi-Markov model: each stay in a state lasts for a time of its own distribution.

    The first stay begins at step 0, and the last may outlast the data. The methods are `HMM`'s.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), dense or sparse, with a zero diagonal: where a stay leads once it ends.
            A state whose only move is to itself is never left, whatever its durations.
        emissions: Any family.
        durations: (N, longest), with column d for a stay of d + 1 steps; or `PoissonDurations` or
            `NegativeBinomialDurations`.
        states: A name for each state.
        end: As for `HMM`; so too `normalized`, which does not apply to the durations.
    """

    start: Floats
    _moves: Moves
    _stays: Durations
    _chain: AgeChain

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emissions: Emissions,
        durations: ArrayLike | Durations,
        *,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        normalized: bool = True,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        moves = read_moves(transitions, normalized)
        n, (sources, targets) = moves.n_states, moves.pairs()
        is_other = (sources != targets) | (np.abs(moves.weights - 1) > 1e-6)
        is_bad = absorbing_states(moves) & (moves.row_sums(moves.weights * is_other) > 0)
        if is_bad.any():
            state = is_bad.argmax()
            raise ValueError(
                f"transitions[{state}, {state}] must be 0, since durations say how long a state "
                "stays; or 1 and alone in its row, for a state that is never left"
            )
        start = read_start(start, n, normalized)
        stays = durations if isinstance(durations, Durations) else DurationTable(durations)
        if not stays._parts:
            raise ValueError("durations has no parameters: give it some, or pass it to hmmc.fit")
        if (found := len(next(iter(stays._parts.values())))) != n:
            raise ValueError(f"durations has {found} states, but transitions has {n}")
        self._set(start=start, _moves=moves, _stays=stays)
        self._set(end=read_end(end, n), normalized=bool(normalized))
        self._set_parts(n, emissions, states, feature_names)

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._moves.matrix(self._moves.weights)

    @property
    def durations(self) -> Any:
        """The table or the family."""
        return self._stays.probs if isinstance(self._stays, DurationTable) else self._stays

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions", "emissions", "durations")

    def _lowered(self, emissions: Emissions) -> Chain:
        stays = self._stays
        if isinstance(stays, DurationFamily) and stays.exact_to is None:
            return UnboundedChain(self.start, self._moves, stays, emissions, self.end)
        return AgeChain(self.start, self._moves, stays._hazards, emissions, self.end)

    def _transition_counts(self, counts: Counts) -> Any:
        return self._moves.matrix(split_moves(self._moves, counts)[0])

    def _permuted(self, order: Array) -> dict[str, Any]:
        return {
            "start": self.start[order],
            "transitions": self._moves.permuted(order),
            "durations": self._stays._reordered(order),
        }

    def bounded(self, exact_to: int | None = None) -> Self:
        """This model with an `exact_to` for its durations, as streams and C need.

        By default the stays that it approximates have a probability below 1e-18.
        """
        stays, chain = self._stays, self._chain
        if exact_to is None and isinstance(chain, UnboundedChain):
            exact_to = chain.usual if chain.is_ample else chain.refuse_long_stays()
        if exact_to is None or not isinstance(stays, DurationFamily):
            return self
        return self.replace(durations=stays.replace(exact_to=exact_to))

    @property
    def _can_walk(self) -> bool:
        chain = self._chain
        return super()._can_walk and (not isinstance(chain, UnboundedChain) or chain.is_ample)

    def expected_stay(self) -> Floats:
        """(N,): the mean number of steps in a stay. Infinite for a state that is never left."""
        return np.where(self._chain.is_left, self._stays._mean(), np.inf)

    def stationary(self) -> Floats:
        """The long-run share of steps in each state; from `start`, if that matters."""
        require_normalized(self.normalized)
        leaving = self._moves.weights / self._stays._mean()[self._moves.pairs()[0]]
        return long_run_shares(self.start, self._moves._replace(weights=leaving))

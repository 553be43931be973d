"""The hidden semi-Markov model, as a chain over a state and the age of its stay.

Joint state `age * N + i` is a stay in i that has this age and will go on; age 0 stands for a stay's
last step, whatever its age. Only those N lead to other states, so there are O(N^2 + N x ages)
moves, on few diagonals. The oldest age loops to itself, for stays without a bound.

At a sequence's end that chain has two paths for one of the user's: the stay ends, or goes on.
So paths are decoded on a twin in which an age claims only to have been reached, and in which no
sequence ends at age 0.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, probability_rows, require_shape
from hmmc.chains.chain import Chain, Counts
from hmmc.chains.expanded import ExpandedChain, listed_moves, require_room
from hmmc.emissions import Emissions
from hmmc.transitions.moves import Moves, read_moves
from hmmc.transitions.stationary import long_run_shares
from hmmc.value import given
from hmmc.variants.base import Variant
from hmmc.variants.durations import ByAge, Durations, DurationTable


class AgeChain(ExpandedChain):
    def __init__(self, start: Floats, changes: Moves, hazards: ByAge, emissions: Emissions) -> None:
        self.first, self.changes, self.hazards = start, changes, hazards
        n, oldest = hazards.ends.shape
        self.next_age = np.minimum(np.arange(1, oldest + 1), oldest - 1)  # A column, for each age.
        (left, entered), aged = changes.pairs(), np.arange(n, n * (oldest + 1))
        older = np.where(aged < n * oldest, aged + n, aged)
        sources = np.concatenate([left, left, aged, aged])
        targets = np.concatenate([entered, entered + n, aged % n, older])
        self.order = np.argsort(sources, kind="stable")
        self.pairs = sources[self.order], targets[self.order]
        ends, goes_on = hazards
        weights = self._weighted(goes_on[:, 0], ends[:, self.next_age], goes_on[:, self.next_age])
        owners = np.tile(np.arange(n, dtype=np.int32), oldest + 1)
        super().__init__(*weights, emissions, None, owners)

    def _weighted(self, entering: Floats, ending: Floats, ageing: Floats) -> tuple[Floats, Moves]:
        """The start and the moves, from the weights into age 1 and out of each age."""
        entries = self.hazards.ends[:, 0], entering
        changes = [self.changes.weights * entry[self.changes.pairs()[1]] for entry in entries]
        weights = np.concatenate([*changes, ending.T.ravel(), ageing.T.ravel()])
        start = np.zeros(ending.size + len(entering))
        start[: 2 * len(entering)] = (self.first * entries).ravel()
        return start, listed_moves(len(start), *self.pairs, weights[self.order])

    @cached_property
    def decoder(self) -> Chain:
        ends, goes_on = self.hazards
        weights = self._weighted(np.ones(self.n_own), goes_on * ends[:, self.next_age], goes_on)
        end = (np.arange(self.n_states) >= self.n_own).astype(np.float64)
        return Chain(*weights, self.emissions, end, self.owners)

    def lifted(self, states: Array, steps: Array) -> Array:
        rows, is_change = np.arange(len(states)), np.append(False, states[1:] != states[:-1])
        firsts = np.maximum.accumulate(np.where(is_change | (steps == 0), rows, 0))
        ages = np.minimum(rows - firsts + 1, len(self.next_age))
        ages[np.flatnonzero(is_change & (steps > 0)) - 1] = 0
        return np.asarray(ages * self.n_own + states)

    def split(self, counts: Counts) -> tuple[Floats, ByAge]:
        """The counts of the changes of state, and of what stays did at each age."""
        n, n_changes = self.n_own, len(self.changes.weights)
        moves = np.empty_like(counts.moves)
        moves[self.order] = counts.moves
        changes = moves[: 2 * n_changes].reshape(2, -1)
        by_age = np.zeros((2, n, len(self.next_age) + 1))
        by_age[:, :, 1:] = moves[2 * n_changes :].reshape(2, -1, n).transpose(0, 2, 1)
        by_age[:, :, 0] = [np.bincount(self.changes.pairs()[1], own, n) for own in changes]
        by_age[:, :, 0] += counts.start[: 2 * n].reshape(2, n)
        by_age[:, :, -2] += by_age[:, :, -1]
        return changes.sum(axis=0), ByAge(*by_age[:, :, :-1])


class HSMM(Variant):
    """A hidden semi-Markov model: each stay in a state lasts for a time of its own distribution.

    The first stay begins at step 0, and the last may outlast the data. The methods are `HMM`'s.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), dense or sparse, with a zero diagonal: where a stay leads once it ends.
        emissions: Any family.
        durations: (N, longest), with column d for a stay of d + 1 steps; or `PoissonDurations` or
            `NegativeBinomialDurations`.
        states: A name for each state.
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
    ) -> None:
        moves = read_moves(transitions, True)
        n, (sources, targets) = moves.n_states, moves.pairs()
        staying = sources[(sources == targets) & (moves.weights > 0)]
        if len(staying):
            raise ValueError(
                f"transitions[{staying[0]}, {staying[0]}] must be 0: durations say how long a "
                "state stays"
            )
        start = probability_rows("start", start, 1)
        require_shape("start", start, (n,), "to match transitions")
        stays = durations if isinstance(durations, Durations) else DurationTable(durations)
        if not stays._parts:
            raise ValueError("durations has no parameters: give it some, or pass it to hmmc.fit")
        if (found := len(next(iter(stays._parts.values())))) != n:
            raise ValueError(f"durations has {found} states, but transitions has {n}")
        require_room("the durations", n * (stays.n_ages + 1), 2 * (len(sources) + n * stays.n_ages))
        self._set(start=start, _moves=moves, _stays=stays)
        self._set_parts(n, emissions, states)

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._moves.matrix(self._moves.weights)

    @property
    def durations(self) -> Any:
        """The table or the family."""
        return self._stays.probs if isinstance(self._stays, DurationTable) else self._stays

    def _arguments(self) -> dict[str, Any]:
        names = "start", "transitions", "emissions", "durations", "states"
        return given(**{name: getattr(self, name) for name in names})

    def _lowered(self, emissions: Emissions) -> Chain:
        return AgeChain(self.start, self._moves, self._stays._hazards, emissions)

    def _transition_counts(self, counts: Counts) -> Any:
        return self._moves.matrix(self._chain.split(counts)[0])

    def _permuted(self, order: Array) -> dict[str, Any]:
        return {
            "start": self.start[order],
            "transitions": self._moves.permuted(order),
            "durations": self._stays._reordered(order),
        }

    def expected_stay(self) -> Floats:
        """(N,): the mean number of steps in a stay."""
        return self._stays._mean()

    def stationary(self) -> Floats:
        """The long-run share of steps in each state; from `start`, if that matters."""
        leaving = self._moves.weights / self.expected_stay()[self._moves.pairs()[0]]
        return long_run_shares(self.start, self._moves._replace(weights=leaving))

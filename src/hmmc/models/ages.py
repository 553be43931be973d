"""A hidden semi-Markov model as a chain over a state and the age of its stay.

Joint state `age * N + i` is a stay in i that has this age and will go on; age 0 stands for a stay's
last step, whatever its age. Only those N lead to other states, so there are O(N^2 + N x ages)
moves, on few diagonals. The oldest age loops to itself, for stays without a bound.

At a sequence's end that chain has two paths for one of the user's: the stay ends, or goes on.
So paths are decoded on a twin in which an age claims only to have been reached, and in which no
sequence ends at age 0.
"""

from functools import cached_property

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions import Emissions
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.expanded import ExpandedChain, listed_moves, require_room
from hmmc.models.durations import ByAge
from hmmc.transitions.moves import Moves


def absorbing_states(changes: Moves) -> Array:
    """Which states lead back to themselves, and so are never left."""
    return changes.diagonal() > 0


def split_moves(changes: Moves, counts: Counts) -> tuple[Floats, ByAge]:
    """An `AgeChain`'s counts of the changes of state, and of what stays did at each age."""
    n, n_changes = changes.n_states, len(changes.weights)
    left, entered = changes.pairs()
    taken = np.empty(2 * n_changes)
    taken[np.argsort(np.tile(left, 2), kind="stable")] = counts.moves[: 2 * n_changes]
    by_age = np.zeros((2, n, len(counts.start) // n))
    by_age[:, :, 1:] = counts.moves[2 * n_changes :].reshape(-1, n, 2).T
    by_age[:, :, 0] = [np.bincount(entered, own, n) for own in taken.reshape(2, -1)]
    by_age[:, :, 0] += counts.start[: 2 * n].reshape(2, n)
    by_age[:, :, -2] += by_age[:, :, -1]
    return taken.reshape(2, -1).sum(axis=0), ByAge(*by_age[:, :, :-1])


class AgeChain(ExpandedChain):
    def __init__(
        self,
        start: Floats,
        changes: Moves,
        hazards: ByAge,
        emissions: Emissions,
        end: Floats | None,
    ) -> None:
        n, oldest = hazards.ends.shape
        require_room("the durations", n * (oldest + 1), 2 * (len(changes.weights) + n * oldest))
        self.is_left = ~absorbing_states(changes)
        if not self.is_left.all():
            is_left = self.is_left[:, None]
            hazards = ByAge(hazards.ends * is_left, np.where(is_left, hazards.goes_on, 1.0))
        self.first, self.changes, self.hazards, self.last = start, changes, hazards, end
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
        super().__init__(*weights, emissions, None if end is None else end[owners], owners)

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
        end *= 1 if self.end is None else self.end
        return Chain(*weights, self.emissions, end, self.owners)

    def folded(self, probs: Floats) -> Floats:
        return np.asarray(probs.reshape(*probs.shape[:-1], -1, self.n_own).sum(axis=-2))

    def lifted(self, states: Array, steps: Array) -> Array:
        rows, is_change = np.arange(len(states)), np.append(False, states[1:] != states[:-1])
        firsts = np.maximum.accumulate(np.where(is_change | (steps == 0), rows, 0))
        ages = np.minimum(rows - firsts + 1, len(self.next_age))
        ages[np.flatnonzero(is_change & (steps > 0)) - 1] = 0
        return np.asarray(ages * self.n_own + states)

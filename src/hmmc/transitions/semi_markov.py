"""Transitions with durations, which lower to a chain over a state and the age of its stay.

Joint state `age * N + i` is a stay in i that has this age and will go on; age 0 stands for a stay's
last step, whatever its age. Only those N lead to other states, so there are O(N^2 + N x ages)
moves, on few diagonals. The oldest age loops to itself, for stays without a bound.

At a sequence's end that chain has two paths for one of the user's: the stay ends, or goes on.
So paths are decoded on a twin in which an age claims only to have been reached, and in which no
sequence ends at age 0.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import Constraint, Entries
from hmmc.counts import Counts
from hmmc.transitions.base import Learning, Transitions, Values, visit_of
from hmmc.transitions.compound import Compound
from hmmc.transitions.durations import MOST_AGES, ByAge, DurationFamily, Durations
from hmmc.transitions.joint import MOST_STATES, Joint, Table, listed_moves, require_room, steps_of
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import Moves
from hmmc.transitions.stationary import long_run_shares

UNUSUAL = 1e-18  # The first chain to try for stays without a bound holds all but this share.


class Changes(NamedTuple):
    """All of a semi-Markov chain but its durations."""

    start: Floats
    moves: Moves  # Where a stay leads; with a table, weights that multiply its own.
    end: Floats | None
    table: Table | None


def states_left(changes: Moves) -> Array:
    """All but those that lead back to themselves, and so are never left."""
    return changes.diagonal() == 0


def split_moves(changes: Moves, counts: Counts) -> tuple[Floats, ByAge]:
    """From counts over `Ages`: those of the changes of state, and of what stays did at each age."""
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


class Ages(Joint):
    moves: Moves

    def __init__(self, changes: Changes, hazards: ByAge) -> None:
        (n, oldest), n_changes = hazards.ends.shape, len(changes.moves.weights)
        require_room("the durations", n * (oldest + 1), 2 * (n_changes + n * oldest))
        self.is_left = states_left(changes.moves)
        if not self.is_left.all():
            is_left = self.is_left[:, None]
            hazards = ByAge(hazards.ends * is_left, np.where(is_left, hazards.goes_on, 1.0))
        self.changes, self.hazards, self.n_ages = changes, hazards, oldest
        self.next_age = np.minimum(np.arange(1, oldest + 1), oldest - 1)  # A column, for each age.
        (left, entered), aged = changes.moves.pairs(), np.arange(n, n * (oldest + 1))
        older = np.where(aged < n * oldest, aged + n, aged)
        sources = np.concatenate([left, left, aged, aged])
        targets = np.concatenate([entered, entered + n, aged % n, older])
        self.order = np.argsort(sources, kind="stable")
        self.pairs = sources[self.order], targets[self.order]
        ends, goes_on = hazards
        weights = self._weighted(goes_on[:, 0], ends[:, self.next_age], goes_on[:, self.next_age])
        owners, table = np.tile(np.arange(n, dtype=np.int32), oldest + 1), changes.table
        if table is not None:
            drivers = np.append(np.tile(left * n + entered, 2), np.full(2 * len(aged), -1))
            table = table._replace(drivers=drivers[self.order].astype(np.int32))
        end = None if changes.end is None else changes.end[owners]
        super().__init__(*weights, end, owners, table)

    def _weighted(self, entering: Floats, ending: Floats, ageing: Floats) -> tuple[Floats, Moves]:
        """The start and the moves, from the weights into age 1 and out of each age."""
        entries, moves = (self.hazards.ends[:, 0], entering), self.changes.moves
        changes = [moves.weights * entry[moves.pairs()[1]] for entry in entries]
        weights = np.concatenate([*changes, ending.T.ravel(), ageing.T.ravel()])
        start = np.zeros(ending.size + len(entering))
        start[: 2 * len(entering)] = (self.changes.start * entries).ravel()
        return start, listed_moves(len(start), *self.pairs, weights[self.order])

    @cached_property
    def decoder(self) -> Joint:
        ends, goes_on = self.hazards
        weights = self._weighted(np.ones(self.n_own), goes_on * ends[:, self.next_age], goes_on)
        end = (np.arange(self.n_states) >= self.n_own).astype(np.float64)
        end *= 1 if self.end is None else self.end
        return Joint(*weights, end, self.owners, self.table)

    def folded(self, probs: Floats) -> Floats:
        return np.asarray(probs.reshape(*probs.shape[:-1], -1, self.n_own).sum(axis=-2))

    def lifted(self, states: Array, bounds: Array) -> Array:
        rows, is_change = np.arange(len(states)), np.append(False, states[1:] != states[:-1])
        steps = steps_of(bounds)
        firsts = np.maximum.accumulate(np.where(is_change | (steps == 0), rows, 0))
        ages = np.minimum(rows - firsts + 1, self.n_ages)
        ages[np.flatnonzero(is_change & (steps > 0)) - 1] = 0
        return np.asarray(ages * self.n_own + states, np.int32)


class UnboundedAges(Ages):
    """The first of the chains that stand for stays without a bound: see inference/unbounded.py."""

    def __init__(self, changes: Changes, family: DurationFamily) -> None:
        self.family = family
        self.most = min(MOST_AGES, MOST_STATES // len(changes.start) - 1)
        ample = family._ages_for(UNUSUAL, states_left(changes.moves))
        self.is_exact = ample <= self.most  # But for stays too rare to be drawn.
        super().__init__(changes, family._bounding(min(ample, self.most)))


class SemiMarkov(Compound):
    """`inner` says where a stay leads once it ends, and `stays` how long it lasts."""

    stays: Durations

    def __init__(self, inner: Transitions, n_states: int, stays: Durations) -> None:
        self._set(inner=inner, n_states=n_states, stays=stays)

    def _arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, "n_states": self.n_states, "stays": self.stays}

    @property
    def changes(self) -> Moves:
        return self.inner._as_changes(self.n_states)

    def permuted(self, order: Array) -> Self:
        return super().permuted(order)._with(stays=self.stays._reordered(order))

    def _joint(self, start: Floats, end: Floats | None, normalized: bool) -> Joint:
        shape = self.n_states, self.n_states
        is_stored = isinstance(self.inner, Matrix)
        table = None if is_stored else Table(self.inner, shape, normalized, never_stays=True)
        changes = Changes(start, self.changes, end, table)
        if isinstance(self.stays, DurationFamily) and self.stays.exact_to is None:
            return UnboundedAges(changes, self.stays)
        return Ages(changes, self.stays._hazards)

    def _counted(self, counts: Counts) -> Any:
        return self.changes.matrix(split_moves(self.changes, counts)[0])

    def _long_run(self, start: Floats) -> Floats:
        if not isinstance(self.inner, Matrix):
            return super()._long_run(start)
        leaving = self.changes.weights / self.stays._mean()[self.changes.pairs()[0]]
        return long_run_shares(start, self.changes._replace(weights=leaving))

    def _names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.inner._names(), "durations", *self.stays._kinds()]))

    def _values(self) -> Values:
        return self.inner._values() | self.stays._parts

    def _constraints(self) -> dict[str, Constraint]:
        """The durations of a state that is never left play no part."""
        kinds, is_left = self.stays._kinds(), states_left(self.changes)
        if not is_left.all():
            kinds = {name: Entries(kind, is_left) for name, kind in kinds.items()}
        return self.inner._constraints() | (kinds if is_left.any() else {})

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        return self._with(inner=self.inner._with_values(values), stays=self.stays._with(values))

    def _start_counts(self, start: Floats, counts: Counts) -> Floats:
        return np.asarray(counts.start.reshape(-1, self.n_states).sum(axis=0))

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values | None:
        taken, by_age = split_moves(self.changes, counts)
        own = counts._replace(start=self._start_counts(counts.start, counts), moves=taken)
        slopes = self.inner._slopes(own, is_stationary)
        return slopes and slopes | self.stays._slopes(by_age)

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        changes, old = self.changes, self.stays._parts
        taken, by_age = split_moves(changes, counts)
        held, stays = frozenset(old.keys() - learning.free.keys()), {}
        if len(held) < len(old):
            stays = self.stays._updated(by_age, held, learning.pseudocounts.get("durations", 0.0))
            for name, value in stays.items():
                np.copyto(value.T, old[name].T, where=~states_left(changes))
        free = {name: kind for name, kind in learning.free.items() if name not in old}
        if not free:
            return (stays,)
        own = counts._replace(start=self._start_counts(counts.start, counts), moves=taken)
        return (new | stays for new in self.inner._updates(own, learning._replace(free=free)))

    def _one_visit(self, joint: Joint) -> Counts:
        assert isinstance(joint, Ages)
        lasting = np.append(np.ones(self.n_states), joint.hazards.goes_on.cumprod(axis=1).T)
        return visit_of(joint, joint.moves.weights * lasting[joint.moves.pairs()[0]])

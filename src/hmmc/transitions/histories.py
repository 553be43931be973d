"""Transitions of order k, which lower to a chain over the last k states.

Shorter histories, for the first steps, come first. A history is numbered with its newest state
as the leading digit, which keeps `HMM`'s rule for ties.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats, read_only
from hmmc.constraints import SIMPLEX, Constraint
from hmmc.counts import Counts
from hmmc.emissions.estimation import ratios
from hmmc.transitions.base import Learning, Transitions, Values, along_every_axis
from hmmc.transitions.compound import Compound
from hmmc.transitions.joint import Joint, Table, listed_moves, require_room, steps_of
from hmmc.transitions.matrix import Stored
from hmmc.transitions.moves import Moves
from hmmc.transitions.stationary import MOST_ELIMINATED, long_run_shares
from hmmc.transitions.stationary_start import (
    improved_moves,
    require_irreducible,
    stationary_start,
)

MOST_ORDER = 20


class Histories(Joint):
    """`transitions` has k + 1 axes, or is the `Table` that gives them at each step."""

    def __init__(self, start: Floats, transitions: Floats | Table, end: Floats | None) -> None:
        n, self.order = len(start), start.ndim
        first, *later = conditionals(start)
        sizes, self.firsts = n ** np.arange(1, self.order + 1), _firsts(n, self.order)
        count = int(self.firsts[-1])
        targets = [
            self.firsts[level + 1] + np.arange(size)[:, None] + size * np.arange(n)
            for level, size in enumerate(sizes[:-1])
        ]
        targets.append(
            self.firsts[-2] + np.arange(sizes[-1])[:, None] // n + sizes[-1] // n * np.arange(n)
        )
        table = None
        if isinstance(transitions, Table):
            places = np.arange(start.size * n, dtype=np.int32).reshape(transitions.shape)
            openings = count * n - places.size
            drivers = np.pad(_newest_first(places).ravel(), (openings, 0), constant_values=-1)
            table, transitions = transitions._replace(drivers=drivers), np.ones(places.shape)
        weights = np.concatenate([_newest_first(own).ravel() for own in (*later, transitions)])
        moves = listed_moves(count, np.arange(count).repeat(n), np.vstack(targets).ravel(), weights)
        owners = np.concatenate([np.arange(n, dtype=np.int32).repeat(size // n) for size in sizes])
        last = None if end is None else end[owners]
        super().__init__(np.pad(first, (0, count - n)), moves, last, owners, table)

    def renumbered(self, order: Array) -> Array:
        levels = np.split(np.arange(self.n_states), self.firsts[1:-1])
        shaped = (own.reshape((self.n_own,) * k) for k, own in enumerate(levels, 1))
        return np.concatenate([along_every_axis(own, order).ravel() for own in shaped])

    def lifted(self, states: Array, bounds: Array) -> Array:
        numbers, steps = states.astype(np.int64), steps_of(bounds)
        for back in range(1, self.order):
            numbers = np.where(steps >= back, numbers * self.n_own + np.roll(states, back), numbers)
        return np.asarray(numbers + self.firsts[np.minimum(steps, self.order - 1)], np.int32)


class Tensor(Stored):
    """Constant probabilities with k + 1 axes, already checked."""

    probs: Floats
    n_states: int

    def __init__(self, probs: Floats) -> None:
        self._set(probs=read_only(probs), n_states=len(probs))

    def _arguments(self) -> dict[str, Any]:
        return {"probs": self.probs}

    def permuted(self, order: Array) -> Tensor:
        return Tensor(along_every_axis(self.probs, order))

    def _given(self) -> Any:
        return self.probs

    def _values(self) -> Values:
        return {"transitions": self.probs}

    def _constraints(self) -> dict[str, Constraint]:
        return {"transitions": SIMPLEX}

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        return self._with(probs=values["transitions"]) if "transitions" in values else self

    @cached_property
    def _recurring(self) -> tuple[Array, Array, Moves]:
        """The runs of k states that recur, the entries of `probs` that join them, and those as
        moves. The copies that a fit makes share them, since they share their zeros."""
        n, size, allowed = self.n_states, self.probs[0].size, self.probs > 0
        if size > MOST_ELIMINATED:
            raise ValueError(
                f'start="stationary" takes at most {MOST_ELIMINATED:,} runs of '
                f"{allowed.ndim - 1} states, not {size:,}"
            )
        entries = np.flatnonzero(allowed)
        even = (allowed / allowed.sum(axis=-1, keepdims=True)).ravel()[entries]
        whole = listed_moves(size, entries // n, entries % size, even)
        recurs = long_run_shares(np.full(size, 1 / size), whole) > 0
        entries, places = entries[recurs[entries // n]], recurs.cumsum() - 1
        pairs = places[entries // n], places[entries % size]
        return recurs, entries, listed_moves(int(recurs.sum()), *pairs, np.ones(len(entries)))

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        taken = counts.moves.reshape(self.probs.shape)
        extra = learning.pseudocounts.get("transitions", 0.0)
        if not learning.is_stationary:
            return ({"transitions": SIMPLEX.estimate(taken, self.probs, extra)},)
        (recurs, entries, moves), new = self._recurring, self.probs.flatten()
        old, taken = moves._replace(weights=new[entries]), (taken + extra).ravel().clip(0)
        new[entries] = improved_moves(old, taken[entries], counts.start[recurs])
        return ({"transitions": new.reshape(self.probs.shape)},)

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values | None:
        taken = counts.moves.reshape(self.probs.shape)
        return None if is_stationary else {"transitions": ratios(taken, self.probs)}

    def _require_stationary_start(self) -> None:
        require_irreducible(self._recurring[2])

    def _stationary_start(self) -> Floats:
        recurs, entries, moves = self._recurring
        start = np.zeros(len(recurs))
        start[recurs] = stationary_start(moves._replace(weights=self.probs.ravel()[entries]))
        return start.reshape(self.probs.shape[1:])


class HigherOrder(Compound):
    """The next state depends on the last `order`, by a `Tensor` or by a table for each step."""

    order: int

    def __init__(self, inner: Transitions, n_states: int, order: int) -> None:
        self._set(inner=inner, n_states=n_states, order=order)

    def _arguments(self) -> dict[str, Any]:
        return {"inner": self.inner, "n_states": self.n_states, "order": self.order}

    def _joint(self, start: Floats, end: Floats | None, normalized: bool) -> Joint:
        if isinstance(self.inner, Tensor):
            return Histories(start, self.inner.probs, end)
        return Histories(start, Table(self.inner, (*start.shape, len(start)), normalized), end)

    def _runs(self, counts: Counts) -> list[Floats]:
        """Counts of the first state, the first two, and so on to k; then of all runs of k + 1."""
        n = self.n_states
        levels = np.split(counts.moves, n * _firsts(n, self.order)[1:-1])
        tables = (_newest_first(own.reshape((n,) * (k + 2))) for k, own in enumerate(levels))
        return [counts.start[:n], *tables]

    def _counted(self, counts: Counts) -> Any:
        return self._runs(counts)[-1]

    def _long_run(self, start: Floats) -> Floats:
        if not isinstance(self.inner, Tensor):
            return super()._long_run(start)
        joint = self._joint(start, None, True)
        assert joint.moves is not None
        return joint.folded(long_run_shares(joint.start, joint.moves))

    def _start_counts(self, start: Floats, counts: Counts) -> Floats:
        """A sequence of fewer than k steps is shared among the ways that it could have gone on."""
        begun, *openings, _ = self._runs(counts)
        for seen, table in zip(openings, conditionals(start)[1:], strict=True):
            begun = seen + (begun - seen.sum(axis=-1)).clip(0)[..., None] * table
        return np.ascontiguousarray(begun)

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        own = counts._replace(moves=self._counted(counts).ravel())
        if learning.is_stationary:
            own = own._replace(start=self._start_counts(self._stationary_start(), counts).ravel())
        return self.inner._updates(own, learning)

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values | None:
        own = counts._replace(moves=self._counted(counts).ravel())
        return self.inner._slopes(own, is_stationary)

    def _interpolated(self, counts: Counts) -> Values:
        """The start and the transitions, blended with each lower order in turn."""
        n, tables = self.n_states, self._runs(counts)
        lower, start = np.full(n, 1 / n), np.ones(())
        for width, opening in enumerate(tables, 1):
            ending = (own.sum(axis=tuple(range(own.ndim - width))) for own in tables[width - 1 :])
            lower = _blended(np.sum(list(ending), axis=0), lower)
            if width < len(tables):
                start = start[..., None] * _blended(opening, lower)
        return {"start": start.ravel(), "transitions": lower}


def _firsts(n_states: int, order: int) -> Array:
    """The first history of each length, and the number of them all."""
    return np.append(0, (n_states ** np.arange(1, order + 1)).cumsum())


def _newest_first(table: Array) -> Array:
    """Reverses all axes but the last."""
    return np.moveaxis(table.T, 0, -1)


def _blended(counts: Floats, lower: Floats) -> Floats:
    """Witten and Bell's rule: `lower` counts once for each different state seen after a history."""
    variety = counts.clip(max=1).sum(axis=-1, keepdims=True).clip(1)
    return np.asarray((counts + variety * lower) / (counts.sum(axis=-1, keepdims=True) + variety))


def conditionals(joint: Floats) -> list[Floats]:
    """The first state's distribution, then each next one's given those before it."""
    tables = []
    while joint.ndim > 1:
        totals = joint.sum(axis=-1, keepdims=True)
        even = np.full(joint.shape, 1 / len(joint))
        tables.append(np.divide(joint, totals, out=even, where=totals > 0))
        joint = totals[..., 0]
    return [joint, *tables[::-1]]


def require_order(n_states: int, order: int) -> None:
    count = sum(n_states**k for k in range(1, order + 1))
    require_room(f"order {order} with {n_states} states", count, count * n_states)

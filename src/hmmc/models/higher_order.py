"""Hidden chains of order k, as a chain over the last k states.

Shorter histories, for the first steps, come first. A history is numbered with its newest state
as the leading digit, which keeps `HMM`'s rule for ties.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, distributions, float_array, require_shape
from hmmc.data import Sequences
from hmmc.emissions import Emissions
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.expanded import ExpandedChain, listed_moves, require_room
from hmmc.models.hmm import read_end, read_weights
from hmmc.models.variant import Variant

MOST_ORDER = 20


class HistoryChain(ExpandedChain):
    def __init__(
        self, start: Floats, transitions: Floats, emissions: Emissions, end: Floats | None
    ) -> None:
        n, self.order = len(start), start.ndim
        first, *later = conditionals(start)
        sizes = n ** np.arange(1, self.order + 1)
        self.firsts = np.append(0, sizes.cumsum())  # Of the histories of each length.
        targets = [
            self.firsts[level + 1] + np.arange(size)[:, None] + size * np.arange(n)
            for level, size in enumerate(sizes[:-1])
        ]
        targets.append(
            self.firsts[-2] + np.arange(sizes[-1])[:, None] // n + sizes[-1] // n * np.arange(n)
        )
        weights = np.concatenate([_newest_first(table).ravel() for table in (*later, transitions)])
        count = int(self.firsts[-1])
        moves = listed_moves(count, np.arange(count).repeat(n), np.vstack(targets).ravel(), weights)
        owners = np.concatenate([np.arange(n, dtype=np.int32).repeat(size // n) for size in sizes])
        last = None if end is None else end[owners]
        super().__init__(np.pad(first, (0, count - n)), moves, emissions, last, owners)

    def lifted(self, states: Array, steps: Array) -> Array:
        numbers = states.astype(np.int64)
        for back in range(1, self.order):
            numbers = np.where(steps >= back, numbers * self.n_own + np.roll(states, back), numbers)
        return np.asarray(numbers + self.firsts[np.minimum(steps, self.order - 1)])

    def count_along(
        self, states: Array, sequences: Sequences, first_order: Counts, weights: Floats | None
    ) -> Counts:
        """The E-step for a known path, from that of a first-order chain whose weights are all 1."""
        bounds, n = sequences.bounds, self.n_own
        numbers = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        steps = np.arange(len(states)) - bounds[numbers]
        path, later = self.lifted(states, steps), np.flatnonzero(steps)
        taken, firsts = path[later - 1] * n + states[later], states[bounds[:-1]]
        shares = np.ones(len(states)) if weights is None else weights[numbers]
        with np.errstate(divide="ignore"):
            moved = np.bincount(numbers[later], np.log(self.moves.weights[taken]), len(firsts))
            log_probs = first_order.log_likelihoods + np.log(self.start[firsts]) + moved
            if self.end is not None:
                log_probs += np.log(self.end[path[bounds[1:] - 1]])
        return Counts(
            np.pad(first_order.start, (0, self.n_states - n)),
            np.bincount(taken, shares[later], len(self.moves.weights)).astype(np.float64),
            np.bincount(path, shares, self.n_states).astype(np.float64),
            first_order.statistics,
            log_probs,
        )

    def split(self, counts: Counts) -> list[Floats]:
        """Counts of the first state, the first two, and so on to k; then of all runs of k + 1."""
        n = self.n_own
        levels = np.split(counts.moves, n * self.firsts[1:-1])
        tables = (_newest_first(own.reshape((n,) * (k + 2))) for k, own in enumerate(levels))
        return [counts.start[:n], *tables]


def _newest_first(table: Floats) -> Floats:
    """Reverses all axes but the last."""
    return np.moveaxis(table.T, 0, -1)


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


class HigherOrderHMM(Variant):
    """An HMM whose next state depends on the last k. The methods are `HMM`'s.

    Args:
        start: k axes of N: the joint probability of the first k states. It sums to 1.
        transitions: k + 1 axes of N, oldest first: `transitions[a, b, c]` is the probability of c
            after a and then b.
        emissions: Any family.
        states: A name for each state.
        end: As for `HMM`; so too `normalized`.
    """

    start: Floats
    transitions: Floats
    order: int
    _chain: HistoryChain

    def __init__(
        self,
        start: ArrayLike,
        transitions: ArrayLike,
        emissions: Emissions,
        *,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        normalized: bool = True,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        read = float_array if normalized else read_weights
        table = read("transitions", transitions, *range(2, MOST_ORDER + 2))
        n, order = len(table), table.ndim - 1
        require_shape("transitions", table, (n,) * table.ndim, "for one length on every axis")
        require_order(n, order)
        joint = read("start", start, *range(1, MOST_ORDER + 2))
        require_shape("start", joint, (n,) * order, f"for the first {order} state(s) together")
        if normalized:
            joint, table = distributions("start", joint, order), distributions("transitions", table)
        self._set(start=joint, transitions=table, order=order)
        self._set(end=read_end(end, n), normalized=bool(normalized))
        self._set_parts(n, emissions, states, feature_names)

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions", "emissions")

    def _lowered(self, emissions: Emissions) -> Chain:
        return HistoryChain(self.start, self.transitions, emissions, self.end)

    def _transition_counts(self, counts: Counts) -> Any:
        return self._chain.split(counts)[-1]

    def _permuted(self, order: Array) -> dict[str, Any]:
        tables = {"start": self.start, "transitions": self.transitions}
        return {name: table[np.ix_(*[order] * table.ndim)] for name, table in tables.items()}

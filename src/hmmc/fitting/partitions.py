"""Varied guesses at which rows share a state. Each becomes one start.

States may differ in level, in spread, or only in the mix of values over a stretch of time, and the
data may be skewed. So the guesses cluster different views of the rows, in turn.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count, cycle

import numpy as np
lazy from scipy.cluster.vq import vq
lazy from scipy.optimize import linear_sum_assignment

from hmmc.arrays import Array, Floats
from hmmc.emissions.estimation import state_means

MOST_CLUSTERS = 512  # Beyond so many states, rows are only sliced.
CLUSTERED_ROWS = 600  # Centres are found from this many rows, or 20 a state.
LLOYD_STEPS = 3


class Partitions:
    """`points` is (T, K) with NaN for missing, and `bounds` marks its sequences."""

    def __init__(
        self,
        points: Floats,
        bounds: Array,
        n_states: int,
        labels: Floats | None,
        rng: np.random.Generator,
    ) -> None:
        self.points, self.bounds = _standardized(points), bounds
        self.n_states, self.labels, self.rng = n_states, labels, rng

    def guesses(self, is_ordered: bool) -> Iterator[Array]:
        """Without end. `is_ordered` says that the states are likely to come one after another."""
        kinds: list[Callable[[int], Array]] = [
            lambda turn: self._clusters(self.points),
            lambda turn: self._clusters(self._smoothed(self.points, turn)),
            lambda turn: self._slices(self._direction(self.points, turn), turn),
            lambda turn: self._clusters(self._smoothed(self._level_and_spread, turn)),
            lambda turn: self._clusters(self.points),
            lambda turn: self._slices(self._smoothed(self._spread, turn)[:, 0], turn),
            lambda turn: self._clusters(self._smoothed(self._ranks, turn + 1)),
            lambda turn: self._clusters(self._pairs),
        ]
        if self.n_states > MOST_CLUSTERS:
            kinds = kinds[2:3]
        if is_ordered:
            kinds = [self._stretches, kinds[0], self._stretches, *kinds[1:2]]
        for number, kind in zip(count(), cycle(kinds)):
            states = kind(number // len(kinds) if kind != self._stretches else number)
            if is_ordered and kind != self._stretches:
                times = state_means(self._times[:, None], states, self.n_states)[:, 0]
                states = np.argsort(np.argsort(times, kind="stable"))[states]
            yield states if self.labels is None else self._agreeing(states, self.labels)

    def splits_and_merges(self, probs: Floats) -> Iterator[Array]:
        """Without end: the partition of a posterior, with one state dropped and another split."""
        n, turns = self.n_states, count()
        for dropped, kept in cycle([self._without(state, probs) for state in _spare(probs)[:3]]):
            for split in self.rng.permutation(np.delete(np.arange(n), dropped))[:8]:
                states, rows = kept.copy(), np.flatnonzero(kept == split)
                if len(rows) > 1:
                    states[rows[self._halves(self.points[rows], next(turns))]] = dropped
                yield states

    def claims(self, probs: Floats, groups: list[Array]) -> Iterator[Array]:
        """The partition of a posterior, with a state dropped and given each group of rows."""
        for state in _spare(probs)[:2] if groups else ():
            dropped, kept = self._without(state, probs)
            for rows in groups:
                states = kept.copy()
                states[rows] = dropped
                yield states

    def tails(self) -> list[Array]:
        """The lowest rows and the highest, which clusters of like size would not set apart."""
        order, size = np.argsort(self.points[:, 0]), len(self.points) // 6
        return [order[:size], order[-size:]] if size else []

    def _without(self, dropped: int, probs: Floats) -> tuple[int, Array]:
        """A draw from each row's posterior, of any state but one."""
        rest = probs + 1e-12 * (probs.sum(axis=0) + 1e-9)
        rest[:, dropped] = 0
        sums = rest.cumsum(axis=1)
        return dropped, (sums < (self.rng.random(len(probs)) * sums[:, -1])[:, None]).sum(axis=1)

    def _halves(self, points: Floats, turn: int) -> Array:
        """Which of one state's rows lie to one side, in level or spread, over a few steps."""
        points = _standardized(points)
        spread = _standardized((points**2).sum(axis=1, keepdims=True) ** 0.25)
        best, likeness = points[:, 0], -np.inf
        # Two states in one show as neighbours that are alike. Take the view where they are most so.
        lagged = points[1:].T @ points[:-1]
        axis = np.linalg.eigh(lagged + lagged.T)[1][:, -1]
        level = points @ (axis * np.sign(axis[np.abs(axis).argmax()]))
        for view in (level, spread[:, 0]):
            own = view[1:] @ view[:-1] / (view @ view + 1e-9) + self.rng.normal() / len(view) ** 0.5
            if own > likeness:
                best, likeness = view, own
        values = self._smoothed(best[:, None], 2 * (turn % 2))[:, 0]
        return values > np.sort(values)[int(self.rng.uniform(0.3, 0.7) * len(values))]

    def _agreeing(self, states: Array, labels: Floats) -> Array:
        """Renumbers a guess to match the labels as well as it can, and then obeys them."""
        known = ~np.isnan(labels)
        given, n = labels[known].astype(np.int64), self.n_states
        if not known.all() and n <= MOST_CLUSTERS:
            shared = np.bincount(states[known] * n + given, minlength=n * n).reshape(n, n)
            states = linear_sum_assignment(shared, maximize=True)[1][states]
        states[known] = given
        return states

    @cached_property
    def _times(self) -> Floats:
        """How far through its sequence each row is, in (0, 1)."""
        lengths = np.diff(self.bounds)
        steps = np.arange(len(self.points)) - np.repeat(self.bounds[:-1], lengths)
        return (steps + 0.5) / np.repeat(lengths, lengths)

    @cached_property
    def _ranks(self) -> Floats:
        ordered = np.sort(self.points, axis=0)
        ranks = [np.searchsorted(*pair) for pair in zip(ordered.T, self.points.T, strict=True)]
        return _standardized(np.array(ranks, dtype=np.float64).T)

    @cached_property
    def _spread(self) -> Floats:
        return _standardized((self.points**2).sum(axis=1, keepdims=True) ** 0.25)

    @cached_property
    def _level_and_spread(self) -> Floats:
        return np.hstack([self.points, self._spread])

    @cached_property
    def _pairs(self) -> Floats:
        return np.hstack([self.points, 0.7 * np.roll(self.points, 1, axis=0)])

    def _smoothed(self, points: Floats, turn: int) -> Floats:
        """Means over a window, whose width changes with the turn."""
        half = min((2, 5, 1, 12)[turn % 4], len(points) // 8)
        sums = np.cumsum(
            np.concatenate([points[: half + 1][::-1], points, points[::-1][:half]]), axis=0
        )
        return sums[2 * half + 1 :] - sums[: len(points)]

    def _direction(self, points: Floats, turn: int) -> Floats:
        return points @ self.rng.standard_normal(points.shape[1]) if turn else points[:, 0]

    def _cuts(self, turn: int) -> Floats:
        """Where to cut (0, 1) among the states: evenly at first."""
        shares = self.rng.gamma(3, size=self.n_states) if turn else np.ones(self.n_states)
        return np.cumsum(shares)[:-1] / shares.sum()

    def _slices(self, values: Floats, turn: int) -> Array:
        edges = np.sort(values)[(self._cuts(turn) * (len(values) - 1)).astype(np.int64)]
        return np.searchsorted(edges, values)

    def _stretches(self, turn: int) -> Array:
        return np.searchsorted(self._cuts(turn), self._times)

    def _clusters(self, points: Floats) -> Array:
        """A few steps of k-means from k-means++ seeds. Rough is better: it keeps starts varied."""
        n, rng = self.n_states, self.rng
        size = max(CLUSTERED_ROWS, 20 * n)
        few = points if len(points) <= size else points[rng.integers(len(points), size=size)]
        centres, distances = np.empty((n, few.shape[1])), np.ones(len(few))
        for state, draw in enumerate(rng.random(n)):
            sums = distances.cumsum()
            centres[state] = few[sums.searchsorted(draw * sums[-1])]
            own = ((few - centres[state]) ** 2).sum(axis=1)
            distances = np.minimum(distances, own) if state else own
        for _ in range(LLOYD_STEPS):
            members = vq(few, centres, check_finite=False)[0] == np.arange(n)[:, None]
            centres = (members @ few + centres) / (members.sum(axis=1, keepdims=True) + 1)
        return vq(points, centres, check_finite=False)[0].astype(np.int64)


def _spare(probs: Floats) -> list[int]:
    """The states, first those that hold little that another could not."""
    shared = probs.T @ probs + 1e-9
    sizes = shared.sum(axis=1)
    return np.argsort(shared.diagonal() / sizes * sizes**0.1, kind="stable").tolist()


def _standardized(points: Floats) -> Floats:
    """Mean 0 and variance 1 in each column, with 0 for what is missing or constant."""
    seen = np.isfinite(points)
    counts = np.maximum(seen.sum(axis=0), 1)
    first = points[seen.argmax(axis=0), np.arange(points.shape[1])]
    points = np.where(seen, points / 2 - np.where(np.isfinite(first), first / 2, 0), 0)
    points /= np.maximum(np.abs(points).max(axis=0), 1e-300)
    points = (points - points.sum(axis=0) / counts) * seen
    return points / np.maximum(np.sqrt((points**2).sum(axis=0) / counts), 1e-300)

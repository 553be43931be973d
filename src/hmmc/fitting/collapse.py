"""Tells a state that has collapsed from one that really is constant or quiet.

A state can gain any likelihood by narrowing on to a few rows, or on to one repeated value. So a
state that is far narrower than the others must show that it is real:

- It needs rows enough to have a spread of its own. With fewer, it borrows the others' spread.
- If it has many distinct values for its width, it is real.
- Otherwise it must be worth having even if it were as wide as the others: by lying apart from them,
  by coming in long stays, or by holding a large part of the data at one value.

On a grid, a state that flickers on and off one value among its neighbours is no state either.
A state that fails has its floors raised, and its run goes on under them.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.emissions import Emissions
from hmmc.emissions.base import Learner
from hmmc.emissions.spreads import Spreads
from hmmc.fitting.densities import log_densities

SPARE_ROWS = 5  # Beyond those that its coefficients fit exactly, to make a spread believable.
NARROW = 2.0  # The log of a ratio of variances. Chance is allowed this, and more ...
PER_ROW = 0.1  # ... by this much for each distinct value.
AT_FLOOR = 0.5  # A spread that owes this share to its floor is held up by it.
SAME_VALUE = 1e-3  # Of the others' standard deviation: values this close count as one.
MOST_REPEATED = 0.25  # A value in this share of all rows is a state, ...
PROMINENCE = 2.5  # ... if it is so many times as common as the values beside it.
LEAST_SHARE = 0.25  # Of the others' variance: how narrow a state that failed may still be.
COARSE = 0.3  # A state that owes this share to the floor of a grid gains by the rounding. ...
WHOLE_STEP = 4.0  # ... At so many times that floor it would not.


class Sample:
    """Rows (T, D) of the data, drawn when first needed. The data has `n_steps` in all, weighted."""

    def __init__(self, draw: Callable[[], Floats], n_steps: float, unit: float) -> None:
        self._draw, self.n_steps, self.unit = draw, n_steps, unit
        self._top_shares: dict[int, float] = {}
        self._floors: dict[int, Any] = {}

    @cached_property
    def rows(self) -> Floats:
        return self._draw()

    def grid_floors(self, learner: Learner) -> Any:
        """A family's floors before any was raised."""
        first = learner.columns.start or 0
        if first not in self._floors:
            self._floors[first] = learner.family._floors(self.rows[:, learner.columns], False)
        return self._floors[first]

    def most_repeats(self, column: int) -> float:
        """The weight of the commonest value in the data, to within rounding."""
        if column not in self._top_shares:
            values = self.rows[:, column]
            span = float(np.fmax.reduce(np.abs(values), initial=1e-300))
            counts = np.unique_counts(np.round(values[values == values] / span, 9)).counts
            self._top_shares[column] = counts.max(initial=0) / len(values)
        return self._top_shares[column] * self.n_steps


class Evidence(NamedTuple):
    """What a review of one candidate may consult."""

    learners: list[Learner]
    sample: Sample
    posterior: Callable[[], Floats]  # Of the sample's rows.
    is_known: bool  # Whether labels give every state.


def raised_floors(evidence: Evidence, given: list[Spreads | None] | None) -> list[Any] | None:
    """Floors for each of the learners, or None if no state has collapsed.

    No floor is raised above the spreads that the user has `given`.
    """
    learners = evidence.learners
    pairs = zip(learners, given or [None] * len(learners), strict=True)
    floors = [_Review(learner, evidence).floors(most) for learner, most in pairs]
    if all(own is None for own in floors):
        return None
    found = zip(learners, floors, strict=True)
    return [learner.setting.floors if own is None else own for learner, own in found]


class _Review:
    """Of one family of a product. For a mixture, "state" here means a component."""

    def __init__(self, learner: Learner, evidence: Evidence) -> None:
        self.learner, self.mixed = learner, learner.family._mixed()
        self.learners, self.sample, self.posterior, is_known = evidence
        self.is_known = is_known and self.mixed is None

    def floors(self, given: Spreads | None) -> Floats | None:
        spreads = self.learner.spreads()
        if spreads is None or len(spreads.variances) == 1:
            return None
        usual = _usual_variances(spreads)
        is_narrow = (spreads.variances < usual / 2).any(axis=1)
        is_users = getattr(self.learner.family, "min_variance", None) is not None  # Not a grid's.
        is_coarse = (spreads.floor_shares > COARSE).any(axis=1) & (not (self.is_known or is_users))
        if not (is_narrow.any() or is_coarse.any()):
            return None
        before = np.broadcast_to(self.learner.setting.floors, usual.shape)
        floors = before.copy()
        for state in np.flatnonzero(is_narrow | is_coarse).tolist():
            own = spreads.variances[state]
            least = self._for_spike(state, spreads, usual[state]) if is_narrow[state] else 0 * own
            least[own > least / 2] = 0
            if is_coarse[state]:
                least = np.maximum(least, self._for_slice(state, own))
            least = least if given is None else np.minimum(least, given.variances[state])
            floors[state] = np.maximum(floors[state], least)
        is_raised = (floors > 2 * before) & (floors > spreads.variances)
        return floors if is_raised.any() else None

    def _for_spike(self, state: int, spreads: Spreads, usual: Floats) -> Floats:
        """(D,): the floors that a state deserves for being narrower than the others, or 0."""
        ratios = np.log(usual / spreads.variances[state])
        spare = spreads.sizes[state] / self.sample.unit - spreads.n_coefficients
        is_suspect = (spreads.floor_shares[state] > AT_FLOOR) & (ratios > np.log(2))
        if not self.is_known:
            is_suspect |= ratios > NARROW + PER_ROW * spare.clip(0)
            for d in np.flatnonzero(~is_suspect & (ratios > NARROW)).tolist():
                is_suspect[d] = self._is_one_value(state, d, spreads, usual[d])
        if not is_suspect.any():
            return 0 * usual

        seen = self._probs[:, state] @ ~np.isnan(self._rows[:, : len(usual)])
        if self.sample.unit != 1:  # A light sequence's rows are rows all the same.
            spare = np.maximum(spare, seen - spreads.n_coefficients)
        is_few = is_suspect & (spare < SPARE_ROWS)
        if is_few.any():  # Where features are fitted together, none has a spread of its own.
            return usual * (is_few | (spreads.n_coefficients > 1))
        if self.is_known or seen.max() < SPARE_ROWS:  # The sample cannot speak against it.
            return 0 * usual
        if self._gain(state) - ratios[is_suspect].sum() / 2 > self._path_cost(state):
            return 0 * usual
        for d in np.flatnonzero(is_suspect).tolist():
            _, share, prominences = self._commonest(state, d, usual[d])
            is_suspect[d] = share < MOST_REPEATED or prominences.min() < PROMINENCE
        return is_suspect * usual * LEAST_SHARE

    def _for_slice(self, state: int, variances: Floats) -> Floats:
        """(D,): the floors that a state deserves for sitting on one step of a grid, or 0.

        There its density overstates the probability of the interval that the value stands for.
        """
        least = WHOLE_STEP * self.sample.grid_floors(self.learner) * np.ones(len(variances))
        is_slice = variances < least / (WHOLE_STEP * COARSE)
        for d in np.flatnonzero(is_slice).tolist():
            prominences = self._commonest(state, d, least[d])[2]
            is_slice[d] = prominences.min() < PROMINENCE and np.isfinite(prominences).all()
        return least * (is_slice & (is_slice.any() and self._path_cost(state) > 0.5))

    def _is_one_value(self, state: int, feature: int, spreads: Spreads, usual: float) -> bool:
        repeats = self.sample.most_repeats((self.learner.columns.start or 0) + feature)
        is_point = spreads.variances[state, feature] < SAME_VALUE**2 * usual
        may_be = is_point or repeats > spreads.sizes[state, feature] / 2
        return may_be and self._commonest(state, feature, usual)[0] > 2 / 3

    @cached_property
    def _rows(self) -> Floats:
        return self.sample.rows[:, self.learner.columns]

    @cached_property
    def _scores(self) -> tuple[Floats, Floats]:
        """(T, K): each state's log density of whole rows, and its posterior probability."""
        probs, mixed = self.posterior(), self.mixed
        n, rows = probs.shape[1], self.sample.rows
        each = [_scores_of(own.family, own, rows, n) for own in self.learners]
        pairs = list(zip(self.learners, each, strict=True))
        scores = sum(
            (own if part.index is None else own[:, part.index] for part, own in pairs),
            np.zeros(probs.shape),
        )
        if (index := self.learner.index) is not None:  # Tied states count as one.
            probs = probs @ np.eye(index.max() + 1)[index]
            scores = scores[:, np.unique(index, return_index=True)[1]]
        if mixed is None:
            return scores, probs
        weights, components = mixed
        within = _scores_of(components, self.learner, rows, weights.size).reshape(
            -1, *weights.shape
        )
        within -= next(own for part, own in pairs if part is self.learner)[:, :, None]
        probs = probs[:, :, None] * weights * np.exp(np.nan_to_num(within))
        return (scores[:, :, None] + within).reshape(len(rows), -1), probs.reshape(len(rows), -1)

    @property
    def _probs(self) -> Floats:
        return self._scores[1]

    def _commonest(self, state: int, feature: int, variance: float) -> tuple[float, float, Floats]:
        """A state's commonest value: its share of the state, its share of the data, and how many
        times as common it is as the values on either side. `variance` says what counts as equal."""
        values = self._rows[:, feature]
        order = np.argsort(values)[: np.count_nonzero(values == values)]
        places = (np.diff(values[order], prepend=-np.inf) > SAME_VALUE * variance**0.5).cumsum()
        weights = np.bincount(places, self._probs[order, state], 1)
        counts, top = np.bincount(places, minlength=len(weights) + 2), int(weights.argmax())
        beside = counts[[top - 1, top + 1]]
        shares = weights[top] / max(weights.sum(), 1e-300), counts[top] / max(len(order), 1)
        return *shares, np.where(beside > 0, counts[top] / beside.clip(1), np.inf)

    def _gain(self, state: int) -> float:
        """The nats a row by which a state explains its rows better than the others would."""
        scores, probs = self._scores
        rows, sizes = np.flatnonzero(probs[:, state] > 1e-3), probs.sum(axis=0)
        shares = np.delete(sizes, state) + 1e-9
        others = np.delete(scores[rows], state, axis=1) + np.log(shares / shares.sum())
        gains = scores[rows, state] - np.logaddexp.reduce(others, axis=1)
        return float(probs[rows, state] @ gains / sizes[state])

    def _path_cost(self, state: int) -> float:
        """The nats a row that it takes to say when each stay in a state begins and ends."""
        own = self._probs[:, state]
        size, stays = max(own.sum(), 1), max(np.diff(own, prepend=0).clip(0).sum(), 1)
        return float(stays / size * (np.log(len(own) / stays) + np.log(max(size / stays, 1)) + 2))


def _scores_of(family: Emissions, learner: Learner, rows: Floats, n_states: int) -> Floats:
    return log_densities(
        family, family.n_states or n_states, rows[:, learner.columns], learner.setting.is_flat
    )


def _usual_variances(spreads: Spreads) -> Floats:
    """(K, D): for each state, the others' geometric mean. Those at a floor have no say.

    Where there are no others, it is the state's own.
    """
    logs = np.log(spreads.variances)
    weights = spreads.sizes * (spreads.floor_shares <= AT_FLOOR)
    others = weights.sum(axis=0) - weights
    sums = (weights * logs).sum(axis=0) - weights * logs
    is_known = others > 1e-6 * spreads.sizes.sum(axis=0)
    return np.exp(np.where(is_known, sums / np.where(is_known, others, 1), logs))

"""The EM loop. Its objective never falls, and it can be paused and resumed.

Acceleration is Varadhan and Roland's SQUAREM: extrapolate along two EM steps, take an EM step from
there, and keep that only if it is better. The step length comes from the ratio of the two gains,
which does not depend on the units of the parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmc.constraints import Simplex
from hmmc.counts import Counts
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.coordinates import Coordinates
from hmmc.fitting.source import Source

ROUNDING = 1e-13  # Of an objective, relative to its size and the number of steps.
SMALL, GROWTH = 1e-3, 1.05  # A small probability that grows so fast has far to go.


class Pace(NamedTuple):
    max_iter: int
    tol: float | None  # None for a default that suits the size of the data.
    accelerate: bool
    report: Callable[[float], None] | None = None  # Hears each iteration's objective.


class Point(NamedTuple):
    candidate: Candidate
    log_likelihood: float  # As the source measures it.
    objective: float
    counts: Counts | None  # None where no step follows.


class Climb:
    def __init__(self, candidate: Candidate, source: Source, pace: Pace) -> None:
        self.source, self.pace = source, pace
        self.tol = pace.tol or max(1e-8 * source.n_steps, 1e-7 * source.unit)
        self.accelerates = pace.accelerate and source.is_smooth and candidate.is_declared
        self.history: list[float] = []
        self.converged = self.is_stuck = False
        self.gain = np.inf
        self.point = self._visit(candidate, pace.max_iter > 0)
        self.first_objective = self.point.objective
        self.trail = [self.point]  # The latest points that plain steps join.
        self.longest = 4.0

    @property
    def is_done(self) -> bool:
        has_ended = (self.converged or self.is_stuck) and self.pace.tol != 0
        return has_ended or len(self.history) >= self.pace.max_iter

    def advance(self, n_iterations: float = np.inf) -> Climb:
        stop = len(self.history) + n_iterations
        while len(self.history) < stop and not self.is_done:
            goes_on = len(self.history) + 1 < self.pace.max_iter
            if not (self.accelerates and len(self.trail) == 3 and self._leap(goes_on)):
                self._step(goes_on)
            self.history.append(self.point.objective)
            if self.pace.report:
                self.pace.report(self.point.objective)
        return self

    def _visit(self, candidate: Candidate, goes_on: bool = True) -> Point:
        value, counts = (
            self.source.count(candidate) if goes_on else (self.source.score(candidate), None)
        )
        return Point(candidate, value, value + candidate.log_prior(), counts)

    def _after(self, point: Point, goes_on: bool) -> Point:
        assert point.counts is not None
        for candidate in point.candidate.updates(point.counts):
            new = self._visit(candidate, goes_on)
            if new.objective >= point.objective:
                break
        return new

    def _step(self, goes_on: bool) -> None:
        old, new = self.point, self._after(self.point, goes_on)
        gain, earlier = new.objective - old.objective, self.gain
        noise = ROUNDING * (abs(old.objective) + self.source.n_steps)
        # Only the first step may fall: a given model need not meet the constraints, such as "tied".
        if not gain >= -noise and self.history:
            self.converged, self.is_stuck = gain > -100 * self.tol, True
            return
        # If the gains shrink by a constant ratio, gain / (1 - ratio) is still to come.
        is_level = -noise <= gain <= noise or (
            0 <= gain < self.tol
            and earlier < np.inf
            and gain * earlier < 10 * self.tol * (earlier - gain)
        )
        may_end = self.pace.tol != 0 or not goes_on
        self.converged = is_level and may_end and not _is_reviving(old.candidate, new.candidate)
        if gain < 0 and self.history:
            new = new._replace(objective=old.objective)  # Equal, to rounding.
        self.point, self.gain = new, gain
        if self.accelerates:
            self.trail = [*self.trail[-2:], new]
        else:
            self.trail.clear()

    def _leap(self, goes_on: bool) -> bool:
        first, second, third = self.trail
        self.trail = [third]
        before, after = second.objective - first.objective, third.objective - second.objective
        if not (before > 0 and after > 0):
            return False
        length = 1 / max(1 - (after / before) ** 0.5, 1 / self.longest)
        if length < 1.5:
            self.trail = [second, third]
            return False
        try:
            with np.errstate(all="ignore"):
                landing = self._visit(_extrapolated(first, second, third, length))
                new = self._after(landing, goes_on)
        except ValueError, np.linalg.LinAlgError:  # So far out that the model is not valid.
            new = first
        if not new.objective > third.objective:
            self.longest = max(length / 3, 2.0)
            return False
        self.longest = max(self.longest, 3 * length)
        self.point, self.trail, self.gain, self.converged = new, [new], np.inf, False
        return True


def _extrapolated(first: Point, second: Point, third: Point, length: float) -> Candidate:
    space = Coordinates(third.candidate)
    a, b, c = space.of(first.candidate), space.of(second.candidate), space.vector
    jump = a - c + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
    reaches = space.reaches()
    jump[~np.isfinite(jump)] = 0
    return space.at(c + np.minimum(np.maximum(jump, -reaches), reaches))


def _is_reviving(old: Candidate, new: Candidate) -> bool:
    """Whether a start or a move is on its way back from almost 0, which the objective hides."""
    before, after = old.chain_values(), new.chain_values()
    return any(
        np.count_nonzero((before[name] < SMALL) & (after[name] > GROWTH * before[name]))
        for name, kind in new.chain_constraints().items()
        if isinstance(kind, Simplex)
    )

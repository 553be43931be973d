"""The EM loop, for any kind of model. Its objective never falls, and it can be paused and resumed.

Acceleration is Varadhan and Roland's SQUAREM: extrapolate along two EM steps, take an EM step from
there, and keep that only if it is better. The step length comes from the ratio of the two gains,
which does not depend on the units of the parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import Positive, Probability
from hmmc.fitting.coordinates import Coordinates, Parameters

ROUNDING = 1e-13  # Of an objective, relative to its size and the number of steps.
SHORTER = (1 / 4, 1 / 16, 1 / 256, 1e-5, 1e-9)  # Of a step that has overshot.
SMALL, GROWTH = 1e-3, 1.05  # A small probability that grows so fast has far to go.
REVIVED, LEAST_GROWTH = 1e-4, 1.001  # A smaller one that grows at all is tried at this size.


class Source[P: Parameters](ABC):
    """Data, as far as the EM loop can see it."""

    n_steps: float  # Weighted.
    unit = 1.0  # The largest weight.
    is_smooth = True  # Whether the objective is smooth in the parameters.
    is_marginal = True  # Whether it is the log likelihood of the observations alone.

    @property
    def n_observed(self) -> float:
        """The steps that have any value, weighted."""
        return self.n_steps

    @abstractmethod
    def count(self, candidate: P) -> tuple[float, Any]:
        """The E-step: what `score` gives, and the additive statistics that `updates` takes."""

    @abstractmethod
    def score(self, candidate: P) -> float:
        """The objective, without priors."""

    def log_likelihood(self, candidate: P) -> float:
        """Of the observations alone. Override it unless `is_marginal`."""
        return self.score(candidate)


class Options(NamedTuple):
    max_iter: int
    tol: float | None  # None for a default that suits the size of the data.
    accelerate: bool
    report: Callable[[float], None] | None = None  # Hears each iteration's objective.
    # Sees a run whenever it pauses or converges, and may `offer` it a candidate or `restart` it.
    review: Callable[[EM[Any]], None] | None = None


class Point[P: Parameters](NamedTuple):
    candidate: P
    log_likelihood: float  # As the source measures it.
    objective: float
    statistics: Any  # None where no step follows.


class EM[P: Parameters]:
    """One run, from one start."""

    def __init__(self, candidate: P, source: Source[P], options: Options) -> None:
        self.source, self.options = source, options
        self.tol = options.tol or max(1e-8 * source.n_steps, 1e-7 * source.unit)
        self.accelerates = options.accelerate and source.is_smooth and candidate.is_declared
        self.restart(candidate)

    def restart(self, candidate: P) -> None:
        """Begins again, with an empty history."""
        self.history: list[float] = []
        self.longest = 4.0
        self._move_to(self._visit(candidate, self.options.max_iter > 0))
        self.first_objective = self.objective

    def offer(self, candidate: P) -> bool:
        """Moves to a candidate, as one iteration, if it is better."""
        point = self._visit(candidate)
        is_better = point.objective > self.objective + self.tol
        if is_better:
            self.adopt(point)
        return is_better

    def adopt(self, point: Point[P]) -> None:
        """Moves to a better point, as one iteration."""
        self._move_to(point)
        self._record()

    @property
    def candidate(self) -> P:
        return self.point.candidate

    @property
    def objective(self) -> float:
        return self.point.objective

    @property
    def is_done(self) -> bool:
        has_ended = (self.converged or self.is_stuck) and self.options.tol != 0
        return has_ended or len(self.history) >= self.options.max_iter

    def advance(self, n_iterations: float = np.inf) -> Self:
        review, left = self.options.review, n_iterations
        while left > 0 and not self.is_done:
            goes_on = len(self.history) + 1 < self.options.max_iter
            if not (self.accelerates and len(self.trail) == 3 and self._squarem_step(goes_on)):
                self._step(goes_on)
            self._record()
            left -= 1
            if review and goes_on and (self.is_done or (not left and n_iterations > 1)):
                review(self)
                left = max(left, 2 - len(self.history))  # After a restart, show where it leads.
        return self

    def _move_to(self, point: Point[P]) -> None:
        self.point, self.gain = point, np.inf
        self.trail = [point]  # The latest points that plain steps join.
        self.converged = self.is_stuck = False

    def _record(self) -> None:
        self.history.append(self.objective)
        if self.options.report:
            self.options.report(self.objective)

    def _visit(self, candidate: P, goes_on: bool = True) -> Point[P]:
        value, statistics = (
            self.source.count(candidate) if goes_on else (self.source.score(candidate), None)
        )
        return Point(candidate, value, value + candidate.log_prior(), statistics)

    def _after(self, point: Point[P], goes_on: bool) -> Point[P]:
        for candidate in point.candidate.updates(point.statistics):
            new = self._visit(candidate, goes_on)
            if new.objective >= point.objective:
                break
        return new

    def _shortened(self, old: Point[P], new: Point[P], goes_on: bool) -> Point[P]:
        """A Newton step leads uphill, but may overshoot. `new`, if no shorter one is better."""
        space = Coordinates(new.candidate)
        with np.errstate(all="ignore"):
            first = space.of(old.candidate)
            for share in SHORTER if np.isfinite(first).all() else ():
                point = self._visit(space.at(first + share * (space.vector - first)), goes_on)
                if point.objective > old.objective:
                    return point
        return new

    def _step(self, goes_on: bool) -> None:
        old, new = self.point, self._after(self.point, goes_on)
        noise = ROUNDING * (abs(old.objective) + self.source.n_steps)
        if not new.objective >= old.objective - noise and old.candidate.is_declared:
            with suppress(ValueError):
                new = self._shortened(old, new, goes_on)
        gain, earlier = new.objective - old.objective, self.gain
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
        if gain < 0 and self.history:
            new = new._replace(objective=old.objective)  # Equal, to rounding.
        self.point, self.gain, self.converged = new, gain, False
        self.trail = [*self.trail[-2:], new] if self.accelerates else []
        if is_level and (self.options.tol != 0 or not goes_on):
            self.converged = not self._revives(old.candidate, goes_on)

    def _revives(self, old: P, goes_on: bool) -> bool:
        """Whether a probability or a rate is on its way back from 0, which the objective hides."""
        new, is_quick = self.candidate, False
        befores, afters, raised = old.values(), new.values(), dict[str, Floats]()
        for name, kind in new.constraints().items():
            if isinstance(kind, Positive | Probability):
                before, after = befores[name].clip(0), afters[name]
                scale = 1.0 if kind.takes_counts else before.max(initial=0)
                is_quick |= bool(((before < SMALL * scale) & (after > GROWTH * before)).any())
                grows = (after < REVIVED * scale / 10) & (after > LEAST_GROWTH * before)
                if kind.takes_counts and grows.any():
                    vector = kind.pack(np.where(grows, REVIVED, after), after)
                    raised[name] = kind.unpack(vector, after)
        if raised and goes_on and self.accelerates:
            point = self._visit(new.with_values(raised))
            if point.objective > self.objective:
                self._move_to(point)
                return True
        return is_quick

    def _squarem_step(self, goes_on: bool) -> bool:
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
                far = _extrapolated(first.candidate, second.candidate, third.candidate, length)
                new = self._after(self._visit(far), goes_on)
        except ValueError, np.linalg.LinAlgError:  # So far out that the model is not valid.
            new = first
        if not new.objective > third.objective:
            self.longest = max(length / 3, 2.0)
            return False
        self.longest = max(self.longest, 3 * length)
        self._move_to(new)
        return True


def _extrapolated[P: Parameters](first: P, second: P, third: P, length: float) -> P:
    space = Coordinates(third)
    a, b, c = space.of(first), space.of(second), space.vector
    jump = a - c + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
    reaches = space.reaches()
    jump[~np.isfinite(jump)] = 0
    return space.at(c + np.minimum(np.maximum(jump, -reaches), reaches))

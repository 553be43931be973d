"""A quasi-Newton ascent, for parameters that no M-step can maximise.

The gradient comes from the expected counts of the same pass that gives the objective, where every
part has a formula for it, and otherwise from differences. Each coordinate is first measured in the
units in which the objective bends by about 1, so the units of the parameters do not matter.
"""

from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.fitting.coordinates import Coordinates, Parameters
from hmmc.fitting.em import EM, ROUNDING, Point, Source

MOST_PARAMETERS = 2000
SUFFICIENT = 1e-4  # The share of the gain that its slope promises which a step must deliver.
MOST_ROUNDS = 8  # Each measures the coordinates afresh.


class Surface[P: Parameters]:
    """The objective as a function of coordinates, for each unit of weight."""

    def __init__(self, origin: Point[P], source: Source[P]) -> None:
        self.source, self.space = source, Coordinates(origin.candidate)
        self.scales = 0.1 * np.maximum(np.abs(self.space.vector), 1)  # Rough standard errors.

    def visit(self, vector: Floats, is_counted: bool = True) -> Point[P] | None:
        """None where the model is not valid, or cannot produce the data."""
        try:
            with np.errstate(all="ignore"):
                candidate, source = self.space.at(vector), self.source
                value, sums = (
                    source.count(candidate) if is_counted else (source.score(candidate), None)
                )
                objective = value + candidate.log_prior()
        except ValueError, ArithmeticError:
            return None
        return Point(candidate, value, objective, sums) if np.isfinite(objective) else None

    def height(self, vector: Floats) -> float:
        point = self.visit(vector, False)
        return -np.inf if point is None else point.objective / self.source.unit

    def gradient(self, point: Point[P], vector: Floats) -> Floats | None:
        """From the point's statistics, or None if it has no formula."""
        candidate: Any = point.candidate
        with np.errstate(all="ignore"):
            if hasattr(candidate, "gradient"):
                found = candidate.gradient(point.statistics, self.space, vector, self.scales)
            else:
                slopes = (
                    candidate.slopes(point.statistics) if hasattr(candidate, "slopes") else None
                )
                found = None if slopes is None else self.space.pulled(slopes, candidate)
            if found is None or not np.isfinite(found).all():
                return None
            for k, step in enumerate(
                np.diag(1e-3 * self.scales) if point.objective != point.log_likelihood else ()
            ):
                above, below = (self.space.at(vector + own).log_prior() for own in (step, -step))
                found[k] += (above - below) / (2 * step[k])
        return np.asarray(found / self.source.unit)

    def slopes_along(self, point: Point[P], vector: Floats, free: Array) -> Floats:
        """In some coordinates, in units of `scales`: by a formula, or else by differences."""
        if (found := self.gradient(point, vector)) is not None:
            return (found * self.scales)[free]
        here, slopes = point.objective / self.source.unit, np.zeros(len(free))
        for k, index in enumerate(free.tolist()):
            step = 1e-3 * self.scales[index] * np.eye(1, len(vector), index)[0]
            ends = [own for own in (self.height(vector + step), self.height(vector - step))]
            above, below = (own if np.isfinite(own) else here for own in ends)
            slopes[k] = (above - below) / (1e-3 * max(np.isfinite(ends).sum(), 1))
        return slopes

    def measure(self, index: int, here: float, reach: float) -> None:
        """Sets one coordinate's scale, unless the objective does not depend on it."""
        vector, axis = self.space.vector, np.eye(1, len(self.scales), index)[0]
        size = min(self.scales[index] * (10 * self.source.unit / self.source.n_steps) ** 0.5, reach)
        for _ in range(12):
            bend = abs(
                2 * here - self.height(vector + size * axis) - self.height(vector - size * axis)
            )
            if 1e-6 + ROUNDING * 1e3 * abs(here) < bend < 3 or (bend < 3 and size == reach):
                self.scales[index] = min(size / max(bend, 1e-300) ** 0.5, reach)
                return
            size = min(size * float(np.clip((0.01 / max(bend, 1e-300)) ** 0.5, 0.03, 1e3)), reach)


def finished[P: Parameters](run: EM[P]) -> EM[P]:
    """The run, taken on to a maximum if its M-steps do not lead to one."""
    if not getattr(run.candidate, "has_exact_steps", True) and run.options.max_iter:
        ascend(run)
    return run


def require_few(candidate: Parameters, source: Source[Any]) -> None:
    if not source.is_smooth:
        raise ValueError('these constraints or priors need method="em"')
    if (size := len(Coordinates(candidate).vector)) > MOST_PARAMETERS:
        raise ValueError(
            f"with these constraints or priors a fit takes at most {MOST_PARAMETERS:,} "
            f"parameters, not {size:,}"
        )


def ascend(run: EM[Any]) -> None:
    """Moves the run uphill until it has converged, or has used as many iterations again."""
    stop = len(run.history) + run.options.max_iter
    for _ in range(MOST_ROUNDS):
        before = run.objective
        is_level = _Round(run).climb(stop)
        if is_level or len(run.history) >= stop or run.objective - before <= run.tol:
            run.converged = is_level or len(run.history) < stop
            return
    run.converged = False


class _Round:
    """BFGS, from one measurement of the coordinates. No spread goes below its floor."""

    def __init__(self, run: EM[Any]) -> None:
        self.run, self.surface = run, Surface(run.point, run.source)
        space, unit = self.surface.space, run.source.unit
        self.vector, self.reaches = space.vector, space.reaches()
        self.point = (
            run.point if run.point.statistics else self.surface.visit(self.vector) or run.point
        )
        self.most_shares = np.maximum(self._floor_shares(self.point), 1) * (1 + 1e-9)
        self.free = np.arange(len(self.vector))
        for index in self.free.tolist():
            self.surface.measure(index, run.objective / unit, self.reaches[index])
        self.slopes = self.surface.slopes_along(self.point, self.vector, self.free)
        if (self._floor_shares(self.point) > 0.99).any():
            steps = np.diag(0.1 * np.sign(self.slopes) * self.surface.scales)
            self.free = np.flatnonzero(
                [self._allowed(self.vector + step) is not None for step in steps]
            )
            self.slopes = self.slopes[self.free]
        self.least = (
            max(1e-3 * run.tol, ROUNDING * (abs(run.objective) + run.source.n_steps)) / unit
        )

    @staticmethod
    def _floor_shares(point: Point[Any]) -> Floats:
        own = getattr(point.candidate, "floor_shares", None)
        return np.asarray(own(point.statistics)) if own else np.empty(0)

    def _allowed(self, vector: Floats) -> Point[Any] | None:
        point = self.surface.visit(vector)
        return point if point and (self._floor_shares(point) <= self.most_shares).all() else None

    def climb(self, stop: int) -> bool:
        """Whether it ended because no gain was left."""
        inverse, n_level = np.eye(len(self.free)), 0
        while len(self.run.history) < stop:
            direction = inverse @ self.slopes
            n_level = (
                n_level + 1 if (promise := float(direction @ self.slopes)) < 2 * self.least else 0
            )
            if n_level == 2 or (step := self._searched(direction, promise)) is None:
                return bool(promise < 2e3 * self.least)
            slopes = self.surface.slopes_along(self.point, self.vector, self.free)
            change, self.slopes = self.slopes - slopes, slopes
            if (bend := step @ change) > 1e-10 * np.linalg.norm(step) * np.linalg.norm(change):
                turned = inverse @ change / bend
                inverse += (1 + change @ turned) * np.outer(step, step / bend)
                inverse -= np.outer(turned, step) + np.outer(step, turned)
            else:  # The objective curves upwards here, so be bolder.
                inverse *= 2
        return False

    def _searched(self, direction: Floats, promise: float) -> Floats | None:
        """Takes a step along a direction, and returns it; or None if none gains."""
        shift = np.zeros(len(self.vector))
        shift[self.free] = direction * self.surface.scales[self.free]
        length = 1 / max(float((np.abs(shift) / self.reaches).max(initial=0)), 1)
        for _ in range(30):
            point = self._allowed(self.vector + length * shift)
            gain = -np.inf if point is None else point.objective - self.run.objective
            gain /= self.run.source.unit
            if point is not None and gain > SUFFICIENT * length * promise:
                self.point, self.vector = point, self.vector + length * shift
                self.run.adopt(point)
                return length * direction
            if length * promise < self.least:
                break
            length *= min(max(0.5 * length * promise / (length * promise - gain), 0.1), 0.5)
        return None

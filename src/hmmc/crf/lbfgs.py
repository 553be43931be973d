"""Minimises loss(x) + l1 |x| + l2 |x|^2 by L-BFGS, and with l1 by its orthant-wise form, OWL-QN.

The search runs in coordinates where each parameter is divided by its `scale`, a guess at the
inverse root of the curvature along it.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmc._native.crf import add_and_dot, dot
from hmmc.arrays import Floats

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS = 50
FREE_TRIALS = 3  # With l1, before the parameters that would move uphill are held still.
BOLDNESS = 1.8  # The usual guess at the inverse curvature follows the stiffest directions.
FIRST_STEP = 1.0  # The most that a parameter moves before any curvature is known.

type Loss = Callable[[Floats], tuple[float, Floats]]


class Rules(NamedTuple):
    """It stops once `period` iterations lower the objective by less than the share `tol` of it,
    or the gradient's norm is below `gradient_tol` times that of the parameters, or of 1."""

    max_iter: int
    tol: float
    period: int = 10
    gradient_tol: float = 1e-5
    memory: int | None = None  # The steps that the curvature is estimated from; None to choose.


class Point(NamedTuple):
    """The position and the gradient are in scaled coordinates. The gradient is without l1."""

    position: Floats
    gradient: Floats
    loss: float
    objective: float


class Minimum(NamedTuple):
    parameters: Floats
    loss: float
    history: list[float]
    converged: bool


class Step(NamedTuple):
    move: Floats
    change: Floats  # In the gradient.
    curvature: float  # Their dot product.


class Search:
    def __init__(self, loss: Loss, scale: Floats, l1: float, l2: float) -> None:
        self.loss, self.scale, self.l2 = loss, scale, l2
        self.l1 = l1 * scale if l1 else None

    def run(self, rules: Rules, report: Callable[[float], None]) -> Minimum:
        point = self._at(np.zeros(len(self.scale)))
        steps: deque[Step] = deque(maxlen=rules.memory)
        objectives = [point.objective]
        while True:
            slope = self._slope(point)
            converged = self._has_converged(point, slope, objectives, rules)
            if converged or len(objectives) > rules.max_iter:
                break
            following = self._line_search(point, slope, steps)
            if following is None and steps:
                steps.clear()
                continue
            if following is None:  # Not even the gradient leads down: only rounding is left.
                converged = True
                break
            move, change = following.position - point.position, following.gradient - point.gradient
            if self.l1 is not None:
                change *= move != 0  # The curvature is wanted among the parameters that are free.
            if (curvature := dot(move, change)) > 0:
                steps.append(Step(move, change, curvature))
            else:  # Unknown labels can bend the loss the other way.
                steps.clear()
            point = following
            objectives.append(point.objective)
            report(point.objective)
        return Minimum(point.position * self.scale, point.loss, objectives[1:], converged)

    def _at(self, position: Floats) -> Point:
        parameters = position * self.scale
        loss, gradient = self.loss(parameters)
        add_and_dot(gradient, 2 * self.l2, parameters, parameters)
        gradient *= self.scale
        objective = loss + self.l2 * dot(parameters, parameters)
        if self.l1 is not None:
            objective += dot(self.l1, np.abs(position))
        return Point(position, gradient, loss, objective)

    def _slope(self, point: Point) -> Floats:
        """The gradient or, where l1 has a corner, the subgradient that is nearest to 0."""
        if self.l1 is None:
            return point.gradient
        shrunk = point.gradient - np.clip(point.gradient, -self.l1, self.l1)
        smooth = point.gradient + np.copysign(self.l1, point.position)
        return np.where(point.position == 0, shrunk, smooth)

    def _has_converged(
        self, point: Point, slope: Floats, objectives: list[float], rules: Rules
    ) -> bool:
        if 0 < rules.period < len(objectives):
            gain = objectives[-1 - rules.period] - point.objective
            if gain <= rules.tol * point.objective:
                return True
        return dot(slope, slope) <= rules.gradient_tol**2 * max(
            1, dot(point.position, point.position)
        )

    def _line_search(self, point: Point, slope: Floats, steps: deque[Step]) -> Point | None:
        """Backs off from the quasi-Newton step until the objective falls by enough."""
        direction = _direction(slope, steps)
        length = 1.0 if steps else min(1.0, FIRST_STEP / np.abs(direction * self.scale).max())
        # With l1, a parameter at 0 may leave it only downhill, and no other may cross it.
        orthant = None if self.l1 is None else np.where(point.position == 0, -slope, point.position)
        for attempt in range(MOST_TRIALS):
            position = point.position + length * direction
            if orthant is not None:
                position *= position * orthant > 0
            promised, gain = dot(slope, position - point.position), np.inf
            if point.objective + promised < point.objective:
                trial = self._at(position)
                gain = trial.objective - point.objective
                is_finite = np.isfinite(dot(trial.gradient, position))
                if gain <= SUFFICIENT_DECREASE * promised and is_finite:
                    return trial
            if orthant is not None and attempt == FREE_TRIALS:
                # Once some parameters stop at 0, the others' moves may no longer add up to a gain.
                direction *= direction * slope < 0
                continue
            parabola = promised / (2 * (promised - gain)) if promised < min(gain, 0) else 0.5
            length *= min(max(parabola, 0.1), 0.5)
        return None


def _direction(slope: Floats, steps: deque[Step]) -> Floats:
    """The two-loop recursion. Each pass over the vector also takes the next dot product."""
    direction = -slope
    if not steps:
        return direction
    shares = []
    product = dot(direction, steps[-1].move)
    for k in reversed(range(len(steps))):
        shares.append(product / steps[k].curvature)
        following = steps[k - 1].move if k else steps[0].change
        product = add_and_dot(direction, -shares[-1], steps[k].change, following)
    size = BOLDNESS * steps[-1].curvature / dot(steps[-1].change, steps[-1].change)
    direction *= size
    product *= size
    for k, step in enumerate(steps):
        following = steps[min(k + 1, len(steps) - 1)].change
        share = shares.pop() - product / step.curvature
        product = add_and_dot(direction, share, step.move, following)
    return direction

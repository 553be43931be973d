"""Finishes a run by quasi-Newton steps from the exact gradient.

EM takes thousands of steps where a variance is small beside the others, and never arrives where one
is 0. These are BFGS steps, in a chart that is drawn afresh whenever the run has gone far in it.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.em import EM, ROUNDING, Point
from hmmc.kalman.fitting.candidate import Candidate, Statistics
from hmmc.kalman.fitting.chart import Chart
from hmmc.kalman.fitting.differences import AT_RISK, DifferencedChart, confirms_top
from hmmc.kalman.fitting.freedom import Blocks, Weights

LONGEST = 2.0  # Of a step, in any coordinate.
FAR = 3.0  # From a chart's origin.
SUFFICIENT = 1e-4  # The share of the promised gain that a step must reach.
MOST_DENSE = 400  # Parameters whose inverse Hessian is held whole. More keep only the latest steps.
MEMORY = 40
MOST_DIFFERENCED = 200  # Entries of F and H. With more, a fit whose gradient fails stops there.
PROBE = 1e-3  # The gain, to first order, by which a variance near 0 is tried larger.


class _Curvature:
    """BFGS's estimate of the inverse of minus the Hessian."""

    def __init__(self, size: int, scale: float) -> None:
        self.scale, self.is_dense = scale, size <= MOST_DENSE
        self.matrix: Floats | None = None
        self.pairs: list[tuple[Floats, Floats, float]] = []

    def learn(self, step: Floats, change: Floats) -> None:
        """`change` is how far the gradient fell over `step`."""
        product = float(step.dot(change))
        if not product > 0:
            if self.matrix is not None:
                self.matrix *= 2
            self.scale *= 2
            return
        if self.matrix is None:
            self.scale = product / float(change.dot(change))
        if not self.is_dense:
            self.pairs = [*self.pairs[1 - MEMORY :], (step, change, product)]
            return
        if self.matrix is None:
            self.matrix = np.eye(len(step)) * self.scale
        moved = self.matrix.dot(change)
        curved = float(change.dot(moved))
        if curved < product:  # Too cautious, which BFGS alone is slow to mend.
            growth = product / curved
            self.matrix *= growth
            moved, curved = moved * growth, product
        half = step[:, None] * (step * ((1 + curved / product) / 2) - moved)
        self.matrix += (half + half.T) / product

    def direction(self, gradient: Floats) -> Floats:
        if self.matrix is not None:
            direction: Floats = self.matrix.dot(gradient)
            return direction
        shares = []
        for step, change, product in reversed(self.pairs):
            shares.append(step.dot(gradient) / product)
            gradient = gradient - shares[-1] * change
        direction = gradient * self.scale
        for (step, change, product), share in zip(self.pairs, reversed(shares), strict=True):
            direction += (share - change.dot(direction) / product) * step
        return direction


class _Finish:
    def __init__(self, run: EM[Candidate]) -> None:
        self.run, self.source = run, run.source
        self.tol = run.tol / 100 if run.options.tol is None else run.tol

    @property
    def has_room(self) -> bool:
        return len(self.run.history) < self.run.options.max_iter

    def visit(self, candidate: Candidate) -> Point[Candidate]:
        value, statistics = self.source.count(candidate)
        return Point(candidate, value, value, statistics)

    def adopt(self, point: Point[Candidate]) -> None:
        self.run.point = point
        self.run.history.append(point.objective)
        if self.run.options.report:
            self.run.options.report(point.objective)

    def improves(self, arrays: Mapping[str, Floats]) -> bool:
        try:
            point = self.visit(self.run.candidate.with_arrays(arrays))
        except ValueError:
            return False
        is_better = point.objective > self.run.objective + self.tol
        if is_better:
            self.adopt(point)
        return is_better

    def rescale(self) -> None:
        """Gives the free covariances the common factor that suits the data, if it is large."""
        while self.has_room:
            candidate, statistics = self.run.candidate, self.run.point.statistics
            parts = {
                name: candidate.arrays[name] * kind.free
                for name, kind in candidate.kinds.items()
                if not isinstance(kind, Weights)
            }
            slope = sum(np.vdot(part, statistics.sums[name]) for name, part in parts.items())
            factor = max(1 + 2 * slope / statistics.n_values, 1e-6)
            if 0.5 < factor < 2:
                return
            scaled = {
                name: candidate.arrays[name] - part + factor * part for name, part in parts.items()
            }
            if not self.improves(scaled):
                return

    def ascend(self) -> bool:
        """Steps in one chart. Says whether they came to rest near its origin."""
        run = self.run
        chart = (
            Chart(run.candidate, run.point.statistics)
            if run.candidate.has_slopes
            else DifferencedChart(self.source, run.point)
        )
        position, gradient = chart.origin, chart.gradient(run.point.statistics)
        curvature = _Curvature(len(position), 2 / run.point.statistics.n_steps)
        noise, gain = ROUNDING * (abs(run.objective) + self.source.n_steps), np.inf
        while self.has_room:
            direction = curvature.direction(gradient)
            promised = float(direction.dot(gradient))
            if not promised > noise / 1e3 or (promised < self.tol and gain < 100 * self.tol):
                break
            length = min(1, LONGEST / float(np.abs(direction).max()))
            while length * promised > noise / 1e3:
                step = direction if length == 1 else length * direction
                try:
                    point = self.visit(chart.at(position + step))
                    gain = point.objective - run.objective
                except ValueError:
                    gain = -np.inf
                if gain >= SUFFICIENT * length * promised:
                    break
                if length * promised < noise:  # Rounding hides whether it gains.
                    length = 0
                else:
                    length *= max(0.1, length * promised / (2 * (length * promised - gain)))
            else:
                break
            self.adopt(point)
            position, before, gradient = position + step, gradient, chart.gradient(point.statistics)
            curvature.learn(step, before - gradient)
        return bool(np.abs(position - chart.origin).max() < FAR and len(position) <= 3)

    def escapes(self) -> bool:
        """Whether a variance near 0, where the chart is flat, gains by being far larger."""
        raised = _raised_variances(self.run.candidate, self.run.point.statistics, self.source.unit)
        return any(map(self.improves, raised))


def _raised_variances(
    candidate: Candidate, statistics: Statistics, unit: float
) -> Iterator[dict[str, Floats]]:
    for name, kind in candidate.kinds.items():
        if isinstance(kind, Weights):
            continue
        value, gradient = candidate.arrays[name], statistics.sums[name]
        if isinstance(kind, Blocks) and len(value) > 1:
            deviations = np.sqrt(value.diagonal())
            leading = np.linalg.eigh(gradient * kind.free * deviations * deviations[:, None])[1][
                :, -1
            ]
            axes = [*np.diag(deviations)[kind.free.diagonal()], leading * deviations]
            terms = [np.outer(axis, axis) * kind.free for axis in axes]
        else:
            terms = [value]
        for term in terms:
            slope = float(np.vdot(term, gradient))
            if 1e-200 < slope < PROBE * unit:
                yield {name: value + term * (PROBE * unit / slope)}


def finish(run: EM[Candidate]) -> None:
    """Takes the run to a maximum, within its `max_iter`, and says so in `run.converged`."""
    steps = _Finish(run)
    run.converged = not run.candidate.kinds
    with np.errstate(all="ignore"):
        if run.point.statistics is None:
            run.point = steps.visit(run.candidate)
        while steps.has_room and not run.converged:
            before = run.objective
            steps.rescale()
            is_settled = steps.ascend() or run.objective - before <= 10 * steps.tol
            run.converged = is_settled and steps.has_room and not steps.escapes()
            best = run.candidate
            if (
                run.converged
                and best.has_slopes
                and not confirms_top(run.source, run.point, run.tol)
            ):
                run.converged = False
                count = sum(best.kinds[name].free.sum() for name in AT_RISK if name in best.kinds)
                if count > MOST_DIFFERENCED:
                    return
                doubted = Candidate(best.system, best.kinds, best.origin, has_slopes=False)
                run.point = run.point._replace(candidate=doubted)

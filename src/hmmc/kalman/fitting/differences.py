"""Checks the gradient for F and H against differences of the likelihood, and stands in for it.

That gradient multiplies a filtered covariance by the information in later rows. It loses its digits
where the covariance is vast: under a very wide start, or after a value that barely resolves a
diffuse direction. So do the states' moments. The likelihood keeps its digits.
"""

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.em import ROUNDING, Point, Source
from hmmc.kalman.fitting.candidate import Candidate, Statistics
from hmmc.kalman.fitting.chart import Chart

AT_RISK = ("transitions", "emissions")
BEND = 1e-3  # The second difference that a probe aims for, which is 0.03 standard errors long.
NEGLIGIBLE = 1e-5  # The log likelihood that an error in the gradient may cost.
MOST_TRIES = 8


def _either_side(
    source: Source[Candidate], candidate: Candidate, name: str, step: Floats
) -> tuple[float, float]:
    try:
        up, down = (
            candidate.with_arrays({name: candidate.arrays[name] + own}) for own in (step, -step)
        )
    except ValueError:
        return -np.inf, -np.inf
    return source.score(up), source.score(down)


def _probe(
    source: Source[Candidate], point: Point[Candidate], name: str, step: Floats
) -> tuple[Floats, float, float]:
    """A multiple of `step` that suits the curvature, with its first and |second| differences."""
    aim, factor = BEND * source.unit, 1.0
    for _ in range(MOST_TRIES):
        step = step * factor
        up, down = _either_side(source, point.candidate, name, step)
        bend = abs(up + down - 2 * point.objective)
        if aim / 10 < bend < aim * 3:
            break
        factor = max((aim / max(bend, aim / 1e4)) ** 0.5, 1e-3)
    return step, (up - down) / 2, bend


def _first_step(value: Floats) -> float:
    return 1e-4 * (float(np.abs(value).max()) or 1)


def confirms_top(source: Source[Candidate], point: Point[Candidate], tol: float) -> bool:
    """Whether differences agree with the gradient, and promise no gain far above `tol`.

    F and H are each tried along an arbitrary line and along their gradient.
    """
    candidate, noise = point.candidate, ROUNDING * (abs(point.objective) + source.n_steps)
    for name in AT_RISK:
        if name not in candidate.kinds:
            continue
        value, gradient = candidate.arrays[name], point.statistics.sums[name]
        for line in (np.random.default_rng(0).normal(size=value.shape), gradient):
            line = line * candidate.kinds[name].free
            if not line.any():
                continue
            first = line * (_first_step(value) / np.abs(line).max())
            step, change, bend = _probe(source, point, name, first)
            error, least = abs(change - np.vdot(step, gradient)), NEGLIGIBLE * source.unit
            # A first difference d promises a gain of d^2 / (2 bend).
            if not error <= (2 * bend * least) ** 0.5 + noise:
                return False
            if not abs(change) <= (2 * bend * 100 * max(least, tol)) ** 0.5 + noise:
                return False
    return True


class _Entries:
    """Weights, each in the unit that its own second difference gives."""

    def __init__(self, source: Source[Candidate], point: Point[Candidate], name: str) -> None:
        self.first = point.candidate.arrays[name]
        self.places = np.flatnonzero(point.candidate.kinds[name].free)
        self.origin, self.scales = np.zeros((2, len(self.places)))
        for k, place in enumerate(self.places):
            step = np.zeros(self.first.shape)
            step.flat[place] = _first_step(self.first)
            step, _, bend = _probe(source, point, name, step)
            if bend > BEND * source.unit / 1e3:  # Otherwise the entry has no effect.
                self.scales[k] = step.flat[place] * (source.n_steps / bend) ** 0.5

    def value(self, at: Floats) -> Floats:
        value = self.first.copy()
        value.flat[self.places] += self.scales * at
        return value

    def gradient(self, of_value: Floats) -> Floats:
        found: Floats = of_value.ravel()[self.places] * self.scales
        return found


class DifferencedChart(Chart):
    """Takes the gradient for F and H from two passes over the data for each entry."""

    def __init__(self, source: Source[Candidate], point: Point[Candidate]) -> None:
        self.source = source
        self.entries = {
            name: _Entries(source, point, name) for name in AT_RISK if name in point.candidate.kinds
        }
        super().__init__(point.candidate, point.statistics, self.entries)

    def at(self, vector: Floats) -> Candidate:
        self.candidate = super().at(vector)
        return self.candidate

    def gradient(self, statistics: Statistics) -> Floats:
        slopes = {name: self._slopes(name, own) for name, own in self.entries.items()}
        return super().gradient(statistics._replace(sums=statistics.sums | slopes))

    def _slopes(self, name: str, entries: _Entries) -> Floats:
        value = self.candidate.arrays[name]
        slopes, length = (
            np.zeros(value.shape),
            1e-3 * (self.source.unit / self.source.n_steps) ** 0.5,
        )
        for place, size in zip(entries.places, entries.scales * length, strict=True):
            step = np.zeros(value.shape)
            step.flat[place] = size
            up, down = _either_side(self.source, self.candidate, name, step)
            if size and np.isfinite(up - down):
                slopes.flat[place] = (up - down) / (2 * size)
        return slopes

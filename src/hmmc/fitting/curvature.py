"""The curvature of an objective at its maximum, as steps in which the information is diagonal.

Each coordinate gets its own step, one that lowers the objective by a set amount, so units do not
matter. A coordinate in which the objective does not fall both ways is on a boundary, and is held.
Each step is then made conjugate to those before it and sized again, so neither do origins.

With a gradient, the two passes that size a step also give its products with all the others. Without
one, each product takes two passes of its own.
"""

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.ascent import Surface
from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.em import Point, Source

DROP = 2e-3  # What a step costs: it is then about a sixteenth of a standard error.
OWN_SHARE = 0.02  # A step that keeps less of its cost, once conjugate, is measured afresh ...
MOST_STRETCH = 1e7  # ... and is flat if it has to grow by more than this.


class Curvature[P: Parameters]:
    """Attributes are lists of shifts of the coordinates.

    Attributes:
        steps: One along each coordinate that is off the boundary.
        roots: Independent shifts of one standard error each.
        flats: Shifts that cost nothing.
        edges: The axes along which the objective falls on one side only.
    """

    def __init__(self, top: Point[P], source: Source[P]) -> None:
        self.surface, self.unit = Surface(top, source), source.unit
        self.space, self.top = self.surface.space, top.objective / source.unit
        vector = self.space.vector
        self.has_gradient = self.surface.gradient(top, vector) is not None
        self._turns: dict[bytes, Floats | None] = {}
        self.steps: list[Floats] = []
        self.edges: list[Floats] = []
        self.idle: list[Floats] = []  # The axes on which the objective does not depend.
        part, size = np.repeat(np.arange(len(self.space.sizes)), self.space.sizes), 0.0
        last = -1
        for index in self.space.movable().tolist():
            if part[index] != last or not size:  # Within a part, the last step is a good guess.
                size = (4 * DROP * source.unit / source.n_steps) ** 0.5
            size, last = self._add_step(index, size), part[index]
        self.roots, self.flats = self._conjugated()

    def loss(self, shift: Floats) -> float:
        return self.top - self.surface.height(self.space.vector + shift)

    def _probe(self, step: Floats) -> tuple[list[float], Floats | None]:
        """The losses of a step's two directions, and the information times the step."""
        losses, slopes = [], []
        for vector in (self.space.vector + step, self.space.vector - step):
            point = self.surface.visit(vector)
            losses.append(np.inf if point is None else self.top - point.objective / self.unit)
            slopes.append(point and self.surface.gradient(point, vector))
        turn = None if slopes[0] is None or slopes[1] is None else (slopes[1] - slopes[0]) / 2
        self._turns[step.tobytes()] = turn
        return sorted(losses), turn

    def _add_step(self, index: int, size: float) -> float:
        """Files one coordinate. Returns the size of its step, or 0 if it has none."""
        axis = np.eye(1, len(self.space.vector), index)[0]
        for _ in range(2 if self.has_gradient else 0):
            self.surface.scales[index] = 16 * size
            (less, more), _ = self._probe(size * axis)
            if DROP / 100 < more < DROP and less > more / 2:
                self.steps.append(size * axis)
                return size
            if not 1e-9 < more < 100:
                break
            size *= (DROP / 4 / more) ** 0.5
        size, less, more = self._step_along(axis, size)
        if less > more / 4 > 0:
            self.surface.scales[index] = 16 * size
            self.steps.append(size * axis / 2)
            return size / 2
        (self.idle if abs(more) + abs(less) < DROP * 1e-4 else self.edges).append(axis)
        return 0.0

    def _step_along(self, axis: Floats, size: float) -> tuple[float, float, float]:
        """A step that costs about DROP, with the lesser and the greater loss of its directions."""
        for _ in range(60):
            less, more = sorted([self.loss(size * axis), self.loss(-size * axis)])
            cost = max(abs(less), abs(more))
            if DROP / 3 < cost < DROP * 3:
                break
            size *= float(np.clip((DROP / max(cost, 1e-300)) ** 0.4, 0.03, 30))
        return size, less, more

    def _cost(self, step: Floats) -> float:
        return self.loss(step) + self.loss(-step)

    def _products(self, step: Floats, roots: list[Floats]) -> tuple[float, Floats, bool]:
        """In the information: of a step with itself and with each root; and if by the gradient."""
        if self.has_gradient:
            key = step.tobytes()
            turn = self._turns[key] if key in self._turns else self._probe(step)[1]
            if turn is not None:
                return float(step @ turn), np.array([root @ turn for root in roots]), True
        cost, size = self._cost(step), (DROP / 2) ** 0.5
        costs = [self._cost(step + size * root) - cost - size**2 for root in roots]
        return cost, np.array(costs) / (2 * size), False

    def _conjugated(self) -> tuple[list[Floats], list[Floats]]:
        """Gram and Schmidt's method, with the information as the inner product."""
        roots: list[Floats] = []
        flats: list[Floats] = []
        for step in self.steps:
            stretch = 1.0
            while True:
                cost, shares, is_exact = self._products(step, roots)
                step = step - shares @ np.reshape(roots, (len(roots), len(step)))
                if (left := cost - shares @ shares) > OWN_SHARE * cost > 0:
                    step = step * (DROP / 2 / left) ** 0.5
                    roots.append(step / (DROP / 2 if is_exact else self._cost(step)) ** 0.5)
                    break
                size = self._step_along(step, 1.0)[0] / 2
                # Along a curved ridge, the cost of a straight step grows faster than its square.
                whole, half = self._cost(2 * size * step), self._cost(size * step)
                is_bowl = 0 < 3 * half < whole < 6 * half
                if not (stretch * size < MOST_STRETCH and is_bowl and size > 1):
                    flats.append(np.nan_to_num(step / stretch))
                    break
                step, stretch = size * step, stretch * size
        return [root / self.unit**0.5 for root in roots], flats

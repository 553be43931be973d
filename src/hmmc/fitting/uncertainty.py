"""Standard errors from the curvature of the objective, by differences and the delta method.

Each coordinate gets its own step, one that lowers the objective by a set amount, so units do not
matter. A coordinate in which the objective does not fall both ways is on a boundary, and is held.
Each step is then made conjugate to those before it and sized again, so neither do origins.
"""

from collections.abc import Callable

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.coordinates import Coordinates, Parameters
from hmmc.fitting.em import EM, Options, Source

MOST_PARAMETERS = 2000
DROP = 2e-3  # What a step costs: it is then about a sixteenth of a standard error.
OWN_SHARE = 0.02  # A step that keeps less of its cost, once conjugate, is measured afresh ...
MOST_STRETCH = 1e7  # ... and is flat if it has to grow by more than this.

type Loss = Callable[[Floats], float]


def standard_errors[P: Parameters](
    best: P, source: Source[P], n_parameters: int
) -> dict[str, Floats]:
    if n_parameters > MOST_PARAMETERS:
        raise ValueError(
            f"standard errors take at most {MOST_PARAMETERS:,} parameters, not {n_parameters:,}"
        )
    top = EM(best, source, Options(200, 1e-7 * source.unit, True)).advance().point
    space = Coordinates(top.candidate)

    def loss(shift: Floats) -> float:
        try:
            with np.errstate(all="ignore"):
                candidate = space.at(space.vector + shift)
                return (
                    top.objective - source.score(candidate) - candidate.log_prior()
                ) / source.unit
        except ValueError:
            return np.inf

    def flat(shift: Floats) -> Floats:
        values = space.at(space.vector + shift).values().values()
        return np.nan_to_num(np.concatenate([value.ravel() for value in values]), neginf=0)

    centre = flat(np.zeros_like(space.vector))
    steps, is_edge, is_loose = [], np.zeros(len(centre), bool), np.zeros(len(centre), bool)
    free = [kind.movable(space.like[name]) for name, kind in space.kinds.items()]
    for index in np.flatnonzero(np.concatenate([np.empty(0), *free])).tolist():
        axis = np.eye(1, len(space.vector), index)[0]
        size, less, more = _step_along(loss, axis, 1e-4 * abs(space.vector[index]) or 1e-4)
        if less > more / 4 > 0:
            steps.append(size * axis / 2)
        elif abs(more) + abs(less) < DROP * 1e-4:
            is_loose |= flat(axis) != centre
        else:  # Its own entry follows it in proportion; others of its row barely move.
            is_edge |= np.abs(flat(-1e-3 * axis) - centre) > 5e-4 * np.abs(centre)

    def slopes(directions: list[Floats]) -> Floats:
        changes = [flat(step / 8) - flat(-step / 8) for step in directions]
        return 4 * np.array(changes).reshape(-1, len(centre))

    conjugates, costs, flats = _conjugated(loss, steps)
    errors = np.sqrt((1 / np.array(costs)) @ slopes(conjugates) ** 2 / source.unit)
    is_loose |= (slopes(flats) ** 2).sum(axis=0) > 1e-4 * (slopes(steps) ** 2).sum(axis=0)

    found, first = {}, 0
    for name, value in space.like.items():
        own = slice(first, first := first + value.size)
        error = errors[own].reshape(value.shape)
        if name in space.kinds:
            kind = space.kinds[name]
            error[is_edge[own].reshape(value.shape) | (error == 0)] = np.nan
            error[is_loose[own].reshape(value.shape)] = np.inf
            error[kind.on_edge(value)] = np.nan
        found[name] = error
    return found


def _step_along(loss: Loss, axis: Floats, size: float) -> tuple[float, float, float]:
    """A step that costs about DROP, with the lesser and the greater loss of its two directions."""
    for _ in range(60):
        less, more = sorted([loss(size * axis), loss(-size * axis)])
        cost = max(abs(less), abs(more))
        if DROP / 3 < cost < DROP * 3:
            break
        size *= float(np.clip((DROP / max(cost, 1e-300)) ** 0.4, 0.03, 30))
    return size, less, more


def _conjugated(loss: Loss, steps: list[Floats]) -> tuple[list[Floats], list[float], list[Floats]]:
    """Steps in which the information is diagonal, that diagonal, and the steps that cost nothing.

    This is Gram and Schmidt's method, with second differences as the inner product.
    """
    found: list[Floats] = []
    costs: list[float] = []
    flats: list[Floats] = []

    def cost_of(step: Floats) -> float:
        return loss(step) + loss(-step)

    for step in steps:
        stretch = 1.0
        while True:
            left = cost = cost_of(step)
            pairs = list(zip(found, costs, strict=True))
            shares = [(cost_of(step + old) - cost - own) / (2 * own) for old, own in pairs]
            for share, (old, own) in zip(shares, pairs, strict=True):
                step, left = step - share * old, left - share**2 * own
            if left > OWN_SHARE * cost:
                found.append(step * (cost / left) ** 0.5)
                costs.append(cost_of(found[-1]))
                break
            size = _step_along(loss, step, 1.0)[0] / 2
            # Along a curved ridge, the cost of a straight step grows faster than its square.
            whole, half = cost_of(2 * size * step), cost_of(size * step)
            if not (stretch * size < MOST_STRETCH and 0 < 3 * half < whole < 6 * half and size > 1):
                flats.append(np.nan_to_num(step / stretch))
                break
            step, stretch = size * step, stretch * size
    return found, costs, flats

"""Standard errors from the curvature of the objective, by differences and the delta method.

Each coordinate gets its own step, one that lowers the objective by a set amount, so units do not
matter. A coordinate in which the objective does not fall both ways is on a boundary, and is held.
"""

from collections.abc import Callable

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.coordinates import Coordinates
from hmmc.fitting.source import Source

MOST_PARAMETERS = 2000
DROP = 2e-3  # What a step costs: it is then about a sixteenth of a standard error.
FLAT = 1e-5  # An eigenvalue of the information, scaled to a unit diagonal, that counts as 0.


def standard_errors(best: Candidate, source: Source, n_parameters: int) -> dict[str, Floats]:
    if n_parameters > MOST_PARAMETERS:
        raise ValueError(
            f"standard errors take at most {MOST_PARAMETERS:,} parameters, not {n_parameters:,}"
        )
    top = Climb(best, source, Pace(200, 1e-7 * source.unit, True)).advance().point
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
        size, less, more = _step_along(loss, axis, space.vector[index])
        if less > more / 4 > 0:
            steps.append(size * axis / 2)
        elif abs(more) + abs(less) < DROP * 1e-4:
            is_loose |= flat(axis) != centre
        else:  # Its own entry follows it in proportion; others of its row barely move.
            is_edge |= np.abs(flat(-1e-3 * axis) - centre) > 5e-4 * np.abs(centre)

    slopes = (
        np.array([flat(step / 8) - flat(-step / 8) for step in steps]).reshape(-1, len(centre)) * 4
    )
    roots, axes = np.linalg.eigh(_information(loss, steps))
    loads, is_flat = axes.T @ slopes, roots < FLAT * DROP
    errors = np.sqrt((loads[~is_flat] ** 2 / roots[~is_flat, None]).sum(axis=0) / source.unit)
    is_loose |= (loads[is_flat] ** 2).sum(axis=0) > 1e-4 * (loads**2).sum(axis=0)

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


def _step_along(
    loss: Callable[[Floats], float], axis: Floats, position: float
) -> tuple[float, float, float]:
    """A step that costs about DROP, with the lesser and the greater loss of its two directions."""
    size = 1e-4 * abs(position) or 1e-4
    for _ in range(60):
        less, more = sorted([loss(size * axis), loss(-size * axis)])
        cost = max(abs(less), abs(more))
        if DROP / 3 < cost < DROP * 3:
            break
        size *= float(np.clip((DROP / max(cost, 1e-300)) ** 0.4, 0.03, 30))
    return size, less, more


def _information(loss: Callable[[Floats], float], steps: list[Floats]) -> Floats:
    """Second differences of the loss, in units of the steps."""
    own = [loss(step) + loss(-step) for step in steps]
    matrix = np.diag(own)
    for i, first in enumerate(steps):
        for j, second in enumerate(steps[:i]):
            both = loss(first + second) + loss(-first - second)
            matrix[i, j] = matrix[j, i] = (both - own[i] - own[j]) / 2
    return matrix

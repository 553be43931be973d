"""Many starts, of which only the promising ones are run to the end."""

from collections.abc import Callable, Iterable, Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from hmmc.constraints import SIMPLEX
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.source import Source

FIRST_LEG = 6  # Iterations before any start is dropped.
LAST_LEG = 20
MOST_ROUNDS = 6
WORTHWHILE = 0.2  # The gain that earns another round of challengers.
PATIENCE = 30  # Iterations in which a start must show that it agrees.
MOST_SHORT = 2  # Starts that may end at worse optima, in a search that still stops early.
AGREEING_LEADERS = 6  # So many, in the heats, also end the search.
ALIKE = 0.05  # Objectives this close are taken for one optimum.


class Field(NamedTuple):
    starts: Iterator[Candidate]  # Made one at a time.
    size: int
    quorum: int = 0  # So many that agree end the search. 0 if all must race.

    def mapped(self, change: Callable[[Candidate], Candidate]) -> Field:
        return self._replace(starts=map(change, self.starts))


def race(
    field: Field,
    trial: Source,
    source: Source,
    pace: Pace,
    challengers: Callable[[Candidate], Field] | None = None,
) -> Climb:
    """The finished climb of the best start. The heats run on `trial`: `source` or a sample.

    Unless the first starts agree, the winner then meets its own `challengers`, for as long as one
    of them beats it.
    """
    polled, is_agreed = _poll(field, trial, pace)
    if not is_agreed and len(polled) < field.size:
        leaders = _heats(field._replace(size=field.size - len(polled)), trial, pace)
        polled += leaders
        is_agreed = _n_near(leaders, max(map(_objective, polled))) > 1
    best = max(polled, key=_objective)
    for _ in range(MOST_ROUNDS if challengers and not is_agreed else 0):
        assert challengers is not None
        rival = _heats(challengers(best.point.candidate), trial, pace)[0]
        gain = _objective(rival) - _objective(best.advance(FIRST_LEG))
        best = max(best, rival, key=_objective)
        if gain < WORTHWHILE * trial.unit:
            break
    if field.quorum:
        best = max([best, *_other_openings(best)], key=_objective)
    if trial is not source:
        best = Climb(best.advance().point.candidate, source, pace)
    return best.advance()


def _poll(field: Field, source: Source, pace: Pace) -> tuple[list[Climb], bool]:
    """Climbs from one start after another, and says whether a quorum reached the best optimum.

    Each that falls short of it raises the quorum.
    """
    climbs: list[Climb] = []
    near, top = ALIKE * source.unit, -np.inf  # The best objective that a climb has converged to.
    while field.quorum and len(climbs) < field.size:
        climb = Climb(next(field.starts), source, pace).advance(2)
        climbs.append(climb)
        while not climb.is_done and len(climb.history) < PATIENCE:
            gain = climb.history[-1] - climb.history[-2]
            if gain < near and abs(_objective(climb) - top) < near / 2:
                break
            climb.advance(1)
        top = max(top, _objective(climb)) if climb.converged else top
        n_near = _n_near(climbs, top) if max(map(_objective, climbs)) < top + near else 0
        n_short = len(climbs) - n_near
        if n_near >= field.quorum + 2 * n_short:
            return climbs, True
        if n_short > MOST_SHORT or (len(climbs) > 1 and top == -np.inf):
            break
    return climbs, False


def _n_near(climbs: list[Climb], top: float) -> int:
    return sum(_objective(climb) > top - ALIKE * climb.source.unit for climb in climbs)


def _other_openings(best: Climb) -> list[Climb]:
    """A start that is sure of one state, as a lone sequence's is, has an optimum for each."""
    found = best.point.candidate
    if "start" not in found.chain_constraints():
        return []
    start = found.chain_values()["start"]
    others = np.flatnonzero((start > 0) & (start < 0.01) & (start.max() > 0.99)).tolist()
    openings = (SIMPLEX.estimate(np.eye(1, len(start), k)[0], start, 1e-6) for k in others)
    return [
        Climb(found.with_values({"start": own}), best.source, best.pace).advance(FIRST_LEG)
        for own in openings
    ]


def _heats(field: Field, source: Source, pace: Pace) -> list[Climb]:
    """Drops the worse half, again and again, after ever longer legs.

    Gives the winner alone, or all that remain if they ended the heats by agreeing.
    """
    size, leg = field.size, FIRST_LEG
    climbs: Iterable[Climb] = (Climb(start, source, pace).advance(leg) for start in field.starts)
    while size > 2:
        size = (size + 1) // 2
        climbs = [climb.advance(leg) for climb in nlargest(size, climbs, key=_objective)]
        if field.quorum and _n_near(climbs, max(map(_objective, climbs))) >= AGREEING_LEADERS:
            max(climbs, key=_objective).advance(LAST_LEG)
            return climbs
        leg += leg // 2
    return [max(climbs, key=_objective).advance(LAST_LEG)]


def _objective(climb: Climb) -> float:
    return climb.point.objective

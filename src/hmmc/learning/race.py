"""Many starts, of which only the promising ones are run to the end."""

from collections.abc import Iterable
from heapq import nlargest

from hmmc.learning.candidate import Candidate
from hmmc.learning.climb import Climb, Pace
from hmmc.learning.source import Source

FIRST_LEG = 6  # Iterations before any start is dropped.
FINALISTS = 2


def race(
    starts: Iterable[Candidate], n_starts: int, trial: Source, source: Source, pace: Pace
) -> Climb:
    """The finished climb of the best start. The heats run on `trial`: `source` or a sample."""
    if n_starts == 1 and trial is source:
        return Climb(next(iter(starts)), source, pace).advance()
    leg = FIRST_LEG
    climbs: Iterable[Climb] = (Climb(start, trial, pace).advance(leg) for start in starts)
    while n_starts > FINALISTS:
        n_starts = max((n_starts + 1) // 2, FINALISTS)
        climbs = [climb.advance(leg) for climb in nlargest(n_starts, climbs, key=_objective)]
        leg += leg // 2
    best = max((climb.advance() for climb in climbs), key=_objective)
    return best if trial is source else Climb(best.point.candidate, source, pace).advance()


def _objective(climb: Climb) -> float:
    return climb.point.objective

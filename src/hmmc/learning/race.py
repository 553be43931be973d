"""Many starts, of which only the promising ones are run to the end."""

from collections.abc import Callable, Iterable
from heapq import nlargest

from hmmc.learning.candidate import Candidate
from hmmc.learning.climb import Climb, Pace
from hmmc.learning.source import Source

FIRST_LEG = 6  # Iterations before any start is dropped.
LAST_LEG = 20
MOST_ROUNDS = 6
WORTHWHILE = 0.2  # The gain that earns another round of challengers.

# Starts, made one at a time, and how many there are.
Field = tuple[Iterable[Candidate], int]


def race(
    field: Field,
    trial: Source,
    source: Source,
    pace: Pace,
    challengers: Callable[[Candidate], Field] | None = None,
) -> Climb:
    """The finished climb of the best start. The heats run on `trial`: `source` or a sample.

    The winner then meets its own `challengers`, for as long as one of them beats it.
    """
    best = _heats(field, trial, pace)
    for _ in range(MOST_ROUNDS if challengers else 0):
        assert challengers is not None
        rival = _heats(challengers(best.point.candidate), trial, pace)
        gain = _objective(rival) - _objective(best.advance(FIRST_LEG))
        best = max(best, rival, key=_objective)
        if gain < WORTHWHILE * trial.unit:
            break
    if trial is not source:
        best = Climb(best.advance().point.candidate, source, pace)
    return best.advance()


def _heats(field: Field, source: Source, pace: Pace) -> Climb:
    """Drops the worse half, again and again, after ever longer legs."""
    (starts, size), leg = field, FIRST_LEG
    climbs: Iterable[Climb] = (Climb(start, source, pace).advance(leg) for start in starts)
    while size > 2:
        size = (size + 1) // 2
        climbs = [climb.advance(leg) for climb in nlargest(size, climbs, key=_objective)]
        leg += leg // 2
    return max(climbs, key=_objective).advance(LAST_LEG)


def _objective(climb: Climb) -> float:
    return climb.point.objective

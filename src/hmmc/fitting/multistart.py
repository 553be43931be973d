"""Many starts, of which only the promising ones are run to the end.

First a few run one after another, in case they all agree. Otherwise the rest meet in successive
halving, and the winner is challenged by variants of itself until none is better.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.em import EM, Options, Source

FIRST_ROUND = 6  # Iterations before any start is dropped.
LAST_ROUND = 20
MOST_CHALLENGES = 6
WORTHWHILE = 0.2  # The gain that earns another challenge.
PATIENCE = 30  # Iterations in which a start must show that it agrees.
MOST_SHORT = 2  # Starts that may end at worse optima, in a search that still stops early.
AGREEING_LEADERS = 6  # So many also end the halving.
ALIKE = 0.05  # Objectives this close are taken for one optimum.

objective_of = attrgetter("objective")


class Starts[P: Parameters](NamedTuple):
    candidates: Iterator[P]  # Made one at a time.
    size: int
    quorum: int = 0  # So many that agree end the search. 0 if all must run.

    def mapped(self, change: Callable[[P], P]) -> Starts[P]:
        return self._replace(candidates=map(change, self.candidates))


# From the best candidate so far, and whether the starts agreed on it: its rivals.
type Challenge[P: Parameters] = Callable[[P, bool], Starts[P]]
type Rank[P: Parameters] = Callable[[EM[P]], float]


def best_run[P: Parameters](
    starts: Starts[P],
    source: Source[P],
    options: Options,
    challenge: Challenge[P] | None = None,
    rank: Rank[P] = objective_of,
) -> EM[P]:
    """The finished run of the start that ranks highest."""
    runs, is_agreed = _run_in_turn(starts, source, options)
    if not is_agreed and len(runs) < starts.size:
        leaders = _halved(starts._replace(size=starts.size - len(runs)), source, options, rank)
        runs += leaders
        is_agreed = _n_near(leaders, max(map(objective_of, runs))) > 1
    best = max(runs, key=rank)
    for _ in range(MOST_CHALLENGES if challenge else 0):
        assert challenge is not None
        rivals = challenge(best.advance(FIRST_ROUND).candidate, is_agreed)
        rival = _halved(rivals, source, options, rank)[0] if rivals.size else best
        gain, best = rank(rival) - rank(best), max(best, rival, key=rank)
        if gain < WORTHWHILE * source.unit:
            break
        is_agreed = False
    return best.advance()


def _run_in_turn[P: Parameters](
    starts: Starts[P], source: Source[P], options: Options
) -> tuple[list[EM[P]], bool]:
    """Runs one start after another, and says whether a quorum reached the best optimum.

    Each that falls short of it raises the quorum.
    """
    runs: list[EM[P]] = []
    near, top = ALIKE * source.unit, -np.inf  # The best objective that a run has converged to.
    while starts.quorum and len(runs) < starts.size:
        run = EM(next(starts.candidates), source, options).advance(1).advance(1)
        runs.append(run)
        for _ in range(PATIENCE - 2):
            if run.is_done or (run.gain < near and abs(run.objective - top) < near / 2):
                break
            run.advance(1)
        else:
            run.advance(2)
        top = max(top, run.objective) if run.converged else top
        n_near = _n_near(runs, top) if max(map(objective_of, runs)) < top + near else 0
        n_short = len(runs) - n_near
        if n_near >= starts.quorum + 2 * n_short:
            return runs, True
        if n_short > MOST_SHORT or (len(runs) > 1 and top == -np.inf):
            break
    return runs, False


def _n_near[P: Parameters](runs: list[EM[P]], top: float) -> int:
    return sum(run.objective > top - ALIKE * run.source.unit for run in runs)


def _halved[P: Parameters](
    starts: Starts[P], source: Source[P], options: Options, rank: Rank[P]
) -> list[EM[P]]:
    """Drops the worse half, again and again, after ever longer rounds.

    Gives the winner alone, or all that remain if they agree.
    """
    size, length = starts.size, FIRST_ROUND
    runs: Iterable[EM[P]] = (EM(own, source, options).advance(length) for own in starts.candidates)
    while size > 2:
        size = (size + 1) // 2
        runs = [run.advance(length) for run in nlargest(size, runs, key=rank)]
        if starts.quorum and _n_near(runs, max(map(objective_of, runs))) >= AGREEING_LEADERS:
            max(runs, key=rank).advance(LAST_ROUND)
            return runs
        length += length // 2
    return [max(runs, key=rank).advance(LAST_ROUND)]

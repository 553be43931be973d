"""Looks over a run whenever it pauses: for collapsed states, and for ways off a flat limit."""

from collections.abc import Callable
from functools import cache

from hmmc.emissions.base import Learner
from hmmc.emissions.spreads import Spreads
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.collapse import AT_FLOOR, Evidence, Sample, raised_floors
from hmmc.fitting.em import EM
from hmmc.fitting.floors import with_floors
from hmmc.fitting.source import InMemory, Observations


class Review:
    """The `review` of every run on `source`, of which `sample` gives a part that fits in memory."""

    given: list[Spreads | None] | None = None  # Those of a model that the user started from.

    def __init__(self, source: Observations, sample: Callable[[], InMemory]) -> None:
        self.sample, self.is_known = cache(sample), source.is_known
        self.rows = Sample(lambda: self.sample().floats(), source.n_steps, source.unit)

    def admit(self, run: EM[Candidate]) -> None:
        """Takes the spreads at which this run now stands for granted."""
        if run.candidate.rules.learns_emissions and run.point.statistics:
            self.given = [learner.spreads() for learner in _learners(run)]

    def __call__(self, run: EM[Candidate]) -> None:
        now = run.candidate
        if not now.rules.learns_emissions:
            return
        learners = _learners(run)
        families = [learner.family for learner in learners]
        evidence = Evidence(
            learners, self.rows, cache(lambda: self.sample().posterior(now)), self.is_known
        )
        if floors := raised_floors(evidence, self.given):
            held = with_floors(now, now.emissions._with_learners(families, floors)[1])
            run.restart(held.updated(run.point.statistics))
        elif run.converged:
            floors = [learner.setting.floors for learner in learners]
            for k, (family, _, statistics, setting, _) in enumerate(learners):
                for escape in family._escapes(statistics, setting):
                    parts = [*families[:k], escape, *families[k + 1 :]]
                    if run.offer(now.replaced(now.emissions._with_learners(parts, floors)[0], {})):
                        return


def is_held_up(run: EM[Candidate]) -> bool:
    """Whether any spread rests on its floor."""
    each = [own.spreads() for own in _learners(run)] if run.candidate.rules.learns_emissions else []
    return any(own is not None and own.floor_shares.max() > AT_FLOOR for own in each)


def _learners(run: EM[Candidate]) -> list[Learner]:
    now = run.candidate
    return now.emissions._learners(run.point.statistics.statistics, now.rules.setting)

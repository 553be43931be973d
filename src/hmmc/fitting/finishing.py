"""The last touches to a fit, for what the likelihood cannot teach."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hmmc.constraints import Simplex
from hmmc.counts import Counts
from hmmc.data import Table
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.em import EM
from hmmc.fitting.floors import reordered
from hmmc.fitting.result import FitResult
from hmmc.fitting.variation import interpolated

UNSEEN_MOVES = 0.25  # The fewest moves out of a state that its row is given, shared evenly.


class Finishing(NamedTuple):
    table: Table  # The observations, or a few rows that have every symbol.
    is_opened: bool  # Whether starts that were never seen get a share; and moves, if `is_searched`.
    is_searched: bool  # Whether the states came from the data alone.
    has_labels: bool
    order_by: str | None
    is_anonymous: bool  # Then the states are sorted by their means, if they have any.
    pseudocount: Any

    def result(self, run: EM[Candidate]) -> FitResult:
        counts = cache(lambda: counts_of(run))
        maximum = fitted = _completed(run.candidate, self.table, counts)
        if self.has_labels:
            fitted = interpolated(maximum, counts, self.pseudocount)
        if self.is_opened and run.history and fitted is maximum:
            fitted = opened(maximum, counts(), self.is_searched)
        if (order := self._order(maximum)) is None:
            return FitResult(run, fitted, maximum)
        return FitResult(run, reordered(fitted, order), reordered(maximum, order))

    def _order(self, best: Candidate) -> Any:
        moments = best.emissions._moments() if self.order_by or self.is_anonymous else None
        if moments is None and self.order_by:
            name = type(best.emissions).__name__
            raise ValueError(f"{name} has no {self.order_by} to order states by")
        return moments and np.argsort(moments[self.order_by == "variance"], kind="stable")


def counts_of(run: EM[Candidate]) -> Counts:
    return run.point.statistics or run.source.count(run.candidate)[1]


def opened(best: Candidate, counts: Counts, with_moves: bool) -> Candidate:
    """Gives a share to what the data happened not to show, unless a prior has done so.

    By maximum likelihood, a model of one sequence can begin in one state only, and can never
    leave a state that the sequence ended in.
    """
    priors, kind = best.rules.pseudocounts, best.constraints().get("transitions")
    priors = {**priors, **best.rules.densities}
    if "start" not in priors:
        best = best.with_open_start(counts)
    if not (with_moves and isinstance(kind, Simplex)) or "transitions" in priors:
        return best
    old, visits = best.values()["transitions"], best.chain().folded(counts.occupancy).clip(1)
    if kind.row_starts is None:
        least = UNSEEN_MOVES / (visits * np.count_nonzero(old, axis=-1))[..., None]
    else:
        sizes = np.diff(kind.row_starts)
        least = np.repeat(UNSEEN_MOVES / (visits * sizes), sizes)
    if not ((old > 0) & (old < least)).any():
        return best
    return best.with_values({"transitions": kind.estimate(np.maximum(old, least), old)})


def _completed(best: Candidate, table: Table, counts: Callable[[], Counts]) -> Candidate:
    if not best.rules.learns_emissions:
        return best
    family = best.emissions._completed(table, lambda: counts().statistics, best.rules.setting)
    return best if family is best.emissions else best.replaced(family, {})

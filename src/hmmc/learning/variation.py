"""How a fit departs from the plain HMM, whose starts it lifts to the variant that was asked for."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from hmmc.arrays import Floats, whole_number
from hmmc.constraints import SIMPLEX, Simplex
from hmmc.learning.candidate import Candidate
from hmmc.learning.climb import Climb, Pace
from hmmc.learning.markov import PARTS, MarkovCandidate
from hmmc.learning.race import Field, race
from hmmc.learning.source import Source
from hmmc.learning.starts import Starts
from hmmc.learning.variants import HigherOrderCandidate, candidate_of
from hmmc.transitions.moves import is_sparse
from hmmc.transitions.stationary import long_run_shares
from hmmc.variants import HSMM, HigherOrderHMM, Mixture
from hmmc.variants.base import Variant
from hmmc.variants.durations import MOST_AGES, Durations, DurationTable
from hmmc.variants.higher_order import MOST_ORDER, require_order

MOST_LIFTED = 7  # Fresh starts that race against the best plain HMM.
BLUR = 1e-3  # Added to what a plain HMM allows, so that the variant can soon revive it.


class Variation:
    """Reads `durations` and `order`, or a model that is a variant already."""

    def __init__(
        self, model: Any, durations: Any, order: Any, transitions: Any, start: str
    ) -> None:
        self.order = 1 if order is None else whole_number("order", order, 0, MOST_ORDER)
        self.stays = _read_durations(durations)
        self.lifts = self.stays is not None or self.order != 1
        if self.stays is not None and self.order != 1:
            raise ValueError("durations= and order= cannot be combined")
        if isinstance(model, Variant):
            if self.lifts or transitions is not None:
                raise ValueError(
                    f"a {type(model).__name__} has its own structure: leave out durations=, "
                    "order= and transitions="
                )
            self.stays, self.order = getattr(model, "_stays", None), 1 - isinstance(model, Mixture)
        if start != "free" and (self.lifts or isinstance(model, Variant)):
            raise ValueError('start="stationary" is for a plain HMM only')
        is_weighted = getattr(model, "end", None) is not None or not getattr(model, "normalized", 1)
        if self.lifts and is_weighted:
            raise ValueError("durations= and order= take no model with end= or normalized=False")
        if self.order == 0 and transitions is not None:
            raise ValueError("order=0 is a mixture, which has no transitions")
        self.parts: tuple[str, ...] = PARTS if self.order else ("weights",)
        if self.stays is not None:
            self.parts = tuple(dict.fromkeys([*PARTS, "durations", *self.stays._kinds()]))

    @property
    def tells_states_apart(self) -> bool:
        return self.stays is not None and bool(self.stays._parts)

    def mask(self, transitions: Any) -> Any:
        """The mask for the plain HMM, in which a stay is a move to the same state."""
        if self.stays is None or transitions is None or isinstance(transitions, str):
            return transitions
        if is_sparse(transitions):
            from scipy.sparse import eye_array

            return transitions + eye_array(*transitions.shape)
        return transitions + np.eye(*np.shape(transitions))

    def lifted(self, plain: Candidate) -> Candidate:
        assert isinstance(plain, MarkovCandidate)
        moves, n, rules = plain.moves, plain.moves.n_states, plain.rules
        shared: dict[str, Any] = {"emissions": plain.emissions, "states": plain.frame.states}
        start, weights, rows = plain.start, moves.weights, Simplex(moves.row_starts)
        if self.order == 0:
            shares = long_run_shares(start, moves) + BLUR
            shares = np.ones(n) if "weights" in rules.fixed else shares
            return candidate_of(Mixture(shares / shares.sum(), **shared), rules)

        def normalised(values: Floats, name: str = "transitions") -> Floats:
            kind = SIMPLEX if name == "start" else rows
            values = values if name == "start" else plain._in_rows(values)
            return kind.estimate(values, values, 0.0 if name in rules.fixed else BLUR).ravel()

        start = normalised(start, "start")
        if self.stays is None:
            require_order(n, self.order)
            square = np.zeros((n, n))
            square[moves.pairs()] = normalised(weights)
            for _ in range(self.order - 1):
                start = start[..., None] * square
            table = np.broadcast_to(square, (n,) * (self.order + 1))
            return candidate_of(HigherOrderHMM(start, table, **shared), rules)

        if not self.stays._parts and any(name.startswith("durations") for name in rules.fixed):
            raise ValueError("fixed names durations, but a template has no values to hold")
        changes = weights * np.not_equal(*moves.pairs())
        leaving = moves.row_sums(changes)
        if not leaving.all():
            raise ValueError(
                f"state {np.argmin(leaving)} has no other state to move to, which durations need"
            )
        stays = self.stays._started(1 / leaving.clip(0.25 / self.stays.n_ages, 0.9))
        changes = normalised(changes / leaving[moves.pairs()[0]])
        return candidate_of(HSMM(start, moves.matrix(changes), durations=stays, **shared), rules)

    def race(
        self,
        starts: Starts,
        restarts: int | None,
        trial: Source,
        source: Source,
        pace: Pace,
        challengers: Callable[[Candidate], Field] | None,
    ) -> Climb:
        """A plain HMM's iterations are far cheaper, so it does most of the search."""
        field = starts.field(restarts)
        if not self.lifts:
            return race(field, trial, source, pace, challengers)
        if self.order == 0 and challengers:
            field = field.mapped(self.lifted)
            return race(
                field, trial, source, pace, lambda best: challengers(best).mapped(self.lifted)
            )
        if self.order and field.size > 1:
            winner = race(field, trial, trial, pace, challengers).point.candidate
            others = starts.field(min(field.size, MOST_LIFTED))
            field = Field(chain([winner], others.starts), others.size + 1)
        return race(field.mapped(self.lifted), trial, source, pace)


def interpolated(best: Candidate, source: Source, pseudocount: Any) -> Candidate:
    """The end of a labelled fit of higher order, for the parts that have no pseudocount."""
    names = set(PARTS) - set(pseudocount if isinstance(pseudocount, Mapping) else ())
    if not isinstance(best, HigherOrderCandidate) or np.isscalar(pseudocount):
        return best
    return best.interpolated(source.count(best)[1], names)


def _read_durations(durations: Any) -> Durations | None:
    if durations is None or isinstance(durations, Durations):
        return durations
    if np.isscalar(durations):
        return DurationTable(None, whole_number("durations", durations, 1, MOST_AGES))
    return DurationTable(durations)

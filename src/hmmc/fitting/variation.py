"""How a fit departs from the plain HMM, whose starts it lifts to the variant that was asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
lazy from scipy.sparse import eye_array

from hmmc.arrays import Floats, whole_number
from hmmc.constraints import SIMPLEX, Simplex
from hmmc.errors import ImpossibleSequenceError, ImpreciseError
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.markov import PARTS, MarkovCandidate
from hmmc.fitting.race import Field, race
from hmmc.fitting.source import Source
from hmmc.fitting.starts import Starts
from hmmc.fitting.variants import HigherOrderCandidate, VariantCandidate, candidate_of
from hmmc.models import HSMM, HigherOrderHMM, Mixture
from hmmc.models.durations import MOST_AGES, DurationFamily, Durations, DurationTable
from hmmc.models.higher_order import MOST_ORDER, require_order
from hmmc.models.variant import Variant
from hmmc.transitions.moves import is_sparse
from hmmc.transitions.stationary import long_run_shares

MOST_LIFTED = 7  # Fresh starts that race against the best plain HMM.
MOST_RACED_AGES = 1000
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
        self.is_stationary = start != "free"
        if self.lifts and not getattr(model, "normalized", True):
            raise ValueError(
                "durations= and order= start from probabilities: build the HSMM or HigherOrderHMM "
                "with normalized=False, and fit that"
            )
        if self.order == 0 and getattr(model, "end", None) is not None:
            raise ValueError("order=0 is a mixture, which has no last step for end= to weigh")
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
            return transitions + eye_array(*transitions.shape)
        return transitions + np.eye(*np.shape(transitions))

    def lifted(self, plain: Candidate) -> Candidate:
        assert isinstance(plain, MarkovCandidate)
        return candidate_of(self._like(plain), plain.rules, self.is_stationary)

    def _like(self, plain: MarkovCandidate) -> Variant:
        moves, n, rules = plain.moves, plain.moves.n_states, plain.rules
        shared: dict[str, Any] = {"emissions": plain.emissions, "states": plain.frame.states}
        start, weights, rows = plain.start, moves.weights, Simplex(moves.row_starts)
        if self.order == 0:
            shares = long_run_shares(start, moves) + BLUR
            shares = np.ones(n) if "weights" in rules.fixed else shares
            return Mixture(shares / shares.sum(), **shared)

        def normalised(values: Floats, name: str = "transitions") -> Floats:
            kind = SIMPLEX if name == "start" else rows
            values = values if name == "start" else plain._in_rows(values)
            return kind.estimate(values, values, 0.0 if name in rules.fixed else BLUR).ravel()

        start, shared["end"] = normalised(start, "start"), plain.frame.end
        if self.stays is None:
            require_order(n, self.order)
            square = moves.square(normalised(weights))
            for _ in range(self.order - 1):
                start = start[..., None] * square
            table = np.broadcast_to(square, (n,) * (self.order + 1))
            return HigherOrderHMM(start, table, **shared)

        if not self.stays._parts and any(name.startswith("durations") for name in rules.fixed):
            raise ValueError("fixed names durations, but a template has no values to hold")
        sources, targets = moves.pairs()
        leaving = moves.row_sums(weights * (sources != targets))
        changes = weights * ((sources != targets) | (leaving == 0)[sources])
        stays = self.stays._started(1 / leaving.clip(0.25 / self.stays.n_ages, 0.9))
        changes = normalised(changes / moves.row_sums(changes)[sources])
        return HSMM(start, moves.matrix(changes), durations=stays, **shared)

    @contextmanager
    def blaming_durations(self) -> Iterator[None]:
        """Says why a start has no path, or none that a double can weigh."""
        try:
            yield
        except (ImpossibleSequenceError, ImpreciseError) as error:
            if not isinstance(self.stays, DurationTable) or not self.lifts:
                raise
            cause = f"durations= ends every stay within {self.stays.n_ages} step(s)"
            cure = "If stays last longer, raise it or use NegativeBinomialDurations()"
            if isinstance(error, ImpreciseError):
                raise ValueError(f"{cause}, and no such path comes near the data. {cure}") from None
            error.args = (f"{error}. {cause}. {cure}",)
            raise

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
        if not (isinstance(self.stays, DurationFamily) and self.stays.exact_to is None):
            return race(field.mapped(self.lifted), trial, source, pace)
        rough = race(field.mapped(self.lifted).mapped(_shortened), trial, trial, pace)
        return Climb(_with_exact_to(rough.point.candidate, None), source, pace).advance()


def _shortened(start: Candidate) -> Candidate:
    """Far fewer ages than exactness needs are enough to tell good starts from bad."""
    model = start.model()
    stays, is_left = model.durations, model._chain.is_left
    most = min(5 + 3 * stays.means[is_left].max(initial=0), MOST_RACED_AGES)
    return _with_exact_to(start, min(stays._ages_for(1e-4, is_left), int(most)))


def _with_exact_to(candidate: Candidate, exact_to: int | None) -> Candidate:
    assert isinstance(candidate, VariantCandidate)
    model = candidate.own
    return candidate.holding(model.replace(durations=model.durations.replace(exact_to=exact_to)))


def require_fixed_weights(model: Any, fixed: frozenset[str]) -> None:
    if not getattr(model, "normalized", True) and not fixed >= set(PARTS):
        raise ValueError('a model with normalized=False needs fixed=["start", "transitions"]')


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

"""What `fit` is asked for, apart from the emissions: the kind of model, and its first chain."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from scipy.sparse import eye_array

from hmmc.arrays import Array, whole_number
from hmmc.constraints import Constraint
from hmmc.data import Sequences
from hmmc.data.inputs import Inputs
from hmmc.data.names import Names
from hmmc.emissions import Emissions
from hmmc.errors import ImpossibleSequenceError, ImpreciseError
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.masks import even_chain, restricted, size_of_mask
from hmmc.fitting.rules import Rules
from hmmc.fitting.variation import as_mixture, moves_of, of_order, with_durations
from hmmc.inference.chain import unobserved
from hmmc.models import HMM, MarkovChain
from hmmc.models.arguments import refuse_class, refuse_mistaken_transitions
from hmmc.models.base import Model
from hmmc.transitions import LogitTransitions, Transitions
from hmmc.transitions.durations import MOST_AGES, DurationFamily, Durations, DurationTable
from hmmc.transitions.histories import MOST_ORDER
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import in_order, is_sparse


class Structure:
    """Checks a request. Call `bind` once the states are known, and then `origin`.

    A variant that was asked for by `durations` or `order` is `lifted` from a plain HMM with a
    constant matrix, whose iterations are far cheaper, so that can do most of the search.

    Attributes:
        kind: What gives each step's weights, from `transitions` or the model; None if constant.
        mask: `transitions`, if that only says which moves are allowed.
        n_states: None until something gives it.
    """

    names: Names = None
    features: Names = None

    def __init__(
        self,
        model: Model | Emissions,
        transitions: Any = None,
        durations: Any = None,
        order: Any = None,
        is_stationary: bool = False,
    ) -> None:
        if not isinstance(transitions, Transitions):
            refuse_mistaken_transitions(transitions)
        refuse_class("durations", durations)
        self.model = model if isinstance(model, Model) else None
        self.order = 1 if order is None else whole_number("order", order, 0, MOST_ORDER)
        self.stays, self.is_stationary = _read_durations(durations), is_stationary
        self.lifts = self.stays is not None or self.order != 1
        self.is_given = isinstance(transitions, Transitions)  # As a kind, apart from the model.
        self.kind: Transitions | None = transitions if self.is_given else None
        self.mask = None if self.is_given else transitions
        self.is_template = self.kind is not None and self.kind.is_template
        if self.stays is not None and self.order != 1:
            raise ValueError("durations= and order= cannot be combined")
        if self.order == 0 and transitions is not None:
            raise ValueError("order=0 is a mixture, which has no transitions")
        if self.model is not None:
            self._take_from(self.model, transitions)
        self.n_states = getattr(model, "n_states", None) or size_of_mask(self.mask)
        if self.kind is not None:
            self.n_states = self.n_states or self.kind.n_states

    def _take_from(self, model: Model, transitions: Any) -> None:
        name, own = type(model).__name__, model._transitions._table_kind
        takes_moves = isinstance(model, HMM) or (isinstance(model, MarkovChain) and self.is_given)
        if (self.lifts and not isinstance(model, HMM)) or not (takes_moves or transitions is None):
            raise ValueError(
                f"a {name} has its own structure: leave out durations=, order= and transitions="
            )
        if model._chain.table is not None:
            if transitions is not None or self.lifts:
                raise ValueError(
                    f"this model has its own {type(own).__name__}: leave out transitions=, "
                    "durations= and order=, or fit its emissions"
                )
            self.kind = own
        if self.lifts and not model.normalized:
            raise ValueError(
                "durations= and order= start from probabilities: build the HSMM or HigherOrderHMM "
                "with normalized=False, and fit that"
            )
        if self.order == 0 and model.end is not None:
            raise ValueError("order=0 is a mixture, which has no last step for end= to weigh")

    @property
    def reads_inputs(self) -> bool:
        return self.kind is not None and self.kind._reads_inputs

    @property
    def is_ordered(self) -> bool:
        """Whether a mask says which moves are allowed."""
        return self.mask is not None

    @property
    def is_anonymous(self) -> bool:
        """Whether the states may be swapped, for all that the chain says."""
        has_stays = self.stays is not None and bool(self.stays._parts)
        is_told = self.kind is not None and self.kind._tells_states_apart
        return self.model is None and not (self.is_ordered or has_stays or is_told)

    @property
    def has_unbounded_stays(self) -> bool:
        return isinstance(self.stays, DurationFamily) and self.stays.exact_to is None

    @property
    def parts(self) -> tuple[str, ...]:
        """What `fixed` may name, apart from the emissions. Ask after `bind`."""
        if self.order == 0:
            return ("weights",)
        if self.model is not None and not (self.lifts or self.is_given):
            part = self.model._transitions
            return *(["start"] if part._has_start else []), *part._names()
        moves = ("transitions",) if self.kind is None else self.kind._names()
        stays = () if self.stays is None else ("durations", *self.stays._kinds())
        return tuple(dict.fromkeys(["start", *moves, *stays]))

    def bind(self, n_states: int, names: Names, features: Names, inputs: Inputs | None) -> None:
        """Gives a template its shape. `inputs` are all of the data's, or a digest of them."""
        self.n_states, self.names, self.features = n_states, names, features
        if self.kind is not None and self.is_given:
            if self.kind.n_states not in (None, n_states):
                raise ValueError(f"transitions has {self.kind.n_states} states, not {n_states}")
            kind = self.kind._bound(n_states, inputs)
            is_plain = self.order == 1 or (kind._is_blank and isinstance(kind, LogitTransitions))
            self.kind = kind._in_model((n_states,) * (2 if is_plain else self.order + 1), names)
            if self.stays is not None:
                self.kind._as_changes(n_states)  # Some kinds refuse.
        if self.kind is not None and self.is_stationary:
            self.kind._require_stationary_start()

    def read_inputs(self, sequences: Sequences) -> None:
        """Sets their `move_inputs`."""
        sequences.move_inputs = None if self.kind is None else self.kind._read(sequences)

    def origin(self, emissions: Emissions, rules: Rules, sample: Array | None = None) -> Candidate:
        """The first candidate, a plain HMM if it `lifts`. `sample` has typical `move_inputs`."""
        self._check(rules.fixed)
        if self.kind is not None:
            self.kind = self.kind._for_sample(sample, rules.fixed)
        model, n = self.model, self.n_states
        assert n is not None
        named: dict[str, Any] = {"feature_names": self.features} if self.features else {}
        if self.kind is None or self.lifts:
            if model is not None and self.mask is None:
                first = model._with(emissions=emissions, **named)
                return Candidate(first, rules, self.is_stationary)
            mask = self._plain_mask()
            if model is None:
                start, moves = even_chain(mask, n)
            else:
                start, moves = restricted(model.start, moves_of(model), mask)
            part: Transitions = Matrix(moves)
        elif model is None:
            start, part = np.full(n, 1 / n), self.kind
        else:
            start, part = model.start, model._transitions._with_table_kind(self.kind)
        if model is None:
            first = HMM._of(start, part, emissions, states=self.names, **named)
        else:
            first = model._with(start, part, emissions, **named)
        return Candidate(first, rules, self.is_stationary)

    def constraints(self, origin: Candidate) -> dict[str, Constraint]:
        """The kind of each free part of the model that was asked for."""
        if not self.lifts:
            return origin.constraints()
        own = {k: kind for k, kind in origin.constraints().items() if k.startswith("emissions")}
        blind = origin.replaced(unobserved(origin.n_states), {})
        return self.lifted(blind).chain_constraints() | own

    def _check(self, fixed: frozenset[str]) -> None:
        if self.is_stationary and "start" in fixed:
            raise ValueError(
                'start="stationary" follows from the transitions, so it cannot be fixed'
            )
        if self.model and not self.model.normalized and not fixed >= {"start", "transitions"}:
            raise ValueError('a model with normalized=False needs fixed=["start", "transitions"]')
        has_no_values = {
            "durations": self.stays is not None and not self.stays._parts,
            "transitions": self.is_template and not isinstance(self.kind, LogitTransitions),
        }
        for part in {name.partition(".")[0] for name in fixed}:
            if has_no_values.get(part):
                raise ValueError(f"fixed names {part}, but a template has no values to hold")

    def _plain_mask(self) -> Any:
        """The mask for the plain HMM, in which a stay is a move to the same state."""
        if self.mask is None or isinstance(self.mask, str):
            return self.mask
        mask = in_order(self.mask, self.names)
        if self.stays is None:
            return mask
        return mask + (eye_array(*mask.shape) if is_sparse(mask) else np.eye(*np.shape(mask)))

    def tamed(self, move_inputs: Array | None) -> Array | None:
        """Inputs without the outliers that would make local optima, if there are any."""
        return None if self.kind is None or move_inputs is None else self.kind._tamed(move_inputs)

    def lifted(self, plain: Candidate) -> Candidate:
        """The variant that was asked for, much like this plain HMM."""
        model, fixed = plain.own, plain.rules.fixed
        if self.stays is not None:
            variant = with_durations(model, self.stays, self.kind, fixed)
        elif self.order:
            variant = of_order(model, self.order, self.kind, fixed)
        else:
            variant = as_mixture(model, fixed)
        return Candidate(variant, plain.rules, self.is_stationary)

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


def _read_durations(durations: Any) -> Durations | None:
    if durations is None or isinstance(durations, Durations):
        return durations
    if np.isscalar(durations):
        return DurationTable(None, whole_number("durations", durations, 1, MOST_AGES))
    return DurationTable(durations)

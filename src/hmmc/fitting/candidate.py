"""A model in the making: all that the EM loop asks of it, whatever its kind."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import SIMPLEX, Constraint
from hmmc.counts import Counts
from hmmc.data import Encoded, Sequences
from hmmc.emissions import Emissions
from hmmc.fitting.rules import PREFIX, Rules
from hmmc.inference.chain import Chain
from hmmc.inference.labels import Labels
from hmmc.models.arguments import check_emissions
from hmmc.models.base import Model
from hmmc.transitions import Transitions
from hmmc.transitions.base import Learning, Values

BLUR, UNEVEN = 0.99, 3.0  # The share of a first guess at the start that is random, and how uneven.


class Candidate:
    """A model and the rules of its fit. It is valid by construction, and never changed.

    Parts are named as in `fixed`. "The chain" is all but the emissions. If `is_stationary`, the
    start is the stationary distribution of the transitions.
    """

    def __init__(self, model: Model, rules: Rules, is_stationary: bool = False) -> None:
        part, fixed = model._transitions, rules.fixed
        self.rules = rules if model._learns_emissions else rules._replace(learns_emissions=False)
        self.is_stationary = is_stationary and part._has_start
        self.learns_start = part._has_start and not is_stationary and "start" not in fixed
        if self.is_stationary:
            part._require_stationary_start()
            model = model._with(part._stationary_start())
        kinds = part._constraints().items()
        free = {k: kind for k, kind in kinds if fixed.isdisjoint((k, k.partition(".")[0]))}
        self.learning = Learning(free, rules.pseudocounts, self.is_stationary)
        self.learns_table = any(name.startswith("transitions") for name in free)
        self.own, self.emissions = model, model.emissions

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.own, self.rules, self.is_stationary)

    def holding(self, model: Model) -> Self:
        """A copy for another model with the same free parameters."""
        new = object.__new__(type(self))
        new.__dict__.update(self.__dict__, own=model, emissions=model.emissions)
        return new

    def with_rules(self, rules: Rules) -> Self:
        """The same parameters under other rules."""
        new = self.holding(self.own)
        Candidate.__init__(new, self.own, rules, self.is_stationary)
        return new

    def model(self) -> Any:
        """The public model."""
        check_emissions(self.emissions, self.own.n_states)
        return self.own

    def chain(self) -> Chain:
        return self.own._chain

    @property
    def n_states(self) -> int:
        return self.own.n_states

    @property
    def start(self) -> Floats:
        return self.own.start

    @property
    def transitions(self) -> Transitions:
        return self.own._transitions

    @property
    def is_declared(self) -> bool:
        """Whether `constraints` has everything that is learned. A user's family may not say."""
        return not self.rules.learns_emissions or bool(self.emissions.parameters)

    # The parameters.

    def chain_values(self) -> Values:
        """Every part of the chain: free, fixed or derived."""
        part = self.own._transitions
        return ({"start": self.own._start.ravel()} if part._has_start else {}) | part._values()

    def chain_constraints(self) -> dict[str, Constraint]:
        """The kind of each free part of the chain."""
        return {**({"start": SIMPLEX} if self.learns_start else {}), **self.learning.free}

    def values(self) -> Values:
        own = self.emissions.parameters if self.own._learns_emissions else {}
        return self.chain_values() | {PREFIX + name: value for name, value in own.items()}

    def constraints(self) -> dict[str, Constraint]:
        """The kind of each free part."""
        own = self.emissions._constraints() if self.own._learns_emissions else {}
        held = self.rules.setting.fixed
        return self.chain_constraints() | {PREFIX + k: own[k] for k in own if k not in held}

    def shaped(self, name: str, values: Floats) -> Any:
        """One number for each entry of a part, in the form that the model gives that part."""
        if name == "start":
            return values.reshape(self.start.shape)
        return values if name.startswith(PREFIX) else self.transitions._shaped(name, values)

    def log_prior(self) -> float:
        """What the priors add to the objective."""
        sizes, prior = self.rules.pseudocounts, self.rules.setting.prior
        total = prior.log_density(self.emissions) if prior else 0.0
        if not sizes:
            return total
        values = self.values()
        return total + sum(
            kind.log_prior(values[name], size)
            for name, kind in self.constraints().items()
            if (size := sizes.get(name.partition(".")[0])) is not None
        )

    # Changed copies.

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        """With these emissions, and some parts of the chain changed to valid values."""
        old, start = self.own, parts.get("start")
        part = old._transitions._with_values(parts)
        if self.is_stationary:
            start = None if part is old._transitions else part._stationary_start()
        elif start is not None and old._start.ndim > 1:
            start = start.reshape(old._start.shape)
        return self.holding(old._with(start, part, emissions))

    def with_values(self, values: Mapping[str, Floats]) -> Self:
        own = {k.removeprefix(PREFIX): v for k, v in values.items() if k.startswith(PREFIX)}
        return self.replaced(self.emissions._with(**own) if own else self.emissions, values)

    def reordered(self, order: Array) -> Self:
        return self.holding(self.model().reorder(order)).with_rules(self.rules)

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        """A start with these emissions, and a chain that roughly suits the path `states`."""
        start, free, parts = self.start, self.learning.free, {}
        if self.learns_start and start.ndim == 1:
            begun = np.bincount(states[bounds[:-1]], minlength=len(start)).astype(np.float64)
            noise = SIMPLEX.estimate(rng.exponential(size=len(start)) ** UNEVEN, start)
            parts["start"] = (1 - BLUR) * SIMPLEX.estimate(begun, start) + BLUR * noise
        guessed = self.transitions._following(states, bounds, rng) if free else {}
        return self.replaced(emissions, parts | {k: guessed[k] for k in guessed if k in free})

    def with_open_start(self, counts: Counts) -> Self:
        """With the start of an M-step that saw one more sequence, which began anywhere in
        proportion to the time spent there. A start that is not free stays as it is."""
        if not self.learns_start:
            return self
        visits = self.chain().folded(counts.occupancy)
        anywhere = reduce(np.multiply.outer, [visits] * self.start.ndim) * (self.start > 0)
        extra = anywhere / (anywhere.sum() or 1)
        return self.replaced(self.emissions, {"start": self._start_after(counts, extra)})

    # EM.

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        labels: Labels | None = None,
    ) -> Counts:
        """The E-step, with the statistics that its M-step needs."""
        free = self.learning.free if self.learns_table else None
        job = sequences, encoded, threads, weights, self.rules.learns_emissions, labels, free
        return self.own._chain.count(*job)

    def updates(self, counts: Counts) -> Iterator[Self]:
        """The M-step; or for some transitions, steps to try until one raises the objective."""
        emissions = self.updated_emissions(counts)
        return (self.replaced(emissions, parts) for parts in self._chain_updates(counts))

    def updated(self, counts: Counts) -> Self:
        """The first of `updates`."""
        return next(self.updates(counts))

    def updated_emissions(self, counts: Counts) -> Emissions:
        if not self.rules.learns_emissions:
            return self.emissions
        return self.emissions._updated(counts.statistics, self.rules.setting)

    def chain_updated(self, counts: Counts) -> Values:
        """The first of `updates`, for the chain's free parts."""
        return next(self._chain_updates(counts))

    def _chain_updates(self, counts: Counts) -> Iterator[Values]:
        start = {"start": self._start_after(counts)} if self.learns_start else {}
        steps = (
            self.own._transitions._updates(counts, self.learning) if self.learning.free else [{}]
        )
        return (start | parts for parts in steps)

    def _start_after(self, counts: Counts, extra: Floats | None = None) -> Floats:
        old, pseudocount = self.own._start, self.rules.pseudocounts.get("start", 0.0)
        begun = self.own._transitions._start_counts(old, counts)
        begun = begun if extra is None else begun + extra
        return SIMPLEX.estimate(begun.ravel(), old.ravel(), pseudocount)

    def one_visit(self) -> Counts:
        """The chain's counts if its parameters were true, for about one visit to each state.

        Raises:
            TypeError: Its transitions' statistics hold only for the present parameters.
        """
        joint = self.chain().joint
        if self.learns_table:
            self.transitions._table_kind._require_plain_sums()
        return self.transitions._one_visit(joint)

"""A model in the making: all that the EM loop asks of it, whatever its kind."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import SIMPLEX, Constraint
from hmmc.counts import Counts
from hmmc.data import Encoded, Sequences
from hmmc.emissions import Emissions
from hmmc.emissions.estimation import ratios
from hmmc.fitting.restrictions import Restricted
from hmmc.fitting.rules import PREFIX, Rules
from hmmc.inference.chain import Chain
from hmmc.inference.labels import Labels
from hmmc.models.arguments import check_emissions
from hmmc.models.base import Model
from hmmc.transitions import Transitions
from hmmc.transitions.base import Learning, Values

IN_ORDER = 0.7  # The share of guesses for a given model whose states are sorted as its own are.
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
        if rules.restrictions:
            self.own = self.replaced(self.emissions, {}).own
            self.emissions = self.own.emissions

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
        kinds = self.chain_constraints() | {PREFIX + k: own[k] for k in own if k not in held}
        if restrictions := self.rules.restrictions:
            values = self.values()
            for name in kinds.keys() & restrictions.keys():
                kinds[name] = restrictions[name].narrowed(name, kinds[name], values[name])
        return kinds

    def _restricted(self) -> dict[str, Restricted]:
        return {k: kind for k, kind in self.constraints().items() if isinstance(kind, Restricted)}

    @property
    def has_exact_steps(self) -> bool:
        """Whether its M-steps alone lead to a maximum."""
        if not (self.rules.restrictions or self.rules.densities):
            return True
        kinds = self._restricted()
        own = [kind for name, kind in kinds.items() if name.startswith(PREFIX)]
        rows = {kind.held_rows for kind in own}  # Whole states can be left out of an M-step.
        n_free = sum(name.startswith(PREFIX) for name in self.constraints())
        is_by_state = len(own) == n_free and len(rows) == 1 and None not in rows
        return not self.rules.densities and all(
            is_by_state or (kind.is_exact() and n_free == 1)
            if name.startswith(PREFIX)
            else kind.is_exact() and not self.is_stationary
            for name, kind in kinds.items()
        )

    def shaped(self, name: str, values: Floats) -> Any:
        """One number for each entry of a part, in the form that the model gives that part."""
        if name == "start":
            return values.reshape(self.start.shape)
        return values if name.startswith(PREFIX) else self.transitions._shaped(name, values)

    def log_prior(self) -> float:
        """What the priors add to the objective."""
        sizes, prior = self.rules.pseudocounts, self.rules.setting.prior
        total = prior.log_density(self.emissions) if prior else 0.0
        if not (sizes or self.rules.densities):
            return total
        values = self.values()
        total += sum(density(values[name]) for name, density in self.rules.densities.items())
        return total + sum(
            kind.log_prior(values[name], size)
            for name, kind in self.constraints().items()
            if (size := sizes.get(name.partition(".")[0])) is not None
        )

    def slopes(self, counts: Counts) -> Values | None:
        """The log likelihood's derivative in each entry of the free parts, if all have formulas."""
        part, found = self.transitions, {}
        if self.learns_start:
            begun = part._start_counts(self.own._start, counts)
            found["start"] = ratios(begun.ravel(), self.own._start.ravel())
        moves = part._slopes(counts, self.is_stationary) if self.learning.free else {}
        own = self.emissions._slopes(counts.statistics) if self.rules.learns_emissions else {}
        if moves is None or own is None:
            return None
        return found | moves | {PREFIX + name: slope for name, slope in own.items()}

    def floor_shares(self, counts: Counts) -> Floats:
        """How much of each spread is owed to its floor. Above 1 is not allowed."""
        if not self.rules.learns_emissions:
            return np.empty(0)
        learners = self.emissions._learners(counts.statistics, self.rules.setting)
        each = [own.floor_shares.ravel() for part in learners if (own := part.spreads())]
        return np.concatenate([np.empty(0), *each])

    # Changed copies.

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        """With these emissions, and some parts of the chain changed to valid values."""
        if self.rules.restrictions:
            emissions, parts = self._projected(emissions, parts, None)
        old, start = self.own, parts.get("start")
        part = old._transitions._with_values(parts)
        if self.is_stationary:
            start = None if part is old._transitions else part._stationary_start()
        elif start is not None and old._start.ndim > 1:
            start = start.reshape(old._start.shape)
        return self.holding(old._with(start, part, emissions))

    def _projected(
        self, emissions: Emissions, parts: Mapping[str, Floats], weights: Floats | None
    ) -> tuple[Emissions, Values]:
        """With the held entries as they are now, and with tied parts pooled by the weights."""
        old, own, parts = self.values(), {}, dict(parts)
        new = old | parts | {PREFIX + k: value for k, value in emissions.parameters.items()}
        for name, kind in self._restricted().items():
            if name.startswith(PREFIX) and name[len(PREFIX) :] not in emissions.parameters:
                continue
            if new[name].shape != old[name].shape:  # A template has gained its states.
                kind = self.rules.restrictions[name].narrowed(name, kind.kind, new[name])
            value = kind.projected(new[name], old[name], weights)
            if name.startswith(PREFIX):
                own[name.removeprefix(PREFIX)] = value
            else:
                parts[name] = value
        return emissions._with(**own) if own else emissions, parts

    def with_values(self, values: Mapping[str, Floats]) -> Self:
        own = {k.removeprefix(PREFIX): v for k, v in values.items() if k.startswith(PREFIX)}
        return self.replaced(self.emissions._with(**own) if own else self.emissions, values)

    def reordered(self, order: Array) -> Self:
        return self.holding(self.model().reorder(order)).with_rules(self.rules)

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        """A start with these emissions, and a chain that roughly suits the path `states`."""
        if self.emissions.n_states == emissions.n_states != 1:
            states, emissions = self._like_own(states, emissions, rng)
        elif self.rules.restrictions or self.rules.densities:
            emissions = emissions._reordered(np.arange(self.n_states))  # It drops any centres.
        start, free, parts = self.start, self.learning.free, {}
        if self.learns_start and start.ndim == 1:
            begun = np.bincount(states[bounds[:-1]], minlength=len(start)).astype(np.float64)
            noise = SIMPLEX.estimate(rng.exponential(size=len(start)) ** UNEVEN, start)
            parts["start"] = (1 - BLUR) * SIMPLEX.estimate(begun, start) + BLUR * noise
        guessed = self.transitions._following(states, bounds, rng) if free else {}
        return self.replaced(emissions, parts | {k: guessed[k] for k in guessed if k in free})

    def _like_own(
        self, states: Array, guess: Emissions, rng: np.random.Generator
    ) -> tuple[Array, Emissions]:
        """A guess with what a given model holds, and its zeros; mostly in its order, too."""
        own, order = self.emissions, np.arange(self.n_states)
        if not (self.rules.learns_emissions and own.parameters):
            return states, guess if self.rules.learns_emissions else own
        ours, theirs = own._moments(), guess._moments()
        if ours and theirs and not own._tells_states_apart and rng.random() < IN_ORDER:
            order[np.argsort(ours[0])] = np.argsort(theirs[0])
        guess, values = guess._reordered(order), {}
        for name, kind in own._constraints().items():
            old = values[name] = own.parameters[name]
            if name not in self.rules.setting.fixed:
                values[name] = kind.unpack(
                    kind.pack(guess.parameters[name].reshape(old.shape), old), old
                )
        return np.argsort(order)[states], own._with(**values)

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
        if self.rules.restrictions or self.rules.densities:
            return self._restricted_updates(counts)
        emissions = self.updated_emissions(counts)
        return (self.replaced(emissions, parts) for parts in self._chain_updates(counts))

    def _restricted_updates(self, counts: Counts) -> Iterator[Self]:
        """The projected M-step; and then one that leaves those parts alone, which cannot fall."""
        special = self.rules.restrictions.keys() | self.rules.densities.keys()
        setting, weights = self.rules.setting, self.chain().folded(counts.occupancy)
        held = setting.fixed | {k.removeprefix(PREFIX) for k in special if k.startswith(PREFIX)}
        setting, old = setting._replace(fixed=held), self.emissions
        has_others = self.rules.learns_emissions and not old.parameters.keys() <= held
        emissions = self._projected(self.updated_emissions(counts), {}, weights)[0]
        if has_others and held != self.rules.setting.fixed:
            moved = old._with(**{name: emissions.parameters[name] for name in held})
            with suppress(TypeError):  # The others can follow only if the statistics carry over.
                emissions = moved._updated(old._recentred(counts.statistics, moved), setting)
        for parts in islice(self._chain_updates(counts), 2):
            yield self.replaced(*self._projected(emissions, parts, weights))
        if (self.floor_shares(counts) > 1 + 1e-9).any():  # An extrapolation must not stay there.
            return
        emissions = old._updated(counts.statistics, setting) if has_others else old
        whole = {name.partition(".")[0] for name in special}  # A kind's parts move together.
        for parts in islice(self._chain_updates(counts), 1 if "transitions" in whole else None):
            yield self.replaced(
                emissions, {k: v for k, v in parts.items() if k.partition(".")[0] not in whole}
            )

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

"""The variants as candidates. Each holds a model, and supplies the M-step of its hidden chain."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import SIMPLEX, Constraint, Entries, Simplex
from hmmc.emissions import Emissions
from hmmc.fitting.candidate import Candidate, Rules
from hmmc.fitting.equilibrium import balanced_moves, equilibrium, require_equilibrium
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.expanded import listed_moves
from hmmc.models import HSMM, HigherOrderHMM, MarkovChain, Mixture
from hmmc.models.ages import split_moves
from hmmc.models.higher_order import conditionals
from hmmc.models.variant import Variant
from hmmc.transitions import Moves
from hmmc.transitions.stationary import MOST_ELIMINATED, long_run_shares


class VariantCandidate[Kind: Variant](Candidate):
    is_stationary = False  # Whether the start follows from the transitions.

    def __init__(self, own: Kind, rules: Rules) -> None:
        self.own, self.emissions, self.rules = own, own.emissions, rules

    def holding(self, own: Kind) -> Self:
        new = copy(self)
        new.own, new.emissions = own, own.emissions
        return new

    def made_stationary(self) -> Self:
        """A copy whose start is tied to its transitions."""
        new = copy(self)
        new.is_stationary = True
        return new.replaced(self.emissions, {"transitions": self.chain_values()["transitions"]})

    def equilibrium_of(self, transitions: Floats) -> Floats:
        raise NotImplementedError

    def balanced(self, move_counts: Floats, start_counts: Floats) -> Floats:
        """The M-step for transitions that the start is tied to."""
        raise NotImplementedError

    def chain(self, emissions: Emissions) -> Chain:
        return self.own._chain if emissions is self.emissions else self.own._lowered(emissions)

    def model(self) -> Kind:
        return self.own

    def reordered(self, order: Array) -> Self:
        new = type(self)(self.own.reorder(order), self.rules)
        return new.made_stationary() if self.is_stationary else new

    def kinds(self) -> dict[str, Constraint]:
        return dict.fromkeys(self.chain_values(), SIMPLEX)

    def chain_constraints(self) -> dict[str, Constraint]:
        fixed = self.rules.fixed | {"start"} if self.is_stationary else self.rules.fixed
        kinds = self.kinds()
        return {name: kinds[name] for name in kinds if fixed.isdisjoint((name, name.split(".")[0]))}

    def estimated(self, **counts: Floats) -> dict[str, Floats]:
        """The M-step for parts that are distributions."""
        old, extra = self.chain_values(), self.rules.pseudocounts
        if self.is_stationary and "transitions" not in self.rules.fixed:
            moves = counts["transitions"].ravel() + extra.get("transitions", 0.0)
            new = self.balanced(moves, counts["start"].ravel())
            return {"transitions": new.reshape(old["transitions"].shape)}
        return {
            name: kind.estimate(
                np.ascontiguousarray(counts[name]).reshape(old[name].shape),
                old[name],
                extra.get(name, 0.0),
            )
            for name, kind in self.chain_constraints().items()
            if name in counts and isinstance(kind, Simplex)
        }

    def arguments(self, emissions: Emissions, parts: Mapping[str, Floats]) -> dict[str, Any]:
        return {name: self.shaped(name, parts[name]) for name in parts} | {"emissions": emissions}

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        if self.is_stationary and "transitions" in parts:
            parts = {**parts, "start": self.equilibrium_of(parts["transitions"].ravel())}
        return self.holding(self.own.replace(**self.arguments(emissions, parts)))

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        """Keeps its chain: starts that suit a path are lifted from a plain HMM's."""
        return self.replaced(emissions, {})


class MixtureCandidate(VariantCandidate[Mixture]):
    def chain_values(self) -> dict[str, Floats]:
        return {"weights": self.own.weights}

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        return self.estimated(weights=counts.occupancy)

    def made_stationary(self) -> Self:
        return self


class MovesCandidate(VariantCandidate[Any]):
    """For a model with `start`, and `transitions` that are dense or sparse."""

    def chain_values(self) -> dict[str, Floats]:
        moves = self.own._moves
        weights = self.own.transitions if moves.row_starts is None else moves.weights
        return {"start": self.own.start, "transitions": weights}

    def kinds(self) -> dict[str, Constraint]:
        return {"start": SIMPLEX, "transitions": Simplex(self.own._moves.row_starts)}

    def shaped(self, name: str, values: Floats) -> Any:
        return self.own._moves.matrix(values) if name == "transitions" else values

    def made_stationary(self) -> Self:
        require_equilibrium(self.own._moves)
        return super().made_stationary()

    def equilibrium_of(self, transitions: Floats) -> Floats:
        return equilibrium(self.own._moves._replace(weights=transitions))

    def balanced(self, move_counts: Floats, start_counts: Floats) -> Floats:
        return balanced_moves(self.own._moves, move_counts, start_counts)


class VisibleCandidate(MovesCandidate):
    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        return self.estimated(start=counts.start, transitions=counts.moves)

    def arguments(self, emissions: Emissions, parts: Mapping[str, Floats]) -> dict[str, Any]:
        return {name: self.shaped(name, parts[name]) for name in parts}

    def values(self) -> dict[str, Floats]:
        return self.chain_values()


class SemiMarkovCandidate(MovesCandidate):
    own: HSMM

    def chain_values(self) -> dict[str, Floats]:
        return super().chain_values() | self.own._stays._parts

    def kinds(self) -> dict[str, Constraint]:
        """The durations of a state that is never left play no part."""
        kinds, is_left = self.own._stays._kinds(), self.own._chain.is_left
        if not is_left.all():
            kinds = {name: Entries(kind, is_left) for name, kind in kinds.items()}
        return super().kinds() | (kinds if is_left.any() else {})

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        chain, rules = self.own._chain, self.rules
        changes, by_age = split_moves(chain.changes, counts)
        parts = self.estimated(start=chain.folded(counts.start), transitions=changes)
        if "durations" in rules.fixed:
            return parts
        extra = rules.pseudocounts.get("durations", 0.0)
        new, old = self.own._stays._updated(by_age, rules.fixed, extra), self.own._stays._parts
        for name, value in new.items():
            value[~chain.is_left] = old[name][~chain.is_left]
        return parts | new

    def arguments(self, emissions: Emissions, parts: Mapping[str, Floats]) -> dict[str, Any]:
        others = {name: parts[name] for name in ("start", "transitions") if name in parts}
        return super().arguments(emissions, others) | {"durations": self.own._stays._with(parts)}


class HigherOrderCandidate(VariantCandidate[HigherOrderHMM]):
    def chain_values(self) -> dict[str, Floats]:
        return {"start": self.own.start.ravel(), "transitions": self.own.transitions}

    def shaped(self, name: str, values: Floats) -> Any:
        return values.reshape(self.own.start.shape) if name == "start" else values

    @cached_property
    def _recurring(self) -> tuple[Array, Array, Moves]:
        """The runs of k states that recur, the entries of `transitions` that join them, and those
        as moves. All candidates of a climb share them, since they share their zeros."""
        n, size, allowed = self.own.n_states, self.own.start.size, self.own.transitions > 0
        if size > MOST_ELIMINATED:
            raise ValueError(
                f'start="stationary" takes at most {MOST_ELIMINATED:,} runs of {self.own.order} '
                f"states, not {size:,}"
            )
        entries = np.flatnonzero(allowed)
        even = (allowed / allowed.sum(axis=-1, keepdims=True)).ravel()[entries]
        whole = listed_moves(size, entries // n, entries % size, even)
        recurs = long_run_shares(np.full(size, 1 / size), whole) > 0
        entries, places = entries[recurs[entries // n]], recurs.cumsum() - 1
        pairs = places[entries // n], places[entries % size]
        moves = listed_moves(int(recurs.sum()), *pairs, np.ones(len(entries)))
        require_equilibrium(moves)
        return recurs, entries, moves

    def equilibrium_of(self, transitions: Floats) -> Floats:
        recurs, entries, moves = self._recurring
        start = np.zeros(len(recurs))
        start[recurs] = equilibrium(moves._replace(weights=transitions[entries]))
        return start

    def balanced(self, move_counts: Floats, start_counts: Floats) -> Floats:
        recurs, entries, moves = self._recurring
        new = self.own.transitions.flatten()
        old = moves._replace(weights=new[entries])
        new[entries] = balanced_moves(old, move_counts[entries], start_counts[recurs])
        return new

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        """A sequence of fewer than k steps is shared among the ways that it could have gone on."""
        start, *openings, runs = self.own._chain.split(counts)
        for seen, table in zip(openings, conditionals(self.own.start)[1:], strict=True):
            start = seen + (start - seen.sum(axis=-1)).clip(0)[..., None] * table
        return self.estimated(start=start, transitions=runs)

    def interpolated(self, counts: Counts, names: set[str]) -> Self:
        """Blends the parts in `names` with the lower orders, down to how common each state is."""
        *openings, runs = self.own._chain.split(counts)
        n, tables = self.own.n_states, [*openings, runs]
        lower, start = np.full(n, 1 / n), np.ones(())
        for width, opening in enumerate(tables, 1):
            ending = (own.sum(axis=tuple(range(own.ndim - width))) for own in tables[width - 1 :])
            lower = _blended(np.sum(list(ending), axis=0), lower)
            if width < len(tables):
                start = start[..., None] * _blended(opening, lower)
        found, old = {"start": start.ravel(), "transitions": lower}, self.chain_values()
        free = names & self.chain_constraints().keys()
        return self.replaced(self.emissions, {k: SIMPLEX.estimate(found[k], old[k]) for k in free})


def _blended(counts: Floats, lower: Floats) -> Floats:
    """Witten and Bell's rule: `lower` counts once for each different state seen after a history."""
    variety = counts.clip(max=1).sum(axis=-1, keepdims=True).clip(1)
    return np.asarray((counts + variety * lower) / (counts.sum(axis=-1, keepdims=True) + variety))


def candidate_of(model: Variant, rules: Rules, is_stationary: bool = False) -> Candidate:
    if is_stationary:
        return _free_candidate(model, rules).made_stationary()
    return _free_candidate(model, rules)


def _free_candidate(model: Variant, rules: Rules) -> VariantCandidate[Any]:
    if isinstance(model, HSMM):
        return SemiMarkovCandidate(model, rules)
    if isinstance(model, HigherOrderHMM):
        return HigherOrderCandidate(model, rules)
    if isinstance(model, Mixture):
        return MixtureCandidate(model, rules)
    assert isinstance(model, MarkovChain)
    held = rules.setting._replace(fixed=frozenset(model.emissions.parameters))
    return VisibleCandidate(model, rules._replace(setting=held, learns_emissions=False))

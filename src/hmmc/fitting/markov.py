"""The plain HMM as a candidate."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Array, Floats, read_only
from hmmc.constraints import SIMPLEX, Constraint, Simplex
from hmmc.emissions import Emissions
from hmmc.fitting.candidate import Candidate, Rules
from hmmc.fitting.equilibrium import balanced_moves, equilibrium
from hmmc.inference.chain import Chain, Counts
from hmmc.models.hmm import HMM, check_emissions
from hmmc.transitions import Moves

PARTS = ("start", "transitions")
# The share of a start's probabilities that is random, and how unevenly it is spread.
BLUR = {"start": 0.99, "transitions": 0.15}
UNEVEN = {"start": 3.0, "transitions": 0.5}


class Frame(NamedTuple):
    """What of an HMM is never learned."""

    states: tuple[Hashable, ...] | None = None
    end: Floats | None = None
    normalized: bool = True
    is_stationary: bool = False  # Whether the start follows from the transitions.


class MarkovCandidate(Candidate):
    __slots__ = ("_chain", "emissions", "frame", "moves", "rules", "start")

    def __init__(
        self, start: Floats, moves: Moves, emissions: Emissions, frame: Frame, rules: Rules
    ) -> None:
        self.start = equilibrium(moves) if frame.is_stationary else start
        self.moves, self.emissions, self.frame, self.rules = moves, emissions, frame, rules
        self._chain: Chain | None = None

    def chain(self, emissions: Emissions) -> Chain:
        if emissions is not self.emissions:
            return Chain(self.start, self.moves, emissions, self.frame.end)
        if self._chain is None:
            self._chain = Chain(self.start, self.moves, emissions, self.frame.end)
        return self._chain

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.start, self.moves, self.emissions, self.frame, self.rules)

    def model(self) -> HMM:
        check_emissions(self.emissions, len(self.start))
        return HMM._of(self.chain(self.emissions), self.frame.states, self.frame.normalized)

    def reordered(self, order: Array) -> Self:
        new = self.model().reorder(order)
        frame = self.frame._replace(states=new.states, end=new.end)
        return type(self)(new.start, new._moves, new.emissions, frame, self.rules)

    def chain_values(self) -> dict[str, Floats]:
        return {"start": self.start, "transitions": self._in_rows(self.moves.weights)}

    def _in_rows(self, values: Floats) -> Floats:
        return values.reshape(len(self.start), -1) if self.moves.row_starts is None else values

    def chain_constraints(self) -> dict[str, Constraint]:
        kinds = {"start": SIMPLEX, "transitions": Simplex(self.moves.row_starts)}
        if self.frame.is_stationary:
            del kinds["start"]
        return {name: kind for name, kind in kinds.items() if name not in self.rules.fixed}

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        fixed, extra = self.rules.fixed, self.rules.pseudocounts
        parts = {}
        if "start" not in fixed and not self.frame.is_stationary:
            parts["start"] = SIMPLEX.estimate(counts.start, self.start, extra.get("start", 0.0))
        if "transitions" not in fixed:
            moves, size = self.moves, extra.get("transitions", 0.0)
            if self.frame.is_stationary:
                parts["transitions"] = balanced_moves(moves, counts.moves + size, counts.start)
            else:
                old, seen = self._in_rows(moves.weights), self._in_rows(counts.moves)
                parts["transitions"] = Simplex(moves.row_starts).estimate(seen, old, size)
        return parts

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        moves = self.moves
        if "transitions" in parts:
            moves = Moves(moves.n_states, read_only(parts["transitions"]).ravel(), *moves[2:])
        return type(self)(parts.get("start", self.start), moves, emissions, self.frame, self.rules)

    def shaped(self, name: str, values: Floats) -> Any:
        return self.moves.matrix(values) if name == "transitions" else values

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        moves, n = self.moves, self.moves.n_states
        taken = np.delete(states[:-1] * n + states[1:], bounds[1:-1] - 1)
        if moves.row_starts is None:
            seen = np.bincount(taken, minlength=n * n)
        else:
            keys = np.ravel_multi_index(moves.pairs(), (n, n))
            places = np.searchsorted(keys, taken).clip(max=len(keys) - 1)
            seen = np.bincount(places[keys[places] == taken], minlength=len(keys))
        counts = {"start": np.bincount(states[bounds[:-1]], minlength=n), "transitions": seen}
        values, parts = self.chain_values(), {}
        for name, kind in self.chain_constraints().items():
            assert isinstance(kind, Simplex)
            own = values[name]
            shares = kind.estimate(counts[name].reshape(own.shape).astype(np.float64), own)
            noise = kind.estimate(rng.exponential(size=own.shape) ** UNEVEN[name], own)
            parts[name] = (1 - BLUR[name]) * shares + BLUR[name] * noise
        return self.replaced(emissions, parts)

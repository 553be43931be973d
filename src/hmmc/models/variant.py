"""What the variants share beyond inference: names, sampling, counts and reordering."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data.inputs import Inputs
from hmmc.emissions import Emissions, LogScores
from hmmc.inference.alternatives import draw_unobserved
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.ordering import read_order
from hmmc.models.base import Model
from hmmc.models.hmm import (
    HMM,
    check_emissions,
    read_features,
    read_names,
    require_normalized,
    sample_of,
)
from hmmc.results import ExpectedCounts
from hmmc.transitions import Moves
from hmmc.transitions.stationary import long_run_shares
from hmmc.value import given


class Variant(Model):
    end: Floats | None = None
    normalized = True

    def _set_parts(self, n_states: int, emissions: Emissions, states: Any, features: Any) -> None:
        """Call it last in the constructor."""
        check_emissions(emissions, n_states)
        self._set(n_states=n_states, emissions=emissions, states=read_names(states, n_states))
        self._set(feature_names=read_features(features))
        self._set(_chain=self._lowered(emissions))

    def _given(self, *names: str) -> dict[str, Any]:
        """Those arguments of the constructor, and then the optional ones that were given."""
        own = {name: getattr(self, name) for name in (*names, "states", "end", "feature_names")}
        return given(**own, normalized=None if self.normalized else False)

    def _lowered(self, emissions: Emissions) -> Chain:
        """Its chain, with its own emissions or others."""
        raise NotImplementedError

    def _transition_counts(self, counts: Counts) -> Any:
        """The counts of the chain's moves, in the form of `transitions`."""
        return self._chain.moves.matrix(counts.moves)

    def _permuted(self, order: Array) -> dict[str, Any]:
        """The hidden chain's arguments to the constructor, for `reorder`."""
        raise NotImplementedError

    def expected_counts(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> ExpectedCounts:
        """As for `HMM`. The counts of moves have the form of this model's `transitions`."""
        chain = self._chain
        counts = chain.count(*self._read(x, lengths, groups, inputs), threads)
        return ExpectedCounts(
            chain.folded(counts.start),
            self._transition_counts(counts),
            chain.folded(counts.occupancy),
            float(counts.log_likelihoods.sum()),
        )

    def stationary(self) -> Floats:
        """The long-run share of steps in each state; from `start`, if that matters."""
        require_normalized(self.normalized)
        return self._chain.folded(long_run_shares(self._chain.start, self._chain.moves))

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` (a number or a name) as state i."""
        order = read_order(order, self.n_states, self.states)
        parts: dict[str, Any] = {
            "emissions": self.emissions._reordered(order),
            "states": self.states and [self.states[state] for state in order],
        }
        if self.end is not None:
            parts["end"] = self.end[order]
        return self.replace(**(parts | self._permuted(order)))

    def _for_matching(self) -> Chain:
        n = self.n_states
        staying = Moves(n, np.ones(n), np.arange(n + 1), np.arange(n, dtype=np.int32))
        return Chain(np.ones(n), staying, self.emissions)

    @property
    def _can_walk(self) -> bool:
        """Whether a plain walk on its chain draws its paths."""
        return self.end is None and self.normalized

    @cached_property
    def _hidden(self) -> HMM:
        chain = self._chain
        unseen = LogScores(np.zeros(chain.n_states))
        return HMM._of(Chain(chain.start, chain.moves, unseen), None, True)

    @cached_property
    def _unobserved(self) -> Chain:
        return self._lowered(LogScores(np.zeros(self.n_states)))

    def _walk(self, length: int, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        if not self._can_walk:
            return draw_unobserved(self._unobserved, length, rng)
        path, owners = self._hidden._walk(length, rng, inputs), self._chain.owners
        return path if owners is None else owners[path]

    def sample(self, length: int, *, seed: Any = None, inputs: Any = None) -> tuple[Array, Array]:
        """Draws one sequence: `(observations, states)`. `seed` may be a NumPy `Generator`."""
        return sample_of(self, self._walk, length, seed, inputs)

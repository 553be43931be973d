"""The hidden Markov model."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc._native.draws import RowSampler
from hmmc.arrays import (
    Array,
    Floats,
    float_array,
    probability_rows,
    read_only,
    require,
    require_shape,
    state_type,
    whole_number,
)
from hmmc.data import BadRowError, Sequences, Table
from hmmc.data.inputs import Context, Inputs, read_inputs, refuse_unused
from hmmc.data.names import read_feature_names
from hmmc.emissions import Emissions, LogScores, Poisson
from hmmc.emissions.alphabet import distinct_items
from hmmc.inference.alternatives import draw_paths, draw_unobserved
from hmmc.inference.chain import Chain
from hmmc.inference.ordering import read_order
from hmmc.inference.pairs import PairChain
from hmmc.models.base import Model
from hmmc.results import ExpectedCounts
from hmmc.sampling import listed_sampler
from hmmc.transitions.logit import LogitTransitions
from hmmc.transitions.moves import Moves, read_moves
from hmmc.transitions.stationary import long_run_shares
from hmmc.value import given


class HMM(Model):
    """A hidden Markov model: an immutable value, checked once and safe to share between threads.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), with row = from: an array, any SciPy sparse matrix, or
            `LogitTransitions`.
        emissions: Such as `Gaussian(...)` or `Categorical(...)`.
        states: A name for each state.
        end: (N,) weights in [0, 1] on the last step; 0 means that a sequence cannot end there.
        normalized: If False, `start` and `transitions` are any non-negative weights. Otherwise
            they must sum to 1 within 1e-6.
    """

    start: Floats
    end: Floats | None
    normalized: bool
    _moves: Moves  # With `LogitTransitions`, those at inputs of 0.
    _logit: LogitTransitions | None = None

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emissions: Emissions,
        *,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        normalized: bool = True,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        logit = transitions if isinstance(transitions, LogitTransitions) else None
        if logit is not None:
            transitions = logit.replace(columns=None).at([[0] * logit.n_inputs])[0]
        moves = read_moves(transitions, normalized)
        n = moves.n_states
        start, last = read_start(start, n, normalized), read_end(end, n)
        names = read_names(states, n)
        check_emissions(emissions, n)
        self._set(start=start, emissions=emissions, states=names, end=last, n_states=n)
        self._set(normalized=bool(normalized), _moves=moves)
        self._set(feature_names=read_features(feature_names))
        if logit is None:
            self._set(_chain=Chain(start, moves, emissions, last))
        else:
            self._set(_chain=PairChain(start, logit, emissions, last), _logit=logit)

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._logit or self._moves.matrix(self._moves.weights)

    @classmethod
    def _of(cls, chain: Chain, states: tuple[Hashable, ...] | None, normalized: bool) -> HMM:
        """From a chain whose parts are known to be valid, and are nobody else's to change."""
        model = object.__new__(cls)
        read_only(chain.moves.weights)
        model._set(
            start=read_only(chain.start), emissions=chain.emissions, states=states, end=chain.end
        )
        model._set(n_states=chain.n_states, normalized=normalized, _moves=chain.moves, _chain=chain)
        return model

    def _arguments(self) -> dict[str, Any]:
        return given(
            start=self.start,
            transitions=self.transitions,
            emissions=self.emissions,
            states=self.states,
            end=self.end,
            normalized=None if self.normalized else False,
            feature_names=self.feature_names,
        )

    def expected_counts(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> ExpectedCounts:
        """The expected number of starts in, moves between and steps in the states, given `x`."""
        counts = self._chain.count(*self._read(x, lengths, groups, inputs), threads)
        total = float(counts.log_likelihoods.sum())
        return ExpectedCounts(
            counts.start, self._moves.matrix(counts.moves), counts.occupancy, total
        )

    def stationary(self) -> Floats:
        """The long-run share of each state. If that depends on the first state, from `start`."""
        require_normalized(self.normalized)
        if self._logit:
            raise ValueError("the transitions vary: take the matrix from transitions.at(inputs)")
        return long_run_shares(self.start, self._moves)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` (a number or a name) as state i."""
        order = read_order(order, self.n_states, self.states)
        return self.replace(
            start=self.start[order],
            transitions=(self._logit or self._moves).permuted(order),
            emissions=self.emissions._reordered(order),
            states=self.states and [self.states[state] for state in order],
            end=None if self.end is None else self.end[order],
        )

    def _for_matching(self) -> Chain:
        return Chain(self.start, self._moves, self.emissions) if self._logit else self._chain

    @cached_property
    def _walker(self) -> RowSampler:
        """The rows of the transitions, and then the start as one more."""
        n, (sources, targets) = self.n_states, self._moves.pairs()
        return listed_sampler(
            np.append(sources, np.full(n, n)),
            np.append(targets, np.arange(n)),
            np.append(self._moves.weights, self.start),
            n + 1,
        )

    @cached_property
    def _unobserved(self) -> Chain:
        return Chain(self.start, self._moves, LogScores(np.zeros(self.n_states)), self.end)

    def sample(self, length: int, *, seed: Any = None, inputs: Any = None) -> tuple[Array, Array]:
        """Draws one sequence: `(observations, states)`. `seed` may be a NumPy `Generator`.

        Each path of this length is drawn in proportion to its weight, `end` included.
        """
        return sample_of(self, self._drive if self._logit else self._walk, length, seed, inputs)

    def _drive(self, length: int, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        """A path from the posterior, given the inputs and no observation."""
        assert self._logit is not None
        blind = PairChain(self.start, self._logit, Poisson(np.ones(self.n_states)), self.end)
        nothing = Table(np.full(length, np.nan))
        encoded = blind.emissions._encode_in(nothing, Context(inputs, np.arange(length)))
        return draw_paths(blind, Sequences(nothing), encoded, None, 1, rng)[0].astype(np.int32)

    def _walk(self, length: int, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        states = np.empty(length, np.int32)
        if self.normalized and self.end is None:
            self._walker.walk(self.n_states, rng, states)
        else:
            states[:] = draw_unobserved(self._unobserved, length, rng)
        return states


def sample_of(
    model: Model,
    draw_states: Callable[[int, np.random.Generator, Inputs | None], Array],
    length: int,
    seed: Any,
    inputs: Any,
) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    refuse_unused(inputs, model._chain.emissions.n_inputs > 0)
    length = whole_number("length", length, 1)
    found = None if inputs is None else read_inputs(inputs, length)
    try:
        states = draw_states(length, rng, found)
        drawn = model.emissions._sample_in(states, rng, found)
    except BadRowError as error:
        raise ValueError(f"step {error.row}: {error.problem}") from None
    return drawn, states.astype(state_type(model.n_states))


def read_start(start: ArrayLike, n_states: int, normalized: bool) -> Floats:
    first = probability_rows("start", start, 1) if normalized else read_weights("start", start, 1)
    require_shape("start", first, (n_states,), "to match transitions")
    return first


def read_end(end: ArrayLike | None, n_states: int) -> Floats | None:
    if end is None:
        return None
    last = read_weights("end", end, 1, most=1)
    require_shape("end", last, (n_states,), "to match transitions")
    return last


def read_weights(
    name: str, value: ArrayLike, *n_axes: int, most: float = engine.MAX_WEIGHT
) -> Floats:
    weights = float_array(name, value, *n_axes)
    require(name, weights, (weights >= 0) & (weights <= most), f"must be from 0 to {most:g}")
    return weights


def require_normalized(normalized: bool) -> None:
    if not normalized:
        raise ValueError("a model with normalized=False has no stationary distribution")


def read_names(states: Iterable[Any] | None, n: int) -> tuple[Hashable, ...] | None:
    names = None if states is None else distinct_items("states", states)
    if names is not None and len(names) != n:
        raise ValueError(f"states has {len(names)} names, but transitions has {n} states")
    return names


def read_features(names: Iterable[Any] | None) -> tuple[Hashable, ...] | None:
    return read_feature_names(names)


def check_emissions(emissions: Any, n_states: int) -> None:
    if not isinstance(emissions, Emissions):
        raise TypeError(
            "emissions must be a family such as hmmc.Categorical(...) or hmmc.Gaussian(...), "
            f"not {type(emissions).__name__}"
        )
    name = type(emissions).__name__
    if getattr(emissions, "is_template", False):
        raise ValueError(f"{name}() has no parameters: give it some, or pass it to hmmc.fit")
    if not hasattr(emissions, "n_states"):
        raise TypeError(f"{name} must have an attribute n_states")
    if emissions.n_states not in (None, n_states):
        raise ValueError(f"{name} has {emissions.n_states} states, but transitions has {n_states}")

"""A model is a start, transitions and emissions. Here is all that it does without observations."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.draws import RowSampler
from hmmc.arrays import Array, Floats, read_only, state_type, whole_number
from hmmc.data import BadRowError
from hmmc.data.inputs import Inputs, read_inputs, refuse_unused
from hmmc.data.names import Names, read_feature_names
from hmmc.display.notebook import model_html
from hmmc.emissions import ContextCategorical, Emissions
from hmmc.inference.alternatives import draw_unobserved
from hmmc.inference.chain import Chain, unobserved
from hmmc.inference.ordering import MOST_MATCHED, matching_order, read_order
from hmmc.inference.unbounded import UnboundedChain
from hmmc.models.arguments import check_emissions, read_end, require_names
from hmmc.results import Sample
from hmmc.sampling import generator, listed_sampler
from hmmc.saving.files import FilePath, write_atomically
from hmmc.saving.header import header_of
from hmmc.saving.spec import binary_of
from hmmc.saving.writing import dumps, save
from hmmc.transitions import Transitions
from hmmc.transitions.base import along_every_axis
from hmmc.transitions.joint import Joint
from hmmc.transitions.semi_markov import UnboundedAges
from hmmc.transitions.steps import reordered
from hmmc.value import Value, given

CACHED = ("_chain", "_walker", "_unobserved")
# What other libraries' models have.
ELSEWHERE = {
    "fit": "A model never changes: hmmc.fit(x, model).model is a fitted one",
    "predict": "viterbi(x).states is the likeliest path, and forecast(x, horizon) looks ahead",
    "decode": "viterbi(x) gives the likeliest path",
    "predict_proba": "posterior(x) gives each state's probability",
    "score": "log_likelihood(x) gives the log probability",
}

DRAWN_AT_ONCE = 2**21  # Steps of a sample.


class Parts(Value):
    emissions: Emissions
    n_states: int
    states: Names = None
    feature_names: Names = None
    end: Floats | None = None
    normalized = True
    _start: Floats
    _transitions: Transitions
    _learns_emissions = True  # Whether its emissions are parameters at all.

    def _set_parts(
        self,
        start: Floats,
        transitions: Transitions,
        emissions: Emissions,
        states: Names,
        feature_names: Iterable[Any] | None,
        end: ArrayLike | None = None,
        normalized: bool = True,
    ) -> None:
        """Checks the rest against the start and the transitions. Call it last in a constructor."""
        n = len(start)
        self._set(end=read_end(end, n, states), feature_names=read_feature_names(feature_names))
        require_names(states, n)
        check_emissions(emissions, n)
        self._set(_start=start, _transitions=transitions, emissions=emissions, n_states=n)
        self._set(states=states, normalized=bool(normalized))
        self._set(_chain=self._lowered())

    @classmethod
    def _of(
        cls, start: Floats, transitions: Transitions, emissions: Emissions, **rest: Any
    ) -> Self:
        """From parts that are not checked, and are nobody else's to change."""
        model = object.__new__(cls)
        model._set(_start=read_only(start), _transitions=transitions, emissions=emissions, **rest)
        model._set(n_states=len(start))
        return model

    def _with(
        self,
        start: Floats | None = None,
        transitions: Transitions | None = None,
        emissions: Emissions | None = None,
        **rest: Any,
    ) -> Self:
        """A copy with other parts, which are not checked. It is cheap enough for each EM step."""
        model = object.__new__(type(self))
        parts = model.__dict__
        parts.update(self.__dict__, **rest)
        for name in CACHED:
            parts.pop(name, None)
        if start is not None:
            parts["_start"] = read_only(start)
        if transitions is not None:
            parts["_transitions"] = transitions
        if emissions is not None:
            parts["emissions"] = emissions
        return model

    def _given(self, *names: str) -> dict[str, Any]:
        """Those arguments of the constructor, and then the optional ones that were given."""
        own = {name: getattr(self, name) for name in (*names, "states", "end")}
        normalized = None if self.normalized else False
        return given(**own, normalized=normalized, feature_names=self.feature_names)

    @property
    def start(self) -> Floats:
        """The probability of each first state."""
        return self._start

    @property
    def transitions(self) -> Any:
        """In the kind that was given. A sparse matrix is a fresh copy."""
        return self._transitions._given()

    def _joint(self) -> Joint:
        return self._transitions._joint(self._start, self.end, self.normalized)

    def _lowered(self) -> Chain:
        joint = self._joint()
        if isinstance(joint, UnboundedAges):
            return UnboundedChain(joint, self.emissions)
        return Chain(joint, self.emissions)

    @cached_property
    def _chain(self) -> Chain:
        return self._lowered()

    def __eq__(self, other: object) -> bool:
        """Names of features tell two models apart only if both have them."""
        if isinstance(other, Parts) and (self.feature_names is None) != (
            other.feature_names is None
        ):
            return self._with(feature_names=None) == other._with(feature_names=None)
        return super().__eq__(other)

    __hash__ = Value.__hash__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in ELSEWHERE:
                raise AttributeError(f"{type(self).__name__} has no {name}. {ELSEWHERE[name]}")
            return object.__getattribute__(self, name)  # Raises what it did before.

    def _repr_html_(self) -> str:
        return model_html(self)

    def save(self, path: FilePath) -> None:
        """Writes JSON, from which `hmmc.load` gives the same bits. A failure keeps the old file."""
        save(self, path)

    def dumps(self) -> str:
        """The text that `save` writes, for `hmmc.loads`."""
        return dumps(self)

    def save_binary(self, path: FilePath) -> None:
        """Writes the bytes from which a running C program builds the model, by `hmmc_model_read`.

        Raises:
            TypeError: Some part is computed in Python.
        """
        write_atomically(path, binary_of(self._chain.for_streams("save_binary")))

    def save_c_header(self, path: FilePath, name: str = "model") -> None:
        """Writes C constants, and a function `<name>_new` that builds the model through hmmc.h."""
        chain = self._chain.for_streams("save_c_header")
        write_atomically(path, header_of(chain, self.n_states, self.states, name))

    def stationary(self) -> Floats:
        """The long-run share of each state. If that depends on the first state, from `start`.

        Raises:
            ValueError: The transitions follow covariates, or are not `normalized`.
        """
        if not self.normalized:
            raise ValueError("a model with normalized=False has no stationary distribution")
        return self._transitions._long_run(self._start)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` (a number or a name) as state i."""
        order = read_order(order, self.n_states, self.states)
        return self._with(
            along_every_axis(self._start, order),
            reordered(self._transitions, order),
            self.emissions._reordered(order),
            states=self.states and tuple(self.states[state] for state in order),
            end=None if self.end is None else along_every_axis(self.end, order),
        )

    def aligned_to(self, other: Parts, *, inputs: Any = None) -> Self:
        """This model, reordered so that each state's emissions are most like `other`'s.

        Emissions that read covariates are compared at typical rows of them, given as `inputs`.
        """
        if not isinstance(other, Parts):
            raise TypeError(f"aligned_to takes a model, not {type(other).__name__}")
        if other.n_states != (n := self.n_states):
            raise ValueError(f"this model has {n} states, but the other has {other.n_states}")
        if n > MOST_MATCHED:
            raise ValueError(f"aligned_to takes at most {MOST_MATCHED:,} states")
        ours, theirs = (own.emissions.column_names or own.feature_names for own in (self, other))
        columns = None
        if ours and theirs and list(ours) != list(theirs) and set(ours) == set(theirs):
            columns = np.array([list(theirs).index(name) for name in ours])
        staying = [np.broadcast_to(own._transitions._staying(), n) for own in (other, self)]
        apart = np.abs(np.subtract.outer(*staying))
        return self.reorder(matching_order(self.emissions, other.emissions, apart, columns, inputs))

    def sample(
        self, length: int, *, seed: Any = None, rng: Any = None, inputs: Any = None
    ) -> Sample:
        """Draws one sequence: `(observations, states)`. `seed`, or `rng`, may be a `Generator`.

        Each path of this length is drawn in proportion to its weight, `end` included.
        """
        rng = generator(seed, rng)
        refuse_unused(inputs, self._chain.reads_inputs)
        length = whole_number("length", length, 1)
        found = None if inputs is None else read_inputs(inputs, length)
        try:
            states = self._draw_states(length, rng, found)
            drawn = self._draw_observations(states, rng, found)
        except BadRowError as error:
            raise ValueError(f"step {error.row}: {error.problem}") from None
        return Sample(drawn, states.astype(state_type(self.n_states)))

    def _draw_observations(
        self, states: Array, rng: np.random.Generator, inputs: Inputs | None
    ) -> Array:
        """A block at a time if the rows are independent, so that Ctrl-C is soon heard."""
        family = self.emissions
        if (
            len(states) <= DRAWN_AT_ONCE
            or family.is_conditional
            or isinstance(family, ContextCategorical)
        ):
            return family._sample_in(states, rng, inputs)
        drawn = family.sample(states[:DRAWN_AT_ONCE], rng)
        whole = np.empty((len(states), *drawn.shape[1:]), drawn.dtype)
        whole[:DRAWN_AT_ONCE] = drawn
        for first in range(DRAWN_AT_ONCE, len(states), DRAWN_AT_ONCE):
            rows = slice(first, first + DRAWN_AT_ONCE)
            whole[rows] = family.sample(states[rows], rng)
        return whole

    def _draw_states(self, length: int, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        """By a walk if the weights are constant probabilities; else from a posterior."""
        chain, states = self._chain, np.empty(length, np.int32)
        if chain.table is None and chain.joint.is_exact and self.normalized and self.end is None:
            for first in range(0, length, DRAWN_AT_ONCE):
                before = int(states[first - 1]) if first else chain.n_states
                self._walker.walk(before, rng, states[first : first + DRAWN_AT_ONCE])
            return states if chain.owners is None else chain.owners[states]
        rows = None
        if chain.table is not None and chain.table._reads_inputs:
            rows = chain.table._move_inputs(inputs, np.arange(length) > 0)
        states[:] = draw_unobserved(self._unobserved, length, rows, rng)
        return states

    @cached_property
    def _walker(self) -> RowSampler:
        """The rows of the joint moves, and then the start as one more."""
        start, moves = self._chain.start, self._chain.moves
        assert moves is not None
        n, (sources, targets) = len(start), moves.pairs()
        return listed_sampler(
            np.append(sources, np.full(n, n)),
            np.append(targets, np.arange(n)),
            np.append(moves.weights, start),
            n + 1,
        )

    @cached_property
    def _unobserved(self) -> Chain:
        return Parts._lowered(
            self._with(None, self._transitions._unobserved(), unobserved(self.n_states))
        )

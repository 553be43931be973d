"""`hmmc.LinearGaussian`."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from hmmc._native import kalman as native
from hmmc.arrays import Floats, whole_number
from hmmc.data import BadRowError, Sequences, Table, read_sequences
from hmmc.data.inputs import Columns, read_columns, read_inputs, refuse_unused, require_inputs
from hmmc.data.names import read_feature_names
from hmmc.display.notebook import model_html
from hmmc.emissions.alphabet import distinct_items
from hmmc.kalman import parts as reading
from hmmc.kalman.bank import KalmanBank, KeyedKalmanBank
from hmmc.kalman.parts import MATRICES, Part, Sizes
from hmmc.kalman.results import GaussianForecast, StateEstimates, per_step
from hmmc.kalman.simulation import draw_observations, draw_paths, draw_states, require_room
from hmmc.kalman.streams import KalmanFilter
from hmmc.kalman.system import (
    NUMBERS,
    OF_MOVES,
    REFUSALS,
    Rows,
    System,
    evaluate,
    problem_of,
    refusal,
)
from hmmc.results import Sample
from hmmc.sampling import generator
from hmmc.saving.files import FilePath, write_atomically
from hmmc.saving.writing import dumps, save
from hmmc.value import Value, given
lazy from hmmc.kalman.fitting import fit_linear_gaussian
lazy from hmmc.kalman.header import header_of


class LinearGaussian(Value):
    """A hidden Markov model whose state is a vector of real numbers: the Kalman filter's model.

        state[t] = F state[t-1] + B inputs[t] + N(0, Q)
        x[t]     = H state[t]   + C inputs[t] + N(0, R)

    A number stands for that multiple of the identity. Each of F, Q, H and R may instead be a
    function that turns (k, P) rows of `inputs=` into k matrices. If any of the four is left out,
    the model is a template for `hmmc.fit`. Every method takes one sequence or many, as an `HMM`
    does, and NaN is a missing value.

    Args:
        transitions: F, (N, N).
        process_noise: Q, (N, N): a covariance, which may be singular.
        emissions: H, (D, N), or (N,) for one feature.
        observation_noise: R, (D, D): a covariance, which may be singular.
        start: The state at step 0. "diffuse" knows nothing of it, "stationary" is the distribution
            that F and Q settle to, and `(mean, covariance)` gives it.
        state_inputs: B, (N, P). It plays no part at step 0.
        observation_inputs: C, (D, P).
        columns: The columns of `inputs=` to read, by name or position. By default all.
        states: A name for each entry of the state.
        feature_names: The columns of a table to read.
        n_states: N, where nothing else gives it. So too `n_features`.
        structure: What `fit` may make of each part: "free" (the default), "fixed", "diagonal", or
            for a covariance "scaled", which is any multiple of the one given.

    Raises:
        ValueError: A part has the wrong shape, or is not a covariance. The message names it.
    """

    transitions: Any
    process_noise: Any
    emissions: Any
    observation_noise: Any
    start: Any
    state_inputs: Floats | None
    observation_inputs: Floats | None
    columns: Columns
    states: tuple[Hashable, ...] | None
    feature_names: tuple[Hashable, ...] | None
    n_states: int | None
    n_features: int | None
    structure: Mapping[str, str] | None
    _given: dict[str, Part]
    _start_kind: str
    _sizes: Sizes
    _system: System | None

    def __init__(
        self,
        transitions: Any = None,
        process_noise: Any = None,
        emissions: Any = None,
        observation_noise: Any = None,
        start: Any = "diffuse",
        *,
        state_inputs: Any = None,
        observation_inputs: Any = None,
        columns: Any = None,
        states: Iterable[Any] | None = None,
        feature_names: Iterable[Any] | None = None,
        n_states: int | None = None,
        n_features: int | None = None,
        structure: Mapping[str, str] | None = None,
    ) -> None:
        kind, first = reading.read_start(start)
        four = (transitions, process_noise, emissions, observation_noise)
        raw = given(**dict(zip(MATRICES, four, strict=True))) | first
        raw |= given(state_inputs=state_inputs, observation_inputs=observation_inputs)
        parts = {name: reading.read_part(name, value) for name, value in raw.items()}
        if kind == "stationary" and any(callable(parts.get(name)) for name in OF_MOVES):
            raise ValueError('start="stationary" needs constant transitions and process_noise')
        self._set(
            _given=parts,
            _start_kind=kind,
            states=None if states is None else distinct_items("states", states),
            feature_names=read_feature_names(feature_names),
            structure=reading.read_structure(structure),
            _sizes=self._read_sizes(parts, n_states, n_features),
        )
        self._settle_sizes()
        known = {axis: size for axis, (size, _) in self._sizes.items()}
        shown = {
            name: part
            if callable(part) or not known.keys() >= set(reading.AXES[name])
            else reading.expanded(name, part, known)
            for name, part in parts.items()
        }
        is_ready = not self.is_template and known.keys() >= {"N", "D"}
        self._set(
            **{name: shown.get(name) for name in (*MATRICES, "state_inputs", "observation_inputs")},
            start=(shown["start_mean"], shown["start_covariance"]) if first else kind,
            columns=read_columns(columns, known.get("P")),
            n_states=known.get("N"),
            n_features=known.get("D"),
            _system=self._system_of(shown, known) if is_ready else None,
        )

    @staticmethod
    def _read_sizes(parts: dict[str, Part], n_states: int | None, n_features: int | None) -> Sizes:
        sizes: Sizes = {}
        for axis, name, size in (("N", "n_states", n_states), ("D", "n_features", n_features)):
            if size is not None:
                reading.note_size(sizes, axis, whole_number(name, size, 1), name)
        for name, part in parts.items():
            if isinstance(part, np.ndarray):
                reading.note_shape(sizes, name, part.shape)
            elif name in reading.COVARIANCES and isinstance(part, float):
                reading.expanded(name, part, {"N": 1, "D": 1})
        return sizes

    def _settle_sizes(self) -> None:
        for axis, name in (("N", "states"), ("D", "feature_names")):
            if (names := getattr(self, name)) is not None:
                reading.note_size(self._sizes, axis, len(names), name)
                size, source = self._sizes[axis]
                if len(names) != size or not size:
                    raise ValueError(f"{name} has {len(names)} name(s), but {source} has {size}")
        is_final = not self.is_template and not any(map(callable, self._given.values()))
        reading.settle_sizes(self._given, self._sizes, is_final)

    def _system_of(self, parts: dict[str, Any], sizes: dict[str, int]) -> System:
        arrays = {name: part for name, part in parts.items() if not callable(part)}
        functions = {name: part for name, part in parts.items() if callable(part)}
        return System(sizes, arrays, functions, self._start_kind == "stationary")

    @property
    def is_template(self) -> bool:
        """Whether one of the four matrices is left for `fit` to find."""
        return not self._given.keys() >= set(MATRICES)

    def _arguments(self) -> dict[str, Any]:
        parts = dict(self._given)
        start = [parts.pop(name) for name in ("start_mean", "start_covariance") if name in parts]
        sizes = {source: size for size, source in self._sizes.values()}
        return parts | given(
            start=tuple(start) or self._start_kind,
            columns=self.columns,
            states=self.states,
            feature_names=self.feature_names,
            n_states=sizes.get("n_states"),
            n_features=sizes.get("n_features"),
            structure=self.structure and dict(self.structure),
        )

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return Value.__eq__(_Flat(self), _Flat(other))

    __hash__ = Value.__hash__

    def _has_feature_axis(self, system: System) -> bool:
        """Whether the observations that it draws or forecasts have one."""
        return system.d > 1 or getattr(self._given["emissions"], "ndim", 0) == 2

    def _sizes_for(self, inputs: Any) -> Sizes:
        """The sizes, with those that only its functions know, found from a row of inputs."""
        sizes, parts = dict(self._sizes), dict(self._given)
        for name, part in self._given.items():
            if callable(part) and not sizes.keys() >= {"N", "D"}:
                found = require_inputs(inputs, "this model")
                last = found.rows(slice(-1, None)).read(self.columns, None, np.ones(1, bool))
                shape = evaluate(name, part, last, None).shape[1:]
                if shape:
                    reading.note_shape(sizes, name, shape)
                else:
                    parts[name] = 1.0
        reading.settle_sizes(parts, sizes, not self.is_template)
        return sizes

    def _system_for(self, inputs: Any) -> System:
        if self._system is not None:
            return self._system
        if self.is_template:
            absent = ", ".join(name for name in MATRICES if name not in self._given)
            raise ValueError(f"this model is a template, with no {absent}: pass it to hmmc.fit")
        sizes = self._sizes_for(inputs)
        system = self.replace(n_states=sizes["N"][0], n_features=sizes["D"][0])._system
        assert system is not None
        return system

    def _sequences(
        self, x: Any, lengths: Any = None, groups: Any = None, inputs: Any = None
    ) -> Sequences:
        return read_sequences(
            x, NUMBERS, lengths, groups, features=self.feature_names, inputs=inputs
        )

    def _read(
        self, x: Any, lengths: Any, groups: Any, inputs: Any
    ) -> tuple[System, Sequences, Rows]:
        if (own := self._system) and lengths is groups is inputs is None and own.native.takes(x):
            return own, Sequences(Table(x)), Rows(x, None)
        sequences = self._sequences(x, lengths, groups, inputs)
        try:
            system = self._system or self._system_for(sequences.inputs)
            if inputs is not None:
                refuse_unused(inputs, system.uses_inputs)
            return system, sequences, system.rows_of(sequences, self.columns)
        except BadRowError as error:
            raise refusal(error, sequences) from None

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """log p(x), or an array with one for each sequence.

        With a diffuse start it is the diffuse likelihood, as R's KFAS defines it. It is -inf if a
        value that has no variance is not the one predicted.
        """
        if (own := self._system) and lengths is groups is inputs is None and own.native.takes(x):
            try:
                return own.native.run(native.SCORE, x, None, None, None, threads)
            except REFUSALS:
                pass  # The long way round says where.
        system, sequences, rows = self._read(x, lengths, groups, inputs)
        try:
            return system.run(native.SCORE, rows, threads)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None

    def step_log_likelihoods(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T,): log p(x at t), given the steps before. They add up to `log_likelihood`."""
        system, sequences, rows = self._read(x, lengths, groups, inputs)
        terms = np.empty(len(rows.values))
        try:
            system.run(native.SCORE, rows, threads, step_log_probs=terms)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None
        return sequences.indexed(terms)

    def _estimates(
        self,
        algorithm: int,
        read: tuple[System, Sequences, Rows],
        threads: int | None,
        is_full: bool,
    ) -> StateEstimates:
        system, sequences, rows = read
        n_rows, n = len(rows.values), system.n
        means, covariances = np.empty((n_rows, n)), np.empty((n_rows, n, n)) if is_full else None
        try:
            system.run(algorithm, rows, threads, means, covariances)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None
        return StateEstimates(means, covariances, self.states, sequences)

    def predicted(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
        covariances: bool = True,
    ) -> StateEstimates:
        """The state at each step t, given the observations before t."""
        read = self._read(x, lengths, groups, inputs)
        return self._estimates(native.PREDICT, read, threads, covariances)

    def filter(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
        covariances: bool = True,
    ) -> StateEstimates:
        """The state at each step t, given the observations up to t: the Kalman filter."""
        read = self._read(x, lengths, groups, inputs)
        return self._estimates(native.FILTER, read, threads, covariances)

    def posterior(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
        covariances: bool = True,
    ) -> StateEstimates:
        """The state at each step, given the whole sequence: the Kalman smoother.

        Its means are also the likeliest path.
        """
        read = self._read(x, lengths, groups, inputs)
        return self._estimates(native.SMOOTH, read, threads, covariances)

    def residuals(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """Each feature's one-step-ahead error over its standard deviation, in the shape of `x`.

        If the model is right they are standard normal. NaN where a value is missing, or where its
        prediction is still diffuse or has no variance.
        """
        system, sequences, rows = self._read(x, lengths, groups, inputs)
        try:
            means, variances = system.observation_moments(rows, threads, False)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None
        variances[~(variances > 0) | (variances == np.inf)] = np.nan
        scores = np.subtract(rows.values.reshape(means.shape), means, out=means)
        scores /= np.sqrt(variances, out=variances)
        has_axis = sequences.table.has_feature_axis
        return sequences.indexed(scores if has_axis else scores[:, 0], sequences.features)

    def forecast(
        self,
        x: Any,
        horizon: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        future_inputs: Any = None,
        threads: int | None = None,
    ) -> GaussianForecast:
        """The states and observations of the `horizon` steps that follow `x`.

        `future_inputs` has the inputs of those steps, for a model that uses any. Many sequences
        share one table of them, or have a list with a table for each.
        """
        system, sequences, rows = self._read(x, lengths, groups, inputs)
        counts = () if rows.lengths is None else rows.lengths.shape
        beliefs = np.empty((*counts, system.native.belief_size))
        try:
            system.run(native.SCORE, rows, threads, exit=beliefs)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None
        has_axis = sequences.table.has_feature_axis
        return GaussianForecast(system, beliefs, horizon, future_inputs, self.columns, has_axis)

    def sample_paths(
        self,
        x: Any,
        n: int,
        *,
        seed: Any = None,
        rng: Any = None,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(n, T, N): independent draws from p(states | x); a list of such for a list of sequences.

        `seed` may be a NumPy `Generator`, which each call advances. A part of the state that a
        diffuse start leaves unknown, even after all of `x`, is NaN.
        """
        system, sequences, rows = self._read(x, lengths, groups, inputs)
        try:
            paths = draw_paths(system, rows, whole_number("n", n, 1), generator(seed, rng))
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None
        steps = per_step(sequences, paths.swapaxes(0, 1))
        return [own.swapaxes(0, 1) for own in steps] if sequences.is_list else steps.swapaxes(0, 1)

    def sample(
        self, length: int, *, seed: Any = None, rng: Any = None, inputs: Any = None
    ) -> Sample:
        """Draws one sequence: `(observations, states)`. `seed` may be a NumPy `Generator`.

        A diffuse start cannot be drawn from, so the state then begins at 0. The states are (T, N).
        The observations are (T, D), or (T,) if `emissions` is a vector, or a number with N = 1.
        """
        rng, length = generator(seed, rng), whole_number("length", length, 1)
        found = None if inputs is None else read_inputs(inputs, length)
        try:
            system = self._system_for(found)
            refuse_unused(inputs, system.uses_inputs)
            require_room(length, max(system.n, system.d))
            nothing = Sequences(Table(np.broadcast_to(np.nan, (length, system.d))))
            nothing.inputs = found
            rows = system.rows_of(nothing, self.columns)
            states = draw_states(system, rows, rng)
            drawn = draw_observations(system, rows, states, rng)
        except REFUSALS as error:
            raise ValueError("step {}: {}".format(*problem_of(error, None))) from None
        return Sample(drawn if self._has_feature_axis(system) else drawn[:, 0], states)

    def save(self, path: FilePath) -> None:
        """Writes JSON, from which `hmmc.load` gives the same bits. A failure keeps the old file."""
        save(self, path)

    def dumps(self) -> str:
        """What `save` writes, for `hmmc.loads`."""
        return dumps(self)

    def save_binary(self, path: FilePath) -> None:
        """Raises `TypeError`: C reads this kind of model only from `save_c_header`."""
        raise TypeError("a LinearGaussian has no binary form for C: use save_c_header")

    def save_c_header(self, path: FilePath, name: str = "model") -> None:
        """Writes C constants, and a function `<name>_new` that builds it through hmmc_kalman.h.

        A matrix that is a function here is left for the C program to pass with each step.
        """
        write_atomically(path, header_of(self._system_for(None), name))

    def _signal(self, x: Any, inputs: Any) -> tuple[Floats, Floats]:
        """(T, D) each: the means and variances of the rows without their noise, given all of x."""
        system, sequences, rows = self._read(x, None, None, inputs)
        try:
            return system.signal(native.SMOOTH, rows, None, False)
        except REFUSALS as error:
            raise refusal(error, sequences, rows) from None

    def _repr_html_(self) -> str | None:
        return None if self._system is None else model_html(self)

    def _matrices(self) -> dict[str, Floats]:
        arrays = {} if self._system is None else self._system.arrays
        return {reading.label(name): array for name, array in arrays.items()}

    def _row_names(self, part: str) -> Any:
        """What the rows of a part stand for, in a table."""
        if reading.AXES[part.replace(".", "_")][0] == "D":
            return self.feature_names or range(self.n_features or 1)
        return self.states or range(self.n_states or 1)

    def _stream_class(self, name: str) -> type | None:
        return {
            "OnlineFilter": KalmanFilter,
            "FilterBank": KalmanBank,
            "KeyedBank": KeyedKalmanBank,
        }.get(name)

    def _fit(self, x: Any, n_states: int | None, **options: Any) -> Any:
        return fit_linear_gaussian(x, self, n_states, **options)


class _Flat(Value):
    """A model's arguments with its start taken apart, since a tuple of arrays has no `==`."""

    def __init__(self, model: LinearGaussian) -> None:
        self._set(arguments=model._arguments() | model._given | {"start": model._start_kind})

    def _arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = vars(self)["arguments"]
        return arguments

"""What `hmmc.OnlineFilter` and `hmmc.FilterBank` are for a `LinearGaussian`."""

from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native import kalman as native
from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import BadRowError, Sequences, Table
from hmmc.data.columns import is_frame, read_column
from hmmc.data.inputs import inputs_of_step, refuse_unused
from hmmc.data.names import labelled_items, row_items
from hmmc.errors import BadObservationError
from hmmc.kalman.parts import expanded, read_part
from hmmc.kalman.results import GaussianForecast, StateEstimates
from hmmc.kalman.system import REFUSALS, Rows, System, of_kind, problem_of
from hmmc.online import FilterBank, OnlineFilter
from hmmc.online.bank import read_streams
from hmmc.online.base import MAX_VALUES

if TYPE_CHECKING:
    from hmmc.kalman.model import LinearGaussian

VERSION = 1  # Of a pickle.
STEPS, LOG_LIKELIHOOD, ROUNDING = 0, 1, 2  # Places in a belief.


class KalmanFilter(native.Stream):
    """The state, given the observations so far, kept up to date in constant memory.

    Args:
        model: A `LinearGaussian`.
        mean: With `covariance`: the filtered state of the step before the first, to resume from.
    """

    def __init__(
        self, model: LinearGaussian, *, mean: ArrayLike | None = None, covariance: Any = None
    ) -> None:
        self._model = model
        self._system: System | None = None
        if model._system is not None or model.is_template:
            self._ready(None)
        if mean is not None or covariance is not None:
            self.reset(mean=mean, covariance=covariance)

    def _ready(self, inputs: Any) -> System:
        """A model whose sizes only its functions know is attached at the first step."""
        if self._system is None:
            system = self._model._system_for(inputs)
            self._attach(system.native)
            self._system = system
        return self._system

    @property
    def model(self) -> LinearGaussian:
        """The model, which is fixed for this object's life."""
        return self._model

    def reset(self, *, mean: ArrayLike | None = None, covariance: Any = None) -> None:
        """Begins a new stream: from the model's start, or after a step with this filtered state."""
        if mean is None and covariance is None:
            if self._system is not None:
                self._reset(None, None)
            return
        if mean is None or covariance is None:
            raise ValueError("pass both mean= and covariance=, or neither")
        sizes, parts = self._ready(None).sizes, {"start_mean": mean, "start_covariance": covariance}
        try:
            arrays = [expanded(name, _constant(name, part), sizes) for name, part in parts.items()]
        except ValueError as error:
            raise ValueError(str(error).removeprefix("start.")) from None
        self._reset(*arrays)

    def _read_inputs(self, inputs: Any) -> tuple[Floats | None, dict[str, Floats]]:
        """One step's row of inputs if the kernels read it, and the matrices that vary."""
        found = None if inputs is None else inputs_of_step(inputs)
        try:
            system = self._ready(found)
            refuse_unused(inputs, system.uses_inputs)
            if not system.uses_inputs:
                return None, {}
            moves = np.array([self._has_begun])
            row = system.read_inputs(found, self._model.columns, moves)
            rows = Rows(row, None, row, moves)
            matrices = {name: system.matrices(name, rows) for name in system.functions}
        except BadRowError as error:
            raise self._refusal(error) from None
        return row if system.p else None, matrices

    def _read_row(self, x: Any) -> Floats:
        """One observation, in a form that the bindings do not read by themselves."""
        items = row_items(x, self._model.feature_names)
        is_row = isinstance(items, list | tuple) or np.ndim(items)
        try:
            row = Table(read_column(items if is_row else [items])).numbers()
        except BadRowError as error:
            raise self._refusal(BadRowError(0, error.problem)) from None
        d = self._ready(None).d
        if row.shape != (d,):
            raise ValueError(
                f"one observation has {d} feature(s), but this has shape {row.shape}. "
                "Pass several steps to extend()"
            )
        return np.ascontiguousarray(row, dtype=np.float64)

    def _refusal(self, error: native.RefusedRowError | BadRowError) -> ValueError:
        row, problem = problem_of(error, None)
        step = self.n_steps + row
        return of_kind(
            error, BadObservationError(0, step, f"observation at step {step}: {problem}")
        )

    def extend(self, chunk: Any, inputs: Any = None, *, covariances: bool = True) -> StateEstimates:
        """Takes in consecutive steps at the speed of `model.filter`, and returns their estimates.

        If any step is refused, none is taken.
        """
        sequences = _read_chunk(self._model, chunk, inputs)
        try:
            system = self._ready(sequences.inputs)
            refuse_unused(inputs, system.uses_inputs)
            shape = (len(sequences.table), system.n)
            means, spreads = np.empty(shape), np.empty((*shape, system.n)) if covariances else None
            while len(means):  # Again, if another thread took a step meanwhile.
                entry = self._belief()
                rows = system.rows_of(sequences, self._model.columns, entry[native.HAS_BEGUN] != 0)
                last = np.empty_like(entry)
                system.run(native.FILTER, rows, 1, means, spreads, entry=entry, exit=last)
                if self._set_belief(last, entry):
                    break
        except REFUSALS as error:
            raise self._refusal(error) from None
        return StateEstimates(means, spreads, self._model.states, sequences)

    def forecast(self, horizon: int, future_inputs: Any = None) -> GaussianForecast:
        """The states and observations of the next `horizon` steps."""
        model, belief = self._model, self._belief()
        system = self._ready(None)
        has_axis = model._has_feature_axis(system)
        return GaussianForecast(system, belief, horizon, future_inputs, model.columns, has_axis)

    def with_model(self, model: LinearGaussian) -> KalmanFilter:
        """A filter that goes on from this one's belief and counts, with a state of that size."""
        if type(model) is not type(self._model):
            raise TypeError(f"the new model must be a LinearGaussian, not {type(model).__name__}")
        other = KalmanFilter(model)
        if self._has_begun:  # Before any step, the new model's own start applies.
            ours, theirs = self._ready(None).n, other._ready(None).n
            if ours != theirs:
                raise ValueError(f"the new model needs {ours} state(s), like the old, not {theirs}")
            belief = self._belief()
            belief[native.FORM] = min(belief[native.FORM], native.COVARIANCE_FORM)  # Not steady.
            other._set_belief(belief, None)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        if self._system is None:
            return KalmanFilter, (self._model,)
        model = self._model
        if model._system is None:
            model = model.replace(n_states=self._system.n, n_features=self._system.d)
        return KalmanFilter, (model,), {"version": VERSION, "belief": self._belief()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_belief(_checked(state)["belief"], None)

    def __repr__(self) -> str:
        return f"OnlineFilter(n_states={self._model.n_states}, n_steps={self.n_steps})"


class KalmanBank:
    """An `OnlineFilter` for each of `n_streams` streams that share a `LinearGaussian`."""

    def __init__(self, model: LinearGaussian, n_streams: int) -> None:
        self._model, self._filter = model, KalmanFilter(model)
        self._fresh, self._system = self._filter._belief(), self._filter._ready(None)
        count = whole_number("n_streams", n_streams, 1, MAX_VALUES // len(self._fresh))
        self._beliefs = np.tile(self._fresh, (count, 1))
        self._spare = np.empty_like(self._beliefs)  # A step is written here, and then swapped in.
        self._lengths = np.ones(count, np.int64)
        self._lock = RLock()

    @property
    def model(self) -> LinearGaussian:
        """The model, which is fixed for this object's life."""
        return self._model

    @property
    def n_streams(self) -> int:
        """How many streams there are."""
        return len(self._beliefs)

    @property
    def mean(self) -> Floats:
        """(n_streams, N): each stream's state, given its observations so far."""
        with self._lock:
            return self._beliefs[:, native.MEAN : native.MEAN + self._system.n].copy()

    @property
    def covariance(self) -> Floats:
        """(n_streams, N, N): its covariance, which is infinite where it is still diffuse."""
        with self._lock:
            return self._filter._covariances_of(self._beliefs)

    @property
    def log_likelihood(self) -> Floats:
        """(n_streams,): the log probability of each stream's observations so far."""
        with self._lock:
            return self._beliefs[:, LOG_LIKELIHOOD] + self._beliefs[:, ROUNDING]

    @property
    def n_steps(self) -> NDArray[np.int64]:
        """(n_streams,): how many observations each stream has taken in."""
        with self._lock:
            return self._beliefs[:, STEPS].astype(np.int64)

    def update(self, xs: Any, streams: ArrayLike | None = None, inputs: Any = None) -> Floats:
        """Takes in a row of `xs` for each stream, or for each of those listed in `streams`.

        Returns each row's log probability, given its stream's past. If any row is refused, no
        stream changes, and the error's `sequence` is that row's stream.
        """
        listed = None if streams is None else read_streams(streams, self.n_streams)
        sequences = _read_chunk(self._model, xs, inputs)
        refuse_unused(inputs, self._system.uses_inputs)
        found, wanted = len(sequences.table), self.n_streams if listed is None else len(listed)
        if found != wanted:
            raise ValueError(f"xs has {found} row(s), but {wanted} stream(s) are to be updated")
        if not found:
            return np.empty(0)
        if listed is not None:
            _require_distinct(listed)
        sequences.lengths = self._lengths[:found]
        with self._lock:
            entry = self._beliefs if listed is None else self._beliefs.take(listed, axis=0)
            last, system = self._spare[:found], self._system
            try:
                has_begun = system.uses_inputs and entry[:, native.HAS_BEGUN] != 0
                rows = system.rows_of(sequences, self._model.columns, has_begun)
                log_probs: Floats = system.run(native.SCORE, rows, None, entry=entry, exit=last)
            except REFUSALS as error:
                raise self._refusal(error, listed) from None
            if listed is None:
                self._beliefs, self._spare = self._spare, self._beliefs
            else:
                self._beliefs[listed] = last
        return log_probs

    def _refusal(
        self, error: native.RefusedRowError | BadRowError, listed: Array | None
    ) -> ValueError:
        row, problem = problem_of(error, None)
        stream = row if listed is None else int(listed[row])
        step = int(self._beliefs[stream, STEPS])
        message = f"observation at step {step} of stream {stream}: {problem}"
        return of_kind(error, BadObservationError(stream, step, message))

    def reset(self, streams: ArrayLike | None = None) -> None:
        """Begins all streams anew, or those listed."""
        listed = slice(None) if streams is None else read_streams(streams, self.n_streams)
        with self._lock:
            self._beliefs[listed] = self._fresh

    def forecast(self, horizon: int, future_inputs: Any = None) -> GaussianForecast:
        """The next `horizon` steps of every stream."""
        model, system = self._model, self._system
        has_axis = model._has_feature_axis(system)
        with self._lock:
            beliefs = self._beliefs.copy()
        return GaussianForecast(system, beliefs, horizon, future_inputs, model.columns, has_axis)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            state = {"version": VERSION, "beliefs": self._beliefs.copy()}
        return KalmanBank, (self._model, self.n_streams), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._beliefs[...] = _checked(state)["beliefs"]

    def __repr__(self) -> str:
        return f"FilterBank(n_states={self._system.n}, n_streams={self.n_streams})"


def _constant(name: str, value: Any) -> float | Floats:
    part = read_part(name, value)
    assert not callable(part)
    return part


def _checked(state: dict[str, Any]) -> dict[str, Any]:
    if state["version"] > VERSION:
        raise ValueError(f"this stream's pickle has version {state['version']}: upgrade hmmc")
    return state


def _require_distinct(streams: Array) -> None:
    ordered = np.sort(streams)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if twice.size:
        raise ValueError(f"streams lists {twice[0]} twice: give each stream one row a call")


def _read_chunk(model: LinearGaussian, chunk: Any, inputs: Any) -> Sequences:
    """Rows in any form that one sequence takes, or a list of rows."""
    if hasattr(chunk, "__len__") and not len(chunk):
        return Sequences(Table(np.empty(0)))
    if isinstance(chunk, list | tuple):
        if isinstance(chunk[0], np.ndarray):
            chunk = [np.asanyarray(row).tolist() for row in chunk]
        elif not is_frame(chunk[0]) and labelled_items(chunk[0]):
            chunk = [list(row_items(row, model.feature_names)) for row in chunk]
    sequences = model._sequences(chunk, None, None, inputs)
    if sequences.lengths is not None:
        raise ValueError("that is a list of sequences: pass one array, table or flat list")
    return sequences


OnlineFilter.register(KalmanFilter)
FilterBank.register(KalmanBank)

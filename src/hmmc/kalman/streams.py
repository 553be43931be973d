"""What `hmmc.OnlineFilter` is for a `LinearGaussian`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import kalman as native
from hmmc.arrays import Floats
from hmmc.data import BadRowError, Sequences, Table, read_sequences
from hmmc.data.columns import is_frame, read_column
from hmmc.data.inputs import inputs_of_step, refuse_unused
from hmmc.data.names import labelled_items, row_items
from hmmc.errors import BadObservationError
from hmmc.kalman.parts import expanded, read_part
from hmmc.kalman.results import GaussianForecast, StateEstimates
from hmmc.kalman.system import NUMBERS, REFUSALS, Rows, System, of_kind, problem_of
from hmmc.online import OnlineFilter, snapshots
from hmmc.saving.binary import require_sound

VERSION = 1  # Of a pickle.
STEPS, LOG_LIKELIHOOD, ROUNDING = 0, 1, 2  # Places in a belief.


class KalmanFilter(native.Stream):
    """The state, given the observations so far, kept up to date in constant memory.

    Args:
        model: A `LinearGaussian`.
        mean: With `covariance`: the filtered state of the step before the first, to resume from.
    """

    def __init__(
        self, model: Any, *, mean: ArrayLike | None = None, covariance: Any = None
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
    def model(self) -> Any:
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
        sequences = read_chunk(self._model, chunk, inputs)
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

    def with_model(self, model: Any) -> KalmanFilter:
        """A filter that goes on from this one's belief and counts, with a state of that size."""
        belief = handed_over(self._belief()[None], self, model)[0]
        other = KalmanFilter(model)
        other._set_belief(belief, None)
        return other

    def snapshot(self) -> bytes:
        """Its whole state, as versioned bytes for `OnlineFilter.restore`."""
        return snapshots.write("OnlineFilter", self._model, [self._belief()[None]])

    @classmethod
    def restore(cls, model: Any, data: bytes) -> KalmanFilter:
        """The filter whose `snapshot()` is `data`, which had this `model` or an equal one."""
        arrays, live = snapshots.read(("OnlineFilter",), model, data), cls(model)
        beliefs = require_beliefs(arrays.take(np.float64, 1, len(live._belief())), live)
        arrays.finish()
        live._set_belief(np.array(beliefs[0]), None)
        return live

    def __reduce__(self) -> tuple[Any, ...]:
        if self._system is None:
            return KalmanFilter, (self._model,)
        model = self._model
        if model._system is None:
            model = model.replace(n_states=self._system.n, n_features=self._system.d)
        return KalmanFilter, (model,), {"version": VERSION, "belief": self._belief()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_belief(checked_state(state)["belief"], None)

    def __repr__(self) -> str:
        return f"OnlineFilter(n_states={self._model.n_states}, n_steps={self.n_steps})"


def _constant(name: str, value: Any) -> float | Floats:
    part = read_part(name, value)
    assert not callable(part)
    return part


def checked_state(state: dict[str, Any]) -> dict[str, Any]:
    if state["version"] > VERSION:
        raise ValueError(f"this stream's pickle has version {state['version']}: upgrade hmmc")
    return state


def handed_over(beliefs: Floats, old: KalmanFilter, model: Any) -> Floats:
    """Rows of the old filter's beliefs, changed in place to go on under another model."""
    if type(model) is not type(old.model):
        raise TypeError(f"the new model must be a LinearGaussian, not {type(model).__name__}")
    new = KalmanFilter(model)
    ours, theirs = old._ready(None).n, new._ready(None).n
    if ours != theirs:
        raise ValueError(f"the new model needs {ours} state(s), like the old, not {theirs}")
    beliefs[:, native.FORM] = beliefs[:, native.FORM].clip(
        max=native.COVARIANCE_FORM
    )  # Not steady.
    beliefs[beliefs[:, native.HAS_BEGUN] == 0] = new._belief()
    return beliefs


def require_beliefs(beliefs: Floats, live: KalmanFilter) -> Floats:
    """Rows of them, from a snapshot."""
    steps = beliefs[:, STEPS]
    require_sound(((steps >= 0) & (steps <= 2**53)).all() and not np.isnan(beliefs).any())
    require_sound(np.isfinite(beliefs[:, ROUNDING:]).all())
    live._covariances_of(np.require(beliefs, requirements=["C", "A"]))  # Refuses an unknown form.
    return beliefs


def read_chunk(model: Any, chunk: Any, inputs: Any, ids: str | None = None) -> Sequences:
    """Rows in any form that one sequence takes, or a list of rows. `ids` names a column."""
    if hasattr(chunk, "__len__") and not len(chunk):
        return Sequences(Table(np.empty(0)))
    if isinstance(chunk, list | tuple):
        if isinstance(chunk[0], np.ndarray):
            chunk = [np.asanyarray(row).tolist() for row in chunk]
        elif not is_frame(chunk[0]) and labelled_items(chunk[0]):
            chunk = [list(row_items(row, model.feature_names)) for row in chunk]
    sequences = read_sequences(
        chunk, NUMBERS, features=model.feature_names, inputs=inputs, labels=ids
    )
    if sequences.lengths is not None:
        raise ValueError("that is a list of sequences: pass one array, table or flat list")
    return sequences


OnlineFilter.register(KalmanFilter)

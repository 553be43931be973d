"""What the online classes share: the model, the reading of observations, and refusals."""

from abc import ABCMeta
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from hmmc._native.online import (
    BELIEF,
    REFUSED_AS_IMPOSSIBLE,
    REFUSED_FOR_INPUTS,
    FilterStream,
    PathStream,
    SingleStream,
    Stream,
)
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded, Sequences, Table, read_sequences
from hmmc.data.columns import is_frame, is_missing, read_column
from hmmc.data.inputs import Context, Inputs, inputs_of_step, refuse_unused
from hmmc.data.names import labelled_items, row_items
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import lagged_values
from hmmc.errors import BadInputError, BadObservationError, ImpossibleSequenceError
from hmmc.models.base import Model
from hmmc.online import snapshots
from hmmc.online.pairs import from_pairs
from hmmc.online.pickles import VERSION, State, upgraded
from hmmc.online.recent import CLOCK, OBSERVATIONS, Recent, shapes_of_recent
from hmmc.online.rows import lookups_of, table_of_row
from hmmc.online.steps import Steps
from hmmc.saving.binary import Unpacker, require_sound

# The most doubles that a bank's beliefs, or a smoother's window, may take.
MAX_VALUES = 2**31


class _ByModel(ABCMeta):
    def __call__(cls, /, *arguments: Any, **options: Any) -> Any:
        model = arguments[0] if arguments else options.get("model")
        own = cls._class_for(model, *arguments[1:], **options)  # type: ignore[attr-defined]
        return type.__call__(own, *arguments, **options)


class Online(Stream, metaclass=_ByModel):
    """Runs on the model's chain, and reports the model's own states.

    A model with no chain has streams of its own: its `_stream_class(name)` gives the class that
    stands in for the public one of that name, with the same arguments, or else None.
    """

    _content: ClassVar[str]  # What its snapshots say that they hold.

    @classmethod
    def _class_for(cls, model: Any, /, *arguments: Any, **options: Any) -> Any:
        """The class that the constructor's arguments call for."""
        if not hasattr(model, "_stream_class"):
            return cls
        own = model._stream_class(cls.__name__)
        if own is None:
            raise TypeError(f"there is no {cls.__name__} for a {type(model).__name__}")
        return cls.register(own)

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be one such as hmmc.HMM, not {type(model).__name__}")
        chain = model._chain.for_streams(type(self).__name__)
        chain = chain.decoder if isinstance(self, PathStream) else chain
        is_plain = chain.has_kernel and not chain.emissions.is_conditional
        lookups = lookups_of(chain.emissions, chain.n_features) if is_plain else None
        names = model.emissions.column_names or model.feature_names
        is_keyed = lookups is not None and names is not None and len(names) == len(lookups)
        keys = tuple(names or ()) if is_keyed else None
        self._attach(chain.native, chain.owners, model.n_states, lookups, keys)
        if chain.table is not None and chain.reads_plainly and chain.native.n_inputs:
            columns = chain.table.columns
            if columns is None or all(isinstance(column, str) for column in columns):
                self._read_inputs_plainly(columns)
        self._model, self._chain, self._names = model, chain, names
        self._recent = {
            name: Recent.empty(*shape) for name, shape in shapes_of_recent(chain).items()
        }

    @property
    def model(self) -> Model:
        """The model, which is fixed for this object's life."""
        return self._model

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """No other thread takes a step within."""
        with self._lock:
            was_held, self._is_held = self._is_held, True
            try:
                yield
            finally:
                self._is_held = was_held

    def _place(self, row: int) -> tuple[Any, int]:
        """The sequence and the step of a row of the current call."""
        assert isinstance(self, SingleStream)
        return 0, self.n_steps + row

    def _streams_in_call(self) -> tuple[Array, Array]:
        """The streams of the current call, and the steps that they have taken."""
        return np.zeros(1, np.int64), np.array([self._place(0)[1]])

    def _all_steps(self) -> Array:
        """The steps that each stream has taken."""
        return self._streams_in_call()[1]

    def _after_recent(self, name: str, values: Floats) -> Floats:
        """(streams, order + steps, width): each stream's last rows, then its share of `values`."""
        return self._recent[name].followed_by(values, *self._streams_in_call())

    def _recent_rows(self) -> dict[str, Floats]:
        if not self._recent:
            return {}
        n_steps = self._all_steps()
        streams = np.arange(len(n_steps))
        return {name: own.rows(streams, n_steps) for name, own in self._recent.items()}

    def _arguments(self) -> tuple[Any, ...]:
        """Those of the constructor."""
        return (self._model,)

    def _state(self) -> State:
        """What the steps so far have left."""
        raise NotImplementedError

    def _resume(self, state: State) -> None:
        """The inverse of `_state`."""
        raise NotImplementedError

    def __getstate__(self) -> State:
        with self._alone():
            return self._state() | {"version": VERSION, "recent": self._recent_rows()}

    def __setstate__(self, state: Any) -> None:
        state = upgraded(state)
        is_paired = state["version"] == 1 and self._chain.table is not None
        self._resume(from_pairs(state, self._chain.table) if is_paired else state)
        for name, rows in state["recent"].items():
            self._recent[name] = Recent(rows, self._all_steps())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments(), self.__getstate__()

    def snapshot(self) -> bytes:
        """Its whole state, exactly, for `restore`. It holds no model and no pickle.

        Raises:
            TypeError: A bank has an id that cannot be stored.
        """
        state = self.__getstate__()
        arrays = [*self._stored(state), *map(state["recent"].get, (OBSERVATIONS, CLOCK))]
        return snapshots.write(self._content, self._model, arrays, self._fingerprint)

    @classmethod
    def restore(cls, model: Any, data: bytes) -> Any:
        """The stream whose `snapshot()` is `data`, which had this `model` or an equal one.

        Raises:
            ValueError: The bytes are cut short, altered, or of another class or model.
        """
        if hasattr(model, "_stream_class"):
            return cls._class_for(model, 1).restore(model, data)
        probe = Online(model)
        fingerprint = probe._fingerprint if probe._chain.is_direct else None
        arrays = snapshots.read(cls._contents(), model, data, fingerprint)
        stream, state = cls._from_stored(model, arrays)
        n_steps, recent = np.atleast_1d(state["n_steps"]), dict[str, Floats]()
        for name in (OBSERVATIONS, CLOCK):
            shape = shapes_of_recent(stream._chain).get(name)
            rows = arrays.take(np.float64, -1, *shape or (1,))
            if shape and n_steps.any() and not len(rows):
                raise ValueError(
                    "a snapshot from C lacks the lags or the time that this model needs"
                )
            require_sound(len(rows) in (0, len(n_steps) if shape else 0))
            recent |= {name: rows} if len(rows) else {}
        arrays.finish()
        stream.__setstate__(state | {"version": VERSION, "recent": recent})
        return stream

    @classmethod
    def _contents(cls) -> tuple[str, ...]:
        """What a snapshot that it restores may hold."""
        return (cls._content,)

    def _stored(self, state: State) -> list[Array | bytes]:
        """The arrays of a snapshot: by default those of a belief."""
        counts = np.array([state["n_steps"], state["is_prediction"]], np.uint64)
        return [counts, np.array([state["log_likelihood"], state["rounding"]]), state["belief"]]

    @classmethod
    def _from_stored(cls, model: Model, arrays: Unpacker) -> tuple[Online, State]:
        """A new stream, and the state for it, checked."""
        raise NotImplementedError

    def _stored_belief(self, arrays: Unpacker) -> State:
        assert isinstance(self, SingleStream)
        n_steps, is_prediction = arrays.take(np.uint64, 2).tolist()
        sums, belief = arrays.take(np.float64, 2), arrays.take(np.float64, 2 * self._chain.n_states)
        if is_prediction:
            require_sound((n_steps, is_prediction) == (0, 1))
            return self._save()
        require_sound(self._are_beliefs(belief[None]) and not np.isnan(sums[0]) and n_steps < 2**63)
        return dict(zip(BELIEF, (belief, False, n_steps, *sums), strict=True))

    def _encode(self, x: Any, inputs: Any) -> Floats:
        """One observation as the kernels read it."""
        return self._step_of(x, inputs).rows(0, 1)[0]

    def _step_of(self, x: Any, inputs: Any) -> Steps:
        self._check_inputs(inputs)
        return self._steps(
            self._table_of_row(x), None if inputs is None else inputs_of_step(inputs)
        )

    def _steps(self, table: Table, inputs: Inputs | None) -> Steps:
        try:
            encoded = self._encode_table(table, inputs)
            return Steps(self._chain, table, *encoded, self._move_inputs(len(table), inputs))
        except BadRowError as error:
            raise self._bad_observation(error.row, error.problem) from None

    def _have_begun(self) -> Array:
        """Whether each stream of the current call has a step to move on from."""
        return self._streams_in_call()[1] > 0

    def _move_inputs(self, n_rows: int, inputs: Inputs | None) -> Array | None:
        kind, earlier = self._chain.table, None
        if kind is None or not kind._reads_inputs:
            return None
        have_begun = self._have_begun()
        is_move = np.ones((len(have_begun), n_rows // len(have_begun)), bool)
        is_move[:, 0] = have_begun
        if kind._reads_earlier:
            earlier = self._after_recent(CLOCK, kind._clock(inputs))[:, :-1].reshape(n_rows, -1)
        return kind._move_inputs(inputs, is_move.ravel(), earlier)

    def _table_of_row(self, x: Any) -> Table:
        family = self._model.emissions
        if is_missing(x):
            factors = None if family.is_conditional else family._factors(self._chain.n_columns)
            width = family._parts(sum(factor.n_features for factor in factors or ()))[-1][1].stop
            x = [None] * width if width > 1 else None
        table = table_of_row(x, family, self._names)
        is_plain = self._chain.has_kernel and not self._chain.emissions.is_conditional
        if is_plain and table.n_features < self._chain.n_features:
            self._refuse_width(table)
        return table

    def _context(self, table: Table, inputs: Inputs | None) -> Context:
        (streams, n_steps), past = self._streams_in_call(), None
        if lags := self._chain.emissions.lags:
            rows = self._after_recent(OBSERVATIONS, lagged_values(self._model.emissions, table))
            windows = np.lib.stride_tricks.sliding_window_view(rows[:, :-1], lags, axis=1)
            past = windows[..., ::-1].reshape(len(table), -1, lags)
        steps = (n_steps[:, None] + np.arange(len(table) // len(streams))).ravel()
        return Context(inputs, steps, past)

    def _codes_in_context(self, family: ContextCategorical, table: Table) -> Floats:
        rows = self._after_recent(OBSERVATIONS, family._indices(table))
        codes = family._codes(rows.ravel(), np.arange(0, rows.size, rows.shape[1]))
        return codes.reshape(len(rows), -1)[:, family.order :].ravel()

    def _refuse_width(self, table: Table) -> None:
        raise ValueError(
            f"an observation has {table.n_features} feature(s), but the emissions take "
            f"{self._chain.n_features}"
        )

    def _check_inputs(self, inputs: Any) -> None:
        if inputs is not None:
            refuse_unused(inputs, self._chain.reads_inputs)

    def _encode_table(self, table: Table, inputs: Inputs | None) -> Encoded:
        chain = self._chain
        if isinstance(chain.emissions, ContextCategorical):
            return self._codes_in_context(chain.emissions, table), None
        if chain.emissions.is_conditional:
            encoded = chain.emissions._encode_in(table, self._context(table, inputs))
        else:
            encoded = chain.emissions._encode(table)
        if not chain.has_kernel:
            return chain.score_in_numpy(encoded[0]), None
        if encoded[0].size != len(table) * chain.n_features:
            self._refuse_width(table)
        return encoded

    def _read_chunk(self, chunk: Any, inputs: Any, labels: Any = None) -> Sequences | None:
        """Consecutive steps, in any form that one sequence takes. None if there are none."""
        self._check_inputs(inputs)
        if hasattr(chunk, "__len__") and not len(chunk):
            return None
        if isinstance(chunk, list | tuple):
            if isinstance(chunk[0], np.ndarray):
                chunk = [np.asanyarray(row).tolist() for row in chunk]
            elif not is_frame(chunk[0]) and labelled_items(chunk[0]):
                chunk = self._table_of_rows(chunk)
        family, names = self._model.emissions, self._model.feature_names
        sequences = read_sequences(chunk, family, features=names, inputs=inputs, labels=labels)
        if sequences.lengths is not None:
            raise ValueError("that is a list of sequences: pass one array, table or flat list")
        return sequences

    def _table_of_rows(self, rows: Any) -> Sequences:
        """Dicts, named tuples or pandas rows."""
        items = zip(*(row_items(row, self._names) for row in rows), strict=True)
        return Sequences(Table([read_column(column) for column in items]))

    def _run(self, algorithm: int, steps: Steps, start: int, stop: int, **job: Any) -> float:
        """A batch job on some of the steps. One that goes on reads the next row's inputs too."""
        goes_on = "exit" in job or "following" in job
        data = steps.values[start:stop], steps.byte_values, None, None
        inputs = steps.inputs(start, stop + goes_on)
        try:
            return self._chain.native.run(algorithm, *data, inputs=inputs, **job)
        except ImpossibleSequenceError as error:
            raise self._impossible(start + error.step) from None
        except BadObservationError as error:
            status = REFUSED_FOR_INPUTS if isinstance(error, BadInputError) else 0
            raise self._refusal_in(status, steps, start + error.step) from None

    def _entry(self, steps: Steps) -> Floats:
        """The belief about the first of these steps, for a job to begin from."""
        assert isinstance(self, FilterStream | PathStream)
        entry = self._prediction(None if steps.move_inputs is None else steps.move_into(0))
        if entry is None:
            raise self._refusal_in(REFUSED_FOR_INPUTS, steps, 0)
        return entry

    def _refusal(self, status: int, x: Any, inputs: Any) -> ValueError:
        if status == REFUSED_AS_IMPOSSIBLE:
            return self._impossible(0)
        return self._refusal_in(status, self._step_of(x, inputs), 0)

    def _refusal_in(self, status: int, steps: Steps, row: int) -> ValueError:
        if status == REFUSED_AS_IMPOSSIBLE:
            return self._impossible(row)
        return self._bad_observation(row, steps.problem_with(row, status == REFUSED_FOR_INPUTS))

    def _bad_observation(self, row: int, problem: str) -> BadObservationError:
        sequence, step = self._place(row)
        return BadObservationError(sequence, step, f"observation at step {step}: {problem}")

    def _impossible(self, row: int) -> ImpossibleSequenceError:
        return ImpossibleSequenceError(*self._place(row))

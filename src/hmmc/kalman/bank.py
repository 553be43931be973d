"""What `hmmc.FilterBank` is for a `LinearGaussian`."""

from collections.abc import Hashable, Iterator
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc._native import kalman as native
from hmmc._native.keys import Slots
from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import Sequences
from hmmc.data.columns import is_frame
from hmmc.data.inputs import refuse_unused
from hmmc.errors import BadObservationError
from hmmc.kalman.results import GaussianForecast
from hmmc.kalman.streams import (
    LOG_LIKELIHOOD,
    ROUNDING,
    STEPS,
    VERSION,
    KalmanFilter,
    checked_state,
    handed_over,
    read_chunk,
    require_beliefs,
)
from hmmc.kalman.system import REFUSALS, of_kind, problem_of
from hmmc.online import FilterBank, snapshots
from hmmc.online.bank import read_streams
from hmmc.online.base import MAX_VALUES
from hmmc.online.keys import ByKey, ids_from_stored, rounds, stored_ids
from hmmc.saving.binary import require_sound


class KalmanBank:
    """An `OnlineFilter` for each of `n_streams` streams that share a `LinearGaussian`.

    `bank[stream]` is a filter of its own, as that stream now is.
    """

    _content = "FilterBank"

    def __init__(self, model: Any, n_streams: int | None = None) -> None:
        self._model, self._filter, self._lock = model, KalmanFilter(model), RLock()
        self._fresh, self._system = self._filter._belief(), self._filter._ready(None)
        self._most = MAX_VALUES // len(self._fresh)
        self._beliefs = np.tile(self._fresh, (self._first_count(n_streams), 1))
        self._spare = self._beliefs[:0]  # A step is written here, so a refused one changes nothing.

    def _first_count(self, n_streams: int | None) -> int:
        return whole_number("n_streams", n_streams, 1, self._most)

    def __len__(self) -> int:
        return len(self._beliefs)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(range(len(self)))

    def __getitem__(self, stream: Hashable) -> KalmanFilter:
        live = KalmanFilter(self._model)
        with self._lock:
            live._set_belief(self._beliefs[self._slot_of(stream)], None)
        return live

    def _slot_of(self, stream: Any) -> int:
        slot: int = range(len(self))[stream]
        return slot

    def _id_in(self, slot: int) -> Any:
        return slot

    @property
    def model(self) -> Any:
        """The model, which is fixed for this object's life."""
        return self._model

    @property
    def n_streams(self) -> int:
        """How many streams there are."""
        return len(self)

    def _column(self, places: int | slice) -> Floats:
        with self._lock:
            return self._beliefs[: len(self), places].copy()

    @property
    def mean(self) -> Floats:
        """(n_streams, N): each stream's state, given its observations so far."""
        return self._column(slice(native.MEAN, native.MEAN + self._system.n))

    @property
    def covariance(self) -> Floats:
        """(n_streams, N, N): its covariance, which is infinite where it is still diffuse."""
        with self._lock:
            return self._filter._covariances_of(self._beliefs[: len(self)])

    @property
    def log_likelihood(self) -> Floats:
        """(n_streams,): the log probability of each stream's observations so far."""
        with self._lock:
            return self._column(LOG_LIKELIHOOD) + self._column(ROUNDING)

    @property
    def n_steps(self) -> NDArray[np.int64]:
        """(n_streams,): how many observations each stream has taken in."""
        return self._column(STEPS).astype(np.int64)

    def update(self, xs: Any, streams: Any = None, inputs: Any = None) -> Floats:
        """Takes in a row of `xs` for each stream, or for each of those listed in `streams`.

        `streams` may name a column of `xs`. With ids, a stream may be listed many times, and takes
        its rows in order. Returns each row's log probability, given its stream's past. If any row
        is refused, no stream changes, and the error's `sequence` is that row's stream.
        """
        is_named = isinstance(streams, str) and is_frame(xs)
        sequences = read_chunk(self._model, xs, inputs, streams if is_named else None)
        refuse_unused(inputs, self._system.uses_inputs)
        if is_named:
            streams = sequences.labels if len(sequences.table) else []
        return self._update(sequences, streams)

    def _update(self, sequences: Sequences, streams: Any) -> Floats:
        slots = None if streams is None else read_streams(streams, len(self))
        _require_rows(sequences, len(self) if slots is None else len(slots))
        if slots is not None and (twice := self._repeated(slots)).size:
            raise ValueError(
                f"stream {twice[0]} is listed twice: update it in two calls, or use a bank "
                "with no size"
            )
        with self._lock:
            return self._step(sequences, slots)

    @staticmethod
    def _repeated(slots: Array) -> Array:
        ordered = np.sort(slots)
        twice: Array = ordered[1:][ordered[1:] == ordered[:-1]]
        return twice

    def _step(
        self, sequences: Sequences, slots: Array | None, given: Array | None = None
    ) -> Floats:
        """One row for each of distinct slots. `given` numbers them in the caller's batch."""
        count, system = len(sequences.table), self._system
        if not count:
            return np.empty(0)
        if len(self._spare) < count:
            self._spare = np.empty((count, len(self._fresh)))
        entry = self._beliefs if slots is None else self._beliefs.take(slots, axis=0)
        sequences.lengths, last = np.ones(count, np.int64), self._spare[:count]
        try:
            has_begun = system.uses_inputs and entry[:, native.HAS_BEGUN] != 0
            rows = system.rows_of(sequences, self._model.columns, has_begun)
            log_probs: Floats = system.run(native.SCORE, rows, None, entry=entry, exit=last)
        except REFUSALS as error:
            row, problem = problem_of(error, None)
            stream, step = (
                self._id_in(row if slots is None else int(slots[row])),
                int(entry[row, STEPS]),
            )
            row = row if given is None else int(given[row])
            message = f"observation at step {step} of stream {stream!r} (row {row}): {problem}"
            raise of_kind(error, BadObservationError(stream, step, message, row)) from None
        if slots is None:
            self._beliefs, self._spare = last, self._beliefs
        else:
            self._beliefs[slots] = last
        return log_probs

    def reset(self, streams: Any = None) -> None:
        """Begins all streams anew, or those listed."""
        with self._lock:
            self._beliefs[slice(None) if streams is None else self._known_slots(streams)] = (
                self._fresh
            )

    def _known_slots(self, streams: Any) -> Any:
        return read_streams(streams, len(self))

    def forecast(self, horizon: int, future_inputs: Any = None) -> GaussianForecast:
        """The next `horizon` steps of every stream."""
        system, beliefs, model = self._system, self._column(slice(None)), self._model
        has_axis = model._has_feature_axis(system)
        return GaussianForecast(system, beliefs, horizon, future_inputs, model.columns, has_axis)

    def with_model(self, model: Any) -> KalmanBank:
        """A bank whose streams go on from these, as for `OnlineFilter.with_model`."""
        state = self.__getstate__()
        beliefs = handed_over(state["beliefs"], self._filter, model)
        other = type(self)(model, len(beliefs))
        other.__setstate__(state | {"beliefs": beliefs})
        return other

    def snapshot(self) -> bytes:
        """Its whole state, as versioned bytes for `FilterBank.restore`."""
        state = self.__getstate__()
        ids = stored_ids(state["ids"]) if "ids" in state else []
        return snapshots.write(self._content, self._model, [state["beliefs"], *ids])

    @classmethod
    def restore(cls, model: Any, data: bytes) -> KalmanBank:
        """The bank whose `snapshot()` is `data`, which had this `model` or an equal one."""
        arrays, live = snapshots.read(("FilterBank", "KeyedBank"), model, data), KalmanFilter(model)
        beliefs = require_beliefs(arrays.take(np.float64, -1, len(live._belief())), live)
        ids = {"ids": ids_from_stored(arrays)} if arrays.content == "KeyedBank" else {}
        arrays.finish()
        bank = (KeyedKalmanBank if ids else KalmanBank)(model, len(beliefs))
        bank.__setstate__({"version": VERSION, "beliefs": beliefs, **ids})
        return bank

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION, "beliefs": self._column(slice(None))}

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__()
        return type(self), (self._model, len(state["beliefs"])), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._beliefs = np.array(checked_state(state)["beliefs"], np.float64, order="C")

    def __repr__(self) -> str:
        return f"FilterBank(n_states={self._system.n}, n_streams={len(self)})"


class KeyedKalmanBank(ByKey, KalmanBank):
    """What `FilterBank(model)` is without a size. Only the first of its beliefs are in use."""

    _content = "KeyedBank"

    def _first_count(self, n_streams: int | None) -> int:
        self._slots = Slots()
        return 0

    def _id_in(self, slot: int) -> Any:
        return self._slots.id_in(slot)

    def _begin(self, first: int, stop: int) -> None:
        if stop > self._most:
            raise ValueError(f"a bank of this model holds at most {self._most:,} streams")
        if stop > len(self._beliefs):
            beliefs = np.empty((max(stop, first + first // 4), len(self._fresh)))
            beliefs[:first], self._beliefs = self._beliefs[:first], beliefs
        self._beliefs[first:stop] = self._fresh

    def _move(self, source: int, target: int) -> None:
        self._beliefs[target] = self._beliefs[source]

    def _update(self, sequences: Sequences, streams: Any) -> Floats:
        if streams is None:
            raise TypeError("a bank with no size needs streams=: the id of each row's stream")
        with self._admitted(streams) as slots:
            _require_rows(sequences, len(slots))
            if not self._repeated(slots).size:
                return self._step(sequences, slots)
            turns, log_probs = rounds(slots), np.empty(len(slots))
            before = self._beliefs[slots[turns[0]]]
            try:
                for rows in turns:
                    turn = Sequences(sequences.table.rows(rows))
                    turn.inputs = sequences.inputs and sequences.inputs.rows(rows)
                    log_probs[rows] = self._step(turn, slots[rows], rows)
            except BaseException:
                self._beliefs[slots[turns[0]]] = before
                raise
            return log_probs

    def _known_slots(self, streams: Any) -> Any:
        if isinstance(streams, str | bytes):
            raise TypeError(f"streams must be a list of ids, such as [{streams!r}]")
        return [self._slot_of(stream) for stream in streams]

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return super().__getstate__() | {"ids": self._ids()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        require_sound(len(self._beliefs) == len(state["ids"]["integers"]))
        self._take_ids(state["ids"])


def _require_rows(sequences: Sequences, wanted: int) -> None:
    if (found := len(sequences.table)) != wanted:
        raise ValueError(f"xs has {found} row(s), but {wanted} stream(s) are to be updated")


FilterBank.register(KalmanBank)

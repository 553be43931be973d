"""The filters of many streams, stepped together."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native.keys import Slots
from hmmc._native.online import BELIEF, BankStream
from hmmc.arrays import Array, Floats, index_array, state_type, whole_number
from hmmc.data import Sequences, Table
from hmmc.data.columns import array_of, is_frame, is_masked
from hmmc.data.inputs import Inputs
from hmmc.errors import BadObservationError, ImpossibleSequenceError
from hmmc.inference.forecasts import Forecast
from hmmc.models.base import Model
from hmmc.online.base import MAX_VALUES, Online
from hmmc.online.filter import OnlineFilter
from hmmc.online.handover import belief_order, recent_rows, require_model
from hmmc.online.keys import ByKey, Rows, ids_from_stored, ranks, rounds, stored_ids
from hmmc.online.pickles import VERSION, State
from hmmc.saving.binary import Unpacker, require_sound

# A stream's record ends with these, after its belief.
LOG_LIKELIHOOD, ROUNDING, STEPS = -3, -2, -1


class FilterBank(BankStream, Online):
    """An `OnlineFilter` for each of many streams that share a model.

    Args:
        model: Its end weights do not apply.
        n_streams: The streams are numbered from 0 to this. Without it, they have any hashable ids
            and begin when they are first seen; `del bank[id]` removes one, and `ids` lists them.

    `bank[stream]` is a `StreamState`. Iterating gives the streams' numbers or ids.
    """

    _content = "FilterBank"
    _stepped: Floats | None = None  # A step of all streams is written here, and then swapped in.
    _listed: Rows | None = None  # The slots of the current call, unless it has all.
    _rows: Rows | None = None  # Their rows in the caller's batch, unless they are all of it.

    def __init__(self, model: Model, n_streams: int | None = None) -> None:
        super().__init__(model)
        fresh = OnlineFilter(model)
        self._mark_start(fresh.probs)
        self._fresh = np.append(fresh._save()["belief"], np.zeros(3))
        self._records = np.tile(self._fresh, (self._first_count(n_streams), 1))

    def _first_count(self, n_streams: int | None) -> int:
        return whole_number("n_streams", n_streams, 1, MAX_VALUES // len(self._fresh))

    @classmethod
    def _class_for(cls, model: Any, n_streams: Any = None, /, *rest: Any, **options: Any) -> Any:
        if cls is FilterBank and n_streams is None and options.get("n_streams") is None:
            return KeyedBank._class_for(model)
        return super()._class_for(model)

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(range(len(self)))

    def __getitem__(self, stream: Hashable) -> StreamState:
        with self._lock:
            slots = np.array([self._slot_of(stream)])
            return StreamState(self, self._records[slots], self._recent_of(slots))

    def _slot_of(self, stream: Any) -> int:
        return range(len(self))[whole_number("a stream", stream, -np.inf)]  # type: ignore[arg-type]

    @property
    def n_streams(self) -> int:
        """How many streams there are."""
        return len(self)

    @property
    def probs(self) -> Floats:
        """(n_streams, N): P(state), given each stream's observations so far. A copy."""
        with self._lock:
            return self._probs_of(self._records[: len(self)])

    @property
    def state(self) -> Array:
        """(n_streams,): the index of each stream's likeliest state."""
        return self.probs.argmax(axis=1).astype(state_type(self._model.n_states))

    @property
    def log_likelihood(self) -> Floats:
        """(n_streams,): the log probability of each stream's observations so far."""
        with self._lock:
            return self._records[: len(self), LOG_LIKELIHOOD] + self._records[: len(self), ROUNDING]

    @property
    def n_steps(self) -> NDArray[np.int64]:
        """(n_streams,): how many observations each stream has taken in."""
        with self._lock:
            return self._records[: len(self), STEPS].astype(np.int64)

    def update(self, xs: Any, streams: Any = None, inputs: Any = None) -> Floats:
        """Takes in a row of `xs` for each stream, or for each of those listed in `streams`.

        `streams` may name a column of `xs`. With ids, a stream may be listed many times, and takes
        its rows in order.

        Returns:
            Each row's log probability, given its stream's past.

        Raises:
            ValueError: A row is refused, and no stream has changed. The error's `sequence` is the
                stream, and `row` is the row of `xs`.
        """
        is_array = type(xs) is np.ndarray and xs.size and 0 < xs.ndim < 3 and xs.dtype.kind != "V"
        if is_array and inputs is None:
            return self._update(Table(xs), None, streams)
        read = self._read_chunk(xs, inputs, streams if is_frame(xs) else None)
        if read is None:
            read, streams = (
                Sequences(Table(np.empty(0))),
                [] if isinstance(streams, str) else streams,
            )
        return self._update(
            read.table, read.inputs, streams if read.labels is None else read.labels
        )

    def _update(self, table: Table, inputs: Inputs | None, streams: Any) -> Floats:
        slots = None if streams is None else read_streams(streams, len(self))
        if slots is not None:
            _require_distinct(slots, len(self))
        with self._lock:
            return self._step(table, inputs, slots)

    def _step(self, table: Table, inputs: Inputs | None, slots: Rows | None) -> Floats:
        _require_rows(len(table), len(self) if slots is None else len(slots))
        if not len(table):
            return np.empty(0)
        self._listed = slots
        try:
            steps = self._steps(table, inputs)
            rows = steps.rows(0, len(table))
            if slots is not None:
                status, row, log_probs = self._step_listed(self._records, rows, slots)
            else:
                stepped = np.empty_like(self._records) if self._stepped is None else self._stepped
                status, row, log_probs = self._step_all(self._records, rows, stepped)
                if not status:
                    self._records, self._stepped = stepped, self._records
            if status:
                raise self._refusal_in(status, steps, row)
        finally:
            self._listed = None
        return log_probs

    def reset(self, streams: Any = None) -> None:
        """Begins all streams anew, or those listed."""
        with self._lock:
            slots = slice(len(self)) if streams is None else self._known_slots(streams)
            self._records[slots] = self._fresh

    def _known_slots(self, streams: Any) -> Any:
        return read_streams(streams, len(self))

    def with_model(self, model: Model) -> FilterBank:
        """A bank whose streams go on from these, as for `OnlineFilter.with_model`."""
        require_model(model)
        other, order = FilterBank(model, *self._arguments()[1:]), belief_order(self._model, model)
        state = self.__getstate__()
        records = state["records"]
        recent = recent_rows(self._model, model, state["recent"], bool(records[:, STEPS].any()))
        records[:, : len(order)] = records[:, order]
        records[records[:, STEPS] == 0] = other._fresh
        other.__setstate__(state | {"recent": recent})
        return other

    def _streams_in_call(self) -> tuple[Array, Array]:
        slots = np.arange(len(self)) if self._listed is None else self._listed
        return slots, self._steps_in(slots)

    def _steps_in(self, slots: Rows) -> Rows:
        return self._records[slots, STEPS].astype(np.int64)

    def _recent_of(self, slots: Rows) -> dict[str, Floats]:
        return {name: own.rows(slots, self._steps_in(slots)) for name, own in self._recent.items()}

    def _all_steps(self) -> Array:
        return self.n_steps

    def _place(self, row: int) -> tuple[Any, int]:
        slots, n_steps = self._streams_in_call()
        return int(slots[row]), int(n_steps[row])

    def _bad_observation(self, row: int, problem: str) -> BadObservationError:
        return self._placed(BadObservationError, row, problem)

    def _impossible(self, row: int) -> ImpossibleSequenceError:
        return self._placed(ImpossibleSequenceError, row, ImpossibleSequenceError.problem)

    def _placed[E: (BadObservationError, ImpossibleSequenceError)](
        self, kind: type[E], row: int, problem: str
    ) -> E:
        (stream, step), given = (
            self._place(row),
            row if self._rows is None else int(self._rows[row]),
        )
        place = f"observation at step {step} of stream {stream!r} (row {given})"
        return kind(stream, step, f"{place}: {problem}", given)

    def _arguments(self) -> tuple[Any, ...]:
        return self._model, len(self)

    def _state(self) -> State:
        return {"records": self._records[: len(self)].copy()}

    def _resume(self, state: State) -> None:
        self._records[...] = state["records"]

    def _stored(self, state: State) -> list[Array | bytes]:
        return [state["records"]]

    @classmethod
    def _contents(cls) -> tuple[str, ...]:
        return "FilterBank", "KeyedBank"

    @classmethod
    def _from_stored(cls, model: Model, arrays: Unpacker) -> tuple[Online, State]:
        records = arrays.take(np.float64, -1, 2 * model._chain.n_states + 3)
        n_steps, is_keyed = records[:, STEPS], arrays.content == "KeyedBank"
        bank = FilterBank(model) if is_keyed else cls(model, len(records))
        require_sound(((n_steps >= 0) & (n_steps <= 2**53) & (n_steps == n_steps.round())).all())
        require_sound(bank._are_beliefs(records[n_steps > 0]))
        require_sound(not np.isnan(records[:, LOG_LIKELIHOOD:]).any())
        records[n_steps == 0] = bank._fresh
        state = {"records": records, "n_steps": n_steps}
        return bank, state | {"ids": ids_from_stored(arrays)} if is_keyed else state


class KeyedBank(ByKey, FilterBank):
    """What `FilterBank(model)` is without a size. Only the first of its records are in use."""

    _content = "KeyedBank"

    def _first_count(self, n_streams: int | None) -> int:
        self._slots = Slots()
        return 0

    def _begin(self, first: int, stop: int) -> None:
        if stop > len(self._records):
            most = MAX_VALUES // len(self._fresh)
            if stop > most:
                raise ValueError(f"a bank of this model holds at most {most:,} streams")
            records = np.empty((min(max(stop, first + first // 4), most), len(self._fresh)))
            records[:first], self._records = self._records[:first], records
        self._records[first:stop] = self._fresh

    def _move(self, source: int, target: int) -> None:
        if self._recent:
            slots = np.array([source])
            self._put_recent(np.array([target]), self._recent_of(slots), self._steps_in(slots))
        self._records[target] = self._records[source]

    def _put_recent(self, slots: Rows, rows: dict[str, Floats], n_steps: Rows) -> None:
        for name, own in rows.items():
            self._recent[name].put(slots, own, n_steps)

    def _update(self, table: Table, inputs: Inputs | None, streams: Any) -> Floats:
        if streams is None:
            raise TypeError("a bank with no size needs streams=: the id of each row's stream")
        with self._admitted(streams) as slots:
            if not (self._recent and len(slots)):
                return self._step(table, inputs, slots)
            return self._step_in_rounds(table, inputs, slots)

    def _step_in_rounds(self, table: Table, inputs: Inputs | None, slots: Rows) -> Floats:
        """A row is read with those before it in its stream, so it must wait for them."""
        _require_rows(len(table), len(slots))
        turns, log_probs = rounds(slots), np.empty(len(slots))
        own = slots[turns[0]]
        records, recent = self._records[own], self._recent_of(own)
        try:
            for rows in turns:
                self._rows = rows
                log_probs[rows] = self._step(
                    table.rows(rows), inputs and inputs.rows(rows), slots[rows]
                )
        except BaseException:
            self._records[own] = records
            self._put_recent(own, recent, self._steps_in(own))
            raise
        finally:
            self._rows = None
        return log_probs

    def _known_slots(self, streams: Any) -> Any:
        if isinstance(streams, str | bytes):
            raise TypeError(f"streams must be a list of ids, such as [{streams!r}]")
        return [self._slot_of(stream) for stream in streams]

    def _streams_in_call(self) -> tuple[Array, Array]:
        slots, n_steps = super()._streams_in_call()
        return slots, n_steps if self._recent else n_steps + ranks(slots)

    def _place(self, row: int) -> tuple[Any, int]:
        slot, step = super()._place(row)
        return self._slots.id_in(slot), step

    def __reduce__(self) -> tuple[Any, ...]:
        return FilterBank, *super().__reduce__()[1:]

    def _arguments(self) -> tuple[Any, ...]:
        return (self._model,)

    def _state(self) -> State:
        return super()._state() | {"ids": self._ids()}

    def _resume(self, state: State) -> None:
        require_sound(len(state["records"]) == len(state["ids"]["integers"]))
        self._take_ids(state["ids"])
        self._records = np.array(state["records"], np.float64, order="C")

    def _stored(self, state: State) -> list[Array | bytes]:
        return [state["records"], *stored_ids(state["ids"])]


class StreamState:
    """One stream of a bank, as it was when `bank[stream]` was read.

    Attributes:
        probs: (N,): P(state), given its observations so far.
        log_likelihood: Their log probability.
        n_steps: How many there were.
    """

    __slots__ = ("_model", "_recent", "_record", "log_likelihood", "n_steps", "probs")

    def __init__(self, bank: FilterBank, record: Floats, recent: dict[str, Floats]) -> None:
        self._model, self._record, self._recent = bank.model, record[0], recent
        total, rounding, n_steps = record[0, LOG_LIKELIHOOD:].tolist()
        self.probs: Floats = bank._probs_of(record)[0]
        self.log_likelihood: float = total + rounding
        self.n_steps = int(n_steps)

    @property
    def state(self) -> int:
        """The index of the likeliest state. Ties go to the lowest."""
        return int(self.probs.argmax())

    def to_filter(self) -> OnlineFilter:
        """A filter that goes on from here, apart from the bank."""
        live, record = OnlineFilter(self._model), self._record
        belief = (
            record[:LOG_LIKELIHOOD],
            not self.n_steps,
            self.n_steps,
            *record[LOG_LIKELIHOOD:STEPS],
        )
        state = dict(zip(BELIEF, belief, strict=True))
        live.__setstate__(state | {"version": VERSION, "recent": self._recent})
        return live

    def forecast(self, horizon: int, future_inputs: Any = None) -> Forecast:
        """As for `OnlineFilter.forecast`."""
        return self.to_filter().forecast(horizon, future_inputs)

    def __repr__(self) -> str:
        return f"StreamState(probs={self.probs}, n_steps={self.n_steps})"


def _require_rows(found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(f"xs has {found} row(s), but {wanted} stream(s) are to be updated")


def _require_distinct(slots: Rows, n_streams: int) -> None:
    if len(slots) < 2:
        return
    if 64 * len(slots) > n_streams:
        is_listed = np.zeros(n_streams, bool)
        is_listed[slots] = True
        if np.count_nonzero(is_listed) == len(slots):
            return
    ordered = np.sort(slots)
    if (twice := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise ValueError(
            f"stream {twice[0]} is listed twice: update it in two calls, or use a bank with no size"
        )


def read_streams(streams: ArrayLike, n_streams: int) -> NDArray[np.int64]:
    given = np.asarray(array_of(streams) if is_masked(streams) else streams)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(
            f"streams must be a list of whole numbers, not {given.dtype} of shape "
            f"{given.shape}. For a mask, pass np.flatnonzero(mask)"
        )
    if given.size and not 0 <= given.min() <= given.max() < n_streams:
        index_array("streams", given, n_streams)  # Raises, and says where.
    return given.astype(np.int64)

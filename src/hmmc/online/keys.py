"""Streams by id: each has a slot, which is the number of its row in the bank's arrays."""

import json
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any
lazy from datetime import date, datetime
lazy from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from hmmc._native.keys import Slots
from hmmc.arrays import Array, object_array
from hmmc.data.columns import Coded, is_missing, numbered, read_column
from hmmc.saving.binary import Unpacker, require_sound

type Rows = NDArray[np.int64]


class ByKey:
    """A bank supplies `_lock`, `_slots`, `_begin` and `_move`."""

    _lock: Any
    _slots: Slots

    def _begin(self, first: int, stop: int) -> None:
        """Gives these slots, which follow all that were in use, new streams."""
        raise NotImplementedError

    def _move(self, source: int, target: int) -> None:
        """Copies one slot's stream to another."""
        raise NotImplementedError

    @property
    def ids(self) -> Array:
        """The id of each row of the bank's arrays. Removing a stream moves the last to its row."""
        with self._lock:
            ids, names = self._slots.integers(), self._slots.names
            if names:
                ids = ids.astype(object)
                ids[list(names)] = object_array(names.values())
            return ids

    def __len__(self) -> int:
        return self._slots.count

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.ids.tolist())

    def __contains__(self, stream: Hashable) -> bool:
        with self._lock:
            return self._slots.find(_plain(stream)) >= 0

    def __delitem__(self, stream: Hashable) -> None:
        with self._lock:
            slot = self._slot_of(stream)
            self._move(len(self) - 1, slot)
            self._slots.remove(slot)

    def _slot_of(self, stream: Hashable) -> int:
        if (slot := self._slots.find(_plain(stream))) < 0:
            raise KeyError(stream)
        return slot

    @contextmanager
    def _admitted(self, streams: Any) -> Iterator[Rows]:
        """The slot of each id, under the lock. If anything fails, no new stream is kept."""
        with self._lock:
            count = len(self)
            try:
                slots = self._slots_of(streams)
                if len(self) > count:
                    self._begin(count, len(self))
                yield slots
            except BaseException:
                self._slots.keep_first(count)
                raise

    def _slots_of(self, streams: Any) -> Rows:
        if isinstance(streams, str | bytes) or not hasattr(streams, "__len__"):
            raise TypeError(f"streams must be an id for each row, or a column, not {streams!r}")
        if isinstance(streams, list | tuple | range):
            return self._slots.admit(tuple(streams), _checked)
        ids = read_column(streams)
        if ids.ndim != 1:
            raise ValueError(f"streams must have an id for each row, not shape {ids.shape}")
        if not isinstance(ids, Coded):
            if np.can_cast(ids.dtype, np.int64):
                return self._slots.admit_integers(np.require(ids, np.int64, ["C", "A"]))
            if ids.dtype == object:
                return self._slots.admit(tuple(ids), _checked)
        coded = numbered(ids)

        def checked(stream: Any, code: int) -> Hashable:
            return _checked(
                stream, int(np.argmax(coded.codes == code)) if is_missing(stream) else 0
            )

        return self._slots.admit(tuple(coded.values), checked)[coded.codes]

    def _ids(self) -> dict[str, Any]:
        """For a pickle."""
        return {"integers": self._slots.integers(), "names": dict(self._slots.names)}

    def _take_ids(self, ids: dict[str, Any]) -> None:
        slots, integers, names = Slots(), ids["integers"], ids["names"]
        if names:
            listed = (names.get(slot, own) for slot, own in enumerate(integers.tolist()))
            slots.admit(tuple(listed), _checked)
        else:
            slots.admit_integers(integers)
        require_sound(slots.count == len(integers))
        self._slots = slots


def ranks(slots: Rows) -> Rows:
    """How many earlier rows have each row's slot."""
    order, places = np.argsort(slots, kind="stable"), np.arange(len(slots))
    is_first = np.append(True, np.diff(slots[order]) > 0)
    found = np.empty_like(slots)
    found[order] = places - np.maximum.accumulate(places * is_first)
    return found


def rounds(slots: Rows) -> list[Rows]:
    """The rows in turns, in none of which a slot comes twice."""
    turns = ranks(slots)
    return np.split(np.argsort(turns, kind="stable"), np.bincount(turns).cumsum()[:-1])


def _plain(stream: Any) -> Any:
    """Equal ids are one: 7, 7.0 and NumPy's 7."""
    if isinstance(stream, np.datetime64):
        stream = stream.astype("M8[us]")
    stream = stream.item() if isinstance(stream, np.generic) else stream
    if isinstance(stream, tuple):
        return tuple(map(_plain, stream))
    if isinstance(stream, str):
        return str.__str__(stream)
    return int(stream) if isinstance(stream, Real) and stream % 1 == 0 else stream  # type: ignore[call-overload]


def _checked(stream: Any, row: int) -> Hashable:
    if is_missing(stream):
        raise ValueError(f"streams[{row}] is missing: every row needs an id")
    try:
        hash(stream)
    except TypeError:
        raise TypeError(f"streams[{row}] is {stream!r}, which cannot be an id") from None
    return _plain(stream)


def stored_ids(ids: dict[str, Any]) -> list[Array | bytes]:
    """For a snapshot: the integers, the slots of the others, and those as JSON."""
    names = ids["names"]
    text = json.dumps(list(names.values()), default=_tagged, separators=(",", ":"))
    return [ids["integers"], np.fromiter(names, np.int64, len(names)), text.encode()]


def ids_from_stored(arrays: Unpacker) -> dict[str, Any]:
    integers, slots = arrays.take(np.int64, -1), arrays.take(np.int64, -1).tolist()
    text = bytes(arrays.take_bytes())
    try:
        names = dict(zip(slots, map(_untagged, json.loads(text)), strict=True))
    except ValueError, TypeError, RecursionError:
        require_sound(False)
    require_sound(all(0 <= slot < len(integers) for slot in slots))
    return {"integers": integers, "names": names}


def _tagged(stream: Any) -> dict[str, str]:
    if isinstance(stream, bytes):
        return {"bytes": stream.hex()}
    if isinstance(stream, UUID):
        return {"uuid": stream.hex}
    if isinstance(stream, date):
        return {"datetime" if isinstance(stream, datetime) else "date": stream.isoformat()}
    raise TypeError(
        f"a snapshot cannot hold the id {stream!r}: use text, numbers, bytes, UUIDs, dates or "
        "tuples of them, or pickle the bank"
    )


def _untagged(node: Any) -> Hashable:
    match node:
        case list():
            return tuple(map(_untagged, node))
        case {"bytes": str(text)}:
            return bytes.fromhex(text)
        case {"uuid": str(text)}:
            return UUID(text)
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"datetime": str(text)}:
            return datetime.fromisoformat(text)
        case dict():
            raise ValueError(node)
    return node

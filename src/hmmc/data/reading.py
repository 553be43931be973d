"""Tells one sequence from many, and where each one ends."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hmmc._native.containers import adds_up, join_arrays
from hmmc.arrays import require
from hmmc.data.columns import (
    is_frame,
    is_missing,
    library_of,
    read_column,
    read_lists,
)
from hmmc.data.groups import find_groups
from hmmc.data.sequences import Sequences
from hmmc.data.table import Table, column_of, join_tables, table_of, table_of_column


class Reader(Protocol):
    """What reading needs to know of the emissions."""

    @property
    def takes_tokens(self) -> bool: ...
    @property
    def column_names(self) -> Sequence[Hashable] | None: ...


def read_sequences(x: Any, reader: Reader, lengths: Any = None, groups: Any = None) -> Sequences:
    """Any form of observations. Sequences are ordered as they first appear in the input."""
    is_array = type(x) is np.ndarray and x.size and 0 < x.ndim < 3
    if groups is None and (is_array or (type(x) is list and x and type(x[0]) in (str, float, int))):
        sequences = Sequences(Table(x if is_array else read_lists([x], len(x))))  # Kept short.
        if lengths is not None:
            sequences.lengths = _check_lengths(lengths, len(x))
        return sequences
    if isinstance(x, Sequences):
        return x
    if isinstance(x, list | tuple) and _holds_sequences(x, reader):
        if lengths is not None or groups is not None:
            raise ValueError("x is a list of sequences already, so it takes no lengths= or groups=")
        return _read_list(x, reader)
    if lengths is not None and groups is not None:
        raise ValueError("pass lengths= or groups=, not both")
    if groups is not None and is_frame(x) and isinstance(groups, str | int):
        name, groups = groups, column_of(x, groups)
        x = x.drop(name) if library_of(x) == "polars" else x.drop(columns=name)

    sequences = Sequences(table_of(x, reader.column_names))
    n_rows = len(sequences.table)
    if not n_rows:
        raise ValueError("the sequence is empty: it needs at least one step")
    if library_of(x) == "pandas":
        sequences.index = x.index
    if lengths is not None:
        sequences.lengths = _check_lengths(lengths, n_rows)
    elif groups is not None:
        _gather_groups(sequences, groups)
    return sequences


def _holds_sequences(items: Sequence[Any], reader: Reader) -> bool:
    if not items:
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        inner = (item for part in items if isinstance(part, list | tuple) for item in part)
        leaf = next((item for item in inner if not is_missing(item)), None)
        is_row = isinstance(leaf, list | tuple | np.ndarray)
        return is_row or (reader.takes_tokens and isinstance(leaf, str))
    if isinstance(first, np.ndarray):
        return first.ndim > 0
    return isinstance(first, bytes | bytearray) or bool(library_of(first))


def _read_list(items: Sequence[Any], reader: Reader) -> Sequences:
    joined = join_arrays(items)
    kinds: set[type] = {np.ndarray} if joined else set(map(type, items))
    table, lengths = (Table(joined[0]), joined[1]) if joined else _join_alike(items, kinds)
    if not lengths.all():
        raise ValueError(f"sequence {np.argmin(lengths)} is empty: it needs at least one step")
    if table is None:
        names = reader.column_names
        if names is None and is_frame(items[0]):
            names = _shared_columns(items)
        table = join_tables([table_of(item, names) for item in items])
    sequences = Sequences(table)
    sequences.lengths, sequences.is_list = lengths, True
    if not kinds <= {np.ndarray, list, bytes}:
        indices = [item.index if library_of(item) == "pandas" else None for item in items]
        sequences.index = indices if any(index is not None for index in indices) else None
    return sequences


def _shared_columns(frames: Sequence[Any]) -> list[Hashable] | None:
    """The first frame's columns if another has them in another order, which must not mix them."""
    names, *others = (_names_of(frame) for frame in frames if is_frame(frame))
    return names if any(other != names and set(other) == set(names) for other in others) else None


def _names_of(frame: Any) -> list[Hashable]:
    names = frame.columns
    return names if isinstance(names, list) else list(names.tolist())


def _join_alike(items: Sequence[Any], kinds: set[type]) -> tuple[Table | None, NDArray[np.int64]]:
    """The common kinds of list joined in one call, or else None, and the lengths."""
    if not kinds <= {np.ndarray, list, bytes}:
        for number, item in enumerate(items):
            if isinstance(item, str) or not hasattr(item, "__len__"):
                raise TypeError(f"sequence {number} is a {type(item).__name__}, unlike sequence 0")
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    if kinds == {bytes}:
        return table_of(b"".join(items)), lengths
    if kinds == {list}:
        return table_of_column(read_lists(items, int(lengths.sum()))), lengths
    if kinds == {np.ndarray}:
        with suppress(TypeError, ValueError):
            return table_of(np.concatenate(items, dtype=items[0].dtype, casting="no")), lengths
    return None, lengths


def _check_lengths(lengths: Any, n_rows: int) -> NDArray[np.int64]:
    given = np.array(lengths)
    if given.dtype == np.int64 and given.ndim == 1 and adds_up(given, n_rows):
        return given
    if given.ndim != 1 or not given.size:
        raise ValueError(f"lengths must be a list of whole numbers, not of shape {given.shape}")
    if given.dtype.kind not in "iu":
        if not all(isinstance(length, int | float) for length in given.tolist()):
            raise TypeError(f"lengths must be whole numbers, not {given.dtype}")
        with np.errstate(invalid="ignore"):
            require("lengths", given, given % 1 == 0, "must be a whole number")
    require("lengths", given, given >= 1, "a sequence needs at least one step")
    require("lengths", given, given <= np.int64(n_rows), f"there are only {n_rows} rows")
    checked = given.astype(np.int64)
    if not adds_up(checked, n_rows):
        raise ValueError(f"lengths add up to {sum(checked.tolist())}, but there are {n_rows} rows")
    return checked


def _gather_groups(sequences: Sequences, groups: Any) -> None:
    """Brings each group's rows together, in their given order."""
    if isinstance(groups, str | int):
        raise TypeError(f"groups={groups!r} names a column, but x is not a DataFrame")
    sequences.require_same_order("groups", groups)
    ids, n_rows = read_column(groups), len(sequences.table)
    if ids.shape != (n_rows,):
        raise ValueError(f"groups has shape {ids.shape}, but there are {n_rows} rows")
    sequences.group_ids, sequences.lengths, sequences.order = find_groups(ids)
    if sequences.order is not None:
        sequences.table = sequences.table.reordered(sequences.order)

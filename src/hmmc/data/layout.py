"""Tells one sequence from many, and where each one ends."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc._native.containers import adds_up, join_arrays
from hmmc.arrays import require
from hmmc.data.columns import (
    array_of,
    is_frame,
    is_masked,
    is_missing,
    library_of,
    read_column,
    read_lists,
)
from hmmc.data.groups import find_groups
from hmmc.data.sequences import Sequences
from hmmc.data.table import Table, join_tables, table_of, table_of_column


def lay_out(
    x: Any, takes_tokens: bool, names: Sequence[Hashable] | None, lengths: Any, groups: Any
) -> Sequences:
    """Any form of rows, ordered as their sequences first appear. `names` pick a table's columns."""
    if isinstance(x, list | tuple) and _holds_sequences(x, takes_tokens):
        if lengths is None and groups is None:
            return _read_list(x, names)
        if not (are_rows(x) and len(x) == (len(groups) if lengths is None else np.sum(lengths))):
            raise ValueError("x is a list of sequences already, so it takes no lengths= or groups=")
    if lengths is not None and groups is not None:
        raise ValueError("pass lengths= or groups=, not both")
    sequences = Sequences(table_of(x, names))
    n_rows = len(sequences.table)
    if not n_rows:
        raise ValueError("the sequence is empty: it needs at least one step")
    if library_of(x) == "pandas":
        sequences.index = x.index
    if lengths is not None:
        sequences.lengths = check_lengths(lengths, n_rows)
    elif groups is not None:
        _gather_groups(sequences, groups)
    return sequences


def are_rows(items: Sequence[Any]) -> bool:
    """Whether they are vectors of one length, as `list` makes of a matrix."""
    shapes = {item.shape if isinstance(item, np.ndarray) else () for item in items}
    return len(shapes) == 1 and len(shapes.pop()) == 1 and not is_frame(items[0])


def _holds_sequences(items: Sequence[Any], takes_tokens: bool) -> bool:
    if not items:
        return False
    first = items[0]
    if isinstance(first, list | tuple):
        inner = (item for part in items if isinstance(part, list | tuple) for item in part)
        leaf = next((item for item in inner if not is_missing(item)), None)
        is_row = isinstance(leaf, list | tuple) or (isinstance(leaf, np.ndarray) and leaf.ndim > 0)
        return is_row or (takes_tokens and isinstance(leaf, str))
    if isinstance(first, np.ndarray):
        return first.ndim > 0
    return isinstance(first, bytes | bytearray) or bool(library_of(first))


def _read_list(items: Sequence[Any], names: Sequence[Hashable] | None) -> Sequences:
    joined = join_arrays(items)
    kinds: set[type] = {np.ndarray} if joined else set(map(type, items))
    table, lengths = (Table(joined[0]), joined[1]) if joined else _join_alike(items, kinds)
    if not lengths.all():
        raise ValueError(f"sequence {np.argmin(lengths)} is empty: it needs at least one step")
    if table is None:
        table = join_tables([table_of(item, names) for item in items])
    sequences = Sequences(table)
    sequences.lengths, sequences.is_list = lengths, True
    if not kinds <= {np.ndarray, list, bytes}:
        indices = [item.index if library_of(item) == "pandas" else None for item in items]
        sequences.index = indices if any(index is not None for index in indices) else None
    return sequences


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
    if kinds == {np.ndarray} and not is_frame(items[0]):
        with suppress(TypeError, ValueError):
            return table_of(np.concatenate(items, dtype=items[0].dtype, casting="no")), lengths
    return None, lengths


def check_lengths(lengths: Any, n_rows: int) -> NDArray[np.int64]:
    given = np.array(array_of(lengths) if is_masked(lengths) else lengths)
    if given.dtype == np.int64 and given.ndim == 1 and adds_up(given, n_rows):
        return given.view(np.int64)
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
    sequences.require_same_order("groups", groups)
    ids, n_rows = read_column(groups), len(sequences.table)
    if ids.shape != (n_rows,):
        raise ValueError(f"groups has shape {ids.shape}, but there are {n_rows} rows")
    sequences.group_ids, sequences.lengths, sequences.order = find_groups(ids)
    if sequences.order is not None:
        sequences.table = sequences.table.reordered(sequences.order)

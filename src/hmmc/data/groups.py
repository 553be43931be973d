"""Finds the sequences of a table whose rows each name their group."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc._native.rows import sort_by_number
from hmmc.arrays import Array
from hmmc.data.columns import Coded, Column, is_missing, numbered


class Groups(NamedTuple):
    """In the order that they first appear."""

    ids: Array
    lengths: NDArray[np.int64]
    order: Array | None = None  # The rows, group by group. None if they are so already.


def find_groups(column: Column) -> Groups:
    if not isinstance(column, Coded) and column.dtype.kind not in "biufmM":
        column = _numbered(column)
    keys = column.codes if isinstance(column, Coded) else column
    groups = _in_runs(column, keys) or _in_turns(column, keys) or _in_any_order(column)
    ids = groups.ids
    if ids.dtype == object:
        gaps = np.array([is_missing(name) or name != name for name in ids.tolist()])
    else:
        gaps = ids != ids
    if gaps.any():
        first = groups.lengths[: gaps.argmax()].sum()
        row = first if groups.order is None else groups.order[first]
        raise ValueError(f"groups[{row}] is missing: every row needs a group")
    return groups


def _numbered(column: Column) -> Coded:
    try:
        return numbered(column)
    except TypeError as error:
        raise TypeError(f"groups must be numbers or names, one a row: {error}") from None


def _if_distinct(column: Column) -> Array | None:
    if not isinstance(column, Coded) and (column[:-1] < column[1:]).all():
        return column
    ids = numbered(column).values
    return ids if len(ids) == len(column) else None


def _in_runs(column: Column, keys: Array) -> Groups | None:
    """If each group's rows are together, and the runs are long enough to save work."""
    changes = keys[1:] != keys[:-1]
    if 2 * np.count_nonzero(changes) > len(keys):
        return None
    starts = np.append(0, np.flatnonzero(changes) + 1)
    ids = _if_distinct(column[starts])
    return None if ids is None else Groups(ids, np.diff(starts, append=len(keys)))


def _in_turns(column: Column, keys: Array) -> Groups | None:
    """If the groups take strict turns, as in a complete table sorted by time."""
    count = int((keys[1:] == keys[0]).argmax()) + 1
    if count == 1 or len(keys) % count or not np.array_equal(keys[count:], keys[:-count]):
        return None
    ids, length = _if_distinct(column[:count]), len(keys) // count
    if ids is None:
        return None
    order = np.add.outer(np.arange(count, dtype=np.int64), np.arange(length) * count)
    return Groups(ids.copy(), np.full(count, length, np.int64), order.ravel())


def _in_any_order(column: Column) -> Groups:
    coded = numbered(column)
    order, lengths = sort_by_number(coded.codes, len(coded.values))
    is_sorted = (coded.codes[:-1] <= coded.codes[1:]).all()
    return Groups(coded.values, lengths, None if is_sorted else order)

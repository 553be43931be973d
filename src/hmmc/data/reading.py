"""The one place where observations are read, with the groups, labels and inputs beside them."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from hmmc.data.columns import array_of, is_frame, is_missing, library_of, read_lists
from hmmc.data.inputs import read_inputs
from hmmc.data.layout import check_lengths, lay_out
from hmmc.data.names import are_positions, lasting_names, names_of, require_columns, without
from hmmc.data.sequences import Sequences
from hmmc.data.table import Table, column_of


class Reader(Protocol):
    """What reading needs to know of the emissions."""

    @property
    def takes_tokens(self) -> bool: ...
    @property
    def column_names(self) -> Sequence[Hashable] | None: ...


def read_sequences(
    x: Any,
    reader: Reader,
    lengths: Any = None,
    groups: Any = None,
    *,
    features: Sequence[Hashable] | None = None,
    inputs: Any = None,
    labels: Any = None,
) -> Sequences:
    """Any form of observations. Sequences are ordered as they first appear in the input.

    A table's columns are the reader's own, or else `features`, or else all that are not its
    `groups`, `inputs` or `labels`. Those three may name columns.
    """
    is_array = type(x) is np.ndarray and x.size and 0 < x.ndim < 3 and x.dtype.kind != "V"
    if groups is None and (is_array or (type(x) is list and x and type(x[0]) in (str, float, int))):
        sequences = Sequences(Table(x if is_array else read_lists([x], len(x))))  # Kept short.
        if lengths is not None:
            sequences.lengths = check_lengths(lengths, len(x))
    elif isinstance(x, Sequences):
        sequences = x
    elif is_frame(x):
        x, groups, inputs, labels = _split(
            x, groups, inputs, labels, reader.column_names or features
        )
        sequences = _read_tables(x, [x], reader, features, lengths, groups)
    elif isinstance(groups, str | int) and not isinstance(x, list | tuple):
        raise TypeError(f"groups={groups!r} names a column, but x is not a DataFrame")
    elif isinstance(x, list | tuple) and (frames := _frames_among(x)):
        if len(frames) == len(x) and (inputs is not None or labels is not None):
            x, inputs, labels = _split_each(x, inputs, labels, reader.column_names or features)
            frames = x
        sequences = _read_tables(x, frames, reader, features, lengths, groups)
    else:
        sequences = lay_out(x, reader.takes_tokens, None, lengths, groups)
    if inputs is not None:
        sequences.inputs = read_inputs(inputs, len(sequences.table), sequences)
    if labels is not None:
        sequences.labels = labels
    return sequences


def names_columns(inputs: Any) -> bool:
    """Whether it is a name, or a list of them."""
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    return bool(listed) and all(isinstance(name, str) for name in listed)


def _frames_among(items: Sequence[Any]) -> list[Any]:
    if set(map(type, items)) <= {np.ndarray, list, bytes} and not (items and is_frame(items[0])):
        return []
    return [item for item in items if is_frame(item)]


def _read_tables(
    x: Any,
    frames: Sequence[Any],
    reader: Reader,
    features: Sequence[Hashable] | None,
    lengths: Any,
    groups: Any,
) -> Sequences:
    each = [names_of(frame) for frame in frames]
    names, is_alike = reader.column_names, each.count(each[0]) == len(each)
    if names is None and features is not None and not all(map(are_positions, each)):
        names = features
        for own in each[:1] if is_alike else each:
            require_columns(names, own)
    elif names is None and not is_alike:
        names = _shared_columns(each)
    is_whole = is_alike and (names is None or list(names) == each[0])
    sequences = lay_out(x, reader.takes_tokens, None if is_whole else names, lengths, groups)
    if names is not None or is_alike:
        sequences.features = lasting_names(each[0] if names is None else names)
    return sequences


def _shared_columns(each: list[list[Hashable]]) -> list[Hashable] | None:
    """Of tables whose columns differ: the first's if all have those, or None to go by position."""
    if all(set(own) == set(each[0]) for own in each):
        return each[0]
    places: dict[Hashable, int] = {}
    for number, own in enumerate(each):
        if any(places.setdefault(name, place) != place for place, name in enumerate(own)):
            raise ValueError(f"table {number} has the columns {own}, but the first has {each[0]}")
    return None


def _split(
    frame: Any, groups: Any, inputs: Any, labels: Any, wanted: Sequence[Hashable] | None
) -> tuple[Any, Any, Any, Any]:
    """Takes the groups, inputs and labels out of a table, if they are named or copied from it."""
    if groups is None and inputs is None and labels is None:
        return frame, None, None, None
    names = names_of(frame)
    named: list[Hashable] = []
    copied: list[Hashable] = []
    is_open = wanted is None or names[:1] == [0]
    if isinstance(groups, str | int):
        named, groups = [groups], column_of(frame, groups, names)
    elif groups is not None and is_open:
        is_bare = isinstance(groups, np.ndarray | list)
        copied += _copies(frame, names, dict.fromkeys(names, groups) if is_bare else _parts(groups))
    if isinstance(labels, str):
        named, labels = [*named, labels], column_of(frame, labels, names)
    elif is_open:
        copied += _copies(frame, names, _parts(labels))
    if names_columns(inputs) and (isinstance(inputs, str) or _are_names(inputs, names, len(frame))):
        listed: list[Hashable] = [inputs] if isinstance(inputs, str) else list(inputs)
        if absent := [name for name in listed if name not in names]:
            raise ValueError(f"inputs names {absent[0]!r}, but the columns are {names}")
        named += listed
        inputs = frame.select(listed) if library_of(frame) == "pyarrow" else frame[listed]
    elif is_open:
        copied += _copies(frame, names, _parts(inputs))
    taken = {*named, *copied}
    taken = taken if len(taken) < len(names) else set(named)  # A copy may be all there is to read.
    return without(frame, list(taken)) if taken and is_open else frame, groups, inputs, labels


def _are_names(inputs: Sequence[str], names: list[Hashable], n_rows: int) -> bool:
    """Rather than a category for each row."""
    return len(inputs) != n_rows or all(name in names for name in inputs)


def _parts(beside: Any) -> dict[Hashable, Any]:
    """The named columns of a Series or a table."""
    if is_frame(beside):
        return {name: beside[name] for name in names_of(beside)}
    return {beside.name: beside} if library_of(beside) in ("pandas", "polars") else {}


def _copies(frame: Any, names: list[Hashable], columns: dict[Hashable, Any]) -> list[Hashable]:
    """Those of `columns` that the table holds too, under the same name."""
    shared = (name for name in columns if names.count(name) == 1)
    return [name for name in shared if _are_equal(frame[name], columns[name])]


def _are_equal(first: Any, second: Any) -> bool:
    if len(first) != len(second) or not len(first):
        return False
    for rows in (slice(-8, None), slice(None)):  # Most columns differ within a few rows.
        a, b = (array_of(getattr(own, "iloc", own)[rows]) for own in (first, second))
        if a.shape != b.shape:
            return False
        a, b = (_with_none(own) if own.dtype == object else own for own in (a, b))
        differs = a != b
        if not all(map(is_missing, a[differs].flat)) or not all(map(is_missing, b[differs].flat)):
            return False
    return True


def _with_none(objects: Any) -> Any:
    """pandas' NA cannot be compared."""
    return np.frompyfunc(lambda item: None if is_missing(item) else item, 1, 1)(objects)


def _split_each(
    frames: Sequence[Any], inputs: Any, labels: Any, wanted: Sequence[Hashable] | None
) -> tuple[list[Any], Any, Any]:
    """Like `_split`, for a list of tables and the names of their columns."""
    input_names = inputs if names_columns(inputs) else None
    label_name = labels if isinstance(labels, str) else None
    parts = [_split(frame, None, input_names, label_name, wanted) for frame in frames]
    return (
        [part[0] for part in parts],
        inputs if input_names is None else [part[2] for part in parts],
        labels if label_name is None else [array_of(part[3]) for part in parts],
    )

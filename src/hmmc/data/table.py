"""Rows of observations, freed from their container but not yet interpreted."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data.columns import (
    FEW_ROWS,
    KERNEL_TYPES,
    Coded,
    Column,
    as_numbers,
    is_frame,
    library_of,
    may_be_rounded,
    read_column,
    reordered,
    spelled_out,
)
from hmmc.data.names import names_of

# Values as the kernels read them, and for bytes what each of the 256 stands for.
type Encoded = tuple[Array, Floats | None]


def floats_of(encoded: Encoded, rows: Array | slice = slice(None)) -> Floats:
    """Some rows, as doubles."""
    values, byte_values = encoded
    if byte_values is None:
        return values[rows].astype(np.float64, copy=False)
    return byte_values.take(values[rows])


def as_rows(encoded: Encoded) -> Floats:
    """(T, D) doubles in C order."""
    return np.ascontiguousarray(floats_of(encoded)).reshape(len(encoded[0]), -1)


def side_by_side(inputs: Array, features: Floats) -> Floats:
    """(T, P + D) doubles in C order, whatever the order and the type of the inputs."""
    rows = np.empty((len(features), inputs.shape[1] + features.shape[1]))
    return np.concatenate([inputs, features], axis=1, out=rows)


class Table:
    """One array, (T,) or (T, D), or a list of columns that differ in type.

    `is_text` says that the values are the code points of a `str`.
    """

    __slots__ = ("data", "is_text")

    def __init__(self, data: Column | list[Column], is_text: bool = False) -> None:
        self.data = data
        self.is_text = is_text

    def __len__(self) -> int:
        return len(self.data[0] if isinstance(self.data, list) else self.data)

    @property
    def has_feature_axis(self) -> bool:
        return isinstance(self.data, list) or self.data.ndim == 2

    @property
    def n_features(self) -> int:
        if isinstance(self.data, list):
            return len(self.data)
        return self.data.shape[1] if self.data.ndim == 2 else 1

    def require_features(self, count: int) -> None:
        if self.n_features != count:
            raise ValueError(
                f"the observations have {self.n_features} feature(s) a step, but the emissions "
                f"take {count}. One sequence has shape (steps, {count}), and a list of lists of "
                "numbers is read as its rows; pass many sequences as a list of arrays, or "
                "joined end to end with lengths="
            )

    def stored(self, index: int) -> Column:
        """One column, which may be `Coded`."""
        if isinstance(self.data, list):
            return self.data[index]
        return self.data if self.data.ndim == 1 else spelled_out(self.data)[:, index]

    def column(self, index: int) -> Array:
        return spelled_out(self.stored(index))

    def features(self, start: int, stop: int) -> Table:
        if isinstance(self.data, list):
            return Table(self.data[start:stop])
        return self if self.data.ndim == 1 else Table(spelled_out(self.data)[:, start:stop])

    def rows(self, which: Array | slice) -> Table:
        if isinstance(self.data, list):
            return Table([column[which] for column in self.data])
        return Table(self.data[which], self.is_text)

    def reordered(self, order: Array) -> Table:
        """Like `rows`, for a permutation."""
        if isinstance(self.data, list):
            return Table([_reordered(column, order) for column in self.data])
        return Table(_reordered(self.data, order), self.is_text)

    def numbers(self) -> Array:
        """The values in a type that the kernels read, with no copy if they have one already."""
        data = self.data
        if self.is_text:
            raise TypeError("the observations are text, but these emissions take numbers")
        if type(data) is np.ndarray and _is_read_in_place(data):
            return data
        if not isinstance(data, list):
            return as_numbers(spelled_out(data))
        columns = [as_numbers(spelled_out(column)) for column in data]
        return columns[0][:, None] if len(data) == 1 else np.array(columns, dtype=np.float64).T


def _is_read_in_place(array: Array) -> bool:
    return KERNEL_TYPES.get(array.dtype) is array.dtype and array.flags.aligned


def _reordered(column: Column, order: Array) -> Column:
    if isinstance(column, Coded):
        return Coded(reordered(column.codes, order), column.values)
    return reordered(column, order)


def table_of(x: Any, names: Sequence[Hashable] | None = None) -> Table:
    """One sequence, or several joined end to end. `names` picks the columns of a frame."""
    if isinstance(x, str):
        if x.isascii():
            return Table(np.frombuffer(x.encode("ascii"), np.uint8), is_text=True)
        return Table(np.frombuffer(x.encode("utf-32-le", "surrogatepass"), "<i4"), is_text=True)
    if is_frame(x):
        return _table_of_frame(x, names)
    return table_of_column(read_column(x))


def table_of_column(array: Column) -> Table:
    if array.ndim not in (1, 2):
        raise ValueError(
            f"a sequence has shape (steps,) or (steps, features), not {array.shape}. "
            "Pass many sequences as a list of arrays, or joined end to end with lengths="
        )
    return Table(array)


def _table_of_frame(frame: Any, names: Sequence[Hashable] | None) -> Table:
    library = library_of(frame)
    if names is None and library not in ("pandas", "polars"):
        names = names_of(frame)
    if not (frame.shape[1] if names is None else len(names)):
        raise ValueError("the table has no columns of observations")
    if names is not None:
        own = names_of(frame)
        if library != "pandas" or own != list(names):
            return Table([part for name in names for part in _split(column_of(frame, name, own))])
    if library == "polars":
        return Table([part for own in frame.get_columns() for part in _split(read_column(own))])
    if 0 < len(frame) <= FEW_ROWS:
        array = frame.to_numpy()
        if array.dtype == np.float64 and all(value % 1 > 0 for value in array[0].tolist()):
            return Table(array)  # No column can have been of integers, so its type is not asked.
    if all(dtype == np.float64 for dtype in frame.dtypes):
        return Table(frame.to_numpy())
    return Table([read_column(column) for _, column in frame.items()])


def _split(column: Column) -> list[Column]:
    """A column of vectors is a feature for each entry."""
    return [column] if column.ndim == 1 else list(spelled_out(column).reshape(len(column), -1).T)


def column_of(frame: Any, name: Hashable, names: list[Hashable] | None = None) -> Column:
    """`names` are the frame's, if they are at hand."""
    names = names_of(frame) if names is None else names
    if (count := names.count(name)) != 1:
        raise ValueError(f"the table has {count} columns named {name!r}: {names}")
    return read_column(frame[name])


def join_tables(tables: list[Table]) -> Table:
    first = tables[0]
    for number, table in enumerate(tables):
        if table.n_features != first.n_features:
            raise ValueError(
                f"sequence {number} has {table.n_features} feature(s) a step, "
                f"but sequence 0 has {first.n_features}"
            )
    arrays = [table.data for table in tables if isinstance(table.data, np.ndarray)]
    if len(arrays) == len(tables) and len({(array.dtype, array.ndim) for array in arrays}) == 1:
        return Table(np.concatenate(arrays))
    features = range(first.n_features)
    columns: list[Column] = [_join([table.column(k) for table in tables]) for k in features]
    return Table(columns if first.has_feature_axis else columns[0])


def _join(arrays: list[Array]) -> Array:
    mixed = len({array.dtype.kind in "biuf" for array in arrays}) > 1
    joined = np.concatenate(arrays, dtype=object if mixed else None)
    if any(array.dtype.kind in "iu" for array in arrays) and may_be_rounded(joined):
        return np.concatenate(arrays, dtype=object)
    return joined

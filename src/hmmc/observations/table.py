"""Rows of observations, freed from their container but not yet interpreted."""

import sys
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats, object_array

# Values as the kernels read them, and for bytes what each of the 256 stands for.
Encoded = tuple[Array, Floats | None]

KERNEL_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "u1"]))


class BadRowError(Exception):
    """Raised where only the row is known. `Sequences.refusal` turns it into the user's error."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class Table:
    """One array, (T,) or (T, D), or a list of columns that differ in type.

    `is_text` says that the values are the code points of a `str`.
    """

    __slots__ = ("data", "is_text")

    def __init__(self, data: Array | list[Array], is_text: bool = False) -> None:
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

    def column(self, index: int) -> Array:
        if isinstance(self.data, list):
            return self.data[index]
        return self.data[:, index] if self.data.ndim == 2 else self.data

    def features(self, start: int, stop: int) -> "Table":
        if isinstance(self.data, list):
            return Table(self.data[start:stop])
        return Table(self.data[:, start:stop]) if self.data.ndim == 2 else self

    def rows(self, which: Array | slice) -> "Table":
        if isinstance(self.data, list):
            return Table([column[which] for column in self.data])
        return Table(self.data[which], self.is_text)

    def numbers(self) -> Array:
        """The values in a type that the kernels read, with no copy if they have one already."""
        data = self.data
        if self.is_text:
            raise TypeError("the observations are text, but these emissions take numbers")
        if isinstance(data, list):
            return np.array([as_numbers(column) for column in data], dtype=np.float64).T
        return data if data.dtype in KERNEL_TYPES and data.flags.aligned else as_numbers(data)


def is_missing(item: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if item is None or (pandas and item is pandas.NA):
        return True
    return isinstance(item, float | np.floating) and bool(item != item)


def as_numbers(array: Array) -> Array:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "b" or (kind == "i" and size == 1 and array.min() >= 0):
        return array.view(np.uint8)
    if kind in "iuf":
        if array.dtype in KERNEL_TYPES and array.flags.aligned:
            return array
        with np.errstate(over="ignore"):
            return array.astype(np.int32 if kind != "f" and size <= 2 else np.float64)
    if kind != "O":
        raise TypeError(f"the observations must be real numbers, not {array.dtype}")
    numbers = np.empty(array.shape)
    for place, item in enumerate(array.flat):
        is_real = isinstance(item, Real | np.bool_)
        if is_missing(item):
            numbers.flat[place] = np.nan
        elif isinstance(item, float) or (is_real and abs(item) < 1e308):
            numbers.flat[place] = item
        else:
            raise BadRowError(place * len(array) // array.size, f"{item!r} is not a real number")
    return numbers


def library_of(x: Any) -> str:
    """Such as "pandas" or "polars", found without importing either."""
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(x, module.Series | module.DataFrame):
            return name
    return ""


def is_frame(x: Any) -> bool:
    return bool(library_of(x)) and hasattr(x, "columns")


def table_of(x: Any, names: Sequence[Hashable] | None = None) -> Table:
    """One sequence, or several joined end to end. `names` picks the columns of a frame."""
    if isinstance(x, str):
        if x.isascii():
            return Table(np.frombuffer(x.encode("ascii"), np.uint8), is_text=True)
        return Table(np.frombuffer(x.encode("utf-32-le", "surrogatepass"), "<i4"), is_text=True)
    if is_frame(x):
        return _table_of_frame(x, names)
    array = array_of(x)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"a sequence has shape (steps,) or (steps, features), not {array.shape}. "
            "Pass many sequences as a list of arrays, or joined end to end with lengths="
        )
    return Table(array)


def array_of(x: Any) -> Array:
    """Any one-dimensional container, or rows of them. Missing entries become NaN or None."""
    if isinstance(x, bytes | bytearray):
        return np.frombuffer(x, np.uint8)
    if library_of(x):
        return _array_of_series(x)
    if isinstance(x, list | tuple):
        return _array_of_list(x)
    array = np.asarray(x)
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"expected an array, list, Series or DataFrame, not {type(x).__name__}")
    if type(x).__name__ == "MaskedArray":
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(x), gap, array)
    return array


def _array_of_list(items: Sequence[Any]) -> Array:
    if items and isinstance(items[0], str):
        return object_array(items)
    try:
        array = np.array(items)
    except ValueError:
        raise ValueError(
            "the list's rows differ in length. A list of lists of numbers is read as the rows "
            "of one sequence; pass many sequences as a list of arrays"
        ) from None
    # NumPy turns numbers among text into text.
    return np.array(items, dtype=object) if array.dtype.kind in "US" else array


def _array_of_series(series: Any) -> Array:
    dtype = series.dtype
    if library_of(series) == "polars" or isinstance(dtype, np.dtype):
        return series.to_numpy()
    if dtype.kind in "biuf":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(series, dtype=object)


def _table_of_frame(frame: Any, names: Sequence[Hashable] | None) -> Table:
    if names is not None:
        return Table([column_of(frame, name) for name in names])
    if not len(frame.columns):
        raise ValueError("the table has no columns of observations")
    if library_of(frame) == "polars":
        return Table([_array_of_series(column) for column in frame.get_columns()])
    if all(dtype == np.float64 for dtype in frame.dtypes):
        return Table(frame.to_numpy())
    return Table([_array_of_series(column) for _, column in frame.items()])


def column_of(frame: Any, name: Hashable) -> Array:
    count = list(frame.columns).count(name)
    if count != 1:
        raise ValueError(f"the table has {count} columns named {name!r}: {list(frame.columns)}")
    return _array_of_series(frame[name])


def join_tables(tables: list[Table]) -> Table:
    first = tables[0]
    for number, table in enumerate(tables):
        if table.n_features != first.n_features:
            raise ValueError(
                f"sequence {number} has {table.n_features} feature(s) a step, "
                f"but sequence 0 has {first.n_features}"
            )
    columns = [_join([table.column(k) for table in tables]) for k in range(first.n_features)]
    return Table(columns if first.has_feature_axis else columns[0])


def _join(arrays: list[Array]) -> Array:
    mixed = len({array.dtype.kind in "biuf" for array in arrays}) > 1
    return np.concatenate(arrays, dtype=object if mixed else None)

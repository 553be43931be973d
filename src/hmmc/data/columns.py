"""Any one-dimensional container as a column: an array, or codes for a few distinct values."""

import sys
from collections.abc import Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from hmmc._native.containers import array_of_numbers, floats_of_objects
from hmmc._native.numbering import number_by_bits, number_objects, number_text
from hmmc._native.rows import move_rows
from hmmc.arrays import Array, object_array
from hmmc.errors import BadRowError

KERNEL_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "u1"]))
FEW_ROWS = 1024  # Up to so many, calls into pandas or polars cost more than the rows do.


class Coded:
    """The column `values[codes]`. Some values may be unused, unless it comes from `numbered`."""

    __slots__ = ("codes", "is_in_order", "values")
    ndim = 1

    def __init__(self, codes: Array, values: Array, is_in_order: bool = False) -> None:
        self.codes, self.values, self.is_in_order = codes, values, is_in_order

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: Array | slice) -> Coded:
        return Coded(self.codes[which], self.values)


type Column = Array | Coded


def spelled_out(column: Column) -> Array:
    return column.values.take(column.codes) if isinstance(column, Coded) else column


def reordered(array: Array, order: Array, undoes: bool = False) -> Array:
    """`array[order]` for a permutation, several times faster; or the array that this came from."""
    moved = np.empty_like(array)
    if array.dtype.kind not in "biuf" or not array.size:
        moved[order if undoes else ...] = array if undoes else array[order]
    elif array.ndim == 1 or array.strides[1] == moved.strides[1] == array.itemsize:
        move_rows(array, order, moved, undoes)
    else:
        for source, target in zip(array.T, moved.T, strict=True):
            move_rows(source, order, target, undoes)
    return moved


def numbered(column: Column) -> Coded:
    """With int32 codes and each value once, as it first appears. The values must be hashable."""
    if isinstance(column, Coded):
        if column.is_in_order:
            return column
        codes, firsts = number_by_bits(column.codes)
        return Coded(codes, column.values[column.codes[firsts]], True)
    kind = column.dtype.kind
    if kind in "biuUSmM" or (kind == "f" and column.itemsize <= 8):
        # Equal values must have equal bits, which -0.0 has not. Dates have no buffer.
        bits = column + 0 if kind == "f" else column.view(np.int64) if kind in "mM" else column
        codes, firsts = number_by_bits(bits)
        return Coded(codes, column[firsts], True)
    return _numbered_objects([column.astype(object, copy=False)], len(column))


def _numbered_objects(parts: list[Any], n_rows: int) -> Coded:
    codes, values = number_objects(parts, n_rows)
    return Coded(codes, object_array(values), True)


def is_missing(item: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if item is None or (pandas and item is pandas.NA):
        return True
    return isinstance(item, float | np.floating) and bool(item != item)


def may_be_rounded(array: Array) -> bool:
    """Whether these are floats in the range where two 64-bit ids or symbols can become one."""
    if array.dtype != np.float64:
        return False
    sizes = np.abs(array)
    return bool(((sizes >= 2.0**53) & (sizes <= 2.0**64)).any())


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
    items = array.reshape(-1)
    numbers, others = floats_of_objects(items)
    for place in others:
        item = items[place]
        is_real = isinstance(item, Real | np.bool_)
        if is_missing(item):
            numbers[place] = np.nan
        elif isinstance(item, float | np.floating) or (is_real and abs(item) < 1e308):
            numbers[place] = item
        else:
            raise BadRowError(place * len(array) // array.size, f"{item!r} is not a real number")
    return numbers.reshape(array.shape)


def library_of(x: Any) -> str:
    """Such as "pandas" or "polars", found without importing either."""
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(x, (module.Series, module.DataFrame)):
            return name
    return ""


def is_frame(x: Any) -> bool:
    library = library_of(x)
    return bool(library) and isinstance(x, sys.modules[library].DataFrame)


def array_of(x: Any) -> Array:
    """Like `read_column`, but always an array."""
    return spelled_out(read_column(x))


def read_column(x: Any) -> Column:
    """Any one-dimensional container, or rows of them. Missing entries become NaN or None."""
    if isinstance(x, list | tuple):
        return read_lists([x], len(x))
    if isinstance(x, bytes | bytearray):
        return np.frombuffer(x, np.uint8)
    if library := library_of(x):
        if isinstance(x, sys.modules[library].DataFrame):
            return x.to_numpy()
        return _read_polars(x) if library == "polars" else _read_pandas(x)
    if isinstance(x, Coded):
        return x
    array = np.asarray(x)
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"expected an array, list, Series or DataFrame, not {type(x).__name__}")
    if type(x).__name__ == "MaskedArray":
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        filled = np.where(np.ma.getmaskarray(x), gap, array)
        if array.dtype.kind in "iu" and may_be_rounded(filled):
            return np.where(np.isnan(filled), gap, array.astype(object))
        return filled
    return array


def read_lists(lists: Sequence[Sequence[Any]], n_rows: int) -> Column:
    """Lists of tokens, numbers or rows, end to end."""
    is_text = bool(lists[0]) and isinstance(lists[0][0], str)
    if is_text:
        try:
            return _numbered_objects([p if type(p) is list else list(p) for p in lists], n_rows)
        except TypeError:  # What cannot be a symbol is refused later, where its place is known.
            pass
    items = lists[0] if len(lists) == 1 else list(chain.from_iterable(lists))
    array = object_array(items) if is_text else array_of_numbers(items)
    if array is not None:
        return array
    try:
        array = np.array(items)
    except ValueError:
        raise ValueError(
            "the list's rows differ in length. A list of lists of numbers is read as the rows "
            "of one sequence; pass many sequences as a list of arrays"
        ) from None
    # NumPy turns numbers among text into text, and ints into floats if no one type holds them.
    is_changed = array.dtype.kind in "US" or may_be_rounded(array)
    return np.array(items, dtype=object) if is_changed else array


def _read_pandas(series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return series.to_numpy()
    if dtype.kind in "biuf":
        floats = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if dtype.kind == "f" or not may_be_rounded(floats):
            return floats
        return (series.astype(object) if series.hasnans else series).to_numpy()
    array = series.array
    is_long = len(array) > FEW_ROWS
    if isinstance(dtype, sys.modules["pandas"].CategoricalDtype):
        levels = dtype.categories
        # Given a gap, pandas would turn ints into floats, and mark it among dates as NaT.
        if (is_long and len(levels) <= len(array)) or (levels.dtype.kind != "O" and series.hasnans):
            return Coded(array.codes, _and_none(levels.astype(object)))
    if not is_long:
        return np.asarray(array, dtype=object)
    is_arrow = dtype.type is str and getattr(dtype, "storage", None) == "pyarrow"
    found = _numbered_text(array.__arrow_array__()) if is_arrow else None
    if found is None:
        return np.asarray(series, dtype=object)
    return Coded(found[0], np.asarray(array.take(found[1]), dtype=object), True)


def _read_polars(series: Any) -> Column:
    if series.null_count() and series.dtype.is_integer():
        floats = series.to_numpy()
        return object_array(series.to_list()) if may_be_rounded(floats) else floats
    if len(series) <= FEW_ROWS:
        return series.to_numpy()
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_float() and series.null_count():
        return series.fill_null(np.nan).to_numpy()
    if dtype == polars.Enum and len(dtype.categories) <= len(series):
        codes = series.to_physical()
        codes = codes.cast(polars.Int32).fill_null(-1) if codes.null_count() else codes
        return Coded(codes.to_numpy(), _and_none(dtype.categories.to_numpy()))
    found = _numbered_text(series) if dtype == polars.String else None
    if dtype == polars.Categorical:
        found = number_by_bits(series.to_physical().fill_null(2**32 - 1).to_numpy())
    if found is None:
        return series.to_numpy()
    return Coded(found[0], object_array(series.gather(found[1]).to_list()), True)


def _and_none(categories: Any) -> Array:
    """A missing value has the code -1."""
    return np.append(np.asarray(categories, dtype=object), np.full(1, None))


def _numbered_text(column: Any) -> tuple[Array, list[int]] | None:
    export = getattr(column, "__arrow_c_stream__", None)
    return number_text(export(), len(column)) if export else None

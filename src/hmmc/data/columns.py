"""Any one-dimensional container as a column: an array, or codes for a few distinct values."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from numbers import Real
from typing import Any
lazy from decimal import Decimal

import numpy as np

from hmmc._native.containers import array_of_numbers, floats_of_objects
from hmmc._native.numbering import number_by_bits, number_objects, number_text
from hmmc._native.rows import move_rows
from hmmc.arrays import Array, Floats, object_array
from hmmc.errors import BadRowError

# An equal type, such as one that spells out its byte order, is viewed as the usual one.
KERNEL_TYPES = {kind: kind for kind in map(np.dtype, ["f8", "f4", "i8", "i4", "u1"])}
# Each library's classes of columns and of tables.
CONTAINERS = {
    "pandas": (("Series",), ("DataFrame",)),
    "polars": (("Series",), ("DataFrame",)),
    "pyarrow": (("Array", "ChunkedArray"), ("Table", "RecordBatch")),
}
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
    if kind == "f" and column.itemsize > 8:  # A long double has padding, with any bits.
        column = column.astype(np.float64)
    if kind in "biufUSmM":
        # Equal values must have equal bits, which -0.0 has not. Dates have no buffer.
        bits = column + 0 if kind == "f" else column.view(np.int64) if kind in "mM" else column
        codes, firsts = number_by_bits(bits)
        return Coded(codes, column[firsts], True)
    return _numbered_objects([column.astype(object, copy=False)], len(column))


def _numbered_objects(parts: list[Any], n_rows: int) -> Coded:
    try:
        codes, values = number_objects(parts, n_rows)
    except TypeError:  # A masked entry has no hash.
        codes, values = number_objects([list(map(plain_item, part)) for part in parts], n_rows)
    return Coded(codes, object_array(values), True)


def is_missing(item: Any) -> bool:
    if isinstance(item, str | int):
        return False
    if isinstance(item, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(item != item)
    pandas = sys.modules.get("pandas")
    if plain_item(item) is None or (pandas and (item is pandas.NA or item is pandas.NaT)):
        return True
    return isinstance(item, Decimal) and item.is_nan()


def is_masked(x: Any) -> bool:
    module = sys.modules.get("numpy.ma")
    return module is not None and isinstance(x, module.MaskedArray)


def plain_item(item: Any) -> Any:
    """A masked or Arrow value, or a row of them, as Python's own. Anything else is itself."""
    if is_masked(item):
        return item.tolist()
    return item.as_py() if hasattr(item, "as_py") else item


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
            return array.view(KERNEL_TYPES[array.dtype])
        with np.errstate(over="ignore"):
            return array.astype(np.int32 if kind != "f" and size <= 2 else np.float64)
    if kind != "O":
        raise TypeError(f"the observations must be real numbers, not {array.dtype}")
    items = array.reshape(-1)
    numbers, others = floats_of_objects(items)
    for place in others:
        item = plain_item(items[place])
        is_real = isinstance(item, Real | np.bool_ | Decimal)
        if is_missing(item):
            numbers[place] = np.nan
        elif isinstance(item, float | np.floating) or (is_real and abs(item) < 1e308):
            numbers[place] = item
        else:
            raise BadRowError(place * len(array) // array.size, f"{item!r} is not a real number")
    return numbers.reshape(array.shape)


def floats_in(x: Any) -> Floats:
    """Numbers in any container, as doubles in C order, with NaN for what is missing."""
    is_one = not (library_of(x) or isinstance(x, list | tuple) or np.ndim(x))
    array = object_array([np.asanyarray(x).tolist()]).reshape(()) if is_one else array_of(x)
    try:
        numbers = as_numbers(np.atleast_1d(array)) if array.size else array
    except BadRowError as error:
        raise ValueError(f"row {error.row}: {error.problem}") from None
    return np.ascontiguousarray(numbers, np.float64).reshape(array.shape)


def library_of(x: Any) -> str:
    """The library of a column or a table, such as "pandas", found without importing any."""
    return _container_of(type(x))[0]  # type: ignore[arg-type]


def is_frame(x: Any) -> bool:
    """Whether it is a table whose columns have names. A structured array is one."""
    if isinstance(x, np.ndarray):
        return x.dtype.names is not None
    return _container_of(type(x))[1]  # type: ignore[arg-type]


@lru_cache(256)
def _container_of(kind: type) -> tuple[str, bool]:
    for library, (columns, tables) in CONTAINERS.items():
        for name in (*columns, *tables):
            if issubclass(kind, getattr(sys.modules.get(library), name, ())):
                return library, name in tables
    return "", False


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
        if is_frame(x):
            return _read_frame(x, library)
        return {"pandas": _read_pandas, "polars": _read_polars, "pyarrow": _read_arrow}[library](x)
    if isinstance(x, Coded):
        return x
    array = np.asarray(x)
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"expected an array, list, Series or DataFrame, not {type(x).__name__}")
    if is_masked(x):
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
    if _has_wrapped_items(items):
        items = [
            list(map(plain_item, item)) if isinstance(item, list | tuple) else plain_item(item)
            for item in items
        ]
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


def _read_frame(frame: Any, library: str) -> Array:
    columns = (own for _, own in frame.items()) if library == "pandas" else None
    arrays = list(map(array_of, columns or (frame if library == "polars" else frame.columns)))
    return np.column_stack(arrays) if arrays else np.empty((len(frame), 0))


def _has_wrapped_items(items: Sequence[Any]) -> bool:
    """Whether `plain_item` would change any item, or any in a row."""
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(items)))
    return any(hasattr(kind, "as_py") or hasattr(kind, "mask") for kind in kinds)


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
    if isinstance(dtype, sys.modules["pandas"].ArrowDtype):
        return _read_arrow(array.__arrow_array__())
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
    if type(series.dtype).__name__ in ("Int128", "UInt128"):  # NumPy has no such type.
        short = series.cast(sys.modules["polars"].Int64, strict=False)
        if short.null_count() > series.null_count():
            return object_array(series.to_list())
        series = short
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


def _read_arrow(column: Any) -> Column:
    arrow = sys.modules["pyarrow"]
    kinds, kind = arrow.types, column.type
    column = arrow.chunked_array([column]) if isinstance(column, arrow.Array) else column
    if kinds.is_dictionary(kind):
        return _read_dictionaries(column.chunks)
    if found := _numbered_text(column):
        return Coded(found[0], object_array([column[row].as_py() for row in found[1]]), True)
    if kinds.is_primitive(kind):
        array = column.to_numpy()
        if not (kinds.is_integer(kind) and may_be_rounded(array)):
            return array
    return read_lists([column.to_pylist()], len(column))


def _read_dictionaries(chunks: list[Any]) -> Coded:
    """Each chunk may have a dictionary of its own, and either it or a row may hold a null."""
    numbers: dict[Any, int] = {None: 0}
    codes = [np.empty(0, np.int32)]
    for chunk in chunks:
        own = [numbers.setdefault(value, len(numbers)) for value in chunk.dictionary.to_pylist()]
        places = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        codes.append(np.array([*own, 0], np.int32)[places])
    return Coded(np.concatenate(codes), object_array(numbers))


def declared_levels(x: Any) -> dict[int, list[Any]]:
    """The levels of each column whose type is categorical; none listed if they have no order."""
    match library_of(x):
        case "pandas":
            kinds = x.dtypes if x.ndim == 2 else [x.dtype]
        case "polars":
            kinds = x.dtypes if is_frame(x) else [x.dtype]
        case "pyarrow":
            kinds = x.schema.types if is_frame(x) else [x.type]
        case _:
            kinds = [getattr(x, "dtype", None)]
    found = {}
    for place, kind in enumerate(kinds):
        name = type(getattr(kind, "pyarrow_dtype", kind)).__name__
        if name in ("CategoricalDtype", "Enum"):
            found[place] = kind.categories.to_list()
        elif name == "DictionaryType":
            found[place] = []
    return found


def _and_none(categories: Any) -> Array:
    """A missing value has the code -1."""
    return np.append(np.asarray(categories, dtype=object), np.full(1, None))


def _numbered_text(column: Any) -> tuple[Array, list[int]] | None:
    export = getattr(column, "__arrow_c_stream__", None)
    return number_text(export(), len(column)) if export else None

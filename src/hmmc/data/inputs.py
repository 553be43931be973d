"""Covariates: a row for each step, beside the observations.

A part of a model lists the `columns` that it reads. Each is a name or a position, or for a
categorical input the triple (name or position, level, reference level): 1 where the input has
that level, and else 0. So the levels are saved with the part, and new data is coded the same.
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats, object_array
from hmmc.data.columns import (
    Column,
    array_of,
    declared_levels,
    is_frame,
    is_missing,
    library_of,
    numbered,
    plain_item,
)
from hmmc.data.layout import lay_out
from hmmc.data.names import labelled_items, names_of
from hmmc.data.sequences import Sequences
from hmmc.data.table import Table, join_tables
from hmmc.data.times import as_times
from hmmc.errors import BadRowError

MOST_INPUTS = 512
type Columns = tuple[Any, ...] | None


class Inputs(NamedTuple):
    """A table of covariates, with its columns' names if it has any."""

    table: Table
    names: list[Any] | None
    declared: dict[int, list[Any]] | None = None  # The levels of each column of a categorical type.

    def bound(self, columns: Columns) -> tuple[Columns, int]:
        """What a template will read, given its own `columns` or None for all, and how many.

        A categorical input gives a column for each level that occurs, but for the first.
        """
        sources = columns or self.labels or tuple(range(self.table.n_features))
        found: list[Any] = []
        for source in () if columns == () else sources:
            levels = (
                None if isinstance(source, tuple) else self._levels(self._place(source, sources))
            )
            found += [(source, level, levels[0]) for level in levels[1:]] if levels else [source]
            if len(found) > MOST_INPUTS:
                raise ValueError(
                    f"the input {source!r} is beyond the limit of {MOST_INPUTS} columns, in which "
                    "each level of a category or of text counts as one"
                )
        is_all = columns is None and found == list(range(self.table.n_features))
        return None if is_all else tuple(found), len(found)

    def read(self, columns: Columns, width: int | None, needed: Array) -> Floats:
        """(T, P): these columns, or else all. NaN in the rows that are not `needed`."""
        table = self.table
        if columns is not None:
            table = Table(self._columns(columns, needed))
        if width not in (None, table.n_features):
            raise ValueError(f"inputs has {table.n_features} column(s), but {width} are needed")
        try:
            values = table.numbers().astype(np.float64).reshape(len(table), -1)
        except TypeError:
            raise TypeError("inputs must be real numbers") from None
        if not np.isfinite(values).all() and (bad := needed & ~np.isfinite(values).all(1)).any():
            row = int(bad.argmax())
            place = int(np.isfinite(values[row]).argmin())
            name, value = (columns or self.names or range(place + 1))[place], values[row, place]
            raise BadRowError(
                row, f"its inputs must be present and finite, but column {name!r} is {value}"
            )
        values[~needed] = np.nan
        return values

    def column(self, source: str | int) -> Array:
        """One column as it is, by name or position. Dates are `datetime64`, in UTC."""
        return as_times(self.table.column(self._place(source, (source,))))

    def _columns(self, columns: tuple[Any, ...], needed: Array) -> list[Column]:
        sources = tuple(dict.fromkeys(own[0] if isinstance(own, tuple) else own for own in columns))
        levels: dict[Any, dict[Hashable, int]] = {}
        for source, level, reference in (own for own in columns if isinstance(own, tuple)):
            known = levels.setdefault(source, {})
            known.setdefault(reference, len(known))
            known.setdefault(level, len(known))
        stored = {source: self.table.stored(self._place(source, sources)) for source in sources}
        codes = {name: _codes(name, stored[name], known, needed) for name, known in levels.items()}
        return [
            np.eye(1, len(levels[own[0]]), levels[own[0]][own[1]])[0][codes[own[0]]]
            if isinstance(own, tuple)
            else stored[own]
            for own in columns
        ]

    def _place(self, source: Any, sources: tuple[Any, ...]) -> int:
        width = self.table.n_features
        if isinstance(source, int) and source < width:
            return source
        if isinstance(source, str) and self.labels is None and width == len(sources):
            return sources.index(source)
        if isinstance(source, str) and (self.names or []).count(source) == 1:
            return (self.names or []).index(source)
        raise ValueError(f"inputs needs one column {source!r}, but has {self.names or width}")

    def _levels(self, place: int) -> list[Hashable] | None:
        """Those that occur, as they were declared or else sorted. None for a column of numbers."""
        column, declared = self.table.stored(place), (self.declared or {}).get(place)
        if declared is None and isinstance(column, np.ndarray) and column.dtype.kind not in "OUST":
            return None
        present = [value for value in numbered(column).values.tolist() if not is_missing(value)]
        if declared is None:
            is_text = [isinstance(value, str | bytes) for value in present]
            if not any(is_text):
                return None
            if not all(is_text):
                name = self.names[place] if self.names else place
                text = present[is_text.index(True)]
                raise ValueError(f"the input {name!r} has text, such as {text!r}, among numbers")
        used = set(map(_level, present))
        first = [level for level in dict.fromkeys(map(_level, declared or ())) if level in used]
        return [*first, *sorted(used.difference(first), key=str)]

    @property
    def labels(self) -> Columns:
        """The names, if all are text: a fitted model then finds its columns in any order."""
        names = self.names or [None]
        return tuple(names) if all(isinstance(name, str) for name in names) else None

    def rows(self, which: Array | slice) -> Inputs:
        return self._replace(table=self.table.rows(which))

    def digest(self) -> Inputs:
        """A few rows, from which `bound` learns as it would from all."""
        rows = [np.zeros(1, np.int64)]
        for place in range(self.table.n_features):
            if self._levels(place):
                rows += np.unique(numbered(self.table.stored(place)).codes, return_index=True)[1:]
        return self.rows(np.unique(np.concatenate(rows)))

    def joined(self, other: Inputs) -> Inputs:
        """The digest of both. Their columns may be in different orders."""
        names, theirs = self.names or [], other.names or []
        if set(names) != set(theirs):
            raise ValueError(f"the inputs are {other.names}, but earlier ones are {self.names}")
        order = [theirs.index(name) for name in names] or range(other.table.n_features)
        table = join_tables([self.table, Table([other.table.stored(place) for place in order])])
        declared = dict(self.declared or {})
        for place, own in enumerate(order):
            if levels := (other.declared or {}).get(own):
                declared[place] = _merged(declared.get(place, levels), levels)
        return Inputs(table, self.names, declared).digest()


def _merged(first: list[Any], second: list[Any]) -> list[Any]:
    """Two tables' levels. Where they differ, neither order counts."""
    return first if first == second else []


def _level(value: Any) -> Hashable:
    """In a form that a file can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if type(value) in (str, int, float, bool) else str(value)


def _codes(name: Any, column: Column, known: dict[Hashable, int], needed: Array) -> Array:
    """Each row's place among the `known` levels."""
    coded = numbered(column)
    values = coded.values.tolist()
    found = np.array([-1 if is_missing(own) else known.get(_level(own), -1) for own in values])
    codes = found[coded.codes]
    if (bad := needed & (codes < 0)).any():
        row = int(bad.argmax())
        value = values[coded.codes[row]]
        raise BadRowError(row, f"its input {name!r} is {value!r}, but must be one of {list(known)}")
    return codes


def read_inputs(inputs: Any, n_rows: int, like: Sequences | None = None) -> Inputs:
    """Any form that observations take, put in the row order of `like`.

    A matrix for each step becomes a row of its entries.
    """
    is_listed = isinstance(inputs, list | tuple) and bool(inputs)
    is_text = is_listed and isinstance(inputs[0], str)
    if isinstance(inputs, str) or (is_text and len(inputs) != n_rows):
        raise TypeError(f"inputs={inputs!r:.80} names columns, but x is not a DataFrame")
    if like:
        like.require_same_order("inputs", inputs)
    first = inputs[0] if is_listed else inputs
    names = names_of(first) if is_frame(first) else None
    is_named = is_listed and names is not None and len(set(names)) == len(names)
    try:
        given = lay_out(_flattened(inputs, n_rows), False, names if is_named else None, None, None)
    except ValueError as error:
        raise ValueError(f"inputs: {error}") from None
    if len(given.table) != n_rows:
        raise ValueError(f"inputs has {len(given.table)} row(s), but there are {n_rows} step(s)")
    order = like.order if like else None
    if given.is_list and like and (order is not None or list(given.bounds) != list(like.bounds)):
        raise ValueError("inputs is a list whose lengths are not those of the sequences")
    table = given.table if order is None else given.table.reordered(order)
    return Inputs(table, names, _declared(inputs if given.is_list else [inputs], names))


def _flattened(inputs: Any, n_rows: int) -> Any:
    if isinstance(inputs, np.ndarray):
        return inputs.reshape(len(inputs), -1) if inputs.ndim == 3 and inputs.size else inputs
    if not (isinstance(inputs, list | tuple) and inputs) or library_of(inputs[0]):
        return inputs
    first = inputs[0]
    if len(inputs) == n_rows and hasattr(first, "__len__") and len(first) > 1:
        with suppress(ValueError):  # An item for each step, so not one for each sequence.
            return _flattened(array_of(inputs), n_rows)
    return [_flattened(own, 0) for own in inputs] if getattr(first, "ndim", 0) == 3 else inputs


def _declared(containers: Iterable[Any], names: list[Any] | None) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for container in containers:
        own = names_of(container) if is_frame(container) else None
        for place, levels in declared_levels(container).items():
            ours = names.index(own[place]) if names and own else place
            found[ours] = _merged(found.get(ours, levels), levels)
    return found


def inputs_of_step(inputs: Any) -> Inputs:
    """One value, a row, a matrix, or a row with labels such as a dict."""
    named = labelled_items(inputs)
    if named is None and not isinstance(inputs, list | tuple) and np.ndim(inputs):
        return Inputs(Table(array_of(inputs).reshape(1, -1)), None)
    if named is None:
        items = np.ravel(np.array(inputs, object)) if isinstance(inputs, list | tuple) else [inputs]
    else:
        items = list(named.values())
    cells = (item[()] if isinstance(item, np.ndarray) else item for item in items)
    table = Table([object_array([plain_item(cell)]) for cell in cells])
    return Inputs(table, None if named is None else list(named))


def read_columns(columns: Any, width: int | None) -> Columns:
    if columns is None:
        return None
    found = tuple(map(_entry, [columns] if np.isscalar(columns) else columns))
    if width not in (None, len(found)):
        raise ValueError(f"columns lists {len(found)}, but the coefficients are for {width}")
    return found


def _entry(column: Any) -> Any:
    if isinstance(column, list | tuple) and len(column) == 3 and np.isscalar(column[0]):
        return _entry(column[0]), _level(column[1]), _level(column[2])
    column = column.item() if isinstance(column, np.generic) else column
    if not (isinstance(column, str) or (type(column) is int and column >= 0)):
        raise ValueError(
            "columns must be names, or positions from 0, or (name, level, reference level), "
            f"not {column!r}"
        )
    return column


def require_inputs(inputs: Inputs | None, who: str) -> Inputs:
    if inputs is None:
        raise ValueError(f"{who} needs inputs=: a row of covariates for each step")
    return inputs


def refuse_unused(inputs: Any, is_used: bool) -> None:
    if inputs is not None and not is_used:
        raise ValueError("inputs= was given, but nothing in this model uses covariates")


class Context(NamedTuple):
    """What a step's row is built from, apart from its observation."""

    inputs: Inputs | None
    steps: Array  # How many steps come before each in its sequence.
    past: Floats | None = None  # (T, lagged features, lags), latest first; None if the rows above.


def context_of(sequences: Sequences) -> Context:
    bounds = sequences.bounds
    steps = np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
    return Context(sequences.inputs, steps)

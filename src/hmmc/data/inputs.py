"""Covariates: a row for each step, beside the observations."""

from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data.columns import is_frame, library_of
from hmmc.data.reading import read_sequences
from hmmc.data.sequences import Sequences
from hmmc.data.table import Table
from hmmc.errors import BadRowError

MOST_INPUTS = 512
type Columns = tuple[Any, ...] | None


class _Numbers:
    takes_tokens, column_names = False, None


class Inputs(NamedTuple):
    """A table of covariates, with its columns' names if it has any."""

    table: Table
    names: list[Any] | None

    def read(self, columns: Columns, width: int | None, needed: Array) -> Floats:
        """(T, P): these columns, or else all. NaN in the rows that are not `needed`."""
        table = self.table
        if columns is not None:
            table = Table([table.column(self._place(column, columns)) for column in columns])
        if width not in (None, table.n_features):
            raise ValueError(f"inputs has {table.n_features} column(s), but {width} are needed")
        try:
            values = table.numbers().astype(np.float64).reshape(len(table), -1)
        except TypeError:
            raise TypeError("inputs must be real numbers") from None
        bad = needed & ~np.isfinite(values).all(axis=1)
        if bad.any():
            row = int(bad.argmax())
            raise BadRowError(row, f"its inputs are {values[row]}, but must be present and finite")
        values[~needed] = np.nan
        return values

    def _place(self, column: Any, columns: tuple[Any, ...]) -> int:
        width = self.table.n_features
        if isinstance(column, int) and column < width:
            return column
        if isinstance(column, str) and self.names is None and width == len(columns):
            return columns.index(column)
        if isinstance(column, str) and (self.names or []).count(column) == 1:
            return (self.names or []).index(column)
        raise ValueError(f"inputs needs one column {column!r}, but has {self.names or width}")

    @property
    def labels(self) -> Columns:
        """The names, if all are text: a fitted model then finds its columns in any order."""
        names = self.names or [None]
        return tuple(names) if all(isinstance(name, str) for name in names) else None


def read_inputs(inputs: Any, n_rows: int, like: Sequences | None = None) -> Inputs:
    """Any form that observations take, put in the row order of `like`."""
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if listed and isinstance(listed[0], str):
        raise TypeError(f"inputs takes numbers, not names: pass a table such as x[{listed[:1]}]")
    if like:
        like.require_same_order("inputs", inputs)
    try:
        given = read_sequences(inputs, _Numbers())
    except ValueError as error:
        raise ValueError(f"inputs: {error}") from None
    if len(given.table) != n_rows:
        raise ValueError(f"inputs has {len(given.table)} row(s), but there are {n_rows} step(s)")
    order = like.order if like else None
    if given.is_list and like and (order is not None or list(given.bounds) != list(like.bounds)):
        raise ValueError("inputs is a list whose lengths are not those of the sequences")
    first = inputs[0] if given.is_list else inputs
    names = list(first.columns) if is_frame(first) else None
    return Inputs(given.table if order is None else given.table.reordered(order), names)


def inputs_of_step(inputs: Any) -> Inputs:
    """A number, a row, a dict or a pandas row."""
    if isinstance(inputs, dict) or library_of(inputs) == "pandas":
        named = dict(inputs)
        return read_inputs([list(named.values())], 1)._replace(names=list(named))
    return read_inputs(np.array(inputs).reshape(1, -1), 1)


def read_columns(columns: Any, width: int | None) -> Columns:
    if columns is None:
        return None
    listed = [columns] if np.isscalar(columns) else columns
    found = tuple(item.item() if isinstance(item, np.generic) else item for item in listed)
    if not all(isinstance(item, str) or (type(item) is int and item >= 0) for item in found):
        raise ValueError(f"columns must be names, or positions from 0, not {columns!r}")
    if width not in (None, len(found)):
        raise ValueError(f"columns lists {len(found)}, but the coefficients are for {width}")
    return found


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

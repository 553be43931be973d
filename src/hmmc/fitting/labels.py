"""Known states. A label is one more observed feature, which only its own state can emit."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats, object_array, state_type
from hmmc.data import Encoded, Sequences
from hmmc.data.columns import (
    Column,
    is_frame,
    is_missing,
    library_of,
    numbered,
    read_column,
    read_lists,
    reordered,
)
from hmmc.data.table import column_of
from hmmc.emissions import Emissions
from hmmc.emissions.alphabet import in_order
from hmmc.emissions.base import Factor

MOST_IN_ONE_DIGIT = 256  # Beyond so many states, labels are written in base 4: nothing is N x N.
type Names = tuple[Hashable, ...] | None


def _digits(labels: Array, n_states: int) -> list[Array]:
    if n_states <= MOST_IN_ONE_DIGIT:
        return [labels]
    return [labels // 2**bit % 4 for bit in range(0, (n_states - 1).bit_length(), 2)]


@lru_cache(1)
def digit_tables(n_states: int) -> list[Floats]:
    """For each digit of a label, the probability, 0 or 1, of each value in each state."""
    return [np.eye(digit.max() + 1)[digit] for digit in _digits(np.arange(n_states), n_states)]


def with_labels(encoded: Encoded, labels: Array, n_states: int) -> Encoded:
    """The observations and then the labels' digits, in single precision if that loses nothing."""
    values, byte_values = encoded
    kind, digits = values.dtype.kind, _digits(labels, n_states)
    is_short = values.itemsize == 1 or (kind == "i" and 0 <= values.min() <= values.max() < 2**24)
    if byte_values is not None:
        is_short = np.array_equal(byte_values.astype(np.float32), byte_values, equal_nan=True)
    precision = np.float32 if is_short or values.dtype == np.float32 else np.float64
    width = values.size // len(values)
    joined = np.empty((len(values), width + len(digits)), precision, order="F")
    features = values if byte_values is None else byte_values.astype(precision)[values]
    joined[:, :width] = features.reshape(len(values), width)
    for column, digit in enumerate(digits, width):
        joined[:, column] = digit
    return joined, None


def known_path(labels: Array | None, n_states: int) -> Array | None:
    """The labels as states, if every one is known."""
    if labels is None or np.isnan(labels.max()):
        return None
    return labels.astype(state_type(n_states))


class Labelled(Emissions):
    """Other emissions, joined to the labels that `with_labels` puts after their features."""

    def __init__(self, inner: Emissions, n_states: int, is_flat: bool) -> None:
        self.inner, self.n_states, self.is_flat = inner, n_states, is_flat
        self.tables = digit_tables(n_states)

    def _factors(self, n_columns: int) -> list[Factor] | None:
        own = self.inner._factors(n_columns)
        return own and own + [Factor("categorical", 1, table) for table in self.tables]

    def _own(self, x: Floats) -> tuple[Floats, Any]:
        """The features of the rows that have any, and which rows those are."""
        own = x[:, : -len(self.tables)]
        seen = ~np.isnan(own).all(axis=1)
        rows: Any = slice(None) if seen.all() else seen
        return np.array(own[rows, 0] if self.is_flat else own[rows], order="C"), rows

    def log_density(self, x: Floats) -> Floats:
        own, seen = self._own(x)
        scores = np.zeros((len(x), len(self.tables[0])))
        if len(own):
            scores[seen] = self.inner.log_density(own)
        for table, digits in zip(self.tables, x.T[-len(self.tables) :], strict=True):
            logs = np.where(np.vstack([table.T, np.ones(len(table))]), 0, -np.inf)
            scores += logs.take(np.nan_to_num(digits, nan=-1).astype(np.intp), axis=0)
        return scores

    def statistics(self, x: Floats, weights: Floats) -> Floats:
        own, seen = self._own(x)
        return self.inner.statistics(own, weights[seen])


def read_labels(
    labels: Any, sequences: Sequences, n_states: int | None, names: Names, is_open: bool
) -> tuple[Array, int, Names]:
    """Each row's state or NaN, in single precision, with the number and names of the states.

    If `is_open`, the labels say what the states are. Otherwise they must be among the given ones.
    """
    found, places = _distinct(_in_rows(labels, sequences))
    if sequences.order is not None:
        places = reordered(places, sequences.order)
    known = [label for label in found if not is_missing(label)]
    if is_open:
        n_states, names = states_of(known, n_states)
    assert n_states is not None
    numbers: dict[Hashable, int] = {name: number for number, name in enumerate(names or ())}
    if not all(label in numbers for label in known) and not any(map(_is_index, numbers)):
        numbers = {k: int(k) for k in known if _is_index(k) and k < n_states} | numbers
    for place, label in enumerate(found):
        if not is_missing(label) and label not in numbers:
            raise ValueError(
                f"the label {label!r} (row {_input_row(places == place, sequences)}) is not one of "
                f"the {n_states} states. None marks an unknown state"
            )
    codes = np.array(
        [np.nan if is_missing(label) else numbers[label] for label in found], np.float32
    )
    return codes[places], n_states, names


def split_labels(x: Any, labels: Any) -> tuple[Any, Any]:
    """Takes the labels out of a table, if they are named as a column of it."""
    if not (isinstance(labels, str) and is_frame(x)):
        return x, labels
    column = column_of(x, labels)
    return x.drop(labels) if library_of(x) == "polars" else x.drop(columns=labels), column


def known_labels(labels: Any, sequences: Sequences) -> list[Hashable]:
    return [label for label in _distinct(_in_rows(labels, sequences))[0] if not is_missing(label)]


def _distinct(rows: Column) -> tuple[list[Any], Array]:
    """The different labels, and each row's place among them."""
    try:
        coded = numbered(rows)
    except TypeError:
        raise TypeError("labels must be names or numbers of states, one a step") from None
    found = coded.values.tolist()
    return [k.item() if isinstance(k, np.generic) else k for k in found], coded.codes


def _input_row(which: Array, sequences: Sequences) -> int:
    return int(np.argmax(which) if sequences.order is None else sequences.order[which].min())


def _is_index(label: Any) -> bool:
    return isinstance(label, Real) and not label < 0 and label % 1 == 0


def states_of(known: list[Any], n_states: int | None) -> tuple[int, Names]:
    """Whole numbers that can be indices are; other labels are names, in sorted order."""
    if not known and n_states is None:
        raise ValueError("every label is unknown, so n_states= is needed")
    count = len(known) if n_states is None else n_states
    if all(_is_index(label) and label < count for label in known):
        return count, None
    if -1 in known:
        raise ValueError("a label is -1: mark an unknown state with None or NaN, or use names")
    if count < len(known):
        raise ValueError(f"there are {len(known)} different labels, but n_states is {count}")
    return count, (*in_order(known), *(f"unlabelled {k}" for k in range(count - len(known))))


def _in_rows(labels: Any, sequences: Sequences) -> Column:
    """In the order of the input."""
    sequences.require_same_order("labels", labels)
    is_nested = (
        sequences.lengths is not None
        and isinstance(labels, list | tuple)
        and len(labels) == len(sequences.lengths)
        and all(hasattr(part, "__len__") for part in labels)
        and (len(labels) < len(sequences.table) or not isinstance(labels[0], str))
    )
    if is_nested and sequences.order is None:
        for number, (part, length) in enumerate(
            zip(labels, np.diff(sequences.bounds), strict=True)
        ):
            if len(part) != length:
                raise ValueError(f"sequence {number} has {length} steps, but {len(part)} labels")
        if all(isinstance(part, np.ndarray) and part.dtype.kind in "iuf" for part in labels):
            labels = np.concatenate(labels)
        elif isinstance(labels[0], list) and isinstance(labels[0][0], str):
            labels = read_lists(labels, len(sequences.table))
        else:
            labels = object_array(list(chain.from_iterable(labels)))
    rows = read_column(list(labels) if isinstance(labels, str) else labels)
    if rows.shape != (len(sequences.table),):
        raise ValueError(
            f"labels has shape {rows.shape}, but needs one for each of {len(sequences.table)} steps"
        )
    return rows

"""Known states, which the kernels take as a mask on the scores."""

from collections.abc import Hashable, Sequence, Set
from copy import copy
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc.arrays import Array, object_array, state_type
from hmmc.data import Sequences
from hmmc.data.columns import (
    Column,
    array_of,
    is_missing,
    numbered,
    plain_item,
    read_column,
    read_lists,
    reordered,
    spelled_out,
)
from hmmc.data.names import Names
from hmmc.emissions.alphabet import in_order
from hmmc.results import Path

UNKNOWN = -1
MOST_IN_SETS = 2**31  # Different sets, times the states.


class Labels:
    """For each row: its state, `UNKNOWN`, or `n_states + k` for any state in row k of `sets`."""

    def __init__(self, codes: Array, n_states: int, sets: NDArray[np.uint8] | None = None) -> None:
        self.codes = np.ascontiguousarray(codes, np.int32)
        self.n_states, self.sets = n_states, sets

    @cached_property
    def path(self) -> Array | None:
        """The states, if every one is known."""
        if self.codes.min() < 0 or self.codes.max() >= self.n_states:
            return None
        return self.codes.astype(state_type(self.n_states))

    def rows(self, which: Array | slice) -> Labels:
        return Labels(self.codes[which], self.n_states, self.sets)

    def allowed(self) -> Array:
        """(T, N): which states each row may be in."""
        masks = self.codes[:, None] == np.arange(self.n_states)
        masks[self.codes == UNKNOWN] = True
        if self.sets is not None:
            is_set = self.codes >= self.n_states
            masks[is_set] = self.sets[self.codes[is_set] - self.n_states]
        return np.asarray(masks)

    def as_floats(self) -> Array:
        """The states, with NaN where there is no one state."""
        is_one = (self.codes >= 0) & (self.codes < self.n_states)
        return np.where(is_one, self.codes, np.nan).astype(np.float32)

    @classmethod
    def joined(cls, parts: Sequence[Labels]) -> Labels:
        """End to end."""
        n, codes, sets = parts[0].n_states, [], list[Array]()
        for part in parts:
            codes.append(part.codes + sum(map(len, sets)) * (part.codes >= n))
            sets += [] if part.sets is None else [part.sets]
        return cls(np.concatenate(codes), n, np.concatenate(sets) if sets else None)


def labelled(sequences: Sequences, labels: Labels | None) -> Sequences:
    """The same sequences with these labels, or with none. Every algorithm holds to them."""
    if labels is sequences.known:
        return sequences
    other = copy(sequences)
    other.known = labels
    return other


def read_labels(
    labels: Any, sequences: Sequences, n_states: int | None, names: Names, is_open: bool
) -> tuple[Labels, int, Names]:
    """The labels in our row order, with the number and names of the states.

    If `is_open`, the labels say what the states are. Otherwise they must be among the given ones.
    """
    found, places = _distinct(_in_rows(labels, sequences))
    if sequences.order is not None:
        places = reordered(places, sequences.order)
    known = _members(found)
    if is_open:
        n_states, names = states_of(known, n_states)
    assert n_states is not None
    numbers: dict[Hashable, int] = {name: number for number, name in enumerate(names or ())}
    if not all(label in numbers for label in known) and not any(map(_is_index, numbers)):
        numbers = {k: int(k) for k in known if _is_index(k) and k < n_states} | numbers
    codes, sets = np.full(len(found), UNKNOWN, np.int32), list[list[int]]()
    for place, label in enumerate(found):
        members = _members([label])
        if strangers := [member for member in members if member not in numbers]:
            raise ValueError(
                f"the label {strangers[0]!r} (row {_input_row(places == place, sequences)}) is not "
                f"one of the {n_states} states. None marks an unknown state"
            )
        if len(members) == 1:
            codes[place] = numbers[members[0]]
        elif members:
            codes[place] = n_states + len(sets)
            sets.append([numbers[member] for member in members])
        elif not is_missing(label):
            raise ValueError(
                f"the label of row {_input_row(places == place, sequences)} is a set with no "
                "state in it. None marks an unknown state"
            )
    return Labels(codes[places], n_states, _as_masks(sets, n_states)), n_states, names


def _as_masks(sets: list[list[int]], n_states: int) -> NDArray[np.uint8] | None:
    if len(sets) * n_states > MOST_IN_SETS:
        raise ValueError(
            f"{len(sets):,} different sets of labels over {n_states:,} states are beyond the "
            f"limit of {MOST_IN_SETS:,} for their product"
        )
    masks = np.zeros((len(sets), n_states), np.uint8)
    for mask, members in zip(masks, sets, strict=True):
        mask[members] = 1
    return masks if sets else None


def known_labels(labels: Any, sequences: Sequences) -> list[Hashable]:
    """The different states that the labels name."""
    return _members(_distinct(_in_rows(labels, sequences))[0])


def _members(labels: list[Any]) -> list[Any]:
    each = (label if isinstance(label, frozenset) else [label] for label in labels)
    return [k for k in dict.fromkeys(map(plain_item, chain(*each))) if not is_missing(k)]


def _distinct(rows: Column) -> tuple[list[Any], Array]:
    """The different labels, and each row's place among them."""
    try:
        try:
            coded = numbered(rows)
        except TypeError:  # Sets, or a table's column of lists, cannot be hashed as they are.
            coded = numbered(object_array(list(map(_frozen, spelled_out(rows)))))
    except TypeError:
        raise TypeError("labels must be names or numbers of states, or sets of them") from None
    return coded.values.tolist(), coded.codes


def _frozen(label: Any) -> Any:
    return frozenset(label) if isinstance(label, Set | list | np.ndarray) else label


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
    labels = labels.labels if isinstance(labels, Path) else labels
    sequences.require_same_order("labels", labels)
    is_nested = (
        sequences.lengths is not None
        and isinstance(labels, list | tuple)
        and len(labels) == len(sequences.lengths)
        and all(hasattr(part, "__len__") and not isinstance(part, Set) for part in labels)
        and (len(labels) < len(sequences.table) or not isinstance(labels[0], str))
    )
    if is_nested and sequences.order is None:
        for number, (part, length) in enumerate(
            zip(labels, np.diff(sequences.bounds), strict=True)
        ):
            if len(part) != length:
                raise ValueError(f"sequence {number} has {length} steps, but {len(part)} labels")
        if all(isinstance(part, np.ndarray) and part.dtype.kind in "iuf" for part in labels):
            labels = np.concatenate([array_of(part) for part in labels])
        elif isinstance(labels[0], list) and isinstance(labels[0][0], str):
            labels = read_lists(labels, len(sequences.table))
        else:
            labels = object_array(list(chain.from_iterable(map(_items, labels))))
    rows = read_column(list(labels) if isinstance(labels, str) else labels)
    if rows.shape != (len(sequences.table),):
        raise ValueError(
            f"labels has shape {rows.shape}, but needs one for each of {len(sequences.table)} steps"
        )
    return rows


def _items(part: Any) -> Any:
    return array_of(part) if isinstance(part, np.ndarray) else part

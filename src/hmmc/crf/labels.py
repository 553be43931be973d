"""Reads a label for each token: a state, a set of states, or None for any."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, object_array
from hmmc.data import BadRowError, Sequences
from hmmc.data.columns import array_of, is_missing, numbered
from hmmc.emissions.alphabet import in_order


class Labels(NamedTuple):
    """`codes` has a state, -1 for any, or the number of states plus a row of `sets`."""

    codes: Array
    sets: Array
    states: tuple[Hashable, ...]

    @property
    def allowed(self) -> Array:
        """For each code, which states it allows."""
        n = len(self.states)
        return np.vstack([np.eye(n, dtype=bool), self.sets > 0, np.ones(n, bool)])


def read_labels(sequences: Sequences, states: Sequence[Hashable] | None = None) -> Labels:
    """Those of `sequences`. Without `states`, they are all that the labels name, sorted."""
    rows = _in_rows(sequences.labels, sequences)
    try:
        coded = numbered(rows)
    except TypeError:
        frozen = [frozenset(label) if isinstance(label, set) else label for label in rows]
        try:
            coded = numbered(object_array(frozen))
        except TypeError:
            raise TypeError("each label must be a name, a number, a set of them or None") from None
    found = [_members(label) for label in coded.values.tolist()]
    if states is None:
        states = in_order(dict.fromkeys(chain.from_iterable(own or () for own in found)))
    numbers = {state: number for number, state in enumerate(states)}
    codes = np.full(len(found), -1, np.int32)
    sets: list[list[bool]] = []
    for place, members in enumerate(found):
        if members is None:
            continue
        if not members or not all(state in numbers for state in members):
            problem = f"its label {coded.values[place]!r} is not among the states {list(states)}"
            raise sequences.refusal(BadRowError(int(np.argmax(coded.codes == place)), problem))
        codes[place] = numbers[members[0]] if len(members) == 1 else len(states) + len(sets)
        if len(members) > 1:
            sets.append([state in members for state in states])
    table = np.array(sets, np.uint8).reshape(len(sets), len(states))
    return Labels(codes[coded.codes], table, tuple(states))


def _members(label: Any) -> list[Hashable] | None:
    if is_missing(label):
        return None
    members = sorted(label, key=repr) if isinstance(label, frozenset) else [label]
    return [state.item() if isinstance(state, np.generic) else state for state in members]


def _in_rows(labels: Any, sequences: Sequences) -> Array:
    """A label for each of our rows."""
    sequences.require_same_order("labels", labels)
    n_rows = len(sequences.table)
    if sequences.is_list:
        parts, lengths = list(labels), np.diff(sequences.bounds).tolist()
        if len(parts) != len(lengths):
            raise ValueError(f"there are {len(lengths)} sequences, but labels for {len(parts)}")
        for number, (part, length) in enumerate(zip(parts, lengths, strict=True)):
            if not hasattr(part, "__len__"):
                raise TypeError(f"sequence {number} needs a list of labels, not {part!r}")
            if len(part) != length:
                raise ValueError(f"sequence {number} has {length} tokens, but {len(part)} labels")
        return np.fromiter(chain.from_iterable(parts), object, n_rows)
    rows = object_array(labels) if isinstance(labels, list | tuple | str) else array_of(labels)
    if rows.shape != (n_rows,):
        raise ValueError(f"labels has shape {rows.shape}, but there are {n_rows} tokens")
    return rows if sequences.order is None else rows[sequences.order]

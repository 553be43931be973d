"""A first pass over batches, for what a fit must know of all of them before it starts."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.data import BadRowError, Sequences, Table, read_sequences
from hmmc.data.columns import is_frame
from hmmc.data.inputs import Inputs
from hmmc.data.names import Names
from hmmc.data.reading import names_columns
from hmmc.data.table import join_tables
from hmmc.emissions import Emissions
from hmmc.fitting.batches import Batch, Pieces
from hmmc.fitting.source import read_weights
from hmmc.inference.labels import known_labels, states_of


class Size(NamedTuple):
    n_rows: int
    n_counted: int  # The rows with a weight above 0.
    n_steps: float  # Weighted.
    unit: float  # The largest weight.


class Findings(NamedTuple):
    """Of one batch, or of several in a row."""

    digest: Table  # A few rows, which bind the family as all of them would.
    form: str  # What all batches must have in common.
    sizes: dict[int, Size]  # By the batch's number.
    labels: dict[Hashable, None] | None
    is_weighted: bool
    group_ids: set[Hashable]
    inputs: Inputs | None  # A digest of them.


class Reading(NamedTuple):
    """How a batch is read. `groups`, `labels` and `inputs` name columns."""

    family: Emissions
    groups: Any
    labels: Any
    inputs: Any

    def read(self, item: Any) -> tuple[Sequences, Any, Floats | None] | None:
        """Its sequences, labels and weights, or None if it is empty."""
        batch = item if isinstance(item, Batch) else Batch(item)
        if not hasattr(batch.x, "__len__"):
            raise TypeError(f"a batch holds whole sequences, but this is {batch.x!r}")
        if not len(batch.x):
            return None
        if self.labels is not None and batch.labels is None and not is_frame(batch.x):
            raise TypeError(f"labels={self.labels!r} names a column, but x is not a DataFrame")
        groups, inputs, labels = (
            getattr(self if getattr(batch, name) is None else batch, name)
            for name in ("groups", "inputs", "labels")
        )
        sequences = read_sequences(
            batch.x, self.family, batch.lengths, groups, inputs=inputs, labels=labels
        )
        return sequences, sequences.labels, read_weights(batch.weights, sequences)


class Survey:
    def __init__(
        self,
        pieces: Pieces,
        family: Emissions,
        groups: Any,
        labels: Any,
        inputs: Any,
        **others: Any,
    ) -> None:
        is_name = {"groups": isinstance(groups, str | int), "labels": isinstance(labels, str)}
        is_name["inputs"] = names_columns(inputs)
        for name, value in {"groups": groups, "labels": labels, "inputs": inputs, **others}.items():
            if value is not None and not is_name.get(name):
                raise TypeError(
                    f"{name}= cannot describe all batches at once: give each its own, "
                    f"as hmmc.Batch(x, {name}=...)"
                )
        self.pieces, self.reading = pieces, Reading(family, groups, labels, inputs)
        found = pieces.folded(partial(_examined, self.reading), partial(_joined, family))
        if found is None:
            raise ValueError("there are no observations in any batch")
        self.digest, self.sizes = Sequences(found.digest), found.sizes
        self.digest.inputs = found.inputs
        self.labels, self.is_weighted = found.labels, found.is_weighted

    def states(self, n_states: int | None, names: Names, is_open: bool) -> tuple[int | None, Names]:
        """The number and names of the states, which the labels settle if `is_open`."""
        if self.labels is None or not is_open:
            return n_states, names
        return states_of(list(self.labels), n_states)


def _examined(reading: Reading, number: int, item: Any) -> Findings | None:
    read = reading.read(item)
    if read is None:
        return None
    sequences, labels, weights = read
    table, lengths = sequences.table, np.diff(sequences.bounds)
    each = np.ones(len(lengths)) if weights is None else weights
    size = Size(len(table), int(lengths[each > 0].sum()), float(each @ lengths), float(each.max()))
    try:
        digest = table.rows(reading.family._telling_rows(table))
    except BadRowError as error:
        raise sequences.refusal(error) from None
    ids = None if reading.groups is None else sequences.group_ids
    inputs = sequences.inputs
    return Findings(
        digest,
        _form_of(item.x if isinstance(item, Batch) else item, table, reading)
        + _form_of_inputs(inputs),
        {number: size},
        None if labels is None else dict.fromkeys(known_labels(labels, sequences)),
        weights is not None,
        set(() if ids is None else ids.tolist()),
        inputs and inputs.digest(),
    )


def _form_of(x: Any, table: Table, reading: Reading) -> str:
    first = x[0] if isinstance(x, list | tuple) else x
    if is_frame(first) and reading.family.column_names is None:
        return f"the columns {list(first.columns)}"
    return "text" if table.is_text else f"{table.n_features} feature(s) a step"


def _form_of_inputs(inputs: Inputs | None) -> str:
    if inputs is None:
        return ""
    return (
        f" and the inputs {inputs.names}"
        if inputs.names
        else f" and {inputs.table.n_features} input(s)"
    )


def _joined(family: Emissions, first: Findings, second: Findings) -> Findings:
    """Adds to `first`, or each batch would cost as much as all those before it."""
    place = f"batch {min(second.sizes)}"
    if first.form != second.form:
        raise ValueError(f"{place} has {second.form}, but earlier ones have {first.form}")
    if (first.labels is None) != (second.labels is None):
        raise ValueError(f"{place}: give labels for all batches or none. None is an unknown state")
    if shared := first.group_ids & second.group_ids:
        raise ValueError(
            f"{place} has rows of group {shared.pop()!r}, and so has an earlier one. A batch holds "
            "whole sequences: regroup the data, or let hmmc.dask.fit do so"
        )
    both = Table(join_tables([first.digest, second.digest]).data, first.digest.is_text)
    first.sizes.update(second.sizes)
    first.group_ids.update(second.group_ids)
    return first._replace(
        digest=both.rows(family._telling_rows(both)),
        labels=None if first.labels is None else first.labels | (second.labels or {}),
        inputs=first.inputs.joined(second.inputs) if first.inputs and second.inputs else None,
        is_weighted=first.is_weighted or second.is_weighted,
    )

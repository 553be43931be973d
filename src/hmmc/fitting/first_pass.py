"""A first pass over batches, for what a fit must know of all of them before it starts."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from hmmc.arrays import Floats
from hmmc.data import BadRowError, Sequences, Table, read_sequences, read_weights
from hmmc.data.columns import is_frame
from hmmc.data.inputs import Inputs
from hmmc.data.names import Names
from hmmc.data.reading import names_columns
from hmmc.data.table import join_tables
from hmmc.emissions import Emissions
from hmmc.fitting.batches import Batch, Pieces
from hmmc.inference.labels import known_labels


class Reading(NamedTuple):
    """How a batch is read. `beside` has what `fit` was given for all of them."""

    family: Emissions
    features: Names
    beside: Batch

    def read(self, item: Any) -> tuple[Sequences, Floats | None] | None:
        """Its sequences and their weights, or None if it is empty."""
        own = item if isinstance(item, Batch) else Batch(item)
        if not hasattr(own.x, "__len__"):
            raise TypeError(f"a batch holds whole sequences, but this is {own.x!r}")
        if not len(own.x):
            return None
        if self.beside.labels is not None and own.labels is None and not is_frame(own.x):
            raise TypeError(
                f"labels={self.beside.labels!r} names a column, but x is not a DataFrame"
            )
        pairs = zip(own, self.beside, strict=True)
        return self.read_whole(
            Batch(*(shared if given is None else given for given, shared in pairs))
        )

    def read_whole(self, batch: Batch) -> tuple[Sequences, Floats | None]:
        beside = {"features": self.features, "inputs": batch.inputs, "labels": batch.labels}
        sequences = read_sequences(batch.x, self.family, batch.lengths, batch.groups, **beside)
        return sequences, read_weights(batch.weights, sequences)


class Findings(NamedTuple):
    """Of one batch, or of several in a row."""

    number: int  # Of the first.
    n_rows: int
    digest: Table  # A few rows, which bind the family as all of them would.
    features: Names
    form: str  # What all batches must have in common.
    labels: dict[Hashable, None] | None
    group_ids: set[Hashable]
    inputs: Inputs | None  # A few rows of them.

    def sequences(self) -> Sequences:
        """A stand-in for all of the data, with the same shape, symbols and levels."""
        found = Sequences(self.digest)
        found.inputs, found.features = self.inputs, self.features
        return found


def first_pass(pieces: Pieces, reading: Reading) -> Findings:
    _, _, groups, labels, _, inputs = reading.beside
    is_name = {"groups": isinstance(groups, str | int), "labels": isinstance(labels, str)}
    is_name["inputs"] = names_columns(inputs)
    for name, value in reading.beside._asdict().items():
        if value is not None and not is_name.get(name):
            raise TypeError(
                f"{name}= cannot describe all batches at once: give each its own, "
                f"as hmmc.Batch(x, {name}=...)"
            )
    found = pieces.folded(partial(_examined, reading), partial(_joined, reading.family))
    if found is None:
        raise ValueError("there are no observations in any batch")
    return found


def _examined(reading: Reading, number: int, item: Any) -> Findings | None:
    read = reading.read(item)
    if read is None:
        return None
    sequences, table = read[0], read[0].table
    try:
        digest = table.rows(reading.family._telling_rows(table))
    except BadRowError as error:
        raise sequences.refusal(error) from None
    ids = None if reading.beside.groups is None else sequences.group_ids
    labels = sequences.labels
    return Findings(
        number,
        len(table),
        digest,
        sequences.features,
        _form_of(sequences),
        None if labels is None else dict.fromkeys(known_labels(labels, sequences)),
        set(() if ids is None else ids.tolist()),
        sequences.inputs and sequences.inputs.digest(),
    )


def _form_of(sequences: Sequences) -> str:
    table, inputs = sequences.table, sequences.inputs
    form = "text" if table.is_text else f"{table.n_features} feature(s) a step"
    if sequences.features:
        form = f"the columns {sorted(sequences.features, key=str)}"
    if inputs is None:
        return form
    if inputs.names:
        return f"{form} and the inputs {sorted(inputs.names, key=str)}"
    return f"{form} and {inputs.table.n_features} input(s)"


def _joined(family: Emissions, first: Findings, second: Findings) -> Findings:
    """Adds to `first`, or each batch would cost as much as all those before it."""
    place = f"batch {second.number}"
    if first.form != second.form:
        raise ValueError(f"{place} has {second.form}, but earlier ones have {first.form}")
    if (first.labels is None) != (second.labels is None):
        raise ValueError(f"{place}: give labels for all batches or none. None is an unknown state")
    if shared := first.group_ids & second.group_ids:
        raise ValueError(
            f"{place} has rows of group {shared.pop()!r}, and so has an earlier one. A batch holds "
            "whole sequences: regroup the data, or let hmmc.dask.fit do so"
        )
    rows = second.digest
    if first.features and second.features and first.features != second.features:
        rows = Table([rows.stored(second.features.index(name)) for name in first.features])
    both = Table(join_tables([first.digest, rows]).data, first.digest.is_text)
    first.group_ids.update(second.group_ids)
    return first._replace(
        n_rows=first.n_rows + second.n_rows,
        digest=both.rows(family._telling_rows(both)),
        labels=None if first.labels is None else first.labels | (second.labels or {}),
        inputs=first.inputs and second.inputs and first.inputs.joined(second.inputs),
    )

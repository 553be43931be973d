"""Turns what `fit` was given into a source of counts, and a family that suits the data."""

from typing import Any, NamedTuple

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Floats, whole_number
from hmmc.data import BadRowError, Encoded, Sequences, Table
from hmmc.data.inputs import context_of, refuse_unused
from hmmc.data.names import Names
from hmmc.emissions import Emissions
from hmmc.fitting.batched import Batched
from hmmc.fitting.batches import Batch, pieces_in
from hmmc.fitting.first_pass import Reading, first_pass
from hmmc.fitting.source import InMemory, Observations
from hmmc.fitting.structure import Structure
from hmmc.inference.chain import chain_without_moves, refuse_rows
from hmmc.inference.labels import known_labels, read_labels, states_of
from hmmc.models.base import Model
from hmmc.results import Sample


class Prepared(NamedTuple):
    source: Observations
    emissions: Emissions  # A template now has one state, in the shape of the data.
    table: Table  # All of the observations, or a few rows that have every symbol.


def family_of(model: Any) -> Emissions:
    family = model.emissions if isinstance(model, Model) else model
    if not isinstance(family, Emissions):
        raise TypeError(f"fit takes an HMM, or a template such as hmmc.Gaussian(), not {model!r}")
    return family


def prepare(
    data: Batch,
    model: Model | Emissions,
    n_states: int | None,
    structure: Structure,
    kind: type[InMemory],
    threads: int | None,
) -> Prepared:
    """Reads the data, in memory or by a first pass over batches, and binds `structure` to it."""
    if type(data.x) is Sample:
        raise TypeError("x is the pair that sample gave: unpack it, as x, states = ...")
    family, pieces = family_of(model), pieces_in(data.x)
    refuse_unused(data.inputs, structure.reads_inputs or family.is_conditional)
    reading = Reading(family, getattr(model, "feature_names", None), data._replace(x=None))
    if pieces is None:
        sequences, weights = reading.read_whole(data)
        labels = None if sequences.labels is None else known_labels(sequences.labels, sequences)
    else:
        found = first_pass(pieces, reading)
        sequences, labels = found.sequences(), None if found.labels is None else list(found.labels)

    n_states, names = _states(model, n_states, structure, labels)
    reading = reading._replace(features=sequences.features or reading.features)
    structure.bind(n_states, names, reading.features, sequences.inputs)
    try:
        emissions = family._for_inputs(sequences.inputs)._bound(sequences.table)
    except BadRowError as error:
        raise sequences.refusal(error) from None
    refuse_unused(sequences.inputs, structure.reads_inputs or emissions.n_inputs > 0)

    # Unless its rows are checked now, a bad one could lie outside a sample, or hide behind a label.
    is_checked = family.is_template or labels is not None or not kind.is_smooth
    encoder = Encoder(reading, emissions, structure, n_states, names, kind, threads, is_checked)
    if pieces is None:
        source: Observations = encoder.source_of(sequences, weights)
    else:
        source = Batched(pieces, encoder.source_of_batch, found.n_rows)
    return Prepared(source, emissions, sequences.table)


def _states(
    model: Model | Emissions, n_states: Any, structure: Structure, labels: list[Any] | None
) -> tuple[int, Names]:
    """Their number and names. A model settles both, and otherwise the labels may."""
    own = getattr(model, "n_states", None)
    if n_states is not None:
        n_states = whole_number("n_states", n_states, 1, engine.MAX_STATES)
        if own not in (None, n_states):
            raise ValueError(f"n_states is {n_states}, but the model has {own} states")
    n_states, names = n_states or own or structure.n_states, None
    if isinstance(model, Model):
        names = model.states
    elif labels is not None:
        n_states, names = states_of(labels, n_states)
    if n_states is None:
        raise TypeError("fit needs n_states=, unless a model, labels or a mask gives it")
    return n_states, names


class Encoder(NamedTuple):
    """How observations become a source. It is sent to wherever a batch is."""

    reading: Reading
    emissions: Emissions
    structure: Structure
    n_states: int
    names: Names
    kind: type[InMemory]
    threads: int | None
    is_checked: bool

    def source_of_batch(self, number: int, item: Any) -> InMemory | None:
        read = self.reading.read(item)
        return None if read is None else self.source_of(*read)

    def source_of(self, sequences: Sequences, weights: Floats | None) -> InMemory:
        labels = None
        if sequences.labels is not None:
            labels = read_labels(sequences.labels, sequences, self.n_states, self.names, False)[0]
        encoded = self._encoded(sequences)
        self.structure.read_inputs(sequences)
        return self.kind(sequences, encoded, self.threads, weights, labels)

    def _encoded(self, sequences: Sequences) -> Encoded:
        family = self.emissions
        if not family.is_template:
            model = self.structure.model
            if model is not None and model._chain.table is None:
                chain = model._chain  # It is built already.
            else:
                chain = chain_without_moves(family, family.n_states or self.n_states)
            encoded = chain.encode(sequences)
            if self.is_checked:
                chain.run(engine.SCORE, sequences, encoded, self.threads)
            return encoded
        try:  # A user's own template: it has no density yet.
            encoded = family._encode_in(sequences.table, context_of(sequences))
            refuse_rows(np.isinf(encoded[0]), 0, "it is not finite")
        except BadRowError as error:
            raise sequences.refusal(error) from None
        return encoded

"""A family as it will be fitted, and the observations as it reads them."""

import numpy as np

from hmmc._native import engine
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.inputs import context_of
from hmmc.emissions import Emissions
from hmmc.fitting.source import InMemory
from hmmc.fitting.structure import Structure
from hmmc.inference.chain import Chain, chain_without_moves, refuse_rows


class Binding:
    """`sequences` are all of the data, or a digest that has the same shape and symbols."""

    def __init__(
        self,
        family: Emissions,
        sequences: Sequences,
        n_states: int,
        threads: int | None,
        uses_labels: bool,
        structure: Structure,
    ) -> None:
        try:
            self.emissions = family._bound(sequences.table)
        except BadRowError as error:
            raise sequences.refusal(error) from None
        self.structure, self.threads = structure, threads
        self.n_states = 1 if family.is_template else n_states
        # Later passes would see only a sample, or labels too.
        self.needs_check = family.is_template or uses_labels

    def _chain(self) -> Chain:
        model = self.structure.model
        if model is not None and model._chain.table is None:
            return model._chain
        return chain_without_moves(self.emissions, self.n_states)

    def encode(self, sequences: Sequences) -> Encoded:
        """Also sets their `move_inputs`."""
        self.structure.read_inputs(sequences)
        if not self.emissions.is_template:
            return self._chain().encode(sequences)
        try:  # A user's own template: it has no density yet.
            encoded = self.emissions._encode_in(sequences.table, context_of(sequences))
            refuse_rows(np.isinf(encoded[0]), 0, "it is not finite")
        except BadRowError as error:
            raise sequences.refusal(error) from None
        return encoded

    def check(self, source: InMemory) -> None:
        """Refuses bad values, unless the first E-step will."""
        if self.needs_check and not self.emissions.is_template:
            self._chain().run(engine.SCORE, source.sequences, source.encoded, self.threads)

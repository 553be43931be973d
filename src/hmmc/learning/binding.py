"""A family as it will be fitted, and the observations as it reads them."""

import numpy as np

from hmmc._native import core
from hmmc.chains.chain import Chain, refuse_rows
from hmmc.emissions import Emissions
from hmmc.model import Model
from hmmc.observations import BadRowError, Encoded, Sequences
from hmmc.transitions import Moves


class Binding:
    """`sequences` are all of the data, or a digest that has the same shape and symbols."""

    def __init__(
        self,
        family: Emissions,
        sequences: Sequences,
        model: Model | Emissions,
        n_states: int,
        threads: int | None,
        uses_labels: bool,
    ) -> None:
        try:
            self.emissions = family._bound(sequences.table)
        except BadRowError as error:
            raise sequences.refusal(error) from None
        self.model, self.threads = model, threads
        self.n_states = 1 if family.is_template else n_states
        # Later passes would see only a sample, or labels too.
        self.needs_check = family.is_template or uses_labels
        chain = self._chain() if uses_labels and not self.emissions.is_template else None
        if chain and chain.columns is not chain.owners:
            raise ValueError('labels= and method="viterbi" need a column of scores for each state')

    def _chain(self) -> Chain:
        if isinstance(self.model, Model):
            return self.model._chain
        n = self.n_states
        staying = Moves(n, np.ones(n), np.arange(n + 1), np.arange(n, dtype=np.int32))
        return Chain(np.ones(n), staying, self.emissions)

    def encode(self, sequences: Sequences) -> Encoded:
        if not self.emissions.is_template:
            return self._chain().encode(sequences)
        try:  # A user's own template: it has no density yet.
            encoded = self.emissions._encode(sequences.table)
            refuse_rows(np.isinf(encoded[0]), 0, "it is not finite")
        except BadRowError as error:
            raise sequences.refusal(error) from None
        return encoded

    def check(self, sequences: Sequences, encoded: Encoded) -> None:
        """Refuses bad values, unless the first E-step will."""
        if self.needs_check and not self.emissions.is_template:
            self._chain().run(core.SCORE, sequences, encoded, self.threads)

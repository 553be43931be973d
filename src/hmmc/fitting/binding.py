"""A family as it will be fitted, and the observations as it reads them."""

import numpy as np

from hmmc._native import engine
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.inputs import context_of
from hmmc.emissions import Emissions
from hmmc.fitting.source import InMemory
from hmmc.inference.chain import Chain, refuse_rows
from hmmc.inference.pairs import Paired
from hmmc.models.base import Model
from hmmc.transitions import Moves
from hmmc.transitions.logit import LogitTransitions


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
        logit: LogitTransitions | None,
    ) -> None:
        try:
            self.emissions = family._bound(sequences.table)
        except BadRowError as error:
            raise sequences.refusal(error) from None
        self.model, self.threads, self.logit = family if logit else model, threads, logit
        self.n_drivers = logit.n_inputs if logit else 0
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

    def encode(self, sequences: Sequences) -> tuple[Encoded, bool]:
        """The rows, led by any inputs of `LogitTransitions`; and whether the family's are (T,)."""
        encoded = self._for_family(sequences)
        is_flat = encoded[0].ndim == 1
        if self.logit is None:
            return encoded, is_flat
        try:
            return Paired(self.emissions, self.logit).joined(
                encoded, context_of(sequences)
            ), is_flat
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def _for_family(self, sequences: Sequences) -> Encoded:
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
            values, byte_values = source.encoded
            if self.logit:
                values = values[:, -1] if source.is_flat else values[:, self.n_drivers :]
            self._chain().run(engine.SCORE, source.sequences, (values, byte_values), self.threads)

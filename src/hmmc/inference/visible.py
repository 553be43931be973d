"""The chain of a model whose observations are its states: labels, with nothing to score."""

from functools import cached_property
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Floats
from hmmc.counts import Counts
from hmmc.data import Encoded, Sequences
from hmmc.data.table import floats_of
from hmmc.inference.chain import Chain, Free, unobserved
from hmmc.inference.labels import Labels, labelled


class VisibleChain(Chain):
    """Scores and counts at a constant cost a step, unless a step is missing or is no state."""

    @cached_property
    def _blind(self) -> Chain:
        return Chain(self.joint, unobserved(self.n_own))

    def _as_labels(
        self, sequences: Sequences, encoded: Encoded
    ) -> tuple[Sequences, Encoded] | None:
        x = (encoded[0] if encoded[1] is None else floats_of(encoded)).ravel()
        if sequences.known is not None or not 0 <= x.min() <= x.max() < self.n_own:
            return None
        if x.dtype.kind == "f" and (x != np.floor(x)).any():
            return None
        return labelled(sequences, Labels(x, self.n_own)), (np.broadcast_to(0.0, len(x)), None)

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        statistics: bool = False,
        labels: Labels | None = None,
        free: Free | None = None,
    ) -> Counts:
        data = None if statistics or labels else self._as_labels(sequences, encoded)
        if data is None:
            return super().count(sequences, encoded, threads, weights, statistics, labels, free)
        return self._blind.count(*data, threads, weights, free=free)

    def run(
        self, algorithm: int, sequences: Sequences, encoded: Encoded, *job: Any, **named: Any
    ) -> Any:
        data = self._as_labels(sequences, encoded) if algorithm == engine.SCORE else None
        if data is None:
            return super().run(algorithm, sequences, encoded, *job, **named)
        return self._blind.run(algorithm, *data, *job, **named)

"""Starts for a template: each is a guess at every row's state, turned into a candidate."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.partitions import Partitions
from hmmc.fitting.race import Field
from hmmc.fitting.source import InMemory

FEW_ROWS = 2000  # Up to here an iteration costs almost nothing, and optima are many.
MOST_POLLED = 4  # States, beyond which starts seldom agree.
MOST_SEARCHED = 64  # States, beyond which a search by default is brief.


class Starts:
    """`origin` has the structure to keep, and `rows` are `sample`'s as floats."""

    def __init__(
        self,
        origin: Candidate,
        sample: InMemory,
        rows: Floats,
        is_ordered: bool,
        rng: np.random.Generator,
    ) -> None:
        if np.isnan(rows).all():
            lagged = " or only a lag" if origin.emissions.lags else ""
            raise ValueError(f"every observation is missing{lagged}, so there is nothing to fit")
        self.origin, self.sample, self.rows, self.rng = origin, sample, rows, rng
        self.n_states, self.bounds, self.is_ordered = (
            sample.n_labels,
            sample.sequences.bounds,
            is_ordered,
        )
        points = origin.emissions._points(rows)
        labels = None if sample.labels is None else sample.labels.as_floats()
        self.partitions = Partitions(points, self.bounds, self.n_states, labels, rng)

    def field(self, size: int | None, most: int = 32) -> Field:
        """`size` starts that all race; by default up to `most`, or fewer if they agree."""
        quorum = 0 if size or self.n_states > MOST_POLLED else 2 * self.n_states
        size = size or min(self._default_size(), most)
        starts = self._candidates(islice(self.partitions.guesses(self.is_ordered), size))
        return Field(starts, size, quorum if quorum < size else 0)

    def _default_size(self) -> int:
        labels = self.sample.labels
        if self.n_states == 1 or (labels is not None and labels.path is not None):
            return 1
        if self.n_states > MOST_SEARCHED:
            return 4 if self.n_states <= 512 else 1
        return 32 if len(self.rows) <= FEW_ROWS else 8

    def challengers(self, best: Candidate) -> Field:
        """Most poor optima spend two states on one, and one on two: so merge, and split."""
        size = 8 if len(self.rows) > FEW_ROWS else 16 if self.rows.size > FEW_ROWS else 40
        size = min(size, 8 * self.n_states * (self.n_states - 1))
        guesses = self.partitions.regroupings(self.sample.posterior(best))
        return Field(self._candidates(islice(guesses, size)), size)

    def _candidates(self, guesses: Iterable[Array]) -> Iterator[Candidate]:
        family, setting = self.origin.emissions, self.origin.rules.setting
        for states in guesses:
            emissions = family._started(self.rows, states, self.n_states, setting, self.rng)
            yield self.origin.following(states, self.bounds, emissions, self.rng)

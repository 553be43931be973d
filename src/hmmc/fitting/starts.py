"""Starts for a template: each is a guess at every row's state, turned into a candidate."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from hmmc.arrays import Array
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.multistart import Starts
from hmmc.fitting.partitions import Partitions
from hmmc.fitting.source import InMemory
from hmmc.fitting.unusual import Surprise, unusual_groups

FEW_ROWS = 2000  # Up to here an iteration costs almost nothing, and optima are many.
MOST_POLLED = 4  # States, beyond which starts seldom agree.
MOST_SEARCHED = 64  # States, beyond which a search by default is brief.


class Guesses:
    """`origin` has the structure to keep. `is_ordered` says that states come one after another."""

    def __init__(
        self, origin: Candidate, sample: InMemory, is_ordered: bool, rng: np.random.Generator
    ) -> None:
        self.origin, self.sample, self.is_ordered, self.rng = origin, sample, is_ordered, rng
        self.rows, self.bounds = sample.floats(), sample.sequences.bounds
        self.n_states = origin.n_states
        labels = None if sample.labels is None else sample.labels.as_floats()
        points = origin.emissions._points(self.rows)
        self.partitions = Partitions(points, self.bounds, self.n_states, labels, rng)

    def starts(self, size: int | None, most: int) -> Starts[Candidate]:
        """`size` starts that all run; by default up to `most`, or fewer if they agree."""
        quorum = 0 if size or self.n_states > MOST_POLLED else 2 * self.n_states
        size = size or min(self._default_size(), most)
        found = self._candidates(islice(self.partitions.guesses(self.is_ordered), size))
        return Starts(found, size, quorum if quorum < size else 0)

    def _default_size(self) -> int:
        if self.n_states == 1 or self.sample.is_known:
            return 1
        if self.n_states > MOST_SEARCHED:
            return 4 if self.n_states <= 512 else 1
        return 32 if len(self.rows) <= FEW_ROWS else 8

    def rivals(self, best: Candidate, is_agreed: bool) -> Starts[Candidate]:
        """Variants of the best so far, each with one state dropped and put to another use.

        Most poor optima spend two states on one, and one on two: so merge, and split. Others
        overlook a few rows that no clustering would set apart.
        """
        n, probs = self.n_states, self.sample.posterior(best)
        surprise = Surprise(best.emissions, n, self.rows, self.sample.is_flat)
        groups = unusual_groups(surprise.of_sample) + self.partitions.tails() * is_agreed
        claims = list(self.partitions.claims(probs, groups))
        size = 8 if len(self.rows) > FEW_ROWS else 16 if self.rows.size > FEW_ROWS else 40
        size = min(size, 2 * (n - 2) if is_agreed else 8 * n * (n - 1))
        guesses = chain(claims, islice(self.partitions.splits_and_merges(probs), size))
        return Starts(self._candidates(guesses), len(claims) + size)

    def _candidates(self, guesses: Iterable[Array]) -> Iterator[Candidate]:
        family, setting = self.origin.emissions, self.origin.rules.setting
        for states in guesses:
            emissions = family._started(self.rows, states, self.n_states, setting, self.rng)
            yield self.origin.following(states, self.bounds, emissions, self.rng)

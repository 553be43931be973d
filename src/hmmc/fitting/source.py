"""Where a hidden Markov model's expected counts come from, and samples of those observations."""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type
from hmmc.counts import NOTHING, Counts
from hmmc.data import Encoded, Sequences
from hmmc.data.table import floats_of
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.em import Source
from hmmc.fitting.unusual import WINDOW, Surprise, Windows, window_starts
from hmmc.inference.chain import some_rows
from hmmc.inference.labels import Labels, labelled

BLOCK = 2**18  # Values that are turned into doubles at a time.


class Observations(Source[Candidate]):
    """A row is "counted" if its weight is above 0. Windows are placed among the counted rows."""

    n_rows: int
    n_counted: int
    is_flat: bool  # Whether the encoded observations are (T,).
    has_labels: bool
    is_known: bool  # Whether labels give every state.

    @abstractmethod
    def within(self, firsts: Array | None) -> InMemory | None:
        """A copy of the counted rows: all, or in the windows that start at `firsts`."""

    @abstractmethod
    def spaced_rows(self, most: int) -> Floats: ...

    @abstractmethod
    def extreme_windows(self, surprise: Surprise) -> Windows: ...

    def sample(self, size: int, extra: Array | None = None) -> InMemory:
        """About `size` counted rows in evenly spread windows, and the windows `extra`.

        Windows of one sequence are joined, so it still runs from its beginning to its end.
        """
        if isinstance(self, InMemory) and self.n_counted == self.n_rows <= size:
            return self
        firsts = None
        if self.n_counted > size:
            firsts = np.linspace(0, self.n_counted - WINDOW, size // WINDOW).astype(np.int64)
            firsts = firsts if extra is None else np.union1d(firsts, extra)
        found = self.within(firsts)
        assert found is not None
        return found


class InMemory(Observations):
    """Encoded sequences, with a weight for each and labels for their steps if given."""

    def __init__(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        labels: Labels | None = None,
    ) -> None:
        self.sequences, self.encoded, self.threads = sequences, encoded, threads
        self.weights, self.shares, self.labels = weights, weights, labels
        self.n_steps = self.n_rows = self.n_counted = len(encoded[0])
        if weights is not None:
            lengths = np.diff(sequences.bounds)
            self.n_steps, self.unit = float(weights @ lengths), float(weights.max())
            self.shares, self.n_counted = weights / self.unit, int(lengths[weights > 0].sum())
        self.is_flat, self.has_labels = encoded[0].ndim == 1, labels is not None
        self.is_known = labels is not None and labels.path is not None
        self.is_marginal = self.is_smooth and not self.has_labels

    def floats(self, rows: Array | slice = slice(None)) -> Floats:
        """Some rows, as (T, D)."""
        x = floats_of(self.encoded, rows)
        return x[:, None] if x.ndim == 1 else x

    def arrays(self) -> list[Array]:
        labels = None if self.labels is None else self.labels.codes
        own = self.sequences.bounds, self.sequences.move_inputs, self.weights, labels
        return [self.encoded[0], *(array for array in own if array is not None)]

    @cached_property
    def n_observed(self) -> float:
        values, byte_values = self.encoded
        table = values if byte_values is None else byte_values
        if self.is_known or table.dtype.kind != "f" or not np.isnan(table.max()):
            return self.n_steps
        total, bounds = self.n_steps, self.sequences.bounds
        size = max(self._block_rows // 16, 1)  # Every fit does this, so it takes little memory.
        for first in range(0, self.n_rows, size):
            rows = slice(first, first + size)
            gaps = first + np.flatnonzero(np.isnan(self.floats(rows)).all(axis=1))
            gaps = gaps if self.labels is None else gaps[self.labels.codes[gaps] < 0]
            owners = bounds.searchsorted(gaps, "right") - 1
            total -= len(gaps) if self.weights is None else float(self.weights[owners].sum())
        return total

    @property
    def _block_rows(self) -> int:
        return max(BLOCK * self.n_rows // self.encoded[0].size, WINDOW)

    # The E-step.

    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        counts = self._count(candidate, self.labels)
        return self._total(counts.log_likelihoods), counts._replace(log_likelihoods=NOTHING)

    def score(self, candidate: Candidate) -> float:
        return self._run(engine.SCORE, candidate, self.labels)

    def log_likelihood(self, candidate: Candidate) -> float:
        return self._run(engine.SCORE, candidate, None)

    def posterior(self, candidate: Candidate) -> Floats:
        """A row for each step, and a column for each of the model's states."""
        probs = np.empty((self.n_rows, candidate.n_states))
        self._run(engine.SMOOTH, candidate, self.labels, probs=probs)
        return probs

    def _count(self, candidate: Candidate, labels: Labels | None) -> Counts:
        counts = candidate.count(self.sequences, self.encoded, self.threads, self.shares, labels)
        return counts if self.unit == 1 else counts.times(self.unit)

    def _run(
        self, algorithm: int, candidate: Candidate, labels: Labels | None, **outputs: Any
    ) -> float:
        data = labelled(self.sequences, labels), self.encoded, self.threads
        return self._total(candidate.chain().run(algorithm, *data, **outputs))

    def _total(self, log_probs: Floats | float) -> float:
        if self.weights is not None:
            counted = self.weights > 0
            return float(self.weights[counted] @ np.atleast_1d(log_probs)[counted])
        return log_probs if isinstance(log_probs, float) else float(np.add.reduce(log_probs))

    # Samples.

    def spaced_rows(self, most: int) -> Floats:
        counted = self if self.n_counted == self.n_rows else self.sample(most)
        return counted.floats(slice(None, None, 1 + counted.n_rows // most))

    def extreme_windows(self, surprise: Surprise) -> Windows:
        bounds, found = self.sequences.bounds, Windows(np.empty(0, np.int64), np.empty(0))
        is_counted = np.ones(len(bounds) - 1, bool) if self.weights is None else self.weights > 0
        skipped = (np.diff(bounds) * ~is_counted).cumsum()
        for first in range(0, self.n_rows, self._block_rows):
            starts = window_starts(bounds, first, min(first + self._block_rows, self.n_rows))
            if not len(starts):
                continue
            owners = bounds.searchsorted(starts, "right") - 1
            rows = slice(starts[0], min(starts[-1] + WINDOW, bounds[owners[-1] + 1]))
            sums = np.add.reduceat(surprise.of(self.floats(rows)), starts - starts[0])
            kept = is_counted[owners]
            found = found.joined(Windows((starts - skipped[owners])[kept], sums[kept]))
        return found

    def within(self, firsts: Array | None) -> Self | None:
        bounds, weights = self.sequences.bounds, self.weights
        kept = np.arange(len(bounds) - 1) if weights is None else np.flatnonzero(weights)
        ends = np.concatenate([[0], np.cumsum(np.diff(bounds)[kept])])
        places = np.arange(ends[-1]) if firsts is None else _rows_in_windows(firsts, ends)
        if not len(places):
            return None
        numbers = np.searchsorted(ends, places, side="right") - 1
        rows = places - ends[numbers] + bounds[kept[numbers]]
        present, lengths = np.unique_counts(kept[numbers])
        return type(self)(
            *some_rows(self.sequences, self.encoded, rows, lengths),
            self.threads,
            None if weights is None else weights[present],
            self.labels and self.labels.rows(rows),
        )

    def with_move_inputs(self, move_inputs: Array) -> Self:
        """A copy with other inputs for the transitions."""
        other = copy(self)
        other.sequences = copy(self.sequences)
        other.sequences.move_inputs = move_inputs
        return other


class BestPaths(InMemory):
    """Viterbi training: counts along the likeliest paths, whose probability is the objective."""

    is_smooth = False

    def _decode(self, candidate: Candidate) -> tuple[float, Labels]:
        n_states = candidate.n_states
        path = np.empty(self.n_rows, state_type(n_states))
        return self._run(engine.VITERBI, candidate, self.labels, states=path), Labels(
            path, n_states
        )

    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        log_prob, path = self._decode(candidate)
        return log_prob, self._count(candidate, path)._replace(log_likelihoods=NOTHING)

    def score(self, candidate: Candidate) -> float:
        return self._decode(candidate)[0]


def _rows_in_windows(firsts: Array, ends: Array) -> Array:
    """`ends` are the sequences' bounds. A window grows to one that is near."""
    firsts = firsts[(firsts > -WINDOW) & (firsts < ends[-1])]
    edges = np.stack([firsts, firsts + WINDOW]).clip(0, ends[-1])
    before, after = np.searchsorted(ends, edges[0], "right") - 1, np.searchsorted(ends, edges[1])
    whole = np.stack([ends[before], ends[after]])
    edges = np.where(np.abs(whole - edges) <= WINDOW, whole, edges)
    return np.unique(np.concatenate([firsts[:0], *(np.arange(*edge) for edge in edges.T)]))

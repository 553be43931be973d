"""Where the E-step's counts come from."""

from abc import ABC, abstractmethod
from copy import copy

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, float_array, require, require_shape, state_type
from hmmc.counts import Counts
from hmmc.data import Encoded, Sequences
from hmmc.data.table import floats_of
from hmmc.fitting.candidate import Candidate
from hmmc.inference.chain import some_rows
from hmmc.inference.labels import Labels, labelled

WINDOW = 256  # Consecutive rows in a sample.


class Source(ABC):
    """Data, as far as the EM loop can see it."""

    n_steps: float  # Weighted.
    unit = 1.0  # The largest weight.
    is_smooth = True  # Whether the objective is smooth in the parameters.
    is_marginal = True  # Whether it is the log likelihood of the observations alone.

    @property
    def n_observed(self) -> float:
        return self.n_steps

    @abstractmethod
    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        """The E-step: what `score` gives, and the expected counts."""

    @abstractmethod
    def score(self, candidate: Candidate) -> float:
        """The objective, without priors."""

    def log_likelihood(self, candidate: Candidate) -> float:
        """Of the observations alone. Override it unless `is_marginal`."""
        return self.score(candidate)


class InMemory(Source):
    """Encoded sequences, with a weight for each and labels if given."""

    def __init__(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        labels: Labels | None = None,
        n_labels: int = 0,
    ) -> None:
        self.sequences, self.encoded, self.threads = sequences, encoded, threads
        self.weights, self.labels, self.n_labels = weights, labels, n_labels
        self.n_steps = self.n_rows = len(encoded[0])
        self.shares = weights
        if weights is not None:
            self.n_steps, self.unit = (
                float(weights @ np.diff(sequences.bounds)),
                float(weights.max()),
            )
            self.shares = weights / self.unit
        self.is_marginal = labels is None and self.is_smooth
        self.is_flat, self.is_weighted = encoded[0].ndim == 1, weights is not None

    def floats(self, rows: Array | slice) -> Floats:
        """Some rows, as (T, D)."""
        x = floats_of(self.encoded, rows)
        return x[:, None] if x.ndim == 1 else x

    def spaced_rows(self, most: int) -> Floats:
        return self.floats(slice(None, None, 1 + self.n_rows // most))

    def with_move_inputs(self, rows: Array) -> InMemory:
        """A copy with other inputs for the transitions."""
        other = copy(self)
        other.sequences = copy(self.sequences)
        other.sequences.move_inputs = rows
        return other

    def _total(self, log_probs: Floats | float) -> float:
        if self.weights is not None:
            counted = self.weights > 0
            return float(self.weights[counted] @ np.atleast_1d(log_probs)[counted])
        return log_probs if isinstance(log_probs, float) else float(np.add.reduce(log_probs))

    def _count(self, candidate: Candidate, labels: Labels | None) -> Counts:
        counts = candidate.count(self.sequences, self.encoded, self.threads, self.shares, labels)
        return counts if self.unit == 1 else counts.times(self.unit)

    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        counts = self._count(candidate, self.labels)
        return self._total(counts.log_likelihoods), counts

    def _run(
        self, algorithm: int, candidate: Candidate, labels: Labels | None, path: Array | None = None
    ) -> float:
        data = labelled(self.sequences, labels), self.encoded, self.threads
        return self._total(candidate.chain().run(algorithm, *data, None, path))

    def score(self, candidate: Candidate) -> float:
        return self._run(engine.SCORE, candidate, self.labels)

    def log_likelihood(self, candidate: Candidate) -> float:
        return self._run(engine.SCORE, candidate, None)

    def posterior(self, candidate: Candidate) -> Floats:
        """A row for each step, and a column for each of the emissions' states."""
        chain = candidate.chain()
        probs = np.empty((self.n_rows, chain.n_columns))
        chain.run(engine.SMOOTH, self.sequences, self.encoded, self.threads, probs, None, True)
        return probs

    def sample(self, size: int) -> InMemory:
        """About `size` rows of weight above 0, in evenly spread windows; itself if that is all.

        Windows of one sequence are joined, so it still runs from its beginning to its end.
        """
        lengths = np.diff(self.sequences.bounds)
        n_counted = int((lengths if self.weights is None else lengths[self.weights > 0]).sum())
        if n_counted == self.n_rows <= size:
            return self
        return self.within(spread_windows(n_counted, size)) or self

    def within(self, firsts: Array | None) -> InMemory | None:
        """A copy of the rows of weight above 0: all, or in the windows that start at `firsts`."""
        bounds, weights = self.sequences.bounds, self.weights
        kept = np.arange(len(bounds) - 1) if weights is None else np.flatnonzero(weights)
        ends = np.concatenate([[0], np.cumsum(np.diff(bounds)[kept])])
        if firsts is None:
            places = np.arange(ends[-1])
        else:
            firsts = firsts[(firsts > -WINDOW) & (firsts < ends[-1])]
            if not len(firsts):
                return None
            edges = np.stack([firsts, firsts + WINDOW]).clip(0, ends[-1])
            after = np.searchsorted(ends, edges[1])
            before = np.searchsorted(ends, edges[0], side="right") - 1
            whole = np.stack([ends[before], ends[after]])
            edges = np.where(np.abs(whole - edges) <= WINDOW, whole, edges)
            places = np.unique(np.concatenate([np.arange(*edge) for edge in edges.T]))
        numbers = np.searchsorted(ends, places, side="right") - 1
        rows = places - ends[numbers] + bounds[kept[numbers]]
        present, lengths = np.unique(kept[numbers], return_counts=True)
        part = type(self)(
            *some_rows(self.sequences, self.encoded, rows, lengths),
            self.threads,
            None if weights is None else weights[present],
            None if self.labels is None else self.labels.rows(rows),
            self.n_labels,
        )
        part.is_flat = self.is_flat
        return part


class BestPaths(InMemory):
    """Viterbi training: counts along the likeliest paths, whose probability is the objective."""

    is_smooth = False

    def _decode(self, candidate: Candidate) -> tuple[float, Array]:
        path = np.empty(len(self.encoded[0]), state_type(self.n_labels))
        return self._run(engine.VITERBI, candidate, self.labels, path), path

    def count(self, candidate: Candidate) -> tuple[float, Counts]:
        log_prob, path = self._decode(candidate)
        return log_prob, self._count(candidate, Labels(path, self.n_labels))

    def score(self, candidate: Candidate) -> float:
        return self._decode(candidate)[0]


def spread_windows(n_rows: int, size: int) -> Array | None:
    """The first row of each window of a sample, or None if there are no more rows than `size`."""
    if n_rows <= size:
        return None
    return np.linspace(0, n_rows - WINDOW, size // WINDOW).astype(np.int64)


def read_weights(weights: object, sequences: Sequences) -> Floats | None:
    if weights is None:
        return None
    checked = float_array("weights", weights, 1)
    require_shape("weights", checked, (len(sequences.bounds) - 1,), "for one a sequence")
    require("weights", checked, (checked >= 0) & (checked <= 1e100), "must be from 0 to 1e100")
    if checked.max() < 1e-50:
        raise ValueError("weights are all 0 (or below 1e-50), so there is nothing to fit")
    return checked

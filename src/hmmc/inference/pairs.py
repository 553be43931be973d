"""Transitions that change each step, as a fixed chain over pairs of states.

Pair `current * N + previous` keeps Viterbi's rule for ties. Its moves weigh 1, and the step's log
transition probability joins its emission. A row is the inputs, then the observation. A sequence's
first row has NaN for inputs, and begins in a pair of equal states.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats
from hmmc.data import Encoded, Sequences, Table
from hmmc.data.inputs import Context, require_inputs
from hmmc.data.table import floats_of
from hmmc.emissions import ContextCategorical, Emissions, LogScores
from hmmc.emissions.base import Factor
from hmmc.emissions.kernels import Kernels
from hmmc.inference.chain import Chain, Counts, observed_rows
from hmmc.inference.expanded import ExpandedChain, listed_moves
from hmmc.inference.logit_sums import Units, logit_sums
from hmmc.transitions.logit import LogitTransitions, log_moves


class Paired(Emissions):
    """The emissions of the pairs: their current states', times their moves' probabilities."""

    is_conditional = True

    def __init__(self, inner: Emissions, logit: LogitTransitions) -> None:
        if isinstance(inner, LogScores | ContextCategorical):
            raise TypeError(f"LogitTransitions cannot be combined with {type(inner).__name__}")
        self.inner, self.logit, self.rows = inner, logit, logit._rows
        self.n, self.n_inputs, self.lags = len(self.rows), self.rows.shape[2] - 1, inner.lags
        self.takes_tokens, self.column_names = inner.takes_tokens, inner.column_names

    def _factors(self, n_columns: int) -> list[Factor] | None:
        own = self.inner._factors(self.n)
        moves = np.ascontiguousarray(self.rows.swapaxes(0, 1).reshape(n_columns, -1))
        repeated = [f._replace(parameters=f.parameters.repeat(self.n, axis=0)) for f in own or ()]
        return own and [Factor("logit_moves", self.n_inputs, moves), *repeated]

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        return self.joined(self.inner._encode_in(table, context), context)

    def joined(self, encoded: Encoded, context: Context) -> Encoded:
        inputs = require_inputs(context.inputs, "LogitTransitions")
        drivers = inputs.read(self.logit.columns, self.n_inputs, context.steps > 0)
        return np.column_stack([drivers, floats_of(encoded)]), None

    def _observed(self, values: Array) -> Array:
        return values[:, self.n_inputs :]

    def seen(self, x: Floats) -> tuple[Floats, Array]:
        """The rows as a family in NumPy takes them, and which they are."""
        own = self._observed(x)
        seen = observed_rows(own)
        return own[seen, 0] if own.shape[1] == 1 else own[seen], seen

    def moves_into(self, x: Floats) -> Floats:
        """(T, N * N) logs; 0 at a first step."""
        logs = log_moves(self.rows, x[:, : self.n_inputs]).T.reshape(len(x), -1)
        return np.where(np.isnan(x[:, :1]), 0.0, logs)

    def log_density(self, x: Floats) -> Floats:
        scores, (own, seen) = self.moves_into(x), self.seen(x)
        if len(own):
            scores[seen] += np.repeat(self.inner.log_density(own), self.n, axis=1)
        return scores

    def predicted(self, pairs: Floats, x: Floats) -> Floats:
        """(T, N), from the chain's prediction, which has not yet paid for the move."""
        probs = (pairs * np.exp(self.moves_into(x))).reshape(len(x), self.n, -1).sum(axis=2)
        return np.asarray(probs / probs.sum(axis=1, keepdims=True))

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        return self.inner._residuals(self.predicted(probs, x), self._observed(x))

    def _problem_with(self, row: Table) -> str:
        return f"{self.inner._problem_with(row)}, or else its inputs overflow the logits"


class PairChain(ExpandedChain):
    """Its counts are in the model's own states. With `units`, `logit_sums` follow the moves'."""

    emissions: Paired

    def __init__(
        self,
        start: Floats,
        logit: LogitTransitions,
        emissions: Emissions,
        end: Floats | None,
        units: Units | None = None,
    ) -> None:
        n, self.units = len(start), units
        sources, following = np.divmod(np.arange(n**3), n)
        moves = listed_moves(n * n, sources, following * n + sources // n, np.ones(n**3))
        last = None if end is None else end.repeat(n)
        super().__init__(np.diag(start).ravel(), moves, Paired(emissions, logit), last)
        self.owners, self.n_own = np.arange(n, dtype=np.int32).repeat(n), n

    def encode(self, sequences: Sequences) -> Encoded:
        if self.has_kernel and not self.emissions.inner.is_conditional:
            sequences.table.require_features(self.n_features - self.emissions.n_inputs)
        return super().encode(sequences)

    def lifted(self, states: Array, steps: Array) -> Array:
        return states.astype(np.int32) * self.n_own + np.where(steps, np.roll(states, 1), states)

    def run(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        probs: Array | None = None,
        states: Array | None = None,
        by_column: bool = False,
    ) -> Any:
        job = algorithm, sequences, encoded, threads
        if probs is None or states is not None:
            return super().run(*job, probs, states)
        pairs = np.empty((len(probs), self.n_states))
        log_prob = Chain.run(self, *job, pairs)
        is_ahead = algorithm == engine.PREDICT
        probs[:] = self.emissions.predicted(pairs, encoded[0]) if is_ahead else self.folded(pairs)
        return log_prob

    def posterior_chunks(
        self, sequences: Sequences, threads: int | None, size: int, by_column: bool
    ) -> Iterator[Floats]:
        return map(self.folded, Chain.posterior_chunks(self, sequences, threads, size, False))

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        statistics: bool = False,
    ) -> Counts:
        x, n, bounds = encoded[0], self.n_own, sequences.bounds
        pairs = np.empty((len(x), n, n))
        log_probs = Chain.run(self, engine.SMOOTH, sequences, encoded, threads, pairs)
        if weights is not None:
            pairs *= weights.repeat(np.diff(bounds))[:, None, None]
        probs = np.einsum("tij->ti", pairs)
        pairs[bounds[:-1]] = 0
        start, sums = probs[bounds[:-1]].sum(axis=0), self._sums(x, probs) if statistics else []
        taken = np.ascontiguousarray(pairs.T)
        moves = taken.sum(axis=2).ravel()
        if self.units is not None:
            inputs = x[:, : self.emissions.n_inputs]
            moves = np.append(moves, logit_sums(self.emissions.rows, inputs, taken, self.units))
        return Counts(start, moves, probs.sum(axis=0), sums, np.atleast_1d(log_probs))

    def _sums(self, x: Floats, probs: Floats) -> list[Floats]:
        family = self.emissions.inner
        factors = family._factors(self.n_own)
        if factors is None:
            own, seen = self.emissions.seen(x)
            return [np.asarray(family.statistics(own, probs[seen]))]
        kernels = Kernels(factors, self.n_own)
        sums = kernels.statistics(np.ascontiguousarray(self.emissions._observed(x)), probs)
        return np.split(sums, np.cumsum(kernels.native.statistics_sizes)[:-1])

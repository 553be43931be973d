"""The inference methods, which every kind of model has."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type, whole_number
from hmmc.data import Encoded, Sequences, read_sequences
from hmmc.data.columns import is_frame
from hmmc.data.inputs import refuse_unused
from hmmc.data.names import names_of
from hmmc.emissions import LogScores
from hmmc.inference.alternatives import draw_paths, rank_paths
from hmmc.inference.chain import OWNERS
from hmmc.inference.forecasting import forecast_sequences, residuals
from hmmc.inference.forecasts import Forecast
from hmmc.inference.labels import read_labels
from hmmc.inference.step_scores import step_scores
from hmmc.models.parts import Parts
from hmmc.results import ExpectedCounts, Path, Sample
from hmmc.sampling import generator


class Model(Parts):
    """Every method takes one sequence or many: see `x`, `lengths` and `groups` in the manual.

    `inputs` has a row of covariates for each step. `labels` has each step's state, a set of states,
    or None where it is unknown; the results are then given those too. `threads` limits the threads
    that a large call uses; results are the same for any number.
    """

    def _sequences(
        self,
        x: Any,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
    ) -> Sequences:
        """The observations as they are given, with nothing encoded yet."""
        if type(x) is Sample:
            raise TypeError("x is the pair that sample gave: unpack it, as x, states = ...")
        if inputs is not None:
            refuse_unused(inputs, self._chain.reads_inputs)
        names = self.feature_names or (self.states and self._states_among(x))
        return read_sequences(
            x, self.emissions, lengths, groups, features=names or None, inputs=inputs, labels=labels
        )

    def _states_among(self, x: Any) -> Any:
        """The states' names, if `x` is a table of log scores with a column for each."""
        if not isinstance(self.emissions, LogScores) or self.emissions.columns is not None:
            return None
        first = x[0] if isinstance(x, list | tuple) and x else x
        return (
            self.states
            if is_frame(first) and set(names_of(first)) >= set(self.states or ())
            else None
        )

    def _read(
        self, x: Any, lengths: Any, groups: Any, inputs: Any, labels: Any = None
    ) -> tuple[Sequences, Encoded]:
        chain, sequences = self._chain, self._sequences(x, lengths, groups, inputs, labels)
        if chain.table is not None:
            sequences.move_inputs = chain.table._read(sequences)
        if labels is not None:
            known = read_labels(sequences.labels, sequences, self.n_states, self.states, False)
            sequences.known = known[0]
        return sequences, chain.encode(sequences)

    def _path(self, states: Array, log_prob: Any, sequences: Sequences, encoded: Encoded) -> Path:
        observed = self.emissions._observed(encoded[0]), encoded[1]
        return Path(states, log_prob, self.states, sequences, observed)

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Any:
        """log P(x), or an array with one for each sequence. -inf if a sequence is impossible.

        With `labels` it is log P(x, labels), so a label for every step scores a path.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        return self._chain.run(engine.SCORE, sequences, encoded, threads)

    def step_log_likelihoods(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T,): log P(x at t), given the observations before t, as `OnlineFilter.update` returns.

        They add up to `log_likelihood`, but for the `end` weights. From an impossible step to the
        end of its sequence they are -inf.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
        return sequences.indexed(step_scores(self._chain, sequences, encoded, threads))

    def predicted(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the observations before t."""
        return self._probs(engine.PREDICT, *self._read(x, lengths, groups, inputs, labels), threads)

    def filter(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the observations up to t."""
        return self._probs(engine.FILTER, *self._read(x, lengths, groups, inputs, labels), threads)

    def posterior(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
        out: Array | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the whole sequence.

        `out` is a C-ordered (T, N) array of float64 or float32 to write into, such as a memory
        map. If the observations are refused, it is left as it was.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        if out is None:
            return self._probs(engine.SMOOTH, sequences, encoded, threads)
        _check_out(out, (len(encoded[0]), self.n_states), encoded[0])
        if not np.isfinite(self._chain.run(engine.SCORE, sequences, encoded, threads)).all():
            self._chain.run(engine.SMOOTH, sequences, encoded, threads)  # Raises, and says where.
        if sequences.order is not None:
            out[...] = self._probs(engine.SMOOTH, sequences, encoded, threads)
            return out
        self._chain.run(engine.SMOOTH, sequences, encoded, threads, out)
        return sequences.per_step(out)

    def posterior_chunks(
        self,
        x: Any,
        size: int = 65536,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Iterator[Floats]:
        """The rows of `posterior` in order, as arrays of at most `size` rows."""
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        if sequences.order is not None:
            raise ValueError("posterior_chunks needs each group's rows together: sort by group")
        job = engine.SMOOTH, sequences, encoded, threads, OWNERS, whole_number("size", size, 1)
        return (probs for _, probs in self._chain.in_chunks(*job))

    def _probs(
        self, algorithm: int, sequences: Sequences, encoded: Encoded, threads: int | None
    ) -> Any:
        probs = np.empty((len(encoded[0]), self.n_states))
        self._chain.run(algorithm, sequences, encoded, threads, probs)
        return sequences.indexed(probs, self.states)

    def viterbi(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Path:
        """The likeliest path. Ties go to the lowest final state, then the lowest predecessor."""
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        states = np.empty(len(encoded[0]), state_type(self.n_states))
        log_prob = self._chain.run(engine.VITERBI, sequences, encoded, threads, None, states)
        return self._path(states, log_prob, sequences, encoded)

    def posterior_decode(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Path:
        """Each step's likeliest state. Together they may be impossible, with `log_prob` -inf."""
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        states = np.empty(len(encoded[0]), state_type(self.n_states))
        self._chain.run(engine.SMOOTH, sequences, encoded, threads, None, states)
        log_prob = self._chain.run(engine.SCORE_PATH, sequences, encoded, threads, None, states)
        return self._path(states, log_prob, sequences, encoded)

    def expected_counts(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> ExpectedCounts:
        """The expected number of starts in, moves between and steps in the states, given `x`.

        The counts of moves have the form of a constant `transitions`.
        """
        part = self._transitions._for_counts_of_pairs()
        chain = self._chain if part is self._transitions else self._with(transitions=part)._chain
        counts = chain.count(*self._read(x, lengths, groups, inputs, labels), threads)
        start, occupancy = chain.folded(counts.start), chain.folded(counts.occupancy)
        total = float(counts.log_likelihoods.sum())
        return ExpectedCounts(start, part._counted(counts), occupancy, total)

    def best_paths(
        self,
        x: Any,
        k: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> list[Path]:
        """The `k` likeliest paths, best first, or all if there are fewer. Ties go as in `viterbi`.

        For many sequences, each `Path` holds every sequence's path of that rank. A sequence that
        has run out of paths has `log_prob` -inf there, and states of -1.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        states, log_probs = rank_paths(self._chain, sequences, encoded, threads, k)
        scores = log_probs[:, 0].tolist() if sequences.lengths is None else log_probs
        return [
            self._path(row, score, sequences, encoded)
            for row, score in zip(states, scores, strict=True)
        ]

    def sample_paths(
        self,
        x: Any,
        n: int,
        *,
        seed: Any = None,
        rng: Any = None,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(n, T): independent draws from P(states | x); a list of such for a list of sequences.

        `seed`, or `rng`, may be a NumPy `Generator`, which each call advances.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        paths = draw_paths(self._chain, sequences, encoded, threads, n, generator(seed, rng))
        steps = sequences.per_step(paths.T)
        return [own.T for own in steps] if sequences.is_list else steps.T

    def forecast(
        self,
        x: Any,
        horizon: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        future_inputs: Any = None,
        threads: int | None = None,
    ) -> Forecast:
        """The states and observations of the `horizon` steps that follow `x`.

        `future_inputs` has the covariates of those steps, for a model that uses any. Many
        sequences share one table of them, or have a list with a table for each.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        return forecast_sequences(self._chain, sequences, encoded, threads, horizon, future_inputs)

    def residuals(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        labels: Any = None,
        threads: int | None = None,
    ) -> Any:
        """One-step-ahead normal pseudo-residuals, in the shape of `x`; NaN where it is missing.

        Each is the normal quantile of P(X < x) + P(X = x) / 2 for its feature, given the earlier
        steps. If the model is right, those of a continuous feature are standard normal.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs, labels)
        scores = residuals(self._chain, sequences, encoded, threads)
        names = self.emissions.column_names or sequences.features
        return sequences.indexed(
            scores if sequences.table.has_feature_axis else scores[:, 0], names
        )


def _check_out(out: Any, shape: tuple[int, int], values: Array) -> None:
    if not isinstance(out, np.ndarray) or out.dtype not in (np.float64, np.float32):
        raise TypeError("out must be a NumPy array of float64 or float32")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the posterior has {shape}")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and in C order")
    if np.may_share_memory(out, values):
        raise ValueError("out must not overlap the observations")

"""The inference methods, shared by every kind of model that lowers itself to a chain."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type, whole_number
from hmmc.data import Encoded, Sequences, read_sequences
from hmmc.data.inputs import refuse_unused
from hmmc.display.notebook import model_html
from hmmc.emissions import Emissions
from hmmc.inference.alternatives import draw_paths, rank_paths
from hmmc.inference.chain import Chain
from hmmc.inference.ordering import matching_order
from hmmc.prediction.forecasts import Forecast, forecast_from, last_beliefs, residuals
from hmmc.prediction.outlook import forecast_after
from hmmc.results import Path
from hmmc.saving.files import FilePath, write_atomically
from hmmc.saving.header import header_of
from hmmc.saving.writing import save
from hmmc.value import Value


class Model(Value):
    """Every method takes one sequence or many: see `x`, `lengths` and `groups` in the manual.

    `threads` limits the threads that a large call uses; results are the same for any number.
    """

    emissions: Emissions
    states: tuple[Hashable, ...] | None
    feature_names: tuple[Hashable, ...] | None = None
    n_states: int
    _chain: Chain

    def _sequences(self, x: Any, lengths: Any, groups: Any, inputs: Any) -> Sequences:
        if inputs is not None:
            refuse_unused(inputs, self._chain.emissions.n_inputs > 0)
        names = self.feature_names
        return read_sequences(x, self.emissions, lengths, groups, features=names, inputs=inputs)

    def _read(self, x: Any, lengths: Any, groups: Any, inputs: Any) -> tuple[Sequences, Encoded]:
        sequences = self._sequences(x, lengths, groups, inputs)
        return sequences, self._chain.encode(sequences)

    def _repr_html_(self) -> str:
        return model_html(self)

    def _path(self, states: Array, log_prob: Any, sequences: Sequences, encoded: Encoded) -> Path:
        observed = self._chain.emissions._observed(encoded[0]), encoded[1]
        return Path(states, log_prob, self.states, sequences, observed)

    def reorder(self, order: Iterable[Any]) -> Self:
        """The same model, with its state `order[i]` (a number or a name) as state i."""
        raise NotImplementedError

    def _for_matching(self) -> Chain:
        """The emissions, on a chain of the model's own states."""
        raise NotImplementedError

    def aligned_to(self, other: Model, *, inputs: Any = None) -> Self:
        """This model, reordered so that each state's emissions are most like `other`'s.

        Emissions that read covariates are compared at typical rows of them, given as `inputs`.
        """
        if not isinstance(other, Model):
            raise TypeError(f"aligned_to takes a model, not {type(other).__name__}")
        return self.reorder(matching_order(self._for_matching(), other._for_matching(), inputs))

    def save(self, path: FilePath) -> None:
        """Writes JSON, from which `hmmc.load` gives the same bits. A failure keeps the old file."""
        save(self, path)

    def save_c_header(self, path: FilePath, name: str = "model") -> None:
        """Writes C constants, and a function `<name>_new` that builds the model through hmmc.h."""
        chain = self._chain.for_streams("save_c_header")
        write_atomically(path, header_of(chain, self.n_states, self.states, name))

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """log P(x), or an array with one for each sequence. -inf if a sequence is impossible."""
        sequences, encoded = self._read(x, lengths, groups, inputs)
        return self._chain.run(engine.SCORE, sequences, encoded, threads)

    def predicted(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the observations before t."""
        return self._probs(engine.PREDICT, *self._read(x, lengths, groups, inputs), threads)

    def filter(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the observations up to t."""
        return self._probs(engine.FILTER, *self._read(x, lengths, groups, inputs), threads)

    def posterior(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
        out: Array | None = None,
    ) -> Any:
        """(T, N): P(state at t), given the whole sequence.

        `out` is a C-ordered (T, N) array of float64 or float32 to write into, such as a memory
        map. If the observations are refused, it is left as it was.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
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
        threads: int | None = None,
    ) -> Iterator[Floats]:
        """The rows of `posterior` in order, as arrays of at most `size` rows."""
        sequences = self._sequences(x, lengths, groups, inputs)
        if sequences.order is not None:
            raise ValueError("posterior_chunks needs each group's rows together: sort by group")
        return self._chain.posterior_chunks(
            sequences, threads, whole_number("size", size, 1), False
        )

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
        threads: int | None = None,
    ) -> Path:
        """The likeliest path. Ties go to the lowest final state, then the lowest predecessor."""
        sequences, encoded = self._read(x, lengths, groups, inputs)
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
        threads: int | None = None,
    ) -> Path:
        """Each step's likeliest state. Together they may be impossible, with `log_prob` -inf."""
        sequences, encoded = self._read(x, lengths, groups, inputs)
        states = np.empty(len(encoded[0]), state_type(self.n_states))
        self._chain.run(engine.SMOOTH, sequences, encoded, threads, None, states)
        log_prob = self._chain.run(engine.SCORE_PATH, sequences, encoded, threads, None, states)
        return self._path(states, log_prob, sequences, encoded)

    def best_paths(
        self,
        x: Any,
        k: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> list[Path]:
        """The `k` likeliest paths, best first, or all if there are fewer. Ties go as in `viterbi`.

        For many sequences, each `Path` holds every sequence's path of that rank. A sequence that
        has run out of paths has `log_prob` -inf there, and states of -1.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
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
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """(n, T): independent draws from P(states | x); a list of such for a list of sequences.

        `seed` may be a NumPy `Generator`, which each call advances.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
        steps = sequences.per_step(draw_paths(self._chain, sequences, encoded, threads, n, seed).T)
        return [own.T for own in steps] if sequences.is_list else steps.T

    def forecast(
        self,
        x: Any,
        horizon: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        future_inputs: Any = None,
        threads: int | None = None,
    ) -> Forecast:
        """The states and observations of the `horizon` steps that follow `x`.

        `future_inputs` has the covariates of those steps, for a model that uses any. Many
        sequences share one table of them, or have a list with a table for each.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
        chain = self._chain.for_forecast(sequences, encoded, threads, horizon)
        beliefs = last_beliefs(chain, sequences, encoded, threads)
        if chain.emissions.is_conditional:
            return forecast_after(chain, sequences, beliefs, horizon, future_inputs)
        refuse_unused(future_inputs, False)
        return forecast_from(chain, beliefs, horizon, filtered=True)

    def residuals(
        self,
        x: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        inputs: Any = None,
        threads: int | None = None,
    ) -> Any:
        """One-step-ahead normal pseudo-residuals, in the shape of `x`; NaN where it is missing.

        Each is the normal quantile of P(X < x) + P(X = x) / 2 for its feature, given the earlier
        steps. If the model is right, those of a continuous feature are standard normal.
        """
        sequences, encoded = self._read(x, lengths, groups, inputs)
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

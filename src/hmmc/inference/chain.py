"""A hidden chain joined to its emissions: the one thing that the kernels run.

Every kind of model lowers itself to a `Chain`. Its states may outnumber the emissions' own, in
which case `columns` says which of those each one emits from.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc._native import engine
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.inputs import context_of
from hmmc.data.table import floats_of
from hmmc.emissions import Emissions, LogScores
from hmmc.errors import BadObservationError
from hmmc.inference.chunks import Chunks
from hmmc.transitions import Moves

# For a family in NumPy: about how many scores the kernels get at a time, and it is asked for.
CHUNK_SCORES, BLOCK_SCORES = 2**21, 2**16


class Counts(NamedTuple):
    """Expected counts over a chain's own states and moves. All of them add across data."""

    start: Floats
    moves: Floats
    occupancy: Floats
    statistics: list[Floats]  # One array for each of the emissions' factors.
    log_likelihoods: Floats  # One for each sequence.

    def plus(self, other: Counts, keep: float = 1.0) -> Counts:
        """`keep` times these counts, and all of `other`'s, whose `log_likelihoods` it takes."""
        return Counts(
            keep * self.start + other.start,
            keep * self.moves + other.moves,
            keep * self.occupancy + other.occupancy,
            [keep * a + b for a, b in zip(self.statistics, other.statistics, strict=True)],
            other.log_likelihoods,
        )


class Chain:
    def __init__(
        self,
        start: Floats,
        moves: Moves,
        emissions: Emissions,
        end: Floats | None = None,
        columns: NDArray[np.int32] | None = None,
    ) -> None:
        self.start, self.moves, self.emissions, self.end = start, moves, emissions, end
        self.n_states = moves.n_states
        self.owners = columns  # The model's own state for each of ours, unless they are the same.
        self.n_own = self.n_states if columns is None else int(columns.max()) + 1
        if isinstance(emissions, LogScores) and emissions.columns is not None:
            columns = emissions.columns if columns is None else emissions.columns[columns]
        self.columns = columns
        self.n_columns = self.n_states if columns is None else int(columns.max()) + 1
        factors = emissions._factors(self.n_columns)
        self.has_kernel = factors is not None
        self.n_features = sum(factor.n_features for factor in factors or ())
        self.native = engine.NativeChain(
            start,
            moves.weights,
            moves.row_starts,
            moves.targets,
            end,
            columns,
            self.n_columns,
            factors or LogScores()._factors(self.n_columns),
        )

    @property
    def decoder(self) -> Chain:
        """The chain to find best paths on: it has one path for each of the model's own."""
        return self

    def for_forecast(
        self, sequences: Sequences, encoded: Encoded, threads: int | None, horizon: int
    ) -> Chain:
        """The chain whose beliefs hold all that matters of this data and the steps after it."""
        return self

    def for_streams(self, who: str) -> Chain:
        """Itself, unless its states depend on the data. `who` needs them not to."""
        return self

    def folded(self, probs: Floats) -> Floats:
        """Sums the last axis from the chain's states to the model's own."""
        return probs

    def encode(self, sequences: Sequences) -> Encoded:
        table = sequences.table
        try:
            if self.emissions.is_conditional:
                return self.emissions._encode_in(table, context_of(sequences))
            encoded = self.emissions._encode_sequences(sequences)
        except BadRowError as error:
            raise sequences.refusal(error) from None
        values = encoded[0]
        if self.has_kernel and values.size != len(values) * self.n_features:
            table.require_features(self.n_features)
        return encoded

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
        """Fills `probs` and `states`. Returns the log probability, or an array for many."""
        lengths = sequences.lengths
        log_probs = None if lengths is None else np.empty(len(lengths))
        try:
            if self.has_kernel:
                values, byte_values = encoded
                log_prob = self.native.run(
                    algorithm,
                    values,
                    byte_values,
                    lengths,
                    threads,
                    log_probs,
                    probs,
                    states,
                    by_column,
                )
                return log_prob if lengths is None else log_probs
            if algorithm == engine.SCORE_PATH:
                assert states is not None
                scores = self._scores_along(states, encoded[0]), None
                return self._with_one_column.run(
                    algorithm, sequences, scores, threads, None, states
                )
            log_probs = np.zeros(len(sequences.bounds) - 1)
            chunks = self.chunks(algorithm, sequences, encoded, threads)
            for chunk in chunks.in_any_order():
                shares = np.empty_like(log_probs[chunk.sequences])
                outputs = _rows_of(chunk.rows, probs=probs, states=states)
                chunks.run(chunk, log_probs=shares, by_column=by_column, **outputs)
                log_probs[chunk.sequences] += shares
            return float(log_probs[0]) if lengths is None else log_probs
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None

    @cached_property
    def _with_one_column(self) -> Chain:
        return Chain(self.start, self.moves, LogScores(np.zeros(self.n_states)), self.end)

    def _scores_along(self, path: Array, values: Array) -> Floats:
        """Each row's log density in its state, from a family that has no kernel."""
        scores, size = np.empty(len(path)), self._chunk_size
        for first in range(0, len(path), size):
            rows = slice(first, first + size)
            columns = path[rows] if self.columns is None else self.columns[path[rows]]
            found = self.score_in_numpy(values[rows], first)
            scores[rows] = found[np.arange(len(found)), columns]
        return scores

    @property
    def _chunk_size(self) -> int:
        return max(CHUNK_SCORES // self.n_columns, 64)

    def run_whole(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        **job: Any,
    ) -> None:
        """For the algorithms that take no chunks: a family in NumPy is scored all at once."""
        try:
            if not self.has_kernel:
                encoded = self.score_in_numpy(encoded[0]), None
            self.native.run(algorithm, *encoded, sequences.lengths, threads, **job)
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        statistics: bool = False,
    ) -> Counts:
        """The E-step. `weights` are for each sequence, in [0, 1]."""
        sizes = self.native.statistics_sizes if statistics and self.has_kernel else ()
        flat = np.empty(sum(sizes))
        parts = np.empty(self.n_states), np.empty(self.native.n_moves), np.empty(self.n_states)
        log_probs = np.zeros(1 if sequences.lengths is None else len(sequences.lengths))
        try:
            if not self.has_kernel:
                return self._count_in_chunks(sequences, encoded, threads, weights, statistics)
            self.native.run(
                engine.SMOOTH,
                *encoded,
                sequences.lengths,
                threads,
                log_probs,
                counts=(*parts, flat if sizes else None),
                weights=weights,
            )
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None
        by_factor, first = [], 0
        for size in sizes:
            by_factor.append(flat[first : first + size])
            first += size
        return Counts(*parts, by_factor, log_probs)

    def _count_in_chunks(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None,
        statistics: bool,
    ) -> Counts:
        totals = np.zeros(self.n_states), np.zeros(self.native.n_moves), np.zeros(self.n_states)
        log_probs = np.zeros(len(sequences.bounds) - 1)
        gathered: Any = 0.0
        chunks = self.chunks(engine.SMOOTH, sequences, encoded, threads)
        for chunk in chunks.in_any_order():
            parts = [np.empty_like(total) for total in totals]
            shares = np.empty_like(log_probs[chunk.sequences])
            n_rows = chunk.rows.stop - chunk.rows.start
            probs = np.empty((n_rows, self.n_columns)) if statistics else None
            own = None if weights is None else weights[chunk.sequences]
            chunks.run(
                chunk,
                log_probs=shares,
                probs=probs,
                by_column=True,
                counts=(*parts, None),
                weights=own,
            )
            log_probs[chunk.sequences] += shares
            for total, part in zip(totals, parts, strict=True):
                total += part
            if probs is not None:
                if own is not None:
                    probs *= own.repeat(n_rows if chunk.lengths is None else chunk.lengths)[:, None]
                x = floats_of(encoded, chunk.rows)
                seen = observed_rows(x)
                shown = (x.copy(), probs) if seen.all() else (x[seen], probs[seen])
                gathered = gathered + np.asarray(self.emissions.statistics(*shown))
        return Counts(*totals, [gathered] if statistics else [], log_probs)

    def chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        size: int | None = None,
    ) -> Chunks:
        def read(rows: slice) -> Encoded:
            if self.has_kernel:
                return encoded[0][rows], encoded[1]
            return self.score_in_numpy(encoded[0][rows], rows.start), None

        size = size or self._chunk_size
        return Chunks(self.native, algorithm, read, sequences.bounds, size, threads)

    def posterior_chunks(
        self, sequences: Sequences, threads: int | None, size: int, by_column: bool
    ) -> Iterator[Floats]:
        chunks = self.chunks(engine.SMOOTH, sequences, self.encode(sequences), threads, size)
        return self._posteriors_of(chunks, sequences, by_column)

    def _posteriors_of(
        self, chunks: Chunks, sequences: Sequences, by_column: bool
    ) -> Iterator[Floats]:
        width = self.n_columns if by_column else self.n_states
        try:
            for chunk in chunks:
                probs = np.empty((chunk.rows.stop - chunk.rows.start, width))
                chunks.run(chunk, probs=probs, by_column=by_column)
                yield probs
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None

    def score_in_numpy(self, values: Array, first_row: int = 0) -> Floats:
        """(T, C) log densities from a family that has no kernel."""
        scores = np.empty((len(values), self.n_columns))
        size = max(BLOCK_SCORES // self.n_columns, 256)
        for first in range(0, len(values), size):
            rows = slice(first, first + size)
            self._score_block(values[rows], first_row + first, scores[rows])
        return scores

    def _score_block(self, values: Array, first_row: int, scores: Floats) -> None:
        x = values.astype(np.float64, order="C")
        name = f"{type(self.emissions).__name__}.log_density"
        refuse_rows(np.isinf(x), first_row, "it is not finite")
        seen = observed_rows(x)
        shape = int(np.count_nonzero(seen)), self.n_columns
        rows: Any = seen if shape[0] < len(x) else ...
        scores[...] = 0
        if shape[0]:
            found = np.asarray(self.emissions.log_density(x[rows]))
            if found.shape != shape:
                raise ValueError(f"{name} returned shape {found.shape}, not {shape}")
            scores[rows] = found
        refuse_rows(~(scores < engine.MAX_WEIGHT), first_row, f"{name} gave NaN or +inf for it")

    def _refusal(self, error: Exception, sequences: Sequences) -> BadObservationError:
        if isinstance(error, BadObservationError):
            row = int(sequences.bounds[error.sequence]) + error.step
            problem = self.emissions._problem_with(sequences.table.rows(slice(row, row + 1)))
            error = BadRowError(row, problem)
        assert isinstance(error, BadRowError)
        return sequences.refusal(error)


def _rows_of(rows: slice, **outputs: Array | None) -> dict[str, Array]:
    return {name: array[rows] for name, array in outputs.items() if array is not None}


def observed_rows(x: Floats) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(x.reshape(len(x), -1)).all(axis=1))


def refuse_rows(bad: NDArray[np.bool_], first_row: int, problem: str) -> None:
    if bad.any():
        raise BadRowError(first_row + int(np.argmax(bad)) * len(bad) // bad.size, problem)

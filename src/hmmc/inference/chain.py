"""A hidden chain joined to its emissions: the one thing that the kernels run.

Its joint states may outnumber the model's own, whose numbers are then their `owners`. Several of
those may share a row of the emissions, which `columns` gives for each joint state. Beside the
observations it reads `sequences.move_inputs`, if its transitions need any, and `sequences.known`.

What NumPy computes, the scores of a family or the matrices of a kind, reaches the kernels a chunk
at a time.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type
from hmmc.constraints import Constraint
from hmmc.counts import NOTHING, Counts
from hmmc.data import BadRowError, Encoded, Sequences, Table
from hmmc.data.inputs import context_of
from hmmc.data.table import as_rows
from hmmc.emissions import Emissions, LogScores
from hmmc.errors import BadInputError, BadObservationError
from hmmc.inference.chunks import Chunks
from hmmc.inference.known import count_along, sum_along
from hmmc.inference.labels import Labels, labelled
from hmmc.inference.numpy_families import refuse_rows as refuse_rows
from hmmc.inference.numpy_families import scores_of, sums_of
from hmmc.transitions import Moves, Transitions
from hmmc.transitions.base import Source
from hmmc.transitions.joint import Joint

# For a part in NumPy: about how many numbers the kernels get at a time.
CHUNK_SCORES = 2**21
# What probabilities are given for: joint states, the model's own, or the emissions' rows.
JOINT, OWNERS, COLUMNS = "joint", "by_owner", "by_column"
ALL = slice(None)

type Free = Mapping[str, Constraint]  # The parameters of the transitions that are being learned.


class Chain:
    table: Transitions | None = None  # What gives each step's weights, unless they are stored.
    source: Source | None = None
    drivers: NDArray[np.int32] | None = None

    def __init__(self, joint: Joint, emissions: Emissions) -> None:
        self.joint, self.emissions = joint, emissions
        self.n_states, self.n_own = joint.n_states, joint.n_own
        self.owners = columns = joint.owners
        if isinstance(emissions, LogScores) and emissions.columns is not None:
            columns = emissions.columns if columns is None else emissions.columns[columns]
        self.columns = columns
        self.n_columns = n_columns = joint.n_own if columns is None else int(columns.max()) + 1
        factors = emissions._factors(n_columns)
        self.has_kernel = self.is_direct = factors is not None  # Direct: no part is in NumPy.
        if (table := joint.table) is not None:
            self.table, self.drivers = table.kind, table.drivers
            self.source = table.kind._source(table.shape, table.normalized)
            self.is_direct &= not table.kind._is_evaluated
        self.is_plain = self.is_direct and table is None and joint.owners is None
        _, weights, row_starts, targets, _ = joint.moves or (None,) * 5
        self.native = engine.NativeChain(
            joint.start,
            weights,
            row_starts,
            targets,
            joint.end,
            columns,
            n_columns,
            factors or LogScores()._factors(n_columns),
            source=self.source,
            drivers=self.drivers,
            owners=joint.owners,
        )
        self.n_features = self.native.n_features if self.has_kernel else 0

    @property
    def start(self) -> Floats:
        return self.joint.start

    @property
    def end(self) -> Floats | None:
        return self.joint.end

    @property
    def moves(self) -> Moves | None:
        return self.joint.moves

    @property
    def reads_inputs(self) -> bool:
        """Whether its transitions or its emissions use `inputs=`."""
        return self.emissions.n_inputs > 0 or (self.table is not None and self.table._reads_inputs)

    @property
    def reads_plainly(self) -> bool:
        """Whether the kernels take the `columns` of its table's inputs just as they are."""
        table = self.joint.table
        if table is None or table.kind._is_evaluated or table.kind._reads_earlier:
            return False
        return not (table.never_stays and table.kind._gives_tables)

    @property
    def decoder(self) -> Chain:
        """The chain to find best paths on: it has one path for each of the model's own."""
        return self if self.joint.decoder is self.joint else self._twin

    @cached_property
    def _twin(self) -> Chain:
        return Chain(self.joint.decoder, self.emissions)

    def for_forecast(
        self, sequences: Sequences, encoded: Encoded, threads: int | None, horizon: int
    ) -> Chain:
        """The chain whose beliefs hold all that matters of this data and the steps after it."""
        return self

    def for_streams(self, who: str) -> Chain:
        """Itself, unless its states depend on the data. `who` needs them not to."""
        return self

    def continued_from(self, belief: Floats | None) -> Chain:
        """For a stream: it starts in a belief over the joint states, if any, and does not end."""
        start = self.start if belief is None else belief
        return Chain(Joint(start, self.moves, None, self.owners, self.joint.table), self.emissions)

    def folded(self, probs: Floats) -> Floats:
        """Sums the last axis from the joint states to the model's own."""
        return self.joint.folded(probs)

    def for_kernel(self, rows: Array) -> Array:
        """What the kernels read as inputs, for rows of `move_inputs`."""
        return self.joint.for_kernel(rows)

    def problem_with_inputs(self, row: Array) -> str:
        return self.joint.problem_with(row)

    def require_moves(self, rows: Array, n_unread: int) -> None:
        """Raises `BadRowError` for the first of these `move_inputs` that the kernels refuse."""
        blind = Chain(self.continued_from(None).joint, unobserved(self.n_own))
        sequences = Sequences(Table(np.broadcast_to(0.0, len(rows) + 1 - n_unread)))
        sequences.move_inputs = rows if n_unread else np.vstack([rows[:1], rows])
        try:
            blind.run(engine.SCORE, sequences, (sequences.table.numbers(), None), 1)
        except BadObservationError as error:
            row = error.step - 1 + n_unread
            raise BadRowError(row, self.problem_with_inputs(rows[row : row + 1])) from None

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

    def _beside(self, sequences: Sequences, rows: slice, goes_on: bool = False) -> dict[str, Any]:
        """The kernels' arguments for the inputs and the labels of some rows."""
        found: dict[str, Any] = {}
        if self.table is not None and self.table._reads_inputs:
            found["inputs"] = self.for_kernel(_move_inputs(sequences, rows, goes_on))
        if (known := sequences.known) is not None:
            found |= {"labels": known.codes[rows], "label_sets": known.sets}
        return found

    def _known_path(self, sequences: Sequences) -> Array | None:
        """The one path of joint states that the labels allow, if they allow only one."""
        path = None if sequences.known is None else sequences.known.path
        if path is None or not self.is_direct or self.joint.decoder is not self.joint:
            return None
        return self.joint.lifted(path, sequences.bounds)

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
        """Fills `probs` and `states`, which are in the model's own states, or `probs` by column.

        Returns the log probability, or an array with one for each of many sequences.
        """
        if self.is_plain and sequences.known is None and sequences.lengths is None:
            values, byte_values = encoded
            try:  # Kept short, for tiny calls.
                return self.native.run(
                    algorithm, values, byte_values, None, threads, None, probs, states, by_column
                )
            except BadObservationError as error:
                raise self._refusal(error, sequences) from None
        job = sequences, encoded, threads
        if algorithm == engine.SCORE_PATH:
            assert states is not None
            if not self.is_direct:  # A mask gives the same, and can be run in chunks.
                return self._run(
                    engine.SCORE, labelled(sequences, Labels(states, self.n_own)), *job[1:]
                )
            return self.decoder._run(
                algorithm, *job, None, self.joint.lifted(states, sequences.bounds)
            )
        if algorithm == engine.SCORE and (path := self._known_path(sequences)) is not None:
            return self._run(engine.SCORE_PATH, labelled(sequences, None), *job[1:], None, path)
        if algorithm != engine.VITERBI or self.owners is None:
            return self._run(algorithm, *job, probs, states, by_column)
        assert states is not None
        path = np.empty(len(states), state_type(self.n_states))
        log_prob = self.decoder._run(algorithm, *job, None, path)
        states[:] = self.owners.astype(states.dtype)[path]
        return log_prob

    def _run(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        probs: Array | None = None,
        states: Array | None = None,
        by_column: bool = False,
    ) -> Any:
        """Paths are in joint states, but for the likeliest states of a posterior."""
        lengths, by_owner = sequences.lengths, self.owners is not None and not by_column
        try:
            if self.is_direct:
                log_probs = None if lengths is None else np.empty(len(lengths))
                job = algorithm, *encoded, lengths, threads, log_probs, probs, states, by_column
                log_prob = self.native.run(*job, by_owner=by_owner, **self._beside(sequences, ALL))
                return log_prob if lengths is None else log_probs
            log_probs = np.zeros(len(sequences.bounds) - 1)
            chunks = self.chunks(algorithm, sequences, encoded, threads)
            for chunk in chunks.in_any_order():
                shares = np.empty_like(log_probs[chunk.sequences])
                outputs = _rows_of(chunk.rows, probs=probs, states=states)
                chunks.run(
                    chunk, log_probs=shares, by_column=by_column, by_owner=by_owner, **outputs
                )
                log_probs[chunk.sequences] += shares
            return float(log_probs[0]) if lengths is None else log_probs
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None

    def run_whole(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        states: Array,
        **job: Any,
    ) -> None:
        """Fills `states` with several paths. These algorithms take no chunks."""
        chain = self.decoder if algorithm == engine.BEST_PATHS else self
        paths = states if self.owners is None else np.zeros(states.shape, state_type(self.n_states))
        try:
            if not self.has_kernel:
                encoded = self.score_in_numpy(encoded[0]), None
            job |= self._beside(sequences, ALL)
            chain.native.run(algorithm, *encoded, sequences.lengths, threads, states=paths, **job)
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None
        if self.owners is not None:
            states[...] = self.owners.astype(states.dtype)[paths]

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
        """The E-step. `weights` are for each sequence, in [0, 1].

        It gathers the emissions' `statistics` if asked, and the transitions' if any are `free`.
        Where the labels leave one path, it counts along that with no recursion.
        """
        if labels is not None:
            sequences = labelled(sequences, labels)
        try:
            if sequences.known is not None and self.table is None:
                counts = self._count_along(sequences, encoded, threads, weights, statistics)
                if counts is not None:
                    return counts
            if not self.is_direct:
                return self._count_in_chunks(sequences, encoded, threads, weights, statistics, free)
            lengths = sequences.lengths
            n_sequences = 1 if lengths is None else len(lengths)
            counts, outputs = self._room_for_counts(n_sequences, statistics, free)
            if self.table is not None or sequences.known is not None:
                outputs |= self._beside(sequences, ALL)
            values, byte_values = encoded
            self.native.run(
                engine.SMOOTH, values, byte_values, lengths, threads, weights=weights, **outputs
            )
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None
        return counts

    def _count_along(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None,
        statistics: bool,
    ) -> Counts | None:
        """None unless the labels leave one path. If they leave none, the recursion says where."""
        if (path := self._known_path(sequences)) is None:
            return None
        bare, bounds = labelled(sequences, None), sequences.bounds
        log_probs = np.atleast_1d(self._run(engine.SCORE_PATH, bare, encoded, threads, None, path))
        if not np.isfinite(log_probs).all():
            return None
        sums = []
        if statistics:
            sums = sum_along(self.native, sequences.known.path, bounds, encoded, weights)
        return Counts(*count_along(self.joint, path, bounds, weights), sums, log_probs)

    def _room_for_counts(
        self, n_sequences: int, statistics: bool, free: Free | None
    ) -> tuple[Counts, dict[str, Any]]:
        """Counts that the kernels will fill, and the arguments that ask them to."""
        native, n, log_probs = self.native, self.n_states, np.empty(n_sequences)
        start, moves, occupancy = np.empty(n), np.empty(native.n_moves), np.empty(n)
        flat, by_factor, sums = None, [], NOTHING
        if statistics and self.has_kernel:
            flat, first = np.empty(sum(sizes := native.statistics_sizes)), 0
            for size in sizes:
                by_factor.append(flat[first : (first := first + size)])
        outputs = {"counts": (start, moves, occupancy, flat), "log_probs": log_probs}
        if free and native.n_transition_statistics:
            sums = outputs["transition_statistics"] = np.empty(native.n_transition_statistics)
        return Counts(start, moves, occupancy, by_factor, log_probs, sums), outputs

    def _count_in_chunks(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None,
        statistics: bool,
        free: Free | None,
    ) -> Counts:
        total, log_probs, table = None, np.zeros(len(sequences.bounds) - 1), self.joint.table
        chunks = self.chunks(engine.SMOOTH, sequences, encoded, threads)
        for chunk in chunks.in_any_order():
            shares = log_probs[chunk.sequences]
            counts, outputs = self._room_for_counts(len(shares), statistics, free)
            own = None if weights is None else weights[chunk.sequences]
            if statistics and not self.has_kernel:
                outputs |= {"probs": np.empty((chunk.n_rows, self.n_columns)), "by_column": True}
            if free and table is not None and table.kind._is_evaluated:
                outputs["pair_probs"] = np.empty((chunk.n_rows + chunk.goes_on, *table.shape))
            chunks.run(chunk, weights=own, **outputs)
            shares += counts.log_likelihoods
            if "probs" in outputs:
                counts.statistics.append(
                    sums_of(self.emissions, encoded, chunk, outputs["probs"], own)
                )
            if table is not None and "pair_probs" in outputs:
                rows = _move_inputs(sequences, chunk.rows, chunk.goes_on)
                sums = table.kind._statistics(rows, outputs["pair_probs"], free)
                counts = counts._replace(move_statistics=sums)
            total = counts if total is None else total.plus(counts)
        assert total is not None
        return total._replace(log_likelihoods=log_probs)

    def chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        size: int | None = None,
    ) -> Chunks:
        def read(rows: slice, goes_on: bool) -> dict[str, Any]:
            values, byte_values = encoded[0][rows], encoded[1]
            if not self.has_kernel:
                values, byte_values = self.score_in_numpy(values, rows.start), None
            beside = self._beside(sequences, rows, goes_on)
            return {"values": values, "byte_values": byte_values, **beside}

        is_evaluated = self.table is not None and self.table._is_evaluated
        width = max(self.n_columns, is_evaluated * self.native.n_weights)
        usual = max(CHUNK_SCORES // width, 8 if is_evaluated else 64)
        return Chunks(self.native, algorithm, read, sequences.bounds, size or usual, threads)

    def in_chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        of: str,
        size: int | None = None,
    ) -> Iterator[tuple[slice, Floats]]:
        """Some rows and their probabilities, `of` the `JOINT` states, `OWNERS` or `COLUMNS`."""
        width = {JOINT: self.n_states, OWNERS: self.n_own, COLUMNS: self.n_columns}[of]
        if of == JOINT and size is None and self.owners is not None:
            size = 1 + CHUNK_SCORES // max(width, self.native.n_weights)
        chunks = self.chunks(algorithm, sequences, encoded, threads, size)
        is_summed = of == COLUMNS or (of == OWNERS and self.owners is not None)
        try:
            for chunk in chunks:
                probs = np.empty((chunk.n_rows, width))
                chunks.run(chunk, probs=probs, **({of: True} if is_summed else {}))
                yield chunk.rows, probs
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None

    def own_scores(self, encoded: Encoded, rows: slice) -> Floats:
        """The log density of some rows, which are known to be valid, in the model's own states."""
        if self.has_kernel:
            x = as_rows((encoded[0][rows], encoded[1]))
            engine.run_densities(self.native, x, scores := np.empty((len(x), self.n_columns)))
        else:
            scores = self.score_in_numpy(encoded[0][rows])
        return scores if self.columns is None else scores[:, self.columns[: self.n_own]]

    def score_in_numpy(self, values: Array, first_row: int = 0) -> Floats:
        """(T, C) log densities from a family that has no kernel."""
        return scores_of(self.emissions, self.n_columns, values, first_row)

    def _refusal(self, error: Exception, sequences: Sequences) -> BadObservationError:
        if isinstance(error, BadObservationError):
            row = int(sequences.bounds[error.sequence]) + error.step
            if isinstance(error, BadInputError):
                problem = self.problem_with_inputs(sequences.move_inputs[row : row + 1])
            else:
                problem = self.emissions._problem_with(sequences.table.rows(slice(row, row + 1)))
            error = BadRowError(row, problem)
        assert isinstance(error, BadRowError)
        return sequences.refusal(error)


def chain_without_moves(emissions: Emissions, n_states: int) -> Chain:
    """For encoding and scoring with a family alone. Every state starts with weight 1, and stays."""
    n = n_states
    staying = Moves(n, np.ones(n), np.arange(n + 1), np.arange(n, dtype=np.int32))
    return Chain(Joint(np.ones(n), staying), emissions)


def unobserved(n_states: int) -> Emissions:
    """Emissions that read one column of log scores, which are 0 where nothing is seen."""
    return LogScores(np.zeros(n_states))


def some_rows(
    sequences: Sequences, encoded: Encoded, rows: Array, lengths: Array
) -> tuple[Sequences, Encoded]:
    """Those rows, with their inputs and labels, as sequences of these lengths."""
    values = encoded[0][rows]
    part = Sequences(Table(values))
    part.lengths = lengths.astype(np.int64)
    if sequences.move_inputs is not None:
        part.move_inputs = sequences.move_inputs[rows]
    if sequences.known is not None:
        part.known = sequences.known.rows(rows)
    return part, (values, encoded[1])


def _move_inputs(sequences: Sequences, rows: slice, goes_on: bool) -> Array:
    """Those of some rows, and of the next if the sequence `goes_on`."""
    return np.asarray(sequences.move_inputs[slice(rows.start, rows.stop + 1) if goes_on else rows])


def _rows_of(rows: slice, **outputs: Array | None) -> dict[str, Array]:
    return {name: array[rows] for name, array in outputs.items() if array is not None}

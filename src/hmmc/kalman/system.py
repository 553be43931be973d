"""A model as the kernels take it, and data as they read it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hmmc._native import kalman as native
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Sequences
from hmmc.data.inputs import Columns, require_inputs
from hmmc.errors import ImpossibleSequenceError
from hmmc.kalman.parts import AXES, COVARIANCES, Function, flaw_of, full_shape
from hmmc.kalman.stationary import stationary_covariance

WINDOW_VALUES = 2**17  # Of the matrices that a function gives at once.
OF_MOVES = ("transitions", "process_noise")  # The first step of a sequence has no use for these.
FLOAT64 = np.dtype(np.float64)
REFUSALS = (native.RefusedRowError, BadRowError)  # Errors that know only their row.


class _Numbers:
    """Tells `read_sequences` that the observations are plain numbers."""

    takes_tokens, column_names = False, None


NUMBERS = _Numbers()


class Rows(NamedTuple):
    """Sequences laid end to end."""

    values: Floats  # (T,) or (T, D)
    lengths: Array | None
    inputs: Floats | None = None  # (T, P)
    moves: Array | None = None  # With inputs, (T,): whether the state moves into each step.


class System:
    """Constant parts as full arrays, named as in `AXES`, and functions for those that vary."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        arrays: dict[str, Floats],
        functions: dict[str, Function],
        is_stationary: bool,
    ) -> None:
        self.sizes, self.arrays, self.functions = sizes, arrays, functions
        self.n, self.d, self.p = sizes["N"], sizes["D"], sizes.get("P", 0)
        self.is_stationary = is_stationary
        self.lowered = arrays | _stationary_start(arrays) if is_stationary else arrays
        self.native = native.NativeModel(self.n, self.d, self.p, self.lowered)
        self.uses_inputs = bool(self.p or functions)

    def __reduce__(self) -> tuple[Any, ...]:
        return System, (self.sizes, self.arrays, self.functions, self.is_stationary)

    def with_arrays(self, arrays: Mapping[str, Floats]) -> System:
        return System(self.sizes, {**self.arrays, **arrays}, self.functions, self.is_stationary)

    def rows_of(self, sequences: Sequences, columns: Columns, has_begun: Any = False) -> Rows:
        """`has_begun` says, for all sequences or for each, whether steps came before."""
        table = sequences.table
        table.require_features(self.d)
        values = table.numbers()
        if values.dtype is not FLOAT64:
            values = values.astype(np.float64)
        if not self.uses_inputs:
            return Rows(values, sequences.lengths)
        moves = np.ones(len(values), bool)
        moves[sequences.bounds[:-1]] = has_begun
        return Rows(
            values, sequences.lengths, self.read_inputs(sequences.inputs, columns, moves), moves
        )

    def read_inputs(self, inputs: Any, columns: Columns, moves: Array) -> Floats:
        """(T, P). A row that nothing reads, such as the time since no step, may be missing."""
        reads_all = not (self.functions.keys() <= set(OF_MOVES)) or any(
            name in self.lowered for name in ("observation_inputs", "start_inputs")
        )
        needed = np.ones_like(moves) if reads_all else moves
        if inputs is None and not needed.any():
            return np.zeros((len(moves), self.p))
        values = require_inputs(inputs, "this model").read(columns, self.p or None, needed)
        if not reads_all:
            values[~moves] = 0
        return np.ascontiguousarray(values)

    def run(
        self, algorithm: int, rows: Rows, threads: int | None, *outputs: Any, **options: Any
    ) -> Any:
        """The log likelihood, or one for each sequence."""
        windows = _Windows(self, rows) if self.functions else None
        inputs = rows.inputs if self.p else None
        return self.native.run(
            algorithm, rows.values, rows.lengths, inputs, windows, threads, *outputs, **options
        )

    def matrices(self, name: str, rows: Rows, which: slice = slice(None)) -> Floats:
        """One of the four matrices: itself if it is constant, else one for each of those rows."""
        if name not in self.functions:
            return self.arrays[name]
        assert rows.inputs is not None
        assert rows.moves is not None
        inputs, moves = rows.inputs[which], rows.moves[which]
        shape = tuple(self.sizes[axis] for axis in AXES[name])
        if name in OF_MOVES and not moves.all():
            found = np.zeros((len(inputs), *shape))
            if moves.any():
                found[moves] = evaluate(name, self.functions[name], inputs[moves], shape)
        else:
            found = evaluate(name, self.functions[name], inputs.copy(), shape)
        if name in COVARIANCES:
            bad = native.first_non_covariance(found, len(found), shape[0])
        else:
            is_finite = np.isfinite(found)
            bad = len(found) if is_finite.all() else int(is_finite.all(axis=(1, 2)).argmin())
        if bad < len(found):
            problem = f"for its inputs {inputs[bad]}, the {name} {flaw_of(found[bad])}"
            raise BadRowError((which.start or 0) + bad, problem)
        return found

    def window_size(self) -> int:
        return max(WINDOW_VALUES // (self.n + self.d) ** 2, native.MAX_SIZE)

    def blocks(self, n_rows: int) -> list[slice]:
        """Runs of rows whose varying matrices take little memory."""
        size = self.window_size() if self.functions else n_rows
        return [slice(first, first + size) for first in range(0, n_rows, size)]

    def signal(
        self, algorithm: int, rows: Rows, threads: int | None, is_full: bool, **options: Any
    ) -> tuple[Floats, Floats]:
        """The means of the rows without their noise, and their variances or whole covariances."""
        n_rows, d = len(rows.values), self.d
        means, spreads = np.empty((n_rows, d)), np.empty((n_rows, d, d) if is_full else (n_rows, d))
        options |= {"of_rows": True, "only_variances": not is_full}
        self.run(algorithm, rows, threads, means, spreads, **options)
        if rows.inputs is not None and "observation_inputs" in self.arrays:
            means += rows.inputs @ self.arrays["observation_inputs"].T
        return means, spreads

    def observation_moments(
        self, rows: Rows, threads: int | None, is_full: bool, **options: Any
    ) -> tuple[Floats, Floats]:
        """The same with the noise, for each row given those before it."""
        means, spreads = self.signal(native.PREDICT, rows, threads, is_full, **options)
        for block in self.blocks(len(means)):
            noise = self.matrices("observation_noise", rows, block)
            spreads[block] += noise if is_full else noise.diagonal(axis1=-2, axis2=-1)
        return means, spreads


class _Windows:
    """Gives the kernels the varying matrices where they have got to, going either way."""

    def __init__(self, system: System, rows: Rows) -> None:
        self.system, self.rows, self.first = system, rows, 0

    def __call__(self, first: int, count: int) -> tuple[int, int, dict[str, Floats]]:
        system, size = self.system, self.system.window_size()
        self.first = first if first >= self.first else max(first + count - size, 0)
        which = slice(self.first, min(self.first + size, len(self.rows.values)))
        matrices = {name: system.matrices(name, self.rows, which) for name in system.functions}
        return self.first, which.stop - self.first, matrices


def evaluate(
    name: str, function: Function, inputs: Floats, shape: tuple[int, ...] | None
) -> Floats:
    """A function's matrix for each row. With no `shape` to go by, numbers stay numbers."""
    given, count = np.asarray(function(inputs)), len(inputs)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must return real numbers, not {given.dtype}")
    found = given.astype(np.float64, order="C", copy=False)
    if found.shape == (count,) and shape is None:
        return found
    if found.shape == (count,) and shape and shape[0] == shape[1]:
        return np.where(np.eye(shape[0], dtype=bool), found[:, None, None], 0.0)
    if found.ndim == 2 and (name == "emissions" or found.shape[1] == 1):
        found = found.reshape(len(found), *full_shape(name, found.shape[1:]))
    if found.ndim != 3 or found.shape != (count, *(shape or found.shape[1:])) or not found.size:
        needed = ", ".join(map(str, (count, *(shape or AXES[name]))))
        raise ValueError(
            f"{name} returned shape {given.shape} for {count} row(s), but needs ({needed})"
        )
    return np.require(found, requirements=["C", "A"])


def _stationary_start(arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    """With inputs, the mean is where the first row of them would have held the state."""
    transitions = arrays["transitions"]
    start = {"start_covariance": stationary_covariance(transitions, arrays["process_noise"])}
    if "state_inputs" in arrays:
        settled = np.linalg.solve(np.eye(len(transitions)) - transitions, arrays["state_inputs"])
        start["start_inputs"] = np.ascontiguousarray(settled)
    return start


def problem_of(error: native.RefusedRowError | BadRowError, rows: Rows | None) -> tuple[int, str]:
    """The row that was refused, and why, in words."""
    if isinstance(error, BadRowError):
        return error.row, error.problem
    row, kind = error.args
    if kind == "overflow":
        return row, "the state's mean or variance has grown beyond what a double can hold"
    if kind == "impossible":
        return row, "the model predicts it with no variance, but as another value"
    shown = "it is" if rows is None else f"it is {rows.values[row]}, which is"
    return row, f"{shown} infinite. Use NaN for a missing value"


def refusal(
    error: native.RefusedRowError | BadRowError, sequences: Sequences, rows: Rows | None = None
) -> ValueError:
    """The error for the user, which names the place."""
    return of_kind(error, sequences.refusal(BadRowError(*problem_of(error, rows))))


def of_kind(error: Exception, placed: Any) -> ValueError:
    """`placed` is a `BadObservationError`, which will do unless the row was impossible."""
    if isinstance(error, native.RefusedRowError) and error.args[1] == "impossible":
        return ImpossibleSequenceError(placed.sequence, placed.step, str(placed), placed.row)
    found: ValueError = placed
    return found

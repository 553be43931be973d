"""Sums and maxima over the paths of a lattice of log weights, and their gradients, in NumPy.

A path's log weight is `log_start[s[0]] + log_end[s[-1]]`, plus `log_scores[t, s[t]]` at every step
and `log_transitions[t, s[t - 1], s[t]]` at every step but the first. `hmmc.torch` and `hmmc.jax`
have the same functions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmc._native import lattice as native
from hmmc._native.engine import MAX_DENSE_STATES
from hmmc.arrays import Array, require
from hmmc.errors import ImpreciseError

__all__ = ["Gradients", "gradients", "log_partition", "viterbi"]

NAMES = ("log_start", "log_transitions", "log_scores", "log_end")
OWN_AXES = (1, 3, 2, 1)  # Of each of those, after the batch's.
SPOILED = -2  # The states of a sequence that holds NaN or +inf.
NO_SECOND_DERIVATIVE = "hmmc has first derivatives of the log partition function, but no second"
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Gradients(NamedTuple):
    """The log partition function, and the gradient of its sum, shaped like each argument.

    Attributes:
        log_partition: One for each sequence.
        start: The probability of each first state.
        transitions: The expected number of each move.
        scores: The probability of each state at each step, and 0 in the padding.
        end: The probability of each last state, or None without `log_end`.
    """

    log_partition: Any
    start: Array
    transitions: Array
    scores: Array
    end: Array | None


def log_partition(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
    threads: int | None = None,
) -> Any:
    """The log of the summed weights of all paths: a number, or (B,) for a batch.

    It is -inf if no path is possible. The arithmetic is in double precision, and the result is
    float32 only if `log_scores` is.

    Args:
        log_start: Broadcasts to (..., N). Like all four, it holds real numbers or -inf.
        log_transitions: Broadcasts to (..., T, N, N), with row = from. Matrix t leads into step t,
            so the first is ignored. One matrix for each sequence has shape (B, 1, N, N).
        log_scores: (T, N), or (B, T, N).
        log_end: Broadcasts to (..., N), and applies to each sequence's last step.
        lengths: (B,) steps, from 0 to T. Later steps are padding, which may hold anything.
        threads: The most that a large call uses. Results are the same for any number.

    Raises:
        ValueError: The shapes do not fit, or there is NaN or +inf outside the padding.
    """
    batch = _Batch((log_start, log_transitions, log_scores, log_end), lengths)
    return batch.run(threads)


def gradients(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
    threads: int | None = None,
) -> Gradients:
    """`log_partition` with its gradients, to which an impossible sequence adds nothing."""
    batch = _Batch((log_start, log_transitions, log_scores, log_end), lengths)
    slopes: list[Any] = [
        None if part is None else np.empty(part.shape, part.dtype) for part in batch.log_weights
    ]
    values = batch.run(threads, gradients=slopes)
    if np.isnan(slopes[0]).any():
        raise ImpreciseError(
            "every path of a sequence goes through a log weight more than 1e15 below the best, "
            "where a double cannot tell paths apart. Use -inf to rule a state or a move out"
        )
    return Gradients(values, *slopes)


def viterbi(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
    threads: int | None = None,
) -> Array:
    """The states of the heaviest path: (T,) or (B, T) int32. Arguments are `log_partition`'s.

    The padding holds -1, and so does all of a sequence that has no path. Ties go to the lowest
    final state, then the lowest predecessor.
    """
    batch = _Batch((log_start, log_transitions, log_scores, log_end), lengths)
    states = np.empty(batch.scores.shape[:-1], np.int32)
    batch.run(threads, states=states)
    return states


def check_shapes(log_weights: Sequence[Any], lengths: Any) -> None:
    """Refuses arguments that do not fit together. They may be any library's arrays."""
    shape = tuple(log_weights[2].shape)
    if len(shape) not in (2, 3) or not 0 < shape[-1] <= MAX_DENSE_STATES:
        raise ValueError(
            f"log_scores has shape {shape}, but needs (steps, states) or (sequences, steps, "
            f"states), with from 1 to {MAX_DENSE_STATES:,} states"
        )
    edge = (*shape[:-2], shape[-1])
    for name, part, full in (
        ("log_start", log_weights[0], edge),
        ("log_transitions", log_weights[1], (*shape, shape[-1])),
        ("log_end", log_weights[3], edge),
    ):
        own = () if part is None else tuple(part.shape)
        if own != full[len(full) - len(own) :] and not _broadcasts(own, full):
            raise ValueError(f"{name} has shape {own}, which does not broadcast to {full}")
    if lengths is not None and tuple(lengths.shape) != shape[:-2]:
        raise ValueError(f"lengths has shape {tuple(lengths.shape)}, but needs {shape[:-2]}")


def _broadcasts(own: tuple[int, ...], full: tuple[int, ...]) -> bool:
    pairs = zip(own[::-1], full[::-1], strict=False)
    return len(own) <= len(full) and all(size == 1 or size == wanted for size, wanted in pairs)


def _real(name: str, value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype in _FLOATS and array.flags.aligned:
        return array.view(array.dtype.type)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(np.float64)


class _Batch:
    def __init__(self, given: tuple[Any, ...], lengths: Any) -> None:
        self.log_weights = [
            None if part is None and name == "log_end" else _real(name, part)
            for name, part in zip(NAMES, given, strict=True)
        ]
        self.scores: Any = self.log_weights[2]
        self.lengths = None if lengths is None else np.asarray(lengths)
        if self.lengths is not None:
            if self.lengths.dtype.kind not in "iu" and self.lengths.size:
                raise TypeError(f"lengths must be whole numbers, not {self.lengths.dtype}")
            self.lengths = self.lengths.astype(np.int64)
        check_shapes(self.log_weights, self.lengths)

    def run(self, threads: int | None, **outputs: Any) -> Any:
        values = np.empty(self.scores.shape[:-2], self.scores.dtype)
        native.run(self.log_weights, self.lengths, None, None, values, threads, **outputs)
        if np.isnan(values).any():
            self.refuse()
        return values[()]

    def refuse(self) -> None:
        """Names the first NaN or +inf that is not in the padding."""
        n_steps = self.scores.shape[-2]
        lengths = np.full(self.scores.shape[:-2], n_steps) if self.lengths is None else self.lengths
        is_step = np.arange(n_steps) < lengths[..., None]
        is_edge, is_move = lengths[..., None] > 0, is_step & (np.arange(n_steps) > 0)
        used = (is_edge, is_move[..., None, None], is_step[..., None], is_edge)
        for name, part, is_used in zip(NAMES, self.log_weights, used, strict=True):
            if part is None:
                continue
            is_used = is_used.any(tuple(range(is_used.ndim - part.ndim)))
            shared = tuple(axis for axis, size in enumerate(part.shape) if size == 1)
            is_used = is_used.any(shared, keepdims=True)
            require(name, part, (part < np.inf) | ~is_used, "must be a real number or -inf")
        raise ValueError("the log weights hold NaN or +inf, or add up to more than a double holds")

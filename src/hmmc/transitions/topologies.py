"""Sparse transition matrices of the common shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array

from hmmc._native.engine import MAX_MOVES, MAX_STATES, MAX_WEIGHT
from hmmc.arrays import Floats, float_array, require, require_shape, whole_number


def left_to_right(n_states: int, stay: ArrayLike = 0.5, max_jump: int = 1) -> Any:
    """Transitions that never go back, as a SciPy `csr_array`. The last state is absorbing.

    Args:
        n_states: The number of states, N.
        stay: The probability of staying: one number, or one for each state.
        max_jump: The rest is shared equally by up to this many following states.
    """
    n = whole_number("n_states", n_states, 1, MAX_STATES)
    reach = min(whole_number("max_jump", max_jump, 1), n - 1)
    _require_room(n, reach + 1)
    staying = np.append(_by_state("stay", stay, n, 1)[:-1], 1)
    leaving = (1 - staying) / np.minimum(np.arange(n)[::-1], reach).clip(1)
    return banded(n, {0: staying} | dict.fromkeys(range(1, reach + 1), leaving))


def banded(n_states: int, weights: Mapping[int, ArrayLike], *, wrap: bool = False) -> Any:
    """Transitions between nearby states, as a SciPy `csr_array` whose rows sum to 1.

    Args:
        n_states: The number of states, N.
        weights: For each offset d, the weight of the move from state i to i + d: one number, or
            one for each i. `{-1: 1, 0: 8, 1: 1}` is a lazy random walk.
        wrap: Whether the states form a ring. If not, moves past either end are left out, and the
            others share their probability.
    """
    n = whole_number("n_states", n_states, 1, MAX_STATES)
    if not isinstance(weights, Mapping) or not weights:
        raise TypeError("weights must map offsets to weights, such as {0: 0.9, 1: 0.1}")
    _require_room(n, len(weights))
    offsets = [whole_number("an offset", key, -MAX_STATES, MAX_STATES) for key in weights]
    targets = np.arange(n, dtype=np.int32)[:, None] + np.array(offsets, np.int32)
    values = np.column_stack(
        [_by_state(f"weights[{key}]", own, n, MAX_WEIGHT) for key, own in weights.items()]
    )
    if not wrap:
        values[(targets < 0) | (targets >= n)] = 0
    sums = values.sum(axis=1, keepdims=True)
    if not sums.all():
        raise ValueError(f"state {np.argmin(sums)} has no move with a weight above 0")
    row_starts = np.arange(n + 1, dtype=np.int32) * len(offsets)
    matrix = csr_array(((values / sums).ravel(), (targets % n).ravel(), row_starts), (n, n))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def _by_state(name: str, value: ArrayLike, n_states: int, most: float) -> Floats:
    given = np.atleast_1d(float_array(name, value, 0, 1))
    require(name, given, (given >= 0) & (given <= most), f"must be from 0 to {most:g}")
    if len(given) > 1:
        require_shape(name, given, (n_states,), "to match n_states")
    return np.broadcast_to(given, n_states)


def _require_room(n_states: int, n_diagonals: int) -> None:
    if n_states * n_diagonals > MAX_MOVES:
        raise ValueError(
            f"{n_diagonals:,} moves from each of {n_states:,} states are beyond the limit "
            f"of {MAX_MOVES:,}"
        )

"""Which starts and moves a fit may use."""

from typing import Any

import numpy as np
lazy from scipy.sparse import diags_array

from hmmc._native.engine import MAX_DENSE_STATES
from hmmc.arrays import Floats
from hmmc.transitions.moves import Moves, read_moves

MOST_DENSE = 1024  # A longer left-to-right chain is given as a sparse matrix.


def size_of_mask(transitions: Any) -> int | None:
    return (
        None if transitions is None or isinstance(transitions, str) else _read(transitions).n_states
    )


def even_chain(transitions: Any, n_states: int) -> tuple[Floats, Moves]:
    """Equal probabilities for the starts and the moves that `transitions` allows."""
    start = np.full(n_states, 1 / n_states)
    if transitions is None:
        if n_states > MAX_DENSE_STATES:
            raise ValueError(
                f"n_states is {n_states:,}, but the limit is {MAX_DENSE_STATES:,} unless "
                'transitions= is "left-right" or a sparse mask'
            )
        return start, Moves(n_states, np.full(n_states**2, 1 / n_states))
    if isinstance(transitions, str):
        if transitions != "left-right":
            raise ValueError(f'transitions must be "left-right" or a mask, not {transitions!r}')
        start = np.eye(1, n_states)[0]
        if n_states <= MOST_DENSE:
            transitions = np.eye(n_states) + np.eye(n_states, k=1)
        else:
            transitions = diags_array(
                [1.0, 1.0], offsets=[0, 1], shape=(n_states, n_states)
            ).tocsr()
    mask = _read(transitions)
    if mask.n_states != n_states:
        raise ValueError(f"the mask of transitions has {mask.n_states} states, not {n_states}")
    return start, _normalized(mask, (mask.weights > 0).astype(np.float64))


def restricted(start: Floats, moves: Moves, transitions: Any) -> tuple[Floats, Moves]:
    """A model's own chain, without what `transitions` forbids."""
    first, mask = even_chain(transitions, moves.n_states)
    if not first.all():
        if not start[0]:
            raise ValueError("a left-right chain starts in state 0, which this model forbids")
        start = first
    own, allowed = (np.ravel_multi_index(m.pairs(), (moves.n_states,) * 2) for m in (moves, mask))
    weights = moves.weights * np.isin(own, allowed[mask.weights > 0])
    return start, moves if np.array_equal(weights, moves.weights) else _normalized(moves, weights)


def _read(mask: Any) -> Moves:
    return read_moves(mask, normalized=False, name="the mask of transitions")


def _normalized(moves: Moves, weights: Floats) -> Moves:
    sums = moves.row_sums(weights)
    if not sums.all():
        raise ValueError(f"transitions= allows no move out of state {np.argmin(sums)}")
    return moves._replace(weights=weights / sums[moves.pairs()[0]])

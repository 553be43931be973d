"""Fitting a chain that starts in its stationary distribution."""

import numpy as np

from hmmc._native.core import Equilibrium
from hmmc.arrays import Floats
from hmmc.constraints import LEAST
from hmmc.transitions import Moves
from hmmc.transitions.stationary import MOST_ELIMINATED


def require_equilibrium(moves: Moves) -> None:
    if moves.n_states > MOST_ELIMINATED:
        raise ValueError(f'start="stationary" takes at most {MOST_ELIMINATED:,} states')
    allowed = _by_rows(moves, moves.weights).reshape(moves.n_states, -1) > 0
    if not allowed.all():
        from scipy.sparse.csgraph import connected_components

        if connected_components(allowed, connection="strong")[0] > 1:
            raise ValueError(
                'start="stationary" needs every state to be reachable from every other'
            )


def equilibrium(moves: Moves) -> Floats:
    shares = np.empty(moves.n_states)
    Equilibrium(moves.n_states, LEAST).write_shares(_by_rows(moves, moves.weights), shares)
    return shares


def balanced_moves(moves: Moves, move_counts: Floats, start_counts: Floats) -> Floats:
    """Weights A that raise sum(move_counts log A) + sum(start_counts log equilibrium(A))."""
    old, counts = _by_rows(moves, moves.weights), _by_rows(moves, move_counts)
    new = np.empty(len(old))
    Equilibrium(moves.n_states, LEAST).improve(old, counts, start_counts, new)
    return new if moves.row_starts is None else new.reshape(moves.n_states, -1)[moves.pairs()]


def _by_rows(moves: Moves, values: Floats) -> Floats:
    """One value for each of the N x N moves."""
    if moves.row_starts is None:
        return values
    matrix = np.zeros((moves.n_states, moves.n_states))
    matrix[moves.pairs()] = values
    return matrix.ravel()

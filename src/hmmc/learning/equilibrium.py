"""Fitting a chain that starts in its stationary distribution."""

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import LEAST, SIMPLEX
from hmmc.transitions import Moves
from hmmc.transitions.stationary import MOST_ELIMINATED, by_elimination


def require_equilibrium(moves: Moves) -> None:
    if moves.n_states > MOST_ELIMINATED:
        raise ValueError(f'start="stationary" takes at most {MOST_ELIMINATED:,} states')
    allowed = _square(moves, moves.weights) > 0
    if not allowed.all():
        from scipy.sparse.csgraph import connected_components

        if connected_components(allowed, connection="strong")[0] > 1:
            raise ValueError(
                'start="stationary" needs every state to be reachable from every other'
            )


def equilibrium(moves: Moves) -> Floats:
    return _shares(_square(moves, moves.weights))


def balanced_moves(moves: Moves, move_counts: Floats, start_counts: Floats) -> Floats:
    """Weights that raise sum(move_counts log A) + sum(start_counts log pi(A)).

    The second term's slope in A[i, j] is pi[i] h[j], where (I - A + 1 pi) h = start_counts / pi.
    It enters as more counts, and the step is halved until the sum rises.
    """
    old, counts = _square(moves, moves.weights), _square(moves, move_counts)
    allowed, shares = old > 0, _shares(old)

    def value(matrix: Floats, start: Floats) -> float:
        return float(counts[allowed] @ np.log(matrix[allowed]) + start_counts @ np.log(start))

    pull = np.linalg.lstsq(np.eye(len(old)) - old + shares, start_counts / shares, rcond=None)[0]
    new = SIMPLEX.estimate(counts + old * np.outer(shares, pull - pull.min()), old)
    least = value(old, shares)
    for _ in range(20):
        if value(new, _shares(new)) >= least:
            return new[moves.pairs()]
        new = (new + old) / 2
    return moves.weights


def _shares(matrix: Floats) -> Floats:
    return np.maximum(by_elimination(matrix.copy()), LEAST)


def _square(moves: Moves, values: Floats) -> Floats:
    if moves.row_starts is None:
        return values.reshape(moves.n_states, -1)
    matrix = np.zeros((moves.n_states, moves.n_states))
    matrix[moves.pairs()] = values
    return matrix

"""Fitting a chain that starts in its stationary distribution."""

from functools import lru_cache

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from hmmc._native.stationary import StationaryStart
from hmmc.arrays import Floats
from hmmc.constraints import LEAST
from hmmc.transitions.moves import Moves
from hmmc.transitions.stationary import MOST_ELIMINATED


def require_irreducible(moves: Moves) -> None:
    if moves.n_states > MOST_ELIMINATED:
        raise ValueError(f'start="stationary" takes at most {MOST_ELIMINATED:,} states')
    allowed = moves.square(moves.weights) > 0
    if not allowed.all() and not _is_connected(allowed.tobytes(), len(allowed)):
        raise ValueError('start="stationary" needs every state to be reachable from every other')


@lru_cache(maxsize=1)
def _is_connected(allowed: bytes, n: int) -> bool:
    """Cached, since `maximize` asks the same of every model that it builds."""
    graph = np.frombuffer(allowed, bool).reshape(n, n)
    return bool(connected_components(graph, connection="strong")[0] == 1)


def stationary_start(moves: Moves) -> Floats:
    shares = np.empty(moves.n_states)
    StationaryStart(moves.n_states, LEAST).write_shares(moves.square(moves.weights).ravel(), shares)
    return shares


def improved_moves(moves: Moves, move_counts: Floats, start_counts: Floats) -> Floats:
    """Weights A that raise sum(move_counts log A) + sum(start_counts log stationary(A))."""
    old, counts = moves.square(moves.weights).ravel(), moves.square(move_counts).ravel()
    new = np.empty(len(old))
    StationaryStart(moves.n_states, LEAST).improve(old, counts, start_counts, new)
    return new if moves.row_starts is None else new.reshape(moves.n_states, -1)[moves.pairs()]


def start_slopes(moves: Moves, start_counts: Floats) -> Floats:
    """Of sum(start_counts log stationary(A)), in each weight, along changes that keep the sums."""
    shares, n = stationary_start(moves), moves.n_states
    values = np.linalg.solve(
        np.eye(n) - moves.square(moves.weights) + shares, start_counts / shares
    )
    slopes = np.outer(shares, values - shares @ values)
    return slopes.ravel() if moves.row_starts is None else slopes[moves.pairs()]

"""The share of time that a Markov chain spends in each state, in the long run."""

from typing import Any

import numpy as np

from hmmc.arrays import Floats
from hmmc.transitions import Moves

MOST_ELIMINATED = 1024  # Beyond this many states, a sparse solver takes over.
MOST_FACTORED = 5e9  # Rough operations; beyond them the solver iterates.


def long_run_shares(start: Floats, moves: Moves) -> Floats:
    """The stationary distribution; if there are several, the one that `start` leads to."""
    n = moves.n_states
    if moves.row_starts is None and n <= MOST_ELIMINATED and moves.weights.all():
        return by_elimination(moves.weights.reshape(n, n).copy())
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    chain = csr_array((moves.weights, moves.pairs()), shape=(n, n))
    chain.setdiag(0)
    chain.eliminate_zeros()
    n_classes, classes = connected_components(chain, connection="strong")
    sources, targets = chain.nonzero()
    is_closed = np.ones(n_classes, dtype=bool)
    is_closed[classes[sources[classes[sources] != classes[targets]]]] = False

    masses = is_closed.astype(np.float64)
    if is_closed.sum() > 1:
        passing = np.flatnonzero(~is_closed[classes])
        arrivals = start + _visits(chain, passing, start[passing]) @ chain[passing]
        masses *= np.bincount(classes, arrivals, n_classes)
    shares = masses[classes]
    sizes = np.bincount(classes)
    by_class, stops = np.argsort(classes, kind="stable"), np.cumsum(sizes)
    for number in np.flatnonzero((masses > 0) & (sizes > 1)):
        members = by_class[stops[number] - sizes[number] : stops[number]]
        shares[members] *= _of_closed_class(chain[members][:, members])
    return shares / shares.sum()


def _of_closed_class(chain: Any) -> Floats:
    n = chain.shape[0]
    if n <= MOST_ELIMINATED:
        return by_elimination(chain.toarray())
    # Visits to the others between two visits to a well visited state.
    rough = np.full(n, 1 / n)
    staying = 1 - chain.sum(axis=1) / 2
    for _ in range(50):
        rough = rough * staying + rough @ chain / 2
    anchor = int(np.argmax(rough))
    others = np.delete(np.arange(n), anchor)
    shares = np.insert(_visits(chain, others, chain[[anchor]].toarray()[0, others]), anchor, 1)
    return shares / shares.sum()


def by_elimination(chain: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's method. It never subtracts, so rare moves stay exact."""
    n = len(chain)
    leaving = np.ones(n)
    for k in range(n - 1, 0, -1):
        leaving[k] = max(chain[k, :k].sum(), 5e-324)
        chain[:k, :k] += np.outer(chain[:k, k], chain[k, :k] / leaving[k])
    shares = np.ones(n)
    for k in range(1, n):
        entering = shares[:k] @ chain[:k, k]
        shares[:k] *= leaving[k] / (leaving[k] + entering)
        shares[k] = entering / (leaving[k] + entering)
    return shares / shares.sum()


def _visits(chain: Any, states: Any, entering: Floats) -> Floats:
    """Expected steps in each of `states` before leaving them. `chain` has no diagonal."""
    from scipy.sparse import diags
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import gcrotmk, spsolve

    if not len(states):
        return np.zeros(0)
    leaving = chain[states].sum(axis=1)
    balance = (diags(leaving) - chain[states][:, states].T).tocsc()
    rank = np.argsort(reverse_cuthill_mckee(balance))
    rows, columns = balance.nonzero()
    if len(states) * np.median(np.abs(rank[rows] - rank[columns])) ** 2 > MOST_FACTORED:
        visits, failed = gcrotmk(balance, entering, M=diags(1 / leaving), rtol=1e-13, maxiter=200)
        if failed:
            raise ValueError("the chain is too large and mixes too slowly to solve for")
    else:
        visits = spsolve(balance, entering)
    if not np.isfinite(visits).all():
        raise ValueError("the long-run shares span too wide a range to solve for")
    return np.maximum(visits, 0)

"""The share of time that a Markov chain spends in each state, in the long run.

A chain that some order of its states makes into a band is solved by elimination, which is exact
however rare its moves are. Any other goes to a general solver, if rounding allows.
"""

from contextlib import suppress
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, diags, identity
lazy from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
lazy from scipy.sparse.linalg import gcrotmk, splu

from hmmc._native.stationary import solve_stationary
from hmmc.arrays import Array, Floats
from hmmc.transitions.moves import Moves

MOST_ELIMINATED = 1024  # States of a dense chain, without first looking for a better way.
MOST_BAND_CELLS = 2**26
MOST_BAND_WORK = 5e9
MOST_FACTORED = 1e12  # Measured as for a band, which a sparse factorisation usually beats by far.
TOLERANCE = 1e-6
TOO_SLOW = "the chain mixes too slowly for its long-run shares to be found accurately"


def long_run_shares(start: Floats, moves: Moves) -> Floats:
    """The stationary distribution; if there are several, the one that `start` leads to."""
    n = moves.n_states
    if moves.row_starts is None and n <= MOST_ELIMINATED and moves.weights.all():
        return by_elimination(moves.weights.reshape(n, n).copy())
    sources, targets = moves.pairs()
    used = (sources != targets) & (moves.weights > 0)
    sources, targets = sources[used], targets[used]
    chain = csr_array((moves.weights[used], (sources, targets)), shape=(n, n))
    n_classes, classes = connected_components(chain, connection="strong")
    is_closed = np.ones(n_classes, dtype=bool)
    is_closed[classes[sources[classes[sources] != classes[targets]]]] = False

    masses = is_closed.astype(np.float64)
    if is_closed.sum() > 1:
        passing = np.flatnonzero(~is_closed[classes])
        masses *= np.bincount(classes, start + _arrivals(chain, passing, start[passing]), n_classes)
        if not abs(masses.sum() - start.sum()) < TOLERANCE:
            raise ValueError(TOO_SLOW)
    shares = masses[classes]
    kept = np.flatnonzero((shares > 0) & (np.bincount(classes)[classes] > 1))
    if len(kept):
        shares[kept] *= _within_classes(chain[kept][:, kept], classes[kept])
    return shares / shares.sum()


def by_elimination(chain: Floats) -> Floats:
    """The shares of a dense, irreducible chain. Overwrites it."""
    n = len(chain)
    visits = solve_stationary(
        np.ascontiguousarray(chain).ravel(), n, n, np.zeros(n), np.eye(1, n)[0]
    )
    if abs(visits[1]).max() < 400:  # The usual case, and a fit's inner loop.
        shares = np.ldexp(visits[0], visits[1].astype(np.int32))
        return shares / shares.sum()
    return _normalised(*visits, np.zeros(n, np.intp))


def _normalised(mantissas: Floats, exponents: Array, classes: Array) -> Floats:
    exponents = np.where(mantissas > 0, exponents, -(2**62))
    tops = np.full(classes.max() + 1, -(2**62))
    np.maximum.at(tops, classes, exponents)
    shares = np.ldexp(mantissas, np.maximum(exponents - tops[classes], -2000).astype(np.int32))
    return shares / np.bincount(classes, shares)[classes]


class _Band:
    """A chain's states in an order that keeps its moves short."""

    def __init__(self, chain: Any) -> None:
        self.moves, self.n = chain.tocoo(), chain.shape[0]
        self.order = reverse_cuthill_mckee(chain)
        self.rank = np.argsort(self.order)
        self.spans = np.abs(self.rank[self.moves.row] - self.rank[self.moves.col])
        self.reach = int(self.spans.max(initial=0))
        self.stride = min(2 * self.reach, self.n)
        work = self.n * self.reach**2
        self.is_narrow = self.n * self.stride <= MOST_BAND_CELLS and work <= MOST_BAND_WORK

    def visits(self, exits: Floats, entering: Floats) -> tuple[Floats, Array]:
        band, rank, order = np.zeros(self.n * (self.stride + 1)), self.rank, self.order
        band[rank[self.moves.row] * self.stride + rank[self.moves.col]] = self.moves.data
        found = solve_stationary(band, self.stride, self.reach, exits[order], entering[order])
        return found[0][rank], found[1][rank]


def _arrivals(chain: Any, states: Array, entering: Floats) -> Floats:
    """Where a walk that begins among `states` first lands outside them."""
    if not len(states):
        return np.zeros(chain.shape[0])
    rows, outside = chain[states], np.ones(chain.shape[0])
    outside[states] = 0
    band, exits = _Band(rows[:, states]), rows @ outside
    if not band.is_narrow:
        return _by_solver(band, exits, entering) @ rows * outside
    mantissas, exponents = band.visits(exits, entering)
    moves = rows.multiply(outside).tocoo()
    powers = exponents[moves.row].clip(-2000, 2000).astype(np.int32)
    with np.errstate(over="ignore"):
        flows = np.ldexp(mantissas[moves.row] * moves.data, powers)
    return np.bincount(moves.col, flows, len(outside)).astype(np.float64)


def _within_classes(chain: Any, classes: Array) -> Floats:
    """Each state's share of its class. Every class is closed."""
    band = _Band(chain)
    n, (numbers, firsts) = band.n, np.unique(classes[band.order], return_index=True)
    if band.is_narrow:
        entering = np.bincount(band.order[firsts], minlength=n).astype(np.float64)
        return _normalised(*band.visits(np.zeros(n), entering), classes)
    shares = np.ones(n)
    if len(numbers) > 1:
        lower = classes < numbers[len(numbers) // 2]
        for half in (np.flatnonzero(lower), np.flatnonzero(~lower)):
            shares[half] = _within_classes(chain[half][:, half], classes[half])
        return shares
    # Visits to the others between two visits to a well visited state.
    rough, staying = np.full(n, 1 / n), 1 - chain.sum(axis=1) / 2
    for _ in range(50):
        rough = rough * staying + rough @ chain / 2
    anchor = np.eye(1, n, int(np.argmax(rough * (1 - staying))))[0]
    others = np.flatnonzero(anchor == 0)
    exits, entering = (chain @ anchor)[others], (anchor @ chain)[others]
    shares[others] = _by_solver(_Band(chain[others][:, others]), exits, entering)
    return shares / shares.sum()


def _by_solver(band: _Band, exits: Floats, entering: Floats) -> Floats:
    """Expected steps in each state before leaving them all."""
    leaving, ones = band.moves.sum(axis=1) + exits, np.ones(band.n)
    balance = (identity(band.n) - diags(1 / leaving) @ band.moves).tocsc()

    def is_accurate(departures: Floats, moves_to_leave: Floats) -> bool:
        """Any imbalance, or rounding, is magnified by the moves that it takes to leave."""
        total = np.abs(departures).sum()
        imbalance = np.abs(departures @ balance - entering).sum() + 1e-16 * total
        return bool(imbalance * np.abs(moves_to_leave).max() <= TOLERANCE * total)

    can_factor = band.is_narrow or band.n * np.median(band.spans) ** 2 <= MOST_FACTORED
    rounds = 20 if can_factor else 200
    moves_to_leave, failed = gcrotmk(balance, ones, rtol=0, atol=0.1, maxiter=rounds)
    if not failed:
        rounding, departures = 1e-15 * abs(entering @ moves_to_leave), entering
        for _ in range(rounds // 20):
            departures = gcrotmk(
                balance.T, entering, departures, rtol=0, atol=rounding, maxiter=20
            )[0]
            if is_accurate(departures, moves_to_leave):
                return np.maximum(departures, 0) / leaving
    if can_factor:
        with suppress(RuntimeError):  # Singular.
            factors = splu(balance)
            departures = factors.solve(entering, "T")
            if is_accurate(departures, factors.solve(ones)):
                return np.maximum(departures, 0) / leaving
    raise ValueError(TOO_SLOW)

"""Counts along a path that is known, which needs no recursion and no copy of the data."""

import numpy as np

from hmmc._native import engine
from hmmc._native.updates import count_moves
from hmmc.arrays import Array, Floats
from hmmc.data import Encoded, Sequences
from hmmc.data.table import floats_of
from hmmc.inference.chain import Chain, Counts

BLOCK = 2**16  # Weights and features at a time.


def can_follow(chain: Chain) -> bool:
    """Whether the chain's states are the model's own, each with its own column and a kernel."""
    return type(chain) is Chain and chain.has_kernel and chain.columns is None


def count_along(
    chain: Chain,
    path: Array,
    sequences: Sequences,
    encoded: Encoded,
    threads: int | None,
    weights: Floats | None,
    statistics: bool,
) -> Counts | None:
    """Like `Chain.count`, given the states too. None if the path is impossible."""
    log_probs = np.atleast_1d(chain.run(engine.SCORE_PATH, sequences, encoded, threads, None, path))
    if not np.isfinite(log_probs).all():
        return None
    bounds, moves = sequences.bounds, chain.moves
    shares = np.ones(len(log_probs)) if weights is None else weights
    counts = np.zeros(chain.n_states), np.zeros(len(moves.weights)), np.zeros(chain.n_states)
    count_moves(path, bounds, shares, moves.row_starts, moves.targets, *counts)
    sums = _statistics(chain, path, bounds, encoded, weights) if statistics else []
    return Counts(*counts, sums, log_probs)


def _statistics(
    chain: Chain, path: Array, bounds: Array, encoded: Encoded, weights: Floats | None
) -> list[Floats]:
    n, sizes = chain.n_states, chain.native.statistics_sizes
    size = min(max(BLOCK // (n + chain.n_features), 16), len(path))
    sums, certain, offsets = np.zeros(sum(sizes)), np.zeros(size * n), np.arange(size) * n
    for first in range(0, len(path), size):
        rows = slice(first, first + size)
        x = np.ascontiguousarray(floats_of(encoded, rows))
        cells, steps = offsets[: len(x)] + path[rows], np.arange(first, first + len(x))
        certain[cells] = 1 if weights is None else weights[bounds.searchsorted(steps, "right") - 1]
        engine.run_densities(chain.native, x, None, certain[: len(x) * n], sums)
        certain[cells] = 0
    return np.split(sums, np.cumsum(sizes)[:-1])

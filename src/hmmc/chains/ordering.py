"""Orders of states: given by the user, or found by matching two models."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from hmmc._native import core
from hmmc.arrays import Array, Floats, index_array
from hmmc.chains.chain import Chain
from hmmc.observations import read_sequences
from hmmc.transitions import Moves

MOST_MATCHED = 1024
DRAWS = 2**15  # Over all states, but at least 16 from each.


def read_order(order: Iterable[Any], n_states: int, names: tuple[Hashable, ...] | None) -> Array:
    """Whole numbers from 0 to N - 1 are always places, even if the names are numbers too."""
    listed = order if isinstance(order, np.ndarray) and order.dtype.kind in "iu" else list(order)
    if names and set(listed) == set(names) != set(range(n_states)):
        numbers = {name: number for number, name in enumerate(names)}
        listed = [numbers[name] for name in listed]
    if any(isinstance(state, str) for state in listed[:MOST_MATCHED]):
        raise ValueError(f"order must list each of the states {names} once, not {listed}")
    places = index_array("order", listed, n_states)
    if len(places) != n_states or not np.bincount(places, minlength=n_states).all():
        raise ValueError(f"order must list each of the {n_states} states once")
    return places


def matching_order(own: Chain, other: Chain) -> Array:
    """For each state of `other`, the state of `own` that pairs with it in the closest matching.

    Closeness is the likelihood of seeded draws from the other's states, so it suits any families
    that observe the same things. The chance of staying settles ties.
    """
    from scipy.optimize import linear_sum_assignment

    n = own.n_states
    if other.n_states != n:
        raise ValueError(f"this model has {n} states, but the other has {other.n_states}")
    if n > MOST_MATCHED:
        raise ValueError(f"aligned_to takes at most {MOST_MATCHED:,} states")
    each = max(DRAWS // n, 16)
    draws = other.emissions.sample(np.repeat(np.arange(n), each), np.random.default_rng(0))
    # Each draw is a sequence of one step, scored along a given path: one state at a time.
    sequences = read_sequences(draws, own.emissions, np.ones(n * each, np.int64))
    chain = Chain(np.ones(n), own.moves, own.emissions)
    encoded = chain.encode(sequences)
    paths = (np.full(n * each, state, np.int32) for state in range(n))
    scores = np.array([chain.run(core.SCORE_PATH, sequences, encoded, 1, None, p) for p in paths])
    scores = np.maximum(scores, scores[np.isfinite(scores)].min(initial=0) - 10)
    costs = -scores.reshape(n, n, each).mean(axis=2).T
    costs += 1e-6 * np.abs(_staying(other.moves)[:, None] - _staying(own.moves))
    return linear_sum_assignment(costs)[1]


def _staying(moves: Moves) -> Floats:
    return moves.row_sums(moves.weights * np.equal(*moves.pairs()))

"""Several paths for the same observations: random ones, and the best few."""

from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type, whole_number
from hmmc.data import Encoded, Sequences, Table
from hmmc.errors import ImpossibleSequenceError
from hmmc.inference.chain import Chain

MOST_RETURNED = 2**33  # States, over all paths.


def draw_paths(
    chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None, n: int, seed: Any
) -> Array:
    """(n, T) states of the chain, drawn from their posterior."""
    states = _room_for("n", whole_number("n", n, 1), chain, encoded)
    key = int(np.random.default_rng(seed).integers(2**63))
    chain.run_whole(engine.SAMPLE, sequences, encoded, threads, states=states, n_paths=n, seed=key)
    return states


def draw_unobserved(chain: Chain, length: int, move_inputs: Array | None, seed: Any) -> Array:
    """One path given no data, from a chain whose states all read one column of log scores."""
    nothing = np.broadcast_to(0.0, length)
    sequences = Sequences(Table(nothing))
    sequences.move_inputs = move_inputs
    try:
        return draw_paths(chain, sequences, (nothing, None), None, 1, seed)[0]
    except ImpossibleSequenceError as error:
        message = f"the model has no path of {length:,} step(s) with a weight above 0"
        raise ImpossibleSequenceError(0, error.step, message) from None


def rank_paths(
    chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None, k: int
) -> tuple[Array, Floats]:
    """Up to k rows of states, and for each a log probability for each sequence.

    Where one sequence has fewer paths than another, it gets states of -1 and -inf.
    """
    lengths = np.diff(sequences.bounds)
    k = min(whole_number("k", k, 1), chain.n_own ** min(int(lengths.max()), 64))
    states = _room_for("k", whole_number("k", k, 1, engine.MAX_BEST_PATHS), chain, encoded)
    log_probs = np.empty((k, len(lengths)))
    chain.run_whole(
        engine.BEST_PATHS,
        sequences,
        encoded,
        threads,
        states=states,
        n_paths=k,
        path_log_probs=log_probs,
    )
    absent = log_probs == -np.inf
    if absent.any():
        found = k - int(absent.all(axis=1).sum())
        states, log_probs = states[:found].copy(), log_probs[:found]
        states[np.repeat(absent[:found], lengths, axis=1)] = -1
    # Paths that tie may differ in their last digits, in either direction.
    return states, np.minimum.accumulate(log_probs)


def _room_for(name: str, count: int, chain: Chain, encoded: Encoded) -> Array:
    n_rows = len(encoded[0])
    if count * n_rows > MOST_RETURNED:
        raise ValueError(
            f"{name} is too large: {count:,} paths of {n_rows:,} steps are beyond the limit "
            f"of {MOST_RETURNED:,} states in one call"
        )
    states = np.empty((count, n_rows), state_type(chain.n_own))
    # A kernel's first step writes to every row. Mapping all those pages there would delay Ctrl-C.
    for first in range(2**25, states.size, 2**25):
        states.reshape(-1)[first : first + 2**25 : 1024] = 0
    return states

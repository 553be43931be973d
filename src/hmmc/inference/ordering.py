"""Orders of states: given by the user, or found by matching two models."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from hmmc._native import engine
from hmmc.arrays import Array, Floats, index_array
from hmmc.data import BadRowError, Sequences, Table, read_sequences
from hmmc.data.inputs import read_inputs
from hmmc.emissions import Emissions
from hmmc.inference.chain import chain_without_moves

MOST_MATCHED = 1024
DRAWS = 2**15  # Over all states ...
STAY = 16  # ... which take turns of this many.
RUN = 256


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


def matching_order(
    own: Emissions, other: Emissions, apart: Floats, columns: Array | None, inputs: Any
) -> Array:
    """For each state of `other`, the state of `own` that pairs with it in the closest matching.

    Closeness is the likelihood of seeded draws from the other's states, so it suits any families
    that observe the same things. `columns` has the other's feature for each of our own, if their
    orders differ. `apart`, (the other's states, our own), settles ties.
    """
    n = len(apart)
    each = max(DRAWS // n // STAY, 1) * STAY
    states = np.tile(np.arange(n).repeat(STAY), each // STAY)
    chain = chain_without_moves(own, n)
    sequences = _draws(other, states, own, inputs)
    if columns is not None:
        sequences.table = Table([sequences.table.stored(column) for column in columns])
    encoded = chain.encode(sequences)
    # Each encoded row is then a sequence of one step, scored in one state at a time.
    sequences.lengths = np.ones(len(states), np.int64)
    paths = (np.full(len(states), state, np.int32) for state in range(n))
    scores = np.array([chain.run(engine.SCORE_PATH, sequences, encoded, 1, None, p) for p in paths])
    scores = np.maximum(scores, scores[np.isfinite(scores)].min(initial=0) - 10)
    costs = -scores.reshape(n, -1, n, STAY).mean(axis=(1, 3)).T
    costs += 1e-6 * apart
    return linear_sum_assignment(costs)[1]


def _draws(family: Emissions, states: Array, reader: Emissions, inputs: Any) -> Sequences:
    """Observations in these states. With lags they come in runs, too short to explode."""
    rng, size = np.random.default_rng(0), len(states)
    if not (family.is_conditional or reader.is_conditional):
        return read_sequences(family.sample(states, rng), reader, np.ones(size, np.int64))
    found, runs = None, [slice(first, first + RUN) for first in range(0, size, RUN)]
    if family.n_inputs or reader.n_inputs:
        if inputs is None:
            raise ValueError(
                "aligned_to needs inputs=: typical rows of the Regression's covariates"
            )
        found = read_inputs(inputs, len(inputs))
        found = found.rows(rng.integers(len(inputs), size=size))
    try:
        draws = [family._sample_in(states[run], rng, found and found.rows(run)) for run in runs]
    except BadRowError as error:
        raise ValueError(f"aligned_to cannot draw an observation: {error.problem}") from None
    sequences = read_sequences(np.concatenate(draws), reader, list(map(len, draws)))
    sequences.inputs = found
    return sequences

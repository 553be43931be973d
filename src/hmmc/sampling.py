"""Random numbers, and draws from tables of probabilities."""

from typing import Any

import numpy as np

from hmmc._native.draws import RowSampler
from hmmc.arrays import Array, Floats


def generator(seed: Any, rng: Any) -> np.random.Generator:
    """From a call's `seed=`, or from `rng=`, which is SciPy's name for the same thing."""
    if seed is not None and rng is not None:
        raise TypeError("seed= and rng= mean the same: pass only one")
    name, value = ("seed", seed) if rng is None else ("rng", rng)
    try:
        return np.random.default_rng(value)
    except (TypeError, ValueError) as error:
        message = f"{name} must be a whole number from 0, or a NumPy Generator, not {value!r}"
        raise type(error)(message) from None


def row_sampler(probs: Floats) -> RowSampler:
    """For the rows of a matrix."""
    rows, outcomes = np.nonzero(probs)
    return listed_sampler(rows, outcomes, probs[rows, outcomes], len(probs))


def listed_sampler(rows: Array, outcomes: Array, weights: Floats, n_rows: int) -> RowSampler:
    """For entries listed row by row. One of weight 0 is never drawn."""
    used = weights > 0
    row_starts = np.searchsorted(rows[used], np.arange(n_rows + 1))
    return RowSampler(row_starts, outcomes[used].astype(np.int32), weights[used])

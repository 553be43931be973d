"""Draws from tables of probabilities."""

import numpy as np

from hmmc._native.draws import RowSampler
from hmmc.arrays import Array, Floats


def row_sampler(probs: Floats) -> RowSampler:
    """For the rows of a matrix."""
    rows, outcomes = np.nonzero(probs)
    return listed_sampler(rows, outcomes, probs[rows, outcomes], len(probs))


def listed_sampler(rows: Array, outcomes: Array, weights: Floats, n_rows: int) -> RowSampler:
    """For entries listed row by row. One of weight 0 is never drawn."""
    used = weights > 0
    row_starts = np.searchsorted(rows[used], np.arange(n_rows + 1))
    return RowSampler(row_starts, outcomes[used].astype(np.int32), weights[used])

"""Calls a family that has no kernel: on rows that are not wholly missing, a block at a time."""

import numpy as np
from numpy.typing import NDArray

from hmmc._native.engine import MAX_WEIGHT
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded
from hmmc.data.table import floats_of
from hmmc.emissions import Emissions
from hmmc.inference.chunks import Chunk

BLOCK_SCORES = 2**16  # About how many a family is asked for at a time.


def scores_of(family: Emissions, n_columns: int, values: Array, first_row: int) -> Floats:
    """(T, C) log densities. Errors count their rows from `first_row`."""
    scores, size = np.empty((len(values), n_columns)), max(BLOCK_SCORES // n_columns, 256)
    for first in range(0, len(values), size):
        rows = slice(first, first + size)
        _score_block(family, values[rows], first_row + first, scores[rows])
    return scores


def _score_block(family: Emissions, values: Array, first_row: int, scores: Floats) -> None:
    x = values.astype(np.float64, order="C")
    name = f"{type(family).__name__}.log_density"
    refuse_rows(np.isinf(x), first_row, "it is not finite")
    seen = observed_rows(x)
    shape = int(np.count_nonzero(seen)), scores.shape[1]
    rows = seen if shape[0] < len(x) else slice(None)
    scores[...] = 0
    if shape[0]:
        found = np.asarray(family.log_density(x[rows]))
        if found.shape != shape:
            raise ValueError(f"{name} returned shape {found.shape}, not {shape}")
        scores[rows] = found
    refuse_rows(~(scores < MAX_WEIGHT), first_row, f"{name} gave NaN or +inf for it")


def sums_of(
    family: Emissions, encoded: Encoded, chunk: Chunk, probs: Floats, weights: Floats | None
) -> Floats:
    """A chunk's statistics, from its posterior and the weights of its sequences."""
    if weights is not None:
        probs *= weights.repeat(chunk.n_rows if chunk.lengths is None else chunk.lengths)[:, None]
    x = floats_of(encoded, chunk.rows)
    seen = observed_rows(x)
    shown = (x.copy(), probs) if seen.all() else (x[seen], probs[seen])
    return np.asarray(family.statistics(*shown))


def observed_rows(x: Floats) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(x.reshape(len(x), -1)).all(axis=1))


def refuse_rows(bad: NDArray[np.bool_], first_row: int, problem: str) -> None:
    if bad.any():
        raise BadRowError(first_row + int(np.argmax(bad)) * len(bad) // bad.size, problem)

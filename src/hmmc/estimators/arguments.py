"""Reads arguments in the forms that scikit-learn and hmmlearn users give them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hmmc.arrays import SUM_TOLERANCE, Floats, float_array, probability_rows, spread_to
from hmmc.data import Sequences, read_sequences
from hmmc.emissions import LogScores
from hmmc.fitting.conjugate import Shares

LOOSE_SUM = 1.001e-5  # hmmlearn takes a sum this far from 1.
NUMBERS = LogScores()  # Stands for any family that reads all columns as numbers.


def sequences_of(X: Any, lengths: Any, y: Any = None) -> Sequences:
    """`y` is the lengths too, unless those are named or `X` is many sequences already."""
    if isinstance(X, np.ndarray):
        if X.ndim == 3 or (X.dtype.hasobject and X.ndim == 1 and len(X) and np.ndim(X[0])):
            X = list(X)
        elif lengths is None:
            lengths, y = y, None
    sequences = read_sequences(X, NUMBERS, lengths)
    if y is not None and sequences.lengths is None:
        sequences = read_sequences(X, NUMBERS, y)
    sequences.index = None
    return sequences


def column_names(X: Any) -> list[str]:
    """Of a table or a list of tables, if they are all text."""
    names = list(getattr(X[0] if isinstance(X, list) and X else X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def distributions(name: str, value: Any, ndim: int) -> Floats:
    """Like `probability_rows`, but rows that were rounded to five places are rescaled."""
    array = float_array(name, value, ndim)
    with np.errstate(over="ignore"):
        sums = array.sum(axis=-1, keepdims=True)
    is_loose = (abs(sums - 1) > SUM_TOLERANCE) & (abs(sums - 1) <= LOOSE_SUM)
    return probability_rows(name, array / np.where(is_loose, sums, 1), ndim)


def share_priors(estimator: Any, part: str, argument: str, like: Floats) -> dict[str, Shares]:
    """The Dirichlet prior that an argument puts on a part, or nothing if it is flat."""
    concentration = spread_to(argument, getattr(estimator, argument), like.shape, 0)
    return {} if (concentration == 1).all() else {part: Shares(concentration)}


def generator_of(random_state: Any) -> np.random.Generator:
    """None draws a seed from NumPy's global state, as everywhere in scikit-learn."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))

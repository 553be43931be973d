"""Reads arguments in the forms that scikit-learn and hmmlearn users give them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hmmc.arrays import SUM_TOLERANCE, Floats, float_array, probability_rows, spread_to
from hmmc.data import Sequences, read_sequences
from hmmc.data.columns import array_of
from hmmc.data.layout import are_rows
from hmmc.emissions import LogScores
from hmmc.estimators.training import Priors
from hmmc.fitting.conjugate import Shares

LOOSE_SUM = 1.001e-5  # hmmlearn takes a sum this far from 1.
MOST_GUESSED_FEATURES = 8
NUMBERS = LogScores()  # Stands for any family that reads all columns as numbers.


def sequences_of(X: Any, lengths: Any, y: Any = None, features: Any = None) -> Sequences:
    """`y` is the lengths too, unless those are named or `X` is many sequences already."""
    if isinstance(X, np.ndarray):
        if X.ndim == 3 or (X.dtype.hasobject and X.ndim == 1 and len(X) and np.ndim(X[0])):
            X = list(X)
        elif lengths is None:
            lengths, y = y, None
    sequences = read_sequences(X, NUMBERS, lengths, features=features)
    if y is not None and sequences.lengths is None:
        sequences = read_sequences(X, NUMBERS, y, features=features)
    sequences.index = None
    return sequences


def stacked_if_rows(X: Any, lengths: Any, width: int | None) -> Any:
    """A list of vectors of one length is rows to hmmlearn, but may be sequences of one feature.

    The `lengths` tell which, or the number of features if it is known, or else the shape.
    """
    if not (isinstance(X, list | tuple) and X and are_rows(X)):
        return X
    count, size = len(X), len(X[0])
    if lengths is not None and np.asarray(lengths).dtype.kind in "iu" and np.sum(lengths) == count:
        is_rows = size == 1 or width == size or len(lengths) < count
    elif width is not None:
        is_rows = size == width
    else:
        is_rows = count > size
        if is_rows and size > MOST_GUESSED_FEATURES:
            raise ValueError(
                f"X could be {count} rows of {size} features, or {count} sequences of one. "
                "Pass np.array(X) for rows, or np.array(X)[:, :, None] for sequences"
            )
    return array_of(X) if is_rows else X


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


def without_poles(priors: Priors) -> Priors:
    """The priors to search under: the same, unless a concentration or a shape is below 1.

    Such a density is infinite at 0, so the start that empties the most entries would win.
    """
    shares, rates = priors.shares, priors.rates
    least = [own.concentration.min() for own in shares.values()] + [
        rates.shape.min() if rates else 1
    ]
    if min(least) >= 1:
        return priors
    return priors._replace(
        shares={name: Shares(own.concentration.clip(1)) for name, own in shares.items()},
        rates=rates and rates._replace(shape=rates.shape.clip(1)),
    )


def generator_of(random_state: Any) -> np.random.Generator:
    """None draws a seed from NumPy's global state, as everywhere in scikit-learn."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))

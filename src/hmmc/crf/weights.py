"""The weights that join features to states: a sparse matrix with a row for each feature."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from hmmc._native.features import MOST_VALUE
from hmmc.arrays import Array, Floats, float_array, index_array, read_only, require
from hmmc.transitions.moves import is_sparse


class Weights(NamedTuple):
    """Feature f has `values` for `states` from `row_starts[f]` up to `row_starts[f + 1]`."""

    row_starts: Array
    states: Array
    values: Floats

    @property
    def n_features(self) -> int:
        return len(self.row_starts) - 1

    @property
    def features(self) -> Array:
        """The row of each value."""
        return np.repeat(np.arange(self.n_features), np.diff(self.row_starts))


def weights_at(features: Array, states: Array, values: Floats, n_features: int) -> Weights:
    """From coordinates that are sorted by feature, and then by state."""
    row_starts = features.searchsorted(np.arange(n_features + 1)).astype(np.int64)
    return Weights(read_only(row_starts), read_only(states.astype(np.int32)), read_only(values))


def read_weights(given: Any, n_states: int) -> Weights:
    """Checks an array, a sparse matrix, or a dict of the three parts of `Weights`."""
    if is_sparse(given):
        matrix = sparse.csr_array(given, copy=True)
        matrix.sum_duplicates()
        width, weights = matrix.shape[-1], _read_parts(matrix.indptr, matrix.indices, matrix.data)
    elif isinstance(given, Mapping):
        if set(given) != set(Weights._fields):
            raise ValueError(f"weights as a dict needs the keys {Weights._fields}")
        width, weights = n_states, _read_parts(**given)
    else:
        array = float_array("weights", given, 2)
        features, states = np.nonzero(array)
        width, weights = array.shape[1], weights_at(features, states, array[array != 0], len(array))
    if width != n_states or (weights.states >= n_states).any():
        raise ValueError(f"weights needs a column for each of the {n_states} states")
    is_usable = np.abs(weights.values) <= MOST_VALUE
    require("weights", weights.values, is_usable, f"must be within {MOST_VALUE:g} of 0")
    return weights


def _read_parts(row_starts: Any, states: Any, values: Any) -> Weights:
    starts = index_array("row_starts", row_starts, 2**31).astype(np.int64)
    if starts[0] or (np.diff(starts) < 0).any() or not starts[-1] == len(states) == len(values):
        raise ValueError("row_starts must rise from 0 to the length of states and of values")
    if not len(values):
        return Weights(read_only(starts), np.empty(0, np.int32), np.empty(0))
    weights = Weights(
        read_only(starts), index_array("states", states, 2**31), float_array("values", values, 1)
    )
    if (np.diff(weights.features * 2**31 + weights.states) <= 0).any():
        raise ValueError("the states of weights must ascend within each row")
    return weights

"""Observations that are log likelihoods already."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native.engine import MAX_STATES
from hmmc.arrays import Array, index_array
from hmmc.data import Encoded, Table
from hmmc.emissions.base import Factor, Family, shown


class LogScores(Family):
    """The observations are (T, C) log likelihoods from anywhere, such as a neural network.

    State i reads column `columns[i]`, by default column i. -inf is allowed. A row that is all
    NaN is missing; NaN in part of a row is an error.
    """

    option_names = ("columns",)
    columns: NDArray[np.int32] | None

    def __init__(self, columns: ArrayLike | None = None) -> None:
        self._set(columns=None if columns is None else index_array("columns", columns, MAX_STATES))

    @property
    def n_states(self) -> int | None:  # type: ignore[override]
        return None if self.columns is None else len(self.columns)

    def _factors(self, n_columns: int) -> list[Factor]:
        return [Factor("log_scores", n_columns, np.empty((n_columns, 0)))]

    def _encode(self, table: Table) -> Encoded:
        if self.columns is None:
            return table.numbers(), None
        needed = int(self.columns.max()) + 1
        if table.n_features < needed:
            raise ValueError(
                f"the scores have {table.n_features} column(s), but a state reads "
                f"column {needed - 1}"
            )
        return table.features(0, needed).numbers(), None

    def _reordered(self, order: Array) -> Self:
        return self.replace(columns=order if self.columns is None else self.columns[order])

    def _problem_with(self, row: Table) -> str:
        return f"the scores {shown(row)} include +inf (or above 1e250), or are only partly NaN"

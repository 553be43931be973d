"""Picks the one feature of the observations that a picture shows."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats, whole_number
from hmmc.data import BadRowError, Sequences, Table
from hmmc.data.columns import as_numbers, library_of
from hmmc.emissions import Categorical, ContextCategorical, Emissions, Gaussian
from hmmc.kalman import LinearGaussian
from hmmc.models.base import Model
from hmmc.plot.style import literal


class Feature(NamedTuple):
    """A column of the observations, and the family that reads it."""

    sequences: Sequences
    column: int
    label: str
    family: Emissions
    span: slice  # All the columns that the family reads.

    @property
    def _alphabet(self) -> Categorical | None:
        """What reads the symbols, if the values are symbols."""
        family = self.family._plain if isinstance(self.family, ContextCategorical) else self.family
        return family if isinstance(family, Categorical) else None

    def values(self) -> Floats:
        """With each sequence's rows together, indices for symbols, and NaN for missing."""
        table = self.sequences.table
        column = table.column(self.column)
        try:
            if self._alphabet is None:
                return as_numbers(column).astype(np.float64, copy=False)
            codes, meanings = self._alphabet._encode(Table(column, table.is_text))
        except BadRowError as error:
            raise self.sequences.refusal(error) from None
        return (codes.astype(np.float64) if meanings is None else meanings[codes]).reshape(-1)

    def symbols(self) -> list[Hashable] | None:
        """What each index stands for, if the values are symbols."""
        if self._alphabet is None:
            return None
        return list(self._alphabet.symbols or range(self._alphabet.probs.shape[1]))

    def in_step(self, result: Any) -> Floats:
        """(T, K): a model's result for each step, in the order of `values`."""
        rows = np.concatenate(result) if self.sequences.is_list else np.asarray(result)
        order = self.sequences.order
        return (rows if order is None else rows[order]).reshape(len(rows), -1)


def pick(model: Model | LinearGaussian, x: Any, sequences: Sequences, feature: Any) -> Feature:
    """`feature` is a column's name, or else its position among those that the model reads."""
    n_features = sequences.table.n_features
    whole = Gaussian() if isinstance(model, LinearGaussian) else model.emissions
    names = list(whole.column_names or sequences.features or ())
    if feature is None:
        column = 0
    elif feature in names:
        column = names.index(feature)
    elif isinstance(feature, str):
        known = f"the columns are {names}" if names else "the columns have no names"
        raise ValueError(f"feature is {feature!r}, but {known}")
    else:
        column = whole_number("feature", feature, 0, n_features - 1)
    label = literal(names[column]) if names else f"feature {column}" if n_features > 1 else ""
    parts = whole._parts(n_features)
    sequences.table.require_features(parts[-1][1].stop)
    family, span = next((part, span) for part, span in parts if column < span.stop)
    return Feature(sequences, column, label or name_of(x), family, span)


def name_of(series: Any) -> str:
    name = series.name if library_of(series) and not hasattr(series, "columns") else None
    return "" if name is None else literal(name)

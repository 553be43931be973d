"""Reads single observations, and says which forms the bindings can read by themselves."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hmmc.arrays import object_array
from hmmc.data import BadRowError, Table
from hmmc.data.columns import array_of, library_of, plain_item
from hmmc.data.names import row_items
from hmmc.data.table import table_of
from hmmc.emissions import Categorical, Emissions

type Lookups = tuple[dict[Hashable, float] | None, ...]


def lookups_of(emissions: Emissions, n_features: int) -> Lookups | None:
    """For each feature, its symbols' codes, or None if the kernels take its number as it is.

    None for a family that encodes in any other way.
    """
    parts = emissions._parts(n_features)
    each = [_lookups_of_part(part, span.stop - span.start) for part, span in parts]
    return None if None in each else tuple(lookup for own in each for lookup in own or ())


def _lookups_of_part(emissions: Emissions, n_features: int) -> Lookups | None:
    if isinstance(emissions, Categorical) and emissions._alphabet is not None:
        return (emissions._alphabet.codes,)
    probe = np.zeros((1, n_features))
    try:
        values, _ = emissions._encode(Table(probe))
    except BadRowError, TypeError, ValueError:
        return None
    is_unchanged = values.size == n_features and np.shares_memory(values, probe)
    return (None,) * n_features if is_unchanged else None


def table_of_row(x: Any, emissions: Emissions, names: Sequence[Hashable] | None) -> Table:
    """One observation as a sequence of one step."""
    x = row_items(x, names)
    if isinstance(x, bytes | bytearray) and len(x) == 1:
        return table_of(x)
    if isinstance(x, tuple) and isinstance(emissions, Categorical) and emissions._alphabet:
        return Table(object_array([x]))
    if isinstance(x, list | tuple):
        return Table([object_array([item]) for item in x])
    is_array = isinstance(x, np.ndarray) or library_of(x)
    values = array_of(x)[None] if is_array else object_array([plain_item(x)])
    if values.ndim > 2:
        raise ValueError(
            f"one observation is a value or a row, not of shape {values.shape[1:]}. "
            "Pass several steps to extend()"
        )
    return Table(values)

"""Dates and lengths of time, from whichever library, as NumPy's."""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from hmmc.arrays import Array
from hmmc.data.columns import array_of, is_missing


def as_times(column: Array) -> Array:
    """A column of objects as `datetime64` in UTC, as `timedelta64`, or else as numbers."""
    if column.dtype != object:
        return column
    items = [None if is_missing(item) else item for item in column]
    first = next((item for item in items if item is not None), None)
    if not isinstance(first, date | timedelta | np.datetime64 | np.timedelta64):
        return array_of(items)
    kind = "m8" if isinstance(first, timedelta | np.timedelta64) else "M8"
    return np.array(list(map(_for_numpy, items)), kind)


def _for_numpy(time: Any) -> Any:
    if hasattr(time, "to_numpy"):  # pandas' own keep their nanoseconds.
        return time.to_numpy()
    if isinstance(time, datetime) and (offset := time.utcoffset()) is not None:
        return time.replace(tzinfo=None) - offset
    return time

"""Times, as numbers or datetimes, and the units that rates are given in."""

import re
from datetime import timedelta
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Table

SECONDS = {
    "W": 604800,
    "D": 86400,
    "h": 3600,
    "min": 60,
    "s": 1,
    "ms": 1e-3,
    "us": 1e-6,
    "ns": 1e-9,
}
UNIT = re.compile(rf"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)? ?({'|'.join(SECONDS)})")


def read_unit(unit: Any) -> str | None:
    """As text, which a file can hold."""
    if isinstance(unit, timedelta | np.timedelta64):
        unit = f"{float(np.timedelta64(unit) / np.timedelta64(1, 's'))!r}s"
    is_good = isinstance(unit, str) and UNIT.fullmatch(unit) and 0 < seconds_in(unit) < np.inf
    if unit is not None and not is_good:
        raise ValueError(
            f'unit must be a length of time such as "1D" or "6h", in one of {list(SECONDS)}, '
            f"not {unit!r}"
        )
    return None if unit is None else str(unit)


def seconds_in(unit: str | None) -> float:
    """1 for times that are plain numbers."""
    found = UNIT.fullmatch(unit or "s")
    assert found is not None
    return float(found[1] or 1) * SECONDS[found[2]]


def clock_of(times: Array, unit: str | None) -> Floats:
    """(T, 2): each time, or a date's seconds, as a sum of two doubles, so a gap loses no digits."""
    if (times.dtype.kind in "mM") != (unit is not None):
        if unit is None:
            raise TypeError('the times are datetimes, so RateTransitions needs unit=, such as "1D"')
        raise TypeError(
            f"unit={unit!r} is for datetimes, but the times are such as {times[:1].tolist()[0]!r}. "
            "Leave it out for numbers, and convert text first, as by pandas.to_datetime"
        )
    clock = np.zeros((len(times), 2))
    if unit is not None:
        whole = times.astype(f"{times.dtype.kind}8[s]")
        clock[:, 0], clock[:, 1] = whole.astype(np.int64), (times - whole) / np.timedelta64(1, "s")
    elif times.dtype.kind in "iu" and times.itemsize == 8:
        clock[:, 0], clock[:, 1] = times - times % 4096, times % 4096
    else:
        try:
            clock[:, 0] = Table(times).numbers()
        except TypeError:
            raise TypeError(f"times must be numbers or datetimes, not {times.dtype}") from None
    if not (is_known := np.isfinite(clock[:, 0] + clock[:, 1])).all():
        row = int(is_known.argmin())
        raise BadRowError(row, f"its time is {times[row]}, but must be present and finite")
    return clock

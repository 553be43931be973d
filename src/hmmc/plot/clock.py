"""Where the steps of one sequence lie along the horizontal axis."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from hmmc.arrays import Array, Floats, require, require_shape
from hmmc.data import Sequences
from hmmc.plot.features import name_of
from hmmc.plot.style import literal, whole_ticks

MOST_CELLS = 2000  # Across one picture: more than it has pixels. Further steps are pooled.


class Clock:
    """From `time`; or else a pandas index that rises; or else the steps' numbers."""

    def __init__(self, sequences: Sequences, time: Any) -> None:
        if sequences.lengths is not None:
            raise ValueError("this plot shows one sequence, but x is a list of them: pass one")
        self.n_steps = len(sequences.table)
        index = sequences.index
        if time is not None:
            self._read(time, name_of(time))
        elif index is not None and _is_time(index):
            self._read(index, "" if index.name is None else literal(index.name))
        else:
            self._read(np.arange(self.n_steps), "step")

    def _read(self, time: Any, label: str) -> None:
        stamps = _stamps(time)
        require_shape("time", stamps, (self.n_steps,), "to match x")
        self._is_whole, self._is_dated = stamps.dtype.kind in "iu", _are_dates(stamps)
        self._zone = getattr(stamps[0], "tzinfo", None)
        if self._is_dated:
            places = dates.date2num(stamps)  # type: ignore[no-untyped-call]
        elif stamps.dtype.kind == "m":
            places, label = stamps / np.timedelta64(1, "s"), f"{label or 'time'}, seconds"
        elif stamps.dtype.kind in "iuf":
            places = stamps.astype(np.float64)
        else:
            raise TypeError(f"time must hold numbers, dates or durations, not {stamps[0]!r}")
        require("time", stamps, np.isfinite(places), "must be finite")
        require("time", stamps, np.append(True, places[1:] >= places[:-1]), "cannot go back")
        self.places: Floats = places
        self._label = label

    def edges(self, bounds: Array) -> Floats:
        """The place just before each of the steps `bounds`: half way from the one before."""
        places = self.places
        if places[0] == places[-1]:
            return places[0] - 0.5 + bounds / self.n_steps
        before = np.where(bounds > 0, places[bounds - 1], 2 * places[0] - places[1])
        after = places.take(bounds, mode="clip")
        return (before + np.where(bounds < self.n_steps, after, 2 * places[-1] - places[-2])) / 2

    def cells(self) -> Array:
        """The bounds of at most `MOST_CELLS` even stretches of steps."""
        count = min(self.n_steps, MOST_CELLS)
        return np.arange(count + 1) * self.n_steps // count

    def label(self, ax: Axes) -> None:
        if self._is_dated:
            ax.xaxis_date(self._zone)
            locator = dates.AutoDateLocator(self._zone)  # type: ignore[no-untyped-call]
            formatter = dates.ConciseDateFormatter(locator, self._zone)  # type: ignore[no-untyped-call]
            ax.xaxis.set(major_locator=locator, major_formatter=formatter)
        elif self._is_whole:
            whole_ticks(ax.xaxis)
        ax.set_xlim(*self.edges(np.array([0, self.n_steps])))
        ax.set_xlabel(self._label)


def _stamps(time: Any) -> Array:
    stamps = np.asarray(time)
    if stamps.ndim == 1 and len(stamps) and hasattr(stamps[0], "start_time"):  # pandas periods.
        return np.array([period.start_time for period in stamps])
    return stamps


def _are_dates(stamps: Array) -> bool:
    return stamps.dtype.kind == "M" or hasattr(stamps[0], "toordinal")


def _is_time(index: Any) -> bool:
    first = _stamps(index[:1])
    return (first.dtype.kind in "iufm" or _are_dates(first)) and index.is_monotonic_increasing

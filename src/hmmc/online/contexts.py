"""The last symbols or values of each stream, for emissions that depend on them."""

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data import Table
from hmmc.emissions import ContextCategorical


class Contexts:
    """Keeps them from before and after the last call. A stream's count of steps tells whether that
    call was refused, or the stream has begun anew since."""

    width = 1  # Values a step, which lie side by side.

    def __init__(self, order: int, n_streams: int, width: int = 1) -> None:
        self.width = width
        self.before, self.after = np.full((2, n_streams, order * width), np.nan)
        self.n_steps_after = np.zeros(n_streams, np.int64)

    def encode(
        self, family: ContextCategorical, table: Table, streams: Array, n_steps: Array
    ) -> Floats:
        """`table` has the same number of rows for each of `streams`."""
        joined = self._joined(family._indices(table), streams, n_steps)
        codes = family._codes(joined.ravel(), np.arange(0, joined.size, joined.shape[1]))
        return codes.reshape(joined.shape)[:, family.order :].ravel()

    def lags_of(self, values: Floats, streams: Array, n_steps: Array) -> Floats:
        """(T, width, order): the values before each row of (T, width), the latest first."""
        joined = self._joined(values, streams, n_steps).reshape(len(streams), -1, self.width)
        order = self.before.shape[1] // self.width
        windows = np.lib.stride_tricks.sliding_window_view(joined[:, :-1], order, axis=1)
        return windows[..., ::-1].reshape(-1, self.width, order)

    def past(self, streams: Array, n_steps: Array) -> Floats:
        """A row for each stream, the latest last."""
        was_taken = (n_steps == self.n_steps_after[streams])[:, None]
        past = np.where(was_taken, self.after[streams], self.before[streams])
        past[n_steps == 0] = np.nan
        return past

    def _joined(self, values: Array, streams: Array, n_steps: Array) -> Floats:
        """Each stream's past, and then its share of `values`."""
        new, order = values.reshape(len(streams), -1), self.before.shape[1]
        past = self.past(streams, n_steps)
        joined = np.hstack([past, new])
        self.before[streams], self.after[streams] = past, joined[:, -order:]
        self.n_steps_after[streams] = n_steps + new.shape[1] // self.width
        return joined

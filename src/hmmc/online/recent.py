"""The last few rows of each stream: its lags, the context of its symbols, or its clock."""

from typing import Self

import numpy as np

from hmmc.arrays import Array, Floats


class Recent:
    """Keeps them from before and after the last call. A stream's count of steps tells whether that
    call was refused, or the stream has begun anew since.

    Rows are (streams, order, width), with the latest last and NaN before a stream's first.
    """

    def __init__(self, rows: Floats, n_steps: Array) -> None:
        self.before, self.after, self.n_steps_after = rows.copy(), rows.copy(), n_steps.copy()

    @classmethod
    def empty(cls, n_streams: int, order: int, width: int) -> Self:
        return cls(np.full((n_streams, order, width), np.nan), np.zeros(n_streams, np.int64))

    def rows(self, streams: Array, n_steps: Array) -> Floats:
        was_taken = (n_steps == self.n_steps_after[streams])[:, None, None]
        rows = np.where(was_taken, self.after[streams], self.before[streams])
        rows[n_steps == 0] = np.nan
        return rows

    def followed_by(self, values: Floats, streams: Array, n_steps: Array) -> Floats:
        """Each stream's rows and then its equal share of `values`, which it remembers."""
        _, order, width = self.before.shape
        past, new = self.rows(streams, n_steps), values.reshape(len(streams), -1, width)
        joined = np.concatenate([past, new], axis=1)
        self.before[streams], self.after[streams] = past, joined[:, -order:]
        self.n_steps_after[streams] = n_steps + new.shape[1]
        return joined

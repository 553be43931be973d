"""The last few rows of each stream: its lags, the context of its symbols, or its clock."""

from typing import Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import count_lagged
from hmmc.inference.chain import Chain

OBSERVATIONS = "observations"  # The rows that emissions look back at.
CLOCK = "clock"  # The time of the last step, for transitions that read one.


def shapes_of_recent(chain: Chain) -> dict[str, tuple[int, int]]:
    """The order and the width of each kind of row that a stream must remember."""
    family, shapes = chain.emissions, {}
    if isinstance(family, ContextCategorical):
        shapes[OBSERVATIONS] = family.order, 1
    elif family.lags:
        shapes[OBSERVATIONS] = family.lags, count_lagged(family)
    if chain.table is not None and chain.table._reads_earlier:
        shapes[CLOCK] = 1, 2
    return shapes


class Recent:
    """Keeps them from before and after the last call. A stream's count of steps tells whether that
    call was refused, or the stream has begun anew since.

    Rows are (streams, order, width), with the latest last and NaN before a stream's first.
    """

    def __init__(self, rows: Floats, n_steps: Array) -> None:
        self.before, self.after, self.n_steps_after = rows.copy(), rows.copy(), n_steps.copy()

    @classmethod
    def empty(cls, order: int, width: int) -> Self:
        return cls(np.empty((0, order, width)), np.empty(0, np.int64))

    def _reach(self, streams: Array) -> None:
        """Makes room for streams that are new."""
        if (lacking := int(streams.max(initial=-1)) + 1 - len(self.after)) > 0:
            room = [(0, lacking + len(self.after) // 4), (0, 0), (0, 0)]
            self.before, self.after = (
                np.pad(rows, room, constant_values=np.nan) for rows in (self.before, self.after)
            )
            self.n_steps_after = np.pad(self.n_steps_after, room[0])

    def rows(self, streams: Array, n_steps: Array) -> Floats:
        self._reach(streams)
        was_taken = (n_steps == self.n_steps_after[streams])[:, None, None]
        rows = np.where(was_taken, self.after[streams], self.before[streams])
        rows[n_steps == 0] = np.nan
        return rows

    def put(self, streams: Array, rows: Floats, n_steps: Array) -> None:
        self._reach(streams)
        self.after[streams], self.n_steps_after[streams] = rows, n_steps

    def followed_by(self, values: Floats, streams: Array, n_steps: Array) -> Floats:
        """Each stream's rows and then its equal share of `values`, which it remembers."""
        _, order, width = self.before.shape
        past, new = self.rows(streams, n_steps), values.reshape(len(streams), -1, width)
        joined = np.concatenate([past, new], axis=1)
        self.before[streams], self.after[streams] = past, joined[:, -order:]
        self.n_steps_after[streams] = n_steps + new.shape[1]
        return joined

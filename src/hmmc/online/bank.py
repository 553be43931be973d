"""The filters of many streams, stepped together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native.online import BankStream
from hmmc.arrays import Array, Floats, index_array, state_type, whole_number
from hmmc.data import Table
from hmmc.data.columns import array_of, is_masked
from hmmc.models.base import Model
from hmmc.online.base import MAX_VALUES, Online
from hmmc.online.filter import OnlineFilter
from hmmc.online.pickles import State

# A stream's record ends with these, after its belief.
LOG_LIKELIHOOD, ROUNDING, STEPS = -3, -2, -1


class FilterBank(BankStream, Online):
    """An `OnlineFilter` for each of `n_streams` streams that share a model."""

    def __init__(self, model: Model, n_streams: int) -> None:
        super().__init__(model)
        fresh = OnlineFilter(model)
        self._mark_start(fresh.probs)
        self._fresh = np.append(fresh._save()["belief"], np.zeros(3))
        count = whole_number("n_streams", n_streams, 1, MAX_VALUES // len(self._fresh))
        self._use_records(np.tile(self._fresh, (count, 1)))
        self._listed: NDArray[np.int64] | None = None

    @property
    def n_streams(self) -> int:
        """How many streams there are."""
        return len(self._records)

    @property
    def state(self) -> Array:
        """(n_streams,): the index of each stream's likeliest state."""
        return self.probs.argmax(axis=1).astype(state_type(self._model.n_states))

    @property
    def log_likelihood(self) -> Floats:
        """(n_streams,): the log probability of each stream's observations so far."""
        return self._records[:, LOG_LIKELIHOOD] + self._records[:, ROUNDING]

    @property
    def n_steps(self) -> NDArray[np.int64]:
        """(n_streams,): how many observations each stream has taken in."""
        return self._records[:, STEPS].astype(np.int64)

    def update(self, xs: Any, streams: ArrayLike | None = None, inputs: Any = None) -> Floats:
        """Takes in a row of `xs` for each stream, or for each of those listed in `streams`.

        Returns each row's log probability, given its stream's past. If any row is refused, no
        stream changes, and the error's `sequence` is that row's stream.
        """
        listed = None if streams is None else read_streams(streams, self.n_streams)
        is_array = type(xs) is np.ndarray and xs.size and 0 < xs.ndim < 3 and xs.dtype.kind != "V"
        read = (Table(xs), None) if is_array and inputs is None else self._read_chunk(xs, inputs)
        table, inputs = read or (None, None)
        found, wanted = len(table or ()), self.n_streams if listed is None else len(listed)
        if found != wanted:
            raise ValueError(f"xs has {found} row(s), but {wanted} stream(s) are to be updated")
        if table is None:
            return np.empty(0)
        with self._lock:
            self._listed = listed
            steps = self._steps(table, inputs)
            status, row, log_probs = self._step(steps.rows(0, found), listed)
            if status:
                raise self._refusal_in(status, steps, row)
        return log_probs

    def reset(self, streams: ArrayLike | None = None) -> None:
        """Begins all streams anew, or those listed."""
        listed = slice(None) if streams is None else read_streams(streams, self.n_streams)
        with self._lock:
            self._records[listed] = self._fresh

    def _streams_in_call(self) -> tuple[Array, Array]:
        streams = np.arange(self.n_streams) if self._listed is None else self._listed
        return streams, self._records[streams, STEPS].astype(np.int64)

    def _all_steps(self) -> Array:
        return self.n_steps

    def _place(self, row: int) -> tuple[int, int]:
        stream = row if self._listed is None else int(self._listed[row])
        return stream, int(self._records[stream, STEPS])

    def _arguments(self) -> tuple[Any, ...]:
        return self._model, self.n_streams

    def _state(self) -> State:
        return {"records": self._records.copy()}

    def _resume(self, state: State) -> None:
        self._records[...] = state["records"]


def read_streams(streams: ArrayLike, n_streams: int) -> NDArray[np.int64]:
    given = np.asarray(array_of(streams) if is_masked(streams) else streams)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(
            f"streams must be a list of whole numbers, not {given.dtype} of shape "
            f"{given.shape}. For a mask, pass np.flatnonzero(mask)"
        )
    if given.size and not 0 <= given.min() <= given.max() < n_streams:
        index_array("streams", given, n_streams)  # Raises, and says where.
    return given.astype(np.int64)

"""Smoothing with a fixed delay."""

from typing import Any

import numpy as np

from hmmc._native.online import LagStream
from hmmc.arrays import Array, Floats, whole_number
from hmmc.models.base import Model
from hmmc.online.base import MAX_VALUES, Online
from hmmc.online.pickles import State
from hmmc.saving.binary import Unpacker, require_sound


class FixedLagSmoother(LagStream, Online):
    """P(state) of each step, given the `lag` steps after it too.

    Memory, and the time of an update, grow with `lag` and not with the stream.
    """

    _content = "FixedLagSmoother"

    def __init__(self, model: Model, lag: int) -> None:
        super().__init__(model)
        lag = whole_number("lag", lag, 0, MAX_VALUES // self._link_size - 1)
        self._links = np.zeros((lag + 1, self._link_size))
        self._use_links(self._links)

    @property
    def lag(self) -> int:
        """How many steps the results are behind."""
        return len(self._links) - 1

    def finish(self) -> Floats:
        """The rows that `update` has not returned, given the whole stream and the end weights.

        The next update begins a new stream.
        """
        with self._lock:
            probs = self._finish()
        if probs is None:
            raise self._impossible(-1)
        return probs

    def _arguments(self) -> tuple[Any, ...]:
        return self._model, self.lag

    def _state(self) -> State:
        return self._save() | {"links": self._links[: self.n_steps].copy()}

    def _resume(self, state: State) -> None:
        self._links[: len(state["links"])] = state["links"]
        for step, belief, inputs in state.get("moves", ()):  # Links that are yet to be made.
            self._restore(state | {"belief": belief, "n_steps": step})
            self._link(inputs)
        self._restore(state)

    def _stored(self, state: State) -> list[Array | bytes]:
        return [np.array([self.lag], np.uint64), *super()._stored(state), state["links"]]

    @classmethod
    def _from_stored(cls, model: Model, arrays: Unpacker) -> tuple[Online, State]:
        stream = cls(model, arrays.take(np.uint64, 1).item())
        state, links = stream._stored_belief(arrays), arrays.take(np.float64, -1, stream._link_size)
        require_sound(len(links) == min(state["n_steps"], stream.lag + 1))
        require_sound(state["n_steps"] or state["is_prediction"])
        return stream, state | {"links": links}

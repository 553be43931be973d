"""The filter of one stream."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc._native.online import FilterStream
from hmmc.arrays import Array, Floats, probability_rows, require_shape
from hmmc.data.names import by_state
from hmmc.inference.forecasting import forecast_after
from hmmc.inference.forecasts import Forecast
from hmmc.models.base import Model
from hmmc.online.base import Online
from hmmc.online.handover import belief_order, recent_rows, require_model
from hmmc.online.pickles import State
from hmmc.online.recent import CLOCK, OBSERVATIONS
from hmmc.online.steps import Steps
from hmmc.saving.binary import Unpacker


class OnlineFilter(FilterStream, Online):
    """P(state), given the observations so far, kept up to date in constant memory.

    Args:
        model: Its end weights do not apply.
        probs: (N,): the filtered probabilities of the step before the first, to resume from.
            A dict or a Series is matched by the states' names. The `probs` of a filter that has
            had no steps begin a new stream.
    """

    _content = "OnlineFilter"

    def __init__(self, model: Model, *, probs: ArrayLike | None = None) -> None:
        super().__init__(model)
        self._mark_start(self.probs)
        if probs is not None:
            self.reset(probs=probs)

    def reset(self, *, probs: ArrayLike | None = None) -> None:
        """Begins a new stream: from the model's start, or after a step with these `probs`."""
        belief = None
        if probs is not None:
            belief = probability_rows("probs", by_state("probs", probs, self._model.states), 1)
            require_shape("probs", belief, (self._model.n_states,), "to match the model")
        if belief is not None and (self._recent or self._chain.n_states != self._model.n_states):
            raise ValueError(
                "this model's filter knows more than probs can say, about earlier states, times "
                "or observations: pickle it to resume"
            )
        with self._lock:
            self._reset(None if belief is None or self._is_start(belief) else belief)

    def _have_begun(self) -> Array:
        return np.array([not self._save()["is_prediction"]])

    @property
    def state(self) -> int:
        """The index of the likeliest state. Ties go to the lowest."""
        return int(self.probs.argmax())

    def extend(self, chunk: Any, inputs: Any = None) -> Floats:
        """Takes in consecutive steps at the speed of `model.filter`. Returns their (T, N) probs.

        If any step is refused, none is taken.
        """
        read = self._read_chunk(chunk, inputs)
        if read is None:
            return np.empty((0, self._model.n_states))
        with self._alone():
            return self._extend(self._steps(read.table, read.inputs))

    def _extend(self, steps: Steps) -> Floats:
        probs, last = np.empty((len(steps.table), self._model.n_states)), len(steps.table) - 1
        belief, log_prob, by_owner = self._entry(steps), 0.0, self._chain.owners is not None
        for start, stop in steps.blocks(last):
            entry, belief = belief, np.empty_like(belief)
            job = {"probs": probs[start:stop], "by_owner": by_owner, "entry": entry, "exit": belief}
            log_prob += self._run(engine.FILTER, steps, start, stop, **job)
        # A job gives back a prediction. The last row is a step of its own, for the exact belief.
        if status := self._leap(belief, last, log_prob, steps.rows(last, last + 1)[0]):
            raise self._refusal_in(status, steps, last)
        probs[last] = self.probs
        return probs

    def forecast(self, horizon: int, future_inputs: Any = None) -> Forecast:
        """The states and observations of the next `horizon` steps.

        `future_inputs` has a row for each of them, if the model reads inputs.
        """
        chain = self._chain
        with self._alone():
            state = self.__getstate__()
            # The kernels' own prediction keeps a state that is too unlikely for a double.
            belief = self._prediction(None) if chain.table is None else state["belief"]
        assert belief is not None
        mantissas, exponents = belief.reshape(2, -1)
        levels = exponents - max(exponents.max(), -np.finfo(float).max)
        with np.errstate(under="ignore"):
            belief = mantissas * np.exp2(levels)
        return forecast_after(
            chain,
            belief,
            horizon,
            future_inputs,
            filtered=chain.table is not None and not state["is_prediction"],
            past=state["recent"][OBSERVATIONS][0] if chain.emissions.lags else None,
            clock=state["recent"][CLOCK][0, 0]
            if CLOCK in self._recent and not state["is_prediction"]
            else None,
        )

    def with_model(self, model: Model) -> OnlineFilter:
        """A filter that goes on from this one's belief and counts, under a model with the same
        states. If both models name them, they may be in any order."""
        require_model(model)
        other, state, order = (
            OnlineFilter(model),
            self.__getstate__(),
            belief_order(self._model, model),
        )
        has_steps = not state["is_prediction"]  # Before any, the new model's own start applies.
        recent = recent_rows(self._model, model, state["recent"], has_steps)
        if has_steps:
            other.__setstate__(state | {"belief": state["belief"][order], "recent": recent})
        return other

    def _state(self) -> State:
        return self._save()

    def _resume(self, state: State) -> None:
        self._restore(state)

    @classmethod
    def _from_stored(cls, model: Model, arrays: Unpacker) -> tuple[Online, State]:
        stream = cls(model)
        return stream, stream._stored_belief(arrays)

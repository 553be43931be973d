"""The filter of one stream."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc._native.online import FilterStream
from hmmc.arrays import Array, Floats, probability_rows, require_shape
from hmmc.data.names import by_state
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import count_lagged
from hmmc.inference.chain import Chain
from hmmc.inference.forecasting import forecast_after
from hmmc.inference.forecasts import Forecast
from hmmc.models.base import Model
from hmmc.online.base import CLOCK, OBSERVATIONS, Online
from hmmc.online.pickles import State
from hmmc.online.steps import Steps


class OnlineFilter(FilterStream, Online):
    """P(state), given the observations so far, kept up to date in constant memory.

    Args:
        model: Its end weights do not apply.
        probs: (N,): the filtered probabilities of the step before the first, to resume from.
            A dict or a Series is matched by the states' names. The `probs` of a filter that has
            had no steps begin a new stream.
    """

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
        if belief is not None and self._looks_back():
            raise ValueError(
                "this model's filter knows more than probs can say, about earlier states, times "
                "or observations: pickle it to resume"
            )
        with self._lock:
            self._reset(None if belief is None or self._is_start(belief) else belief)

    def _looks_back(self) -> bool:
        chain = self._chain
        has_context = chain.emissions.lags or isinstance(chain.emissions, ContextCategorical)
        return bool(has_context or _reads_time(chain) or chain.n_states != self._model.n_states)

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
            return self._extend(self._steps(*read))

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
        no_past = np.full((chain.emissions.lags, count_lagged(self._model.emissions)), np.nan)
        return forecast_after(
            chain,
            belief,
            horizon,
            future_inputs,
            filtered=chain.table is not None and not state["is_prediction"],
            past=state["recent"].get(OBSERVATIONS, [no_past])[0],
            clock=state["recent"][CLOCK][0, 0] if CLOCK in state["recent"] else None,
        )

    def with_model(self, model: Model) -> OnlineFilter:
        """A filter that goes on from this one's belief and counts, under a model with the same
        states. If both models name them, they may be in any order."""
        other = OnlineFilter(model)
        if not isinstance(model, Model):
            raise TypeError(
                f"the new model needs states like the old one, not {type(model).__name__}"
            )
        ours, theirs = self._chain, other._chain
        if ours.n_states != theirs.n_states or not np.array_equal(
            np.asarray(ours.owners), np.asarray(theirs.owners)
        ):
            raise ValueError(
                f"the new model needs the same states as the old one: it has {model.n_states} "
                f"({theirs.n_states} in its chain), not {self._model.n_states} ({ours.n_states})"
            )
        order = ours.joint.renumbered(_order_of(model, self._model))
        state = self.__getstate__()
        if OBSERVATIONS in state["recent"] or ours.emissions.lags or theirs.emissions.lags:
            _require_same_past(self._model, model)
        if state["is_prediction"]:  # Before any step, the new model's own start applies.
            return other
        if not _reads_time(theirs):
            state["recent"].pop(CLOCK, None)
        elif _reads_time(ours) != _reads_time(theirs):
            raise ValueError(
                "the new model needs the time of the last step, in a form that the old one read"
            )
        other.__setstate__(state | {"belief": state["belief"].reshape(2, -1)[:, order].ravel()})
        return other

    def _state(self) -> State:
        return self._save()

    def _resume(self, state: State) -> None:
        self._restore(state)


def _reads_time(chain: Chain) -> str:
    """As "numbers" or as "dates", or else empty."""
    if chain.table is None or not chain.table._reads_earlier:
        return ""
    return "dates" if getattr(chain.table, "unit", None) else "numbers"


def _order_of(new: Model, old: Model) -> Array:
    """The old state that each new one is: by name, unless they share no name."""
    places = {name: place for place, name in enumerate(old.states or ())}
    order = [places.get(name) for name in new.states or ()]
    if order and None not in order:
        return np.array(order)
    if any(place not in (None, own) for own, place in enumerate(order)):
        raise ValueError(f"the new model has the states {new.states}, but the old has {old.states}")
    return np.arange(new.n_states)


def _require_same_past(old: Model, new: Model) -> None:
    """The rows that a stream remembers must mean the same to both."""
    ours, theirs = _lags_of(old), _lags_of(new)
    key = 0 if all(name is not None for name, *_ in ours + theirs) else 1
    if [(own[key], own[2]) for own in ours] != [(own[key], own[2]) for own in theirs]:
        raise ValueError("the new model needs the same lags as the old one")
    for name in ("order", "_plain"):
        if getattr(old.emissions, name, None) != getattr(new.emissions, name, None):
            raise ValueError("the new model needs the same symbols and order as the old one")


def _lags_of(model: Model) -> list[tuple[Any, int, int]]:
    """The name, the place and the number of lags of each feature that has any."""
    names = model.emissions.column_names or model.feature_names
    parts = [(span.start, part.lags) for part, span in model.emissions._parts(1) if part.lags]
    return [(names and names[place], place, lags) for place, lags in parts]

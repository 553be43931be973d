"""The filter of one stream."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc._native.online import FilterStream
from hmmc.arrays import Array, Floats, probability_rows, require_shape
from hmmc.data import Table
from hmmc.data.inputs import Inputs
from hmmc.data.names import by_state
from hmmc.data.table import as_rows
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import count_lagged
from hmmc.inference.forecasting import forecast_after
from hmmc.inference.forecasts import Forecast
from hmmc.models.base import Model
from hmmc.online.base import OBSERVATIONS, Online
from hmmc.online.pickles import State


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
        family = self._chain.emissions
        looks_back = family.lags or (isinstance(family, ContextCategorical) and family.order)
        if belief is not None and (looks_back or self._chain.n_states != self._model.n_states):
            raise ValueError(
                "this model's filter knows more than probs can say, about earlier states or "
                "observations: pickle it to resume"
            )
        with self._lock:
            self._reset(None if belief is None or self._is_start(belief) else belief)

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
            return self._extend(*read)

    def _extend(self, table: Table, inputs: Inputs | None) -> Floats:
        probs = np.empty((len(table), self._model.n_states))
        prediction, log_prob, last = self._prediction(), 0.0, len(table) - 1
        with self._placing_errors(table):
            values, byte_values = self._encode_table(table, inputs)
            if last:
                entry, prediction = prediction, np.empty_like(prediction)
                log_prob = self._filter_rows(values[:last], byte_values, probs, entry, prediction)
        # A job gives back a prediction. The last row is a step of its own, for the exact belief.
        status = self._leap(prediction, last, log_prob, as_rows((values[last:], byte_values))[0])
        if status:
            raise self._refusal_in(status, table, last)
        probs[last] = self.probs
        return probs

    def _filter_rows(
        self, values: Any, byte_values: Floats | None, probs: Floats, entry: Floats, exit: Floats
    ) -> float:
        chain, out = self._chain, probs[: len(values)]
        by_column = chain.owners is not None and chain.owners is chain.columns
        is_direct = by_column or chain.owners is None
        found = out if is_direct else np.empty((len(values), chain.n_states))
        job = engine.FILTER, values, byte_values, None, None, None, found, None, by_column
        log_prob = chain.native.run(*job, entry=entry, exit=exit)
        if not is_direct:
            out[...] = self._own_probs(found)
        return log_prob

    def forecast(self, horizon: int, future_inputs: Any = None) -> Forecast:
        """The states and observations of the next `horizon` steps."""
        self._check_inputs(future_inputs)
        chain = self._chain
        if chain.table is not None:
            belief, filtered = self.probs, not self._save()["is_prediction"]
        else:
            mantissas, exponents = self._prediction().reshape(2, -1)
            levels = exponents - max(exponents.max(), -np.finfo(float).max)
            with np.errstate(under="ignore"):
                belief, filtered = mantissas * np.exp2(levels), False
        past = np.full((chain.emissions.lags, count_lagged(self._model.emissions)), np.nan)
        past = self._recent_rows().get(OBSERVATIONS, [past])[0]
        return forecast_after(chain, belief, horizon, future_inputs, filtered=filtered, past=past)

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
        if not state["is_prediction"]:  # Before any step, the new model's own start applies.
            other.__setstate__(state | {"belief": state["belief"].reshape(2, -1)[:, order].ravel()})
        return other

    def _state(self) -> State:
        return self._save()

    def _resume(self, state: State) -> None:
        self._restore(state)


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
    by_name = all(name is not None for name, *_ in ours + theirs)
    if [(lag[not by_name], lag[2]) for lag in ours] != [
        (lag[not by_name], lag[2]) for lag in theirs
    ]:
        raise ValueError("the new model needs the same lags as the old one")
    for name in ("order", "_plain"):
        if getattr(old.emissions, name, None) != getattr(new.emissions, name, None):
            raise ValueError("the new model needs the same symbols and order as the old one")


def _lags_of(model: Model) -> list[tuple[Any, int, int]]:
    """The name, the place and the number of lags of each feature that has any."""
    names = model.emissions.column_names or model.feature_names
    parts = [(span.start, part.lags) for part, span in model.emissions._parts(1) if part.lags]
    return [(names and names[place], place, lags) for place, lags in parts]

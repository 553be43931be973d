"""The filter of one stream."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc._native.online import FilterStream
from hmmc.arrays import Floats, probability_rows, require_shape
from hmmc.data.table import as_rows
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import count_lagged
from hmmc.inference.pairs import PairChain
from hmmc.models.base import Model
from hmmc.online.stream import Online
from hmmc.prediction.forecasts import Forecast, forecast_from
from hmmc.prediction.outlook import conditional_forecast


class OnlineFilter(FilterStream, Online):
    """P(state), given the observations so far, kept up to date in constant memory.

    Args:
        model: Its end weights do not apply.
        probs: (N,): the filtered probabilities of the step before the first, to resume from.
    """

    def __init__(self, model: Model, *, probs: ArrayLike | None = None) -> None:
        super().__init__(model)
        if probs is not None:
            self.reset(probs=probs)

    def reset(self, *, probs: ArrayLike | None = None) -> None:
        """Begins a new stream: from the model's start, or after a step with these `probs`."""
        belief = None
        if probs is not None:
            family = self._chain.emissions
            looks_back = family.lags or (isinstance(family, ContextCategorical) and family.order)
            if looks_back or self._chain.n_states != self._model.n_states:
                raise ValueError(
                    "this model's filter knows more than probs can say, about earlier states or "
                    "observations: pickle it to resume"
                )
            belief = probability_rows("probs", probs, 1)
            require_shape("probs", belief, (self._model.n_states,), "to match the model")
        self._reset(belief)

    @property
    def state(self) -> int:
        """The index of the likeliest state. Ties go to the lowest."""
        return int(self.probs.argmax())

    def extend(self, chunk: Any, inputs: Any = None) -> Floats:
        """Takes in consecutive steps at the speed of `model.filter`. Returns their (T, N) probs.

        If any step is refused, none is taken.
        """
        table = self._read_chunk(chunk, inputs)
        if table is None:
            return np.empty((0, self._model.n_states))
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
        if isinstance(chain, PairChain):
            belief, filtered = self.probs, not self._save()[1]
        else:
            mantissas, exponents = self._prediction().reshape(2, -1)
            levels = exponents - max(exponents.max(), -np.finfo(float).max)
            with np.errstate(under="ignore"):
                belief, filtered = mantissas * np.exp2(levels), False
        if not chain.emissions.is_conditional:
            return forecast_from(chain, belief, horizon)
        past = np.full((chain.emissions.lags, count_lagged(self._model.emissions)), np.nan)
        if self._contexts:
            past = self._contexts.past(*self._streams_in_call()[1:]).reshape(past.shape)
        return conditional_forecast(chain, belief, past, horizon, future_inputs, filtered)

    def with_model(self, model: Model) -> OnlineFilter:
        """A filter that goes on from this one's belief and counts, with the same states."""
        other = OnlineFilter(model)
        ours, theirs = self._chain, other._chain
        if ours.n_states != theirs.n_states or not np.array_equal(
            np.asarray(ours.owners), np.asarray(theirs.owners)
        ):
            raise ValueError(
                f"the new model needs the same states as the old one: it has {model.n_states} "
                f"({theirs.n_states} in its chain), not {self._model.n_states} ({ours.n_states})"
            )
        if _lags_of(self._model) != _lags_of(model):
            raise ValueError("the new model needs the same lags as the old one")
        if self._contexts is not None:
            names = () if ours.emissions.lags else ("order", "_plain")
            if any(getattr(theirs.emissions, k, None) != getattr(ours.emissions, k) for k in names):
                raise ValueError("the new model needs the same symbols and order as the old one")
            other._contexts = deepcopy(self._contexts)
        saved = self._save()
        if not saved[1]:  # Before any step, the new model's own start applies.
            other._restore(*saved)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,), self._save()

    def __setstate__(self, state: Any) -> None:
        self._restore(*state)


def _lags_of(model: Model) -> list[tuple[int, int]]:
    return [(span.start, part.lags) for part, span in model.emissions._parts(1) if part.lags]

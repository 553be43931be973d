"""The hidden Markov model."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from hmmc.emissions import Emissions
from hmmc.models.arguments import read_chain, read_names
from hmmc.models.base import Model


class HMM(Model):
    """A hidden Markov model: an immutable value, checked once and safe to share between threads.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), with row = from: an array or any SciPy sparse matrix. Or any kind of
            `Transitions`, such as `LogitTransitions(...)` or `RateTransitions(...)`.
        emissions: Such as `Gaussian(...)` or `Categorical(...)`.
        states: A name for each state. A dict, Series or DataFrame among the other arguments is
            matched to them by name.
        end: (N,) weights in [0, 1] on the last step; 0 means that a sequence cannot end there.
        normalized: If False, `start` and `transitions` are any non-negative weights. Otherwise
            they must sum to 1 within 1e-6.
        feature_names: The columns to read of a table, which `fit` remembers.
    """

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emissions: Emissions,
        *,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        normalized: bool = True,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        names = read_names(states, transitions)
        chain = read_chain(start, transitions, names, normalized)
        self._set_parts(*chain, emissions, names, feature_names, end, normalized)

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions", "emissions")

"""The hidden Markov model of a higher order."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from hmmc.arrays import distributions, float_array, require_shape
from hmmc.emissions import Emissions
from hmmc.models.arguments import read_names, read_weights, refuse_mistaken_transitions
from hmmc.models.base import Model
from hmmc.transitions import Transitions
from hmmc.transitions.histories import MOST_ORDER, HigherOrder, Tensor, require_order


class HigherOrderHMM(Model):
    """An HMM whose next state depends on the last k. The methods are `HMM`'s.

    Args:
        start: k axes of N: the joint probability of the first k states. It sums to 1.
        transitions: k + 1 axes of N, oldest first: `transitions[a, b, c]` is the probability of c
            after a and then b. Or a kind of `Transitions` whose matrices have those axes.
        emissions: Any family.
        states: A name for each state.
        end: As for `HMM`; so too `normalized` and `feature_names`.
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
        read = float_array if normalized else read_weights
        names, is_kind = read_names(states), isinstance(transitions, Transitions)
        joint = read("start", start, *range(1, MOST_ORDER + 2))
        n, order = len(joint), joint.ndim
        if not is_kind:
            refuse_mistaken_transitions(transitions)
            table = read("transitions", transitions, *range(2, MOST_ORDER + 2))
            n, order = len(table), table.ndim - 1
            require_shape("transitions", table, (n,) * table.ndim, "for one length on every axis")
        require_order(n, order)
        require_shape("start", joint, (n,) * order, f"for the first {order} state(s) together")
        if normalized:
            distributions("start", joint, order)
        if not is_kind:
            transitions = Tensor(distributions("transitions", table) if normalized else table)
        part = HigherOrder(transitions._in_model((n,) * (order + 1), names), n, order)
        self._set_parts(joint, part, emissions, names, feature_names, end, normalized)

    @property
    def order(self) -> int:
        """How many states the next one depends on."""
        return self.start.ndim

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions", "emissions")

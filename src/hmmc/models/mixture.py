"""The mixture: a hidden chain with no memory."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from hmmc.arrays import Floats, probability_rows, whole_number
from hmmc.data.names import by_state
from hmmc.emissions import Emissions
from hmmc.models.arguments import read_names
from hmmc.models.base import Model
from hmmc.transitions.matrix import Memoryless

MOST_COMPONENTS = 4096


class Mixture(Model):
    """Every step draws its state afresh, as the first step of an HMM does. The methods are `HMM`'s.

    Args:
        weights: (N,): the probability of each state.
        emissions: Any family.
        states: A name for each state.
        feature_names: As for `HMM`.
    """

    _transitions: Memoryless

    def __init__(
        self,
        weights: ArrayLike,
        emissions: Emissions,
        *,
        states: Iterable[Any] | None = None,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        names = read_names(states, weights)
        shares = probability_rows("weights", by_state("weights", weights, names), 1)
        whole_number("the number of weights", len(shares), 1, MOST_COMPONENTS)
        self._set_parts(shares, Memoryless(shares), emissions, names, feature_names)

    @property
    def weights(self) -> Floats:
        """(N,): the probability of each state."""
        return self._transitions.weights

    @property
    def start(self) -> Floats:
        """The weights."""
        return self.weights

    def _arguments(self) -> dict[str, Any]:
        return self._given("weights", "emissions")

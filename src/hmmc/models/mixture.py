"""The mixture: a hidden chain with no memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, probability_rows, whole_number
from hmmc.emissions import Emissions
from hmmc.inference.chain import Chain
from hmmc.models.variant import Variant
from hmmc.transitions import Moves

MOST_COMPONENTS = 4096


class Mixture(Variant):
    """Every step draws its state afresh, as the first step of an HMM does. The methods are `HMM`'s.

    Args:
        weights: (N,): the probability of each state.
        emissions: Any family.
        states: A name for each state.
    """

    weights: Floats

    def __init__(
        self,
        weights: ArrayLike,
        emissions: Emissions,
        *,
        states: Iterable[Any] | None = None,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        self._set(weights=probability_rows("weights", weights, 1))
        n = whole_number("the number of weights", len(self.weights), 1, MOST_COMPONENTS)
        self._set_parts(n, emissions, states, feature_names)

    def _arguments(self) -> dict[str, Any]:
        return self._given("weights", "emissions")

    def _lowered(self, emissions: Emissions) -> Chain:
        n = self.n_states
        return Chain(self.weights, Moves(n, np.tile(self.weights, n)), emissions)

    def _permuted(self, order: Array) -> dict[str, Any]:
        return {"weights": self.weights[order]}

"""The hidden semi-Markov model."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats
from hmmc.data.names import Names, by_state, labels_of
from hmmc.emissions import Emissions
from hmmc.inference.unbounded import UnboundedChain
from hmmc.models.arguments import read_chain, read_names, refuse_class
from hmmc.models.base import Model
from hmmc.transitions.durations import DurationFamily, Durations, DurationTable
from hmmc.transitions.semi_markov import SemiMarkov, states_left


class HSMM(Model):
    """A hidden semi-Markov model: each stay in a state lasts for a time of its own distribution.

    The first stay begins at step 0, and the last may outlast the data. The methods are `HMM`'s.

    Args:
        start: (N,): the probability of each first state.
        transitions: (N, N), dense or sparse, with a zero diagonal: where a stay leads once it ends.
            A state whose only move is to itself is never left, whatever its durations. Or a kind
            of `Transitions` that never stays, such as `LogitTransitions` with a diagonal of -inf.
        emissions: Any family.
        durations: (N, longest), with column d for a stay of d + 1 steps; or `PoissonDurations` or
            `NegativeBinomialDurations`.
        states: A name for each state.
        end: As for `HMM`; so too `feature_names` and `normalized`, which spares the durations.
    """

    _transitions: SemiMarkov

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emissions: Emissions,
        durations: ArrayLike | Durations,
        *,
        states: Iterable[Any] | None = None,
        end: ArrayLike | None = None,
        normalized: bool = True,
        feature_names: Iterable[Any] | None = None,
    ) -> None:
        names = read_names(states, transitions)
        first, changes = read_chain(start, transitions, names, normalized)
        n = len(first)
        moves = changes._as_changes(n)
        sources, targets = moves.pairs()
        is_other = (sources != targets) | (np.abs(moves.weights - 1) > 1e-6)
        is_bad = ~states_left(moves) & (moves.row_sums(moves.weights * is_other) > 0)
        if is_bad.any():
            state = is_bad.argmax()
            raise ValueError(
                f"transitions[{state}, {state}] must be 0, since durations say how long a state "
                "stays; or 1 and alone in its row, for a state that is never left"
            )
        refuse_class("durations", durations)
        if isinstance(durations, list | tuple | np.ndarray) and all(map(np.isscalar, durations)):
            raise ValueError(
                "durations must have a row of probabilities for each state. For mean stays, use "
                "hmmc.PoissonDurations(means)"
            )
        stays = (
            durations
            if isinstance(durations, Durations)
            else DurationTable(_by_rows(durations, names))
        )
        if not stays._parts:
            raise ValueError("durations has no parameters: give it some, or pass it to hmmc.fit")
        if (found := len(next(iter(stays._parts.values())))) != n:
            raise ValueError(f"durations has {found} states, but transitions has {n}")
        part = SemiMarkov(changes, n, stays)
        self._set_parts(first, part, emissions, names, feature_names, end, normalized)

    @property
    def durations(self) -> Any:
        """The table or the family."""
        stays = self._transitions.stays
        return stays.probs if isinstance(stays, DurationTable) else stays

    def _arguments(self) -> dict[str, Any]:
        return self._given("start", "transitions", "emissions", "durations")

    def bounded(self, exact_to: int | None = None) -> Self:
        """This model with an `exact_to` for its durations, as streams and C need.

        By default the stays that it approximates have a probability below 1e-18.
        """
        stays, chain = self._transitions.stays, self._chain
        if exact_to is None and isinstance(chain, UnboundedChain):
            exact_to = chain.usual if chain.joint.is_exact else chain.refuse_long_stays()
        if exact_to is None or not isinstance(stays, DurationFamily):
            return self
        return self.replace(durations=stays.replace(exact_to=exact_to))

    def expected_stay(self) -> Floats:
        """(N,): the mean number of steps in a stay. Infinite for a state that is never left."""
        part = self._transitions
        return np.where(states_left(part.changes), part.stays._mean(), np.inf)


def _by_rows(table: Any, names: Names) -> Any:
    """A dict or a DataFrame that has a row for each state by name, in the states' order."""
    if labels_of(table) is not None and not isinstance(table, Mapping):
        table = dict(zip(table.index, table.to_numpy(), strict=True))
    return by_state("durations", table, names) if isinstance(table, Mapping) else table

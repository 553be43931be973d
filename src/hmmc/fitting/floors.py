"""Sets and changes the least spreads that a candidate's emissions may reach."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.fitting.candidate import Candidate


def with_floors(candidate: Candidate, floors: Any) -> Candidate:
    rules = candidate.rules
    return candidate.with_rules(rules._replace(setting=rules.setting._replace(floors=floors)))


def floored_by(candidate: Candidate, rows: Floats, is_given: bool) -> Candidate:
    """With the floors that these rows call for. They admit parameters that the user has given."""
    return with_floors(candidate, candidate.emissions._floors(rows, is_given))


def floored_for_one_state(origin: Candidate, rows: Floats, rng: np.random.Generator) -> Candidate:
    """A lone state cannot collapse, so it has the spread of the data however coarse their grid."""
    family, setting = origin.emissions, origin.rules.setting
    tiny = setting._replace(floors=_mapped(lambda own: own * 1e-6, family._floors(rows, False)))
    pooled = family._started(rows, np.zeros(len(rows), np.int64), 1, tiny, rng)
    return with_floors(origin, pooled._floors(rows, pooled._mixed() is None))


def lowered(candidate: Candidate, floors: Any) -> Candidate:
    """With the lesser of two floors, except where a collapsed state's have been raised."""

    def lesser(own: Floats, other: Floats) -> Floats:
        return np.minimum(own, other) if own.ndim == 1 else own

    return with_floors(candidate, _mapped(lesser, candidate.rules.setting.floors, floors))


def reordered(candidate: Candidate, order: Array) -> Candidate:
    """Floors that have been raised follow their states."""

    def permuted(own: Floats) -> Floats:
        by_state = own.reshape(len(order), -1) if own.ndim == 2 else None
        return own if by_state is None else by_state[order].reshape(own.shape)

    floors = candidate.rules.setting.floors
    if not candidate.emissions._tells_states_apart:  # Tied rows stay where they are.
        floors = _mapped(permuted, floors)
    return with_floors(candidate.reordered(order), floors)


def _mapped(change: Callable[..., Floats], floors: Any, *others: Any) -> Any:
    """A product of families has a list, with floors or None for each."""
    if isinstance(floors, list):
        return [_mapped(change, *own) for own in zip(floors, *others, strict=True)]
    return change(floors, *others) if isinstance(floors, np.ndarray) else floors

"""Checks what the constructors of all models take."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc.arrays import Floats, float_array, probability_rows, require, require_shape
from hmmc.data.names import Names, by_state, labels_of
from hmmc.emissions import Emissions
from hmmc.emissions.alphabet import distinct_items
from hmmc.transitions import Transitions
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import in_order, is_sparse, read_moves


def read_names(states: Iterable[Any] | None, labelled: Any = None) -> Names:
    """Without `states`, the text that labels the rows of a table of transitions."""
    if states is None and is_sparse(labelled):
        return None
    if states is None:
        found = labels_of(labelled) or getattr(labelled, "_labels", None)
        return found if found and all(isinstance(name, str) for name in found) else None
    return distinct_items("states", states)


def read_chain(
    start: ArrayLike, transitions: Any, names: Names, normalized: bool
) -> tuple[Floats, Transitions]:
    """The start and the transitions of a chain of first order."""
    if not isinstance(transitions, Transitions):
        transitions = Matrix(read_moves(in_order(transitions, names), normalized))
    start = by_state("start", start, names)
    first = probability_rows("start", start, 1) if normalized else read_weights("start", start, 1)
    n = transitions.n_states or len(first)
    require_shape("start", first, (n,), "to match transitions")
    return first, transitions._in_model((n, n), names)


def read_end(end: ArrayLike | None, n_states: int, names: Names) -> Floats | None:
    if end is None:
        return None
    last = read_weights("end", by_state("end", end, names), 1, most=1)
    require_shape("end", last, (n_states,), "to match transitions")
    return last


def read_weights(
    name: str, value: ArrayLike, *n_axes: int, most: float = engine.MAX_WEIGHT
) -> Floats:
    weights = float_array(name, value, *n_axes)
    require(name, weights, (weights >= 0) & (weights <= most), f"must be from 0 to {most:g}")
    return weights


def check_emissions(emissions: Any, n_states: int) -> None:
    if not isinstance(emissions, Emissions):
        raise TypeError(
            "emissions must be a family such as hmmc.Categorical(...) or hmmc.Gaussian(...), "
            f"not {type(emissions).__name__}"
        )
    name = type(emissions).__name__
    if getattr(emissions, "is_template", False):
        raise ValueError(f"{name}() has no parameters: give it some, or pass it to hmmc.fit")
    if not hasattr(emissions, "n_states"):
        raise TypeError(f"{name} must have an attribute n_states")
    if emissions.n_states not in (None, n_states):
        raise ValueError(f"{name} has {emissions.n_states} states, but transitions has {n_states}")


def require_names(names: Names, n_states: int) -> None:
    if names is not None and len(names) != n_states:
        raise ValueError(f"states has {len(names)} names, but transitions has {n_states} states")

"""Checks what the constructors of all models take."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc.arrays import Floats, float_array, probability_rows, require, require_shape
from hmmc.data.names import Names, by_state, labels_of
from hmmc.emissions import Emissions
from hmmc.emissions.alphabet import distinct_items
from hmmc.transitions import Transitions
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import in_order, is_sparse, read_moves

MOST_EXAMINED = 2**24  # Entries of a refused matrix, in search of advice.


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
        refuse_mistaken_transitions(transitions)
        matrix = in_order(transitions, names)
        try:
            transitions = Matrix(read_moves(matrix, normalized))
        except ValueError as error:
            raise ValueError(f"{error}{_advice_on(matrix)}") from None
    if start is None or isinstance(start, str):
        raise TypeError(
            f"start must be a probability for each state, not {start!r}. For the stationary "
            "distribution, give any start and then take model.replace(start=model.stationary())"
        )
    start = by_state("start", start, names)
    first = probability_rows("start", start, 1) if normalized else read_weights("start", start, 1)
    n = transitions.n_states or len(first)
    require_shape("start", first, (n,), "to match transitions")
    return first, transitions._in_model((n, n), names)


def refuse_class(name: str, value: Any) -> None:
    if isinstance(value, type):
        raise TypeError(f"{name} is the class {value.__name__}: call it, as {value.__name__}(...)")


def refuse_mistaken_transitions(value: Any) -> None:
    """What is neither a kind of `Transitions` nor anything like a matrix."""
    refuse_class("transitions", value)
    if isinstance(value, Emissions):
        raise TypeError(
            f"transitions is a {type(value).__name__}: the order is start, transitions, emissions"
        )
    if callable(value):
        raise TypeError("transitions is a function: wrap it, as hmmc.StepTransitions(function)")


def _advice_on(refused: Any) -> str:
    """What a matrix of transitions that was refused probably is."""
    if is_sparse(refused) or getattr(refused, "size", 0) > MOST_EXAMINED:
        return ""
    try:
        matrix = float_array("transitions", refused, 1, 2, 3)
    except ValueError:
        return ""
    if matrix.ndim == 1:
        return ". The order is start, transitions, emissions"
    if matrix.ndim == 3:
        return (
            ". For a matrix at each step, use hmmc.StepTransitions() and pass them as inputs=; "
            "for a longer memory, hmmc.HigherOrderHMM"
        )
    if len(matrix) != len(matrix.T) or np.abs(matrix).max() > 1e100:
        return ""
    if matrix.min() < 0:
        is_generator = np.allclose(matrix.sum(axis=1), 0, atol=1e-6 * matrix.max())
        return ". For rates in continuous time, use hmmc.RateTransitions(rates)" * is_generator
    if np.allclose(matrix.sum(axis=0), 1):
        return ". Its columns do: a row is the state that is left, so transpose it"
    return ". If it holds counts or percentages, divide each row by its sum" * int(matrix.max() > 1)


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
    refuse_class("emissions", emissions)
    if not isinstance(emissions, Emissions):
        raise TypeError(
            "emissions must be a family such as hmmc.Categorical(...) or hmmc.Gaussian(...), "
            f"not {type(emissions).__name__}. A table of probabilities goes in Categorical"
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

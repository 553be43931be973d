"""Takes a stream's state from one model to another with the same states."""

from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.inference.chain import Chain
from hmmc.models.base import Model
from hmmc.online.recent import CLOCK, OBSERVATIONS, shapes_of_recent


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"the new model needs states like the old one, not {type(model).__name__}")


def belief_order(old: Model, new: Model) -> Array:
    """For each number of a belief under the new model, its place under the old."""
    ours, theirs = old._chain, new._chain
    owners = np.asarray(ours.owners), np.asarray(theirs.owners)
    if ours.n_states != theirs.n_states or not np.array_equal(*owners):
        raise ValueError(
            f"the new model needs the same states as the old one: it has {new.n_states} "
            f"({theirs.n_states} in its chain), not {old.n_states} ({ours.n_states})"
        )
    order = ours.joint.renumbered(_order_of(new, old))
    return np.append(order, order + ours.n_states)


def recent_rows(
    old: Model, new: Model, rows: dict[str, Floats], has_steps: bool
) -> dict[str, Floats]:
    """Those that the new model needs, which must mean the same to it."""
    needed = shapes_of_recent(new._chain)
    if OBSERVATIONS in needed or OBSERVATIONS in rows:
        _require_same_past(old, new)
    if not has_steps:
        return {}
    if CLOCK in needed and _reads_time(old._chain) != _reads_time(new._chain):
        raise ValueError(
            "the new model needs the time of the last step, in a form that the old one read"
        )
    return {name: rows[name] for name in needed}


def _reads_time(chain: Chain) -> str:
    """As "numbers" or as "dates", or else empty."""
    if chain.table is None or not chain.table._reads_earlier:
        return ""
    return "dates" if getattr(chain.table, "unit", None) else "numbers"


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
    key = 0 if all(name is not None for name, *_ in ours + theirs) else 1
    if [(own[key], own[2]) for own in ours] != [(own[key], own[2]) for own in theirs]:
        raise ValueError("the new model needs the same lags as the old one")
    for name in ("order", "_plain"):
        if getattr(old.emissions, name, None) != getattr(new.emissions, name, None):
            raise ValueError("the new model needs the same symbols and order as the old one")


def _lags_of(model: Model) -> list[tuple[Any, int, int]]:
    """The name, the place and the number of lags of each feature that has any."""
    names = model.emissions.column_names or model.feature_names
    parts = [(span.start, part.lags) for part, span in model.emissions._parts(1) if part.lags]
    return [(names and names[place], place, lags) for place, lags in parts]

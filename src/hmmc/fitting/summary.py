"""A model's estimates and their standard errors, as aligned text."""

from collections.abc import Iterator, Mapping
from itertools import islice
from math import floor, log10
from typing import Any

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import LEAST
from hmmc.display.labels import axis_names, families_of, input_names, regressor_names
from hmmc.display.tables import MOST_SHOWN, cells_of, shortened

MOST_ROWS = 60

type Cells = list[list[str]]
type Parts = Mapping[str, Any]


def describe(
    model: Any, parts: Parts, errors: Parts, derived: Mapping[str, tuple[Floats, Any]]
) -> str:
    """`errors` are keyed like `parts`, or empty. `derived` has rows of figures by state."""
    tables: list[Cells] = []
    states = list(map(shortened, (getattr(model, "states", None) or range(model.n_states))))
    has_chain = hasattr(model, "_transitions")
    own = [name for name in parts if has_chain and name.startswith("emissions.")]
    if own:
        tables.append([["emissions", *states], *_emission_rows(model, parts, errors)])
    # A derived figure may have no error because it is fixed, or because it is on a boundary.
    by_state = {
        k: (values, None if own is None else [e or None for e in own])
        for k, (values, own) in derived.items()
    }
    for name in (name for name in parts if name not in own):
        values, spread = parts[name], errors.get(name)
        if name == "start" and has_chain and np.ndim(values) == 1:
            by_state = {"start": (values, spread)} | by_state
        elif name == "transitions.intercepts" and "transitions.coefficients" in parts:
            tables.append(_logit_table(model, parts, errors))
        elif name != "transitions.coefficients" or "transitions.intercepts" not in parts:
            tables.append(_plain_table(model, name, values, spread))
    if by_state:
        rows = [[name, *_cells(values, spread)] for name, (values, spread) in by_state.items()]
        tables.append([["states", *states], *rows])
    return "\n\n".join(map(_aligned, tables))


def describe_parameters(model: Any, parts: Parts, errors: Parts, derived: Mapping[str, Any]) -> str:
    """For the user's own parameters: a row for each entry."""
    rows = [
        [
            f"{name}{list(place) or ''}",
            _cell(_at(value, place), _at(errors.get(name), place)),
        ]
        for name, value in parts.items()
        for place in np.ndindex(np.shape(value))
    ]
    text = _aligned([["parameter", "estimate"], *rows])
    is_shown = derived and model.n_states <= MOST_SHOWN
    return f"{text}\n\n{describe(model, {}, {}, derived)}" if is_shown else text


def _emission_rows(model: Any, parts: Parts, errors: Parts) -> Iterator[list[str]]:
    """A row for each entry of a state's parameters, with a column for each state."""
    for prefix, family, features, index in families_of(model):
        for own in family.parameters:
            name, rows = prefix + own, slice(None) if index is None else index
            values, title = parts[name], name.removeprefix("emissions.")
            if len(features) == 1 and prefix == "emissions.":
                title = f"{features[0]}.{title}"
            names = axis_names(model, name, values.ndim)[1:]
            if own == "coefficients" and values.ndim == 1 and family.is_conditional:
                title += f"[{regressor_names(family, features)[0]}]"
            is_symmetric = values.ndim > 2 and own in ("covariances", "scales")
            places = (p for p in np.ndindex(values.shape[1:]) if not is_symmetric or p[-1] <= p[-2])
            for place in islice(places, MOST_ROWS):
                words = [own[k] if k < len(own) else k for k, own in zip(place, names, strict=True)]
                label = f"{title}[{', '.join(map(shortened, words))}]" if place else title
                spread = _at(errors.get(name), (rows, *place))
                yield [label, *_cells(values[rows, *place], spread)]


def _logit_table(model: Any, parts: Parts, errors: Parts) -> Cells:
    """A row for each move, but for those that are references."""
    kind, states = model._transitions._table_kind, model.states or range(model.n_states)
    keys = "transitions.intercepts", "transitions.coefficients"
    shape = parts[keys[0]].shape
    cells = [
        [", ".join(keys), "intercept", *map(shortened, input_names(kind.columns, kind.n_inputs))]
    ]
    for place in np.ndindex(shape):
        values = np.hstack([parts[key][place] for key in keys])
        if values.any() and np.isfinite(values[0]) and len(cells) <= MOST_ROWS + 1:
            spread = np.hstack([errors[key][place] for key in keys]) if errors else None
            cells.append(
                [" -> ".join(shortened(states[k]) for k in place), *_cells(values, spread)]
            )
    return cells


def _plain_table(model: Any, name: str, values: Any, errors: Any) -> Cells:
    cells = cells_of(model, name, np.atleast_1d(values) if np.isscalar(values) else values)
    if name.startswith("transitions") and values.shape == (model.n_states,) * 2:
        cells[0][1 : MOST_SHOWN + 1] = [f"to {row[0]}" for row in cells[1:]]
    if errors is not None:
        dense = [own.toarray() if hasattr(own, "nnz") else own for own in (values, errors)]
        for row, own, spread in zip(cells[1:], *dense, strict=False):
            row[1 : MOST_SHOWN + 1] = _cells(np.ravel(own), np.ravel(spread))[:MOST_SHOWN]
    return cells + [["..."]] * (values.shape[0] > MOST_SHOWN)


def _at(values: Any, place: tuple[Any, ...]) -> Any:
    return None if values is None else np.asarray(values)[place]


def _cells(values: Floats, errors: Any) -> list[str]:
    shown = range(min(len(values), MOST_SHOWN + 1))
    return [_cell(values[k], None if errors is None else errors[k]) for k in shown]


def _cell(value: float, error: float | None) -> str:
    """An estimate, to as many places as show three digits of its standard error."""
    if error is not None and 0 < error < np.inf and np.isfinite(value):
        places = 2 - floor(log10(error))
        if -3 <= places <= 8:
            return f"{value:.{max(places, 0)}f} ({error:.{max(places, 0)}f})"
        return f"{value:.6g} ({error:.3g})"
    text = "~0" if 0 < value <= 2 * LEAST else f"{value:.6g}" if abs(value) >= 1 else f"{value:.4g}"
    if error is None or not np.isfinite(value) or (value == 0 and error != 0 and error != np.inf):
        return text
    return f"{text} ({'fixed' if error == 0 else 'undetermined' if error > 0 else 'boundary'})"


def _aligned(cells: Cells) -> str:
    (head, *rows), width = cells, min(len(cells[0]), MOST_SHOWN + 2)
    rows = [[f"  {name}", *row] for name, *row in rows[: 4 * MOST_ROWS]]
    lines = [[*row, *[""] * width][:width] for row in (head, *rows)]
    if width > MOST_SHOWN + 1:
        lines = [[*row[:-1], "..."] for row in lines]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    padded = (
        [name.ljust(first), *map(str.rjust, row, widths, strict=True)] for name, *row in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)

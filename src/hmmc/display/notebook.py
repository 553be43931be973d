"""Models and fits as HTML tables, which is how notebooks show them."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np

from hmmc.display.tables import MOST_SHOWN, cells_of, shortened
from hmmc.value import Value

MOST_PARTS = 16
# Notebooks typeset whatever stands between dollar signs, except under these classes.
PLAIN = '<div class="tex2jax_ignore mathjax_ignore">'


def model_html(model: Any) -> str:
    """One table of the parts that are a number a state, and one for each other part."""
    if hasattr(model, "_row_names"):
        return _matrices_html(model)
    parts = list(_parts(model._arguments(), model.n_states))
    columns: list[list[list[str]]] = []
    tables = []
    for name, values in parts[:MOST_PARTS]:
        cells = cells_of(model, name, values)
        if len(values.shape) == 1:
            columns.append(cells)
        else:
            cells[0][0] = _heading(name, values)
            tables.append(cells)
    if columns:
        heads = [shortened(cells[0][0].removeprefix("emissions.")) for cells in columns]
        rows = zip(*(cells[1:] for cells in columns), strict=True)
        tables.insert(0, [["state", *heads], *([row[0][0], *(c[1] for c in row)] for row in rows)])
    title = (
        f"{type(model).__name__} with {model.n_states:,} {type(model.emissions).__name__} state(s)"
    )
    if model.n_states > MOST_SHOWN:
        title += f", of which the first {MOST_SHOWN} are shown"
    if len(parts) > MOST_PARTS:
        title += f"; {len(parts) - MOST_PARTS:,} more parameter(s) are not shown"
    return f"{PLAIN}<p><b>{escape(title)}</b></p>{''.join(map(_table, tables))}</div>"


def _matrices_html(model: Any) -> str:
    """For a model whose parts do not all have a row for each state."""
    tables = (_table(cells_of(model, name, values)) for name, values in model._matrices().items())
    return f"{PLAIN}<p><b>{escape(type(model).__name__)}</b></p>{''.join(tables)}</div>"


def fit_html(facts: Mapping[str, str], model: Any) -> str:
    return _table([["", *facts], ["fit", *facts.values()]]) + model_html(model)


def _parts(arguments: Mapping[str, Any], n_states: int, prefix: str = "") -> Iterator[Any]:
    """Each array that has a row for each state, named as in `fixed`."""
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) or hasattr(value, "nnz"):
            if value.shape[:1] == (n_states,) and 0 not in value.shape:
                yield prefix + name, value
        elif inner := getattr(value, "parameters", None):
            yield from _parts(inner, n_states, f"{prefix}{name}.")
        elif isinstance(value, Value):
            yield from _parts(value._arguments(), n_states, f"{prefix}{name}.")


def _heading(name: str, values: Any) -> str:
    name, shape = shortened(name), " x ".join(f"{size:,}" for size in values.shape)
    if hasattr(values, "nnz"):
        return f"{name} ({shape}, {values.nnz:,} stored)"
    return f"{name} ({shape})" if np.prod(values.shape[1:]) > MOST_SHOWN else name


def _table(cells: list[list[str]]) -> str:
    heads, *rows = ([escape(cell) for cell in row] for row in cells)
    head = "".join(f"<th>{cell}</th>" for cell in heads)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>"
        for name, *row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

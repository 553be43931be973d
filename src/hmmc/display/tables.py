"""A model's parameters as small tables of text, with a row for each state."""

from typing import Any

import numpy as np

from hmmc.constraints import LEAST

MOST_SHOWN = 12  # Rows and columns of one table.
MOST_LETTERS = 40  # Of a name.


def shortened(name: Any) -> str:
    """A user's name for something as one short line, with escapes for what cannot be printed."""
    text = str(name) if str(name).isprintable() else repr(str(name))[1:-1]
    return text if len(text) <= MOST_LETTERS else text[: MOST_LETTERS - 3] + "..."


def cells_of(model: Any, part: str, values: Any) -> list[list[str]]:
    """The first rows and columns of a part, dense or sparse, under a row of heads."""
    own = model._row_names(part) if hasattr(model, "_row_names") else None
    names = list(map(shortened, (own or model.states or range(model.n_states))[:MOST_SHOWN]))
    if hasattr(values, "nnz"):
        rows = values.tocsr()[:MOST_SHOWN, : MOST_SHOWN + 1].toarray()
    else:
        rows = values.reshape(len(values), -1)[:MOST_SHOWN, : MOST_SHOWN + 1]
    if part in ("transitions", "transitions.rates", "transitions.intercepts") and values.ndim == 2:
        heads = names
    elif len(values.shape) == 2 and (symbols := _symbols(model.emissions, part)):
        heads = list(map(shortened, symbols[:MOST_SHOWN]))
    else:
        places = zip(range(MOST_SHOWN), np.ndindex(values.shape[1:]), strict=False)
        heads = [",".join(map(str, place)) for _, place in places]
    more = ["..."] * (rows.shape[1] > MOST_SHOWN)
    cells = [[part, *heads, *more]]
    for name, row in zip(names, rows, strict=False):
        cells.append([name, *map(_figure, row[:MOST_SHOWN]), *more])
    return cells


def _symbols(emissions: Any, part: str) -> Any:
    """What the columns of `part` stand for, if it holds the probabilities of symbols."""
    families = emissions._each() if hasattr(emissions, "_each") else [("", emissions, None)]
    for prefix, family, _ in families:
        if part == f"emissions.{prefix}probs":
            return getattr(family, "symbols", None)
    return None


def _figure(value: float) -> str:
    return "~0" if value == LEAST else f"{value:.6g}" if abs(value) >= 1 else f"{value:.4g}"

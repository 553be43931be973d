"""A model's parameters as tables of text."""

from typing import Any

import numpy as np

from hmmc.constraints import LEAST
from hmmc.learning.candidate import Candidate

MOST_SHOWN = 12  # Rows and columns of one table.


def describe(model: Any, candidate: Candidate) -> str:
    """A table for each part, with a row for each state."""
    n_states = model.n_states
    names = list(map(str, (model.states or range(n_states))[:MOST_SHOWN]))
    symbols = getattr(model.emissions, "symbols", None)
    tables = []
    for part, values in candidate.values().items():
        shaped = candidate.shaped(part, values)
        if hasattr(shaped, "nnz"):
            rows = shaped.tocsr()[:MOST_SHOWN, : MOST_SHOWN + 1].toarray()
        else:
            rows = shaped.reshape(len(shaped), -1)[:MOST_SHOWN, : MOST_SHOWN + 1]
        if part == "transitions" and len(shaped.shape) == 2:
            heads = names
        elif part == "emissions.probs" and symbols:
            heads = list(map(str, symbols[:MOST_SHOWN]))
        else:
            places = zip(range(MOST_SHOWN), np.ndindex(shaped.shape[1:]), strict=False)
            heads = [",".join(map(str, place)) for _, place in places]
        more = ["..."] * (rows.shape[1] > MOST_SHOWN)
        cells = [[part, *heads, *more]]
        for name, row in zip(names, rows, strict=False):
            cells.append([f"  {name}", *map(_figure, row[:MOST_SHOWN]), *more])
        tables.append(_aligned(cells) + "\n  ..." * (n_states > MOST_SHOWN))
    return "\n\n".join(tables)


def _figure(value: float) -> str:
    return "~0" if value == LEAST else f"{value:.6g}" if abs(value) >= 1 else f"{value:.4g}"


def _aligned(cells: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, row, widths)] for name, *row in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)

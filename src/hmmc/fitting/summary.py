"""A model's parameters as aligned text."""

from typing import Any

from hmmc.display.tables import MOST_SHOWN, cells_of


def describe(model: Any, parts: dict[str, Any]) -> str:
    """A table for each part, with a row for each state."""
    tables = []
    for part, values in parts.items():
        heads, *rows = cells_of(model, part, values)
        cells = [heads, *([f"  {name}", *row] for name, *row in rows)]
        tables.append(_aligned(cells) + "\n  ..." * (model.n_states > MOST_SHOWN))
    return "\n\n".join(tables)


def _aligned(cells: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, row, widths, strict=True)] for name, *row in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)

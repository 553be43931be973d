"""The moves between states: arrows around a ring, or a heat map of the matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from hmmc.arrays import Array, Floats, one_of, real_number
from hmmc.models.base import Model
from hmmc.plot import style
from hmmc.transitions import RateTransitions, Transitions
from hmmc.transitions.base import require_table
from hmmc.transitions.moves import Moves, is_sparse, read_moves

MOST_NODES = 8  # That are drawn as a graph by default.
MOST_LABELS = 24  # With more arrows, only their widths give their weights.
MOST_CELLS = 200  # Along a side of the matrix. Neighbouring states beyond this many share a cell.
DECADES = 6  # Of the matrix's colour scale. Smaller weights take its palest colour.


def transitions(
    model: Model,
    *,
    kind: str | None = None,
    threshold: float = 0.001,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The transition graph, or the matrix on a log scale with impossible moves left blank.

    Args:
        kind: "graph", for up to 20 states, or "matrix". By default a graph up to 8 states.
        threshold: A graph leaves out, and counts in a note, each move that has less than this
            share of all the weight that leaves its state for another.
        inputs: For transitions that follow covariates: one row of them or more, whose mean matrix
            is drawn. `RateTransitions` need none, since their rates are drawn.
    """
    style.require_model(model)
    one_of("kind", kind, (None, "graph", "matrix"))
    threshold = real_number("threshold", threshold, 1)
    matrix, unit = _matrix_of(model, inputs)
    if kind == "graph" and model.n_states > style.MOST_NAMED:
        raise ValueError(f'a graph holds at most {style.MOST_NAMED} states: use kind="matrix"')

    ax = style.axes(ax, style.SQUARE)
    if kind == "graph" or (kind is None and model.n_states <= MOST_NODES):
        _draw_graph(ax, model, matrix.toarray() if is_sparse(matrix) else matrix, threshold)
    else:
        _draw_matrix(ax, model, read_moves(matrix, normalized=False), unit)
    return ax


def _matrix_of(model: Model, inputs: Any) -> tuple[Any, str]:
    """What to draw, and what its numbers are."""
    matrix: Any = getattr(model, "transitions", None)
    is_rates = isinstance(matrix, RateTransitions)
    is_driven = isinstance(matrix, Transitions) and matrix._reads_inputs and not is_rates
    if inputs is not None and not is_driven:
        raise ValueError("inputs= was given, but this picture does not depend on covariates")
    if is_rates:
        return matrix.rates.clip(0), "rate"
    if is_driven and inputs is None:
        raise TypeError(
            "these transitions are not one fixed matrix: pass inputs=, to draw their mean there"
        )
    if isinstance(matrix, Transitions):
        require_table("a picture", (model.n_states,) * 2)
        matrix = matrix.at(inputs if is_driven else [0]).mean(axis=0)
    if matrix is None or matrix.ndim != 2:
        raise TypeError("these transitions are not one fixed matrix, so they have no one graph")
    return matrix, "probability" if model.normalized else "weight"


def _draw_graph(ax: Axes, model: Model, weights: Floats, threshold: float) -> None:
    """Points are complex numbers. The states stand clockwise on the unit circle."""
    n, names, colors = model.n_states, style.state_names(model), style.colors(model.n_states)
    places = -np.exp(-2j * np.pi * np.arange(n) / n)
    radius = min(0.32, 1.15 / n)
    is_loop = np.eye(n, dtype=bool)
    leaving = weights.sum(axis=1, where=~is_loop, keepdims=True)
    shown = (weights > 0) & (is_loop | (weights >= threshold * leaving))
    for place, name, color in zip(places, names, colors, strict=True):
        ax.add_patch(Circle(_xy(place), radius, facecolor=(*color[:3], 0.35), edgecolor=color))
        size = np.clip(240 * radius / max(len(name), 1), 7, 11)
        ax.text(*_xy(place), name, ha="center", va="center", fontsize=size, zorder=4)
    taken = list(places)
    for source, target in np.argwhere(shown):
        weight, color = weights[source, target], colors[source]
        curve = _route(places[source], places[target], radius)
        outline = Path([_xy(point) for point in curve], [Path.MOVETO, *[Path.CURVE4] * 3])
        width = 0.7 + 2.3 * (weight / weights.max()) ** 0.5
        look: Any = {"arrowstyle": "-|>", "mutation_scale": 13, "color": color, "linewidth": width}
        ax.add_patch(FancyArrowPatch(path=outline, **look))
        if source == target or shown.sum() <= MOST_LABELS:
            taken.append(anchor := _label_place(curve, taken, source == target))
            box = {"boxstyle": "round,pad=0.15", "fc": ax.get_facecolor(), "ec": color, "lw": 0.6}
            ax.text(*_xy(anchor), _figure(weight), ha="center", va="center", size=8, bbox=box)
    if hidden := np.count_nonzero(weights) - shown.sum():
        note = f"{hidden} rare move(s) not shown"
        ax.text(1, 0, note, ha="right", va="top", size=8, transform=ax.transAxes)
    reach = np.append(places, places * (1 + (1.6 * radius + 0.1) * shown.diagonal()))
    margin = radius + 0.15
    ax.set_xlim(reach.real.min() - margin, reach.real.max() + margin)
    ax.set_ylim(reach.imag.min() - margin, reach.imag.max() + margin)
    ax.set_aspect("equal")
    ax.set_axis_off()


def _route(source: complex, target: complex, radius: float) -> Array:
    """The four control points of an arrow from rim to rim."""
    if source == target:
        turns = np.exp(1j * np.array([0.5, 0.55, -0.55, -0.5]))
        return source * (1 + radius * np.array([1.05, 2.9, 2.9, 1.05]) * turns)
    # It bends to its left, clear of the arrow that comes back.
    span = target - source
    bends = span / abs(span) * np.exp([0.3j, -0.3j]) * [1, -1]
    ends = np.array([source, target]) + 1.05 * radius * bends
    return np.array([ends[0], *(ends + bends * abs(ends[1] - ends[0]) / 3), ends[1]])


def _label_place(curve: Array, taken: list[complex], is_loop: bool) -> complex:
    """Just outside a loop; on an arrow, the point that is clearest of nodes and other labels."""
    along = np.array([0.5] if is_loop else [0.5, 0.4, 0.6, 0.3, 0.7, 0.2])[:, None]
    points = ([1, 3, 3, 1] * along ** [0, 1, 2, 3] * (1 - along) ** [3, 2, 1, 0]) @ curve
    if is_loop:
        return complex(points[0] * (1 + 0.08 / abs(points[0])))
    gaps = points[:, None] - np.array(taken)
    room = np.maximum(abs(gaps.real) / 2.5, abs(gaps.imag)).min(axis=1)  # Labels are wide.
    return complex(points[room.clip(max=0.2).argmax()])


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _figure(weight: float) -> str:
    """Two digits; just below 1, as many more as show how far below."""
    gap = 1 - weight
    if 0 < gap < 1e-6:
        return "~1"
    digits = 1 - int(np.floor(np.log10(gap) + 1e-9)) if 0 < gap < 0.1 else 2
    return f"{weight:.{digits}g}"


def _draw_matrix(ax: Axes, model: Model, moves: Moves, unit: str) -> None:
    """A cell that pools several moves shows the greatest."""
    n = model.n_states
    pool = -(-n // MOST_CELLS)
    side = -(-n // pool)
    cells = np.zeros((side, side))
    sources, targets = moves.pairs()
    np.maximum.at(cells, (sources // pool, targets // pool), moves.weights)
    top = cells.max() or 1.0
    least = np.clip(cells.min(where=cells > 0, initial=top), top / 10**DECADES, top / 10)
    end = side * pool - 0.5
    image = ax.imshow(
        np.ma.masked_array(cells, cells == 0),
        cmap="viridis_r",
        norm=LogNorm(least, top),
        extent=(-0.5, end, end, -0.5),
        interpolation="nearest",
    )
    ax.set(xlabel="to", ylabel="from", xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    if n <= style.MOST_NAMED:
        names = style.state_names(model)
        ax.set_xticks(range(n), names, rotation=90 if model.states else 0)
        ax.set_yticks(range(n), names)
    style.add_color_bar(ax, image, unit)

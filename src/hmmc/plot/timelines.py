"""States along one sequence: as shading behind a series, and as probabilities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from hmmc.arrays import Array, Floats, index_array, one_of, require_shape
from hmmc.data.columns import array_of
from hmmc.kalman import LinearGaussian
from hmmc.models.base import Model
from hmmc.plot import style
from hmmc.plot.bands import draw_band, draw_estimates
from hmmc.plot.clock import MOST_CELLS, Clock
from hmmc.plot.features import name_of, pick
from hmmc.results import Path

MOST_POINTS = 20_000  # A longer series is drawn as the band between its lows and highs.
MOST_ROWS = 200  # Of a heat map. Neighbouring states beyond this many share a row.
MOST_SYMBOLS = 24


def states(
    model: Model | LinearGaussian,
    x: Any,
    *,
    path: Any = None,
    values: Any = None,
    feature: Any = None,
    time: Any = None,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One sequence, shaded by its state at each step.

    For a `LinearGaussian`, it has what the smoothed state makes of it, in a 95% band.

    Args:
        path: A `Path`, or each step's state as a number. By default the Viterbi path, which looks
            ahead; `model.filter(x).argmax(axis=1)` does not.
        values: A number for each step to draw in place of `x`, such as prices for returns.
        feature: The name or position of the column to draw. By default the first.
        time: A number, date or duration for each step. By default a pandas index, if it rises.
    """
    style.require_model(model, may_be_continuous=True)
    sequences = model._sequences(x, inputs=inputs)
    clock = Clock(sequences, time)
    if isinstance(model, LinearGaussian):
        if path is not None or values is not None:
            raise TypeError("path= and values= have no meaning for a LinearGaussian")
        chosen, ax = pick(model, x, sequences, feature), style.axes(ax, style.WIDE)
        means, variances = (own[:, chosen.column] for own in model._signal(x, inputs))
        _trace(ax, clock, chosen.values(), is_joined=False)
        draw_band(ax, clock, means, variances, color=style.PALETTE[0])
        ax.set_ylabel(chosen.label)
        clock.label(ax)
        return ax
    if path is None:
        path = model.viterbi(x, inputs=inputs)
    visited = index_array("path", path.states if isinstance(path, Path) else path, model.n_states)
    require_shape("path", visited, (clock.n_steps,), "to match x")
    if values is None:
        chosen = pick(model, x, sequences, feature)
        heights, label, symbols = chosen.values(), chosen.label, chosen.symbols()
    elif feature is None:
        heights, label, symbols = array_of(values).astype(np.float64), name_of(values), None
        require_shape("values", heights, (clock.n_steps,), "to match x")
    else:
        raise ValueError("pass values= or feature=, not both")

    ax = style.axes(ax, style.WIDE)
    shades = style.colors(model.n_states)
    shades[:, 3] = alpha = 0.35 if model.n_states <= 10 else 0.6  # Many colours need more depth.
    _shade(ax, clock, visited, shades)
    _trace(ax, clock, heights, is_joined=symbols is None)
    if symbols is not None and len(symbols) <= MOST_SYMBOLS:
        ax.set_yticks(range(len(symbols)), map(style.literal, symbols))
        ax.set_ylim(-0.5, len(symbols) - 0.5)
    ax.set_ylabel(label)
    clock.label(ax)
    style.add_key(ax, model, alpha)
    return ax


def _shade(ax: Axes, clock: Clock, visited: Array, colors: Floats) -> None:
    """A stripe for each run; or, if they are too many to see, their blend in each cell."""
    bounds = np.r_[0, np.flatnonzero(visited[1:] != visited[:-1]) + 1, len(visited)]
    if len(bounds) <= MOST_CELLS:
        shades = colors[visited[bounds[:-1]]]
    else:
        bounds = clock.cells()
        shades = np.array([colors[cell].mean(axis=0) for cell in np.split(visited, bounds[1:-1])])
    edges = clock.edges(bounds)
    corners: Any = np.empty((len(shades), 4, 2))
    corners[:, :2, 0], corners[:, 2:, 0] = edges[:-1, None], edges[1:, None]
    corners[:, :, 1] = [0, 1, 1, 0]
    stripes = PolyCollection(corners, facecolors=shades, linewidths=0, antialiaseds=False)
    stripes.set(transform=ax.get_xaxis_transform(), zorder=0)
    ax.add_collection(stripes, autolim=False)


def _trace(ax: Axes, clock: Clock, heights: Floats, is_joined: bool) -> None:
    if len(heights) > MOST_POINTS:
        starts = clock.cells()[:-1]
        lows, highs = np.fmin.reduceat(heights, starts), np.fmax.reduceat(heights, starts)
        # Symbols fill their whole range, and must not hide the shading.
        alpha = 0.8 if is_joined else 0.1
        ax.fill_between(clock.places[starts], lows, highs, color=style.ink(), alpha=alpha, lw=0.8)
        return
    # A value between two gaps is on no line, so it needs a dot.
    gaps = np.pad(np.isnan(heights), 1, constant_values=True)
    dotted = gaps[:-2] & gaps[2:] | (not is_joined)
    width = min(1.0, (500 / len(heights)) ** 0.5) * is_joined
    ax.plot(clock.places, heights, ".-", color=style.ink(), lw=width, ms=4, markevery=dotted)


def posteriors(
    model: Model | LinearGaussian,
    x: Any,
    *,
    kind: str = "posterior",
    time: Any = None,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's probability along one sequence: stacked, or above 20 states as a heat map.

    For a `LinearGaussian`, the first four entries of the state, each in a 95% band.

    Args:
        kind: The model's method to draw: "posterior", "filter" or "predicted".
        time: As in `states`.
    """
    style.require_model(model, may_be_continuous=True)
    one_of("kind", kind, ("posterior", "filter", "predicted"))
    clock = Clock(model._sequences(x, inputs=inputs), time)
    if isinstance(model, LinearGaussian):
        estimates, ax = getattr(model, kind)(x, inputs=inputs), style.axes(ax, style.WIDE)
        draw_estimates(ax, clock, model, estimates)
        clock.label(ax)
        return ax
    probs = np.asarray(getattr(model, kind)(x, inputs=inputs))
    bounds = clock.cells()
    pooled = np.add.reduceat(probs, bounds[:-1]) / np.diff(bounds)[:, None]
    edges = clock.edges(bounds)
    label = f"{'filtered' if kind == 'filter' else kind} probability"

    ax = style.axes(ax, style.WIDE)
    if model.n_states <= style.MOST_NAMED:
        layers = np.vstack([pooled, pooled[-1]]).T
        ax.stackplot(edges, layers, colors=style.colors(model.n_states), step="post", linewidth=0)
        ax.set(ylim=(0, 1), ylabel=label)
        style.add_key(ax, model)
    else:
        firsts = np.arange(0, model.n_states, -(-model.n_states // MOST_ROWS))
        rows, heat = np.append(firsts, model.n_states) - 0.5, np.add.reduceat(pooled, firsts, 1).T
        mesh = ax.pcolormesh(edges, rows, heat, cmap="Blues", vmin=0, rasterized=True)
        ax.set_ylabel("state")
        style.whole_ticks(ax.yaxis)
        style.add_color_bar(ax, mesh, label)
    clock.label(ax)
    return ax

"""A continuous state along a sequence: means, and the bands around them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hmmc.arrays import Floats
from hmmc.plot import style
from hmmc.plot.clock import Clock

DEVIATIONS = 1.959964  # On either side of the mean, for 95%.
MOST_DRAWN = 4  # Entries of the state.


def draw_band(ax: Axes, clock: Clock, means: Floats, variances: Floats, **line: Any) -> None:
    """Where the variance is infinite, nothing is drawn. Many steps are pooled."""
    means = np.where(np.isinf(variances), np.nan, means)
    reach, bounds = DEVIATIONS * np.sqrt(np.maximum(variances, 0)), clock.cells()
    starts = bounds[:-1]
    low, high = np.fmin.reduceat(means - reach, starts), np.fmax.reduceat(means + reach, starts)
    places = clock.places[starts]
    ax.fill_between(places, low, high, color=line["color"], alpha=0.25, linewidth=0)
    ax.plot(places, np.add.reduceat(means, starts) / np.diff(bounds), **line)


def draw_estimates(ax: Axes, clock: Clock, model: Any, estimates: Any) -> None:
    """The first entries of the state."""
    means, variances = np.asarray(estimates.means), np.asarray(estimates.variances)
    names = (model.states or range(means.shape[1]))[:MOST_DRAWN]
    for k, (name, color) in enumerate(zip(names, style.colors(len(names)), strict=True)):
        draw_band(ax, clock, means[:, k], variances[:, k], color=color, label=style.literal(name))
    ax.legend(
        handles=ax.lines[-len(names) :], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )

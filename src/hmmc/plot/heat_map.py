"""The states against the features, which is how a model of many features is read."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hmmc.arrays import Floats
from hmmc.emissions import Bernoulli, Categorical, ContextCategorical, LogScores
from hmmc.models.base import Model
from hmmc.plot import style

MOST_STATES = 4096
MOST_WRITTEN = 20  # Rows, and columns, up to which each cell shows its number.
MOST_TICKS = 60
MOST_SYMBOLS = 30  # Of one feature. The likeliest are kept.


def means(model: Model, *, ax: Axes | None = None) -> Axes:
    """A heat map with a row for each state, and a column for each feature's mean.

    A feature of symbols has a column for each symbol's probability. If every column is a
    probability they share one scale; otherwise each runs from its lowest state to its highest.

    Raises:
        TypeError: The emissions have no fixed mean, as with `LogScores` or `Regression`.
    """
    style.require_model(model)
    if (n := model.n_states) > MOST_STATES:
        raise ValueError(f"a heat map holds at most {MOST_STATES:,} states, not {n:,}")
    values, names, are_probabilities = _columns_of(model)
    shades = values if are_probabilities else _by_column(values)

    width = len(names)
    size = np.clip([2.5 + 0.5 * width, 1.6 + 0.35 * n], [4.5, 2.5], [12, 9])
    ax = style.axes(ax, (size[0], size[1]))
    top = float(values.max()) if are_probabilities and values.max() < 0.5 else 1.0
    image = ax.imshow(shades, "Blues", vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    if max(n, width) <= MOST_WRITTEN:
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:.2f}" if are_probabilities else f"{value:.3g}"
            ink = "white" if shades[row, column] > 0.6 * top else "black"
            ax.text(column, row, text, color=ink, ha="center", va="center", fontsize="x-small")
    if n <= MOST_TICKS:
        ax.set_yticks(range(n), style.state_names(model))
    if width <= MOST_TICKS:
        ax.set_xticks(range(width), names, rotation=90 * (max(map(len, names)) > 4))
    ax.set(ylabel="state")
    label = "probability" if are_probabilities else "mean, from lowest to highest"
    style.add_color_bar(ax, image, label)
    return ax


def _by_column(values: Floats) -> Floats:
    """From 0 to 1 in each column; a half where the states agree, and NaN where there is no mean."""
    finite = np.where(np.isfinite(values), values, np.nan)
    low, high = np.fmin.reduce(finite), np.fmax.reduce(finite)
    return np.divide(finite - low, high - low, out=0 * finite + 0.5, where=high > low)


def _columns_of(model: Model) -> tuple[Floats, list[str], bool]:
    """(N, columns), their names, and whether all of them are probabilities."""
    family, columns, names = model.emissions, [], list[Any]()
    if family.is_conditional or isinstance(family, LogScores | ContextCategorical):
        raise TypeError(f"{type(family).__name__} has no one mean for each state")
    features, parts = family.column_names or model.feature_names, family._parts(1)
    first = 0
    for part, _ in parts:
        if isinstance(part, Categorical):
            kept = np.sort(np.argsort(-part.probs.max(axis=0), kind="stable")[:MOST_SYMBOLS])
            prefix = f"{features[first] if features else first}: " if len(parts) > 1 else ""
            symbols = part.symbols or range(part.probs.shape[1])
            names += [prefix + str(symbols[k] if k < len(symbols) else "unknown") for k in kept]
            columns.append(part.probs[:, kept])
            first += 1
        else:
            columns.append(part._blended_mean(np.eye(model.n_states)).reshape(model.n_states, -1))
            places = range(first, first := first + columns[-1].shape[1])
            names += [features[k] if features else k for k in places]
    are_probabilities = all(isinstance(part, Categorical | Bernoulli) for part, _ in parts)
    return np.hstack(columns), list(map(style.literal, names)), are_probabilities

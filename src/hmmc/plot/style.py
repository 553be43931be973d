"""What every picture shares: axes, and the colour and name of each state."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hmmc.arrays import Floats, whole_number
from hmmc.display.tables import shortened
from hmmc.kalman import LinearGaussian
from hmmc.models.base import Model

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"]
MOST_NAMED = 20  # With more states, a colour bar stands in for the legend.
WIDE, PLAIN, SQUARE = (9.0, 3.0), (6.5, 3.8), (5.5, 5.0)


def colors(n_states: int) -> Floats:
    """(N, 4): the red, green, blue and alpha that every plot gives each state."""
    n_states = whole_number("n_states", n_states, 1)
    if n_states <= len(PALETTE):
        return to_rgba_array(PALETTE[:n_states])
    if n_states <= MOST_NAMED:
        strong_then_pale = np.r_[0:20:2, 1:20:2]
        return colormaps["tab20"](strong_then_pale[:n_states])
    return colormaps["turbo"](np.linspace(0.03, 0.97, n_states))


def ink() -> Any:
    """The colour of data and totals: that of text, so that it suits a dark style too."""
    return pyplot.rcParams["text.color"]


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """`ax`, or those of a new figure. Call it last, so that refused input leaves no figure."""
    if ax is None:
        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def require_model(model: Any, *, may_be_continuous: bool = False) -> None:
    if isinstance(model, LinearGaussian) and not may_be_continuous:
        raise TypeError("this plot needs discrete states: try states, posteriors or residuals")
    if not isinstance(model, Model | LinearGaussian):
        hint = ": pass its .model" if hasattr(model, "model") else ""
        raise TypeError(f"model must be a model such as hmmc.HMM, not {type(model).__name__}{hint}")


def literal(name: Any) -> str:
    """A user's name for something, which matplotlib must not read as mathematics."""
    return shortened(name).replace("$", r"\$")


def state_names(model: Model) -> list[str]:
    return [literal(name) for name in model.states or range(model.n_states)]


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def add_key(ax: Axes, model: Model, alpha: float = 1, others: Iterable[Any] = ()) -> None:
    """Says beside the axes which colour is which state, and what the `others` artists are."""
    shades, handles = colors(model.n_states), list(others)
    shades[:, 3] = alpha
    if model.n_states > MOST_NAMED:
        scale = ScalarMappable(Normalize(-0.5, model.n_states - 0.5), ListedColormap(shades))
        add_color_bar(ax, scale, "state")
        if handles:
            ax.legend(handles=handles, frameon=False, fontsize="small")
        return
    prefix = "" if model.states else "state "
    for name, shade in zip(state_names(model), shades, strict=True):
        handles.append(Patch(facecolor=shade, label=prefix + name))
    ax.legend(
        handles=handles,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        ncols=-(-len(handles) // 12),
    )


def add_color_bar(ax: Axes, scale: Any, label: str) -> None:
    """Like a legend it stands outside the axes, so that stacked panels stay in line."""
    ax.figure.colorbar(scale, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label=label)

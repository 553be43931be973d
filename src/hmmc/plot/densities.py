"""What each state emits, over a histogram of what was seen.

A state's curve is scaled by its share of the steps, so the curves add up to the model's account
of the histogram. Densities are slopes of the family's `cdf`, which gives any one feature's own.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from hmmc.arrays import Array, Floats, one_of, whole_number
from hmmc.constraints import wrapped
from hmmc.emissions import ContextCategorical, Multinomial, VonMises
from hmmc.emissions.base import Family
from hmmc.emissions.marginals import Marginals
from hmmc.models.base import Model
from hmmc.plot import style
from hmmc.plot.features import Feature, pick

N_POINTS = 400
MOST_STACKED = 5  # So few whole values are drawn like symbols.
MOST_BINS = 10_000
CROWDED = 0.06  # A log scale is used if half the values lie in this first share of a linear one.


class Comparison(NamedTuple):
    """A histogram, and a curve for each state."""

    edges: Array
    seen: Floats
    places: Floats
    expected: Floats  # (places, N)
    unit: str = "density"
    note: str = ""
    ticks: list[str] | None = None
    is_log: bool = False


def emissions(
    model: Model,
    x: Any,
    *,
    feature: Any = None,
    bins: int | None = None,
    log: bool | None = None,
    lengths: Any = None,
    groups: Any = None,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's density, scaled by its share of the steps, and their sum over a histogram.

    Args:
        feature: The name or position of the column to draw. By default the first.
        bins: The number of bars; for counts and symbols, the most. The commonest symbols are kept.
        log: Whether positive numbers get a log scale. By default they do if a linear one would
            squeeze half of them against 0.
    """
    style.require_model(model)
    bins = None if bins is None else whole_number("bins", bins, 1, MOST_BINS)
    one_of("log", log, (None, True, False))
    posterior = model.posterior(x, lengths=lengths, groups=groups, inputs=inputs)
    chosen = pick(model, x, model._sequences(x, lengths, groups, inputs), feature)
    family = chosen.family
    if isinstance(family, ContextCategorical) or family.is_conditional:
        name = type(family).__name__
        raise TypeError(f"{name} depends on each step's context, so it has no one density")
    values = chosen.values()
    is_seen = ~np.isnan(values)
    if not is_seen.any():
        raise ValueError("every value of this feature is missing")
    shares = is_seen @ chosen.in_step(posterior) / is_seen.sum()
    if log and (family.is_discrete or chosen.symbols() is not None):
        raise ValueError("log=True is for a continuous feature")
    if (symbols := chosen.symbols()) is not None:
        found = _symbols(family, symbols, values[is_seen], bins or 30)
    elif family.is_discrete:
        found = _counts(chosen, values[is_seen], bins or 60)
    else:
        found = _numbers(chosen, values[is_seen], bins, shares, log)

    ax = style.axes(ax, style.PLAIN)
    _draw(ax, model, found, found.expected * shares)
    ax.set_xlabel(", ".join(filter(None, [chosen.label, found.note])))
    return ax


def _draw(ax: Axes, model: Model, found: Comparison, curves: Floats) -> None:
    colors, ink, total = style.colors(model.n_states), style.ink(), curves.sum(axis=1)
    bars = ax.stairs(found.seen, found.edges, fill=True, color=ink, alpha=0.15, label="observed")
    if found.ticks is None:
        lines: Any = np.stack(np.broadcast_arrays(found.places, curves.T), axis=2)
        ax.add_collection(LineCollection(lines, colors=colors, linewidths=1.8))
        look = "--" if found.unit != "probability" else ".--"
        others = ax.plot(found.places, total, look, color=ink, linewidth=1, label="model")
        if found.unit == "probability":
            style.whole_ticks(ax.xaxis)
    else:  # Symbols have no order for a curve to follow, so the states are stacked.
        sides = (found.places[:, None] + [-0.25, 0.25, np.nan]).ravel()
        ax.stackplot(sides, curves.repeat(3, axis=0).T, colors=colors, linewidth=0)
        is_crowded = len(found.ticks) * max(map(len, found.ticks)) > 50
        ax.set_xticks(found.places, found.ticks, rotation=90 * is_crowded)
        others = []
    # A density with a pole, or a collapsed state, must not flatten the rest.
    top = np.clip(total.max(), found.seen.max(), 2 * found.seen.max())
    if found.is_log:
        ax.set_xscale("log")
    ax.set(xlim=found.edges[[0, -1]], ylim=(0, 1.05 * top or 1), ylabel=found.unit)
    style.add_key(ax, model, others=[bars, *others])


def _symbols(family: Any, symbols: list[Hashable], values: Floats, most: int) -> Comparison:
    counts = np.bincount(values.astype(np.intp), minlength=len(symbols))
    kept: Array = np.arange(len(symbols))
    note = ""
    if len(symbols) > most:
        kept = np.argsort(-counts, kind="stable")[:most]
        note = f"the {most} commonest of {len(symbols):,} symbols"
    edges, ticks = np.arange(len(kept) + 1) - 0.5, [style.literal(symbols[k]) for k in kept]
    seen, expected = counts[kept] / len(values), family.probs[:, kept].T
    return Comparison(edges, seen, edges[1:] - 0.5, expected, "probability", note, ticks)


def _counts(chosen: Feature, values: Floats, most: int) -> Comparison:
    """Every bar holds the same number of whole values."""
    (low, high), note = _reach(values)
    size = high - low + 1
    width = np.ceil(size / most)
    edges = low - 0.5 + width * np.arange(np.ceil(size / width) + 1)
    seen = np.histogram(values, edges)[0] / len(values)
    expected = np.diff(_cdf(chosen, edges - 0.5), axis=0)
    places = edges[1:] - width / 2
    ticks = [f"{place:.0f}" for place in places] if width == 1 and size <= MOST_STACKED else None
    return Comparison(edges, seen, places, expected, "probability", note, ticks)


def _reach(values: Floats) -> tuple[tuple[float, float], str]:
    """The range of the values, but for any few so far out that they would squeeze the rest."""
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    near = values[abs(values - (low + high) / 2) <= high - low] if high > low else values
    n_far = len(values) - len(near)
    return (near.min(), near.max()), f"{n_far:,} far value(s) not shown" if n_far else ""


def _numbers(
    chosen: Feature, values: Floats, bins: int | None, shares: Floats, log: bool | None
) -> Comparison:
    family, n_values = chosen.family, len(values)
    reach, note, zeros = *_reach(values), ""
    if isinstance(family, VonMises):
        values, reach, note = wrapped(values), (-np.pi, np.pi), ""
    elif getattr(family, "zero_mass", None) is not None:  # A mass has no density to draw.
        expected = _cdf(chosen, np.zeros(1))[0] @ shares
        zeros = f"zeros: {np.mean(values == 0):.1%} observed, {expected:.1%} expected"
        values, reach = values[values > 0], (0, reach[1] or 1)
    is_positive = len(values) and 0 < values.min() < values.max()
    if log and not is_positive:
        raise ValueError("log=True needs values that are all above 0, and not all the same")
    if log is None:
        log = bool(is_positive and np.median(values) < CROWDED * reach[1])
    if log:
        reach, note = _reach(values := np.log10(values))
    counts, edges = np.histogram(values, bins or int(np.clip(n_values**0.5, 10, 80)), reach)
    seen, grid = counts / np.diff(edges) / n_values, np.linspace(edges[0], edges[-1], N_POINTS + 1)
    places, widths = (grid[1:] + grid[:-1]) / 2, np.diff(grid)[:, None]
    if log:
        edges, grid, places = 10**edges, 10**grid, 10**places
    if chosen.span.stop - chosen.span.start == 1 and _has_only_density(family):
        masses = np.exp(family.log_density(places)) * np.diff(grid)[:, None]
    else:
        masses = np.diff(_cdf(chosen, grid), axis=0)
    unit, note = "density per factor of 10" if log else "density", f"{note}\n{zeros}".strip()
    return Comparison(edges, seen, places, masses / widths, unit, note, is_log=log)


def _has_only_density(family: Any) -> bool:
    """Whether it is a user's own, with no `cdf`."""
    kind = type(family)
    has_cdf = kind.cdf is not Marginals.cdf or kind._log_tails is not Marginals._log_tails
    return not has_cdf and not isinstance(family, Family)


def _cdf(chosen: Feature, places: Floats) -> Floats:
    """(places, N), for the chosen feature."""
    family, span = chosen.family, chosen.span
    width, column = span.stop - span.start, chosen.column - span.start
    if isinstance(family, Multinomial):
        raise TypeError("a Multinomial count depends on its row's total, so it has no one density")
    try:
        probs = family.cdf(places if width == 1 else places[:, None].repeat(width, axis=1))
    except NotImplementedError:
        name = type(family).__name__
        raise TypeError(f"{name} has no cdf(x), so it has no density to draw") from None
    return np.reshape(probs, (len(places), -1, width))[:, :, column]

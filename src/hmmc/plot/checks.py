"""Whether a fit settled, and whether its model explains the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from hmmc.arrays import Array, Floats, one_of, whole_number
from hmmc.fitting import FitResult
from hmmc.kalman import LinearGaussian
from hmmc.models.base import Model
from hmmc.plot import style
from hmmc.plot.features import pick

LEVELS = np.array([[0.025], [0.975]])
MOST_QUANTILES = 2000
MOST_LAGS = 1000


def convergence(result: FitResult, *, ax: Axes | None = None) -> Axes:
    """The objective after each iteration of a fit's winning start.

    That is the log likelihood, plus any prior. Draw several fits on one `ax` to compare them.
    """
    if not isinstance(result, FitResult):
        raise TypeError(f"result must be what hmmc.fit returns, not {type(result).__name__}")
    ax = style.axes(ax, style.PLAIN)
    outcome = "converged" if result.converged else "not converged"
    label = f"{result.model.n_states} state(s), {outcome}"
    ax.plot(np.arange(result.n_iter) + 1, result.history, ".-", label=label)
    ax.set(xlabel="iteration", ylabel="objective")
    ax.ticklabel_format(axis="y", useOffset=False)
    style.whole_ticks(ax.xaxis)
    ax.legend(loc="lower right", frameon=False, fontsize="small")
    return ax


def residuals(
    model: Model | LinearGaussian,
    x: Any,
    *,
    kind: str = "qq",
    feature: Any = None,
    lags: int = 30,
    lengths: Any = None,
    groups: Any = None,
    inputs: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A check of `model.residuals(x)`, which are independent normals if the model is right.

    Each point then has a 95% chance to lie in the grey band.

    Args:
        kind: "qq" sets them against normal quantiles, to show a wrong shape. "acf" is their
            autocorrelation, and "acf-squared" that of their squares, to show memory that the
            states miss in the level and in the spread. No lag reaches across sequences.
        feature: The name or position of the column to check. By default the first.
        lags: The longest lag, at most 1,000.
    """
    style.require_model(model, may_be_continuous=True)
    one_of("kind", kind, ("qq", "acf", "acf-squared"))
    lags = whole_number("lags", lags, 1, MOST_LAGS)
    chosen = pick(model, x, model._sequences(x, lengths, groups, inputs), feature)
    each = model.residuals(x, lengths=lengths, groups=groups, inputs=inputs)
    scores = chosen.in_step(each)[:, chosen.column]
    if np.isfinite(scores).sum() < 2:
        raise ValueError("a check of residuals needs at least two observed values")

    ax = style.axes(ax, style.PLAIN)
    subject = f"residuals of {chosen.label}" if chosen.label else "residuals"
    if kind == "qq":
        _draw_quantiles(ax, np.sort(scores[~np.isnan(scores)]))
        ax.set(xlabel="normal quantile", ylabel=subject)
    else:
        is_squared = kind == "acf-squared"
        _draw_correlations(ax, scores**2 if is_squared else scores, chosen.sequences.bounds, lags)
        ax.set(xlabel=f"lag of {'squared ' * is_squared}{subject}", ylabel="autocorrelation")
    return ax


def _draw_quantiles(ax: Axes, ordered: Floats) -> None:
    """Many points are thinned where they crowd, which keeps every one in the far tails."""
    n = len(ordered)
    ranks: Array = np.arange(n)
    if n > MOST_QUANTILES:
        lower = np.geomspace(1, n / 2, MOST_QUANTILES // 2).round().astype(np.intp) - 1
        ranks = np.union1d(lower, n - 1 - lower)
    normal = ndtri((ranks + 0.5) / n)
    # The k-th least of n uniform numbers has a beta distribution.
    low, high = ndtri(betaincinv(ranks + 1, n - ranks, LEVELS))
    ax.fill_between(normal, low, high, color=style.ink(), alpha=0.15, linewidth=0)
    ax.plot(normal[[0, -1]], normal[[0, -1]], color=style.ink(), linewidth=0.8)
    ax.plot(normal, ordered[ranks], ".", color=style.PALETTE[0], markersize=4)


def _draw_correlations(ax: Axes, scores: Floats, bounds: Array, most: int) -> None:
    sizes, is_seen = np.diff(bounds), np.isfinite(scores)
    owners = np.arange(len(sizes)).repeat(sizes)
    centred = np.where(is_seen, scores - scores[is_seen].mean(), 0)
    variance = centred @ centred / is_seen.sum() or 1
    found = []
    for lag in range(1, most + 1):
        paired = is_seen[lag:] & is_seen[:-lag] & (owners[lag:] == owners[:-lag])
        if count := paired.sum():
            found.append((lag, centred[lag:] * paired @ centred[:-lag] / count / variance, count))
    lags, correlations, counts = np.reshape(found, (-1, 3)).T
    low, high = (ndtri(LEVELS) / np.sqrt(counts)).repeat(2, axis=1)
    sides = (lags[:, None] + [-0.5, 0.5]).ravel()
    ax.fill_between(sides, low, high, color=style.ink(), alpha=0.15, linewidth=0)
    ax.axhline(0, color=style.ink(), linewidth=0.8)
    ax.vlines(lags, 0, correlations, color=style.PALETTE[0])
    ax.plot(lags, correlations, ".", color=style.PALETTE[0])
    style.whole_ticks(ax.xaxis)

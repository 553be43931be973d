"""How a fitted probability or mean changes with a covariate."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hmmc.arrays import Floats, float_array, one_of
from hmmc.data import BadRowError, Table
from hmmc.data.inputs import Inputs
from hmmc.display.labels import families_of
from hmmc.emissions.conditional import InContext
from hmmc.fitting import FitResult
from hmmc.models import HMM
from hmmc.plot import style

MOST_CURVES = 30


def covariate(
    result: FitResult,
    column: str | int,
    values: Any,
    *,
    kind: str = "transitions",
    others: Mapping[Any, Any] | None = None,
    feature: Any = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Probabilities or means as one input varies, each with a pointwise confidence band.

    Args:
        result: What `hmmc.fit` or `hmmc.maximize` returned.
        column: The name or position of the input that varies.
        values: Where to evaluate it, such as `np.linspace(0, 5, 50)`.
        kind: "transitions" for each move between states; "stationary" for each state's share if
            the input stayed at that value; or "mean" for each state's expected observation.
        others: The value of each other input. By default 0, a category's reference level, or one
            trial for a `Binomial`.
        feature: For "mean", the name or position of a feature. By default the first with inputs.
        level: Of the bands, or None for none.
    """
    if not isinstance(result, FitResult):
        raise TypeError(f"result must be what hmmc.fit returns, not {type(result).__name__}")
    one_of("kind", kind, ("transitions", "stationary", "mean"))
    model, grid = result.model, np.sort(float_array("values", values, 1))
    style.require_model(model)
    states, n = style.state_names(model), model.n_states
    if kind == "mean":
        curves = _means(model, feature, partial(_inputs, column, grid, others or {}))
    else:
        curves = _moves(model, kind, partial(_inputs, column, grid, others or {}))
    lines = [(states[i], i, "-") for i in range(n)]
    if kind == "transitions":
        dashes = ["-", "--", ":", "-."]
        moves = [(i, j) for i in range(n) for j in range(n) if i != j]
        lines = [(f"{states[i]} to {states[j]}", i, dashes[(j - (j > i)) % 4]) for i, j in moves]
    if len(lines) > MOST_CURVES:
        raise ValueError(f"a picture takes at most {MOST_CURVES} curves, not {len(lines)}")
    try:
        centre = curves(model)
    except BadRowError as error:
        raise ValueError(f"others: {error.problem}") from None
    band = None if level is None else result.interval(curves, level)
    ax, colors = style.axes(ax, style.PLAIN), style.colors(n)
    for k, (label, state, dash) in enumerate(lines):
        ax.plot(grid, centre[:, k], dash, color=colors[state], label=label)
        if band is not None:
            ax.fill_between(
                grid, band[0][:, k], band[1][:, k], color=colors[state], alpha=0.2, lw=0
            )
    name = column if isinstance(column, str) else f"input {column}"
    ax.set(xlabel=style.literal(name), ylabel="mean" if kind == "mean" else "probability")
    ax.legend(frameon=False, fontsize="small")
    return ax


def _inputs(
    column: Any, grid: Floats, others: Mapping[Any, Any], columns: Any, trials: Any = None
) -> Inputs:
    """A table with the `columns` that a part reads. `trials` may name one of them."""
    defaults = {
        own[0] if isinstance(own, tuple) else own: own[2]
        if isinstance(own, tuple)
        else float(own == trials)
        for own in columns
    }
    if column not in defaults:
        raise ValueError(f"column is {column!r}, but the inputs are {list(defaults)}")
    if any(isinstance(own, tuple) and own[0] == column for own in columns):
        raise ValueError(f"column {column!r} is a category: choose one of its levels in others=")
    if unknown := others.keys() - defaults.keys():
        raise ValueError(f"others names {unknown.pop()!r}, but the inputs are {list(defaults)}")
    places = [own for own in defaults if isinstance(own, int)]
    names = [*range(max(places, default=-1) + 1), *(own for own in defaults if own not in places)]
    chosen = defaults | dict(others)
    stored: Any = [
        grid if own == column else np.full(len(grid), chosen.get(own, 0.0)) for own in names
    ]
    return Inputs(Table(stored), names)


def _moves(model: Any, kind: str, read: Callable[[Any], Inputs]) -> Callable[[Any], Floats]:
    own = model._transitions
    if not isinstance(model, HMM) or not own._reads_inputs or own._reads_earlier:
        raise ValueError('this model has no transitions that follow covariates: try kind="mean"')
    inputs = read(own.columns or range(getattr(own, "n_inputs", 1)))

    def curves(fitted: Any) -> Floats:
        part, n = fitted._transitions, fitted.n_states
        matrices = part.matrices(part._rows_at(inputs))
        if kind == "transitions":
            return np.asarray(matrices[:, ~np.eye(n, dtype=bool)])
        return np.linalg.solve((np.eye(n) - matrices + 1).swapaxes(1, 2), np.ones(n))

    return curves


def _means(model: Any, feature: Any, read: Callable[..., Inputs]) -> Callable[[Any], Floats]:
    parts = model.emissions._parts(1)
    names = [list(own) for _, _, own, _ in families_of(model)]
    choices = [
        (k, d)
        for k, (part, span) in enumerate(parts)
        for d in range(span.stop - span.start)
        if part.n_inputs and feature in (None, span.start + d, *names[k][d : d + 1])
    ]
    if not choices:
        raise ValueError(
            f"no feature{'' if feature is None else f' {feature!r}'} follows covariates"
        )
    k, d = choices[0]
    family = list(families_of(model))[k][1]
    trials = getattr(getattr(family, "family", family), "n_trials", None)
    columns = family._input_columns or range(family.n_inputs)
    inputs = read(columns, trials if isinstance(trials, str) else None)

    def curves(fitted: Any) -> Floats:
        part = fitted.emissions._parts(1)[k][0]
        covariates = part._covariates(inputs, np.ones(len(inputs.table), bool))
        lags = np.zeros((len(covariates), part.lags * part.n_features))
        return np.atleast_3d(InContext(part, np.hstack([lags, covariates])).mean())[:, :, d]

    return curves

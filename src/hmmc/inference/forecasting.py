"""Looks ahead: forecasts of the steps after the data, and residuals against one-step forecasts."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.columns import library_of
from hmmc.data.inputs import Inputs, read_inputs, refuse_unused
from hmmc.data.table import floats_of
from hmmc.emissions import Emissions, Regression
from hmmc.emissions.base import by_feature
from hmmc.emissions.regression import lagged_values
from hmmc.inference.chain import COLUMNS, JOINT, Chain
from hmmc.inference.forecasts import Forecast, ProductForecast, RegressionForecast
from hmmc.transitions.joint import Advance

MAX_HORIZON = 10**7
MAX_CONDITIONAL_HORIZON = 100_000  # With covariates or lags.
MAX_FORECAST_PROBS = 2**30


def forecast_sequences(
    chain: Chain,
    sequences: Sequences,
    encoded: Encoded,
    threads: int | None,
    horizon: int,
    inputs: Any,
) -> Forecast:
    """Of the steps after each sequence. `inputs` are theirs: one table, or a list of one each."""
    chain = chain.for_forecast(sequences, encoded, threads, horizon)
    family, beliefs = chain.emissions, last_beliefs(chain, sequences, encoded, threads)
    if not (chain.reads_inputs or family.is_conditional):
        return forecast_after(chain, beliefs, horizon, inputs)
    pasts, clocks = _last_values(family, sequences), [None] * (len(sequences.bounds) - 1)
    if chain.table is not None and chain.table._reads_earlier:
        clocks = list(chain.table._clock(sequences.inputs.rows(sequences.bounds[1:] - 1)))
    if sequences.lengths is None:
        return forecast_after(chain, beliefs, horizon, inputs, past=pasts[0], clock=clocks[0])

    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else None
    is_listed = isinstance(first, np.ndarray) or library_of(first)
    futures = inputs if is_listed else [inputs] * len(pasts)
    if len(futures) != len(pasts):
        raise ValueError(f"future_inputs lists {len(futures)} table(s) for {len(pasts)} sequences")
    each: list[Floats] = []
    for belief, future, past, clock in zip(beliefs, futures, pasts, clocks, strict=True):
        try:
            each.append(_ahead(chain, belief, horizon, future, True, past, clock))
        except ValueError as error:
            raise ValueError(f"sequence {len(each)}: {error}") from None
    return _forecast_of(family, np.stack(each, axis=1))


def forecast_after(
    chain: Chain,
    belief: Floats,
    horizon: int,
    inputs: Any = None,
    *,
    filtered: bool = True,
    past: Floats | None = None,
    clock: Floats | None = None,
) -> Forecast:
    """From a belief over the joint states: at the last step if `filtered`, else at the next.

    `past` has the last rows of the features with lags, and `clock` is that of the last step, for
    transitions that read one. Without inputs or lags, `belief` may have a row for each of many.
    """
    found = _ahead(chain, belief, horizon, inputs, filtered, past, clock)
    return _forecast_of(chain.emissions, found)


def _last_values(family: Emissions, sequences: Sequences) -> Floats:
    """(sequences, lags, features with lags); NaN before a sequence begins."""
    lags, spans = family.lags, list(pairwise(sequences.bounds.tolist()))
    values = lagged_values(family, sequences.table) if lags else np.empty((0, 0))
    pasts = np.full((len(spans), lags, values.shape[1]), np.nan)
    for past, (start, stop) in zip(pasts, spans, strict=True):
        known = min(stop - start, lags)
        past[lags - known :] = values[stop - known : stop]
    return pasts


def _forecast_of(family: Emissions, ahead: Floats) -> Forecast:
    probs, means = ahead[0], iter(ahead[1:])
    if not family.is_conditional:
        return Forecast(probs, family)
    parts = [
        RegressionForecast(probs, part, next(means))
        if isinstance(part, Regression)
        else Forecast(probs, part)
        for part, _ in family._parts(1)
    ]
    return parts[0] if isinstance(family, Regression) else ProductForecast(probs, family, parts)


def _ahead(
    chain: Chain,
    belief: Floats,
    horizon: int,
    inputs: Any,
    filtered: bool,
    past: Floats | None,
    clock: Floats | None,
) -> Floats:
    """(1 + regressions, ..., horizon, N): the probabilities, then each regression's means."""
    family = chain.emissions
    most = MAX_CONDITIONAL_HORIZON if chain.reads_inputs or family.is_conditional else MAX_HORIZON
    horizon = whole_number("horizon", horizon, 1, most)
    if horizon * belief.size > MAX_FORECAST_PROBS:
        raise ValueError(f"a forecast holds at most {MAX_FORECAST_PROBS:,} probabilities")
    refuse_unused(inputs, chain.reads_inputs)
    if inputs is None and chain.reads_inputs:
        raise ValueError("this forecast needs future_inputs=: a row for each coming step")
    future = None if inputs is None else read_inputs(inputs, horizon)
    parts = [part for part, _ in family._parts(1) if isinstance(part, Regression)]
    try:
        advances = _advances(chain, future, horizon, filtered, clock)
        terms = [_terms(part, future, horizon) for part in parts]
    except BadRowError as error:
        raise ValueError(f"coming step {error.row}: {error.problem}") from None

    owners: Array = np.arange(chain.n_states) if chain.owners is None else chain.owners
    histories = iter(() if past is None else past.T)
    # For each regression E[lag; state], which moves with the states' probabilities.
    carried = [np.outer(belief, _lags(part, histories)) for part in parts]
    found = np.empty((1 + len(parts), *belief.shape[:-1], horizon, chain.n_own))
    for step in range(horizon):
        if step or filtered:
            advance = next(advances)
            belief, carried = advance(belief.T).T, list(map(advance, carried))
        if not (total := belief.sum(axis=-1, keepdims=True)).all():
            raise ValueError(
                f"no path goes on for {step + 1} more step(s): every move has weight 0"
            )
        belief = belief / total
        found[0, ..., step, :] = probs = chain.folded(belief)
        for k, (levels, slopes) in enumerate(terms):
            lags = carried[k] / total
            weighted = belief * levels[step, owners] + (slopes[owners] * lags).sum(axis=1)
            found[1 + k, step] = chain.folded(weighted) / probs.clip(1e-300)
            carried[k] = np.column_stack([weighted, lags])[:, :-1]
    return found


def _advances(
    chain: Chain, future: Inputs | None, horizon: int, filtered: bool, clock: Floats | None
) -> Iterator[Advance]:
    """The moves into the coming steps, but for the first unless `filtered`."""
    kind = chain.table
    if kind is None or not kind._reads_inputs:
        return chain.joint.advances(None)
    earlier = None if clock is None else np.vstack([clock, kind._clock(future)[:-1]])
    rows = kind._move_inputs(future, np.arange(horizon) >= (not filtered), earlier)
    chain.require_moves(rows, not filtered)
    return chain.joint.advances(rows[not filtered :])


def _lags(part: Regression, histories: Iterator[Floats]) -> Floats:
    """Its last values, the latest first."""
    lags = next(histories)[::-1][: part.lags] if part.lags else np.empty(0)
    if np.isnan(lags).any():
        raise ValueError(f"a forecast needs the last {part.lags} value(s) to be observed")
    return lags


def _terms(part: Regression, future: Inputs | None, horizon: int) -> tuple[Floats, Floats]:
    """(horizon, N): its means without the lags; and (N, lags): their coefficients."""
    slopes, effects = np.hsplit(by_feature(part.coefficients), [part.lags])
    covariates = part._covariates(future, np.ones(horizon, bool))
    return part.intercepts + covariates @ effects.T, slopes


def last_beliefs(
    chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None
) -> Floats:
    """The filtered probabilities at the end: (N,), or a row for each of many sequences."""
    ends = sequences.bounds[1:] - 1
    beliefs = np.empty((len(ends), chain.n_states))
    for rows, probs in chain.in_chunks(engine.FILTER, sequences, encoded, threads, JOINT):
        which = slice(*np.searchsorted(ends, [rows.start, rows.stop]))
        beliefs[which] = probs[ends[which] - rows.start]
    return beliefs[0] if sequences.lengths is None else beliefs


def residuals(chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None) -> Floats:
    """(T, D): normal scores of each feature, given the rows before its own."""
    scores = np.empty(0)
    for rows, probs in chain.in_chunks(engine.PREDICT, sequences, encoded, threads, COLUMNS):
        x = np.array(floats_of(encoded, rows))
        found = chain.emissions._residuals(probs, x.reshape(len(x), -1))
        if not rows.start:
            scores = np.empty((len(encoded[0]), found.shape[1]))
        scores[rows] = found
    return scores

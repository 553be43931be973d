"""Looks ahead: forecasts of the steps after the data, and residuals against one-step forecasts."""

from itertools import pairwise
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.columns import library_of
from hmmc.data.inputs import Inputs, read_inputs, refuse_unused
from hmmc.data.table import floats_of
from hmmc.emissions import Emissions
from hmmc.emissions.conditional import Conditional
from hmmc.emissions.regression import lagged_values
from hmmc.inference.chain import COLUMNS, JOINT, Chain
from hmmc.inference.forecasts import MAX_VALUES, Forecast
from hmmc.inference.future import Future
from hmmc.transitions.joint import Joint, listed_moves

MAX_HORIZON = 10**7
MAX_CONDITIONAL_HORIZON = 100_000  # With covariates or lags.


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
    tables = inputs if is_listed else [inputs] * len(pasts)
    if len(tables) != len(pasts):
        raise ValueError(f"future_inputs lists {len(tables)} table(s) for {len(pasts)} sequences")
    futures, probs = [], list[Floats]()
    for belief, table, past, clock in zip(beliefs, tables, pasts, clocks, strict=True):
        try:
            futures.append(_future(chain, belief, horizon, table, True, past, clock))
            probs.append(futures[-1].state_probs())
        except ValueError as error:
            raise ValueError(f"sequence {len(probs)}: {error}") from None
    return Forecast(np.stack(probs), family, futures)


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
    future = _future(chain, belief, horizon, inputs, filtered, past, clock)
    each = [future] if belief.ndim == 1 else [future._replace(belief=row) for row in belief]
    return Forecast(future.state_probs(), chain.emissions, each)


def _last_values(family: Emissions, sequences: Sequences) -> Floats:
    """(sequences, lags, features with lags); NaN before a sequence begins."""
    lags, spans = family.lags, list(pairwise(sequences.bounds.tolist()))
    values = lagged_values(family, sequences.table) if lags else np.empty((0, 0))
    pasts = np.full((len(spans), lags, values.shape[1]), np.nan)
    for past, (start, stop) in zip(pasts, spans, strict=True):
        known = min(stop - start, lags)
        past[lags - known :] = values[stop - known : stop]
    return pasts


def _future(
    chain: Chain,
    belief: Floats,
    horizon: int,
    inputs: Any,
    filtered: bool,
    past: Floats | None,
    clock: Floats | None,
) -> Future:
    family = chain.emissions
    most = MAX_CONDITIONAL_HORIZON if chain.reads_inputs or family.is_conditional else MAX_HORIZON
    horizon = whole_number("horizon", horizon, 1, most)
    if horizon * belief.size > MAX_VALUES:
        raise ValueError(f"a forecast holds at most {MAX_VALUES:,} probabilities")
    refuse_unused(inputs, chain.reads_inputs)
    if inputs is None and chain.reads_inputs:
        raise ValueError("this forecast needs future_inputs=: a row for each coming step")
    coming = None if inputs is None else read_inputs(inputs, horizon)
    parts = {
        place: part
        for place, (part, _) in enumerate(family._parts(1) if family.is_conditional else ())
        if isinstance(part, Conditional) and part.is_conditional
    }
    try:
        rows = _move_inputs(chain, coming, horizon, filtered, clock)
        covariates = {
            k: part._covariates(coming, np.ones(horizon, bool)) for k, part in parts.items()
        }
    except BadRowError as error:
        raise ValueError(f"coming step {error.row}: {error.problem}") from None
    return Future(
        _portable(chain.joint), belief, filtered, horizon, rows, covariates, _lags(parts, past)
    )


def _portable(joint: Joint) -> Joint:
    """All that a forecast needs of it, in a form that pickles."""
    moves = joint.moves
    if moves is not None and moves.sparse_kind is not None:
        moves = listed_moves(moves.n_states, *moves.pairs(), moves.weights)
    return Joint(joint.start, moves, None, joint.owners, joint.table)


def _move_inputs(
    chain: Chain, coming: Inputs | None, horizon: int, filtered: bool, clock: Floats | None
) -> Array | None:
    kind = chain.table
    if kind is None or not kind._reads_inputs:
        return None
    earlier = None if clock is None else np.vstack([clock, kind._clock(coming)[:-1]])
    rows = kind._move_inputs(coming, np.arange(horizon) >= (not filtered), earlier)
    chain.require_moves(rows, not filtered)
    return np.array(rows)  # The caller's array may change before the forecast is sampled.


def _lags(parts: dict[int, Conditional], past: Floats | None) -> dict[int, Floats]:
    """Each part's last values, all of the latest step first."""
    lags, first = {}, 0
    for place, part in parts.items():
        stop = first + (part.n_features or 1) * bool(part.lags)
        lags[place] = np.empty(0) if past is None else past[::-1][: part.lags, first:stop].ravel()
        if np.isnan(lags[place]).any():
            raise ValueError(f"a forecast needs the last {part.lags} value(s) to be observed")
        first = stop
    return lags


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

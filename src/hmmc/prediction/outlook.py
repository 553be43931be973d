"""Forecasts from a model with covariates or lags."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, whole_number
from hmmc.chains.chain import Chain
from hmmc.chains.pairs import PairChain
from hmmc.emissions import Gaussian, Regression
from hmmc.emissions.base import by_feature
from hmmc.observations import BadRowError, Sequences
from hmmc.observations.columns import library_of
from hmmc.observations.inputs import read_inputs, refuse_unused
from hmmc.prediction.forecasts import Forecast

MOST_STEPS = 100_000


class RegressionForecast(Forecast):
    """`means` (horizon, N) are those of the observation, given the state at its step."""

    def __init__(self, probs: Floats, family: Regression, means: Floats) -> None:
        super().__init__(probs, family)
        self._family, self._means = family, means
        self.mean = (probs * means).sum(axis=-1)

    def quantile(self, q: ArrayLike) -> Floats:
        if self._family.lags and self.probs.shape[-2] > 1:
            raise ValueError("with lags, quantiles are exact only for a horizon of 1")
        steps = zip(self._rows, self._means.reshape(self._rows.shape), strict=True)
        each = (Forecast(p[None], Gaussian(m, self._family.variances)) for p, m in steps)
        found = np.concatenate([step.quantile(q) for step in each], axis=-1)
        return found.reshape(*found.shape[:-1], *self.probs.shape[:-1])


def forecast_after(
    chain: Chain, sequences: Sequences, beliefs: Floats, horizon: int, inputs: Any
) -> Forecast:
    """`beliefs` are those at the end of the sequence, or a row for each of many."""
    lags, spans = chain.emissions.lags, list(pairwise(sequences.bounds.tolist()))
    values = sequences.table.numbers().ravel() if lags else np.empty(0)
    pasts = np.full((len(spans), lags), np.nan)
    for past, (start, stop) in zip(pasts, spans, strict=True):
        if stop - start >= lags:
            past[:] = values[stop - lags : stop][::-1]
    if sequences.lengths is None:
        return conditional_forecast(chain, beliefs, pasts[0], horizon, inputs)

    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else None
    futures = (
        inputs if isinstance(first, np.ndarray) or library_of(first) else [inputs] * len(spans)
    )
    if len(futures) != len(spans):
        raise ValueError(f"future_inputs lists {len(futures)} table(s) for {len(spans)} sequences")
    each: list[Any] = []
    for belief, past, future in zip(beliefs, pasts, futures, strict=True):
        try:
            each.append(conditional_forecast(chain, belief, past, horizon, future))
        except ValueError as error:
            raise ValueError(f"sequence {len(each)}: {error}") from None
    probs, family = np.stack([own.probs for own in each]), each[0]._emissions
    if isinstance(family, Regression):
        return RegressionForecast(probs, family, np.stack([own._means for own in each]))
    return Forecast(probs, family)


def conditional_forecast(
    chain: Chain, belief: Floats, past: Floats, horizon: int, inputs: object, filtered: bool = True
) -> Forecast:
    """`belief` is over the model's own states, and `past` has its last values, the latest first."""
    horizon = whole_number("horizon", horizon, 1, MOST_STEPS)
    refuse_unused(inputs, chain.emissions.n_inputs > 0)
    if inputs is None and chain.emissions.n_inputs:
        raise ValueError("this forecast needs future_inputs=: a row for each coming step")
    if np.isnan(past).any():
        raise ValueError(f"a forecast needs the last {len(past)} value(s) to be observed")
    future = None if inputs is None else read_inputs(inputs, horizon)
    if isinstance(chain, PairChain):
        family, matrices = chain.emissions.inner, list(chain.emissions.logit.at(inputs))
    else:
        family, matrices = chain.emissions, [chain.moves.matrix(chain.moves.weights)] * horizon

    n = len(belief)
    levels, slopes = np.zeros((horizon, n)), np.zeros((n, 0))
    if isinstance(family, Regression):
        slopes, effects = np.hsplit(by_feature(family.coefficients), [family.lags])
        try:
            covariates = family._covariates(future, np.ones(horizon, bool))
        except BadRowError as error:
            raise ValueError(f"coming step {error.row}: {error.problem}") from None
        levels = family.intercepts + covariates @ effects.T

    # Column 0 is each state's probability. The others are E[lag; state], which move with it.
    carried = belief[:, None] * np.append(1.0, past)
    probs, means = np.empty((horizon, n)), np.empty((horizon, n))
    for step, matrix in enumerate(matrices):
        carried = matrix.T @ carried if step or filtered else carried
        if not (total := carried[:, 0].sum()):
            raise ValueError(f"no path goes on for {step + 1} more step(s)")
        carried = carried / total
        probs[step], lags = carried[:, 0], carried[:, 1:]
        means[step] = levels[step] + (slopes * lags).sum(axis=1) / probs[step].clip(1e-300)
        carried = np.column_stack([probs[step], probs[step] * means[step], lags])[:, :-1]
    if isinstance(family, Regression):
        return RegressionForecast(probs, family, means)
    return Forecast(probs, family)

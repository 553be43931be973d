"""Forecasts from a model with covariates or lags."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import BadRowError, Sequences
from hmmc.data.columns import library_of
from hmmc.data.inputs import Inputs, read_inputs, refuse_unused
from hmmc.emissions import Emissions, Gaussian, Regression
from hmmc.emissions.base import by_feature
from hmmc.emissions.regression import lagged_values
from hmmc.inference.chain import Chain
from hmmc.inference.pairs import PairChain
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


class ProductForecast(Forecast):
    """Of `Independent`, from the forecast of each part."""

    def __init__(self, probs: Floats, family: Emissions, parts: list[Forecast]) -> None:
        super().__init__(probs, family)
        self._parts = parts

    @cached_property
    def mean(self) -> Floats:
        return self._side_by_side([part.mean for part in self._parts], ())

    def quantile(self, q: ArrayLike) -> Floats:
        return self._side_by_side([part.quantile(q) for part in self._parts], np.shape(q))

    def _side_by_side(self, each: list[Floats], leading: tuple[int, ...]) -> Floats:
        shape = *leading, *self.probs.shape[:-1], -1
        return np.concatenate([values.reshape(shape) for values in each], axis=-1)


def forecast_after(
    chain: Chain, sequences: Sequences, beliefs: Floats, horizon: int, inputs: Any
) -> Forecast:
    """`beliefs` are the chain's at the end of the sequence, or a row for each of many."""
    family, spans = _family_of(chain), list(pairwise(sequences.bounds.tolist()))
    beliefs = chain.folded(beliefs) if isinstance(chain, PairChain) else beliefs
    lags = family.lags
    values = lagged_values(family, sequences.table) if lags else np.empty((0, 0))
    pasts = np.full((len(spans), lags, values.shape[1]), np.nan)
    for past, (start, stop) in zip(pasts, spans, strict=True):
        known = min(stop - start, lags)
        past[lags - known :] = values[stop - known : stop]
    if sequences.lengths is None:
        return conditional_forecast(chain, beliefs, pasts[0], horizon, inputs)

    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else None
    futures = (
        inputs if isinstance(first, np.ndarray) or library_of(first) else [inputs] * len(spans)
    )
    if len(futures) != len(spans):
        raise ValueError(f"future_inputs lists {len(futures)} table(s) for {len(spans)} sequences")
    each: list[Floats] = []
    for belief, past, future in zip(beliefs, pasts, futures, strict=True):
        try:
            each.append(_outlook(chain, belief, past, horizon, future, True))
        except ValueError as error:
            raise ValueError(f"sequence {len(each)}: {error}") from None
    return _forecast_of(family, np.stack(each, axis=1))


def conditional_forecast(
    chain: Chain, belief: Floats, past: Floats, horizon: int, inputs: object, filtered: bool = True
) -> Forecast:
    """`belief` is over the chain's states, or for a chain of pairs over the model's own. `past`
    has the last rows of the lagged features."""
    return _forecast_of(_family_of(chain), _outlook(chain, belief, past, horizon, inputs, filtered))


def _family_of(chain: Chain) -> Emissions:
    return chain.emissions.inner if isinstance(chain, PairChain) else chain.emissions


def _forecast_of(family: Emissions, outlook: Floats) -> Forecast:
    probs, means = outlook[0], iter(outlook[1:])
    if not family.is_conditional:
        return Forecast(probs, family)
    parts = [
        RegressionForecast(probs, part, next(means))
        if isinstance(part, Regression)
        else Forecast(probs, part)
        for part, _ in family._parts(1)
    ]
    return parts[0] if isinstance(family, Regression) else ProductForecast(probs, family, parts)


def _outlook(
    chain: Chain, belief: Floats, past: Floats, horizon: int, inputs: object, filtered: bool
) -> Floats:
    """(1 + regressions, horizon, N): the states' probabilities, then each regression's means."""
    horizon = whole_number("horizon", horizon, 1, MOST_STEPS)
    refuse_unused(inputs, chain.emissions.n_inputs > 0)
    if inputs is None and chain.emissions.n_inputs:
        raise ValueError("this forecast needs future_inputs=: a row for each coming step")
    future = None if inputs is None else read_inputs(inputs, horizon)
    owners: Array = np.arange(len(belief))
    folded: Callable[[Floats], Floats] = chain.folded
    if isinstance(chain, PairChain):
        matrices, folded = list(chain.emissions.logit.at(inputs)), np.asarray
    else:
        matrices = [chain.moves.matrix(chain.moves.weights)] * horizon
        owners = owners if chain.owners is None else chain.owners

    parts = [part for part, _ in _family_of(chain)._parts(1) if isinstance(part, Regression)]
    histories = iter(past.T)
    terms = [_terms(part, future, horizon) for part in parts]
    # Each state's probability, and for each regression E[lag; state], which moves with it.
    carried = [np.outer(belief, _lags(part, histories)) for part in parts]
    outlook = np.empty((1 + len(parts), horizon, chain.n_own))
    for step, matrix in enumerate(matrices):
        if step or filtered:
            belief, carried = matrix.T @ belief, [matrix.T @ lags for lags in carried]
        if not (total := belief.sum()):
            raise ValueError(f"no path goes on for {step + 1} more step(s)")
        belief = belief / total
        outlook[0, step] = probs = folded(belief)
        for k, (levels, slopes) in enumerate(terms):
            lags = carried[k] / total
            weighted = belief * levels[step, owners] + (slopes[owners] * lags).sum(axis=1)
            outlook[1 + k, step] = folded(weighted) / probs.clip(1e-300)
            carried[k] = np.column_stack([weighted, lags])[:, :-1]
    return outlook


def _lags(part: Regression, histories: Iterator[Floats]) -> Floats:
    """Its last values, the latest first."""
    lags = next(histories)[::-1][: part.lags] if part.lags else np.empty(0)
    if np.isnan(lags).any():
        raise ValueError(f"a forecast needs the last {part.lags} value(s) to be observed")
    return lags


def _terms(part: Regression, future: Inputs | None, horizon: int) -> tuple[Floats, Floats]:
    """(horizon, N): its means without the lags; and (N, lags): their coefficients."""
    slopes, effects = np.hsplit(by_feature(part.coefficients), [part.lags])
    try:
        covariates = part._covariates(future, np.ones(horizon, bool))
    except BadRowError as error:
        raise ValueError(f"coming step {error.row}: {error.problem}") from None
    return part.intercepts + covariates @ effects.T, slopes

"""Forecasts from a model with covariates or lags."""

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, whole_number
from hmmc.chain import Chain
from hmmc.emissions import Gaussian, Regression
from hmmc.emissions.base import by_feature
from hmmc.observations import BadRowError
from hmmc.observations.inputs import read_inputs, refuse_unused
from hmmc.pairs import PairChain
from hmmc.prediction import Forecast

MOST_STEPS = 100_000


class RegressionForecast(Forecast):
    """`means` (horizon, N) are those of the observation, given the state at its step."""

    def __init__(self, probs: Floats, family: Regression, means: Floats) -> None:
        super().__init__(probs, family)
        self._family, self._means = family, means
        self.mean = (probs * means).sum(axis=1)

    def quantile(self, q: ArrayLike) -> Floats:
        if self._family.lags and len(self.probs) > 1:
            raise ValueError("with lags, quantiles are exact only for a horizon of 1")
        steps = zip(self.probs, self._means, strict=True)
        each = (Forecast(p[None], Gaussian(m, self._family.variances)) for p, m in steps)
        return np.concatenate([step.quantile(q) for step in each], axis=-1)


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

"""Where covariates meet pandas, many sequences, other kinds of model and the online classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmc

START, MOVES = [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]]
LEVELS = hmmc.Gaussian([0, 4], [1, 1])
LOGIT = hmmc.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]])
LAGGED = hmmc.Regression([0, 3], [[0.5, 0.1, 1], [-0.2, 0.3, 2]], [1, 0.5], lags=2)
DRIVEN = hmmc.HMM(START, LOGIT, LEVELS)
X, U = (pd.Series(row, list("abcdefgh")) for row in np.random.default_rng(0).normal(size=(2, 8)))


@pytest.mark.parametrize(
    "call",
    [
        lambda beside: DRIVEN.log_likelihood(X, inputs=beside),
        lambda beside: DRIVEN.log_likelihood([X, X], inputs=[U, beside]),
        lambda beside: DRIVEN.log_likelihood(X, inputs=U, groups=beside > 0),
        lambda beside: hmmc.OnlineFilter(DRIVEN).extend(X, beside),
        lambda beside: hmmc.fit(X, hmmc.Gaussian(), labels=beside > 0, seed=0).log_likelihood,
    ],
)
def test_rows_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="index of x, but in another order"):
        call(U.sort_values())
    assert_allclose(call(U), call(U.to_numpy()))
    assert_allclose(call(U), call(U.reset_index(drop=True)))


def test_inputs_are_not_column_names():
    with pytest.raises(TypeError, match="names columns"):
        DRIVEN.log_likelihood(X, inputs=["wind"])


@pytest.mark.parametrize("family", [LAGGED, hmmc.ContextCategorical(np.full((2, 2, 2), 0.5))])
def test_probs_cannot_resume_what_depends_on_earlier_observations(family):
    with pytest.raises(ValueError, match="pickle it to resume"):
        hmmc.OnlineFilter(hmmc.HMM(START, MOVES, family), probs=START)


def test_an_explosive_sample_is_refused():
    model = hmmc.HMM(START, MOVES, hmmc.Regression([0, 1], [3, 3], [1, 1], lags=1))
    with pytest.raises(ValueError, match=r"step 6\d\d: the sample overflows"):
        model.sample(1000, seed=0)


def test_any_kind_of_model_aligns_to_any_other():
    stays = hmmc.HSMM(START, [[0, 1], [1, 0]], LEVELS, [[0.5, 0.5], [0.1, 0.9]])
    models = DRIVEN, stays, hmmc.HMM(START, MOVES, LEVELS)
    for model in models:
        for other in models:
            assert model.reorder([1, 0]).aligned_to(other) == model
    with pytest.raises(ValueError, match="needs inputs="):
        stays.aligned_to(hmmc.HMM(START, MOVES, LAGGED))


@pytest.mark.parametrize(("family", "horizon"), [(LEVELS, 3), (LAGGED, 3), (LAGGED, 1)])
def test_many_forecasts_with_covariates_are_those_of_each_alone(family, horizon):
    model, groups = hmmc.HMM(START, LOGIT, family), np.arange(8) % 2
    futures = [np.arange(horizon), -np.ones(horizon)]
    many = model.forecast(X, horizon, groups=groups, inputs=U, future_inputs=futures)
    shared = model.forecast(X, horizon, groups=groups, inputs=U, future_inputs=futures[1])
    assert_allclose(shared.mean[1], many.mean[1])
    for k, future in enumerate(futures):
        alone = model.forecast(X[groups == k], horizon, inputs=U[groups == k], future_inputs=future)
        assert_allclose(many.probs[k], alone.probs)
        assert_allclose(many.mean[k], alone.mean)
        if horizon == 1 or not family.lags:
            assert_allclose(many.quantile([0.1, 0.9])[:, k], alone.quantile([0.1, 0.9]))


@pytest.mark.parametrize("gap", [1e6, 1e9])
def test_regressions_far_apart_keep_their_own_variances(gap):
    noise, u = np.random.default_rng(0).normal(size=(2, 2, 40))
    y = noise + np.array([[0], [gap]])
    model = hmmc.fit(y.ravel(), hmmc.Regression(), 2, inputs=u.ravel(), restarts=2, seed=0).model
    squares = [np.polyfit(u[k], noise[k], 1, full=True)[1][0] for k in range(2)]
    assert_allclose(model.emissions.variances, np.divide(squares, 40), rtol=1e-5)


def test_sequences_no_longer_than_the_lags_cannot_be_fitted():
    with pytest.raises(ValueError, match="only a lag"):
        hmmc.fit(X, hmmc.Regression(lags=2), 2, lengths=[2] * 4)

"""A forecast's variances, distribution functions and futures, against enumeration and draws."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from scipy import stats
from scipy.optimize import brentq
from test_online_transitions import CASES, X, part

import hmmc
from hmmc.inference import lagged

MOVES = np.array([[0.8, 0.2], [0.35, 0.65]])
COVARIANCES = [[[2, 0.9], [0.9, 1]], [[1, -0.3], [-0.3, 0.5]]]
AR = hmmc.Regression([0, 3], [[0.9, -0.2], [-0.5, 0.3]], [0.2, 1.5], lags=2)
FAMILIES = {
    "gaussian": lambda: hmmc.Gaussian([0, 3], [1, 2]),
    "full": lambda: hmmc.Gaussian([[0, 1], [3, -2]], covariances=COVARIANCES),
    "t": lambda: hmmc.StudentT([0, 3], [1, 2], [9, 30]),
    "numbers": lambda: hmmc.Categorical([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]], [10, -1, 2]),
    "product": lambda: hmmc.Independent(
        [hmmc.Poisson([1, 6]), hmmc.Gamma([2, 5], [1, 2], [0.3, 0])]
    ),
    "lags": lambda: AR,
    "tied lags": lambda: hmmc.Tied(AR, [1, 0]),
    "var": lambda: hmmc.Regression(
        [[0, 1], [2, -1]],
        np.linspace(-0.4, 0.4, 20).reshape(2, 2, 5),
        covariances=COVARIANCES,
        lags=2,
    ),
    "two lagged": lambda: hmmc.Independent(
        [AR, hmmc.Poisson([1, 6]), hmmc.Regression([1, -1], [[0.7, 1], [0.2, 2]], [1, 1], lags=1)]
    ),
    "glm": lambda: hmmc.GLM(hmmc.Poisson([1, 6]), [[0.5], [-0.2]], columns=["u"], offset="n"),
    "binomial": lambda: hmmc.Binomial([0.2, 0.7], "n"),
}


def inputs_for(name, length):
    frame = pd.DataFrame({"u": np.linspace(-1, 1, length), "n": 1.0 + np.arange(length) % 3})
    return {"var": frame.u, "two lagged": frame.u, "glm": frame, "binomial": frame}.get(name)


def check_against_draws(forecast):
    drawn = forecast.sample(20_000, seed=0).astype(float)
    assert drawn.shape == (20_000, *forecast.mean.shape)
    spreads = np.sqrt(forecast.variance)
    assert_close((drawn.mean(axis=0) - forecast.mean) / spreads, 0, 0.03)
    columns = (drawn / spreads).reshape(20_000, len(spreads), -1)
    scales = spreads.reshape(len(spreads), -1)
    expected = forecast.covariance / scales[:, :, None] / scales[:, None, :]
    assert_close([np.atleast_2d(np.cov(own.T)) for own in columns.swapaxes(0, 1)], expected, 0.06)
    levels = forecast.quantile([0.1, 0.6])
    assert_close(forecast.cdf(levels), (drawn[:, None] <= levels).mean(axis=0), 0.015)
    assert (forecast.cdf(levels)[1] >= 0.6 - 1e-9).all()
    assert (forecast.cdf(levels - 1e-3)[1] < 0.6).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_agrees_with_its_own_futures(name):
    model, inputs = hmmc.HMM([0.5, 0.5], MOVES, FAMILIES[name]()), inputs_for(name, 12)
    seen, coming = part(inputs, slice(8)), part(inputs, slice(8, None))
    x = model.sample(8, seed=1, inputs=seen)[0]
    forecast = pickle.loads(pickle.dumps(model.forecast(x, 4, inputs=seen, future_inputs=coming)))
    check_against_draws(forecast)
    many = model.forecast(
        [x[::-1], x], 4, inputs=seen if seen is None else [seen[::-1], seen], future_inputs=coming
    )
    assert_close(many.covariance[1], forecast.covariance)
    assert_close(many.cdf(1.0)[1], forecast.cdf(1.0))
    assert many.sample(3).shape == (3, *many.mean.shape)


@pytest.mark.parametrize("name", [name for name in CASES if name != "wide logit"])
def test_every_kind_of_transitions_agrees_with_its_own_futures(name):
    length = 0 if name in ("own", "rates", "driven jumps") else 6
    model, inputs = CASES[name]()
    live = hmmc.OnlineFilter(model)
    live.extend(X[:length], part(inputs, slice(length)))
    check_against_draws(live.forecast(3, part(inputs, slice(length, length + 3))))


def enumerated(model, x, horizon):
    """The weight, mean and variance of the last step on each path, for two lags."""
    family, first = model.emissions, model.filter(x)[-1] @ MOVES
    for path in product(range(2), repeat=horizon):
        weight = first[path[0]] * MOVES[path[:-1], path[1:]].prod()
        mean, covariance = np.array(x[:-3:-1], float), np.zeros((2, 2))
        for state in path:
            step = np.array([family.coefficients[state], [1, 0]])
            mean = step @ mean + [family.intercepts[state], 0]
            covariance = step @ covariance @ step.T + np.diag([family.variances[state], 0])
        yield weight, mean[0], covariance[0, 0]


@pytest.mark.parametrize(("most", "tolerance"), [(2048, 1e-10), (256, 2e-3)])
def test_lags_against_every_path(monkeypatch, most, tolerance):
    monkeypatch.setattr(lagged, "MOST_PATHS", most)
    model, x = hmmc.HMM([0.5, 0.5], MOVES, AR), [0.3, 1.0, 2.2, -0.4]
    forecast, (weights, means, variances) = (
        model.forecast(x, 11),
        np.array([*enumerated(model, x, 11)]).T,
    )
    mean = weights @ means
    assert_close(
        [forecast.mean[-1], forecast.variance[-1]],
        [mean, weights @ (variances + (means - mean) ** 2)],
    )
    grid = np.linspace(-4, 7, 12)[:, None]
    assert_close(
        forecast.cdf(grid)[:, -1], stats.norm.cdf(grid, means, variances**0.5) @ weights, tolerance
    )


def test_a_far_origin_does_not_cancel():
    walk = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Regression([0, 0.5], [1, 1], [1, 2], lags=1))
    near, far = (walk.forecast(np.array([0, 1, 0.5]) + offset, 5) for offset in (0, 2.0**32))
    assert_close(far.variance, near.variance, 1e-6)  # The last place of a mean.


def test_the_steps_of_a_future_depend_on_each_other():
    model = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Categorical(np.eye(2), ["dry", "wet"]))
    futures = model.forecast(["dry"], 2).sample(20_000, seed=0)
    shares = [np.mean((futures == pair).all(axis=1)) for pair in product(["dry", "wet"], repeat=2)]
    assert_close(shares, (MOVES[0][:, None] * MOVES).ravel(), 0.01)


def test_the_shapes_of_a_cdf():
    model = hmmc.HMM([1], [[1]], hmmc.Gaussian([0], [1]))
    assert_close(
        model.forecast([0], 1).cdf([-np.inf, -1, 2, np.inf]), stats.norm.cdf([-99, -1, 2, 99])
    )
    assert np.isnan(model.forecast([0], 2).cdf([np.nan, 0])).tolist() == [True, False]
    with pytest.raises(ValueError, match=r"give it shape \(3, 1\)"):
        model.forecast([0], 2).cdf([1, 2, 3])


def test_a_variance_that_is_infinite_counts_only_where_its_state_can_occur():
    heavy = hmmc.StudentT([2, 0], [1, 1], [4, 2])
    assert hmmc.HMM([0.5, 0.5], MOVES, heavy).forecast([0], 1).variance == np.inf
    assert_close(hmmc.HMM([1, 0], np.eye(2), heavy).forecast([0], 1).variance, [2])


@pytest.mark.parametrize("seed", range(12))
def test_student_t_quantiles(seed):
    rng = np.random.default_rng(seed)
    locations, scales = rng.normal(0, 10.0 ** rng.integers(-1, 3), 4), rng.lognormal(0, 2, 4)
    family = hmmc.StudentT(locations, scales, rng.choice([0.5, 1, 2.5, 30, 1e4], 4))
    forecast = hmmc.HMM(np.ones(4) / 4, rng.dirichlet([0.3] * 4, 4), family).forecast([0], 2)
    each = stats.t(family.dofs, locations, scales)
    for q in (1e-9, 0.05, 0.5, 0.9):
        for probs, found in zip(forecast.probs, forecast.quantile(q), strict=True):
            root = brentq(
                lambda x, p=probs, q=q: each.cdf(x) @ p - q,
                *np.sort(each.ppf(q))[[0, -1]],
                xtol=1e-14,
                maxiter=999,
            )
            assert_close(found, root, 1e-8)

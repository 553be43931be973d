"""No state wins by narrowing on to a few rows or one value. One that really is narrow is found."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import hmmc
from hmmc import Gaussian, GaussianMixture, fit


def chain(emissions, stay=0.98):
    n = emissions.n_states
    return hmmc.HMM(np.ones(n) / n, np.where(np.eye(n), stay, (1 - stay) / (n - 1)), emissions)


TWO = chain(Gaussian([0, 3], [1, 1]))


def returns(seed, size=250):
    """Calm and stormy days, and one in twenty a holiday with a return of exactly 0."""
    x = chain(Gaussian([0, 0], [1, 4])).sample(size, seed=seed)[0]
    return np.where(np.random.default_rng(seed).random(size) < 0.05, 0.0, x)


# Each family, a map from normal values to its own, and its variances in that normal space.
FAMILIES = {
    "Gaussian": (Gaussian(), lambda x: x, lambda f: f.variances),
    "mixture": (GaussianMixture(n_components=2), lambda x: x, lambda f: f.variances),
    "StudentT": (hmmc.StudentT(), lambda x: x, lambda f: f.scales**2),
    "LogNormal": (hmmc.LogNormal(), np.exp, lambda f: f.log_variances),
    "Gamma": (hmmc.Gamma(), lambda x: np.exp(x / 5), lambda f: 25 / f.shapes),
    "Beta": (hmmc.Beta(), lambda x: expit(x / 5), lambda f: 25 / f.alphas + 25 / f.betas),
    "VonMises": (hmmc.VonMises(), lambda x: x / 5, lambda f: 25 / f.concentrations),
    "Regression": (hmmc.Regression(lags=1), lambda x: x, lambda f: f.variances),
    "product": (hmmc.Independent([Gaussian()]), lambda x: x[:, None], lambda f: f[0].variances),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_repeated_values_make_no_spike(name):
    template, convert, variances = FAMILIES[name]
    model = fit(convert(returns(1)), template, 3, seed=0, restarts=6).model
    assert variances(model.emissions).min() > 2e-3


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "mixture"])
def test_a_constant_state_is_found(name):
    template, convert, variances = FAMILIES[name]
    x, states = TWO.sample(600, seed=0)
    x = convert(np.where(states == 0, 2.5, x))  # In the midst of the other state.
    model = fit(x, template, 2, seed=0, restarts=4).model
    own = variances(model.emissions).ravel()
    assert own.min() < 1e-4 and 0.7 < own.max() < 1.4
    assert np.mean((model.viterbi(x).states == own.argmin()) == (states == 0)) > 0.99


def test_zeros_make_no_spike_of_waiting_times():
    x = np.random.default_rng(0).exponential(np.array([1, 5])[TWO.sample(300, seed=0)[1]])
    x[::30] = 0
    assert fit(x, hmmc.Exponential(), 3, seed=0).model.emissions.rates.max() < 50


@pytest.mark.parametrize(
    "options",
    [
        {"durations": hmmc.PoissonDurations(exact_to=60)},
        {"order": 2},
        {"order": 0},
        {"start": "stationary"},
        {"method": "viterbi"},
        {"transitions": hmmc.LogitTransitions(), "inputs": np.arange(250) % 5},
    ],
)
def test_no_kind_of_model_collapses(options):
    model = fit(returns(1), Gaussian(), 3, seed=0, restarts=3, max_iter=60, **options).model
    assert model.emissions.variances.min() > 2e-3


def test_no_interface_collapses():
    x = returns(1, 500)
    start = chain(Gaussian([0, 0, 0], [0.01, 1, 4]), 0.6)
    batches = hmmc.Batches([x[:250], x[250:]])
    found = [
        fit(x, start).model,
        fit(batches, start).model,
        fit(batches, Gaussian(), 3, seed=0).model,
    ]
    estimator = pytest.importorskip("hmmc.estimators").GaussianHMM(3, n_iter=100, random_state=0)
    found.append(estimator.fit(x[:, None]).to_hmm())
    assert min(model.emissions.variances.min() for model in found) > 2e-3
    assert fit(x, start, accelerate=False).model.emissions.variances.min() < 1e-6  # The textbook's.


def test_real_returns(data_dir):
    x = pd.read_csv(data_dir / "sp500_daily.csv")["return_pct"].to_numpy()
    for year in x[:1500].reshape(6, 250):
        assert fit(year, Gaussian(), 3, seed=0).model.emissions.variances.min() > year.var() / 400


@pytest.mark.parametrize("grid", [1, 0.1])
def test_rounded_readings_have_two_states(grid):
    x = np.round(TWO.sample(2000, seed=0)[0]) * grid
    x = (x + np.arange(2000) * grid) - np.arange(2000) * grid  # Equal only to within rounding.
    chosen = hmmc.select_states(x, Gaussian(), range(1, 5), seed=0)
    assert chosen.n_states == 2
    assert min(own.model.emissions.variances.min() for own in chosen.fits.values()) > grid**2 / 12.1


@pytest.mark.parametrize("kind", [Gaussian, partial(GaussianMixture, n_components=1)])
def test_a_users_floor_is_kept_and_does_not_let_spikes_in(kind):
    x = chain(Gaussian([0, 5], [0.01, 1]), 0.7).sample(500, seed=0)[0]
    assert fit(x, kind(min_variance=0.2), 2, seed=0).model.emissions.variances.min() == 0.2
    model = fit(returns(1), kind(min_variance=1e-9), 3, seed=0, restarts=6).model
    assert model.emissions.variances.min() > 2e-3


def test_one_state_has_the_variance_of_the_data_whatever_its_grid():
    flags = np.random.default_rng(0).random(500) < 0.02
    assert_allclose(fit(flags, Gaussian(), 1).model.emissions.variances, flags.var())


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_rare_flag_does_not_take_over(covariance):
    x = np.c_[TWO.sample(3000, seed=0)[0], np.random.default_rng(0).random(3000) < 0.02]
    means = fit(x, Gaussian(covariance=covariance), 2, seed=0).model.emissions.means
    assert_allclose(means[:, 0], [0, 3], atol=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_no_state_lives_on_fewer_rows_than_its_covariance_needs(seed):
    x = chain(Gaussian(np.zeros((2, 6)), np.outer([1, 2], np.ones(6)))).sample(200, seed=seed)[0]
    assert fit(x, Gaussian(), 3, seed=0).model.expected_counts(x).occupancy.min() > 7


@pytest.mark.parametrize("wild", [[99.0], [99.0, 99.001, 99.0]])
def test_a_state_of_a_few_rows_borrows_the_others_spread(wild):
    x = np.insert(TWO.sample(500, seed=0)[0], 100, wild)
    family = fit(x, Gaussian(), 3, seed=0).model.emissions
    assert_allclose(family.means, [0, 3, 99], atol=0.2)
    assert_allclose(family.variances, 1, atol=0.25)


def test_a_value_that_fills_much_of_the_data_is_a_state():
    rng = np.random.default_rng(0)
    rain = np.round(rng.exponential(5, 600), 1) * (rng.random(600) < 0.5)
    family = fit(rain, Gaussian(), 2, seed=0).model.emissions
    assert family.means[0] < 0.01 and family.variances[0] < 0.01


@pytest.mark.parametrize("mean", [0, 10])
@pytest.mark.parametrize("way", ["template", "labels", "model"])
def test_a_quiet_minority_keeps_its_own_spread(way, mean):
    truth = hmmc.HMM([1, 0], [[0.98, 0.02], [0.0003, 0.9997]], Gaussian([0, mean], [1e-10, 1]))
    x, states = truth.sample(60_000, seed=1)
    rough = truth.replace(emissions=Gaussian([0, mean], [1e-2, 1]))
    options = {"template": {"n_states": 2}, "labels": {"labels": states}, "model": {}}[way]
    fitted = fit(x, rough if way == "model" else Gaussian(), seed=0, **options).model
    assert_allclose(fitted.emissions.variances.min(), x[states == 0].var(), rtol=0.02)


def test_a_quiet_component_needs_no_long_stays():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000) * np.where(rng.random(1000) < 0.3, 0.01, 1)
    variances = fit(
        x, Gaussian(), 2, order=0, seed=0, order_by="variance"
    ).model.emissions.variances
    assert_allclose(variances, [1e-4, 1], rtol=0.2)

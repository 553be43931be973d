"""Covariances, intervals, the summary and the covariate plot."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmc
from hmmc import HMM, Gaussian, fit
from hmmc.fitting.source import InMemory

TRUTH = HMM(
    [2 / 3, 1 / 3], [[0.9, 0.1], [0.2, 0.8]], Gaussian([0, 3], [1, 2]), states=["calm", "wild"]
)
X = TRUTH.sample(500, seed=0)[0]


def test_the_covariance_is_statsmodels(data_dir):
    sm = pytest.importorskip("statsmodels.api")
    y = pd.read_csv(data_dir / "fedfunds.csv")["fedfunds"].to_numpy()
    theirs = sm.tsa.MarkovRegression(y, 2).fit()
    ours = fit(y, Gaussian(), 2, tied="emissions.variances", start="stationary", seed=0)
    matrix, names = ours.covariance()
    assert names[:3] == ("transitions[0, 0]", "transitions[1, 0]", "emissions.means[0]")
    units = np.outer(theirs.bse, theirs.bse)
    assert_allclose(matrix / units, theirs.cov_params() / units, atol=5e-3)


def test_it_takes_about_two_passes_a_parameter(monkeypatch):
    model = HMM(np.full(4, 0.25), 0.05 + 0.8 * np.eye(4), Gaussian([0, 4, 8, 12], [1, 1, 1, 1]))
    result, passes = fit(model.sample(3000, seed=0)[0], model, start="stationary"), []
    for name in ("count", "score"):
        method = getattr(InMemory, name)
        monkeypatch.setattr(InMemory, name, lambda *own, f=method: passes.append(1) or f(*own))
    result.covariance(), result.interval(lambda m: m.stationary()), result.summary()
    assert len(passes) <= 2 * result.n_parameters + 12


def test_intervals_cover():
    """benchmarks/intervals.py does this at length."""

    def figures(model):
        return [model.emissions.means[1], model.stationary()[0], 1 / model.transitions[1, 0]]

    hits = []
    for seed in range(100):
        result = fit(TRUTH.sample(500, seed=seed)[0], TRUTH, start="stationary")
        low, high = result.interval(figures)
        hits.append((low < figures(TRUTH)) & (high > figures(TRUTH)))
    assert_allclose(np.mean(hits, axis=0), 0.94, atol=0.055)


def test_intervals_respect_bounds():
    labels = np.repeat([0, 1], [40, 3])
    result = fit(X[:43], Gaussian(), labels=labels, start="free")
    low, high = result.interval(lambda m: m.transitions)
    assert 0 < low[0, 1] < 1 / 40 < high[0, 1] < 1
    # Two stays and no move out: the likelihood falls as (1 - p)^2.
    assert_allclose([low[1, 0], high[1, 0]], [0, 1 - np.exp(-(1.96**2) / 4)], atol=2e-3)
    assert result.interval(lambda m: m.emissions.variances[1], 0.999)[0] > 0
    with pytest.raises(ValueError, match="level"):
        result.interval(lambda m: 0, 95)


def test_the_summary_has_names_errors_stays_and_shares():
    data = pd.DataFrame(
        {
            "claims": np.random.default_rng(0).poisson(np.exp(X / 2)),
            "size": X,
            "age": np.cos(np.arange(500)),
        }
    )
    template = hmmc.Independent({"claims": hmmc.GLM(hmmc.Poisson()), "size": Gaussian()})
    first = fit(data, template, 2, inputs=["age"], seed=0).model.replace(states=["calm", "wild"])
    result = fit(data, first, inputs=["age"])
    rows = {line.split("  ")[1]: line for line in result.summary().splitlines() if line[:2] == "  "}
    error = result.standard_errors()["emissions.claims.coefficients"][1, 0]
    assert f"({error:.4f})" in rows["claims.coefficients[age]"]
    assert {"mean stay", "stationary", "size.means", "wild"} <= rows.keys()
    assert "brackets" not in result.summary(errors=False)


@pytest.mark.parametrize("kind", ["transitions", "stationary", "mean"])
def test_the_covariate_plot_draws_the_model_within_its_band(kind):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    inputs = pd.DataFrame({"u": np.cos(np.arange(500)), "day": list("abcde") * 100})
    result = fit(
        X,
        hmmc.Regression(),
        2,
        inputs=inputs,
        transitions=hmmc.LogitTransitions(),
        restarts=2,
        seed=0,
    )
    grid = pd.DataFrame({"u": np.linspace(-1, 1, 5), "day": "b"})
    ax = hmmc.plot.covariate(
        result, "u", grid.u, kind=kind, others={"day": "b"}, ax=figure.subplots()
    )
    moves = result.model.transitions.at(grid)
    expected = {
        "transitions": moves[:, 0, 1],
        "stationary": moves[:, 1, 0] / (moves[:, 0, 1] + moves[:, 1, 0]),
        "mean": result.model.emissions.mean_at(grid)[:, 0],
    }[kind]
    assert_allclose(ax.lines[0].get_ydata(), expected)
    assert ax.collections[0].get_paths()[0].contains_point((0, expected[2]))


def test_arviz_runs_loo_on_the_draws():
    arviz = pytest.importorskip("arviz")
    lengths = [20] * 25
    draws = hmmc.bayes.gibbs(X, TRUTH, lengths=lengths, draws=150, warmup=20, chains=2, seed=0)
    assert_allclose(
        draws.log_likelihood[1, 7], draws.model(1, 7).log_likelihood(X, lengths=lengths)
    )
    assert 3 < arviz.loo(draws.to_arviz()).p < 12

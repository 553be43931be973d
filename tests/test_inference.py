"""Every algorithm against the reference, on every instruction set."""

import json
from pathlib import Path

import numpy as np
import pytest
from cases import KINDS, assert_close, check_against_reference, random_model, random_scores
from scipy import stats

import hmmc

HARD_CASES = json.loads((Path(__file__).parent / "hard-cases.json").read_text())


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 23])
@pytest.mark.parametrize("hard", [False, True])
def test_random_models(isa, n, hard):
    rng = np.random.default_rng([n, hard])
    for number, kind in enumerate(KINDS):
        model = random_model(rng, n, kind, hard, as_sparse=number % 3 == n % 3)
        longest = 20 if n < 9 else 7
        for lengths in ([1], [rng.integers(2, 2 * longest)], rng.integers(1, longest // 2, 9)):
            scores = [random_scores(rng, length, n, hard) for length in lengths]
            check_against_reference(model, scores, scores)


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("copies", [1, 11])
def test_hard_cases(isa, case, copies):
    x = np.array([value for value, repeats in case["runs"] for _ in range(repeats)], dtype=float)
    emissions = hmmc.Gaussian(case["means"], [1, 1]) if "means" in case else hmmc.LogScores()
    model = hmmc.HMM(case["start"], case["transitions"], emissions, end=case.get("end"))
    xs = [x] * copies
    assert_close(model.log_likelihood(xs), case["log_likelihood"], 1e-12)
    assert_close(model.viterbi(xs).log_prob, case["viterbi_log_prob"], 1e-12)
    assert_close(model.posterior(xs)[-1].sum(axis=0), case["occupancy"])
    assert_close(model.expected_counts(xs).occupancy / copies, case["occupancy"])


def test_weather():
    weather = hmmc.HMM(
        start=[0.6, 0.4],
        transitions=[[0.7, 0.3], [0.4, 0.6]],
        emissions=hmmc.Categorical([[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]], ["walk", "shop", "clean"]),
        states=["Rainy", "Sunny"],
    )
    path = weather.viterbi(["walk", "shop", "clean"])
    assert path.labels.tolist() == ["Sunny", "Rainy", "Rainy"]
    assert path.states.dtype == np.int8
    assert_close(path.log_prob, np.log(0.01344), 1e-15)
    assert_close(weather.log_likelihood(["walk", "shop", "clean"]), np.log(0.033612), 1e-15)


def test_casino(data_dir):
    rolls, _, published = np.loadtxt(data_dir / "casino.csv", str, delimiter=",", skiprows=1).T
    dice = hmmc.Categorical([[1 / 6] * 6, [0.1] * 5 + [0.5]], symbols="123456")
    casino = hmmc.HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], dice, states="FL")
    assert casino.viterbi("".join(rolls)).labels.tolist() == published.tolist()
    assert casino.log_likelihood("".join(rolls)) == pytest.approx(-516.927712, abs=1e-6)


def marginal_log_density(row, mean, covariance):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[seen][:, seen])


@pytest.mark.parametrize("n, n_features", [(2, 1), (3, 2), (9, 5), (4, 13)])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("lengths", [[37], [5, 1, 8, 8, 2, 6, 7, 7, 3]])
def test_gaussians_with_gaps(isa, n, n_features, full, lengths):
    rng = np.random.default_rng(n)
    roots = rng.normal(size=(n, n_features, n_features + 2))
    gaussian = hmmc.Gaussian(
        rng.normal(size=(n, n_features)), None, roots @ roots.transpose(0, 2, 1)
    )
    gaussian = gaussian if full else gaussian.replace(variances=gaussian.variances)
    model = random_model(rng, n, "sticky").replace(emissions=gaussian)
    xs = [model.sample(length, seed=rng)[0] for length in lengths]
    xs[0][rng.random(xs[0].shape) < 0.3] = np.nan
    xs[0][2] = np.nan
    states = list(zip(gaussian.means, gaussian.covariances, strict=True))
    scores = [[[marginal_log_density(row, *state) for state in states] for row in x] for x in xs]
    check_against_reference(model, xs, scores)


@pytest.mark.parametrize("n, n_symbols", [(2, 2), (3, 7), (4, 8), (11, 300)])
@pytest.mark.parametrize("lengths", [[41], [5, 1, 8, 8, 2, 6, 7, 7, 3]])
def test_symbols_with_gaps_and_zeros(isa, n, n_symbols, lengths):
    rng = np.random.default_rng(n)
    probs = rng.random((n, n_symbols)) * rng.choice([0, 1e-290, 1, 1], (n, n_symbols))
    probs[:, 0] += 0.1
    probs /= probs.sum(axis=1, keepdims=True)
    model = random_model(rng, n, "zeros").replace(emissions=hmmc.Categorical(probs))
    codes = [rng.integers(n_symbols + 1, size=length) for length in lengths]
    with np.errstate(divide="ignore"):
        logs = np.log(np.vstack([probs.T, np.ones(n)]))
    xs = [np.where(own == n_symbols, np.nan, own) for own in codes]
    check_against_reference(model, xs, [logs[own] for own in codes])


def test_counts(isa):
    rng = np.random.default_rng(0)
    rates = np.array([[0.0, 3], [4, 900], [1500, 2000]])
    model = random_model(rng, 3, "mixing").replace(emissions=hmmc.Poisson(rates))
    x = model.sample(60, seed=1)[0].astype(float)
    x[rng.random(x.shape) < 0.1] = np.nan
    check_against_reference(
        model, [x], [np.nansum(stats.poisson.logpmf(x[:, None], rates), axis=2)]
    )

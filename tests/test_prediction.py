"""Forecasts and residuals, whatever the family. test_families.py has each family's own."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, random_transitions
from families import chain_of
from scipy import sparse, stats

import hmmc

GAUSSIAN = chain_of(hmmc.Gaussian([0, 3], [1, 4]))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.dok_matrix])
def test_a_forecast_is_the_prediction_over_missing_steps(kind):
    rng = np.random.default_rng(0)
    moves = kind(random_transitions(rng, 9, "zeros") * rng.random((9, 1)))
    emissions = hmmc.Gaussian(np.arange(9), np.ones(9))
    model = hmmc.HMM(np.ones(9), moves, emissions, end=np.eye(9)[0], normalized=False)
    xs = [rng.normal(4, 2, length) for length in (1, 30, 7)]
    expected = [model.predicted(np.append(x, [np.nan] * 5))[-5:] for x in xs]
    assert_close(model.forecast(xs[1], 5).probs, expected[1])
    many = model.forecast(xs, 5)
    assert_close(many.probs, expected)
    assert_close(many.quantile([0.1, 0.9])[1, 2], model.forecast(xs[2], 5).quantile(0.9))


def test_long_sequences_are_read_in_chunks(monkeypatch):
    x, lengths = GAUSSIAN.sample(500, seed=0)[0], [3, 300, 64, 133]
    whole = GAUSSIAN.forecast(x, 2, lengths=lengths).probs, GAUSSIAN.residuals(x, lengths=lengths)
    monkeypatch.setattr("hmmc.inference.chain.CHUNK_SCORES", 1)
    monkeypatch.setattr("hmmc.emissions.marginals.BLOCK", 14)
    assert_close(GAUSSIAN.forecast(x, 2, lengths=lengths).probs, whole[0])
    assert_close(GAUSSIAN.residuals(x, lengths=lengths), whole[1])


def test_a_long_sample_is_drawn_in_blocks(monkeypatch):
    whole = GAUSSIAN.sample(100, seed=0)
    monkeypatch.setattr("hmmc.models.parts.DRAWN_AT_ONCE", 7)
    assert_close(GAUSSIAN.sample(100, seed=0), whole)


def test_residuals_of_the_true_model_are_white_noise():
    residuals = GAUSSIAN.residuals(GAUSSIAN.sample(20_000, seed=0)[0])
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) < 0.02


def test_residuals_keep_the_form_of_a_table():
    frame = pd.DataFrame({"id": list("abab"), "y": [0.1, 3, np.nan, 2]}, index=[9, 8, 7, 6])
    found = GAUSSIAN.residuals(frame, groups="id")
    assert list(found.columns) == ["y"] and list(found.index) == [9, 8, 7, 6]
    assert_close(found.y[[8, 6]], GAUSSIAN.residuals([3, 2]))
    assert np.isnan(found.y[7])


def test_symbols_count_as_numbers_only_if_they_are():
    probs = [[0.2, 0.5, 0.3]]
    numbers = hmmc.HMM([1], [[1]], hmmc.Categorical(probs, [10, -1, 2])).forecast([2], 1)
    assert_close(numbers.mean, [2.1])
    assert numbers.quantile([0.5, 0.51, 0.8, 0.81]).ravel().tolist() == [-1, 2, 2, 10]
    letters = hmmc.HMM([1], [[1]], hmmc.Categorical(probs, "abc", missing="?"))
    assert np.isnan([letters.forecast("ab", 1).mean, letters.forecast("a", 1).quantile(0.5)]).all()
    assert_close(letters.residuals("ab?c"), stats.norm.ppf([0.1, 0.45, np.nan, 0.85]))


def test_means_of_angles_and_of_heavy_tails():
    even = [0.5, 0.5], np.full((2, 2), 0.5)
    angles = hmmc.HMM(*even, hmmc.VonMises([3, -3], [5, 5]))
    assert_close(abs(angles.forecast([0], 1).mean), [np.pi])
    heavy = hmmc.StudentT([2, 0], [1, 1], [3, 1])
    assert np.isnan(hmmc.HMM(*even, heavy).forecast([0], 1).mean).all()
    assert_close(hmmc.HMM([1, 0], np.eye(2), heavy).forecast([0], 1).mean, [2])


def test_a_quantile_lands_exactly_on_a_jump():
    def quantiles(family, levels):
        return hmmc.HMM([1], [[1]], family).forecast([0], 1).quantile(levels).ravel().tolist()

    assert quantiles(hmmc.Bernoulli([0.3]), [1e-300, 0.7, 0.700001]) == [0, 0, 1]
    assert quantiles(hmmc.Gamma([2], [1], [0.4]), [0.1, 0.39]) == [0, 0]
    assert_close(quantiles(hmmc.Gaussian([0], [1]), 1e-300), stats.norm.ppf(1e-300))


def test_bad_requests_are_refused():
    for horizon in (0, 10**12):
        with pytest.raises(ValueError, match="horizon must be"):
            GAUSSIAN.forecast([1], horizon)
    for q in (0, 1, np.nan, [0.5, 2]):
        with pytest.raises(ValueError, match=r"q\[.*but must be"):
            GAUSSIAN.forecast([1], 1).quantile(q)
    with pytest.raises(ValueError, match="step 1"):
        GAUSSIAN.residuals([1, np.inf])
    with pytest.raises(hmmc.ImpossibleSequenceError):
        chain_of(hmmc.Poisson([0, 0])).forecast([0, 1], 1)
    with pytest.raises(ValueError, match="no path goes on for 2"):
        hmmc.HMM([1, 0], [[0, 1], [0, 0]], GAUSSIAN.emissions, normalized=False).forecast([0], 2)
    with pytest.raises(NotImplementedError, match="LogScores has no cdf"):
        chain_of(hmmc.LogScores()).residuals([[0, 0]])

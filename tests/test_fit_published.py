"""Fits of real data from default settings, against published values."""

import gzip
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

import hmmc


@pytest.fixture(scope="module")
def earthquakes(data_dir):
    return pd.read_csv(data_dir / "earthquakes.csv")["count"]


@pytest.mark.parametrize(
    ("n_states", "start", "expected"),
    [
        (2, "free", -341.8787),
        (3, "free", -328.5275),
        (4, "free", -326.2850),
        (2, "stationary", -342.3183),
        (3, "stationary", -329.4603),
        (4, "stationary", -327.8316),
    ],
)
def test_earthquakes(earthquakes, n_states, start, expected):
    for seed in range(3):
        result = hmmc.fit(earthquakes, hmmc.Poisson(), n_states, seed=seed, start=start)
        assert result.log_likelihood == pytest.approx(expected, abs=1e-4)
        assert result.converged


def test_earthquake_parameters_and_criteria(earthquakes):
    rates = hmmc.fit(earthquakes, hmmc.Poisson(), 3, seed=0).model.emissions.rates
    assert rates == pytest.approx([13.134, 19.713, 29.710], abs=2e-3)
    chosen = hmmc.select_states(
        earthquakes, hmmc.Poisson(), range(1, 5), criterion="aic", start="stationary", seed=0
    )
    assert (chosen.best.aic, chosen.best.bic) == pytest.approx((676.9206, 700.976), abs=1e-3)
    assert chosen.best.model.start == pytest.approx(chosen.best.model.stationary())


def test_sp500(data_dir):
    returns = pd.read_csv(data_dir / "sp500_daily.csv")["return_pct"]
    result = hmmc.fit(returns, hmmc.Gaussian(), 2, seed=0, start="free", order_by="variance")
    assert result.log_likelihood == pytest.approx(-3492.9875, abs=1e-3)
    assert result.model.emissions.variances**0.5 == pytest.approx([0.6114, 1.3291], abs=1e-3)


@pytest.mark.parametrize("transitions", [None, "left-right"])
def test_japanese_vowels(data_dir, transitions):
    train, test = (pd.read_csv(data_dir / f"japanese_vowels_{p}.csv") for p in ("train", "test"))
    scores = []
    for _, own in train.groupby("speaker"):
        frames = own.drop(columns="speaker")
        options = {"groups": "utterance", "transitions": transitions, "seed": 0}
        model = hmmc.fit(frames, hmmc.Gaussian(), 3, **options).model
        scores.append(model.log_likelihood(test.drop(columns="speaker"), groups="utterance"))
    speakers = test.groupby("utterance", sort=False)["speaker"].first()
    assert (np.argmax(scores, axis=0) + 1 == speakers).sum() >= 360


def read_sentences(lines):
    blocks = (list(block) for is_word, block in groupby(lines.split("\n"), bool) if is_word)
    columns = [list(zip(*(line.split("\t") for line in block), strict=True)) for block in blocks]
    return [list(sentence[0]) for sentence in columns], [list(sentence[1]) for sentence in columns]


def test_tagger(data_dir):
    packed = (data_dir / "text" / "ewt_train.tsv.gz").read_bytes()
    words, tags = read_sentences(gzip.decompress(packed).decode())
    model = hmmc.fit(words, hmmc.Categorical(unknown="rare"), labels=tags).model
    words, tags = read_sentences((data_dir / "text" / "ewt_dev.tsv").read_text("utf-8"))
    found = np.concatenate(model.viterbi(words).labels)
    assert np.mean(found == np.concatenate(tags)) >= 0.915

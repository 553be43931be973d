"""The HTML that notebooks show, read back by a strict parser."""

from xml.etree import ElementTree

import numpy as np
import pytest
from saved_models import models
from scipy import sparse

import hmmc

MODELS = dict(models())


def parsed(shown):
    return ElementTree.fromstring(f"<html>{shown._repr_html_()}</html>")


def tables(shown):
    return [
        [[cell.text or "" for cell in row] for row in table.iter("tr")]
        for table in parsed(shown).iter("table")
    ]


def test_a_model_shows_its_parameters():
    emissions = hmmc.Gaussian([-1, 2], [3, 4])
    model = hmmc.HMM([0.6, 0.4], [[0.7, 0.3], [0.1, 0.9]], emissions, states=["a", "b"])
    assert tables(model) == [
        [["state", "start", "means", "variances"], ["a", "0.6", "-1", "3"], ["b", "0.4", "2", "4"]],
        [["transitions", "a", "b"], ["a", "0.7", "0.3"], ["b", "0.1", "0.9"]],
    ]


def test_names_stay_text():
    state, symbol, column = "<script>alert(1)</script>", "</th>&amp;", "<img src=x>"
    parts = {column: hmmc.Categorical([[1]], [symbol]), "<b>": hmmc.Poisson([1])}
    vectors, moves, probs = tables(hmmc.HMM([1], [[1]], hmmc.Independent(parts), states=[state]))
    assert vectors[0] == ["state", "start", "<b>.rates"]
    assert moves == [["transitions", state], [state, "1"]]
    assert probs[0] == [f"emissions.{column}.probs", symbol]


def test_large_models_stay_small():
    n = 200_000
    chain = hmmc.HMM(np.full(n, 1 / n), sparse.eye_array(n), hmmc.LogScores())
    assert tables(chain)[1][0][0] == "transitions (200,000 x 200,000, 200,000 stored)"
    wordy = hmmc.HMM([1], [[1]], hmmc.Categorical(np.full((1, n), 1 / n)), states=["x" * n])
    wide = hmmc.HMM([1], [[1]], hmmc.Independent([hmmc.Poisson([1])] * 1000))
    assert "986 more parameter(s)" in wide._repr_html_()
    assert all(len(model._repr_html_()) < 5000 for model in (chain, wordy, wide))


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_gives_even_tables(name):
    found = tables(MODELS[name])
    assert found
    assert all(len(set(map(len, table))) == 1 for table in found)


def test_a_fit_shows_its_scores_and_model():
    result = hmmc.fit([1, 2, 6], hmmc.Poisson(), n_states=1)
    (heads, values), *rest = tables(result)
    facts = dict(zip(heads, values, strict=True))
    assert (facts["steps"], facts["parameters"], facts["converged"]) == ("3", "1", "yes")
    assert float(facts["log likelihood"]) == pytest.approx(9 * np.log(3) - 9 - np.log(1440), 1e-4)
    assert rest == tables(result.model)

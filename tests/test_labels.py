"""The forms that `labels=` takes at inference. test_every_kind.py checks the answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import assert_close
from kinds import GAUSSIAN, MATRIX, START, hmm

import hmmc

MODEL = hmm(MATRIX).replace(states=["a", "b", "c"])
X = np.array([0.1, 2.9, 3.2, 6.5])
LABELS = ["a", {"a", "c"}, None, "b"]


def masked(allowed):
    scores = np.where(allowed, GAUSSIAN.log_density(X), -np.inf)
    return MODEL.replace(emissions=hmmc.LogScores()).log_likelihood(scores)


def test_every_form_is_the_same_mask():
    expected = masked([[1, 0, 0], [1, 0, 1], [1, 1, 1], [0, 1, 0]])
    frame = pd.DataFrame({"x": X, "known": LABELS})
    listed = pl.DataFrame({"x": X, "known": [["a"], ["a", "c"], None, ["b"]]})
    found = [
        MODEL.log_likelihood(X, labels=LABELS),
        MODEL.log_likelihood(X, labels=[{0}, frozenset([2, 0]), np.nan, 1]),
        MODEL.log_likelihood(frame, labels="known"),
        MODEL.log_likelihood(listed, labels="known"),
        *MODEL.log_likelihood([X, X], labels=[LABELS, LABELS]),
        *MODEL.log_likelihood(frame.loc[frame.index.repeat(2)], labels="known", groups=[0, 1] * 4),
    ]
    assert_close(found, expected)
    hidden = np.ma.masked_equal([0, 9, 9, 1], 9)
    expected = masked([[1, 0, 0], [1, 1, 1], [1, 1, 1], [0, 1, 0]])
    assert_close(MODEL.log_likelihood([X, X], labels=[hidden, hidden]), expected)


def test_a_set_for_each_of_many_sequences_of_one_step():
    found = MODEL.log_likelihood(X[:2], lengths=[1, 1], labels=[{"a"}, {"b", "c"}])
    weights = START * np.exp(GAUSSIAN.log_density(X[:2]))
    assert_close(found, np.log([weights[0, 0], weights[1, 1:].sum()]))


def test_states_that_share_a_column_of_scores():
    model, scores = hmm(MATRIX).replace(emissions=hmmc.LogScores([0, 1, 1])), np.zeros((2, 2))
    assert_close(model.log_likelihood(scores, labels=[None, 2]), np.log(START @ MATRIX[:, 2]))
    assert_close(model.expected_counts(scores, labels=[1, 2]).occupancy, [0, 1, 1])


def test_a_fit_with_sets():
    x, states = MODEL.sample(300, seed=0)
    labels = [{"a", "b"} if state < 2 else "c" for state in states]
    result = hmmc.fit(x, MODEL, labels=labels, start="free")
    assert_close(result.history[-1], result.model.log_likelihood(x, labels=labels))
    assert_close(result.model.emissions.means[2], x[states == 2].mean())


def test_labels_that_no_path_has():
    model = hmm(np.eye(3))
    assert model.log_likelihood(X, labels=[0, 0, 1, 1]) == -np.inf
    for labels in ([0, 0, 1, 1], [0, None, {1, 2}, None]):
        with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
            model.expected_counts(X, labels=labels)
        assert raised.value.step == 2


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", {"b", "z"}, "a", "a"], r"'z' \(row 1\) is not one of the 3 states"),
        (["a", "a", set(), "a"], "row 2 is a set with no state"),
        (["a"], "needs one for each of 4 steps"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        MODEL.posterior(X, labels=labels)

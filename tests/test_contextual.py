import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmc

PROBS = np.random.default_rng(0).dirichlet([0.7] * 3, (2, 3, 3))
FAMILY = hmmc.ContextCategorical(PROBS, "ACG", missing="N")
MODEL = hmmc.HMM([0.4, 0.6], [[0.98, 0.02], [0.03, 0.97]], FAMILY)
PLAIN = MODEL.replace(emissions=hmmc.LogScores())
TEXT = "ACGGNACCANNGAGC"


def scores_of(text):
    rows = []
    for t, letter in enumerate(text):
        known = text[: t + 1].split("N")[-1][-3:]
        probs = PROBS[(..., *map("ACG".index, known))].reshape(2, -1).mean(axis=1)
        rows.append([0, 0] if letter == "N" else np.log(probs))
    return np.array(rows)


def test_scores_follow_the_definition():
    assert_allclose(MODEL.posterior(TEXT), PLAIN.posterior(scores_of(TEXT)))
    assert_allclose(FAMILY.log_density([0, 1, 2, 2]), scores_of("ACGG"))
    expected = PLAIN.log_likelihood([scores_of(part) for part in (TEXT[:1], TEXT[1:7], TEXT[7:])])
    assert_allclose(MODEL.log_likelihood(TEXT, lengths=[1, 6, 8]), expected)
    with pytest.raises(ValueError, match="step 2: 'T' is not one of"):
        MODEL.viterbi("ACTG")


def test_online_keeps_the_context_through_refusals_and_pickling():
    live = hmmc.OnlineFilter(MODEL)
    for _ in range(2):
        live.reset()
        live.extend(TEXT[:3])
        for letter in TEXT[3:]:
            with pytest.raises(ValueError, match="not one of"):
                live.extend("AT")
            live = pickle.loads(pickle.dumps(live)).with_model(MODEL)
            live.update(None if letter == "N" else letter)
        assert_allclose(live.log_likelihood, MODEL.log_likelihood(TEXT))
    bank, decoder, settled = hmmc.FilterBank(MODEL, 2), hmmc.OnlineViterbi(MODEL), []
    for letter in TEXT:
        bank.update([letter, "A"])
        bank.update(["C"], streams=[1])
        settled.append(decoder.update(letter))
    assert_allclose(bank.log_likelihood, [MODEL.log_likelihood(x) for x in (TEXT, "AC" * 15)])
    assert_array_equal(np.concatenate([*settled, decoder.finish()]), MODEL.viterbi(TEXT).states)


def test_a_fit_finds_the_tables_that_were_sampled():
    x, states = MODEL.sample(20_000, seed=0)
    template = hmmc.ContextCategorical(order=2)
    assert np.abs(hmmc.fit(x, template, labels=states).model.emissions.probs - PROBS).mean() < 0.02
    options = {"lengths": [2] * 500 + [19_000]}
    result = hmmc.fit(x, template, 2, seed=0, **options)
    assert result.log_likelihood > MODEL.log_likelihood(x, **options).sum()
    assert result.converged and result.n_parameters == 1 + 2 + 36 and result.summary()

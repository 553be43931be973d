"""Counting along known states agrees with a search that the labels confine to one path."""

import numpy as np
import pytest
from cases import assert_close

import hmmc

LENGTHS, WEIGHTS = [1, 130, 69], [0.5, 3, 0]
FAMILIES = [
    hmmc.Gaussian([[0, 1], [2, 2], [4, 1]], covariances=np.tile([[1, 0.3], [0.3, 1]], (3, 1, 1))),
    hmmc.Categorical([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8], [0.3, 0.6, 0.1]], symbols="abc"),
    hmmc.Independent([hmmc.Poisson([1, 3, 9]), hmmc.Exponential([1, 2, 3])]),
]


@pytest.mark.parametrize("how", [{}, {"weights": WEIGHTS}, {"method": "viterbi"}])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_along_a_path_is_that_of_the_search(monkeypatch, family, is_sparse, how):
    moves = hmmc.banded(3, {0: 4, 1: 1}, wrap=True)
    model = hmmc.HMM([0.2, 0.3, 0.5], moves if is_sparse else moves.toarray(), family)
    x, states = model.sample(200, seed=0)
    options = {"lengths": LENGTHS, "max_iter": 2, "tol": 0, "pseudocount": 0.1, **how}
    options["labels"] = None if "method" in how else states
    monkeypatch.setattr("hmmc.inference.known.BLOCK", 1)
    found = hmmc.fit(x, model, **options)
    monkeypatch.setattr("hmmc.inference.chain.Chain._known_path", lambda chain, sequences: None)
    expected = hmmc.fit(x, model, **options)
    assert_close(found.history, expected.history)
    assert_close(found.model.start, expected.model.start)
    assert_close(found.model.posterior(x), expected.model.posterior(x))


def test_labels_that_the_model_forbids_name_their_step():
    model = hmmc.HMM([1, 0], hmmc.left_to_right(2), hmmc.Poisson([1, 5]))
    with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
        hmmc.fit([1, 5, 5, 1], model, labels=[0, 1, 1, 0])
    assert raised.value.step == 3


class Shifted(hmmc.Emissions):
    n_states = 3

    def log_density(self, x):
        return -0.5 * ((x[:, None] - np.arange(3)) ** 2 + np.log(2 * np.pi))


@pytest.mark.parametrize("durations", [None, [[0.2, 0.3, 0.5]] * 3])
def test_a_family_in_numpy_crosses_chunks(monkeypatch, durations):
    parts = [0.2, 0.3, 0.5], (1 - np.eye(3)) / 2, hmmc.Gaussian([0, 1, 2], [0.01] * 3)
    model = hmmc.HSMM(*parts, durations) if durations else hmmc.HMM(*parts, end=[0.5, 0.6, 0.7])
    x = 5 * model.sample(300, seed=0)[0] - 4
    x[7] = np.nan
    monkeypatch.setattr("hmmc.inference.chain.CHUNK_SCORES", 1)
    monkeypatch.setattr("hmmc.inference.numpy_families.BLOCK_SCORES", 1)
    unit = model.replace(emissions=hmmc.Gaussian([0, 1, 2], [1] * 3))
    models = model.replace(emissions=Shifted()), unit
    assert_close(*(each.best_paths(x, 2)[1].log_prob for each in models))
    for lengths in (None, [30, 270]):
        for method in ("posterior_decode", "viterbi"):
            found, expected = (getattr(each, method)(x, lengths=lengths) for each in models)
            assert np.array_equal(found.states, expected.states)
            assert_close(found.log_prob, expected.log_prob)
        assert_close(*(each.posterior(x, lengths=lengths) for each in models))
        assert_close(*(each.expected_counts(x, lengths=lengths).transitions for each in models))

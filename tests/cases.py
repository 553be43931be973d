"""Random chains and scores, mild and hard, and the comparison of a model with the reference."""

import numpy as np
import pytest
from scipy import sparse

import hmmc
from hmmc import reference


def normalise(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def random_transitions(rng, n, kind):
    weights = rng.random((n, n)) ** 3 + 1e-3
    rows, columns = np.indices((n, n))
    if kind == "sticky":
        weights += 4 * n * np.eye(n)
    elif kind == "tiny":
        weights *= 10.0 ** -rng.choice([0, 0, 20, 200, 310], (n, n))
        weights[np.arange(n), rng.permutation(n)] = 1
    elif kind == "zeros":
        weights *= rng.random((n, n)) < 0.5
        weights[np.arange(n), rng.integers(n, size=n)] = 1
    elif kind == "scattered":
        weights *= rng.random((n, n)) < 1.5 / n
        weights[np.arange(n), rng.integers(n, size=n)] = 1
    elif kind == "left-right":
        weights *= (columns >= rows) & (columns <= rows + 1)
    elif kind == "ring":
        weights *= ((columns - rows) % n <= 1) | ((rows - columns) % n == 1)
    elif kind == "cycle":
        weights = np.roll(np.eye(n), 1, axis=1)
    elif kind == "identity":
        weights = np.eye(n)
    elif kind == "slow":
        weights = np.eye(n) + 1e-5 * normalise(weights)
    else:
        assert kind == "mixing"
    return normalise(weights)


KINDS = (
    "mixing",
    "sticky",
    "tiny",
    "zeros",
    "scattered",
    "left-right",
    "ring",
    "cycle",
    "identity",
    "slow",
)


def random_scores(rng, n_steps, n, hard):
    scores = rng.normal(size=(n_steps, n))
    if hard:
        scores *= rng.choice([1, 1, 30, 400], (n_steps, 1))
        scores[rng.random(scores.shape) < 0.3 / n_steps] = -np.inf
    return scores


def random_model(rng, n, kind, hard=False, as_sparse=False):
    start, end = rng.random(n) + 0.01, None
    if hard:
        start *= rng.choice([0, 1e-300, 1, 1], n)
        start[rng.integers(n)] = 1
        end = rng.choice([0, 1e-250, 0.5, 1, 1], n) if rng.random() < 0.5 else None
    transitions = random_transitions(rng, n, kind)
    transitions = sparse.csr_array(transitions) if as_sparse else transitions
    return hmmc.HMM(normalise(start), transitions, hmmc.LogScores(), end=end)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def arguments(model, scores):
    end = None if model.end is None else model.end.tolist()
    return model.start.tolist(), dense(model.transitions).tolist(), np.asarray(scores).tolist(), end


def assert_close(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def check_against_reference(model, xs, scores):
    """Every method on the sequences `xs`, as one batch. `scores` are their log densities."""
    given = [arguments(model, own) for own in scores]
    likelihoods = np.array([reference.log_likelihood(*own) for own in given])
    assert_close(model.log_likelihood(xs), likelihoods)
    if np.isinf(likelihoods).any():
        for method in (model.posterior, model.viterbi, model.expected_counts):
            with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
                method(xs)
            assert raised.value.sequence == np.argmax(np.isinf(likelihoods))
        possible = np.flatnonzero(np.isfinite(likelihoods))
        if not len(possible):
            return
        xs, given = [xs[k] for k in possible], [given[k] for k in possible]

    for name in ("predicted", "filter", "posterior"):
        for found, own in zip(getattr(model, name)(xs), given, strict=True):
            assert_close(found, getattr(reference, name)(*own))
    best, marginal = model.viterbi(xs), model.posterior_decode(xs)
    for k, own in enumerate(given):
        path, log_prob = reference.viterbi(*own)
        assert best.states[k].tolist() == path
        assert_close(best.log_prob[k], log_prob, 1e-12)
        expected = reference.path_log_prob(*own[:3], marginal.states[k].tolist(), own[3])
        assert_close(marginal.log_prob[k], expected, 1e-12)
    counts, parts = model.expected_counts(xs), [reference.expected_counts(*own) for own in given]
    for name in counts._fields:
        assert_close(dense(getattr(counts, name)), sum(np.array(getattr(p, name)) for p in parts))

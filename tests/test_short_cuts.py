"""The quick ways through the kernels, at the edges of where they apply."""

import numpy as np
import pytest
from cases import assert_close, check_against_reference, normalise

import hmmc


def best_path(model, scores):
    """Viterbi in integers, so that every tie is exact."""
    start, moves = (
        np.rint(np.log(w) * 2**32).astype(int) for w in (model.start, model.transitions)
    )
    scores = np.rint((scores - scores.max(axis=1, keepdims=True)) * 2**32).astype(int)
    best, pointers = start + scores[0], []
    for row in scores[1:]:
        offers = best[:, None] + moves
        pointers.append(offers.argmax(axis=0))
        best = offers.max(axis=0) + row
    path = [best.argmax()]
    for sources in reversed(pointers):
        path.append(sources[path[-1]])
    return np.array(path[::-1])


@pytest.mark.parametrize("n", [2, 3, 8, 9, 17, 64, 65])
@pytest.mark.parametrize("lengths", [[130], [70, 3, 1, 9, 20, 12, 9, 9, 11]])
def test_ties_and_outliers_in_chains_with_no_zeros(isa, n, lengths):
    rng = np.random.default_rng(n)
    weights = rng.choice([1.0, 0.5, 1e-300], (n, n), p=[0.45, 0.45, 0.1]) + 3 * np.eye(n)
    model = hmmc.HMM(np.ones(n), weights, hmmc.LogScores(), normalized=False)
    for outlier in [0, *2.0 ** np.arange(11, 22) * rng.choice([1, -1], 11)]:
        xs = [rng.integers(-2, 1, (length, n)).astype(float) for length in lengths]
        xs[0][rng.integers(len(xs[0]), size=2)] += outlier * rng.choice([0.75, 0.875, 1.125])
        found = model.viterbi(xs)
        for x, states, log_prob in zip(xs, found.states, found.log_prob, strict=True):
            path = best_path(model, x)
            assert states.tolist() == path.tolist()
            terms = x[np.arange(len(x)), path].sum() + np.log(weights[path[:-1], path[1:]]).sum()
            assert_close(log_prob, terms, 1e-12)


@pytest.mark.parametrize("n", [2, 9])
@pytest.mark.parametrize("weakest", [1e-5, 1e-29, 1e-31])
@pytest.mark.parametrize("start", [1e-80, 1e-310])
def test_weak_moves_that_the_data_forces(isa, n, weakest, start):
    rng = np.random.default_rng(n)
    first = normalise(np.array([1] + [start] * (n - 1), float))
    model = hmmc.HMM(first, normalise(np.eye(n) + weakest), hmmc.LogScores())
    xs = [rng.choice([0, -300, -720, -2000.0], (rng.integers(1, 20), n)) for _ in range(5)]
    xs = [x + rng.random(x.shape) for x in xs]
    check_against_reference(model, xs, xs)


@pytest.mark.parametrize("n_symbols", [4, 40])
@pytest.mark.parametrize("offset", [0, 1, 2**32, 2**62, -(2**63) + 40])
@pytest.mark.parametrize("sign", [1, -1])
def test_integers_that_are_no_symbol(isa, n_symbols, offset, sign):
    model = hmmc.HMM(
        [1, 0], np.full((2, 2), 0.5), hmmc.Categorical(normalise(np.ones((2, n_symbols))))
    )
    x = np.zeros(9 * 30, np.int64)
    x[4 * 30 + 7] = n_symbols + offset if sign > 0 else -1 - abs(offset)
    for call in (model.log_likelihood, model.viterbi, model.expected_counts):
        with pytest.raises(ValueError, match="step 7 of sequence 4"):
            call(x, lengths=[30] * 9)


@pytest.mark.parametrize("n, width", [(2, 1), (3, 2), (5, 7), (6, 8), (7, 11), (13, 19), (29, 3)])
@pytest.mark.parametrize("lengths", [[150], [75] * 8 + [3]])
def test_blocks_of_counts_and_moments(isa, n, width, lengths):
    rng = np.random.default_rng(n)
    x, means = rng.normal(size=(sum(lengths), width)), rng.normal(0, 0.3, (n, width))
    chain = normalise(rng.random(n)), normalise(rng.random((n, n)))
    options = {"lengths": lengths, "max_iter": 1, "accelerate": False}
    model = hmmc.HMM(*chain, hmmc.Gaussian(means, np.ones((n, width))))
    weights, filtered = model.posterior(x, lengths=lengths), model.filter(x, lengths=lengths)
    ratios = weights / model.predicted(x, lengths=lengths)
    ratios[np.cumsum(lengths) - lengths] = 0
    moves = model.transitions * (filtered[:-1].T @ ratios[1:])
    covariances = np.array([np.atleast_2d(np.cov(x.T, aweights=w, ddof=0)) for w in weights.T])

    fitted = hmmc.fit(x, model, **options).model
    assert_close(fitted.transitions, normalise(moves))
    assert_close(fitted.emissions.means, normalise(weights.T) @ x)
    assert_close(fitted.emissions.variances, covariances.diagonal(0, 1, 2))
    full = model.replace(emissions=hmmc.Gaussian(means, covariances=model.emissions.covariances))
    assert_close(hmmc.fit(x, full, **options).model.emissions.covariances, covariances)

"""Sequences long enough to be cut into pieces, checkpointed and shared between threads."""

import numpy as np
import pytest
from cases import KINDS, assert_close, dense, random_model, random_scores
from scipy.special import logsumexp

import hmmc


def log_space_answers(model, scores):
    """The textbook recursions in NumPy, which is quick enough for thousands of steps."""
    with np.errstate(divide="ignore"):
        start, moves = np.log(model.start), np.log(dense(model.transitions))
    alpha, beta, best = np.empty_like(scores), np.zeros_like(scores), np.empty_like(scores)
    predicted, reached, shares = start, start, []
    for t, row in enumerate(scores):
        shares.append(np.logaddexp.reduce(predicted + row))
        alpha[t] = predicted + row - shares[-1]
        predicted = np.logaddexp.reduce(alpha[t][:, None] + moves)
        best[t] = reached + row
        reached = (best[t][:, None] + moves).max(axis=0)
    for t in range(len(scores) - 1, 0, -1):
        beta[t - 1] = np.logaddexp.reduce(moves + (scores[t] + beta[t] - shares[t]), axis=1)
    pairs = alpha[:-1, :, None] + moves + (scores + beta)[1:, None, :]
    pairs -= logsumexp(pairs, axis=(1, 2), keepdims=True)
    posterior = np.exp(alpha + beta - logsumexp(alpha + beta, axis=1, keepdims=True))
    return np.sum(shares), np.exp(alpha), posterior, np.exp(pairs).sum(axis=0), best[-1].max()


def path_score(model, scores, path):
    moves = dense(model.transitions)[path[:-1], path[1:]]
    emitted = scores[np.arange(len(path)), path]
    return np.log(model.start[path[0]]) + np.log(moves).sum() + emitted.sum()


def check_long(model, scores, isas):
    likelihood, filtered, posterior, moves, best = log_space_answers(model, scores)
    paths = []
    for _ in isas():
        model = model.replace()
        assert_close(model.log_likelihood(scores), likelihood, 1e-12)
        assert_close(model.filter(scores), filtered, 1e-9)
        assert_close(model.posterior(scores), posterior, 1e-9)
        counts = model.expected_counts(scores)
        assert_close(dense(counts.transitions), moves, 1e-9)
        assert_close(counts.occupancy, posterior.sum(axis=0), 1e-9)
        assert_close(counts.start, posterior[0], 1e-9)
        path = model.viterbi(scores)
        assert_close(path.log_prob, best, 1e-11)
        assert_close(path_score(model, scores, path.states), path.log_prob, 1e-12)
        paths.append(path.states)
    assert all(np.array_equal(path, paths[0]) for path in paths)


@pytest.mark.parametrize("n", [2, 5, 12])
@pytest.mark.parametrize("kind", KINDS)
def test_one_long_sequence(each_isa, n, kind):
    rng = np.random.default_rng(n)
    scores = random_scores(rng, 5003, n, hard=False)
    scores[rng.integers(len(scores), size=3)] *= 500
    check_long(random_model(rng, n, kind), scores, each_isa)


@pytest.mark.parametrize("n", [2, 9])
def test_a_chain_that_stops_forgetting_in_places(each_isa, n):
    """The trial finds a short margin, which the uninformative stretches then defeat."""
    rng = np.random.default_rng(n)
    scores = 6 * rng.normal(size=(20_000, n))
    for first in (2000, 8500, 15_000):
        scores[first : first + 2800] *= 1e-3
    check_long(random_model(rng, n, "slow"), scores, each_isa)


@pytest.mark.parametrize("kind", ["sticky", "left-right", "scattered"])
def test_chunks_threads_and_batches_change_nothing(isa, kind):
    rng = np.random.default_rng(0)
    model = random_model(rng, 40, kind, as_sparse=kind != "sticky")
    lengths = [60_000, 3, 700, 9000, *rng.integers(1, 40, 500)]
    x = rng.integers(-3, 0, (sum(lengths), 40)).astype(float)  # Whole numbers make ties.
    posterior = model.posterior(x, lengths=lengths, threads=1)
    path = model.viterbi(x, lengths=lengths, threads=1)
    counts = model.expected_counts(x, lengths=lengths, threads=1)

    assert np.array_equal(model.posterior(x, lengths=lengths, threads=3), posterior)
    assert np.array_equal(model.viterbi(x, lengths=lengths, threads=3).log_prob, path.log_prob)
    threaded = model.expected_counts(x, lengths=lengths, threads=3)
    assert np.array_equal(dense(threaded.transitions), dense(counts.transitions))
    assert threaded.log_likelihood == counts.log_likelihood

    chunks = list(model.posterior_chunks(x, 500, lengths=lengths))
    assert max(map(len, chunks)) == 500
    assert_close(np.concatenate(chunks), posterior)
    assert_close(counts.occupancy, posterior.sum(axis=0))
    alone = [model.viterbi(part).states for part in np.split(x, np.cumsum(lengths)[:-1])]
    assert np.array_equal(np.concatenate(alone), path.states)


@pytest.mark.parametrize("step", [0, 777, 30_001, 49_999])
def test_the_first_impossible_step_is_found(isa, step):
    rng = np.random.default_rng(0)
    model = random_model(rng, 3, "mixing")
    x = rng.normal(size=(50_005, 3))
    x[[5 + step, -1]] = -np.inf
    assert np.isfinite(model.log_likelihood(x, lengths=[5, 50_000])).tolist() == [True, False]
    for method in (model.filter, model.posterior, model.viterbi, model.expected_counts):
        with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
            method(x, lengths=[5, 50_000])
        assert (raised.value.sequence, raised.value.step) == (1, step)

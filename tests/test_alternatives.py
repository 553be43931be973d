"""`best_paths`, `sample_paths` and `sample`, against the list of all paths."""

import itertools

import numpy as np
import pytest
from cases import KINDS, arguments, assert_close, dense, random_model, random_scores
from scipy import sparse, stats
from scipy.special import softmax
from test_inference import HARD_CASES

import hmmc
from hmmc import reference


def log_weights(model, scores, paths):
    with np.errstate(divide="ignore"):
        start, moves = np.log(model.start), np.log(dense(model.transitions))
        end = np.zeros(model.n_states) if model.end is None else np.log(model.end)
    emitted = scores[np.arange(len(scores)), paths].sum(axis=1)
    moved = moves[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return start[paths[:, 0]] + moved + emitted + end[paths[:, -1]]


def all_paths(model, scores):
    """Every path and its log weight, in ascending order when read from the end."""
    paths = np.array(list(itertools.product(range(model.n_states), repeat=len(scores))))[:, ::-1]
    return paths, log_weights(model, scores, paths)


def assert_drawn_from(draws, model, scores):
    weights = all_paths(model, scores)[1]
    numbers = draws.astype(int) @ model.n_states ** np.arange(len(scores))
    counts, probs = np.bincount(numbers, minlength=len(weights)), softmax(weights)
    assert_counts_fit(counts, len(draws), probs)


def assert_counts_fit(counts, n, probs):
    """Neither tail of any count's binomial distribution is implausibly small."""
    probs = np.clip(probs, 0, 1)
    assert stats.binom.cdf(counts, n, probs).min() > 1e-9
    assert stats.binom.sf(counts - 1, n, probs).min() > 1e-9


def small_cases(n, length, hard):
    rng = np.random.default_rng([n, hard])
    for number, kind in enumerate(KINDS):
        model = random_model(rng, n, kind, hard, as_sparse=number % 2)
        scores = random_scores(rng, length, n, hard)
        if np.isfinite(model.log_likelihood(scores)):
            yield model, scores


SIZES = [(1, 3), (2, 7), (3, 5), (5, 1), (8, 3), (11, 3), (19, 2)]


@pytest.mark.parametrize("n, length", SIZES)
@pytest.mark.parametrize("hard", [False, True])
def test_best_paths_are_the_head_of_the_sorted_list(isa, n, length, hard):
    for model, scores in small_cases(n, length, hard):
        weights = np.sort(all_paths(model, scores)[1])[::-1]
        for k in (1, 2, 17, 10**9):
            found = model.best_paths(scores, k)
            paths = np.array([path.states for path in found])
            expected = weights[np.isfinite(weights)][:k]
            assert_close([path.log_prob for path in found], expected, 1e-9)
            assert_close(log_weights(model, scores, paths), expected, 1e-9)
            assert len(np.unique(paths, axis=0)) == len(paths)
            assert np.array_equal(paths[0], model.viterbi(scores).states)


@pytest.mark.parametrize("n, length, density", [(2, 9, 1), (3, 6, 0.8), (4, 5, 1), (14, 4, 0.1)])
def test_ties_go_to_the_lower_state_from_the_end(isa, n, length, density):
    rng = np.random.default_rng(n)
    for spread in (1, 2, 2, 3, 3):
        allowed = (rng.random((n, n)) < density) | np.eye(n, dtype=bool)
        model = hmmc.HMM(np.ones(n), allowed, hmmc.LogScores(), normalized=False)
        scores = rng.integers(spread, size=(length, n)).astype(float)
        paths, weights = all_paths(model, scores)
        ranked = paths[np.argsort(-weights, kind="stable")][: np.isfinite(weights).sum()]
        for k in (3, 10, 50, 300):
            assert np.array_equal([path.states for path in model.best_paths(scores, k)], ranked[:k])


def best_scores(model, scores, k):
    """The textbook list Viterbi recursion, which keeps k scores for each state."""
    with np.errstate(divide="ignore"):
        moves = np.log(dense(model.transitions))
    best = np.full((k, model.n_states), -np.inf)
    best[-1] = np.log(model.start) + scores[0]
    for row in scores[1:]:
        best = np.sort((best[:, :, None] + moves).reshape(-1, len(row)), axis=0)[-k:] + row
    return np.sort(best, axis=None)[::-1][:k]


@pytest.mark.parametrize("n, kind", [(3, "sticky"), (12, "mixing"), (20, "left-right")])
def test_best_paths_of_a_long_sequence(each_isa, n, kind):
    rng = np.random.default_rng(n)
    model, scores = random_model(rng, n, kind), rng.normal(size=(2000, n))
    expected = best_scores(model, scores, 12)
    for _ in each_isa():
        found = model.replace().best_paths(scores, 12)
        paths = np.array([path.states for path in found])
        assert_close([path.log_prob for path in found], expected, 1e-12)
        assert_close(log_weights(model, scores, paths), expected, 1e-12)
        assert len(np.unique(paths, axis=0)) == 12


def test_checkpoints_change_no_path(isa):
    """Unreachable states fill the window, so that the larger model needs several."""
    rng = np.random.default_rng(0)
    small, scores = random_model(rng, 4, "sticky"), rng.normal(size=(1500, 4))
    large = hmmc.HMM(
        np.pad(small.start, (0, 3996)),
        sparse.block_diag([small.transitions, sparse.eye(3996)]),
        hmmc.LogScores(np.arange(4000) % 4),
    )
    for ours, theirs in zip(large.best_paths(scores, 9), small.best_paths(scores, 9), strict=True):
        assert np.array_equal(ours.states, theirs.states)
        assert_close(ours.log_prob, theirs.log_prob)
    for n in (1, 10):
        draws = large.sample_paths(scores, n, seed=1)
        assert draws.dtype == np.int16
        assert np.array_equal(draws, small.sample_paths(scores, n, seed=1))


@pytest.mark.parametrize("n, length", SIZES)
@pytest.mark.parametrize("hard", [False, True])
def test_draws_follow_the_posterior_over_paths(isa, n, length, hard):
    for model, scores in small_cases(n, length, hard):
        assert_drawn_from(model.sample_paths(scores, 20_001, seed=0), model, scores)
        copies = model.sample_paths(np.tile(scores, (2000, 1)), 2, lengths=[length] * 2000, seed=0)
        assert_drawn_from(copies.reshape(-1, length), model, scores)


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("padding", [0, 20])
def test_hard_cases(isa, case, padding):
    x = np.array([value for value, repeats in case["runs"] for _ in range(repeats)], dtype=float)
    scores = stats.norm.logpdf(x[:, None], case["means"]) if "means" in case else x
    model = hmmc.HMM(case["start"], case["transitions"], hmmc.LogScores(), end=case.get("end"))
    posterior = np.array(reference.posterior(*arguments(model, scores)))
    model = hmmc.HMM(
        np.pad(model.start, (0, padding)),
        sparse.block_diag([model.transitions, sparse.eye_array(padding)]),
        hmmc.LogScores(np.arange(2 + padding) % 2),
        end=None if model.end is None else np.pad(model.end, (0, padding)),
    )
    batched = np.concatenate(model.sample_paths([scores] * 300, 1, seed=0))
    for draws in (model.sample_paths(scores, 3000, seed=0), batched):
        assert_counts_fit(draws.sum(axis=0), len(draws), posterior[:, 1])
    best = model.best_paths(scores, 2)
    assert_close(best[0].log_prob, case["viterbi_log_prob"], 1e-12)
    assert_close(
        best[1].log_prob,
        log_weights(model, scores[:, model.emissions.columns], best[1].states[None])[0],
    )


@pytest.mark.parametrize("n", [2, 5, 12, 30])
@pytest.mark.parametrize("kind", ["sticky", "slow", "ring", "tiny", "left-right"])
def test_a_draw_does_not_depend_on_how_the_work_is_cut(isa, n, kind):
    """One draw of a long sequence runs in pieces; several run it whole."""
    rng = np.random.default_rng(n)
    model, scores = random_model(rng, n, kind), 5 * rng.normal(size=(24_000, n))
    scores[9000:12_000] *= 1e-3
    whole = model.sample_paths(scores, 2, seed=3)
    for threads in (1, 3):
        assert np.array_equal(model.sample_paths(scores, 1, seed=3, threads=threads), whole[:1])
    assert np.isfinite(log_weights(model, scores, whole)).all()


def test_draws_are_independent_across_steps_draws_and_calls():
    coin = hmmc.HMM([0.5, 0.5], np.full((2, 2), 0.5), hmmc.LogScores())
    rng, x = np.random.default_rng(0), np.zeros((50_000, 2))
    draws = np.concatenate([coin.sample_paths(x, 3, seed=seed) for seed in (rng, rng, 1, 2)])
    shifted = np.concatenate([draws[:, lag : lag - 3] for lag in range(3)])
    assert np.abs(np.corrcoef(shifted) - np.eye(36)).max() < 5 / 50_000**0.5


def test_results_follow_the_input():
    model = hmmc.HMM([1, 0], [[0.5, 0.5], [0, 1]], hmmc.Gaussian([0, 1], [1, 1]), states="ab")
    xs = [np.array([0.0, 0.2, 3]), np.array([0.3, 0.9])]
    ranked = model.best_paths(xs, 5)
    assert [["".join(own) for own in path.labels] for path in ranked[:2]] == [
        ["abb", "ab"],
        ["aab", "aa"],
    ]
    assert len(ranked) == 3
    assert ranked[2].log_prob[1] == -np.inf
    assert ranked[2].states[1].tolist() == [-1, -1]
    assert ranked[2].labels[1].tolist() == [None, None]
    order, groups = [0, 3, 1, 4, 2], [7, 8, 7, 8, 7]
    mixed = np.concatenate(xs)[order]
    for path, listed in zip(model.best_paths(mixed, 5, groups=groups), ranked, strict=True):
        assert np.array_equal(path.states, np.concatenate(listed.states)[order])
    draws = model.sample_paths(xs, 50, seed=0)
    assert [own.shape for own in draws] == [(50, 3), (50, 2)]
    grouped = model.sample_paths(mixed, 50, seed=0, groups=groups)
    assert np.array_equal(grouped, np.hstack(draws)[:, order])


def test_a_family_in_numpy():
    class Unit(hmmc.Emissions):
        n_states = 2

        def log_density(self, x):
            return stats.norm.logpdf(x[:, None], [0, 1])

    model = hmmc.HMM([0.5, 0.5], [[0.8, 0.2], [0.3, 0.7]], hmmc.Gaussian([0, 1], [1, 1]))
    own, x = model.replace(emissions=Unit()), np.array([0.1, np.nan, 2, -1])
    assert np.array_equal(own.sample_paths(x, 40, seed=0), model.sample_paths(x, 40, seed=0))
    assert_close(*([path.log_prob for path in m.best_paths(x, 9)] for m in (own, model)))


@pytest.mark.parametrize("method", ["best_paths", "sample_paths"])
@pytest.mark.parametrize("n", [3, 30])
def test_refusals(isa, method, n):
    rng = np.random.default_rng(0)
    call, x = getattr(random_model(rng, n, "left-right"), method), rng.normal(size=(9000, n))
    with pytest.raises(ValueError, match="must be at least 1"):
        call(x, 0)
    with pytest.raises(TypeError, match="whole number"):
        call(x, 2.5)
    with pytest.raises(ValueError, match="beyond the limit"):
        call(np.tile(x, (10, 1)), 10**5)
    x[4007] = -np.inf
    for count in (1, 4):
        with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
            call(x, count, lengths=[1000] * 9)
        assert (raised.value.sequence, raised.value.step) == (4, 7)


@pytest.mark.parametrize("normalized", [True, False])
def test_sample_weighs_whole_paths(normalized):
    rng = np.random.default_rng(0)
    moves = [[0.6, 0.3, 0.1], [0, 0.5, 0.5], [0.2, 0, 0.8]]
    model = hmmc.HMM(
        [0.5, 0.5, 0],
        moves if normalized else np.array(moves) * [[1], [900], [40]],
        hmmc.Categorical(np.eye(3)),
        end=[0, 0.1, 1] if normalized else None,
        normalized=normalized,
    )
    symbols, states = np.array([model.sample(4, seed=rng) for _ in range(4000)]).swapaxes(0, 1)
    assert np.array_equal(symbols, states)
    assert_drawn_from(states, model, np.zeros((4, 3)))


def test_sample_needs_a_path_of_that_length():
    steps = hmmc.HMM([1, 0, 0], np.eye(3, k=1), hmmc.Poisson([1, 2, 3]), normalized=False)
    assert steps.sample(3)[1].tolist() == [0, 1, 2]
    for model, length in ((steps, 4), (steps.replace(end=[0, 0, 1]), 2)):
        with pytest.raises(hmmc.ImpossibleSequenceError, match=f"no path of {length} step"):
            model.sample(length)

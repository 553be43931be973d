"""Each variant against the list of all its paths, with probabilities from the definitions."""

import pickle
from itertools import groupby, pairwise, product

import numpy as np
import pytest
from cases import normalise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import hmmc

RNG = np.random.default_rng(0)
FAMILY = hmmc.Gaussian([0.0, 1, 2], [1.0, 0.5, 2])
START, CHANGES = normalise(RNG.random(3)), normalise(RNG.random((3, 3)) * (1 - np.eye(3)))
TABLE = normalise(RNG.random((3, 4)) * [[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 1, 1]])
MEANS, SIZES = np.array([1.5, 3, 9]), np.array([0.3, 2, 40])
SEMI = hmmc.HSMM(START, CHANGES, FAMILY, TABLE)


def of_order(k):
    start = RNG.random((3,) * k)
    return hmmc.HigherOrderHMM(start / start.sum(), normalise(RNG.random((3,) * (k + 1))), FAMILY)


MODELS = {
    "table": SEMI,
    "sparse": SEMI.replace(transitions=sparse.csr_array(CHANGES)),
    "one step": SEMI.replace(durations=np.ones((3, 1))),
    "poisson": SEMI.replace(durations=hmmc.PoissonDurations(MEANS, exact_to=7)),
    "binomial": SEMI.replace(durations=hmmc.NegativeBinomialDurations(MEANS, SIZES, exact_to=7)),
    "tail": SEMI.replace(durations=hmmc.PoissonDurations(MEANS, exact_to=2)),
    "unbounded": SEMI.replace(durations=hmmc.NegativeBinomialDurations(MEANS, SIZES)),
    "order 1": of_order(1),
    "order 2": of_order(2),
    "order 3": of_order(3),
    "mixture": hmmc.Mixture(START, FAMILY),
}
ABSORBING = np.array([[0, 0.7, 0.3], [0, 0, 1], [0, 0, 1]])
END, SCALES = np.array([0.5, 0, 1]), np.array([2, 0.1, 7])
ORDER_2 = MODELS["order 2"]
WEIGHTED = {
    "end": SEMI.replace(end=END),
    "unbounded end": SEMI.replace(durations=hmmc.PoissonDurations(MEANS), end=END),
    "weights": SEMI.replace(start=SCALES, transitions=CHANGES * SCALES, normalized=False),
    "order 2 end": ORDER_2.replace(end=END),
    "order 2 weights": ORDER_2.replace(
        start=ORDER_2.start * SCALES, transitions=ORDER_2.transitions * SCALES, normalized=False
    ),
}
MODELS["absorbing"] = SEMI.replace(transitions=ABSORBING)
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def table_of(durations, longest=20_000):
    if isinstance(durations, np.ndarray):
        return np.pad(durations, ((0, 0), (0, longest)))
    extra = durations.means[:, None] - 1
    law = stats.poisson(extra)
    if hasattr(durations, "sizes"):
        law = stats.nbinom(SIZES[:, None], SIZES[:, None] / (SIZES[:, None] + extra))
    if durations.exact_to is None:
        return law.pmf(np.arange(2000))
    last = durations.exact_to - 1
    beyond = law.pmf(last) * (law.sf(last) / law.sf(last - 1)) ** np.arange(longest)
    return np.hstack([law.pmf(np.arange(last)), beyond])


def priors(model, paths):
    if isinstance(model, hmmc.Mixture):
        return model.weights[paths].prod(axis=1)
    if isinstance(model, hmmc.HigherOrderHMM):
        k, steps = model.order, paths.T
        first = model.start[tuple(steps[:k])].reshape(len(paths), -1).sum(axis=1)
        later = [model.transitions[tuple(steps[t - k : t + 1])] for t in range(k, len(steps))]
        return np.prod([first, *later], axis=0)
    table, found = table_of(model.durations), []
    changes = sparse.csr_array(model.transitions).toarray()
    for path in paths.tolist():
        runs = [(state, len(list(run))) for state, run in groupby(path)]
        prob = model.start[path[0]]
        prob *= changes[path[-1], path[-1]] or table[path[-1], runs[-1][1] - 1 :].sum()
        for (state, length), (following, _) in pairwise(runs):
            prob *= table[state, length - 1] * changes[state, following]
        found.append(prob)
    return np.array(found)


def densities(x):
    return np.nan_to_num(stats.norm.pdf(x[:, None], FAMILY.means, FAMILY.variances**0.5), nan=1)


def enumerated(model, x):
    paths = np.array(list(product(range(3), repeat=len(x))))
    joint = priors(model, paths) * densities(x)[np.arange(len(x)), paths].prod(axis=1)
    joint *= 1 if model.end is None else model.end[paths[:, -1]]
    return paths, joint, np.einsum("p,pts->ts", joint / joint.sum(), np.eye(3)[paths])


X = np.array([0.3, 2.5, np.nan, 1.1, 0.9, 1.2])


@pytest.mark.parametrize("model", (MODELS | WEIGHTED).values(), ids=MODELS | WEIGHTED)
@pytest.mark.parametrize("length", [1, 2, 6])
def test_inference(model, length):
    x = X[:length]
    paths, joint, posterior = enumerated(model, x)
    assert_allclose(model.log_likelihood(x), np.log(joint.sum()))
    assert_allclose(model.posterior(x), posterior, atol=1e-13)
    assert_allclose(np.vstack(list(model.posterior_chunks(x, 4))), posterior, atol=1e-13)
    if model.end is None:
        assert_allclose(model.filter(np.append(x, 5))[-2], posterior[-1], atol=1e-13)
    counts = model.expected_counts(x)
    assert_allclose([counts.start, counts.occupancy], [posterior[0], posterior.sum(axis=0)])
    assert_array_equal(model.viterbi(x).states, paths[joint.argmax()])
    ranked = model.best_paths(x, 1000)
    assert_allclose(np.exp([p.log_prob for p in ranked]), np.sort(joint[joint > 0])[::-1])
    for path in (*ranked[:5], model.viterbi(x), model.posterior_decode(x)):
        assert_allclose(np.exp(path.log_prob), joint[(paths == path.states).all(axis=1)][0])
    assert_array_equal(model.posterior_decode(x).states, posterior.argmax(axis=1))
    assert_allclose(np.eye(3)[model.sample_paths(x, 4000, seed=0)].mean(0), posterior, atol=0.04)


@each_model
def test_forecasts_samples_and_the_long_run(model):
    ahead = enumerated(model, np.append(X[:3], [np.nan] * 2))[2][3:]
    assert_allclose(model.forecast(X[:3], 2).probs, ahead, atol=1e-13)
    assert_allclose(model.predicted(X)[3], ahead[0], atol=1e-13)
    assert_allclose(model.residuals(X)[3], stats.norm.ppf(FAMILY.cdf(X[3:4])[0] @ ahead[0]))
    assert_allclose(model.stationary(), model.forecast(X, 300).probs[-1], atol=1e-6)
    states = model.sample(50_000, seed=0)[1]
    assert_allclose(np.bincount(states) / len(states), model.stationary(), atol=0.02)


@each_model
def test_many_sequences_and_reordering(model):
    parts = [model.sample(length, seed=length)[0] for length in (1, 40, 3, 700)]
    for decode in (model.viterbi, model.posterior_decode):
        assert_allclose(decode(parts).log_prob, [decode(part).log_prob for part in parts])
    other = model.reorder([2, 0, 1])
    assert_allclose(other.posterior(X), model.posterior(X)[:, [2, 0, 1]], atol=1e-13)
    assert other.aligned_to(model) == model == pickle.loads(pickle.dumps(model))


@each_model
def test_online(model):
    x = model.sample(1500, seed=1)[0]
    bounded = model.bounded() if isinstance(model, hmmc.HSMM) else model
    live, decoder = hmmc.OnlineFilter(bounded), hmmc.OnlineViterbi(bounded)
    assert_allclose(live.extend(x), model.filter(x), atol=1e-12)
    assert_allclose(live.forecast(2).probs, model.forecast(x, 2).probs, atol=1e-12)
    settled = [*map(decoder.update, x[:50]), decoder.extend(x[50:]), decoder.finish()]
    assert_array_equal(np.concatenate(settled), model.viterbi(x).states)
    hurried, smoother = hmmc.OnlineViterbi(bounded, 1), hmmc.FixedLagSmoother(bounded, 10)
    assert priors(model, np.append(hurried.extend(x[:60]), hurried.finish())[None]) > 0
    assert all(smoother.update(value) is None for value in X)
    assert_allclose(smoother.finish(), model.posterior(X), atol=1e-12)


@each_model
def test_states_that_share_columns_of_scores(model):
    scores = np.log(densities(X))[:, :2]
    shared = model.replace(emissions=hmmc.LogScores([1, 0, 1]))
    expected = model.replace(emissions=hmmc.LogScores()).posterior(scores[:, [1, 0, 1]])
    assert_allclose(shared.posterior(scores), expected, atol=1e-13)
    assert_allclose(np.vstack(list(shared.posterior_chunks(scores, 4))), expected, atol=1e-13)


@pytest.mark.parametrize("model", WEIGHTED.values(), ids=WEIGHTED)
def test_weights_are_sampled_saved_and_reordered(model, tmp_path):
    drawn = [model.sample(2, seed=seed)[1] for seed in range(150)]
    assert_allclose(np.eye(3)[drawn].mean(0), enumerated(model, X[[2, 2]])[2], atol=0.12)
    assert_allclose(model.reorder([2, 0, 1]).log_likelihood(X), model.log_likelihood(X))
    model.save(tmp_path / "model.json")
    assert hmmc.load(tmp_path / "model.json") == model


@pytest.mark.parametrize("sizes", [None, [0.3, 5]])
def test_unbounded_stays_are_exact_far_beyond_the_usual(sizes):
    """Against a table of SciPy's probabilities that is longer than the data."""
    means, x = np.array([2.0, 4]), np.repeat([0, 9, 0.5, 9, 0], [3, 130, 1, 2, 110])
    stays, law = hmmc.PoissonDurations(means), stats.poisson(means[:, None] - 1)
    if sizes:
        stays, r = hmmc.NegativeBinomialDurations(means, sizes), np.array(sizes)[:, None]
        law = stats.nbinom(r, r / (r + means[:, None] - 1))
    model = hmmc.HSMM([0.5, 0.5], [[0, 1], [1, 0]], hmmc.Gaussian([0, 9], [1, 1]), stays)
    table = model.replace(durations=law.pmf(np.arange(1000)))
    for name in ("log_likelihood", "posterior", "filter", "predicted", "residuals"):
        assert_allclose(getattr(model, name)(x), getattr(table, name)(x), 1e-11, 1e-13)
    for name in ("viterbi", "posterior_decode"):
        assert_allclose(getattr(model, name)(x).log_prob, getattr(table, name)(x).log_prob, 1e-12)
    ranks = [[path.log_prob for path in own.best_paths(x, 3)] for own in (model, table)]
    assert_allclose(*ranks, 1e-12)
    assert_allclose(model.forecast(x, 50).probs, table.forecast(x, 50).probs, 1e-11)
    assert_allclose(model.expected_counts(x).transitions, table.expected_counts(x).transitions)


def test_unbounded_stays_that_are_impossible_or_too_rare():
    certain = hmmc.Categorical(np.eye(2))
    model = hmmc.HSMM([1, 0], [[0, 1], [1, 0]], certain, hmmc.PoissonDurations([2, 1000]))
    scores = model.log_likelihood([1] + [0] * 300 + [1], lengths=[1, 301])
    assert_allclose(scores, [-np.inf, stats.poisson.logpmf(299, 1)])
    with pytest.raises(ValueError, match="stay in state 1 so short"):
        model.log_likelihood([0, 1, 0])
    short = model.replace(durations=hmmc.PoissonDurations([2, 2]))
    with pytest.raises(ValueError, match="100,000 steps or more"):
        short.log_likelihood(np.zeros(110_000))
    expected = stats.poisson.logpmf([0, 0], [1, 999]).sum()
    assert_allclose(model.viterbi([0, 1, 0]).log_prob, expected)


def test_counts_of_moves():
    for model, width in ((SEMI, 2), (MODELS["order 2"], 3)):
        paths, joint, _ = enumerated(model, X)
        expected = np.zeros((3,) * width)
        for t in range(len(X) - width + 1):
            np.add.at(expected, tuple(paths.T[t : t + width]), joint / joint.sum())
        expected *= CHANGES > 0 if model is SEMI else 1
        assert_allclose(model.expected_counts(X).transitions, expected, atol=1e-13)


def test_a_stay_far_in_the_tail_is_exact():
    stays, certain = hmmc.PoissonDurations([2, 2], exact_to=400), hmmc.Categorical(np.eye(2))
    model = hmmc.HSMM([1, 0], [[0, 1], [1, 0]], certain, stays)
    assert_allclose(model.log_likelihood([0] * 400 + [1]), stats.poisson.logpmf(399, 1))
    assert_allclose(model.expected_stay(), 2)


@pytest.mark.parametrize("exact_to", [1, 3, 200])
def test_hazards_agree_with_scipy(exact_to):
    extra, sizes = np.array(list(product([1e-2, 1, 30, 1e4], [1e-6, 0.1, 1, 7]))).T
    hazards = hmmc.NegativeBinomialDurations(1 + extra, sizes, exact_to=exact_to)._hazards.ends
    law, counts = stats.nbinom(sizes, sizes / (sizes + extra)), np.arange(exact_to)[:, None]
    is_in_range = law.pmf(counts) > 1e-250
    expected = law.pmf(counts)[is_in_range] / law.sf(counts - 1)[is_in_range]
    assert_allclose(hazards.T[is_in_range], expected, rtol=1e-9)


def test_visible_chain():
    chain = hmmc.MarkovChain([0.5, 0.5], [[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
    assert_allclose(chain.log_likelihood(["dry", "wet", None, "dry"]), np.log(0.5 * 0.1 * 0.7))
    assert_allclose([chain.stationary(), chain.expected_stay()], [[5 / 6, 1 / 6], [10, 2]])
    days, states = chain.sample(30, seed=0)
    assert list(days) == [chain.states[state] for state in states]
    assert_allclose(chain.reorder([1, 0]).log_likelihood(days), chain.log_likelihood(days))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_large_visible_chain_is_its_hmm(kind):
    moves = kind(normalise(np.random.default_rng(0).random((30, 30)) * (1 - np.eye(30))))
    chain = hmmc.MarkovChain(np.full(30, 1 / 30), moves)
    hidden, x = hmmc.HMM(chain.start, moves, chain.emissions), chain.sample(300, seed=0)[0]
    for data in (x, [x[:1], x[1:]], np.append(x, [np.nan, 3]), [4, 4]):
        assert_allclose(chain.log_likelihood(data), hidden.log_likelihood(data))
    options = {"lengths": [1, 99, 200], "weights": [1, 2, 0.5], "fixed": ["emissions"]}
    counted, searched = (hmmc.fit(x, model, **options).model for model in (chain, hidden))
    assert_allclose(counted.start, searched.start)
    assert abs(counted.transitions - searched.transitions).max() < 1e-12
    with pytest.raises(ValueError, match="step 1: 30 is not a symbol"):
        chain.log_likelihood([0, 30])


REFUSED = {
    r"transitions\[0, 0\] must be 0": lambda: SEMI.replace(transitions=np.full((3, 3), 1 / 3)),
    "durations row 0 sums to 2": lambda: SEMI.replace(durations=2 * TABLE),
    "durations has 2 states": lambda: SEMI.replace(durations=TABLE[:2]),
    "has no parameters": lambda: SEMI.replace(durations=hmmc.PoissonDurations(exact_to=5)),
    "must be above 1": lambda: hmmc.PoissonDurations([0.5, 2], exact_to=5),
    "first 2 state": lambda: MODELS["order 2"].replace(start=START),
    "row 0, 0 sums to 3": lambda: MODELS["order 2"].replace(transitions=np.ones((3, 3, 3))),
    r"model.bounded\(\)": lambda: hmmc.OnlineFilter(MODELS["unbounded"]),
    "at least 1 here": lambda: hmmc.OnlineViterbi(SEMI, max_lag=0),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(ValueError, match=reason):
        REFUSED[reason]()


def test_a_vanishing_size_ends_every_stay_at_once():
    brief = SEMI.replace(durations=hmmc.NegativeBinomialDurations(MEANS, [1e-320] * 3, exact_to=5))
    x = [0.1, 2.2, 0.7, 1.4]
    assert_allclose(brief.log_likelihood(x), hmmc.HMM(START, CHANGES, FAMILY).log_likelihood(x))

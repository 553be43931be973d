"""Stepwise EM converges on a steady stream, and follows one that drifts."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from families import Laplace, chain_of
from test_batches import GUESS, TRUTH

import hmmc

FULL = [[[1, 0.5], [0.5, 2]], [[1, -0.3], [-0.3, 0.5]]]
FAMILIES = [
    hmmc.Gaussian([[1.0, 5], [4, 2]], [[1.0, 2], [2, 1]]),
    hmmc.Gaussian([[1.0, 5], [4, 2]], covariances=FULL),
    hmmc.Gaussian([[1.0, 5], [4, 2]], covariances=[FULL[0]] * 2, covariance="tied"),
    hmmc.GaussianMixture([[0.3, 0.7], [0.5, 0.5]], [[[1], [9]], [[5], [14]]], np.ones((2, 2, 1))),
    hmmc.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], "abc"),
    hmmc.Poisson([2.0, 9]),
    hmmc.Bernoulli([[0.1, 0.8], [0.9, 0.3]]),
    hmmc.Exponential([0.2, 3]),
    hmmc.Gamma([2.0, 9], [0.5, 1], [0.2, 0.1]),
    hmmc.LogNormal([1.0, 3], [0.3, 0.5]),
    hmmc.Beta([2.0, 8], [7.0, 3]),
    hmmc.VonMises([3.1, 0.5], [4.0, 2]),
    hmmc.Independent([hmmc.Gamma([2.0, 9], [0.5, 1]), hmmc.VonMises([3.1, 0.5], [4.0, 2])]),
    Laplace([0.3, 4]),
]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda f: type(f).__name__)


def disturbed(family):
    kinds, values = family._constraints(), {}
    for name, value in family.parameters.items():
        values[name] = kinds[name].unpack(kinds[name].pack(value, value) * 0.8 + 0.1, value)
    return family._with(**values)


@each_family
def test_it_nears_the_maximum_likelihood(family):
    x = chain_of(family).sample(30_000, seed=0)[0]
    first = hmmc.HMM([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], disturbed(family))
    learner = hmmc.StepwiseEM(first)
    learner.extend(x)
    best = hmmc.fit(x, first).log_likelihood
    assert best - learner.model.log_likelihood(x) < 25
    assert best - first.log_likelihood(x) > 500


@pytest.mark.parametrize("family", [f for f in FAMILIES[:-1] if "weights" not in f.parameters])
def test_recentred_statistics_are_those_gathered_afresh(family):
    def gathered(emissions):
        model = hmmc.HMM([1, 0], [[0, 1], [1, 0]], emissions)  # The states are certain.
        return model._chain.count(*model._read(x, None, None, None), 1, None, True).statistics

    x, other = chain_of(family).sample(50, seed=0)[0], disturbed(family)
    for found, expected in zip(
        family._recentred(gathered(family), other), gathered(other), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_batches_of_short_sequences():
    truth, learner = TRUTH.replace(start=[0.9, 0.1]), hmmc.StepwiseEM(GUESS)
    rng = np.random.default_rng(0)
    for _ in range(200):
        learner.learn([truth.sample(15, seed=rng)[0] for _ in range(10)])
    assert learner.n_steps == 30_000
    np.testing.assert_allclose(learner.model.start, truth.start, atol=0.05)
    np.testing.assert_allclose(learner.model.transitions, truth.transitions, atol=0.02)
    np.testing.assert_allclose(learner.model.emissions.variances, [1, 2], rtol=0.1)


def test_chunks_and_pickling_change_nothing():
    x = TRUTH.sample(1000, seed=0)[0]
    whole, cut = hmmc.StepwiseEM(GUESS), hmmc.StepwiseEM(GUESS)
    whole.extend(x)
    for chunk in np.split(x, [1, 2, 255, 256, 900]):
        cut = pickle.loads(pickle.dumps(cut))
        cut.extend(chunk)
    assert cut.model == whole.model != GUESS
    assert cut.n_steps == 768


def test_the_stream_is_one_sequence():
    x = TRUTH.sample(100, seed=0)[0]
    learner = hmmc.StepwiseEM(TRUTH, batch_size=5, fixed=["start", "transitions", "emissions"])
    learner.extend(x)
    assert learner.log_likelihood == pytest.approx(TRUTH.log_likelihood(x), rel=1e-12)
    assert learner.model == TRUTH


def test_a_short_memory_follows_drift_far_from_zero():
    x = TRUTH.sample(40_000, seed=0)[0] + np.linspace(0, 4, 40_000) + 1e9
    first = TRUTH.replace(emissions=TRUTH.emissions.replace(means=[1e9, 1e9 + 3]))
    learner = hmmc.StepwiseEM(first, memory=1000)
    learner.extend(x)
    np.testing.assert_allclose(learner.model.emissions.means - 1e9, [4, 7], atol=0.3)
    np.testing.assert_allclose(learner.model.emissions.variances, [1, 2], rtol=0.2)


def test_a_state_that_is_long_absent_is_kept():
    model = chain_of(hmmc.Gaussian([0.0, 8.0], [1.0, 1.0]))
    learner, rng = hmmc.StepwiseEM(model, memory=500), np.random.default_rng(0)
    learner.extend(rng.normal(size=20_000))
    np.testing.assert_allclose(learner.model.emissions.means, [0, 8], atol=0.2)
    assert learner.model.viterbi([0.0, 8, 8]).states.tolist() == [0, 1, 1]


class Centred(Laplace):
    def statistics(self, x, weights):
        return super().statistics(x, weights) / self.scales


def test_refusals_change_nothing():
    x = TRUTH.sample(600, seed=0)[0]
    learner, clean = hmmc.StepwiseEM(GUESS), hmmc.StepwiseEM(GUESS)
    with pytest.raises(ValueError, match="step 600"):
        learner.extend(np.append(x, np.inf))
    with pytest.raises(ValueError, match="one sequence"):
        learner.extend([x, x])
    learner.extend(x)
    clean.extend(x)
    assert learner.model == clean.model
    with pytest.raises(TypeError, match="starts from a model"):
        hmmc.StepwiseEM(hmmc.Gaussian())
    with pytest.raises(ValueError, match="memory"):
        hmmc.StepwiseEM(GUESS, memory=0)
    for family in hmmc.StudentT([0.0, 3], [1.0, 1], [5.0, 5]), Centred([1.0, 2]):
        with pytest.raises(TypeError, match="cannot learn stepwise"):
            hmmc.StepwiseEM(chain_of(family)).learn(x)


def test_threads_lose_no_steps():
    model = hmmc.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], hmmc.Gaussian([0, 3], [1, 1]))
    learner, x = hmmc.StepwiseEM(model), model.sample(2560, seed=0)[0]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda k: (learner.learn if k % 3 else learner.extend)(x), range(60)))
    assert learner.n_steps == 60 * 2560


@pytest.mark.parametrize("family", [hmmc.StudentT([0], [1], [5]), hmmc.NegativeBinomial([2], [3])])
def test_what_cannot_learn_stepwise_is_refused_at_once(family):
    product = hmmc.Independent([hmmc.Poisson([1]), family])
    for emissions in family, product:
        with pytest.raises(TypeError, match="cannot learn stepwise"):
            hmmc.StepwiseEM(hmmc.HMM([1], [[1]], emissions))
    learner = hmmc.StepwiseEM(hmmc.HMM([1], [[1]], product), fixed="emissions.1")
    learner.learn(np.full((50, 2), 3))
    assert learner.model.emissions[0].rates > 2

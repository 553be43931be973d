import gzip
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from test_fit_published import read_sentences

import hmmc

FAMILY = hmmc.Gaussian([0.0, 3], [1.0, 1])
TABLE = np.array([[0.1, 0.1, 0.2, 0.6], [0.5, 0.1, 0.1, 0.3]])
SEMI = hmmc.HSMM([0.5, 0.5], [[0, 1], [1, 0]], FAMILY, TABLE)
RUNS = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]])
CASES = {
    "table": (SEMI, {"durations": 4}),
    "poisson": (
        SEMI.replace(durations=hmmc.PoissonDurations([3, 8], exact_to=10)),
        {"durations": hmmc.PoissonDurations(exact_to=10)},
    ),
    "binomial": (
        SEMI.replace(durations=hmmc.NegativeBinomialDurations([3, 8], [0.7, 4], exact_to=15)),
        {"durations": hmmc.NegativeBinomialDurations(exact_to=15)},
    ),
    "unbounded": (
        SEMI.replace(durations=hmmc.PoissonDurations([3, 8])),
        {"durations": hmmc.PoissonDurations()},
    ),
    "order 2": (hmmc.HigherOrderHMM([[0.1, 0.2], [0.3, 0.4]], RUNS, FAMILY), {"order": 2}),
    "mixture": (hmmc.Mixture([0.3, 0.7], FAMILY), {"order": 0}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fit_reaches_a_maximum_near_the_truth(name):
    truth, options = CASES[name]
    x = [truth.sample(length, seed=k)[0] for k, length in enumerate([1, 2, 5, 30] * 20 + [1500])]
    result = hmmc.fit(x, hmmc.Gaussian(), 2, seed=0, tol=1e-8, **options)
    assert result.converged and type(result.model) is type(truth)
    assert_allclose(result.log_likelihood, result.model.log_likelihood(x).sum())
    assert 0 < result.log_likelihood - truth.log_likelihood(x).sum() < 1.5 * result.n_parameters
    assert_allclose(result.model.emissions.means, FAMILY.means, atol=0.3)
    assert type(truth).__name__ in result.summary() and result._repr_html_()
    assert pickle.loads(pickle.dumps(result)).model == result.model
    assert all(np.any(np.isfinite(e)) for k, e in result.standard_errors().items() if "dur" in k)

    space = hmmc.fitting.coordinates.Coordinates(result._maximum)
    for shift in np.vstack([np.eye(len(space.vector)), -np.eye(len(space.vector))]):
        moved = space.at(space.vector + 0.003 * shift).model()
        assert moved.log_likelihood(x).sum() < result.max_log_likelihood + 1e-6
    for method in ("em", "viterbi"):
        again = hmmc.fit(x, truth, method=method).log_likelihood
        assert_allclose(again, result.log_likelihood, atol=0.01 if method == "em" else 100)


def test_fixed_parts_masks_and_labels():
    truth = CASES["binomial"][0]
    x = truth.sample(500, seed=0)[0]
    stays = hmmc.fit(x, truth, fixed=["durations.sizes"]).model.durations
    assert list(stays.sizes) == [0.7, 4] and list(stays.means) != [3, 8]
    assert hmmc.fit(x, truth, fixed=["durations"]).model.durations == truth.durations
    cycle = np.roll(np.eye(3), 1, axis=1)
    model = hmmc.fit(x, hmmc.Gaussian(), durations=9, transitions=sparse.csr_array(cycle), seed=0)
    assert_allclose(model.model.transitions.toarray(), cycle)
    # Stays in "a" of 1, 2, and at least 2 steps: the Kaplan-Meier estimate.
    model = hmmc.fit(x[:7], hmmc.Gaussian(), labels=list("abaabaa"), durations=2, tol=1e-12).model
    assert_allclose(model.durations, [[1 / 3, 2 / 3], [1, 0]], atol=1e-6)


def test_stays_longer_than_the_table_are_named_as_the_cause():
    levels = np.repeat([0, 1, 0, 1], 40)
    x = np.random.default_rng(0).normal(1e9 * levels)
    for labels in (None, levels):
        with pytest.raises(ValueError, match="ends every stay within 5 step"):
            hmmc.fit(x, hmmc.Gaussian(), 2, labels=labels, durations=5, seed=0)


def test_left_to_right_stays_end_in_a_state_that_is_never_left():
    rng = np.random.default_rng(0)
    stays = 1 + rng.poisson([4, 9, 30], (20, 3))
    x = [rng.normal(np.repeat([0, 20, 10], own)) for own in stays]
    options = {"transitions": "left-right", "durations": hmmc.PoissonDurations()}
    result = hmmc.fit(x, hmmc.Gaussian(), 3, seed=0, **options)
    assert_allclose(result.model.transitions, [[0, 1, 0], [0, 0, 1], [0, 0, 1]])
    assert_allclose(result.model.expected_stay(), [*stays.mean(axis=0)[:2], np.inf], 1e-4)
    assert result.n_parameters == 8
    errors = result.standard_errors()["durations.means"]
    assert_allclose(errors[:2], np.sqrt((stays.mean(axis=0)[:2] - 1) / 20), 0.01)


@pytest.mark.parametrize("options", [{"durations": 3}, {"order": 2}, {"order": 2, "ring": True}])
def test_a_stationary_start(options):
    x = list(np.random.default_rng(0).poisson([1, 1, 9, 30, 9, 1, 30, 30], (15, 8)))
    if "ring" in options:
        options = {"order": 2, "transitions": 1 - np.eye(3, k=2)}
    result = hmmc.fit(x, hmmc.Poisson(), 3, start="stationary", restarts=1, tol=1e-9, **options)
    start, moves = result.model.start, result.model.transitions
    assert_allclose((start[..., None] * moves).sum(axis=0), start, atol=1e-12)
    space = hmmc.fitting.coordinates.Coordinates(result._maximum)
    for shift in np.vstack([np.eye(len(space.vector)), -np.eye(len(space.vector))]):
        moved = space.at(space.vector + 0.003 * shift).model()
        assert moved.log_likelihood(x).sum() < result.max_log_likelihood + 1e-6


@pytest.mark.parametrize("name", CASES)
def test_stepwise(name):
    truth = CASES[name][0]
    x = truth.sample(12_000, seed=0)[0]
    rough = truth.replace(emissions=hmmc.Gaussian([-1.0, 2], [2.0, 2]))
    learner = hmmc.StepwiseEM(rough)
    if name == "unbounded":
        for batch in x.reshape(40, -1):
            learner.learn(batch)
    else:
        learner.extend(x)
    assert type(learner.model) is type(truth)
    assert learner.model.log_likelihood(x) > truth.log_likelihood(x) - 40


def test_batches_that_need_different_ages_add_up():
    truth = CASES["unbounded"][0]
    x = [truth.sample(length, seed=0)[0] for length in (3, 200, 9)]
    whole, parts = (hmmc.fit(data, truth).model for data in (x, hmmc.Batches(x)))
    assert_allclose(parts.durations.means, whole.durations.means)


def test_labelled_fits_interpolate_unless_given_a_pseudocount():
    options = {"labels": list("aabab"), "order": 2}
    counted = hmmc.fit([0] * 5, hmmc.Categorical(), pseudocount=0, **options).model
    assert_allclose(counted.transitions[0, 1], [1, 0], atol=1e-12)
    after_b = (1 + 4 / 7) / 2  # The share of "a" is (3 + 2 / 2) / (5 + 2).
    blended = hmmc.fit([0] * 5, hmmc.Categorical(), **options).model
    assert_allclose(blended.transitions[:, 1, 0], [(1 + after_b) / 2, after_b])


def test_known_paths_count_as_the_kernels_do():
    model = CASES["order 2"][0]
    x, labels = model.sample(60, seed=0)
    options = {"pseudocount": 0.5, "max_iter": 1, "weights": [1, 3, 2]}
    direct = hmmc.fit(x, model, labels=labels, lengths=[1, 9, 50], **options)
    options["weights"] = [1, 3, 2, 0]  # An unknown label that does not count forces a search.
    searched = hmmc.fit([*x, 0], model, labels=[*labels, None], lengths=[1, 9, 50, 1], **options)
    assert_allclose(direct.model.start, searched.model.start)
    assert_allclose(direct.model.transitions, searched.model.transitions)


def test_a_visible_chain_is_counted():
    result = hmmc.fit_chain([list("aabab"), list("bba")])
    assert result.model.states == ("a", "b") and result.n_parameters == 3
    assert_allclose(result.model.transitions, [[1 / 3, 2 / 3], [2 / 3, 1 / 3]])
    assert_allclose(result.model.start, 0.5)


def test_a_mixture_agrees_with_scikit_learn():
    peer = pytest.importorskip("sklearn.mixture").GaussianMixture(2, tol=1e-12, reg_covar=0)
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(200, 2)), rng.normal(3, 0.7, (100, 2))])
    result = hmmc.fit(x, hmmc.Gaussian(), 2, order=0, seed=0, tol=1e-11)
    peer.set_params(random_state=0).fit(x)
    assert_allclose(result.bic, peer.bic(x))
    order = np.argsort(peer.means_[:, 0])
    assert_allclose(result.model.posterior(x), peer.predict_proba(x)[:, order], atol=1e-4)


def test_muskox(data_dir):
    steps = np.genfromtxt(data_dir / "muskox.csv", delimiter=",", skip_header=1, usecols=4)[:1000]
    stays = hmmc.NegativeBinomialDurations()
    model = hmmc.fit(steps, hmmc.Gamma(), 3, durations=stays, seed=0).model
    assert_allclose(model.emissions.mean(), [4.4, 55.5, 306.5], rtol=0.05)
    assert_allclose(model.expected_stay(), [3.5, 3.7, 6.5], rtol=0.1)


def test_the_second_order_tagger_beats_the_first(data_dir):
    packed = (data_dir / "text" / "ewt_train.tsv.gz").read_bytes()
    words, tags = read_sentences(gzip.decompress(packed).decode())
    unseen, truth = read_sentences((data_dir / "text" / "ewt_dev.tsv").read_text("utf-8"))
    right = []
    for order in (1, 2):
        model = hmmc.fit(words, hmmc.Categorical(unknown="rare"), labels=tags, order=order).model
        right.append(np.mean(np.concatenate(model.viterbi(unseen).labels) == np.concatenate(truth)))
    assert right[1] > right[0] + 0.002

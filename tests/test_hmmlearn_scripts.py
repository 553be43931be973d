"""What scripts written for hmmlearn do gives hmmlearn's answer, or a clear refusal."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from test_estimators import LENGTHS, built, drawn

import hmmc
from hmmc import estimators
from hmmc.estimators import GMMHMM, CategoricalHMM, GaussianHMM, HMMClassifier, PoissonHMM, hooks

CASE = ("GaussianHMM", "diag", 3)


def sticky(emissions, length, seed=0):
    n = emissions.n_states
    moves = np.where(np.eye(n), 0.9, 0.1 / (n - 1))
    return hmmc.HMM(np.ones(n) / n, moves, emissions).sample(length, seed=seed)[0][:, None]


@pytest.mark.parametrize("kind", [GaussianHMM, partial(GMMHMM, n_mix=2, n_iter=9)])
@pytest.mark.parametrize("min_covar", [1e-3, 1e-2, 0.5])
def test_min_covar_does_not_swamp_small_units(kind, min_covar):
    X = sticky(hmmc.Gaussian([0, 0], [1e-5, 2e-4]), 600)
    spelled, plain = (kind(2, min_covar=m, random_state=0).fit(X) for m in (min_covar, None))
    assert_array_equal(spelled.covars_, plain.covars_)
    assert spelled.covars_.min() < 2e-5


def test_min_covar_in_scale_is_a_floor():
    X = sticky(hmmc.Gaussian([0, 9], [0.01, 1]), 300)
    assert GaussianHMM(2, min_covar=0.2, random_state=0).fit(X).covars_.min() == pytest.approx(0.2)


@pytest.mark.parametrize("prior", ["transmat_prior", "startprob_prior"])
def test_a_prior_below_one_keeps_clear_states_apart(prior):
    X = sticky(hmmc.Gaussian(4.0 * np.arange(6), np.ones(6)), 1000)
    fitted = GaussianHMM(6, random_state=0, **{prior: 0.1}).fit(X)
    assert_allclose(fitted.means_.ravel(), 4 * np.arange(6), atol=0.5)


def test_a_prior_below_one_on_symbols_does_not_choose_the_optimum():
    probs = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.7]])
    X = sticky(hmmc.Categorical(probs), 3000)
    fitted = CategoricalHMM(2, emissionprob_prior=0.1, random_state=0).fit(X)
    assert_allclose(fitted.emissionprob_, probs, atol=0.05)


@pytest.mark.parametrize(
    "case", [CASE, ("GaussianHMM", "diag", 1), ("CategoricalHMM", None, 4), ("PoissonHMM", None, 2)]
)
@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_a_list_of_rows_is_rows(case, lengths):
    X, model = drawn(case), built(estimators, *case)
    assert_allclose(model.score(list(X), lengths), built(peer, *case).score(list(X), lengths))
    assert_array_equal(model.predict(list(X), lengths), model.predict(X, lengths))
    fresh = getattr(estimators, case[0])(2, random_state=0, n_iter=5)
    assert clone(fresh).fit(list(X), lengths).score(X) == fresh.fit(X, lengths).score(X)


def test_a_list_of_long_vectors_is_sequences_and_a_doubtful_one_is_refused():
    X = drawn(("GaussianHMM", "diag", 1))
    assert GaussianHMM(2, n_iter=2).fit(list(X.reshape(4, 60))).means_.shape == (2, 1)
    with pytest.raises(ValueError, match="20 rows of 12 features, or 20 sequences"):
        GaussianHMM(2).fit(list(X.reshape(20, 12)))


@pytest.mark.parametrize("case", [CASE, ("GaussianHMM", "spherical", 3), ("GMMHMM", "diag", 3)])
def test_n_features_follows_the_means(case):
    model, X = built(estimators, *case), drawn(case)
    expected = model.score(X)
    model.n_features = 7
    assert (model.score(X), model.n_features, model.sample(2)[0].shape) == (expected, 3, (2, 3))
    unfitted = GaussianHMM(2)
    unfitted.n_features = 7
    with pytest.raises(ValueError, match="3 feature"):
        unfitted.fit(X)


def left_to_right():
    word = GaussianHMM(2, init_params="mc", random_state=0)
    word.startprob_, word.transmat_ = np.array([1.0, 0]), np.array([[0.9, 0.1], [0, 1]])
    return word


def test_a_clone_keeps_what_was_set_and_not_what_was_learned():
    sequences = np.split(sticky(hmmc.Gaussian([0, 3], [1, 1]), 400), 4)
    classifier = clone(HMMClassifier(left_to_right())).fit(sequences, [0, 1] * 2)
    search = GridSearchCV(left_to_right(), {"tol": [1.0]}, cv=2).fit(sequences)
    for fitted in (*classifier.estimators_, search.best_estimator_):
        assert fitted.transmat_[1, 0] == 0
        again = clone(pickle.loads(pickle.dumps(fitted.fit(sequences))))
        assert_array_equal(again.transmat_, left_to_right().transmat_)
        assert not hasattr(again, "means_")
    assert not hasattr(clone(GaussianHMM(2, init_params="").fit(sequences)), "transmat_")


def test_an_attribute_that_is_overwritten_is_reported(caplog):
    X, model = drawn(CASE), GaussianHMM(2, n_iter=2)
    model.transmat_ = np.eye(2)
    model.fit(X).fit(X)
    assert [record.message[:17] for record in caplog.records] == ["transmat_ was set"]


def test_the_classifier_matches_columns_by_name():
    frames = [pd.DataFrame(drawn(CASE, 40, k) + k % 2, columns=list("abc")) for k in range(4)]
    model = HMMClassifier(GaussianHMM(1)).fit(frames, [0, 1] * 2)
    turned = [frame[list("cab")] for frame in frames]
    assert_array_equal(model.predict_log_proba(turned), model.predict_log_proba(frames))


def test_bic_counts_observed_rows():
    model, X = built(estimators, *CASE), drawn(CASE)
    assert_allclose(model.bic(np.vstack([X, np.full((500, 3), np.nan)])), model.bic(X))


def tempered(module):
    class Tempered(module.GaussianHMM):
        def _compute_log_likelihood(self, X):
            return super()._compute_log_likelihood(X) / 3 + np.arange(len(X))[:, None] / 100

    model = built(module, *CASE)
    model.__class__ = Tempered
    return model


def test_an_own_log_likelihood_is_honoured_or_refused():
    ours, theirs, X = tempered(estimators), tempered(peer), drawn(CASE)
    for method in ("score", "predict", "predict_proba", "aic", "bic"):
        assert_allclose(getattr(ours, method)(X, LENGTHS), getattr(theirs, method)(X, LENGTHS))
    for call in (lambda: ours.fit(X), ours.to_hmm, lambda: HMMClassifier(ours).fit([X], [0])):
        with pytest.raises(TypeError, match=r"_compute_log_likelihood.*hmmc\.Emissions"):
            call()


def test_every_other_hook_is_refused():
    kinds = (peer.GaussianHMM, peer.GMMHMM, peer.PoissonHMM, peer.CategoricalHMM)
    private = {
        name
        for kind in kinds
        for base in kind.__mro__
        for name in vars(base)
        if base.__module__.startswith("hmmlearn")
        and name[0] == "_"
        and name[1] != "_"
        and callable(vars(base)[name])
    }
    assert private - hooks.UNUSED == {hooks.SCORER}
    X = drawn(("PoissonHMM", None, 2))
    for name in hooks.UNUSED:
        with pytest.raises(TypeError, match=name):
            type("Own", (PoissonHMM,), {name: print})(2).fit(X)
    patched = built(estimators, "PoissonHMM", None, 2)
    patched.score(X)
    patched._generate_sample_from_state = print
    with pytest.raises(TypeError, match="_generate_sample_from_state"):
        patched.sample(3)

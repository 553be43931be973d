"""The estimators against hmmlearn itself, and inside scikit-learn."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from hmmc import estimators
from hmmc.estimators import (
    GMMHMM,
    CategoricalHMM,
    GaussianHMM,
    HMMClassifier,
    MultinomialHMM,
    PoissonHMM,
    from_hmmlearn,
)

FORMS = ["diag", "full", "spherical", "tied"]
CASES = [
    ("CategoricalHMM", None, 4),
    ("MultinomialHMM", None, 3),
    ("PoissonHMM", None, 2),
    *((name, form, d) for name in ("GaussianHMM", "GMMHMM") for form in FORMS for d in (1, 3)),
]
LENGTHS = [100, 1, 139]
NAMES = ["startprob_", "transmat_", "emissionprob_", "lambdas_", "weights_", "means_"]


def built(module, name, form, dim, **options):
    """Two states, with the same parameters whichever the module."""
    rng = np.random.default_rng(1)
    options |= {"covariance_type": form} if form else {}
    options |= {"GMMHMM": {"n_mix": 2}, "MultinomialHMM": {"n_trials": 6}}.get(name, {})
    model = getattr(module, name)(2, **{"init_params": ""} | options)
    model.startprob_, model.transmat_ = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.2, 0.8]])
    if name == "PoissonHMM":
        model.lambdas_ = rng.uniform(1, 9, (2, dim))
    elif form is None:
        model.emissionprob_ = rng.dirichlet(np.ones(dim), 2)
    else:
        rows = (2, 2) if name == "GMMHMM" else (2,)
        model.means_ = rng.normal(0, 2, (*rows, dim))
        if name == "GMMHMM":
            model.weights_ = np.array([[0.4, 0.6], [0.7, 0.3]])
        roots = rng.normal(0, 0.4, (*rows, dim, dim))
        full = roots @ roots.swapaxes(-1, -2) + np.eye(dim)
        forms = {"full": full, "tied": full[0], "diag": full[..., 0, :] ** 2 + 0.5}
        model.covars_ = forms.get(form, full[..., 0, 0])
    return model


def drawn(case, length=240, seed=0):
    return built(estimators, *case).sample(length, random_state=seed)[0]


def assert_same_parameters(ours, theirs, **tolerance):
    theirs = from_hmmlearn(theirs)
    for name in [*NAMES, "covars_"]:
        if hasattr(theirs, name):
            assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name, **tolerance)


@pytest.mark.parametrize("name", sorted({case[0] for case in CASES}))
def test_constructors_differ_only_in_the_documented_defaults(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (estimators, peer))
    assert [(p.name, p.kind) for p in ours.values()] == [(p.name, p.kind) for p in theirs.values()]
    changed = {key for key in ours if ours[key].default != theirs[key].default}
    assert changed <= {"n_iter", "min_covar", "covars_prior"}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_inference_agrees(case):
    ours, theirs, X = built(estimators, *case), built(peer, *case), drawn(case)
    for method in ("score_samples", "decode"):
        for a, b in zip(
            getattr(ours, method)(X, LENGTHS), getattr(theirs, method)(X, LENGTHS), strict=True
        ):
            assert_allclose(a, b, rtol=1e-9, atol=1e-12)
            assert np.asarray(a).dtype == np.asarray(b).dtype
    assert_array_equal(ours.decode(X, algorithm="map")[1], theirs.decode(X, algorithm="map")[1])
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())
    uncounted = case[0] == "GMMHMM"  # hmmlearn counts the weights of one state only.
    assert_allclose(ours.aic(X, LENGTHS), theirs.aic(X, LENGTHS) + 2 * uncounted)
    assert_allclose(ours.bic(X), theirs.bic(X) + np.log(len(X)) * uncounted)
    assert ours.n_features == theirs.n_features
    assert_allclose(from_hmmlearn(theirs).score(X), theirs.score(X))
    assert ours.sample(5, currstate=1)[0].shape == theirs.sample(5)[0].shape


def priors_for(name, form, dim):
    priors = {"startprob_prior": 2.0, "transmat_prior": np.array([[9, 2], [1, 4.0]])}
    if name == "CategoricalHMM":
        priors["emissionprob_prior"] = np.arange(1.0, 5)
    if form:
        scale = np.eye(dim) + 0.2 if form in ("full", "tied") else 0.7
        priors |= {"means_prior": 1.5, "means_weight": 3, "covars_prior": scale, "covars_weight": 6}
    return priors | ({"weights_prior": 3.0} if name == "GMMHMM" else {})


@pytest.mark.parametrize("has_priors", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_steps_agree(case, has_priors):
    name, form, dim = case
    options = priors_for(*case) if has_priors else {}
    if not has_priors and name == "GaussianHMM":
        options["covars_prior"] = 0.0
    if not has_priors and name == "GMMHMM" and form == "spherical":
        options["covars_prior"] = -(dim + 2) / 2  # hmmlearn's default is not flat.
    X = drawn(case)
    # hmmlearn's mixtures take covariances about the previous means, so learn those apart.
    for params in ["stmw", "stc"] if name == "GMMHMM" else [None, "t", "sm"][: 3 if form else 2]:
        own = options | {"n_iter": 3, "tol": -np.inf} | ({"params": params} if params else {})
        ours, theirs = (built(m, *case, **own).fit(X, LENGTHS) for m in (estimators, peer))
        assert_same_parameters(ours, theirs, rtol=1e-7, atol=1e-12)
        assert ours.monitor_.iter == 3
        if not has_priors:
            assert_allclose(ours.monitor_.history, theirs.monitor_.history)


def test_hmmlearns_default_prior_can_be_asked_for():
    case, options = ("GaussianHMM", "full", 3), {"n_iter": 4, "tol": -1}
    ours = built(estimators, *case, covars_prior=1e-2, **options).fit(drawn(case))
    assert_same_parameters(ours, built(peer, *case, **options).fit(drawn(case)), rtol=1e-7)


def test_the_poisson_prior_reaches_the_posterior_mode():
    case = ("PoissonHMM", None, 1)
    X, oracle = drawn(case, 40), built(peer, *case)
    ours = built(estimators, *case, lambdas_prior=20, lambdas_weight=5, params="l", tol=1e-10)

    def cost(logs):
        oracle.lambdas_ = np.exp(logs)[:, None]
        return -oracle.score(X) - np.sum(20 * logs - 5 * np.exp(logs))

    rates = ours.fit(X).lambdas_[:, 0]
    assert_allclose(rates, np.exp(minimize(cost, np.log(rates) + 0.02).x), rtol=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if case[2] > 1], ids=str)
def test_a_fit_from_the_data_beats_the_truth(case):
    truth, X = built(estimators, *case), drawn(case)
    model = clone(truth).set_params(random_state=0).fit(X)
    assert model.monitor_.converged and model.score(X) > truth.score(X)
    assert np.all(np.diff(model.monitor_.history) >= 0)
    assert model.get_params() == truth.get_params() | {"random_state": 0}
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    with_priors = clone(model).set_params(**priors_for(*case)).fit(X)
    assert with_priors.monitor_.converged


def test_a_fit_does_not_depend_on_units():
    X = drawn(("GaussianHMM", "diag", 3))
    large, small = (GaussianHMM(2, random_state=0).fit(X * unit) for unit in (1, 1e-6))
    assert_allclose(small.covars_ * 1e12, large.covars_, rtol=1e-3)


def test_some_attributes_given():
    X = np.random.default_rng(0).normal(np.repeat([5, -5, 0], 50))[:, None]
    model = GaussianHMM(3, init_params="mc", params="tmc", random_state=0)
    model.startprob_, model.transmat_ = [1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    assert_array_equal(model.fit(X).predict(X), np.repeat([0, 1, 2], 50))
    assert_array_equal(model.transmat_ == 0, [[0, 0, 1], [1, 0, 0], [1, 1, 0]])
    model = GaussianHMM(3, init_params="stc", params="stc")
    model.means_ = [[0], [5], [-5]]
    assert_array_equal(model.fit(X).predict(X), np.repeat([1, 2, 0], 50))
    assert_array_equal(model.means_, [[0], [5], [-5]])


def test_a_sparse_prior_empties_an_unused_move():
    X = np.repeat([0, 9], 50)
    model = PoissonHMM(2, transmat_prior=0.5, random_state=0).fit(X)
    assert model.monitor_.converged
    assert_allclose(model.transmat_, [[48.5 / 49, 0.5 / 49], [0, 1]], atol=1e-3)


def test_edits_are_seen():
    case = ("GaussianHMM", "full", 3)
    ours, theirs, X = built(estimators, *case), built(peer, *case), drawn(case)
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert ours.to_hmm() is ours.to_hmm()
    for model in (ours, theirs):
        model.means_[0, 1] += 1
        model.covars_[1] *= 2
        model.transmat_ = [[0.5, 0.5], [0.1, 0.9]]
    assert ours.score(X) == pytest.approx(theirs.score(X))
    ours.transmat_[0][0] = 0.4
    with pytest.raises(ValueError, match=r"transmat_ row 0 sums to 0\.9"):
        ours.predict(X)


@pytest.mark.parametrize("form", FORMS)
def test_covars_can_be_set_as_they_read(form):
    model = built(estimators, "GaussianHMM", form, 3)
    before = model.to_hmm()
    model.covars_ = model.covars_
    assert model.covars_.shape == (2, 3, 3) and model.to_hmm() == before
    with pytest.raises(ValueError, match="positive"):
        model.covars_ = -model.covars_


def test_the_monitor(capsys):
    case = ("GaussianHMM", "diag", 3)
    model = built(estimators, *case, n_iter=1, verbose=True).fit(drawn(case))
    assert not model.monitor_.converged and len(capsys.readouterr().err.splitlines()) == 1

    class Impatient(estimators.ConvergenceMonitor):
        converged = property(lambda self: self.iter == 2)

    model.set_params(n_iter=50, tol=0).monitor_ = Impatient(0, 50, False)
    assert model.fit(drawn(case)).monitor_.iter == 2


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (GaussianHMM(2, "round"), [[1.0], [2]], "covariance_type"),
        (GaussianHMM(0), [[1.0], [2]], "n_components"),
        (GaussianHMM(2, params="stx"), [[1.0], [2]], "letters"),
        (GaussianHMM(2, transmat_prior=[1, 2, 3]), [[1.0], [2]], "transmat_prior has shape"),
        (GaussianHMM(2, means_weight=-1), [[1.0], [2]], "means_weight"),
        (GaussianHMM(2), [[1.0], [np.inf]], "step 1"),
        (GMMHMM(2, 0), [[1.0], [2]], "n_mix"),
        (CategoricalHMM(2, n_features=2), [[0], [2]], "step 1"),
        (CategoricalHMM(2), ["a", "b"], "whole numbers"),
        (MultinomialHMM(2, 3), [[1, 2], [2, 2]], "n_trials"),
        (PoissonHMM(2), [[1], [-1]], "step 1"),
    ],
)
def test_a_refused_fit_changes_nothing(model, X, message):
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X)
    assert vars(model) == before
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_tables_gaps_and_pipelines():
    X = drawn(("GaussianHMM", "full", 3))
    X[::7, 1] = np.nan
    frame = pd.DataFrame(X, columns=list("abc"))
    model = GaussianHMM(2, "full", random_state=0).fit(frame, LENGTHS)
    assert type(model.predict_proba(frame)) is np.ndarray
    assert model.score(frame[list("cba")].assign(note="spare")) == model.score(X)
    assert model.to_hmm().log_likelihood(frame[list("bca")]) == model.score(X)
    with pytest.raises(ValueError, match="no 'b'"):
        model.predict(frame.rename(columns={"b": "z"}))
    pipeline = Pipeline([("scale", StandardScaler()), ("hmm", clone(model))])
    states = pipeline.fit(X, hmm__lengths=LENGTHS).predict(X, lengths=LENGTHS)
    assert_array_equal(states, model.predict(X, LENGTHS))
    assert pipeline.score(X, LENGTHS) == pipeline.fit(X, LENGTHS).score(X, LENGTHS)


def test_grid_search_over_a_list():
    sequences = [drawn(("PoissonHMM", None, 2), 50 + seed, seed) for seed in range(4)]
    search = GridSearchCV(PoissonHMM(random_state=0), {"n_components": [1, 2]}, cv=2)
    assert search.fit(sequences).best_params_ == {"n_components": 2}
    assert list(map(len, search.predict(sequences))) == [50, 51, 52, 53]


def test_the_classifier():
    rng = np.random.default_rng(0)
    # The classes have the same symbols in different rhythms, but for one symbol in one class.
    X = [np.arange(20 + k) // (1 if k % 2 else 5) % 2 for k in range(12)]
    X[0][3], y = 2, np.array(["slow", "fast"] * 6)
    model = HMMClassifier(CategoricalHMM(2, emissionprob_prior=1.5, random_state=0))
    assert model.fit(X, y).score(np.concatenate(X), y, lengths=list(map(len, X))) == 1
    short = rng.integers(3, size=(5, 3, 1))
    odds = np.exp([[own.score(x) for own in model.estimators_] for x in short]) * [0.2, 0.8]
    probs = model.set_params(class_prior=[0.2, 0.8]).fit(X, y).predict_proba(short)
    assert_allclose(probs, odds / odds.sum(axis=1, keepdims=True))
    assert cross_val_score(model.set_params(estimator__n_features=3), X, y, cv=2).min() == 1
    with pytest.raises(ValueError, match="a class a sequence"):
        model.fit(X, y[1:])


def test_conversion_refuses_other_things():
    with pytest.raises(NotFittedError):
        from_hmmlearn(peer.GaussianHMM(2))
    with pytest.raises(TypeError, match="not GaussianHMM"):
        from_hmmlearn(GaussianHMM(2))

"""The EM step and its options, against hmmlearn, counting by hand and numerical optimisation."""

import pickle

import numpy as np
import pytest
from scipy import optimize, sparse, stats

import hmmc
from hmmc import HMM, Categorical, Gaussian, Poisson, fit

STICKY = np.array([[0.9, 0.1], [0.2, 0.8]])
TEXTBOOK = {"tol": 0, "accelerate": False}
TRUTH = HMM([0.5, 0.5], STICKY, Gaussian([0.0, 3.0], [1.0, 2.0]))
X, STATES = TRUTH.sample(600, seed=1)


def assert_same_model(a, b, tolerance=1e-9):
    dense = [
        m.transitions.toarray() if sparse.issparse(m.transitions) else m.transitions for m in (a, b)
    ]
    assert dense[0] == pytest.approx(dense[1], abs=tolerance)
    assert a.start == pytest.approx(b.start, abs=tolerance)
    for name, value in a.emissions.parameters.items():
        assert value == pytest.approx(getattr(b.emissions, name), abs=tolerance)


@pytest.mark.parametrize("covariance", ["full", "diag", "spherical", "tied"])
def test_gaussian_steps_match_hmmlearn(covariance, isa):
    peers = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    x, means = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)), rng.normal(size=(2, 3))
    model = HMM([0.3, 0.7], STICKY, Gaussian(means, np.ones((2, 3)), covariance=covariance))
    result = fit(x, model, lengths=[100, 200], max_iter=4, **TEXTBOOK)

    options = {
        "init_params": "",
        "n_iter": 4,
        "tol": -np.inf,
        "covars_prior": 0,
        "covars_weight": 0,
    }
    peer = peers.GaussianHMM(2, covariance, **options)
    peer.startprob_, peer.transmat_, peer.means_ = model.start, STICKY, means
    unit = {"full": [np.eye(3)] * 2, "diag": np.ones((2, 3)), "spherical": [1.0, 1.0]}
    peer.covars_ = unit.get(covariance, np.eye(3))
    peer.fit(x, [100, 200])
    assert result.model.transitions == pytest.approx(peer.transmat_)
    assert result.model.emissions.means == pytest.approx(peer.means_)
    assert result.model.emissions.covariances[0] == pytest.approx(peer.covars_[0])
    assert result.log_likelihood == pytest.approx(peer.score(x, [100, 200]))
    assert result.n_iter == len(result.history) == 4 and not result.converged
    assert result.n_parameters == 9 + {"full": 12, "diag": 6, "spherical": 2, "tied": 6}[covariance]


def test_symbol_and_count_steps_follow_the_posterior(isa):
    x = np.random.default_rng(0).integers(3, size=200).astype(float)
    x[::7] = np.nan
    seen = ~np.isnan(x)
    model = HMM([0.5, 0.5], STICKY, Categorical([[0.5, 0.5, 0], [0.2, 0.3, 0.5]]))
    counts = (model.posterior(x).T @ (x[:, None] == np.arange(3)) + 2) * (model.emissions.probs > 0)
    moves = model.expected_counts(x).transitions
    result = fit(x, model, max_iter=1, pseudocount={"emissions": 2}, **TEXTBOOK)
    probs = result.model.emissions.probs
    assert probs == pytest.approx(counts / counts.sum(axis=1, keepdims=True))
    assert result.model.transitions == pytest.approx(moves / moves.sum(axis=1, keepdims=True))
    prior = 2 * np.log(probs[probs > 0]).sum()
    assert result.history[-1] == pytest.approx(result.model.log_likelihood(x) + prior)

    model = model.replace(emissions=Poisson([0.5, 2]))
    weights = model.posterior(x)[seen]
    rates = fit(x, model, max_iter=1).model.emissions.rates
    assert rates == pytest.approx(x[seen] @ weights / weights.sum(axis=0))


def test_missing_features_reach_the_maximum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2)) @ [[1, 0.8], [0, 0.6]]
    x[rng.random(x.shape) < 0.25] = np.nan

    def loss(p):
        root = np.array([[p[2], 0], [p[3], p[4]]])
        return -HMM([1], [[1]], Gaussian([p[:2]], covariances=[root @ root.T])).log_likelihood(x)

    best = optimize.minimize(loss, [0, 0, 1, 0, 1], method="Nelder-Mead", tol=1e-7).fun
    assert fit(x, Gaussian(), 1).log_likelihood == pytest.approx(-best, abs=1e-5)


def test_acceleration_reaches_the_same_optimum_sooner():
    truth = TRUTH.replace(emissions=Gaussian([0.0, 1.0], [1.0, 1.0]))
    x = truth.sample(3000, seed=0)[0]
    plain, quick = (
        fit(x, truth, accelerate=flag, max_iter=5000, start="free") for flag in (False, True)
    )
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert quick.n_iter < plain.n_iter / 2


def test_a_seed_fixes_every_bit():
    first, second = (fit(X, Gaussian(), 3, seed=5, threads=threads) for threads in (1, 2))
    assert first.model == second.model and np.array_equal(first.history, second.history)
    assert (np.diff(first.model.emissions.means) > 0).all()
    assert fit(X[:, None], Gaussian(), 2, restarts=1).model.emissions.means.shape == (2, 1)


def test_weights_repeat_sequences():
    a, b, c = X[:100], X[100:300], X[300:] * 1e6
    weighted = fit([a, b, c], TRUTH, weights=[3, 1, 0], max_iter=5, pseudocount=1, **TEXTBOOK)
    repeated = fit([a, a, a, b], TRUTH, max_iter=5, pseudocount=1, **TEXTBOOK)
    assert_same_model(weighted.model, repeated.model)
    assert weighted.bic == pytest.approx(repeated.bic)
    assert fit([a, b, c], Gaussian(), 2, weights=[3, 1, 0], seed=0).model.emissions.means.max() < 4


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_groups_and_labels_in_a_table(library):
    labels = [None if t % 3 else "ab"[state] for t, state in enumerate(STATES)]
    table = pytest.importorskip(library).DataFrame({"x": X, "id": np.arange(600) % 2, "s": labels})
    found = fit(table, Gaussian(), groups="id", labels="s", seed=0).model
    parts = [X[::2, None], X[1::2, None]]
    assert found == fit(parts, Gaussian(), labels=[labels[::2], labels[1::2]], seed=0).model
    assert found.states == ("a", "b")


def test_full_labels_count():
    words, tags = [["a", "b", "a"], ["b", "c"]], [["X", "Y", "X"], ["X", "X"]]
    result = fit(words, Categorical(), labels=tags, pseudocount=1)
    emissions = Categorical([[3 / 7, 2 / 7, 2 / 7], [1 / 4, 2 / 4, 1 / 4]])
    assert_same_model(
        result.model, HMM([3 / 4, 1 / 4], [[1 / 2, 1 / 2], [2 / 3, 1 / 3]], emissions)
    )
    assert result.model.emissions.symbols == ("a", "b", "c") and result.converged
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(words).sum())


def test_partial_labels_condition_the_posterior():
    labels = np.where(np.arange(600) % 5, np.nan, STATES)
    scores = stats.norm.logpdf(X[:, None], [0, 3], [1, 2**0.5])
    scores[np.abs(labels[:, None] - [0, 1]) > 0] = -np.inf
    weights = TRUTH.replace(emissions=hmmc.LogScores()).posterior(scores)
    means = fit(X, TRUTH, labels=labels, max_iter=1).model.emissions.means
    assert means == pytest.approx(X @ weights / weights.sum(axis=0))


def test_labels_for_many_states():
    labels = np.repeat(np.arange(300), 2)
    model = fit(X, Gaussian(), labels=labels, transitions="left-right").model
    assert model.emissions.means == pytest.approx(X.reshape(300, 2).mean(axis=1))


def test_rare_symbols():
    verbs, names = ["walking", "singing", "eating", "going"], ["Ann", "Bob", "Cy", "Di"]
    words = [[name, "is", verb] for name, verb in zip(names, verbs, strict=True)]
    words += [sentence[::-1] for sentence in [["Ed", "is", "doing"], ["Flo", "is", "seeing"]]]
    tags = [["N", "A", "V"]] * 4 + [["V", "A", "N"]] * 2
    model = fit(words, Categorical(unknown="rare"), labels=tags).model
    for tagger in (model, pickle.loads(pickle.dumps(model)), fit(words, model, labels=tags).model):
        assert list(tagger.viterbi(["jumping", "is", "Zed"]).labels) == ["V", "A", "N"]
    numbers = fit([5, 5, 5, 7, 9, 5], Categorical(unknown="rare"), 1).model
    assert numbers.log_likelihood([8]) > np.log(0.1)


def test_symbols_are_found_in_text():
    for text in ("ACgTNNAC", b"ACgTNNAC"):
        found = fit(text, Categorical(aliases={"g": "G"}, missing="N"), 1).model.emissions
        assert tuple(found.symbols) == tuple("ACGT")
        assert found.probs[0] == pytest.approx(np.array([2, 2, 1, 1]) / 6)


def test_viterbi_training_counts_along_the_best_path():
    path = TRUTH.viterbi(X).states
    result = fit(X, TRUTH, method="viterbi", max_iter=1)
    assert result.model.emissions.means == pytest.approx([X[path == k].mean() for k in (0, 1)])
    result = fit(X, Gaussian(), 2, method="viterbi", seed=0, start="free")
    assert result.converged and result.history[-1] == pytest.approx(
        result.model.viterbi(X).log_prob
    )
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(X))


def test_left_right_and_masks():
    rng = np.random.default_rng(0)
    xs = [np.repeat([5.0, 0, 9], rng.integers(5, 20, 3)) for _ in range(10)]
    xs = [x + rng.normal(size=len(x)) for x in xs]
    model = fit(xs, Gaussian(), 3, transitions="left-right", seed=0).model
    assert model.emissions.means == pytest.approx([5, 0, 9], abs=0.4)
    assert np.array_equal(model.transitions > 0, np.eye(3) + np.eye(3, k=1))
    assert model.start.tolist() == [1, 0, 0]
    mask = sparse.csr_array(np.eye(3) + np.roll(np.eye(3), 1, axis=1))
    cyclic = fit(xs, Gaussian(), transitions=mask, seed=0).model
    assert sorted(cyclic.emissions.means) == pytest.approx([0, 5, 9], abs=0.4)
    assert cyclic.transitions.nnz == 6
    assert fit(X, TRUTH, transitions=[[1, 1], [0, 1]]).model.transitions[1, 0] == 0


def test_sparse_equals_dense():
    matrix = 0.7 * np.eye(5) + 0.3 * np.roll(np.eye(5), 1, axis=1)
    model = HMM(np.full(5, 0.2), matrix, Gaussian(np.arange(5.0), np.ones(5)))
    thin = fit(X, model.replace(transitions=sparse.coo_array(matrix)), pseudocount=0.5, max_iter=9)
    assert isinstance(thin.model.transitions, sparse.coo_array)
    assert_same_model(thin.model, fit(X, model, pseudocount=0.5, max_iter=9).model, 1e-7)


def test_a_hundred_thousand_sparse_states():
    result = fit(X[:30], Gaussian(), 100_000, transitions="left-right", max_iter=2)
    assert result.model.transitions.nnz == 199_999
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(X[:30]))


def test_only_transitions_are_learned_for_scores():
    scores = stats.norm.logpdf(X[:, None], [0, 3], [1, 2**0.5])
    expected = fit(X, TRUTH, fixed="emissions").model.transitions
    assert fit(scores, hmmc.LogScores(), 2).model.transitions == pytest.approx(expected, abs=1e-4)


class Waits(hmmc.Emissions):
    def __init__(self, rates=None):
        self.rates, self.n_states = rates, None if rates is None else len(rates)

    def log_density(self, x):
        return np.log(self.rates) - np.outer(x, self.rates)

    def statistics(self, x, weights):
        return np.array([weights.sum(axis=0), x @ weights])

    def updated(self, statistics):
        return type(self)(statistics[0] / statistics[1])


class DeclaredWaits(Waits):
    constraints = {"rates": "positive"}  # noqa: RUF012


def test_a_users_family():
    x = np.random.default_rng(0).exponential(np.array([1, 20.0])[STATES])
    x[5] = np.nan
    plain, declared = (fit(x, kind(), 2, seed=0, restarts=2) for kind in (Waits, DeclaredWaits))
    assert sorted(1 / plain.model.emissions.rates) == pytest.approx([1, 20], rel=0.2)
    assert plain.log_likelihood == pytest.approx(declared.log_likelihood, abs=1e-3)
    assert declared.n_parameters == 5 and declared.standard_errors()["emissions.rates"].all()
    with pytest.raises(TypeError, match="Waits must declare constraints"):
        _ = plain.aic
    rates = fit(x, Waits(), labels=STATES).model.emissions.rates
    assert 1 / rates == pytest.approx([np.nanmean(x[k == STATES]) for k in (0, 1)])


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1, 1e6)])
def test_standard_errors_of_a_labelled_fit_are_the_textbook_ones(scale, shift):
    result = fit(X * scale + shift, Gaussian(), labels=STATES)
    errors, model = result.standard_errors(), result.model
    sizes, variances = np.bincount(STATES), model.emissions.variances
    assert errors["emissions.means"] == pytest.approx(np.sqrt(variances / sizes), rel=1e-3)
    assert errors["emissions.variances"] == pytest.approx(variances * (2 / sizes) ** 0.5, rel=1e-3)
    spread = model.transitions * (1 - model.transitions) / np.bincount(STATES[:-1])[:, None]
    assert errors["transitions"] == pytest.approx(np.sqrt(spread), rel=1e-3)
    assert np.isnan(errors["start"]).all()


def test_standard_errors_of_hidden_states_match_a_direct_hessian():
    model = TRUTH.replace(emissions=Poisson([2.0, 5.0]))
    x = model.sample(500, seed=0)[0]
    result = fit(x, model, fixed="start")

    def score(p):
        moves = [[1 - p[0], p[0]], [p[1], 1 - p[1]]]
        return HMM(model.start, moves, Poisson(p[2:])).log_likelihood(x)

    top = np.array([*result.model.transitions[[0, 1], [1, 0]], *result.model.emissions.rates])
    steps = 1e-4 * np.eye(4)
    hessian = [
        [
            score(top + a + b) - score(top + a - b) - score(top - a + b) + score(top - a - b)
            for a in steps
        ]
        for b in steps
    ]
    expected = np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-8)))
    errors = result.standard_errors()
    found = [*errors["transitions"][[0, 1], [1, 0]], *errors["emissions.rates"]]
    assert found == pytest.approx(expected, rel=5e-3)
    assert not errors["start"].any()


def test_standard_errors_of_covariances_and_at_a_floor():
    x = np.random.default_rng(0).normal(size=(400, 2)) @ [[1, 0.8], [0, 60]]
    result = fit(x, Gaussian(), 1)
    (matrix,) = result.model.emissions.covariances
    expected = np.sqrt((matrix**2 + np.outer(np.diag(matrix), np.diag(matrix))) / 400)
    assert result.standard_errors()["emissions.covariances"][0] == pytest.approx(expected, rel=2e-3)
    errors = fit(np.append(X[:99], np.full(50, 40)), Gaussian(), 2, seed=0).standard_errors()
    assert np.isnan(errors["emissions.variances"]).tolist() == [False, True]
    assert np.isfinite(errors["emissions.means"]).all()


@pytest.mark.parametrize("criterion", ["bic", "held-out"])
def test_select_states(criterion):
    chosen = hmmc.select_states(X, Gaussian(), [1, 2], criterion=criterion, seed=0, restarts=4)
    assert chosen.n_states == 2 and chosen.best.n_steps == 600
    one = stats.norm(X[:450].mean(), X[:450].std()).logpdf(X[450:]).sum()
    whole = stats.norm(X.mean(), X.std()).logpdf(X).sum()
    assert chosen.scores[1] == pytest.approx(
        2 * np.log(600) - 2 * whole if criterion == "bic" else -one
    )


def test_summary_progress_and_pickling(capsys):
    result = fit(X, TRUTH.replace(states=["calm", "wild"]))
    assert not capsys.readouterr().err
    assert f"{result.bic:.4f}" in result.summary() and "wild" in result.summary()
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()
    fit(X, TRUTH, progress=True)
    assert "objective" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [np.array, sparse.csc_matrix])
def test_reorder_and_align(kind):
    rng = np.random.default_rng(0)
    emissions = Gaussian(rng.normal(size=(4, 2)), rng.uniform(1, 2, (4, 2)))
    moves = kind(rng.dirichlet(np.ones(4), 4))
    model = HMM([0.1, 0.2, 0.3, 0.4], moves, emissions, states="abcd", end=[1, 0.5, 0, 1])
    x, order = model.sample(20, seed=0)[0], [2, 0, 3, 1]
    shuffled = model.reorder(order)
    assert shuffled.posterior(x) == pytest.approx(model.posterior(x)[:, order])
    assert shuffled == model.reorder("cadb") and shuffled.aligned_to(model) == model
    with pytest.raises(ValueError, match="each of the 4 states once"):
        model.reorder([0, 0, 1, 2])


@pytest.mark.parametrize(
    ("x", "model", "options", "message"),
    [
        (X, Gaussian(), {}, "needs n_states"),
        (TRUTH.sample(9, seed=0), Gaussian(), {"n_states": 2}, "unpack it"),
        (X, Gaussian, {"n_states": 2}, "a template such as"),
        (X, TRUTH, {"n_states": 3}, "has 2 states"),
        (X, Gaussian(), {"n_states": 10**6}, "the limit is"),
        (X, TRUTH, {"fixed": ["emissions.rates"]}, "emissions.means"),
        (X, Gaussian(), {"n_states": 2, "fixed": "emissions"}, "no values to hold"),
        (X, TRUTH, {"pseudocount": -1}, "pseudocount must be"),
        (X, TRUTH, {"tol": np.nan}, "tol must be"),
        (X, TRUTH, {"weights": [1, 2]}, "one a sequence"),
        (X, TRUTH, {"labels": [0, 1]}, "each of 600 steps"),
        (X, TRUTH, {"labels": STATES * 2}, "label 2 .row"),
        (X, Gaussian(), {"labels": STATES - 1}, "a label is -1"),
        (X, TRUTH, {"transitions": [[1, 1], [0, 0]]}, "out of state 1"),
        (X, TRUTH, {"transitions": "left-right", "start": "stationary"}, "reachable"),
        (X, TRUTH, {"transitions": "left-right", "labels": np.ones(600)}, "impossible"),
        ([1, 2, -3, 4], Poisson(), {"n_states": 2}, "step 2: -3"),
        ([1, 2, 0.5], Categorical(), {"n_states": 2}, "step 2: 0.5"),
        ([1, 2**40], Categorical(), {"n_states": 2}, "symbols="),
        ([1, np.inf], Gaussian(), {"n_states": 2}, "step 1"),
        ([np.nan] * 3, Gaussian(), {"n_states": 2}, "every observation is missing"),
    ],
)
def test_refusals(x, model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(x, model, **options)

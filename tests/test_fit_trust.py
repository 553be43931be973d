"""Every row counts, "converged" means a maximum, and the figures beside a fit are right."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_fit_collapse import TWO, chain

import hmmc
from hmmc import Gaussian, Poisson, fit

X, STATES = TWO.sample(1500, seed=0)
LONG = 200_000


@pytest.mark.parametrize("first", [17_000, 90_500])
def test_one_burst_of_counts(first):
    x = np.zeros(LONG, int)
    x[first : first + 200] = np.random.default_rng(first).poisson(5, 200)
    assert fit(x, Poisson(), 2, seed=0).model.emissions.rates.max() > 4


@pytest.mark.parametrize("form", ["array", "short sequences", "batches"])
def test_one_burst_between_two_states(form):
    x = chain(Gaussian([0, 10], [1, 1])).sample(LONG, seed=0)[0]
    x[90_500:90_700] = np.random.default_rng(0).normal(5, 1, 200)
    data = {"array": x, "short sequences": list(x.reshape(-1, 50))}.get(form)
    data = hmmc.Batches(np.split(x, 4)) if data is None else data
    assert_allclose(fit(data, Gaussian(), 3, seed=0).model.emissions.means, [0, 5, 10], atol=0.3)


def test_one_burst_of_a_rare_symbol():
    x = np.random.default_rng(0).integers(0, 3, LONG)
    x[17_000:17_200] = np.random.default_rng(1).integers(2, 4, 200)
    assert fit(x, hmmc.Categorical(), 2, seed=0).model.emissions.probs[:, 3].max() > 0.4


def test_one_stuck_stretch():
    x = np.random.default_rng(0).normal(size=LONG)
    x[17_000:17_300] = 0.1
    states = fit(x, Gaussian(), 2, seed=0, order_by="variance").model.viterbi(x).states
    assert np.flatnonzero(states == 0).tolist() == list(range(17_000, 17_300))


@pytest.mark.parametrize("size", [20_000, 100_000])
def test_one_wild_value_leaves_the_other_states_alone(size):
    rng = np.random.default_rng(0)
    x = rng.normal(4.0 * (np.cumsum(rng.random(size) < 0.05) % 2))
    x[size * 38_888 // 100_000] = 999
    family = fit(x, Gaussian(), 3, seed=0).model.emissions
    assert_allclose(family.means, [0, 4, 999], atol=0.1)
    assert_allclose(family.variances, 1, rtol=0.05)


@pytest.mark.parametrize(
    "template", [Gaussian(), Gaussian(covariance="diag"), hmmc.Independent([Gaussian(), Poisson()])]
)
def test_a_feature_that_is_present_only_briefly(template):
    x, states = TWO.sample(LONG // 2, seed=0)
    late, rows = np.full(len(x), np.nan), slice(300, 700)
    late[rows] = np.random.default_rng(0).normal(1000 + 5.0 * states[rows]).round()
    means = fit(np.c_[x, late], template, 2, seed=0, restarts=2).model.emissions.mean()
    assert_allclose(means[:, 1], [1000, 1005], atol=0.5)


@pytest.mark.parametrize("is_product", [False, True])
def test_unused_symbols_change_nothing(is_product):
    codes = (X[:300] > 1.5) + 2 * (np.arange(300) % 7 == 0)
    found = []
    for spacing in (1, 1000):
        x, template = codes * spacing, hmmc.Categorical()
        if is_product:
            x, template = np.c_[X[:300], x], hmmc.Independent([Gaussian(), template])
        result = fit(x, template, 2, seed=0)
        assert_allclose(result.log_likelihood, result.model.log_likelihood(x))
        found.append(result.max_log_likelihood)
    assert_allclose(found[1], found[0], atol=1e-3)


FLAT_LIMITS = {
    "dofs": (hmmc.StudentT([0, 0], [1, 4], [8, 8]), {"dofs": [2e4, 1e6]}),
    "sizes": (hmmc.NegativeBinomial([2, 9], [3, 5]), {"sizes": [1e7, 1e7]}),
    "rates": (Poisson([0.3, 9]), {"rates": [1e-30, 9]}),
    "probs": (hmmc.Bernoulli([0.05, 0.9]), {"probs": [1e-30, 1 - 1e-15]}),
    "symbols": (
        hmmc.Categorical([[0.9, 0.08, 0.02], [0.1, 0.3, 0.6]]),
        {"probs": [[0.9, 0.1, 1e-30], [0.1, 0.3, 0.6]]},
    ),
    "concentrations": (hmmc.VonMises([0, 3], [1, 5]), {"concentrations": [1e-30, 5]}),
}


@pytest.mark.parametrize("name", FLAT_LIMITS)
def test_a_parameter_comes_back_from_a_flat_limit(name):
    family, far = FLAT_LIMITS[name]
    truth = chain(family)
    x = truth.sample(3000, seed=0)[0]
    result = fit(x, truth.replace(emissions=family.replace(**far)))
    assert result.converged and result.log_likelihood > fit(x, truth).log_likelihood - 0.1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"labels": STATES},
        {"order": 2},
        {"durations": 200, "restarts": 1, "max_iter": 20},
        {"transitions": hmmc.LogitTransitions(), "inputs": np.arange(1500) % 3},
    ],
)
def test_a_new_sequence_may_begin_anywhere(options):
    model = fit(X, Gaussian(), 2, seed=0, **options).model
    inputs = np.zeros(5) if "inputs" in options else None
    assert [model.viterbi([v] * 5, inputs=inputs).states[0] for v in (-1.0, 4.0)] == [0, 1]


def test_the_default_is_the_textbook_estimate_with_one_more_sequence():
    default, free = (fit(X, TWO, start=start) for start in (None, "free"))
    assert free.model.start.min() < 1e-9 and default.model.emissions == free.model.emissions
    shares = free.model.expected_counts(X).occupancy / len(X)
    assert_allclose(default.model.start, (free.model.start + shares) / 2, atol=1e-5)
    assert default.max_log_likelihood == free.log_likelihood and default.bic == free.bic
    assert_allclose(default.log_likelihood, default.model.log_likelihood(X))
    assert fit(X, TWO, accelerate=False).model.start.min() < 1e-9


def test_states_that_flicker_need_good_evidence():
    noise = np.random.default_rng(3).normal(size=150)
    default, free = (fit(noise, Gaussian(), 3, seed=0, start=start) for start in (None, "free"))
    assert default.model.transitions.trace() > free.model.transitions.trace() + 0.5
    assert 0 < free.log_likelihood - default.max_log_likelihood < 24
    x = chain(Gaussian([0, 1.5], [1, 1]), stay=0.1).sample(600, seed=0)[0]
    assert fit(x, Gaussian(), 2, seed=0).model.transitions.trace() < 0.5


def test_a_state_that_was_never_left_can_be():
    rng = np.random.default_rng(0)
    model = fit(rng.normal(np.repeat([0, 3], 200)), Gaussian(), 2, seed=0).model
    assert model.viterbi(rng.normal(np.repeat([3, 0], [30, 10]))).states[[0, -1]].tolist() == [1, 0]


@pytest.mark.parametrize("origin", [2010, 1e6])
@pytest.mark.parametrize("part", ["transitions", "emissions"])
def test_standard_errors_do_not_depend_on_the_origin(part, origin):
    year = np.random.default_rng(0).integers(0, 10, len(X))
    template = hmmc.Regression() if part == "emissions" else Gaussian()
    moves = hmmc.LogitTransitions() if part == "transitions" else None
    fits = [
        fit(X, template, labels=STATES, inputs=year + k, transitions=moves) for k in (0, origin)
    ]
    near, far = (own.standard_errors()[f"{part}.coefficients"] for own in fits)
    assert np.isfinite(near).any()
    assert_allclose(far, near, rtol=0.02)


def test_collinear_inputs_have_no_standard_errors():
    z = np.random.default_rng(0).normal(size=(len(X), 2))
    result = fit(X, hmmc.Regression(), 1, inputs=np.c_[z, 2 * z[:, 1]])
    assert np.isinf(result.standard_errors()["emissions.coefficients"]).tolist() == [
        [False, True, True]
    ]


def test_aic_uses_the_likelihood_that_was_maximised():
    labels = np.where(np.arange(len(X)) % 2, STATES, np.nan)
    result = fit(X, Gaussian(), 2, labels=labels, seed=0, start="free")
    assert_allclose(result.aic, 2 * 7 - 2 * result.model.log_likelihood(X, labels=labels))


def test_bic_counts_observed_rows():
    padded = np.r_[X, np.full(700, np.nan)]
    assert_allclose(fit(padded, TWO).bic, fit(X, TWO).bic, atol=0.01)
    assert fit(hmmc.Batches([padded, X]), TWO).n_steps == 3000
    assert fit([padded, X], TWO, weights=[2, 1]).n_steps == 4500
    assert fit(X, hmmc.Regression(lags=3), 1).n_steps == 1497


def test_held_out_steps_follow_those_before_them():
    chosen = hmmc.select_states(X, Gaussian(), [2], criterion="held-out", seed=0)
    model = chosen.fits[2].model
    assert_allclose(-chosen.scores[2], model.log_likelihood(X) - model.log_likelihood(X[:1125]))


def test_names_are_kept_and_matched():
    frame = pd.DataFrame({"id": ["b"] * 3 + ["a"] * 3, "x": [0, 1, 2, 100, 101, 102.0], "y": X[:6]})
    weights = pd.Series({"a": 0.0, "b": 1.0})
    for groups in ("id", frame["id"]):
        model = fit(frame, Gaussian(), 1, groups=groups, weights=weights).model
        assert model.feature_names == ("x", "y") and model.emissions.means[0, 0] == 1
    parts = [frame[["x", "y"]], frame[["y", "x"]]]
    whole = fit(parts[0], Gaussian(), 1).model
    for other in fit(hmmc.Batches(parts), Gaussian(), 1).model, fit(parts[1], whole).model:
        assert other.feature_names == ("x", "y")
        assert_allclose(other.emissions.means, whole.emissions.means)
    chosen = hmmc.select_states(parts[0], Gaussian(), [1], criterion="held-out")
    assert chosen.best.model.feature_names == chosen.fits[1].model.feature_names == ("x", "y")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (TWO, {"pseudocount": {"emissions": 1}}, "Gaussian has no probabilities"),
        (TWO, {"pseudocount": {"start": 1}, "fixed": "start"}, "start"),
        (TWO, {"pseudocount": {"start": 1}, "start": "stationary"}, "start"),
        (TWO, {"pseudocount": 1, "fixed": ["start", "transitions"]}, "nothing"),
        (TWO, {"threads": 0}, "threads"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        fit(X, model, **options)


def test_held_out_is_refused_beside_another_criterion():
    with pytest.raises(ValueError, match="held_out"):
        hmmc.select_states(X, Gaussian(), [1], held_out=0.5)


@pytest.mark.parametrize("template", [Gaussian(), hmmc.GaussianMixture(n_components=2)])
def test_too_many_features_are_refused(template):
    with pytest.raises(ValueError, match="10,000 features"):
        fit(np.ones((3, 10_000)), template, 2)

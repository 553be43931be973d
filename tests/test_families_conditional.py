"""Families that read inputs or lags, against SciPy and statsmodels; and tied states."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from families import chain_of, check_slopes
from scipy import special, stats

import hmmc

RNG = np.random.default_rng(0)
LENGTH = 1500
INPUTS = pd.DataFrame(
    {"a": RNG.normal(size=LENGTH), "b": RNG.random(LENGTH), "time": RNG.normal(0, 0.3, LENGTH)}
    | {"n": RNG.integers(0, 30, LENGTH)}
)
SLOPES = np.array([[0.5, -0.4], [-0.3, 0.6]])
EFFECT = INPUTS[["a", "b"]].to_numpy() @ SLOPES.T + INPUTS[["time"]].to_numpy()
GROWTH, TRIALS = np.exp(EFFECT), INPUTS[["n"]].to_numpy()
ODDS = special.expit(special.logit([0.1, 0.8]) + EFFECT)
MASS = np.array([0.3, 0.1])

# The family at inputs of 0, its template, and its distribution (T, N) without any zero mass.
GLMS = {
    "poisson": (hmmc.Poisson([2, 900]), hmmc.Poisson(), stats.poisson([2, 900] * GROWTH)),
    "poisson zeros": (
        hmmc.Poisson([2, 30], MASS),
        hmmc.Poisson(zero_inflated=True),
        stats.poisson([2, 30] * GROWTH),
    ),
    "negative binomial": (
        hmmc.NegativeBinomial([3, 900], [2, 20]),
        hmmc.NegativeBinomial(),
        stats.nbinom([2, 20], [2, 20] / ([2, 20] + [3, 900] * GROWTH)),
    ),
    "gamma zeros": (
        hmmc.Gamma([0.8, 20], [1, 2], MASS),
        hmmc.Gamma(zero_inflated=True),
        stats.gamma([0.8, 20], scale=[1, 2] * GROWTH),
    ),
    "exponential": (
        hmmc.Exponential([5, 0.1]),
        hmmc.Exponential(),
        stats.expon(scale=[0.2, 10] * GROWTH),
    ),
    "weibull": (
        hmmc.Weibull([0.8, 5], [1, 20]),
        hmmc.Weibull(),
        stats.weibull_min([0.8, 5], scale=[1, 20] * GROWTH),
    ),
    "log normal": (
        hmmc.LogNormal([0, 3], [1, 0.25]),
        hmmc.LogNormal(),
        stats.lognorm([1, 0.5], scale=np.exp([0, 3]) * GROWTH),
    ),
    "gaussian": (
        hmmc.Gaussian([0, 3], [1, 0.25]),
        hmmc.Gaussian(),
        stats.norm(np.add([0, 3], EFFECT), [1, 0.5]),
    ),
    "bernoulli": (hmmc.Bernoulli([0.1, 0.8]), hmmc.Bernoulli(), stats.bernoulli(ODDS)),
    "binomial": (
        hmmc.Binomial([0.1, 0.8], "n"),
        hmmc.Binomial(n_trials="n"),
        stats.binom(TRIALS, ODDS),
    ),
    "beta": (
        hmmc.Beta([1, 32], [9, 8]),
        hmmc.Beta(),
        stats.beta([10, 40] * ODDS, [10, 40] * (1 - ODDS)),
    ),
}
each_glm = pytest.mark.parametrize("name", GLMS)


def glm_case(name):
    model = chain_of(hmmc.GLM(GLMS[name][0], SLOPES, columns=["a", "b"], offset="time"))
    x = model.sample(LENGTH, seed=1, inputs=INPUTS)[0].astype(float)
    x[::11] = np.nan
    return model, x


def likelihood_of(scores):
    return chain_of(hmmc.LogScores()).log_likelihood(scores)


@each_glm
def test_a_glm_scores_and_predicts_as_scipy_does(name, each_isa):
    (model, x), frozen = glm_case(name), GLMS[name][2]
    y, mass = x[:, None], MASS if "zeros" in name else np.zeros(2)
    is_discrete = model.emissions.is_discrete
    with np.errstate(all="ignore"):
        plain = frozen.logpmf(y) if is_discrete else np.where(y == 0, -np.inf, frozen.logpdf(y))
        scores = np.logaddexp(np.log(mass * (y == 0)), np.log1p(-mass) + plain)
    for _ in each_isa():
        fresh = chain_of(model.emissions.replace())
        assert_close(fresh.log_likelihood(x, inputs=INPUTS), likelihood_of(scores))
    assert_close(model.emissions.mean_at(INPUTS), (1 - mass) * np.nan_to_num(frozen.mean()))
    middle = mass + (1 - mass) * frozen.cdf(y) - np.exp(scores) * (is_discrete | (y == 0)) / 2
    expected = stats.norm.ppf((model.predicted(x, inputs=INPUTS) * middle).sum(axis=1))
    assert_close(model.residuals(x, inputs=INPUTS), expected, 1e-7)
    check_slopes(model, x, INPUTS)


@each_glm
def test_a_glm_is_recovered_and_survives_a_file(name, tmp_path):
    truth, x = glm_case(name)
    template = hmmc.GLM(GLMS[name][1], columns=["a", "b"], offset="time")
    result = hmmc.fit(x, template, 2, inputs=INPUTS, seed=0, restarts=4, start="free")
    assert result.converged
    gain = result.log_likelihood - truth.log_likelihood(x, inputs=INPUTS)
    assert 0 < gain < 10 + result.n_parameters
    assert_close(result.model.emissions.coefficients, SLOPES, 0.9 if name == "bernoulli" else 0.5)
    result.model.save(tmp_path / "glm.json")
    for copy in hmmc.load(tmp_path / "glm.json"), pickle.loads(pickle.dumps(result.model)):
        assert copy == result.model
        assert copy.log_likelihood(x, inputs=INPUTS) == result.model.log_likelihood(
            x, inputs=INPUTS
        )


@each_glm
def test_a_glm_of_degenerate_data_is_valid(name):
    x, inputs = glm_case(name)[1][1:11], INPUTS[1:11].assign(n=30, twice=2 * INPUTS.a, one=1)
    template = hmmc.GLM(GLMS[name][1], offset="time")
    for y in x, np.full(10, x.min()), np.where(inputs.a > 0, x.max(), x.min()):
        result = hmmc.fit(y, template, 2, inputs=inputs, seed=0, restarts=2, max_iter=15)
        model = pickle.loads(pickle.dumps(result.model))
        assert_close(model.log_likelihood(y, inputs=inputs), result.log_likelihood)
        assert np.isfinite(result.log_likelihood)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_one_state_is_statsmodels_glm_even_far_from_the_origin(name):
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(2)
    data = INPUTS.assign(year=2000 + 10 * INPUTS.b, site=rng.choice(["x", "y", "z"], LENGTH))
    predictor = 0.3 * data.a - 0.4 * (data.year - 2005) + 0.5 * (data.site == "z") + data.time
    if name == "poisson":
        data["y"] = response = rng.poisson(np.exp(predictor))
        family, theirs = hmmc.Poisson(), sm.families.Poisson()
    else:
        data["n"] += 1
        data["y"] = rng.binomial(data.n, special.expit(predictor))
        response = np.column_stack([data.y, data.n - data.y])
        family, theirs = hmmc.Binomial(n_trials="n"), sm.families.Binomial()
    design = np.column_stack(
        [data.a * 0 + 1, data.a, data.year, data.site == "y", data.site == "z"]
    )
    expected = sm.GLM(response, design, theirs, offset=data.time.to_numpy()).fit(tol=1e-12)
    names = ["a", "year", "site", "time"] + ["n"] * (name == "binomial")
    result = hmmc.fit(data[["y", *names]], hmmc.GLM(family, offset="time"), 1, inputs=names)
    fitted, errors = result.model.emissions, result.standard_errors()
    assert_close(result.log_likelihood, expected.llf)
    found = np.append(fitted.intercepts, fitted.coefficients)
    np.testing.assert_allclose(found, expected.params, 1e-6, 1e-7)
    found = np.append(errors["emissions.intercepts"], errors["emissions.coefficients"])
    np.testing.assert_allclose(found, expected.bse, 1e-3)


def test_trials_can_come_from_an_input():
    truth = chain_of(hmmc.Binomial([0.2, 0.7], "n"))
    x = truth.sample(LENGTH, seed=0, inputs=INPUTS)[0]
    scores = stats.binom.logpmf(x[:, None], TRIALS, [0.2, 0.7])
    assert_close(truth.log_likelihood(x, inputs=INPUTS), likelihood_of(scores))
    fitted = hmmc.fit(x, hmmc.Binomial(n_trials="n"), 2, inputs=INPUTS, seed=0).model
    assert_close(fitted.emissions.probs, [0.2, 0.7], 0.02)
    assert abs(fitted.residuals(x, inputs=INPUTS).std() - 1) < 0.1
    with pytest.raises(ValueError, match=r"step 1.*from 0 to its input 'n'"):
        truth.log_likelihood([1, 5], inputs=pd.DataFrame({"n": [4, 4]}))
    with pytest.raises(ValueError, match=r"step 1.*not a number of trials"):
        truth.log_likelihood([1, 1], inputs=pd.DataFrame({"n": [4, 4.5]}))


LINES = np.array([[[0.5, 0.2, 0, -0.2, 1], [-0.3, 0.4, 0.1, 0, 0]]]) * [[[1]], [[-1]]]
NOISE = np.array([[[1, 0.6], [0.6, 2]], [[0.3, -0.1], [-0.1, 0.2]]])
VAR = hmmc.Regression([[0, 1], [3, -2]], LINES, lags=2, covariances=NOISE, columns=["a"])


def var_data(gaps):
    x = chain_of(VAR).sample(LENGTH, seed=0, inputs=INPUTS)[0]
    x[np.random.default_rng(0).random(x.shape) < gaps] = np.nan
    return x


def test_a_var_scores_as_scipy_does(each_isa):
    x, scores = var_data(0.08)[:120], np.zeros((120, 2))
    for t, state in np.ndindex(120, 2):
        regressors, seen = np.r_[x[t - 1], x[t - 2], INPUTS.a[t]], ~np.isnan(x[t])
        if t >= 2 and seen.any() and not np.isnan(regressors).any():
            mean = VAR.intercepts[state] + LINES[state] @ regressors
            noise = NOISE[state][seen][:, seen]
            scores[t, state] = stats.multivariate_normal.logpdf(x[t, seen], mean[seen], noise)
    for _ in each_isa():
        model = chain_of(VAR.replace())
        assert_close(model.log_likelihood(x, inputs=INPUTS[:120]), likelihood_of(scores))
        check_slopes(model, x, INPUTS[:120])


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_var_is_recovered(gaps):
    x, template = var_data(gaps), hmmc.Regression(lags=2, columns=["a"])
    result = hmmc.fit(x, template, 2, inputs=INPUTS, seed=0, restarts=4)
    fitted = result.model.emissions
    assert isinstance(fitted, hmmc.Regression) and result.n_parameters == 3 + 2 * (12 + 3)
    assert_close(fitted.coefficients, LINES, 0.15)
    assert_close(fitted.covariances, NOISE, 0.2)
    residuals = result.model.residuals(x, inputs=INPUTS)
    assert_close(np.nanstd(residuals, axis=0), [1, 1], 0.05)


def test_a_var_of_one_state_is_least_squares():
    x = var_data(0)
    design = np.column_stack([np.ones(LENGTH - 1), x[:-1]])
    lines = np.linalg.lstsq(design, x[1:])[0]
    fitted = hmmc.fit(x, hmmc.Regression(lags=1), 1).model.emissions
    assert_close(np.vstack([fitted.intercepts, fitted.coefficients[0].T]), lines)
    assert_close(fitted.covariances[0], np.cov((x[1:] - design @ lines).T, bias=True))


def test_conditional_parts_multiply_and_stream():
    glm, counts = glm_case("binomial")
    family = hmmc.Independent([VAR, glm.emissions, hmmc.Tied(hmmc.Poisson([3]), [0, 0])])
    x = np.column_stack([var_data(0.05), counts, np.ones(LENGTH)])[:40]
    model, inputs = chain_of(family), INPUTS[:40]
    path = np.zeros(40, int)
    parts = zip(family.parts, (x[:, :2], x[:, 2], x[:, 3]), (inputs, inputs, None), strict=True)
    each = [chain_of(part).log_likelihood(y, inputs=own, labels=path) for part, y, own in parts]
    moves = np.log(0.5) + 39 * np.log(0.95)
    assert_close(model.log_likelihood(x, inputs=inputs, labels=path), sum(each) - 2 * moves)
    live = hmmc.OnlineFilter(model)
    steps = [
        live.update(row, inputs=own) for row, own in zip(x, inputs.to_dict("records"), strict=True)
    ]
    assert_close(sum(steps), model.log_likelihood(x, inputs=inputs))


def test_tied_states_share_their_data():
    cycle = [[0.8, 0.2, 0], [0, 0.8, 0.2], [0.1, 0, 0.9]]
    truth = hmmc.HMM([1, 0, 0], cycle, hmmc.Tied(hmmc.Poisson([2, 9]), [0, 0, 1]))
    x = truth.sample(2000, seed=0)[0]
    untied = truth.replace(emissions=hmmc.Poisson([2, 2, 9]))
    assert_close(truth.posterior(x), untied.posterior(x))
    weights = untied.posterior(x) @ [[1, 0], [1, 0], [0, 1]]
    step = hmmc.fit(x, truth, max_iter=1, accelerate=False)
    assert_close(step.model.emissions.family.rates, x @ weights / weights.sum(axis=0))
    assert step.n_parameters == 3 + 2
    fitted = hmmc.fit(x, hmmc.Tied(hmmc.Poisson(), [0, 0, 1]), seed=0, start="free")
    assert list(fitted.model.emissions.index) == [0, 0, 1]
    assert fitted.log_likelihood > truth.log_likelihood(x)


def test_a_tied_row_does_not_collapse():
    x = np.random.default_rng(3).normal(size=60)
    x[[7, 40]] = 0.5
    for seed in range(3):
        fitted = hmmc.fit(x, hmmc.Tied(hmmc.Gaussian(), [0, 1, 1]), seed=seed).model
        assert fitted.emissions.family.variances.min() > 1e-3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hmmc.GLM(hmmc.VonMises()), "GLM takes one of"),
        (lambda: hmmc.GLM(hmmc.Poisson([1, 2]), [[1, 2]]), "needs 2 row"),
        (lambda: hmmc.GLM(hmmc.Poisson([0, 2]), [1, 2]), "must be finite"),
        (lambda: hmmc.GLM(hmmc.Poisson([[1, 2]]), [1]), "one feature"),
        (lambda: hmmc.GLM(hmmc.Poisson(), [1]), "a family with parameters"),
        (lambda: hmmc.Tied(hmmc.Poisson([1, 2]), [0, 0]), "row 1"),
        (lambda: hmmc.Tied(hmmc.Poisson([1, 2]), [0, 2]), r"index\[1\]"),
        (lambda: hmmc.Binomial([0.5]), "needs n_trials"),
        (lambda: hmmc.WrappedCauchy([0], [1]), "below 1"),
        (lambda: hmmc.StudentT([[0, 0]], [[[1, 2], [2, 1]]], [3]), "not positive definite"),
        (lambda: VAR.replace(lags=3), "each feature at each lag"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()

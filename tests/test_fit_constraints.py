"""Held entries, ties, priors and `maximize`, against SciPy's optimiser and published fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

import hmmc
from hmmc import HMM, Gaussian, Poisson, fit
from hmmc.bayes import Dirichlet, GammaPrior, NormalInverseWishart, NormalPrior
from hmmc.fitting.ascent import Surface
from hmmc.fitting.em import EM, Options

MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])
TRUTH = HMM([0.5, 0.5], MOVES, Gaussian([0, 3], [1, 2]), states=["calm", "wild"])
X = TRUTH.sample(400, seed=0)[0]
U = np.random.default_rng(0).normal(size=400)
PLAIN = {"start": "stationary"}


def two_states(p, q, family):
    return HMM([q / (p + q), p / (p + q)], [[1 - p, p], [q, 1 - q]], family)


def highest(objective, first):
    return -optimize.minimize(lambda v: -objective(v), first, method="BFGS", tol=1e-7).fun


def chain(v, family):
    return two_states(*special.expit(v[:2]), family)


def test_a_held_mean():
    result = fit(
        X,
        TRUTH.replace(emissions=Gaussian([0.5, 3], [1, 2])),
        fixed="emissions.means[calm]",
        **PLAIN,
    )
    best = highest(
        lambda v: chain(v, Gaussian([0.5, v[2]], np.exp(v[3:]))).log_likelihood(X),
        [-2, -2, 3, 0, 0],
    )
    assert_allclose(result.log_likelihood, best, atol=1e-5)
    assert result.model.emissions.means[0] == 0.5 and result.n_parameters == 5 and result.converged
    errors = result.standard_errors()["emissions.means"]
    assert errors[0] == 0 < errors[1]


def test_tied_coefficients_far_from_the_origin():
    y, u = X + 0.7 * U, U + 2000
    result = fit(
        y, hmmc.Regression(), 2, inputs=u, tied=["emissions.coefficients"], seed=0, **PLAIN
    )

    def objective(v):
        return chain(v, hmmc.Regression(v[2:4], [v[4]] * 2, np.exp(v[5:]))).log_likelihood(
            y, inputs=U
        )

    assert_allclose(result.log_likelihood, highest(objective, [-2, -2, 0, 3, 0, 0, 0]), atol=1e-4)
    assert np.ptp(result.model.emissions.coefficients) == 0 and result.n_parameters == 7


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_held_transitions(form):
    moves = [[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0, 0.3, 0.7]]
    model = HMM([1, 0, 0], form(moves), Poisson([1, 5, 12]))
    x = model.sample(500, seed=0)[0]
    result = fit(x, model, fixed=["transitions[2]", "transitions[0, 1]", "emissions"], tol=1e-9)
    found = sparse.csr_array(result.model.transitions).toarray()
    assert found[0, 1] == 0.15 and list(found[2]) == moves[2] and result.n_parameters == 3

    def objective(v):
        stay = 0.85 * special.expit(v[0])
        rows = [[stay, 0.15, 0.85 - stay], special.softmax([0, *v[1:]]), moves[2]]
        return model.replace(transitions=np.array(rows)).log_likelihood(x)

    assert_allclose(result.log_likelihood, highest(objective, [2, 2, 0]), atol=1e-5)


def test_a_covariance_held_at_zero():
    x = np.random.default_rng(0).multivariate_normal([0, 1], [[1, 0.6], [0.6, 2]], 200)
    model = HMM([1], [[1]], Gaussian([[0, 0]], covariances=[np.eye(2)]))
    result = fit(x, model, fixed=["emissions.covariances[0, 0, 1]"])
    assert_allclose(result.model.emissions.covariances[0], np.diag(x.var(axis=0)), atol=1e-4)
    assert result.n_parameters == 4


def test_restarts_with_a_model_search_over_the_rest():
    poor = HMM([0.5, 0.5], MOVES, Gaussian([0, 300], [1, 1]))
    options = {"fixed": ["emissions.means[0]", "transitions"]}
    alone, searched = fit(X, poor, **options), fit(X, poor, restarts=8, seed=0, **options)
    assert searched.log_likelihood > alone.log_likelihood + 50
    assert searched.model.emissions.means[0] == 0
    assert np.array_equal(searched.model.transitions, MOVES)


RATES = [[-0.1, 0.1], [0.3, -0.3]]
KINDS = {
    "logit": (hmmc.LogitTransitions([[0, -2], [-1, 0]], [[0, 0.5], [-1, 0]]), U),
    "rates": (hmmc.RateTransitions(RATES), np.cumsum(np.abs(U))),
    "jump": (hmmc.JumpTransitions([0.8, 0.7], [0.4, 0.6]), None),
}
SWAP = [[0, 1], [1, 0]]
MODELS = {name: (TRUTH.replace(transitions=kind), u) for name, (kind, u) in KINDS.items()} | {
    "matrix": (TRUTH, None),
    "table": (hmmc.HSMM([0.5, 0.5], SWAP, TRUTH.emissions, np.full((2, 4), 0.25)), None),
    "durations": (
        hmmc.HSMM(
            [0.5, 0.5], SWAP, TRUTH.emissions, hmmc.NegativeBinomialDurations([8, 5], [2, 3])
        ),
        None,
    ),
    "order": (
        hmmc.HigherOrderHMM(np.full((2, 2), 0.25), [MOVES, MOVES[::-1]], TRUTH.emissions),
        None,
    ),
    "mixture": (hmmc.Mixture([0.4, 0.6], TRUTH.emissions), None),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_objective(name):
    model, u = MODELS[name]
    for start in ("free", "stationary") if name in ("matrix", "rates") else ("free",):
        result = fit(X, model, inputs=u, max_iter=0, start=start)
        run = EM(result._maximum, result._source, Options(1, None, False))
        surface = Surface(run.point, run.source)
        vector = surface.space.vector
        steps = 1e-5 * np.eye(len(vector))
        expected = [(surface.height(vector + h) - surface.height(vector - h)) / 2e-5 for h in steps]
        assert_allclose(surface.gradient(run.point, vector), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "fewer"),
    [
        ("logit", {"tied": "transitions.coefficients"}, 1),
        ("logit", {"fixed": "transitions.intercepts[calm, wild]"}, 1),
        ("rates", {"tied": "transitions.rates"}, 1),
        ("rates", {"fixed": "transitions[0]"}, 1),
        ("jump", {"tied": "transitions.stay"}, 1),
        ("matrix", {"tied": "transitions"}, 1),
        ("matrix", {"fixed": "start[0]", "tied": "emissions.variances"}, 2),
        ("durations", {"tied": "durations.sizes"}, 1),
        ("table", {"fixed": "durations[0, :2]"}, 2),
        ("order", {"fixed": "transitions[0, 1]"}, 1),
    ],
)
def test_any_transitions_take_constraints(name, options, fewer):
    model, u = MODELS[name]
    free = fit(X, model, inputs=u, start="free", max_iter=0)
    result = fit(X, model, inputs=u, start="free", **options)
    assert result.converged and result.n_parameters == free.n_parameters - fewer
    assert_allclose(result.model.log_likelihood(X, inputs=u), result.log_likelihood)
    run = EM(result._maximum, result._source, Options(1, None, False))
    surface = Surface(run.point, run.source)
    assert np.abs(surface.gradient(run.point, surface.space.vector)).max() < 0.03
    assert len(result.covariance().names) == result.n_parameters and result.summary()


def test_conjugate_priors_give_the_textbook_mode():
    x, labels = np.array([0, 1, 2, 9, 7, 1]), np.array([0, 0, 0, 1, 1, 0])
    priors = {"transitions": Dirichlet([[3, 2], [2, 2]]), "emissions": GammaPrior(3, 0.5)}
    model = fit(x, Poisson(), labels=labels, priors=priors).model
    assert_allclose(model.emissions.rates, [(4 + 2) / 4.5, (16 + 2) / 2.5])
    assert_allclose(model.transitions, [[4 / 6, 2 / 6], [0.5, 0.5]])


def test_a_normal_prior_chooses_the_order_of_the_states():
    prior = NormalInverseWishart(mean=[3, 0], weight=5, dofs=4, scale=2)
    result = fit(X, Gaussian(), 2, priors={"emissions": prior}, seed=0, **PLAIN)

    def objective(v):
        means, variances = v[2:4], np.exp(v[4:])
        density = stats.invgamma.logpdf(variances, 2, scale=1)
        density += stats.norm.logpdf(means, [3, 0], (variances / 5) ** 0.5)
        return chain(v, Gaussian(means, variances)).log_likelihood(X) + density.sum()

    best = optimize.minimize(lambda v: -objective(v), [-2, -2, 3, 0, 0, 0]).x
    assert_allclose(result.model.emissions.means, best[2:4], atol=1e-3)
    assert_allclose(result.model.emissions.variances, np.exp(best[4:]), rtol=1e-3)


def test_a_prior_tames_separated_data():
    y, template = (U > 0) * 1, hmmc.GLM(hmmc.Bernoulli())
    plain = fit(y, template, 1, inputs=U)
    assert np.isfinite(plain.model.emissions.coefficients).all() and plain.log_likelihood > -1e-3
    assert (
        "emissions.coefficients[0, 0]" in plain.undetermined() and "undetermined" in plain.summary()
    )
    result = fit(y, template, 1, inputs=U, priors={"emissions.coefficients": NormalPrior(0, 2)})
    best = optimize.minimize(
        lambda v: np.logaddexp(0, (1 - 2 * y) * (v[0] + v[1] * U)).sum() + v[1] ** 2 / 8, [0, 0]
    )
    assert_allclose(result.model.emissions.coefficients[0, 0], best.x[1], rtol=1e-3)
    assert result.undetermined() == []


def test_a_category_with_no_events_and_collinear_inputs_are_undetermined():
    site = np.random.default_rng(1).choice(list("abc"), 400)
    y = np.random.default_rng(2).poisson(np.exp(0.5 * U)) * (site != "c")
    inputs = pd.DataFrame({"u": U, "v": U**2, "twice": 2 * U**2, "site": site})
    result = fit(y, hmmc.GLM(Poisson()), 1, inputs=inputs)
    assert result.undetermined() == [f"emissions.coefficients[0, {k}]" for k in (1, 2, 4)]
    assert "coefficients[site=c]" in result.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["emissions.mean[0]"]}, "the parts are.*emissions.means"),
        ({"fixed": ["emissions.means[2]"]}, "from 0 to 1, or one of.*calm"),
        ({"fixed": ["emissions.means[0, 0]"]}, r"has shape \(2,\)"),
        ({"fixed": ["transitions[0]"], "order_by": "mean"}, "order_by"),
        ({"tied": ["variances"]}, "tied names 'variances', but the parts are"),
        ({"tied": ["start"]}, "no free row"),
        ({"tied": "emissions.means", "fixed": "emissions.means[0]"}, "must be equal"),
        ({"tied": "emissions.means", "method": "viterbi"}, 'method="em"'),
        ({"priors": {"moves": Dirichlet()}}, "priors names 'moves'"),
        ({"priors": {"transitions": GammaPrior()}}, "must be a Dirichlet"),
        ({"priors": {"transitions": Dirichlet([1, 2, 3])}}, "does not fit"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(X, TRUTH, **options)


def test_maximize_equals_fit_with_its_standard_errors():
    def build(p, q, means, variances):
        return two_states(p, q, Gaussian(means, variances))

    first = {"p": 0.5, "q": 0.5, "means": [-1, 1], "variances": [9, 9]}
    bounds = {"p": (0, 1), "q": (0, 1), "variances": (0, None)}
    result, expected = (
        hmmc.maximize(X, build, first, bounds=bounds),
        fit(X, TRUTH, tol=1e-9, **PLAIN),
    )
    assert result.converged and result.n_parameters == 6 and (np.diff(result.history) > 0).all()
    assert_allclose(result.log_likelihood, expected.log_likelihood, atol=1e-6)
    ours, theirs = result.standard_errors(), expected.standard_errors()
    assert_allclose(ours["means"], theirs["emissions.means"], rtol=2e-3)
    assert_allclose(ours["p"], theirs["transitions"][0, 1], rtol=2e-3)
    assert (
        result.covariance().names[:3] == ("p", "q", "means[0]") and "means[1]" in result.summary()
    )


@pytest.mark.parametrize("name", ["logit", "function", "rates"])
def test_maximize_takes_any_transitions(name):
    def build(a, b):
        if name == "rates":
            return TRUTH.replace(transitions=hmmc.RateTransitions(np.exp([[a], [b]]) * SWAP))
        kind = hmmc.LogitTransitions([[0, a], [a, 0]], [[0, b], [0, 0]])
        return TRUTH.replace(
            transitions=kind if name == "logit" else hmmc.StepTransitions(kind.matrices)
        )

    u = KINDS["rates" if name == "rates" else "logit"][1]
    result = hmmc.maximize(X, build, {"a": 0, "b": 0}, inputs=u)
    best = highest(lambda v: build(*v).log_likelihood(X, inputs=u), [-1, -1])
    assert_allclose(result.log_likelihood, best, atol=1e-6)


def test_maximize_takes_a_continuous_state(data_dir):
    def build(level, noise):
        return hmmc.LinearGaussian(
            transitions=1, process_noise=level, emissions=1, observation_noise=noise
        )

    flow = pd.read_csv(data_dir / "nile.csv").iloc[:, -1].to_numpy()
    first = {"level": 100, "noise": 100}
    result = hmmc.maximize(flow, build, first, bounds=dict.fromkeys(first, (0, None)))
    assert_allclose(list(result.parameters.values()), [1469.1, 15099], rtol=1e-3)
    assert "noise" in result.summary()


def test_maximize_refuses_bad_arguments():
    with pytest.raises(ValueError, match="strictly within"):
        hmmc.maximize(X, lambda p: TRUTH, {"p": 0}, bounds={"p": (0, 1)})
    with pytest.raises(ValueError, match="bounds names 'q'"):
        hmmc.maximize(X, lambda p: TRUTH, {"p": 0}, bounds={"q": (0, 1)})
    with pytest.raises(TypeError, match="must return a model"):
        hmmc.maximize(X, lambda p: None, {"p": 0})


def test_maximize_fits_hamiltons_model_from_a_rough_start(data_dir):
    regimes = np.array(list(np.ndindex(*[2] * 5)))
    follows, now = (regimes[:, None, :-1] == regimes[None, :, 1:]).all(axis=2), regimes[:, 0]

    def build(stay, means, phi, sd):
        moves = np.where(now[:, None] == now, stay[now, None], 1 - stay[now, None])
        family = hmmc.Regression(means[regimes] @ [1, *-phi], [phi] * 32, [sd**2] * 32, lags=4)
        return HMM(np.full(32, 1 / 32), follows * moves, family)

    growth = pd.read_csv(data_dir / "hamilton_gnp.csv")["growth"].to_numpy()
    first = {"stay": [0.7, 0.7], "means": [-1, 1], "phi": [0] * 4, "sd": 1}
    result = hmmc.maximize(growth, build, first, bounds={"stay": (0, 1)}, **PLAIN)
    assert_allclose(result.log_likelihood, -181.26339, atol=1e-5)
    assert_allclose(
        result.parameters["phi"], [0.013486, -0.057521, -0.246983, -0.212923], atol=1e-4
    )

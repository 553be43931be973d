"""Regression and LogitTransitions, against enumeration and published fits."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm, poisson

import hmmc
from hmmc import HMM, LogitTransitions, Regression


def case(is_driven, lags, length=5, n=3):
    rng = np.random.default_rng(lags)
    logit = LogitTransitions(rng.normal(size=(n, n)), rng.normal(size=(n, n, 2)))
    family = Regression(rng.normal(size=n), rng.normal(size=(n, lags + 2)) / 3, [1, 2, 0.5], lags)
    moves = logit if is_driven else rng.dirichlet(np.ones(n), n)
    model = HMM(rng.dirichlet(np.ones(n)), moves, family)
    return model, rng.normal(size=length), rng.normal(size=(length, 2))


def weights_of_paths(model, y, u):
    family, moves = model.emissions, [model.transitions] * len(y)
    if isinstance(moves[0], LogitTransitions):
        moves = [softmax(moves[0].intercepts + moves[0].coefficients @ row, axis=1) for row in u]
    densities = np.ones((len(y), 3))
    for t in range(family.lags, len(y)):
        means = family.intercepts + family.coefficients @ [*y[:t][::-1][: family.lags], *u[t]]
        densities[t] = np.nan_to_num(norm.pdf(y[t], means, family.variances**0.5), nan=1)
    paths = np.array(list(itertools.product(range(3), repeat=len(y))))
    weights = model.start[paths[:, 0]] * densities[np.arange(len(y)), paths].prod(axis=1)
    for t in range(1, len(y)):
        weights *= moves[t][paths[:, t - 1], paths[:, t]]
    return paths, weights


def marginal(model, y, u, t):
    paths, weights = weights_of_paths(model, y, u)
    return np.bincount(paths[:, t], weights) / weights.sum()


CASES = pytest.mark.parametrize(("is_driven", "lags"), [(False, 2), (True, 0), (True, 1)])


@CASES
def test_against_enumeration(is_driven, lags, isa):
    model, y, u = case(is_driven, lags)
    paths, weights = weights_of_paths(model, y, u)
    assert_allclose(model.log_likelihood(y, inputs=u), np.log(weights.sum()))
    for t in range(5):
        assert_allclose(model.posterior(y, inputs=u)[t], marginal(model, y, u, t))
        assert_allclose(model.filter(y, inputs=u)[t], marginal(model, y[: t + 1], u, t))
        assert_allclose(model.predicted(y, inputs=u)[t], marginal(model, [*y[:t], np.nan], u, t))
    assert list(model.viterbi(y, inputs=u).states) == list(paths[weights.argmax()])
    best = [path.log_prob for path in model.best_paths(y, 4, inputs=u)]
    assert_allclose(best, np.log(np.sort(weights)[:-5:-1]))
    decoded = model.posterior_decode(y, inputs=u)
    assert_allclose(decoded.log_prob, np.log(weights[(paths == decoded.states).all(axis=1)][0]))
    taken = np.bincount((paths[:, :-1] * 3 + paths[:, 1:]).ravel(), weights.repeat(4))
    assert_allclose(model.expected_counts(y, inputs=u).transitions.ravel(), taken / weights.sum())
    both = model.log_likelihood(y.repeat(2), groups=[0, 1] * 5, inputs=u.repeat(2, axis=0))
    assert_allclose(both, np.log([weights.sum()] * 2))


@CASES
def test_online_equals_batch_despite_refusals_and_pickling(is_driven, lags):
    model, y, u = case(is_driven, lags, 12)
    filtered = model.filter(y, inputs=u)
    live, bank = hmmc.OnlineFilter(model), hmmc.FilterBank(model, 2)
    decoder, smoother, path = hmmc.OnlineViterbi(model), hmmc.FixedLagSmoother(model, 20), []
    for t in range(12):
        with pytest.raises(ValueError, match="not finite"):
            live.update(np.inf, u[t])
        live.update(y[t], u[t])
        bank.update(y[t : t + 1], [1], u[t : t + 1])
        smoother.update(y[t], u[t])
        path += list(decoder.update(y[t], u[t]))
        live, bank, decoder, smoother = pickle.loads(pickle.dumps([live, bank, decoder, smoother]))
        assert_allclose([live.probs, bank.probs[1]], [filtered[t]] * 2)
    assert [*path, *decoder.finish()] == list(model.viterbi(y, inputs=u).states)
    assert_allclose(smoother.finish(), model.posterior(y, inputs=u))
    live.reset()
    assert_allclose(np.vstack([live.extend(y[:5], u[:5]), live.extend(y[5:], u[5:])]), filtered)


def test_samples_have_normal_residuals_and_give_the_model_back():
    logit = LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]])
    model = HMM([0.5, 0.5], logit, Regression([0, 3], [[0.5, 1], [-0.2, 2]], [1, 0.5], lags=1))
    u = np.random.default_rng(0).normal(size=4000)
    y, _ = model.sample(4000, inputs=u, seed=1)
    residuals = model.residuals(y, inputs=u)[1:]
    assert_allclose([residuals.mean(), residuals.std()], [0, 1], atol=0.06)
    found = hmmc.fit(
        y, Regression(lags=1), 2, transitions=LogitTransitions(), inputs=u, restarts=2, seed=0
    )
    assert_allclose(found.model.transitions.coefficients, logit.coefficients, atol=0.25)
    assert_allclose(found.model.emissions.coefficients, model.emissions.coefficients, atol=0.1)
    assert "transitions.coefficients" in found.summary()
    held = hmmc.fit(y, found.model, inputs=u, fixed=["emissions.intercepts", "transitions"])
    assert held.model.transitions == found.model.transitions
    assert held.log_likelihood == pytest.approx(found.log_likelihood, abs=1e-2)


@CASES
def test_forecasts_against_enumeration(is_driven, lags):
    model, y, u = case(is_driven, lags, 6)
    family = model.emissions
    paths, weights = weights_of_paths(model, [*y[:3], *[np.nan] * 3], u)
    values = np.tile(y, (len(paths), 1))
    for t in range(3, 6):
        terms = np.hstack([values[:, :t][:, ::-1][:, :lags], np.tile(u[t], (len(paths), 1))])
        states = paths[:, t]
        values[:, t] = family.intercepts[states] + (family.coefficients[states] * terms).sum(axis=1)
    live = hmmc.OnlineFilter(model)
    live.extend(y[:3], u[:3])
    shares = weights / weights.sum()
    for found in (
        model.forecast(y[:3], 3, inputs=u[:3], future_inputs=u[3:]),
        live.forecast(3, u[3:]),
    ):
        assert_allclose(found.mean, shares @ values[:, 3:])
        assert_allclose(found.probs[2], np.bincount(paths[:, 5], shares))
    level = live.forecast(1, u[3:4]).quantile(0.9)
    assert_allclose(
        shares @ norm.cdf(level, values[:, 3], family.variances[paths[:, 3]] ** 0.5), 0.9
    )


def two_series(is_driven=False):
    """Two regressions with different lags, either side of a count."""
    model, y, u = case(is_driven, 2, 12)
    other = case(False, 1)[0].emissions
    family = hmmc.Independent([model.emissions, hmmc.Poisson([1, 2, 5]), other])
    return model.replace(emissions=family), np.column_stack([y, np.arange(12) % 4, y[::-1]]), u


def scores_of(family, y, u):
    scores = np.zeros((len(y), 3))
    for t in range(family.lags, len(y)):
        means = family.intercepts + family.coefficients @ [*y[:t][::-1][: family.lags], *u[t]]
        scores[t] = norm.logpdf(y[t], means, family.variances**0.5)
    return scores


def test_regressions_inside_independent():
    model, x, u = two_series()
    first, counts, second = model.emissions.parts
    scores = scores_of(first, x[:, 0], u) + scores_of(second, x[:, 2], u)
    scores += poisson.logpmf(x[:, 1:2], counts.rates)
    expected = model.replace(emissions=hmmc.LogScores()).filter(scores)
    assert_allclose(model.filter(x, inputs=u), expected)
    live = hmmc.OnlineFilter(model)
    live.update(x[0], u[0])
    live.extend(x[1:5], u[1:5])
    assert_allclose(live.extend(x[5:], u[5:]), expected[5:])
    means = second.intercepts + second.coefficients @ [x[-1, 2], *u[0]]
    for found in (live.forecast(1, u[:1]), model.forecast(x, 1, inputs=u, future_inputs=u[:1])):
        probs = expected[-1] @ model.transitions
        assert_allclose(found.mean[0, 1:], [probs @ counts.rates, probs @ means])
        level = found.quantile([0.1, 0.9])[1, 0, 2]
        assert_allclose(probs @ norm.cdf(level, means, second.variances**0.5), 0.9)
    live.update(None, u[0])


@pytest.mark.parametrize("is_driven", [False, True])
def test_a_product_of_regressions_is_sampled_and_fitted(is_driven):
    truth = two_series(is_driven)[0]
    u = np.random.default_rng(0).normal(size=(600, 2))
    x = truth.sample(600, inputs=u, seed=0)[0]
    assert_allclose(truth.residuals(x, inputs=u)[2:, ::2].std(axis=0), 1, atol=0.1)
    family = hmmc.Independent([Regression(lags=2), hmmc.Poisson(), Regression(lags=1)])
    moves = LogitTransitions() if is_driven else None
    found = hmmc.fit(x, family, 3, inputs=u, transitions=moves, restarts=3, seed=0)
    assert 0 < found.log_likelihood - truth.log_likelihood(x, inputs=u) < found.n_parameters
    if not is_driven:
        learner = hmmc.StepwiseEM(truth)
        learner.extend(x, u)
        assert learner.model.log_likelihood(x, inputs=u) > truth.log_likelihood(x, inputs=u)
    assert truth.reorder([1, 2, 0]).aligned_to(truth, inputs=u) == truth


@pytest.mark.parametrize(
    "options",
    [{"durations": hmmc.PoissonDurations()}, {"durations": 4}, {"order": 2}, {"order": 0}],
)
def test_regression_in_a_variant(options):
    plain, u = case(False, 1)[0], np.random.default_rng(0).normal(size=(60, 2))
    y = plain.sample(60, inputs=u, seed=0)[0]
    model = hmmc.fit(y, plain, inputs=u, max_iter=3, **options).model
    scored, family = model.replace(emissions=hmmc.LogScores()), model.emissions
    scores = scores_of(family, y, u)
    assert_allclose(model.posterior(y, inputs=u), scored.posterior(scores), atol=1e-12)
    # The second mean follows from the joint distribution of the two coming states.
    only = np.log(np.eye(3) + 1e-300)
    pairs = [np.vstack([scores, a, b]) for a, b in itertools.product(only, only)]
    joint = softmax(scored.log_likelihood(pairs)).reshape(3, 3)
    levels = family.intercepts + u[:2] @ family.coefficients[:, 1:].T
    first = levels[0] + family.coefficients[:, 0] * y[-1]
    second = levels[1] + family.coefficients[:, 0] * first[:, None]
    live = hmmc.OnlineFilter(model.bounded() if "durations" in options else model)
    live.extend(y, u)
    for found in (model.forecast(y, 2, inputs=u, future_inputs=u[:2]), live.forecast(2, u[:2])):
        assert_allclose(found.mean, [joint.sum(axis=1) @ first, (joint * second).sum()])
    assert model.sample(60, inputs=u, seed=0)[0].shape == y.shape


def driven_table():
    logit = LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]], "u")
    family = Regression([0, 3], [[0.5, 1], [-0.2, 2]], [1, 0.5], lags=1, columns="u")
    table = pd.DataFrame(
        {"u": np.random.default_rng(0).normal(size=600), "id": np.arange(600) // 100}
    )
    model = HMM([0.5, 0.5], logit, family)
    return model, table.assign(y=model.sample(600, inputs=table, seed=0)[0])


def test_batches_with_inputs():
    table = driven_table()[1]
    options = {"transitions": LogitTransitions(), "groups": "id", "seed": 0, "restarts": 1}
    whole = hmmc.fit(table[["y", "id"]], Regression(lags=1), 2, inputs=table[["u"]], **options)
    parts = [table[:200], table[200:]]
    own = [hmmc.Batch(part[["y", "id"]], inputs=part[["u"]]) for part in parts]
    for data, inputs in ((hmmc.Batches(parts), ["u"]), (own, None)):
        found = hmmc.fit(data, Regression(lags=1), 2, inputs=inputs, **options)
        assert_allclose(found.history, whole.history)
        assert found.model.emissions.columns == ("u",)
    with pytest.raises(ValueError, match=r"batch 1 has .* earlier ones have .* inputs"):
        hmmc.fit([own[0], own[1]._replace(inputs=None)], Regression(), 2, groups="id")


def test_dask_with_inputs():
    frames, lazy = pytest.importorskip("dask.dataframe"), pytest.importorskip("hmmc.dask")
    model, table = driven_table()
    spread = frames.from_pandas(table, npartitions=2)
    x, options = table[["y", "id"]], {"groups": "id", "inputs": table[["u"]]}
    found = lazy.posterior(spread, model, groups="id", inputs="u").compute()
    assert_allclose(found, model.posterior(x, **options))
    found = lazy.fit(spread, model, groups="id", inputs="u", max_iter=2)
    assert_allclose(found.history, hmmc.fit(x, model, max_iter=2, **options).history)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e7), (1e6, 0)])
def test_the_units_of_a_driver_do_not_matter(scale, shift):
    table = driven_table()[1]
    options = {"transitions": LogitTransitions(), "seed": 0, "restarts": 1}
    plain, moved = (
        hmmc.fit(table.y, hmmc.Gaussian(), 2, inputs=u, **options).log_likelihood
        for u in (table.u, table.u * scale + shift)
    )
    assert moved == pytest.approx(plain, abs=1e-3)


def test_drivers_with_heavy_tails():
    rng = np.random.default_rng(1)
    u = rng.standard_cauchy(size=(2000, 2))
    logit = LogitTransitions(2.5 * np.eye(2), rng.normal(size=(2, 2, 2)) / 2)
    truth = HMM([0.5, 0.5], logit, hmmc.Gaussian([0, 2], [1, 1]))
    y = truth.sample(2000, inputs=u, seed=0)[0]
    found = hmmc.fit(y, hmmc.Gaussian(), 2, inputs=u, transitions=LogitTransitions(), seed=0)
    assert found.log_likelihood > truth.log_likelihood(y, inputs=u)


def test_stepwise_regression_however_the_stream_is_cut():
    family = Regression([0, 3], [[0.5, 0.1, 1], [-0.2, 0.3, 2]], [1, 0.5], lags=2)
    truth = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], family)
    u = np.random.default_rng(0).normal(size=10_000)
    y = truth.sample(len(u), inputs=u, seed=0)[0]
    rough = truth.replace(emissions=family.replace(coefficients=np.zeros((2, 3))))
    whole, cut = hmmc.StepwiseEM(rough), hmmc.StepwiseEM(rough)
    whole.extend(y, u)
    for rows in np.split(np.arange(len(u)), [1, 2, 700]):
        cut.extend(y[rows], u[rows])
    assert cut.model == whole.model
    assert_allclose(whole.model.emissions.coefficients, family.coefficients, atol=0.08)


def test_regressions_are_aligned_by_their_slopes():
    family = Regression([0, 0], [[1, 1e-3], [1, -1e-3]], [1, 1], lags=1)
    model = HMM([0.5, 0.5], np.full((2, 2), 0.5), family)
    assert model.reorder([1, 0]).aligned_to(model, inputs=np.linspace(0, 1e3)) == model
    with pytest.raises(ValueError, match="needs inputs="):
        model.aligned_to(model)


def test_refusals():
    model, y, u = case(True, 1)
    gap = np.where(np.arange(5) == 2, np.nan, 1)
    for x, inputs, message in [
        (y, u * gap[:, None], "step 2: its inputs"),
        (y, None, "needs inputs="),
        (y, u[1:], "4 row"),
        (y, u[:, 0], "1 column"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.log_likelihood(x, inputs=inputs)


@pytest.mark.parametrize(
    ("first", "lags", "columns", "expected"),
    [(0, 0, None, -508.63592), (0, 1, None, -264.71069), (3, 1, ["ogap", "inf"], -229.25614)],
)
def test_federal_funds(data_dir, first, lags, columns, expected):
    rows = pd.read_csv(data_dir / "fedfunds.csv")[first:]
    family, inputs = Regression(lags=lags, tied_variance=True), columns and rows[columns]
    for seed in range(2):
        found = hmmc.fit(rows.fedfunds, family, 2, inputs=inputs, start="stationary", seed=seed)
        assert found.log_likelihood == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("angle", "expected"), [("angle_old", -1887.446), ("angle", -1884.7467)])
def test_elk_near_water(data_dir, angle, expected):
    elk = pd.read_csv(data_dir / "elk.csv")
    water = (elk.dist_water - elk.dist_water.mean()) / elk.dist_water.std()
    family = hmmc.Independent({"step_km": hmmc.Gamma(zero_inflated=True), angle: hmmc.VonMises()})
    found = hmmc.fit(
        elk, family, 2, groups="ID", inputs=water, transitions=LogitTransitions(), seed=0
    )
    assert found.max_log_likelihood == pytest.approx(expected, abs=1e-3)
    if angle == "angle":
        errors = found.standard_errors()["transitions.coefficients"]
        assert_allclose(errors[[0, 1], [1, 0]], [0.257, 0.463], atol=3e-3)
    else:
        assert_allclose(found.model.transitions.coefficients, [[0, -0.366], [1.059, 0]], atol=5e-3)


def test_response_times(data_dir):
    trials = pd.read_csv(data_dir / "speed.csv")
    family = hmmc.Independent({"rt": hmmc.Gaussian(), "corr": hmmc.Categorical()})
    options = {"groups": "series", "inputs": trials.Pacc.shift(), "seed": 0}
    found = hmmc.fit(trials, family, 2, transitions=LogitTransitions(), **options)
    assert found.max_log_likelihood == pytest.approx(-248.9722, abs=1e-3)

"""Inference in linear Gaussian models, against high precision, statsmodels and the plain twin."""

import pickle

import numpy as np
import pandas as pd
import pytest
from kalman_cases import (
    assert_same_states,
    assert_semidefinite,
    by_conditioning,
    covariance,
    observed,
    random_model,
)
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER
from scipy import stats

import hmmc
from hmmc.errors import BadObservationError
from hmmc.kalman import constant_velocity, local_level, local_trend
from hmmc.reference import kalman

pytestmark = pytest.mark.usefixtures("isa")
TREND = [[1, 1], [0, 1]]
HARD = {
    "a wide start and a sharp sensor": hmmc.LinearGaussian(TREND, 1e-10, [1, 0], 1e-10, (0, 1e10)),
    "the same, across the axes": random_model(3, 2, observation_noise=1e-10, start=(0, 1e10)),
    "no process noise": hmmc.LinearGaussian(TREND, 0, [1, 0], 1e-10, (0, 1e10)),
    "singular noise": random_model(
        3, 2, process_noise=np.ones((3, 3)), observation_noise=np.ones((2, 2))
    ),
    "an exact sensor": hmmc.LinearGaussian(
        [[0.6, 1], [0.2, 0]], [[1, 0.5], [0.5, 0.25]], [1, 0], 0, (0, 1)
    ),
    "a known state": hmmc.LinearGaussian(
        TREND, np.diag([1, 0]), [1, 0], 1, ([0, 2], np.diag([1, 0]))
    ),
    "units far apart": hmmc.LinearGaussian(
        1, np.diag([1e16, 1e-16]), [1e-8, 1e8], 1, (0, np.diag([1e16, 1e-16]))
    ),
    "diffuse": random_model(3, 2, start="diffuse", is_correlated=True),
    "diffuse, with a sharp sensor": local_trend(1e-6, 0, 1e-10, season=3),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_models_keep_their_digits(name):
    model = HARD[name]
    x = observed(model.replace(start=(0, 1)), 8, 0.15)
    total, means, covariances = by_conditioning(model, x)
    assert model.log_likelihood(x) == pytest.approx(total, rel=1e-9)
    assert_same_states(model.posterior(x), means, covariances, 1e-7)
    assert_same_states(kalman(model, x).smoothed, means, covariances, 1e-12)
    assert_semidefinite(model.posterior(x).covariances)
    assert_semidefinite(model.filter(x).covariances[6:])


def assert_like_twin(model, x, inputs=None, tolerance=1e-9):
    twin = kalman(model, x, inputs)
    assert model.log_likelihood(x, inputs=inputs) == pytest.approx(twin.log_likelihood, rel=1e-10)
    for verb, (means, covariances) in zip(
        ("predicted", "filter", "posterior"), twin[1:], strict=True
    ):
        assert_same_states(getattr(model, verb)(x, inputs=inputs), means, covariances, tolerance)
        alone = getattr(model, verb)(x, inputs=inputs, covariances=False)
        is_known = np.isfinite(np.einsum("tii->ti", covariances))
        assert alone.covariances is None
        assert_allclose(alone.means[is_known], means[is_known], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("start", ["given", "diffuse", "stationary"])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (2, 1), (4, 3), (5, 2)])
def test_starts_gaps_and_inputs(n, d, start):
    rng = np.random.default_rng(n)
    weights = {
        "state_inputs": rng.normal(size=(n, 2)),
        "observation_inputs": rng.normal(size=(d, 2)),
    }
    model, inputs = (
        random_model(n, d, start=start, is_correlated=True, **weights),
        rng.normal(size=(10, 2)),
    )
    assert_like_twin(model, observed(model, 10, 0.3, inputs=inputs), inputs)


def test_all_four_matrices_may_vary():
    base = random_model(3, 2, is_correlated=True, start="diffuse")
    names = ("transitions", "process_noise", "emissions", "observation_noise")
    model = base.replace(
        n_states=3,
        n_features=2,
        **{name: lambda rows, name=name: rows[:, :, None] * getattr(base, name) for name in names},
    )
    inputs = np.random.default_rng(0).uniform(0.5, 1.5, 15)
    assert_like_twin(model, observed(model, 15, 0.2, inputs=inputs), inputs)


def test_a_long_gap_passes_between_the_two_forms():
    model = constant_velocity(1, 1, 1e-3)
    x = observed(model, 700)
    x[200:420] = np.nan
    assert_like_twin(model, x, tolerance=1e-8)


def test_what_the_data_never_shows_stays_infinite():
    forgetful = hmmc.LinearGaussian(np.diag([1, 1, 0]), 1, [1, 0, 0], 1)
    x = [np.nan, 1.0, 2.0, 0.5]
    assert_like_twin(forgetful, x)
    assert_array_equal(np.isinf(forgetful.posterior(x).variances), [[0, 1, 1], *[[0, 1, 0]] * 3])
    assert_array_equal(np.isnan(forgetful.sample_paths(x, 1)[0]), [[0, 1, 1], *[[0, 1, 0]] * 3])


def peer_of(model, x):
    space = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother").KalmanSmoother(
        model.n_features, model.n_states, tolerance=0
    )
    space.bind(x.reshape(len(x), -1))
    space["transition"], space["state_cov"] = model.transitions, model.process_noise
    space["design"], space["obs_cov"] = model.emissions, model.observation_noise
    space["selection"] = np.eye(model.n_states)
    space.initialize_known(*map(np.array, model.start))
    return space.smooth()


@pytest.mark.parametrize("missing", [0, 0.003, 0.1])
@pytest.mark.parametrize(
    ("n", "d"), [(1, 1), (2, 1), (3, 9), (4, 2), (6, 3), (8, 8), (13, 1), (17, 5), (41, 2)]
)
def test_long_sequences_agree_with_statsmodels(n, d, missing):
    model = random_model(n, d, is_correlated=n % 2, radius=0.7)
    if n == 13:
        model = local_trend(1, 0.1, season=12, start=(0, 10))
    x = observed(model, 600 if n < 40 else 150, missing).reshape(-1, d)
    peer = peer_of(model, x)
    assert_allclose(model.step_log_likelihoods(x), peer.llf_obs, atol=1e-8)
    assert model.log_likelihood(x) == pytest.approx(peer.llf_obs.sum(), rel=1e-11)
    for verb, name in [("predicted",) * 2, ("filter", "filtered"), ("posterior", "smoothed")]:
        means, covariances = (
            getattr(peer, f"{name}_state{end}").T[: len(x)] for end in ("", "_cov")
        )
        assert_same_states(getattr(model, verb)(x), means, covariances, 1e-8)
        assert_allclose(getattr(model, verb)(x, covariances=False).means, means, atol=1e-8)
    whole = ~np.isnan(x).any(axis=1)
    scores = peer.forecasts_error.T[whole] / np.sqrt(peer.forecasts_error_cov.diagonal()[whole])
    assert_allclose(model.residuals(x)[whole], scores, atol=1e-8)
    assert_array_equal(np.isnan(model.residuals(x)), np.isnan(x))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
def test_many_sequences_are_each_as_alone(n):
    model, rng = (
        random_model(n, 2, start="diffuse", radius=1, observation_noise=0.01),
        np.random.default_rng(n),
    )
    xs = [
        observed(model, length, 0.3 * (k % 2), k)
        for k, length in enumerate(rng.integers(1, 400, 19))
    ]
    xs[3] = observed(model, 900)
    xs[3][100:800] = np.nan
    assert_allclose(model.log_likelihood(xs), [model.log_likelihood(x) for x in xs], rtol=1e-10)
    for verb in (model.predicted, model.filter, model.posterior):
        together = verb(xs)
        for x, means, covariances in zip(xs, together.means, together.covariances, strict=True):
            assert_same_states(verb(x), means, covariances, 1e-7)
    for verb in (model.residuals, model.step_log_likelihoods):
        assert_allclose(np.concatenate(verb(xs)), np.concatenate([verb(x) for x in xs]), atol=1e-8)


def test_threads_change_no_bit():
    model = random_model(2, 1)
    x, lengths = observed(model, 400_000, 0.1), [100] * 4000
    one, two = (model.posterior(x, lengths=lengths, threads=count) for count in (1, 2))
    assert_array_equal(one.covariances, two.covariances)
    assert_array_equal(one.means, two.means)


def test_a_million_steps_of_a_constant_give_its_mean():
    x = 1e9 + np.random.default_rng(0).normal(size=10**6)
    model, centred = local_level(0, 1), x - 1e9
    found = model.posterior(x)
    assert_allclose(found.means - 1e9, centred.mean(), atol=1e-4)
    assert_allclose(found.covariances, 1e-6, rtol=1e-9)
    total = (len(x) - 1) * np.log(2 * np.pi) + np.log(len(x)) + len(x) * centred.var()
    assert model.log_likelihood(x) == pytest.approx(-total / 2, rel=1e-7)


def test_an_offset_of_1e9_only_moves_the_positions():
    model = constant_velocity(2, 1e-4)
    x = (observed(model, 2000) + 1e9) - 1e9
    near, far = model.posterior(x), model.posterior(x + 1e9)
    assert_allclose(far.means - [1e9, 1e9, 0, 0], near.means, atol=3e-6)
    assert model.log_likelihood(x + 1e9) == pytest.approx(model.log_likelihood(x), abs=1e-3)


def test_drifting_coefficients_that_do_not_drift_are_least_squares():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([np.ones(20_000), 1e6 + np.arange(20_000), rng.normal(size=20_000)])
    x = inputs @ [3, 1e-3, -2] + rng.normal(size=20_000)
    found = hmmc.LinearGaussian(1, 0, lambda rows: rows, 1).posterior(x, inputs=inputs)
    inverse = np.linalg.pinv(inputs)
    for step in (0, 2, 9999, -1):
        assert_allclose(found.means[step], inverse @ x, rtol=1e-6)
        assert_allclose(found.covariances[step], inverse @ inverse.T, rtol=1e-6)


def test_irregular_time_is_regular_time_with_gaps():
    regular, timed = constant_velocity(2, 0.3, dt=0.5), constant_velocity(2, 0.3, dt=None)
    x = observed(regular, 200)
    kept = np.flatnonzero(np.random.default_rng(0).random(200) < 0.4)
    x[np.setdiff1d(np.arange(200), kept)] = np.nan
    gaps, found = np.diff(0.5 * kept, prepend=np.nan), regular.posterior(x)
    assert_same_states(
        timed.posterior(x[kept], inputs=gaps), found.means[kept], found.covariances[kept], 1e-8
    )
    gaps[7] = -1
    with pytest.raises(BadObservationError, match=r"step 7: .* process_noise has the negative"):
        timed.filter(x[kept], inputs=gaps)


def test_a_value_with_no_variance_must_be_the_prediction():
    model = hmmc.LinearGaussian(1, 0, 1, 0, (0, 1))
    assert model.log_likelihood([0.3, 0.3]) == pytest.approx(stats.norm.logpdf(0.3))
    assert model.log_likelihood([0.3, 0.3, 0.4]) == -np.inf
    with pytest.raises(hmmc.ImpossibleSequenceError, match="step 2"):
        model.filter([0.3, 0.3, 0.4])


def test_forecasts_are_predictions_of_missing_rows():
    model = random_model(
        3, 2, is_correlated=True, observation_inputs=[1, 2], state_inputs=[1, 0, 3]
    )
    inputs = np.linspace(0, 1, 25)
    x = observed(model, 25, 0.1, inputs=inputs)
    x[20:] = np.nan
    means, covariances = (own[20:] for own in kalman(model, x, inputs).predicted)
    ahead = model.forecast(x[:20], 5, inputs=inputs[:20], future_inputs=inputs[20:])
    spread = model.emissions @ covariances @ model.emissions.T + model.observation_noise
    assert_same_states(ahead.states, means, covariances)
    assert_allclose(ahead.mean, means @ model.emissions.T + np.outer(inputs[20:], [1, 2]))
    assert_allclose(ahead.covariance, spread)
    assert_allclose(
        ahead.quantile([0.1, 0.9])[1], stats.norm.ppf(0.9, ahead.mean, np.sqrt(ahead.variance))
    )
    assert_allclose(ahead.cdf(ahead.quantile(0.3)), 0.3)
    draws = ahead.sample(20_000, seed=0)
    assert_allclose(draws.mean(axis=0), ahead.mean, atol=0.12)
    assert_allclose(np.cov(draws[:, -1].T), spread[-1], atol=0.04 * spread.max())
    both = model.forecast(
        [x[:9], x[:20]], 5, inputs=[inputs[:9], inputs[:20]], future_inputs=inputs[20:]
    )
    assert_allclose(both.mean[1], ahead.mean)
    with pytest.raises(ValueError, match="future_inputs"):
        model.forecast(x, 2, inputs=inputs)


def test_paths_have_the_posterior_and_obey_the_model():
    model = local_trend(0, 0.5, 1)
    x = observed(model, 300, 0.3)
    paths, found = model.sample_paths(x, 3000, seed=0), model.posterior(x)
    scores = (paths - found.means) / np.sqrt(found.variances)
    assert np.abs(scores.mean(axis=0)).max() < 0.09
    assert np.abs(scores.std(axis=0) - 1).max() < 0.07
    assert_allclose(np.diff(paths[..., 0]), paths[:, :-1, 1], atol=1e-8)
    assert_array_equal(model.sample_paths(x, 2, seed=1), model.sample_paths(x, 2, seed=1))


def test_samples_have_the_model_s_noise():
    model = random_model(
        2, 3, is_correlated=True, process_noise=covariance(np.random.default_rng(1), 2, 1)
    )
    x, states = model.sample(50_000, seed=0)
    steps = states[1:] - states[:-1] @ model.transitions.T
    assert_allclose(np.cov(steps.T), model.process_noise, rtol=0.03)
    assert_allclose(np.cov((x - states @ model.emissions.T).T), model.observation_noise, atol=0.04)
    assert local_level().sample(5)[0].shape == (5,)


def test_tables_are_read_by_name_and_keep_their_index():
    model = random_model(
        2, 2, observation_inputs=[1, 2], feature_names=["a", "b"], states=["p", "q"]
    )
    inputs = np.arange(12.0)
    x, ids = observed(model, 12, 0.2, inputs=inputs), np.tile([5, 7], 6)
    frame = pd.DataFrame({"id": ids, "b": x[:, 1], "u": inputs, "a": x[:, 0]}, index=inputs + 100)
    found = model.posterior(frame, groups="id", inputs="u")
    alone = model.posterior(x[1::2], inputs=inputs[1::2])
    assert list(found.means.columns) == ["p", "q"]
    assert found.variances.index.equals(frame.index)
    assert_allclose(found.means.iloc[1::2], alone.means)
    assert_allclose(found.covariances[1::2], alone.covariances)


def test_any_layout_of_an_array_reads_alike():
    model = random_model(2, 3)
    x = observed(model, 40, 0.1).astype(np.float32).astype(np.float64)
    forms = [
        np.asfortranarray(x),
        x[::-1].copy()[::-1],
        x.astype(np.float32),
        x.astype(">f8"),
        x.tolist(),
    ]
    assert {model.log_likelihood(form) for form in forms} == {model.log_likelihood(x)}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"transitions": np.ones((2, 3))},
            r"transitions has shape \(2, 3\), but it must be square",
        ),
        ({"process_noise": np.eye(3)}, r"process_noise has shape \(3, 3\), but it needs \(2, 2\)"),
        ({"process_noise": [1, 1]}, "process_noise must be 0 or 2-dimensional"),
        ({"process_noise": [[1, 2], [2, 1]]}, "process_noise is not positive semidefinite"),
        ({"process_noise": [[1e20, 2e5], [2e5, 1e-10]]}, "process_noise is not positive semi"),
        ({"process_noise": [[0, 1e-9], [1e-9, 1]]}, "process_noise is not positive semi"),
        ({"process_noise": [[1, 0.1], [0, 1]]}, "process_noise is not symmetric"),
        ({"observation_noise": -1}, "observation_noise has the negative variance"),
        ({"observation_noise": np.eye(2)}, "observation_noise has shape"),
        ({"emissions": [1, 0, 0]}, "emissions has shape"),
        ({"emissions": [1, np.nan]}, r"emissions\[1\] is nan"),
        ({"start": ([0, 0, 0], 1)}, "start.mean has shape"),
        ({"start": (0, [[1, 2], [2, 1]])}, "start.covariance is not positive"),
        ({"start": "stationary"}, "inside the unit circle"),
        ({"start": "flat"}, "start must be one of"),
        ({"state_inputs": np.ones((3, 1))}, "state_inputs has shape"),
        ({"states": ["one"]}, "states has 1 name"),
        ({"n_states": 513}, "the limit is 512"),
        ({"structure": {"emissions": "scaled"}}, "structure"),
    ],
)
def test_a_bad_part_is_refused_by_name(parts, message):
    with pytest.raises(ValueError, match=message):
        hmmc.LinearGaussian(TREND, 1, [1, 0], 1).replace(**parts)


def test_bad_data_is_refused_with_its_place():
    xs = [np.zeros(300) for _ in range(9)]
    xs[2][250] = xs[5][3] = np.inf
    with pytest.raises(BadObservationError, match=r"step 250 of sequence 2: .*infinite"):
        local_level().posterior(xs)
    with pytest.raises(BadObservationError, match="step 3"):
        local_level().log_likelihood(xs[5])
    with pytest.raises(ValueError, match="2 feature"):
        local_level().log_likelihood(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="grown beyond"):
        hmmc.LinearGaussian(10, 1, 1, 1, (0, 1)).filter(np.full(400, np.nan))
    with pytest.raises(ValueError, match="template"):
        hmmc.LinearGaussian().filter([1.0])
    with pytest.raises(ValueError, match="nothing in this model uses"):
        local_level().filter([1.0], inputs=[1.0])
    with pytest.raises(ValueError, match=r"transitions returned shape \(2, 3\)"):
        hmmc.LinearGaussian(lambda rows: np.ones((2, 3)), np.eye(2), 1, 1).filter(
            np.ones((3, 2)), inputs=[1, 2, 3]
        )


SAVED = {
    "linear_gaussian": lambda: hmmc.LinearGaussian(
        [[0.1, -2], [1e-310, 3]],
        [[2, 0.3], [0.3, 1]],
        [1, 0.5],
        1 / 3,
        ([0, 1], 1e10),
        state_inputs=[1, 2],
        columns=["dose"],
    ),
    "local_trend": lambda: local_trend(0.1, 0, season=3, feature_names=["sales"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_models_are_saved_to_the_bit(name, tmp_path):
    model = SAVED[name]()
    model.save(tmp_path / "model.json")
    assert hmmc.load(tmp_path / "model.json") == model == hmmc.load(FOLDER / f"{name}.json")
    assert pickle.loads(pickle.dumps(model)) == model != model.replace(start=(0, 2))
    assert not model.transitions.flags.writeable


def test_plots_show_the_state_in_its_band():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = local_trend(1, 0.1)
    x = observed(model, 50, 0.1)
    found = model.posterior(x)
    ax = hmmc.plot.states(model, x)
    assert_allclose(ax.lines[-1].get_ydata(), found.means[:, 0])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(
        (found.means + 1.96 * np.sqrt(found.variances))[:, 0].max(), abs=1e-3
    )
    assert_allclose(hmmc.plot.posteriors(model, x).lines[1].get_ydata(), found.means[:, 1])
    scores = np.sort(model.residuals(x))
    assert_allclose(hmmc.plot.residuals(model, x).lines[-1].get_ydata(), scores[~np.isnan(scores)])
    with pytest.raises(TypeError, match="discrete states"):
        hmmc.plot.transitions(model)
    pyplot.close("all")

"""Fits of linear Gaussian models."""

import pickle

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from kalman_cases import observed, random_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import hmmc
from hmmc.kalman import constant_velocity, local_level, local_trend
from hmmc.kalman.fitting import newton
from hmmc.kalman.fitting.candidate import Candidate
from hmmc.kalman.fitting.freedom import read_freedom
from hmmc.kalman.fitting.source import InMemory

MOTION = ["transitions", "emissions"]


@pytest.fixture(scope="module")
def nile():
    return pytest.importorskip("statsmodels.datasets.nile").load_pandas().data["volume"].to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        local_level(),
        local_level(1e-8, 1e8),
        local_level(1e8, 1e-8),
        hmmc.LinearGaussian(1, emissions=1),
    ],
)
def test_the_nile_gives_the_published_values(nile, model):
    """Durbin and Koopman 2012, and the likelihood as KFAS defines it."""
    result = hmmc.fit(nile, model, fixed=MOTION)
    assert result.converged
    assert result.log_likelihood == pytest.approx(-632.5456, abs=5e-5)
    assert result.model.observation_noise.item() == pytest.approx(15099, abs=1)
    assert result.model.process_noise.item() == pytest.approx(1469.1, abs=0.2)
    assert result.n_parameters == 2
    assert (np.diff(result.history) >= 0).all()


def test_standard_errors_come_from_the_curvature(nile):
    result = hmmc.fit(nile, local_level())
    top = np.array([result.model.process_noise.item(), result.model.observation_noise.item()])

    def score(shift):
        return local_level(*top + shift).log_likelihood(nile)

    steps = np.diag(top / 100)
    curvature = [
        [score(a + b) - score(a - b) - score(b - a) + score(-a - b) for a in steps] for b in steps
    ]
    expected = np.sqrt(np.linalg.inv(-np.array(curvature) / 4).diagonal()) * top / 100
    errors = pickle.loads(pickle.dumps(result.standard_errors()))
    assert_allclose(
        [errors["process_noise"].item(), errors["observation_noise"].item()], expected, rtol=0.01
    )
    assert errors["transitions"].item() == 0
    assert "observation_noise" in result.summary()


def test_it_arrives_at_a_variance_of_zero_where_em_crawls(nile):
    result, plain = (
        hmmc.fit(nile, local_trend(), accelerate=own, max_iter=300) for own in (True, False)
    )
    assert result.converged
    assert result.n_iter < 60
    assert result.model.process_noise[1, 1] < 1e-6
    assert result.log_likelihood == pytest.approx(
        hmmc.fit(nile, local_trend(1, 0)).log_likelihood, abs=1e-6
    )
    assert plain.log_likelihood < result.log_likelihood - 0.01
    assert (np.diff(plain.history) >= 0).all()
    assert np.isnan(result.standard_errors()["process_noise"][1, 1])


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("start", ["given", "diffuse", "stationary"])
@pytest.mark.parametrize(("n", "d", "length"), [(1, 1, 9), (3, 1, 30), (2, 4, 30), (9, 3, 700)])
def test_the_gradient_is_the_slope(n, d, length, start):
    rng = np.random.default_rng(d)
    weights = {
        "state_inputs": rng.normal(size=(n, 2)),
        "observation_inputs": rng.normal(size=(d, 2)),
    }
    model, inputs = (
        random_model(n, d, start=start, is_correlated=True, **weights),
        rng.normal(size=(length, 2)),
    )
    x = observed(model, length, 0.2, inputs=inputs)
    system, sequences, rows = model._read(x, [length - 4, 4] if n < 3 else None, None, inputs)
    point = Candidate(system, read_freedom(system.arrays, {}, None), model)
    source = InMemory(sequences, rows, np.array([1, 0.3]) if n < 3 else None, 1)
    value, statistics = source.count(point)
    assert value == pytest.approx(source.score(point), rel=1e-12)
    for name, array in system.arrays.items():
        step = 1e-6 * rng.normal(size=array.shape)
        step = step + step.T if name.endswith(("noise", "covariance")) else step
        up, down = (source.score(point.with_arrays({name: array + own})) for own in (step, -step))
        assert np.vdot(step, statistics.sums[name]) == pytest.approx(
            (up - down) / 2, rel=1e-4, abs=1e-11
        )


@pytest.mark.parametrize("start", ["stationary", "diffuse"])
def test_no_optimizer_betters_the_fit(start):
    truth = hmmc.LinearGaussian(0.8, 1, 1, 2, start, observation_inputs=0.5)
    inputs = np.random.default_rng(0).normal(size=400)
    x = observed(truth, 400, 0.1, 3, inputs)
    first = hmmc.LinearGaussian(0.1, 9, 1, 0.1, start, observation_inputs=0)
    result = hmmc.fit(x, first, inputs=inputs, fixed=["emissions"])

    def loss(v):
        model = hmmc.LinearGaussian(v[0], v[1], 1, v[2], start, observation_inputs=v[3])
        return -model.log_likelihood(x, inputs=inputs)

    best = optimize.minimize(
        loss, [0.8, 1, 2, 0.5], bounds=[(0, 0.99), (0.1, 9), (0.1, 9), (-9, 9)]
    )
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    assert result.model.transitions.item() == pytest.approx(best.x[0], abs=1e-3)


@pytest.mark.parametrize("start", ["stationary", "diffuse"])
def test_a_template_finds_the_dynamics(start):
    turning = 0.9 * np.array([[0.8, -0.6], [0.6, 0.8]])
    truth = random_model(2, 3, transitions=turning, start=start)
    x = observed(truth, 500, 0.05)
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    result = hmmc.fit(frame, hmmc.LinearGaussian(start=start), n_states=2, seed=0, restarts=3)
    assert result.converged
    assert result.max_log_likelihood == pytest.approx(
        hmmc.fit(x, truth).max_log_likelihood, abs=1e-3
    )
    assert result.log_likelihood == pytest.approx(result.max_log_likelihood)
    assert result.model.log_likelihood(frame[["c", "a", "b"]]) == pytest.approx(
        result.log_likelihood
    )
    assert_allclose(np.poly(result.model.transitions), np.poly(turning), atol=0.06)
    assert result.n_parameters == 3 + 6 + 6
    assert result._repr_html_().count("<th>c</th>") == result.summary().count("\n  c ") == 2


def second_order(start, weights=(1.2, -0.55), emissions=(1, 0)):
    """An autoregression in noise. Its second state has no noise of its own."""
    moves = np.c_[weights, [0.9, 0.0]]
    return hmmc.LinearGaussian(moves, np.diag([1e-10, 0]), emissions, 1e-10, start)


def fit_weights(x, model):
    return hmmc.fit(x, model, fixed=["emissions", "start", "transitions[:, 1]"])


def test_a_state_that_begins_at_zero_is_learned():
    x = observed(second_order((0, 1e-10)), 300)
    result, best = (
        fit_weights(x, second_order("diffuse", own)) for own in ([0.5, 0], [1.2, -0.55])
    )
    assert result.converged
    assert_allclose(result.model.transitions, best.model.transitions, atol=1e-3)


@pytest.mark.parametrize("width", [1e6, 1e10])
def test_a_very_wide_start_fits_as_a_wide_one(width, monkeypatch):
    """The gradient for F has no digits left here."""
    truth = second_order((0, 1e-10), emissions=[1, 0.3])
    x, model = observed(truth, 300), truth.replace(start=(0, width))
    result, best = fit_weights(x, model), fit_weights(x, truth.replace(start=(0, 1e-4)))
    assert result.converged
    assert_allclose(result.model.transitions, best.model.transitions, atol=1e-3)
    found, expected = (own.standard_errors()["transitions"] for own in (result, best))
    assert_allclose(found, expected, rtol=0.05)

    monkeypatch.setattr(newton, "MOST_DIFFERENCED", 1)
    assert not fit_weights(x, model).converged


def test_dask_gives_the_same_fit():
    xs = [observed(local_level(0.5, 2), 50, 0.1, seed) for seed in range(4)]
    table = pd.DataFrame({"level": np.concatenate(xs), "id": np.arange(4).repeat(50)})
    signal = hmmc.LinearGaussian(0.5, 1, 1, 1, start="stationary")
    with dask.config.set(scheduler="synchronous"):
        bag = hmmc.dask.fit(db.from_sequence(xs, npartitions=2), signal, fixed=["emissions"])
        frame = hmmc.dask.fit(dd.from_pandas(table, npartitions=3), local_level(), groups="id")
    for found, expected in [
        (bag, hmmc.fit(xs, signal, fixed=["emissions"])),
        (frame, hmmc.fit(xs, local_level())),
    ]:
        assert found.converged
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)
        assert_allclose(found.model.process_noise, expected.model.process_noise, rtol=1e-3)


def test_structure_and_fixed_entries_are_kept():
    truth = constant_velocity(2, 0.2, 3)
    x = observed(truth, 2000, 0.1)
    fitted = hmmc.fit(x, constant_velocity(2)).model
    assert_allclose(fitted.process_noise, truth.process_noise, rtol=0.25)
    assert_allclose(fitted.observation_noise, truth.observation_noise, rtol=0.1)

    model = random_model(2, 2)
    held = ["emissions", "transitions[0]", "observation_noise[0, 1]", "start"]
    result = hmmc.fit(observed(model, 300), model, fixed=held)
    assert_array_equal(result.model.transitions == model.transitions, [[1, 1], [0, 0]])
    assert result.model.observation_noise[0, 1] == 0
    assert result.n_parameters == 2 + 3 + 2


def test_a_start_is_learned_from_many_sequences():
    truth = local_level(0.1, 1, start=(5, 4))
    rng = np.random.default_rng(0)
    xs = [truth.sample(10, seed=rng)[0] for _ in range(300)]
    mean, variance = hmmc.fit(xs, local_level(start=(0, 1))).model.start
    assert (mean.item(), variance.item()) == pytest.approx((5, 4), rel=0.2)


def test_a_noise_is_learned_beside_functions():
    gaps = np.random.default_rng(0).uniform(0.1, 2, 1000)
    x = observed(constant_velocity(1, 0.1, 4, dt=None), 1000, inputs=gaps)
    fitted = hmmc.fit(x, constant_velocity(1, 0.1, dt=None), inputs=gaps).model
    assert fitted.observation_noise.item() == pytest.approx(4, rel=0.15)


def test_batches_and_weights_give_the_same_fit():
    a, b = (observed(local_level(0.5, 2), 150, 0.1, seed) for seed in (0, 5))
    whole = hmmc.fit([a, b, b], local_level())
    for other in (
        hmmc.fit([a, b], local_level(), weights=[1, 2]),
        hmmc.fit(hmmc.Batches([[a, b], [], hmmc.Batch(b)]), local_level()),
        hmmc.fit([a, b, b], local_level(), restarts=4, seed=0),
    ):
        assert other.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-6)
        assert other.n_steps == whole.n_steps


def test_a_fit_without_a_maximum_says_so(nile):
    assert not hmmc.fit(np.full(50, 3.0), local_level()).converged
    assert not hmmc.fit(nile, local_level(), max_iter=2).converged
    assert hmmc.fit(nile, local_level(2, 3), max_iter=0).model == local_level(2, 3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (hmmc.LinearGaussian(), {}, "needs n_states"),
        (hmmc.LinearGaussian(), {"n_states": 1, "fixed": ["emissions"]}, "gives it no value"),
        (local_level(), {"n_states": 2}, "the model has 1"),
        (local_level(), {"fixed": ["noise"]}, "the parts are"),
        (local_level(), {"fixed": ["transitions[3]"]}, "outside transitions"),
        (local_level(), {"order": 2}, "order= has no meaning"),
        (local_level(0, 0), {}, "cannot produce"),
        (random_model(2, 1), {"fixed": ["process_noise[0, 1]"]}, "whole blocks"),
    ],
)
def test_bad_requests_are_refused(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hmmc.fit(np.arange(20.0) % 3, model, **options)

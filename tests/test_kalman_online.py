"""Streams of a linear Gaussian model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from kalman_cases import assert_same_states, observed, random_model
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER

import hmmc
from hmmc.errors import BadObservationError
from hmmc.kalman import constant_velocity, local_level

pytestmark = pytest.mark.usefixtures("isa")
MODELS = {
    "tracking": constant_velocity(2),
    "sharp": constant_velocity(1, 1e-10, 1e-10, start=(0, 1e10)),
    "large": random_model(9, 3, is_correlated=True, radius=0.5),
    "timed": constant_velocity(2, dt=None),
    "driven": random_model(2, 1, start="stationary", state_inputs=[1, 2]),
    "unsized": hmmc.LinearGaussian(1, 0.1, lambda rows: np.hstack([rows, rows**2]), 1),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_stream_is_the_filter(name):
    model = MODELS[name].replace()  # Built afresh, for this instruction set.
    inputs = np.linspace(0.5, 2, 120) if name in ("timed", "driven", "unsized") else None
    x = observed(model.replace(start=(0, 1)), 120, inputs=inputs)
    x[80:][np.random.default_rng(0).random(x[80:].shape) < 0.3] = np.nan
    whole, terms = model.filter(x, inputs=inputs), model.step_log_likelihoods(x, inputs=inputs)
    live = hmmc.OnlineFilter(model)
    assert isinstance(live, hmmc.OnlineFilter)
    for t, row in enumerate(x):
        own = None if inputs is None else inputs[t]
        copy = pickle.loads(pickle.dumps(live)) if name != "unsized" else None
        assert live.update(row if t % 2 else row.tolist(), own) == pytest.approx(terms[t], abs=1e-7)
        assert_allclose(live.mean, whole.means[t], rtol=1e-9, atol=1e-9)
        assert_allclose(live.covariance, whole.covariances[t], rtol=1e-8, atol=1e-20)
        if copy is not None:
            copy.update(row, own)
            assert_array_equal(copy.mean, live.mean)
    assert (live.n_steps, live.log_likelihood) == (120, pytest.approx(terms.sum()))

    live.reset()
    for rows in (slice(1), slice(1, 1), slice(1, 120)):
        found = live.extend(x[rows], None if inputs is None else inputs[rows])
    assert_same_states(found, whole.means[1:], whole.covariances[1:], 1e-8)
    assert (live.n_steps, live.log_likelihood) == (120, pytest.approx(terms.sum()))


def test_rows_come_in_any_form():
    model = constant_velocity(2, start=(0, 1), feature_names=["x", "y"])
    forms = [(1, None), [1.0, np.nan], {"y": None, "x": 1}, np.float32([1, np.nan])]
    forms.append(np.ma.masked_equal([1, 9], 9))
    assert len({hmmc.OnlineFilter(model).update(form) for form in forms}) == 1
    assert hmmc.OnlineFilter(model).update(None) == 0


def test_a_refused_step_changes_nothing():
    live = hmmc.OnlineFilter(constant_velocity(2))
    live.extend(np.ones((5, 2)))
    before = pickle.dumps(live)
    with pytest.raises(BadObservationError, match="step 5"):
        live.update([1.0, np.inf])
    with pytest.raises(BadObservationError, match="step 6"):
        live.extend([[1, 1], [np.inf, 1]])
    with pytest.raises(ValueError, match="2 feature"):
        live.update(1.0)
    with pytest.raises(ValueError, match=r"^covariance has the negative"):
        live.reset(mean=0, covariance=-1)
    assert pickle.dumps(live) == before


def test_a_stream_resumes_forecasts_and_changes_model():
    model, other = local_level(1, 2), local_level(5, 1)
    x, live = observed(model, 200), hmmc.OnlineFilter(model)
    live.extend(x)
    assert_allclose(live.forecast(3).variance, model.forecast(x, 3).variance)
    changed = live.with_model(other)
    resumed = hmmc.OnlineFilter(other, mean=live.mean, covariance=live.covariance)
    for value in (1.0, 2.0, 3.0):
        assert changed.update(value) == pytest.approx(resumed.update(value))
    assert changed.n_steps == 203
    with pytest.raises(TypeError, match="no FixedLagSmoother"):
        hmmc.FixedLagSmoother(model, 3)


def test_a_bank_is_many_filters():
    model, rng = constant_velocity(2), np.random.default_rng(0)
    bank, filters = hmmc.FilterBank(model, 21), [hmmc.OnlineFilter(model) for _ in range(21)]
    for step in range(12):
        streams = rng.permutation(21)[:13] if step % 2 else None
        rows = rng.normal(size=(21 if streams is None else 13, 2))
        rows[rng.random(rows.shape) < 0.2] = np.nan
        listed = range(21) if streams is None else streams
        expected = [filters[k].update(row) for k, row in zip(listed, rows, strict=True)]
        assert_allclose(bank.update(rows, streams), expected, atol=1e-10)
        if step == 5:
            bank.reset([4]), filters[4].reset()
            bank = pickle.loads(pickle.dumps(bank))
    with pytest.raises(BadObservationError, match="stream 7"):
        bank.update([[0, 0], [np.inf, 0]], [3, 7])
    for name in ("mean", "covariance", "log_likelihood", "n_steps"):
        assert_allclose(getattr(bank, name), [getattr(own, name) for own in filters], atol=1e-10)
    assert_allclose(bank.forecast(2).mean[4], filters[4].forecast(2).mean)


def test_a_bank_by_id_takes_each_stream_s_rows_in_order():
    model = constant_velocity(1, dt=None)
    frame = pd.DataFrame({"ship": list("abaabca"), "x": np.arange(7.0) ** 2, "dt": np.arange(7.0)})
    bank = hmmc.FilterBank(model)
    terms = bank.update(frame, streams="ship", inputs="dt")
    assert_allclose(terms, model.step_log_likelihoods(frame, groups="ship", inputs="dt"))
    before = bank.snapshot()
    with pytest.raises(BadObservationError, match=r"step 5 of stream 'a' \(row 2\)"):
        bank.update([1, 1, np.inf], ["a", "new", "a"], inputs=[1, 1, 1])
    assert bank.snapshot() == before
    del bank["b"]
    last = model.filter(frame, groups="ship", inputs="dt").means.iloc[-1]
    restored = hmmc.FilterBank.restore(model, bank.snapshot())
    for own in (restored, pickle.loads(pickle.dumps(bank)), bank.with_model(model)):
        assert list(own) == ["a", "c"]
        assert_allclose(own["a"].mean, last)


def test_a_snapshot_restores_under_its_own_model_only():
    model, x = constant_velocity(1), [1.0, 3.0, np.nan, 4.0]
    live = hmmc.OnlineFilter(model)
    live.extend(x)
    assert (
        hmmc.OnlineFilter.restore(hmmc.loads(model.dumps()), live.snapshot()).snapshot()
        == live.snapshot()
    )
    frozen = hmmc.OnlineFilter.restore(model, (FOLDER / "kalman" / "filter.snapshot").read_bytes())
    assert frozen.update(6.0) == pytest.approx(live.update(6.0))
    with pytest.raises(ValueError, match="different model"):
        hmmc.OnlineFilter.restore(constant_velocity(1, 2), live.snapshot())

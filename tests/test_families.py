"""The battery that every emission family passes."""

import pickle
from functools import cache

import numpy as np
import pytest
from cases import assert_close, check_against_reference
from families import CASES, TRANSITIONS, chain_of, check_slopes
from scipy import stats

import hmmc

pytestmark = pytest.mark.parametrize("name", CASES)


@cache
def drawn(name, length, gaps=0.0):
    x = chain_of(CASES[name].family).sample(length, seed=length)[0].astype(float)
    x[np.random.default_rng(0).random(x.shape) < gaps] = np.nan
    return x


def never_falls(x, model, n_steps=6, **options):
    """Plain steps, each scored afresh, so that the fit's own safeguards hide nothing."""
    before = model.log_likelihood(x)
    for _ in range(n_steps):
        model = hmmc.fit(x, model, max_iter=1, accelerate=False, **options).model
        after = model.log_likelihood(x)
        assert np.isfinite(after)
        assert after >= before - 1e-9 * (abs(before) + len(x))
        before = after
    return model


def test_densities_match_scipy_with_missing_values(name, each_isa):
    x = drawn(name, 90, 0.2)
    expected = CASES[name].log_density(x)
    for _ in each_isa():
        model = chain_of(pickle.loads(pickle.dumps(CASES[name].family)))
        check_against_reference(model, [x[:70], x[70:]], [expected[:70], expected[70:]])
        if name != "own":
            assert_close(model.emissions.log_density(x), expected)


def test_a_score_does_not_depend_on_its_neighbours(name, isa):
    family, x = CASES[name].family, drawn(name, 90, 0.2)[:24]
    alone = [family.log_density(x[t : t + 1])[0] for t in range(len(x))]
    np.testing.assert_array_equal(family.log_density(x), alone)


def test_values_outside_the_support_are_refused_by_position(name, isa):
    model = chain_of(CASES[name].family)
    for value in (np.inf, -np.inf, *CASES[name].outside):
        x = drawn(name, 90, 0.2).copy()
        x.reshape(90, -1)[57, 0] = value
        with pytest.raises(ValueError, match=r"step 17 of sequence 1 \(row 57\)"):
            model.log_likelihood(x, lengths=[40, 50])


def test_samples_follow_the_density(name):
    rng = np.random.default_rng(1)
    x, states = chain_of(CASES[name].family).sample(3000, seed=rng)
    for column, law in zip(x.reshape(3000, -1).T[:, :, None], CASES[name].laws, strict=True):
        uniform = law.cdf(column) - rng.random((3000, 1)) * law.mass(column)
        assert stats.kstest(uniform[np.arange(3000), states], "uniform").pvalue > 1e-3


def test_residuals_match_scipy(name):
    model = chain_of(CASES[name].family)
    x = drawn(name, 90, 0 if name.startswith("Multinomial") else 0.2)
    found, predicted = model.residuals(x), model.predicted(x)
    assert found.shape == x.shape
    for d, law in enumerate(CASES[name].laws):
        column = x.reshape(90, -1)[:, [d]]
        middle = (predicted * (law.cdf(column) - law.mass(column) / 2)).sum(axis=1)
        assert_close(found.reshape(90, -1)[:, d], stats.norm.ppf(middle), 1e-8)


def test_forecasts_match_scipy(name):
    model, x = chain_of(CASES[name].family), drawn(name, 90, 0.2)
    forecast, levels = model.forecast(x, 3), np.array([0.01, 0.4, 0.97])
    quantiles = forecast.quantile(levels)
    assert forecast.mean.shape == quantiles.shape[1:] == (3, *x.shape[1:])
    for d, law in enumerate(CASES[name].laws):
        if law.mean is not None:
            assert_close(forecast.mean.reshape(3, -1)[:, d], forecast.probs @ law.mean)
        for q, found in zip(levels, quantiles.reshape(3, 3, -1)[:, :, [d]], strict=True):
            reached = (forecast.probs * law.cdf(found)).sum(axis=1)
            before = reached - (forecast.probs * law.mass(found)).sum(axis=1)
            assert (before < q + 1e-9).all() and (reached > q - 1e-9).all()


def test_fit_recovers_the_model(name):
    truth, x = chain_of(CASES[name].family), drawn(name, 3000, 0.05)
    result = hmmc.fit(x, CASES[name].template, n_states=2, seed=0, restarts=6)
    assert result.converged
    assert 0 < result.log_likelihood - truth.log_likelihood(x) < 10 + result.n_parameters
    fitted = result.model
    assert_close(np.sort(np.diag(fitted.transitions)), np.sort(np.diag(TRANSITIONS)), 0.03)
    for key, value in truth.emissions.parameters.items():
        found = fitted.emissions.parameters[key]
        assert found.shape == value.shape
        np.testing.assert_allclose(np.sort(found, None), np.sort(value, None), 0.3, 0.25)


def test_em_climbs_to_a_stationary_point(name, each_isa):
    """Also with each parameter held in turn, which the others' updates must allow for."""
    truth, x = chain_of(CASES[name].family), drawn(name, 400, 0.1)
    steps = [never_falls(x, chain_of(truth.emissions), 2).log_likelihood(x) for _ in each_isa()]
    assert_close(steps, steps[0])
    keys = list(truth.emissions.parameters)
    for held in [None, *keys] if len(keys) < 4 else [None, keys[0]]:
        fixed = [f"emissions.{held}"] if held else []
        best = hmmc.fit(
            x, never_falls(x, truth, 3, fixed=fixed), fixed=fixed, tol=1e-9, start="free"
        )
        family, rng = best.model.emissions, np.random.default_rng(0)
        for key, value in family.parameters.items():
            if key == held:
                np.testing.assert_array_equal(value, truth.emissions.parameters[key])
                continue
            kind = family._constraints()[key]
            vector = kind.pack(value, value)
            for nudge in np.outer([1e-3, -1e-3], rng.normal(size=len(vector))):
                moved = family._with(**{key: kind.unpack(vector + nudge, value)})
                nearby = best.model.replace(emissions=moved).log_likelihood(x)
                assert nearby < best.log_likelihood + 1e-6


def degenerate_data(name):
    x = drawn(name, 60)
    lowest = np.tile(x.min(axis=0), (30, 1)).reshape(30, *x.shape[1:])
    yield "constant", lowest
    yield "a constant stretch", np.concatenate([x, lowest])
    yield "two values", x[[0, 1, 0, 0, 1, 1, 0]]
    yield "one step", x[:1]
    if x.ndim == 2:
        yield "a missing column", np.where(np.arange(x.shape[1]) == 1, np.nan, x)


def test_degenerate_data_gives_a_valid_model(name):
    for label, x in degenerate_data(name):
        template = CASES[name].template
        result = hmmc.fit(x, template, template.n_states or 3, seed=0, restarts=2, max_iter=40)
        model = pickle.loads(pickle.dumps(result.model))  # Runs the constructors' checks.
        assert_close(model.log_likelihood(x), result.log_likelihood)
        assert (np.diff(result.history) >= 0).all(), label
        never_falls(x, model, 2)


def test_a_state_with_no_data_keeps_its_parameters(name):
    family = CASES[name].family
    fitted = hmmc.fit(drawn(name, 60), hmmc.HMM([1, 0], np.eye(2), family), max_iter=5).model
    for key, value in family.parameters.items():
        used, unused = getattr(family, "index", (0, 1))
        assert_close(fitted.emissions.parameters[key][unused], value[unused], 1e-14)
        assert (fitted.emissions.parameters[key][used] != value[used]).any()


def test_slopes_are_those_of_the_likelihood(name):
    if "own" in name:
        pytest.skip("a user's family has no formula")
    check_slopes(chain_of(CASES[name].family), drawn(name, 90, 0.2))


def test_variances_are_those_of_samples(name):
    family = CASES[name].family
    if name.startswith(("StudentT", "VonMises", "WrappedCauchy", "Independent", "own")):
        pytest.skip("it has no variance, or none that a sample would show")
    x = family.sample(np.ones(20_000, int), np.random.default_rng(0)).reshape(20_000, -1)
    expected = np.atleast_2d(np.cov(x.T))
    units = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(family._covariances()[1] / units, expected / units, atol=0.2)
    assert_close(np.ravel(family.variance()[1]), family._covariances()[1].diagonal())

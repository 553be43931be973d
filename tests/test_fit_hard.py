"""Data that breaks a plain Baum-Welch. Each fit must give a valid model and an honest history."""

from operator import attrgetter

import numpy as np
import pytest

from hmmc import HMM, Categorical, Gaussian, Poisson, fit

RNG = np.random.default_rng(0)
LEVELS = np.repeat(RNG.integers(2, size=30), 10)
NOISE = RNG.normal(size=300)
X = 4.0 * LEVELS + NOISE
EVEN = np.full((3, 3), 1 / 3)


def checked_fit(x, model, *arguments, **options):
    result = fit(x, model, *arguments, seed=0, **options)
    rebuilt = result.model.replace(emissions=result.model.emissions.replace())
    assert result.log_likelihood == pytest.approx(np.sum(rebuilt.log_likelihood(x)), rel=1e-9)
    assert result.history[-1] == pytest.approx(result.max_log_likelihood, rel=1e-6, abs=1e-9)
    assert (np.diff(result.history) >= 0).all() and result.converged
    return result


@pytest.mark.parametrize("covariance", ["full", "diag", "spherical", "tied"])
@pytest.mark.parametrize(
    "x",
    [
        [0.2, -0.1, 0.4, 0.0, -0.3, 60],
        [7.0],
        np.zeros(20),
        np.tile([1.0, 2.0], 10),
        [np.array([value]) for value in X[:40]],
        np.append(X, np.full(50, 2.0)),
        np.column_stack([X, np.full(300, 0.1)]),
        np.column_stack([X, X]),
        np.column_stack([X, X]) + 1e6 * LEVELS[:, None],
        np.column_stack([X, np.full(300, np.nan)]),
        RNG.normal(size=(4, 9)),
        X * 1e120,
        X * 1e-120,
    ],
)
def test_degenerate_data(x, covariance):
    model = checked_fit(x, Gaussian(covariance=covariance), 3, restarts=4).model
    assert model.start.all() and model.transitions.all()


@pytest.mark.parametrize("template", [Poisson(), Categorical()])
@pytest.mark.parametrize("x", [[0] * 9, [3], [0, 0, 0, 0, 50], [0, 1] * 9])
def test_degenerate_counts(x, template):
    model = checked_fit(x, template, 3, restarts=4).model
    assert np.isfinite(model.log_likelihood(np.arange(max(x) + 1)))


def test_a_state_seen_only_at_the_last_step():
    model = checked_fit([0.2, -0.1, 0.4, 0.0, -0.3, 60], Gaussian(), 2).model
    assert model.emissions.means == pytest.approx([0.04, 60])


def test_a_state_without_data_keeps_its_parameters():
    model = checked_fit(X, HMM(EVEN[0], EVEN, Gaussian([0, 4, 900], [1, 1, 1]))).model
    assert model.emissions.means == pytest.approx([0, 4, 900], abs=0.3)
    assert model.emissions.variances[2] == pytest.approx(1) and model.transitions.all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1, 1e9), (1e8, -1e8)])
@pytest.mark.parametrize("x", [X, np.append(X, np.full(50, 9.0))])
def test_units_do_not_matter(x, scale, shift):
    plain, moved = (checked_fit(y, Gaussian(), 2).model for y in (x, x * scale + shift))
    assert (moved.emissions.means - shift) / scale == pytest.approx(plain.emissions.means, abs=1e-4)
    assert moved.emissions.variances / scale**2 == pytest.approx(
        plain.emissions.variances, rel=1e-3
    )
    assert moved.transitions == pytest.approx(plain.transitions, abs=1e-4)


@pytest.mark.parametrize("levels", [LEVELS, np.arange(300) % 2])
def test_distant_clusters_keep_their_own_variances(levels):
    x = 1e6 * levels + NOISE * np.where(levels, 1, 0.01)
    variances = checked_fit(x, Gaussian(), 2).model.emissions.variances
    assert variances == pytest.approx([x[levels == k].var() for k in (0, 1)], rel=1e-6)


def test_min_variance():
    model = checked_fit(np.tile([1.0, 2.0], 10), Gaussian(min_variance=0.01), 2).model
    assert model.emissions.variances.tolist() == [0.01, 0.01]


@pytest.mark.parametrize("part", ["start", "transitions", "emissions.means", "emissions.variances"])
def test_zeros_and_fixed_parts_stay(part):
    moves = [[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.5, 0, 0.5]]
    model = HMM([0.3, 0, 0.7], moves, Gaussian([3.0, 1, 0], [1.1, 1.2, 1.3]), states="cba")
    fitted = checked_fit(X, model, fixed=[part]).model
    for name in ("start", "transitions", "emissions.means", "emissions.variances"):
        before, after = (attrgetter(name)(m) for m in (model, fitted))
        assert np.array_equal(before, after) == (name == part)
    assert np.array_equal(fitted.transitions > 0, model.transitions > 0)
    assert fitted.start[1] == 0 and fitted.states == model.states


def test_fixed_means_give_the_spread_about_them():
    model = HMM([1], [[1]], Gaussian([10.0], [1.0]))
    variances = fit(X, model, fixed="emissions.means").model.emissions.variances
    assert variances == pytest.approx([np.mean((X - 10) ** 2)])


@pytest.mark.parametrize("accelerate", [True, False])
def test_a_refit_escapes_a_vanished_start(accelerate):
    first = checked_fit(np.append(-2, X), Gaussian(), 2, start="free").model
    assert first.start[1] < 1e-12
    second = checked_fit(np.append(3.5, X), first, accelerate=accelerate, start="free").model
    assert second.start[1] > 0.99


def test_converged_tells_the_truth():
    assert not fit(X, Gaussian(), 4, max_iter=3, seed=0).converged
    result = fit(X, Gaussian(), 2, max_iter=60, tol=0, seed=0, restarts=3)
    assert result.n_iter == 60 and result.converged


def test_long_data_is_raced_on_a_sample_and_finished_on_all():
    truth = HMM(
        [0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], Categorical([[0.7, 0.2, 0.1], [0.2, 0.2, 0.6]])
    )
    x = truth.sample(300_000, seed=0)[0].astype(np.uint8)
    expected = fit(x, truth).log_likelihood
    assert checked_fit(x, Categorical(), 2).log_likelihood == pytest.approx(expected, abs=0.05)


def test_data_whose_variance_would_underflow_is_refused():
    with pytest.raises(ValueError, match=r"feature 0 .* change the units"):
        fit(np.random.default_rng(0).normal(size=50) * 1e-160, Gaussian(), 2)


def test_a_search_ends_early_only_if_its_starts_agree(monkeypatch):
    made, started = [], Gaussian._started
    monkeypatch.setattr(Gaussian, "_started", lambda *given: made.append(1) or started(*given))
    early = fit(X, Gaussian(), 2, seed=0)
    assert len(made) < 12
    full = fit(X, Gaussian(), 2, seed=0, restarts=32)
    assert len(made) > 40 and early.log_likelihood == pytest.approx(full.log_likelihood, abs=1e-4)
    made.clear()
    fit(NOISE, Gaussian(), 3, seed=0)
    assert len(made) > 32

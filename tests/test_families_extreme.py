"""Densities and tails at extreme parameters, against 60-digit arithmetic; fits in odd units."""

import itertools

import numpy as np
import pytest
from cases import assert_close
from families import CASES, chain_of

import hmmc
from hmmc.emissions.shapes import shape_with_gap

mp = pytest.importorskip("mpmath").mp.clone()
mp.dps = 60
log, lgamma = mp.log, mp.loggamma


def gamma(x, shape, scale):
    return (shape - 1) * log(x) - x / scale - shape * log(scale) - lgamma(shape)


def beta(x, a, b):
    return (a - 1) * log(x) + (b - 1) * mp.log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)


def student_t(x, location, scale, dof):
    peak = lgamma((dof + 1) / 2) - lgamma(dof / 2) - log(dof * mp.pi) / 2 - log(scale)
    return peak - (dof + 1) / 2 * mp.log1p(((x - location) / scale) ** 2 / dof)


def von_mises(x, mean, concentration):
    cosine = mp.cos(x) * mp.cos(mean) + mp.sin(x) * mp.sin(mean)
    return concentration * cosine - log(2 * mp.pi * mp.besseli(0, concentration))


def negative_binomial(x, mean, size):
    orderings = lgamma(x + size) - lgamma(size) - lgamma(x + 1)
    return orderings - size * mp.log1p(mean / size) - x * mp.log1p(size / mean)


def log_normal(x, mean, variance):
    return -((log(x) - mean) ** 2) / variance / 2 - log(2 * mp.pi * variance) / 2 - log(x)


SIZES = [1e-9, 0.3, 1, 24.9, 25, 33, 4000, 5000, 1e7, 1e13]
COUNTS = [0, 1, 31, 255, 256, 1023, 4096, 4097, 10**9, 2**52 - 1]
EXTREMES = {
    hmmc.Gamma: (gamma, [SIZES, [1e-40, 3, 1e40]], [5e-324, 1e-200, 1, 1e200]),
    hmmc.Beta: (beta, [SIZES, SIZES], [5e-324, 1e-17, 0.5, 1 - 2**-53]),
    hmmc.StudentT: (student_t, [[0, 1e9], [1e-5, 1e9], SIZES], [0, 1e-200, -1e170, 1e308]),
    hmmc.VonMises: (von_mises, [[0.3, -3.14, 1e9], [0, *SIZES]], [0, np.pi, 4.1e6, -4.3e6, 1e300]),
    hmmc.NegativeBinomial: (negative_binomial, [[1e-200, *SIZES[1:]], SIZES], COUNTS),
    hmmc.LogNormal: (log_normal, [[-300, 0, 2], [1e-4, 1, 1e4]], [5e-324, 1, 1e308]),
}


@pytest.mark.parametrize("kind", EXTREMES)
def test_densities_at_extreme_parameters(kind, each_isa):
    exact, grids, edges = EXTREMES[kind]
    for row in itertools.product(*grids):
        family = kind(*np.array(row)[:, None])
        x = np.append(family.sample(np.zeros(3, int), np.random.default_rng(0)), edges)
        x = np.minimum(x, edges[-1]) if kind.is_discrete else x
        expected = [float(exact(*map(mp.mpf, np.float64([value, *row])))) for value in x]
        # The last bit of a value moves the log density by about this much.
        tolerance = max(5e-11, 2e-15 * max(row[-1], row[0] * (len(row) == 2)) ** 0.5)
        for _ in each_isa():
            assert_close(family.log_density(x)[:, 0], expected, tolerance)


def test_multinomial_with_huge_and_impossible_counts(isa):
    probs = np.array([0.25, 0.125, 0.625, 0])
    family = hmmc.Multinomial([probs])
    for total in (0, 1023, 1024, 10**6, 10**12):
        counts = np.random.default_rng(0).multinomial(total, probs).astype(float)
        for seen in ([0, 1, 2], [0, 2]):
            own, shares = counts[seen], [mp.mpf(p) / probs[seen].sum() for p in probs[seen]]
            terms = (x * log(p) - lgamma(x + 1) for x, p in zip(own, shares, strict=True))
            row = np.where(np.isin(range(4), [*seen, 3]), counts, np.nan)
            assert_close(family.log_density([row]), float(lgamma(own.sum() + 1) + sum(terms)), 1e-9)
        rows = [[total, 0, 0, 1], [np.nan, np.nan, np.nan, total + 1]]
        assert np.isneginf(family.log_density(rows)).all()


def test_certain_and_impossible_values(isa):
    never = -np.inf
    for family, expected in [
        (hmmc.Bernoulli([0, 1]), [[0, never], [never, 0]]),
        (hmmc.NegativeBinomial([0, 0], [1, 1e9]), [[0, 0], [never, never]]),
        (hmmc.Gamma([1, 1], [1, 1], [0, 1]), [[never, 0], [-1, never]]),
        (hmmc.Exponential([1, 1]), [[0, 0], [-1, -1]]),
    ]:
        assert_close(family.log_density([0, 1]), expected)
    mixture = hmmc.GaussianMixture([[1, 0]], [[0, 1e3]], [[1, 1]])
    assert_close(mixture.log_density([1e3, 1e200]), [[-5e5 - np.log(2 * np.pi) / 2], [never]])


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def von_mises_tail(x, concentration):
    cuts = [x + (mp.pi - x) * mp.mpf(2) ** -k for k in range(24, -1, -2)]
    scaled = mp.quad(lambda t: mp.exp(concentration * (mp.cos(t) - mp.cos(x))), [x, *cuts])
    return scaled * mp.exp(von_mises(x, 0, concentration))


HALF = mp.mpf(1) / 2
TAILS = [
    (hmmc.Gaussian([0], [1]), 200, lambda: mp.ncdf(-200)),
    (hmmc.Exponential([2]), 1e4, lambda: mp.exp(-2e4)),
    (hmmc.Exponential([2]), 1e-200, lambda: mp.mpf(2e-200)),
    (hmmc.Poisson([3]), 900, lambda: (lower_gamma(900, 3) + lower_gamma(901, 3)) / 2),
    (hmmc.Poisson([5000]), 2000, lambda: (upper_gamma(2000, 5000) + upper_gamma(2001, 5000)) / 2),
    (hmmc.Gamma([2.5], [2]), 4000, lambda: upper_gamma(2.5, 2000)),
    (hmmc.Gamma([1e4], [1]), 6000, lambda: lower_gamma(1e4, 6000)),
    (hmmc.LogNormal([0], [1]), 1e-100, lambda: mp.ncdf(log(1e-100))),
    (hmmc.Beta([3000], [2000]), 0.2, lambda: lower_beta(3000, 2000, 0.2)),
    (hmmc.Beta([2], [90]), 1 - 2**-50, lambda: lower_beta(90, 2, 2**-50)),
    (
        hmmc.StudentT([0], [1], [3]),
        1e250,
        lambda: lower_beta(1.5, HALF, 3 / mp.mpf(1e250) ** 2) / 2,
    ),
    (hmmc.StudentT([0], [1], [1000]), -100, lambda: lower_beta(500, HALF, HALF / 5.5) / 2),
    (hmmc.VonMises([0], [5000]), 1, lambda: von_mises_tail(1, 5000)),
    (hmmc.NegativeBinomial([3], [1]), 5000, lambda: mp.mpf(0.75) ** 5000 * 0.875),
]


@pytest.mark.parametrize(("family", "x", "tail"), TAILS, ids=lambda value: str(value)[:12])
def test_residuals_far_into_the_tails(family, x, tail):
    (found,) = hmmc.HMM([1], [[1]], family).residuals([x])
    assert np.sign(found) == np.sign(x - family.mean()[0])
    assert_close(float(log(mp.ncdf(-abs(found)))), float(log(tail())))


@pytest.mark.parametrize(
    "family",
    [
        hmmc.Gamma([1e12], [1e-3]),
        hmmc.Gamma([0.02], [5]),
        hmmc.Beta([3e9], [1e10]),
        hmmc.Beta([0.2], [0.3]),
        hmmc.Beta([2], [1e9]),
        hmmc.VonMises([3.14159], [1e10]),
        hmmc.NegativeBinomial([1e12], [50]),
        hmmc.NegativeBinomial([1e7], [1e7]),
        hmmc.NegativeBinomial([5], [0.05]),
        hmmc.StudentT([1e9], [1], [0.7]),
    ],
    ids=repr,
)
def test_fits_at_extreme_parameters(family):
    truth = hmmc.HMM([1], [[1]], family)
    x = truth.sample(4000, seed=0)[0]
    result = hmmc.fit(x, type(family)(), n_states=1)
    assert result.converged
    assert 0 < result.log_likelihood - truth.log_likelihood(x) < 8


@pytest.mark.parametrize(
    ("name", "factor", "shift"),
    [(name, k, 0) for name in ("Exponential", "Gamma", "LogNormal") for k in (1e-3, 1e40)]
    + [(name, *to) for name in ("StudentT", "GaussianMixture full") for to in ((1e-3, 0), (1, 1e9))]
    + [("VonMises", 1, 2000 * np.pi), ("VonMises", 1, 2)],
)
def test_other_units_give_the_same_fit(name, factor, shift):
    case = CASES[name]
    x = chain_of(case.family).sample(400, seed=0)[0]
    plain, moved = (
        hmmc.fit(own, case.template, n_states=2, seed=0, restarts=4).log_likelihood
        for own in (x, x * factor + shift)
    )
    assert moved + x.size * np.log(factor) == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("kind", [hmmc.NegativeBinomial, hmmc.Exponential, hmmc.Bernoulli])
def test_all_zeros(kind):
    result = hmmc.fit(np.zeros(20), kind(), n_states=2, seed=0, restarts=2)
    assert result.converged and result.log_likelihood > -1e-9
    assert np.isfinite(result.model.log_likelihood([1]))


def test_the_limits_of_a_family_are_approached():
    rng = np.random.default_rng(0)
    for x, kind, limit in [
        (rng.binomial(20, 0.3, 2000), hmmc.NegativeBinomial, hmmc.Poisson),
        (rng.uniform(size=2000), hmmc.StudentT, hmmc.Gaussian),
    ]:
        found, best = (hmmc.fit(x, each(), n_states=1) for each in (kind, limit))
        assert found.converged
        assert found.log_likelihood == pytest.approx(best.log_likelihood, abs=0.02)


@pytest.mark.parametrize("dof", [6, 12, 40, 1e4])
def test_leaps_in_the_dofs_never_lose(dof):
    x = hmmc.HMM([1], [[1]], hmmc.StudentT([0], [1], [dof])).sample(500, seed=0)[0]
    models = [hmmc.HMM([1], [[1]], hmmc.StudentT([0.3], [1.2], [9]))]
    for _ in range(25):
        models.append(hmmc.fit(x, models[-1], max_iter=1).model)
    assert np.diff([model.log_likelihood(x) for model in models]).min() > -1e-9


def test_gamma_shapes_of_nearly_constant_data():
    gaps = np.geomspace(1e-20, 1e-10, 400)
    np.testing.assert_allclose(shape_with_gap(gaps), 0.5 / gaps, rtol=1e-9)


@pytest.mark.parametrize("family", [hmmc.Gamma(), hmmc.Exponential()])
@pytest.mark.parametrize("unit", [1e-160, 1e160])
def test_amounts_beyond_any_scale_are_refused(family, unit):
    with pytest.raises(ValueError, match="change the units"):
        hmmc.fit(np.arange(1, 9) * unit, family, 2)

"""The Gibbs sampler, against closed forms and by simulation-based calibration."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import gammaln, softmax

import hmmc
from hmmc.bayes import Dirichlet, GammaPrior, NormalInverseWishart, gibbs

STICKY = np.array([[6.0, 1], [1, 6]])


def from_prior(kind, rng):
    if kind == "poisson":
        return hmmc.Poisson(rng.gamma([2, 6], 2)), GammaPrior([2, 6], 0.5)
    if kind == "categorical":
        return hmmc.Categorical(rng.dirichlet([0.7] * 3, 2)), Dirichlet(0.7)
    covariances = stats.invwishart(6, np.eye(2) + 2).rvs(2, random_state=rng)
    means = [rng.multivariate_normal([0, 0], own / 0.2) for own in covariances]
    prior = NormalInverseWishart(0, 0.2, 6, np.eye(2) + 2)
    return hmmc.Gaussian(means, covariances=covariances), prior


@pytest.mark.parametrize("kind", ["poisson", "categorical", "gaussian"])
def test_calibration(kind):
    """The truth, drawn from the prior, has a uniform rank among the draws.

    Neighbouring draws are alike, which would pile the ranks at both ends. So they are thinned, and
    the ranks are spread over their steps."""
    rng, ranks = np.random.default_rng(0), []
    for _ in range(40):
        family, prior = from_prior(kind, rng)
        truth = hmmc.HMM(rng.dirichlet([1, 1]), [rng.dirichlet(row) for row in STICKY], family)
        x = [truth.sample(12, seed=rng)[0].astype(float) for _ in range(2)]
        for own in x:
            own[rng.random(own.shape) < 0.15] = np.nan
        priors = {"transitions": Dirichlet(STICKY), "emissions": prior}
        draws = gibbs(x, truth, priors=priors, draws=50, warmup=10, chains=1, seed=rng).posterior
        values = {f"emissions.{name}": value for name, value in family.parameters.items()}
        # Sums over the states do not depend on their labels.
        below = [draws[k][0].sum(axis=1) < value.sum(axis=0) for k, value in values.items()]
        below.append(draws["transitions"][0].trace(0, 1, 2) < truth.transitions.trace())
        counts = np.hstack([own[4::5].sum(axis=0).ravel() for own in below])
        ranks.append((counts + rng.random(len(counts))) / 11)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.002


def test_one_state_has_the_closed_form():
    x = np.array([1.0, 2, np.nan, 4, 5])
    priors = {"emissions": NormalInverseWishart(0, 2, 8, 3)}
    draws = gibbs(x, hmmc.Gaussian(), 1, priors=priors, warmup=0, chains=1, seed=0).posterior
    scale = 3 + 10 + 4 * 2 / 6 * 3**2
    laws = {
        "means": stats.t(12, 2, (scale / 72) ** 0.5),
        "variances": stats.invgamma(6, 0, scale / 2),
    }
    for name, law in laws.items():
        assert stats.kstest(draws[f"emissions.{name}"].ravel(), law.cdf).pvalue > 0.01


def test_labels_stay_put_and_arviz_reads_them():
    import arviz  # In one test only: two workers that import it at once race on a file of its own.

    x = np.array([0, 0, 9, 9, 0, 1, 8])
    priors = {"emissions": GammaPrior(1, 0.3)}
    draws = gibbs(x, hmmc.Poisson(), 2, priors=priors, draws=400, warmup=20, chains=2, seed=0)
    rates = draws.posterior["emissions.rates"]
    assert (rates[..., 0] < rates[..., 1]).mean() > 0.98
    assert_allclose(draws.state_probs[:, 1], x > 4, atol=0.2)
    assert arviz.summary(draws.to_xarray())["r_hat"].max() < 1.05
    assert_allclose(draws.model(1, 5).emissions.rates, rates[1, 5])


def test_default_priors_are_weak_and_given_ones_name_the_states():
    x = np.random.default_rng(0).normal(np.repeat([0, 1e3], 200), np.repeat([1e-3, 1], 200))
    short = {"draws": 100, "warmup": 10, "chains": 1, "seed": 0}
    variances = gibbs(x, hmmc.Gaussian(), 2, **short).posterior["emissions.variances"]
    assert_allclose(variances.mean(axis=(0, 1)), x.reshape(2, -1).var(axis=1), rtol=0.05)
    priors = {"emissions": NormalInverseWishart([1e3, 0], 1)}
    means = gibbs(x, hmmc.Gaussian(), 2, priors=priors, **short).posterior["emissions.means"]
    assert_allclose(means.mean(axis=(0, 1)), [1e3, 0], atol=1)


def test_zeros_stay_and_bad_priors_are_refused():
    model = hmmc.HMM([1, 0], [[0.9, 0.1], [0, 1]], hmmc.Categorical([[0.8, 0.2], [0.2, 0.8]], "ab"))
    draws = gibbs("aaabaabbbb", model, draws=20, warmup=0, seed=0)
    assert not draws.posterior["transitions"][..., 1, 0].any()
    for prior in (Dirichlet(-1), Dirichlet([1, 2, 3]), GammaPrior()):
        with pytest.raises((ValueError, TypeError), match="start"):
            gibbs("aabb", model, priors={"start": prior})


def log_shares(concentration, cells):
    """The log probability of these draws from rows with Dirichlet priors, up to a constant."""
    after = concentration + np.bincount(cells, minlength=concentration.size).reshape(-1, 2)
    return gammaln(after[after > 0]).sum() - gammaln(after.sum(axis=1)).sum()


def enumerated(evidence, length, moves=STICKY, end=(1, 1)):
    """With the parameters integrated out, each path's weight has a closed form. `evidence` gives
    the emissions' share of its log, and their posterior mean. Returns the posterior's means."""
    paths = np.array(list(product([0, 1], repeat=length)))
    paths = paths[moves[paths[:, :-1], paths[:, 1:]].all(axis=1)]
    logs, means = zip(*map(evidence, paths), strict=True)
    hidden = [log_shares(moves, 2 * path[:-1] + path[1:]) for path in paths]
    weights = softmax(np.add(logs, hidden) + np.log(end)[paths[:, -1]])
    return weights @ paths, weights @ np.array(means)


@pytest.mark.parametrize("is_shaped", [False, True])
def test_poisson_against_enumeration(is_shaped):
    x, shapes = np.array([1, 0, 7, 9, 3, 12]), np.array([2, 4])

    def evidence(path):
        shape, rate = shapes + np.bincount(path, x, 2), 0.5 + np.bincount(path, minlength=2)
        return np.sum(gammaln(shape) - shape * np.log(rate)), shape / rate

    model, allowed, end = hmmc.Poisson(), np.ones((2, 2)), (1, 1)
    if is_shaped:
        allowed, end = np.array([[1, 1], [1, 0]]), (1, 0.05)
        moves = sparse.csr_array([[0.5, 0.5], [1, 0]])
        model = hmmc.HMM([0.5, 0.5], moves, hmmc.Poisson([1, 8]), end=end)
    priors = {"transitions": Dirichlet(STICKY), "emissions": GammaPrior(shapes, 0.5)}
    draws = gibbs(x, model, 2, priors=priors, draws=12_000 if is_shaped else 4000, chains=1, seed=0)
    probs, rates = enumerated(evidence, 6, STICKY * allowed, end)
    assert_allclose(draws.state_probs[:, 1], probs, atol=0.03)
    assert_allclose(draws.posterior["emissions.rates"].mean(axis=(0, 1)), rates, rtol=0.06)
    assert sparse.issparse(draws.model(0, 0).transitions) == is_shaped


@pytest.mark.parametrize("covariance", ["tied", "spherical"])
def test_shared_covariances_against_enumeration(covariance):
    x = np.array([[0.1, -0.4], [1.2, 0.3], [2.5, 3], [1.9, 1.1], [0.2, 0.9]])
    centres, weight, scale = np.array([[0.0, 0], [1, 1]]), 0.5, 4
    dofs = np.array([7, 7 if covariance == "tied" else 12])

    def evidence(path):
        sizes = np.bincount(path, minlength=2)
        gaps = [x[path == k] - centres[k] for k in (0, 1)]
        scatters = [g.T @ g - np.outer(g.sum(0), g.sum(0)) / (weight + len(g)) for g in gaps]
        log = -np.log(weight + sizes).sum()
        if covariance == "tied":
            after = scale * np.eye(2) + sum(scatters)
            return log - 6 * np.linalg.slogdet(after)[1], np.full(2, after[0, 0] / (12 - 3))
        shape, after = dofs / 2 + sizes, (scale + np.trace(scatters, 0, 1, 2)) / 2
        return log + np.sum(gammaln(shape) - shape * np.log(after)), after / (shape - 1)

    prior = NormalInverseWishart(
        centres, weight, dofs if covariance == "tied" else dofs[:, None], scale
    )
    priors = {"transitions": Dirichlet(STICKY), "emissions": prior}
    family = hmmc.Gaussian(covariance=covariance)
    draws = gibbs(x, family, 2, priors=priors, draws=1500, chains=1, seed=0)
    probs, variances = enumerated(evidence, 5)
    assert_allclose(draws.state_probs[:, 1], probs, atol=0.06)
    found = [draws.model(0, k).emissions.variances[:, 0] for k in range(0, 1500, 2)]
    assert_allclose(np.mean(found, axis=0), variances, rtol=0.08)

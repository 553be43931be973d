"""Each emission family beside a Gaussian of three features, and mixtures beside hmmlearn.

python benchmarks/families.py [scalar | calls | mixtures]
"""

import copy
import logging
import sys
from functools import partial

import numpy as np
from timing import best_time, figure, pin_to_one_core, table, timed

import hmmc

EM_STEPS = 3


def sticky_model(family: hmmc.Emissions, n: int) -> hmmc.HMM:
    return hmmc.HMM(np.full(n, 1 / n), 0.9 * np.eye(n) + 0.1 / n, family)


def families(n: int) -> dict[str, hmmc.Emissions]:
    """States overlap about alike in each, so that the chain costs the same."""
    k, ones = np.arange(1.0, n + 1), np.ones(n)
    return {
        "Gaussian, 3 features": hmmc.Gaussian(np.outer(k, [0.6] * 3), np.ones((n, 3))),
        "Poisson": hmmc.Poisson(k**2 / 4),
        "Bernoulli": hmmc.Bernoulli(k / (n + 1)),
        "NegativeBinomial": hmmc.NegativeBinomial(2 * k, 5 * ones),
        "NegativeBinomial, counts near 300": hmmc.NegativeBinomial(200 + 200 * k / n, 20 * ones),
        "NegativeBinomial, counts near 1e6": hmmc.NegativeBinomial(1e6 * k, 20 * ones),
        "Exponential": hmmc.Exponential(k),
        "Gamma, with zeros": hmmc.Gamma(k**2, 1 / k, 0.1 * ones),
        "LogNormal": hmmc.LogNormal(k, ones),
        "Beta": hmmc.Beta(2 * k, 2 * k[::-1]),
        "StudentT": hmmc.StudentT(k, ones, 4 * ones),
        "VonMises": hmmc.VonMises(2 * np.pi * k / n, n * ones),
    }


def scalar_table(sizes: tuple[int, ...] = (2, 4, 16), length: int = 200_000) -> str:
    """Nanoseconds a step of `log_likelihood`, and the ratio to the first row."""
    rows = {name: [name] for name in families(1)}
    for n in sizes:
        times = {}
        for name, family in families(n).items():
            model = sticky_model(family, n)
            x = model.sample(length, seed=0)[0].astype(float)
            times[name] = best_time(partial(model.log_likelihood, x, threads=1)) / length * 1e9
            ratio = times[name] / next(iter(times.values()))
            rows[name].append(f"{figure(times[name])} ({ratio:.1f}x)")
    return table(["Family", *(f"N = {n}" for n in sizes)], rows.values())


def calls_table(n: int = 4, length: int = 50_000) -> str:
    """Nanoseconds a step of the other calls."""
    rng, rows = np.random.default_rng(0), []
    means, weights = rng.normal(0, 2, (n, 3, 2)), np.full((n, 3), 1 / 3)
    others = {
        "Categorical, 20 symbols": hmmc.Categorical(rng.dirichlet(np.ones(20), n)),
        "Multinomial, 6 categories": hmmc.Multinomial(rng.dirichlet(np.ones(6), n), n_trials=20),
        "GaussianMixture, K = 3, D = 2": hmmc.GaussianMixture(weights, means, np.ones_like(means)),
    }
    for name, family in (families(n) | others).items():
        model = sticky_model(family, n)
        x = model.sample(length, seed=0)[0]
        gapped = np.where(rng.random(length) < 0.1, np.nan, x.T).T
        calls = [
            (partial(model.log_likelihood, x, threads=1), length),
            (partial(model.log_likelihood, gapped, threads=1), length),
            (partial(model.viterbi, x, threads=1), length),
            (partial(em_steps, model, x, EM_STEPS), EM_STEPS * length),
            (partial(model.sample, length, seed=0), length),
            (partial(model.residuals, x[:5000], threads=1), 5000),
        ]
        rows.append([name, *(figure(1e9 * best_time(call) / steps) for call, steps in calls)])
    header = ["likelihood", "10% missing", "viterbi", "EM step", "sample", "residuals"]
    return table([f"Family, N = {n}", *header], rows)


def em_steps(model: hmmc.HMM, x: np.ndarray, count: int) -> hmmc.HMM:
    return hmmc.fit(x, model, max_iter=count, tol=0, accelerate=False, threads=1).model


def mixture_row(n: int, count: int, dim: int, covariance: str, length: int) -> list[str]:
    from hmmlearn.hmm import GMMHMM

    rng = np.random.default_rng(0)
    means, weights = rng.normal(0, 1.5, (n, count, dim)), np.full((n, count), 1 / count)
    if covariance == "diag":
        spread = {"variances": np.ones((n, count, dim))}
    else:
        spread = {"covariances": np.tile(0.7 * np.eye(dim) + 0.3, (n, count, 1, 1))}
    model = sticky_model(hmmc.GaussianMixture(weights, means, **spread), n)
    x = model.sample(length, seed=0)[0]

    ours = partial(em_steps, model, x)

    def theirs(steps: int) -> GMMHMM:
        peer = GMMHMM(n, count, covariance_type=covariance, implementation="scaling")
        peer.set_params(n_iter=steps, tol=-np.inf, init_params="")
        peer.startprob_, peer.transmat_ = model.start, model.transitions
        peer.weights_, peer.means_, peer.covars_ = copy.deepcopy((weights, means, *spread.values()))
        return peer.fit(x)

    # One step only: hmmlearn takes its covariances about the old means, so later steps differ.
    np.testing.assert_allclose(ours(1).emissions.means, theirs(1).means_, atol=1e-7)
    own = best_time(partial(ours, EM_STEPS)) / EM_STEPS
    peer = min(timed(partial(theirs, EM_STEPS))[1] for _ in range(2)) / EM_STEPS
    label = f"N = {n}, K = {count}, D = {dim}, {covariance}, T = {length:,}"
    return [label, figure(own * 1e3), figure(peer * 1e3), figure(peer / own)]


def mixture_table() -> str:
    """Milliseconds an EM step, as a share of a whole call to `fit`."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    shapes = [
        (3, 2, 2, "diag", 1_000),
        (4, 3, 3, "diag", 50_000),
        (4, 3, 3, "full", 50_000),
        (8, 8, 13, "diag", 20_000),
        (5, 4, 13, "full", 20_000),
    ]
    rows = [mixture_row(*shape) for shape in shapes]
    return table(["Mixture", "hmmc, ms", "hmmlearn, ms", "Ratio"], rows)


if __name__ == "__main__":
    pin_to_one_core()
    tables = {"scalar": scalar_table, "calls": calls_table, "mixtures": mixture_table}
    print("\n\n".join(tables[name]() for name in sys.argv[1:] or tables))

"""hmmc.estimators against hmmlearn: `python benchmarks/estimators.py [predict|fit]`."""

import logging
import sys
from functools import partial

import numpy as np
from hmmlearn import hmm
from sklearn.base import clone
from timing import best_time, figure, pin_to_one_core, table, timed

from hmmc import estimators

N_STATES = 4
KINDS = {
    "Categorical, 16 symbols": ("CategoricalHMM", 16, {}),
    "Gaussian, 1 feature": ("GaussianHMM", 1, {}),
    "Gaussian, 5 full": ("GaussianHMM", 5, {"covariance_type": "full"}),
    "GMM, 3 of 2 diagonal": ("GMMHMM", 2, {"n_mix": 3}),
    "Poisson": ("PoissonHMM", 1, {}),
    "Multinomial, 5": ("MultinomialHMM", 5, {"n_trials": 10}),
}
SHAPES = {"10 steps": (1, 10), "1,000": (1, 1000), "100,000": (1, 100_000), "200 x 50": (200, 50)}


def peer_model(name, dim, options):
    rng, n = np.random.default_rng(0), N_STATES
    model = getattr(hmm, name)(n, **options)
    model.startprob_ = np.full(n, 1 / n)
    model.transmat_ = 0.9 * np.eye(n) + 0.1 * rng.dirichlet(np.ones(n), n)
    if name == "GaussianHMM":
        model.means_ = rng.normal(0, 3, (n, dim))
        model.covars_ = np.tile(np.eye(dim) + 0.3, (n, 1, 1)) if options else np.ones((n, dim))
    elif name == "GMMHMM":
        model.means_, model.covars_ = rng.normal(0, 3, (n, 3, dim)), np.ones((n, 3, dim))
        model.weights_ = rng.dirichlet(np.full(3, 5), n)
    elif name == "PoissonHMM":
        model.lambdas_ = rng.uniform(1, 30, (n, dim))
    else:
        model.emissionprob_ = rng.dirichlet(np.ones(dim), n)
    return model


def predict_row(theirs):
    ours = estimators.from_hmmlearn(theirs)
    for count, length in SHAPES.values():
        X, lengths = ours.sample(count * length, 0)[0], [length] * count if count > 1 else None
        assert np.isclose(ours.decode(X, lengths)[0], theirs.decode(X, lengths)[0], rtol=1e-9)
        own, other = (best_time(partial(m.predict, X, lengths), 2, 0.08) for m in (ours, theirs))
        yield f"{figure(own * 1e6)} ({other / own:.0f}x)"


def fit_row(theirs):
    truth = estimators.from_hmmlearn(theirs)
    X = truth.sample(2000, 0)[0]
    ours = clone(truth).set_params(random_state=0)
    theirs = clone(theirs).set_params(random_state=0, implementation="scaling")
    for model in (ours, theirs):
        clone(model).fit(X[:100])  # Imports.
        yield figure(timed(partial(model.fit, X))[1] * 1e3)
        yield f"{model.score(X) - truth.score(X):+.1f}"


def main():
    pin_to_one_core()
    logging.disable(logging.WARNING)
    reports = {
        "predict": (predict_row, [f"{shape}, us" for shape in SHAPES]),
        "fit": (fit_row, ["hmmc, ms", "over the truth", "hmmlearn, ms", "over the truth"]),
    }
    for name in sys.argv[1:] or reports:
        row, header = reports[name]
        rows = ([label, *row(peer_model(*kind))] for label, kind in KINDS.items())
        print(table([name, *header], rows), end="\n\n")


if __name__ == "__main__":
    main()

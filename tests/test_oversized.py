"""Under a cap on memory an oversized request is refused, and the model works as before.

The test runs this file as a program, so that the cap holds for no other test.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import hmmc
from hmmc import bayes, profile

HEADROOM = 2**27
HUGE = 10**11

MOVES, SWAP = [[0.9, 0.1], [0.2, 0.8]], [[0, 1], [1, 0]]
FAMILY = hmmc.Gaussian([0, 3], [1, 2])
MODEL = hmmc.HMM([0.5, 0.5], MOVES, FAMILY)
SEMI = hmmc.HSMM([0.5, 0.5], SWAP, FAMILY, [[0.5, 0.5], [0.1, 0.9]])
LAGGED = MODEL.replace(emissions=hmmc.Regression([0, 3], [[0.5], [0.1]], [1, 2], lags=1))
WEIGHTED = MODEL.replace(end=[1, 0.5])
X = MODEL.sample(1000, seed=0)[0]
ENDLESS = np.broadcast_to(1.0, HUGE)
LIVE, DECODER = hmmc.OnlineFilter(MODEL), hmmc.OnlineViterbi(MODEL)


def fit(family=FAMILY, n_states=2, x=X, **options):
    return hmmc.fit(x, type(family)() if family is FAMILY else family, n_states, seed=0, **options)


def requests_of(name, model):
    whole = ("predicted", "filter", "posterior", "viterbi", "posterior_decode", "residuals")
    requests = {method: lambda m=method: getattr(model, m)(ENDLESS) for method in whole} | {
        "posterior_chunks": lambda: next(model.posterior_chunks(ENDLESS, HUGE)),
        "best_paths, long": lambda: model.best_paths(ENDLESS[: 2**31], 2),
        "best_paths, many": lambda: model.best_paths(np.tile(X, 50), 100_000),
        "sample_paths, long": lambda: model.sample_paths(ENDLESS[: 2**31], 2),
        "sample_paths, many": lambda: model.sample_paths(X, 10**6),
        "sample": lambda: model.sample(HUGE),
        "forecast": lambda: model.forecast(X, 10**8),
        "lengths": lambda: model.log_likelihood(ENDLESS, lengths=np.broadcast_to(1, HUGE)),
        "groups": lambda: model.log_likelihood(ENDLESS, groups=np.broadcast_to(1, HUGE)),
        "FilterBank": lambda: hmmc.FilterBank(model, 10**8),
        "FixedLagSmoother": lambda: hmmc.FixedLagSmoother(model, 10**7),
    }
    return {f"{name}: {key}": request for key, request in requests.items()}


REQUESTS = {
    **requests_of("HMM", MODEL),
    **requests_of("HSMM", SEMI),
    **requests_of("Regression", LAGGED),
    "sample with end weights": lambda: WEIGHTED.sample(HUGE),
    "OnlineFilter.extend": lambda: LIVE.extend(ENDLESS),
    "OnlineFilter.forecast": lambda: LIVE.forecast(10**8),
    "OnlineViterbi.extend": lambda: DECODER.extend(ENDLESS[: 2 * HEADROOM]),
    "HMM, dense": lambda: MODEL.replace(transitions=np.broadcast_to(2**-14, (2**14, 2**14))),
    "HMM, sparse": lambda: MODEL.replace(transitions=sparse.coo_array((HUGE, HUGE))),
    "HSMM": lambda: SEMI.replace(durations=np.broadcast_to(1e-9, (2, 10**9))),
    "Mixture": lambda: hmmc.Mixture(np.full(10**5, 1e-5), hmmc.LogScores()),
    "Gaussian": lambda: hmmc.Gaussian(*[np.broadcast_to(1.0, (2, HUGE))] * 2),
    "covariances": lambda: hmmc.Gaussian(*[np.ones((2, 10**5))] * 2).covariances,
    "banded": lambda: hmmc.banded(2**24, {0: 1, 1: 1, 2: 1}),
    "left_to_right": lambda: hmmc.left_to_right(10**5, max_jump=10**5 - 1),
    "align": lambda: hmmc.align(np.zeros((5, 2)), np.broadcast_to(1, HUGE)),
    "align, frames": lambda: hmmc.align(np.broadcast_to(0.0, (HUGE, 2)), [0, 1] * 50),
    "fit, states": lambda: fit(n_states=10**4, x=np.tile(X, 20)),
    "fit, symbols": lambda: fit(hmmc.Categorical(), x=[0, 1, 10**8]),
    "fit, contexts": lambda: fit(hmmc.ContextCategorical(order=14), x="ACGT" * 9),
    "fit, components": lambda: fit(hmmc.GaussianMixture(n_components=10**8)),
    "fit, lags": lambda: fit(hmmc.Regression(lags=HUGE)),
    "fit, features": lambda: fit(x=np.arange(1e5).reshape(5, -1)),
    "fit, order": lambda: fit(n_states=3, order=20),
    "fit, durations": lambda: fit(durations=10**9),
    "fit, labels": lambda: fit(x=ENDLESS, labels=np.broadcast_to(1, HUGE)),
    "fit_chain": lambda: hmmc.fit_chain(np.arange(10**5)),
    "gibbs": lambda: bayes.gibbs(X, hmmc.Gaussian(), 2, draws=HUGE, seed=0),
    "Profile": lambda: profile.Profile(*[np.broadcast_to(0.25, (HUGE, 4))] * 2),
}


def answers():
    streams = [LIVE.probs.tolist(), LIVE.n_steps, DECODER.n_steps]
    return streams, [model.posterior(X).tobytes() for model in (MODEL, SEMI, LAGGED, WEIGHTED)]


def cap_memory():
    import resource

    fit(restarts=1)  # So that what is imported on use is there.
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (in_use + HEADROOM, hard))


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_oversized_requests():
    ended = subprocess.run([sys.executable, __file__], capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stdout[-100:] + ended.stderr
    assert ended.stdout.splitlines() == list(REQUESTS)


if __name__ == "__main__":
    before = answers()
    cap_memory()
    for name, request in REQUESTS.items():
        print(name, flush=True)
        with pytest.raises((MemoryError, ValueError)):
            request()
    assert answers() == before

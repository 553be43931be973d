"""How long Ctrl-C can wait during each long call. Needs Unix.

    python benchmarks/interrupts.py [seconds a call] [part of a name]

A timer raises a signal every 10 ms of processor time. The figure is the longest that one waited for
its handler, which stops the call after the given seconds (2 by default).
"""

import contextlib
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from timing import pin_to_one_core, table_row

import hmmc


def dense(n: int) -> hmmc.HMM:
    moves = np.random.default_rng(0).dirichlet(np.ones(n), n)
    return hmmc.HMM(np.full(n, 1 / n), moves, hmmc.Gaussian(np.arange(n) / n, np.ones(n)))


def with_moves(moves: Any) -> hmmc.HMM:
    n = moves.shape[0]
    return hmmc.HMM(np.full(n, 1 / n), moves, hmmc.LogScores(np.zeros(n, int)))


def long_calls() -> dict[str, Callable[[], Any]]:
    rng = np.random.default_rng(0)
    small, large, x = dense(4), dense(1500), rng.normal(size=10_000_000)
    band, short = with_moves(hmmc.left_to_right(10**6)), x[:20_000]
    sources = np.arange(20_000).repeat(4)
    targets = rng.integers(20_000, size=len(sources))
    tangle = with_moves(sparse.csr_array((np.full(len(sources), 0.25), (sources, targets))))
    profile = hmmc.profile.Profile.from_alignment(["ACGT" * 2000])
    smoother, scores = hmmc.FixedLagSmoother(large, 300), rng.normal(size=(10**6, 4))
    return {
        "log_likelihood": lambda: large.log_likelihood(x),
        "log_likelihood, a million states": lambda: band.log_likelihood(short),
        "log_likelihood, short sequences": lambda: large.log_likelihood(x, lengths=[10] * 10**6),
        "posterior": lambda: large.posterior(short),
        "viterbi": lambda: large.viterbi(x),
        "viterbi, a million states": lambda: band.viterbi(short),
        "expected_counts": lambda: large.expected_counts(x),
        "best_paths": lambda: small.best_paths(short, 50_000),
        "sample_paths": lambda: small.sample_paths(short, 50_000),
        "sample": lambda: small.sample(10**8),
        "forecast": lambda: large.forecast(x[:2], 20_000),
        "quantile": lambda: small.forecast(x[:2], 10**6).quantile([0.1, 0.9]),
        "residuals": lambda: small.residuals(x),
        "stationary, dense": large.stationary,
        "stationary, sparse": tangle.stationary,
        "OnlineFilter.extend": lambda: hmmc.OnlineFilter(large).extend(short),
        "OnlineViterbi.extend": lambda: hmmc.OnlineViterbi(large, max_lag=50).extend(x),
        "FilterBank.update": lambda: hmmc.FilterBank(large, len(short)).update(short),
        "FixedLagSmoother.update": lambda: [smoother.update(value) for value in short],
        "fit": lambda: hmmc.fit(x, hmmc.Gaussian(), 60, seed=0),
        "fit, durations": lambda: hmmc.fit(short, hmmc.Gaussian(), 8, durations=500, seed=0),
        "gibbs": lambda: hmmc.bayes.gibbs(short, hmmc.Gaussian(), 2, draws=10**5, seed=0),
        "align": lambda: hmmc.align(scores, rng.integers(1, 4, 10**5), blank=0),
        "Profile.score": lambda: profile.score("ACGT" * 10**6),
        "Profile.align": lambda: profile.align("ACGT" * 10**6),
    }


def longest_wait(call: Callable[[], Any], seconds: float) -> float:
    times = [time.process_time()]

    def handle(*_: Any) -> None:
        times.append(time.process_time())
        if times[-1] > times[0] + seconds:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGPROF, handle)
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        call()
        signal.setitimer(signal.ITIMER_PROF, 0)
    return float(np.diff([*times, time.process_time()]).max())


def main(seconds: str = "2", only: str = "") -> None:
    pin_to_one_core()
    print(table_row(["", "ms"], [32, 6]))
    for name, call in long_calls().items():
        if only in name:
            print(table_row([name, f"{1000 * longest_wait(call, float(seconds)):,.0f}"], [32, 6]))


if __name__ == "__main__":
    main(*sys.argv[1:])

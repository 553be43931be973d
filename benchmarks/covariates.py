"""Fits of a switching regression, against statsmodels' MarkovRegression, on one core.

Two regimes, one lag, one input, a tied variance and a stationary start. Arguments: the lengths.
"""

import sys
from functools import partial

import numpy as np
from statsmodels.tsa.api import MarkovRegression
from timing import best_time, figure, pin_to_one_core, table, timed

import hmmc

MOST_SEARCHED = 2000  # Steps, beyond which the peer's own search takes too long to time.
TRUTH = hmmc.HMM(
    [0.5, 0.5],
    [[0.95, 0.05], [0.1, 0.9]],
    hmmc.Regression([0, 1.5], [[0.6, 1], [0.3, -0.5]], [1, 1], lags=1),
)


def compare(length: int) -> list[str]:
    u = np.random.default_rng(0).normal(size=length)
    y, _ = TRUTH.sample(length, inputs=u, seed=1)
    peer = MarkovRegression(y[1:], 2, exog=np.column_stack([y[:-1], u[1:]]))
    peer_fit = partial(peer.fit, cov_type="none")
    theirs, slow = timed(peer_fit)
    if slow < 0.5:
        slow = best_time(peer_fit, 2)
    family = hmmc.Regression(lags=1, tied_variance=True)
    row = [f"{length:,}", figure(1e3 * slow)]
    for restarts in (1, None):
        fit = partial(
            hmmc.fit, y, family, 2, inputs=u, start="stationary", restarts=restarts, seed=0
        )
        assert fit().log_likelihood > theirs.llf - 1e-3
        fast = best_time(fit, 2)
        row += [figure(1e3 * fast), figure(slow / fast)]
    if length > MOST_SEARCHED:
        return [*row, "", ""]
    searched = timed(partial(peer_fit, search_reps=20))[1]
    return [*row, figure(1e3 * searched), figure(searched / fast)]


if __name__ == "__main__":
    pin_to_one_core()
    header = ["Steps", "statsmodels, ms", "One start, ms", "Ratio", "Default search, ms", "Ratio"]
    header += ["statsmodels' search, ms", "Ratio"]
    print(table(header, map(compare, map(int, sys.argv[1:] or [226, 2000, 20_000]))))

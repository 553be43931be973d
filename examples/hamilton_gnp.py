"""Hamilton's (1989) recessions, fitted to US GNP growth from a rough start.

Growth is an AR(4) about a switching mean, so a step depends on five regimes: 32 joint states.
Give the path of a CSV file with a column "growth", or else statsmodels' copy of the data is used.
"""

import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

if len(sys.argv) > 1:
    growth = pd.read_csv(sys.argv[1])["growth"].to_numpy()
else:
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

    growth = np.array(rgnp)

regimes = np.array(list(itertools.product([0, 1], repeat=5)))  # The latest first.
follows = (regimes[:, None, :-1] == regimes[None, :, 1:]).all(axis=2)
now = regimes[:, 0]


def build(stay, means, phi, variance):
    """Regime 0 is a recession."""
    moves = np.where(now[:, None] == now, stay[now, None], 1 - stay[now, None])
    intercepts = means[regimes] @ [1, *-phi]
    emissions = hmmc.Regression(intercepts, np.tile(phi, (32, 1)), np.full(32, variance), lags=4)
    return hmmc.HMM(np.full(32, 1 / 32), follows * moves, emissions)


result = hmmc.maximize(
    growth,
    build,
    initial={"stay": [0.5, 0.5], "means": [0, 1], "phi": [0, 0, 0, 0], "variance": 1},
    bounds={"stay": (0, 1), "variance": (0, None)},
    start="stationary",
)
print(result.summary())
low, high = result.interval(lambda model: model.stationary()[now == 0].sum())
print(f"\nIn the long run, {low:.0%} to {high:.0%} of quarters are in recession.")
assert abs(result.log_likelihood + 181.26339) < 1e-4  # The published value.

recession = result.model.posterior(growth)[4:, now == 0].sum(axis=1)
years = 1951.25 + np.arange(len(growth)) / 4
_, (above, below) = plt.subplots(2, sharex=True, figsize=(9, 4.5), layout="constrained")
above.plot(years, growth, color="0.3")
above.set(ylabel="growth, %")
below.fill_between(years[4:], recession, color=hmmc.plot.colors(2)[0])
below.set(ylabel="P(recession)", ylim=(0, 1))
plt.show()

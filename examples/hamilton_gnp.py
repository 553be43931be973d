"""Hamilton's (1989) recessions: the likelihood of US GNP growth at his parameters.

Growth is an AR(4) about a switching mean, so a step depends on five regimes: 32 joint states.
Give the path of a CSV file with a column "growth", or else statsmodels' copy of the data is used.
"""

import itertools
import sys

import numpy as np
import pandas as pd

import hmmc

if len(sys.argv) > 1:
    growth = pd.read_csv(sys.argv[1])["growth"].to_numpy()
else:
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

    growth = np.array(rgnp)

moves = np.array([[0.754673, 1 - 0.754673], [0.095915, 1 - 0.095915]])
means = np.array([-0.358811, 1.163516])
phi = np.array([0.013486, -0.057521, -0.246983, -0.212923])

regimes = np.array(list(itertools.product([0, 1], repeat=5)))  # The latest first.
follows = (regimes[:, None, :-1] == regimes[None, :, 1:]).all(axis=2)
model = hmmc.HMM(
    start=np.full(32, 1 / 32),
    transitions=follows * moves[np.ix_(regimes[:, 0], regimes[:, 0])],
    emissions=hmmc.Regression(
        intercepts=means[regimes] @ [1, *-phi],
        coefficients=np.tile(phi, (32, 1)),
        variances=np.full(32, np.exp(2 * -0.262658)),
        lags=4,
    ),
)
model = model.replace(start=model.stationary())

log_likelihood = model.log_likelihood(growth)
recession = model.posterior(growth)[4:, regimes[:, 0] == 0].sum(axis=1)
print(f"log likelihood {log_likelihood:.5f} (published: -181.26339)")
print(f"{(recession > 0.5).sum()} of {len(recession)} quarters are in recession")
assert abs(log_likelihood + 181.26339) < 1e-4

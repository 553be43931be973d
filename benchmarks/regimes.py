"""Fits with standard errors beside statsmodels, and the cost of a GLM's EM step.

Both sides use their default settings. The data comes with statsmodels, or is simulated.
"""

import itertools
import timeit
import warnings

import numpy as np
import statsmodels.api as sm
from statsmodels.tsa.regime_switching.tests import test_markov_autoregression as gnp
from statsmodels.tsa.regime_switching.tests import test_markov_regression as rates

import hmmc

REGIMES = np.array(list(itertools.product([0, 1], repeat=5)))
FOLLOWS = (REGIMES[:, None, :-1] == REGIMES[None, :, 1:]).all(axis=2)
NOW = REGIMES[:, 0]


def timed(call, repeats):
    found = []
    return min(timeit.repeat(lambda: found.append(call()), number=1, repeat=repeats)), found[0]


def hamilton(stay, means, phi, variance):
    moves = np.where(NOW[:, None] == NOW, stay[NOW, None], 1 - stay[NOW, None])
    intercepts = means[REGIMES] @ [1, *-phi]
    emissions = hmmc.Regression(intercepts, np.tile(phi, (32, 1)), np.full(32, variance), lags=4)
    return hmmc.HMM(np.full(32, 1 / 32), FOLLOWS * moves, emissions)


def our_hamilton():
    initial = {"stay": [0.5, 0.5], "means": [0, 1], "phi": [0, 0, 0, 0], "variance": 1}
    bounds = {"stay": (0, 1), "variance": (0, None)}
    return hmmc.maximize(np.array(gnp.rgnp), hamilton, initial, bounds=bounds, start="stationary")


def regression(y, inputs, n_states):
    template = hmmc.Regression(tied_variance=True)
    return (
        lambda: hmmc.fit(y, template, n_states, inputs=inputs, start="stationary", seed=0),
        lambda: sm.tsa.MarkovRegression(y, n_states, exog=inputs).fit(),
    )


def simulated(length, n_states):
    rng = np.random.default_rng(0)
    inputs, moves = rng.normal(size=(length, 2)), 0.9 * np.eye(n_states) + 0.1 / n_states
    family = hmmc.Regression(
        2 * np.arange(n_states), rng.normal(size=(n_states, 2)), np.ones(n_states)
    )
    model = hmmc.HMM(np.full(n_states, 1 / n_states), moves, family)
    return regression(model.sample(length, seed=0, inputs=inputs)[0], inputs, n_states)


def fits():
    funds = np.array(rates.fedfunds)
    rule = np.column_stack([funds[3:-1], rates.ogap[4:], rates.inf[4:]])
    peer = sm.tsa.MarkovAutoregression(gnp.rgnp, 2, 4, switching_ar=False)
    cases = {
        "Hamilton's GNP, T = 135": (our_hamilton, peer.fit),
        "Federal funds, 1 lag, T = 225": regression(funds[1:], funds[:-1], 2),
        "Federal funds, 3 inputs, T = 222": regression(funds[4:], rule, 2),
        "Simulated, N = 2, T = 5,000": simulated(5000, 2),
        "Simulated, N = 3, T = 2,000": simulated(2000, 3),
    }
    print(
        "| Fit with standard errors | hmmc, ms | statsmodels, ms | Ratio | Log likelihood gained |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, (ours, theirs) in cases.items():
        own, result = timed(lambda ours=ours: [found := ours(), found.standard_errors()][0], 3)
        other, answer = timed(lambda theirs=theirs: [found := theirs(), found.bse][0], 2)
        gain = result.log_likelihood - answer.llf
        print(f"| {name} | {1e3 * own:.1f} | {1e3 * other:.0f} | {other / own:.1f} | {gain:.4f} |")


def step_time(x, model, **options):
    def seconds(count):
        return timed(
            lambda: hmmc.fit(
                x, model, max_iter=count, tol=0, accelerate=False, threads=1, **options
            ),
            3,
        )[0]

    return (seconds(12) - seconds(2)) / 10


def steps():
    print("\n| Poisson EM step | plain, us | GLM with 5 inputs, us | Ratio |\n|---|--:|--:|--:|")
    for n, length in (2, 1000), (2, 100_000), (4, 100_000), (16, 20_000):
        rng, family = np.random.default_rng(0), hmmc.Poisson(2 + 3 * np.arange(n))
        plain = hmmc.HMM(np.full(n, 1 / n), 0.9 * np.eye(n) + 0.1 / n, family)
        model = plain.replace(emissions=hmmc.GLM(family, rng.normal(0, 0.1, (n, 5))))
        inputs = rng.normal(size=(length, 5))
        x = model.sample(length, seed=0, inputs=inputs)[0]
        a, b = step_time(x, plain), step_time(x, model, inputs=inputs)
        print(f"| N = {n}, T = {length:,} | {1e6 * a:.0f} | {1e6 * b:.0f} | {b / a:.1f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fits()
    steps()

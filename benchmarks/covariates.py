"""Fits of switching regressions, against statsmodels' MarkovRegression, on one core.

Two regimes, a tied variance and a stationary start. Each row is the median over several data sets.
`--fedfunds FILE` adds the federal funds models, from a table with fedfunds, ogap and inf.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tsa.api import MarkovRegression
from timing import best_time, figure, pin_to_one_core, table, timed

import hmmc

ALIKE = 0.01  # Log likelihoods this close are the same answer.
SEARCHES = (0, 5, 20, 100)  # The peer's `search_reps`, cheapest first. Its default is 0.
Case = tuple[Any, int, Any]  # The series, its lags, and its inputs or None.


def simulated(length: int, seed: int) -> Case:
    """One lag and one input, with other parameters for each seed."""
    rng = np.random.default_rng(seed)
    slopes = np.column_stack([rng.uniform(0, 0.8, 2), rng.normal(size=2)])
    family = hmmc.Regression([0, rng.uniform(1, 3)], slopes, [1, 1], lags=1)
    leaving = rng.uniform(0.03, 0.2, (2, 1))
    truth = hmmc.HMM([0.5, 0.5], np.where(np.eye(2), 1 - leaving, leaving), family)
    u = rng.normal(size=(length, 1))
    return truth.sample(length, inputs=u, seed=rng)[0], 1, u


def federal_funds(path: str) -> Iterator[tuple[str, list[Case]]]:
    rows = pd.read_csv(path)
    y, u = rows["fedfunds"].to_numpy(), rows[["ogap", "inf"]].to_numpy()
    yield "Federal funds", [(y, 0, None)]
    yield "with a lag", [(y, 1, None)]
    yield "and two inputs", [(y[3:], 1, u[3:])]


def measure(case: Case) -> list[float]:
    """Seconds for one start, the default, the peer's default, and the peer to the same answer."""
    y, lags, u = case
    family = hmmc.Regression(lags=lags, tied_variance=True)
    fit = partial(hmmc.fit, y, family, 2, inputs=u, start="stationary", seed=0)
    ours = fit().log_likelihood
    columns = [y[:-1]] * lags + ([] if u is None else [u[lags:]])
    peer = MarkovRegression(y[lags:], 2, exog=np.column_stack(columns) if columns else None)
    seconds = []
    for size in SEARCHES:
        np.random.seed(0)
        peer_fit = partial(peer.fit, cov_type="none", search_reps=size)
        theirs, slow = timed(peer_fit)
        seconds.append(min(slow, timed(peer_fit)[1]) if slow < 0.3 else slow)
        assert ours > theirs.llf - ALIKE
        if is_same := theirs.llf > ours - ALIKE:
            break
    own = best_time(partial(fit, restarts=1), 2), best_time(fit, 2)
    return [*own, seconds[0], seconds[-1] if is_same else np.inf]


def row(name: str, cases: list[Case]) -> list[str]:
    times = np.array([measure(case) for case in cases])
    _, ours, plain, same = times.T
    cells = [figure(value) for value in (*1e3 * np.median(times, axis=0), np.median(plain / ours))]
    least = figure(min(plain / ours))
    return [name, *cells, least, f"{sum(plain == same)} of {len(cases)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lengths", type=int, nargs="*", default=[226, 2000, 20_000])
    parser.add_argument("--sets", type=int, default=9, help="data sets of each length")
    parser.add_argument("--fedfunds", help="a CSV file")
    options = parser.parse_args()
    pin_to_one_core()
    warnings.simplefilter("ignore")
    groups = [
        (f"{length:,} steps", [simulated(length, seed) for seed in range(options.sets)])
        for length in options.lengths
    ]
    groups += federal_funds(options.fedfunds) if options.fedfunds else []
    header = ["Data", "hmmc, one start", "hmmc", "statsmodels", "to the same answer", "Ratio"]
    print(table([*header, "Least", "Its default agrees"], [row(*group) for group in groups]))


if __name__ == "__main__":
    main()

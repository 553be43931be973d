"""Default fits to windows of real series, judged by the likelihood of the steps that follow.

Each model scores those steps given the window. hmmlearn runs with its defaults (10 iterations), and
again until it converges. A spike is a state under a fiftieth as wide as the window that does not
sit on a value which fills a quarter of it, as 0 does on dry days.
"""

import argparse
import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd
from hmmlearn import hmm as peer
from real_series import Window, windows
from timing import pin_to_one_core, table

import hmmc


def peer_score(window: Window, n_iter: int) -> float:
    x, both = (own.reshape(len(own), -1) for own in (window.x, np.r_[window.x, window.following]))
    options = {"n_iter": n_iter, "random_state": 0}
    if window.kind == "counts":
        model, x, both = (
            peer.PoissonHMM(window.n_states, **options),
            x.astype(int),
            both.astype(int),
        )
    else:
        model = peer.GaussianHMM(window.n_states, "full", **options)
    try:
        model.fit(x)
        return float(np.nan_to_num(model.score(both) - model.score(x), nan=-np.inf))
    except ValueError:  # Its fit broke down.
        return -np.inf


def has_spike(model: hmmc.HMM, x: Any) -> bool:
    rows, family = x.reshape(len(x), -1), model.emissions
    means, deviations = (
        own.reshape(model.n_states, -1) for own in (family.means, family.variances**0.5)
    )
    width = rows.std(axis=0) / 50
    narrow = zip(*np.nonzero(deviations < width), strict=True)
    return any(np.mean(np.abs(rows[:, d] - means[k, d]) < width[d]) < 0.25 for k, d in narrow)


def measure(window: Window, with_full_search: bool) -> dict[str, Any]:
    template = hmmc.Poisson() if window.kind == "counts" else hmmc.Gaussian()
    result = hmmc.fit(window.x, template, window.n_states, seed=0)
    score = result.model.log_likelihood(np.r_[window.x, window.following]) - result.log_likelihood
    found = {
        "Windows": 1,
        "Spikes": window.kind != "counts" and has_spike(result.model, window.x),
        "Ahead of hmmlearn's default": score > peer_score(window, 10),
        "Ahead of it converged": score > peer_score(window, 1000),
    }
    if with_full_search:
        full = hmmc.fit(window.x, template, window.n_states, seed=0, restarts=32)
        found["A nat short of restarts=32"] = result.history[-1] < full.history[-1] - 1
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-series", type=int, default=6, help="how many windows of each")
    parser.add_argument("--seed", type=int, default=0, help="chooses the windows")
    parser.add_argument("--full-search", action="store_true", help="compare with restarts=32 too")
    options = parser.parse_args()
    pin_to_one_core()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="hmmlearn|sklearn")
    chosen = list(windows(options.per_series, options.seed))
    found = pd.DataFrame([measure(window, options.full_search) for window in chosen])
    totals = found.groupby([window.kind for window in chosen], sort=False).sum()
    totals.loc["all"] = totals.sum()
    rows = [[str(cell) for cell in row] for row in totals.itertuples()]
    print(table(["Series", *totals.columns], rows))


if __name__ == "__main__":
    main()

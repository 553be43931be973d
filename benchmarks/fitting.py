"""How often a default fit finds the optimum, and how long it takes beside one start of hmmlearn.

The optimum is where EM goes from the true parameters; a fit finds it if it comes within 0.1 nats
or does better. hmmlearn runs its quicker scaled mode until it gains under 0.01, its default `tol`.
"""

import argparse
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from hmmlearn import hmm as peer
from timing import figure, pin_to_one_core, table, timed

import hmmc

STEPS = 10_000
Rng = np.random.Generator

# For each kind of problem, the true emissions.
PROBLEMS: dict[str, Callable[[Rng], Any]] = {
    "6 overlapping means": lambda rng: hmmc.Gaussian(
        np.cumsum(rng.uniform(1, 2.5, 6)), rng.uniform(0.5, 1.5, 6)
    ),
    "6 in 3 features": lambda rng: hmmc.Gaussian(
        rng.normal(0, 1.3, (6, 3)), covariances=random_covariances(rng, 6, 3)
    ),
    "4 variances": lambda rng: hmmc.Gaussian(np.zeros(4), np.cumprod(rng.uniform(3, 6, 4))),
    "5 skewed": lambda rng: hmmc.Gaussian(
        means := np.cumprod(rng.uniform(2, 5, 5)), (means * rng.uniform(0.3, 0.5, 5)) ** 2
    ),
    "5 rates": lambda rng: hmmc.Poisson(np.cumprod(rng.uniform(1.6, 2.6, 5))),
    "5 over 12 symbols": lambda rng: hmmc.Categorical(rng.dirichlet(np.full(12, 0.7), 5)),
}
PEERS = {
    hmmc.Gaussian: lambda **options: peer.GaussianHMM(covariance_type="full", **options),
    hmmc.Poisson: peer.PoissonHMM,
    hmmc.Categorical: peer.CategoricalHMM,
}


def random_covariances(rng: Rng, n_states: int, n_features: int) -> Any:
    roots = rng.normal(0, 0.5, (n_states, n_features, n_features))
    return roots @ roots.swapaxes(1, 2) + 0.4 * np.eye(n_features)


def simulate(name: str, seed: int) -> tuple[hmmc.HMM, Any]:
    rng = np.random.default_rng(seed)
    emissions = PROBLEMS[name](rng)
    n = emissions.n_states
    stay = rng.uniform(0.6, 0.97, (n, 1))
    transitions = stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.ones(n), n)
    truth = hmmc.HMM(np.full(n, 1 / n), transitions, emissions)
    return truth, truth.sample(STEPS, seed=rng)[0]


def peer_fit(truth: hmmc.HMM, x: Any, seed: int) -> tuple[float, float]:
    rows = x.reshape(STEPS, -1)
    model = PEERS[type(truth.emissions)](
        n_components=truth.n_states, n_iter=1000, implementation="scaling", random_state=seed
    )
    try:
        seconds = timed(lambda: model.fit(rows))[1]
        return model.score(rows), seconds
    except ValueError:  # Its fit broke down.
        return -np.inf, np.nan


def measure(name: str, seeds: range, with_peer: bool) -> list[str]:
    found, seconds = np.zeros((2, len(seeds)), bool), np.full((2, len(seeds)), np.nan)
    for run, seed in enumerate(seeds):
        truth, x = simulate(name, seed)
        target = hmmc.fit(x, truth).max_log_likelihood - 0.1
        template, n = type(truth.emissions)(), truth.n_states
        result, seconds[0, run] = timed(lambda: hmmc.fit(x, template, n, seed=seed, threads=1))  # noqa: B023
        found[0, run] = result.max_log_likelihood >= target
        if with_peer:
            score, seconds[1, run] = peer_fit(truth, x, seed)
            found[1, run] = score >= target
    cells = [name, f"{found[0].sum()} of {len(seeds)}", figure(1000 * seconds[0].mean())]
    if with_peer:
        own, other = np.nanmean(seconds, axis=1)
        cells += [f"{found[1].sum()} of {len(seeds)}", figure(1000 * other), f"{own / other:.2f}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="kinds whose name contains this")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    pin_to_one_core()
    logging.disable(logging.WARNING)
    hmmc.fit(np.arange(9.0), hmmc.Gaussian(), 2)  # Imports are not timed.
    seeds = range(options.first_seed, options.first_seed + options.problems)
    rows = [measure(name, seeds, not options.no_peer) for name in PROBLEMS if options.only in name]
    header = ["States", "hmmc finds", "ms", "hmmlearn finds", "ms", "time ratio"]
    print(table(header[: len(rows[0])], rows))


if __name__ == "__main__":
    main()

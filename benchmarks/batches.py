"""What it costs to fit in batches, on a cluster or stepwise, against the same fit in memory."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import dask.bag
import numpy as np
from distributed import Client
from timing import best_time, timed

import hmmc
import hmmc.dask

N_STATES, N_FILES, STEPS = 8, 16, 500_000
OPTIONS = {"max_iter": 10, "tol": 0, "accelerate": False, "progress": False}


def model_with(shift):
    moves = 0.9 * np.eye(N_STATES) + 0.1 / N_STATES
    emissions = hmmc.Gaussian(3.0 * np.arange(N_STATES) + shift, np.ones(N_STATES))
    return hmmc.HMM(np.full(N_STATES, 1 / N_STATES), moves, emissions)


def stepwise(paths, model):
    learner = hmmc.StepwiseEM(model)
    for path in paths:
        learner.extend(np.load(path))
    return learner


def main(folder):
    paths, first = [Path(folder, f"{k}.npy") for k in range(N_FILES)], model_with(0.5)
    for seed, path in enumerate(paths):
        np.save(path, model_with(0).sample(STEPS, seed=seed)[0])
    bag = dask.bag.from_sequence(paths, npartitions=N_FILES).map(np.load)
    ways = {
        "in memory": lambda: hmmc.fit(list(map(np.load, paths)), first, **OPTIONS),
        "batches": lambda: hmmc.fit(partial(map, np.load, paths), first, **OPTIONS),
        "Dask, 2 workers": lambda: hmmc.dask.fit(bag, first, **OPTIONS),
    }
    expected = ways["in memory"]().log_likelihood
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback):
        for name, way in ways.items():
            tracemalloc.start()
            np.testing.assert_allclose(way().log_likelihood, expected, rtol=1e-12)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{name:16} {best_time(way, 2):6.2f} s {peak / 1e6:6.1f} MB")
    learner, seconds = timed(lambda: stepwise(paths[:2], first))
    print(f"stepwise: {learner.n_steps / seconds:,.0f} steps a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)

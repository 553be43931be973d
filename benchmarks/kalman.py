"""The Kalman filter against statsmodels, simdkalman and filterpy, on one core.

statsmodels is timed through its compiled filter and smoother, with no model class around them, at
whichever of its conventional, univariate, collapsed and Chandrasekhar filters is quickest.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import simdkalman
from filterpy.kalman import KalmanFilter
from statsmodels.datasets import nile
from statsmodels.tsa.api import UnobservedComponents
from statsmodels.tsa.statespace import kalman_smoother as peer
from timing import best_time, figure, pin_to_one_core, table

import hmmc
from hmmc.kalman import constant_velocity, local_level, local_trend

SHAPES = [
    (1, 1),
    (2, 1),
    (4, 2),
    (3, 16),
    (6, 3),
    (8, 4),
    (16, 4),
    (16, 16),
    (32, 8),
    (64, 1),
    (64, 16),
]
MISSING = 0.1


def random_model(n: int, d: int) -> hmmc.LinearGaussian:
    """Dense and stable, with independent sensors."""
    rng = np.random.default_rng(100 * n + d)
    moves, mixing = rng.normal(size=(2, n, n))
    moves *= 0.9 / np.abs(np.linalg.eigvals(moves)).max()
    noise = mixing @ mixing.T / n + 0.1 * np.eye(n)
    sensors = np.diag(rng.uniform(0.5, 2, d))
    return hmmc.LinearGaussian(moves, noise, rng.normal(size=(d, n)), sensors, (0.0, 1.0))


def observations(model: hmmc.LinearGaussian, length: int, missing: float) -> Any:
    x = model.sample(length, seed=0)[0].reshape(length, -1)
    x[np.random.default_rng(1).random(x.shape) < missing] = np.nan
    return x


def peers_of(model: Any, x: Any) -> Iterator[Any]:
    n, d = model.n_states, model.n_features
    settings: list[dict[str, bool]] = [{}, {"filter_univariate": True}]
    settings += [{"filter_collapsed": True}] * (d > n)
    settings += [{"filter_chandrasekhar": True}] * (not np.isnan(x).any() and n > 2 * d)
    for own in settings:
        space = peer.KalmanSmoother(d, n, n, **own)
        space.bind(x.copy())
        space["transition"], space["state_cov"] = model.transitions, model.process_noise
        space["design"], space["obs_cov"] = model.emissions, model.observation_noise
        space["selection"] = np.eye(n)
        space.initialize_known(*map(np.array, model.start))
        space.set_smoother_output(peer.SMOOTHER_STATE | peer.SMOOTHER_STATE_COV)
        yield space


def peer_posterior(space: Any) -> Any:
    space._filter()
    return np.asarray(space._smooth().smoothed_state).T


def quickest(calls: list[Callable[[], Any]], answer: Any) -> float:
    """Among the settings that give the answer."""
    times = []
    for call in calls:
        with suppress(ZeroDivisionError, np.linalg.LinAlgError):
            if np.allclose(call(), answer, rtol=1e-6, atol=1e-5):
                times.append(best_time(call, 2, 0.005))
    return min(times)


def compare(model: hmmc.LinearGaussian, x: Any, most_peer_steps: int) -> list[float]:
    """Nanoseconds a step: ours and the peer's, for the likelihood and then for the smoother."""
    head = x[:most_peer_steps]
    spaces = list(peers_of(model, head))
    seconds = [
        best_time(lambda: model.log_likelihood(x), 3, 0.01) / len(x),
        quickest([own.loglike for own in spaces], model.log_likelihood(head)) / len(head),
        best_time(lambda: model.posterior(x).covariances, 3, 0.01) / len(x),
        quickest([partial(peer_posterior, own) for own in spaces], model.posterior(head).means)
        / len(head),
    ]
    return [1e9 * own for own in seconds]


def sequences(is_quick: bool) -> None:
    models = {f"{n}, {d}": random_model(n, d) for n, d in SHAPES}
    models["13, 1: a trend and a season"] = local_trend(1, 0.1, season=12, start=(0.0, 10.0))
    rows, ratios = [], []
    for (name, model), missing in itertools.product(models.items(), (0, MISSING)):
        size = (model.n_states or 0) + (model.n_features or 0)
        longest = 10 ** (6 if size < 8 else 5 if size < 16 else 4 if size < 64 else 3)
        for length in (100, longest // 10 if is_quick and size < 64 else longest):
            x = observations(model, length, missing)
            times = compare(model, x, max(length // 50, 500) if is_quick else length)
            ratios.append((times[1] / times[0], times[3] / times[2]))
            figures = [*times[:2], ratios[-1][0], *times[2:], ratios[-1][1]]
            rows.append([name, f"{length:,}", f"{missing:.0%}", *map(figure, figures)])
    heads = ["statsmodels", "Ratio"]
    print(table(["N, D", "Steps", "Missing", "Likelihood", *heads, "Smoother", *heads], rows))
    for verb, own in zip(("Likelihood", "Smoother"), zip(*ratios, strict=True), strict=True):
        print(f"{verb}: {geometric_mean(own):.1f} times on geometric mean, at least {min(own):.1f}")


def many_series() -> None:
    rows = []
    for (n, d), missing in itertools.product([(1, 1), (2, 1), (4, 2), (8, 4)], (0, MISSING)):
        model, count, length = random_model(n, d), 500, 200
        x = observations(model, count * length, 0).reshape(count, length, d)
        x[np.random.default_rng(1).random((count, length)) < missing] = np.nan  # Whole rows.
        other = simdkalman.KalmanFilter(
            model.transitions, model.process_noise, model.emissions, model.observation_noise
        )
        start = {"initial_value": model.start[0], "initial_covariance": model.start[1]}
        theirs = partial(other.smooth, x, observations=False, **start)
        ours = partial(model.posterior, x.reshape(-1, d), lengths=[length] * count, threads=1)
        assert np.allclose(ours().means, theirs().states.mean.reshape(-1, n))
        times = [1e9 * best_time(call, 2) / (count * length) for call in (ours, theirs)]
        rows.append([f"{n}, {d}", f"{missing:.0%}", *map(figure, [*times, times[1] / times[0]])])
    print("Smoothing 500 series of 200 steps, in nanoseconds a step")
    print(table(["N, D", "Missing", "hmmc", "simdkalman", "Ratio"], rows))


def fitting() -> None:
    flow = nile.load_pandas().data["volume"].to_numpy()

    def theirs() -> Any:
        model = UnobservedComponents(flow, "local level", use_exact_diffuse=True)
        return model.fit(disp=False, return_params=True)

    def ours() -> Any:
        return hmmc.fit(flow, local_level()).model

    assert ours().log_likelihood(flow) >= local_level(*theirs()[::-1]).log_likelihood(flow) - 1e-9
    times = [1e3 * best_time(call, 5, 0.1) for call in (ours, theirs)]
    print(
        "The Nile fit: {} ms, statsmodels {} ms, ratio {}".format(
            *map(figure, [*times, times[1] / times[0]])
        )
    )


def streams() -> None:
    model, rows = constant_velocity(2, start=(0.0, 10.0)), []
    for missing in (0, MISSING):
        x = observations(model, 2000, 0)
        lost = np.random.default_rng(1).random(len(x)) < missing
        steps = [None if is_lost else row for row, is_lost in zip(x, lost, strict=True)]
        live, other = hmmc.OnlineFilter(model), KalmanFilter(4, 2)
        other.F, other.Q, other.H = model.transitions, model.process_noise, model.emissions

        def ours(live: Any = live, steps: Any = steps) -> None:
            for row in steps:
                live.update(row)

        def theirs(other: Any = other, steps: Any = steps) -> None:
            for row in steps:
                other.predict()
                other.update(row)

        times = [1e9 * best_time(call, 2) / len(x) for call in (ours, theirs)]
        assert np.allclose(live.mean, other.x[:, 0])
        rows.append([f"{missing:.0%}", *map(figure, [*times, times[1] / times[0]])])
    print("OnlineFilter.update at N = 4, D = 2, in nanoseconds")
    print(table(["Missing", "hmmc", "filterpy", "Ratio"], rows))
    bank, frames = (
        hmmc.FilterBank(model, 100_000),
        itertools.cycle(observations(model, 500_000, MISSING).reshape(5, -1, 2)),
    )
    seconds = best_time(lambda: bank.update(next(frames)), 10)
    print(f"A bank of 100,000: {figure(1e3 * seconds)} ms a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter sequences")
    parser.add_argument("--only", choices=["sequences", "many", "fit", "streams"], nargs="+")
    arguments = parser.parse_args()
    pin_to_one_core()
    parts = {"sequences": partial(sequences, arguments.quick), "many": many_series}
    for name, part in (parts | {"fit": fitting, "streams": streams}).items():
        if name in (arguments.only or [name]):
            part()
            print()


if __name__ == "__main__":
    main()

"""How the time and memory of every public call grow with ten times the work, on one thread.

Memory is how far the peak resident size rose during the larger call, its result included.
"""

import argparse
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from timing import best_time, figure, pin_to_one_core, table_row, timed_with_peak

import hmmc
import hmmc.profile

MOST_GROWTH = 14
AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")
FOLDER = tempfile.TemporaryDirectory()
ONE_STEP: dict[str, Any] = {"max_iter": 1, "tol": 0, "accelerate": False}

Calls = dict[str, Callable[[], Any]]


def sticky(n: int) -> Any:
    return 0.9 * np.eye(n) + 0.1 * np.random.default_rng(n).dirichlet(np.ones(n), n)


def gaussians(n: int) -> hmmc.Gaussian:
    return hmmc.Gaussian(np.arange(n), np.ones(n))


def dense(n: int) -> hmmc.HMM:
    return hmmc.HMM(np.full(n, 1 / n), sticky(n), gaussians(n))


def inference(model: Any, x: Any, **how: Any) -> Calls:
    how["threads"] = 1
    names = ["log_likelihood", "filter", "posterior", "viterbi", "posterior_decode"]
    calls = {name: partial(getattr(model, name), x, **how) for name in [*names, "expected_counts"]}
    return calls | {
        "best_paths": partial(model.best_paths, x, 3, **how),
        "sample_paths": partial(model.sample_paths, x, 3, seed=0, **how),
        "forecast": partial(model.forecast, x, 3, **how),
        "residuals": partial(model.residuals, x, **how),
        "posterior_chunks": lambda: sum(map(len, model.posterior_chunks(x, **how))),
        "fit": partial(hmmc.fit, x, model, **ONE_STEP, **how),
    }


def training(model: Any, x: Any, states: Any, **how: Any) -> Calls:
    fit = partial(hmmc.fit, x, model, threads=1, **ONE_STEP, **how)
    some = np.where(np.arange(len(states)) % 10, np.nan, states)
    return {
        "fit, labelled": partial(fit, labels=states),
        "fit, a tenth labelled": partial(fit, labels=some),
        "fit, Viterbi training": partial(fit, method="viterbi"),
    }


def of_one_sequence(model: Any, length: int) -> Calls:
    x, states = model.sample(length, seed=0)
    calls = inference(model, x) | training(model, x, states)
    return calls | {"sample": partial(model.sample, length, seed=0)}


def dense_length(length: int) -> Calls:
    model = dense(4)
    x = model.sample(length, seed=0)[0]
    path = model.replace(states=list("abcd")).viterbi(x)
    return of_one_sequence(model, length) | {
        "predicted": partial(model.predicted, x, threads=1),
        "fit from a template": partial(
            hmmc.fit, x, hmmc.Gaussian(), n_states=4, seed=0, max_iter=5, threads=1
        ),
        "segments": path.segments,
        "labels": lambda: type(path).labels.func(path),
        "OnlineFilter.extend": lambda: hmmc.OnlineFilter(model).extend(x),
        "OnlineViterbi.extend": lambda: hmmc.OnlineViterbi(model).extend(x),
        "StepwiseEM.learn": lambda: hmmc.StepwiseEM(model, threads=1).learn(x),
    }


def dna_length(length: int) -> Calls:
    probs = np.random.default_rng(0).dirichlet(np.full(4, 5), 3)
    model = dense(3).replace(emissions=hmmc.Categorical(probs, "ACGT"))
    letters, states = model.sample(length, seed=0)
    x = letters.astype("S1").tobytes()
    calls = inference(model, x) | training(model, x, states)
    return calls | {"sample": partial(model.sample, length, seed=0)}


def ordered_length(length: int) -> Calls:
    moves = hmmc.left_to_right(8, 1 - 8 / length)
    return of_one_sequence(hmmc.HMM(np.eye(8)[0], moves, gaussians(8)), length)


class InNumPy(hmmc.Emissions):
    def __init__(self, means: Any) -> None:
        self.means, self.n_states = means, len(means)

    def log_density(self, x: Any) -> Any:
        return -0.5 * (x[:, None] - self.means) ** 2

    def statistics(self, x: Any, weights: Any) -> Any:
        return np.array([weights.sum(axis=0), x @ weights])

    def updated(self, statistics: Any) -> InNumPy:
        return InNumPy(statistics[1] / statistics[0])


def own_family_length(length: int) -> Calls:
    x, states = dense(4).sample(length, seed=0)
    model = dense(4).replace(emissions=InNumPy(np.arange(4.0)))
    calls = inference(model, x) | training(model, x, states)
    return {name: call for name, call in calls.items() if name != "residuals"}


def semi_markov_length(length: int) -> Calls:
    changes, stays = (1 - np.eye(3)) / 2, np.full((3, 10), 0.1)
    return of_one_sequence(hmmc.HSMM(np.full(3, 1 / 3), changes, gaussians(3), stays), length)


def second_order_length(length: int) -> Calls:
    x, states = dense(3).sample(10_000, seed=0)
    model = hmmc.fit(x, hmmc.Gaussian(), labels=states, order=2, seed=0).model
    return of_one_sequence(model, length)


def online_length(length: int) -> Calls:
    model = dense(4)
    rows = model.sample(length, seed=0)[0].tolist()
    undecided = model.replace(transitions=np.eye(4))

    def stepped(make: Callable[[], Any]) -> None:
        update = make().update
        for row in rows:
            update(row)

    return {
        "OnlineFilter": partial(stepped, lambda: hmmc.OnlineFilter(model)),
        "FixedLagSmoother": partial(stepped, lambda: hmmc.FixedLagSmoother(model, 10)),
        "OnlineViterbi": partial(stepped, lambda: hmmc.OnlineViterbi(model)),
        "OnlineViterbi, never deciding": partial(stepped, lambda: hmmc.OnlineViterbi(undecided)),
        "OnlineViterbi, forced": partial(stepped, lambda: hmmc.OnlineViterbi(undecided, 100)),
    }


def horizon(steps: int) -> Calls:
    model = dense(4)
    ahead = model.forecast([0.0], steps)
    return {
        "forecast": partial(model.forecast, [0.0], steps),
        "quantile": partial(ahead.quantile, 0.9),
    }


def paths(count: int) -> Calls:
    model = dense(4)
    x = model.sample(500, seed=0)[0]
    return {
        "best_paths": partial(model.best_paths, x, count, threads=1),
        "sample_paths": partial(model.sample_paths, x, count, seed=0, threads=1),
    }


def sequences(count: int) -> Calls:
    model, lengths = dense(4), np.random.default_rng(0).integers(1, 20, count)
    x, states = model.sample(lengths.sum(), seed=0)
    listed, ids = np.split(x, lengths.cumsum()[:-1]), np.repeat(np.arange(count), lengths)
    ids, bank = np.random.default_rng(0).permutation(ids), hmmc.FilterBank(model, count)
    return (
        inference(model, x, lengths=lengths)
        | training(model, x, states, lengths=lengths)
        | {
            "posterior of a list": partial(model.posterior, listed, threads=1),
            "segments of a list": model.viterbi(listed).segments,
            "posterior by groups": partial(model.posterior, x, groups=ids, threads=1),
            "FilterBank.update": partial(bank.update, x[:count]),
        }
    )


def of_a_model(transitions: Any, length: int) -> Calls:
    n, path = transitions.shape[0], Path(FOLDER.name, "model.json")
    build = partial(hmmc.HMM, np.full(n, 1 / n), transitions, gaussians(n))
    model = build()
    model.save(path)
    x = model.sample(length, seed=0)[0]
    return of_one_sequence(model, length) | {
        "build": build,
        "stationary": model.stationary,
        "reorder": partial(model.reorder, np.arange(n)[::-1]),
        "save": partial(model.save, path),
        "load": partial(hmmc.load, path),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "first sample": lambda: build().sample(1, seed=0),
        "OnlineFilter": lambda: list(map(hmmc.OnlineFilter(model).update, x)),
        "OnlineViterbi": lambda: list(map(hmmc.OnlineViterbi(model).update, x)),
        "FixedLagSmoother": lambda: sum(1 for _ in map(hmmc.FixedLagSmoother(model, 3).update, x)),
    }


def dense_moves(count: int) -> Calls:
    return of_a_model(sticky(round(count**0.5)), 300)


def banded_moves(count: int) -> Calls:
    return of_a_model(hmmc.banded(count // 3, {-1: 1, 0: 8, 1: 1}), 100)


def scattered_moves(count: int) -> Calls:
    n = count // 4
    targets = np.random.default_rng(0).integers(0, n, (n, 4))
    targets[:, 0] = np.roll(np.arange(n), 1)
    pairs = np.repeat(np.arange(n), 4), targets.ravel()
    return of_a_model(csr_array((np.full(4 * n, 0.25), pairs)), 100)


def alignment(n_frames: int, n_targets: int) -> Calls:
    rng = np.random.default_rng(0)
    noise, targets = rng.normal(-5, 1, (n_frames, 30)), rng.integers(1, 30, n_targets)
    peaked = noise.copy()
    classes = np.zeros(n_frames, int)
    classes[np.linspace(0, n_frames - 1, n_targets).astype(int)] = targets
    peaked[np.arange(n_frames), classes] = 0
    return {
        "align, peaked": partial(hmmc.align, peaked, targets, 0),
        "align, noise": partial(hmmc.align, noise, targets, 0),
    }


@cache
def protein(length: int, seed: int = 0) -> str:
    return "".join(np.random.default_rng(seed).choice(AMINO_ACIDS, length))


def profile(n_nodes: int, length: int) -> Calls:
    members, path = [protein(n_nodes, seed % 3) for seed in range(20)], Path(FOLDER.name, "p.hmm")
    build = partial(hmmc.profile.Profile.from_alignment, members)
    family, text = build(), protein(length, 9)
    calls: Calls = {"align": partial(family.align, text)}
    for mode in ("local", "glocal", "global"):
        calls[f"score, {mode}"] = partial(family.score, text, mode=mode, threads=1)
    if n_nodes < length / 100:
        pieces = [text[first : first + 100] for first in range(0, length, 100)]
        return calls | {"score, a list": partial(family.score, pieces, threads=1)}
    family.save(path)
    stored = next(iter(hmmc.profile.read(path)))
    return calls | {
        "from_alignment": build,
        "save": partial(stored.save, path),
        "read": lambda: list(hmmc.profile.read(path)),
    }


# What grows, the calls for a size of it, and the smaller size.
SWEEPS: dict[str, tuple[Callable[[int], Calls], int]] = {
    "steps, dense": (dense_length, 200_000),
    "steps, DNA": (dna_length, 200_000),
    "steps, left-to-right": (ordered_length, 50_000),
    "steps, a family in NumPy": (own_family_length, 100_000),
    "steps, HSMM": (semi_markov_length, 20_000),
    "steps, second order": (second_order_length, 30_000),
    "steps, online": (online_length, 20_000),
    "horizon": (horizon, 2000),
    "paths": (paths, 100),
    "sequences": (sequences, 10_000),
    "moves, dense": (dense_moves, 40_000),
    "moves, banded": (banded_moves, 15_000),
    "moves, scattered": (scattered_moves, 10_000),
    "frames": (partial(alignment, n_targets=2000), 10_000),
    "targets": (partial(alignment, 50_000), 1000),
    "residues": (partial(profile, 100), 50_000),
    "nodes": (partial(profile, length=5000), 200),
}


def measured(sweep: str, wanted: str, scale: float) -> Iterator[tuple[str, float, float, float]]:
    """Each call's growth in time, and its seconds and bytes for each unit of the larger size."""
    make, size = SWEEPS[sweep][0], round(scale * SWEEPS[sweep][1])
    small = {name: best_time(c) for name, c in make(size).items() if re.search(wanted, name)}
    calls = make(10 * size)
    for name, before in small.items():
        first, peak = timed_with_peak(calls[name])[1:]
        after = first if first > 1 else min(first, best_time(calls[name], 2))
        yield name, after / before, after / (10 * size), peak / (10 * size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", default="", help="a pattern, such as moves")
    parser.add_argument("--calls", default="", help="a pattern, such as fit")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    chosen, widths, growths = parser.parse_args(), [24, 29, 6, 9, 10], []
    pin_to_one_core()
    print(table_row(["ten times the", "call", "time", "ns each", "bytes each"], widths, 2))
    for sweep in filter(re.compile(chosen.sweeps).search, SWEEPS):
        for name, growth, seconds, size in measured(sweep, chosen.calls, chosen.scale):
            cells = [sweep, name, f"{growth:.1f}x", figure(1e9 * seconds), figure(size)]
            print(table_row(cells, widths, 2), flush=True)
            growths.append(growth)
    n_over = sum(growth > MOST_GROWTH for growth in growths)
    print(f"{len(growths)} calls: median {np.median(growths):.1f}x, {n_over} over {MOST_GROWTH}x")


if __name__ == "__main__":
    main()

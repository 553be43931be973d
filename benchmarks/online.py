"""The time of one online step, beside the same step compiled by numba and written in NumPy.

`--only c` needs the C library: `make c-library` puts it in build/c/installed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_time, figure, pin_to_one_core, table

import hmmc

HERE = Path(__file__).resolve().parent
SHAPES = [(4, 1), (4, 8), (16, 1), (64, 1), (64, 8)]
N_STEPS = 50_000
PERCENTILES = [50, 99, 99.9]


def gaussian_model(n, dim):
    rng = np.random.default_rng(n + dim)
    transitions = 0.9 * np.eye(n) + 0.1 * rng.dirichlet(np.ones(n), n)
    shape = (n,) if dim == 1 else (n, dim)
    emissions = hmmc.Gaussian(rng.normal(0, 2, shape), rng.uniform(0.5, 2, shape))
    model = hmmc.HMM(np.full(n, 1 / n), transitions, emissions)
    return model, model.sample(N_STEPS, seed=0)[0]


def loops_step(x, state):
    """The scaled step as one would write it for numba. It has no checks and no underflow guard.

    All the arrays are in one, since numba takes time for each argument: the rows of the
    transitions, predicted, alpha, log peaks, then the means and precisions of each feature.
    """
    n = state.shape[1]
    row, predicted, alpha = as_row(x), state[n], state[n + 1]
    dim, top, total = len(row), -np.inf, 0.0
    for j in range(n):
        alpha[j] = state[n + 2, j]
    for d in range(dim):
        for j in range(n):
            alpha[j] -= (row[d] - state[n + 3 + d, j]) ** 2 * state[n + 3 + dim + d, j]
    for j in range(n):
        top = max(top, alpha[j])
    for j in range(n):
        alpha[j] = predicted[j] * np.exp(alpha[j] - top)
        total += alpha[j]
        predicted[j] = 0
    for i in range(n):
        alpha[i] /= total
        for j in range(n):
            predicted[j] += alpha[i] * state[i, j]
    return np.log(total) + top


def numpy_step(x, state):
    n = state.shape[1]
    means, precisions = state[n + 3 :].reshape(2, -1, n)
    scores = state[n + 2] - ((np.reshape(x, (-1, 1)) - means) ** 2 * precisions).sum(axis=0)
    top = scores.max()
    alpha = state[n] * np.exp(scores - top)
    total = alpha.sum()
    state[n] = alpha / total @ state[:n]
    return np.log(total) + top


def packed(model):
    n, family = model.n_states, model.emissions
    means, variances = family.means.reshape(n, -1).T, family.variances.reshape(n, -1).T
    peaks = -0.5 * np.log(2 * np.pi * variances).sum(axis=0)
    return np.vstack([model.transitions, model.start, np.zeros(n), peaks, means, 0.5 / variances])


def mean_time(step, rows, *state):
    """Nanoseconds a call in a plain loop, the loop included."""

    def alone():
        for row in rows:
            step(row)

    def with_state(own):
        for row in rows:
            step(row, own)

    return 1e9 * best_time(partial(with_state, *state) if state else alone) / len(rows)


def spread(times, empty):
    """Percentiles of calls timed alone, less the mean cost of reading the clock."""
    clock = np.mean(np.sort(empty)[: len(empty) * 9 // 10])
    return [f"{value - clock:,.0f}" for value in np.percentile(times, PERCENTILES)]


def percentiles(step, rows):
    clock, times, empty = time.perf_counter_ns, [], []
    for row in rows:
        first = clock()
        second = clock()
        step(row)
        third = clock()
        times.append(third - second)
        empty.append(second - first)
    return spread(times, empty)


def from_python():
    import numba
    from numba.extending import overload

    # A scalar stays in a register, where np.atleast_1d would allocate.
    overload(as_row)(lambda x: (lambda x: (x,)) if x == numba.float64 else (lambda x: x))
    compiled, body = numba.njit(fastmath={"contract", "reassoc", "arcp"})(loops_step), []
    for n, dim in SHAPES:
        model, x = gaussian_model(n, dim)
        rows, live = x.tolist() if dim == 1 else list(x), hmmc.OnlineFilter(model)
        expected = sum(map(live.update, rows[:2000]))
        for step in (compiled, numpy_step):
            state = packed(model)
            assert np.isclose(sum(step(row, state) for row in rows[:2000]), expected, rtol=1e-12)
        ours, theirs = mean_time(live.update, rows), mean_time(compiled, rows, state)
        others = [theirs, mean_time(numpy_step, rows[:3000], state)]
        cells = [figure(ours), *percentiles(live.update, rows), *map(figure, others)]
        body.append([f"{n}", f"{dim}", *cells, f"{theirs / ours:.1f}"])
    header = ["N", "D", "mean", "median", "p99", "p99.9", "numba", "NumPy", "numba / hmmc"]
    return table(header, body, 2)


def as_row(x):
    return np.atleast_1d(x)


def from_c():
    prefix, body = Path(os.environ.get("HMMC_PREFIX", HERE.parent / "build/c/installed")), []
    for n, dim in SHAPES:
        model, x = gaussian_model(n, dim)
        with tempfile.TemporaryDirectory() as folder:
            model.save_c_header(f"{folder}/model.h")
            sources = [HERE / "step.c", *prefix.glob("lib*/libhmmc.a"), "-lm"]
            flags = ["-O2", f"-I{folder}", f"-I{prefix}/include", "-o", f"{folder}/step"]
            subprocess.run(["cc", *flags, *sources], check=True)
            output = subprocess.check_output([f"{folder}/step", f"{len(x)}"], input=x.tobytes())
        found = np.frombuffer(output)
        assert np.isclose(found[0], model.log_likelihood(x), rtol=1e-12)
        body.append([f"{n}", f"{dim}", figure(found[1]), *spread(*found[2:].reshape(2, -1))])
    return table(["N", "D", "mean", "median", "p99", "p99.9"], body, 2)


def other_calls():
    body = {}
    for n in (4, 64):
        model, x = gaussian_model(n, 1)
        rows, live = x[:10_000].tolist(), hmmc.OnlineFilter(model)
        bank = hmmc.FilterBank(model, 10**4)
        some = np.random.default_rng(0).permutation(10**4)[:1000]
        words = [f"word{k}" for k in range(16)]
        probs = np.random.default_rng(0).dirichlet(np.ones(16), n)
        spoken = model.replace(emissions=hmmc.Categorical(probs, words))
        tokens = spoken.sample(len(rows), seed=0)[0].tolist()
        stepped = {
            "`OnlineFilter.update`, a token": (hmmc.OnlineFilter(spoken).update, tokens),
            "`OnlineFilter.probs`": (lambda _, live=live: live.probs, rows),
            "`FixedLagSmoother.update`, lag 10": (hmmc.FixedLagSmoother(model, 10).update, rows),
            "`OnlineViterbi.update`": (hmmc.OnlineViterbi(model).update, rows),
        }
        in_bulk = {
            "`FilterBank.update`, 10,000 streams": (partial(bank.update, x[: 10**4]), 10**4),
            "`FilterBank.update`, 1,000 of them": (partial(bank.update, x[:1000], some), 1000),
            "`OnlineFilter.extend`, 50,000 steps": (partial(live.extend, x), len(x)),
            "`model.filter`, the same": (partial(model.filter, x), len(x)),
            "`OnlineViterbi.extend`": (partial(hmmc.OnlineViterbi(model).extend, x), len(x)),
            "`model.viterbi`": (partial(model.viterbi, x), len(x)),
        }
        times = {name: mean_time(*call) for name, call in stepped.items()}
        times |= {name: 1e9 * best_time(call) / count for name, (call, count) in in_bulk.items()}
        for name, value in times.items():
            body.setdefault(name, [name]).append(figure(value))
    return table(["ns a step or stream", "N = 4", "N = 64"], body.values())


def start_up():
    script = (
        "import sys, time, numpy; began = time.perf_counter(); import hmmc;"
        "hmmc.OnlineFilter(hmmc.load(sys.argv[1])).update(0.5); print(time.perf_counter() - began)"
    )
    with tempfile.TemporaryDirectory() as folder:
        gaussian_model(4, 1)[0].save(f"{folder}/model.json")
        command = [sys.executable, "-c", script, f"{folder}/model.json"]
        seconds = np.median([float(subprocess.check_output(command)) for _ in range(9)])
    return f"import hmmc, load and a first update add {1e3 * seconds:.1f} ms to import numpy"


def main():
    parts = {"python": from_python, "c": from_c, "other": other_calls, "start": start_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    pin_to_one_core()
    for name in parser.parse_args().only:
        print(parts[name](), end="\n\n")


if __name__ == "__main__":
    main()

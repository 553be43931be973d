"""Sparse models beside a plain CSR loop compiled by numba, hmmlearn and librosa. One core.

Every library gets the same (T, N) log scores, or what it needs made from them beforehand.
Times are nanoseconds per step.
"""

import argparse
import re

import numba
import numpy as np
from scipy import sparse
from timing import best_time, figure, pin_to_one_core, table

import hmmc

# (structure, states, moves out of each state, steps)
PROBLEMS = [
    ("left-to-right", 1000, 3, 2000),
    ("left-to-right", 1021, 2, 20_000),
    ("band", 1000, 3, 2000),
    ("band", 997, 9, 20_000),
    ("scattered", 1000, 4, 2000),
    ("scattered", 1024, 10, 20_000),
    ("band", 100, 5, 20_000),
    ("scattered", 100_000, 4, 200),
]
DENSE_PEER_STEPS = 40  # They take N squared a step, so they get a short stretch.


@numba.njit
def csr_viterbi(log_start, starts, sources, log_weights, scores):
    n_steps, n = scores.shape
    pointers = np.empty((n_steps, n), np.int32)
    best, following = log_start + scores[0], np.empty(n)
    for t in range(1, n_steps):
        for j in range(n):
            top, source = -np.inf, 0
            for k in range(starts[j], starts[j + 1]):
                candidate = best[sources[k]] + log_weights[k]
                if candidate > top:
                    top, source = candidate, sources[k]
            following[j], pointers[t, j] = top + scores[t, j], source
        best, following = following, best
    path = np.empty(n_steps, np.int32)
    path[-1] = best.argmax()
    for t in range(n_steps - 1, 0, -1):
        path[t - 1] = pointers[t, path[t]]
    return path


@numba.njit
def csr_posterior(start, starts, sources, weights, scores):
    """Scaled forward-backward, with no guard against underflow."""
    n_steps, n = scores.shape
    emitted, alpha = np.empty((n_steps, n)), np.empty((n_steps, n))
    for t in range(n_steps):
        peak, total = scores[t].max(), 0.0
        for j in range(n):
            reached = start[j] if t == 0 else 0.0
            for k in range(starts[j], starts[j + 1] if t else 0):
                reached += alpha[t - 1, sources[k]] * weights[k]
            emitted[t, j] = np.exp(scores[t, j] - peak)
            alpha[t, j] = reached * emitted[t, j]
            total += alpha[t, j]
        alpha[t] /= total
        emitted[t] /= total
    beta, earlier = np.ones(n), np.empty(n)
    for t in range(n_steps - 1, 0, -1):
        earlier[:] = 0
        for j in range(n):
            for k in range(starts[j], starts[j + 1]):
                earlier[sources[k]] += weights[k] * emitted[t, j] * beta[j]
        beta, earlier = earlier, beta
        alpha[t - 1] *= beta
    return alpha


def make_problem(structure, n, degree, n_steps):
    rng = np.random.default_rng(n + degree)
    sources = np.repeat(np.arange(n), degree)
    offsets = np.tile(np.arange(degree) - (degree // 2 if structure == "band" else 0), n)
    targets = rng.integers(n, size=n * degree) if structure == "scattered" else sources + offsets
    moves = sparse.csr_array(
        (rng.uniform(0.2, 1, n * degree), (sources, targets.clip(0, n - 1))), (n, n)
    )
    moves = sparse.csr_array(sparse.diags(1 / moves.sum(axis=1)) @ moves)
    start = np.eye(1, n)[0] if structure == "left-to-right" else np.full(n, 1 / n)
    _, path = hmmc.HMM(start, moves, hmmc.Poisson(np.ones(n))).sample(n_steps, seed=rng)
    scores = rng.normal(size=(n_steps, n))
    scores[np.arange(n_steps), path] += 2
    return hmmc.HMM(start, moves, hmmc.LogScores()), scores


def dense_peers(model, scores, operation):
    """Nanoseconds for hmmlearn's log-space kernels and for librosa, which has only Viterbi."""
    from hmmlearn import _hmmc as kernels
    from librosa.sequence import viterbi

    if model.n_states > 2000:
        return ["", ""]
    start, moves, scores = model.start, model.transitions.toarray(), scores[:DENSE_PEER_STEPS]
    if operation == "posterior":
        calls = [
            lambda: [f(start, moves, scores) for f in (kernels.forward_log, kernels.backward_log)]
        ]
        assert np.isclose(calls[0]()[0][0], model.log_likelihood(scores))
    else:
        probs = np.exp(scores - scores.max()).T
        calls = [
            lambda: kernels.viterbi(start, moves, scores)[1],
            lambda: viterbi(probs, moves, p_init=start),
        ]
        assert all(np.array_equal(call(), model.viterbi(scores).states) for call in calls)
    times = [figure(1e9 * best_time(call, 1) / len(scores)) for call in calls]
    return times + [""] * (2 - len(times))


def measure(problem, with_dense_peers):
    model, scores = make_problem(*problem)
    into = model.transitions.T.tocsr()
    with np.errstate(divide="ignore"):
        logs = np.log(model.start), into.indptr, into.indices, np.log(into.data)
    calls = {
        "viterbi": (
            lambda: csr_viterbi(*logs, scores),
            lambda: model.viterbi(scores, threads=1).states,
        ),
        "posterior": (
            lambda: csr_posterior(model.start, into.indptr, into.indices, into.data, scores),
            lambda: model.posterior(scores, threads=1),
        ),
    }
    for operation, (plain, ours) in calls.items():
        agrees = np.allclose(plain(), ours(), rtol=0, atol=1e-8)
        if not agrees and operation == "viterbi":
            raise SystemExit(f"{problem}: the paths differ")
        theirs, own = (1e9 * best_time(call, 2) / len(scores) for call in (plain, ours))
        name = "{}, N={:,}, {} moves, T={:,}".format(*problem)
        row = [name, operation, figure(own), figure(theirs) + ("" if agrees else " (underflows)")]
        yield [
            *row,
            f"{theirs / own:.1f}",
            *(dense_peers(model, scores, operation) if with_dense_peers else ["", ""]),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the structure")
    parser.add_argument("--numba-only", action="store_true")
    options = parser.parse_args()
    pin_to_one_core()
    chosen = [problem for problem in PROBLEMS if re.search(options.only, problem[0])]
    rows = [row for problem in chosen for row in measure(problem, not options.numba_only)]
    print(table(["problem", "operation", "hmmc", "numba", "ratio", "hmmlearn", "librosa"], rows, 2))


if __name__ == "__main__":
    main()

"""Forced alignment, sampled paths and best paths, on one core.

python benchmarks/decoding.py [align] [paths]
"""

import sys

import numba
import numpy as np
from scipy.special import log_softmax
from timing import best_time, figure, pin_to_one_core, table, timed_with_peak

import hmmc


@numba.njit
def plain_alignment(log_probs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The textbook recursion, with a byte for each frame and state. Returns the states."""
    n = len(columns)
    steps_back = np.zeros((len(log_probs), n), np.int8)
    scores = np.full(n, -np.inf)
    scores[:2] = log_probs[0][columns[:2]]
    for t in range(1, len(log_probs)):
        for s in range(min(n - 1, 2 * t + 1), max(-1, n - 2 * (len(log_probs) - t) - 1), -1):
            best, back = scores[s], 0
            if s > 0 and scores[s - 1] >= best:
                best, back = scores[s - 1], 1
            if s > 1 and columns[s] != columns[s - 2] and scores[s - 2] >= best:
                best, back = scores[s - 2], 2
            scores[s], steps_back[t, s] = best + log_probs[t, columns[s]], back
    states = np.full(len(log_probs), n - 2 + np.argmax(scores[-2:]))
    for t in range(len(log_probs) - 1, 0, -1):
        states[t - 1] = states[t] - steps_back[t, states[t]]
    return states


def utterance(n_frames: int, n_targets: int, n_classes: int, spike: float) -> tuple:
    rng = np.random.default_rng(0)
    targets = rng.integers(1, n_classes, n_targets)
    logits = rng.standard_normal((n_frames, n_classes), np.float32)
    logits[:, 0] += spike / 2
    logits[np.sort(rng.choice(n_frames, n_targets, replace=False)), targets] += spike
    return log_softmax(logits, axis=1), targets


def alignment_row(n_frames: int, n_targets: int, n_classes: int, spike: float) -> list[str]:
    log_probs, targets = utterance(n_frames, n_targets, n_classes, spike)
    found, _, peak = timed_with_peak(lambda: hmmc.align(log_probs, targets, 0))
    ours, plain = best_time(lambda: hmmc.align(log_probs, targets, 0), 2), ""
    if n_frames * n_targets < 10**8:
        columns = np.insert(targets, range(n_targets + 1), 0)
        path = columns[plain_alignment(log_probs, columns)]
        np.testing.assert_allclose(
            found.log_prob, log_probs[range(n_frames), path].sum(dtype=float)
        )
        plain = f"{best_time(lambda: plain_alignment(log_probs, columns), 2) * 1e3:.3g}"
    sizes = [f"{size:,}" for size in (n_frames, n_targets, n_classes)]
    milliseconds = f"{ours * 1e3:.3g}" if ours < 0.1 else figure(ours * 1e3)
    return ["peaked" if spike else "noise", *sizes, milliseconds, plain, f"{peak / 1e6:.0f}"]


def paths_row(n_states: int, n_steps: int) -> list[str]:
    rng = np.random.default_rng(0)
    model = hmmc.HMM(
        np.full(n_states, 1 / n_states),
        0.9 * np.eye(n_states) + 0.1 * rng.dirichlet(np.ones(n_states), n_states),
        hmmc.Gaussian(np.arange(n_states), np.ones(n_states)),
    )
    x = model.sample(n_steps, seed=rng)[0]
    calls = [
        lambda: model.viterbi(x),
        lambda: model.sample_paths(x, 1, seed=rng),
        lambda: model.sample_paths(x, 100, seed=rng),
        lambda: model.best_paths(x, 10),
        lambda: model.best_paths(x, 100),
    ]
    return [
        str(n_states),
        f"{n_steps:,}",
        *(figure(best_time(call) / n_steps * 1e9) for call in calls),
    ]


if __name__ == "__main__":
    pin_to_one_core()
    parts = sys.argv[1:] or ["align", "paths"]
    if "align" in parts:
        cases = [
            (100, 25, 32, 12),
            (500, 140, 32, 12),
            (1500, 100, 5000, 20),
            (15_000, 4000, 32, 12),
        ]
        cases += [(180_000, 50_000, 32, 12), (180_000, 50_000, 32, 0)]
        header = ["scores", "frames", "targets", "classes", "ms", "numba loop, ms", "MB"]
        print(table(header, [alignment_row(*case) for case in cases]))
    if "paths" in parts:
        header = ["states", "steps", "viterbi", "1 draw", "100 draws", "10 best", "100 best"]
        rows = [paths_row(n, length) for n in (3, 8, 32) for length in (100, 100_000)]
        print(table(header, rows, 0))

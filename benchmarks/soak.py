"""Whether memory stays flat over a million calls and 100 million online steps. Needs glibc.

    python benchmarks/soak.py [share of that, such as 0.1]

Growth is counted from the first tenth of each row's calls to the last, in resident size and in
Python's allocated blocks. The exit status is 1 if any row grows by over a megabyte.
"""

import contextlib
import ctypes
import gc
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from timing import table_row

import hmmc

MODEL = hmmc.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], hmmc.Gaussian([0, 3], [1, 2]))
LETTERS = MODEL.replace(emissions=hmmc.Categorical([[0.5, 0.5, 0], [0.1, 0.9, 0]], "abc"))
SEMI = hmmc.HSMM([0.5, 0.5], [[0, 1], [1, 0]], MODEL.emissions, [[0.5, 0.5], [0.1, 0.9]])
PROFILE = hmmc.profile.Profile.from_alignment(["ACGTA", "AC-TA", "AGGTA"])
LONG = MODEL.sample(400_000, seed=0)[0]
X = LONG[:50]

Job = Callable[[int], Any]  # Makes that many calls.


def calls(call: Callable[[], Any]) -> Job:
    return lambda count: deque((call() for _ in range(count)), 0)


def refusals(call: Callable[[], Any]) -> Job:
    def refused() -> None:
        with contextlib.suppress(ValueError):
            call()
            raise AssertionError("the call was not refused")

    return calls(refused)


def updates(stream: Any) -> Job:
    feed = cycle(LONG[:1000].tolist())
    return lambda count: deque(map(stream.update, islice(feed, count)), 0)


def jobs() -> dict[str, tuple[int, Job]]:
    live, decoder = hmmc.OnlineFilter(MODEL), hmmc.OnlineViterbi(MODEL)
    bank, learner = hmmc.FilterBank(MODEL, len(X)), hmmc.StepwiseEM(MODEL)
    scores = np.log(MODEL.posterior(X))
    return {
        "log_likelihood": (300_000, calls(lambda: MODEL.log_likelihood(X))),
        "posterior, a list": (100_000, calls(lambda: MODEL.posterior([X, X]))),
        "viterbi, text": (100_000, calls(lambda: LETTERS.viterbi("abba").labels)),
        "HSMM.viterbi": (50_000, calls(lambda: SEMI.viterbi(X))),
        "expected_counts": (100_000, calls(lambda: MODEL.expected_counts(X))),
        "best_paths": (50_000, calls(lambda: MODEL.best_paths(X, 3))),
        "sample_paths": (30_000, calls(lambda: MODEL.sample_paths(X, 2, seed=0))),
        "sample": (30_000, calls(lambda: MODEL.sample(50, seed=0))),
        "forecast": (20_000, calls(lambda: MODEL.forecast(X, 2))),
        "align": (50_000, calls(lambda: hmmc.align(scores, [0, 1, 0]))),
        "Profile.score": (50_000, calls(lambda: PROFILE.score("TACGTAC"))),
        "Profile.align": (20_000, calls(lambda: PROFILE.align("TACGTAC"))),
        "an impossible sequence": (50_000, refusals(lambda: LETTERS.posterior("abc"))),
        "a bad observation": (50_000, refusals(lambda: live.update(np.inf))),
        "a new model and filter": (10_000, calls(lambda: pickle.loads(pickle.dumps(live)))),
        "fit, two iterations": (3_000, calls(lambda: hmmc.fit(X, MODEL, max_iter=2))),
        "two threads": (2_000, calls(lambda: MODEL.log_likelihood(LONG, threads=2))),
        "StepwiseEM.learn": (10_000, calls(lambda: learner.learn(X))),
        "OnlineFilter.extend": (30_000, calls(lambda: live.extend(X))),
        "OnlineViterbi.extend": (30_000, calls(lambda: decoder.extend(X))),
        "FilterBank.update": (200_000, calls(lambda: bank.update(X))),
        "OnlineFilter.update": (100_000_000, updates(live)),
        "OnlineViterbi.update": (10_000_000, updates(decoder)),
        "FixedLagSmoother.update": (10_000_000, updates(hmmc.FixedLagSmoother(MODEL, 5))),
    }


def in_use() -> np.ndarray:
    """Resident bytes, and Python's blocks."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()])


def main(share: float = 1) -> bool:
    widths, grew = [24, 11, 10, 14], False
    print(table_row(["", "calls", "growth, kB", "growth, blocks"], widths))
    for name, (count, job) in jobs().items():
        tenth = max(1, int(count * share / 10))
        job(tenth)
        before = in_use()
        job(9 * tenth)
        size, blocks = in_use() - before
        print(table_row([name, f"{10 * tenth:,}", f"{size // 1000:,}", f"{blocks:,}"], widths))
        grew |= bool(size > 1e6)
    return grew


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))

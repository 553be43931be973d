"""Time and peak memory on one very long sequence of bytes.

    python benchmarks/long.py                  # 50 states, 300 million symbols
    python benchmarks/long.py --steps 3e7 --chains forgetting --calls viterbi

Each call runs in a fresh process. Memory is how far the process's peak resident size rose, less
the size of the result.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from timing import figure, table_row, timed_with_peak

import hmmc

CHAINS = ["forgetting", "left-to-right"]
CALLS = ["log_likelihood", "viterbi", "expected_counts", "fit"]
BLOCK = 1_000_003


def problem(chain: str, n_states: int, n_steps: int) -> tuple[hmmc.HMM, np.ndarray]:
    """A model, and symbols that it might have made, built without any large temporary array."""
    rng = np.random.default_rng(0)
    emissions = hmmc.Categorical(rng.dirichlet(np.ones(4), n_states))
    if chain == "forgetting":
        transitions = 0.9 * np.eye(n_states) + 0.1 * rng.dirichlet(np.ones(n_states), n_states)
        model = hmmc.HMM(np.full(n_states, 1 / n_states), transitions, emissions)
        return model, np.resize(model.sample(BLOCK, seed=rng)[0].astype(np.uint8), n_steps)
    transitions = hmmc.left_to_right(n_states, 1 - n_states / n_steps)
    x = np.empty(n_steps, np.uint8)
    for state, part in enumerate(np.array_split(x, n_states)):
        for first in range(0, len(part), BLOCK):
            block = part[first : first + BLOCK]
            block[:] = emissions.sample(np.full(len(block), state), rng)
    return hmmc.HMM(np.eye(n_states)[0], transitions, emissions), x


def measure(chain: str, call: str, n_states: int, n_steps: int) -> tuple[float, float, float]:
    """A log probability, the seconds, and the megabytes."""
    model, x = problem(chain, n_states, n_steps)
    if call == "fit":
        result, seconds, peak = timed_with_peak(
            lambda: hmmc.fit(x, model, max_iter=1, tol=0, accelerate=False)
        )
    else:
        result, seconds, peak = timed_with_peak(lambda: getattr(model, call)(x))
    if call == "viterbi":
        return result.log_prob, seconds, (peak - result.states.nbytes) / 1e6
    if call == "expected_counts":
        np.testing.assert_allclose(result.occupancy.sum(), n_steps, rtol=1e-9)
    return getattr(result, "log_likelihood", result), seconds, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=lambda text: int(float(text)), default=300_000_000)
    parser.add_argument("--states", type=int, default=50)
    parser.add_argument("--chains", nargs="+", choices=CHAINS, default=CHAINS)
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    args = parser.parse_args()
    widths = [13, 15, 20, 7, 9, 6]
    print(table_row(["chain", "call", "log probability", "seconds", "ns a step", "MB"], widths, 2))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for chain in args.chains:
            for call in args.calls:
                job = pool.submit(measure, chain, call, args.states, args.steps)
                log_prob, seconds, megabytes = job.result()
                figures = map(figure, [seconds, seconds / args.steps * 1e9, megabytes])
                print(table_row([chain, call, f"{log_prob:.4f}", *figures], widths, 2), flush=True)


if __name__ == "__main__":
    main()

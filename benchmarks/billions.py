"""Two states over billions of steps, with every answer checked by other means.

    python benchmarks/billions.py 3e9
    python benchmarks/billions.py 4.4e9    # past 2**32; needs 9 GB

The symbols repeat one block and end with a different one. So the log likelihood comes from a
matrix power, and paths and counts from `hmmc.reference` on a few blocks.
"""

import sys
from functools import reduce

import numpy as np
from timing import figure, table, timed_with_peak

import hmmc
from hmmc import reference

PERIOD = 1009
MODEL = hmmc.HMM(
    [0.5, 0.5],
    [[0.95, 0.05], [0.1, 0.9]],
    hmmc.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]]),
)
Scaled = tuple[np.ndarray, float]  # An array, and the log of a factor on it.


def product(a: Scaled, b: Scaled) -> Scaled:
    values = a[0] @ b[0]
    return values / values.sum(), a[1] + b[1] + np.log(values.sum())


def log_likelihood_by_powers(block: np.ndarray, repeats: int, tail: np.ndarray) -> float:
    steps = [(row[:, None] * MODEL.transitions, 0.0) for row in MODEL.emissions.probs.T]
    belief, power = (MODEL.start, 0.0), reduce(product, (steps[symbol] for symbol in block))
    for bit in reversed(f"{repeats:b}"):
        belief = product(belief, power) if bit == "1" else belief
        power = product(power, power)
    return reduce(product, (steps[symbol] for symbol in tail), belief)[1]


def arguments(*blocks: np.ndarray) -> tuple[list, list, list]:
    scores = np.log(MODEL.emissions.probs.T)[np.concatenate(blocks)]
    return MODEL.start.tolist(), MODEL.transitions.tolist(), scores.tolist()


def main(n_steps: int) -> None:
    block, tail = (MODEL.sample(PERIOD, seed=seed)[0].astype(np.uint8) for seed in (0, 1))
    x = np.empty((n_steps // PERIOD + 1, PERIOD), np.uint8)
    x[:-1], x[-1] = block, tail
    repeats, x = len(x) - 1, x.ravel()
    three, four = arguments(*[block] * 3, tail), arguments(*[block] * 4, tail)
    rows = []

    def run(call: str):
        result, seconds, peak = timed_with_peak(lambda: getattr(MODEL, call)(x))
        output = len(x) if call == "viterbi" else 0
        rows.append([call, figure(seconds), figure((peak - output) / 1e6)])
        return result

    def check(found, with_three, with_four) -> None:
        """The chain forgets within a block, so each further block adds the same."""
        expected = with_three + (repeats - 3) * np.subtract(with_four, with_three)
        np.testing.assert_allclose(found, expected, rtol=1e-11)

    expected = log_likelihood_by_powers(block, repeats, tail)
    np.testing.assert_allclose(run("log_likelihood"), expected, rtol=1e-13)
    check(
        run("expected_counts").transitions,
        *(reference.expected_counts(*own).transitions for own in (three, four)),
    )
    path, (states, log_prob) = run("viterbi"), reference.viterbi(*three)
    check(path.log_prob, log_prob, reference.viterbi(*four)[1])
    found, wanted = path.states.reshape(-1, PERIOD), np.reshape(states, (4, PERIOD))
    np.testing.assert_array_equal(found[[0, -2, -1]], wanted[[0, 2, 3]])
    for extreme in (found[1:-2].min(axis=0), found[1:-2].max(axis=0)):
        np.testing.assert_array_equal(extreme, wanted[1])
    print(f"{len(x):,} steps\n{table(['call', 'seconds', 'MB'], rows)}")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 3 * 10**9)

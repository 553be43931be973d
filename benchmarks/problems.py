"""The grid of dense models, each with data drawn from it, and the means to compare answers."""

import zlib
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

OPERATIONS = ("likelihood", "viterbi", "posterior", "em")
EM_STEPS = 5


class Task(NamedTuple):
    """One library's way to do one operation. Only `call` is timed.

    `answer` turns its result into NumPy: the total log likelihood, the concatenated path, the
    concatenated posterior, or the fitted transitions followed by the emission parameters.
    """

    call: Callable[[], Any]
    answer: Callable[[Any], Any] = np.asarray


@dataclass(frozen=True)
class Shape:
    n_states: int
    family: str  # "symbols", or a Gaussian's covariance: "diag" or "full"
    width: int  # symbols or features
    n_sequences: int
    length: int  # on average: sequences of 20 are 15 to 25 long

    @property
    def name(self) -> str:
        return f"N={self.n_states} {self.family}={self.width} {self.n_sequences}x{self.length}"


GRID = [
    Shape(2, "symbols", 4, 1, 500_000),
    Shape(2, "diag", 1, 1, 300_000),
    Shape(2, "symbols", 6, 2000, 20),
    Shape(2, "full", 2, 8, 500),
    Shape(3, "diag", 1, 2000, 20),
    Shape(3, "full", 3, 1, 100_000),
    Shape(3, "symbols", 20, 8, 500),
    Shape(4, "symbols", 16, 1, 200_000),
    Shape(4, "diag", 4, 10, 500),
    Shape(5, "full", 13, 1000, 20),
    Shape(5, "diag", 39, 10, 500),
    Shape(7, "diag", 2, 1, 100_000),
    Shape(8, "symbols", 64, 1, 100_000),
    Shape(8, "full", 39, 1, 10_000),
    Shape(8, "diag", 13, 2000, 20),
    Shape(11, "full", 6, 12, 500),
    Shape(12, "symbols", 500, 6, 500),
    Shape(16, "diag", 1, 1, 50_000),
    Shape(17, "symbols", 5000, 2000, 20),
    Shape(24, "full", 13, 1, 15_000),
    Shape(31, "diag", 3, 1000, 20),
    Shape(32, "symbols", 16, 1, 30_000),
    Shape(33, "diag", 39, 12, 500),
    Shape(45, "symbols", 5000, 1000, 20),
    Shape(64, "symbols", 256, 1, 15_000),
    Shape(64, "full", 4, 16, 500),
    Shape(100, "diag", 13, 1, 10_000),
    Shape(129, "symbols", 32, 8, 500),
    Shape(256, "symbols", 1000, 1, 4000),
    Shape(256, "diag", 2, 8, 500),
]

# One or a few sequences of the length that many data sets have.
SHORT_GRID = [
    Shape(2, "diag", 1, 1, 1000),
    Shape(3, "symbols", 4, 1, 2000),
    Shape(4, "diag", 2, 1, 5000),
    Shape(5, "full", 5, 1, 1500),
    Shape(6, "symbols", 30, 3, 500),
    Shape(10, "diag", 5, 1, 2000),
    Shape(20, "symbols", 50, 1, 5000),
    Shape(20, "diag", 1, 2, 1000),
    Shape(50, "diag", 2, 1, 3000),
]


class Problem:
    """A random sticky chain and a sample from it, seeded by the shape's name.

    `emissions` is (probs,), (means, variances) or (means, covariances).
    """

    def __init__(self, shape: Shape) -> None:
        rng = np.random.default_rng(zlib.crc32(shape.name.encode()))
        n = shape.n_states
        self.shape = shape
        self.start = rng.dirichlet(np.full(n, 5.0))
        # With few steps per state, a stickier chain would miss some, and EM would collapse them.
        stay = 0.9 if shape.n_sequences * shape.length >= 30 * n else 0.2
        self.transitions = stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.full(n, 2.0), n)
        spread = 5 if shape.length == 20 else 0
        self.lengths = shape.length + rng.integers(-spread, spread + 1, shape.n_sequences)
        self.n_steps = int(self.lengths.sum())
        draw = self._draw_symbols if shape.family == "symbols" else self._draw_gaussians
        self.emissions, self.x = draw(rng, self._draw_states(rng))

    def _draw_states(self, rng: np.random.Generator) -> np.ndarray:
        # The last row is the start; the last column is left out, lest rounding overshoot it.
        edges = np.vstack([self.transitions, self.start]).cumsum(axis=1)[:, :-1].tolist()
        states = []
        for length in self.lengths:
            state = -1
            for uniform in rng.random(length).tolist():
                state = bisect(edges[state], uniform)
                states.append(state)
        return np.array(states)

    def _draw_symbols(self, rng: np.random.Generator, states: np.ndarray) -> tuple[Any, Any]:
        probs = rng.dirichlet(np.ones(self.shape.width), self.shape.n_states)
        x = np.empty(self.n_steps, np.int64)
        for state, row in enumerate(probs):
            here = states == state
            x[here] = rng.choice(len(row), here.sum(), p=row)
        return (probs,), x

    def _draw_gaussians(self, rng: np.random.Generator, states: np.ndarray) -> tuple[Any, Any]:
        n, width = self.shape.n_states, self.shape.width
        means = rng.normal(0, 2 / width**0.25, (n, width))
        variances = rng.uniform(0.5, 1.5, (n, width))
        covariances = variances[:, :, None] * np.eye(width)
        if self.shape.family == "full":
            mixing = rng.normal(0, width**-0.5, (n, width, width))
            covariances += mixing @ mixing.transpose(0, 2, 1)
        self._factors = np.linalg.cholesky(covariances)
        x = rng.standard_normal((self.n_steps, width))
        for state, factor in enumerate(self._factors):
            here = states == state
            x[here] = means[state] + x[here] @ factor.T
        return (means, covariances if self.shape.family == "full" else variances), x

    def _path_score(self, path: np.ndarray) -> float:
        """The log probability of a path with the data, up to a constant."""
        moves = self.transitions[np.roll(path, 1), path]
        firsts = self.lengths.cumsum() - self.lengths
        moves[firsts] = self.start[path[firsts]]
        total = np.log(moves).sum()
        if self.shape.family == "symbols":
            return total + np.log(self.emissions[0][path, self.x]).sum()
        for state, factor in enumerate(self._factors):
            whitened = (self.x[path == state] - self.emissions[0][state]) @ np.linalg.inv(factor).T
            total -= np.square(whitened).sum() / 2 + len(whitened) * np.log(factor.diagonal()).sum()
        return total

    def fingerprint(self, operation: str, answer: Any) -> list[float]:
        """A few numbers that depend on the whole answer, small enough to save with the times."""
        if operation == "likelihood":
            return [float(np.sum(answer))]
        if operation == "viterbi":  # Libraries break ties differently, so compare scores.
            return [float(self._path_score(answer))]
        parts = answer if operation == "em" else [answer]
        values = np.concatenate([np.ravel(part) for part in parts])
        values *= np.random.default_rng(0).uniform(-1, 1, len(values))
        return [float(block.sum()) for block in np.array_split(values, 16)]


def require_agreement(cell: str, library: str, found: list[float], hmmlearn: list[float]) -> None:
    if not np.allclose(found, hmmlearn, rtol=1e-9, atol=1e-6):
        gap = np.abs(np.subtract(found, hmmlearn)).max()
        raise SystemExit(f"{cell}: {library} and hmmlearn disagree by {gap:.3g}")

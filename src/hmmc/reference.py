"""The textbook algorithms in pure Python and log space: slow, short, and there to be read.

Every function takes the model and the data as lists:

- `start[i]`: the probability of beginning in state i
- `transitions[i][j]`: the probability of moving from i to j. Or `transitions[t][i][j]`, a matrix
  for the move into each step t; the first is not read
- `log_scores[t][i]`: the log likelihood of observation t in state i; -inf is allowed
- `end[i]`: an optional weight on finishing in state i

Any non-negative weights will do for probabilities. A sequence that the model cannot produce has
log likelihood -inf, and raises `ValueError` wherever the answer would have to be invented.

Logarithms are held as integer multiples of 2^-80, so adding them is exact. A state that falls a
million nats behind and then comes back has lost no digits, and paths with the same terms tie.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

lazy from hmmc.kalman.reference import kalman

__all__ = [
    "ExpectedCounts",
    "expected_counts",
    "filter",
    "kalman",
    "log_likelihood",
    "path_log_prob",
    "posterior",
    "predicted",
    "viterbi",
]

type Vector = Sequence[float]
type Matrix = Sequence[Vector]
type Matrices = Matrix | Sequence[Matrix]

_NAT = 2**80
_LOWEST = -int(sys.float_info.max) * _NAT  # Anything lower reads as -inf.
_LOG_ZERO = _LOWEST * 2**64  # No sum of scores lifts this above _LOWEST.


class ExpectedCounts(NamedTuple):
    """How often each start, move and state is expected to occur, given the observations."""

    start: list[float]
    transitions: list[list[float]]
    occupancy: list[float]
    log_likelihood: float


def log_likelihood(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> float:
    """Log P(all observations), summed over every path."""
    trellis = _Trellis(start, transitions, log_scores, end)
    _, alpha = _forward(trellis)
    return _to_float(_log_dot(alpha[-1], trellis.end))


def predicted(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> list[list[float]]:
    """P(state at t | observations before t). Being causal, it ignores `end`."""
    prior, alpha = _forward(_Trellis(start, transitions, log_scores, end))
    _require_possible(max(alpha[-1]))
    return [_normalize(row) for row in prior]


def filter(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> list[list[float]]:
    """P(state at t | observations up to t). Being causal, it ignores `end`."""
    _, alpha = _forward(_Trellis(start, transitions, log_scores, end))
    return [_normalize(row) for row in alpha]


def posterior(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> list[list[float]]:
    """P(state at t | all observations)."""
    trellis = _Trellis(start, transitions, log_scores, end)
    _, alpha = _forward(trellis)
    return _smooth(alpha, _backward(trellis))


def expected_counts(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> ExpectedCounts:
    """The expectation step of Baum-Welch."""
    trellis = _Trellis(start, transitions, log_scores, end)
    _, alpha = _forward(trellis)
    beta = _backward(trellis)
    gamma = _smooth(alpha, beta)
    total = _log_dot(alpha[-1], trellis.end)

    def expected_moves(i: int, j: int) -> float:
        return math.fsum(
            _exp(
                alpha[t - 1][i] + trellis.moves[t][i][j] + trellis.scores[t][j] + beta[t][j] - total
            )
            for t in range(1, len(alpha))
        )

    return ExpectedCounts(
        start=gamma[0],
        transitions=[[expected_moves(i, j) for j in trellis.states] for i in trellis.states],
        occupancy=[math.fsum(row[i] for row in gamma) for i in trellis.states],
        log_likelihood=_to_float(total),
    )


def viterbi(
    start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None = None
) -> tuple[list[int], float]:
    """The likeliest path and its joint log probability with the observations.

    Ties go to the lowest final state, then to the lowest predecessor.
    """
    trellis = _Trellis(start, transitions, log_scores, end)
    best = _add(trellis.start, trellis.scores[0])
    backpointers = []
    for t, scores in enumerate(trellis.scores[1:], 1):
        arrivals = [_add(best, moves) for moves in trellis.moves_into(t)]
        backpointers.append([ways.index(max(ways)) for ways in arrivals])
        best = _add([max(ways) for ways in arrivals], scores)
    best = _add(best, trellis.end)
    _require_possible(max(best))

    path = [best.index(max(best))]
    for predecessors in reversed(backpointers):
        path.append(predecessors[path[-1]])
    return path[::-1], _to_float(max(best))


def path_log_prob(
    start: Vector,
    transitions: Matrices,
    log_scores: Matrix,
    path: Sequence[int],
    end: Vector | None = None,
) -> float:
    """Log P(this path and the observations), which is -inf for a path that cannot happen."""
    trellis = _Trellis(start, transitions, log_scores, end)
    if len(path) != len(log_scores):
        raise ValueError(f"path has {len(path)} steps, but log_scores has {len(log_scores)}")
    for t, state in enumerate(path):
        if state not in trellis.states:
            raise ValueError(f"path[{t}] is {state}, not a state from 0 to {len(start) - 1}")
    return _to_float(
        trellis.start[path[0]]
        + sum(trellis.moves[t][path[t - 1]][path[t]] for t in range(1, len(path)))
        + sum(trellis.scores[t][path[t]] for t in range(len(path)))
        + trellis.end[path[-1]]
    )


class _Trellis:
    """The arguments, checked and turned into exact logarithms."""

    def __init__(
        self, start: Vector, transitions: Matrices, log_scores: Matrix, end: Vector | None
    ) -> None:
        n = len(start)
        if n == 0 or len(log_scores) == 0:
            raise ValueError("start and log_scores must not be empty")
        self.states = range(n)
        self.start = _logs("start", start, n)
        self.end = [0] * n if end is None else _logs("end", end, n)
        self.moves = _each_step(transitions, n, len(log_scores))
        self.scores = [_exact(f"log_scores[{t}]", row, n) for t, row in enumerate(log_scores)]

    def moves_into(self, t: int) -> list[list[int]]:
        """For each state, the moves that enter it at step t."""
        return [[row[j] for row in self.moves[t]] for j in self.states]


def _each_step(transitions: Any, n_states: int, n_steps: int) -> list[list[list[int]]]:
    def matrix(name: str, rows: Matrix) -> list[list[int]]:
        if len(rows) != n_states:
            raise ValueError(f"{name} has {len(rows)} rows, not {n_states}")
        return [_logs(f"{name}[{i}]", row, n_states) for i, row in enumerate(rows)]

    if not (len(transitions) and len(transitions[0]) and hasattr(transitions[0][0], "__len__")):
        return [matrix("transitions", transitions)] * n_steps
    if len(transitions) != n_steps:
        raise ValueError(f"transitions has {len(transitions)} matrices, not {n_steps}")
    return [[], *(matrix(f"transitions[{t}]", transitions[t]) for t in range(1, n_steps))]


def _forward(trellis: _Trellis) -> tuple[list[list[int]], list[list[int]]]:
    """Logs of P(state at t, observations before t) and of P(state at t, observations up to t)."""
    prior = [trellis.start]
    alpha = [_add(trellis.start, trellis.scores[0])]
    for t, scores in enumerate(trellis.scores[1:], 1):
        prior.append([_log_dot(alpha[-1], moves) for moves in trellis.moves_into(t)])
        alpha.append(_add(prior[-1], scores))
    return prior, alpha


def _backward(trellis: _Trellis) -> list[list[int]]:
    """Logs of P(observations after t | state at t)."""
    beta = [trellis.end]
    for t in reversed(range(1, len(trellis.scores))):
        future = _add(trellis.scores[t], beta[-1])
        beta.append([_log_dot(moves, future) for moves in trellis.moves[t]])
    return beta[::-1]


def _smooth(alpha: list[list[int]], beta: list[list[int]]) -> list[list[float]]:
    return [_normalize(_add(past, future)) for past, future in zip(alpha, beta, strict=True)]


# Arithmetic on exact logarithms.


def _add(left: list[int], right: list[int]) -> list[int]:
    return [a + b for a, b in zip(left, right, strict=True)]


def _log_dot(left: list[int], right: list[int]) -> int:
    """log(sum(exp(left) * exp(right))), with the largest term taken out so that none overflows."""
    terms = _add(left, right)
    top = max(terms)
    return top + round(_NAT * math.log(math.fsum([_exp(term - top) for term in terms])))


def _normalize(logs: list[int]) -> list[float]:
    top = max(logs)
    _require_possible(top)
    weights = [_exp(log - top) for log in logs]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def _require_possible(log: int) -> None:
    if log < _LOWEST:
        raise ValueError("the model cannot produce this sequence")


def _exp(log: int) -> float:
    return math.exp(log / _NAT) if log >= _LOWEST else 0.0


def _to_float(log: int) -> float:
    return log / _NAT if log >= _LOWEST else -math.inf


def _from_float(log: float) -> int:
    if log == -math.inf:
        return _LOG_ZERO
    numerator, denominator = float(log).as_integer_ratio()
    return numerator * _NAT // denominator


def _exact(name: str, logs: Vector, n_states: int) -> list[int]:
    if len(logs) != n_states:
        raise ValueError(f"{name} has {len(logs)} entries, not {n_states}")
    for i, log in enumerate(logs):
        if not log < math.inf:
            raise ValueError(f"{name}[{i}] is {log}, not a finite number or -inf")
    return [_from_float(log) for log in logs]


def _logs(name: str, weights: Vector, n_states: int) -> list[int]:
    for i, weight in enumerate(weights):
        if not 0 <= weight < math.inf:
            raise ValueError(f"{name}[{i}] is {weight}, not a finite, non-negative number")
    return _exact(name, [math.log(w) if w > 0 else -math.inf for w in weights], n_states)

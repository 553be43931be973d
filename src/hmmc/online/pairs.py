"""Opens version 1 streams of `LogitTransitions`, which ran on pairs of states and kept no inputs.

Pair `j * N + i` was state j after state i. Its log weight is a term for i, a term for j, and the
log probability of the move at that step's inputs. Any inputs that give the same sums serve as well.
"""

from typing import Any

import numpy as np

from hmmc.arrays import Floats
from hmmc.online.pickles import State

PANEL = 8  # A link's planes were padded to a multiple of it.


def from_pairs(state: State, logit: Any) -> State:
    """The same stream, over the model's own states."""
    n = len(logit.intercepts)
    if "records" in state:
        old = state["records"]
        beliefs = [_folded(record[:-3], n, record[-1] > 0) for record in old]
        return state | {"records": np.hstack([beliefs, old[:, -3:]])}
    if "scores" in state:
        return state | {"last": state["last"] // n, "scores": _undecided(state, logit, n)}
    new = state | {"belief": _folded(state["belief"], n, not state["is_prediction"])}
    if "links" in state:
        new |= {"links": np.empty((0, 1)), "moves": _moves(state, logit, n)}
    return new


def _logs(belief: Floats, n: int) -> Floats:
    """(N, N), from and to, for mantissas and then exponents."""
    mantissas, exponents = belief.reshape(2, n, n)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(mantissas) + exponents * np.log(2)).T


def _belief(logs: Floats, is_lowered: bool) -> Floats:
    levels = (logs - is_lowered * logs.max()) / np.log(2)
    exponents, is_possible = np.floor(levels), np.isfinite(levels)
    rests = np.subtract(levels, exponents, out=levels, where=is_possible)
    return np.append(np.exp2(rests), exponents)


def _folded(belief: Floats, n: int, has_steps: bool) -> Floats:
    return _belief(np.logaddexp.reduce(_logs(belief, n), axis=0), has_steps)


def _factored(logs: Floats, logit: Any) -> tuple[Floats, Floats, Floats]:
    """The term for each state before, the term for each state after, and the inputs."""
    n, is_possible = len(logs), np.isfinite(logs)
    slopes, (before, after) = logit.coefficients.reshape(n, n, -1), is_possible.nonzero()
    design = np.hstack([np.eye(n)[before], np.eye(n)[after], slopes[is_possible]])
    terms = np.linalg.lstsq(design, logs[is_possible] - logit.intercepts[is_possible])[0]
    inputs = terms[2 * n :]
    totals = np.logaddexp.reduce(logit.intercepts + slopes @ inputs, axis=1)
    return (
        np.where(is_possible.any(axis=1), terms[:n] + totals, -np.inf),
        np.where(is_possible.any(axis=0), terms[n : 2 * n], -np.inf),
        inputs,
    )


def _undecided(state: State, logit: Any, n: int) -> Floats:
    """A decoder's rows of inputs and scores."""
    rows = np.zeros((len(state["scores"]), logit.n_inputs + n))
    for t, scores in enumerate(state["scores"]):
        if t == 0 and state["last"] < 0:
            rows[0, -n:] = scores[:: n + 1]
            continue
        before, rows[t, -n:], rows[t, :-n] = _factored(scores.reshape(n, n).T, logit)
        if t:
            rows[t - 1, -n:] += before
    return rows


def _moves(state: State, logit: Any, n: int) -> list[tuple[int, Floats, Floats]]:
    """For each link that a smoother still needs: its step, the belief before it, and its inputs."""
    links, n_steps, plane = state["links"], state["n_steps"], -(-n * n // PANEL) * PANEL
    moves, belief = [], state["belief"]
    for step in range(n_steps - 1, max(n_steps - len(links), 0), -1):
        before, _, inputs = _factored(_logs(belief, n), logit)
        moves.append((step, _belief(before, True), inputs))
        link = links[step % len(links)]
        is_wide = link[-1] > 0
        belief = np.append(
            link[: n * n], link[plane : plane + n * n] if is_wide else np.zeros(n * n)
        )
    return moves

"""Lifts a plain HMM to a variant that behaves much like it, and finishes some variants' fits."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import SIMPLEX, Simplex
from hmmc.counts import Counts
from hmmc.fitting.candidate import Candidate
from hmmc.models import HSMM, HigherOrderHMM, Mixture
from hmmc.models.base import Model
from hmmc.transitions import LogitTransitions, Moves, Transitions
from hmmc.transitions.durations import DurationFamily, Durations
from hmmc.transitions.histories import HigherOrder, require_order
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.semi_markov import SemiMarkov, states_left

MOST_SEARCHED_AGES = 1000
BLUR = 1e-3  # Added to what a plain HMM allows, so that the variant can soon revive it.


def as_mixture(plain: Model, fixed: frozenset[str]) -> Model:
    shares = np.ones(plain.n_states) if "weights" in fixed else plain.stationary() + BLUR
    return Mixture(shares / shares.sum(), **_shared(plain))


def of_order(plain: Model, order: int, kind: Transitions | None, fixed: frozenset[str]) -> Model:
    """With the transitions `kind`, if there is one."""
    n, moves, start = plain.n_states, moves_of(plain), _blurred_start(plain, fixed)
    require_order(n, order)
    square = moves.square(_blurred(moves, moves.weights, fixed))
    for _ in range(order - 1):
        start = start[..., None] * square
    table = np.broadcast_to(square, (n,) * (order + 1))
    transitions = table if kind is None else _resembling(kind, table)
    return HigherOrderHMM(start, transitions, end=plain.end, **_shared(plain))


def with_durations(
    plain: Model, stays: Durations, kind: Transitions | None, fixed: frozenset[str]
) -> Model:
    """With the transitions `kind`, if there is one."""
    moves = moves_of(plain)
    sources, targets = moves.pairs()
    leaving = plain._transitions._leaving_rates()
    changes = moves.weights * ((sources != targets) | (leaving == 0)[sources])
    changes = _blurred(moves, changes / moves.row_sums(changes)[sources], fixed)
    transitions = (
        moves.matrix(changes) if kind is None else _resembling(kind, moves.square(changes))
    )
    stays = stays._started(1 / leaving.clip(0.25 / stays.n_ages, 0.9))
    start = _blurred_start(plain, fixed)
    return HSMM(start, transitions, durations=stays, end=plain.end, **_shared(plain))


def _shared(plain: Model) -> dict[str, Any]:
    return {name: getattr(plain, name) for name in ("emissions", "states", "feature_names")}


def moves_of(plain: Model) -> Moves:
    assert isinstance(plain._transitions, Matrix)
    return plain._transitions.moves


def _blurred_start(plain: Model, fixed: frozenset[str]) -> Floats:
    return SIMPLEX.estimate(plain.start, plain.start, 0.0 if "start" in fixed else BLUR)


def _blurred(moves: Moves, weights: Floats, fixed: frozenset[str]) -> Floats:
    rows = moves.square(weights) if moves.row_starts is None else weights
    blur = 0.0 if "transitions" in fixed else BLUR
    return Simplex(moves.row_starts).estimate(rows, rows, blur).ravel()


def _resembling(kind: Transitions, probs: Floats) -> Transitions:
    return kind._like(probs) if isinstance(kind, LogitTransitions) and kind._is_blank else kind


def shortened(candidate: Candidate) -> Candidate:
    """For stays without a bound: far fewer ages than exactness needs tell good starts from bad."""
    part = candidate.transitions
    assert isinstance(part, SemiMarkov) and isinstance(part.stays, DurationFamily)
    is_left = states_left(part.changes)
    most = min(5 + 3 * part.stays.means[is_left].max(initial=0), MOST_SEARCHED_AGES)
    return _with_exact_to(candidate, min(part.stays._ages_for(1e-4, is_left), int(most)))


def unbounded(candidate: Candidate) -> Candidate:
    """Undoes `shortened`."""
    return _with_exact_to(candidate, None)


def _with_exact_to(candidate: Candidate, exact_to: int | None) -> Candidate:
    part = candidate.transitions
    assert isinstance(part, SemiMarkov)
    part = part._with(stays=part.stays.replace(exact_to=exact_to))
    return candidate.holding(candidate.own._with(transitions=part))


def interpolated(best: Candidate, count: Callable[[], Counts], pseudocount: Any) -> Candidate:
    """The end of a labelled fit of higher order, for the parts that have no pseudocount."""
    part = best.transitions
    if not isinstance(part, HigherOrder) or np.isscalar(pseudocount):
        return best
    found, old = part._interpolated(count()), best.chain_values()
    names = found.keys() & best.chain_constraints().keys()
    names -= set(pseudocount if isinstance(pseudocount, Mapping) else ())
    return best.replaced(best.emissions, {k: SIMPLEX.estimate(found[k], old[k]) for k in names})

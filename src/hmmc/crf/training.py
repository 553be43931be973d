"""Learns a conditional random field from labelled sequences."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from hmmc._native.crf import Layout, Objective
from hmmc._native.engine import MAX_DENSE_STATES
from hmmc._native.features import MOST_VALUE
from hmmc.arrays import Array, Floats, read_only, real_number, whole_number
from hmmc.crf.labels import Labels, read_labels
from hmmc.crf.lbfgs import Rules, Search
from hmmc.crf.model import CRF
from hmmc.crf.tokens import Reader, Tokens
from hmmc.crf.weights import Weights, weights_at
from hmmc.fitting.progress import Progress

MOST_WEIGHTS = 2**28


class Result(NamedTuple):
    """A fitted CRF, and how it was reached.

    Attributes:
        model: The fitted `hmmc.CRF`.
        log_likelihood: log P(labels | features), summed over the training sequences.
        objective: What was minimised: the penalties minus `log_likelihood`.
        history: The objective after each iteration. It never rises.
        converged: Whether the objective had levelled off.
        n_iter: The length of `history`.
    """

    model: CRF
    log_likelihood: float
    objective: float
    history: Floats
    converged: bool
    n_iter: int

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "stopped"
        return f"{self.model}: objective {self.objective:.4f}, {ending} at iteration {self.n_iter}"


class Selection(NamedTuple):
    """Which weights are learned. The others stay 0."""

    all_pairs: bool
    all_transitions: bool
    min_count: float


def fit(
    features: Any,
    labels: Any,
    *,
    l1: float = 0,
    l2: float = 1,
    lengths: Any = None,
    groups: Any = None,
    all_pairs: bool = False,
    all_transitions: bool = False,
    min_count: float = 0,
    max_iter: int = 1000,
    tol: float = 1e-5,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimises `-log P(labels | features) + l1 * sum(|w|) + l2 * sum(w ** 2)`, as CRFsuite does.

    Args:
        features: Sequences of tokens, in any form that `hmmc.CRF` takes; so too `lengths` and
            `groups`.
        labels: One for each token, in the same form, or the name of a table's column. Each is a
            state's name, a set of the states that it may be, or None if it is unknown.
        l1: Above 0, it sets many weights to exactly 0. It is CRFsuite's `c1`.
        l2: CRFsuite's `c2`.
        all_pairs: Whether a feature has a weight for every state, and not only for those that it
            is seen with. The columns of an array always have.
        all_transitions: Whether moves that the labels never make are learned too, or stay at 0.
        min_count: Leaves out the weights of pairs and moves that are seen less often. A pair's
            count is the sum of the feature's values at that state.
        max_iter: The most iterations of L-BFGS, or with `l1` of OWL-QN.
        tol: It stops once ten iterations lower the objective by less than this share of it.
        threads: The most to use. The result has the same bits for any number.
        progress: Whether to show a bar. By default it appears after two seconds, on a terminal.

    Raises:
        ValueError: A feature is NaN, or the labels do not fit the tokens. It says where.
    """
    rules = Rules(whole_number("max_iter", max_iter, 0), real_number("tol", tol, 1))
    selection = Selection(all_pairs, all_transitions, real_number("min_count", min_count, np.inf))
    l1, l2 = real_number("l1", l1, MOST_VALUE), real_number("l2", l2, MOST_VALUE)
    tokens = Reader().read(features, lengths, groups, labels)
    return train(tokens, l1, l2, selection, rules, threads, progress)


def train(
    tokens: Tokens,
    l1: float,
    l2: float,
    selection: Selection,
    rules: Rules,
    threads: int | None,
    progress: bool | None,
) -> Result:
    """`fit`, once its arguments are read."""
    labels = read_labels(tokens.sequences)
    n = len(labels.states)
    if not 0 < n <= MAX_DENSE_STATES:
        raise ValueError(f"the labels name {n:,} states, but a CRF has 1 to {MAX_DENSE_STATES:,}")
    pairs, mean_squares = _choose_pairs(tokens, labels, selection)
    move_counts = _count_moves(tokens, labels).ravel()
    is_seen = (move_counts > 0) | selection.all_transitions
    moves = np.flatnonzero(is_seen & (move_counts >= selection.min_count))

    layout = Layout(pairs.row_starts, pairs.states, n, tokens.dense is not None)
    cells = np.concatenate([layout.cells, layout.n_cells - n * n + moves], dtype=np.int32)
    loss = Objective(layout, tokens.native, labels.codes, labels.sets, cells, threads)
    scale = np.concatenate(
        [_scale(pairs.values, mean_squares[pairs.features], l2), _scale(move_counts[moves], 1, l2)]
    )
    if rules.memory is None:  # As many steps as cost little beside one evaluation of the loss.
        affordable = loss.cycles / (25 * len(cells) + 1)
        rules = rules._replace(memory=int(np.clip(affordable, 8, 40)))
    with closing(Progress(progress)) as report:
        found = Search(loss, scale, l1, l2).run(rules, report)

    transitions = np.zeros((n, n))
    transitions.flat[moves] = found.parameters[len(pairs.values) :]
    weights = pairs._replace(values=found.parameters[: len(pairs.values)])
    model = _model_of(weights, transitions, tokens, labels)
    objective = found.history[-1] if found.history else found.loss
    history = read_only(np.array(found.history))
    return Result(model, -found.loss, objective, history, found.converged, len(history))


def _scale(squares: Floats, typical: Floats | float, l2: float) -> Floats:
    """From the sum of a feature's squares at a state, and a typical one of them.

    The curvature grows with that sum. But frequent features nearly repeat each other, and in the
    directions where they cancel only the penalty curves. A value between the two serves both.
    """
    least = 2 * l2 + typical
    curvature = least**0.55 * (least + squares) ** 0.45
    return 1 / np.sqrt(np.maximum(curvature, MOST_VALUE**-1))


def _choose_pairs(tokens: Tokens, labels: Labels, selection: Selection) -> tuple[Weights, Floats]:
    """The pairs of a feature and a state that get a weight, and each feature's mean square.

    A pair's value is the sum of the squares of the feature at that state, or an estimate.
    """
    n, n_features = len(labels.states), tokens.n_features
    if (selection.all_pairs or tokens.dense is not None) and n * n_features > MOST_WEIGHTS:
        raise ValueError(
            f"{n_features:,} features for each of {n:,} states are beyond the limit of "
            f"{MOST_WEIGHTS:,} weights"
        )
    is_named = labels.allowed.T.copy()
    is_named[:, -1] = False  # An unknown label names no state.
    rows = (np.flatnonzero(own.take(labels.codes)) for own in is_named)
    if tokens.dense is not None:
        totals = sum(np.einsum("tf,tf->f", x, x, dtype=np.float64) for x in tokens.dense)
        means = np.asarray(totals) / len(labels.codes)
        squares = np.outer(means, [len(own) for own in rows]).ravel()
        return weights_at(*np.divmod(np.arange(len(squares)), n), squares, n_features), means

    found, all_moments = [], tokens.native.tally(np.flatnonzero(labels.codes < 0))
    for state, own in enumerate(rows):
        moments = tokens.native.tally(own)
        all_moments += moments
        is_kept = (moments[:, 0] > 0) | selection.all_pairs
        if selection.min_count:
            is_kept &= moments[:, 1] >= selection.min_count
        kept = np.flatnonzero(is_kept)
        found.append((kept, np.full(len(kept), state), moments[kept, 2]))
    features, states, squares = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(features, kind="stable")
    means = all_moments[:, 2] / np.maximum(all_moments[:, 0], 1)
    return weights_at(features[order], states[order], squares[order], n_features), means


def _count_moves(tokens: Tokens, labels: Labels) -> Floats:
    """(N, N): how often the labels allow each move."""
    allowed = labels.allowed.astype(np.float64)
    codes = labels.codes.astype(np.int64) % len(allowed)
    keys = np.delete(codes[:-1] * len(allowed) + codes[1:], tokens.lengths.cumsum()[:-1] - 1)
    found, counts = np.unique(keys, return_counts=True)
    sources, targets = np.divmod(found, len(allowed))
    onward = np.zeros_like(allowed)
    np.add.at(onward, sources, counts[:, None] * allowed[targets])
    return allowed.T @ onward


def _model_of(weights: Weights, transitions: Floats, tokens: Tokens, labels: Labels) -> CRF:
    """Without the weights that are 0, nor, unless they are columns, features that have no other."""
    is_kept, names, n_features = weights.values != 0, tokens.names, tokens.n_features
    features: Array = weights.features[is_kept]
    if names is not None and tokens.dense is None:
        used, features = np.unique(features, return_inverse=True)
        names, n_features = [names[feature] for feature in used.tolist()], len(used)
    kept = weights_at(features, weights.states[is_kept], weights.values[is_kept], n_features)
    return CRF(kept._asdict(), transitions, states=labels.states, feature_names=names)

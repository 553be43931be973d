"""A linear-chain conditional random field."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from hmmc._native.crf import Layout, LogChain
from hmmc._native.engine import MAX_BEST_PATHS
from hmmc._native.features import MOST_VALUE, Vocabulary
from hmmc.arrays import Array, Floats, read_only, require, state_type, whole_number
from hmmc.crf.labels import read_labels
from hmmc.crf.tokens import Reader, Tokens
from hmmc.crf.weights import Weights, read_weights
from hmmc.errors import ImpreciseError
from hmmc.results import Path
from hmmc.saving.files import FilePath
from hmmc.saving.writing import dumps, save
from hmmc.value import Value

MOST_RETURNED = 2**31  # States, over all of `best_paths`.


class Feature(NamedTuple):
    """What one unit of a feature adds to the log score of a state."""

    name: Hashable
    state: Hashable
    weight: float


class CRF(Value):
    """P(states | features), in proportion to the exponential of the weights along the path.

    `hmmc.crf.fit` learns one. Every method takes one sequence of tokens, a list of sequences, or
    several joined end to end with `lengths` or `groups`, and answers in that form. A token's
    features are a dict, a list of strings, or a row of an array, table or sparse matrix. Features
    that the model does not know are ignored.

    Args:
        weights: (F, N), an array or a sparse matrix: the weight of each feature for each state.
        transitions: (N, N) log weights, with row = from. -inf forbids a move.
        states: The N names of the states. By default, their numbers.
        feature_names: The F names, which dicts and lists of strings need. A tuple is a path into
            a dict: `("word", "the")` is 1 for the token `{"word": "the"}`.
    """

    transitions: Floats
    states: tuple[Hashable, ...]
    feature_names: tuple[Hashable, ...] | None
    n_states: int
    n_features: int
    _weights: Weights
    _reader: Reader

    def __init__(
        self,
        weights: Any,
        transitions: Any,
        *,
        states: Iterable[Hashable] | None = None,
        feature_names: Iterable[Hashable] | None = None,
    ) -> None:
        moves = _read_transitions(transitions)
        pairs = read_weights(weights, len(moves))
        listed = range(len(moves)) if states is None else states
        names = tuple(state.item() if isinstance(state, np.generic) else state for state in listed)
        if not len(set(names)) == len(names) == len(moves):
            raise ValueError(f"states must be {len(moves)} different names, not {names!r:.200}")
        vocabulary = None if feature_names is None else Vocabulary(feature_names)
        if vocabulary is not None and len(vocabulary.names) != pairs.n_features:
            raise ValueError(
                f"there are {len(vocabulary.names)} feature_names, "
                f"but weights has {pairs.n_features} rows"
            )
        self._set(
            transitions=moves,
            states=names,
            feature_names=None if vocabulary is None else tuple(vocabulary.names),
            n_states=len(moves),
            n_features=pairs.n_features,
            _weights=pairs,
            _reader=Reader(pairs.n_features, vocabulary),
        )

    def _arguments(self) -> dict[str, Any]:
        return {
            "states": self.states,
            "transitions": self.transitions,
            "feature_names": self.feature_names,
            "weights": self._weights._asdict(),
        }

    def __repr__(self) -> str:
        sizes = f"{self.n_features:,} features, {len(self._weights.values):,} weights"
        return f"<CRF: {self.n_states} states, {sizes}>"

    @property
    def weights(self) -> Any:
        """(F, N), as a SciPy `csr_array`."""
        shape = (self.n_features, self.n_states)
        return sparse.csr_array(self._weights[::-1], shape=shape, copy=True)

    def strongest_features(self, k: int = 10, *, state: Hashable = None) -> list[Feature]:
        """The `k` weights that are furthest from 0, of all states or of one, strongest first."""
        pairs = self._weights
        places = np.arange(len(pairs.values))
        if state is not None:
            if state not in self.states:
                raise ValueError(f"{state!r} is not among the states {list(self.states)}")
            places = places[pairs.states == self.states.index(state)]
        order = np.argsort(-np.abs(pairs.values[places]), kind="stable")
        places = places[order[: whole_number("k", k, 0)]]
        names = self.feature_names or range(self.n_features)
        columns = (part[places].tolist() for part in (pairs.features, pairs.states, pairs.values))
        return [
            Feature(names[f], self.states[s], value) for f, s, value in zip(*columns, strict=True)
        ]

    def save(self, path: FilePath) -> None:
        """Writes JSON, from which `hmmc.load` gives the same bits. A failure keeps the old file."""
        save(self, path)

    def dumps(self) -> str:
        """The text that `save` writes, for `hmmc.loads`."""
        return dumps(self)

    def viterbi(
        self, features: Any, *, lengths: Any = None, groups: Any = None, threads: int | None = None
    ) -> Path:
        """The likeliest labels. The path's `log_prob` is log P(path | features)."""
        return self.best_paths(features, 1, lengths=lengths, groups=groups, threads=threads)[0]

    def best_paths(
        self,
        features: Any,
        k: int,
        *,
        lengths: Any = None,
        groups: Any = None,
        threads: int | None = None,
    ) -> list[Path]:
        """The `k` likeliest paths, best first, or all if there are fewer.

        For many sequences, each `Path` holds every sequence's path of that rank. A sequence that
        has run out of paths has `log_prob` -inf there, and states of -1.
        """
        k = whole_number("k", k, 1)
        tokens = self._reader.read(features, lengths, groups)
        scores = self._scores(tokens)
        if k > 1:
            k = min(k, self.n_states ** min(int(tokens.lengths.max(initial=0)), 64))
            whole_number("k", k, 1, min(MAX_BEST_PATHS, MOST_RETURNED // max(len(scores), 1)))
        states = np.empty((k, len(scores)), np.int32)
        log_probs = self._chain.run(scores, tokens.lengths, threads, states=states)
        log_probs -= self._chain.run(scores, tokens.lengths, threads)
        np.minimum(log_probs, 0, out=log_probs)
        if k > 1:  # Paths that tie may differ in their last digits, in either direction.
            log_probs = np.minimum.accumulate(log_probs)
            states[np.repeat(log_probs == -np.inf, tokens.lengths, axis=1)] = -1
        short = states.astype(state_type(self.n_states))
        observed = np.zeros(len(scores), np.uint8), None  # No token is missing.
        return [
            Path(
                short[rank],
                _by_sequence(log_probs[rank], tokens, -np.inf if rank else 0.0),
                self.states,
                tokens.sequences,
                observed,
            )
            for rank in range(k)
            if not rank or log_probs[rank].max() > -np.inf
        ]

    def posterior(
        self, features: Any, *, lengths: Any = None, groups: Any = None, threads: int | None = None
    ) -> Any:
        """(T, N): P(state at t | the sequence's features)."""
        tokens = self._reader.read(features, lengths, groups)
        return tokens.sequences.indexed(self._posterior(tokens, threads), self.states)

    def log_likelihood(
        self,
        features: Any,
        labels: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        threads: int | None = None,
    ) -> Any:
        """log P(labels | features), or an array with one for each sequence.

        A label may be a set of states, or None for any: the paths that agree are summed.
        """
        tokens = self._reader.read(features, lengths, groups, labels)
        codes, sets, _ = read_labels(tokens.sequences, self.states)
        scores = self._scores(tokens)
        losses = self._chain.run(scores, tokens.lengths, threads, labels=codes, label_sets=sets)
        return _by_sequence(np.minimum(0 - losses[0], 0), tokens, 0.0)

    def _posterior(self, tokens: Tokens, threads: int | None) -> Floats:
        scores = self._scores(tokens)
        probs = np.empty_like(scores)
        self._chain.run(scores, tokens.lengths, threads, probs=probs)
        if np.isnan(probs[:, 0]).any():
            raise ImpreciseError("the weights are so large that a double cannot tell paths apart")
        return probs

    def _best_states(self, tokens: Tokens, threads: int | None) -> Array:
        scores = self._scores(tokens)
        states = np.empty((1, len(scores)), np.int32)
        self._chain.run(scores, tokens.lengths, threads, states=states)
        return states[0]

    def _scores(self, tokens: Tokens) -> Floats:
        layout, table = self._sparse_table if tokens.dense is None else self._dense_table
        return layout.scores(table, tokens.native)

    @cached_property
    def _chain(self) -> LogChain:
        return LogChain(self.transitions)

    @cached_property
    def _sparse_table(self) -> tuple[Layout, Floats]:
        return self._table(False)

    @cached_property
    def _dense_table(self) -> tuple[Layout, Floats]:
        return self._table(True)

    def _table(self, all_rows: bool) -> tuple[Layout, Floats]:
        layout = Layout(self._weights.row_starts, self._weights.states, self.n_states, all_rows)
        table = np.zeros(layout.n_cells)
        table[layout.cells] = self._weights.values
        return layout, table


def _read_transitions(given: Any) -> Floats:
    moves = np.array(given, np.float64, order="C")
    if moves.ndim != 2 or not 0 < len(moves) == moves.shape[1]:
        raise ValueError(f"transitions has shape {moves.shape}, but must be a square matrix")
    is_usable = (np.abs(moves) <= MOST_VALUE) | (moves == -np.inf)
    require("transitions", moves, is_usable, f"must be -inf, or within {MOST_VALUE:g} of 0")
    if (is_closed := (moves == -np.inf).all(axis=1)).any():
        raise ValueError(f"transitions row {is_closed.argmax()} forbids every move: allow one")
    return read_only(moves)


def _by_sequence(values: Floats, tokens: Tokens, for_empty: float) -> Any:
    lengths = tokens.sequences.lengths
    if lengths is None:
        return float(values[0]) if len(values) else for_empty
    each = np.full(len(lengths), for_empty)
    each[lengths > 0] = values
    return each

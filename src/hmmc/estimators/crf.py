"""A conditional random field with the interface of sklearn-crfsuite."""

import pickle
import sys
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hmmc._native.features import MOST_VALUE
from hmmc.arrays import Array, object_array, one_of, real_number, whole_number
from hmmc.crf import model
from hmmc.crf.lbfgs import Rules
from hmmc.crf.tokens import Reader, Tokens
from hmmc.crf.training import Selection, train
from hmmc.estimators.metrics import flat_accuracy_score

LINE_SEARCHES = (None, "MoreThuente", "Backtracking", "StrongBacktracking")


class CRF(BaseEstimator):  # type: ignore[misc]
    """sklearn-crfsuite's estimator, for `algorithm="lbfgs"`. None stands for its default.

    `X` is a list of sequences of tokens, in any form that `hmmc.CRF` takes, and `y` a list of
    sequences of labels.

    Args:
        algorithm: Only "lbfgs".
        min_freq: `min_count` of `hmmc.crf.fit` (0).
        all_possible_states: Its `all_pairs` (False).
        all_possible_transitions: Its `all_transitions` (False).
        c1: Its `l1` (0).
        c2: Its `l2` (1).
        max_iterations: The most iterations (no limit).
        num_memories: The steps that L-BFGS remembers (8 to 40, by the size of the problem).
        epsilon: It stops where the gradient is this small beside the weights (1e-5).
        period: It also stops once so many iterations (10) ...
        delta: ... lower the objective by less than this share of it (1e-5).
        linesearch: Accepted, and without effect: the line search is hmmc's own.
        max_linesearch: Likewise.
        verbose: Whether to show a progress bar.
        threads: The most threads to use. Results are the same for any number.

    Attributes:
        model_: The fitted `hmmc.CRF`, which has `save`, `best_paths` and more.
        result_: The `hmmc.crf.Result` of the fit.
        classes_: The labels, as a sorted list.
        dev_score_: The accuracy on `X_dev`, if that was given.
    """

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        *,
        verbose: bool = False,
        threads: int | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.num_memories = num_memories
        self.epsilon = epsilon
        self.period = period
        self.delta = delta
        self.linesearch = linesearch
        self.max_linesearch = max_linesearch
        self.verbose = verbose
        self.threads = threads

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Learns the weights. `X_dev` and `y_dev` are only scored, as `dev_score_`."""
        if (X_dev is None) != (y_dev is None):
            raise ValueError("pass both X_dev and y_dev, or neither")
        one_of("algorithm", self.algorithm, (None, "lbfgs"))
        one_of("linesearch", self.linesearch, LINE_SEARCHES)
        usual = Rules(sys.maxsize, 1e-5)
        rules = Rules(
            self._whole("max_iterations", usual.max_iter, 0),
            self._real("delta", usual.tol),
            self._whole("period", usual.period, 0),
            self._real("epsilon", usual.gradient_tol),
            None if self.num_memories is None else self._whole("num_memories", 0, 1),
        )
        selection = Selection(
            bool(self.all_possible_states),
            bool(self.all_possible_transitions),
            self._real("min_freq", 0),
        )
        l1, l2 = self._real("c1", 0), self._real("c2", 1)
        tokens = Reader().read_many(X, y)
        self.result_ = train(tokens, l1, l2, selection, rules, self.threads, bool(self.verbose))
        self.model_ = self.result_.model
        self.classes_ = list(self.model_.states)
        self.dev_score_ = None if X_dev is None else self.score(X_dev, y_dev)
        return self

    def predict(self, X: Any) -> Array:
        """The likeliest labels: an array of objects, with a list for each sequence."""
        return object_array(self._predict(X))

    def predict_single(self, xseq: Any) -> list[Hashable]:
        """The likeliest labels of one sequence."""
        return self._labels(self._fitted()._reader.read_one(xseq))

    def predict_marginals(self, X: Any) -> Array:
        """For each sequence, a list with a dict of each label's probability for each token."""
        fitted = self._fitted()
        tokens = fitted._reader.read_many(X)
        rows = fitted._posterior(tokens, self.threads).tolist()
        probs = [dict(zip(fitted.states, row, strict=True)) for row in rows]
        return object_array(tokens.split(probs))

    def predict_marginals_single(self, xseq: Any) -> list[dict[Hashable, float]]:
        """`predict_marginals` for one sequence."""
        return self.predict_marginals([xseq])[0]

    def score(self, X: Any, y: Any) -> float:
        """The share of tokens that get the right label."""
        return flat_accuracy_score(y, self._predict(X))

    @property
    def attributes_(self) -> list[Hashable]:
        """The features that have a weight. The parts of a name are joined by colons."""
        fitted, joined = self._fitted(), dict[Hashable, None]()
        for name in fitted.feature_names or range(fitted.n_features):
            text = ":".join(map(str, name)) if isinstance(name, tuple) else name
            # Two features may read alike, such as ("a", "b") and "a:b". Each keeps its own entry.
            joined[text if text not in joined else name if name != text else (name,)] = None
        return list(joined)

    @property
    def num_attributes_(self) -> int:
        """The length of `attributes_`."""
        return self._fitted().n_features

    @property
    def state_features_(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weights that are not 0, by attribute and label."""
        names, fitted = self.attributes_, self._fitted()
        weights = fitted._weights
        columns = (part.tolist() for part in (weights.features, weights.states, weights.values))
        return {(names[f], fitted.states[s]): value for f, s, value in zip(*columns, strict=True)}

    @property
    def transition_features_(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weights of moves that are not 0, by the labels from and to."""
        states, moves = self._fitted().states, self._fitted().transitions
        return {(states[i], states[j]): float(moves[i, j]) for i, j in np.argwhere(moves)}

    @property
    def size_(self) -> int:
        """The bytes of the model when it is pickled."""
        return len(pickle.dumps(self._fitted()))

    def _predict(self, X: Any) -> list[list[Hashable]]:
        tokens = self._fitted()._reader.read_many(X)
        return tokens.split(self._labels(tokens))

    def _labels(self, tokens: Tokens) -> list[Hashable]:
        names = self.model_.states
        return [names[state] for state in self.model_._best_states(tokens, self.threads).tolist()]

    def _fitted(self) -> model.CRF:
        if not hasattr(self, "model_"):
            raise NotFittedError("this CRF is not fitted yet: call fit first")
        return self.model_

    def _real(self, name: str, default: float) -> float:
        value = getattr(self, name)
        return default if value is None else real_number(name, value, MOST_VALUE)

    def _whole(self, name: str, default: int, least: int) -> int:
        value = getattr(self, name)
        return default if value is None else whole_number(name, value, least)

"""Whole sequences to classes."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hmmc.arrays import Array, Floats, probability_rows, require_shape
from hmmc.data import Sequences
from hmmc.emissions import Categorical
from hmmc.estimators.arguments import sequences_of
from hmmc.estimators.base import BaseHMM
from hmmc.estimators.discrete import CategoricalHMM
from hmmc.estimators.gaussian import GaussianHMM


class HMMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fits one model to each class, and classifies whole sequences by Bayes' rule.

    `X` is a list of arrays, a 3-D array, or one array with `lengths=`. `y` has a class for each
    sequence.

    Args:
        estimator: Copied for each class, with any attributes that are set on it, such as a
            left-to-right `transmat_`. By default `GaussianHMM(2)`.
        class_prior: The probability of each of `classes_`. By default its share of the sequences.

    Attributes:
        classes_: The classes, sorted.
        estimators_: The fitted model of each.
        class_prior_: The probability of each.
    """

    def __init__(self, estimator: BaseHMM | None = None, class_prior: Any = None) -> None:
        self.estimator, self.class_prior = estimator, class_prior

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        """Fits each class's model to its own sequences."""
        base = GaussianHMM(2) if self.estimator is None else deepcopy(self.estimator)
        if not isinstance(base, BaseHMM):
            raise TypeError(f"estimator must be one of hmmc.estimators, not {type(base)}")
        sequences, labels = sequences_of(X, lengths), np.asarray(y)
        sizes = np.diff(sequences.bounds)
        reason = "for a class a sequence. Pass a list of arrays, or lengths="
        require_shape("y", labels, sizes.shape, reason)
        check_classification_targets(labels)
        classes, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        prior = counts / len(labels)
        if self.class_prior is not None:
            prior = probability_rows("class_prior", self.class_prior, 1)
            require_shape("class_prior", prior, classes.shape, "to match the classes")
        is_learned = "e" in base.init_params or not hasattr(base, "emissionprob_")
        if isinstance(base, CategoricalHMM) and base._n_features is None and is_learned:
            base.n_features = Categorical()._bound(sequences.table).probs.shape[1]

        estimators, owners = [], numbers.repeat(sizes)
        for number, name in enumerate(classes.tolist()):
            own = Sequences(sequences.table.rows(np.flatnonzero(owners == number)))
            own.lengths, own.features = sizes[numbers == number], sequences.features
            try:
                estimators.append(deepcopy(base).fit(own))
            except ValueError as error:
                error.add_note(f"This is among the sequences of class {name!r}.")
                raise
        self.classes_, self.class_prior_, self.estimators_ = classes, prior, estimators
        self.n_features_in_ = sequences.table.n_features
        return self

    def predict_log_proba(self, X: Any, lengths: Any = None) -> Floats:
        """The log probability of each class (columns) for each sequence (rows)."""
        check_is_fitted(self)
        names = getattr(self.estimators_[0], "feature_names_in_", None)
        sequences = sequences_of(X, lengths, features=None if names is None else tuple(names))
        each = (own._read(sequences, None) for own in self.estimators_)
        scores = [model.log_likelihood(rows) for model, rows in each]
        with np.errstate(divide="ignore"):
            joint = np.column_stack(scores) + np.log(self.class_prior_)
        if (is_impossible := np.isneginf(joint).all(axis=1)).any():
            raise ValueError(f"sequence {is_impossible.argmax()} is impossible in every class")
        return log_softmax(joint, axis=1)

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """The probability of each class (columns) for each sequence (rows)."""
        return np.exp(self.predict_log_proba(X, lengths))

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """Each sequence's likeliest class."""
        best = self.predict_log_proba(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None, lengths: Any = None) -> float:
        """The share of sequences that are classified rightly."""
        return float(accuracy_score(y, self.predict(X, lengths), sample_weight=sample_weight))

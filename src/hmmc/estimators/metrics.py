"""Scores for predicted sequences of labels, under the names that sklearn-crfsuite gives them.

Each `flat_` function joins the sequences, and passes its keywords on to scikit-learn's.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from sklearn import metrics

type Labels = Sequence[Sequence[Any]]


def _joined(y_true: Labels, y_pred: Labels) -> tuple[list[Any], list[Any]]:
    if list(map(len, y_true)) != list(map(len, y_pred)):
        raise ValueError("y_true and y_pred must have sequences of the same lengths")
    return list(chain.from_iterable(y_true)), list(chain.from_iterable(y_pred))


def flat_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of tokens with the right label."""
    return metrics.accuracy_score(*_joined(y_true, y_pred))


def flat_precision_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    """Precision over tokens."""
    return metrics.precision_score(*_joined(y_true, y_pred), **options)


def flat_recall_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    """Recall over tokens."""
    return metrics.recall_score(*_joined(y_true, y_pred), **options)


def flat_f1_score(y_true: Labels, y_pred: Labels, **options: Any) -> Any:
    """The F1 score over tokens."""
    return metrics.f1_score(*_joined(y_true, y_pred), **options)


def flat_fbeta_score(y_true: Labels, y_pred: Labels, beta: float, **options: Any) -> Any:
    """The F-beta score over tokens."""
    return metrics.fbeta_score(*_joined(y_true, y_pred), beta=beta, **options)


def flat_classification_report(
    y_true: Labels, y_pred: Labels, labels: Sequence[Any] | None = None, **options: Any
) -> Any:
    """A table of each label's precision, recall and F1 score."""
    return metrics.classification_report(*_joined(y_true, y_pred), labels=labels, **options)


def sequence_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of sequences in which every label is right."""
    right = sum(list(true) == list(found) for true, found in zip(y_true, y_pred, strict=True))
    return right / max(len(y_true), 1)

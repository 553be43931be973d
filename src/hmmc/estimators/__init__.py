"""scikit-learn estimators with the interface of hmmlearn 0.3. They need the `sklearn` extra."""

from hmmc.estimators.classifier import HMMClassifier
from hmmc.estimators.conversion import from_hmmlearn
from hmmc.estimators.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from hmmc.estimators.gaussian import GMMHMM, GaussianHMM
from hmmc.estimators.monitor import ConvergenceMonitor

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "HMMClassifier",
    "MultinomialHMM",
    "PoissonHMM",
    "from_hmmlearn",
]

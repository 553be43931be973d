"""scikit-learn estimators with the interfaces of hmmlearn and sklearn-crfsuite. Needs `sklearn`."""

from hmmc.estimators import metrics as metrics
from hmmc.estimators import scorers as scorers
from hmmc.estimators.classifier import HMMClassifier
from hmmc.estimators.conversion import from_hmmlearn
from hmmc.estimators.crf import CRF
from hmmc.estimators.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from hmmc.estimators.gaussian import GMMHMM, GaussianHMM
from hmmc.estimators.monitor import ConvergenceMonitor

__all__ = [
    "CRF",
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "HMMClassifier",
    "MultinomialHMM",
    "PoissonHMM",
    "from_hmmlearn",
]

"""The kinds of model. Each lowers itself to a `Chain`, and inherits the methods of `Model`."""

from hmmc.models.durations import NegativeBinomialDurations, PoissonDurations
from hmmc.models.higher_order import HigherOrderHMM
from hmmc.models.hsmm import HSMM
from hmmc.models.mixture import Mixture
from hmmc.models.visible import MarkovChain

__all__ = [
    "HSMM",
    "HigherOrderHMM",
    "MarkovChain",
    "Mixture",
    "NegativeBinomialDurations",
    "PoissonDurations",
]

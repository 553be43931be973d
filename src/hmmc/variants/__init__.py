"""Models whose hidden chain is not a plain first-order one. Each lowers itself to a `Chain`."""

from hmmc.variants.durations import NegativeBinomialDurations, PoissonDurations
from hmmc.variants.higher_order import HigherOrderHMM
from hmmc.variants.hsmm import HSMM
from hmmc.variants.mixture import Mixture
from hmmc.variants.visible import MarkovChain

__all__ = [
    "HSMM",
    "HigherOrderHMM",
    "MarkovChain",
    "Mixture",
    "NegativeBinomialDurations",
    "PoissonDurations",
]

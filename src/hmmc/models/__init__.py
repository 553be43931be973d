"""The kinds of model. Each is a start, transitions and emissions, with the methods of `Model`."""

from hmmc.models.higher_order import HigherOrderHMM
from hmmc.models.hmm import HMM
from hmmc.models.hsmm import HSMM
from hmmc.models.mixture import Mixture
from hmmc.models.visible import MarkovChain

__all__ = ["HMM", "HSMM", "HigherOrderHMM", "MarkovChain", "Mixture"]

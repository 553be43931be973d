"""Inference on a stream, an observation at a time. One class a file, over `base.Online`."""

from hmmc.online.bank import FilterBank
from hmmc.online.filter import OnlineFilter
from hmmc.online.smoother import FixedLagSmoother
from hmmc.online.viterbi import OnlineViterbi

__all__ = ["FilterBank", "FixedLagSmoother", "OnlineFilter", "OnlineViterbi"]

"""How the hidden state moves: the kinds of transitions, and the joint states that they lower to."""

from hmmc.transitions.base import Transitions
from hmmc.transitions.durations import NegativeBinomialDurations, PoissonDurations
from hmmc.transitions.jump import JumpTransitions
from hmmc.transitions.logit import LogitTransitions
from hmmc.transitions.moves import Moves
from hmmc.transitions.rates import RateTransitions
from hmmc.transitions.steps import ReorderedTransitions, StepTransitions
from hmmc.transitions.topologies import banded, left_to_right

__all__ = [
    "JumpTransitions",
    "LogitTransitions",
    "Moves",
    "NegativeBinomialDurations",
    "PoissonDurations",
    "RateTransitions",
    "ReorderedTransitions",
    "StepTransitions",
    "Transitions",
    "banded",
    "left_to_right",
]

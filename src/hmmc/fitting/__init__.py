"""Fitting. Three things vary independently.

A `Candidate` is one setting of the parameters of any model, with its M-step. A `Source` is where
the E-step's additive counts come from. `EM` and `best_run` improve candidates on a source, and know
nothing else of either.
"""

from hmmc.fitting.batches import Batch, Batches
from hmmc.fitting.fitting import fit
from hmmc.fitting.maximizing import maximize
from hmmc.fitting.result import FitResult
from hmmc.fitting.selection import Selection, select_states
from hmmc.fitting.stepwise import StepwiseEM
from hmmc.fitting.uncertainty import ParameterCovariance
from hmmc.fitting.visible import fit_chain

__all__ = [
    "Batch",
    "Batches",
    "FitResult",
    "ParameterCovariance",
    "Selection",
    "StepwiseEM",
    "fit",
    "fit_chain",
    "maximize",
    "select_states",
]

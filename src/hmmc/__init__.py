"""Fast, exact hidden Markov models."""

from typing import TYPE_CHECKING, Any

from hmmc._native import core as _core
from hmmc.alignment import Alignment, align
from hmmc.emissions import (
    Bernoulli,
    Beta,
    Categorical,
    ContextCategorical,
    Emissions,
    Exponential,
    Gamma,
    Gaussian,
    GaussianMixture,
    Independent,
    LogNormal,
    LogScores,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
)
from hmmc.errors import ImpossibleSequenceError
from hmmc.hmm import HMM
from hmmc.logit import LogitTransitions
from hmmc.online import FilterBank, FixedLagSmoother, OnlineFilter, OnlineViterbi
from hmmc.prediction import Forecast
from hmmc.results import ExpectedCounts, Path, Segments
from hmmc.saving.reading import load
from hmmc.transitions import banded, left_to_right
from hmmc.variants import (
    HSMM,
    HigherOrderHMM,
    MarkovChain,
    Mixture,
    NegativeBinomialDurations,
    PoissonDurations,
)

if TYPE_CHECKING:
    from hmmc.learning import (
        Batch,
        Batches,
        FitResult,
        Selection,
        StepwiseEM,
        fit,
        fit_chain,
        select_states,
    )

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "HSMM",
    "Alignment",
    "Batch",
    "Batches",
    "Bernoulli",
    "Beta",
    "Categorical",
    "ContextCategorical",
    "Emissions",
    "ExpectedCounts",
    "Exponential",
    "FilterBank",
    "FitResult",
    "FixedLagSmoother",
    "Forecast",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "HigherOrderHMM",
    "ImpossibleSequenceError",
    "Independent",
    "LogNormal",
    "LogScores",
    "LogitTransitions",
    "MarkovChain",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "NegativeBinomialDurations",
    "OnlineFilter",
    "OnlineViterbi",
    "Path",
    "Poisson",
    "PoissonDurations",
    "Regression",
    "Segments",
    "Selection",
    "StepwiseEM",
    "StudentT",
    "VonMises",
    "align",
    "banded",
    "fit",
    "fit_chain",
    "info",
    "left_to_right",
    "load",
    "select_states",
]

_IMPORTED_ON_USE = ("bayes", "estimators", "dask", "plot", "profile", "reference")


def info() -> dict[str, Any]:
    """The `version`, the instruction set in use (`isa`), and the `available_isas`."""
    isas = list(_core.AVAILABLE_ISAS)
    return {"version": __version__, "isa": _core.current_isa(), "available_isas": isas}


def __getattr__(name: str) -> Any:
    """Imports fitting and the optional parts on use, so that a program that filters starts fast."""
    from importlib import import_module

    if name in _IMPORTED_ON_USE:
        return import_module(f"hmmc.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'hmmc' has no attribute {name!r}")
    globals()[name] = getattr(import_module("hmmc.learning"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

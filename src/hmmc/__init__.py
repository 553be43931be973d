"""Fast, exact hidden Markov models."""

from importlib import import_module
from typing import Any

from hmmc._native import host as _host
from hmmc.alignment import Alignment, align
from hmmc.emissions import (
    GLM,
    Bernoulli,
    Beta,
    Binomial,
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
    MultivariateT,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    Tied,
    VectorRegression,
    VonMises,
    Weibull,
    WrappedCauchy,
)
from hmmc.errors import ImpossibleSequenceError
from hmmc.inference.forecasts import Forecast
from hmmc.models import HMM, HSMM, HigherOrderHMM, MarkovChain, Mixture
from hmmc.online import FilterBank, FixedLagSmoother, OnlineFilter, OnlineViterbi
from hmmc.results import ExpectedCounts, Path, Segments
from hmmc.saving import migration as _migration
from hmmc.saving.reading import load, loads
from hmmc.transitions import (
    JumpTransitions,
    LogitTransitions,
    NegativeBinomialDurations,
    PoissonDurations,
    RateTransitions,
    ReorderedTransitions,
    StepTransitions,
    Transitions,
    banded,
    left_to_right,
)

# Fitting loads on first use, so that a program that filters starts fast.
lazy from hmmc.crf import CRF
lazy from hmmc.fitting import (
    Batch,
    Batches,
    FitResult,
    ParameterCovariance,
    Selection,
    StepwiseEM,
    fit,
    fit_chain,
    maximize,
    select_states,
)
lazy from hmmc.kalman import LinearGaussian

__version__ = "0.1.0"

__all__ = [
    "CRF",
    "GLM",
    "HMM",
    "HSMM",
    "Alignment",
    "Batch",
    "Batches",
    "Bernoulli",
    "Beta",
    "Binomial",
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
    "JumpTransitions",
    "LinearGaussian",
    "LogNormal",
    "LogScores",
    "LogitTransitions",
    "MarkovChain",
    "Mixture",
    "Multinomial",
    "MultivariateT",
    "NegativeBinomial",
    "NegativeBinomialDurations",
    "OnlineFilter",
    "OnlineViterbi",
    "ParameterCovariance",
    "Path",
    "Poisson",
    "PoissonDurations",
    "RateTransitions",
    "Regression",
    "ReorderedTransitions",
    "Segments",
    "Selection",
    "StepTransitions",
    "StepwiseEM",
    "StudentT",
    "Tied",
    "Transitions",
    "VectorRegression",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
    "align",
    "banded",
    "fit",
    "fit_chain",
    "info",
    "left_to_right",
    "load",
    "loads",
    "maximize",
    "select_states",
]

_migration.install()

_OPTIONAL_PARTS = (
    "bayes",
    "crf",
    "dask",
    "estimators",
    "kalman",
    "jax",
    "lattice",
    "plot",
    "profile",
    "reference",
    "torch",
)


def info() -> dict[str, Any]:
    """The `version`, the instruction set in use (`isa`), and the `available_isas`."""
    isas = list(_host.AVAILABLE_ISAS)
    return {"version": __version__, "isa": _host.current_isa(), "available_isas": isas}


def __getattr__(name: str) -> Any:
    """Imports an optional part on use. A lazy import would fail `help(hmmc)` without its extra."""
    if name in _OPTIONAL_PARTS:
        return import_module(f"hmmc.{name}")
    raise AttributeError(f"module 'hmmc' has no attribute {name!r}")

"""What a fit gives back."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from hmmc.arrays import Floats, read_only, real_number
from hmmc.display.notebook import fit_html
from hmmc.display.tables import MOST_SHOWN
from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.em import EM, Source
from hmmc.fitting.summary import describe, describe_parameters
from hmmc.fitting.uncertainty import ParameterCovariance, Uncertainty, entry_names

MOST_SUMMARISED, MOST_WORK = 300, 1e8  # Parameters, and those times steps, for errors by default.
KEPT = ("_is_built", "_derived_errors", "_estimates")  # In a pickle, for its summary.
DERIVED: dict[str, Callable[[Any], Floats]] = {
    "mean stay": lambda model: _mean_stays(model),
    "stationary": lambda model: model.stationary(),
}


class FitResult:
    """A fitted model, and how it was reached.

    It refers to the data, for the standard errors; a pickled copy leaves the data behind.

    Attributes:
        model: The fitted model.
        log_likelihood: Of that model on the observations, with weights, without labels or priors.
        max_log_likelihood: What the fit reached: with labels, and before it gave a share to the
            starts and moves that it never saw. `aic` and `bic` use it.
        history: The winning start's objective after each iteration. It never falls.
        converged: Whether the objective had reached a maximum.
        n_iter: The length of `history`.
        n_steps: The steps that have an observation, weighted: the sample size in `bic`.
    """

    _source: Source[Any] | None = None
    _is_built = False  # Whether its parameters are the user's own, from `maximize`.

    def __init__(self, run: EM[Any], fitted: Parameters, maximum: Parameters | None = None) -> None:
        """`fitted` is what to report, and `maximum` the run's top with states in that order."""
        source, point = run.source, run.point
        self.model = fitted.model()
        is_known = source.is_marginal and fitted is point.candidate
        self.log_likelihood = point.log_likelihood if is_known else source.log_likelihood(fitted)
        self.max_log_likelihood = point.log_likelihood if source.is_smooth else self.log_likelihood
        self.history: Floats = read_only(np.array(run.history, dtype=np.float64))
        self.converged = bool(run.converged)
        self.n_iter = len(run.history)
        self.n_steps = source.n_observed
        self._best, self._maximum, self._source = fitted, maximum or fitted, source
        self._is_built = hasattr(fitted, "recipe")

    @cached_property
    def _parts(self) -> dict[str, Any]:
        return shaped_parts(self._best)

    @cached_property
    def _n_free(self) -> int | None:
        return count_free(self._best)

    @property
    def n_parameters(self) -> int:
        """The free parameters: not those fixed, structurally 0, tied or implied by a sum."""
        if self._n_free is None:
            name = type(self.model.emissions).__name__
            raise TypeError(f"{name} must declare constraints for its parameters to be counted")
        return self._n_free

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.max_log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return log(self.n_steps or 1) * self.n_parameters - 2 * self.max_log_likelihood

    @property
    def parameters(self) -> dict[str, Any]:
        """The estimates by name: the parts of the model, or for `maximize` your own."""
        return dict(self._parts)

    def standard_errors(self) -> dict[str, Any]:
        """From the observed information: keyed like `parameters`, each in the shape of its part.

        NaN on a boundary, 0 if fixed, and infinite for what the data does not determine. It takes
        about two passes over the data for each parameter, which `covariance` and `interval` share.

        Raises:
            ValueError: The fit has not converged, or has over 2,000 parameters.
        """
        return deepcopy(self._errors)

    def covariance(self) -> ParameterCovariance:
        """Of the free parameters: a `matrix`, and their `names`. See `standard_errors`."""
        return self._uncertainty.covariance()

    def interval(self, function: Callable[[Any], Any], level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for any function of the model, such as `lambda m: m.stationary()`.

        Returns:
            `(low, high)`, each in the shape of the function's result, entry by entry. They are
            values that the function takes, so they respect its bounds; or they are infinite, for
            what the data does not determine.
        """
        if not callable(function):
            raise TypeError(f"interval takes a function of the model, not {function!r}")
        if not 0 < real_number("level", level, 1) < 1:
            raise ValueError(f"level must be above 0 and below 1, not {level}")
        low, high = self._uncertainty.interval(function, level)
        return (low, high) if low.ndim else (float(low), float(high))

    def undetermined(self) -> list[str]:
        """The entries that the data does not determine, as with collinear or separating inputs."""
        errors = self._uncertainty.standard_errors().items()
        places = {name: np.flatnonzero(np.isinf(own)).tolist() for name, own in errors}
        return [
            own for k in places if places[k] for own in entry_names(self._maximum, k, places[k])
        ]

    @cached_property
    def _uncertainty(self) -> Uncertainty[Any]:
        if self._source is None:
            raise ValueError("this result was pickled without its data: fit again from its model")
        if not self._source.is_smooth:
            raise ValueError('standard errors need a maximum of the likelihood: use method="em"')
        if not self.converged:
            raise ValueError("standard errors need a fit that converged: raise max_iter")
        return Uncertainty(self._maximum, self._source, self.n_parameters)

    @cached_property
    def _errors(self) -> dict[str, Any]:
        errors = self._uncertainty.standard_errors()
        return {name: self._maximum.shaped(name, value) for name, value in errors.items()}

    @cached_property
    def _derived_errors(self) -> dict[str, Floats]:
        if self._source is None:
            return {}
        return {k: self._uncertainty.errors_of(DERIVED[k]) for k in _derived(self.model)}

    @cached_property
    def _estimates(self) -> dict[str, Any]:
        """The maximum, which the standard errors are of: its start has not been opened."""
        return self._parts if self._source is None else shaped_parts(self._maximum)

    def _tables(self, errors: bool | None) -> str:
        if errors is None:
            has_data = self._source is not None and self._source.is_smooth and self.converged
            size = np.inf if self._n_free is None else self._n_free
            is_quick = size <= MOST_SUMMARISED and size * self.n_steps < MOST_WORK
            errors = "_errors" in vars(self) or bool(has_data and is_quick)
        spreads, others = (self._errors, self._derived_errors) if errors else ({}, {})
        derived = {k: (value, others.get(k)) for k, value in _derived(self.model).items()}
        text = (describe_parameters if self._is_built else describe)(
            self.model, self._estimates if errors else self._parts, spreads, derived
        )
        return text + "\n\nStandard errors are in brackets." * bool(errors)

    def summary(self, errors: bool | None = None) -> str:
        """The fit as text: its estimates, each state's mean stay, and the stationary distribution.

        Args:
            errors: Whether to give standard errors. By default it does, unless they would take
                long or the fit has none.
        """
        emissions = getattr(self.model, "emissions", None)
        family = (
            ""
            if emissions is None or hasattr(emissions, "shape")
            else f" {type(emissions).__name__}"
        )
        lines = [
            f"{type(self.model).__name__} with {self.model.n_states}{family} state(s), "
            f"fitted to {self.n_steps:,.10g} steps",
            f"{'Converged' if self.converged else 'NOT converged'} after {self.n_iter} step(s)",
            f"Log likelihood {self.log_likelihood:.4f}",
        ]
        if abs(self.max_log_likelihood - self.log_likelihood) > 5e-5:
            lines[-1] += f" (maximised: {self.max_log_likelihood:.4f})"
        if self._n_free is not None:
            lines[-1] += f", {self.n_parameters} parameters, AIC {self.aic:.4f}, BIC {self.bic:.4f}"
        return "\n".join([*lines, "", self._tables(errors)])

    def __repr__(self) -> str:
        return (
            f"FitResult(n_states={self.model.n_states}, log_likelihood={self.log_likelihood:.4f}, "
            f"converged={self.converged}, n_iter={self.n_iter})"
        )

    def _repr_html_(self) -> str:
        facts = {
            "steps": f"{self.n_steps:,.10g}",
            "iterations": f"{self.n_iter:,}",
            "converged": "yes" if self.converged else "NO",
            "log likelihood": f"{self.log_likelihood:.4f}",
        }
        if self._n_free is not None:
            facts["parameters"] = f"{self.n_parameters:,}"
            facts |= {"AIC": f"{self.aic:.4f}", "BIC": f"{self.bic:.4f}"}
        return fit_html(facts, self.model)

    def __getstate__(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        errors = vars(self).get("_errors")
        own = {"parts": self._parts, "n_parameters": self._n_free, "standard_errors": errors}
        kept = {k: value for k, value in vars(self).items() if k in KEPT}
        return {"version": 2, **public, **own, **kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state, _parts=state["parts"], _n_free=state["n_parameters"])
        if state["standard_errors"] is not None:
            own["_errors"] = state["standard_errors"]
        for name in ("version", "parts", "n_parameters", "standard_errors"):
            del own[name]


def _mean_stays(model: Any) -> Floats:
    """In steps, or for rates in time."""
    if hasattr(model, "expected_stay"):
        return np.asarray(model.expected_stay())
    with np.errstate(divide="ignore"):
        return np.asarray(1 / model._transitions._leaving_rates())


def _derived(model: Any) -> dict[str, Floats]:
    """Those of `DERIVED` that a model of a few states has."""
    found = {}
    for name, function in DERIVED.items():
        with suppress(AttributeError, ValueError):
            if hasattr(model, "_transitions") and 1 < model.n_states <= MOST_SHOWN:
                found[name] = function(model)
    return found


def shaped_parts(candidate: Parameters) -> dict[str, Any]:
    return {name: candidate.shaped(name, value) for name, value in candidate.values().items()}


def count_free(candidate: Parameters) -> int | None:
    if not candidate.is_declared:
        return None
    values = candidate.values()
    return sum(kind.count(values[name]) for name, kind in candidate.constraints().items())

"""What a fit gives back."""

from copy import deepcopy
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from hmmc.arrays import Floats, read_only
from hmmc.display.notebook import fit_html
from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.em import EM, Source
from hmmc.fitting.summary import describe
from hmmc.fitting.uncertainty import standard_errors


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

    def standard_errors(self) -> dict[str, Any]:
        """From the observed information: keyed like `fixed`, each in the shape of its part.

        NaN on a boundary, 0 if fixed, and infinite for what the data does not determine. It takes
        about `n_parameters ** 2` passes over the data.
        """
        return deepcopy(self._errors)

    @cached_property
    def _errors(self) -> dict[str, Any]:
        if self._source is None:
            raise ValueError("this result was pickled without its data: fit again from its model")
        if not self._source.is_smooth:
            raise ValueError('standard errors need a maximum of the likelihood: use method="em"')
        if not self.converged:
            raise ValueError("standard errors need a fit that converged: raise max_iter")
        errors = standard_errors(self._maximum, self._source, self.n_parameters)
        return {name: self._maximum.shaped(name, value) for name, value in errors.items()}

    def summary(self) -> str:
        """The fit and its parameters as text."""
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
        return "\n".join([*lines, "", describe(self.model, self._parts)])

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
        return {"version": 2, **public, **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state, _parts=state["parts"], _n_free=state["n_parameters"])
        if state["standard_errors"] is not None:
            own["_errors"] = state["standard_errors"]
        for name in ("version", "parts", "n_parameters", "standard_errors"):
            del own[name]


def shaped_parts(candidate: Parameters) -> dict[str, Any]:
    return {name: candidate.shaped(name, value) for name, value in candidate.values().items()}


def count_free(candidate: Parameters) -> int | None:
    if not candidate.is_declared:
        return None
    values = candidate.values()
    return sum(kind.count(values[name]) for name, kind in candidate.constraints().items())

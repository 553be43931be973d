"""What a fit gives back."""

from functools import cached_property
from math import log
from typing import Any

import numpy as np

from hmmc.arrays import Floats, read_only
from hmmc.display.notebook import fit_html
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.climb import Climb
from hmmc.fitting.source import Source
from hmmc.fitting.summary import describe
from hmmc.fitting.uncertainty import standard_errors


class FitResult:
    """A fitted model, and how it was reached.

    It refers to the data, for the standard errors; a pickled copy leaves the data behind.

    Attributes:
        model: The fitted model.
        log_likelihood: Of that model on the observations, with weights, without labels or priors.
        history: The winning start's objective after each iteration. It never falls.
        converged: Whether the objective had levelled off.
        n_iter: The length of `history`.
        n_steps: The number of steps in the data, weighted: the sample size in `bic`.
    """

    def __init__(self, climb: Climb, best: Candidate) -> None:
        source, point = climb.source, climb.point
        self.model = best.model()
        is_known = source.is_marginal and best is point.candidate
        self.log_likelihood = point.log_likelihood if is_known else source.log_likelihood(best)
        self.history: Floats = read_only(np.array(climb.history, dtype=np.float64))
        self.converged = bool(climb.converged)
        self.n_iter = len(climb.history)
        self.n_steps = source.n_steps
        self._best = best
        self._source: Source | None = source

    @cached_property
    def n_parameters(self) -> int:
        """The free parameters: not those fixed, structurally 0, tied or implied by a sum."""
        if not self._best.is_declared:
            name = type(self._best.emissions).__name__
            raise TypeError(f"{name} must declare constraints for its parameters to be counted")
        values = self._best.values()
        return sum(kind.count(values[name]) for name, kind in self._best.constraints().items())

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return log(self.n_steps) * self.n_parameters - 2 * self.log_likelihood

    def standard_errors(self) -> dict[str, Any]:
        """From the observed information: keyed like `fixed`, each in the shape of its part.

        NaN on a boundary, 0 if fixed, and infinite for what the data does not determine. It takes
        about `n_parameters ** 2` passes over the data.
        """
        return {name: self._best.shaped(name, value.copy()) for name, value in self._errors.items()}

    @cached_property
    def _errors(self) -> dict[str, Floats]:
        if self._source is None:
            raise ValueError("this result was pickled without its data: fit again from its model")
        if not self._source.is_smooth:
            raise ValueError('standard errors need a maximum of the likelihood: use method="em"')
        if not self.converged:
            raise ValueError("standard errors need a fit that converged: raise max_iter")
        return standard_errors(self._best, self._source, self.n_parameters)

    def summary(self) -> str:
        """The fit and its parameters as text."""
        lines = [
            f"{type(self.model).__name__} with {self.model.n_states} "
            f"{type(self.model.emissions).__name__} state(s), fitted to {self.n_steps:,.10g} steps",
            f"{'Converged' if self.converged else 'NOT converged'} after {self.n_iter} step(s)",
            f"Log likelihood {self.log_likelihood:.4f}",
        ]
        if self._best.is_declared:
            lines[-1] += f", {self.n_parameters} parameters, AIC {self.aic:.4f}, BIC {self.bic:.4f}"
        return "\n".join([*lines, "", describe(self.model, self._best)])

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
        if self._best.is_declared:
            facts["parameters"] = f"{self.n_parameters:,}"
            facts |= {"AIC": f"{self.aic:.4f}", "BIC": f"{self.bic:.4f}"}
        return fit_html(facts, self.model)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_source": None}

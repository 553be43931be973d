"""Estimators for symbols and counts."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hmmc.arrays import Floats, float_array, require, spread_to, whole_number
from hmmc.data import Table
from hmmc.emissions import Categorical, Emissions, Multinomial, Poisson
from hmmc.emissions.categorical import MOST_SYMBOLS
from hmmc.estimators.arguments import distributions, share_priors
from hmmc.estimators.base import CHAIN, BaseHMM
from hmmc.estimators.training import Priors
from hmmc.fitting.conjugate import Rates, Shares
from hmmc.models.hmm import HMM


class _SharesHMM(BaseHMM):
    _attributes: ClassVar = CHAIN | {"e": "emissionprob_"}
    _counts_symbols = True
    emissionprob_: Floats

    def _part(self, letter: str) -> str:
        return "probs"

    def _probs(self, values: Mapping[str, Any]) -> Floats:
        probs = distributions("emissionprob_", np.atleast_2d(values["e"]), 2)
        self._require_rows("emissionprob_", probs)
        return probs

    def _n_emission_parameters(self, family: Any) -> int:
        return family.probs.size - len(family.probs)


class CategoricalHMM(_SharesHMM):
    """One symbol a step, from 0 to M - 1, with probabilities `emissionprob_` (N, M).

    Args:
        emissionprob_prior: Dirichlet concentrations, a number or (N, M). 1 is flat.
        n_features: M. By default 1 more than the largest symbol that `fit` sees.

    `BaseHMM` describes the other arguments and the methods.
    """

    emissionprob_prior: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments: `n_features` as it was given, not as it was fitted."""
        return super().get_params(deep) | {"n_features": self._n_features}

    def _width(self, n_features: int | None) -> int:
        return 1

    def _template(self, table: Table) -> Emissions:
        if self._n_features is not None:
            count = whole_number("n_features", self._n_features, 1, MOST_SYMBOLS)
            return Categorical(np.full((1, count), 1 / count))
        return Categorical()

    def _values(self, family: Any) -> dict[str, Floats]:
        if family.symbols is not None:
            raise TypeError("CategoricalHMM takes whole numbers. For other symbols, use hmmc.fit")
        return super()._values(family)

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        return Categorical(self._probs(values))

    def _priors(self, family: Any, shares: dict[str, Shares]) -> Priors:
        own = share_priors(self, "emissions.probs", "emissionprob_prior", family.probs)
        return Priors(shares | own)


class MultinomialHMM(_SharesHMM):
    """A row of M counts a step, with probabilities `emissionprob_` (N, M).

    Args:
        n_trials: The total of each row, which `fit` checks. `sample` needs it, unless all the
            fitted rows had the same total.

    `BaseHMM` describes the other arguments and the methods.
    """

    n_trials: Any
    _totals_seen: Any = None

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _template(self, table: Table) -> Emissions:
        if self.n_trials is not None:
            totals = _totals(table)
            is_right = np.isnan(totals) | (
                totals == spread_to("n_trials", self.n_trials, totals.shape)
            )
            require("the total of X", totals, is_right, "must equal n_trials")
        return Multinomial()

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        return Multinomial(self._probs(values))

    def _finish(self, table: Table) -> None:
        totals = _totals(table)
        self._totals_seen = np.unique(totals[~np.isnan(totals)])[:2].astype(np.int64)

    def _sampled(self) -> HMM:
        model = self._built()
        totals = np.unique(self._totals_seen if self.n_trials is None else self.n_trials)
        if len(totals) != 1 or totals[0] is None:
            raise ValueError("sample needs n_trials to be one number")
        return model.replace(emissions=Multinomial(model.emissions.parameters["probs"], totals[0]))


def _totals(table: Table) -> Floats:
    return table.numbers().sum(axis=1, dtype=np.float64)


class PoissonHMM(BaseHMM):
    """D independent counts a step, with rates `lambdas_` (N, D).

    Args:
        lambdas_prior: Events that a gamma prior adds to each state, a number or (N, D).
        lambdas_weight: The steps that it adds.

    `BaseHMM` describes the other arguments and the methods.
    """

    _attributes: ClassVar = CHAIN | {"l": "lambdas_"}
    _location = "l"
    lambdas_prior: Any
    lambdas_weight: Any
    lambdas_: Floats

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _part(self, letter: str) -> str:
        return "rates"

    def _template(self, table: Table) -> Emissions:
        return Poisson()

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        rates = float_array("lambdas_", np.atleast_2d(values["l"]), 2)
        self._require_rows("lambdas_", rates)
        require("lambdas_", rates, rates >= 0, "cannot be negative")
        return Poisson(rates)

    def _priors(self, family: Any, shares: dict[str, Shares]) -> Priors:
        events = spread_to("lambdas_prior", self.lambdas_prior, family.rates.shape, -1)
        steps = spread_to("lambdas_weight", self.lambdas_weight, family.rates.shape, 0)
        return Priors(shares, Rates(events + 1, steps) if events.any() or steps.any() else None)

    def _n_emission_parameters(self, family: Any) -> int:
        return family.rates.size

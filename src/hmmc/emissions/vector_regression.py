"""The switching vector autoregression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, float_array, read_only, require_shape, whole_number
from hmmc.constraints import COVARIANCE, POSITIVE, REAL, Constraint, Shared
from hmmc.data.inputs import MOST_INPUTS, read_columns
from hmmc.emissions.base import Factor, Setting
from hmmc.emissions.covariances import (
    floored,
    floors_below,
    pooled,
    spreads_of,
)
from hmmc.emissions.estimation import averages, newton_steps
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.regression import Regression
from hmmc.emissions.spreads import Spreads


class VectorRegression(Regression):
    """What `Regression` gives for D features. Each has its own line in all the regressors.

    Args:
        intercepts: (N, D).
        coefficients: (N, D, lags * D + P): all D features at lag 1, then at lag 2, and so on, and
            then the inputs.
        variances: (N, D), for noise that is independent from feature to feature.
        covariances: (N, D, D), in place of `variances`. Both always read back.

    The other arguments are those of `Regression`.
    """

    def __init__(
        self,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        variances: ArrayLike | None = None,
        lags: int = 0,
        *,
        covariances: ArrayLike | None = None,
        tied_variance: bool = False,
        columns: Any = None,
    ) -> None:
        lags = whole_number("lags", lags, 0, MOST_INPUTS)
        if coefficients is None or (variances is None) == (covariances is None):
            raise TypeError(
                "Regression takes intercepts, coefficients, and variances or covariances"
            )
        levels = float_array("intercepts", intercepts, 2)
        noise = Gaussian(levels, variances, covariances)
        slopes = read_only(np.zeros((*levels.shape, 0)))
        if np.size(coefficients):
            slopes = float_array("coefficients", coefficients, 3)
        width, n_lagged = slopes.shape[2], lags * levels.shape[1]
        require_shape("coefficients", slopes, (*levels.shape, width), "to match intercepts")
        if not n_lagged <= width <= MOST_INPUTS:
            raise ValueError(
                f"coefficients has {width} column(s), but needs from {n_lagged} (each feature at "
                f"each lag) to {MOST_INPUTS}"
            )
        self._set(intercepts=levels, coefficients=slopes, **noise._spread)
        self._set(
            lags=lags, tied_variance=bool(tied_variance), _spread_name=next(iter(noise._spread))
        )
        self._set(columns=read_columns(columns, width - n_lagged))
        self._set(_centres=np.zeros((len(levels), width)))

    def __getattr__(self, name: str) -> Floats:
        """Whichever of `variances` and `covariances` was not given."""
        if name not in ("variances", "covariances"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        found: Floats = getattr(self._noise, name)
        return found

    @property
    def parameters(self) -> dict[str, Floats]:
        names = "intercepts", "coefficients", self._spread_name
        return {name: getattr(self, name) for name in names}

    def replace(self, **parts: Any) -> Self:
        if parts.keys() & {"variances", "covariances"}:
            parts = {self._spread_name: None} | parts
        return super().replace(**parts)

    @property
    def _matrices(self) -> Floats:
        own: Floats = getattr(self, self._spread_name)
        return own if own.ndim == 3 else own[:, :, None] * np.eye(own.shape[1])

    def _factors(self, n_columns: int) -> list[Factor]:
        n, size, width = self.coefficients.shape
        lines = np.concatenate([self.intercepts[:, :, None], self.coefficients], axis=2)
        parts = np.full(n, size), lines, self._matrices, self._centres
        rows = np.concatenate([part.reshape(n, part.size // n) for part in parts], axis=1)
        return [Factor("vector_regression", size + width, rows)]

    def _constraints(self) -> dict[str, Constraint]:
        kind = POSITIVE if self._spread_name == "variances" else COVARIANCE
        spread = Shared(kind, 0) if self.tied_variance else kind
        return {"intercepts": REAL, "coefficients": REAL, self._spread_name: spread}

    def _parameters_named(self, name: str) -> list[str]:
        is_spread = name in ("variances", "covariances")
        return [self._spread_name] if is_spread else super()._parameters_named(name)

    def _admitting(self, floors: Floats) -> Floats:
        return floors_below(self._matrices, floors)

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        if self.tied_variance or self._spread_name in setting.fixed:
            return None
        n, size, width = self.coefficients.shape
        sizes = statistics[0].reshape(n, -1)[:, 0]
        n_exact = width + (size if self._spread_name == "covariances" else 1)
        return spreads_of(self._matrices, sizes, setting.floors, n_exact)

    def _flat(self, means: Floats) -> Self:
        n, size = len(means), self.intercepts.shape[1]
        unit = (
            np.ones((n, size))
            if self._spread_name == "variances"
            else np.tile(np.eye(size), (n, 1, 1))
        )
        return self._with(
            intercepts=means[:, :size].copy(),
            coefficients=np.zeros((n, *self.coefficients.shape[1:])),
            _centres=means[:, size:].copy(),
            **{self._spread_name: unit},
        )

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        """All the features have the same regressors, so each is fitted by least squares."""
        moments, stop = self._moment_matrices(statistics), 1 + self.coefficients.shape[2]
        if not np.isfinite(moments).all():
            raise ValueError("the observations or inputs are so large that their squares overflow")
        is_free = np.full((len(moments), stop), "coefficients" not in setting.fixed)
        is_free[:, 0] = moves_intercepts = "intercepts" not in setting.fixed
        products, sizes = moments[:, stop:, :stop], moments[:, :1, :1]
        steps = newton_steps(moments[:, :stop, :stop], products, is_free)
        new = {"coefficients": self.coefficients + steps[:, :, 1:]}
        if moves_intercepts:
            shifts = steps[:, :, 0] - np.einsum("ndk,nk->nd", steps[:, :, 1:], self._centres)
            new["intercepts"] = self.intercepts + shifts
            new["_centres"] = self._centres + averages(moments[:, 0, 1:stop], sizes[:, 0], 0.0)
        if self._spread_name not in setting.fixed:
            left = moments[:, stop:, stop:] - steps @ products.swapaxes(1, 2)
            matrices = averages((left + left.swapaxes(1, 2)) / 2, sizes, self._matrices)
            if self.tied_variance:
                matrices = pooled(matrices, sizes, 0)
            floors = setting.floors.reshape(-1, matrices.shape[1])
            if self._spread_name == "variances":
                new["variances"] = np.maximum(matrices.diagonal(0, 1, 2), floors)
            else:
                new["covariances"] = floored(matrices, floors)
        return self._with(**new)


Regression._multivariate = VectorRegression

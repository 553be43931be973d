"""Normal distributions, of one feature or several."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape
from hmmc.emissions.base import Factor, Family, by_feature

COVARIANCE_TYPES = ("full", "diag", "spherical", "tied")
MAX_FULL_FEATURES = 2048


class Gaussian(Family):
    """A normal distribution for each state.

    Args:
        means: (N,) or (N, D).
        variances: In the shape of `means`, for independent features.
        covariances: (N, D, D), in place of `variances`. Both always read back.
        covariance: The form that fitting keeps to: "full", "diag", "spherical" (one variance a
            state) or "tied" (one matrix for all states). By default "diag" if `variances` are
            given, and otherwise "full".
        min_variance: The least variance that fitting may reach. By default a tiny fraction of
            each feature's local scale.
    """

    parameter_names = ("means", "variances", "covariances")
    option_names = ("covariance", "min_variance")
    means: Floats
    covariance: str
    min_variance: float | None
    _spread: dict[str, Floats]  # The variances or the covariances, whichever were given.

    def __init__(
        self,
        means: ArrayLike | None = None,
        variances: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        *,
        covariance: str | None = None,
        min_variance: float | None = None,
    ) -> None:
        if covariance is None:
            covariance = "full" if variances is None else "diag"
        if not isinstance(covariance, str) or covariance not in COVARIANCE_TYPES:
            raise ValueError(f"covariance must be one of {COVARIANCE_TYPES}, not {covariance!r}")
        if min_variance is not None and not 0 < min_variance < np.inf:
            raise ValueError(f"min_variance must be positive and finite, not {min_variance}")
        self._set(covariance=covariance, min_variance=min_variance)
        if means is None and variances is None and covariances is None:
            self._set(means=None, variances=None, covariances=None, _spread={})
            return
        if means is None or (variances is None) == (covariances is None):
            raise TypeError("Gaussian takes means with either variances or covariances")
        centres = float_array("means", means, 1, 2)
        if covariances is None:
            spread = {"variances": _check_variances(variances, centres)}
        else:
            spread = {"covariances": _check_covariances(covariances, centres)}
        self._set(means=centres, _spread=spread, **spread)

    @cached_property
    def variances(self) -> Floats:
        """In the shape of `means`."""
        return read_only(np.einsum("nii->ni", self.covariances).reshape(self.means.shape).copy())

    @cached_property
    def covariances(self) -> Floats:
        """(N, D, D)."""
        variances = by_feature(self.variances)
        return read_only(variances[:, :, None] * np.eye(variances.shape[1]))

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"means": self.means} | self._spread if self._spread else {}

    def replace(self, **parts: Any) -> "Gaussian":
        kept = self._arguments()
        if not self._spread.keys() >= parts.keys() & {"variances", "covariances"}:
            kept = {k: v for k, v in kept.items() if k not in {*self._spread, "covariance"}}
        return Gaussian(**(kept | parts))

    @property
    def _is_diagonal(self) -> bool:
        return "variances" in self._spread or self.means[0].size == 1

    def _factors(self, n_columns: int) -> list[Factor]:
        means = by_feature(self.means)
        spread = by_feature(self.variances if self._is_diagonal else self.covariances)
        kernel = "gaussian" if self._is_diagonal else "gaussian_full"
        return [Factor(kernel, means.shape[1], np.concatenate([means, spread], axis=1))]

    def sample(self, states: Array, rng: "np.random.Generator") -> Floats:
        noise = rng.standard_normal((len(states), *self.means.shape[1:]))
        if self._is_diagonal:
            noise *= np.sqrt(self.variances).take(states, axis=0)
        else:
            order = np.argsort(states, kind="stable")
            stops = np.cumsum(np.bincount(states, minlength=len(self.means)))
            roots = np.linalg.cholesky(self.covariances)
            for root, rows in zip(roots, np.split(order, stops[:-1]), strict=True):
                noise[rows] = noise[rows] @ root.T
        noise += self.means.take(states, axis=0)
        return noise


def _check_variances(value: Any, means: Floats) -> Floats:
    variances = float_array("variances", value, 1, 2)
    require_shape("variances", variances, means.shape, "to match means")
    require("variances", variances, variances > 0, "must be positive")
    return variances


def _check_covariances(value: Any, means: Floats) -> Floats:
    n_states, n_features = by_feature(means).shape
    if n_features > MAX_FULL_FEATURES:
        raise ValueError(f"full covariances take at most {MAX_FULL_FEATURES} features")
    matrices = float_array("covariances", value, 3)
    require_shape("covariances", matrices, (n_states, n_features, n_features), "to match means")
    scales = np.sqrt(np.abs(np.einsum("nii->ni", matrices)))
    allowed = 1e-6 * scales[:, :, None] * scales[:, None, :]
    symmetric = np.abs(matrices - matrices.transpose(0, 2, 1)) <= allowed
    require("covariances", matrices, symmetric, "differs from its mirror image: not symmetric")
    if not _is_positive_definite(matrices):
        state = next(k for k, matrix in enumerate(matrices) if not _is_positive_definite(matrix))
        raise ValueError(f"covariances[{state}] is not positive definite")
    return matrices


def _is_positive_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True

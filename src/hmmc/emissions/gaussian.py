"""Normal distributions, of one feature or several."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.rows import sort_by_number
from hmmc._native.updates import (
    diagonal_moments,
    full_moments,
)
from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape
from hmmc.constraints import COVARIANCE, POSITIVE, REAL, Constraint, Shared
from hmmc.data import Table
from hmmc.data.columns import reordered
from hmmc.emissions.base import Factor, Family, Setting, by_feature
from hmmc.emissions.covariances import (
    MAX_FULL_FEATURES,
    check_covariances,
    floored,
    floors_below,
    full_sums,
    normal_slopes,
    pooled,
    spreads_of,
)
from hmmc.emissions.estimation import NO_WEIGHT, shifted_moments, state_moments, variance_slopes
from hmmc.emissions.marginals import Tails
from hmmc.emissions.spreads import Spreads, variance_floors
from hmmc.emissions.tails import normal_tails

COVARIANCE_TYPES = ("full", "diag", "spherical", "tied")


class Gaussian(Family):
    """A normal distribution for each state.

    Args:
        means: (N,) or (N, D).
        variances: In the shape of `means`, for independent features.
        covariances: (N, D, D), in place of `variances`. Both always read back.
        covariance: The form that fitting keeps to: "full", "diag", "spherical" (one variance a
            state) or "tied" (one matrix for all states). By default "diag" if `variances` are
            given, and otherwise "full".
        min_variance: The least variance that fitting may reach. By default it follows from the
            spacing of each feature's values.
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
            spread = {
                "covariances": check_covariances(covariances, centres.shape[:1], centres[0].size)
            }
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

    def replace(self, **parts: Any) -> Gaussian:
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

    def sample(self, states: Array, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), *self.means.shape[1:]))
        if self._is_diagonal:
            noise *= np.sqrt(self.variances).take(states, axis=0)
        else:
            order, sizes = sort_by_number(np.ascontiguousarray(states, np.int32), len(self.means))
            by_state, roots = reordered(noise, order), np.linalg.cholesky(self.covariances)
            for root, own in zip(roots, np.split(by_state, sizes.cumsum()[:-1]), strict=True):
                own[...] = own @ root.T
            noise = reordered(by_state, order, undoes=True)
        noise += self.means.take(states, axis=0)
        return noise

    def mean(self) -> Floats:
        return self.means

    def variance(self) -> Floats:
        return self.variances

    def _covariances(self) -> Floats:
        return self.covariances

    def _log_tails(self, x: Floats) -> Tails:
        return normal_tails((x - by_feature(self.means)) / np.sqrt(by_feature(self.variances)))

    def _with(self, **values: Floats) -> Self:
        ((name, old),) = self._spread.items()
        spread = {name: values.setdefault(name, old)}
        new = super()._with(**values)
        new.__dict__["_spread"] = spread
        return new

    def _constraints(self) -> dict[str, Constraint]:
        (name,) = self._spread
        kind: Constraint = POSITIVE if name == "variances" else COVARIANCE
        axis = {"tied": 0, "spherical": 1}.get(self.covariance)
        return {"means": REAL, name: kind if axis is None else Shared(kind, axis)}

    def _parameters_named(self, name: str) -> list[str]:
        is_spread = name in ("variances", "covariances")
        return list(self._spread) if is_spread else super()._parameters_named(name)

    def _bound(self, table: Table) -> Gaussian:
        """Holds variances or covariances, whichever `covariance` says are to be fitted."""
        bound = self
        if self.is_template:
            shape = (1, table.n_features) if table.has_feature_axis else (1,)
            bound = Gaussian(np.zeros(shape), np.ones(shape), **self._arguments())
        name = "covariances" if self.covariance in ("full", "tied") else "variances"
        if name in bound._spread or bound.means[0].size == 1:
            return bound
        if bound.means[0].size > MAX_FULL_FEATURES:
            raise ValueError(
                f"the observations have {bound.means[0].size:,} features, but full covariances "
                f'take at most {MAX_FULL_FEATURES:,}: use covariance="diag". If each row is a '
                "sequence, pass a list of them"
            )
        return bound.replace(**{name: getattr(bound, name)}, covariance=self.covariance)

    def _floors(self, x: Floats, is_given: bool) -> Floats:
        if self.min_variance is not None:
            return np.full(x.shape[1], float(self.min_variance))
        floors = variance_floors(x)
        if is_given and self._is_diagonal:
            return np.minimum(floors, by_feature(self.variances).min(axis=0))
        return floors_below(self.covariances, floors) if is_given else floors

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        """Of a full covariance: each feature's variance given those before it."""
        if self.covariance == "tied" or not setting.fixed.isdisjoint(self._spread):
            return None
        variances = by_feature(self.variances)
        if self._is_diagonal:
            sizes = statistics[0][::3].reshape(variances.shape)
            return Spreads(variances, sizes, setting.floors / variances)
        n, width = variances.shape
        sizes = statistics[0].reshape((width + 1) * (width + 2) // 2, -1)[0, :n]
        return spreads_of(self.covariances, sizes, setting.floors, width)

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            means, variances = state_moments(x, states, n_states)
        if not np.isfinite(variances).all():
            raise ValueError("the observations are so large that their variance overflows")
        weights = np.bincount(states, minlength=n_states)[:, None] + np.ones_like(means)
        variances = self._allowed_variances(variances, weights, setting.floors)
        if "variances" in self._spread:
            return self._shaped(means=means, variances=variances)
        return self._shaped(means=means, covariances=variances[:, :, None] * np.eye(x.shape[1]))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        """The statistics are moments about the present means, so nothing large cancels."""
        if setting.prior:
            return setting.prior.mode(self, statistics[0], setting._replace(prior=None))
        ((name, old),) = self._spread.items()
        means, spread, (sums,) = self.means.copy(), old.copy(), statistics
        moves_means, rows = "means" not in setting.fixed, means.reshape(len(means), -1)
        floors = setting.floors.reshape(-1, rows.shape[1])
        if name == "variances" or rows.shape[1] == 1:
            variances = spread.reshape(rows.shape)
            is_allowed = diagonal_moments(sums, rows, variances, floors, moves_means, NO_WEIGHT)
            if not is_allowed or self.covariance in ("tied", "spherical"):
                weights = sums[::3].reshape(rows.shape)
                variances[:] = self._allowed_variances(variances, weights, floors)
        else:
            sums = sums.reshape((rows.shape[1] + 1) * (rows.shape[1] + 2) // 2, -1)
            full_moments(sums, rows, spread, moves_means, NO_WEIGHT)
            if self.covariance == "tied":
                spread = pooled(spread, sums[0, : len(rows), None, None], 0)
            spread = floored(spread, floors)
        return self._with(means=means, **{name: old if name in setting.fixed else spread})

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        ((name, spread),) = self._spread.items()
        if self._is_diagonal:
            found = variance_slopes(spread.ravel(), *statistics[0].reshape(-1, 3).T)
        else:
            sums = full_sums(statistics[0], *self.means.shape)
            found = normal_slopes(spread, sums[:, 0, 0], sums[:, 1:, :1], sums[:, 1:, 1:])
        return {"means": found[0].reshape(self.means.shape), name: found[1].reshape(spread.shape)}

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        shifts = by_feature(new.means - self.means)
        if self._is_diagonal:
            return [shifted_moments(statistics[0], shifts)]
        # The lower triangle of the moments of (1, x - mean), with a padded column for each state.
        i, j = np.tril_indices(shifts.shape[1] + 1)
        sums = statistics[0].reshape(len(i), -1)
        shift = np.pad(shifts.T, ((1, 0), (0, sums.shape[1] - len(shifts))))
        firsts = sums[j == 0]
        return [(sums - shift[i] * firsts[j] - shift[j] * (firsts - shift * sums[0])[i]).ravel()]

    def _allowed_variances(self, variances: Floats, weights: Floats, floors: Floats) -> Floats:
        if self.covariance == "spherical":
            return np.maximum(pooled(variances, weights, 1), floors.min(-1, keepdims=True))
        if self.covariance == "tied":
            variances = pooled(variances, weights, 0)
        return np.maximum(variances, floors)

    def _moments(self) -> tuple[Floats, Floats]:
        return by_feature(self.means)[:, 0], by_feature(self.variances)[:, 0]


def _check_variances(value: Any, means: Floats) -> Floats:
    variances = float_array("variances", value, 1, 2)
    require_shape("variances", variances, means.shape, "to match means")
    require("variances", variances, variances > 0, "must be positive")
    return variances

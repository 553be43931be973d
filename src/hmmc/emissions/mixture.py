"""Mixtures of normal distributions. The components of all states are one `Gaussian`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.cluster.vq import kmeans, vq

from hmmc.arrays import (
    Array,
    Floats,
    float_array,
    probability_rows,
    require,
    require_shape,
    whole_number,
)
from hmmc.constraints import COVARIANCE, POSITIVE, REAL, SIMPLEX, Constraint, Shared
from hmmc.data import Table
from hmmc.emissions.base import Factor, Family, Setting, by_feature
from hmmc.emissions.covariances import check_covariances
from hmmc.emissions.estimation import ratios, state_moments
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.marginals import Tails
from hmmc.emissions.spreads import Spreads
from hmmc.sampling import row_sampler
from hmmc.value import given

MAX_COMPONENTS = 65536


class GaussianMixture(Family):
    """A mixture of K normal distributions for each state.

    Args:
        weights: (N, K). Each row sums to 1.
        means: (N, K) or (N, K, D).
        variances: In the shape of `means`, for independent features.
        covariances: (N, K, D, D), in place of `variances`. Both always read back.
        n_components: K, for a template.
        covariance: As for `Gaussian`. "tied" is one matrix for every component of every state.
        min_variance: As for `Gaussian`.
    """

    parameter_names = ("weights", "means", "variances", "covariances")
    weights: Floats
    n_components: int
    _components: Gaussian  # Component k of state i is its state i * K + k.

    def __init__(
        self,
        weights: ArrayLike | None = None,
        means: ArrayLike | None = None,
        variances: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        *,
        n_components: int | None = None,
        covariance: str | None = None,
        min_variance: float | None = None,
    ) -> None:
        arguments = given(covariance=covariance, min_variance=min_variance)
        if weights is means is variances is covariances is None:
            count = whole_number("n_components", n_components, 1, MAX_COMPONENTS)
            self._set(weights=None, n_components=count, _components=Gaussian(**arguments))
            return
        if weights is None or means is None or (variances is None) == (covariances is None):
            raise TypeError(
                "GaussianMixture takes weights and means, with variances or covariances"
            )
        shares, centres = probability_rows("weights", weights, 2), float_array("means", means, 2, 3)
        require_shape("means", centres, shares.shape + centres.shape[2:], "to match weights")
        if n_components not in (None, shares.shape[1]):
            raise ValueError(f"n_components is {n_components}, but weights has {shares.shape[1]}")
        if covariances is None:
            spread = float_array("variances", variances, 2, 3)
            require_shape("variances", spread, centres.shape, "to match means")
            require("variances", spread, spread > 0, "must be positive")
        else:
            spread = check_covariances(covariances, shares.shape, centres[0, 0].size)
        arguments["variances" if covariances is None else "covariances"] = _flat(spread)
        components = Gaussian(_flat(centres), **arguments)
        self._set(weights=shares, n_components=shares.shape[1], _components=components)

    def _by_state(self, values: Floats) -> Floats:
        return (
            values if values is None else values.reshape(-1, self.n_components, *values.shape[1:])
        )

    @property
    def means(self) -> Floats:
        return self._by_state(self._components.means)

    @property
    def variances(self) -> Floats:
        return self._by_state(self._components.variances)

    @property
    def covariances(self) -> Floats:
        return self._by_state(self._components.covariances)

    @property
    def covariance(self) -> str:
        return self._components.covariance

    @property
    def min_variance(self) -> float | None:
        return self._components.min_variance

    @property
    def parameters(self) -> dict[str, Floats]:
        own = self._components.parameters.items()
        return given(weights=self.weights) | {name: self._by_state(value) for name, value in own}

    def _arguments(self) -> dict[str, Any]:
        options = given(covariance=self.covariance, min_variance=self.min_variance)
        return (self.parameters or given(n_components=self.n_components)) | options

    def replace(self, **parts: Any) -> GaussianMixture:
        kept = self._arguments()
        for new, old in ("variances", "covariances"), ("covariances", "variances"):
            if new in parts and old in kept:
                del kept[old], kept["covariance"]
        return GaussianMixture(**(kept | parts))

    def _factors(self, n_columns: int) -> list[Factor]:
        ((kernel, n_features, rows),) = self._components._factors(self.weights.size)
        rows = np.concatenate([self.weights, rows.reshape(len(self.weights), -1)], axis=1)
        return [Factor(f"{kernel}_mixture", n_features, rows)]

    def sample(self, states: Array, rng: np.random.Generator) -> Floats:
        own = np.ascontiguousarray(states, np.int32)
        chosen = row_sampler(self.weights).draw(own, rng)
        return self._components.sample(own * self.n_components + chosen, rng)

    def mean(self) -> Floats:
        return np.einsum("nk,nk...->n...", self.weights, self.means)

    def variance(self) -> Floats:
        squares = self.variances + (self.means - self.mean()[:, None]) ** 2
        return np.einsum("nk,nk...->n...", self.weights, squares)

    def _covariances(self) -> Floats:
        gaps = (self.means - self.mean()[:, None]).reshape(*self.weights.shape, -1, 1)
        return np.einsum(
            "nk,nkij->nij", self.weights, self.covariances + gaps * gaps.swapaxes(2, 3)
        )

    def _log_tails(self, x: Floats) -> Tails:
        log_weights = np.log(self.weights)[:, :, None]
        lower, upper = (
            np.logaddexp.reduce(tail.reshape(len(x), *self.weights.shape, -1) + log_weights, axis=2)
            for tail in self._components._log_tails(x)
        )
        return lower, upper

    def _joined(self, weights: Floats, components: Gaussian) -> Self:
        new = super()._with(weights=weights)
        new._set(_components=components)
        return new

    def _with(self, **values: Floats) -> Self:
        weights = values.pop("weights", self.weights)
        own = {name: _flat(value) for name, value in values.items()}
        return self._joined(weights, self._components._with(**own))

    def _constraints(self) -> dict[str, Constraint]:
        *_, name = self.parameters
        kind: Constraint = POSITIVE if name == "variances" else COVARIANCE
        axes = {"tied": (0, 1), "spherical": (2,)}.get(self.covariance)
        return {"weights": SIMPLEX, "means": REAL, name: Shared(kind, *axes) if axes else kind}

    def _parameters_named(self, name: str) -> list[str]:
        return [name] if name == "weights" else self._components._parameters_named(name)

    def _bound(self, table: Table) -> Self:
        components, count = self._components._bound(table), self.n_components
        if not self.is_template:
            return self._joined(self.weights, components)
        return self._joined(
            np.full((1, count), 1 / count), components._reordered(np.zeros(count, int))
        )

    def _floors(self, x: Floats, is_given: bool) -> Floats:
        return self._components._floors(x, is_given)

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        return self._components._spreads([statistics[0][self.weights.size :]], setting)

    def _mixed(self) -> tuple[Floats, Gaussian]:
        return self.weights, self._components

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        """k-means shares each state's rows among its components."""
        count = self.n_components
        with np.errstate(over="ignore", invalid="ignore"):
            means, variances = state_moments(x, states, n_states)
            points = (x - means[states]) / np.sqrt(variances + setting.floors)[states]
        points, labels = np.nan_to_num(points, posinf=0, neginf=0), states.astype(np.int64) * count
        for state in np.unique(states):
            rows = np.flatnonzero(states == state)
            few = points[rng.choice(rows, min(len(rows), 100 * count), replace=False)]
            centres = (
                kmeans(few, few[:count], thresh=1e-3)[0] if min(len(few), count) > 1 else few[:1]
            )
            labels[rows] += vq(points[rows], centres)[0]
        sizes = np.bincount(labels, minlength=n_states * count).reshape(n_states, count) + 1.0
        components = self._components._started(x, labels, n_states * count, setting, rng)
        return self._joined(sizes / sizes.sum(axis=1, keepdims=True), components)

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        weights, (flat,) = self.weights, statistics
        if "weights" not in setting.fixed:
            counts = flat[: weights.size].reshape(weights.shape)
            weights = SIMPLEX.estimate(counts, weights, setting.pseudocount)
        return self._joined(weights, self._components._updated([flat[weights.size :]], setting))

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        counts, sums = np.split(statistics[0], [self.weights.size])
        own = {k: self._by_state(slope) for k, slope in self._components._slopes([sums]).items()}
        return {"weights": ratios(counts.reshape(self.weights.shape), self.weights)} | own

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        counts, sums = np.split(statistics[0], [self.weights.size])
        return [np.concatenate([counts, *self._components._recentred([sums], new._components)])]

    def _moments(self) -> tuple[Floats, Floats]:
        return by_feature(self.mean())[:, 0], by_feature(self.variance())[:, 0]


def _flat(values: Floats) -> Floats:
    """(N, K, ...) as (N * K, ...)."""
    return values.reshape(-1, *values.shape[2:])

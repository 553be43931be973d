"""Estimators for real vectors. Each translates its own priors into `Normals`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hmmc.arrays import (
    Floats,
    float_array,
    one_of,
    read_only,
    real_number,
    require,
    require_shape,
    spread_to,
    whole_number,
)
from hmmc.data import Table
from hmmc.emissions import Emissions, Gaussian, GaussianMixture
from hmmc.emissions.covariances import check_covariances
from hmmc.emissions.gaussian import COVARIANCE_TYPES
from hmmc.estimators.arguments import distributions, share_priors
from hmmc.estimators.base import CHAIN, BaseHMM
from hmmc.estimators.training import Priors
from hmmc.fitting.conjugate import Normals, Shares, blocks_of


class _NormalHMM(BaseHMM):
    _location = "m"
    covariance_type: str
    min_covar: float | None
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any
    means_: Floats

    @property
    def _has_matrices(self) -> bool:
        one_of("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        return self.covariance_type in ("full", "tied")

    def _part(self, letter: str) -> str:
        spread = "covariances" if self._has_matrices else "variances"
        return {"m": "means", "c": spread, "w": "weights"}[letter]

    def _options(self) -> tuple[Any, ...]:
        return (self.covariance_type,)

    def _form(self) -> dict[str, Any]:
        """The family's options."""
        one_of("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        return {"covariance": self.covariance_type}

    def _floored(self, family: Any, table: Table) -> Emissions:
        """hmmlearn only starts from `min_covar`, so scripts give values that ignore the units."""
        if self.min_covar is None or real_number("min_covar", self.min_covar, np.inf) in (0, 1e-3):
            return family
        spreads = np.ma.masked_invalid(table.numbers()).var(axis=0).compressed()
        is_in_scale = (spreads[spreads > 0] > self.min_covar).all()
        return family.replace(min_variance=self.min_covar) if is_in_scale else family

    def _compact_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the covariances, for means of `shape`. Tied drops the axis before the features."""
        *rows, dim = shape
        forms = {"spherical": rows, "diag": shape, "full": (*shape, dim)}
        return tuple(forms.get(self.covariance_type, (*rows[:-1], dim, dim)))

    def _spread(self, covars: Any, shape: tuple[int, ...]) -> dict[str, Any]:
        """From the compact form, as an argument of the family."""
        name, compact = self._part("c"), float_array("covars_", covars, 1, 2, 3, 4)
        reason = f"for covariance_type={self.covariance_type!r}"
        require_shape("covars_", compact, self._compact_shape(shape), reason)
        if not self._has_matrices:
            require("covars_", compact, compact > 0, "must be positive")
        if self.covariance_type == "spherical":
            return {name: compact[..., None].repeat(shape[-1], axis=-1)}
        if self.covariance_type == "tied":
            return {name: compact[..., None, :, :].repeat(shape[-2], axis=-3)}
        return {name: compact}

    def _values(self, family: Any) -> dict[str, Floats]:
        values = super()._values(family)
        if self.covariance_type == "spherical":
            values["c"] = values["c"][..., 0]
        elif self.covariance_type == "tied":
            values["c"] = values["c"][..., 0, :, :]
        return values

    def _n_emission_parameters(self, family: Any) -> int:
        shape = self._compact_shape(family.means.shape)
        size, dim = int(np.prod(shape)), shape[-1]
        return family.means.size + (size // dim * (dim + 1) // 2 if self._has_matrices else size)

    def _normals(
        self, gaussian: Gaussian, mean: Floats, weight: Floats, extra: Floats, scale: Floats
    ) -> Normals:
        """`extra` is added to each Gaussian's count of observations, and `scale` to its scatter."""
        means, covariances = blocks_of(gaussian)
        n, n_blocks, size = means.shape
        weight, extra = (np.broadcast_to(a.reshape(n, -1), (n, n_blocks)) for a in (weight, extra))
        scale = scale.reshape(covariances.shape)
        scale = (scale + scale.swapaxes(-1, -2)) / 2
        return Normals(mean.reshape(means.shape), weight, extra - (size + 2), scale)


class GaussianHMM(_NormalHMM):
    """A normal distribution for each state, with `means_` (N, D) and `covars_`.

    Args:
        covariance_type: "diag", "full", "spherical" or "tied".
        min_covar: The least variance that `fit` may reach. It follows the data's scale instead if
            this is None, hmmlearn's default of 0.001, or more than the variance of a feature.
        means_prior: Where the prior expects the means: a number, (D,) or (N, D).
        means_weight: How many observations that is worth.
        covars_prior: Added to each state's sum of squares, or once to the tied sum.
        covars_weight: Its excess over 1, or over D for matrices, is added to the count.

    `BaseHMM` describes the other arguments and the methods.
    """

    _attributes: ClassVar = CHAIN | {"m": "means_", "c": "_covars_"}

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0.0,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    @property
    def covars_(self) -> Floats:
        """Reads as (N, D, D), and only "full" matrices can be edited in place.

        Set it in that shape, or as (N,) if spherical, (N, D) if diagonal or (D, D) if tied.
        """
        compact, n = self._stored("_covars_"), self.n_components
        if self.covariance_type == "full":
            return compact
        if self.covariance_type == "tied":
            return read_only(compact[None].repeat(n, axis=0))
        dim = compact.shape[1] if compact.ndim == 2 else self.n_features or 1
        return read_only(compact.reshape(n, -1, 1) * np.eye(dim))

    @covars_.setter
    def covars_(self, value: Any) -> None:
        covars, kind = float_array("covars_", value, 1, 2, 3), self.covariance_type
        n, dim, reason = self.n_components, covars.shape[-1], f"for covariance_type={kind!r}"
        if covars.ndim == 3 and kind != "full":
            require_shape("covars_", covars, (n, dim, dim), reason)
            kept = covars[:1] if kind == "tied" else covars * np.eye(dim)
            require("covars_", covars, covars == kept, f"does not suit {kind!r}")
            covars = covars[0] if kind == "tied" else covars.diagonal(0, 1, 2)
        if covars.ndim == 2 and kind == "spherical":
            require("covars_", covars, covars == covars[:, :1], f"does not suit {kind!r}")
            covars = covars[:, 0]
        (spread,) = self._spread(covars, (n, dim)).values()
        if self._has_matrices:
            check_covariances(spread, (n,), dim)
        self._covars_ = covars.copy()

    def _template(self, table: Table) -> Emissions:
        return Gaussian(**self._form())

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        means = float_array("means_", values["m"], 2)
        self._require_rows("means_", means)
        return Gaussian(means, **self._spread(values["c"], means.shape), **self._form())

    def _priors(self, family: Any, shares: dict[str, Shares]) -> Priors:
        n, dim = shape = family.means.shape
        rows, least = ((n, 1), dim) if self._has_matrices else (shape, 1)
        mean = spread_to("means_prior", self.means_prior, shape)
        weight = spread_to("means_weight", self.means_weight, rows, 0)
        extra = np.maximum(spread_to("covars_weight", self.covars_weight, rows) - least, 0)
        if self._has_matrices:
            scale = spread_to("covars_prior", self.covars_prior, (n, dim, dim))
        else:
            scale = spread_to("covars_prior", self.covars_prior, shape, 0)
        if not (weight.any() or extra.any() or scale.any()):
            return Priors(shares)
        share = 1 / n if self.covariance_type == "tied" else 1
        return Priors(
            shares, None, self._normals(family, mean, weight, extra * share, scale * share)
        )


class GMMHMM(_NormalHMM):
    """A mixture of K normal distributions for each state: `weights_` (N, K), `means_` (N, K, D).

    `covars_` is (N, K) if spherical, (N, K, D) if diagonal, (N, K, D, D) if full, and (N, D, D)
    if tied, where the components of a state share a matrix.

    Args:
        n_mix: The number of components, K.
        weights_prior: Dirichlet concentrations, a number or (N, K). 1 is flat.
        covars_prior: The scale of an inverse Wishart prior on matrices, or else the shape of an
            inverse gamma prior on variances. None is flat.
        covars_weight: The former's degrees of freedom, or the latter's scale. None is flat.

    `GaussianHMM` and `BaseHMM` describe the other arguments and the methods.
    """

    _attributes: ClassVar = CHAIN | {"m": "means_", "c": "covars_", "w": "weights_"}
    n_mix: int
    weights_prior: Any
    weights_: Floats
    covars_: Floats

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        self._keep(locals())

    def _options(self) -> tuple[Any, ...]:
        return *super()._options(), self.n_mix

    def _n_emission_parameters(self, family: Any) -> int:
        return super()._n_emission_parameters(family) + self.n_components * (self.n_mix - 1)

    def _form(self) -> dict[str, Any]:
        """The family's "tied" would tie all the states together."""
        return super()._form() | ({"covariance": "full"} if self._has_matrices else {})

    def _template(self, table: Table) -> Emissions:
        return GaussianMixture(n_components=whole_number("n_mix", self.n_mix, 1), **self._form())

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        means = float_array("means_", values["m"], 3)
        self._require_rows("means_", means, self.n_mix)
        weights = distributions("weights_", values["w"], 2)
        require_shape("weights_", weights, means.shape[:2], "to match n_components and n_mix")
        return GaussianMixture(
            weights, means, **self._spread(values["c"], means.shape), **self._form()
        )

    def _priors(self, family: Any, shares: dict[str, Shares]) -> Priors:
        shares |= share_priors(self, "emissions.weights", "weights_prior", family.weights)
        mean = spread_to("means_prior", self.means_prior, family.means.shape)
        weight = spread_to("means_weight", self.means_weight, family.weights.shape, 0)
        extra, scale = self._covariance_prior(*family.means.shape)
        run = self.n_mix if self.covariance_type == "tied" else 1
        if run == 1 and not (weight.any() or extra.any() or scale.any()):
            return Priors(shares)
        return Priors(
            shares, None, self._normals(family._components, mean, weight, extra, scale), run
        )

    def _covariance_prior(self, n: int, k: int, dim: int) -> tuple[Floats, Floats]:
        """`extra` and `scale`. Gaussians or features that share a variance split its prior."""

        def read(
            name: str, shape: tuple[int, ...], offset: float = 0.0, least: float = -np.inf
        ) -> Floats:
            value = getattr(self, name)
            return (
                np.zeros(shape) if value is None else spread_to(name, value, shape, least) + offset
            )

        kind, shape = self.covariance_type, self._compact_shape((n, k, dim))
        if kind == "full":
            return read("covars_weight", (n, k), dim + 2), read("covars_prior", shape)
        if kind == "tied":
            extra, scale = read("covars_weight", (n,), k + dim + 1), read("covars_prior", shape)
            return extra.repeat(k) / k, scale.repeat(k, axis=0) / k
        count = dim if kind == "spherical" else 1
        extra, scale = (
            read("covars_prior", shape, count / 2 + 1),
            read("covars_weight", shape, 0, 0),
        )
        return 2 * extra / count, 2 * scale.repeat(count) / count

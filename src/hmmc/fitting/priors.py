"""Priors as users state them, and as fits and the Gibbs sampler read them.

Each argument broadcasts to the shape of its parameter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats, require, spread_to
from hmmc.constraints import (
    PROBABILITY,
    Constraint,
    Covariance,
    Positive,
    Probability,
    Triangle,
    wrapped,
)
from hmmc.emissions import Gaussian
from hmmc.emissions.covariances import check_covariances
from hmmc.fitting.conjugate import Normals, Rates, blocks_of

TINY = 1e-150  # The least that a prior's positive argument may be.
FEW_STEPS = 10  # A state with fewer says too little of its spread to scale a prior.

type LogDensity = Callable[[Floats], float]


@dataclass(frozen=True)
class Dirichlet:
    """For the start, each row of the transitions, or each state's symbols. 1 is flat."""

    concentration: Any = 1.0


@dataclass(frozen=True)
class GammaPrior:
    """For positive parameters, with mean `shape / rate`: by default the largest fitted value."""

    shape: Any = 1.0
    rate: Any = None


@dataclass(frozen=True)
class NormalInverseWishart:
    """covariance ~ InverseWishart(dofs, scale), and mean ~ Normal(mean, covariance / weight).

    A lone or diagonal variance is inverse gamma (dofs / 2, scale / 2). For full covariances,
    `scale` is a matrix, one for each state, or a number that multiplies the identity. A tied or
    spherical covariance has one `dofs` and `scale`. What is left out is weak, and is scaled by a
    maximum likelihood fit.
    """

    mean: Any = None
    weight: Any = None
    dofs: Any = None
    scale: Any = None


@dataclass(frozen=True)
class NormalPrior:
    """For real parameters such as coefficients, in `fit`. `scale` is the standard deviation."""

    mean: Any = 0.0
    scale: Any = 1.0


def read_normals(given: Any, family: Gaussian, occupancy: Floats) -> Normals:
    """By default as narrow as the narrowest state, and too weak to widen any by its distance."""
    prior = of_kind("emissions", given, NormalInverseWishart)
    means, covariances = blocks_of(family)
    n, n_blocks, size = means.shape
    used = covariances[occupancy >= min(FEW_STEPS * size, occupancy.max())]
    narrowest = used[np.linalg.slogdet(used)[1].argmin(axis=0), np.arange(n_blocks)]
    centre = np.average(family.means, axis=0, weights=occupancy)
    mean = _read("mean", prior.mean, centre, family.means.shape, -np.inf).reshape(means.shape)
    gaps = (means - mean)[..., None]
    farthest = (gaps * np.linalg.solve(narrowest, gaps)).sum(axis=(2, 3)).max(axis=0)
    shape = family.means.shape if size == 1 else (n,)
    weight = _read("weight", prior.weight, 1 / (100 + 4 * farthest), shape)
    dofs = _read("dofs", prior.dofs, size + 2, shape, size - 0.5)
    if size == 1:
        scale = _read("scale", prior.scale, narrowest.ravel(), shape)
    else:
        matrix = np.diag([prior.scale] * size) if np.isscalar(prior.scale) else prior.scale
        scale = _read("scale", matrix, narrowest, (n, size, size), -np.inf)
        check_covariances(scale, (n,), size)
    dofs, scale = dofs.reshape(n, -1), scale.reshape(covariances.shape)
    for name, values in (("dofs", dofs), ("scale", scale)):
        if np.ptp(values, axis=shared_axes(family)).any():
            raise ValueError(
                f"{name} must be the same wherever a {family.covariance} covariance is"
            )
    return Normals(mean, weight.reshape(n, -1), dofs, scale)


def shared_axes(family: Gaussian) -> tuple[int, ...]:
    """Those, of states and of features, along which a covariance is shared."""
    return {"tied": (0,), "spherical": (1,)}.get(family.covariance, ())


def counted_once(prior: Normals, family: Gaussian) -> Normals:
    """A shared covariance has one prior, so each state or feature bears a share of it."""
    if not (axes := shared_axes(family)):
        return prior
    count, size = prior.dofs.shape[axes[0]], prior.mean.shape[2] + 1
    return prior._replace(dofs=(prior.dofs + size) / count - size, scale=prior.scale / count)


def read_rates(given: Any, rates: Floats) -> Rates:
    prior = of_kind("emissions", given, GammaPrior)
    require("rates", rates, rates > 0, "a gamma prior needs it to be positive")
    shape = spread_to("shape", prior.shape, rates.shape, TINY)
    weak = shape / np.maximum(rates.max(axis=0), 1.0)
    return Rates(shape, _read("rate", prior.rate, weak, rates.shape))


def prior_kind(kind: Constraint) -> type | None:
    """The class of prior that one part of this kind takes."""
    while isinstance(inner := getattr(kind, "kind", None), Constraint):
        kind = inner
    if kind.takes_counts or isinstance(kind, Probability):
        return Dirichlet
    if isinstance(kind, Covariance | Triangle):
        return None
    return GammaPrior if isinstance(kind, Positive) else NormalPrior


def read_density(name: str, prior: Any, kind: Constraint, value: Floats) -> LogDensity:
    """For one part. It counts each free entry once, however many states share it."""
    if isinstance(prior, Dirichlet):
        counts = spread_to(f"{name} concentration", prior.concentration, value.shape, TINY) - 1
        return partial((kind if kind.takes_counts else PROBABILITY).log_prior, pseudocount=counts)
    places = kind.places(value)

    def entries(word: str, given: Any, least: float) -> Floats:
        return spread_to(f"{name} {word}", given, value.shape, least).ravel()[places]

    if isinstance(prior, NormalPrior):
        means, scales = entries("mean", prior.mean, -np.inf), entries("scale", prior.scale, TINY)
        return partial(_normal, places, means, scales, kind.period)
    shapes = entries("shape", prior.shape, TINY)
    rates = shapes / value.max() if prior.rate is None else entries("rate", prior.rate, 0)
    return partial(_gamma, places, shapes, rates)


def _normal(places: Array, means: Floats, scales: Floats, period: float, value: Floats) -> float:
    gaps = value.ravel()[places] - means
    return -0.5 * float(np.sum(((wrapped(gaps) if period else gaps) / scales) ** 2))


def _gamma(places: Array, shapes: Floats, rates: Floats, value: Floats) -> float:
    own = value.ravel()[places]
    return float((shapes - 1) @ np.log(own) - rates @ own)


def _read(name: str, value: Any, weak: Any, shape: tuple[int, ...], least: float = TINY) -> Floats:
    return np.broadcast_to(weak, shape) if value is None else spread_to(name, value, shape, least)


def of_kind(name: str, prior: Any, kind: type) -> Any:
    if prior is not None and not isinstance(prior, kind):
        raise TypeError(f"the prior on {name} must be a {kind.__name__}, not {prior!r}")
    return prior or kind()

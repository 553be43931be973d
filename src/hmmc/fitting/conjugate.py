"""The algebra of conjugate priors, for fits that seek the mode and for the Gibbs sampler.

Every array has its full shape, with the state first, and is already checked. Log densities leave
out constants, so a prior may be improper unless it is drawn from.

Gaussian features come in B independent blocks of K: D blocks of 1 if the covariance is diagonal,
and otherwise 1 block of D. The same formulas then serve both.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import SIMPLEX
from hmmc.emissions import Gaussian, Poisson
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import averages


class Shares(NamedTuple):
    """A Dirichlet prior on each distribution along the last axis."""

    concentration: Floats

    def log_density(self, probs: Floats) -> float:
        return SIMPLEX.log_prior(probs, self.concentration - 1)


class Rates(NamedTuple):
    """A gamma prior on each Poisson rate."""

    shape: Floats
    rate: Floats

    def log_density(self, family: Poisson) -> float:
        return SIMPLEX.log_prior(family.rates, self.shape - 1) - float(
            np.sum(self.rate * family.rates)
        )

    def added_to(self, sizes: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """The flat statistics whose likeliest rates are the mode of the posterior."""
        return sizes + self.rate.ravel(), sums + (self.shape.ravel() - 1)


class Moments(NamedTuple):
    """Weighted sums of 1, d and d d', where d is the distance from `centres`."""

    centres: Floats  # (N, B, K)
    sizes: Floats  # (N, B)
    firsts: Floats  # (N, B, K)
    seconds: Floats  # (N, B, K, K)

    @classmethod
    def read(cls, gaussian: Gaussian, statistics: Floats) -> Moments:
        """From the kernels' statistics."""
        centres, _ = blocks_of(gaussian)
        n, n_blocks, size = centres.shape
        if size == 1:
            packed = statistics.reshape(n, n_blocks, 3)
        else:
            packed = statistics.reshape((size + 1) * (size + 2) // 2, -1).T[:n, None]
        sums, (rows, columns) = np.empty((n, n_blocks, size + 1, size + 1)), _triangle(size)
        sums[..., rows, columns] = sums[..., columns, rows] = packed
        return cls(centres, sums[..., 0, 0], sums[..., 1:, 0], sums[..., 1:, 1:])


class Normals(NamedTuple):
    """Normal-inverse-Wishart: covariance ~ IW(dofs, scale), mean ~ N(mean, covariance / weight)."""

    mean: Floats  # (N, B, K)
    weight: Floats  # (N, B)
    dofs: Floats  # (N, B)
    scale: Floats  # (N, B, K, K)

    @property
    def _exponent(self) -> Floats:
        """How many observations the prior is worth to the mode of the covariance."""
        return self.dofs + (self.mean.shape[-1] + 2)

    def log_density(self, gaussian: Gaussian) -> float:
        means, covariances = blocks_of(gaussian)
        scatter = self.scale + self.weight[..., None, None] * outer(means - self.mean)
        distances = np.einsum("nbii->nb", np.linalg.solve(covariances, scatter))
        return -0.5 * float(np.sum(self._exponent * np.linalg.slogdet(covariances)[1] + distances))

    def absorbed(self, moments: Moments, moves_means: bool = True) -> tuple[Floats, Floats]:
        """The posterior's means, and what the data adds to `scale`."""
        centres, sizes, firsts, seconds = moments
        weight, sizes, offset = self.weight[..., None], sizes[..., None], self.mean - centres
        shift = averages(firsts + weight * offset, sizes + weight, 0.0) * moves_means
        cross = shift[..., :, None] * (firsts - sizes * shift / 2)[..., None, :]
        pull = weight[..., None] * outer(shift - offset)
        return centres + shift, seconds - (cross + cross.swapaxes(-1, -2)) + pull


class GaussianPrior(NamedTuple):
    """For a fit of Gaussians or their mixtures. Each `run` of neighbours shares a covariance."""

    normals: Normals
    run: int = 1

    def log_density(self, family: Any) -> float:
        return self.normals.log_density(mixed[1] if (mixed := family._mixed()) else family)

    def mode(self, old: Gaussian, statistics: Floats, setting: Setting) -> Gaussian:
        """The M-step. The posterior is put to the family as statistics, for its floors and form."""
        normals, run = self
        if setting.floors.ndim == 2:
            floors = setting.floors.reshape(-1, run, setting.floors.shape[1]).max(axis=1)
            setting = setting._replace(floors=floors.repeat(run, axis=0))
        moments = Moments.read(old, statistics)
        means, scatter = normals.absorbed(moments, "means" not in setting.fixed)
        n, n_blocks, size = means.shape
        sums = np.zeros((n, n_blocks, size + 1, size + 1))
        sums[..., 0, 0], sums[..., 1:, 1:] = (
            moments.sizes + normals._exponent,
            scatter + normals.scale,
        )
        rows, columns = _triangle(size)
        packed = sums[..., rows, columns].reshape(n // run, run, -1)
        packed = packed.mean(axis=1).repeat(run, axis=0)
        flat = (packed if size == 1 else packed.T).ravel()
        return old._shaped(means=means)._updated([flat], setting)


def blocks_of(gaussian: Gaussian) -> tuple[Floats, Floats]:
    """The means (N, B, K) and the covariances (N, B, K, K)."""
    n = len(gaussian.means)
    if gaussian._is_diagonal:
        return gaussian.means.reshape(n, -1, 1), gaussian.variances.reshape(n, -1, 1, 1)
    return gaussian.means[:, None], gaussian.covariances[:, None]


def outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def _triangle(size: int) -> tuple[np.ndarray, ...]:
    return np.nonzero(np.tri(size + 1))

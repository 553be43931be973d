"""The algebra of conjugate priors, for fits that seek the mode and for the Gibbs sampler.

Every array has its full shape, with the state first, and is already checked. Log densities leave
out constants, so a prior may be improper unless it is drawn from.

Gaussian features come in B independent blocks of K: D blocks of 1 if the covariance is diagonal,
and otherwise 1 block of D. The same formulas then serve both.
"""

from typing import NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import LEAST, SIMPLEX
from hmmc.emissions import Gaussian
from hmmc.emissions.base import Setting
from hmmc.emissions.estimation import averages


class Shares(NamedTuple):
    """A Dirichlet prior on each distribution along the last axis."""

    concentration: Floats

    def log_density(self, probs: Floats) -> float:
        allowed = probs > 0
        return float((self.concentration[allowed] - 1) @ np.log(probs[allowed]))

    def mode(self, counts: Floats, old: Floats) -> Floats:
        return SIMPLEX.estimate(np.maximum(counts + (self.concentration - 1), 0), old)


class Rates(NamedTuple):
    """A gamma prior on each Poisson rate."""

    shape: Floats
    rate: Floats

    def log_density(self, rates: Floats) -> float:
        logs = np.log(rates, where=rates > 0, out=np.zeros(rates.shape))
        return float(np.sum((self.shape - 1) * logs - self.rate * rates))

    def mode(self, sizes: Floats, sums: Floats, old: Floats) -> Floats:
        rates = averages(sums + (self.shape - 1), sizes + self.rate, old)
        return np.maximum(rates, LEAST) * (old > 0)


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

    def mode(self, old: Gaussian, statistics: Floats, setting: Setting, run: int = 1) -> Gaussian:
        """The M-step. Each `run` of neighbouring states shares a covariance.

        The posterior is put to the family as statistics, so that it applies its floors and form.
        """
        moments = Moments.read(old, statistics)
        means, scatter = self.absorbed(moments, "means" not in setting.fixed)
        n, n_blocks, size = means.shape
        sums = np.zeros((n, n_blocks, size + 1, size + 1))
        sums[..., 0, 0], sums[..., 1:, 1:] = moments.sizes + self._exponent, scatter + self.scale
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

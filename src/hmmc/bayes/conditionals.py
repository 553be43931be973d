"""Each family's parameters, drawn given the states. `x` is (T, D), with NaN for missing."""

from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats, spread_to
from hmmc.emissions import Gaussian
from hmmc.fitting.conjugate import Moments, Shares
from hmmc.fitting.priors import (
    TINY,
    Dirichlet,
    counted_once,
    of_kind,
    read_normals,
    read_rates,
    shared_axes,
)


def read_shares(name: str, prior: Any, like: Floats) -> Shares:
    """Entries that are 0 in `like` get a concentration of 0, and stay 0."""
    given = of_kind(name, prior, Dirichlet).concentration
    return Shares(spread_to(f"{name} concentration", given, like.shape, TINY) * (like > 0))


def draw_shares(prior: Shares, cells: Array, rng: np.random.Generator) -> Floats:
    """`cells` are the flat indices that were seen. Logs keep small concentrations from 0."""
    own = prior.concentration
    shapes = np.maximum(own + np.bincount(cells, minlength=own.size).reshape(own.shape), TINY)
    logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(own.shape) / shapes
    logs[own == 0] = -np.inf
    shares = np.maximum(np.exp(logs - logs.max(axis=-1, keepdims=True)), TINY) * (own > 0)
    return shares / shares.sum(axis=-1, keepdims=True)


class Symbols:
    def __init__(self, prior: Any, family: Any, x: Floats, occupancy: Floats) -> None:
        self.prior = read_shares("emissions", prior, family.probs)
        self.seen = np.flatnonzero(~np.isnan(x[:, 0]))
        self.symbols = x[self.seen, 0].astype(np.int64)

    def draw(self, family: Any, states: Array, rng: np.random.Generator) -> Any:
        cells = states[self.seen] * family.probs.shape[1] + self.symbols
        return family._with(probs=draw_shares(self.prior, cells, rng))

    def log_prior(self, family: Any) -> float:
        return self.prior.log_density(family.probs)


class Events:
    def __init__(self, prior: Any, family: Any, x: Floats, occupancy: Floats) -> None:
        self.prior = read_rates(prior, family.rates)
        self.columns = np.stack([np.nan_to_num(x), ~np.isnan(x)], axis=1)

    def draw(self, family: Any, states: Array, rng: np.random.Generator) -> Any:
        shape, rate = self.prior
        sums = _sums(states, self.columns, len(shape))
        draws = rng.standard_gamma(shape + sums[:, 0].reshape(shape.shape))
        return family._with(rates=np.maximum(draws / (rate + sums[:, 1].reshape(rate.shape)), TINY))

    def log_prior(self, family: Any) -> float:
        return self.prior.log_density(family)


class Vectors:
    def __init__(self, prior: Any, family: Gaussian, x: Floats, occupancy: Floats) -> None:
        self.prior, self.shared = read_normals(prior, family, occupancy), shared_axes(family)
        self.x = x.reshape(len(x), *self.prior.mean.shape[1:])
        gaps = np.isnan(self.x)
        self.seen = np.asarray(~gaps.all(axis=2))
        self.partial = np.flatnonzero((gaps.any(axis=2) & self.seen).any(axis=1))

    def _completed(self, family: Gaussian, states: Array, rng: np.random.Generator) -> Floats:
        """Draws what partial rows lack: a free draw, corrected by regression on what is there."""
        if not len(self.partial):
            return self.x
        rows, own = self.x[self.partial, 0], states[self.partial]
        free, seen, spread = family.sample(own, rng), ~np.isnan(rows), family.covariances[own]
        block = np.where(seen[:, :, None] & seen[:, None, :], spread, np.eye(rows.shape[1]))
        errors = np.where(seen, rows - free, 0)[..., None]
        x = self.x.copy()
        x[self.partial, 0] = free + (spread @ np.linalg.solve(block, errors))[..., 0]
        return x

    def _moments(self, x: Floats, states: Array) -> Moments:
        """About each state's own mean, so that nothing large cancels."""
        n, _, size = self.prior.mean.shape
        sizes, seen = _sums(states, self.seen, n), self.seen[..., None]
        centres = _sums(states, np.where(seen, x, 0), n) / np.maximum(sizes, 1)[..., None]
        gaps = np.where(seen, x - centres[states], 0)
        seconds = np.stack([_sums(states, gaps * gaps[..., [k]], n) for k in range(size)], axis=-1)
        return Moments(centres, sizes, np.zeros_like(centres), seconds)

    def draw(self, family: Any, states: Array, rng: np.random.Generator) -> Any:
        prior, moments = self.prior, self._moments(self._completed(family, states, rng), states)
        means, scatter = prior.absorbed(moments)
        scale = prior.scale.max(self.shared, keepdims=True) + scatter.sum(
            self.shared, keepdims=True
        )
        dofs = prior.dofs.max(self.shared, keepdims=True) + moments.sizes.sum(
            self.shared, keepdims=True
        )
        # Bartlett's triangle is the root of a standard Wishart matrix.
        index = np.arange(means.shape[-1])
        triangle = np.tril(rng.standard_normal(scale.shape), -1)
        squares = rng.chisquare(dofs[..., None] - index)
        triangle[..., index, index] = np.sqrt(np.maximum(squares, 1e-12))
        roots = np.linalg.cholesky(scale) @ np.linalg.inv(triangle).swapaxes(2, 3)
        roots = np.broadcast_to(roots, scatter.shape)
        noise = (roots @ rng.standard_normal((*means.shape, 1)))[..., 0]
        means = means + noise / np.sqrt(prior.weight + moments.sizes)[..., None]
        *_, name = family.parameters
        return family._shaped(means=means, **{name: roots @ roots.swapaxes(2, 3)})

    def log_prior(self, family: Any) -> float:
        return counted_once(self.prior, family).log_density(family)


def _sums(states: Array, values: Array, n_states: int) -> Floats:
    """The sum of each state's rows."""
    sums = [np.bincount(states, column, n_states) for column in values.reshape(len(states), -1).T]
    return np.array(sums, np.float64).T.reshape(n_states, *values.shape[1:])

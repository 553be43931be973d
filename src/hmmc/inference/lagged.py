"""Forecasts of features that are linear in their own past, with normal noise.

Given a path of states each step is normal, so its forecast is a blend of a normal for each path.
The moments of that blend follow exactly from those of the lags within each state.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions import Gaussian
from hmmc.emissions.conditional import Conditional, InContext
from hmmc.inference.future import Future

MOST_PATHS = 2048  # That are followed apart. Beyond, those that have come close are merged.
FINEST = 1 / 16  # How close, in standard deviations. It doubles until few enough are left.


class Lines(NamedTuple):
    """Of L features with K lags in all: a step is `levels + slopes @ lags`, plus noise."""

    origin: Floats  # (L,): the last values. All others are less these, so that no digits cancel.
    lags: Floats  # (K,)
    levels: Floats  # (horizon, N, L)
    slopes: Floats  # (N, L, K)
    noise: Floats  # (N, L, L)
    kept: Array  # The next step's lags, as places in the lags followed by the new values.

    @classmethod
    def of(cls, future: Future, parts: dict[int, Conditional]) -> Lines:
        """For these parts, by place, whose features and lags follow each other."""
        each = [part._lag_coefficients() for part in parts.values()]
        n, (width, size) = len(each[0]), np.sum([own.shape[1:] for own in each], axis=0)
        slopes, noise = np.zeros((n, width, size)), np.zeros((n, width, width))
        levels, origins, kept, feature, lag = [], [], [], 0, 0
        for (place, part), own in zip(parts.items(), each, strict=True):
            (d, k), contexts = own.shape[1:], future.contexts(place, False)
            features = slice(feature, feature + d)
            slopes[:, features, lag : lag + k] = own
            noise[:, features, features] = InContext(part, contexts[:1]).plain._covariances()
            levels.append(InContext(part, contexts).mean().reshape(future.horizon, n, d))
            origins.append(np.resize(future.lags[place][:d], k))
            kept += [*range(size + feature, size + feature + d), *range(lag, lag + k - d)]
            feature, lag = feature + d, lag + k
        origin = np.concatenate(
            [own[: part.n_features] for own, part in zip(origins, parts.values(), strict=True)]
        )
        offsets, lags = (
            np.concatenate(origins),
            np.concatenate([future.lags[place] for place in parts]),
        )
        shifted = np.concatenate(levels, axis=2) + (slopes @ offsets - origin)
        return cls(origin, lags - offsets, shifted, slopes, noise, np.array(kept))


def moments(future: Future, lines: Lines, has_spread: bool) -> tuple[Floats, Floats]:
    """Each step's means (horizon, N, L) and, if asked, covariances, given its state.

    For each joint state it carries E[z z'; state], or else that matrix's first row, for
    z = (1, lags).
    """
    owners, fold = future.owners, future.joint.folded
    (_, n, width), size = lines.levels.shape, 1 + len(lines.lags)
    z, kept = np.append(1, lines.lags), np.append(0, 1 + lines.kept)
    sums = future.belief[:, None, None] * np.outer(z if has_spread else 1, z)
    means = np.empty((future.horizon, n, width))
    covariances = np.empty((future.horizon * has_spread, n, width, width))
    # Takes z to z followed by the new values' means.
    onward = np.zeros((len(owners), size + width, size))
    onward[:, :size], onward[:, size:, 1:] = np.eye(size), lines.slopes[owners]
    for step, advance in zip(range(future.horizon), future.advances(), strict=False):
        sums = advance(sums.reshape(len(owners), -1)).reshape(sums.shape)
        sums /= sums[:, 0, 0].sum()
        onward[:, size:, 0] = lines.levels[step, owners]
        sums, weights = sums @ onward.swapaxes(1, 2), sums[:, 0, 0]
        shares = fold(weights).clip(1e-300)
        means[step] = mean = (fold(sums[:, 0, size:].T) / shares).T
        if has_spread:
            sums = onward @ sums
            sums[:, size:, size:] += weights[:, None, None] * lines.noise[owners]
            squares = (fold(sums[:, size:, size:].T) / shares).T
            covariances[step] = squares - mean[:, :, None] * mean[:, None, :]
            sums = sums[:, kept]
        sums = sums[:, :, kept]
    return means + lines.origin, covariances


class Paths(NamedTuple):
    """Paths so far, or groups of them: the weight, joint state and normal lags of each."""

    weights: Floats
    states: Array
    means: Floats
    covariances: Floats


def blends(future: Future, lines: Lines) -> Iterator[tuple[Floats, Gaussian]]:
    """One part's features at each step, as a blend of normals with the exact mean and variance."""
    (states,), size = future.belief.nonzero(), len(lines.lags)
    count, width = len(states), len(lines.origin)
    lags = np.tile(lines.lags, (count, 1)), np.zeros((count, size, size))
    paths = Paths(future.belief[states], states, *lags)
    onward = np.concatenate(
        [np.tile(np.eye(size), (len(lines.slopes), 1, 1)), lines.slopes], axis=1
    )
    for step, advance in zip(range(future.horizon), future.advances(), strict=False):
        present, places = np.unique(paths.states, return_inverse=True)
        moves = advance((np.arange(len(future.belief))[:, None] == present).astype(float)).T
        weights = paths.weights[:, None] * moves[places]
        earlier, states = np.nonzero(weights)
        weights, own = weights[earlier, states] / weights.sum(), future.owners[states]
        means = np.einsum("pij,pj->pi", onward[own], paths.means[earlier])
        means[:, size:] += lines.levels[step, own]
        covariances = onward[own] @ paths.covariances[earlier] @ onward[own].swapaxes(1, 2)
        covariances[:, size:, size:] += lines.noise[own]
        paths = Paths(
            weights, states, means[:, lines.kept], covariances[:, lines.kept][:, :, lines.kept]
        )
        variances = paths.covariances.diagonal(0, 1, 2)[:, :width]
        yield paths.weights, Gaussian(paths.means[:, :width] + lines.origin, variances)
        if len(paths.weights) > MOST_PATHS:
            paths = _merged(paths, width)


def _merged(paths: Paths, width: int) -> Paths:
    """Each group in one state, with about the same means and spreads, becomes one normal."""
    spreads = np.sqrt(paths.covariances.diagonal(0, 1, 2))
    is_random = spreads.min(axis=0) > 0  # The others are still the observed values.
    sizes = np.log(spreads[:, is_random])
    most, fineness = max(MOST_PATHS, len(np.unique(paths.states))), FINEST
    while True:
        levels = np.round(sizes / fineness)
        places = np.round(paths.means[:, is_random] / np.exp(levels * fineness) / fineness)
        cells = np.column_stack([paths.states, levels[:, :width], places]) + 0.0  # No -0.0.
        keys = np.ascontiguousarray(cells).view(f"V{cells[0].nbytes}").ravel()
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) <= most:
            break
        fineness *= 2
    weights = np.bincount(groups, paths.weights)
    shares = paths.weights / weights[groups]
    means, covariances = (
        np.zeros_like(paths.means[firsts]),
        np.zeros_like(paths.covariances[firsts]),
    )
    np.add.at(means, groups, shares[:, None] * paths.means)
    apart = paths.means - means[groups]
    spread = paths.covariances + apart[:, :, None] * apart[:, None, :]
    np.add.at(covariances, groups, shares[:, None, None] * spread)
    return Paths(weights, paths.states[firsts], means, covariances)

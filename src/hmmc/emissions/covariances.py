"""Covariance matrices: their checks, their floors, and the kernels' sums for them."""

from functools import cache
from typing import Any

import numpy as np

from hmmc._native.updates import MOST_ELIMINATED_FEATURES, all_exceed
from hmmc.arrays import Array, Floats, float_array, require, require_shape
from hmmc.emissions.estimation import NO_WEIGHT
from hmmc.emissions.spreads import Spreads

MAX_FULL_FEATURES = 2048
LEAST_CORRELATION_ROOT = 1e-11  # Eigenvalue of a fitted correlation matrix: rounding sets it.


def check_covariances(
    value: Any, shape: tuple[int, ...], n_features: int, name: str = "covariances"
) -> Floats:
    """An array of `shape` whose entries are covariance matrices."""
    if n_features > MAX_FULL_FEATURES:
        raise ValueError(f"full covariances take at most {MAX_FULL_FEATURES} features")
    matrices = float_array(name, value, len(shape) + 2)
    require_shape(name, matrices, (*shape, n_features, n_features), "to match means")
    scales = np.sqrt(np.abs(np.einsum("...ii->...i", matrices)))
    allowed = 1e-6 * scales[..., :, None] * scales[..., None, :]
    symmetric = np.abs(matrices - matrices.swapaxes(-1, -2)) <= allowed
    require(name, matrices, symmetric, "differs from its mirror image: not symmetric")
    if not _is_positive_definite(matrices):
        index = next(k for k in np.ndindex(shape) if not _is_positive_definite(matrices[k]))
        raise ValueError(f"{name}{list(index)} is not positive definite")
    return matrices


def _is_positive_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def pooled(spread: Floats, weights: Floats, axis: int) -> Floats:
    """The weighted mean along an axis, repeated along it."""
    weights = weights + NO_WEIGHT
    shares = weights / weights.sum(axis, keepdims=True)
    return (spread * shares).sum(axis, keepdims=True).repeat(spread.shape[axis], axis)


def exceed(matrices: Floats, floors: Floats, share: float = LEAST_CORRELATION_ROOT) -> bool:
    """Whether each exceeds a diagonal matrix of the floors, or of a share of its own diagonal."""
    if floors.shape[1] <= MOST_ELIMINATED_FEATURES:
        return all_exceed(matrices, floors, share)
    limits = np.maximum(floors, share * matrices.diagonal(0, 1, 2))
    return _is_positive_definite(matrices - limits[:, :, None] * np.eye(floors.shape[1]))


def floored(matrices: Floats, floors: Floats) -> Floats:
    """The likeliest covariances that exceed diag(floors): clip the eigenvalues in those units."""
    if exceed(matrices, floors):
        return matrices
    limits = np.maximum(floors, LEAST_CORRELATION_ROOT * matrices.diagonal(0, 1, 2))
    units = np.sqrt(limits)[:, :, None] * np.sqrt(limits)[:, None, :]
    roots, axes = np.linalg.eigh(matrices / units)
    lift = (axes * np.maximum(1 - roots, 0)[:, None, :]) @ axes.swapaxes(1, 2)
    return matrices + (lift + lift.swapaxes(1, 2)) / 2 * units


def floors_below(matrices: Floats, floors: Floats) -> Floats:
    """`floors` (D,), lowered until the matrices exceed them."""
    if exceed(matrices, floors[None], 0.0):
        return floors
    least = np.linalg.eigvalsh(matrices / np.outer(floors**0.5, floors**0.5)).min()
    return floors * np.clip(least, 1e-12, 1)


def spreads_of(matrices: Floats, sizes: Floats, floors: Floats, n_coefficients: int) -> Spreads:
    """Each feature's variance given those before it. `sizes` is (N,)."""
    whitening = np.linalg.inv(np.linalg.cholesky(matrices)) ** 2
    floors = np.maximum(floors, LEAST_CORRELATION_ROOT * matrices.diagonal(0, 1, 2))
    shares = np.einsum("nij,nj->ni", whitening, floors)
    sizes = sizes[:, None].repeat(matrices.shape[1], 1)
    return Spreads(1 / whitening.diagonal(0, 1, 2), sizes, shares, n_coefficients)


@cache
def triangle_places(size: int) -> Array:
    """(size, size): where each entry of a symmetric matrix is, in its lower triangle by rows."""
    index = np.arange(size)
    rows, columns = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return rows * (rows + 1) // 2 + columns


def full_sums(statistics: Floats, n_states: int, n_features: int) -> Floats:
    """(N, 1 + D, 1 + D): the moments of (1, x - mean), from the "gaussian_full" kernel's."""
    packed = statistics.reshape((n_features + 1) * (n_features + 2) // 2, -1)
    return packed.T[:n_states, triangle_places(n_features + 1)]


def normal_slopes(
    covariances: Floats, sizes: Floats, products: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Of normal log densities, in the K coefficients of the mean and in the covariances.

    `products` (N, D, K) sums the distances times each regressor, and `squares` their squares.
    """
    precisions = np.linalg.inv(covariances)
    excess = squares - sizes[:, None, None] * covariances
    return precisions @ products, precisions @ excess @ precisions / 2

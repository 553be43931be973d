"""A Newton step for `LogitTransitions`, from the sums that the kernels gather: see hmmc.h.

With few states the curvature is exact. With many, each move has a small system of its own, whose
curvature is an upper bound, so that neither the sums nor the step cost the cube of the states.
"""

from collections.abc import Iterator

import numpy as np

from hmmc.arrays import Array, Floats

RIDGE = 1e-12  # Curvature that every direction has, as a share of its own or of the moves.
LONGEST = 5.0  # The most that a step may move the logits apart, at typical inputs.
MOST_EXACT_STATES, MOST_EXACT_TERMS = 16, 1100


def is_exact(shape: tuple[int, ...]) -> bool:
    """For (rows, N, 1 + P) logits."""
    return shape[1] <= MOST_EXACT_STATES and shape[1] * shape[2] <= MOST_EXACT_TERMS


def units_of(rows: Array, is_centred: bool) -> Floats:
    """(3, P) centres, scales and reaches, from a sample of inputs in which NaN is ignored.

    `(inputs - centres) / scales` is typically near 1, and in the sample at most `reaches`.
    """
    known = rows[~np.isnan(rows[:, 0])]
    known = known if len(known) else np.zeros_like(rows[:1])
    centres = np.median(known, axis=0) * is_centred
    distances = np.abs(known - centres)
    scales, farthest = np.quantile(distances, [0.7, 1], axis=0)
    scales = np.where(scales > 1e-100 * farthest, scales, np.where(farthest, farthest, 1))
    return np.array([centres, scales, farthest / scales])


def newton_steps(
    sums: Floats, totals: Floats, varies: Array, references: tuple[Array, Array], units: Floats
) -> Iterator[Floats]:
    """Ever shorter changes to the (rows, N, 1 + P) logits marked `varies`, but for `references`.

    A step that moves a row's logits apart by R at most changes the curvature by a factor of
    exp(R) at most. So it gains if R is up to 1, or once it is shortened to log(1 + R). Still
    shorter ones follow, for inputs that reach further than the sample's.
    """
    centres, scales, reaches = units
    steps = _full_steps(sums, totals.clip(1e-100), varies, references)
    farthest = _apart(steps, np.abs(steps[..., 1:]) @ reaches)
    safe = np.log1p(farthest).clip(1) / farthest.clip(1)
    shares = LONGEST / _apart(steps, np.linalg.norm(steps[..., 1:], axis=2)).clip(LONGEST)
    steps[..., 1:] /= scales
    steps[..., 0] -= steps[..., 1:] @ centres
    while (shares > safe).any():
        yield steps * np.maximum(shares, safe)[:, None, None]
        shares = shares / 4
    for shortening in (1, 30, 1e3, 1e6):
        yield steps * (safe / shortening)[:, None, None]


def _full_steps(
    sums: Floats, totals: Floats, varies: Array, references: tuple[Array, Array]
) -> Floats:
    n_rows, n, width = varies.shape
    slopes = sums[: varies.size].reshape(varies.shape) / totals[:, None, None]
    packed = sums[varies.size :].reshape(n_rows, -1, width * (width + 1) // 2)
    blocks, upper = np.empty((*packed.shape[:2], width, width)), np.triu_indices(width)
    blocks[..., *upper] = blocks[..., *upper[::-1]] = packed / totals[:, None, None]
    if not is_exact(varies.shape):
        steps = _solved(blocks, slopes, varies)
        return np.asarray((steps - steps[references][:, None]) * varies)
    curvatures, pairs = np.zeros((n_rows, n, n, width, width)), np.triu_indices(n, 1)
    curvatures[:, *pairs] = curvatures[:, *pairs[::-1]] = -blocks
    curvatures[:, range(n), range(n)] = -curvatures.sum(axis=2)
    varies = varies.copy()
    varies[references] = False
    square = curvatures.swapaxes(2, 3).reshape(n_rows, n * width, -1)
    return _solved(square, *(own.reshape(n_rows, -1) for own in (slopes, varies))).reshape(
        varies.shape
    )


def _solved(curvatures: Floats, slopes: Floats, varies: Array) -> Floats:
    curvatures = curvatures * varies[..., None, :] * varies[..., None]
    curvatures += RIDGE * np.eye(slopes.shape[-1]) * (1 + curvatures)
    return np.linalg.solve(curvatures, (slopes * varies)[..., None])[..., 0]


def _apart(steps: Floats, swings: Floats) -> Floats:
    """How far each row's logits move apart, if the inputs add up to `swings` to each."""
    return np.asarray((steps[..., 0] + swings).max(axis=1) - (steps[..., 0] - swings).min(axis=1))

"""What a Newton step for `LogitTransitions` needs of the data, as sums that add across batches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.transitions.logit import log_moves

RIDGE = 1e-12  # Curvature that every direction has, as a share of its own or of the moves.
LONGEST = 5.0  # The most that a step may move the logits apart, at typical inputs.
BLOCK = 2**20  # Numbers in a temporary array.


class Units(NamedTuple):
    """(P,) each. `(inputs - centres) / scales` is typically near 1, and at most `reaches`."""

    centres: Floats
    scales: Floats
    reaches: Floats

    @classmethod
    def of(cls, typical: Floats, extremes: Floats, is_centred: bool) -> Units:
        """From some rows of inputs, and the least and greatest of all. NaN is ignored."""
        rows = typical[~np.isnan(typical[:, 0])]
        rows = rows if len(rows) else np.nan_to_num(extremes)
        centres = np.median(rows, axis=0) * is_centred
        farthest = np.nan_to_num(np.abs(extremes - centres).max(axis=0))
        scales = np.quantile(np.abs(rows - centres), 0.7, axis=0)
        scales = np.where(scales > 1e-100 * farthest, scales, np.where(farthest, farthest, np.inf))
        return cls(centres, scales, farthest / scales)


def logit_sums(rows: Floats, inputs: Floats, taken: Floats, units: Units) -> Floats:
    """For each source, the slope and then the curvature of sum(taken log P) in its logits, flat.

    `rows` is (N, N, 1 + P), `inputs` (T, P) with NaN where there is no move, and `taken` is
    (from, to, T).
    """
    n, _, width = rows.shape
    size = n * width
    sums, stride = np.zeros((n, 1 + size, size)), 1 + BLOCK // (n * size)
    for first in range(0, len(inputs), stride):
        own, seen = inputs[first : first + stride], taken[..., first : first + stride]
        own = np.where(np.isnan(own), units.centres, own)
        design = np.vstack([np.ones(len(own)), ((own - units.centres) / units.scales).T])
        probs, totals = np.exp(log_moves(rows, own)), seen.sum(axis=1, keepdims=True)
        sums[:, 0] += ((seen - probs * totals) @ design.T).reshape(n, size)
        spread = (probs[:, :, None] * design).reshape(n, size, -1)
        weighted = spread * totals
        sums[:, 1:] -= weighted @ spread.swapaxes(1, 2)
        alone = weighted @ design.T
        for first_term in range(0, size, width):
            block = slice(first_term, first_term + width)
            sums[:, 1:][:, block, block] += alone[:, block]
    return sums.ravel()


def newton_steps(sums: Floats, totals: Floats, free: Array, units: Units) -> Iterator[Floats]:
    """Ever shorter changes to the logits marked `free` (N, N, 1 + P). The last is sure to gain.

    A step that moves a row's logits apart by R at most changes the curvature by a factor of
    exp(R) at most. So it gains if R is up to 1, or once it is shortened to log(1 + R).
    """
    n, size = len(free), free[0].size
    sums = sums.reshape(n, 1 + size, size) / totals.clip(1e-100)[:, None, None]
    varies = free.reshape(n, size)
    curvatures = sums[:, 1:] * varies[:, None] * varies[..., None]
    curvatures += RIDGE * np.eye(size) * (1 + curvatures)
    steps = np.linalg.solve(curvatures, (sums[:, 0] * varies)[..., None]).reshape(free.shape)
    farthest = _apart(steps, np.abs(steps[..., 1:]) @ units.reaches)
    safe = np.log1p(farthest).clip(1) / farthest.clip(1)
    shares = LONGEST / _apart(steps, np.linalg.norm(steps[..., 1:], axis=2)).clip(LONGEST)
    steps[..., 1:] /= units.scales
    steps[..., 0] -= steps[..., 1:] @ units.centres
    while (shares > safe).any():
        yield steps * np.maximum(shares, safe)[:, None, None]
        shares = shares / 4
    yield steps * safe[:, None, None]


def _apart(steps: Floats, swings: Floats) -> Floats:
    """(N,): how far a row's logits move apart, if the inputs add up to `swings` to each."""
    return np.asarray((steps[..., 0] + swings).max(axis=1) - (steps[..., 0] - swings).min(axis=1))

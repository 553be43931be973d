"""What a Newton step for `LogitTransitions` needs of the data, as sums that add across batches."""

from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.logit import log_moves

RIDGE = 1e-12  # Curvature that every direction has, as a share of the moves out of a state.
BLOCK = 2**20  # Numbers in a temporary array.


class Units(NamedTuple):
    """(P,) each. Every row of `(inputs - centres) / reaches` in the data lies in [-1, 1]."""

    centres: Floats
    reaches: Floats

    @classmethod
    def of(cls, typical: Floats, extremes: Floats, is_centred: bool) -> "Units":
        """From some rows of inputs, and the least and greatest of all. NaN is ignored."""
        rows = typical[~np.isnan(typical[:, 0])]
        centres = np.median(rows, axis=0) if len(rows) and is_centred else np.zeros(rows.shape[1])
        reaches = np.abs(extremes - centres).max(axis=0)
        return cls(centres, np.where(reaches > 0, reaches, np.inf))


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
        design = np.vstack([np.ones(len(own)), ((own - units.centres) / units.reaches).T])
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


def newton_steps(sums: Floats, totals: Floats, free: Array, units: Units) -> Floats:
    """Changes to the logits marked `free` (N, N, 1 + P), which cannot lower the objective.

    A step that moves a row's logits apart by R at most changes the curvature by a factor of
    exp(R) at most. So it gains if R is up to 1, or once it is shortened to log(1 + R).
    """
    n, size = len(free), free[0].size
    sums = sums.reshape(n, 1 + size, size) / totals.clip(1e-100)[:, None, None]
    varies = free.reshape(n, size)
    curvatures = sums[:, 1:] * varies[:, None] * varies[..., None] + RIDGE * np.eye(size)
    steps = np.linalg.solve(curvatures, (sums[:, 0] * varies)[..., None]).reshape(free.shape)
    swings = np.abs(steps[..., 1:]).sum(axis=2)
    apart = (steps[..., 0] + swings).max(axis=1) - (steps[..., 0] - swings).min(axis=1)
    steps *= (np.log1p(apart).clip(1) / apart.clip(1))[:, None, None]
    steps[..., 1:] /= units.reaches
    steps[..., 0] -= steps[..., 1:] @ units.centres
    return steps

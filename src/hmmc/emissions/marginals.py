"""Each feature's own distribution in each state, and in a blend of states.

This is what forecasts and residuals need of a family. Tails are kept as logs, each from its own
side, so that neither rounds to 0 or 1.
"""

import numpy as np
lazy from scipy.special import ndtri_exp

from hmmc.arrays import Array, Floats
from hmmc.data.columns import floats_in, numbered

# log P(X <= x) and log P(X > x).
type Tails = tuple[Floats, Floats]

# Tails are computed for about this many values and states at a time.
BLOCK = 2**16
LEAST_LOG = -600  # Of a blend of plain probabilities that has lost nothing to underflow.


class Marginals:
    """The part of `Emissions` that `forecast` and `residuals` use."""

    is_discrete = False  # Whether the values are whole numbers.

    def mean(self) -> Floats:
        """(N,) or (N, D): the expected observation in each state."""
        raise NotImplementedError(f"{type(self).__name__} has no mean(), which forecasts need")

    def variance(self) -> Floats:
        """In the shape of the mean: infinite or NaN where there is none."""
        raise NotImplementedError(f"{type(self).__name__} has no variance(), which forecasts need")

    def _covariances(self) -> Floats:
        """(N, D, D)."""
        variances = np.asarray(self.variance(), np.float64)
        variances = variances.reshape(len(variances), -1)
        return np.where(np.eye(variances.shape[1], dtype=bool), variances[:, :, None], 0)

    def cdf(self, x: Floats) -> Floats:
        """P(X <= x) in each state, feature by feature: (T, N) for `x` (T,), or else (T, N, D).

        `x` may be any finite numbers, inside the support or not.
        """
        if type(self)._log_tails is Marginals._log_tails:
            name = type(self).__name__
            raise NotImplementedError(f"{name} has no cdf(x), which quantiles and residuals need")
        values = floats_in(x)
        with np.errstate(all="ignore"):
            probs = np.exp(self._log_tails(values.reshape(len(values), 1, -1))[0])
        return probs[:, :, 0] if values.ndim == 1 and probs.shape[2] == 1 else probs

    def _log_tails(self, x: Floats) -> Tails:
        """Both (T, N, D), for `x` (T, 1, D). Floating-point warnings are off."""
        probs = np.asarray(self.cdf(x[:, 0, 0] if x.shape[2] == 1 else x[:, 0]))
        probs = probs.reshape(len(x), -1, x.shape[2]).clip(0, 1)
        return np.log(probs), np.log1p(-probs)

    def _tails_around(self, x: Floats) -> list[Tails]:
        """At the observations `x`, and also just below them if a value can have a mass."""
        x = np.nan_to_num(x)
        tails = self._listed_tails if self.is_discrete else self._log_tails
        return [tails(at) for at in (x, self._just_below(x)) if at is not None]

    def _listed_tails(self, x: Floats) -> Tails:
        """`_log_tails`, computed once for each value if there are few."""
        (length, _, width), coded = x.shape, numbered(x.ravel())
        if 2 * len(coded.values) > length:
            return self._log_tails(x)
        listed = self._log_tails(coded.values[:, None, None].repeat(width, axis=2))
        size = listed[0][0].size
        cells = coded.codes.reshape(x.shape) * np.int64(size) + np.arange(size).reshape(-1, width)
        return listed[0].take(cells), listed[1].take(cells)

    def _just_below(self, x: Floats) -> Floats | None:
        """Where the cdf is P(X < x), or None if no value has a mass."""
        return x - 1 if self.is_discrete else None

    def _blended_mean(self, probs: Floats) -> Floats:
        """(T,) or (T, D), for (T, N) probabilities of the states."""
        means = np.asarray(self.mean(), dtype=np.float64)
        finite = np.isfinite(means)
        blend = probs @ np.where(finite, means, 0)
        for odd in np.unique(means[~finite]):  # These count only where their state can occur.
            blend[probs @ np.isclose(means, odd, equal_nan=True) > 0] += odd
        return blend

    def _blended_quantile(self, probs: Floats, q: float) -> Floats:
        """In the shape of the mean: the least value whose cdf reaches `q`."""
        shape = np.shape(self.mean())[1:]
        width = shape[0] if shape else 1
        with np.errstate(all="ignore"):
            found = [self._bisect(probs[rows], q, width) for rows in blocks_of(probs, width)]
        return np.concatenate(found).reshape(len(probs), *shape)

    def _bisect(self, probs: Floats, q: float, width: int) -> Floats:
        """Searches the doubles by rank, which needs no bracket and lands exactly on a jump."""
        side, log_tail = (0, np.log(q)) if q <= 0.5 else (1, np.log1p(-q))
        slack = 1e-13 * self.is_discrete  # A cdf that equals q but for rounding reaches it.
        high = np.full((len(probs), 1, width), np.finfo(np.float64).max).view(np.int64)
        low = -high
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            x = _double_of_rank(middle)
            tails = self._log_tails(np.floor(x) if self.is_discrete else x)
            excess = _blend(probs, tails[side], is_rough=log_tail > LEAST_LOG)[:, None] - log_tail
            reached = (-excess if side else excess) >= -slack
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return _double_of_rank(high)

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        """(T, D): the normal score of `x` (T, D) in the blend, at the middle of any jump."""
        scores = np.empty(x.shape)
        with np.errstate(all="ignore"):
            for rows in blocks_of(probs, x.shape[1]):
                around = self._tails_around(x[rows, None])
                lower, upper = (_blend(probs[rows], *side) for side in zip(*around, strict=True))
                scores[rows] = np.copysign(ndtri_exp(np.minimum(lower, upper)), lower - upper)
        scores[np.isnan(x)] = np.nan
        return scores


def blocks_of(probs: Floats, width: int) -> list[slice]:
    size = max(BLOCK // (probs.shape[1] * width), 1)
    return [slice(first, first + size) for first in range(0, len(probs), size)]


def _blend(probs: Floats, *log_tails: Floats, is_rough: bool = False) -> Floats:
    """(T, D): the log of the mean tail. Unless `is_rough`, what underflows is summed as logs."""
    sums = sum(np.einsum("tn,tnd->td", probs, np.exp(tail)) for tail in log_tails)
    blend = np.log(sums / len(log_tails))
    far = np.flatnonzero(blend.min(axis=1) < LEAST_LOG)
    if len(far) and not is_rough:
        terms = np.hstack([np.log(probs[far, :, None]) + tail[far] for tail in log_tails])
        blend[far] = np.logaddexp.reduce(terms, axis=1) - np.log(len(log_tails))
    return blend


def _double_of_rank(ranks: Array) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)

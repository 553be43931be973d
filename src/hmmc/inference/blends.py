"""Each feature's distribution at each step, as a blend of the states' distributions."""

from collections.abc import Callable

import numpy as np

from hmmc._native.quantiles import t_quantiles
from hmmc.arrays import Floats
from hmmc.emissions import Categorical, Emissions, Gaussian, StudentT, Tied
from hmmc.emissions.conditional import Conditional, InContext
from hmmc.emissions.marginals import Marginals, blocks_of

LARGEST = np.finfo(np.float64).max


def weighted(probs: Floats, values: Floats) -> Floats:
    """Sums (T, N, ...) over the states. One that cannot occur adds nothing, even if infinite."""
    shares = probs.reshape(*probs.shape, *[1] * (values.ndim - 2))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(shares > 0, shares * values, 0).sum(axis=1))


def quantiles(family: Emissions, probs: Floats, q: float) -> Floats:
    """(T,) or (T, D), for (T, N) `probs`."""
    if type(family) is StudentT:
        parts = family.locations, family.scales, family.dofs
    elif type(family) is Gaussian:
        parts = family.means, np.sqrt(family.variance()), np.full(family.means.shape, np.inf)
    else:
        return family._blended_quantile(probs, q)
    if parts[0].shape == parts[1].shape == parts[2].shape:
        if parts[0].ndim == 1:
            found = t_quantiles(probs, q, *map(np.ascontiguousarray, parts))
            return family._blended_quantile(probs, q) if found is None else found
        columns = zip(*(np.ascontiguousarray(part.T) for part in parts), strict=True)
        each = [own for column in columns if (own := t_quantiles(probs, q, *column)) is not None]
        if len(each) == parts[0].shape[1]:
            return np.column_stack(each)
    return family._blended_quantile(probs, q)


def cdf(family: Emissions, probs: Floats, x: Floats) -> Floats:
    """(T, D): P(X <= x), feature by feature, for `x` (T, D) with no NaN."""
    if isinstance(family, Tied):
        return cdf(family._inner, family._pooled(probs), x)
    if isinstance(family, Categorical):  # By the symbols' values, not their order.
        below = np.where(np.isnan(family._numbers), np.nan, family._numbers <= x)
        return np.sum(probs @ family.probs * below, axis=1, keepdims=True)
    return _in_blocks(lambda rows: family, probs, x)


def cdf_in(family: Conditional, contexts: Floats, probs: Floats, x: Floats) -> Floats:
    """Like `cdf`, with a context for each row."""
    return _in_blocks(lambda rows: InContext(family, contexts[rows]), probs, x)


def _in_blocks(family_of: Callable[[slice], Marginals], probs: Floats, x: Floats) -> Floats:
    found, finite = np.empty(x.shape), x.clip(-LARGEST, LARGEST)
    for rows in blocks_of(probs, x.shape[1]):
        family, at = family_of(rows), finite[rows, None]
        with np.errstate(all="ignore"):
            lower = family._log_tails(np.floor(at) if family.is_discrete else at)[0]
        found[rows] = weighted(probs[rows], np.exp(lower))
    return np.where(np.isinf(x), x > 0, found.clip(0, 1))
